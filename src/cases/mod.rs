//! Cases: labelled rows and agent tasks, and the split between training and held-out ones.

mod census;
pub mod columns;
pub mod field;
pub mod label;
pub mod loose_json;
mod rows;
pub mod table;
pub mod tasks;
#[cfg(test)]
mod tests;

use std::{borrow::Cow, collections::HashMap};

pub use census::Census;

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
    #[allow(dead_code)]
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

    /// All that the model is told of the case: the input, after the fields that fill the prompt.
    pub fn shown(&self) -> String {
        let fields = match &self.input {
            Input::Row(row) => Some(&row.fields),
            Input::Task(_) => None,
        };
        let field = |(name, value)| format!("{name}: {}\n", field::as_text(value));
        fields.into_iter().flatten().map(field).chain([self.text().into()]).collect()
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
        Self::from_rows(&project.config, &project.layout.always_on(&project.working_harness()?.files))
    }

    /// The cases of `[data] path`, for a harness with this always-on text.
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
