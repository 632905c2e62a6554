//! Text that lives inside another file, its host: `app.py#SYSTEM`, or `config.yaml#agent.system`.
//!
//! A harness holds such a string as a plain file of that name, and a list of messages as a folder of files such as
//! `chat.yaml#messages/01-system`. The host is no part of the harness.

mod data;
mod program;
mod quoted;
#[cfg(test)]
mod tests;
mod tidying;

use std::{collections::BTreeSet, ops::Range};

pub use quoted::Filling;

use crate::base::{Error, Result, text};

/// A file with a prompt in it is far smaller, and parsing a larger one would hold up every command.
const MAX_HOST_BYTES: usize = 8 << 20;
/// Strings that are nested deeper have no name.
const MAX_DEPTH: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    Python,
    TypeScript,
    /// JavaScript is read as this too.
    Tsx,
    Yaml,
    Toml,
    Json,
}

impl Language {
    pub fn of(path: &str) -> Option<Self> {
        Some(match path.rsplit_once('.')?.1.to_ascii_lowercase().as_str() {
            "py" => Self::Python,
            "ts" | "mts" | "cts" => Self::TypeScript,
            "js" | "mjs" | "cjs" | "jsx" | "tsx" => Self::Tsx,
            "yaml" | "yml" => Self::Yaml,
            "toml" => Self::Toml,
            "json" => Self::Json,
            _ => return None,
        })
    }

    pub fn is_program(self) -> bool {
        matches!(self, Self::Python | Self::TypeScript | Self::Tsx)
    }
}

/// The host and the name of `FILE#NAME`.
pub fn split(path: &str) -> Option<(&str, &str)> {
    path.split_once('#').filter(|(host, _)| Language::of(host).is_some())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::Display)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Speaker {
    #[strum(to_string = "system", serialize = "developer")]
    System,
    #[strum(to_string = "user", serialize = "human")]
    User,
    #[strum(to_string = "assistant", serialize = "ai", serialize = "model")]
    Assistant,
}

impl Speaker {
    /// Of a message's file, such as `chat.yaml#messages/02-user`.
    pub fn of(path: &str) -> Option<Self> {
        split(path)?.1.rsplit_once('/')?.1.split_once('-')?.1.parse().ok()
    }
}

/// One value that has a name.
struct Entry {
    /// Its own name after those of all that enclose it, joined by dots.
    name: String,
    /// In the host. A write changes no byte outside it.
    range: Range<usize>,
    form: Form,
}

enum Form {
    Quoted(quoted::Quoted),
    Scalar(data::Scalar),
    /// No string, or one that only running the program would give.
    Other {
        is_assigned: bool,
    },
}

/// A string as its program has it before the placeholders are filled.
#[derive(Clone, Debug, Default)]
pub struct Text {
    pub value: String,
    /// What the language itself fills in, as written: `{name}`, `${user.name}` or `%(name)s`.
    pub placeholders: BTreeSet<String>,
    /// It is in a Python module that does not use it, so another may fill it with `format`.
    pub is_exported: bool,
}

/// One file of the harness that a name stands for.
pub struct Part {
    pub path: String,
    pub text: Text,
    entry: usize,
}

pub struct Host {
    path: String,
    language: Language,
    source: String,
    entries: Vec<Entry>,
}

impl Host {
    pub fn parse(path: &str, source: &str) -> Result<Self> {
        let unreadable =
            |why: String| Error::input(format!("{path} cannot be read: {why}")).hint("correct that file");
        let language = Language::of(path).ok_or_else(|| unreadable("its language is not known".into()))?;
        if source.len() > MAX_HOST_BYTES {
            return Err(
                unreadable("it is larger than 8 MiB".into()).hint("move the prompt to a smaller file")
            );
        }
        let entries = match language.is_program() {
            true => program::entries(language, source),
            false => data::entries(language, source).map_err(unreadable)?,
        };
        Ok(Self { path: path.into(), language, source: source.into(), entries })
    }

    pub fn source(&self) -> &str {
        &self.source
    }

    /// The string of this name, or each message of the list of this name.
    pub fn parts(&self, name: &str) -> Result<Vec<Part>> {
        self.parts_of(name, self.full_name(name)?)
    }

