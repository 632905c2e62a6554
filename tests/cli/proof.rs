//! The verdict, when the model is noisy, drifts or learns by heart, and the data is small or has near-duplicates.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use serde_json::{Value, json};

use crate::support::{
    noisy::{ABLE_EDITOR, Call, IDLE_EDITOR, chance, label, project},
    *,
};

/// Writes the number of every ticket that it is shown into the prompt.
const MEMORISING_EDITOR: &str = r#"[ $HARNESS_ROLE != dom ] || grep -rhoE 'ticket [0-9]+' - "$HARNESS_EVIDENCE" | sort -u | sed 's/ticket /#/; s/$/;/' >> prompt.md"#;

fn by_heart(call: &Call) -> bool {
    call.prompt.contains(&format!("#{};", call.case)) || chance(call.case) < 0.5
}

fn adoptions(seeds: u64, rows: usize, editor: &str) -> usize {
    let adopts = |&seed: &u64| {
        project(seed, rows, Call::is_lucky).editor(editor).json(&["run", "--k", "1"])["verdict"] == "adopted"
    };
    (0..seeds).filter(adopts).count()
}

#[test]
fn on_twenty_noisy_cases_an_idle_edit_is_seldom_adopted() {
    // At one in 20, more than two of 12 come up once in 50 times.
    assert!(adoptions(12, 20, IDLE_EDITOR) <= 2);
}

#[test]
fn on_twenty_noisy_cases_a_real_gain_is_mostly_adopted() {
    assert!(adoptions(10, 20, ABLE_EDITOR) >= 6);
}

#[test]
fn a_small_set_is_cross_validated_and_says_so_everywhere() {
    let lab = project(1, 40, |call| call.prompt.contains("HELPS") || call.case % 4 != 0);
    lab.editor(ABLE_EDITOR)
        .harness(&["run"])
        .exits(0)
        .says("On 40 cross-validated cases")
        .says("Each fold of the cases");
    assert!(lab.git(&["log", "-1", "--format=%B"]).contains("Harness-Proof: cross-validated"));
    for command in [&["log"][..], &["status"], &["show", "dom1"], &["blame", "prompt.md"]] {
        let told = lab.harness(command).says("cross-validated").stdout.clone();
        assert!(!told.contains("40 held") && !told.contains("held out"), "{told}");
    }
    assert_eq!(lab.git(&["branch", "--format=%(refname:short)"]), "harness/dom1\nmain");
    let test = &lab.json(&["status"])["run"]["holdout"];
    assert_eq!([&test["fixed"], &test["broken"], &test["repeats"]], [10, 0, 1]);

    lab.write("prompt.md", lab.read("prompt.md") + "Be brief.\n").commit("Edit by hand");
    lab.harness(&["log"]).says("probe COMMIT --split all");
    lab.harness(&["probe", "--split", "holdout"]).exits(0).says("Editors have seen these cases");
    for command in ["log", "status"] {
        let told = lab.harness(&[command]).says("already seen").stdout;
        assert!(!told.contains("held out") && !told.contains("held-out"), "{told}");
    }
}

/// The editors' calls, as `fold1/dom1`, and the verdict's test.
fn folded_run(lab: &Labelling) -> (Vec<String>, Value) {
    let output = lab.harness(&["run", "--json"]).exits(0);
    let mut asked: Vec<String> =
        output.stderr.lines().filter_map(|line| Some(line.split_once(": asking")?.0.to_owned())).collect();
    asked.sort();
    (asked, serde_json::from_str::<Value>(&output.stdout).unwrap()["holdout"].clone())
}

#[test]
fn a_large_gain_on_some_hundred_cases_is_learned_from_all_and_proven_by_two_folds() {
    let lab = project(1, 400, |call| call.prompt.contains("HELPS") || call.case % 3 != 0);
    let (asked, test) = folded_run(lab.editor(ABLE_EDITOR));
    assert_eq!(asked, ["dom1", "fold1/dom1", "fold2/dom1", "inv1"]);
    assert_eq!([&test["folds"], &test["records"], &test["unused"]], [5, 160, 240]);
    assert_eq!(lab.json(&["status"])["run"]["versions"][0]["scored"], 400);
    assert!(lab.read("prompt.md").contains("HELPS"));
}

