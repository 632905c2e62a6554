//! `label`: from production logs to reviewed labels.

use std::{
    fs::File,
    io::{Read, Write},
    os::fd::FromRawFd,
    process::{Child, Stdio},
};

use serde_json::{Value, json};

use crate::support::{Labelling, Mock, PROMPT, Repo, Request, Response};

/// The drafter takes smoke for routine, unless it has been shown a correction; the rest it gets right.
fn answer(request: &Request) -> Response {
    if !request.system().starts_with("You label cases") {
        return Labelling::answer(request);
    }
    let text = request.user();
    let is_urgent = text.contains("fire") || text.contains("flood");
    let label = if is_urgent { "urgent" } else { "routine" };
    Response::text(
        json!({ "reason": "It may be steam.", "label": label, "sure": !text.contains("smoke") }).to_string(),
    )
}

/// Production finds only fires.
fn logged(text: &str) -> String {
    json!({ "label": if text.contains("fire") { "urgent" } else { "routine" }, "reason": "LOGGED" })
        .to_string()
}

fn messages(text: &str) -> Value {
    json!([{ "role": "system", "content": PROMPT }, { "role": "user", "content": text }])
}

fn langsmith(texts: impl IntoIterator<Item = String>) -> String {
    let run = |text: String| {
        let outputs =
            json!({ "choices": [{ "message": { "role": "assistant", "content": logged(&text) } }] });
        format!(
            "{}\n",
            json!({ "id": text, "run_type": "llm", "inputs": { "messages": messages(&text) }, "outputs": outputs })
        )
    };
    texts.into_iter().map(run).collect()
}

fn texts(count: usize) -> Vec<String> {
    Labelling::rows(count).into_iter().map(|(text, _)| text).collect()
}

/// A project with no data yet, whose config `init` wrote from these logs.
fn started(file: &str, logs: &str, flags: &[&str]) -> Labelling {
    let project = Labelling::with(Repo::new(), answer);
    project.git(&["rm", "-q", "labels.csv", ".harness.toml"]);
    project.write(file, logs);
    let (data, url) = (file.split('/').next().unwrap(), project.mock.url());
    let init = ["init", "--data", data, "--model", "openai/mock", "--base-url", &url];
    project.harness(&[&init[..], flags].concat()).exits(0).says("git harness label");
    project
}

