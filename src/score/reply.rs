//! Finding the answers in a reply.

use regex::Regex;
use serde_json::Value;
use serde_json_path::JsonPath;

use crate::{
    base::{Error, Result, text},
    cases::{field::as_text, label},
    config::Config,
    record::Failure,
};

/// Brackets that open no JSON, after which a reply is given up on. Each may cost a pass over the reply.
const MAX_FALSE_STARTS: usize = 64;

pub struct Reader {
    answer: Option<JsonPath>,
    reason: Option<JsonPath>,
    pattern: Option<Regex>,
    schema: Option<(String, jsonschema::Validator)>,
}

/// What a reply says, in the model's own words.
#[derive(Debug, Default, PartialEq)]
pub struct Found {
    pub answers: Vec<String>,
    pub reason: Option<String>,
    pub repaired: bool,
}

/// Why a reply cannot be used, and more about it for the editors.
#[derive(Debug, PartialEq)]
pub struct Unparsed(pub Failure, pub Option<String>);

impl Reader {
    pub fn new(config: &Config) -> Result<Self> {
        let score = &config.score;
        let path = |key: &str, source: &Option<String>| {
            source.as_deref().map(JsonPath::parse).transpose().map_err(|error| {
                Error::input(format!("[score] {key} is not a JSONPath: {error}"))
                    .hint("write it like $.label, $.items[*].label or $['final answer']")
            })
        };
        let schema = |path: &String| {
            let invalid =
                |cause: String| Error::input(format!("{path}: {cause}")).hint("correct the JSON Schema");
            let schema: Value = serde_json::from_str(&text::read(&config.root.join(path))?)
                .map_err(|error| invalid(error.to_string()))?;
            let validator = jsonschema::validator_for(&schema).map_err(|error| invalid(error.to_string()))?;
            Result::<_>::Ok((schema.to_string(), validator))
        };
        Ok(Self {
            answer: path("answer", &score.answer)?,
            reason: path("reason", &score.reason)?,
            pattern: score
                .pattern
                .as_ref()
                .map(|source| label::pattern("[score] pattern", source))
                .transpose()?,
            schema: score.schema.as_ref().map(schema).transpose()?,
        })
    }

    pub fn schema_text(&self) -> Option<&str> {
        self.schema.as_ref().map(|(text, _)| text.as_str())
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
        let has_answer =
            |value: &Value| self.answer.as_ref().is_none_or(|path| !path.query(value).is_empty());
        let (value, repaired) = json_in(reply, has_answer)?;
        if let Some(Err(error)) = self.schema.as_ref().map(|(_, validator)| validator.validate(&value)) {
            let cause = text::line(&format!("at ${}: {error}", error.instance_path()), 300);
            return Err(Unparsed(Failure::Schema, Some(cause)));
        }
        Ok((Found { answers: Vec::new(), reason: self.reason_in(&value), repaired }, Some(value)))
    }

    /// `itemised`: a reply lists its answers, so every match or line is one.
    pub fn read(&self, reply: &str, itemised: bool) -> Result<Found, Unparsed> {
        let (mut found, json) = self.form(reply)?;
        if let Some((path, json)) = self.answer.as_ref().zip(json) {
            found.answers = path.query(&json).into_iter().flat_map(label::items).collect();
        } else if let Some(pattern) = &self.pattern {
            let matches = label::matches(pattern, reply);
            // A model may name an answer while it works towards the final one.
            let drafts = if itemised { 0 } else { matches.len().saturating_sub(1) };
            found.answers =
                matches[drafts..].iter().flat_map(|&answer| label::items(&answer.into())).collect();
        } else {
            let bare = unfenced(reply);
            found.repaired |= bare.is_some();
            found.answers = label::items(&bare.unwrap_or(reply).into());
            if let ([lines], true) = (&found.answers[..], itemised) {
                found.answers =
                    lines.lines().map(unnumbered).filter(|line| !line.is_empty()).map(Into::into).collect();
            }
        }
        if found.answers.is_empty() || found.answers.iter().any(String::is_empty) {
            return Err(Unparsed(Failure::NoAnswer, None));
        }
        Ok(found)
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
        let mut values = serde_json::Deserializer::from_str(&rest[start..]).into_iter::<Value>();
        let length = match values.next() {
            Some(Ok(value)) => {
                last = Some(value).filter(&wanted).or(last);
                values.byte_offset()
            }
            // All that follows is inside a value that never ends.
            Some(Err(error)) if error.is_eof() => break,
            _ => {
                false_starts += 1;
                1
            }
        };
        rest = &rest[start + length..];
    }
    last.map(|value| (value, true)).ok_or_else(|| Unparsed(Failure::NotJson, Some(error.to_string())))
}

fn unfenced(reply: &str) -> Option<&str> {
    let inside = reply.strip_prefix("```")?.strip_suffix("```")?;
    Some(inside.split_once('\n').map_or(inside, |(_language, code)| code).trim())
}

/// `urgent` of `2. urgent`, but all of `2.5`.
fn unnumbered(line: &str) -> &str {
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
