//! A data file that is being corrected or added to. Every other byte of it stays as it was.

use std::{
    collections::{BTreeMap, HashMap},
    fs,
    io::Write,
    ops::Range,
    path::PathBuf,
};

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use serde_json::{Map, Value, value::RawValue};

use super::{Table, delimited::Dialect};
use crate::{
    base::{AtPath, Error, Result},
    cases::{
        columns::Columns,
        field::{as_text, find_name},
    },
    config::Config,
};

pub struct Document {
    file: PathBuf,
    table: Table,
    text: String,
    encoding: &'static Encoding,
    /// What is on the disk, unless someone else has written to it.
    saved: Vec<u8>,
    form: Form,
    /// Where each row of the table is in `text`.
    rows: Vec<Range<usize>>,
    /// By its place in `text`, what now stands there.
    edits: BTreeMap<(usize, usize), String>,
}

enum Form {
    /// With the place of the header, where there is one.
    Delimited(Dialect, Option<Range<usize>>),
    JsonLines,
    JsonList,
}

/// A row as it was at some time.
pub struct Revision(Range<usize>, String);

fn within(text: &str, part: &RawValue) -> Range<usize> {
    let start = part.get().as_ptr().addr() - text.as_ptr().addr();
    start..start + part.get().len()
}

impl Document {
    /// A file that is not there yet is an empty one.
    pub fn open(config: &Config, path: &str) -> Result<Self> {
        let file = config.root.join(path);
        let file = file.canonicalize().unwrap_or(file);
        let saved = if file.exists() { fs::read(&file).at(path)? } else { Vec::new() };
        let unwritable = || {
            Error::input(format!("labels cannot be written into {path}"))
                .hint("keep the rows as JSON Lines, CSV, TSV or a JSON list of objects")
        };
        let table = match saved.is_empty() {
            true if path.ends_with(".jsonl") => Table::of("JSON Lines", Vec::new()),
            true => return Err(unwritable().hint("give [data] path a name that ends in .jsonl")),
            false => Table::read(&config.root, path, &config.data, &Columns::wanted(config)?)?,
        };
        let encoding =
            table.source.encoding.and_then(|name| Encoding::for_label(name.as_bytes())).unwrap_or(UTF_8);
        let text = encoding.decode_without_bom_handling(&saved).0.into_owned();
        let body = text.trim_start_matches('\u{FEFF}');
        let (form, rows) = match (&table.dialect, table.source.format) {
            (Some(dialect), _) => {
                let breaks =
                    text.match_indices(['\n', '\r']).filter(|(at, _)| !text[*at..].starts_with("\r\n"));
                let starts: Vec<usize> =
                    [text.len() - body.len()].into_iter().chain(breaks.map(|(at, _)| at + 1)).collect();
                let row = |line: usize| {
                    starts[line - 1]
                        ..starts[line - 1]
                            + dialect.cells(&text[starts[line - 1]..]).last().map_or(0, |cell| cell.end)
                };
                (
                    Form::Delimited(dialect.clone(), table.header_line.map(row)),
                    table.rows.iter().map(|(line, _)| row(*line)).collect(),
                )
            }
            (None, "JSON Lines") => {
                let values = serde_json::Deserializer::from_str(body).into_iter::<&RawValue>();
                (Form::JsonLines, values.flatten().map(|row| within(&text, row)).collect())
            }
            (None, "JSON") => {
                let keyed: HashMap<String, &RawValue> = serde_json::from_str(body).unwrap_or_default();
                let list = table
                    .source
                    .sheet
                    .as_ref()
                    .and_then(|key| keyed.get(key))
                    .map_or(body, |list| list.get());
                let members: Vec<&RawValue> = serde_json::from_str(list).unwrap_or_default();
                (Form::JsonList, members.into_iter().map(|row| within(&text, row)).collect::<Vec<_>>())
            }
            _ => return Err(unwritable()),
        };
        let is_object = |row: &Range<usize>| table.dialect.is_some() || text[row.clone()].starts_with('{');
        if rows.len() != table.rows.len() || !rows.iter().all(is_object) {
            return Err(unwritable());
        }
        Ok(Self { file, table, text, encoding, saved, form, rows, edits: BTreeMap::new() })
    }

