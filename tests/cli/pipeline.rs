//! `[executor] command`, per case and in a batch.

use serde_json::Value;

use crate::support::Labelling;

/// Like the mock model, from the prompt beside the script and a library of the repo's own.
const LIBRARY: &str = r#"label() {
    answer=routine
    while read -r kind word; do
        [ "$kind" = Urgent: ] && case $1 in *"$word"*) answer=urgent ;; esac
    done < "${0%/*}/prompt.md"
    reply="{\"label\": \"$answer\"}"
}"#;

const EACH: &str = r#"read -r text; label "$text"; echo "$reply""#;

/// `$id` and `$line` are set for `before`, which runs ahead of each answer.
fn batch(before: &str) -> String {
    format!(
        r#"echo loading; while read -r line; do id=${{line#*:}}; id=${{id%%,*}}; {before}
        label "$line"; echo "{{\"id\": $id, \"reply\": $reply}}"; done"#
    )
}

/// The pipeline notes each start in a file outside the repo.
fn pipeline(body: &str, rows: usize) -> Labelling {
    let project = Labelling::new();
    let starts = project.outside("starts");
    project.write(&starts, "").write("lib.sh", LIBRARY).write("labels.csv", Labelling::csv(rows));
    project.script("label.sh", &format!("starts={starts:?}; echo >> $starts; . ./lib.sh\n{body}"));
    project.set("executor", "model", "").set("executor", "base_url", "");
    project.set("executor", "command", "['sh', 'label.sh']").set("sandbox", "write", &format!("{starts:?}"));
    project
        .set("executor", "batch", if body.contains("$line") { "true" } else { "" })
        .commit("Add the pipeline");
    project
}

fn starts(project: &Labelling) -> usize {
    project.read(project.outside("starts")).len()
}

fn probe(project: &Labelling) -> Value {
    project.json(&["probe", "--split", "all"])
}

#[test]
fn a_round_runs_on_the_pipeline_and_the_adopted_version_keeps_its_replies() {
    for body in [EACH.into(), batch("")] {
        let project = pipeline(&body, 60);
        assert_eq!(project.json(&["run"])["verdict"], "adopted");
        let so_far = starts(&project);
        assert_eq!(project.json(&["probe"])["metrics"]["f1"], 1.0);
        assert_eq!(starts(&project), so_far);
    }
}

#[test]
fn only_a_change_to_the_code_empties_the_cache() {
    let project = pipeline(EACH, 6);
    let calls = || (probe(&project), starts(&project)).1;
    assert_eq!(calls(), 6);
    project.set("adopt", "alpha", "0.2").write("labels.csv", Labelling::csv(7)).write("run.log", "x");
    assert_eq!(calls(), 7);
    project.write("report.md", "# Report").write("out.json", "{}");
    assert_eq!(calls(), 7);
    project.write("lib.sh", format!("{LIBRARY}\n# changed\n"));
    assert_eq!(calls(), 14);
    project.git(&["commit", "-qam", "Commit the change"]);
    assert_eq!(calls(), 14);
    project.write("new.sh", "true\n");
    assert_eq!(calls(), 21);
    project
        .set("executor", "command", "['sh', 'label.sh', 'build/tool']")
        .write(".git/info/exclude", "build\n");
    for (version, so_far) in [("one", 28), ("two", 35)] {
        project.write("build/tool", version);
        assert_eq!(calls(), so_far);
    }
}

