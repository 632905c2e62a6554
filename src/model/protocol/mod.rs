//! The four wire formats. Each writes a request's body, and folds a reply's events into a draft; a reply that
//! was not streamed is one event.

mod anthropic;
mod chat;
mod gemini;
mod responses;

use std::collections::BTreeMap;

pub(super) use responses::for_responses;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    Message, Reply, Request, ToolCall,
    fault::{Cause, Fault},
};
use crate::{
    base::json::{items, text},
    config::Effort,
    record::Failure,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Protocol {
    Chat,
    Responses,
    Anthropic,
    Gemini,
}

/// A reply while it arrives.
#[derive(Default)]
pub struct PartialReply {
    pub reply: Reply,
    pub reasoning: String,
    /// Blocks or tool calls that arrive in pieces, by their index.
    pieces: BTreeMap<u64, Value>,
    /// Whether the server said that this was all.
    ended: bool,
    /// Why the server says that this reply must not be used.
    void: Option<&'static str>,
}

impl PartialReply {
    pub fn end(&mut self, failure: Option<Failure>) {
        self.ended = true;
        self.reply.failure = self.reply.failure.or(failure);
    }

    fn name(&mut self, model: &Value) {
        if self.reply.model.is_none() && !text(model).is_empty() {
            self.reply.model = Some(crate::base::text::line(text(model), 200));
        }
    }

    fn call(&mut self, id: &Value, name: &Value, arguments: &Value) {
        let arguments = match arguments {
            Value::String(json) if !json.trim().is_empty() => {
                serde_json::from_str(json).unwrap_or(arguments.clone())
            }
            Value::Object(_) => arguments.clone(),
            _ => json!({}),
        };
        let id = match text(id) {
            "" => format!("call_{}", self.reply.calls.len()),
            id => id.into(),
        };
        self.reply.calls.push(ToolCall { id, name: text(name).into(), arguments });
    }
}

impl Protocol {
    /// Completes the path of a base URL, with or without its version.
    pub(super) fn path(self, base: &str, model: &str, stream: bool) -> String {
        let (version, end) = match self {
            Self::Chat => ("/v1", "/chat/completions".into()),
            Self::Responses => ("/v1", "/responses".into()),
            Self::Anthropic => ("/v1", "/messages".into()),
            Self::Gemini => {
                let method = if stream { "streamGenerateContent" } else { "generateContent" };
                ("/v1beta", format!("/models/{}:{method}", model.trim_start_matches("models/")))
            }
        };
        // OpenAI's clients take a base with its version; the others' take one without.
        let versioned =
            base.contains("/v1") || (matches!(self, Self::Chat | Self::Responses) && !base.is_empty());
        match base {
            whole if whole.ends_with(&end) => whole.into(),
            _ if versioned => format!("{base}{end}"),
            _ => format!("{base}{version}{end}"),
        }
    }

    /// The parameters that ask `model` for `effort`, or for the nearest that the protocol has.
    pub(super) fn effort(self, model: &str, effort: Effort) -> Value {
        match self {
            Self::Chat => json!({ "reasoning_effort": effort }),
            Self::Responses => json!({ "reasoning": { "effort": effort } }),
            Self::Anthropic if effort == Effort::None => json!({ "thinking": { "type": "disabled" } }),
            Self::Anthropic => json!({ "output_config": { "effort": effort.max(Effort::Low) } }),
            Self::Gemini => {
                json!({ "generationConfig": { "thinkingConfig": gemini::thinking(model, effort) } })
            }
        }
    }

    /// A reply that came in one piece, to a request that was no tool loop's.
    pub(super) fn read_whole(self, reply: &Value) -> Result<Reply, Fault> {
        let mut draft = PartialReply::default();
        self.read(&mut draft, reply)?;
        self.finish(draft, false)
    }

    pub(super) fn body(self, model: &str, request: &Request, stream: bool) -> Value {
        match self {
            Self::Chat => chat::body(model, request, stream),
            Self::Responses => responses::body(model, request, stream),
            Self::Anthropic => anthropic::body(model, request, stream),
            Self::Gemini => gemini::body(request),
        }
    }

    pub(super) fn read(self, draft: &mut PartialReply, event: &Value) -> Result<(), Fault> {
        match self {
            Self::Chat => chat::read(draft, event),
            Self::Responses => responses::read(draft, event),
            Self::Anthropic => anthropic::read(draft, event),
            Self::Gemini => gemini::read(draft, event),
        }
    }

    /// A model that `has_used_tools` may have nothing to add. Otherwise a reply with no content is an outage.
    pub(super) fn finish(self, mut draft: PartialReply, has_used_tools: bool) -> Result<Reply, Fault> {
        if let Some(why) = draft.void {
            return Err(Fault::unusable(why, draft.reply.usage));
        }
        if !draft.ended {
            let why = "the reply has no finish reason: it broke off, or is not in this provider's protocol";
            return Err(Fault { usage: draft.reply.usage.into(), ..Fault::new(Cause::Outage, why) });
        }
        match self {
            Self::Chat => chat::finish(&mut draft),
            Self::Responses => responses::finish(&mut draft),
            Self::Anthropic => anthropic::finish(&mut draft),
            Self::Gemini => {}
        }
        let PartialReply { mut reply, mut reasoning, .. } = draft;
        if let (Some(thought), answer) = crate::base::text::split_reasoning(&reply.text) {
            reasoning += thought;
            reply.text = answer.to_owned();
        }
        // Only a turn with tool calls has to go back exactly as it came.
        if reply.calls.is_empty() {
            reply.native.clear();
            if reply.text.is_empty() && reasoning.is_empty() && reply.failure.is_none() && !has_used_tools {
                return Err(Fault::unusable("the reply has no content", reply.usage));
            }
        }
        reply.reasoning = Some(reasoning).filter(|reasoning| !reasoning.is_empty());
        Ok(reply)
    }
}

/// Adds a piece to the string under `key`.
fn append(object: &mut Value, key: &str, piece: &str) {
    match object.as_object_mut().map(|object| object.entry(key).or_insert(Value::Null)) {
        Some(Value::String(text)) => text.push_str(piece),
        Some(other) => *other = piece.into(),
        None => {}
    }
}

/// One message each, but for files, which go with the user's text beside them.
fn turns(messages: &[Message]) -> impl Iterator<Item = &[Message]> {
    use Message::{File, User};
    messages.chunk_by(|a, b| matches!((a, b), (File(_), File(_) | User(_)) | (User(_), File(_))))
}

/// Adds parts to the last turn if it has this role, since results of parallel calls must share one turn.
fn add_turn(turns: &mut Vec<Value>, role: &str, key: &str, parts: Vec<Value>) {
    match turns.last_mut().filter(|last| last["role"] == role).and_then(|last| last[key].as_array_mut()) {
        Some(last) => last.extend(parts),
        None => turns.push(json!({ "role": role, key: parts })),
    }
}
