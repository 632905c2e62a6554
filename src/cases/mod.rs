//! Cases: labelled rows and agent tasks, and the split between training and held-out ones.

pub mod attachment;
mod census;
pub mod columns;
pub mod families;
pub mod field;
pub mod label;
pub mod loose_json;
mod rows;
pub mod table;
pub mod tasks;
#[cfg(test)]
mod tests;

use std::{borrow::Cow, collections::HashMap};

use attachment::Attachment;
pub use census::{Census, Drafted, Labeller, Origin};

use crate::{
    base::{Error, Result},
    config::{Config, FILE_NAME},
    harness::Project,
    record::{Digest, Split},
};

#[derive(Clone, Debug)]
pub struct Case {
    /// Unique, and stable when rows are added or reordered.
    pub id: String,
    /// Covers all that an executor is given, and nothing else: equal keys share their replies.
    pub key: Digest,
    pub split: Split,
    pub input: Input,
    /// One label per item. An object, a set of tags or a choice of answers is one label, in JSON. A task has none.
    pub expected: Vec<String>,
    /// No change may break it.
    pub must_pass: bool,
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
    /// The columns that the prompt names as `{{ column }}`; never the label.
    pub fields: serde_json::Map<String, serde_json::Value>,
    /// They go with the last message.
    pub files: Vec<Attachment>,
}

#[derive(Clone, Debug)]
pub struct Turn {
    pub from_user: bool,
    pub text: String,
}

impl Turn {
    pub fn role(&self) -> &'static str {
        if self.from_user { "user" } else { "assistant" }
    }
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

    /// All that the model is told of the case: the fields that fill the prompt, the files, and the input with its roles.
    pub fn shown(&self) -> String {
        let Input::Row(row) = &self.input else { return self.text().into() };
        let input = match &row.messages[..] {
            [only] => only.text.clone(),
            turns => turns
                .iter()
                .map(|turn| format!("{}: {}", turn.role(), turn.text))
                .collect::<Vec<_>>()
                .join("\n\n"),
        };
        let fields = row.fields.iter().map(|(name, value)| (name, field::as_text(value)));
        let fields =
            fields.filter(|(_, value)| *value != input).map(|(name, value)| format!("{name}: {value}"));
        let files = row.files.iter().map(|file| format!("Attached: {}", file.alias()));
        let mut lines: Vec<String> = fields.filter(|line| !input.contains(line)).chain(files).collect();
        lines.extend(Some(input).filter(|input| !input.is_empty()));
        lines.join("\n")
    }

    /// The turns as `role` and `content` objects, if there are several.
    pub fn conversation(&self) -> Option<serde_json::Value> {
        let Input::Row(Row { messages, .. }) = &self.input else { return None };
        let turns =
            messages.iter().map(|turn| serde_json::json!({ "role": turn.role(), "content": turn.text }));
        (messages.len() > 1).then(|| turns.collect())
    }

    pub fn files(&self) -> &[Attachment] {
        match &self.input {
            Input::Row(row) => &row.files,
            Input::Task(_) => &[],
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
    pub census: Census,
}

impl Cases {
    pub fn load(project: &Project) -> Result<Self> {
        if project.config.data.tasks.is_some() {
            return Ok(Self::new(tasks::load(project)?, Vec::new(), Census::default()));
        }
        Self::from_rows(&project.config, &project.prompt_text(&project.working_harness()?.files))
    }

    /// The cases of `[data] path`, for a harness whose prompt has this text.
    pub fn from_rows(config: &Config, prompt: &str) -> Result<Self> {
        let path = config.data.path.as_ref().ok_or_else(|| {
            Error::input(format!("{FILE_NAME} names no data"))
                .hint(r#"set path = "labels.csv" or tasks = "tasks/" under [data]"#)
        })?;
        rows::load(config, path, prompt)
    }

    pub fn new(all: Vec<Case>, classes: Vec<String>, census: Census) -> Self {
        let digest = |case: &Case| {
            let labels = case.expected.iter().map(|expected| label::key(expected).into_bytes());
            Digest::of([case.key.bytes().to_vec(), vec![case.split as u8]].into_iter().chain(labels)).bytes()
        };
        let mut digests: Vec<_> = all.iter().map(digest).collect();
        digests.sort_unstable();
        Self { digest: Digest::of(digests), all, classes, census }
    }

    /// Each class with its number of items, most frequent first.
    pub fn class_counts(&self) -> Vec<(&str, usize)> {
        let mut counts = HashMap::<Cow<str>, usize>::new();
        let labels = self.all.iter().flat_map(|case| &case.expected);
        labels
            .flat_map(|label| label::members(label))
            .for_each(|label| *counts.entry(label).or_default() += 1);
        self.classes
            .iter()
            .map(|class| (class.as_str(), counts.get(class.as_str()).copied().unwrap_or(0)))
            .collect()
    }

    /// The positions in `all` of one side's cases.
    pub fn side(&self, split: Split) -> Vec<usize> {
        (0..self.all.len()).filter(|&at| self.all[at].split == split).collect()
    }
}

/// A case's side depends on nothing but its own identity and the share that is held out.
pub fn split_of(identity: Digest, holdout: f64) -> Split {
    if identity.fraction() < holdout { Split::Holdout } else { Split::Train }
}
