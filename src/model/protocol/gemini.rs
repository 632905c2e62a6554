//! Gemini's `generateContent`.

use serde_json::{Value, json};

use super::{Cause, Fault, PartialReply, add_turn, items, text};
use crate::{
    config::Effort,
    model::{Message, Request, ToolCall},
    record::{Failure, Usage},
};

pub fn body(request: &Request) -> Value {
    let mut body = json!({});
    if let Some(slot) = request.system.slot() {
        body["systemInstruction"] = json!({ "parts": [{ "text": slot }] });
    }
    let mut turns = Vec::new();
    let (mut asked, mut parts): (&[ToolCall], &[Value]) = (&[], &[]);
    for message in &request.messages {
        let (role, added) = match message {
            Message::User(text) => ("user", vec![json!({ "text": text })]),
            Message::File(file) => {
                ("user", vec![json!({ "inlineData": { "mimeType": file.media_type, "data": *file.base64 } })])
            }
            Message::Assistant { calls, native, .. } if !native.is_empty() => {
                (asked, parts) = (calls, native);
                ("model", native.clone())
            }
            Message::Assistant { text, calls, .. } if !calls.is_empty() => {
                (asked, parts) = (calls, &[]);
                // A call that Gemini did not make itself needs this in the place of a signature.
                let call = |call: &ToolCall| {
                    let call = json!({ "name": call.name, "args": call.arguments });
                    json!({ "functionCall": call, "thoughtSignature": "skip_thought_signature_validator" })
                };
                let said = (!text.is_empty()).then(|| json!({ "text": text }));
                ("model", said.into_iter().chain(calls.iter().map(call)).collect())
            }
            Message::Assistant { text, .. } if text.is_empty() => continue,
            Message::Assistant { text, .. } => ("model", vec![json!({ "text": text })]),
            Message::Tool { id, text, is_error } => {
                let name = asked.iter().find(|call| call.id == *id).map(|call| &call.name);
                let key = if *is_error { "error" } else { "output" };
                let mut response = json!({ "name": name, "response": { key: text } });
                // An id goes back only if it is Gemini's own.
                if parts.iter().any(|part| part["functionCall"]["id"] == **id) {
                    response["id"] = id.as_str().into();
                }
                ("user", vec![json!({ "functionResponse": response })])
            }
        };
        add_turn(&mut turns, role, "parts", added);
    }
    body["contents"] = turns.into();
    if !request.tools.is_empty() {
        let declarations = request.tools.iter().map(|tool| {
            json!({ "name": tool.name, "description": tool.description, "parametersJsonSchema": tool.parameters })
        });
        body["tools"] = json!([{ "functionDeclarations": declarations.collect::<Value>() }]);
    }
    if let Some(schema) = &request.schema {
        body["generationConfig"] =
            json!({ "responseMimeType": "application/json", "responseJsonSchema": schema });
    }
    body
}

/// Gemini 2 takes a number of tokens, and later models a level.
pub fn thinking(model: &str, effort: Effort) -> Value {
    let (level, tokens) = match effort {
        Effort::None => return json!({ "thinkingBudget": 0 }),
        Effort::Minimal => ("MINIMAL", 512),
        Effort::Low => ("LOW", 1024),
        Effort::Medium => ("MEDIUM", 8192),
        Effort::High => ("HIGH", 24_576),
        Effort::Xhigh | Effort::Max => ("XHIGH", 24_576),
    };
    if model.contains("gemini-2") {
        json!({ "thinkingBudget": tokens })
    } else {
        json!({ "thinkingLevel": level })
    }
}

pub fn read(draft: &mut PartialReply, event: &Value) -> Result<(), Fault> {
    draft.name(&event["modelVersion"]);
    if let usage @ Value::Object(_) = &event["usageMetadata"] {
        let output = ["candidatesTokenCount", "thoughtsTokenCount"].map(|part| usage[part].as_u64());
        draft.reply.usage = Usage {
            input: usage["promptTokenCount"].as_u64(),
            cached: usage["cachedContentTokenCount"].as_u64(),
            written: None,
            output: output.into_iter().flatten().reduce(u64::saturating_add),
            usd: None,
        };
    }
    let candidate = &event["candidates"][0];
    for part in items(&candidate["content"]["parts"]) {
        match &part["functionCall"] {
            call @ Value::Object(_) => draft.call(&call["id"], &call["name"], &call["args"]),
            _ if part["thought"] == true => draft.reasoning += text(&part["text"]),
            _ => draft.reply.text += text(&part["text"]),
        }
        if *part != json!({ "text": "" }) {
            draft.reply.native.push(part.clone());
        }
    }
    let blocked = event["promptFeedback"]["blockReason"].as_str();
    match blocked.unwrap_or(text(&candidate["finishReason"])) {
        "" | "FINISH_REASON_UNSPECIFIED" => {}
        "STOP" => draft.end(None),
        "MAX_TOKENS" | "CONTINUATION" => draft.end(Some(Failure::CutOff)),
        reason @ "PUP_LIMITED_DISABLED" => {
            return Err(Fault::new(
                Cause::Key,
                format!("the account is restricted for prohibited use: {reason}"),
            ));
        }
        // These come and go between tries of one request.
        reason @ ("OTHER" | "MALFORMED_FUNCTION_CALL" | "MALFORMED_RESPONSE") if blocked.is_none() => {
            return Err(Fault::new(Cause::Outage, format!("the reply ended with finishReason {reason}")));
        }
        reason => {
            draft.reply.detail = Some(reason.into());
            draft.end(Some(Failure::Declined));
        }
    }
    Ok(())
}
