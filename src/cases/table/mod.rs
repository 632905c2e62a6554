//! A data file of any format, as rows of named values.

mod delimited;
mod grid;
mod json;
mod workbook;

use std::{fmt::Display, fs, path::Path};

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8};
use serde::Serialize;
use serde_json::Value;

use crate::{
    base::{AtPath, Error, Result},
    config::DataConfig,
};

const MAX_FILE_BYTES: u64 = 512 << 20;
const MAX_CELL_BYTES: usize = 4 << 20;

#[derive(Debug, Default)]
pub struct Table {
    pub source: Source,
    pub columns: Vec<String>,
    /// Each row is an object, with the line on which it starts.
    pub rows: Vec<(usize, Value)>,
}

/// How a file was read.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Source {
    pub path: String,
    pub format: &'static str,
    pub encoding: Option<&'static str>,
    /// The sheet or key, where the file has a choice of them.
    pub sheet: Option<String>,
    /// Rows that are no data: titles above the header, and repeats of the header.
    pub headings: Vec<usize>,
}

/// What is asked of a file.
struct Reading<'a> {
    path: &'a str,
    sheet: Option<&'a str>,
    /// Columns that the config names. They tell the header from a title above it.
    wanted: &'a [String],
}

impl Reading<'_> {
    fn error(&self, line: usize, cause: impl Display) -> Error {
        Error::input(format!("{}:{line}: {cause}", self.path))
    }
}

impl Table {
    pub fn read(root: &Path, path: &str, config: &DataConfig, wanted: &[String]) -> Result<Self> {
        let reading = Reading { path, sheet: config.sheet.as_deref(), wanted };
        let bytes = read_file(&root.join(path), path)?;
        let extension = path.rsplit_once('.').map(|(_, end)| end.to_lowercase()).unwrap_or_default();
        let mut table = if bytes.starts_with(b"PK\x03\x04") || bytes.starts_with(b"\xD0\xCF\x11\xE0") {
            workbook::read(&reading, &bytes)?
        } else {
            let (text, encoding) = decode(&reading, bytes, config.encoding.as_deref())?;
            let mut table = match extension.as_str() {
                "jsonl" | "ndjson" => json::read(&reading, &text, true),
                "json" => json::read(&reading, &text, false),
                "csv" | "tsv" => delimited::read(&reading, &text),
                _ if text.trim_start().starts_with(['{', '[']) => json::read(&reading, &text, false),
                _ => delimited::read(&reading, &text),
            }?;
            table.source.encoding = Some(encoding.name());
            table
        };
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
    let metadata = file.metadata().at(path)?;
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
fn decode(reading: &Reading, bytes: Vec<u8>, named: Option<&str>) -> Result<(String, &'static Encoding)> {
    let encoding = match named {
        Some(name) => Encoding::for_label_no_replacement(name.as_bytes()).ok_or_else(|| {
            Error::input(format!("[data] encoding = {name:?} is unknown"))
                .hint("use a name such as utf-8, utf-16le, gbk or windows-1252")
        })?,
        None => detect(&bytes),
    };
    let (text, encoding, malformed) = encoding.decode(&bytes);
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let (mark, cause) = match malformed {
        true => ('\u{FFFD}', format!("this is not {} text", encoding.name())),
        false => ('\0', "there is a NUL byte here, as in UTF-16 or a binary file".into()),
    };
    match text.find(mark) {
        None => Ok((text, encoding)),
        Some(at) => Err(reading
            .error(line_at(&text, at), cause)
            .hint("save the file as UTF-8 text, or set [data] encoding")),
    }
}

fn detect(bytes: &[u8]) -> &'static Encoding {
    let Err(error) = str::from_utf8(bytes) else { return UTF_8 };
    let sample = &bytes[..bytes.len().min(error.valid_up_to() + (1 << 18))];
    // Damaged UTF-8 must fail as UTF-8: the detector would find an encoding in which all of it is garbled.
    let sound = sample.utf8_chunks().flat_map(|chunk| chunk.valid().chars()).filter(|c| !c.is_ascii());
    if sound.count() >= sample.utf8_chunks().count() {
        return UTF_8;
    }
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(sample, sample.len() == bytes.len());
    detector.guess(None, Utf8Detection::Deny)
}

fn line_at(text: &str, offset: usize) -> usize {
    Lines::new(text).at(offset)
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