    fn parts_of(&self, name: &str, full: String) -> Result<Vec<Part>> {
        let path = format!("{}#{name}", self.path);
        if !self.starts_with_message(&full) {
            let entry = self.only(&full)?;
            return Ok(vec![Part { path, text: self.text(entry)?, entry }]);
        }
        let count = (0..).take_while(|index| self.has_below(&join(&full, index))).count();
        let mut parts = Vec::new();
        for index in 0..count {
            let unusable = || {
                Error::input(format!(
                    "message {} of {path} is not a system, user or assistant message of text",
                    index + 1
                ))
                .hint("name each string by itself, or run your program with [executor] command")
            };
            let (speaker, content) = self.role_at(&full, index).ok_or_else(unusable)?;
            let below = |part| format!("{content}.{part}");
            let is_one_part = self.has_below(&below("0.text")) && !self.has_below(&below("1"));
            let entry =
                self.only(&if is_one_part { below("0.text") } else { content }).map_err(|_| unusable())?;
            let is_input = speaker == Speaker::User && index + 1 == count && self.language.is_program();
            if is_input && matches!(self.entries[entry].form, Form::Other { .. }) {
                break;
            }
            let width = count.to_string().len().max(2);
            parts.push(Part {
                path: format!("{path}/{:0width$}-{speaker}", index + 1),
                text: self.text(entry)?,
                entry,
            });
        }
        Ok(parts)
    }

    /// The host with `value` as the text of the harness's file `path`, which `name` stands for.
    pub fn write(&self, name: &str, path: &str, value: &str) -> Result<Self> {
        let part = self.parts(name)?.into_iter().find(|part| part.path == path).ok_or_else(|| {
            Error::input(format!("{} has no place for {path}", self.path)).hint("add that message by hand")
        })?;
        let Entry { range, form, .. } = &self.entries[part.entry];
        let spellings = match form {
            Form::Quoted(quoted) => quoted.spellings(&self.source, range, value),
            Form::Scalar(scalar) => scalar.spellings(&self.source, range, value),
            Form::Other { .. } => Vec::new(),
        };
        // The likest spelling that the parser reads back as this text, with all around it as it was.
        let written = spellings.into_iter().find_map(|spelling| {
            let source = [&self.source[..range.start], &spelling, &self.source[range.end..]].concat();
            let host = Self::parse(&self.path, &source).ok()?;
            let names = |host: &Self| host.entries.iter().map(|entry| entry.name.clone()).collect::<Vec<_>>();
            let new = host.entries.get(part.entry)?;
            let is_same = match (form, &new.form) {
                (Form::Quoted(old), Form::Quoted(quoted)) => {
                    new.range == (range.start..range.start + spelling.len())
                        && old.is_rewritten(&self.source, value, quoted, &source)
                }
                (_, Form::Scalar(scalar)) => scalar.value == value,
                _ => false,
            };
            (is_same && names(&host) == names(self)).then_some(host)
        });
        written.ok_or_else(|| {
            Error::input(format!("the new text of {path} cannot be written in {}", self.path))
                .hint("keep its placeholders, and use ordinary characters")
        })
    }

