//! Task folders, their verifiers and deliverables, and `run` over them.

pub mod criteria;
mod import;
mod imported_files;
mod mine;

use serde_json::json;

use crate::support::{Mock, Repo, Response};

/// Copies its input, in capitals only if the prompt says so.
const AGENT: &str = r#"echo run >> $LOG/runs
if grep -q capitals "$HARNESS_DIR/prompt.md"; then tr a-z A-Z < in.txt; else cat in.txt; fi > out.txt; echo done"#;
const EDITOR: &str = r#"{ cat; find "$HARNESS_EVIDENCE" -type f -exec cat {} +; } >> $LOG/seen
[ $HARNESS_ROLE = inv ] && echo "Write in capitals." >> prompt.md; echo "Be loud""#;
const SHOUTED: &str =
    "# the-hidden-test\necho the-hidden-verdict; test -s out.txt && ! grep -q '[a-z]' out.txt";

fn probe_one(test: &str) -> Repo {
    let repo = Repo::of_tasks(AGENT, EDITOR, "holdout = 0");
    repo.task("one", test);
    repo
}

#[test]
fn a_verifier_passes_by_status_or_writes_a_reward() {
    for (test, reward) in [
        ("grep -q one out.txt", 1.0),
        ("grep -q two out.txt", 0.0),
        ("./never-written.sh", 0.0),
        ("\u{FEFF}#!/bin/sh\r\ntest -f out.txt\r", 1.0),
        ("echo 0.25 > $HARNESS_REWARD; exit 1", 0.25),
        ("test -f /tests/test.sh && echo 0.5 > /logs/verifier/reward.txt", 0.5),
        (r#"cd /logs/verifier; echo 1 > reward.txt; echo '{"a": 1, "b": 0.5}' > reward.json"#, 0.75),
    ] {
        assert_eq!(probe_one(test).json(&["probe"])["metrics"]["mean"], reward, "{test}");
    }
}

#[test]
fn a_must_pass_task_refuses_a_change_that_gains_on_the_others() {
    let run = |must_pass: bool| {
        let repo = Repo::of_tasks(AGENT, EDITOR, "holdout = 0");
        repo.task("one", SHOUTED)
            .task("two", SHOUTED)
            .task("three", SHOUTED)
            .task("quiet", "grep -q quiet out.txt");
        repo.write("tasks/quiet/task.toml", format!("[metadata]\nmust_pass = {must_pass}\n")).commit("Tasks");
        repo.json(&["run", "--k", "1"])["verdict"].clone()
    };
    assert_eq!([run(false), run(true)], ["adopted", "kept"]);
}

#[test]
fn a_verifier_that_fails_itself_is_unavailable_and_not_zero() {
    for (test, why) in [
        ("exit 75", "reported an outage"),
        ("mkdir -p /logs/verifier", "wrote no reward"),
        ("echo NaN > $HARNESS_REWARD", "not from 0 to 1"),
        (": > $HARNESS_REWARD", "not a number"),
        ("no-such-runner tests", "needs `no-such-runner`"),
        ("no-such-runner; echo 0 > /logs/verifier/reward.txt", "needs `no-such-runner`"),
    ] {
        probe_one(test).harness(&["probe"]).exits(3).says(why);
    }
    let repo = probe_one("sleep 30");
    repo.write("tasks/one/task.toml", "[verifier]\ntimeout_sec = 0.2");
    repo.harness(&["probe"]).exits(3).says("the verifier timed out");
}

#[test]
fn a_changed_verifier_or_input_is_run_again() {
    let repo = probe_one("grep -q two out.txt");
    let mean = || repo.json(&["probe"])["metrics"]["mean"].clone();
    assert_eq!([mean(), mean()], [0.0, 0.0]);
    assert_eq!(repo.logged("runs").lines().count(), 1);
    repo.write("tasks/one/workspace/in.txt", "two");
    assert_eq!(mean(), 1.0);
    repo.write("tasks/one/tests/test.sh", "false");
    assert_eq!(mean(), 0.0);
}

#[test]
fn the_agent_cannot_read_its_verifier() {
    let repo = Repo::of_tasks(r#"cat "$(cat in.txt)" link > out.txt; echo done"#, EDITOR, "holdout = 0");
    let test = repo.task("one", "test -f out.txt && ! test -s out.txt").dir.join("tasks/one/tests/test.sh");
    repo.write("tasks/one/workspace/in.txt", test.to_str().unwrap());
    std::os::unix::fs::symlink(test, repo.dir.join("tasks/one/workspace/link")).unwrap();
    assert_eq!(repo.json(&["probe"])["metrics"]["mean"], 1.0);
}

#[test]
fn a_harbor_task_runs_here_unless_it_needs_its_container() {
    let repo = Repo::of_tasks("cat > $LOG/told; cp data/in.txt out.txt; echo done", EDITOR, "holdout = 0");
    let dockerfile = "FROM ubuntu:24.04\nWORKDIR /app\nCOPY in.txt data/\n";
    repo.write(
        "tasks/copy/instruction.md",
        "<!-- harbor-canary GUID 1 -->\n\nCopy /app/data/in.txt to `/app/out.txt`.",
    )
    .write("tasks/copy/task.toml", "version = '1.0'\n[metadata]\ncategory = 'files'\n[environment]\ncpus = 1")
    .write("tasks/copy/environment/Dockerfile", dockerfile)
    .write("tasks/copy/environment/in.txt", "text")
    .write("tasks/copy/tests/expected", "text")
    .write(
        "tasks/copy/tests/test.sh",
        "cmp /app/out.txt /tests/expected && echo 1 > /logs/verifier/reward.txt",
    );
    assert_eq!(repo.json(&["probe"])["metrics"]["mean"], 1.0);
    assert_eq!(repo.logged("told"), "Copy ./data/in.txt to `./out.txt`.");
    assert_eq!(repo.json(&["tasks", "list"])[0]["domain"], "files");

    repo.write("tasks/copy/environment/Dockerfile", format!("{dockerfile}RUN pip install pandas\n"));
    repo.harness(&["probe"]).exits(2).says("RUN pip install pandas").says("[executor.harbor]");
}

#[test]
fn a_broken_task_is_named() {
    for (path, content, problem) in [
        ("instruction.md", &b" \n"[..], "task one: instruction.md is missing or empty"),
        ("instruction.md", b"\xB4\xED\xCE\xF3", "instruction.md is not UTF-8"),
        ("task.toml", b"[agent]\ntimeout_sec = -1", "timeout_sec is out of range"),
        ("task.toml", b"[agent", "task one: task.toml"),
        ("tests/test_it.py", b"", "tests/ holds no test.sh"),
    ] {
        probe_one("").write(format!("tasks/one/{path}"), content).harness(&["probe"]).exits(2).says(problem);
    }
    Repo::of_tasks(AGENT, EDITOR, "").harness(&["probe"]).exits(2).says("git harness tasks mine");
}

#[test]
fn a_model_without_tools_is_not_given_a_task_with_files() {
    let (repo, model) = (probe_one(""), Mock::start(|_| Response::text("I cannot see it.")));
    let executor = format!("[executor]\nmodel = 'openai/any'\nbase_url = '{}'", model.url());
    repo.write(".harness.toml", format!("harness.prompt = 'prompt.md'\ndata.tasks = 'tasks'\n{executor}"));
    for command in [&["run"][..], &["solve", "one"]] {
        repo.harness(command).exits(2).says(r#"agent = "builtin""#);
    }
}

fn with_tasks(repo: Repo, test: &str) -> Repo {
    for number in 40..50 {
        repo.task(&format!("task{number}"), test);
    }
    repo.commit("Add tasks");
    repo
}

#[test]
fn run_adopts_by_the_verifiers_and_shows_editors_neither_them_nor_held_out_tasks() {
    let repo = with_tasks(Repo::of_tasks(AGENT, EDITOR, "holdout = 0.4"), SHOUTED);
    let run = repo.json(&["run"]);
    assert_eq!((&run["verdict"], &run["winner"]), (&json!("adopted"), &json!("inv1")), "{run:#}");
    let seen = repo.logged("seen");
    assert!(seen.contains("File out.txt (new)") && !seen.contains("the-hidden"), "{seen}");
    for task in repo.json(&["tasks", "list"]).as_array().unwrap() {
        assert_eq!(seen.contains(task["task"].as_str().unwrap()), task["split"] == "train", "{task}");
    }
}

fn judged_by(judge: &Mock) -> Repo {
    let config = format!("[score.judge]\nmodel = 'openai/judge'\nbase_url = '{}'", judge.url());
    with_tasks(Repo::of_tasks(AGENT, EDITOR, &config), "")
}

#[test]
fn without_verifiers_every_output_says_that_it_is_a_preference() {
    let judge = Mock::start(|request| {
        let question = request.user();
        let first = question.split("File out.txt").nth(1).unwrap();
        Response::text(json!({ "winner": if first.contains("TASK") { "A" } else { "B" } }).to_string())
    });
    let repo = judged_by(&judge);
    let run = repo.harness(&["run"]).exits(0).says("dopted");
    assert!(run.stdout.contains("preference"), "{}", run.stdout);
    assert!(repo.git(&["log", "-1", "--format=%B"]).contains("preference"));
    for command in [&["show", "inv1"][..], &["probe"], &["probe", "--json"], &["status"]] {
        let shown = repo.harness(command).exits(0).stdout;
        assert!(shown.contains("preference"), "{command:?}: {shown}");
    }
}

#[test]
fn a_judge_that_always_prefers_the_first_yields_a_tie() {
    let judge = Mock::start(|_| Response::text(r#"{"winner": "A"}"#));
    let repo = judged_by(&judge);
    assert_eq!(repo.json(&["run"])["verdict"], "kept");
    assert!(!judge.requests().is_empty());
    assert_eq!(repo.json(&["probe", "inv1"])["metrics"]["mean"], 0.5);
}

#[test]
fn what_an_editors_tools_leave_behind_is_no_edit() {
    let repo =
        Repo::of_tasks(AGENT, &format!("mkdir __pycache__; : > __pycache__/a.pyc; {EDITOR}"), "holdout = 0");
    repo.task("one", SHOUTED);
    assert_eq!(repo.json(&["run"])["winner"], "inv1");
    assert!(!repo.git(&["ls-files"]).contains("pycache"));
}

#[test]
fn the_list_holds_no_task_out_of_a_cross_validated_set() {
    for (config, side) in [("", "cross-validated"), ("holdout = 0.5", "held out")] {
        let repo = Repo::of_tasks("", "", config);
        ["one", "two", "three", "four", "five", "six"].iter().for_each(|name| _ = repo.task(name, "true"));
        let listed = repo.harness(&["tasks", "list"]).exits(0).says(side).stdout;
        assert_eq!(listed.contains("training"), side == "held out", "{listed}");
    }
}