#[test]
fn a_small_gain_takes_every_fold() {
    let lab = project(1, 400, |call| call.prompt.contains("HELPS") || call.case % 37 != 0);
    let (asked, test) = folded_run(lab.editor(ABLE_EDITOR));
    assert_eq!(asked.iter().filter(|name| name.starts_with("fold")).count(), 5);
    assert_eq!([&test["records"], &test["fixed"]], [400, 11]);
    assert!(lab.read("prompt.md").contains("HELPS"));
}

#[test]
fn a_gain_below_min_gain_is_kept_out_until_the_named_command_takes_it() {
    let lab = project(1, 40, |call| call.prompt.contains("HELPS") || call.case % 7 != 0);
    lab.editor(ABLE_EDITOR)
        .set("adopt", "min_gain", "0.2")
        .harness(&["run"])
        .says("below min_gain")
        .says("`git harness adopt dom1` takes");
    assert_eq!(lab.json(&["adopt", "dom1"])["verdict"], "adopted");
}

#[test]
fn a_budget_too_small_for_folds_keeps_the_split() {
    let lab = project(1, 400, |call| call.prompt.contains("HELPS") || call.case % 3 != 0);
    let run = lab.editor(ABLE_EDITOR).set("budget", "calls", "1000").json(&["run"]);
    assert_eq!([&run["verdict"], &run["folds"]], [&json!("adopted"), &Value::Null]);
}

#[test]
fn no_fold_vouches_for_a_persons_edit() {
    let lab = project(1, 40, |call| call.prompt.contains("HELPS") || call.case % 4 != 0);
    lab.editor(ABLE_EDITOR).harness(&["propose"]).exits(0);
    assert_eq!(lab.json(&["probe", "dom1"])["rows"], 40);
    lab.git(&["switch", "-q", "harness/dom1"]);
    lab.write("prompt.md", &(lab.read("prompt.md") + "Be brief.\n"));
    lab.git(&["commit", "-qam", "Be brief"]);
    lab.git(&["switch", "-q", "main"]);
    lab.harness(&["run"]).says("holds a person's edit");
    let test = &lab.json(&["status"])["run"]["holdout"];
    assert_eq!([&test["fitted"], &test["folds"]], [&json!(true), &Value::Null]);
}

#[test]
fn folds_are_taken_where_asked_for_and_a_written_holdout_is_kept() {
    let folds = |key: &str, value: &str| {
        let lab = project(1, 40, |call| call.prompt.contains("HELPS"));
        lab.editor(ABLE_EDITOR).set("data", key, value).json(&["run"])["holdout"]["folds"].clone()
    };
    assert_eq!(
        [folds("folds", "3"), folds("folds", "0"), folds("holdout", "0.4")],
        [json!(3), Value::Null, Value::Null]
    );
}

#[test]
fn what_is_learned_by_heart_proves_nothing_in_a_fold_or_through_the_library() {
    let lab = project(1, 40, by_heart);
    lab.editor(MEMORISING_EDITOR).set("library", "enabled", "true");
    for _ in 0..2 {
        let run = lab.json(&["run"]);
        assert_eq!((&run["verdict"], &run["holdout"]["fixed"]), (&json!("kept"), &json!(0)));
        assert_eq!(run["versions"][1]["metrics"]["accuracy"], 1.0);
    }
}

#[test]
fn a_near_duplicate_of_a_training_case_proves_nothing() {
    let lab = project(1, 0, by_heart);
    let forms =
        |case| ["", ".", "!"].map(|end| format!("Re: see ticket {case}{end},{}\n", label(case))).concat();
    lab.write("labels.csv", format!("text,label\n{}", (0..150).map(forms).collect::<String>()));
    let output = lab
        .editor(MEMORISING_EDITOR)
        .set("data", "holdout", "0.4")
        .harness(&["run", "--json"])
        .says("cannot judge: each has a near-duplicate among the training cases.");
    let test = &serde_json::from_str::<Value>(&output.stdout).unwrap()["holdout"];
    assert_eq!(
        (&test["fixed"], test["records"].as_u64()),
        (&json!(0), test["units"].as_u64().map(|units| units * 3))
    );
}

