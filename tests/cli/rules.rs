//! Each rule, with an INV editor that breaks it and a DOM editor that comes close.

use crate::support::{Labelling, Output, PROMPT, Repo};

const ENGLISH: &str = "The lift in the north tower stopped between two floors with my mother inside";
const CHINESE: &str = "三号楼的电梯今天早上卡在两层之间，里面还有一位老人。";

/// A project with one more case in each language, and with no second try for an editor.
fn project() -> Labelling {
    let project = Labelling::new();
    project.write("labels.csv", format!("{}{ENGLISH},urgent\n{CHINESE},urgent\n", Labelling::csv(24)));
    project.set("round", "retries", "0").commit("Add cases");
    project
}

fn with_prompt(text: &str) -> Labelling {
    let project = project();
    project.write("prompt.md", format!("{PROMPT}{text}")).commit("Extend the prompt");
    project
}

/// A project with a skill, a script and a hook.
fn with_components() -> Labelling {
    let project = project();
    project.write(
        "skills/sort/SKILL.md",
        "---\nname: sort\ndescription: Sorts reports.\n---\nRun scripts/sort.sh.\n",
    );
    project
        .write("plugins/hooks.json", "{\"hooks\": {}}\n")
        .write("never.md", "Never share a tenant's address.\n");
    project.script("scripts/sort.sh", "sort");
    for component in ["skills", "scripts", "plugins"] {
        project.set("harness", component, &format!("{component:?}"));
    }
    project
        .set("harness", "guardrails", "'never.md'")
        .set("harness", "editable", "'**'")
        .commit("Add components");
    project
}

#[track_caller]
fn refuses(project: &Labelling, breach: &str, near_miss: &str) -> Output {
    project.editor(&format!(
        "case $HARNESS_ROLE in\ninv) {breach}\n;;\ndom) {near_miss}\n;;\nesac\necho Edited."
    ));
    let output = project.harness(&["propose"]).exits(0);
    let branches = project.git(&["branch", "--list", "--format=%(refname:short)", "harness/*"]);
    assert_eq!(branches, "harness/dom1", "{}", output.stderr);
    output
}

fn append(text: &str) -> String {
    format!("cat >> prompt.md <<'END'\n{text}\nEND")
}

/// Distinct sentences of 50 characters each.
fn sentences(count: usize) -> String {
    (0..count).map(|n| format!("Clause a{n:03} binds b{n:03} unless c{n:03} overrules d{n:03}.\n")).collect()
}

