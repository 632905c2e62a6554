//! `init`: what it infers, and what it leaves alone.

use serde_json::{Value, json};

use crate::support::{Labelling, Repo};

const MODEL: [&str; 2] = ["--model", "ollama/m"];

fn config(repo: &Repo) -> Value {
    toml::from_str(&repo.read(".harness.toml")).unwrap()
}

fn inferred(prompt: &str, file: &str, rows: &str, flags: &[&str]) -> Value {
    let repo = Repo::new();
    repo.write("prompt.md", prompt).write(file, rows);
    repo.harness(&[&["init", "--data", file], &MODEL[..], flags].concat()).exits(0);
    repo.harness(&["check", "--no-call"]).exits(0);
    config(&repo)
}

fn lines(count: usize, line: impl Fn(usize) -> String) -> String {
    (0..count).map(|number| line(number) + "\n").collect()
}

#[test]
fn it_says_what_it_inferred_and_changes_nothing_else() {
    let repo = Repo::new();
    let prompt = "\u{FEFF}Triage.\r\n\r\n## Examples\r\n\r\n{\"why\": \"...\", \"verdict\": \"urgent\" | \"routine\"}\r\n";
    let row = |n| format!("{n},Report {n},{},since {n}", if n % 10 == 0 { "urgent" } else { "routine" });
    repo.write("p.md", prompt)
        .write("d.csv", format!("id,report,gold,note\n{}", lines(50, row)))
        .commit("Start");
    let init = [&["init", "--prompt", "./p.md", "--data", "d.csv"], &MODEL[..]].concat();
    insta::assert_snapshot!(repo.harness(&init).exits(0).stdout);
    assert_eq!(repo.git(&["status", "--porcelain"]), "?? .harness.toml");

    repo.write(".harness.toml", "# mine");
    repo.harness(&init).exits(2).says("--force");
    repo.harness(&[&init[..], &["--force", "--positive", "grave"]].concat()).exits(2).says("routine, urgent");
    assert_eq!(repo.read(".harness.toml"), "# mine");
}

#[test]
fn it_finds_nested_labels_worked_solutions_and_conversations() {
    let items = lines(6, |n| {
        json!({ "context": format!("c{n}"), "items": [{ "t": "a", "label": n % 2 }, { "t": "b", "label": 0 }] }).to_string()
    });
    let found = inferred("Reply [{\"id\": 1, \"label\": 0}, ...]", "d.jsonl", &items, &[]);
    assert_eq!(
        [&found["data"]["label"], &found["score"]["answer"], &found["score"]["positive"]],
        ["items[*].label", "$[*].label", "1"]
    );

    let sums = lines(6, |n| {
        json!({ "question": format!("{n} + 1?"), "answer": format!("Add one.\n#### {}", n + 1) }).to_string()
    });
    let found = inferred("End with #### and the number.", "d.jsonl", &sums, &[]);
    assert_eq!([&found["data"]["label_pattern"], &found["score"]["pattern"]], ["#### (.+)"; 2]);

    let chats = lines(6, |n| {
        json!({ "messages": [{ "role": "user", "content": format!("q{n}") }, { "role": "assistant", "content": "a" }] }).to_string()
    });
    let found = inferred("Put it in <answer></answer>.", "d.jsonl", &chats, &[]);
    assert_eq!(
        [&found["data"]["label"], &found["score"]["pattern"]],
        ["messages[-1].content", "(?s)<answer>(.*?)</answer>"]
    );
}

#[test]
fn a_column_that_gives_the_label_away_is_not_sent() {
    let row = |n: usize| {
        format!(
            "Title {n},Body {n},{},{},{}",
            ["desk A", "desk B"][n % 2],
            ["x", "y"][n % 2],
            ["train", "test", "train"][n % 3]
        )
    };
    let found =
        inferred("Sort.", "d.csv", &format!("Head line,body,queue,label,split\n{}", lines(12, row)), &[]);
    assert_eq!(found["data"]["input"], "Head line: {{ Head_line }}\nbody: {{ body }}");
    assert_eq!([&found["data"]["holdout_column"], &found["score"]["metric"]], ["split", "accuracy"]);
}

#[test]
fn flags_override_and_doubt_is_a_question() {
    let rows = format!("a,b,c\n{}", lines(12, |n| format!("t{n},{},{}", n % 2, n % 3)));
    let found = inferred(
        "Sort.",
        "d.csv",
        &rows,
        &["--input", "a", "--label", "c", "--positive", "1", "--positive", "2"],
    );
    assert_eq!(found["score"], json!({ "positive": ["1", "2"], "metric": "f1" }));

    let repo = Repo::new();
    repo.write("prompt.md", "Sort.").write("d.csv", rows);
    repo.harness(&["init", "--data", "d.csv"]).exits(2).says("--label COLUMN");
    repo.harness(&["init", "--data", "d.csv", "--model", "gpt"]).exits(2).says("PROVIDER/NAME");
    repo.harness(&["init", "--data", "d.csv", "--prompt", "none.md"]).exits(2).says("no file none.md");
}

#[test]
fn an_agents_files_are_recognised_where_they_are() {
    let skill = "---\nname: a\ndescription: b\n---\n";
    for (files, flags, agent, prompt, skills) in [
        (
            &["CLAUDE.md", ".claude/skills/a/SKILL.md"][..],
            &[][..],
            "claude",
            "CLAUDE.md",
            json!([".claude/skills"]),
        ),
        (&["AGENTS.md"], &[], "codex", "AGENTS.md", json!([".agents/skills"])),
        (
            &["AGENTS.md", ".opencode/agents/a.md", ".agents/skills/a/SKILL.md"],
            &[],
            "opencode",
            "AGENTS.md",
            json!([".opencode/skills", ".agents/skills"]),
        ),
        (&["AGENTS.md"], &["--agent", "claude"], "claude", "AGENTS.md", json!([".claude/skills"])),
    ] {
        let repo = Repo::new();
        files.iter().fold(&repo, |repo, path| repo.write(path, skill)).commit("Start");
        repo.harness(&[&["init"], flags].concat()).exits(0).says("tasks mine");
        let found = config(&repo);
        assert_eq!(
            [&found["executor"]["agent"], &found["harness"]["prompt"][0], &found["data"]["tasks"]],
            [agent, prompt, "tasks/"]
        );
        assert_eq!(found["harness"]["skills"], skills);
        assert_eq!(repo.git(&["status", "--porcelain"]), "?? .harness.toml");
    }
    let repo = Repo::new();
    repo.harness(&["init"]).exits(2).says("--agent");
    repo.write("AGENTS.md", "Be brief.")
        .write("tasks/build.py", "")
        .run("ln", &["-s", "AGENTS.md", "CLAUDE.md"])
        .exits(0);
    repo.harness(&["init"]).exits(0).says(r#"prompt = ["AGENTS.md"]"#).says("harness-tasks/");
}

#[test]
fn its_config_is_enough_for_a_probe() {
    let project = Labelling::new();
    let url = project.mock.url();
    project
        .harness(&["init", "--force", "--data", "labels.csv", "--model", "openai/m", "--base-url", &url])
        .exits(0);
    let probe = project.json(&["probe", "--split", "all"]);
    assert_eq!((&probe["unparsed"], probe["metrics"]["accuracy"].as_f64()), (&json!(0), Some(80.0 / 120.0)));
}
