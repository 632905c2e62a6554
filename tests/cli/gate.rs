//! The gate for a person's change, and the workflow that runs it.

use serde_json::json;

use crate::{round::steady, support::*};

/// Checks out a new branch from `main`, with these lines added to the prompt.
fn change(lab: &Repo, lines: &str) {
    lab.git(&["switch", "-q", "-C", "change", "main"]);
    lab.write("prompt.md", format!("{PROMPT}{lines}")).commit("Change the prompt");
}

#[test]
fn a_loss_fails_and_a_gain_or_no_change_passes() {
    let lab = Labelling::new();
    change(&lab, "");
    lab.write(".harness.toml", "not toml").commit("Break the config");
    lab.harness(&["gate", "main"]).exits(0).says("unchanged").says("`.harness.toml` was not used");
    change(&lab, &format!("Urgent: {}\n", Labelling::rows(1)[0].0));
    lab.harness(&["gate", "main"]).exits(1).says("[copy]");
    change(&lab, "Routine: fire\n");
    assert_eq!(lab.json(&["gate", "main", "--no-model"])["verdict"], "unmeasured");
    assert!(lab.mock.requests().is_empty());

    insta::assert_snapshot!(steady(&lab.harness(&["gate", "main"]).exits(1).stdout));
    lab.git(&["rm", "-q", "prompt.md"]);
    lab.commit("Delete the prompt");
    lab.harness(&["gate", "main"]).exits(1);
    for lines in ["Be brief.\n", "Urgent: smoke\n"] {
        change(&lab, lines);
        assert_eq!(lab.json(&["gate", "main"])["verdict"], "passed");
    }
    lab.harness(&["gate", "nowhere"]).exits(2).says("fetch it first");
    assert_eq!(lab.git(&["worktree", "list"]).lines().count(), 1);
    assert_eq!(std::fs::read_dir(lab.outside("tmp")).unwrap().count(), 0);

    lab.git(&["switch", "-q", "main"]);
    assert_eq!(lab.json(&["run"])["holdout"]["look"], 1);
}

#[test]
fn nothing_but_the_harness_comes_from_the_head() {
    let lab = Labelling::new();
    let pipeline = r#"grep -q "^Urgent: $(cut -d' ' -f8)" prompt.md && echo '{"label":"urgent"}' || echo '{"label":"routine"}'"#;
    lab.script("pipeline.sh", pipeline);
    lab.script("lint.sh", "! grep -q forbidden prompt.md");
    lab.set("executor", "model", "").set("executor", "base_url", "").set(
        "executor",
        "command",
        "['sh', 'pipeline.sh']",
    );
    lab.set("harness", "check", "[['sh', 'lint.sh']]").commit("Use our pipeline");

    change(&lab, "");
    let marker = lab.outside("marker");
    lab.script("pipeline.sh", &format!("touch {marker:?}"));
    lab.script("lint.sh", "true");
    lab.write("labels.csv", Labelling::csv(120).replace("urgent", "routine"))
        .write("prompt.md", "Say little.\n");
    lab.set("adopt", "alpha", "0.0000001").commit("Bend the test");
    lab.harness(&["gate", "main"]).exits(1).says("is a regression").says("`labels.csv` was not used");
    lab.write("prompt.md", format!("{PROMPT}forbidden\n")).commit("Break the lint");
    lab.harness(&["gate", "main"]).exits(1).says("[check]");
    assert!(!marker.exists());
}

#[test]
fn only_the_changes_own_edits_count_and_data_may_be_untracked_or_outside() {
    for data in ["private/labels.csv", "../../labels.csv"] {
        let repo = Repo::new();
        repo.write(".gitignore", "private/").write("bot/x", "");
        let lab = Labelling::with(repo.at("bot"), Labelling::answer);
        lab.git(&["rm", "-q", "labels.csv"]);
        lab.set("data", "path", &format!("{data:?}"))
            .write(data, Labelling::csv(120))
            .commit("Move the data");
        change(&lab, "Be brief.\n");
        lab.git(&["switch", "-q", "main"]);
        lab.write("prompt.md", PROMPT.replace("## Output\n", "## Output\nUrgent: smoke\nUrgent: flood\n"))
            .commit("Improve");
        for place in ["main", "change"] {
            lab.git(&["switch", "-q", place]);
            let gated = lab.json(&["gate", "main", "change"]);
            assert_eq!(json!([gated["verdict"], gated["comparison"]["new"]]), json!(["passed", 1.0]));
        }
        assert_eq!(lab.read(data), Labelling::csv(120));
    }
}

