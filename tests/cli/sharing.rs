//! Candidates and notes between clones.

use std::{collections::BTreeSet, process::Stdio};

use serde_json::json;

use crate::support::*;

fn records(repo: &Repo) -> BTreeSet<String> {
    repo.git(&["grep", "-h", "", "refs/notes/harness"]).lines().map(String::from).collect()
}

#[test]
fn two_clones_that_used_the_same_labels_lose_nothing() {
    let ours = Labelling::new();
    let theirs = ours.publish().teammate("theirs", &[]);
    // In the same second, both make the same commit for dom1.
    let run = |repo: &Repo| {
        let date = "2027-01-01T00:00:00Z";
        repo.with_env("GIT_AUTHOR_DATE", date)
            .with_env("GIT_COMMITTER_DATE", date)
            .json(&["run", "--no-adopt"])
    };
    run(&ours);
    ours.editor(
        &EDITOR
            .replace("Urgent: flood", "Urgent: flood\"; add Output \"Be brief.")
            .replace("Name each", "List each"),
    );
    run(&theirs);
    let tips = [&ours.repo, &theirs].map(|repo| repo.git(&["rev-parse", "harness/inv1"]));
    let all: BTreeSet<String> = records(&ours).union(&records(&theirs)).cloned().collect();

    ours.json(&["push"]);
    let renamed = format!("inv1-{}", &tips[1][..7]);
    assert_eq!(theirs.json(&["push"])["renamed"]["inv1"], renamed);
    ours.harness(&["fetch"]).exits(0).says(&renamed);
    for (repo, tip) in [&ours.repo, &theirs].into_iter().zip(&tips) {
        assert_eq!((&records(repo), &repo.git(&["rev-parse", "harness/inv1"])), (&all, tip));
        assert_eq!(repo.json(&["status"])["run"]["versions"][1]["commit"], *tip);
        assert_eq!(repo.git(&["ls-tree", "harness/library:.harness/library"]).lines().count(), 2);
        assert_eq!(repo.json(&["push"])["refs"], json!({}));
    }
    assert_eq!(ours.json(&["show", &renamed])["commit"], tips[1]);
    assert_eq!(theirs.json(&["show", "origin/harness/inv1"])["commit"], tips[0]);
    assert_eq!(ours.json(&["run", "--no-adopt"])["round"], 2);
}

#[test]
fn a_teammate_can_finish_an_open_round() {
    let lab = Labelling::new();
    lab.publish().json(&["propose"]);
    lab.json(&["push"]);
    let teammate = lab.teammate("teammate", &["--single-branch"]);
    lab.editor("[ $HARNESS_ROLE = reflect ]");
    teammate.json(&["fetch"]);
    let run = teammate.json(&["run"]);
    assert_eq!(json!([run["round"], run["verdict"], run["winner"]]), json!([1, "adopted", "agg1"]));
}

#[test]
fn notes_on_commits_that_a_clone_lacks_are_harmless_and_kept() {
    let lab = Labelling::new();
    let teammate = lab.publish().teammate("teammate", &[]);
    lab.write("other.txt", "x").commit("Never pushed");
    lab.json(&["run"]);
    lab.git(&["push", "-q", "origin", "refs/notes/harness"]);
    teammate.json(&["fetch"]);
    for command in ["status", "log", "show", "gc"] {
        teammate.json(&[command]);
    }
    teammate.harness(&["show", "agg1"]).exits(2).says("git harness fetch");
    assert_eq!(teammate.json(&["run"])["round"], 2);
    teammate.git(&["notes", "--ref=harness", "prune"]);
    teammate.json(&["push"]);
    let before = records(&lab);
    lab.json(&["fetch"]);
    assert!(records(&lab).is_superset(&before) && records(&lab).len() > before.len());
}

#[test]
fn a_push_that_loses_a_race_merges_and_tries_again() {
    let lab = Labelling::new();
    let rival = lab.publish().teammate("rival", &[]);
    lab.json(&["probe"]);
    rival.json(&["probe", "--split", "holdout"]);
    lab.script(".git/hooks/pre-push", &format!("rm \"$0\"; cd {:?} && git harness push", rival.dir));
    lab.json(&["push"]);
    assert_eq!(records(&lab.remote()).len(), 2);

    lab.json(&["probe", "--split", "all"]);
    lab.remote().script("hooks/pre-receive", "echo frozen; exit 1");
    lab.harness(&["push"]).exits(3).says("frozen");
    lab.harness(&["push", "--remote", "upstream"]).exits(2).says("one of: origin");
}

#[test]
fn a_fetched_candidates_own_config_is_not_obeyed() {
    let lab = Labelling::new();
    let teammate = lab.publish().teammate("teammate", &[]);
    lab.json(&["propose"]);
    lab.git(&["switch", "-q", "harness/inv1"]);
    let marker = lab.outside("marker");
    lab.set("executor", "model", "").set("executor", "base_url", "").set(
        "executor",
        "command",
        &format!("['touch', {marker:?}]"),
    );
    lab.commit("Change the executor");
    lab.git(&["switch", "-q", "main"]);
    lab.json(&["push"]);
    teammate.json(&["fetch"]);
    for command in [&["probe", "inv1"][..], &["adopt", "inv1"], &["pr", "inv1", "--dry-run"]] {
        teammate.harness(command).exits(1).says(".harness.toml");
    }
    teammate.git(&["switch", "-q", "harness/inv1"]);
    assert_eq!(teammate.json(&["probe"])["model"], "openai/mock");
    assert!(!marker.exists());
}

#[test]
fn thirty_two_probes_that_write_notes_at_once_lose_none() {
    let lab = Labelling::new();
    lab.write("labels.csv", Labelling::csv(8));
    let commit = |number| lab.write("prompt.md", format!("{PROMPT}\nVersion {number}.\n")).commit("Edit");
    let commits: Vec<String> = (0..16).map(commit).collect();
    // Two on each commit, so that they also meet within one note.
    let start = |commit: &String, split| {
        let mut probe = lab.command("git");
        probe
            .args(["harness", "probe", commit, "--split", split])
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap()
    };
    let probes: Vec<_> =
        commits.iter().flat_map(|commit| [start(commit, "train"), start(commit, "all")]).collect();
    for probe in probes {
        let output = probe.wait_with_output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }
    for commit in &commits {
        assert_eq!(lab.git(&["notes", "--ref=harness", "show", commit]).lines().count(), 2);
    }
    lab.git(&["fsck", "--strict"]);
}
