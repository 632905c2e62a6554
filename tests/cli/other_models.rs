//! Fitting a harness to a cheaper model, and keeping it good on the models that share it.

use serde_json::json;

use crate::{round::spy, support::*};

/// The default model knows every hazard. `small` knows only those that the prompt names.
fn project(rows: usize) -> (Labelling, Mock) {
    let lab = Labelling::with(Repo::new(), |request| {
        let is_urgent = ["fire", "flood", "smoke"].iter().any(|word| request.user().contains(word));
        Response::text(json!({ "label": if is_urgent { "urgent" } else { "routine" } }).to_string())
    });
    let small = Mock::start(Labelling::answer);
    lab.write("labels.csv", Labelling::csv(rows));
    lab.set("score", "metric", "'accuracy'");
    lab.set("executor", "price", "{ input = 10.0, output = 10.0 }");
    let runner = format!(
        "{{ model = 'openai/small', base_url = '{}/v1', price = {{ input = 1.0, output = 1.0 }} }}",
        small.url()
    );
    lab.set("executors", "small", &runner).commit("Add a small model");
    (lab, small)
}

const MATCH: [&str; 5] = ["run", "--executor", "small", "--match", "default"];

#[test]
fn a_harness_is_fitted_to_a_small_model_until_parity_holds() {
    let (lab, _small) = project(300);
    let seen = spy(&lab, EDITOR);
    lab.harness(&["check"]).says("too few for `run --match`");
    let run = lab.json(&[&MATCH[..], &["--no-adopt"]].concat());
    assert_eq!(
        (&run["verdict"], &run["parity"]["holds"], &run["parity"]["margin"]),
        (&json!("review"), &json!(true), &json!(0.05))
    );
    assert!((0.85..0.9).contains(&run["parity"]["saved"].as_f64().unwrap()), "{run}");
    assert!(lab.read(seen.join("dom")).contains("a stronger model gets them right"));
    lab.harness(&["pr", "--dry-run"]).exits(0).says("the harness is for `openai/small`");
    let report = lab.json(&["report"]);
    let sides =
        [0, 1].map(|at| ["executor", "version"].map(|key| report["models"][at][key].as_str().unwrap()));
    assert_eq!((sides, &report["missing"]), ([["default", "base"], ["small", "agg1"]], &json!([])));
    let calls = lab.mock.requests().len();
    lab.harness(&["adopt"]).exits(0).says("now for openai/small").says("Parity within 5.0 points holds");
    assert!(
        lab.git(&["log", "-1", "--format=%s"])
            .starts_with("Adopt agg1 for openai/small: accuracy 100.00 → 100.00")
    );
    assert_eq!(lab.mock.requests().len(), calls);
    let again = lab.json(&MATCH);
    assert_eq!(
        (&again["reason"], &again["parity"]["holds"]),
        (&json!("parity holds with no edit"), &json!(true))
    );
}

#[test]
fn parity_is_refused_to_a_model_that_stays_worse_and_on_too_few_cases() {
    let (lab, _small) = project(300);
    lab.editor("[ $HARNESS_ROLE != dom ] || add Rules 'Urgent: flood'");
    let run = lab.json(&MATCH);
    assert_eq!((&run["verdict"], &run["parity"]["holds"]), (&json!("kept"), &json!(false)));

    let (lab, _small) = project(60);
    lab.harness(&MATCH).exits(0).says("Inconclusive").says("is not shown");
    lab.harness(&["run", "--executor", "small", "--match", "small"]).exits(2).says("the same executor");
}

#[test]
fn a_winner_may_not_lose_on_another_model_that_shares_the_harness() {
    let lab = Labelling::new();
    let confused = Mock::start(|request| match request.system().contains("smoke") {
        true => Response::text(r#"{"label": "routine"}"#),
        false => Labelling::answer(request),
    });
    lab.set("executors", "old", &format!("{{ model = 'openai/old', base_url = '{}/v1' }}", confused.url()));
    lab.set("adopt", "also", "['olde']").harness(&["run"]).exits(2).says("default, old");
    assert!(lab.mock.requests().is_empty());
    lab.set("adopt", "also", "['old']")
        .harness(&["run"])
        .exits(0)
        .says("Kept the base over agg1")
        .says("on old, f1 went from");
}
