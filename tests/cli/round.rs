//! One round on labelled rows, from the base to the verdict.

use std::collections::HashSet;

use serde_json::Value;

use crate::support::*;

/// Without what differs from run to run.
pub fn steady(text: &str) -> String {
    regex::Regex::new(r"\b[0-9a-f]{7,64}\b").unwrap().replace_all(text, "[id]").into_owned()
}

pub fn labels(run: &Value) -> Vec<&str> {
    run["versions"].as_array().unwrap().iter().map(|version| version["label"].as_str().unwrap()).collect()
}

fn calls(lab: &Labelling) -> Vec<(String, String)> {
    lab.mock
        .requests()
        .iter()
        .map(|request| (request.system().to_string(), request.user().to_string()))
        .collect()
}

/// Has the editor keep all that it is shown, by role, in the folder that this returns.
pub fn spy(lab: &Labelling, script: &str) -> std::path::PathBuf {
    let seen = lab.outside("seen");
    std::fs::create_dir(&seen).unwrap();
    lab.set("sandbox", "write", &format!("[{seen:?}]"));
    lab.editor(&format!(
        "{{ cat; find \"$HARNESS_EVIDENCE\" -type f -exec cat {{}} +; }} >> {seen:?}/$HARNESS_ROLE\n{script}"
    ));
    seen
}

