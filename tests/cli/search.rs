//! A plain run's steps, and what its editors are shown and told.

use std::collections::HashSet;

use crate::{
    round::{labels, spy},
    support::{noisy::project, *},
};

#[test]
fn a_plain_run_meets_new_cases_at_each_step_and_says_why_it_stopped() {
    let lab = Labelling::new();
    lab.write("labels.csv", Labelling::csv(1500)).commit("More rows");
    lab.editor("[ $HARNESS_ROLE = dom ] || exit 0; if grep -q flood prompt.md; then add Rules 'Urgent: smoke'; else add Rules 'Urgent: flood'; fi");
    let run = lab.json(&["run"]);
    assert_eq!((labels(&run), run["stopped"].as_str()), (vec!["base", "dom1", "dom2"], Some("all_right")));
    assert_eq!((run["verdict"].as_str(), run["holdout"]["look"].as_u64()), (Some("adopted"), Some(1)));
    let asked: Vec<_> = run["skipped"].as_array().unwrap().iter().map(|skipped| &skipped["label"]).collect();
    assert_eq!(asked, ["inv1"], "an editor with nothing of its own rests");
    let met = |rules: usize| -> HashSet<String> {
        let requests = lab.mock.requests().into_iter();
        requests
            .filter(|request| request.system().matches("Urgent:").count() == rules)
            .map(|request| request.user())
            .collect()
    };
    assert_eq!(met(2).difference(&met(1)).count(), 300);
    assert_eq!(lab.json(&["run"])["round"], 3);
}

#[test]
fn a_step_that_gains_nothing_ends_the_search() {
    let lab = Labelling::new();
    lab.editor("[ $HARNESS_ROLE != dom ] || { add Rules 'Urgent: flood'; echo Be careful. >> prompt.md; }");
    lab.harness(&["run"]).exits(0).says("Adopted dom1").says("its last round gained nothing");
    assert_eq!(labels(&lab.json(&["status"])["run"]), ["base", "dom1", "dom2"]);
}

#[test]
fn a_few_failures_that_editors_have_left_get_no_further_round() {
    let stopped = |slips: usize| {
        let lab = project(1, 100, move |call| {
            call.case >= slips && (call.case < 70 || call.prompt.contains("HELPS"))
        });
        lab.editor("[ $HARNESS_ROLE != dom ] || echo HELPS >> prompt.md").json(&["run"])["stopped"].clone()
    };
    assert_eq!([stopped(3), stopped(10)], ["few_left", "no_gain"]);
}

#[test]
fn a_budget_keeps_the_gates_share() {
    let lab = project(1, 1500, |call| call.case % 8 < 4 + call.prompt.matches("HELPS").count());
    lab.editor("[ $HARNESS_ROLE != dom ] || echo HELPS >> prompt.md").set("budget", "calls", "700");
    let run = lab.json(&["run"]);
    assert_eq!([&run["verdict"], &run["stopped"]], ["adopted", "budget"]);
    assert!(lab.mock.requests().len() <= 700);
}

#[test]
fn editors_see_every_training_case_by_label_and_no_id() {
    let lab = Labelling::new();
    let seen = spy(&lab, "");
    lab.json(&["propose"]);
    let (shown, requests) = (lab.read(seen.join("dom")), lab.mock.requests());
    let mission = shown.split("# Evidence").nth(1).unwrap().split("\n### Case").next().unwrap();
    assert!(requests.len() > 60 && requests.iter().all(|request| mission.contains(&request.user())));
    let routine = mission.split("### Labelled \"routine\"").nth(1).unwrap().split("###").next().unwrap();
    assert!(routine.contains("paint") && !routine.contains("fire"));
    assert!(!regex::Regex::new(r"\b[0-9a-f]{10}\b").unwrap().is_match(&shown));
}

#[test]
fn a_refused_editor_keeps_its_files_and_is_told_the_words() {
    let lab = Labelling::new();
    lab.json(&["probe"]);
    let row = lab.mock.requests()[0].user();
    let script = format!(
        "[ $HARNESS_ROLE = dom ] || exit 0
if grep -q smoke prompt.md; then sed -i /Tenant/d prompt.md; echo 'Summary: Name smoke as urgent.'
else add Rules 'Urgent: smoke'; add Rules 'Such as: {row}'; fi"
    );
    let seen = spy(&lab, &script);
    lab.json(&["propose"]);
    assert!(lab.read(seen.join("dom")).contains(&format!("the words \"{row}\" repeat")));
    assert!(lab.git(&["show", "harness/dom1:prompt.md"]).contains("Urgent: smoke"));
    assert_eq!(lab.git(&["log", "-1", "--format=%s", "harness/dom1"]), "dom1: Name smoke as urgent");
}

