//! What the config says to read from a row: a column, a nested field or a template.

use std::{borrow::Cow, collections::BTreeSet};

use minijinja::{
    Environment,
    value::{Serde, ValueKind},
};
use serde_json::{Map, Value};

use crate::base::{Error, Result, template, text};

/// Names are equal whatever their case and width, and whether words are joined by spaces, `-` or `_`.
pub fn name_key(name: &str) -> String {
    text::fold(&name.replace(['_', '-', '\u{FEFF}', '\u{200B}'], " "))
}

/// The spelling that `names` has for `name`.
pub fn find_name<'a>(mut names: impl Iterator<Item = &'a String> + Clone, name: &str) -> Option<&'a String> {
    names.clone().find(|found| *found == name).or_else(|| {
        let key = name_key(name);
        names.find(|found| name_key(found) == key)
    })
}

/// A value as it is sent: text as it is, anything else as JSON.
pub fn as_text(value: &Value) -> Cow<'_, str> {
    match value {
        Value::String(text) => text.into(),
        Value::Null => "".into(),
        other => other.to_string().into(),
    }
}

pub enum Field {
    Path(Path),
    Template(Box<Template>),
}

impl Field {
    /// `key` names the setting, for errors.
    pub fn parse(key: &'static str, source: &str) -> Result<Self> {
        if !source.contains("{{") && !source.contains("{%") {
            return Ok(Self::Path(Path::parse(source)));
        }
        Ok(Self::Template(Box::new(Template::parse(key, source)?)))
    }

    /// The names under which a header may hold what it reads.
    pub fn names(&self) -> Vec<String> {
        match self {
            Self::Path(path) => {
                BTreeSet::from([path.whole.clone(), path.steps[0].clone()]).into_iter().collect()
            }
            Self::Template(template) => template.names.clone(),
        }
    }
}

/// `label`, `meta.label`, `items[*].label` or `messages[-1].content`.
pub struct Path {
    /// A column may have dots and brackets in its name.
    pub whole: String,
    steps: Vec<String>,
}

impl Path {
    pub fn parse(source: &str) -> Self {
        let whole = source.trim().trim_start_matches("$.").to_owned();
        let steps = whole.split(['.', '[']).map(|step| step.trim_end_matches(']').to_owned()).collect();
        Self { whole, steps }
    }

    /// The column that it starts in.
    pub fn column<'a>(&self, columns: &'a [String]) -> Option<&'a String> {
        find_name(columns.iter(), &self.whole).or_else(|| find_name(columns.iter(), &self.steps[0]))
    }

    /// Its value; a list where the path goes through one. With `remove`, the row no longer holds it.
    pub fn read(&self, row: &mut Value, remove: bool) -> Value {
        self.find(row, remove).unwrap_or_default()
    }

    /// Like `read`, but it tells a null that is written from a field that is absent.
    pub fn find(&self, row: &mut Value, remove: bool) -> Option<Value> {
        let is_column = self.steps.len() > 1
            && row.as_object().is_some_and(|row| find_name(row.keys(), &self.whole).is_some());
        walk(row, if is_column { std::slice::from_ref(&self.whole) } else { &self.steps }, remove)
    }
}

fn walk(value: &mut Value, steps: &[String], remove: bool) -> Option<Value> {
    let Some((step, rest)) = steps.split_first() else {
        return Some(if remove { value.take() } else { value.clone() });
    };
    // In a CSV file or a sheet, nested fields are JSON inside a cell.
    if let Some(Ok(nested @ (Value::Array(_) | Value::Object(_)))) = value.as_str().map(serde_json::from_str)
    {
        *value = nested;
    }
    match value {
        Value::Object(fields) => match find_name(fields.keys(), step).cloned() {
            Some(key) if remove && rest.is_empty() => fields.shift_remove(&key),
            Some(key) => walk(&mut fields[&key], rest, remove),
            None => None,
        },
        Value::Array(items) => match step.parse::<isize>() {
            Ok(index) => {
                let index = if index < 0 { items.len().wrapping_add_signed(index) } else { index as usize };
                items.get_mut(index).and_then(|item| walk(item, rest, remove))
            }
            Err(_) => {
                let steps = if step == "*" { rest } else { steps };
                Some(items.iter_mut().map(|item| walk(item, steps, remove).unwrap_or_default()).collect())
            }
        },
        _ => None,
    }
}

pub struct Template {
    key: &'static str,
    environment: Environment<'static>,
    /// The variables that it reads, sorted.
    pub names: Vec<String>,
}

impl Template {
    fn parse(key: &'static str, source: &str) -> Result<Self> {
        let invalid = |error| Error::input(format!("[data] {key}: {error}")).hint("correct the template");
        template::require_small(&format!("[data] {key}"), source)?;
        let mut environment = template::environment();
        environment.set_formatter(|out, state, value| match value.kind() {
            ValueKind::None => Ok(()),
            ValueKind::Seq | ValueKind::Map | ValueKind::Iterable => {
                Ok(out.write_str(&serde_json::to_string(value).unwrap_or_default())?)
            }
            _ => minijinja::escape_formatter(out, state, value),
        });
        environment.add_template_owned(key, source.replace("\r\n", "\n")).map_err(invalid)?;
        let mut names = environment.get_template(key).map_err(invalid)?.undeclared_variables(false);
        environment.globals().for_each(|(function, _)| _ = names.remove(function));
        let names = names.into_iter().collect::<BTreeSet<_>>().into_iter().collect();
        Ok(Self { key, environment, names })
    }

    pub fn render(&self, row: &Value) -> Result<String, String> {
        let template = self.environment.get_template(self.key).expect("it was added under this name");
        template
            .render(Serde(pick(row, &self.names)))
            .map_err(|error| format!("[data] {}: {error}", self.key))
    }
}

/// The row's values under these names. One that the row lacks is null.
pub fn pick(row: &Value, names: &[String]) -> Map<String, Value> {
    let value = |name: &str| Some(row[find_name(row.as_object()?.keys(), name)?].clone());
    names.iter().map(|name| (name.clone(), value(name).unwrap_or_default())).collect()
}
