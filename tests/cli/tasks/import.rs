//! `tasks import`

use serde_json::{Value, json};

use crate::support::Repo;

fn repo() -> Repo {
    Repo::of_tasks("echo done", "", "holdout = 0")
}

fn metadata(repo: &Repo, task: &str) -> Value {
    toml::from_str::<Value>(&repo.read(format!("tasks/{task}/task.toml"))).unwrap()["metadata"].take()
}

#[test]
fn a_skills_evals_and_trigger_sets() {
    let repo = repo();
    let evals = json!({ "skill_name": "pdf", "evals": [
        { "id": 1, "prompt": "Merge them.", "files": ["evals/files/a.pdf"], "expectations": ["One file", "Two pages"] },
        { "id": "b", "prompt": "Split it.", "assertions": [{ "name": "n", "text": "Two files" }], "files": null },
        { "id": 3, "prompt": "Read it.", "expected_output": "A summary", "expectations": [] },
    ] });
    repo.write("skills/pdf/SKILL.md", "").write("skills/pdf/evals/files/a.pdf", "A");
    repo.write("skills/pdf/evals/evals.json", format!("\u{FEFF}{evals:#}").replace('\n', "\r\n"));
    repo.write("skills/pdf/evals/when.json", r#"[{"query": "Draw a map", "should_trigger": false}]"#);
    repo.write("skills/pdf/data.json", "[1]");
    let added = repo.json(&["tasks", "import", "skills"])["added"].take();
    assert_eq!(added.as_array().unwrap()[..3], ["pdf/eval-1", "pdf/eval-b", "pdf/eval-3"]);
    assert_eq!(repo.read("tasks/pdf/eval-1/workspace/evals/files/a.pdf"), "A");
    let first = |task| metadata(&repo, task)["judge"]["criteria"][0]["text"].take();
    assert_eq!(
        ["pdf/eval-1", "pdf/eval-b", "pdf/eval-3"].map(first),
        ["One file", "Two files", "The result is this: A summary"]
    );
    assert_eq!(
        metadata(&repo, added[3].as_str().unwrap())["skill"],
        json!({ "name": "pdf", "loads": false, "within": 1 })
    );

    repo.write("tasks/pdf/eval-1/instruction.md", "Reworded.");
    assert_eq!(repo.json(&["tasks", "import", "."]), json!({ "added": [], "kept": added }));
    assert_eq!(repo.read("tasks/pdf/eval-1/instruction.md"), "Reworded.");
}

#[test]
fn the_benchmarks_keep_their_scoring_and_hide_their_answers() {
    let repo = repo();
    let job = repo.at("../sets/dataset/main/clerk/task1");
    job.write("task_folder/TASK_INSTRUCTIONS.txt", "Add it up.")
        .write("task_folder/in.csv", "1")
        .write("task_card.md", "42");
    let rubrics = json!([{ "rubric": "Totals", "weight": 5, "criterion": ["Sum is 42", "In euros"] }, { "rubric": "Tone", "criterion": "Polite" }]);
    job.write("RUBRICS.json", json!({ "evaluation_rubrics": rubrics }).to_string());
    let criterion = json!({ "id": "C-001", "title": "Rent", "match_criteria": "PASS if 900.", "deliverables": ["memo.docx"] });
    let task = json!({ "title": "Memo", "instructions": "", "docs_dir": "../../dms", "deliverables": { "memo.docx": "" }, "criteria": [criterion] });
    let lab = repo.at("../sets/tasks/land");
    lab.write("dms/lease.txt", "900")
        .write("lease/one/task.json", task.to_string())
        .write("lease/one/instructions.md", "Review it.");

    assert_eq!(repo.json(&["tasks", "import", "../sets"])["added"], json!(["clerk/task1", "land/lease/one"]));
    let criteria = json!([
        { "text": "Totals\nAll of these must hold:\n- Sum is 42\n- In euros", "weight": 5.0 },
        { "text": "Tone\nAll of these must hold:\n- Polite", "weight": 0.0 },
    ]);
    let judge = metadata(&repo, "clerk/task1")["judge"].take();
    assert_eq!(
        [&judge["criteria"], &judge["all"], &judge["trajectory"]],
        [&criteria, &json!(false), &json!(false)]
    );
    let judge = metadata(&repo, "land/lease/one")["judge"].take();
    assert_eq!([&judge["criteria"][0]["files"], &judge["all"]], [&json!(["memo.docx"]), &json!(true)]);
    assert!(repo.read("tasks/land/lease/one/instruction.md").ends_with("output/: memo.docx.\n"));
    let inputs = repo.git(&["ls-files", "--others", "*/workspace/*"]);
    let inputs: Vec<_> = inputs.lines().map(|path| path.split_once("workspace/").unwrap().1).collect();
    assert_eq!(inputs, ["TASK_INSTRUCTIONS.txt", "in.csv", "documents/lease.txt"]);
}

#[test]
fn a_bad_set_is_named_and_nothing_is_written() {
    let repo = repo();
    repo.write("skill/SKILL.md", "");
    let good = json!({ "id": 1, "prompt": "Go.", "expectations": ["Gone"] });
    for (eval, problem) in [
        (json!({ "id": 2, "expectations": ["A"] }), "missing field `prompt`"),
        (json!({ "id": 2, "prompt": "Go." }), "criteria are missing"),
        (
            json!({ "id": 2, "prompt": "Go.", "expectations": ["A"], "files": ["../prompt.md"] }),
            "which is not in",
        ),
        (good.clone(), "has a task of that name too"),
    ] {
        repo.write("skill/evals/evals.json", json!({ "evals": [good, eval] }).to_string());
        repo.harness(&["tasks", "import", "skill"]).exits(2).says(problem);
    }
    repo.write("set.json", r#"[{"query": "A", "should_trigger": true}]"#);
    repo.harness(&["tasks", "import", "set.json"]).exits(2).says("--skill NAME");
    assert!(!repo.dir.join("tasks").exists());
    repo.write("harbor/a/instruction.md", "Go.")
        .harness(&["tasks", "import", "harbor"])
        .exits(2)
        .says("[data] tasks");
}

#[test]
fn a_stub_verifier_never_scores() {
    let repo = repo();
    repo.task("a", "#!/bin/sh\necho 'Use the composite verifier.' >&2\nexit 64");
    repo.harness(&["probe"]).exits(2).says("its test.sh is a stub");
    repo.write("dataset.toml", "[verifier]\nengine = 'composite'");
    repo.harness(&["probe"]).exits(2).says("graded by workbuddy_bench.judge:CompositeVerifier");
}
