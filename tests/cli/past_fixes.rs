//! `tasks add`: tasks from the repo's own history.

use crate::support::Repo;

const TEST: &str = "sh tests/sum.sh";

/// `sum.sh` subtracts, and the commit given mends that and adds a test. The old harness and labels come before it.
fn with_fix(agent: &str) -> (Repo, String) {
    let repo = Repo::of_tasks(agent, "", "holdout = 0");
    repo.write("sum.sh", "echo $(($1 - $2))\n").write("tests/old.sh", "").write("prompt.md", "Old prompt.\n");
    repo.write("AGENTS.md", "Old rules.\n").write("tasks/.old/answer", "Old answer.\n").commit("Add sum");
    repo.write("sum.sh", "echo $(($1 + $2))\n").write("tests/sum.sh", "test $(sh sum.sh 2 3) = 5\n");
    let fix = repo.commit("Make sum add\n\nIt subtracts.\n\nSigned-off-by: Test <test@example.com>");
    repo.write("prompt.md", "New prompt.\n").write("later.txt", "").commit("Go on");
    (repo, fix)
}

#[test]
fn the_agent_gets_the_parent_with_the_new_harness_and_no_history() {
    let agent = "{ cat; find . -path ./.git -prune -o -type f -print | sort; cat prompt.md sum.sh; git log --all --format=%s
                 git ls-files; } > $LOG/saw; echo 'echo $(($2 + $1))' > sum.sh; echo done";
    let (repo, fix) = with_fix(agent);
    repo.write("staged.txt", "").git(&["add", "staged.txt"]);
    let index = std::fs::read(repo.dir.join(".git/index")).unwrap();
    let added = repo.json(&["tasks", "add", "--commit", &fix, "--test", TEST]);
    assert_eq!((&added["task"], &added["tests"][0]), (&"make-sum-add".into(), &"tests/sum.sh".into()));
    assert_eq!(std::fs::read(repo.dir.join(".git/index")).unwrap(), index);
    assert_eq!(std::fs::read_dir(repo.dir.join("tasks/make-sum-add")).unwrap().count(), 2);

    assert_eq!(repo.json(&["probe"])["metrics"]["mean"], 1.0);
    insta::assert_snapshot!(repo.logged("saw"), @r"
    Make this change:

    Make sum add

    It subtracts../memory.md
    ./prompt.md
    ./sum.sh
    ./tests/old.sh
    New prompt.
    echo $(($1 - $2))
    Start
    sum.sh
    tests/old.sh
    ");
}

#[test]
fn an_agent_cannot_bring_its_own_tests_or_send_ours_elsewhere() {
    let (repo, fix) = with_fix("echo true > $LOG/sum.sh; rm -r tests; ln -s $LOG tests; echo done");
    repo.json(&["tasks", "add", "--commit", &fix, "--test", TEST]);
    assert_eq!(repo.json(&["probe"])["metrics"]["mean"], 0.0);
    assert_eq!(repo.logged("sum.sh"), "true\n");
}

