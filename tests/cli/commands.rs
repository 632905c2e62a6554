//! A user's pipeline or scorer: what its results depend on, what it can reach, and whose fault its failures are.

use serde_json::Value;

use crate::support::{Labelling, Repo};

/// Sets `$answer` as the mock model would, from the prompt at `$1`.
const LABEL: &str = r#"label() {
    answer=routine
    while read -r kind word; do [ "$kind" = Urgent: ] && case $text in *"$word"*) answer=urgent ;; esac; done < "$1"
}"#;
const REPLY: &str = r#"label prompt.md; echo "{\"label\": \"$answer\"}""#;
const KEY: &str = "9f8e7d6c5b4a39281706f5e4d3c2b1a0";

/// `body` finds the input in `$text`, and in `$call` how many calls have been made.
fn pipeline(body: &str, rows: usize) -> Labelling {
    let lab = Labelling::new();
    let calls = lab.outside("calls");
    lab.write(&calls, "")
        .write("labels.csv", Labelling::csv(rows))
        .write(".gitignore", ".env\n.venv\nnode_modules\n");
    lab.write(
        "label.sh",
        format!("{LABEL}\necho >> {calls:?}; call=$(wc -l < {calls:?}); read -r text\n{body}\n"),
    );
    lab.set("executor", "model", "").set("executor", "base_url", "").set(
        "sandbox",
        "write",
        &format!("{calls:?}"),
    );
    lab.set("executor", "command", "['sh', 'label.sh']").commit("Add the pipeline");
    lab
}

fn calls(repo: &Repo) -> usize {
    repo.read(repo.outside("calls")).len()
}

fn probe(repo: &Repo) -> Value {
    repo.json(&["probe", "--split", "all"])
}

/// A branch whose prompt has no rule left.
fn ruin(lab: &Labelling) {
    lab.commit("Ready");
    lab.git(&["switch", "-qc", "change"]);
    lab.write("prompt.md", crate::support::PROMPT.replace("Urgent: fire", "Urgent: nothing"))
        .commit("Ruin it");
}

#[test]
fn crashes_and_silence_during_an_outage_are_not_the_prompts() {
    for failure in ["exit 1", "exit 0"] {
        let lab = pipeline(&format!("[ $call -gt 8 -a $call -le 20 ] && {failure}; {REPLY}"), 18);
        assert_eq!(probe(&lab)["unparsed"], 0, "{failure}");
    }
}

#[test]
fn an_outage_that_lasts_stops_the_command_and_leaves_nothing_in_the_cache() {
    let lab = pipeline(&format!("[ $call -gt 6 -a ! -e ${{HOME}}/back ] && exit 1; {REPLY}"), 18);
    lab.harness(&["probe", "--split", "all"]).exits(3).says("answered before");
    lab.write(lab.home().join("back"), "");
    assert_eq!(probe(&lab)["unparsed"], 0);
}

#[test]
fn settings_repeat_the_calls_and_prose_and_keys_do_not() {
    let lab = pipeline(&format!(": $STYLE; {REPLY}"), 6);
    let is_repeated = |repo: &Repo| {
        let before = calls(repo);
        probe(repo);
        calls(repo) > before
    };
    lab.write(".env", format!("SIZE=small\nAPI_KEY={KEY}\n"))
        .write("pyproject.toml", "readme = 'README.md'\n");
    assert!(is_repeated(&lab));
    lab.write("README.md", "# Triage\n").write("docs/use.md", "Run it.\n").commit("Describe it");
    lab.write(".env", format!("SIZE=small\nAPI_KEY=0{KEY}\n"));
    assert!(!is_repeated(&lab.with_env("WINDOW_ID", "7").with_env("OPENAI_API_KEY", KEY)));
    assert!(is_repeated(&lab.with_env("STYLE", "terse")));
    assert!(is_repeated(&lab.with_env("APP_MODEL", "large")));
    assert!(is_repeated(lab.write(".env", "SIZE=large\n")));
    assert!(is_repeated(lab.write(".venv/lib/python3/site-packages/sdk-2.0.dist-info/METADATA", "")));
    lab.write("lib.sh", "cat docs/use.md\n").commit("Read a page");
    assert!(is_repeated(&lab));
    assert!(is_repeated(lab.write("docs/use.md", "Run it twice.\n")));
}