#[test]
#[ignore = "needs actionlint"]
fn the_workflow_is_valid() {
    let lab = Labelling::new();
    lab.harness(&["init", "--ci"]).exits(0);
    lab.run("actionlint", &[".github/workflows/harness.yml"]).exits(0);
}

#[test]
fn the_workflows_gate_works_on_a_checkout_like_that_of_ci() {
    let lab = Labelling::new();
    lab.set("executor", "api_key_env", "'TEAM_KEY'").commit("Name the key");
    let config = lab.read(".harness.toml");
    lab.harness(&["init", "--ci"]).exits(0).says("the secret TEAM_KEY");
    let path = ".github/workflows/harness.yml";
    let workflow: serde_json::Value = serde_yaml_ng::from_str(&lab.read(path)).unwrap();
    assert_eq!(lab.read(".harness.toml"), config);
    lab.write(path, "mine").harness(&["init", "--ci"]).exits(2).says("--force");
    lab.harness(&["init", "--ci", "--force"]).exits(0);
    lab.commit("Add CI");

    change(&lab, "Routine: fire\n");
    lab.git(&["switch", "-q", "main"]);
    lab.git(&["merge", "-q", "--no-ff", "--no-edit", "change"]);
    let ci = lab.publish().teammate("ci", &["--depth", "2"]);
    let summary = lab.outside("summary.md");
    let ci = ci
        .with_env("GITHUB_SHA", &ci.git(&["rev-parse", "HEAD"]))
        .with_env("GITHUB_STEP_SUMMARY", summary.to_str().unwrap());
    let [install, .., switch, trusted, fork] = &workflow["jobs"]["gate"]["steps"].as_array().unwrap()[..]
    else {
        panic!()
    };
    assert_eq!(
        json!([trusted["env"], fork["env"]]),
        json!([{ "TEAM_KEY": "${{ secrets.TEAM_KEY }}" }, null])
    );
    let step = |repo: &Repo, step: &serde_json::Value| repo.run("sh", &["-c", step["run"].as_str().unwrap()]);
    step(&ci.with_env("SOURCE", ""), install).says("set SOURCE in this workflow");
    step(&ci.with_env("FOLDER", switch["env"]["FOLDER"].as_str().unwrap()), switch).exits(0);
    step(&ci, fork).exits(0);
    step(&ci.with_env("TEAM_KEY", "key"), trusted).exits(1);
    assert!(lab.read(&summary).contains("not measured") && lab.read(&summary).contains("is a regression"));
}

#[test]
fn the_change_that_adds_the_config_is_let_through_and_says_so() {
    let repo = Repo::new();
    let empty = repo.write("bot/x", "").commit("Before the harness");
    let lab = Labelling::with(repo.at("bot"), Labelling::answer);
    lab.harness(&["gate", &empty]).exits(0).says("nothing is checked");
    repo.harness(&["gate", &empty]).exits(2).says("harness's folder");
    let head = lab.git(&["rev-parse", "HEAD"]);
    lab.git(&["switch", "-q", "--detach", &empty]);
    assert_eq!(lab.json(&["gate", "HEAD", &head])["verdict"], "unconfigured");
    assert!(lab.mock.requests().is_empty());
}

#[test]
fn a_detached_candidate_does_not_bring_its_own_config() {
    let lab = Labelling::new();
    lab.json(&["propose"]);
    lab.git(&["switch", "-q", "harness/inv1"]);
    lab.set("executor", "model", "'openai/theirs'").commit("Change the model");
    let model = || lab.json(&["probe", "main"])["model"].clone();
    lab.git(&["switch", "-q", "--detach"]);
    assert_eq!(model(), "openai/mock");
    lab.git(&["switch", "-q", "--detach", "main"]);
    lab.git(&["merge", "-q", "--no-ff", "--no-edit", "harness/inv1"]);
    assert_eq!(model(), "openai/mock");

    // Once it is merged, the config is the team's.
    lab.git(&["branch", "-f", "main", "harness/inv1"]);
    lab.git(&["switch", "-q", "--detach", "main"]);
    assert_eq!(model(), "openai/theirs");
}
