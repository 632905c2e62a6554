//! OpenAI chat completions, and the many servers that copy it.

use serde_json::{Value, json};

use super::{Cause, Fault, PartialReply, append, items, text, turns};
use crate::{
    model::{Message, Request, Upload},
    record::{Failure, Usage},
};

pub fn body(model: &str, request: &Request, stream: bool) -> Value {
    let system = request.system.slot().map(|slot| {
        // Through OpenRouter, Claude caches only what is marked.
        let content = match request.system.shared && model.starts_with("anthropic/") {
            true => json!([{ "type": "text", "text": slot, "cache_control": { "type": "ephemeral" } }]),
            false => slot.into(),
        };
        json!({ "role": "system", "content": content })
    });
    let turns = turns(&request.messages).map(|turn| match turn {
        [Message::User(text)] => json!({ "role": "user", "content": text }),
        [Message::Assistant { native, .. }] if !native.is_empty() => native[0].clone(),
        [Message::Assistant { text, calls, .. }] if !calls.is_empty() => {
            let calls = calls.iter().map(|call| {
                let function = json!({ "name": call.name, "arguments": call.arguments.to_string() });
                json!({ "id": call.id, "type": "function", "function": function })
            });
            json!({ "role": "assistant", "content": text, "tool_calls": calls.collect::<Value>() })
        }
        [Message::Assistant { text, .. }] => json!({ "role": "assistant", "content": text }),
        [Message::Tool { id, text, .. }] => json!({ "role": "tool", "tool_call_id": id, "content": text }),
        parts => json!({ "role": "user", "content": parts.iter().map(part).collect::<Value>() }),
    });
    let mut body = json!({ "model": model });
    body["messages"] = system.into_iter().chain(turns).collect();
    if !request.tools.is_empty() {
        body["tools"] =
            request.tools.iter().map(|tool| json!({ "type": "function", "function": tool })).collect();
    }
    if request.continues() && model.starts_with("anthropic/") {
        // Marks the last block, whatever it is, for the next turn.
        body["cache_control"] = json!({ "type": "ephemeral" });
    }
    if let Some(schema) = &request.schema {
        body["response_format"] =
            json!({ "type": "json_schema", "json_schema": { "name": "reply", "schema": schema } });
    }
    if stream {
        body["stream"] = true.into();
        body["stream_options"] = json!({ "include_usage": true });
    }
    body
}

fn part(message: &Message) -> Value {
    match message {
        Message::File(file) if file.is_pdf() => {
            json!({ "type": "file", "file": { "filename": Upload::PDF_NAME, "file_data": file.url() } })
        }
        Message::File(file) => json!({ "type": "image_url", "image_url": { "url": file.url() } }),
        other => json!({ "type": "text", "text": other.text() }),
    }
}

