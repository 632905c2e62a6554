//! `tasks mine`, and the logs that it shares with `analyze`.

use serde_json::{Value, json};

use crate::support::Repo;

const MINE: [&str; 4] =
    ["tasks", "mine", "--test", "echo >> ../ran; for t in tests/*; do sh $t || exit 1; done"];

fn mine(repo: &Repo, more: &[&str]) -> Value {
    let test = MINE[3].replace("../ran", repo.outside("log/ran").to_str().unwrap());
    repo.json(&[&MINE[..3], &[&test], more].concat())
}

#[test]
fn keeps_the_commits_that_their_tests_tell_apart_and_resumes() {
    // At first it gives the fix of `b` away.
    let editor = r#"cat > $LOG/mission; echo >> $LOG/asked
        if grep -q 'was refused' $LOG/mission || ! grep -q b.sh $LOG/mission; then echo '{"instruction": "It must print 1."}'
        else echo '{"instruction": "Write result=$(expr 0 + 1); echo $result"}'; fi"#;
    let repo = Repo::of_tasks("", editor, "holdout = 0");
    repo.write("tests/none.sh", "").commit("Add tests");
    for name in ["a", "b", "c"] {
        repo.write(format!("{name}.sh"), "result=$(expr 0 + 1); echo $result\n");
        repo.write(format!("tests/{name}.sh"), format!("test \"$(sh {name}.sh)\" = 1\n"))
            .commit(&format!("Add {name}"));
    }
    repo.write("README.md", "Hello.").write("tests/none.sh", "true").commit("Write a README");
    repo.write("a.sh", "echo 1\n").write("tests/none.sh", ":").commit("Tidy a");

    let mined = mine(&repo, &["--limit", "2"]);
    assert_eq!(
        [&mined["added"][0]["task"], &mined["added"][1]["task"], &mined["added"][2]],
        [&json!("add-c"), &json!("add-b"), &Value::Null]
    );
    assert!(mined["passed_over"][0]["why"].as_str().unwrap().contains("already pass"), "{mined:#}");
    assert_eq!(repo.read("tasks/add-b/instruction.md"), "It must print 1.\n");
    assert_eq!(mine(&repo, &[])["added"][0]["task"], "add-a");
    let spent = [repo.logged("ran"), repo.logged("asked")];
    assert_eq!(mine(&repo, &[])["added"], json!([]));
    assert_eq!([repo.logged("ran"), repo.logged("asked")], spent);
}