#[test]
fn a_round_ends_in_a_merge_that_git_can_read() {
    let lab = Labelling::new();
    insta::assert_snapshot!(steady(&lab.harness(&["run"]).exits(0).stdout));
    insta::assert_snapshot!(steady(&lab.git(&["log", "--first-parent", "--format=%B"])));
    insta::assert_snapshot!(steady(&lab.harness(&["show", "inv1"]).exits(0).stdout));
    lab.harness(&["status"]).exits(0).says("Adopted agg1").says("f1 100.00");
    lab.harness(&["diff", "agg1"]).exits(0).says("+Urgent: flood").says("+Urgent: smoke");

    assert_eq!(
        lab.git(&["rev-parse", "harness/agg1^1", "harness/agg1^2"]),
        lab.git(&["rev-parse", "harness/inv1", "harness/dom1"])
    );
    assert_eq!(
        lab.git(&["branch", "--format=%(refname:short)"]),
        "harness/agg1\nharness/dom1\nharness/inv1\nmain"
    );
    assert_eq!(lab.git(&["status", "--porcelain"]), "");
    assert!(lab.git(&["ls-files", ".harness/library"]).contains("EXPERIENCE.md"));
    let notes = lab.git(&["log", "--notes=harness", "--format=%N"]);
    assert!(notes.contains(r#""kind":"probe""#) && !notes.contains("Tenant"));
    lab.git(&["fsck", "--strict"]);

    let so_far = calls(&lab).len();
    let next = lab.json(&["run"]);
    assert_eq!((next["round"].as_u64(), next["verdict"].as_str()), (Some(2), Some("kept")));
    assert_eq!(calls(&lab).len(), so_far, "a call was repeated");
}

#[test]
fn the_steps_one_at_a_time_cost_what_a_run_costs() {
    let (lab, whole) = (Labelling::new(), Labelling::new());
    assert_eq!(labels(&lab.json(&["propose"])), ["base", "inv1", "dom1"]);
    assert_eq!(lab.json(&["probe", "inv1"])["unparsed"], 0);
    assert_eq!(labels(&lab.json(&["compose"])), ["base", "inv1", "dom1", "agg1"]);
    lab.harness(&["reflect"]).exits(0).says("Name each hazard");
    assert_eq!(lab.git(&["rev-list", "--count", "main"]), "1");
    for adopted in [lab.json(&["adopt"]), lab.json(&["adopt"])] {
        assert_eq!((adopted["round"].as_u64(), adopted["verdict"].as_str()), (Some(1), Some("adopted")));
    }
    lab.harness(&["reflect"]).exits(0).says("Name each hazard");
    let spent = |run: Value| run["spent"]["executor"]["calls"].as_u64().unwrap() as usize;
    // The probe of an open run's candidate counts against that run's budget.
    assert_eq!(spent(lab.json(&["adopt"])), spent(whole.json(&["run"])));
    assert_eq!((lab.read("prompt.md"), calls(&lab).len()), (whole.read("prompt.md"), calls(&whole).len()));
}

#[test]
fn editors_see_training_failures_and_lessons_but_no_held_out_row() {
    let lab = Labelling::new();
    lab.write("BRIEF.md", "Mind the gap.");
    lab.set("harness", "brief", r#""BRIEF.md""#).set("round", "compose", r#""editor""#);
    let seen =
        spy(&lab, &EDITOR.replace("dom) add Rules \"Urgent: smoke\"", "dom) add Rules \"Be careful.\""));
    lab.json(&["probe", "--split", "holdout"]);
    let held_out: Vec<String> = calls(&lab).into_iter().map(|(_, row)| row).collect();
    assert_eq!(lab.json(&["run"])["verdict"], "adopted");
    assert!(!lab.read(seen.join("dom")).contains("Name each hazard"));
    lab.json(&["run"]);
    let dom = lab.read(seen.join("dom"));
    for expected in [
        "## Misses",
        "No rule makes it urgent.",
        "routine |\n\n## Misses",
        "Mind the gap.",
        "Name each hazard",
    ] {
        assert!(dom.contains(expected), "{expected}");
    }
    for role in ["inv", "dom", "compose", "reflect"] {
        let shown = lab.read(seen.join(role));
        assert!(shown.contains("Tenant") && !held_out.iter().any(|row| shown.contains(row)), "{role}");
    }
}

#[test]
fn a_persons_commits_are_candidates_like_any_other() {
    let lab = Labelling::new();
    lab.editor("exit 1");
    let missions = lab.json(&["propose", "--manual"]);
    assert!(
        lab.read(missions["missions"][1]["mission"].as_str().unwrap()).contains("what the model must know")
    );
    lab.git(&["switch", "-q", "harness/dom1"]);
    lab.write("prompt.md", format!("{PROMPT}Urgent: flood\nUrgent: smoke\n")).commit("Name two hazards");
    lab.harness(&["run"]).exits(2).says("switch back");
    lab.git(&["switch", "-q", "main"]);
    let run = lab.json(&["run"]);
    assert_eq!((run["verdict"].as_str(), labels(&run)), (Some("adopted"), vec!["base", "dom1"]));
}

#[test]
fn a_commit_on_a_candidate_is_composed_again_and_a_deleted_branch_is_withdrawn() {
    let lab = Labelling::new();
    lab.json(&["compose"]);
    lab.git(&["switch", "-q", "harness/dom1"]);
    lab.write("prompt.md", lab.read("prompt.md") + "Urgent: gas\n").commit("Add gas");
    lab.git(&["switch", "-q", "main"]);
    assert_eq!(lab.json(&["run"])["winner"], "agg1");
    assert!(["flood", "smoke", "gas"].iter().all(|word| lab.read("prompt.md").matches(word).count() == 1));

    let lab = Labelling::new();
    lab.json(&["propose"]);
    lab.git(&["branch", "-D", "harness/inv1"]);
    assert_eq!(lab.json(&["run"])["winner"], "dom1");
}

#[test]
fn a_withdrawn_edit_leaves_the_composition() {
    let lab = Labelling::new();
    lab.editor(&EDITOR.replace("dom) ", "dom) add Rules 'Urgent: gas'; ")).json(&["compose"]);
    lab.git(&["switch", "-q", "harness/dom1"]);
    lab.write("prompt.md", lab.read("prompt.md").replace("gas", "fumes"));
    lab.git(&["commit", "-qa", "--amend", "--no-edit"]);
    lab.git(&["switch", "-q", "main"]);
    assert_eq!(lab.json(&["run"])["winner"], "agg1");
    assert_eq!(["smoke", "fumes", "gas"].map(|word| lab.read("prompt.md").matches(word).count()), [1, 1, 0]);

    let lab = Labelling::new();
    lab.json(&["compose"]);
    let inv = lab.git(&["rev-parse", "harness/inv1"]);
    lab.git(&["branch", "-D", "harness/inv1"]);
    lab.harness(&["compose"]).exits(0).says("it holds edits that were withdrawn");
    lab.git(&["branch", "harness/inv1", &inv]);
    assert_eq!(labels(&lab.json(&["compose"])), ["base", "inv1", "dom1", "agg1"]);
    lab.git(&["branch", "-D", "harness/inv1"]);
    assert_eq!(lab.json(&["run"])["winner"], "dom1");
}

#[test]
fn a_candidate_that_a_person_merged_and_reworded_does_not_arrive_twice() {
    let lab = Labelling::new();
    lab.editor(&EDITOR.replace("dom) ", "dom) add Rules 'Be brief.'; ")).json(&["compose"]);
    lab.git(&["merge", "-q", "harness/dom1"]);
    lab.git(&["branch", "-d", "harness/dom1"]);
    lab.write("prompt.md", lab.read("prompt.md").replace("Be brief.", "Be exact.")).commit("Reword");
    lab.harness(&["run"]).exits(0).says("Adopted agg1").says("agg1, held out").says("base, held out");
    let counts = ["flood", "smoke", "exact", "brief"].map(|word| lab.read("prompt.md").matches(word).count());
    assert_eq!(counts, [1, 1, 1, 0]);
}

#[test]
fn a_persons_message_takes_no_held_out_row_to_an_editor() {
    let lab = Labelling::new();
    lab.set("round", "compose", r#""editor""#).commit("Always compose");
    let seen = spy(&lab, EDITOR);
    lab.json(&["probe", "--split", "holdout"]);
    let row = calls(&lab).remove(0).1;
    lab.json(&["propose"]);
    lab.git(&["switch", "-q", "harness/dom1"]);
    lab.write("prompt.md", lab.read("prompt.md") + "Urgent: gas\n");
    lab.git(&["commit", "-qm", &format!("Add gas, as in: {row}"), "prompt.md"]);
    lab.git(&["switch", "-q", "main"]);
    lab.json(&["run"]);
    for shown in ["compose", "reflect"].map(|role| lab.read(seen.join(role))) {
        assert!(shown.contains("Add gas") && !shown.contains(&row));
    }
}

#[test]
fn a_prompt_keeps_its_line_ends_whatever_the_editor_saves() {
    let lab = Labelling::new();
    lab.write("prompt.md", format!("\u{FEFF}{}", PROMPT.replace('\n', "\r\n"))).commit("Saved on Windows");
    lab.editor(&format!("tr -d '\\r' < prompt.md > new; mv new prompt.md\n{EDITOR}"));
    assert_eq!(lab.json(&["run"])["winner"], "agg1");
    assert!(lab.git(&["diff", "--numstat", "main^", "main", "--", "prompt.md"]).starts_with("4\t0"));
    assert!(!lab.read("prompt.md").replace("\r\n", "").contains('\n'));
}

#[test]
fn a_later_round_is_not_shown_failures_that_its_parent_has_mended() {
    let lab = Labelling::new();
    lab.write("labels.csv", Labelling::csv(720)).commit("More rows");
    let seen = spy(&lab, "[ $HARNESS_ROLE != dom ] || add Rules 'Urgent: flood'");
    lab.json(&["propose"]);
    lab.write(seen.join("dom"), "").json(&["propose", "--from", "dom1"]);
    let shown = lab.read(seen.join("dom"));
    let misses: Vec<&str> = shown
        .split("### Case")
        .filter(|case| case.contains("No rule") && case.contains(r#"Label: ["urgent"]"#))
        .collect();
    assert!(!misses.is_empty() && misses.iter().all(|case| case.contains("smoke")));

    let lab = Labelling::new();
    lab.write("labels.csv", Labelling::csv(720)).commit("More rows");
    let is_screened = || lab.json(&["compose"])["versions"][2]["partial"] == true;
    assert!(is_screened());
    lab.json(&["probe", "dom1"]);
    assert!(!is_screened(), "a whole probe is used once it is paid for");
}

#[test]
fn the_round_goes_on_when_one_editor_gives_nothing() {
    for inv in ["exit 3", "echo Nothing to fix."] {
        let lab = Labelling::new();
        lab.editor(&format!("case $HARNESS_ROLE in inv) {inv} ;; dom) add Rules 'Urgent: smoke' ;; esac"));
        let run = lab.json(&["run"]);
        assert_eq!(
            (run["winner"].as_str(), run["skipped"][0]["label"].as_str()),
            (Some("dom1"), Some("inv1"))
        );
    }
}

#[test]
fn the_composer_is_called_only_when_there_is_something_to_judge() {
    let composer =
        "grep -v -e '^[<|=>]\\{7\\}' -e paint -e 'as urgent or routine' prompt.md > new; mv new prompt.md";
    let cases = [
        ("add Output 'Urgent: flood'", "add Rules 'Urgent: smoke'", None),
        ("add Rules 'Urgent: flood'", "add Rules 'Urgent: smoke'", Some("both edited prompt.md Rules")),
        (
            "add Output 'Urgent: flood'",
            "add Rules 'Urgent: smoke'; add Rules 'Urgent: paint'",
            Some("## Broken by dom1"),
        ),
        (
            "add Output 'Urgent: flood'; sed s/building/house/ prompt.md > n; mv n prompt.md",
            "add Rules 'Urgent: smoke'; sed s/building/block/ prompt.md > n; mv n prompt.md",
            Some("the edits conflict in prompt.md"),
        ),
    ];
    for (inv, dom, reason) in cases {
        let lab = Labelling::new();
        let seen = spy(
            &lab,
            &format!("case $HARNESS_ROLE in inv) {inv} ;; dom) {dom} ;; compose) {composer} ;; esac"),
        );
        let run = lab.json(&["run"]);
        assert_eq!(
            (run["winner"].as_str(), run["holdout"]["new"].as_f64()),
            (Some("agg1"), Some(1.0)),
            "{reason:?}"
        );
        assert_eq!(seen.join("compose").exists(), reason.is_some());
        assert!(reason.is_none_or(|reason| lab.read(seen.join("compose")).contains(reason)), "{reason:?}");
        assert!(!lab.git(&["log", "-p", "--cc", "harness/agg1"]).contains("<<<<<<<"));
    }
}

#[test]
fn budget_k_and_the_ablations() {
    let lab = Labelling::new();
    lab.set("score", "repeats", "1");
    assert_eq!(
        labels(&lab.json(&["run", "--k", "2"])),
        ["base", "inv1a", "inv1b", "dom1a", "dom1b", "agg1a", "agg1b"]
    );
    let calls = calls(&lab);
    assert_eq!(
        calls.len(),
        calls.iter().collect::<HashSet<_>>().len(),
        "identical candidates are probed once"
    );

    let lab = Labelling::new();
    lab.editor("[ $HARNESS_ROLE = dom ] || exit 0; if grep -q flood prompt.md; then add Rules 'Urgent: smoke'; else add Rules 'Urgent: flood'; fi");
    let run = lab.json(&["run", "--k", "9", "--mode", "sequential"]);
    assert_eq!((labels(&run), run["holdout"]["look"].as_u64()), (vec!["base", "dom1", "dom2"], Some(1)));

    let lab = Labelling::new();
    lab.editor("[ $HARNESS_ROLE != dom ] || add Rules 'Urgent: flood'");
    let run = lab.json(&["run", "--k", "9", "--mode", "sequential"]);
    assert_eq!(run["skipped"].as_array().unwrap().last().unwrap()["label"], "dom2");

    let lab = Labelling::new();
    lab.set("round", "divided", "false").set("library", "enabled", "false");
    assert_eq!(labels(&lab.json(&["run"])), ["base", "edit1"]);
    assert_eq!(lab.git(&["ls-files", ".harness"]), "");

    let lab = Labelling::new();
    lab.set("round", "compose", r#""off""#);
    assert_eq!(labels(&lab.json(&["run", "--k", "1"])), ["base", "inv1", "dom1"]);
}

#[test]
fn a_large_set_is_screened_and_the_estimates_say_so() {
    let lab = Labelling::new();
    let extra: String = (0..900).map(|n| format!("Visitor {n} asked about parking,routine\n")).collect();
    lab.write("labels.csv", Labelling::csv(60) + &extra).commit("More rows");
    let estimate = lab.json(&["run", "--k", "1", "--dry-run"]);
    assert!(calls(&lab).is_empty() && estimate["estimate"][0]["usd"].is_null());
    let run = lab.json(&["run", "--k", "1"]);
    let (base, inv) = (&run["versions"][0], &run["versions"][1]);
    assert_eq!((&inv["partial"], &inv["rows"]), (&Value::Bool(true), &base["rows"]));
    assert!(inv["scored"].as_u64() < Some(150) && base["scored"].as_u64() > Some(500));
    assert!(Some(calls(&lab).len() as u64) <= estimate["estimate"][0]["calls"].as_u64());
    lab.harness(&["status"]).says("~ estimated");
    let whole = lab.json(&["probe", "inv1"]);
    assert!((whole["metrics"]["f1"].as_f64().unwrap() - inv["metrics"]["f1"].as_f64().unwrap()).abs() < 1e-9);
}

#[test]
fn a_case_that_only_a_candidate_cannot_get_through_counts_against_it() {
    let lab = Labelling::new();
    let pipeline = lab.script(lab.outside("pipeline.sh"), r#"row=$(cat); label=routine
case $row in *fire*) label=urgent ;; *"1004 "*|*"1010 "*|*"1016 "*) grep -q smoke "$HARNESS_DIR/prompt.md" && exit 75 ;; esac
echo "{\"label\": \"$label\"}""#);
    lab.write("labels.csv", Labelling::csv(18));
    lab.set("data", "holdout", "0");
    lab.set("executor", "model", "").set("executor", "base_url", "").set(
        "executor",
        "command",
        &format!("[{pipeline:?}]"),
    );
    lab.editor("[ $HARNESS_ROLE = dom ] && add Rules 'Urgent: smoke'; true");
    let run = lab.json(&["run"]);
    assert_eq!(
        (run["versions"][1]["unparsed_by_cause"]["keeps_failing"].as_u64(), run["verdict"].as_str()),
        (Some(3), Some("kept"))
    );
}

#[test]
fn several_executors_give_one_table() {
    let lab = Labelling::new();
    let other = Mock::start(|_| Response::text(r#"{"label": "urgent"}"#));
    lab.json(&["propose"]);
    lab.set(
        "executors",
        "eager",
        &format!(r#"{{ model = "openai/eager", base_url = "{}/v1" }}"#, other.url()),
    );
    let table = lab.harness(&["probe", "main", "inv1", "--executor", "default,eager"]).exits(0).stdout;
    insta::assert_snapshot!(regex::Regex::new(r"(?m) +[\d.]+$").unwrap().replace_all(&table, " [seconds]"));
    assert_eq!(lab.json(&["log"])[0]["model"], "openai/mock");
    assert_eq!(lab.json(&["status"])["train"]["model"], "openai/mock");
    lab.harness(&["probe", "--executor", "lazy"]).exits(2).says("default, eager");
}

#[test]
fn an_edit_that_changes_nothing_does_not_ride_along() {
    let lab = Labelling::new();
    lab.editor(
        "case $HARNESS_ROLE in inv) add Output 'Be careful.' ;; dom) add Rules 'Urgent: smoke' ;; esac",
    );
    let run = lab.json(&["run"]);
    assert_eq!((labels(&run), run["winner"].as_str()), (vec!["base", "inv1", "dom1"], Some("dom1")));
}

#[test]
fn two_harnesses_cannot_share_a_prefix() {
    let lab = Labelling::new();
    lab.json(&["propose"]);
    let second = lab.at("second");
    second
        .write(".harness.toml", lab.config())
        .write("prompt.md", PROMPT)
        .write("labels.csv", Labelling::csv(12));
    second.commit("A second harness");
    second.harness(&["run"]).exits(2).says("another `prefix`");
}

#[test]
fn a_round_without_a_candidate_says_what_would_give_one() {
    let lab = Labelling::new();
    lab.editor("exit 1").harness(&["run"]).exits(0).says("every editor failed");
    lab.editor(EDITOR).json(&["run"]);
    lab.harness(&["run"]).exits(0).says("add cases that the harness gets wrong");
}

#[test]
fn a_settings_file_among_the_guardrails_is_no_prompt_text() {
    let lab = Labelling::new();
    lab.write(".claude/settings.json", r#"{"permissions": {"deny": ["Bash"]}}"#);
    lab.set("harness", "guardrails", "'.claude/settings.json'");
    assert_eq!(lab.json(&["probe"])["size"], PROMPT.len());
}

#[test]
fn a_probe_says_why_the_executor_crashed_but_notes_only_figures() {
    let lab = Labelling::new();
    lab.set("executor", "model", "").set("executor", "base_url", "");
    lab.set("executor", "command", "['sh', '-c', 'echo no module $((6 * 7)) >&2; exit 1']");
    lab.write("labels.csv", Labelling::csv(12));
    assert!(lab.json(&["probe"])["details"]["crashed"].as_str().unwrap().contains("no module 42"));
    lab.harness(&["probe"]).says("no module 42");
    assert!(!lab.git(&["log", "--notes=harness"]).contains("no module 42"));
}

#[test]
fn a_stopped_run_keeps_its_options_and_its_bill_and_ends_once_all_is_right() {
    let lab = Labelling::new();
    lab.set("budget", "calls", "20").harness(&["run", "--k", "3", "--mode", "sequential"]).exits(3);
    lab.editor(&EDITOR.replace("inv) add", "inv) grep -q smoke prompt.md && add"));
    let run = lab.set("budget", "calls", "").json(&["run"]);
    assert_eq!(labels(&run), ["base", "dom1", "inv2"]);
    assert_eq!(run["spent"]["executor"]["calls"], calls(&lab).len());
    assert!(run["skipped"].as_array().unwrap().iter().all(|skipped| skipped["label"] != "dom3"));
}

#[test]
fn a_base_without_a_precision_can_be_beaten() {
    let lab = Labelling::new();
    lab.write("prompt.md", PROMPT.replace("Urgent: fire", "")).commit("No rule");
    let run = lab.set("score", "metric", "'precision'").json(&["run"]);
    assert!(run["versions"][0]["metrics"]["precision"].is_null() && run["winner"] == "agg1");
}

#[test]
fn a_mission_names_the_items_that_differ_and_a_cost_as_the_aim() {
    let lab = Labelling::with(Repo::new(), |_| Response::text(r#"{"label": ["urgent", "routine"]}"#));
    let row = |n| format!("{{\"text\": \"Report {n}\", \"label\": [\"urgent\", \"urgent\"]}}\n");
    lab.write("rows.jsonl", (0..9).map(row).collect::<String>());
    lab.set("data", "path", "'rows.jsonl'");
    lab.set("score", "classes", "['urgent', 'routine']").set("score", "metric", "'tokens'");
    let mission = lab.read(lab.json(&["propose", "--manual"])["missions"][0]["mission"].as_str().unwrap());
    assert!(mission.contains("counted from 1: [2]") && mission.contains("spend less"), "{mission}");
}
