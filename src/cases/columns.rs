//! Which column plays which part, and reading those parts from one row.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{
    Turn,
    census::Labeller,
    field::{Field, Path, as_text, find_name, name_key},
    label,
    table::Table,
};
use crate::{
    base::{Error, Result, text},
    config::Config,
};

/// In the input template of a grouped record: the list of its rows.
pub const ROWS: &str = "rows";

/// The column that says `model` or `person`, and the one that keeps the model's draft.
pub const LABELLER: &str = "labelled_by";
pub const MODEL_LABEL: &str = "model_label";

/// The input of a case that is only its files.
const NO_TEXT: &str = "{{ '' }}";

pub struct Columns {
    pub input: Field,
    pub files: Vec<Path>,
    labels: Vec<Field>,
    form: label::Form,
    /// The label is a function call, in a format that has no empty cells, so a null there means no call.
    is_null_a_label: bool,
    pub id: Option<Path>,
    pub group: Option<Path>,
    pub side: Option<Path>,
    must_pass: Option<Path>,
}

impl Columns {
    /// The names that the header is expected to hold.
    pub fn wanted(config: &Config) -> Result<Vec<String>> {
        let data = &config.data;
        let mut names = if data.label.is_empty() { vec!["label".to_owned()] } else { Vec::new() };
        let others = [
            ("input", &data.input),
            ("id", &data.id),
            ("group", &data.group),
            ("holdout_column", &data.holdout_column),
            ("must_pass", &data.must_pass),
        ];
        let others = others.into_iter().filter_map(|(key, source)| Some((key, source.as_ref()?)));
        let files = data.files.iter().map(|source| ("files", source));
        for (key, source) in data.label.iter().map(|source| ("label", source)).chain(files).chain(others) {
            names.extend(Field::parse(key, source)?.names());
        }
        Ok(names)
    }

    /// `in_prompt` are the columns that the prompt names.
    pub fn new(config: &Config, table: &Table, in_prompt: &[String]) -> Result<Self> {
        let data = &config.data;
        let missing = |key: &str, name: &str| {
            Error::input(format!(
                "{} has no column {name:?}; it has {}",
                table.source.path,
                listed(&table.columns)
            ))
            .hint(format!("set [data] {key} to one of them"))
        };
        let path = |key: &str, source: &str| {
            let path = Path::parse(source);
            if path.column(&table.columns).is_some() { Ok(path) } else { Err(missing(key, source)) }
        };
        let field = |key: &'static str, source: &str| match Field::parse(key, source)? {
            Field::Path(_) => path(key, source).map(Field::Path),
            template => {
                let known = |name: &String| has(table, name) || (name == ROWS && data.group.is_some());
                template
                    .names()
                    .iter()
                    .find(|name| !known(name))
                    .map_or(Ok(template), |name| Err(missing(key, name)))
            }
        };
        let optional =
            |key, source: &Option<String>| source.as_deref().map(|source| path(key, source)).transpose();
        let needs_labels = !config.score.gives_scores();
        let labels = match &data.label[..] {
            [] if needs_labels || has(table, "label") => vec![field("label", "label")?],
            sources => sources.iter().map(|source| field("label", source)).collect::<Result<_>>()?,
        };
        let input = match &data.input {
            Some(source) if find_name(data.files.iter(), source).is_none() => field("input", source)?,
            None if data.files.is_empty() => {
                let taken = Self::wanted(config)?;
                let named = in_prompt.iter().find(|name| find_name(taken.iter(), name).is_none());
                field("input", default_input(table, &taken).or_else(|error| named.ok_or(error))?)?
            }
            _ => field(
                "input",
                usual_input(table)
                    .filter(|name| find_name(data.files.iter(), name).is_none())
                    .map_or(NO_TEXT, String::as_str),
            )?,
        };
        for label in &labels {
            let Field::Path(label) = label else { continue };
            let sent = match &input {
                Field::Path(path) => vec![path.whole.clone()],
                template => template.names(),
            };
            if find_name(sent.iter(), &label.whole).is_some() {
                return Err(Error::input(format!("[data] input holds the label, {}", label.whole))
                    .hint("take it out of the input: the model would be sent the answer"));
            }
        }
        Ok(Self {
            input,
            files: data.files.iter().map(|source| path("files", source)).collect::<Result<_>>()?,
            is_null_a_label: !config.harness.functions.is_empty()
                && labels.len() == 1
                && table.source.format.starts_with("JSON"),
            labels,
            form: label::Form::new(config)?,
            id: optional("id", &data.id)?,
            group: optional("group", &data.group)?,
            side: optional("holdout_column", &data.holdout_column)?,
            must_pass: optional("must_pass", &data.must_pass)?,
        })
    }

    /// Takes the labels out of the row, so that no executor can be sent them. `None` if one is blank.
    pub fn take_labels(&self, row: &mut Value) -> Result<Option<Vec<String>>, String> {
        let mut cells = Vec::new();
        for field in &self.labels {
            cells.push(match field {
                Field::Path(path) => match path.find(row, true) {
                    Some(Value::Null) if self.is_null_a_label => "none".into(),
                    cell => cell.unwrap_or_default(),
                },
                Field::Template(template) => template.render(row)?.into(),
            });
        }
        for field in &self.labels {
            // A template such as `{{ choices[answer] }}` also reads what the input needs.
            let Field::Template(template) = field else { continue };
            let sent = self.input.names();
            for name in template.names.iter().filter(|name| find_name(sent.iter(), name).is_none()) {
                Path::parse(name).read(row, true);
            }
        }
        self.form.labels(cells)
    }

    /// Takes the draft out of the row too. A label that differs from it was changed by hand.
    pub fn take_labeller(&self, row: &mut Value, labels: Option<&[String]>) -> Labeller {
        let mut take = |name| row.as_object_mut().and_then(|row| row.shift_remove(name));
        let Some(who) = take(LABELLER) else { return Labeller::Owner };
        let keys = |labels: &[String]| labels.iter().map(|label| label::key(label)).collect::<Vec<_>>();
        let draft = take(MODEL_LABEL).and_then(|draft| self.form.labels(vec![draft]).ok()?);
        let agreed = draft.zip(labels).map(|(draft, labels)| keys(&draft) == keys(labels));
        match label::key(&as_text(&who)).as_str() {
            "" => Labeller::Owner,
            "model" if agreed != Some(false) => Labeller::Model,
            _ => Labeller::Person { agreed },
        }
    }

    /// Takes the mark out of the row, since it hints at the label.
    pub fn take_must_pass(&self, row: &mut Value) -> Result<bool, String> {
        let Some(column) = &self.must_pass else { return Ok(false) };
        let written = as_text(&column.read(row, true)).to_string();
        match label::key(&written).as_str() {
            "x" | "✓" => Ok(true),
            blank if label::is_missing(blank) || label::is_missing(&written) => Ok(false),
            cell => label::truth(cell).ok_or_else(|| {
                format!("{} is {:?}, which is neither yes nor no", column.whole, text::line(cell, 40))
            }),
        }
    }

    /// Whether the row's own column puts it among the held-out ones.
    pub fn is_held_out(&self, row: &mut Value) -> Result<bool, String> {
        let Some(side) = &self.side else { return Ok(false) };
        let cell = as_text(&side.read(row, false)).into_owned();
        names_holdout(&cell).ok_or_else(|| {
            format!("{} is {:?}, which is neither train nor test", side.whole, text::line(&cell, 40))
        })
    }
}

