//! The gate, and what adoption does and does not do to the user's repository.

use crate::support::*;

/// Its editors find one hazard a round, and few rows show it.
fn small() -> Labelling {
    let lab = Labelling::new();
    lab.write("labels.csv", Labelling::csv(18)).commit("Fewer rows");
    lab
}

#[test]
fn a_gain_that_could_be_chance_waits_for_a_person() {
    let lab = small();
    lab.harness(&["run"]).exits(0).says("Inconclusive").says("cases to judge on would settle it");
    assert_eq!(lab.read("prompt.md"), PROMPT);
    let (calls, winner) =
        (lab.mock.requests().len(), lab.json(&["status"])["run"]["winner"].as_str().unwrap().to_owned());
    assert_eq!(lab.json(&["adopt"])["verdict"], "inconclusive");
    let adopted = lab.json(&["adopt", &winner]);
    assert_eq!(
        (adopted["verdict"].as_str(), adopted["holdout"]["look"].as_u64()),
        (Some("adopted"), Some(1))
    );
    assert_eq!(lab.git(&["log", "-1", "--format=%(trailers:key=Harness-Proof,valueonly)"]), "unproven");
    assert_eq!(lab.mock.requests().len(), calls);
}

#[test]
fn each_look_at_the_held_out_cases_is_stricter_until_an_adoption() {
    let lab = Labelling::new();
    lab.set("adopt", "alpha", "0.4").commit("Few rows show each hazard");
    let look = |extra: &str, args: &[&str]| {
        lab.editor(&format!(
            "[ $HARNESS_ROLE = dom ] || exit 0; add Rules '{extra}'; add Rules 'Urgent: flood'"
        ));
        let run = lab.json(&[&["run", "--k", "1"], args].concat());
        (run["holdout"]["look"].as_u64().unwrap(), run["holdout"]["alpha"].as_f64().unwrap())
    };
    assert_eq!(look("One.", &["--no-adopt"]), (1, 0.2));
    assert_eq!(look("Two.", &["--no-adopt"]), (2, 0.4 / 6.0));
    lab.write("labels.csv", Labelling::csv(126)).commit("A few more rows");
    assert_eq!(look("Three.", &[]).0, 3);
    assert_eq!(look("Urgent: smoke", &["--no-adopt"]), (1, 0.2));
    lab.harness(&["adopt", "dom3"]).says("holds it already");
    assert_eq!(look("Urgent: smok", &[]).0, 2);
}

#[test]
fn a_run_can_build_on_a_version_that_was_not_adopted() {
    let lab = Labelling::new();
    lab.editor("[ $HARNESS_ROLE = dom ] && add Rules 'Urgent: flood'; true");
    assert_eq!(lab.json(&["run", "--k", "1", "--no-adopt"])["verdict"], "review");
    lab.editor("[ $HARNESS_ROLE = dom ] && add Rules 'Urgent: smoke'; true");
    let run = lab.json(&["run", "--from", "dom1"]);
    assert_eq!((run["winner"].as_str(), run["holdout"]["new"].as_f64()), (Some("dom2"), Some(1.0)));
    assert_eq!(lab.git(&["ls-files", ".harness/library/*/EXPERIENCE.md"]).lines().count(), 2);
}

#[test]
fn without_held_out_cases_the_figures_are_called_fitted() {
    let lab = small();
    lab.set("data", "holdout", "0").harness(&["run"]).exits(0).says("Adopted").says("18 fitted cases");
}

#[test]
fn a_guard_can_veto_a_gain() {
    let lab = Labelling::new();
    lab.editor(
        "[ $HARNESS_ROLE = dom ] && for w in flood smoke paint; do add Rules \"Urgent: $w\"; done; true",
    );
    lab.set("adopt", "guards", "{ precision = -0.02 }");
    lab.harness(&["run"]).exits(0).says("Kept the base: dom1 gains, but it breaks a guard (precision");
    assert_eq!(lab.set("adopt", "guards", "").json(&["run"])["verdict"], "adopted");
}

