//! A run's budget and its estimate.

use std::{
    process::Stdio,
    sync::{Mutex, mpsc::channel},
};

use crate::support::{BINARY, Labelling, Repo};

#[test]
fn a_budget_that_cannot_reach_a_verdict_is_refused_before_any_call() {
    let project = Labelling::new();
    project.set("data", "holdout", "0.4").set("executor", "price", "{ input = 1000, output = 0 }");
    for (key, value) in [("calls", "100"), ("tokens", "2000"), ("usd", "0.5")] {
        let refused = project.set("budget", key, value).harness(&["run"]).exits(3);
        refused.says(&format!("[budget] {key} = {value} cannot reach a verdict"));
        project.set("budget", key, "");
    }
    assert!(project.mock.requests().is_empty());
}

#[test]
fn a_budget_covers_a_run_across_a_kill_and_its_commands_and_so_does_what_is_reported() {
    let ((reached, at_call), (killed, may_go_on)) = (channel(), channel());
    let may_go_on = Mutex::new(may_go_on);
    let project = Labelling::with(Repo::new(), move |request| {
        if request.number == 20 {
            reached.send(()).unwrap();
            may_go_on.lock().unwrap().recv().unwrap()
        }
        Labelling::answer(request)
    });
    project.set("data", "holdout", "0.4").set("executor", "concurrency", "1").commit("Settings");
    let estimate = project.json(&["run", "--k", "1", "--dry-run"])["estimate"][0].clone();
    let mut child = project.command(BINARY).arg("propose").stderr(Stdio::null()).spawn().unwrap();
    at_call.recv_timeout(std::time::Duration::from_secs(60)).unwrap();
    child.kill().and_then(|()| child.wait()).unwrap();
    killed.send(()).unwrap();

    for command in ["propose", "run", "compose"] {
        project.set("budget", "calls", "30").harness(&[command]).exits(3).says("[budget] calls = 30");
        assert_eq!(project.mock.requests().len(), 30);
    }
    project.set("budget", "calls", "").json(&["propose"]);
    project.set("budget", "calls", "30").harness(&["probe", "inv1", "--split", "all"]).exits(3);
    project.set("budget", "calls", "").json(&["probe", "inv1"]);
    let (spent, calls) = (project.json(&["run"])["spent"].clone(), project.mock.requests().len() as u64);
    assert_eq!(spent["executor"]["calls"], calls);
    // The call that the kill cut off was made twice.
    let [low, high] = ["low", "high"].map(|end| estimate[end]["calls"].as_u64().unwrap());
    assert!((low..=high + 1).contains(&calls), "{calls} of {estimate}");
}
