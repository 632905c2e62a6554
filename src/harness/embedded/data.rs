//! The strings of a YAML, TOML or JSON file, by their keys.

use std::{
    borrow::Cow,
    collections::{BTreeMap, HashMap},
    ops::Range,
    sync::LazyLock,
};

use regex::{Captures, Regex};
use serde_json::value::RawValue;
use serde_yaml_ng::Value as Yaml;
use toml::de::{DeTable, DeValue};
use tree_sitter::Node;

use super::{
    Entry, Form, Language, MAX_DEPTH, children, escaped, is_unprintable, join, line_end, parse_tree,
};
use crate::base::regex;

pub struct Scalar {
    pub value: String,
    language: Language,
    /// In YAML, the column at which its key starts.
    column: usize,
}

pub fn entries(language: Language, source: &str) -> Result<Vec<Entry>, String> {
    let text = source.trim_start_matches('\u{FEFF}');
    let offset = source.len() - text.len();
    let text = &*if language == Language::Json { with_quoted_tags(text) } else { text.into() };
    let mut finder = Finder { language, text, offset, entries: Vec::new() };
    match language {
        Language::Json => finder.json(serde_json::from_str(text).map_err(|error| error.to_string())?, "", 0),
        Language::Toml => {
            let table = DeTable::parse(text).map_err(|error| error.message().to_owned())?;
            table.get_ref().iter().for_each(|(key, value)| finder.toml(value, key.get_ref()));
        }
        _ => {
            let value = serde_yaml_ng::from_str(text).map_err(|error| error.to_string())?;
            let tree = parse_tree(tree_sitter_yaml::LANGUAGE.into(), text);
            if tree.root_node().has_error() {
                return Err("the places of its values cannot be found".into());
            }
            finder.yaml(tree.root_node(), &value, "", 0);
        }
    }
    finder.entries.sort_by_key(|entry| entry.range.start);
    Ok(finder.entries)
}

/// promptfoo's `"content": {{ name | dump }}` as the string that it stands for, in as many bytes.
fn with_quoted_tags(json: &str) -> Cow<'_, str> {
    static TAG: LazyLock<Regex> =
        LazyLock::new(|| regex(r#"(?-u)("content":\s*)(\{\{ *[\w.]+) *\| *dump *\}\}"#));
    match json.contains("dump") {
        true => TAG.replace_all(json, |tag: &Captures| {
            format!("{}\"{:width$}}}}}\"", &tag[1], &tag[2], width = tag[0].len() - tag[1].len() - 4)
        }),
        false => json.into(),
    }
}

struct Finder<'a> {
    language: Language,
    text: &'a str,
    /// Of `text` in the file.
    offset: usize,
    entries: Vec<Entry>,
}

impl Finder<'_> {
    fn add(&mut self, name: &str, range: Range<usize>, value: Option<&str>, column: usize) {
        let scalar =
            |value: &str| Form::Scalar(Scalar { value: value.into(), language: self.language, column });
        let form = value.map_or(Form::Other { is_assigned: false }, scalar);
        self.entries.push(Entry {
            name: name.into(),
            range: range.start + self.offset..range.end + self.offset,
            form,
        });
    }

    fn json(&mut self, raw: &RawValue, name: &str, depth: usize) {
        let raw = raw.get();
        match raw.as_bytes()[0] {
            b'{' if depth < MAX_DEPTH => {
                let fields: BTreeMap<String, &RawValue> = serde_json::from_str(raw).unwrap_or_default();
                fields.iter().for_each(|(key, value)| self.json(value, &join(name, key), depth + 1));
            }
            b'[' if depth < MAX_DEPTH => {
                let items: Vec<&RawValue> = serde_json::from_str(raw).unwrap_or_default();
                items
                    .iter()
                    .zip(0..)
                    .for_each(|(item, index)| self.json(item, &join(name, &index), depth + 1));
            }
            _ => {
                let start = raw.as_ptr().addr() - self.text.as_ptr().addr();
                self.add(
                    name,
                    start..start + raw.len(),
                    serde_json::from_str::<String>(raw).ok().as_deref(),
                    0,
                );
            }
        }
    }

    fn toml(&mut self, value: &toml::Spanned<DeValue>, name: &str) {
        match value.get_ref() {
            DeValue::Table(table) => {
                table.iter().for_each(|(key, value)| self.toml(value, &join(name, key.get_ref())))
            }
            DeValue::Array(items) => {
                items.iter().zip(0..).for_each(|(item, index)| self.toml(item, &join(name, &index)))
            }
            other => self.add(name, value.span(), other.as_str(), 0),
        }
    }

    /// Walks the syntax tree, which has the places, beside the document, which has the values.
    fn yaml(&mut self, node: Node, value: &Yaml, name: &str, column: usize) {
        match node.kind() {
            "block_mapping_pair" | "flow_pair" => {
                let Some((key, inner)) =
                    node.child_by_field_name("key").zip(node.child_by_field_name("value"))
                else {
                    return;
                };
                let written = &self.text[key.byte_range()];
                let Ok(key) = serde_yaml_ng::from_str::<Yaml>(written) else { return };
                let name = join(name, &key.as_str().unwrap_or(written));
                self.yaml(inner, &value[&key], &name, node.start_position().column);
            }
            "block_sequence" | "flow_sequence" => {
                for (index, item) in children(node).into_iter().enumerate() {
                    self.yaml(item, &value[index], &join(name, &index), item.start_position().column);
                }
            }
            "block_scalar" => {
                // It ends with the last line that has more than spaces. The tree leaves out one with only a tab.
                let after = self.text[node.end_byte()..].trim_start_matches([' ', '\t', '\r', '\n']);
                let last =
                    self.text[..self.text.len() - after.len()].trim_end_matches([' ', '\r', '\n']).len();
                let end = self.text[last..].find(['\r', '\n']).map_or(self.text.len(), |end| last + end);
                self.add(name, node.start_byte()..end, value.as_str(), column);
            }
            "plain_scalar" | "single_quote_scalar" | "double_quote_scalar" => {
                self.add(name, node.byte_range(), value.as_str(), column);
            }
            "alias" => self.add(name, node.byte_range(), None, column),
            _ => children(node).into_iter().for_each(|child| self.yaml(child, value, name, column)),
        }
    }
}

