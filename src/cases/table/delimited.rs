//! CSV and TSV.

use std::ops::Range;

use super::{
    Lines, MAX_COLUMNS, Reading, Table,
    grid::{self, Cells},
    line_at,
};
use crate::base::Result;

const SEPARATORS: [(u8, &str); 4] =
    [(b'|', "CSV with bars"), (b';', "CSV with semicolons"), (b',', "CSV"), (b'\t', "TSV")];

/// The separator is chosen by this much of the file.
const SAMPLE_BYTES: usize = 1 << 20;

pub fn read(reading: &Reading, text: &str) -> Result<Table> {
    let sample = (0..=SAMPLE_BYTES).rev().find_map(|end| text.get(..end.min(text.len()))).unwrap_or_default();
    let fit = |&(separator, _): &(u8, &str)| {
        let top: Vec<Cells> = rows(sample, separator, true).take(grid::TOP).collect();
        let named = grid::named_header(&top, reading.wanted).map(|(_, count)| count);
        let as_wide = |width: usize| top.iter().filter(|(_, cells)| cells.len() == width).count();
        let widths = top.iter().map(|(_, cells)| cells.len()).filter(|&width| width > 1);
        (named, widths.map(as_wide).max(), separator == b',')
    };
    let (separator, format) = SEPARATORS.into_iter().max_by_key(fit).expect("there are separators");
    let Scan { stray, widest } = scan(text.as_bytes(), separator);
    // Many programs write TSV with no quoting at all, and there a quote is only a character.
    if let Some(at) = stray.filter(|_| separator != b'\t') {
        return Err(reading
            .error(line_at(text, at), "a quote opens a cell here, but none closes it at its end")
            .hint(r#"close the quote, and write a quote inside a cell as """#));
    }
    let unquoted = || text.lines().map(|line| line.matches('\t').count() + 1).max().unwrap_or(0);
    if stray.map_or(widest, |_| unquoted()) > MAX_COLUMNS {
        return Err(reading.too_wide());
    }
    let mut table = grid::table(reading, rows(text, separator, stray.is_none()))?;
    table.source.format = format;
    table.dialect = Some(Dialect { separator: separator.into(), quoting: stray.is_none() });
    Ok(table)
}

fn rows(text: &str, separator: u8, quoting: bool) -> impl Iterator<Item = Cells> {
    let mut builder = csv::ReaderBuilder::new();
    builder.has_headers(false).flexible(true).delimiter(separator).quoting(quoting);
    let mut lines = Lines::new(text);
    // Valid text, read from memory with any number of cells a row, gives the reader no way to fail.
    let records = builder.from_reader(text.as_bytes()).into_records().map_while(|record| record.ok());
    let numbered = records.map(move |record| {
        let start = record.position().map_or(0, |position| position.byte() as usize);
        let blank_lines = text.as_bytes()[start..].iter().take_while(|&&byte| byte == b'\n').count();
        (lines.at(start + blank_lines), record.iter().map(str::to_owned).collect::<Vec<_>>())
    });
    numbered.filter(|(_, cells)| grid::filled(cells) > 0)
}

#[derive(Clone, Debug)]
pub struct Dialect {
    separator: char,
    quoting: bool,
}

impl Dialect {
    /// Where the cells of the row are with which `text` starts, quotes and all.
    pub fn cells(&self, text: &str) -> Vec<Range<usize>> {
        let (mut cells, mut start, mut is_quoted) = (Vec::new(), 0, false);
        for (at, next) in text.char_indices().chain([(text.len(), '\n')]) {
            if next == '"' && self.quoting && text[start..].starts_with('"') {
                is_quoted = !is_quoted;
            } else if !is_quoted && [self.separator, '\n', '\r'].contains(&next) {
                cells.push(start..at);
                start = at + 1;
                if next != self.separator {
                    break;
                }
            }
        }
        cells
    }

    /// The row with one cell replaced. `None` if a file without quotes cannot hold it.
    pub fn with_cell(&self, row: &str, position: usize, value: &str) -> Option<String> {
        let row = format!(
            "{row}{}",
            self.separator.to_string().repeat((position + 1).saturating_sub(self.cells(row).len()))
        );
        let old = self.cells(&row).into_iter().nth(position)?;
        let breaks_row = value.contains([self.separator, '\n', '\r']);
        let new =
            match self.quoting && (breaks_row || value.contains('"') || row[old.clone()].starts_with('"')) {
                true => format!("\"{}\"", value.replace('"', "\"\"")),
                false => Some(value.to_owned()).filter(|_| !breaks_row)?,
            };
        Some([&row[..old.start], &new, &row[old.end..]].concat())
    }
}

struct Scan {
    /// Where a quoted cell starts that is none. The reader would swallow the rows after it.
    stray: Option<usize>,
    /// The most cells that a row has.
    widest: usize,
}

fn scan(bytes: &[u8], separator: u8) -> Scan {
    let ends_cell = |byte: &u8| *byte == separator || *byte == b'\n';
    let (mut at, mut row_start, mut cells, mut widest) = (0, 0, 0, 0);
    while at < bytes.len() && widest <= MAX_COLUMNS {
        let start = at;
        while bytes.get(at) == Some(&b'"') {
            let Some(length) = bytes[at + 1..].iter().position(|&byte| byte == b'"') else {
                return Scan { stray: Some(start), widest };
            };
            at += length + 2;
        }
        let rest = bytes[at..].iter().position(ends_cell).unwrap_or(bytes.len() - at);
        let swallows = || separator == b'\t' && swallows_rows(bytes, row_start, start..at, widest);
        if at > start && (!bytes[at..at + rest].trim_ascii().is_empty() || swallows()) {
            return Scan { stray: Some(start), widest };
        }
        at += rest + 1;
        cells += 1;
        widest = widest.max(cells);
        if bytes.get(at - 1) == Some(&b'\n') {
            (row_start, cells) = (at, 0);
        }
    }
    Scan { stray: None, widest }
}

/// Whether each line of a quoted cell is a whole row: one quote opens it by chance, and a later one closes it.
fn swallows_rows(bytes: &[u8], row_start: usize, cell: Range<usize>, width: usize) -> bool {
    if !bytes[cell.clone()].contains(&b'\n') || !bytes[cell.clone()].contains(&b'\t') {
        return false;
    }
    let end =
        bytes[cell.end..].iter().position(|&byte| byte == b'\n').map_or(bytes.len(), |rest| cell.end + rest);
    let tabs = |line: &[u8]| line.iter().filter(|&&byte| byte == b'\t').count();
    let lines =
        bytes[row_start..end].split(|&byte| byte == b'\n').filter(|line| !line.trim_ascii().is_empty());
    let most = lines.clone().map(tabs).max().unwrap_or(0);
    most + 1 >= width && lines.into_iter().all(|line| tabs(line) == most && tabs(line.trim_ascii()) > 0)
}
