//! `analyze`

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::support::{Labelling, Mock, Repo, Request, Response};

fn atif(request: &str, calls: &[(&str, Value, &str)], answer: &str) -> Value {
    let call = |(name, arguments, result): &(&str, Value, &str)| {
        json!({
            "source": "agent",
            "message": "",
            "tool_calls": [{ "tool_call_id": "1", "function_name": name, "arguments": arguments }],
            "observation": { "results": [{ "source_call_id": "1", "content": result }] },
        })
    };
    let mut steps = vec![json!({ "source": "user", "message": request })];
    steps.extend(calls.iter().map(call).chain([json!({ "source": "agent", "message": answer })]));
    json!({ "schema_version": "ATIF-v1.6", "agent": { "name": "a", "version": "1" }, "steps": steps })
}

fn lines(records: impl IntoIterator<Item = Value>) -> String {
    records.into_iter().map(|record| format!("{record}\n")).collect()
}

fn counts(analysis: &Value) -> BTreeMap<&str, u64> {
    let causes = analysis["causes"].as_array().unwrap();
    causes.iter().map(|cause| (cause["name"].as_str().unwrap(), cause["count"].as_u64().unwrap())).collect()
}

fn with_analyst(mock: &Mock) -> Repo {
    let repo = Repo::new();
    let config = format!(
        "[harness]\nprompt = \"p.md\"\n[editor]\nmodel = \"openai/m\"\nbase_url = \"{}/v1\"\n",
        mock.url()
    );
    repo.write(".harness.toml", config);
    repo
}

#[test]
fn tags_planted_faults_with_no_model_and_no_config() {
    let (edit, test) =
        (("edit", json!({ "path": "a.py" }), "ok"), ("bash", json!({ "command": "make" }), "ok"));
    let trace = |number: usize| match number % 20 {
        0..=4 => atif("Fix it.", std::slice::from_ref(&edit), "Done."),
        5..=8 => atif(
            "Fix it.",
            &vec![("bash", json!({ "command": "mk" }), "sh: mk: command not found"); 3],
            "No.",
        ),
        9..=11 => atif("Fix it.", &[vec![edit.clone(); 5], vec![test.clone()]].concat(), "Done."),
        12..=13 => atif("Fix it.", &[("read", json!({}), "Error: invalid arguments: no path")], "Done."),
        14 => atif("Fix it.", std::slice::from_ref(&test), ""),
        _ => atif("Fix it.", &[edit.clone(), test.clone()], "Done."),
    };
    let repo = Repo::new();
    repo.write("traces/all.jsonl", lines((0..1000).map(trace)) + "{\"cut\n").write("traces/notes.json", "{}");
    let output = repo.harness(&["analyze", "--no-model", "traces"]).exits(0);
    insta::assert_snapshot!(output.stderr + &output.stdout);
    repo.harness(&["analyze", "--no-model", "traces/notes.json"]).exits(2).says("not ATIF");
}

/// The events have the shapes that the pinned CLIs print and save.
#[test]
fn tags_the_logs_of_the_clis_and_skips_an_outage() {
    let claude = |error: &str| {
        let said = json!({ "content": [{ "type": "text", "text": error }] });
        [
            json!({ "type": "user", "message": { "content": "Fix it." } }),
            json!({ "type": "assistant", "isApiErrorMessage": true, "message": said }),
        ]
    };
    let saved = |payload: Value| json!({ "type": "response_item", "payload": payload });
    let failing = |id: &str| {
        let output = format!("Chunk ID: {id}\nProcess exited with code 2\nOutput:\nno rule");
        [
            saved(
                json!({ "type": "function_call", "call_id": id, "name": "exec_command", "arguments": "{}" }),
            ),
            saved(json!({ "type": "function_call_output", "call_id": id, "output": output })),
        ]
    };
    let error = json!({ "message": "Incomplete response returned, reason: max_output_tokens" });
    let ended = json!({ "type": "event_msg", "payload": { "type": "task_complete", "error": error } });
    let change =
        json!({ "type": "item.completed", "item": { "type": "file_change", "changes": [{ "path": "a" }] } });
    let cut = json!({ "sessionID": "s", "part": { "type": "step-finish", "reason": "length" } });
    let broken_first = format!("{{\"steps\": NaN}}\n{}", atif("Fix it.", &[], "Done."));
    let logs = [
        ("limit", lines(claude("You've hit your 5-hour limit"))),
        ("array", json!(claude("The response exceeded the 128000 output token maximum.")).to_string()),
        ("rollout", lines(["eae7b8", "933b46", "5e51a9"].into_iter().flat_map(failing).chain([ended]))),
        ("stream", lines(vec![change; 5])),
        ("opencode", lines([cut])),
        ("atif", broken_first),
    ];
    let (repo, mut args) = (Repo::new(), vec!["analyze", "--no-model"]);
    for (name, log) in logs {
        repo.write(name, log);
        args.push(name);
    }
    let analysis = repo.json(&args);
    assert_eq!((&analysis["traces"], &analysis["skipped"]), (&json!(5), &json!(2)));
    let expected = [
        ("cut-off output", 3),
        ("finished without verifying", 1),
        ("many edits of one file", 1),
        ("repeated error", 1),
    ];
    assert_eq!(counts(&analysis), expected.into());
}