#[test]
fn infers_how_a_node_project_is_tested() {
    let repo = Repo::of_tasks("", "", "holdout = 0");
    repo.harness(&["tasks", "mine"]).exits(2).says("--test CMD");
    repo.script(repo.outside("bin/npm"), "mkdir -p node_modules/.bin; echo 'sh test/*' > node_modules/.bin/mocha; chmod +x node_modules/.bin/*");
    let repo = with_own_tools(&repo);
    repo.write("package.json", r#"{"scripts": {"test": "eslint . && mocha --bail"}}"#)
        .commit("Start a package");
    repo.write("index.js", "1").write("test/index.js", "grep 1 index.js").commit("Export 1");
    assert_eq!(repo.json(&["tasks", "mine", "--no-model"])["added"][0]["task"], "export-1");
    assert_eq!(repo.read("tasks/export-1/instruction.md"), "Make this change:\n\nExport 1\n");
}

#[test]
fn infers_how_a_python_project_is_set_up_and_tested() {
    let repo = Repo::of_tasks("", "", "holdout = 0");
    let python =
        "case $2 in venv) mkdir -p .venv/bin; cp $0 .venv/bin/python ;; pytest) shift 5; sh $1 ;; esac";
    repo.script(repo.outside("bin/python3"), python);
    let repo = with_own_tools(&repo);
    repo.write("pyproject.toml", "[project.optional-dependencies]\ndev = []\ntests = []")
        .write("requirements.txt", "")
        .commit("Start a package");
    repo.write("one.py", "1")
        .write("tests/conftest.py", "")
        .write("tests/test_one.py", "grep 1 one.py")
        .commit("Add one");
    repo.json(&["tasks", "mine", "--no-model"]);
    let settings = repo.read("tasks/add-one/task.toml");
    assert!(
        settings.contains("pytest -e '.[tests]' -r requirements.txt")
            && settings.contains("addopts= tests/test_one.py\""),
        "{settings}"
    );
}

#[test]
fn installs_nothing_for_a_given_test_without_dependencies_and_names_the_way_round_an_editor() {
    let repo = Repo::of_tasks("", "echo No.", "holdout = 0");
    repo.write("pyproject.toml", "[project]\nname = 'one'\ndependencies = []").commit("Start a package");
    repo.write("one.py", "1").write("tests/test_one.py", "grep 1 one.py").commit("Add one");
    let mine = ["tasks", "mine", "--test", "sh tests/test_one.py"];
    repo.harness(&mine).exits(2).says("refused twice").says("with --no-model");
    repo.json(&[&mine[..], &["--no-model"]].concat());
    assert!(!repo.read("tasks/add-one/task.toml").contains("setup"));

    repo.script(repo.outside("bin/python3"), "mkdir -p .venv/bin; cp $0 .venv/bin/python; true");
    repo.write("pyproject.toml", "[project]\ndependencies = ['six']").commit("Depend on six");
    repo.write("one.py", "2").write("tests/test_one.py", "grep 2 one.py").commit("Add two");
    let output = with_own_tools(&repo).harness(&[&mine[..], &["--no-model"]].concat());
    output.exits(0).says("setting up add-two: python3 -m venv .venv");
}

/// With the stand-ins in `bin/` beside the repo first on the path, so that nothing is downloaded.
fn with_own_tools(repo: &Repo) -> Repo {
    let path = repo.run("sh", &["-c", "echo $PATH"]).stdout;
    repo.with_env("PATH", &format!("{}:{}", repo.outside("bin").display(), path.trim()))
}

#[test]
fn stops_when_no_set_up_works() {
    let repo = Repo::of_tasks("", "", "holdout = 0");
    for number in 0..9 {
        repo.write("a.sh", number.to_string()).write("tests/a.sh", number.to_string()).commit("Go on");
    }
    repo.harness(&["tasks", "mine", "--test", "true", "--setup", "echo offline; false"])
        .exits(2)
        .says("offline")
        .says("--setup CMD");
}

/// A session of Claude Code in `folder`, at the present time.
fn log(repo: &Repo, name: &str, folder: &std::path::Path, correction: &str) {
    let now = jiff::Timestamp::now().to_string();
    let said =
        [("user", "Add a greeting"), ("assistant", "Added."), ("user", correction), ("assistant", "Sorry.")];
    let event = |(role, text)| {
        let message = json!({ "role": role, "content": [{ "type": "text", "text": text }] });
        format!(
            "{}\n",
            json!({ "type": role, "cwd": folder, "sessionId": name, "timestamp": now, "message": message })
        )
    };
    repo.write(repo.home().join(format!(".claude/projects/any/{name}.jsonl")), said.map(event).concat());
}

#[test]
fn a_correction_becomes_an_untracked_task_at_its_commit() {
    let repo = Repo::of_tasks("", "", "holdout = 0");
    repo.harness(&["analyze"]).exits(2).says("saved no session");
    let then = repo.write("a.txt", "then").commit("Then");
    log(&repo, "ours", &repo.dir, "No, greet in French.");
    log(&repo, "content", &repo.dir, "Thanks!");
    log(&repo, "elsewhere", &repo.outside("repo-2"), "No, greet in Latin.");
    repo.with_env("GIT_COMMITTER_DATE", "2099-01-01T00:00:00Z").write("a.txt", "now").commit("Now");

    let analysis = repo.json(&["analyze", "--no-model"]);
    assert_eq!(
        [&analysis["traces"], &analysis["causes"][0]["name"]],
        [&json!(2), &json!("corrected by the user")]
    );
    let mine = ["tasks", "mine", "--from", "logs", "--no-model"];
    let added = repo.json(&mine)["added"].take();
    assert_eq!(added.as_array().unwrap().len(), 1);
    let file = format!("tasks/{}/task.toml", added[0]["task"].as_str().unwrap());
    let settings = repo.read(&file);
    assert!(settings.contains(&then) && settings.contains("greet in French"), "{settings}");
    assert_eq!(repo.git(&["status", "--porcelain"]), "");
    assert_eq!(repo.json(&mine)["added"], json!([]));

    repo.write(file.replace("task.toml", "instruction.md"), "Greet the user.");
    // Editors will read the analysis, so it leaves out the session of a held-out task.
    repo.write(file, settings.replace("[metadata]", "[metadata]\nsplit = 'holdout'"));
    assert_eq!(repo.json(&["analyze", "--logs", "--no-model"])["causes"], json!([]));
}
