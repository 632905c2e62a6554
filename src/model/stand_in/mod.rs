//! The demo's model, which needs no key and no network. It is a few rules of thumb, not a language model, and
//! it knows nothing of the sample data: it follows the prompt that it is sent, and edits from the evidence.

mod editor;
mod labeller;

use super::{Reply, Request};

pub const STAND_IN: &str = "demo/stand-in";

pub fn reply(request: &Request) -> Reply {
    match request.tools.is_empty() {
        true => labeller::reply(request),
        false => editor::reply(request),
    }
}

fn say(text: impl Into<String>) -> Reply {
    Reply { text: text.into(), ..Reply::default() }
}

/// The pieces of `text` that stand between two of `mark`.
fn between(text: &str, mark: char) -> impl Iterator<Item = &str> {
    text.split(mark).skip(1).step_by(2)
}
