//! Codex. Its stream leaves out the calls that a rule or hook blocked; its rollout files hold them all.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Value, json};

use super::{Log, Reported, events, note, text};
use crate::{
    base::regex,
    record::{Call, Source, Usage, content_text},
};

/// A rollout has no error flag, only the words that the model was shown before any output.
static FAILED: LazyLock<Regex> = LazyLock::new(|| {
    let patterns = [
        r"(?m)^(Process exited with code|Exit code:) -?[1-9]",
        r#""exit_code":\s*-?[1-9]"#,
        r"\A(unsupported (custom tool )?call|failed to parse|aborted|Script failed|\w+ (verification )?failed)",
        r"\A(Command|Tool call) blocked",
    ];
    regex(&patterns.join("|"))
});
static STATUS: LazyLock<Regex> = LazyLock::new(|| regex(r#"status"?:? ?([45]\d\d)\b"#));

pub fn parse(log_text: &str) -> Log {
    let mut log = Log::new("codex");
    for event in events(log_text) {
        let payload = &event["payload"];
        match text(&event["type"]) {
            "thread.started" => note(&mut log.trajectory.session, &event["thread_id"]),
            "item.started" | "item.completed" if event["item"]["type"] != "error" => {
                log.error = None;
                streamed_item(&mut log, &event["item"], event["type"] == "item.completed");
            }
            "turn.completed" => {
                log.error = None;
                log.trajectory.usage += usage(&event["usage"]);
            }
            "turn.failed" | "error" => log.error = Some(reported(event.get("error").unwrap_or(&event))),
            "event_msg" if payload["type"] == "task_complete" => {
                log.error = payload["error"].is_object().then(|| reported(&payload["error"]));
            }
            "session_meta" => {
                note(&mut log.trajectory.session, &payload["id"]);
                note(&mut log.trajectory.version, &payload["cli_version"]);
            }
            "turn_context" => note(&mut log.trajectory.model, &payload["model"]),
            "response_item" => saved_item(&mut log, payload),
            "event_msg" if payload["info"]["total_token_usage"].is_object() => {
                log.trajectory.usage = usage(&payload["info"]["total_token_usage"]);
            }
            _ => {}
        }
    }
    log
}

fn reported(error: &Value) -> Reported {
    let message = text(&error["message"]);
    let status = STATUS.captures(message).and_then(|found| found[1].parse().ok());
    Reported { status, message: message.into() }
}

fn streamed_item(log: &mut Log, item: &Value, is_done: bool) {
    let (name, arguments, result) = match text(&item["type"]) {
        "agent_message" if is_done => return log.say(text(&item["text"])),
        "reasoning" if is_done => return log.think(text(&item["text"])),
        "command_execution" => {
            ("exec_command", json!({ "cmd": item["command"] }), &item["aggregated_output"])
        }
        "file_change" => ("apply_patch", json!({ "changes": item["changes"] }), &item["status"]),
        "mcp_tool_call" => (text(&item["tool"]), item["arguments"].clone(), &item["result"]["content"]),
        "collab_tool_call" => (text(&item["tool"]), json!({ "prompt": item["prompt"] }), &item["status"]),
        "web_search" => ("web_search", json!({ "query": item["query"] }), &item["status"]),
        _ => return,
    };
    let failed = matches!(text(&item["status"]), "failed" | "declined");
    let call = Call {
        result: is_done.then(|| content_text(result)),
        failed,
        ..Call::new(text(&item["id"]), name, arguments)
    };
    let mut earlier = log.trajectory.steps.iter_mut().rev().flat_map(|step| &mut step.calls);
    match earlier.find(|started| started.id == call.id && started.result.is_none()) {
        Some(started) => *started = call,
        None => log.step().calls.push(call),
    }
}

fn saved_item(log: &mut Log, item: &Value) {
    let (id, name) = (text(&item["call_id"]), text(&item["name"]));
    match text(&item["type"]) {
        "message" => {
            let said = content_text(&item["content"]);
            // The CLI sends its own context in the user's name.
            let injected = ["<environment_context>", "<user_instructions>", "# AGENTS.md instructions"];
            match text(&item["role"]) {
                "assistant" => log.say(&said),
                "user" if !injected.iter().any(|start| said.starts_with(start)) => {
                    log.hear(Source::User, &said)
                }
                _ if !log.trajectory.steps.is_empty() => log.hear(Source::System, &said),
                _ => {}
            }
        }
        "reasoning" => log.think(&content_text(&item["summary"])),
        "function_call" => {
            let arguments = serde_json::from_str(text(&item["arguments"]));
            log.step().calls.push(Call::new(id, name, arguments.unwrap_or(item["arguments"].clone())));
        }
        "custom_tool_call" => log.step().calls.push(Call::new(id, name, json!({ "input": item["input"] }))),
        "function_call_output" | "custom_tool_call_output" => {
            let result = content_text(&item["output"]);
            let failed = FAILED.is_match(result.split("\nOutput:").next().unwrap_or_default());
            log.trajectory.answer_call(id, result, failed);
        }
        _ => {}
    }
}

fn usage(usage: &Value) -> Usage {
    Usage {
        input: usage["input_tokens"].as_u64(),
        cached: usage["cached_input_tokens"].as_u64(),
        written: usage["cache_write_input_tokens"].as_u64(),
        output: usage["output_tokens"].as_u64(),
        usd: None,
    }
}
