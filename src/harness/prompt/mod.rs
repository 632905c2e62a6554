//! What a harness sends to a model: messages with their roles and variables, and functions.

mod chat_file;
mod template;

use std::collections::BTreeSet;

pub use chat_file::{body, first_turn, fixed_parts, is_chat_file};
use serde_json::{Map, Value};
use template::Template;

use super::{
    Component, Project,
    embedded::{self, Speaker},
    functions::{self, Function},
};
use crate::{
    base::{Error, Result},
    record::Files,
};

pub type Fields = Map<String, Value>;

pub struct Prompt {
    parts: Vec<Part>,
    /// The variables that have one value for all cases.
    pub fixed: Fields,
    pub functions: Vec<Function>,
}

/// One message, or a prompt file that marks the roles in its own text.
struct Part {
    path: String,
    /// Of the text before the first such mark.
    speaker: Speaker,
    template: Template,
}

/// A prompt with one case's values in it.
pub struct Filled {
    pub system: String,
    /// Whether the system prompt is this case's alone.
    pub varies: bool,
    pub turns: Vec<(Speaker, String)>,
    /// The last turn is the user's, and holds the case's input.
    pub holds_input: bool,
}

impl Prompt {
    pub fn new(project: &Project, files: &Files) -> Result<Self> {
        let layout = &project.layout;
        let strings = layout.hosts.strings(&project.working_hosts()?);
        let (mut parts, mut fixed) = (Vec::new(), Fields::new());
        for (path, file) in layout.always_on_files(files) {
            let Some(text) = file.as_str().map(|text| text.trim_start_matches('\u{FEFF}')) else { continue };
            let speaker = layout.speaker(path);
            let template = if layout.hosts.holds(path) {
                let known = strings.get(path).map(|(_, text)| text.placeholders.clone()).unwrap_or_default();
                Template::in_host(text, &known, speaker == Speaker::User || Speaker::of(path).is_some())
            } else if let Some(messages) = chat_file::read(path, text, &mut fixed)? {
                parts.extend(messages);
                continue;
            } else if speaker == Speaker::User {
                Template::in_host(text, &BTreeSet::new(), true)
            } else {
                Template::plain(text)
            };
            parts.push(Part { path: path.into(), speaker, template });
        }
        fixed.extend(Self::fixed_values(project)?);
        let mut functions = Vec::new();
        for (path, file) in layout.files(files, Component::Functions) {
            functions.extend(functions::read(path, &file.text())?);
        }
        Ok(Self { parts, fixed, functions })
    }

    /// The values from outside the harness: the programs' constants, and `[harness] variables`.
    pub fn fixed_values(project: &Project) -> Result<Fields> {
        let (hosts, mut fixed) = (project.working_hosts()?, Fields::new());
        for (path, (_, text)) in project.layout.hosts.strings(&hosts) {
            let host = embedded::split(&path).and_then(|(host, _)| hosts.get(host));
            let names = text.placeholders.iter().map(|written| template::name_in(written));
            // A small name in the user's message is the case's own, whatever a demo in the file sets it to.
            let is_user = project.layout.speaker(&path) == Speaker::User;
            let names = names.filter(|name| !is_user || !name.contains(char::is_lowercase));
            fixed.extend(names.filter_map(|name| Some((name.to_owned(), host?.constant(name)?.into()))));
        }
        fixed.extend(project.config.harness.variables.clone());
        Ok(fixed)
    }

    /// Each message as it is written, with the file that it is in.
    pub fn outline(&self) -> Vec<(&str, Speaker, &str)> {
        self.parts.iter().flat_map(Part::outline).collect()
    }

    /// The names that a column would fill.
    pub fn variables(&self) -> BTreeSet<&str> {
        self.parts.iter().flat_map(|part| part.template.names()).collect()
    }

    /// All its text, and then each variable as `{{ name }}`, however the prompt spells it.
    pub fn text(&self) -> String {
        let messages: Vec<&str> = self.outline().into_iter().map(|(_, _, text)| text).collect();
        let mut text = messages.join("\n\n");
        let others = self.parts.iter().filter(|part| !part.template.is_plain());
        text.extend(others.flat_map(|part| part.template.names()).map(|name| format!("\n{{{{ {name} }}}}")));
        text
    }

