//! The history of the harness: `log`, `revert` and `gc`.

use serde_json::{Value, json};

use crate::{round::steady, support::*};

fn column(repo: &Repo, field: &str) -> Value {
    repo.json(&["log"]).as_array().unwrap().iter().map(|entry| entry[field].clone()).collect()
}

#[test]
fn the_log_tells_adoptions_from_hand_edits_and_flags_other_conditions() {
    let lab = Labelling::new();
    lab.json(&["run"]);
    lab.write("other.txt", "x").commit("Not the harness");
    lab.write("prompt.md", lab.read("prompt.md") + "Routine: fire\n").commit("By hand");
    assert_eq!(column(&lab, "arrival"), json!(["edited", "adopted", "first"]));
    assert_eq!(column(&lab, "metrics")[0], Value::Null);
    lab.write("labels.csv", Labelling::csv(150)).commit("More rows");
    lab.json(&["probe", "--split", "holdout"]);
    lab.json(&["revert"]);
    let dates = regex::Regex::new(r"\d{4}-\d\d-\d\d").unwrap();
    insta::assert_snapshot!(steady(&dates.replace_all(&lab.harness(&["log"]).exits(0).stdout, "YYYY-MM-DD")));
    lab.harness(&["log", "-n", "1"]).exits(0).says("--all lists them");

    // The trailers are in every clone.
    let fresh = lab.publish().teammate("fresh", &[]);
    fresh.harness(&["log"]).exits(0).says("git harness fetch");
    assert_eq!(column(&fresh, "metrics")[2], json!({ "f1": 1.0 }));
}

#[test]
fn the_log_finds_a_winner_however_it_was_merged() {
    let lab = Labelling::new();
    lab.json(&["run", "--no-adopt"]);
    lab.write("other.txt", "x").commit("Meanwhile");
    let rebase = ["cherry-pick", "harness/inv1", "harness/dom1"];
    for merge in [
        &["merge", "--no-ff", "--no-edit", "harness/agg1"][..],
        &rebase,
        &["merge", "--squash", "harness/agg1"],
    ] {
        lab.git(&["switch", "-q", "-C", "merged", "main"]);
        lab.git(merge);
        lab.commit("After");
        assert_eq!(column(&lab, "label"), json!(["agg1", null]), "{merge:?}");
        assert_eq!(column(&lab, "comparison")[0]["new"], 1.0);
    }
    lab.git(&["branch", "-D", "harness/agg1", "harness/inv1", "harness/dom1"]);
    lab.git(&["reflog", "expire", "--expire=now", "--all"]);
    lab.git(&["gc", "-q", "--prune=now"]);
    assert_eq!(column(&lab, "round"), json!([1, null]));
    assert_eq!(lab.json(&["show", "agg1"])["commit"], lab.git(&["rev-parse", "HEAD"]));
}

#[test]
fn an_adoption_keeps_its_figures_when_the_config_gains_a_file() {
    let lab = Labelling::new();
    lab.write("memory.md", "Remember.\n").commit("Add a file");
    lab.json(&["run"]);
    lab.set("harness", "memory", "'memory.md'").commit("Count it in");
    assert_eq!(column(&lab, "metrics")[0]["f1"], 1.0);
}

#[test]
fn revert_makes_a_commit_and_spares_other_work() {
    let lab = Labelling::new();
    lab.harness(&["revert"]).exits(2).says("no earlier version");
    lab.json(&["run"]);
    let adopted = lab.read("prompt.md");
    lab.harness(&["revert", "agg1"]).exits(2).says("holds that version now");
    lab.harness(&["revert", "inv1"]).exits(2).says("never held inv1");
    lab.write("prompt.md", "mine").harness(&["revert"]).exits(2).says("uncommitted changes in prompt.md");
    assert_eq!(lab.read("prompt.md"), "mine");

    lab.write("prompt.md", &adopted).write("staged.txt", "x").git(&["add", "staged.txt"]);
    lab.json(&["revert"]);
    assert_eq!(
        (lab.read("prompt.md"), lab.git(&["status", "--porcelain"])),
        (PROMPT.into(), "A  staged.txt".into())
    );
    assert_eq!(lab.git(&["diff", "--name-only", "HEAD^", "HEAD"]), "prompt.md");
    lab.json(&["revert", "agg1"]);
    assert_eq!(lab.read("prompt.md"), adopted);
}

#[test]
fn gc_archives_only_what_is_finished() {
    let lab = Labelling::new();
    lab.json(&["propose"]);
    assert_eq!(lab.json(&["gc"])["kept"], json!({ "dom1": "open_run", "inv1": "open_run" }));
    lab.json(&["run", "--no-adopt"]);
    let other = lab.at(lab.outside("other"));
    lab.git(&["worktree", "add", "-q", other.dir.to_str().unwrap(), "harness/dom1"]);
    let shown = lab.json(&["gc"]);
    assert_eq!(
        json!([shown["archived"], shown["kept"]]),
        json!([["inv1"], { "agg1": "review", "dom1": "checked_out" }])
    );

    other.write("prompt.md", "Mine\n").commit("More work");
    other.git(&["switch", "-q", "--detach"]);
    lab.json(&["adopt"]);
    assert_eq!(lab.json(&["gc"])["kept"], json!({ "dom1": "unmerged" }));
    assert_eq!(lab.git(&["branch", "--format=%(refname:short)"]), "harness/dom1\nmain");
    lab.git(&["gc", "-q", "--prune=now"]);
    lab.harness(&["show", "inv1"]).exits(0).says("+Urgent: flood");

    lab.publish().json(&["push"]);
    let fresh = lab.teammate("fresh", &[]);
    fresh.json(&["fetch"]);
    fresh.harness(&["show", "inv1"]).exits(0).says("+Urgent: flood");
    assert!(!fresh.git(&["branch", "--all"]).contains("inv1"));
}

#[test]
fn gc_bounds_the_cache_oldest_first_and_waits_for_no_run() {
    let lab = Labelling::new();
    lab.json(&["probe"]);
    let calls = lab.mock.requests().len();
    for (age, folder) in ["work/new", "harbor/old", "prepared/older"].into_iter().enumerate() {
        let folder = lab.dir.join(".git/harness").join(folder);
        lab.write(folder.join("file"), vec![0; 700_000]);
        let then = std::time::SystemTime::now() - std::time::Duration::from_secs(60 * age as u64);
        std::fs::File::open(folder).unwrap().set_modified(then).unwrap();
    }
    assert!(lab.json(&["gc", "--max-cache", "1"])["cache_bytes"]["after"].as_u64().unwrap() <= 1_000_000);
    assert_eq!(lab.run("find", &[".git/harness", "-name", "file"]).stdout, ".git/harness/work/new/file\n");
    lab.json(&["probe"]);
    assert_eq!(lab.mock.requests().len(), calls);

    let lock = std::fs::File::open(lab.dir.join(".git/harness/last-run")).unwrap();
    lock.lock().unwrap();
    lab.harness(&["gc"]).exits(2).says("another run");
}
