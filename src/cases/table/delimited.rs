//! CSV and TSV.

use super::{
    Lines, Reading, Table,
    grid::{self, Cells},
    line_at,
};
use crate::base::Result;

const SEPARATORS: [(u8, &str); 4] =
    [(b'|', "CSV with bars"), (b';', "CSV with semicolons"), (b',', "CSV"), (b'\t', "TSV")];

pub fn read(reading: &Reading, text: &str) -> Result<Table> {
    let fit = |&(separator, _): &(u8, &str)| {
        let top: Vec<Cells> = rows(text, separator, true).take(grid::TOP).collect();
        let named = grid::named_header(&top, reading.wanted).map(|(_, count)| count);
        let as_wide = |width: usize| top.iter().filter(|(_, cells)| cells.len() == width).count();
        let widths = top.iter().map(|(_, cells)| cells.len()).filter(|&width| width > 1);
        (named, widths.map(as_wide).max(), separator == b',')
    };
    let (separator, format) = SEPARATORS.into_iter().max_by_key(fit).expect("there are separators");
    let stray = stray_quote(text.as_bytes(), separator);
    // Many programs write TSV with no quoting at all, and there a quote is only a character.
    if let Some(at) = stray.filter(|_| separator != b'\t') {
        return Err(reading
            .error(line_at(text, at), "a quote opens a cell here, but none closes it at its end")
            .hint(r#"close the quote, and write a quote inside a cell as """#));
    }
    let mut table = grid::table(reading, rows(text, separator, stray.is_none()).collect())?;
    table.source.format = format;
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

/// Where a quoted cell starts that does not end as one. The reader would swallow the rows after it.
fn stray_quote(bytes: &[u8], separator: u8) -> Option<usize> {
    let ends_cell = |byte: &u8| *byte == separator || *byte == b'\n';
    let mut at = 0;
    while at < bytes.len() {
        let start = at;
        while bytes.get(at) == Some(&b'"') {
            let Some(length) = bytes[at + 1..].iter().position(|&byte| byte == b'"') else {
                return Some(start);
            };
            at += length + 2;
        }
        let rest = bytes[at..].iter().position(ends_cell).unwrap_or(bytes.len() - at);
        if at > start && !bytes[at..at + rest].trim_ascii().is_empty() {
            return Some(start);
        }
        at += rest + 1;
    }
    None
}
