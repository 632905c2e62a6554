//! Claude Code. Its stream and its session files hold the same messages.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{Log, Reported, events, items, note, text, total};
use crate::record::{Call, Source, Usage, content_text};

pub fn parse(log_text: &str) -> Log {
    let mut log = Log::new("claude");
    // One message comes as several events, each with the usage so far.
    let mut by_message = BTreeMap::new();
    let mut whole = None;
    for event in events(log_text) {
        note(&mut log.trajectory.session, event.get("session_id").unwrap_or(&event["sessionId"]));
        note(&mut log.trajectory.version, event.get("claude_code_version").unwrap_or(&event["version"]));
        let message = &event["message"];
        let in_subagent = event["parent_tool_use_id"].is_string();
        match text(&event["type"]) {
            // The CLI words a provider's error as if the model had said it.
            "assistant" if event["error"].is_string() || event["isApiErrorMessage"] == true => {
                let status = event["apiErrorStatus"].as_u64();
                log.error = Some(Reported { status, message: content_text(&message["content"]) });
            }
            "system" if event["subtype"] == "api_retry" => {
                let message = format!("still reconnecting: {}", text(&event["error"]));
                log.error = Some(Reported { status: event["error_status"].as_u64(), message });
            }
            "assistant" => {
                log.error = None;
                note(&mut log.trajectory.model, &message["model"]);
                by_message.insert(text(&message["id"]).to_owned(), usage(&message["usage"]));
                for block in items(&message["content"]) {
                    match text(&block["type"]) {
                        "text" if !in_subagent => log.say(text(&block["text"])),
                        "thinking" if !in_subagent => log.think(text(&block["thinking"])),
                        "tool_use" => {
                            let call =
                                Call::new(text(&block["id"]), text(&block["name"]), block["input"].clone());
                            log.step().calls.push(call);
                        }
                        _ => {}
                    }
                }
            }
            "user" => {
                for block in items(&message["content"]).iter().filter(|block| block["type"] == "tool_result")
                {
                    let (id, result) = (text(&block["tool_use_id"]), content_text(&block["content"]));
                    log.trajectory.answer_call(id, result, block["is_error"] == true);
                }
                if !in_subagent {
                    let injected = event["isMeta"] == true || event["isSynthetic"] == true;
                    let source = if injected { Source::System } else { Source::User };
                    log.hear(source, &content_text(&message["content"]));
                }
            }
            "result" => {
                whole = Some(whole_usage(&event));
                log.error = (event["is_error"] == true).then(|| Reported {
                    status: event["api_error_status"].as_u64(),
                    message: content_text(event.get("result").unwrap_or(&event["errors"])),
                });
            }
            _ => {}
        }
    }
    match whole {
        Some(whole) => log.trajectory.usage = whole,
        None => by_message.into_values().for_each(|usage| log.trajectory.usage += usage),
    }
    log
}

fn usage(usage: &Value) -> Usage {
    let cached = &usage["cache_read_input_tokens"];
    Usage {
        input: total([&usage["input_tokens"], &usage["cache_creation_input_tokens"], cached]),
        cached: cached.as_u64(),
        written: usage["cache_creation_input_tokens"].as_u64(),
        output: usage["output_tokens"].as_u64(),
        usd: None,
    }
}

/// Only the counts by model take in the subagents.
fn whole_usage(result: &Value) -> Usage {
    let mut sum = Usage::default();
    for model in result["modelUsage"].as_object().into_iter().flat_map(|models| models.values()) {
        let cached = &model["cacheReadInputTokens"];
        let input = total([&model["inputTokens"], &model["cacheCreationInputTokens"], cached]);
        let written = model["cacheCreationInputTokens"].as_u64();
        sum += Usage {
            input,
            cached: cached.as_u64(),
            written,
            output: model["outputTokens"].as_u64(),
            usd: None,
        };
    }
    let counts = if sum.input.is_some() { sum } else { usage(&result["usage"]) };
    Usage { usd: result["total_cost_usd"].as_f64(), ..counts }
}
