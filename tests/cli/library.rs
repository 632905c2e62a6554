//! The experience library.

use serde_json::Value;

use crate::support::{Labelling, Repo};

const LIBRARY: &str = ".harness/library";

fn project() -> Repo {
    let repo = Repo::new();
    repo.write(".harness.toml", "[harness]\nprompt = \"prompt.md\"\nskills = \"skills\"\n");
    repo.write("prompt.md", "Do the task.\n").commit("Start");
    repo
}

fn entry(repo: &Repo, id: &str, facts: &str, lesson: &str) {
    repo.write(
        format!("{LIBRARY}/{id}/EXPERIENCE.md"),
        format!("---\nformat: 1\n{facts}\n---\n\n# About {id}\n\n{lesson}\n"),
    );
}

fn ids(listed: &Value) -> Vec<&str> {
    listed.as_array().unwrap().iter().map(|entry| entry["id"].as_str().unwrap()).collect()
}

#[test]
fn a_round_stores_its_figures_and_a_harness_that_no_agent_loads() {
    let lab = Labelling::new();
    lab.set("harness", "memory", r#"["CLAUDE.md"]"#).set("harness", "skills", r#"[".claude/skills"]"#);
    lab.write("CLAUDE.md", "Be exact.\n")
        .write(".claude/skills/a/.gitignore", "*\n!.gitignore\n")
        .commit("More");
    lab.harness(&["run"]).exits(0);
    let entry = lab.json(&["library"])[0].clone();
    let id = entry["id"].as_str().unwrap();
    let stored = lab.git(&["ls-files", LIBRARY]).replace(&format!("{LIBRARY}/{id}/"), "");
    insta::assert_snapshot!(stored, @r"
    EXPERIENCE.md
    harness/CLAUDE.md.stored
    harness/_.claude/skills/a/_.gitignore.stored
    harness/prompt.md.stored
    ");
    let chosen = entry["tried"].as_array().unwrap().iter().find(|tried| tried["chosen"] == true).unwrap();
    assert_eq!((&chosen["label"], &chosen["after"]), (&"agg1".into(), &1.0.into()));
    assert_eq!(lab.harness(&["library", "show", id, "prompt.md"]).stdout, lab.read("prompt.md"));
    assert_eq!(lab.git(&["branch", "--list", "harness/library"]), "");
}

#[test]
fn failures_wait_for_the_next_editors_and_their_use_is_counted() {
    let lab = Labelling::new();
    lab.editor(
        r#"[ $HARNESS_ROLE != dom ] || { add Rules "Urgent: paint"; echo "Decorating seemed risky."; }"#,
    );
    assert_eq!(lab.json(&["run"])["verdict"], "kept");
    lab.harness(&["library"]).says("none helped").says("[waiting]");
    let failed = ids(&lab.json(&["library"]))[0].to_owned();
    lab.editor(
        r#"[ $HARNESS_ROLE = dom ] && grep -q "did not help.*Decorating" || exit 0
        add Rules "Urgent: flood"; echo "Unlike $(ls "$HARNESS_EVIDENCE/library" | grep -v INDEX), this is a hazard.""#,
    );
    assert_eq!(lab.json(&["run"])["verdict"], "adopted");
    let shown = lab.json(&["library", "show", &failed]);
    assert_eq!(
        (&shown["origin"], &shown["used"], &shown["helped"]),
        (&"tracked".into(), &1.into(), &1.into())
    );
}

#[test]
fn entries_of_two_clones_merge_without_a_conflict() {
    let lab = Labelling::new();
    lab.git(&["clone", "-q", ".", "../other"]);
    let other = lab.at("../other");
    for (repo, word) in [(&lab.repo, "paint"), (&other, "keys")] {
        lab.editor(&format!(r#"[ $HARNESS_ROLE != dom ] || add Rules "Urgent: {word}""#));
        repo.harness(&["run"]).exits(0);
        repo.git(&["merge", "-q", "harness/library"]);
    }
    lab.git(&["pull", "-q", "--no-rebase", "--no-edit", "../other", "main"]);
    assert_eq!(ids(&lab.json(&["library"])).len(), 2);
}

#[test]
fn search_ranks_in_english_and_chinese_and_editors_get_a_bounded_part() {
    let lab = Labelling::new();
    for number in 0..300 {
        entry(
            &lab,
            &format!("e{number}"),
            "",
            &format!("The model should check rule {number} before it replies."),
        );
    }
    entry(&lab, "fence", "", "A fenced example makes the model fence its replies.");
    entry(&lab, "refund", "", "客户要求退款时，应当算作投诉。");
    entry(&lab, "hazard", "", "A tenant who wrote about flood or smoke is in danger.");
    assert_eq!(ids(&lab.json(&["library", "search", "model", "fences"]))[0], "fence");
    assert_eq!(ids(&lab.json(&["library", "search", "退款算不算投诉"])), ["refund"]);
    assert_eq!(ids(&lab.json(&["library", "search", "款"])), ["refund"]);
    lab.harness(&["library", "search", "zebra"]).exits(0).says("No entry matches");
    lab.set("round", "evidence_chars", "12000");
    let missions = lab.json(&["propose", "--manual"]);
    let mission = lab.read(missions["missions"][0]["mission"].as_str().unwrap());
    assert!(mission.contains("is in danger") && mission.matches("About e").count() < 60, "{mission}");
}

#[test]
fn editors_can_copy_from_every_entry_but_see_no_held_out_case() {
    let (lab, other) = (Labelling::new(), project());
    let (secret, open) =
        ("the boiler hisses and the cellar smells of gas", "a neighbour parks across my gate daily");
    let rows = Labelling::rows(40).into_iter().map(|(text, label)| format!("{text},{label},train\n"));
    let rows: String = rows.collect();
    lab.write("labels.csv", format!("text,label,split\n{rows}{open},routine,train\n{secret},urgent,test\n"));
    let prompt = lab.read("prompt.md");
    for number in 0..30 {
        entry(&other, &format!("quotes{number}"), "", &format!("Mind reports like: {secret}."));
        for (id, line) in [("holds", secret), ("sound", open)] {
            entry(&other, &format!("{id}{number}"), "", "Give an example.");
            other.write(
                format!("{LIBRARY}/{id}{number}/harness/prompt.md.stored"),
                format!("{prompt}{line}\n"),
            );
        }
    }
    lab.set("data", "holdout_column", r#""split""#).set("library", "include", &format!("{:?}", other.dir));
    lab.commit("Include a library");
    lab.editor(
        r#"[ $HARNESS_ROLE = dom ] || exit 0
        add Rules "Urgent: smoke"; cd "$HARNESS_EVIDENCE"
        echo Saw $(grep -c boiler) $(grep -rl boiler . | wc -l) $(grep -rl neighbour library | wc -l) files."#,
    );
    lab.harness(&["propose"]).exits(0);
    let said = lab.git(&["log", "-1", "--format=%B", "harness/dom1"]);
    assert!(said.contains("Saw 0 0 30 files"), "{said}");
}

#[test]
fn hand_written_and_included_entries_are_read() {
    let (repo, other) = (project(), project());
    repo.write(format!("{LIBRARY}/plain/EXPERIENCE.md"), "Ask before deleting.");
    repo.write(
        format!("{LIBRARY}/saved/EXPERIENCE.md"),
        "\u{FEFF}--- \r\nround: 4\r\nby: us\r\n--- \r\n# From Windows\r\n",
    );
    entry(&repo, "typo", "round: [", "Still worth reading.");
    entry(&other, "theirs", "", "Keep it short.");
    repo.write(
        ".harness.toml",
        format!("{}[library]\ninclude = {:?}\n", repo.read(".harness.toml"), other.dir),
    );
    insta::assert_snapshot!(repo.harness(&["library", "list"]).exits(0).stdout, @r"
    saved: From Windows (not measured)
    plain: Ask before deleting. (not measured)
    theirs: About theirs (not measured) [included]
    typo: About typo (not measured) [its front matter cannot be read]
    ");
    std::fs::remove_dir_all(&other.dir).unwrap();
    repo.harness(&["library"]).exits(2).says("is not a folder");
}

#[test]
fn compact_proposes_on_a_branch() {
    let repo = project();
    let lesson =
        "When the reply must be JSON, show the example in a code fence so that the model copies its form.";
    entry(&repo, "a", "date: 2026-03-01\nby: us", lesson);
    entry(&repo, "b", "date: 2026-02-01", &lesson.replace("form", "shape"));
    entry(&repo, "c", "date: 2026-01-01", &lesson.replace("show", "never show"));
    entry(&repo, "idle", "", "Be thorough.");
    repo.write(format!("{LIBRARY}/idle/harness/prompt.md.stored"), "Be thorough.\n");
    let failure = "{ metric: f1, before: 0.5, after: 0.4, used: [idle] }";
    entry(&repo, "later", &format!("tried: [{failure}, {failure}, {failure}]"), "");
    repo.harness(&["library", "compact"]).exits(2).says("uncommitted");
    let head = repo.commit("Entries");
    let branch = repo.json(&["library", "compact"])["branch"].as_str().unwrap().to_owned();
    assert_eq!(repo.git(&["rev-parse", "HEAD"]), head);
    repo.git(&["merge", "-q", &branch]);
    insta::assert_snapshot!(repo.git(&["log", "-1", "--format=%b"]), @r"
    - merge b into a
    - retire idle: used 3 times, never helped
    - mark a and c as at odds
    ");
    assert_eq!(ids(&repo.json(&["library"])), ["a", "c", "later"]);
    let page = repo.read(format!("{LIBRARY}/a/EXPERIENCE.md"));
    assert!(page.contains("by: us") && page.contains("its shape"), "{page}");
    assert!(!repo.dir.join(LIBRARY).join("idle/harness").exists());
    repo.harness(&["library", "compact"]).exits(0).says("Nothing to tidy");
}

#[test]
fn promote_offers_what_several_tasks_adopted() {
    let repo = project();
    let base = repo.git(&["rev-parse", "HEAD"]);
    let skill = "---\nname: check\ndescription: Check a file.\n---\nOpen what you wrote.\n";
    for task in ["one", "two"] {
        entry(&repo, task, &format!("task: {task}\nbase: '{base}'\ntried: [{{ chosen: true }}]"), "Check.");
        repo.write(format!("{LIBRARY}/{task}/harness/skills/check/SKILL.md.stored"), skill);
        repo.write(
            format!("{LIBRARY}/{task}/harness/prompt.md.stored"),
            format!("Do the task.\nMind {task}.\n"),
        );
    }
    repo.commit("Entries");
    repo.harness(&["library", "promote", "--tasks", "3"]).exits(2);
    repo.harness(&["library", "promote", "prompt.md"]).exits(2);
    for _ in 0..2 {
        assert_eq!(repo.json(&["library", "promote"])["branch"], "harness/promote1");
    }
    assert_eq!(repo.git(&["diff", "--name-only", "main", "harness/promote1"]), "skills/check/SKILL.md");
}