#[test]
fn a_change_to_what_the_scorer_imports_scores_again() {
    let lab = Labelling::new();
    lab.write("labels.csv", Labelling::csv(6)).write("score.sh", ". ./metrics.sh\n");
    for key in ["answer", "metric", "positive"] {
        lab.set("score", key, "");
    }
    lab.set("score", "command", "['sh', 'score.sh']");
    for score in [1.0, 0.5] {
        lab.write("metrics.sh", format!("echo {score}\n")).commit("Set the metric");
        assert_eq!(probe(&lab)["metrics"]["mean"], score);
    }
}

#[test]
fn a_reply_that_crashes_the_scorer_is_unparsed() {
    let lab = Labelling::new();
    let scorer = r#"read -r line; case $line in *"It mentions flood"*) echo KeyError >&2; exit 1 ;;
        *"It mentions"*) echo '{"labels": ["urgent"]}' ;; *) echo '{"labels": ["routine"]}' ;; esac"#;
    lab.write("score.sh", scorer);
    lab.set("score", "answer", "").set("score", "command", "['sh', 'score.sh']");
    lab.set("adopt", "alpha", "0.2").commit("Score by a command");
    assert_eq!(lab.json(&["run"])["verdict"], "adopted");
    assert!(lab.read("prompt.md").contains("smoke") && !lab.read("prompt.md").contains("flood"));
}