    /// The host without the strings of these names.
    pub fn surroundings<'a>(&self, names: impl Iterator<Item = &'a str>) -> String {
        let rest: String = self.ranges_around(names).into_iter().map(|range| &self.source[range]).collect();
        // The blank lines after a YAML block may be part of its text.
        let is_kept = |line: &&str| self.language != Language::Yaml || !line.trim().is_empty();
        rest.split_inclusive('\n').filter(is_kept).collect()
    }

    pub fn ranges_around<'a>(&self, names: impl Iterator<Item = &'a str>) -> Vec<Range<usize>> {
        let parts = names.flat_map(|name| self.parts(name)).flatten();
        let mut ranges: Vec<_> = parts.map(|part| &self.entries[part.entry].range).collect();
        ranges.sort_by_key(|range| range.start);
        let (mut rest, mut done) = (Vec::new(), 0);
        for range in ranges {
            rest.push(done.min(range.start)..range.start);
            done = range.end;
        }
        rest.push(done..self.source.len());
        rest
    }

    pub fn is_message_list(&self, name: &str) -> bool {
        self.full_name(name).is_ok_and(|name| self.starts_with_message(&name))
    }

    /// What a name of the program always holds, if that is a plain string or a number.
    pub fn constant(&self, name: &str) -> Option<String> {
        let entry = self.only(name).ok().filter(|_| !name.is_empty())?;
        let written = &self.source[self.entries[entry].range.clone()];
        let text = self.text(entry).ok().filter(|text| text.placeholders.is_empty());
        text.map(|text| text.value).or(written.parse::<u64>().ok().map(|number| number.to_string()))
    }

    /// Every string and list of messages that a name can stand for, with its text, in the file's order.
    pub fn strings(&self) -> Vec<(String, String)> {
        let (mut found, mut list) = (Vec::new(), None::<String>);
        for (at, entry) in self.entries.iter().enumerate() {
            if list.as_ref().is_some_and(|list| entry.name.starts_with(list)) {
                continue;
            }
            let ends = ["0.role", "0.content", "0.0"];
            let above = ends.iter().find_map(|end| entry.name.strip_suffix(end));
            let above = above.filter(|above| above.is_empty() || above.ends_with('.'));
            let full =
                above.map(|above| above.trim_end_matches('.')).filter(|full| self.role_at(full, 0).is_some());
            let name = full.filter(|full| !full.is_empty()).unwrap_or(MESSAGES);
            match full.and_then(|full| Some((name, self.parts_of(name, full.into()).ok()?))) {
                Some((name, parts)) if !parts.is_empty() => {
                    let texts: Vec<_> = parts.into_iter().map(|part| part.text.value).collect();
                    found.push((name.into(), texts.join("\n\n")));
                    list = above.map(String::from);
                }
                _ => found.extend(self.text(at).map(|text| (entry.name.clone(), text.value))),
            }
        }
        found
    }

    /// The shortest name that stands for the same as `name`, since the names around a string may change.
    pub fn shortest<'a>(&self, name: &'a str) -> &'a str {
        let mut endings = name.rmatch_indices('.').map(|(dot, _)| &name[dot + 1..]);
        let is_same = |ending: &&str| self.full_name(ending).is_ok_and(|full| full == name);
        endings
            .find(|ending| {
                self.language.is_program() && ending.starts_with(char::is_alphabetic) && is_same(ending)
            })
            .unwrap_or(name)
    }

    /// In a program, the end of a name is enough if only one string has it.
    fn full_name(&self, name: &str) -> Result<String> {
        let name = name.replace('[', ".").replace(']', "");
        let has_text = |name: &str| {
            self.starts_with_message(name)
                || self
                    .named(name)
                    .any(|at| !matches!(self.entries[at].form, Form::Other { is_assigned: false }))
        };
        if has_text(&name) {
            return Ok(name);
        } else if name == MESSAGES && self.starts_with_message("") {
            return Ok(String::new());
        }
        let ending = format!(".{name}");
        let longer = self.entries.iter().map(|entry| &entry.name).filter(|full| full.ends_with(&ending));
        let longer: BTreeSet<_> =
            longer.filter(|full| self.language.is_program() && has_text(full)).collect();
        let listed = |names: Vec<&str>| text::line(&names.join(", "), 300);
        match longer.first() {
            Some(only) if longer.len() == 1 => Ok(only.to_string()),
            Some(_) => Err(Error::input(format!("{} has more than one {name}", self.path))
                .hint(format!("name one of: {}", listed(longer.iter().map(|name| name.as_str()).collect())))),
            None if self.named(&name).next().is_some() => Ok(name),
            None => {
                let mut strings = self.strings();
                strings.sort_by_key(|(_, text)| std::cmp::Reverse(text.len()));
                let names: Vec<_> = strings.iter().take(8).map(|(name, _)| name.as_str()).collect();
                let hint = match names.is_empty() {
                    true => "name a file that holds the prompt as a string".into(),
                    false => format!("name one of: {}", listed(names)),
                };
                Err(Error::input(format!("{} has no string named {name}", self.path)).hint(hint))
            }
        }
    }

    fn named(&self, name: &str) -> impl Iterator<Item = usize> {
        (0..self.entries.len()).filter(move |&at| self.entries[at].name == name)
    }

    fn has_below(&self, name: &str) -> bool {
        let is_below = |entry: &Entry| {
            entry.name.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        };
        self.entries.iter().any(is_below)
    }

    /// The one entry that gives this name its value.
    fn only(&self, name: &str) -> Result<usize> {
        let is_set = |at: &usize| !matches!(self.entries[*at].form, Form::Other { is_assigned: false });
        match self.named(name).filter(is_set).collect::<Vec<_>>()[..] {
            [only] => Ok(only),
            [] => self.named(name).next().ok_or_else(|| Error::input(format!("{} has no {name}", self.path))),
            [first, second, ..] => Err(Error::input(format!(
                "{} sets {name} more than once, on lines {} and {}",
                self.path,
                self.line(first),
                self.line(second)
            ))
            .hint("give the prompt a name of its own, which is set once")),
        }
    }

    /// A message with a misspelt role counts, so that its list is refused and not sent as one text.
    fn starts_with_message(&self, list: &str) -> bool {
        let has = |key: &str| self.named(&join(list, &key)).next().is_some();
        self.role_at(list, 0).is_some() || (has("0.role") && has("0.content"))
    }

    /// The speaker of a list's message and the name of its content. A message is an object or a pair.
    fn role_at(&self, list: &str, index: usize) -> Option<(Speaker, String)> {
        let message = join(list, &index);
        [("role", "content"), ("0", "1")].into_iter().find_map(|(role, content)| {
            let role = self.text(self.named(&join(&message, &role)).next()?).ok()?;
            Some((role.value.parse().ok()?, join(&message, &content)))
        })
    }

    fn line(&self, entry: usize) -> usize {
        1 + self.source[..self.entries[entry].range.start].matches('\n').count()
    }

    fn text(&self, entry: usize) -> Result<Text> {
        let why = match &self.entries[entry].form {
            Form::Scalar(scalar) => return Ok(Text { value: scalar.value.clone(), ..Text::default() }),
            Form::Quoted(quoted) => match quoted.text(&self.source) {
                Some(text) => return Ok(text),
                None => "has an escape that cannot be read",
            },
            Form::Other { .. } if self.language.is_program() => "is computed, so its text cannot be read",
            Form::Other { .. } => "is not a string",
        };
        Err(Error::input(format!("{}#{} {why}", self.path, self.entries[entry].name))
            .hint("name a string that is written out in the file"))
    }
}

