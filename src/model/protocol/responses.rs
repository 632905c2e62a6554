//! OpenAI Responses, used without stored state.

use serde_json::{Map, Value, json};

use super::{Fault, PartialReply, items, text, turns};
use crate::{
    model::{Message, Request, Upload},
    record::{Failure, Usage},
};

pub fn body(model: &str, request: &Request, stream: bool) -> Value {
    let turns = turns(&request.messages).flat_map(|turn| match turn {
        [Message::User(text)] => vec![json!({ "role": "user", "content": text })],
        [Message::Assistant { native, .. }] if !native.is_empty() => native.clone(),
        [Message::Assistant { text, calls, .. }] => {
            let said = (calls.is_empty() || !text.is_empty()).then(|| json!({ "role": "assistant", "content": text }));
            let calls = calls.iter().map(|call| {
                let arguments = call.arguments.to_string();
                json!({ "type": "function_call", "call_id": call.id, "name": call.name, "arguments": arguments })
            });
            said.into_iter().chain(calls).collect()
        }
        [Message::Tool { id, text, .. }] => {
            vec![json!({ "type": "function_call_output", "call_id": id, "output": text })]
        }
        parts => vec![json!({ "role": "user", "content": parts.iter().map(part).collect::<Value>() })],
    });
    let mut body = json!({ "model": model, "store": false, "stream": stream });
    if let Some(slot) = request.system.slot() {
        body["instructions"] = slot.into();
    }
    body["input"] = turns.collect();
    if !request.tools.is_empty() {
        let tools = request.tools.iter().map(|tool| {
            json!({
                "type": "function",
                "name": tool.name,
                "description": tool.description,
                "parameters": tool.parameters,
                "strict": tool.strict,
            })
        });
        body["tools"] = tools.collect();
        // With nothing stored, this is how reasoning carries over to the next turn.
        if !request.ends_at_call {
            body["include"] = json!(["reasoning.encrypted_content"]);
        }
    }
    if let Some(schema) = &request.schema {
        body["text"] = json!({ "format": { "type": "json_schema", "name": "reply", "schema": schema, "strict": false } });
    }
    body
}

fn part(message: &Message) -> Value {
    match message {
        Message::File(file) if file.is_pdf() => {
            json!({ "type": "input_file", "filename": Upload::PDF_NAME, "file_data": file.url() })
        }
        Message::File(file) => json!({ "type": "input_image", "image_url": file.url(), "detail": "auto" }),
        other => json!({ "type": "input_text", "text": other.text() }),
    }
}

/// Parameters of chat completions, in this protocol's terms.
pub fn for_responses(params: &Map<String, Value>) -> Map<String, Value> {
    // Chat completions nest a schema's or a function's fields under the name of their type.
    let flat = |value: &Value| match value[text(&value["type"])].clone() {
        Value::Object(fields) => fields.into_iter().chain([("type".into(), value["type"].clone())]).collect(),
        _ => value.clone(),
    };
    let mut moved = json!({});
    for (name, value) in params {
        let renamed = match name.as_str() {
            "reasoning_effort" => json!({ "reasoning": { "effort": value } }),
            "max_tokens" | "max_completion_tokens" => json!({ "max_output_tokens": value }),
            "verbosity" => json!({ "text": { "verbosity": value } }),
            "response_format" => json!({ "text": { "format": flat(value) } }),
            "tool_choice" => json!({ name: flat(value) }),
            "seed" | "stream_options" => continue,
            _ => json!({ name: value }),
        };
        crate::model::merge(&mut moved, renamed.as_object().expect("it is an object"));
    }
    moved.as_object().cloned().unwrap_or_default()
}

pub fn read(draft: &mut PartialReply, event: &Value) -> Result<(), Fault> {
    draft.name(&event.get("response").unwrap_or(event)["model"]);
    let response = match text(&event["type"]) {
        "error" => return Err(Fault::of_event(event)),
        "response.output_text.delta" => {
            draft.reply.text += text(&event["delta"]);
            return Ok(());
        }
        "response.output_item.done" => {
            draft.reply.native.push(event["item"].clone());
            return Ok(());
        }
        "response.completed" | "response.incomplete" | "response.failed" => &event["response"],
        _ if event["output"].is_array() => event,
        _ => return Ok(()),
    };
    match text(&response["status"]) {
        "failed" => return Err(Fault::of_event(&response["error"])),
        "queued" | "in_progress" | "cancelled" => return Ok(()),
        _ => {}
    }
    if !items(&response["output"]).is_empty() {
        draft.reply.native = items(&response["output"]).to_vec();
    }
    draft.reply.tier = response["service_tier"].as_str().map(String::from);
    let usage = &response["usage"];
    draft.reply.usage = Usage {
        input: usage["input_tokens"].as_u64(),
        cached: usage["input_tokens_details"]["cached_tokens"].as_u64(),
        written: usage["input_tokens_details"]["cache_write_tokens"].as_u64(),
        output: usage["output_tokens"].as_u64(),
        usd: usage["cost"].as_f64(),
    };
    draft.end((response["status"] == "incomplete").then(|| {
        match text(&response["incomplete_details"]["reason"]) {
            "content_filter" => Failure::Declined,
            _ => Failure::CutOff,
        }
    }));
    Ok(())
}

pub fn finish(draft: &mut PartialReply) {
    let mut answer = String::new();
    for item in draft.reply.native.clone() {
        let parts = || items(&item["content"]).iter();
        match text(&item["type"]) {
            "function_call" => draft.call(&item["call_id"], &item["name"], &item["arguments"]),
            "reasoning" => {
                draft
                    .reasoning
                    .extend(parts().chain(items(&item["summary"])).map(|part| text(&part["text"])));
            }
            "message" if item["phase"] == "commentary" => {
                draft.reasoning.extend(parts().map(|part| text(&part["text"])));
            }
            "message" => {
                answer.extend(parts().map(|part| text(&part["text"])));
                if let Some(refusal) = parts().find_map(|part| part["refusal"].as_str()) {
                    (draft.reply.failure, draft.reply.detail) =
                        (Some(Failure::Declined), Some(refusal.into()));
                }
            }
            _ => {}
        }
    }
    if !answer.is_empty() {
        draft.reply.text = answer;
    }
}