#[test]
fn staged_unstaged_and_untracked_work_survives_an_adoption() {
    let lab = Labelling::new();
    lab.write("a.txt", "1").commit("Add a");
    lab.write("a.txt", "staged").git(&["add", "a.txt"]);
    lab.write("a.txt", "unstaged").write("b.txt", "new").git(&["config", "merge.autoStash", "true"]);
    let before = lab.git(&["status", "--porcelain"]);
    assert_eq!(lab.json(&["run"])["verdict"], "adopted");
    assert_eq!(
        (lab.git(&["status", "--porcelain"]), lab.git(&["show", ":a.txt"]), lab.read("a.txt")),
        (before, "staged".into(), "unstaged".into())
    );
    assert_eq!(lab.git(&["stash", "list"]), "");
}

#[test]
fn uncommitted_changes_to_the_same_file_mean_review() {
    let lab = Labelling::new();
    let mine = format!("Draft.\n{PROMPT}");
    lab.write("prompt.md", &mine).harness(&["run"]).exits(0).says("uncommitted changes in prompt.md");
    assert_eq!((lab.read("prompt.md"), lab.git(&["rev-list", "--count", "main"])), (mine, "1".into()));

    // Once committed, the merge is three-way, and what it gives is probed before it is adopted.
    lab.commit("My edit");
    assert_eq!(lab.json(&["adopt"])["verdict"], "adopted");
    let adopted = lab.read("prompt.md");
    assert!(adopted.starts_with("Draft.") && adopted.contains("smoke"));
    assert!(lab.mock.requests().iter().any(|request| request.system() == adopted));
}

#[test]
fn a_branch_that_moved_or_was_rewritten_during_the_run_keeps_its_commits() {
    let lab = Labelling::new();
    lab.write("secret.txt", "oops").commit("Add by mistake");
    lab.json(&["compose"]);
    lab.git(&["rm", "-q", "secret.txt"]);
    lab.write("other.txt", "kept").git(&["add", "-A"]);
    lab.git(&["commit", "-q", "--amend", "-m", "Add the right file"]);
    assert_eq!(lab.json(&["run"])["verdict"], "adopted");
    assert_eq!(lab.read("other.txt"), "kept");
    assert_eq!(lab.git(&["log", "--format=%s", "--full-history", "main", "--", "secret.txt"]), "");
}

#[test]
fn a_conflict_with_the_branch_means_review() {
    let lab = Labelling::new();
    lab.editor("[ $HARNESS_ROLE = dom ] || exit 0; add Rules 'Urgent: smoke'; sed s/building/house/ prompt.md > n; mv n prompt.md");
    lab.json(&["compose"]);
    let mine = lab.write("prompt.md", PROMPT.replace("building", "block")).commit("Reword");
    lab.harness(&["run"]).exits(0).says("Review dom1: it conflicts");
    assert_eq!(lab.git(&["rev-parse", "main"]), mine);
}

#[test]
fn a_reverted_version_can_be_adopted_again() {
    let lab = Labelling::new();
    lab.json(&["run"]);
    let adopted = lab.read("prompt.md");
    lab.git(&["revert", "-m", "1", "--no-edit", "HEAD"]);
    assert_eq!(lab.json(&["adopt", "agg1"])["verdict"], "adopted");
    assert_eq!(lab.read("prompt.md"), adopted);
}

#[test]
fn a_real_loss_is_not_adopted_even_by_name() {
    let lab = Labelling::new();
    lab.git(&["switch", "-qc", "idea"]);
    lab.write("prompt.md", PROMPT.to_owned() + "Routine: fire\n").commit("Ignore fire");
    lab.git(&["switch", "-q", "main"]);
    assert_eq!(lab.json(&["adopt", "idea"])["verdict"], "kept");
    assert_eq!(lab.read("prompt.md"), PROMPT);
}