    /// In a string of the system prompt, `{name}` may be a variable or plain text. Only its program knows which.
    pub fn require_filled(&self, fields: &Fields) -> Result<()> {
        let values: Fields = self.fixed.clone().into_iter().chain(fields.clone()).collect();
        let mut strings =
            self.parts.iter().filter(|part| part.speaker == Speaker::System && !part.template.is_plain());
        let Some((path, written)) =
            strings.find_map(|part| Some((&part.path, part.template.open_mark(&values)?)))
        else {
            return Ok(());
        };
        Err(Error::input(format!("{path}: nothing fills {written}")).hint(format!(
            "give it a column of the data or a value under [harness] variables; if your program sends it as it \
             stands, set variables = {{ {:?} = {written:?} }}",
            template::name_in(written)
        )))
    }

    /// Whether its last turn is a template for the user's message.
    pub fn ends_with_user(&self) -> bool {
        let outline = self.outline();
        let last = outline.iter().rfind(|(_, speaker, _)| *speaker != Speaker::System);
        last.is_some_and(|(_, speaker, _)| *speaker == Speaker::User)
    }

    /// `input` is the case's input, unless `fields` hold all of it.
    pub fn fill(&self, fields: &Fields, input: Option<&str>) -> Result<Filled> {
        let mut values = self.fixed.clone();
        values.extend(fields.clone());
        let last = self
            .parts
            .iter()
            .rfind(|part| part.outline().last().is_some_and(|last| last.1 != Speaker::System));
        let asking = last.filter(|part| part.outline().last().is_some_and(|last| last.1 == Speaker::User));
        // The program calls the input one thing, and the data another.
        let open = asking
            .and_then(|part| part.template.only_open_name(part.outline().last()?.2, &values))
            .zip(input);
        values.extend(open.map(|(name, input)| (name.to_owned(), input.into())));
        let (mut system, mut turns, mut varies) = (Vec::new(), Vec::new(), false);
        let mut with_turns = BTreeSet::new();
        for part in &self.parts {
            let file = part.path.rsplit_once('/').filter(|_| Speaker::of(&part.path).is_some());
            let file = file.map_or(part.path.as_str(), |(list, _)| list);
            let messages = part.template.fill(part.speaker, &values).map_err(|why| {
                Error::input(format!("{}: {why}", part.path)).hint(
                    "give each variable a column of the data or a value under [harness] variables, \
                     or run your program with [executor] command",
                )
            })?;
            for (speaker, text) in messages {
                if speaker != Speaker::System {
                    with_turns.insert(file);
                    turns.push((speaker, text));
                } else if with_turns.contains(file) {
                    return Err(Error::input(format!(
                        "{file} has a system message after the conversation has begun"
                    ))
                    .hint("move it to the top, or run your program with [executor] command"));
                } else {
                    system.push(text);
                }
            }
            let is_own = |name: &str| template::value(fields, name).is_some();
            varies |= !fields.is_empty()
                && part.outline().iter().any(|(_, speaker, text)| {
                    *speaker == Speaker::System && part.template.names_in(text).into_iter().any(is_own)
                });
        }
        let holds_input = asking.is_some() && (input.is_none() || open.is_some());
        Ok(Filled { system: system.join("\n\n"), varies, turns, holds_input })
    }
}

impl Part {
    fn outline(&self) -> Vec<(&str, Speaker, &str)> {
        let messages = self.template.outline(self.speaker).into_iter();
        messages.map(|(speaker, text)| (self.path.as_str(), speaker, text)).collect()
    }
}

/// The fields of a text that Python's `format` would take, or None if it would fail on it.
pub fn format_fields(text: &str) -> Option<Vec<&str>> {
    let fields = embedded::Filling::Braces.fields(text)?;
    Some(fields.into_iter().map(|field| &text[field.start + 1..field.end - 1]).collect())
}

/// The text of a plain file, with each `{{ name }}` filled that is one of `fields`.
pub fn fill_plain(text: &str, fields: &Fields) -> String {
    let messages = Template::plain(text).fill(Speaker::System, fields);
    messages.into_iter().flatten().map(|(_, text)| text).collect()
}
