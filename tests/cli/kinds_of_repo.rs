//! A whole round, and what a team does after it, in each kind of repository.

use serde_json::json;

use crate::support::*;

/// The repo has an `origin`.
fn works(repo: &Repo) {
    assert_eq!(repo.json(&["run"])["verdict"], "adopted");
    assert!(repo.read("prompt.md").contains("Urgent: smoke"));
    assert_eq!(repo.git(&["status", "--porcelain"]), "");
    let log = repo.json(&["log"]);
    assert_eq!(json!([log[0]["label"], log[0]["metrics"]["f1"]]), json!(["agg1", 1.0]));
    assert_eq!(repo.json(&["status"])["holdout"]["metrics"]["f1"], 1.0);
    assert_eq!(repo.json(&["push"])["refs"].as_object().unwrap().len(), 4);
    assert_eq!(repo.json(&["gc"])["archived"], json!(["agg1", "dom1", "inv1"]));
    repo.json(&["revert"]);
    repo.harness(&["gate", "HEAD^"]).exits(1).says("is a regression");
    assert_eq!(repo.git(&["status", "--porcelain"]), "");
    repo.git(&["fsck", "--strict"]);
}

/// A project in the folder `bot`, with older versions and other files behind it.
fn in_folder() -> Labelling {
    let repo = Repo::new();
    repo.write("bot/prompt.md", "Old\n").write("app/deep/code.txt", "old").commit("Old");
    repo.write("bot/prompt.md", "Less old\n").write("app/deep/code.txt", "new").commit("Less old");
    let lab = Labelling::with(repo.at("bot"), Labelling::answer);
    lab.publish();
    lab
}

#[test]
fn subfolder() {
    let lab = in_folder();
    works(&lab);
    std::fs::create_dir(lab.dir.join("below")).unwrap();
    assert_eq!(lab.at("below").json(&["log"]), lab.json(&["log"]));
    lab.at("below").harness(&["gate", "HEAD^"]).exits(1);
}

#[test]
fn linked_worktree() {
    let lab = in_folder();
    let (linked, main) = (lab.outside("linked"), lab.git(&["rev-parse", "main"]));
    lab.git(&["worktree", "add", "-q", "-b", "work", linked.to_str().unwrap()]);
    works(&lab.at(linked.join("bot")));
    assert_eq!((lab.git(&["rev-parse", "main"]), lab.read("prompt.md")), (main, PROMPT.into()));
}

#[test]
fn shallow_clone() {
    let lab = in_folder();
    let clone = lab.teammate("clone", &["--depth", "1"]).at("bot");
    works(&clone);
    clone.harness(&["log"]).exits(0).says("--unshallow");
}

#[test]
fn sparse_clone() {
    let lab = in_folder();
    let clone = lab.teammate("clone", &["--sparse"]);
    clone.git(&["sparse-checkout", "set", "--sparse-index", "bot"]);
    works(&clone.at("bot"));
    assert!(!clone.dir.join("app").exists());
    assert_eq!(clone.git(&["show", "HEAD:app/deep/code.txt"]), "new");
}

#[test]
fn partial_clones() {
    for filter in ["--filter=blob:none", "--filter=tree:0"] {
        let lab = in_folder();
        let clone = lab.teammate("clone", &[filter]).at("bot");
        works(&clone);
        assert_eq!(clone.json(&["log"]).as_array().unwrap().len(), 5);
    }
}

#[test]
fn two_harnesses() {
    let first = in_folder();
    first.write("../second/x", "");
    let second = Labelling::with(first.at("../second"), Labelling::answer);
    second.set("harness", "prefix", "'second'").commit("Take another prefix");
    works(&first);
    assert_eq!(second.json(&["log"]).as_array().unwrap().len(), 1);
    works(&second);
    assert_eq!(first.json(&["log"])[0]["arrival"], "reverted");
}

#[test]
fn autocrlf() {
    let lab = in_folder();
    let clone = lab.teammate("clone", &["--config", "core.autocrlf=true"]).at("bot");
    works(&clone);
    assert_eq!(clone.read("prompt.md"), PROMPT.replace('\n', "\r\n"));
    assert!(!clone.git(&["show", "HEAD^:./prompt.md"]).contains('\r'));
}

#[test]
#[ignore = "needs git-lfs"]
fn data_in_lfs() {
    let repo = Repo::new();
    repo.git(&["lfs", "install"]);
    repo.git(&["lfs", "track", "*.csv"]);
    let lab = Labelling::with(repo, Labelling::answer);
    assert!(lab.git(&["show", "HEAD:labels.csv"]).starts_with("version "));
    let pointers = lab.publish().with_env("GIT_LFS_SKIP_SMUDGE", "1").teammate("pointers", &[]);
    pointers.harness(&["run"]).exits(2).says("git lfs pull");
    works(&lab);
}

#[test]
fn sha256() {
    works(Labelling::with(Repo::init(&["--object-format=sha256"]), Labelling::answer).publish());
}

#[test]
#[ignore = "needs git 2.45 or later"]
fn reftable() {
    works(Labelling::with(Repo::init(&["--ref-format=reftable"]), Labelling::answer).publish());
}

#[test]
fn detached_head() {
    let lab = in_folder();
    let main = lab.git(&["rev-parse", "main"]);
    lab.git(&["switch", "-q", "--detach"]);
    works(&lab);
    assert_eq!(lab.git(&["rev-parse", "main"]), main);
}

#[test]
fn a_branch_named_harness() {
    let lab = in_folder();
    lab.git(&["branch", "harness"]);
    lab.harness(&["run"]).exits(2).says("`prefix`");
    assert!(lab.mock.requests().is_empty());
    lab.git(&["push", "-q", "origin", "harness"]);
    let clone = lab.teammate("clone", &[]).at("bot");
    clone.json(&["propose"]);
    clone.harness(&["push"]).exits(2).says("`prefix`");
    lab.set("harness", "prefix", "'tune'").commit("Take another prefix");
    works(&lab);
}