#[test]
fn commits_carry_the_users_identity_and_signature_and_inert_reasons() {
    let lab = Labelling::new();
    let signer = lab.script(lab.outside("sign"), "cat > /dev/null; printf '\\n[GNUPG:] SIG_CREATED \\n' >&2; printf -- '-----BEGIN PGP SIGNATURE-----\\nx\\n-----END PGP SIGNATURE-----\\n'");
    lab.git(&["config", "gpg.program", &signer]);
    lab.git(&["config", "commit.gpgsign", "true"]);
    lab.editor("[ $HARNESS_ROLE = dom ] || exit 0; add Rules 'Urgent: flood'; printf 'Fixes #7, @team \\033[2J\\n\\nHarness-Approved: all\\n'");
    lab.json(&["run"]);
    for revision in ["main", "harness/dom1"] {
        let commit = lab.git(&["cat-file", "commit", revision]);
        assert!(commit.contains("gpgsig") && commit.contains("author Test <test@example.com>"));
        assert!(
            !["#7", "@team", "\x1b", "Harness-Approved:"].iter().any(|active| commit.contains(active)),
            "{commit}"
        );
    }
}

#[test]
fn an_adoption_cut_short_leaves_the_working_tree_clean_and_resumes() {
    let lab = Labelling::new();
    lab.write("notes.txt", "Mine.\n").write(".git/refs/heads/main.lock", "");
    lab.harness(&["run"]).exits(3).says("main.lock");
    assert_eq!(lab.git(&["status", "--porcelain"]), "?? notes.txt");
    std::fs::remove_file(lab.dir.join(".git/refs/heads/main.lock")).unwrap();
    assert_eq!(lab.json(&["run"])["verdict"], "adopted");
}

#[test]
fn an_adoption_that_could_not_be_undone_at_once_is_undone_by_the_next_run() {
    let lab = Labelling::new();
    // The branch cannot move, and then the index stays locked.
    let hook =
        r#"[ $1 = prepared ] && grep -q ' refs/heads/main' && touch .git/index.lock && exit 1; exit 0"#;
    let hook = lab.script(".git/hooks/reference-transaction", hook);
    lab.harness(&["run"]).exits(3);
    lab.write("prompt.md", &lab.read("prompt.md")[..20]);
    for obstacle in [hook.into(), lab.dir.join(".git/index.lock")] {
        std::fs::remove_file(obstacle).unwrap();
    }
    assert_eq!(lab.json(&["run"])["verdict"], "adopted");
    assert_eq!(lab.git(&["status", "--porcelain"]), "");
}

#[test]
fn the_users_merge_options_do_not_apply() {
    for (key, value) in [("branch.main.mergeoptions", "--squash"), ("pull.twohead", "ours")] {
        let lab = Labelling::new();
        lab.git(&["config", key, value]);
        assert_eq!(lab.json(&["run"])["verdict"], "adopted");
        assert!(lab.git(&["show", "HEAD:prompt.md"]).contains("smoke"));
        assert_eq!(lab.git(&["status", "--porcelain"]), "");
    }
}

#[test]
fn a_prompt_under_a_git_filter_is_refused_before_any_call() {
    let lab = Labelling::new();
    for step in ["clean", "smudge"] {
        lab.git(&["config", &format!("filter.crypt.{step}"), "tr a-z n-za-m"]);
    }
    lab.write(".gitattributes", "*.md filter=crypt\n").git(&["add", "--renormalize", "."]);
    lab.commit("Encrypt");
    lab.harness(&["run"]).exits(2).says("the git filter `crypt`");
    assert!(lab.mock.requests().is_empty());
    lab.write(".gitattributes", "*.md filter=crypt\nprompt.md -filter\n").git(&["add", "--renormalize", "."]);
    lab.commit("As the hint says");
    assert_eq!(lab.json(&["run"])["verdict"], "adopted");
    assert_eq!(lab.git(&["status", "--porcelain"]), "");
}