    pub fn columns(&self) -> &[String] {
        &self.table.columns
    }

    /// As it was when the file was opened.
    pub fn cell(&self, row: usize, column: &str) -> &Value {
        &self.table.rows[row].1[find_name(self.table.columns.iter(), column).map_or(column, String::as_str)]
    }

    fn now(&self, place: &Range<usize>) -> String {
        self.edits
            .get(&(place.start, place.end))
            .cloned()
            .unwrap_or_else(|| self.text[place.clone()].to_owned())
    }

    pub fn revision(&self, row: usize) -> Revision {
        Revision(self.rows[row].clone(), self.now(&self.rows[row]))
    }

    pub fn restore(&mut self, Revision(place, text): Revision) {
        self.edits.insert((place.start, place.end), text);
    }

    fn refusal(&self, column: &str) -> Error {
        Error::input(format!("{column} cannot be written into {}", self.table.source.path))
            .hint("give the file a header and a plain column of that name, or keep it as JSON Lines")
    }

    /// The place of a column among a row's cells. One that the file lacks is added to its header.
    fn position(&mut self, column: &str) -> Result<usize> {
        if let Some(name) = find_name(self.table.columns.iter(), column) {
            return Ok(self.table.positions[self.table.columns.iter().position(|it| it == name).unwrap_or(0)]);
        }
        let Form::Delimited(dialect, Some(header)) = &self.form else { return Err(self.refusal(column)) };
        let names = self.now(header);
        let position = dialect.cells(&names).len();
        let names = dialect
            .with_cell(&names, position, column)
            .filter(|_| !column.contains(['.', '[']))
            .ok_or_else(|| self.refusal(column))?;
        self.edits.insert((header.start, header.end), names);
        self.table.columns.push(column.into());
        self.table.positions.push(position);
        Ok(position)
    }

    /// `column` may be a nested field of a JSON row.
    pub fn set(&mut self, row: usize, column: &str, value: Value) -> Result<()> {
        let Revision(place, old) = self.revision(row);
        // To a set of tags a blank cell is a label, and so is a null to function calls.
        let value = if value.is_null() { "#N/A".into() } else { value };
        let new = match self.table.dialect.clone() {
            Some(dialect) => dialect.with_cell(&old, self.position(column)?, &as_text(&value)),
            None => with_field(&old, column, value),
        };
        let new = new.ok_or_else(|| self.refusal(column))?;
        self.restore(Revision(place, new));
        Ok(())
    }

    pub fn append(&mut self, row: Map<String, Value>) -> Result<()> {
        let mut written = String::new();
        match self.table.dialect.clone() {
            Some(dialect) => {
                let last = self.table.columns.last().cloned().map(|name| (name, Value::Null));
                for (column, value) in last.into_iter().chain(row) {
                    let position = self.position(&column)?;
                    written = dialect
                        .with_cell(&written, position, &as_text(&value))
                        .ok_or_else(|| self.refusal(&column))?;
                }
            }
            None => {
                let mut nested = Value::from(Map::new());
                for (column, value) in row {
                    let name = find_name(self.table.columns.iter(), &column);
                    let steps: Vec<&str> =
                        name.map_or_else(|| column.split('.').collect(), |name| vec![name.as_str()]);
                    let place = steps.iter().try_fold(&mut nested, |place, step| {
                        (!step.contains('[') && (place.is_object() || place.is_null()))
                            .then(|| &mut place[*step])
                    });
                    *place.ok_or_else(|| self.refusal(&column))? = value;
                }
                written = nested.to_string();
            }
        }
        let line_end = if self.text.contains("\r\n") { "\r\n" } else { "\n" };
        let (end, comma) = (
            self.rows.last().map_or(0, |last| last.end),
            if matches!(self.form, Form::JsonList) { "," } else { "" },
        );
        *self.edits.entry((end, end)).or_default() += &match self.rows.is_empty() {
            true => format!("{written}{line_end}"),
            false => format!("{comma}{line_end}{written}"),
        };
        Ok(())
    }