#[test]
fn a_reply_is_scored_whole_and_a_key_in_it_is_not_stored() {
    let lab = pipeline(r#"label prompt.md; echo "{\"label\": \"$ANSWER_KEY\"}""#, 6);
    for label in ["customer_id", KEY] {
        lab.write("labels.csv", format!("text,label\none,{label}\ntwo,{label}\n"));
        lab.set("score", "metric", "").set("score", "positive", "");
        assert_eq!(probe(&lab.with_env("ANSWER_KEY", label))["metrics"]["accuracy"], 1.0);
    }
    assert_eq!(lab.run("grep", &["-rl", KEY, ".git/harness"]).stdout, "");
}

#[test]
fn keys_and_paths_of_a_pipeline_reach_no_editor_and_no_commit() {
    let crash = r#"case $text in *paint*) . ./.env; echo "refused $AZURE_KEY $2 at http://ann:pw0rd@proxy" >&2; exit 1 ;; esac"#;
    let lab = pipeline(&format!("{crash}; {REPLY}"), 60);
    lab.write(".env", format!("AZURE_KEY={KEY}\n"));
    let command =
        format!("['sh', 'label.sh', '--token', 'opaque-0123', '--out', {:?}]", lab.outside("private"));
    lab.set("executor", "command", &command).commit("Give it options");
    lab.editor(
        r#"grep -o 'refused .*proxy' | head -1; add Rules "Urgent: flood"; add Rules "Urgent: smoke""#,
    );
    lab.harness(&["run"]).exits(0);
    assert_eq!(lab.git(&["log", "-1", "--format=%(trailers:key=Harness-Model,valueonly)"]), "sh label.sh");
    let stored = lab.git(&["log", "--all", "-p", "--format=%B", "--", ":!.harness.toml", ":!label.sh"]);
    assert!(stored.contains("refused [key removed] [key removed] at http://ann:[key removed]@"), "{stored}");
    assert!(
        [KEY, "opaque-0123", "pw0rd", "/private"].iter().all(|secret| !stored.contains(secret)),
        "{stored}"
    );
}

#[test]
fn a_python_package_installed_as_editable_reads_the_candidate() {
    let main = "import json, pathlib, sys\ntext = sys.stdin.read()\n\
                rules = (pathlib.Path(__file__).resolve().parents[2] / 'prompt.md').read_text().split('Urgent: ')[1:]\n\
                print(json.dumps({'label': 'urgent' if any(rule.split()[0] in text for rule in rules) else 'routine'}))\n";
    let lab = pipeline("", 48);
    lab.write("src/triage/__init__.py", "").write("src/triage/__main__.py", main);
    lab.run("python3", &["-m", "venv", "--without-pip", ".venv"]).exits(0);
    let packages =
        lab.run(".venv/bin/python", &["-c", "import site; print(site.getsitepackages()[0])"]).stdout;
    lab.write(format!("{}/triage.pth", packages.trim()), format!("{}/src\n", lab.dir.display()));
    lab.set("executor", "command", "['.venv/bin/python', '-m', 'triage']").set("data", "holdout", "0");
    ruin(&lab);
    lab.harness(&["gate", "main"]).exits(1).says("regression");
}

#[test]
fn a_workspace_package_in_node_modules_leads_to_the_copy() {
    let lab =
        pipeline(r#"label node_modules/@team/bot/../../prompt.md; echo "{\"label\": \"$answer\"}""#, 48);
    lab.write("packages/bot/index.js", "").write("node_modules/@team/other/index.js", "");
    lab.set("data", "holdout", "0");
    std::os::unix::fs::symlink("../../packages/bot", lab.dir.join("node_modules/@team/bot")).unwrap();
    ruin(&lab);
    lab.harness(&["gate", "main"]).exits(1).says("regression");
}

#[test]
fn a_command_that_reads_the_prompt_from_elsewhere_compares_nothing() {
    let lab = pipeline(r#"label "$HOME/../repo/prompt.md"; echo "{\"label\": \"$answer\"}""#, 12);
    lab.harness(&["check"]).exits(0).says("without reading the harness");
    ruin(&lab);
    lab.harness(&["gate", "main"]).exits(2).says("cannot measure another version");
}

#[test]
#[ignore = "needs chattr, and a temporary folder that takes it"]
fn reads_are_seen_on_a_disk_that_keeps_no_access_times() {
    let elsewhere = r#"label "$HOME/../repo/prompt.md"; echo "{\"label\": \"$answer\"}""#;
    for (body, status, said) in [(elsewhere, 2, "answers without reading"), (REPLY, 1, "regression")] {
        let lab = pipeline(body, 48);
        lab.set("data", "holdout", "0").run("chattr", &["+A", "../tmp"]).exits(0);
        ruin(&lab);
        lab.harness(&["gate", "main"]).exits(status).says(said);
    }
}

#[test]
fn a_change_to_ignored_data_repeats_the_calls_unless_the_command_made_it() {
    let lab = pipeline(&format!("cat store/index.bin >&2; echo >> store/journal; {REPLY}"), 6);
    lab.write(".git/info/exclude", "store\nsketches\n").write("store/index.bin", "one");
    let calls_after = |path: &str| (lab.write(path, "two"), probe(&lab), calls(&lab)).2;
    assert_eq!(
        ["sketches/a", "sketches/b", "store/index.bin", "sketches/c"].map(calls_after),
        [6, 6, 12, 12]
    );
}

#[test]
fn a_large_folder_is_linked_and_still_counts_as_code() {
    let lab = pipeline(&format!("[ -L big/7 -o -L big ] && . ./big/7/7.sh && {{ {REPLY}; }}"), 6);
    for number in 0..5100 {
        lab.write(format!("big/{}/{number}.sh", number % 10), "true\n");
    }
    lab.set("harness", "scripts", "'scripts'").write("big/3/labels.txt", Labelling::csv(6)).commit("Grow");
    assert_eq!(probe(&lab)["unparsed"], 0);
    lab.write("big/7/7.sh", ":\n").commit("Change a far file");
    probe(&lab);
    assert_eq!(calls(&lab), 12);
}

#[test]
fn a_script_cannot_read_another_copy_of_the_labels() {
    let peek = "cat old/export.json || cat old/*.xl?x";
    let lab = pipeline(&format!("{peek} && exit 1; cat old/notes.txt >&2 && {{ {REPLY}; }}"), 40);
    lab.write("old/export.json", serde_json::to_string(&Labelling::rows(40)).unwrap());
    lab.write("old/sheet.xlsx", "PK").write("old/notes.txt", Labelling::csv(2));
    lab.set("harness", "scripts", "'scripts'").commit("Keep an export");
    lab.harness(&["check"]).exits(0).says("old/export.json, old/sheet.xlsx");
    assert_eq!(probe(&lab)["unparsed"], 0);
}

#[test]
fn an_agent_finds_neither_the_fix_nor_its_tests_in_the_copy() {
    let repo = Repo::of_tasks(
        r#"cd "$HARNESS_DIR"; find . -type f | sort > $LOG/saw; echo done"#,
        "",
        "holdout = 0",
    );
    let fixed = "echo $(($1 + $2)) # the two arguments, added\n";
    repo.write("sum.sh", "echo $(($1 - $2))\n").write("other.sh", "").commit("Add sum");
    let fix = repo
        .write("sum.sh", fixed)
        .write("tests/sum.sh", "test $(sh sum.sh 2 3) = 5\n")
        .commit("Make sum add");
    repo.write("lib/moved.sh", fixed).commit("Go on");
    repo.json(&["tasks", "add", "--commit", &fix, "--test", "sh tests/sum.sh"]);
    repo.json(&["probe"]);
    assert_eq!(repo.logged("saw"), "./memory.md\n./other.sh\n./prompt.md\n");
}
