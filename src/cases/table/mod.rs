//! A data file of any format, as rows of named values.

mod delimited;
mod document;
mod exports;
mod grid;
mod json;
mod label_studio;
mod layout;
mod parquet;
mod workbook;
mod yaml;

use std::{borrow::Cow, cell::Cell, collections::BTreeMap, fmt::Display, fs, path::Path};

pub use document::{Document, Revision};
use encoding_rs::{Encoding, UTF_8};
pub use grid::{is_usual_name, unnamed};
use serde::Serialize;
use serde_json::Value;

use crate::{
    base::{AtPath, Error, Result, text::line_at},
    cases::field::find_name,
    config::DataConfig,
};

const USUAL_ENCODINGS: &str = "windows-1252 (Western), gbk (Chinese), shift_jis (Japanese) or utf-16le";
const MAX_FILE_BYTES: u64 = 512 << 20;
const MAX_CELL_BYTES: usize = 4 << 20;
const MAX_COLUMNS: usize = 4_096;
/// A small file can stand for a huge table: by short rows, shared strings, aliases or compression.
const MAX_CELLS: usize = 6_000_000;

#[derive(Debug, Default)]
pub struct Table {
    pub source: Source,
    pub columns: Vec<String>,
    /// Each row is an object, with the line on which it starts, or its number where it has no line.
    pub rows: Vec<(usize, Value)>,
    /// The line of the row that the names come from, which may yet be data.
    pub header_line: Option<usize>,
    /// Where each column is among the cells of a row, and how those are divided.
    positions: Vec<usize>,
    dialect: Option<delimited::Dialect>,
    /// The columns that a labelling tool has filled.
    pub annotated: Vec<String>,
    /// By column, the names that the file gives to the classes 0, 1 and so on.
    pub class_names: BTreeMap<String, Vec<String>>,
}

/// How a file was read.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Source {
    pub path: String,
    pub format: &'static str,
    pub encoding: Option<&'static str>,
    /// The sheet or key, where the file has a choice of them.
    pub sheet: Option<String>,
    /// Rows that are no data: titles above the header, repeats of the header, and a total at the end.
    pub headings: Vec<usize>,
}

/// What is asked of a file.
struct Reading<'a> {
    path: &'a str,
    sheet: Option<&'a str>,
    /// Columns that the config names. They tell the header from a title above it.
    wanted: &'a [String],
    header: bool,
    /// The cells and the bytes of text that have been unpacked.
    spent: Cell<(usize, usize)>,
}

impl Reading<'_> {
    fn error(&self, line: usize, cause: impl Display) -> Error {
        Error::input(format!("{}:{line}: {cause}", self.path))
    }

    fn too_large(&self, limit: &str) -> Error {
        Error::input(format!("{} has more than {limit}", self.path))
            .hint("use a sample of its rows, or fewer columns")
    }

    fn too_wide(&self) -> Error {
        self.too_large("4,096 columns")
    }

    fn spend(&self, cells: usize, bytes: usize) -> Result<()> {
        let (cells, bytes) = (self.spent.get().0 + cells, self.spent.get().1 + bytes);
        self.spent.set((cells, bytes));
        match (cells > MAX_CELLS, bytes as u64 > MAX_FILE_BYTES) {
            (true, _) => Err(self.too_large("6 million cells")),
            (_, true) => Err(self.too_large("512 MiB of text")),
            _ => Ok(()),
        }
    }

    fn wants(&self, name: &str) -> bool {
        find_name(self.wanted.iter(), name).is_some()
    }
}

impl Table {
    /// Of rows that name their own cells.
    pub fn of(format: &'static str, rows: Vec<(usize, Value)>) -> Self {
        let mut seen = rustc_hash::FxHashSet::default();
        let names = rows.iter().filter_map(|(_, row)| row.as_object()).flat_map(|row| row.keys());
        let columns = names.filter(|name| seen.insert(*name)).cloned().collect();
        Self { source: Source { format, ..Source::default() }, columns, rows, ..Self::default() }
    }

