//! Requests and replies, in the shapes that providers and frameworks give them.

use serde_json::{Value, json};

use super::Call;
use crate::{
    base::json::{items, unpacked},
    cases::{Turn, field::as_text},
    record::logged::{Role, content, fields, function, role, unbatched},
};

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
    let messages =
        lists.map(unbatched).filter_map(Value::as_array).find(|list| list.first().and_then(role).is_some());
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
    let answered = messages.last().filter(|last| role(last) == Some(Role::Assistant));
    call.reply = answered.and_then(message_reply);
    let asked = &messages[..messages.len() - usize::from(answered.is_some())];
    for message in asked {
        match (role(message), text(content(message))) {
            (Some(Role::System), system) => call.system = call.system.take().or(system),
            (Some(Role::User), text) => call.turns.push(Turn { from_user: true, text: text? }),
            (Some(Role::Assistant), Some(text)) if !text.is_empty() => {
                call.turns.push(Turn { from_user: false, text })
            }
            _ => {}
        }
    }
    let is_asking =
        asked.iter().rev().filter_map(role).find(|role| *role != Role::System) == Some(Role::User);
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
    let parts = items(content(message));
    let listed = fields(message)["tool_calls"].as_array().filter(|calls| !calls.is_empty());
    let call = |call: &Value| {
        let (name, arguments) = function(call);
        Some(json!({ "name": name.as_str()?, "arguments": arguments? }))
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
