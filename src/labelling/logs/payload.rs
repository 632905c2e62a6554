//! Requests and replies, in the shapes that providers and frameworks give them.

use serde_json::{Value, json};

use super::Call;
use crate::cases::{Turn, field::as_text};

/// Exports often hold JSON as a string.
pub fn unpacked(value: Value) -> Value {
    let inside = value.as_str().filter(|text| text.starts_with(['{', '[', '"']));
    inside.and_then(|json| serde_json::from_str(json).ok()).unwrap_or(value)
}

/// LangChain wraps a message's fields in `kwargs` or `data`.
fn fields(message: &Value) -> &Value {
    ["kwargs", "data", "message"]
        .iter()
        .find_map(|key| message.get(key).filter(|it| it.is_object()))
        .unwrap_or(message)
}

fn role(message: &Value) -> Option<&'static str> {
    let class = message["id"].as_array().and_then(|path| path.last()).unwrap_or(&Value::Null);
    let names = [&message["role"], &fields(message)["type"], &message["type"], class, &message[0]];
    names.into_iter().find_map(|name| match name.as_str()? {
        "system" | "developer" | "SystemMessage" => Some("system"),
        "user" | "human" | "HumanMessage" => Some("user"),
        "assistant" | "ai" | "model" | "AIMessage" => Some("assistant"),
        "tool" | "function" | "ToolMessage" | "function_call" | "function_call_output" => Some("tool"),
        _ => None,
    })
}

fn content(message: &Value) -> &Value {
    let keys = ["content", "parts", "content_parts", "text", "output"];
    let named = keys.iter().find_map(|key| fields(message).get(key).filter(|it| !it.is_null()));
    named.or(message.get(1)).unwrap_or(&Value::Null)
}

fn part_text(part: &Value) -> Option<&str> {
    part.as_str().or(part["text"].as_str()).or(part["content"].as_str().filter(|_| part["type"] == "text"))
}

/// `None` if a part is no text.
pub fn text(content: &Value) -> Option<String> {
    match content.as_array() {
        Some(parts) => Some(parts.iter().map(part_text).collect::<Option<Vec<_>>>()?.join("\n")),
        None => Some(as_text(content).into_owned()),
    }
}

/// `None` for a request that cannot be made again from text alone.
pub fn request(input: Value) -> Option<Call> {
    let (input, mut call) = (unpacked(input), Call::default());
    let lists = ["messages", "input", "contents"].iter().filter_map(|key| input.get(key)).chain([&input]);
    // LangChain's chat models take a batch, so their list is inside another.
    let lists = lists.map(|list| if list[0][0].is_object() { &list[0] } else { list });
    let messages = lists.filter_map(Value::as_array).find(|list| list.first().and_then(role).is_some());
    call.system = ["system", "instructions"].iter().find_map(|key| text(input.get(key)?));
    let Some(messages) = messages else {
        match input {
            Value::Object(mut fields) if fields.contains_key("model") => {
                call.turns.push(said(&fields.remove("input").or(fields.remove("prompt"))?)?)
            }
            Value::Object(fields) => call.fields = fields,
            other => call.turns.push(said(&other)?),
        }
        return Some(call).filter(|call| !call.turns.is_empty() || !call.fields.is_empty());
    };
    let answered = messages.last().filter(|last| role(last) == Some("assistant"));
    call.reply = answered.and_then(message_reply);
    let asked = &messages[..messages.len() - usize::from(answered.is_some())];
    for message in asked {
        match (role(message), text(content(message))) {
            (Some("system"), system) => call.system = call.system.take().or(system),
            (Some("user"), text) => call.turns.push(Turn { from_user: true, text: text? }),
            (Some("assistant"), Some(text)) if !text.is_empty() => {
                call.turns.push(Turn { from_user: false, text })
            }
            _ => {}
        }
    }
    let is_asking = asked.iter().rev().filter_map(role).find(|role| *role != "system") == Some("user");
    is_asking.then_some(call)
}

fn said(value: &Value) -> Option<Turn> {
    Some(Turn { from_user: true, text: as_text(value).into_owned() })
        .filter(|turn| !turn.text.trim().is_empty())
}

pub fn reply(output: Value) -> Option<String> {
    let written = output.as_str().map(str::to_owned);
    let output = unpacked(output);
    let last = |list| Value::as_array(list)?.last().filter(|last| role(last).is_some());
    let places = ["/choices/0", "/generations/0/0", "/generations/0", "/candidates/0/content"];
    let message = places.iter().find_map(|place| output.pointer(place));
    let message = message.or([&output["messages"], &output["output"], &output].into_iter().find_map(last));
    let is_message =
        |value: &&Value| value.is_object() && (role(value).is_some() || value.get("content").is_some());
    match message.or([&output, &output["output"]].into_iter().find(is_message)) {
        Some(message) => message_reply(message),
        None => {
            // A chain wraps its result under one name.
            let wrapped = output.as_object().filter(|fields| fields.len() == 1);
            let inner = wrapped.and_then(|fields| {
                ["output", "result", "response", "text"].iter().find_map(|key| fields.get(*key))
            });
            let bare = inner.or(Some(&output).filter(|it| it.is_string() || written.is_none()));
            bare.map(|bare| as_text(bare).into_owned()).or(written).filter(|reply| !reply.is_empty())
        }
    }
}

/// Its calls, as the executor gives them, or else its text.
fn message_reply(message: &Value) -> Option<String> {
    let parts = content(message).as_array().map_or(&[][..], Vec::as_slice);
    let listed = fields(message)["tool_calls"].as_array().filter(|calls| !calls.is_empty());
    let call = |call: &Value| {
        let function = call.get("function").unwrap_or(call);
        let arguments = ["arguments", "args", "input"].iter().find_map(|key| function.get(key))?;
        Some(json!({ "name": function["name"].as_str()?, "arguments": unpacked(arguments.clone()) }))
    };
    let mut calls: Vec<Value> =
        listed.map_or(parts, Vec::as_slice).iter().chain([message]).filter_map(call).collect();
    let reply = match calls.len() {
        0 if parts.is_empty() => as_text(content(message)).into_owned(),
        0 => parts.iter().filter_map(part_text).collect::<Vec<_>>().join("\n"),
        1 => calls.remove(0).to_string(),
        _ => Value::from(calls).to_string(),
    };
    Some(reply).filter(|reply| !reply.is_empty())
}