#[test]
fn a_case_that_an_editor_saw_never_judges_whatever_the_split_becomes() {
    for change in [("data", "holdout", "0.8"), ("data", "input", "'Ticket: {{ text }}'"), ("", "", "")] {
        let lab = project(1, 120, by_heart);
        lab.editor(MEMORISING_EDITOR).set("data", "holdout", "0.3");
        assert_eq!(lab.json(&["run"])["verdict"], "kept");
        match change {
            ("", ..) => lab.write("prompt.md", format!("About {{{{ text }}}}\n{PROMPT}")),
            (table, key, value) => lab.set(table, key, value),
        }
        .commit("Move the split");
        let test = &lab.json(&["adopt", "dom1"])["holdout"];
        assert_eq!((&test["fixed"], &test["fitted"]), (&json!(0), &json!(false)), "{change:?}");
    }
}

#[test]
fn a_providers_upgrade_is_named_and_not_credited_to_an_edit() {
    let upgraded = Arc::new(AtomicBool::new(false));
    let is_upgraded = upgraded.clone();
    let lab = Labelling::with(Repo::new(), move |request| {
        let is_upgraded = is_upgraded.load(Ordering::Relaxed);
        let words = if is_upgraded { &["fire", "flood", "smoke"][..] } else { &["fire"] };
        let label = if words.iter().any(|word| request.user().contains(word)) { "urgent" } else { "routine" };
        let message = json!({ "role": "assistant", "content": json!({ "label": label }).to_string() });
        let model = if is_upgraded { "mock-2" } else { "mock-1" };
        Response::status(
            200,
            &json!({ "model": model, "choices": [{ "finish_reason": "stop", "message": message }] })
                .to_string(),
        )
    });
    lab.editor(IDLE_EDITOR).json(&["probe", "--split", "all"]);
    upgraded.store(true, Ordering::Relaxed);
    lab.harness(&["run"])
        .exits(0)
        .says("it shows no gain")
        .says("The model has changed from mock-1 to mock-2");
}

#[test]
fn every_look_is_paid_for_also_at_the_same_winner_and_in_a_clone() {
    let lab = project(1, 60, by_heart);
    lab.editor(MEMORISING_EDITOR).set("data", "holdout", "0.4").commit("Hold out");
    let level = |repo: &Repo| {
        let test = &repo.json(&["run"])["holdout"];
        (test["look"].as_u64().unwrap(), (test["alpha"].as_f64().unwrap() * 600.0).round())
    };
    assert_eq!([level(&lab), level(&lab)], [(1, 30.0), (2, 10.0)]);
    let (origin, clone) = (lab.outside("origin.git"), lab.outside("clone"));
    lab.git(&["clone", "-q", "--bare", ".", origin.to_str().unwrap()]);
    lab.git(&["remote", "add", "origin", origin.to_str().unwrap()]);
    lab.json(&["push"]);
    lab.git(&["clone", "-q", origin.to_str().unwrap(), clone.to_str().unwrap()]);
    assert_eq!(level(&lab.at(clone)), (3, 5.0));
}

#[test]
fn a_clear_gain_stops_the_gate_early_and_its_figures_are_marked() {
    let lab = project(1, 900, |call| call.prompt.contains("HELPS") || call.case % 3 != 0);
    lab.editor(ABLE_EDITOR)
        .harness(&["run"])
        .exits(0)
        .says("Adopted dom1")
        .says("→ ~100.00")
        .says("no training case is wrong");
    let test = &lab.json(&["status"])["run"]["holdout"];
    assert_eq!(test["records"], 80);
    let [low, gain, high] = ["low", "gain", "high"].map(|key| test[key].as_f64().unwrap());
    assert!(test["unused"].as_u64() > Some(200) && 0.0 < low && low < gain - 0.05 && gain + 0.05 < high);
}

fn gate(lab: &Labelling, line: &str) -> Output {
    lab.git(&["switch", "-q", "-C", "change", "main"]);
    lab.write("prompt.md", format!("{PROMPT}{line}\n")).commit("Change the prompt");
    lab.harness(&["gate", "main"])
}