#[test]
fn a_copy_is_a_passage_of_a_case_that_the_editor_could_have_seen() {
    let lab = Labelling::new();
    lab.json(&["probe", "--split", "holdout"]);
    let unseen = lab.mock.requests()[0].user();
    let case = "my new card has not come yet today";
    lab.write(
        "labels.csv",
        format!("{}{case},routine\n{case} sir,routine\n{case} madam,routine\n", Labelling::csv(120)),
    );
    let scattered = "Whether not come or my new, say yet today if the card has gone.";
    lab.set("harness", "copy_threshold", "0.95");
    lab.editor(&format!("add Rules '{scattered}'; add Rules '{unseen}'"));
    assert_eq!(labels(&lab.json(&["propose"])), ["base", "inv1", "dom1"]);
}

#[test]
fn naming_a_class_is_no_copy_of_a_case_with_the_same_words() {
    let lab = Labelling::new();
    let row = "What's the process for topping up by card?,topping_up_by_card\n";
    lab.write("labels.csv", format!("{}{}", Labelling::csv(120), row.repeat(3)));
    let proposed = |line: &str| {
        lab.set("data", "holdout", "0")
            .editor(&format!("[ $HARNESS_ROLE != dom ] || echo \"{line}\" >> prompt.md"));
        labels(&lab.json(&["run", "--k", "1"])).len() > 1
    };
    assert!(!proposed("Such as: what's the process for topping up by card"));
    assert!(proposed("topping_up_by_card: the process of adding money"));
}

#[test]
fn after_cross_validation_any_case_may_be_a_suspect() {
    let lab = project(1, 100, |call| call.case >= 10 && (call.case < 70 || call.prompt.contains("HELPS")));
    lab.editor("[ $HARNESS_ROLE != dom ] || add Rules HELPS").json(&["run"]);
    lab.harness(&["report", "-o", "suspects.csv"]).exits(0);
    assert_eq!(lab.read("suspects.csv").matches("See ticket").count(), 10);
}

#[test]
fn a_commit_says_its_subject_once_and_the_reasons_keep_it() {
    let lab = Labelling::new();
    lab.editor("add Rules 'Urgent: smoke'; printf 'Name smoke as urgent\\n\\nIt was missed.\\n'")
        .json(&["propose"]);
    let message = lab.git(&["log", "-1", "--format=%B", "harness/dom1"]);
    assert!(message.starts_with("dom1: Name smoke as urgent\n\nIt was missed.\n\nHarness-"), "{message}");
    assert_eq!(
        lab.json(&["status"])["run"]["versions"][2]["reasons"],
        "Name smoke as urgent\n\nIt was missed."
    );
}

#[test]
fn a_server_that_takes_one_call_at_a_time_seldom_has_to_change_its_prompt() {
    let lab = Labelling::new();
    assert_eq!(lab.set("executor", "concurrency", "1").json(&["run"])["verdict"], "adopted");
    let prompts: Vec<String> = lab.mock.requests().iter().map(|request| request.system()).collect();
    let changes = prompts.windows(2).filter(|pair| pair[0] != pair[1]).count();
    assert!(prompts.len() > 25 * changes, "{changes} in {}", prompts.len());
}

#[test]
fn a_harmful_candidate_is_tried_no_further_unless_it_would_win() {
    let run = |composer: &str| {
        let lab = project(1, 900, |call| match call.case % 10 {
            0 => call.prompt.contains("HELPS"),
            other => other > 4 || !call.prompt.contains("HARMS"),
        });
        let editor = format!(
            "case $HARNESS_ROLE in dom) add Rules HELPS; add Rules HARMS;; compose) {composer};; esac"
        );
        let run = lab.editor(&editor).json(&["run", "--k", "1"]);
        (run["winner"].clone(), run["versions"][1]["scored"].as_u64().unwrap())
    };
    let (mended, unmended) = (run("sed -i /HARMS/d prompt.md"), run(":"));
    assert_eq!([&mended.0, &unmended.0], ["agg1", "base"]);
    assert!(mended.1 < 150 && unmended.1 > 400, "{mended:?} {unmended:?}");
}