/// Whether a cell of the holdout column names the held-out side, if it names a side at all.
pub fn names_holdout(cell: &str) -> Option<bool> {
    match name_key(&label::key(cell)).as_str() {
        "test" | "holdout" | "held out" | "val" | "valid" | "validation" | "dev" | "eval" | "true"
        | "yes" | "1" | "测试" | "验证" | "是" => Some(true),
        "train" | "training" | "false" | "no" | "0" | "" | "训练" | "否" => Some(false),
        _ => None,
    }
}

/// The columns that `{{ name }}` or `{{ name.field }}` stands for.
pub fn placeholders(prompt: &str, columns: &[String]) -> Vec<String> {
    let tags = prompt.split("{{").skip(1).filter_map(|rest| Some(rest.split_once("}}")?.0.trim()));
    let names = tags.flat_map(|tag| [tag].into_iter().chain(tag.split('.').next()));
    let named: BTreeSet<&str> = names.filter(|name| find_name(columns.iter(), name).is_some()).collect();
    named.into_iter().map(str::to_owned).collect()
}

fn has(table: &Table, name: &str) -> bool {
    find_name(table.columns.iter(), name).is_some()
}

fn listed(columns: &[String]) -> String {
    text::line(&columns.join(", "), 400)
}

fn usual_input(table: &Table) -> Option<&String> {
    ["input", "text", "messages"].iter().find_map(|name| find_name(table.columns.iter(), name))
}

/// Never all of the other columns: one of them may give the answer away.
fn default_input<'a>(table: &'a Table, taken: &[String]) -> Result<&'a String> {
    let free = |column: &&String| find_name(taken.iter(), column).is_none() && name_key(column) != "id";
    let others: Vec<&String> = table.columns.iter().filter(free).collect();
    others.first().copied().filter(|_| others.len() == 1).or_else(|| usual_input(table)).ok_or_else(|| {
        Error::input(format!(
            "which column of {} is the input? It has {}",
            table.source.path,
            listed(&table.columns)
        ))
        .hint(r#"set [data] input to a column, or to a template such as "{{ title }}\n{{ body }}""#)
    })
}

/// The turns of a list of `role` and `content` objects, and whether a system message was left out of them.
pub fn conversation(value: &Value) -> Result<Option<(Vec<Turn>, bool)>, String> {
    let in_cell =
        value.as_str().filter(|cell| cell.starts_with('[')).and_then(|cell| serde_json::from_str(cell).ok());
    let messages = in_cell.as_ref().unwrap_or(value).as_array();
    let Some(messages) = messages.filter(|list| !list.is_empty() && list.iter().all(is_message)) else {
        return Ok(None);
    };
    let (mut turns, mut had_system) = (Vec::new(), false);
    // A message whose content was taken as the label is no longer a turn.
    for message in messages.iter().filter(|message| message.get("content").is_some()) {
        let parts =
            message["content"].as_array().map_or(std::slice::from_ref(&message["content"]), Vec::as_slice);
        let parts: Option<Vec<&str>> =
            parts.iter().map(|part| part.as_str().or(part["text"].as_str())).collect();
        let text = parts.ok_or("a message holds something other than text")?.join("\n");
        match message["role"].as_str() {
            Some("system" | "developer") => had_system = true,
            role => turns.push(Turn { from_user: role == Some("user"), text }),
        }
    }
    if turns.last().is_some_and(|turn| !turn.from_user) {
        return Err(r#"the conversation ends with the assistant; if that is the answer, use label = "messages[-1].content""#.into());
    }
    Ok(Some((turns, had_system)))
}

/// A conversation with calls in it stays JSON, which the executor turns into calls.
fn is_message(value: &Value) -> bool {
    matches!(value["role"].as_str(), Some("system" | "developer" | "user" | "assistant"))
        && !value["tool_calls"][0].is_object()
        && (value.get("content").is_some() || value.as_object().is_some_and(|fields| fields.len() == 1))
}
