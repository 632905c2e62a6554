//! Data and replies as people bring them: from `init` to a figure, with no setting written by hand.

use serde_json::{Value, json};

use crate::support::{Mock, Repo, Response};

/// Runs `init` on twelve rows, against a model that gives row `n` the reply `replies[n % replies.len()]`.
/// Gives the config and the figures.
#[track_caller]
fn tried(prompt: &str, file: &str, data: impl AsRef<[u8]>, replies: &'static [&str]) -> (Value, Value) {
    let mock = Mock::start(move |request| {
        let row = (0..12).find(|&row| request.user().contains(&note(row))).unwrap();
        Response::text(replies[row % replies.len()])
    });
    let repo = Repo::new();
    repo.write("prompt.md", prompt).write(file, data).commit("Start");
    repo.harness(&["init", "--data", file, "--model", "openai/mock", "--base-url", &mock.url()]).exits(0);
    let figures = repo.json(&["probe", "--split", "all"]);
    assert_eq!(figures["rows"], 12, "{file}");
    for field in figures["fields"].as_object().into_iter().flat_map(|fields| fields.keys()) {
        repo.harness(&["probe"]).says(&format!("\n{field} "));
    }
    (toml::from_str(&repo.read(".harness.toml")).unwrap(), figures)
}

fn note(row: usize) -> String {
    format!(
        "The note marked {}",
        [
            "alpha", "bravo", "delta", "echo", "golf", "hotel", "india", "kilo", "lima", "mike", "oscar",
            "papa"
        ][row]
    )
}

fn lines(head: &str, line: impl Fn(String, usize) -> String) -> String {
    (0..12).fold(head.into(), |all, row| all + &line(note(row), row) + "\n")
}

fn labelled(name: &str, labels: Value) -> String {
    let labels = labels.as_array().unwrap();
    lines("", |text, row| json!({ "text": text, name: labels[row % labels.len()] }).to_string())
}

#[test]
fn files_are_read_as_they_come() {
    let kind = |row: usize| ["spam", "ham"][row % 2];
    let pairs: Vec<_> = (0..12).map(|row| (note(row), kind(row))).collect();
    let task = |(text, kind): &(String, &str)| {
        let result = json!([{ "from_name": "kind", "type": "choices", "value": { "choices": [kind] } }]);
        json!({ "data": { "body": text }, "annotations": [{ "result": result }], "created_at": "2024" })
    };
    for (file, data) in [
        ("messages", lines("", |text, row| format!("{}\t{text}", kind(row)))),
        ("d.csv", lines("text,spam\n", |text, row| format!("{text},{}", kind(row)))),
        ("d.json", json!({ "train": pairs[..8], "test": pairs[8..] }).to_string()),
        ("d.yaml", lines("cases:\n", |text, row| format!("  - text: {text}\n    label: {}", kind(row)))),
        ("studio.json", Value::from_iter(pairs.iter().map(task)).to_string()),
        (
            "doccano.jsonl",
            lines("", |text, row| {
                json!({ "id": row, "text": text, "label": [kind(row)], "Comments": [] }).to_string()
            }),
        ),
        (
            "smith.jsonl",
            lines("", |text, row| {
                json!({ "inputs": { "q": text }, "outputs": { "a": kind(row) }, "metadata": {} }).to_string()
            }),
        ),
    ] {
        let (config, figures) = tried("Sort.", file, data, &["spam", "ham"]);
        assert_eq!(
            [&figures["metrics"]["accuracy"], &figures["repaired"]],
            [&json!(1.0), &json!(0)],
            "{file}: {config}"
        );
    }
}

#[test]
fn what_is_ambiguous_is_asked() {
    let repo = Repo::new();
    let init = |file, flags: &[&str]| repo.harness(&[&["init", "--force", "--data", file], flags].concat());
    repo.write("prompt.md", "Answer.").write("d.csv", lines("", |text, row| format!("{text}?,city {row}")));
    init("d.csv", &[]).exits(2).says("--header no");
    init("d.csv", &["--header", "no"]).exits(0).says("12 cases");
    repo.write(
        "d.csv",
        format!("There is a fire in the kitchen.,urgent\n{}", ",urgent\n,routine\n".repeat(6)),
    );
    init("d.csv", &[]).exits(2).says("the input is empty in every row but d.csv:1");
    repo.write(
        "d.jsonl",
        lines("", |text, row| {
            json!({ "text": text, "label": [format!("a{row}"), format!("b{row}")] }).to_string()
        }),
    );
    init("d.jsonl", &[]).exits(2).says("--lists");
    init("d.jsonl", &["--lists", "any"]).exits(0).says("any");
}