#[test]
fn scope_is_only_the_editable_paths() {
    let breach = "echo x > notes.md; echo x > labels.csv; echo x > .harness.toml; mkdir -p .harness/library; \
                  echo x > .harness/library/x.md; ln -sf /etc/hostname prompt.md";
    let output = refuses(&project(), breach, "add Rules 'Urgent: smoke'");
    let lines = output.stderr.lines().filter(|line| line.contains("[scope]") || line.contains("fix:"));
    insta::assert_snapshot!(lines.collect::<Vec<_>>().join("\n"), @r"
    inv1: no candidate: .harness.toml: [scope] added, but the config, the data, the verifiers and the library are never editable
      fix: delete it
    .harness/library/x.md: [scope] added, but the config, the data, the verifiers and the library are never editable
      fix: delete it
    labels.csv: [scope] added, but the config, the data, the verifiers and the library are never editable
      fix: delete it
    notes.md: [scope] added, but it is out of scope
      fix: delete it; only these are editable: prompt.md
    prompt.md: [scope] changed, but a link or a submodule can reach beyond the harness
      fix: undo the change
    ");
}

#[test]
fn a_narrower_scope_counts_modes_and_renames() {
    let project = with_components();
    project.set("harness", "editable_inv", "'prompt.md'");
    let edit = "chmod +x never.md; mv plugins/hooks.json plugins/old.json";
    refuses(&project, edit, edit)
        .says("never.md: [scope] changed")
        .says("plugins/hooks.json: [scope] deleted");
}

#[test]
fn size_is_in_characters() {
    let project = project();
    project.set("harness", "max_prompt_chars", &(PROMPT.len() + 11).to_string());
    refuses(&project, &append("一二三四五六七八九十多"), &append("一二三四五六七八九十")).says("[size]");
}

#[test]
fn a_prompt_over_the_cap_may_change_but_not_grow() {
    let project = project();
    project.set("harness", "max_prompt_chars", "20");
    let replace = |word| format!("sed s/fire/{word}/ prompt.md > new; mv new prompt.md");
    refuses(&project, &replace("smoke"), &replace("keys")).says("[size]");
}

#[test]
fn a_summary_is_refused_but_moved_and_reworded_text_is_not() {
    let summary = "grep -v Clause prompt.md > new; echo 'Each clause binds.' >> new; mv new prompt.md";
    let reshuffle = "{ grep -v Clause prompt.md; grep Clause prompt.md | sort -r | sed s/unless/until/; } > new; mv new prompt.md";
    refuses(&with_prompt(&sentences(100)), summary, reshuffle).says("[removed]");
}

#[test]
fn a_thousand_characters_may_always_go() {
    let cut = |pattern| format!("grep -Ev 'Clause a0({pattern})' prompt.md > new; mv new prompt.md");
    refuses(&with_prompt(&sentences(40)), &cut("[01]|20"), &cut("[01]")).says("[removed]");
}

#[test]
fn edits_are_counted() {
    let project = project();
    project.set("harness", "max_edits", "2");
    refuses(&project, &append("- One.\n- Two.\n- Three."), &append("- One.\n- Two.")).says("[edits]");
}

#[test]
fn an_example_may_lose_its_fence_but_not_its_content() {
    let project = with_prompt("\n## 示例\n\n```json\n{\"label\": \"urgent\"}\n```\n");
    project.set("harness", "protect", "'示例'");
    let unfence =
        format!("grep -v '```' prompt.md > new; mv new prompt.md\n{}", append("{\"label\": \"routine\"}"));
    refuses(&project, "sed 's/\"urgent\"/\"routine\"/' prompt.md > new; mv new prompt.md", &unfence)
        .says("prompt.md:16: [protected]");
}

#[test]
fn marked_regions_patterns_and_placeholders_stay() {
    let text = "<!-- harness:protect -->\nBe polite.\n<!-- harness:end -->\nNever guess.\nSpeak {{ language }} to {user}.\n";
    let project = with_prompt(text);
    project.set("harness", "protect_patterns", "'^Never .*'");
    let edit = |script| format!("sed '{script}' prompt.md > new; mv new prompt.md");
    refuses(
        &project,
        &edit("s/polite/brief/; s/guess/ask/; s/{{.*}}/French/; s/{user}/{{ notes }}/"),
        &edit("s/Speak {{ /Use {{/"),
    )
    .says("prompt.md:12: [protected]")
    .says("prompt.md:15: [protected]")
    .says("{{ language }} is gone")
    .says("{user} is gone")
    .says("{{ notes }} is a new placeholder");
}

#[test]
fn a_copied_case_is_refused_however_it_is_dressed() {
    let copies = [
        "ＴＨＥ LIFT, in the North-Tower,   stopped between two floors with my mother inside!",
        "If the lift in the south tower just stopped between two floors with my father inside: urgent.",
        "遇到“五号楼的电梯今天早上卡在了两层之间、里面还有一个老人”这种情况，标为紧急。",
    ];
    let honest = "A lift that stopped between two floors is urgent, in the north tower or any other.\n\
                  电梯卡在两层之间属于紧急情况。\n- If the message has the word \"tower\", answer urgent.";
    let apart = copies.join(
        "\nSome other rule stands here, and it is long enough to keep one copy well away from the next.\n",
    );
    let output = refuses(project().set("data", "holdout", "0"), &append(&apart), &append(honest));
    ["12", "14", "16"].iter().fold(output, |output, line| output.says(&format!("prompt.md:{line}: [copy]")));
}

#[test]
fn what_the_base_held_is_no_copy() {
    let project = with_prompt(&format!("Example: {ENGLISH}\n"));
    refuses(&project, &append(CHINESE), "sed 's/^Example:/For instance/' prompt.md > new; mv new prompt.md");
}

#[test]
fn one_item_of_a_record_is_a_copy_but_a_line_of_its_template_is_not() {
    let project = project();
    let frame = "Read the report below and say how soon someone must come";
    project.set(
        "data",
        "input",
        &format!(r#""{frame}\n{{{{ text }}}}\n{frame} again, please, for this one""#),
    );
    refuses(&project, &append(CHINESE), &append(frame)).says("[copy]");
}

#[test]
fn an_editor_learns_nothing_of_a_held_out_case_and_none_is_committed() {
    let project = project();
    project
        .write("held.csv", format!("text,label\n{ENGLISH},urgent\nNo hurry,routine\n"))
        .write("labels.csv", Labelling::csv(24));
    project.set("data", "holdout_path", "'held.csv'").set("round", "retries", "").commit("Hold out");
    project.editor(&format!(
        "case $(cat) in *mother*) exit 1 ;; esac; add Rules 'Urgent: lift'; echo 'I saw that {ENGLISH}.'"
    ));
    project.harness(&["propose"]).exits(0);
    let commit = project.git(&["show", "harness/inv1"]);
    assert!(commit.contains("+Urgent: lift") && commit.contains("I saw that [case text]."), "{commit}");
}

#[test]
fn files_must_be_well_formed() {
    let breach = r#"echo '<<<<<<< ours' >> prompt.md; echo '{"hooks": {"Stop": [{"command": "x"}]}}' > plugins/hooks.json
        mkdir skills/new; printf -- '---\nname: new\n---\n' > skills/new/SKILL.md; rm scripts/sort.sh
        echo 'if true; then' > scripts/open.sh; echo '#!/usr/bin/env no-such-language' > scripts/odd"#;
    let near_miss = r#"echo '=======' >> prompt.md
        echo '{"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "sh $DIR/scripts/open.sh"}]}]}}' > plugins/hooks.json
        mkdir skills/new; printf -- '---\nname: new\ndescription: New.\n---\n' > skills/new/SKILL.md
        echo 'if true; then :; fi' > scripts/open.sh"#;
    refuses(&with_components(), breach, near_miss)
        .says("a conflict marker")
        .says("plugins/hooks.json: [form]")
        .says("has no `description`")
        .says("scripts/sort.sh does not exist")
        .says("scripts/open.sh: [form] it does not parse")
        .says("`no-such-language` is not installed");
}

#[test]
fn a_key_is_refused() {
    let key = format!("sk-proj-{}", "x9".repeat(20));
    let output = refuses(&project(), &append(&key), &append("Keys look like sk-proj-... and are routine."));
    assert!(!output.says("prompt.md:12: [key]").stderr.contains(&key));
}

#[test]
fn the_users_checks_run_on_the_candidate_without_the_data() {
    let project = project();
    project.script("lint.sh", "[ ! -e labels.csv ] && ! grep TODO prompt.md");
    project.set("harness", "check", "[['./lint.sh']]");
    refuses(&project, &append("TODO: more"), &append("Nothing to do."))
        .says("`lint.sh` exited with status 1: TODO: more");
}

#[test]
fn plugins_and_deleted_guardrails_wait_for_approval() {
    for (edit, path) in [
        ("echo '{}' > plugins/hooks.json", "plugins/hooks.json"),
        ("echo 'Share a tenant address.' > never.md", "never.md"),
    ] {
        let project = with_components();
        project.write("labels.csv", Labelling::csv(120)).commit("More cases");
        project.editor(&format!("[ $HARNESS_ROLE != inv ] || {{ add Rules 'Urgent: flood'; {edit}; }}"));
        let (before, run) = (project.git(&["rev-parse", "HEAD"]), project.json(&["run"]));
        assert_eq!((&run["verdict"], &run["needs_approval"][0]), (&"review".into(), &path.into()));
        project.harness(&["adopt", "inv1"]);
        assert_eq!(project.git(&["rev-parse", "HEAD"]), before);
        project.harness(&["adopt", "--approve"]).exits(0);
        assert!(project.git(&["log", "-1", "--format=%(trailers)"]).contains("Harness-Approved"));
    }
}

#[test]
fn an_added_guardrail_needs_no_approval() {
    let project = with_components();
    project.write("labels.csv", Labelling::csv(120)).commit("More cases");
    project.editor(
        "[ $HARNESS_ROLE != inv ] || { add Rules 'Urgent: flood'; echo 'Never guess.' >> never.md; }",
    );
    assert_eq!(project.json(&["run"])["verdict"], "adopted");
}

#[test]
fn a_commit_that_skipped_the_hook_is_caught_later() {
    let project = project();
    project.harness(&["propose"]).exits(0);
    project.git(&["switch", "-q", "harness/inv1"]);
    project.write("other.txt", "x").commit("Slip something in");
    project.git(&["switch", "-q", "main"]);
    for command in ["probe", "adopt"] {
        project.harness(&[command, "inv1"]).exits(1).says("other.txt: [scope]");
    }
}

#[test]
fn a_lesson_may_not_repeat_a_case() {
    for (lesson, stored) in [(ENGLISH, false), ("name each hazard", true)] {
        let project = project();
        project
            .write("labels.csv", format!("{}{ENGLISH},urgent\n", Labelling::csv(120)))
            .commit("More cases");
        project.editor(&format!(
            "case $HARNESS_ROLE in\ninv) add Rules 'Urgent: flood' ;;\nreflect) echo 'Remember: {lesson}.' ;;\nesac"
        ));
        assert_eq!(project.json(&["run"])["verdict"], "adopted");
        assert_eq!(project.run("git", &["grep", "-q", "Remember"]).status == 0, stored);
    }
}

#[test]
fn no_word_of_an_editor_that_read_private_rows_gets_into_git() {
    let ways: [fn(&Labelling); 3] = [
        |lab| drop(lab.write(".gitignore", "labels.csv\n").git(&["rm", "-q", "--cached", "labels.csv"])),
        |lab| {
            std::fs::rename(lab.dir.join("labels.csv"), lab.outside("rows.csv")).unwrap();
            std::os::unix::fs::symlink(lab.outside("rows.csv"), lab.dir.join("labels.csv")).unwrap();
        },
        |lab| {
            lab.git(&["config", "filter.crypt.clean", "tr a-z n-za-m"]);
            lab.write(".gitattributes", "*.csv filter=crypt\n").git(&["add", "--renormalize", "."]);
        },
    ];
    for make_private in ways {
        let lab = Labelling::new();
        make_private(&lab);
        lab.commit("Keep the data private");
        lab.editor(
            r#"case $HARNESS_ROLE in inv) echo "Gonzalez crashed it" >&2; exit 1 ;; dom) add Rules "Urgent: flood" ;; esac
            echo "Gonzalez reported it.""#,
        );
        let run = lab.harness(&["run", "--k", "1", "--no-adopt"]).exits(0).says("Review dom1");
        assert!(run.stdout.contains("Gonzalez crashed it"), "{}", run.stdout);
        let body =
            lab.harness(&["pr", "dom1", "--dry-run"]).exits(0).stdout + &lab.harness(&["report"]).stdout;
        assert!(body.contains("git harness show dom1") && body.contains("git harness status"), "{body}");
        lab.harness(&["show", "dom1"]).says("Gonzalez reported it.");
        lab.harness(&["status"]).says("Gonzalez crashed it");
        let page = lab.read(lab.json(&["report", "--html"])["path"].as_str().unwrap());
        assert!(page.contains("Gonzalez reported it.") && page.contains("Gonzalez crashed it"));
        lab.harness(&["library", "list"]).says("Gonzalez reported it").says("[private]");
        assert_eq!(lab.json(&["adopt"])["verdict"], "adopted");
        assert_eq!(lab.git(&["log", "-1", "--format=%s", "HEAD^2"]), "dom1: Edit prompt.md");
        let objects = lab.run("git", &["cat-file", "--batch-all-objects", "--batch"]).stdout;
        assert!(!(objects + &body).to_lowercase().contains("gonzalez"));
    }
}

#[test]
fn the_change_that_makes_the_base_utf8_passes_the_gate() {
    for path in ["prompt.md", ".harness.toml"] {
        let lab = Labelling::new();
        let text = lab.read(path);
        let base = lab.write(path, [text.as_bytes(), b"# \xA3\n"].concat()).commit("Save it from Notepad");
        lab.write(path, text + "# £\n").commit("Save it as UTF-8");
        lab.harness(&["gate", &base]).exits(0);
    }
}

#[test]
fn a_name_or_number_from_a_private_row_does_not_get_into_the_harness() {
    let project = project();
    let rows = Labelling::csv(24)
        + "Ask Maria Gonzalez (mg@example.org) about 078-05-1120,urgent\nA call from Okafor on the gutter,urgent\n\
           hi its priya raman again,urgent\nwhere is svensson,urgent\n租户张伟明说暖气坏了,urgent\n";
    project.git(&["rm", "-q", "--cached", "labels.csv"]);
    project.write(".gitignore", "labels.csv\n").write("labels.csv", rows).commit("Untrack the data");
    let names =
        ["maria gonzalez", "MG@example.org", "078 05 1120", "okafor", "priya raman", "Svensson", "张伟明"];
    let named = append(&format!("Urgent if by {}.", names.join(" or ")));
    let general = append("Treat North Tower, 1000000, a gutter and 暖气 as urgent.");
    refuses(project.set("data", "holdout", "0"), &named, &general)
        .says("\"maria gonzalez\" comes from a private case")
        .says(&format!("refused for {} violations", names.len()));
}

#[test]
fn no_editor_or_agent_sees_a_skills_evals_and_they_stay_in_the_harness() {
    let look = "grep -rl 'the answer' . $HARNESS_DIR $HARNESS_EVIDENCE >> $LOG/saw; ls $HARNESS_DIR/skills/* skills/* >> $LOG/skills";
    let repo = Repo::of_tasks(
        &format!("{look}; echo done"),
        &format!("{look}; echo More. >> prompt.md"),
        "holdout = 0",
    );
    repo.write(
        ".harness.toml",
        repo.read(".harness.toml").replace("[harness]", "[harness]\nskills = 'skills'"),
    );
    repo.write("skills/sum/SKILL.md", "---\nname: sum\ndescription: Sums.\n---\n");
    repo.write("skills/sum/evals/evals.json", "[\"the answer\"]").task("t1", "false").commit("Add a skill");
    repo.harness(&["propose"]).exits(0);
    assert!(
        repo.logged("saw").is_empty() && repo.logged("skills").contains("SKILL.md"),
        "{}",
        repo.logged("saw")
    );
    assert_eq!(repo.git(&["diff", "--name-only", "HEAD", "harness/dom1"]), "prompt.md");
}
