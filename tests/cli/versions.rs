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
        assert_eq!(lab.json(&["status"])["run"]["verdict"], "review");
        lab.git(merge);
        if merge.contains(&"--squash") {
            lab.commit("Squashed");
        }
        assert_eq!(lab.json(&["diff", "HEAD"])["diff"], "");
        lab.harness(&["diff", "agg1"]).exits(0).says("+Urgent: smoke");
        lab.harness(&["status"]).exits(0).says("Adopted agg1");
        lab.commit("After");
        assert_eq!(lab.json(&["diff"]), lab.json(&["diff", "main", "agg1"]), "{merge:?}");
        assert_eq!(column(&lab, "label"), json!(["agg1", null]), "{merge:?}");
        assert_eq!(column(&lab, "comparison")[0]["new"], 1.0);
    }
    lab.git(&["branch", "-D", "harness/agg1", "harness/inv1", "harness/dom1"]);
    lab.git(&["reflog", "expire", "--expire=now", "--all"]);
    lab.git(&["gc", "-q", "--prune=now"]);
    assert_eq!(column(&lab, "round"), json!([1, null]));
    assert_eq!(lab.json(&["show", "agg1"])["commit"], lab.git(&["rev-parse", "HEAD^"]));
    lab.harness(&["diff", "agg1"]).exits(0).says("+Urgent: smoke");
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

#[test]
fn a_hand_made_candidate_and_one_merged_onto_newer_edits_are_known() {
    let lab = Labelling::new();
    lab.json(&["run", "--no-adopt"]);
    lab.git(&["switch", "-q", "-c", "harness/mine"]);
    lab.write("prompt.md", PROMPT.replace("# Triage", "# Reports")).commit("Rename");
    lab.harness(&["pr", "mine", "--dry-run"]).exits(2).says("switch to the branch that it is meant for");
    lab.git(&["switch", "-q", "main"]);
    lab.harness(&["diff", "mine"]).exits(0).says("+# Reports");
    lab.git(&["merge", "-q", "harness/mine"]);
    lab.git(&["merge", "-q", "--no-edit", "harness/agg1"]);
    assert_eq!(column(&lab, "label"), json!(["agg1", null, null]));
    assert_eq!(column(&lab, "metrics")[0], Value::Null);
}

#[test]
fn a_damaged_record_is_named() {
    let lab = Labelling::new();
    lab.json(&["probe"]);
    let note = lab.git(&["notes", "--ref", "harness", "show"]);
    lab.git(&["notes", "--ref", "harness", "add", "-f", "-m", &note.replace("\"rows\":", "\"rows\":-")]);
    for command in ["status", "log", "show", "report"] {
        lab.harness(&[command]).exits(0).says("is damaged");
    }
}

#[test]
fn a_rounds_cost_covers_all_of_its_commands() {
    let lab = Labelling::new();
    lab.set("budget", "calls", "20").harness(&["run"]).exits(3);
    lab.set("budget", "calls", "");
    lab.json(&["propose"]);
    lab.json(&["run", "--no-adopt"]);
    let spent = &lab.json(&["adopt"])["spent"];
    assert_eq!(
        json!([spent["executor"]["calls"], spent["editor"]["calls"]]),
        json!([lab.mock.requests().len(), 3])
    );
}

#[test]
fn show_takes_the_names_in_our_tables_and_gives_the_figures_that_there_are() {
    let lab = Labelling::new();
    let start = lab.git(&["rev-parse", "HEAD"]);
    lab.json(&["probe", "--split", "holdout"]);
    assert!(!lab.harness(&["show"]).exits(0).says("HEAD, held out").stdout.contains("base"));
    lab.json(&["run"]);
    lab.harness(&["show"]).exits(0).says("HEAD, held out").says("base, held out").says("Water damage");
    for name in ["base", "first"] {
        assert_eq!(lab.json(&["show", name])["commit"], start);
    }
    lab.harness(&["diff", "base", "agg1"]).exits(0).says("+Urgent: smoke");
    lab.json(&["revert", "first"]);
    assert_eq!(lab.read("prompt.md"), PROMPT);
}