/// Words one cause in two ways, names a trace twice and one that it was never shown.
fn analyst(request: &Request) -> Response {
    let mission = request.users().concat();
    let cause = |name: &str, members: Vec<String>| json!({ "name": name, "owner": "dom", "component": "skills", "traces": members });
    if mission.contains("## The findings") {
        let dates = mission.lines().filter(|line| line.contains(" date")).map(|line| line[..3].to_owned());
        return Response::text(
            json!({ "causes": [cause("reads dates day-first", dates.collect())] }).to_string(),
        );
    }
    let showing = |sign: &str| -> Vec<String> {
        let traces = mission.split("\n### ").filter(|trace| trace.contains(sign));
        traces.flat_map(|trace| [format!("{}:2", trace.lines().next().unwrap()), "T999".into()]).collect()
    };
    let wording = if mission.contains("Job 0.") { "wrong date order" } else { "misread dates" };
    let causes = [
        cause(wording, showing("month 31")),
        cause(wording, showing("month 31")),
        cause("ignores currency", showing("EUR")),
    ];
    Response::text(format!("Here it is:\n```json\n{}\n```", json!({ "causes": causes })))
}

#[test]
fn analysts_find_planted_causes_and_we_count_them() {
    let mock = Mock::start(analyst);
    let repo = with_analyst(&mock);
    let trace = |number: usize| {
        let seen = if number.is_multiple_of(7) {
            "month 31"
        } else if number % 10 == 1 {
            "12 EUR"
        } else {
            "fine"
        };
        atif(&format!("Job {number}."), &[("read", json!({ "path": "a" }), seen)], "Done.")
    };
    repo.write("all.jsonl", lines((0..1000).map(trace)));
    let analysis = repo.json(&["analyze", "all.jsonl"]);
    assert_eq!(counts(&analysis), [("reads dates day-first", 143), ("ignores currency", 86)].into());
    let first = &analysis["causes"][0];
    assert_eq!((&first["owner"], &first["component"]), (&json!("dom"), &json!("skills")));
    assert_eq!(
        (&first["examples"][1]["trace"], &first["examples"][1]["steps"]),
        (&json!("all.jsonl:8"), &json!([2]))
    );
    assert_eq!(mock.requests().len(), 25 + 1);
}

#[test]
fn an_analyst_that_cannot_be_read_is_soon_given_up_and_sees_no_key() {
    let mock = Mock::start(|_| Response::text("They all look bad to me."));
    let repo = with_analyst(&mock);
    let key = format!("sk-ant-api03-{}", "a1B2".repeat(20));
    repo.write(
        "all.jsonl",
        lines((0..1000).map(|number| atif(&format!("Job {number} with {key}"), &[], ""))),
    );
    let analysis = repo.json(&["analyze", "all.jsonl"]);
    assert_eq!((&analysis["unread"], counts(&analysis)), (&json!(1000), [("no deliverable", 1000)].into()));
    assert!(mock.requests().len() < 25 && mock.requests().iter().all(|request| !request.body.contains(&key)));
}

#[test]
fn a_harbor_trial_that_met_an_outage_is_no_failure() {
    let repo = Repo::new();
    let exception =
        |name: &str, valid: bool| json!({ "exception_type": name, "policy": { "has_valid_reward": valid } });
    let trials = [
        (1, Value::Null),
        (0, Value::Null),
        (0, exception("AgentTimeoutError", true)),
        (0, exception("OutputTokenExceededError", true)),
        (0, exception("ApiRateLimitError", false)),
    ];
    for (number, (reward, exception)) in trials.into_iter().enumerate() {
        let result =
            json!({ "verifier_result": { "rewards": { "reward": reward } }, "exception_info": exception });
        let trajectory = atif("Fix it.", &[("write", json!({ "path": "a" }), "ok")], "Done.");
        repo.write(format!("job/t{number}__x/result.json"), result.to_string());
        repo.write(format!("job/t{number}__x/agent/trajectory.json"), trajectory.to_string());
    }
    repo.write("job/result.json", "{}").write("job/config.json", "{}");
    let analysis = repo.json(&["analyze", "--no-model", "job"]);
    assert_eq!(
        ["traces", "failed", "passed", "skipped"].map(|key| analysis[key].as_u64().unwrap()),
        [4, 3, 1, 1]
    );
    assert_eq!(
        counts(&analysis),
        [("finished without verifying", 2), ("timeout", 1), ("cut-off output", 1)].into()
    );
}