    /// Replaces the file in one step, so that no interruption leaves half of it.
    pub fn save(&mut self) -> Result<()> {
        let (mut text, mut copied, path) = (String::with_capacity(self.text.len()), 0, &self.file);
        for (&(start, end), new) in &self.edits {
            text.extend([&self.text[copied..start], new]);
            copied = end;
        }
        text += &self.text[copied..];
        let (bytes, _, is_lossy) = match self.encoding {
            wide if wide == UTF_16LE => {
                (text.encode_utf16().flat_map(u16::to_le_bytes).collect(), wide, false)
            }
            wide if wide == UTF_16BE => {
                (text.encode_utf16().flat_map(u16::to_be_bytes).collect(), wide, false)
            }
            narrow => narrow.encode(&text),
        };
        if is_lossy {
            return Err(Error::input(format!(
                "{} is in {}, which lacks a character of the new text",
                path.display(),
                self.encoding.name()
            ))
            .hint("save it as UTF-8, and take [data] encoding out"));
        }
        if self.edits.is_empty() || *bytes == self.saved {
            return Ok(());
        }
        if fs::read(path).unwrap_or_default() != self.saved {
            return Err(Error::stopped(format!("{} was changed by another program", path.display()))
                .hint("run the same command again"));
        }
        let folder = path.parent().unwrap_or(path);
        fs::create_dir_all(folder).at(folder)?;
        let mut new = tempfile::NamedTempFile::new_in(folder).at(folder)?;
        new.write_all(&bytes).and_then(|()| new.as_file().sync_data()).at(path)?;
        if let Ok(old) = path.metadata() {
            new.as_file().set_permissions(old.permissions()).at(path)?;
        }
        new.persist(path).at(path)?;
        self.saved = bytes.into_owned();
        Ok(())
    }
}

/// A JSON row with one value replaced by another of its type, or with one field added.
fn with_field(row: &str, path: &str, value: Value) -> Option<String> {
    fn member<'a>(json: &'a str, step: &str) -> Option<&'a RawValue> {
        if let Ok(fields) = serde_json::from_str::<HashMap<String, &RawValue>>(json) {
            return Some(fields[find_name(fields.keys(), step)?]);
        }
        let (members, index) =
            (serde_json::from_str::<Vec<&RawValue>>(json).ok()?, step.parse::<isize>().ok()?);
        members
            .get(if index < 0 { members.len().wrapping_add_signed(index) } else { index as usize })
            .copied()
    }
    let mut steps = path.split(['.', '[']).map(|step| step.trim_end_matches(']'));
    let nested = || {
        steps.try_fold(serde_json::from_str::<&RawValue>(row).ok()?, |json, step| member(json.get(), step))
    };
    let Some(old) = member(row, path).or_else(nested) else {
        let open = row.strip_suffix('}').filter(|_| !path.contains(['.', '[']))?.trim_end();
        return Some(format!("{open}, {}: {value}{}", Value::from(path), &row[open.len()..]));
    };
    let typed = value.as_str().and_then(|text| serde_json::from_str::<Value>(text).ok());
    let value = match (old.get().as_bytes()[0], value) {
        (b'[', Value::String(text)) => crate::cases::label::tags(&text.into()).into(),
        (b'"' | b'n', value) => value,
        (_, value) => typed.unwrap_or(value),
    };
    let place = within(row, old);
    Some(format!("{}{value}{}", &row[..place.start], &row[place.end..]))
}