#[test]
fn it_sees_no_data_and_is_confined_once_the_harness_has_scripts() {
    let project = pipeline(
        &format!(r#"[ -e labels.csv -o -e .git ] && exit 1; cat "$REPO/labels.csv" >&2 && exit 9; {EACH}"#),
        6,
    );
    let repo = project.set("sandbox", "env", "'REPO'").with_env("REPO", project.dir.to_str().unwrap());
    repo.harness(&["run"]).exits(2).says("exited with status 9");
    project.set("harness", "scripts", "'scripts'");
    assert_eq!(repo.json(&["probe", "--split", "all"])["unparsed"], 0);
}

#[test]
fn an_outage_is_retried_and_a_crash_counts() {
    let body =
        format!(r#"[ $(wc -l < $starts) = 1 ] && exit 75; {EACH}; case $text in *paint*) exit 1 ;; esac"#);
    let project = pipeline(&body, 6);
    let probed = probe(project.set("executor", "concurrency", "1"));
    assert_eq!((&probed["unavailable"], &probed["unparsed"], starts(&project)), (&0.into(), &1.into(), 11));
    probe(&project);
    assert_eq!(starts(&project), 11, "the crash was repeated twice, each time after a control");
}

#[test]
fn a_pipeline_that_never_worked_leaves_no_failures_in_the_cache() {
    let project = pipeline(&format!("[ -n \"$READY\" ] || exit 1; {EACH}"), 6);
    project.harness(&["probe", "--split", "all"]);
    assert_eq!(project.with_env("READY", "1").json(&["probe", "--split", "all"])["unparsed"], 0);
}

#[test]
fn a_batch_is_one_process() {
    let project = pipeline(&batch(""), 600);
    let probed = probe(&project);
    assert_eq!((&probed["rows"], &probed["metrics"]["f1"]), (&600.into(), &0.5.into()));
    assert!(starts(&project) <= 2, "one for the smoke test, one for the rest");
}

#[test]
fn one_case_that_crashes_or_hangs_a_batch_fails_alone() {
    for fault in ["exit 1", "sleep 600", "continue"] {
        let project = pipeline(&batch(&format!("case $line in *1007*) {fault} ;; esac")), 12);
        assert_eq!(probe(project.set("executor", "timeout", "0.7"))["unparsed"], 1, "{fault}");
    }
}

#[test]
fn a_batch_asks_again_after_an_outage() {
    for outage in ["exit 75", r#"{ echo "{\"id\": $id, \"error\": \"busy\"}"; continue; }"#] {
        let project = pipeline(&batch(&format!("[ $(wc -l < $starts) = 1 -a $id = 2 ] && {outage}")), 12);
        let probed = probe(&project);
        assert_eq!((&probed["unavailable"], &probed["unparsed"]), (&0.into(), &0.into()));
        assert!(starts(&project) > 1);
    }
}

#[test]
fn a_batch_stops_at_the_budget_and_resumes() {
    let project = pipeline(&batch(""), 12);
    project.set("budget", "calls", "8").harness(&["probe", "--split", "all"]).exits(3);
    project.set("budget", "calls", "12");
    assert_eq!(probe(&project)["rows"], 12);
}

#[test]
fn the_usage_that_a_batch_reports_counts_against_the_budget() {
    let reporting = batch("").replace("$reply}", r#"$reply, \"usage\": {\"input\": 90, \"output\": 10}}"#);
    let project = pipeline(&reporting, 30);
    project.set("budget", "tokens", "1200").harness(&["probe", "--split", "all"]).exits(3).says("tokens");
    // Each row takes 100, and what is spent stays spent.
    project.set("budget", "tokens", "2900").harness(&["probe", "--split", "all"]).exits(3);
    project.set("budget", "tokens", "3000");
    assert_eq!(probe(&project)["rows"], 30);
}

#[test]
fn a_task_runs_in_its_workspace_and_cannot_see_its_verifier() {
    let project = crate::support::Repo::new();
    let verifier = project.script("tasks/copy/tests/test.sh", "grep -q 'hello, politely' out.txt");
    project.write("tasks/copy/instruction.md", "Copy it.").write("tasks/copy/workspace/in.txt", "hello");
    let agent = format!(
        r#"cat {verifier} || ls "$HARNESS_DIR/tasks" || cat in.txt "$HARNESS_DIR/p.md" > out.txt; echo Done"#
    );
    project.write("p.md", ", politely").script("agent.sh", &agent);
    let config = "[harness]\nprompt = 'p.md'\n[data]\ntasks = 'tasks'\nholdout = 0\n[executor]\ncommand = ['./agent.sh']\n";
    project.write(".harness.toml", config).commit("Start");
    let probed = project.json(&["probe"]);
    assert_eq!(probed["metrics"][probed["metric"].as_str().unwrap()], 1.0, "{probed}");
}
