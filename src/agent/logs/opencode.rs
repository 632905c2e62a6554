//! OpenCode. Its stream has one part a line; its export is one document with the same parts.

use serde_json::Value;

use super::{Log, Reported, events, items, note, text, total};
use crate::record::{Call, Source, Usage, content_text};

pub fn parse(log_text: &str) -> Log {
    let mut log = Log::new("opencode");
    match serde_json::from_str::<Value>(log_text) {
        Ok(export) if export["messages"].is_array() => {
            note(&mut log.trajectory.session, &export["info"]["id"]);
            note(&mut log.trajectory.version, &export["info"]["version"]);
            for message in items(&export["messages"]) {
                note(&mut log.trajectory.model, &message["info"]["modelID"]);
                match text(&message["info"]["role"]) {
                    "user" => log.hear(Source::User, &content_text(&message["parts"])),
                    _ => items(&message["parts"]).iter().for_each(|part| add(&mut log, part)),
                }
                if let Some(error) = message["info"].get("error") {
                    log.error = Some(reported(error));
                }
            }
        }
        _ => {
            for event in events(log_text) {
                note(&mut log.trajectory.session, &event["sessionID"]);
                add(&mut log, &event["part"]);
                if event["type"] == "error" {
                    log.error = Some(reported(&event["error"]));
                }
            }
        }
    }
    log
}

fn reported(error: &Value) -> Reported {
    let (name, data) = (text(&error["name"]), &error["data"]);
    let message = format!("{name}: {} {}", text(&data["message"]), text(&data["responseBody"]));
    Reported { status: data["statusCode"].as_u64(), message }
}

fn add(log: &mut Log, part: &Value) {
    match text(&part["type"]) {
        "text" => log.say(text(&part["text"])),
        "reasoning" => log.think(text(&part["text"])),
        "tool" => {
            let state = &part["state"];
            let call = Call::new(text(&part["callID"]), text(&part["tool"]), state["input"].clone());
            let failed = state["status"] == "error"
                || call.name == "invalid"
                || state["metadata"]["exit"].as_i64().is_some_and(|status| status != 0);
            let result = state.get("output").or(state.get("error")).map(content_text);
            log.step().calls.push(Call { result, failed, ..call });
        }
        "step-finish" => {
            // An error that a further step follows was recovered from. A cut-off reply comes with none.
            let cut_off = || Reported { status: None, message: "it reached the output token maximum".into() };
            log.error = (part["reason"] == "length").then(cut_off);
            let (tokens, cache) = (&part["tokens"], &part["tokens"]["cache"]);
            log.trajectory.usage += Usage {
                input: total([&tokens["input"], &cache["read"], &cache["write"]]),
                cached: cache["read"].as_u64(),
                written: cache["write"].as_u64(),
                output: total([&tokens["output"], &tokens["reasoning"]]),
                // It reports 0 for a model whose price it does not know.
                usd: part["cost"].as_f64().filter(|&usd| usd > 0.0),
            };
        }
        _ => {}
    }
}