#[test]
fn all_shapes_of_langsmith_give_the_same_causes() {
    let call = json!({ "kwargs": { "content": "", "tool_calls": [{ "name": "lookup", "args": { "q": 1 }, "id": "c" }] } });
    let asks = ("llm", json!({ "outputs": { "generations": [[{ "text": "", "message": call }]] } }));
    let fails = ("tool", json!({ "name": "lookup", "inputs": { "q": 1 }, "error": "KeyError('q')" }));
    let ends = |reason| {
        (
            "llm",
            json!({ "outputs": { "choices": [{ "finish_reason": reason, "message": { "content": "So" } }] } }),
        )
    };
    let root = |correct| {
        (
            "chain",
            json!({ "inputs": { "question": "Why?" }, "feedback_stats": { "correctness": { "n": 1, "avg": correct } } }),
        )
    };
    let looping = [asks, fails].into_iter().cycle().take(6);
    let traces = [
        [root(0)].into_iter().chain(looping).chain([ends("stop")]).collect(),
        vec![root(0), ends("length")],
        vec![root(1), ends("stop")],
    ];
    let repo = Repo::new();
    let mut api = Vec::new();
    for (trace, runs) in traces.into_iter().enumerate() {
        let mut cli = Vec::new();
        for (place, (kind, mut run)) in runs.into_iter().enumerate() {
            (run["run_type"], run["trace_id"]) = (json!(kind), json!(format!("t{trace}")));
            run["parent_run_id"] = json!((place > 0).then_some("root"));
            run["start_time"] = json!(format!(
                "2026-01-01T00:00:00{}Z",
                if place > 0 { format!(".{place}") } else { String::new() }
            ));
            cli.insert(0, run.clone());
            cli[0]["run_id"] = json!(place.to_string());
            (run["id"], run["dotted_order"]) = (json!(place.to_string()), json!(format!("2026.{place}")));
            api.push(run);
        }
        repo.write(format!("cli/t{trace}.jsonl"), lines(cli));
    }
    api.sort_by_key(|run| std::cmp::Reverse(run["id"].to_string()));
    repo.write("api.jsonl", lines(api.clone())).write("api.json", format!("{:#}", json!({ "runs": api })));
    for run in &mut api {
        let parent = run.as_object_mut().unwrap().remove("parent_run_id").unwrap();
        (run["is_root"], run["parent_run_ids"]) =
            (json!(parent.is_null()), json!(Vec::from_iter(parent.as_str())));
        run["run_type"] = json!(run["run_type"].as_str().unwrap().to_uppercase());
    }
    repo.write("v2.json", format!("{:#}", json!({ "items": api, "next_cursor": null })));
    for path in ["cli", "api.jsonl", "api.json", "v2.json"] {
        let analysis = repo.json(&["analyze", "--no-model", path]);
        assert_eq!(counts(&analysis), [("repeated error", 1), ("cut-off output", 1)].into(), "{path}");
        assert_eq!(
            (&analysis["failed"], &analysis["causes"][0]["examples"][0]["steps"]),
            (&json!(2), &json!([2, 3, 4]))
        );
    }
    repo.write("bare.jsonl", lines([json!({ "run_id": "1", "run_type": "chain" })]));
    repo.harness(&["analyze", "--no-model", "bare.jsonl"]).exits(2).says("--full");
}

#[test]
fn reads_a_clis_log() {
    let repo = Repo::new();
    let say = |block: Value| json!({ "type": "assistant", "message": { "content": [block] } });
    let log = [
        say(json!({ "type": "tool_use", "id": "1", "name": "Write", "input": { "file_path": "a" } })),
        json!({ "type": "user", "message": { "content": [{ "type": "tool_result", "tool_use_id": "1", "content": "ok" }] } }),
        say(json!({ "type": "text", "text": "Done." })),
    ];
    repo.write("session.jsonl", lines(log));
    assert_eq!(
        counts(&repo.json(&["analyze", "--no-model", "session.jsonl"])),
        [("finished without verifying", 1)].into()
    );
}

#[test]
fn only_training_cases_are_analysed_and_a_round_starts_from_the_result() {
    let lab = Labelling::new();
    let training = lab.json(&["probe"])["rows"].as_f64();
    lab.write("../all.jsonl", lines(Labelling::rows(120).iter().map(|(text, _)| atif(text, &[], "routine"))));
    assert_eq!(lab.json(&["analyze", "--no-model", "../all.jsonl"])["traces"].as_f64(), training);
    lab.editor(
        r#"case $HARNESS_ROLE in
        analyze) echo '{"causes": [{"name": "knows one hazard only", "traces": ["T1", "T2"]}]}' ;;
        dom) grep -q "knows one hazard only" && add Rules "Urgent: smoke" ;;
        esac"#,
    );
    let analysis = lab.json(&["analyze"]);
    assert_eq!(analysis["traces"].as_f64(), training);
    assert_eq!(
        counts(&analysis),
        [("miss", analysis["failed"].as_u64().unwrap()), ("knows one hazard only", 2)].into()
    );
    lab.harness(&["propose", "--from", analysis["file"].as_str().unwrap()]).exits(0);
    assert!(lab.git(&["show", "harness/dom1:prompt.md"]).contains("Urgent: smoke"));
}