/// Also the name of a file's list of messages, where the file holds nothing else.
pub const MESSAGES: &str = "messages";

fn join(outer: &str, inner: &impl std::fmt::Display) -> String {
    if outer.is_empty() { inner.to_string() } else { format!("{outer}.{inner}") }
}

/// The line end that the text at `at` has.
fn line_end(source: &str, at: usize) -> &'static str {
    let end = source[at..].find('\n').map(|end| at + end).or(source.rfind('\n'));
    if end.is_some_and(|end| source[..end].ends_with('\r')) { "\r\n" } else { "\n" }
}

/// Whether a character must be escaped, since some parser or editor would take it for a line end or drop it.
fn is_unprintable(c: char) -> bool {
    (c.is_control() && c != '\n' && c != '\t')
        || matches!(c, '\u{2028}' | '\u{2029}' | '\u{FEFF}' | '\u{FFFE}' | '\u{FFFF}')
}

/// A character as all five languages write it between double quotes.
fn escaped(c: char) -> String {
    match c {
        '\n' => "\\n".into(),
        '\t' => "\\t".into(),
        '\r' => "\\r".into(),
        '"' | '\\' => format!("\\{c}"),
        _ if is_unprintable(c) => format!("\\u{:04x}", u32::from(c)),
        _ => c.into(),
    }
}

fn parse_tree(grammar: tree_sitter::Language, source: &str) -> tree_sitter::Tree {
    let mut parser = tree_sitter::Parser::new();
    parser.set_language(&grammar).expect("the grammar fits this version of the parser");
    parser.parse(source, None).expect("the parser has a grammar and no time limit")
}

/// A node's named children, without comments.
fn children(node: tree_sitter::Node<'_>) -> Vec<tree_sitter::Node<'_>> {
    node.named_children(&mut node.walk())
        .filter(|child| !["comment", "line_continuation"].contains(&child.kind()))
        .collect()
}
