//! A logged message, in the shapes that providers and frameworks give it.

use serde_json::Value;

use crate::base::json::unpacked;

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    System,
    User,
    Assistant,
    Tool,
}

/// LangChain's chat models take a batch, so their list is inside another.
pub fn unbatched(list: &Value) -> &Value {
    if list[0][0].is_object() { &list[0] } else { list }
}

/// LangChain wraps a message's fields in `kwargs` or `data`.
pub fn fields(message: &Value) -> &Value {
    let inside = |key| message.get(key).filter(|it| it.is_object());
    ["kwargs", "data", "message"].into_iter().find_map(inside).unwrap_or(message)
}

/// A message may also be a pair of role and content.
pub fn role(message: &Value) -> Option<Role> {
    let class = message["id"].as_array().and_then(|path| path.last()).unwrap_or(&Value::Null);
    let names = [
        &fields(message)["role"],
        &message["role"],
        &fields(message)["type"],
        &message["type"],
        class,
        &message[0],
    ];
    names.into_iter().find_map(|name| match name.as_str()? {
        "system" | "developer" | "SystemMessage" => Some(Role::System),
        "user" | "human" | "HumanMessage" => Some(Role::User),
        "assistant" | "ai" | "model" | "AIMessage" => Some(Role::Assistant),
        "tool" | "function" | "ToolMessage" | "function_call" | "function_call_output" => Some(Role::Tool),
        _ => None,
    })
}

pub fn content(message: &Value) -> &Value {
    let keys = ["content", "parts", "content_parts", "text", "output"];
    let named = keys.iter().find_map(|key| fields(message).get(key).filter(|it| !it.is_null()));
    named.or(message.get(1)).unwrap_or(&Value::Null)
}

/// The name and the arguments of a call.
pub fn function(call: &Value) -> (&Value, Option<Value>) {
    let function = call.get("function").unwrap_or(call);
    let arguments = ["arguments", "args", "input"].iter().find_map(|key| function.get(key));
    (&function["name"], arguments.cloned().map(unpacked))
}