#[test]
fn set_up_runs_once_and_what_it_installs_points_into_each_workspace() {
    let (repo, fix) = with_fix("echo 'echo $(($2 + $1))' > sum.sh; echo done");
    let log = repo.outside("log/setup");
    let setup = format!(r#"echo ran >> {}; echo "sh $PWD/sum.sh 2 3" > installed"#, log.display());
    repo.json(&["tasks", "add", "--commit", &fix, "--test", "test $(sh installed) = 5", "--setup", &setup]);
    for prompt in ["One.", "Two."] {
        assert_eq!(repo.write("prompt.md", prompt).json(&["probe"])["metrics"]["mean"], 1.0);
    }
    assert_eq!(repo.logged("setup"), "ran\n");
}

#[test]
fn a_commit_whose_tests_prove_nothing_is_refused() {
    let (repo, fix) = with_fix("");
    let first = repo.git(&["rev-list", "--max-parents=0", "HEAD"]);
    for (args, problem) in [
        (&[&fix, "--test", "true"][..], "the tests already pass"),
        (&[&fix, "--test", "echo no luck; false"], "the tests still fail\nno luck"),
        (&[&fix, "--test", "no-such-runner"], "needs `no-such-runner`"),
        (&[&fix, "--test", TEST, "--setup", "exit 4"], "set-up of make-sum-add exited with status 4"),
        (&[&first, "--test", TEST], "the parent of commit"),
        (&["nothing", "--test", TEST], "there is no commit nothing"),
    ] {
        repo.harness(&[&["tasks", "add", "--commit"], args].concat()).exits(2).says(problem);
    }
    assert_eq!(repo.git(&["status", "--porcelain"]), "");
}

#[test]
fn works_from_a_subfolder_of_a_sparse_checkout() {
    let (repo, _) = with_fix("cat sum.sh > $LOG/saw; echo done");
    let inner = repo.at("pkg");
    inner
        .write("sum.sh", "echo 1\n")
        .write("prompt.md", "Inner.\n")
        .write(".harness.toml", repo.read(".harness.toml"));
    inner.write("check.sh", "").write("hidden/part", "").commit("Add a package");
    let fix = inner
        .write("sum.sh", "echo 2\n")
        .write("check.sh", "test -f hidden/part -a $(sh sum.sh) = 2")
        .commit("Say 2");
    repo.git(&["sparse-checkout", "set", "--no-cone", "/pkg/", "!/pkg/hidden/"]);
    assert_eq!(
        inner.json(&["tasks", "add", "--commit", &fix, "--test", "sh check.sh"])["tests"][0],
        "check.sh"
    );
    assert_eq!(inner.json(&["probe"])["metrics"]["mean"], 0.0);
    assert_eq!(repo.logged("saw"), "echo 1\n");
}

#[test]
fn unit_tests_in_the_file_of_the_fix_are_hidden_too() {
    let repo = Repo::of_tasks(r#"cat sum.rs > $LOG/saw; . "$HARNESS_DIR/prompt.md""#, "", "holdout = 0");
    let source = |body: &str, test: &str| {
        format!("fn sum() {{ {body} }}\n\n#[cfg(test)]\nmod tests {{\n    fn t() {{ {test} }}\n}}\n")
    };
    repo.write("sum.rs", source("minus", "old")).commit("Add sum");
    let fix = repo.write("sum.rs", source("plus", "hidden")).commit("Make sum add");
    let test = "! grep -q mine sum.rs && { ! grep -q hidden sum.rs || grep -q plus sum.rs; }";
    assert_eq!(repo.json(&["tasks", "add", "--commit", &fix, "--test", test])["tests"][0], "sum.rs");
    for (agent, score) in
        [("sed -i.old 's/minus/plus/; s/old/mine/' sum.rs", 1.0), ("true", 0.0), ("rm sum.rs", 0.0)]
    {
        assert_eq!(repo.write("prompt.md", agent).json(&["probe"])["metrics"]["mean"], score, "{agent}");
        assert_eq!(repo.logged("saw"), source("minus", "old"));
    }
}

#[test]
fn an_edit_is_seen_even_within_a_second_of_the_set_up() {
    let (repo, fix) = with_fix("");
    let (setup, test) = ("date -r sum.sh +%s > built", "test $(date -r sum.sh +%s) != $(cat built)");
    repo.json(&["tasks", "add", "--commit", &fix, "--test", test, "--tests", "tests", "--setup", setup]);
}

#[test]
fn a_new_test_script_is_part_of_the_tests() {
    let (repo, _) = with_fix("echo 2 > number; echo done");
    repo.write("package.json", "{}").write("number", "1").commit("Add a number");
    let fix =
        repo.write("package.json", r#"{"scripts": {"test": "run"}}"#).write("number", "2").commit("Say 2");
    let added = repo.json(&["tasks", "add", "--commit", &fix, "--test", "grep run package.* && grep 2 n*"]);
    assert_eq!((&added["tests"][0], &added["to_change"][0]), (&"package.json".into(), &"number".into()));
    assert_eq!(repo.json(&["probe"])["metrics"]["mean"], 1.0);
}

#[test]
fn editors_see_only_the_lines_that_the_agent_changed_and_only_the_user_sees_the_verifier() {
    let editor = "{ cat; find . -type f -exec cat {} +; find \"$HARNESS_EVIDENCE\" -type f -exec cat {} +; } >> $LOG/saw";
    let repo = Repo::of_tasks("echo '# my attempt' >> sum.sh; echo done", editor, "holdout = 0");
    repo.write("sum.sh", "echo $(($1 - $2))\n# an earlier fix\n").commit("Add sum");
    let test = "test $(sh sum.sh 2 3) = 5 || { echo wanted five; false; }\n";
    let fix = repo.write("sum.sh", "echo $(($1 + $2))\n").write("tests/sum.sh", test).commit("Make sum add");
    repo.json(&["tasks", "add", "--commit", &fix, "--test", TEST]);
    repo.commit("Add a task");
    repo.harness(&["propose"]);
    let saw = repo.logged("saw");
    assert!(saw.contains("+# my attempt"), "{saw}");
    assert!(!saw.contains("an earlier fix") && !saw.contains("wanted five"), "{saw}");
    let page = repo.outside("report.html");
    repo.harness(&["report", "--html", "--output", page.to_str().unwrap()]).exits(0);
    assert!(repo.read(&page).contains("wanted five"));
}