    pub fn read(root: &Path, path: &str, config: &DataConfig, wanted: &[String]) -> Result<Self> {
        let (sheet, header) = (config.sheet.as_deref(), config.header);
        let reading = Reading { path, sheet, wanted, header, spent: Cell::default() };
        let bytes = read_file(&root.join(path), path)?;
        let extension = path.rsplit_once('.').map(|(_, end)| end.to_lowercase()).unwrap_or_default();
        let mut table = if bytes.starts_with(b"PK\x03\x04") || bytes.starts_with(b"\xD0\xCF\x11\xE0") {
            workbook::read(&reading, &bytes)?
        } else if extension == "parquet" || (bytes.starts_with(b"PAR1") && bytes.ends_with(b"PAR1")) {
            drop(bytes);
            parquet::read(&reading, fs::File::open(root.join(path)).at(path)?)?
        } else {
            let (text, encoding) = decode(&reading, &bytes, config.encoding.as_deref())?;
            let mut table = match extension.as_str() {
                "jsonl" | "ndjson" => json::read(&reading, &text, true),
                "json" => json::read(&reading, &text, false),
                "yaml" | "yml" => yaml::read(&reading, &text),
                "csv" | "tsv" => delimited::read(&reading, &text),
                _ if text.trim_start().starts_with(['{', '[']) => json::read(&reading, &text, false),
                _ => delimited::read(&reading, &text),
            }?;
            table.source.encoding = Some(encoding.name());
            table
        };
        if table.columns.len() > MAX_COLUMNS {
            return Err(reading.too_wide());
        }
        exports::unpack(&mut table);
        table.source.path = path.to_owned();
        if table.rows.is_empty() {
            return Err(Error::input(format!("{path} has no rows")).hint("add labelled rows to it"));
        }
        match table.rows.iter().find(|(_, row)| largest_cell(row) > MAX_CELL_BYTES) {
            Some((line, _)) => Err(reading.error(*line, "a cell is larger than 4 MiB").hint("shorten it")),
            None => Ok(table),
        }
    }
}

fn read_file(file: &Path, path: &str) -> Result<Vec<u8>> {
    let metadata = file.metadata().at(path).map_err(|error| match path.ends_with("labels.jsonl") {
        true => error.hint("`git harness label LOGS` writes it; or correct [data] path"),
        false => error,
    })?;
    if !metadata.is_file() {
        return Err(Error::input(format!("{path} is not a file"))
            .hint("name a file of rows; a folder of tasks goes under [data] tasks"));
    }
    if metadata.len() > MAX_FILE_BYTES {
        return Err(Error::input(format!("{path} is larger than 512 MiB")).hint("use a sample of it"));
    }
    let bytes = fs::read(file).at(path)?;
    if bytes.starts_with(b"version https://git-lfs.github.com/spec/") {
        return Err(Error::input(format!("{path} is a Git LFS pointer, not the data"))
            .hint("fetch it with `git lfs pull`"));
    }
    Ok(bytes)
}

/// The text, with `\n` for every kind of line end.
fn decode<'a>(
    reading: &Reading,
    bytes: &'a [u8],
    named: Option<&str>,
) -> Result<(Cow<'a, str>, &'static Encoding)> {
    let encoding = match named {
        Some(name) => Encoding::for_label_no_replacement(name.as_bytes()).ok_or_else(|| {
            Error::input(format!("[data] encoding = {name:?} is unknown"))
                .hint(format!("use a name such as {USUAL_ENCODINGS}"))
        })?,
        None => UTF_8,
    };
    let (text, encoding, malformed) = encoding.decode(bytes);
    let text = if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n").into() } else { text };
    let (mark, cause) = match malformed {
        true => ('\u{FFFD}', format!("this is not {} text", encoding.name())),
        false => ('\0', "there is a NUL byte here, as in UTF-16 or a binary file".into()),
    };
    match text.find(mark) {
        None => Ok((text, encoding)),
        Some(at) => Err(reading.error(line_at(&text, at), cause).hint(format!(
            "save the file as UTF-8, or set [data] encoding (`init --encoding`), usually to {USUAL_ENCODINGS}"
        ))),
    }
}

/// Line numbers for offsets that only grow.
struct Lines<'a> {
    text: &'a str,
    offset: usize,
    line: usize,
}

impl<'a> Lines<'a> {
    fn new(text: &'a str) -> Self {
        Self { text, offset: 0, line: 1 }
    }

    fn at(&mut self, offset: usize) -> usize {
        self.line += self.text.as_bytes()[self.offset..offset].iter().filter(|&&byte| byte == b'\n').count();
        self.offset = offset;
        self.line
    }
}

fn largest_cell(value: &Value) -> usize {
    match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(largest_cell).sum(),
        Value::Object(fields) => fields.values().map(largest_cell).max().unwrap_or(0),
        _ => 0,
    }
}