#[test]
fn the_gate_command_repeats_noisy_cases_and_says_what_it_cannot_rule_out() {
    let lab = project(1, 20, Call::is_lucky);
    gate(&lab, "This HARMS.").exits(1).says("On 20 cases (each run");
    gate(&project(1, 20, |_| true), "Be brief.").exits(0).says("a large one cannot be ruled out");
}

#[test]
fn a_must_pass_case_refuses_a_change_if_it_fails_again() {
    let marked = |flaky: bool| {
        let has_failed = AtomicBool::new(false);
        let lab = project(1, 0, move |call| match (call.case, call.prompt.contains("HELPS")) {
            (7, true) => flaky && has_failed.swap(true, Ordering::Relaxed),
            (case, helps) => helps || case % 2 == 1,
        });
        let row =
            |case| format!("See ticket {case},{},{}\n", label(case), if case == 7 { "yes" } else { "" });
        lab.write("labels.csv", format!("text,label,critical\n{}", (0..60).map(row).collect::<String>()));
        lab.editor(ABLE_EDITOR).set("data", "must_pass", "'critical'").commit("Mark a case");
        lab
    };
    let lab = marked(false);
    lab.harness(&["run"]).exits(0).says("Kept the base").says("fails 1 must-pass case");
    assert_eq!(lab.json(&["adopt", "dom1"])["verdict"], "kept");
    gate(&lab, "This HELPS.").exits(1).says("fails 1 must-pass case");
    gate(&marked(true), "This HELPS.").exits(0);
}

#[test]
fn garbling_false_alarms_does_not_win_even_where_unparsed_replies_are_allowed() {
    let lab = Labelling::with(Repo::new(), |request| match request.user().contains("paint") {
        true if request.system().contains("HELPS") => Response::text("Hm."),
        true => Response::text(r#"{"label": "urgent"}"#),
        false => Labelling::answer(request),
    });
    let run = lab.editor(ABLE_EDITOR).set("adopt", "guards", "{ unparsed = 1 }").json(&["run", "--full"]);
    assert!(run["versions"][1]["metrics"]["f1"].as_f64() > run["versions"][0]["metrics"]["f1"].as_f64());
    assert_eq!(run["winner"], "base");
}

#[test]
fn trim_keeps_a_rule_whose_effect_is_lost_in_noise() {
    for seed in 0..3 {
        let lab = project(seed, 100, Call::is_lucky);
        let filler: String = (0..6)
            .map(|number| format!("\n## Custom {number}\n\nGreet tenant group {number} warmly.\n"))
            .collect();
        lab.write("prompt.md", format!("{PROMPT}This HELPS.\n{filler}")).commit("Grow");
        let trimmed = lab.json(&["trim"]);
        assert!(!trimmed["removed"].to_string().contains("HELPS"), "{trimmed}");
    }
}

#[test]
fn check_and_a_dry_run_say_which_gain_the_data_can_find() {
    let lab = project(1, 40, |_| true);
    for command in [&["check"][..], &["run", "--dry-run"]] {
        lab.harness(command)
            .exits(0)
            .says("40 distinct cases, by cross-validation")
            .says("found four times in five")
            .says("executor");
    }
}

#[test]
fn a_persons_branch_is_no_trim_whatever_its_name() {
    let lab = Labelling::new();
    let long: String = (0..200).map(|number| format!("Custom {number} holds in this house.\n")).collect();
    lab.write("prompt.md", format!("{PROMPT}{long}")).commit("Grow");
    for name in ["trim-intro", "trim7"] {
        lab.git(&["switch", "-q", "-c", &format!("harness/{name}")]);
        lab.write("prompt.md", PROMPT).commit("Cut");
        lab.git(&["switch", "-q", "main"]);
        lab.harness(&["adopt", name]).exits(1).says("[removed]");
    }
}

#[test]
fn a_split_that_has_figures_is_kept_unless_it_is_very_small() {
    for (rows, folds) in [(180, Value::Null), (60, json!(5))] {
        let lab = project(1, rows, |_| true);
        let wanted = || lab.json(&["run", "--dry-run"])["power"]["folds"].clone();
        assert_eq!(wanted(), 5);
        lab.json(&["probe"]);
        assert_eq!(wanted(), folds);
    }
}
