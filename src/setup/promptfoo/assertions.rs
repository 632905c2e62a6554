//! promptfoo's assertions as checks.

use serde_json::{Map, Value, json};

use super::{Import, is_code, listed};
use crate::{
    base::{Result, template, text},
    cases::field::as_text,
};

/// One assertion of one test.
#[derive(Clone, PartialEq)]
pub struct Assertion {
    pub kind: Kind,
    pub value: Value,
}

/// All of a check but what it looks for.
#[derive(Clone, PartialEq)]
pub struct Kind {
    /// The assertion's type.
    pub name: String,
    /// The check's key, such as `contains`.
    pub test: &'static str,
    pub match_case: bool,
    pub negate: bool,
    pub weight: Option<f64>,
    /// A schema is a file, so it cannot differ from row to row.
    pub schema: Option<Value>,
}

/// The types that a CSV cell may start with. Any other cell is the text that the reply must be.
const TYPES: [&str; 19] = [
    "equals",
    "regex",
    "starts-with",
    "llm-rubric",
    "similar",
    "javascript",
    "python",
    "factuality",
    "answer-relevance",
    "classifier",
    "cost",
    "latency",
    "levenshtein",
    "moderation",
    "bleu",
    "g-eval",
    "perplexity",
    "webhook",
    "word-count",
];
const FAMILIES: [&str; 6] = ["contains", "icontains", "is-", "context-", "model-graded-", "rouge-"];

/// The assertion in a cell of `__expected`.
pub fn from_cell(cell: &str) -> Value {
    let (head, value) = cell.split_once(':').map_or((cell, None), |(head, value)| (head, Some(value.trim())));
    let name = head.split('(').next().unwrap_or_default();
    let bare = name.trim_start_matches("not-");
    match name {
        "grade" => json!({ "type": "llm-rubric", "value": value }),
        "fn" | "eval" | "file" => {
            json!({ "type": if cell.contains(".py") { "python" } else { "javascript" } })
        }
        _ if TYPES.contains(&bare)
            || (!bare.contains(' ') && FAMILIES.iter().any(|family| bare.starts_with(family))) =>
        {
            json!({ "type": name, "value": value })
        }
        _ => json!({ "type": "equals", "value": cell }),
    }
}

impl Import {
    /// Converts a test's assertions, and notes those that have no counterpart.
    pub(super) fn assertions(
        &mut self,
        written: &Value,
        vars: &Map<String, Value>,
    ) -> Result<Vec<Assertion>> {
        let mut found = Vec::new();
        for assertion in listed(written) {
            let name = assertion["type"].as_str().unwrap_or("with no type");
            let is_computed = assertion["value"]
                .as_str()
                .is_some_and(|value| value.starts_with("file://") && is_code(value));
            if name == "assert-set" && assertion.get("threshold").is_none() {
                found.extend(self.assertions(&assertion["assert"], vars)?);
            } else if assertion.get("transform").is_some() {
                self.leave(format!("the assertion {name} with a transform"));
            } else if is_computed {
                self.leave(format!("the assertion {name}"));
            } else {
                let value = filled(self.loaded(&assertion["value"])?, vars);
                match value.and_then(|value| convert(name, value, assertion["weight"].as_f64())) {
                    Ok(converted) => found.push(converted),
                    Err(why) => self.leave(format!("the assertion {name}{why}")),
                }
            }
        }
        Ok(found)
    }
}

/// A value with the test's variables in it.
fn filled(value: Value, vars: &Map<String, Value>) -> Result<Value, String> {
    match value {
        Value::String(text) if text.contains("{{") => template::render("value", &text, vars)
            .map(Value::from)
            .map_err(|_| " whose template cannot be filled".into()),
        Value::Array(items) => items.into_iter().map(|item| filled(item, vars)).collect(),
        other => Ok(other),
    }
}

fn convert(name: &str, value: Value, weight: Option<f64>) -> Result<Assertion, String> {
    let (negate, bare) = name.strip_prefix("not-").map_or((false, name), |bare| (true, bare));
    let (match_case, bare) = if bare.starts_with("icontains") { (false, &bare[1..]) } else { (true, bare) };
    let text = as_text(&value).into_owned();
    let list = || match &value {
        Value::Array(items) => items.iter().map(|item| as_text(item).into_owned()).collect(),
        _ => text.split(',').map(|item| item.trim().to_owned()).collect::<Vec<_>>(),
    };
    let (test, value) = match bare {
        "is-json" | "contains-json" => match value {
            Value::String(schema) => {
                ("schema", serde_yaml_ng::from_str(&schema).map_err(|_| " whose schema is not valid")?)
            }
            schema => ("schema", if schema.is_null() { json!({}) } else { schema }),
        },
        _ if text.is_empty() => return Err(String::new()),
        "equals" => ("equals", text.into()),
        "contains" => (if negate { "excludes" } else { "contains" }, text.into()),
        "contains-all" => ("contains", list().into()),
        "contains-any" => {
            let choices: Vec<_> = list().iter().map(|choice| regex::escape(choice)).collect();
            ("pattern", format!("{}{}", if match_case { "" } else { "(?i)" }, choices.join("|")).into())
        }
        "starts-with" => ("pattern", format!(r"\A{}", regex::escape(&text)).into()),
        "regex" if regex::Regex::new(&text).is_ok() => ("pattern", format!("(?-m){text}").into()),
        "regex" => return Err(format!(" {}, which looks around or back", text::line(&text, 60))),
        "llm-rubric" | "g-eval" | "model-graded-closedqa" => ("rubric", text.into()),
        "factuality" | "model-graded-factuality" => {
            ("rubric", format!("The reply does not contradict this: {text}").into())
        }
        _ => return Err(String::new()),
    };
    let match_case = match_case && ["equals", "contains", "excludes"].contains(&test);
    let schema = (test == "schema").then(|| value.clone());
    let kind =
        Kind { schema, name: name.into(), test, match_case, negate: negate && test != "excludes", weight };
    Ok(Assertion { kind, value })
}
