//! Cases: labelled rows and agent tasks, and the split between training and held-out ones.

pub mod tasks;

use std::borrow::Cow;

use crate::record::{Digest, Split};

#[derive(Clone, Debug)]
pub struct Case {
    /// Unique, and stable when rows are added or reordered.
    pub id: String,
    /// Covers all that an executor is given, and nothing else: equal keys share their replies.
    pub key: Digest,
    pub split: Split,
    pub input: Input,
    /// One label per item. A task has none.
    pub expected: Vec<String>,
}

#[derive(Clone, Debug)]
pub enum Input {
    Row(Row),
    Task(Box<tasks::Task>),
}

#[derive(Clone, Debug)]
pub struct Row {
    /// What follows the system prompt; nearly always one user message.
    pub messages: Vec<Turn>,
    /// The columns other than the label, for a prompt that is a template.
    pub fields: serde_json::Map<String, serde_json::Value>,
}

#[derive(Clone, Debug)]
pub struct Turn {
    pub from_user: bool,
    pub text: String,
}

impl Case {
    /// The input as a person would read it.
    pub fn text(&self) -> Cow<'_, str> {
        match &self.input {
            Input::Row(row) => match &row.messages[..] {
                [only] => only.text.as_str().into(),
                turns => turns.iter().map(|turn| turn.text.as_str()).collect::<Vec<_>>().join("\n\n").into(),
            },
            Input::Task(task) => task.instruction.as_str().into(),
        }
    }

    pub fn task(&self) -> Option<&tasks::Task> {
        match &self.input {
            Input::Task(task) => Some(task),
            Input::Row(_) => None,
        }
    }
}

#[derive(Debug)]
pub struct Cases {
    pub all: Vec<Case>,
    /// Covers inputs, labels and the split, in any order.
    pub digest: Digest,
    /// The distinct labels, most frequent first; empty when the answers are free text or numbers.
    pub classes: Vec<String>,
}
