//! Anthropic Messages.

use serde_json::{Value, json};

use super::{Fault, PartialReply, add_turn, append, items, text};
use crate::{
    model::{Message, Request, ToolCall},
    record::Failure,
};

/// The protocol needs a limit. Every model since Claude 4 allows this one.
const MAX_TOKENS: u32 = 32_000;

pub fn body(model: &str, request: &Request, stream: bool) -> Value {
    let block = |text: &str| json!({ "type": "text", "text": text });
    let cached = || json!({ "type": "ephemeral" });
    let mut body = json!({ "model": model, "max_tokens": MAX_TOKENS, "stream": stream });
    if let Some(slot) = request.system.slot() {
        body["system"] = json!([block(&slot)]);
        if request.system.shared {
            body["system"][0]["cache_control"] = cached();
        }
    }
    let mut turns = Vec::new();
    for message in &request.messages {
        let (role, blocks) = match message {
            Message::User(text) => ("user", vec![block(text)]),
            Message::File(file) => {
                let source = json!({ "type": "base64", "media_type": file.media_type, "data": *file.base64 });
                (
                    "user",
                    vec![
                        json!({ "type": if file.is_pdf() { "document" } else { "image" }, "source": source }),
                    ],
                )
            }
            Message::Assistant { native, .. } if !native.is_empty() => ("assistant", native.clone()),
            Message::Assistant { text, calls, .. } if !calls.is_empty() => {
                let call = |call: &ToolCall| json!({ "type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments });
                let said = (!text.trim().is_empty()).then(|| block(text));
                ("assistant", said.into_iter().chain(calls.iter().map(call)).collect())
            }
            Message::Assistant { text, .. } if text.trim().is_empty() => continue,
            Message::Assistant { text, .. } => ("assistant", vec![block(text)]),
            Message::Tool { id, text, is_error } => {
                let result = json!({ "type": "tool_result", "tool_use_id": id, "content": text, "is_error": is_error });
                ("user", vec![result])
            }
        };
        add_turn(&mut turns, role, "content", blocks);
    }
    if !request.tools.is_empty() {
        let tools = request.tools.iter().map(|tool| {
            let mut definition =
                json!({ "name": tool.name, "description": tool.description, "input_schema": tool.parameters });
            if tool.strict {
                definition["strict"] = true.into();
            }
            definition
        });
        body["tools"] = tools.collect();
        // The next turn of a tool loop starts with all of this one.
        let continued = turns.last_mut().filter(|_| !request.ends_at_call);
        if let Some(last) = continued.and_then(|turn| turn["content"].as_array_mut()?.last_mut()) {
            last["cache_control"] = cached();
        }
    }
    if let Some(schema) = &request.schema {
        body["output_config"] = json!({ "format": { "type": "json_schema", "schema": schema } });
    }
    body["messages"] = turns.into();
    body
}

pub fn read(draft: &mut PartialReply, event: &Value) -> Result<(), Fault> {
    draft.name(&event.get("message").unwrap_or(event)["model"]);
    let (index, delta) = (event["index"].as_u64().unwrap_or(0), &event["delta"]);
    match text(&event["type"]) {
        "message_start" => read_usage(draft, &event["message"]["usage"]),
        "content_block_start" => drop(draft.pieces.insert(index, event["content_block"].clone())),
        "content_block_delta" => {
            let block = draft.pieces.entry(index).or_insert_with(|| json!({ "type": "text" }));
            for key in ["text", "thinking", "signature", "partial_json"] {
                if let Some(piece) = delta[key].as_str() {
                    append(block, key, piece);
                }
            }
            draft.reply.text += text(&delta["text"]);
        }
        "message_delta" => end(draft, &delta["stop_reason"], &event["usage"]),
        _ if event["content"].is_array() => {
            draft.pieces = (0..).zip(items(&event["content"]).iter().cloned()).collect();
            end(draft, &event["stop_reason"], &event["usage"]);
        }
        _ => {}
    }
    Ok(())
}

fn end(draft: &mut PartialReply, reason: &Value, usage: &Value) {
    read_usage(draft, usage);
    match text(reason) {
        "" => {}
        "max_tokens" | "model_context_window_exceeded" => draft.end(Some(Failure::CutOff)),
        "refusal" => draft.end(Some(Failure::Declined)),
        "schema_enforcement_failed" => draft.void = Some("the reply ended with schema_enforcement_failed"),
        _ => draft.end(None),
    }
}

/// Counts are cumulative, and a later event may leave some out. `input_tokens` has no cached tokens in it.
fn read_usage(draft: &mut PartialReply, usage: &Value) {
    let parts = ["input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"];
    let total = &mut draft.reply.usage;
    total.input = total
        .input
        .max(parts.into_iter().filter_map(|part| usage[part].as_u64()).reduce(u64::saturating_add));
    total.cached = total.cached.max(usage["cache_read_input_tokens"].as_u64());
    total.written = total.written.max(usage["cache_creation_input_tokens"].as_u64());
    total.output = total.output.max(usage["output_tokens"].as_u64());
}

pub fn finish(draft: &mut PartialReply) {
    draft.reply.text.clear();
    for mut block in std::mem::take(&mut draft.pieces).into_values() {
        let streamed = block.as_object_mut().and_then(|block| block.shift_remove("partial_json"));
        match text(&block["type"]) {
            // An empty text block is refused when it is sent back.
            "text" if text(&block["text"]).is_empty() => continue,
            "text" => draft.reply.text += text(&block["text"]),
            "thinking" => draft.reasoning += text(&block["thinking"]),
            "tool_use" => {
                draft.call(&block["id"], &block["name"], streamed.as_ref().unwrap_or(&block["input"]));
                let input =
                    draft.reply.calls.last().map(|call| &call.arguments).filter(|input| input.is_object());
                block["input"] = input.cloned().unwrap_or(json!({}));
            }
            _ => {}
        }
        draft.reply.native.push(block);
    }
}