#[test]
fn init_writes_down_what_a_list_means() {
    let cells = |cells: &'static [&str]| {
        lines("text,label\n", |text, row| format!("{text},\"{}\"", cells[row % cells.len()]))
    };
    let table: [(&str, String, &[&str], Value); 7] = [
        ("d.csv", cells(&["bug, ui", "ui", ""]), &["ui; bug", "ui", "none"], json!("set")),
        ("d.csv", cells(&["Food, drink", "Travel"]), &["food, drink", "travel"], Value::Null),
        (
            "d.csv",
            lines("text,a,b,c\n", |text, row| format!("{text},{},1,0", row % 2)),
            &["b", "b, a"],
            json!("set"),
        ),
        (
            "d.jsonl",
            labelled("label", json!([["bug", "ui"], [], ["ui"]])),
            &[r#"["ui", "bug"]"#, "[]", "ui"],
            json!("set"),
        ),
        (
            "d.jsonl",
            labelled("label", json!([["a", "a", "b"], ["b", "a"]])),
            &["a\na\nb", "b\na"],
            Value::Null,
        ),
        (
            "d.jsonl",
            labelled("answers", json!([{ "text": ["NYC", "New York"], "answer_start": [1, 1] }])),
            &["NYC", "new york"],
            json!("any"),
        ),
        (
            "d.jsonl",
            labelled("label", json!([[{ "n": 1 }, { "n": 2 }], []])),
            &[r#"[{"n": 2}, {"n": 1}]"#, "[]"],
            json!("set"),
        ),
    ];
    for (file, data, replies, lists) in table {
        let (config, figures) = tried("Answer.", file, &data, replies);
        assert_eq!(
            (&config["score"]["lists"], &figures["metrics"]["accuracy"]),
            (&lists, &json!(1.0)),
            "{data}"
        );
    }
}

#[test]
fn an_extractors_fields_each_get_a_figure() {
    let prompt = r#"Reply as {"invoice": {"vendor": "...", "total": 0.0}, "reason": "..."}"#;
    let replies = &[
        r#"{"invoice": {"total": 12.5, "vendor": "Acme"}}"#,
        r#"{"invoice": {"total": 1, "vendor": "ACME"}}"#,
    ];
    for (file, data) in [
        ("d.jsonl", labelled("bill", json!([{ "vendor": "Acme", "total": 12.5 }]))),
        ("d.csv", lines("text,vendor,total\n", |text, _| format!("{text},Acme,12.50"))),
    ] {
        let (config, figures) = tried(prompt, file, data, replies);
        assert_eq!([&config["score"]["answer"], &config["score"]["metric"]], ["$.invoice", "mean"]);
        assert_eq!(figures["fields"], json!({ "total": 0.5, "vendor": 1.0 }));
        assert_eq!(figures["metrics"], json!({ "accuracy": 0.5, "mean": 0.75 }));
    }
}

#[test]
fn a_marker_that_the_prompt_asks_for_is_no_repair() {
    let table: [(&str, &[&str]); 3] = [
        ("Think, then end with a line ANSWER: X", &["ANSWER: 3\nWait.\nANSWER: 7"]),
        (r"Put the result in \boxed{}.", &[r"2 + 5, so \boxed{7}."]),
        (r#"Finish with "the answer is (X)"."#, &["Add them. The answer is (7)."]),
    ];
    for (prompt, replies) in table {
        let (_, figures) = tried(prompt, "d.jsonl", labelled("label", json!([7])), replies);
        assert_eq!(
            [&figures["metrics"]["accuracy"], &figures["repaired"]],
            [&json!(1.0), &json!(0)],
            "{prompt}"
        );
    }
}

#[test]
fn a_tagger_goes_from_init_to_an_adoption() {
    // The model gives the tags whose words the prompt names.
    let mock = Mock::start(|request| {
        let rules = request.system();
        let rules = rules.lines().filter_map(|line| line.strip_prefix("- ")?.split_once(": "));
        let tags: Vec<_> =
            rules.filter(|(_, word)| request.user().contains(word)).map(|(tag, _)| tag).collect();
        Response::text(json!({ "tags": tags }).to_string())
    });
    let kinds = [
        ("a crash", "bug"),
        ("a crash of a button", "ui, bug"),
        ("the manual", "docs"),
        ("nothing much", ""),
    ];
    let row = |number: usize| {
        format!("Report {} is about {},\"{}\"\n", 1000 + number, kinds[number % 4].0, kinds[number % 4].1)
    };
    let repo = Repo::new();
    repo.write("prompt.md", "Tag the report. Reply as {\"tags\": [\"...\"]}\n\n- bug: crash\n");
    repo.write("reports.csv", (0..400).map(row).fold("report,tags\n".to_owned(), |all, row| all + &row));
    repo.harness(&["init", "--data", "reports.csv", "--model", "openai/mock", "--base-url", &mock.url()])
        .exits(0);
    let edit = "[ $HARNESS_ROLE = dom ] && grep -q 'missing: docs' && ! grep -q manual prompt.md && printf -- '- ui: button\\n- docs: manual\\n' >> prompt.md; echo 'Two tags had no rule.'";
    let editor = repo.script(repo.outside("editor.sh"), edit);
    repo.write(
        ".harness.toml",
        format!("{}\n[editor]\ncommand = [{editor:?}]\n", repo.read(".harness.toml")),
    )
    .commit("Start");
    assert_eq!(repo.json(&["probe", "--split", "all"])["metrics"]["f1"], 2.0 / 3.0);
    assert_eq!(repo.json(&["run"])["verdict"], "adopted");
    assert_eq!(repo.json(&["probe", "--split", "all"])["metrics"]["f1"], 1.0);
}