fn rows(project: &Repo) -> Vec<Value> {
    project.read("labels.jsonl").lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// `git harness label` on a pseudo-terminal.
struct Terminal {
    master: File,
    child: Child,
}

impl Terminal {
    fn open(repo: &Repo, flags: &[&str]) -> Self {
        let (mut master, mut slave) = (0, 0);
        // SAFETY: openpty fills both descriptors, which are then ours alone.
        let (master, slave) = unsafe {
            assert_eq!(
                libc::openpty(
                    &mut master,
                    &mut slave,
                    std::ptr::null_mut(),
                    std::ptr::null_mut(),
                    std::ptr::null_mut()
                ),
                0
            );
            (File::from_raw_fd(master).try_clone().unwrap(), File::from_raw_fd(slave).try_clone().unwrap())
        };
        let mut command = repo.command(crate::support::BINARY);
        command
            .arg("label")
            .args(flags)
            .stdin(slave.try_clone().unwrap())
            .stderr(slave)
            .stdout(Stdio::piped());
        Self { master, child: command.spawn().unwrap() }
    }

    /// What is shown up to the next question.
    fn screen(&mut self) -> String {
        let mut shown = Vec::new();
        while !shown.ends_with(b"quits > ") && !shown.ends_with(b"right label: ") {
            let mut byte = [0];
            assert!(self.master.read_exact(&mut byte).is_ok(), "{}", String::from_utf8_lossy(&shown));
            shown.extend(byte);
        }
        String::from_utf8_lossy(&shown).into()
    }

    fn press(&mut self, keys: &str) -> String {
        self.master.write_all(keys.as_bytes()).unwrap();
        self.screen()
    }

    fn end(mut self, keys: &str) -> String {
        self.master.write_all(keys.as_bytes()).unwrap();
        String::from_utf8(self.child.wait_with_output().unwrap().stdout).unwrap()
    }
}

#[test]
fn logs_go_through_drafts_and_a_review_to_an_adoption() {
    let project = started("logs.jsonl", &langsmith([texts(600), texts(60)].concat()), &[]);
    let added = project.json(&["label", "logs.jsonl", "--sample", "150"]);
    assert_eq!(
        [&added["calls"], &added["new_inputs"], &added["added"], &added["held_out"]],
        [660, 600, 150, 60]
    );
    assert!(project.mock.requests().iter().all(|request| !format!("{request:?}").contains("LOGGED")));

    // Production disagrees about floods, and the drafter was unsure of smoke.
    let doubtful = rows(&project)
        .iter()
        .filter(|row| ["flood", "smoke"].iter().any(|word| row["input"].to_string().contains(word)))
        .count();
    let mut terminal = Terminal::open(&project, &[]);
    let mut screen = terminal.screen();
    let before = project.read("labels.jsonl");
    terminal.press("x");
    assert_ne!(project.read("labels.jsonl"), before);
    assert!(terminal.press("u").contains("1 of 150"));
    assert_eq!(project.read("labels.jsonl"), before);
    for _ in 0..doubtful {
        assert!(screen.contains("flood") || screen.contains("smoke"), "{screen}");
        screen = terminal.press(if screen.contains("smoke") { "1" } else { "\n" });
    }
    // SAFETY: the process is our own child.
    unsafe { libc::kill(terminal.child.id() as i32, libc::SIGINT) };
    assert_eq!(terminal.child.wait().unwrap().code(), Some(3));
    let reviewed: Vec<Value> =
        rows(&project).into_iter().filter(|row| row["labelled_by"] == "person").collect();
    assert!(reviewed.len() == doubtful && reviewed.iter().all(|row| row["label"] == "urgent"));

    let agreed = reviewed.iter().filter(|row| row["model_label"] == "urgent").count();
    project.set("editor", "command", &format!("['sh', {:?}]", project.outside("editor.sh"))).commit("Label");
    let caveat = format!(
        "of these cases are model-labelled; in the whole data set, a person agreed with {agreed} of {doubtful} drafts"
    );
    project.harness(&["run"]).exits(0).says("Adopted").says(&caveat);
    assert!(project.git(&["log", "-1", "--format=%B"]).replace('\n', " ").contains(&caveat));
    project.harness(&["report"]).exits(0).says("model-labelled");
}

#[test]
fn each_kind_of_export_gives_the_conversation_the_reply_and_the_feedback() {
    let turns = json!([{ "role": "user", "content": "Hello" }, { "role": "assistant", "content": "Yes?" }, { "role": "user", "content": "A fire" }]);
    let with_system = |system: &str| {
        Value::from(
            [vec![json!({ "role": "system", "content": system })], turns.as_array().unwrap().clone()]
                .concat(),
        )
    };
    let (ours, reply) = (with_system(PROMPT), json!({ "role": "assistant", "content": "routine" }));
    let parts = |messages: &Value| -> Value {
        let message = |message: &Value| json!({ "role": message["role"], "parts": [{ "type": "text", "content": message["content"] }] });
        messages.as_array().unwrap().iter().map(message).collect()
    };
    let attribute = |key: &str, value: String| json!({ "key": key, "value": { "stringValue": value } });
    let span = json!({
        "traceId": "t",
        "attributes": [attribute("gen_ai.input.messages", parts(&turns).to_string()), attribute("gen_ai.output.messages", parts(&json!([reply])).to_string())],
        "events": [{ "attributes": [attribute("gen_ai.evaluation.name", "thumbs".into()), attribute("gen_ai.evaluation.score.label", "down".into())] }],
    });
    let generation = json!({ "generations": [[{ "text": "routine" }]] });
    for (lines, has_feedback) in [
        (
            vec![
                json!({ "id": "t", "trace_id": "t", "run_type": "chain", "inputs": { "q": "x" }, "feedback_stats": { "thumbs": { "avg": 0 } } }),
                json!({ "trace_id": "t", "parent_run_id": "t", "run_type": "llm", "inputs": { "messages": [ours] }, "outputs": generation }),
                json!({ "trace_id": "t", "parent_run_id": "t", "run_type": "llm", "inputs": { "messages": [{ "role": "system", "content": "Translate into French." }, { "role": "user", "content": "Hi" }] } }),
            ],
            true,
        ),
        (
            vec![
                json!({ "trace_id": "t", "type": "GENERATION", "input": ours.to_string(), "output": reply.to_string() }),
                json!({ "trace_id": "t", "name": "thumbs", "value": 0, "source": "API" }),
            ],
            true,
        ),
        (vec![json!({ "resourceSpans": [{ "scopeSpans": [{ "spans": [span] }] }] })], true),
        (
            vec![
                json!({ "custom_id": "c", "response": { "status_code": 200, "body": { "choices": [{ "message": reply }] } } }),
                json!({ "custom_id": "c", "body": { "model": "m", "messages": ours } }),
            ],
            false,
        ),
        (vec![json!({ "timestamp": 1, "messages": turns, "response": "routine", "feedback": "down" })], true),
    ] {
        let logs: String = lines.iter().map(|line| format!("{line}\n")).collect();
        let project = started("export/calls.jsonl", &logs, &[]);
        project.harness(&["label", "export"]).exits(0);
        let [row] = &rows(&project)[..] else { panic!("{logs}") };
        assert_eq!(
            [&row["input"], &row["label"], &row["logged_reply"]],
            [&turns, &json!("urgent"), &json!("routine")],
            "{logs}"
        );
        assert_eq!(row["logged_feedback"].to_string().contains("disliked"), has_feedback, "{logs}");
    }
}

#[test]
fn new_logs_join_a_file_of_ones_own_and_move_no_case() {
    let project = Labelling::with(Repo::new(), answer);
    project.set("editor", "command", "").write("labels.csv", Labelling::csv(30).replace('\n', "\r\n"));
    let held_out = || project.json(&["check", "--no-call"])["data"]["holdout"].as_u64().unwrap();
    let before = held_out();
    project.write("logs.jsonl", langsmith(texts(50)));
    let added = project.set("data", "share_text", "true").json(&["label", "logs.jsonl"]);
    assert_eq!((&added["added"], held_out()), (&json!(20), before + added["held_out"].as_u64().unwrap()));
    let (header, rows) =
        project.read("labels.csv").split_once("\r\n").map(|(a, b)| (a.to_owned(), b.to_owned())).unwrap();
    assert!(header.starts_with("text,label,labelled_by,model_label"), "{header}");
    assert!(rows.starts_with(&Labelling::csv(30)["text,label\n".len()..].replace('\n', "\r\n")));
    let again = project.json(&["label", "logs.jsonl"]);
    assert_eq!([&again["added"], &again["waiting"], &again["drafts"]["model_labelled"]], [0, 20, 20]);
}

#[test]
fn a_draft_in_the_prompts_own_form_gives_its_answer_or_no_label() {
    let project = Labelling::with(Repo::new(), |request| {
        Response::text(match request.user().as_str() {
            "bare" => r#"{"queue":"refund"}"#,
            "fenced" => "```json\n{\"queue\":\"refund\"}\n```",
            "nested" => r#"{"reason": "So.", "label": {"queue": "refund"}, "sure": true}"#,
            "cut" => r#"{"queue":"#,
            _ => r#"{"team":"refund"}"#,
        })
    });
    project.set("editor", "command", "").set("data", "path", "'labels.jsonl'").set("score", "positive", "");
    project.set("score", "metric", "").set("score", "answer", "'$.queue'");
    project.harness(&[]).exits(0).says("Next: `git harness label LOGS`");
    project.harness(&["check"]).exits(2).says("`git harness label LOGS`");
    let label = |texts: &[&str]| {
        let logs = langsmith(texts.iter().map(|text| text.to_string()));
        project.write("logs.jsonl", logs).harness(&["label", "logs.jsonl"])
    };
    label(&["other", "cut"]).exits(2).says("none of the editor's drafts holds a label");
    label(&["bare", "fenced", "nested", "other", "cut"]).exits(0).says("2 calls that got no draft");
    assert_eq!(rows(&project).iter().map(|row| &row["label"]).collect::<Vec<_>>(), ["refund"; 3]);
}

#[test]
fn a_sheet_is_read_back_whole_or_not_at_all() {
    let project = started("logs.jsonl", &langsmith([texts(11), vec!["=cmd() fire".into()]].concat()), &[]);
    project.harness(&["label", "logs.jsonl", "--sheet", "review.csv"]).exits(0).says("--read review.csv");
    project.harness(&["label", "--sheet", "review.csv"]).exits(2).says("already");
    let (sheet, before) = (project.read("review.csv"), project.read("labels.jsonl"));
    assert!(sheet.contains("\"'=cmd()"));
    let decided = |smoke: &str| {
        let sheet = sheet
            .replace("smoke today\",\"routine\",\"\"", &format!("smoke today\",\"routine\",\"{smoke}\""));
        sheet
            .replace("flood today\",\"urgent\",\"\"", "flood today\",\"urgent\",\"OK\"")
            .replace("\",\"", "\";\"")
    };
    project
        .write("review.csv", decided("urgnt"))
        .harness(&["label", "--read", "review.csv"])
        .exits(2)
        .says("2 rows of review.csv cannot be read, so nothing was saved")
        .says(": \"urgnt\" is none of the labels")
        .says("routine, urgent");
    assert_eq!(project.read("labels.jsonl"), before);
    let read = project.write("review.csv", decided("Urgent")).json(&["label", "--read", "review.csv"]);
    assert_eq!([&read["agreed"], &read["corrected"], &read["waiting"]], [2, 2, 8]);
}

#[test]
fn a_suspect_is_corrected_in_its_own_cell_and_an_audit_names_no_version() {
    let rows: Vec<_> = Labelling::rows(24)
        .into_iter()
        .filter(|(text, _)| !text.contains("flood") && !text.contains("smoke"))
        .collect();
    let wrong = |label: &str| if label == "urgent" { "routine" } else { "urgent" };
    type Row = fn(&str, &str) -> String;
    let files: [(&str, Row, &str, &str); 3] = [
        (
            "a.csv",
            |text, label| format!("\"{text}\n\";{label};  x\r\n"),
            "\u{FEFF}Export\r\nText;Label;z\r\n",
            "",
        ),
        (
            "a.jsonl",
            |text, label| format!("{{ \"label\" :[\"{label}\"], \"text\": \"{text}\", \"n\": 1.50 }}\n\n"),
            "",
            "",
        ),
        (
            "a.json",
            |text, label| format!("\n  {{\"text\": \"{text}\", \"label\": \"{label}\"}},"),
            "{\"rows\": [",
            "{\"text\": \"a fire\", \"label\": \"urgent\"}]}",
        ),
    ];
    for (name, row, head, tail) in files {
        let project = Labelling::new();
        let file = |label: &dyn Fn(&'static str) -> &'static str| {
            format!(
                "{head}{}{tail}",
                rows.iter().map(|(text, right)| row(text, label(right))).collect::<String>()
            )
        };
        project.write(name, file(&|label| wrong(label)));
        project.set("data", "path", &format!("{name:?}")).set("data", "holdout", "0").commit("Mislabel");
        project.harness(&["probe"]).exits(0);
        let mut terminal = Terminal::open(&project, &["--suspects"]);
        assert!(terminal.screen().contains("1 version answered"));
        for _ in 1..rows.len() {
            terminal.press("1");
        }
        assert!(terminal.end("1").contains("16 changed"));
        assert_eq!(project.read(name), file(&|label| label));
    }
    let project = Labelling::new();
    project.harness(&["probe", "--split", "all"]).exits(0);
    let mut terminal = Terminal::open(&project, &["--audit"]);
    assert!(!terminal.screen().contains("answered"));
    terminal.press("e");
    terminal.press("urg\n");
    terminal.press("\n");
    let waiting = project.json(&["check", "--no-call"])["data"]["holdout"].as_u64().unwrap() - 2;
    assert!(terminal.end("q").contains(&format!("{waiting} cases left")));
}

#[test]
fn a_rubric_needs_no_labels_and_its_judge_is_held_to_a_persons_grades() {
    let judge = Mock::start(|request| {
        Response::text(json!({ "score": u8::from(request.user().contains("Sorry")) }).to_string())
    });
    let repo = Repo::new();
    let rows = "question,reply,grade\nLate?,Sorry. Yes.,good\nLost?,Sorry.,bad\nBroken?,No.,bad\nCold?,Deal with it.,bad\nOpen?,Sorry no.,\n";
    repo.write("prompt.md", "Help.").write("polite.md", "Be polite.").write("chats.csv", rows);
    repo.harness(&[
        "init",
        "--data",
        "chats.csv",
        "--rubric",
        "polite.md",
        "--model",
        "openai/mock",
        "--base-url",
        &judge.url(),
    ])
    .exits(0);
    let config: Value = toml::from_str(&repo.read(".harness.toml")).unwrap();
    assert_eq!(
        [&config["data"]["input"], &config["data"]["label"], &config["score"]["rubric"]],
        [&json!("question"), &Value::Null, &json!("polite.md")]
    );
    let found = repo.json(&["label"]);
    assert_eq!(
        (&found["judge"], &found["waiting"]),
        (&json!({ "graded": 4, "agreed": 3, "too_lenient": 1, "kappa": 0.5 }), &json!(1))
    );
    let mut terminal = Terminal::open(&repo, &[]);
    assert!(terminal.screen().contains("Sorry no."));
    assert!(terminal.end("1").contains("agrees with 4 of 5 grades"));
    assert_eq!(repo.read("chats.csv"), rows.replace("no.,", "no.,good"));
}

#[test]
fn logged_text_is_not_committed_by_accident() {
    let project = started("logs.jsonl", &langsmith(texts(12)), &[]);
    project.write(".gitignore", "logs.jsonl\n");
    let label = || project.harness(&["label", "logs.jsonl", "--sample", "4"]);
    label().exits(0).says("git now ignores it");
    project.harness(&["label", "--sheet", "review.csv"]).exits(0);
    project.commit("Add all");
    assert_eq!(project.git(&["ls-files", "labels.jsonl", "review.csv"]), "");

    project.git(&["add", "-f", "labels.jsonl"]);
    label().exits(2).says("git tracks labels.jsonl");
    assert_eq!(rows(&project).len(), 4);
    project.set("data", "share_text", "true");
    label().exits(0);
    assert_eq!(rows(&project).len(), 8);
}
