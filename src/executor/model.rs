//! One model call per case, with the always-on text as the system prompt.

use std::{cell::RefCell, collections::HashMap, ops::Range, rc::Rc, sync::LazyLock};

use regex::Regex;
use serde_json::{Map, Value};

use crate::{
    base::Result,
    cases::{Case, Input},
    config::Runner,
    harness::Harness,
    model::{Account, Message, Model, Reply, Request, System},
    record::{Attempt, Digest, Ran},
    services::Services,
};

static PLACEHOLDER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\{\{[^{}\n]+\}\}").expect("the pattern is valid"));

pub struct ModelExecutor {
    services: Rc<Services>,
    model: Model,
    /// By the harness's digest.
    prompts: RefCell<HashMap<Digest, Prompt>>,
}

impl ModelExecutor {
    pub fn new(services: &Rc<Services>, runner: &Runner) -> Result<Self> {
        let model = services.models.open(runner, Account::Executor)?;
        Ok(Self { services: services.clone(), model, prompts: RefCell::default() })
    }

    pub fn name(&self) -> String {
        self.model.name().into()
    }

    pub fn identity(&self) -> Digest {
        self.model.identity()
    }

    pub fn ceiling(&self) -> usize {
        self.model.ceiling()
    }

    pub fn preview(&self, harness: &Harness, case: &Case) -> String {
        self.model.preview(&self.request(harness, case))
    }

    pub fn cached(&self, harness: &Harness, case: &Case, trial: u32) -> Option<Attempt> {
        self.model.cached(&self.request(harness, case), &trial.to_string()).map(attempt)
    }

    pub async fn run(&self, harness: &Harness, case: &Case, trial: u32) -> Result<Ran<Attempt>> {
        Ok(match self.model.ask(&self.request(harness, case), &trial.to_string()).await? {
            Ran::Done(reply) => Ran::Done(attempt(reply)),
            Ran::Unavailable(reason) => Ran::Unavailable(reason),
        })
    }

    fn request(&self, harness: &Harness, case: &Case) -> Request {
        let mut prompts = self.prompts.borrow_mut();
        let always_on = || Prompt::new(&self.services.project.layout.always_on(&harness.files));
        let prompt = prompts.entry(harness.digest).or_insert_with(always_on);
        let Input::Row(row) = &case.input else { return Request::new(&prompt.system, &case.text()) };
        let turns = row.messages.iter().map(|turn| match turn.from_user {
            true => Message::User(turn.text.clone()),
            false => Message::assistant(&turn.text),
        });
        Request::with_messages(&prompt.filled(&row.fields), turns.collect())
    }
}

fn attempt(reply: Reply) -> Attempt {
    let Reply { text, reasoning, failure, detail, usage, seconds, model, .. } = reply;
    Attempt { reply: text, reasoning, failure, detail, usage, seconds, model, ..Attempt::default() }
}

/// A prompt is full of braces that are no template, so only `{{ name }}` with a field's name is filled.
pub(super) struct Prompt {
    system: System,
    placeholders: Vec<Range<usize>>,
}

impl Prompt {
    pub(super) fn new(text: &str) -> Self {
        let found =
            text.contains("{{").then(|| PLACEHOLDER.find_iter(text).map(|found| found.range()).collect());
        Self { system: System::new(text), placeholders: found.unwrap_or_default() }
    }

    pub(super) fn filled(&self, fields: &Map<String, Value>) -> System {
        let (text, mut filled, mut done) = (self.system.text(), String::new(), 0);
        for range in &self.placeholders {
            let Some(value) = field(fields, text[range.start + 2..range.end - 2].trim()) else { continue };
            filled += &text[done..range.start];
            match value {
                Value::String(value) => filled += value,
                Value::Null => {}
                other => filled += &other.to_string(),
            }
            done = range.end;
        }
        if done == 0 { self.system.clone() } else { System::once(&(filled + &text[done..])) }
    }
}

/// A field by its name, or a nested one by its dotted path.
fn field<'a>(fields: &'a Map<String, Value>, name: &str) -> Option<&'a Value> {
    fields.get(name).or_else(|| {
        let (outer, inner) = name.split_once('.')?;
        field(fields.get(outer)?.as_object()?, inner)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fills_only_the_fields_and_only_once() {
        let fields = serde_json::json!({ "城市": "{{ n }}", "n": 2, "user": { "plan": "pro" } });
        let prompt = Prompt::new(r#"{{城市}} {{ n }} {{ user.plan }} {{ other }} {% if %} {{"a": 1}}"#);
        let filled = prompt.filled(fields.as_object().unwrap());
        assert_eq!(filled.text(), r#"{{ n }} 2 pro {{ other }} {% if %} {{"a": 1}}"#);
    }
}