impl Scalar {
    /// Ways to write `value` in `range`, the likest first. Only the last one can hold every text.
    pub fn spellings(&self, source: &str, range: &Range<usize>, value: &str) -> Vec<String> {
        let (old, end) = (&source[range.clone()], line_end(source, range.start));
        let mut spellings = match self.language {
            Language::Toml => {
                toml_spellings(old, value).iter().map(|spelling| spelling.replace('\n', end)).collect()
            }
            Language::Yaml if !value.contains(is_unprintable) => {
                self.yaml_spellings(old, value).iter().map(|spelling| spelling.replace('\n', end)).collect()
            }
            _ => Vec::new(),
        };
        spellings.push(format!("\"{}\"", value.chars().map(escaped).collect::<String>()));
        spellings
    }

    fn yaml_spellings(&self, old: &str, value: &str) -> Vec<String> {
        let mut spellings = Vec::new();
        let (is_block, is_line) = (old.starts_with(['|', '>']), !value.contains(['\n', '\t']));
        if old.starts_with('"') {
            return spellings;
        } else if is_line && old.starts_with('\'') {
            spellings.push(format!("'{}'", value.replace('\'', "''")));
        // Older parsers read single words such as `no` as something else.
        } else if is_line && !is_block && value.starts_with(char::is_alphabetic) && value.trim().contains(' ')
        {
            spellings.push(value.into());
        }
        if is_line && !is_block {
            return spellings;
        }
        let (header, body) =
            old.split_once('\n').filter(|_| is_block).unwrap_or((if is_block { old } else { "|" }, ""));
        let first = body.lines().find(|line| !line.trim().is_empty());
        let indent = first.map_or(self.column + 2, |line| line.len() - line.trim_start_matches(' ').len());
        let (marks, comment) =
            header.trim_end().split_at(header.trim_end().find(' ').unwrap_or(header.trim_end().len()));
        let text = value.trim_end_matches('\n');
        let literal = ("|", text.split('\n').map(String::from).collect());
        for (style, lines) in
            old.starts_with('>').then(|| (">", folded(body, indent, text))).into_iter().chain([literal])
        {
            let indented =
                |line: &String| if line.is_empty() { "\n".into() } else { format!("\n{:indent$}{line}", "") };
            let lines: String = lines.iter().map(indented).collect();
            let kept = "\n".repeat((value.len() - text.len()).saturating_sub(1));
            let told = indent.saturating_sub(self.column).to_string();
            for width in ["", &told] {
                let endings =
                    [(marks.trim_matches(|c| c != '-' && c != '+'), ""), ("", ""), ("-", ""), ("+", &kept)];
                spellings.extend(
                    endings.map(|(chomp, kept)| format!("{style}{width}{chomp}{comment}{lines}{kept}")),
                );
            }
        }
        spellings
    }
}

/// The lines of a folded block that reads as `text`. A paragraph that `old` has keeps its line breaks.
fn folded(old: &str, indent: usize, text: &str) -> Vec<String> {
    let folds = |line: &str| !line.is_empty() && !line.starts_with([' ', '\t']);
    let old: Vec<&str> = old.lines().map(|line| line.get(indent..).unwrap_or_default()).collect();
    let paragraphs: HashMap<_, _> =
        old.chunk_by(|a, b| folds(a) && folds(b)).map(|lines| (lines.join(" "), lines)).collect();
    let (mut lines, mut last) = (Vec::new(), "");
    for line in text.split('\n') {
        // Between two lines that fold, the first line break would become a space.
        lines.extend((folds(line) && folds(last)).then(String::new));
        lines.extend(paragraphs.get(line).copied().unwrap_or(&[line]).iter().map(|line| line.to_string()));
        last = if line.is_empty() { last } else { line };
    }
    lines
}

fn toml_spellings(old: &str, value: &str) -> Vec<String> {
    let is_block = old.starts_with("'''") || old.starts_with("\"\"\"");
    if !is_block && old.starts_with('"') {
        return Vec::new();
    }
    // A line break right after the opening quotes is no part of the text.
    let lead =
        if !is_block || old[3..].starts_with(['\r', '\n']) || value.starts_with('\n') { "\n" } else { "" };
    let mut spellings = Vec::new();
    if old.starts_with('\'') && !value.contains(is_unprintable) {
        spellings.extend((!is_block).then(|| format!("'{value}'")));
        spellings.push(format!("'''{lead}{value}'''"));
    }
    let basic: String =
        value.chars().map(|c| if "\n\t\"".contains(c) { c.into() } else { escaped(c) }).collect();
    spellings.push(format!("\"\"\"{lead}{}\"\"\"", basic.replace("\"\"\"", "\"\"\\\"")));
    spellings
}
