//! Finding the answers in a reply.

use regex::Regex;
use serde_json::Value;
use serde_json_path::JsonPath;

use crate::{
    base::{Error, Result, text},
    cases::{
        field::as_text,
        label,
        loose_json::{self, Broken},
    },
    config::Config,
    record::Failure,
};

/// Brackets that open no JSON, after which a reply is given up on. Each may cost a pass over the reply.
const MAX_FALSE_STARTS: usize = 64;

pub struct Reader {
    answer: Option<JsonPath>,
    /// The list whose members `answer` finds. It may be empty.
    list: Option<JsonPath>,
    reason: Option<JsonPath>,
    pattern: Option<Regex>,
    schema: Option<Schema>,
}

/// How many answers a reply holds.
#[derive(Clone, Copy, PartialEq)]
pub enum Layout {
    One,
    /// One per item, so every match or line is one.
    Items,
    /// One, which may itself be a list.
    Whole,
}

/// What a reply says, in the model's own words.
#[derive(Debug, Default, PartialEq)]
pub struct Found {
    pub answers: Vec<String>,
    pub reason: Option<String>,
    pub repaired: bool,
    /// The pattern found nothing, and the answer is the whole reply.
    pub unmatched: bool,
}

/// Why a reply cannot be used, and more about it for the editors.
#[derive(Debug, PartialEq)]
pub struct Unparsed(pub Failure, pub Option<String>);

pub struct Schema {
    pub text: String,
    validator: jsonschema::Validator,
}

impl Schema {
    pub fn read(config: &Config, path: &str) -> Result<Self> {
        let invalid =
            |cause: String| Error::input(format!("{path}: {cause}")).hint("correct the JSON Schema");
        let schema: Value = serde_json::from_str(&text::read(&config.root.join(path))?)
            .map_err(|error| invalid(error.to_string()))?;
        let validator = jsonschema::validator_for(&schema).map_err(|error| invalid(error.to_string()))?;
        Ok(Self { text: schema.to_string(), validator })
    }

    /// Where and how a value breaks it.
    pub fn breach(&self, value: &Value) -> Option<String> {
        let error = self.validator.validate(value).err()?;
        Some(text::line(&format!("at ${}: {error}", error.instance_path()), 300))
    }
}

impl Reader {
    pub fn new(config: &Config) -> Result<Self> {
        let score = &config.score;
        let path = |key: &str, source: &Option<String>| {
            source.as_deref().map(JsonPath::parse).transpose().map_err(|error| {
                Error::input(format!("[score] {key} is not a JSONPath: {error}"))
                    .hint("write it like $.label, $.items[*].label or $['final answer']")
            })
        };
        let list = score.answer.as_ref().and_then(|answer| Some(answer.split_once("[*]")?.0.to_owned()));
        Ok(Self {
            answer: path("answer", &score.answer)?,
            list: path("answer", &list).unwrap_or_default(),
            reason: path("reason", &score.reason)?,
            pattern: score
                .pattern
                .as_ref()
                .map(|source| label::pattern("[score] pattern", source))
                .transpose()?,
            schema: score.schema.as_ref().map(|path| Schema::read(config, path)).transpose()?,
        })
    }

    pub fn schema_text(&self) -> Option<&str> {
        self.schema.as_ref().map(|schema| schema.text.as_str())
    }

    /// Holds a reply to the schema, and finds its reason. It gives the JSON too, where the config asks for any.
    pub fn form(&self, reply: &str) -> Result<(Found, Option<Value>), Unparsed> {
        if reply.is_empty() {
            return Err(Unparsed(Failure::Empty, None));
        }
        if self.answer.is_none() && self.schema.is_none() {
            let json = self.reason.as_ref().and_then(|_| json_in(reply, |_| true).ok());
            let reason = json.and_then(|(value, _)| self.reason_in(&value));
            return Ok((Found { reason, ..Found::default() }, None));
        }
        let has_answer = |value: &Value| {
            self.answer.as_ref().is_none_or(|path| !path.query(value).is_empty()) || self.lists_nothing(value)
        };
        let (value, repaired) = json_in(reply, has_answer)?;
        if let Some(cause) = self.schema.as_ref().and_then(|schema| schema.breach(&value)) {
            return Err(Unparsed(Failure::Schema, Some(cause)));
        }
        Ok((Found { reason: self.reason_in(&value), repaired, ..Found::default() }, Some(value)))
    }