pub fn read(draft: &mut PartialReply, event: &Value) -> Result<(), Fault> {
    draft.name(&event["model"]);
    draft.reply.tier = event["service_tier"].as_str().map(String::from).or(draft.reply.tier.take());
    if let usage @ Value::Object(_) = &event["usage"] {
        let cached = usage["prompt_tokens_details"]["cached_tokens"].as_u64();
        let [input, mut output, total] =
            ["prompt_tokens", "completion_tokens", "total_tokens"].map(|part| usage[part].as_u64());
        // xAI leaves reasoning out of `completion_tokens`, which shows only in the total.
        let reasoning = usage["completion_tokens_details"]["reasoning_tokens"].as_u64();
        if let (Some(input), Some(said), Some(reasoning)) = (input, output, reasoning)
            && total == Some(input.saturating_add(said).saturating_add(reasoning))
        {
            output = Some(said.saturating_add(reasoning));
        }
        draft.reply.usage = Usage {
            input,
            cached: cached.or(usage["prompt_cache_hit_tokens"].as_u64()),
            written: usage["prompt_tokens_details"]["cache_write_tokens"].as_u64(),
            output,
            usd: usage["cost"].as_f64(),
        };
    }
    let choice = &event["choices"][0];
    if choice["index"].as_u64().is_some_and(|index| index > 0) {
        return Ok(());
    }
    let whole = choice["message"].is_object() && !choice["delta"].is_object();
    let delta = &choice[if whole { "message" } else { "delta" }];
    draft.ended |= whole;
    draft.reply.text += text(&delta["content"]);
    draft.reply.text.extend(items(&delta["content"]).iter().map(|part| text(&part["text"])));
    draft.reasoning += delta["reasoning_content"].as_str().unwrap_or(text(&delta["reasoning"]));
    keep_reasoning(draft, delta);
    if !text(&delta["refusal"]).is_empty() {
        draft.reply.failure = Some(Failure::Declined);
        *draft.reply.detail.get_or_insert_default() += text(&delta["refusal"]);
    }
    for piece in items(&delta["tool_calls"]) {
        add_call(draft, piece);
    }
    match text(&choice["finish_reason"]) {
        "" => {}
        "length" | "model_length" => draft.end(Some(Failure::CutOff)),
        "content_filter" => draft.end(Some(Failure::Declined)),
        reason @ ("error" | "abort" | "insufficient_system_resource") => {
            return Err(Fault::new(Cause::Outage, format!("the reply ended with finish_reason {reason}")));
        }
        _ => draft.end(None),
    }
    Ok(())
}

/// Reasoning goes back with a tool's result, under the name that it came with.
fn keep_reasoning(draft: &mut PartialReply, delta: &Value) {
    if draft.reply.native.is_empty() {
        draft.reply.native.push(json!({ "role": "assistant" }));
    }
    let turn = &mut draft.reply.native[0];
    for name in ["reasoning_content", "reasoning"] {
        if let Some(piece) = delta[name].as_str() {
            append(turn, name, piece);
        }
    }
    for detail in items(&delta["reasoning_details"]) {
        let Some(details) = turn["reasoning_details"].as_array_mut() else {
            turn["reasoning_details"] = json!([detail]);
            continue;
        };
        let continues =
            |last: &&mut Value| [last, detail].iter().all(|part| part["type"] == "reasoning.text");
        match details.last_mut().filter(continues) {
            Some(last) => {
                ["text", "signature"].into_iter().for_each(|key| append(last, key, text(&detail[key])))
            }
            None => details.push(detail.clone()),
        }
    }
}

fn add_call(draft: &mut PartialReply, piece: &Value) {
    // Some servers give every call the same index, or none. A new id always starts a new call.
    let (id, index) = (text(&piece["id"]), &piece["index"]);
    let same = |call: &&mut Value| if id.is_empty() { call["index"] == *index } else { call["id"] == id };
    let arguments = &piece["function"]["arguments"];
    match draft.pieces.values_mut().rev().find(same) {
        Some(call) => append(&mut call["function"], "arguments", text(arguments)),
        None if piece["function"].is_object() => {
            drop(draft.pieces.insert(draft.pieces.len() as u64, piece.clone()))
        }
        None => {}
    }
}

pub fn finish(draft: &mut PartialReply) {
    let mut calls: Vec<Value> = std::mem::take(&mut draft.pieces).into_values().collect();
    for call in &mut calls {
        draft.call(&call["id"], &call["function"]["name"], &call["function"]["arguments"]);
        let read = draft.reply.calls.last().expect("it was just added");
        call["id"] = read.id.clone().into();
        call["type"] = "function".into();
        // Servers parse the arguments of earlier turns, and would refuse broken ones.
        call["function"]["arguments"] =
            if read.arguments.is_object() { read.arguments.to_string() } else { "{}".into() }.into();
        call.as_object_mut().map(|call| call.shift_remove("index"));
    }
    if let Some(turn) = draft.reply.native.first_mut() {
        turn["content"] = draft.reply.text.clone().into();
        turn["tool_calls"] = calls.into();
    }
}
