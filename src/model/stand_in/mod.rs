//! The demo's model, which needs no key and no network. It is a few rules of thumb, not a language model, and
//! it knows nothing of the sample data: it follows the prompt that it is sent, and edits from the evidence.

mod agent;
mod editor;
mod labeller;
mod task_editor;

use serde_json::Value;

use super::{Message, Reply, Request, ToolCall};

pub const STAND_IN: &str = "demo/stand-in";

pub fn reply(request: &Request) -> Reply {
    if request.tools.is_empty() || request.ends_at_call {
        labeller::reply(request)
    } else if request.tools.iter().any(|tool| tool.name == "shell") {
        agent::reply(request)
    } else if role(request) == "select"
        || listed(request).iter().any(|path| path.ends_with("/deliverable.md"))
    {
        task_editor::reply(request)
    } else {
        editor::reply(request)
    }
}

fn task(request: &Request) -> &str {
    request.messages.first().map_or("", Message::text)
}

fn role(request: &Request) -> &str {
    task(request).lines().find_map(|line| line.strip_prefix("Your role: ")).unwrap_or_default()
}

/// The files that an editor is told of.
fn listed(request: &Request) -> Vec<&str> {
    task(request)
        .lines()
        .filter_map(|line| Some(line.strip_suffix(" bytes)")?.rsplit_once(" (")?.0))
        .collect()
}

/// What each tool call so far has returned.
fn results(request: &Request) -> Vec<&str> {
    request
        .messages
        .iter()
        .filter(|message| matches!(message, Message::Tool { .. }))
        .map(Message::text)
        .collect()
}

fn call<'a>(request: &Request, calls: impl IntoIterator<Item = (&'a str, Value)>) -> Reply {
    let numbered = calls.into_iter().zip(results(request).len()..);
    let calls = numbered.map(|((name, arguments), number)| ToolCall {
        id: format!("call{number}"),
        name: name.into(),
        arguments,
    });
    Reply { calls: calls.collect(), ..Reply::default() }
}

fn say(text: impl Into<String>) -> Reply {
    Reply { text: text.into(), ..Reply::default() }
}

/// The pieces of `text` that stand between two of `mark`.
fn between(text: &str, mark: char) -> impl Iterator<Item = &str> {
    text.split(mark).skip(1).step_by(2)
}