    pub fn read(&self, reply: &str, layout: Layout) -> Result<Found, Unparsed> {
        let (mut found, json) = self.form(reply)?;
        let said: Vec<Value> = if let Some(json) = json.filter(|_| self.answer.is_some()) {
            self.answer_in(&json).into_iter().collect()
        } else if let Some(pattern) = &self.pattern {
            let matches = label::matches(pattern, reply);
            found.unmatched = matches.is_empty() && layout != Layout::Items;
            found.repaired |= found.unmatched;
            // A model may name an answer while it works towards the final one.
            let drafts = if layout == Layout::Items { 0 } else { matches.len().saturating_sub(1) };
            matches[drafts..].iter().chain(found.unmatched.then_some(&reply)).map(|&it| it.into()).collect()
        } else {
            let bare = unfenced(reply);
            found.repaired |= bare.is_some();
            let bare = bare.unwrap_or(reply);
            match layout {
                Layout::Items => vec![listed(bare, &mut found.repaired)],
                _ => vec![bare.into()],
            }
        };
        found.answers = match layout {
            Layout::Whole => said.iter().map(|whole| as_text(whole).into_owned()).collect(),
            _ => said.iter().flat_map(label::items).collect(),
        };
        if found.answers.is_empty() || (layout != Layout::Whole && found.answers.iter().any(String::is_empty))
        {
            return Err(Unparsed(Failure::NoAnswer, None));
        }
        Ok(found)
    }

    /// What `[score] answer` finds. Several values make one list.
    pub fn answer_in(&self, json: &Value) -> Option<Value> {
        let mut nodes: Vec<Value> = self.answer.as_ref()?.query(json).into_iter().cloned().collect();
        let is_list =
            nodes.len() > 1 || self.lists_nothing(json) || (self.list.is_some() && !nodes.is_empty());
        if is_list { Some(nodes.into()) } else { nodes.pop() }
    }

    fn lists_nothing(&self, value: &Value) -> bool {
        let list = self.list.as_ref().and_then(|list| list.query(value).first());
        list.and_then(Value::as_array).is_some_and(Vec::is_empty)
    }

    fn reason_in(&self, value: &Value) -> Option<String> {
        let reasons: Vec<_> = self.reason.as_ref()?.query(value).into_iter().map(as_text).collect();
        (!reasons.is_empty()).then(|| reasons.join("\n"))
    }
}

/// The reply as JSON, or else the last JSON inside it that is `wanted`; and whether that took a repair.
pub fn json_in(reply: &str, wanted: impl Fn(&Value) -> bool) -> Result<(Value, bool), Unparsed> {
    let error = match serde_json::from_str(reply) {
        Ok(value) => return Ok((value, false)),
        Err(error) => error,
    };
    let (mut rest, mut false_starts, mut last) = (reply, 0, None);
    while let Some(start) = rest.find(['{', '[']).filter(|_| false_starts < MAX_FALSE_STARTS) {
        let length = match loose_json::leading(&rest[start..]) {
            Ok((value, length)) => {
                last = Some(value).filter(&wanted).or(last);
                length
            }
            // All that follows is inside a value that never ends.
            Err(Broken::Unfinished) => break,
            Err(Broken::Invalid) => {
                false_starts += 1;
                1
            }
        };
        rest = &rest[start + length..];
    }
    last.map(|value| (value, true)).ok_or_else(|| Unparsed(Failure::NotJson, Some(error.to_string())))
}

/// The answers of a reply that lists them, as JSON or one to a line.
fn listed(reply: &str, repaired: &mut bool) -> Value {
    let is_list = |value: &Value| value.as_array().is_some_and(|items| items.len() > 1);
    if let Some(list) = loose_json::parse(reply) {
        return list;
    }
    // With a list on each line, the last is not the whole answer.
    if let (Ok((list, _)), 1) = (json_in(reply, is_list), reply.matches('[').count()) {
        *repaired = true;
        return list;
    }
    reply.lines().map(unnumbered).filter(|line| !line.is_empty()).collect()
}

fn unfenced(reply: &str) -> Option<&str> {
    let inside = reply.strip_prefix("```")?.strip_suffix("```")?;
    Some(inside.split_once('\n').map_or(inside, |(_language, code)| code).trim())
}

/// `urgent` of `2. urgent`, but all of `2.5`.
pub fn unnumbered(line: &str) -> &str {
    let line = line.trim();
    let rest = line.trim_start_matches(|c: char| c.is_ascii_digit());
    let marks = [". ", ") ", ": ", "、", "："];
    marks
        .iter()
        .find_map(|mark| rest.strip_prefix(mark))
        .filter(|_| rest.len() < line.len())
        .unwrap_or(line)
        .trim()
}
