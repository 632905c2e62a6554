//! The text in a file: plain, docx, xlsx or PDF.

use std::{
    collections::BTreeMap,
    error::Error,
    fmt::Write,
    io::{Cursor, Read},
    panic,
};

use calamine::{Data, Reader, Xlsx};
use quick_xml::events::Event;

use crate::base::text;

type Extracted = Result<String, Box<dyn Error>>;

const MAX_UNPACKED_BYTES: u128 = 256 << 20;
const MAX_CELLS: usize = 100_000;

/// A file that cannot be read says so in brackets: that is worth knowing about a deliverable.
pub fn text(name: &str, bytes: &[u8]) -> String {
    let extension = name.rsplit_once('.').map(|(_, extension)| extension.to_lowercase()).unwrap_or_default();
    let extract: fn(&[u8]) -> Extracted = match extension.as_str() {
        "docx" => docx,
        "xlsx" | "xlsm" => xlsx,
        "pdf" => |bytes| Ok(pdf_extract::extract_text_from_mem(bytes)?.trim().into()),
        _ => {
            let (decoded, ..) = encoding_rs::UTF_8.decode(bytes);
            let binary = || format!("[binary, {}]", text::count(bytes.len(), "byte"));
            return if decoded.contains('\0') { binary() } else { decoded.into_owned() };
        }
    };
    // The PDF library panics on what it does not expect.
    let hook = panic::take_hook();
    panic::set_hook(Box::new(|_| {}));
    let extracted =
        panic::catch_unwind(|| extract(bytes)).unwrap_or_else(|_| Err("malformed content".into()));
    panic::set_hook(hook);
    extracted.unwrap_or_else(|error| format!("[cannot be read as {extension}: {error}]"))
}

fn archive(bytes: &[u8]) -> Result<zip::ZipArchive<Cursor<&[u8]>>, Box<dyn Error>> {
    let archive = zip::ZipArchive::new(Cursor::new(bytes))?;
    match archive.decompressed_size() {
        Some(size) if size > MAX_UNPACKED_BYTES => Err("larger than 256 MiB unpacked".into()),
        _ => Ok(archive),
    }
}

/// One line per paragraph or table row. Text that a tracked change deletes is not in a `w:t`, so it is left out.
fn docx(bytes: &[u8]) -> Extracted {
    let mut xml = String::new();
    archive(bytes)?.by_name("word/document.xml")?.take(MAX_UNPACKED_BYTES as u64).read_to_string(&mut xml)?;
    let mut reader = quick_xml::Reader::from_str(&xml);
    let (mut out, mut in_text, mut in_cell) = (String::new(), false, false);
    loop {
        match reader.read_event()? {
            Event::Eof => return Ok(out),
            Event::Start(tag) => match tag.local_name().as_ref() {
                "t" => in_text = true,
                "tc" => in_cell = true,
                _ => {}
            },
            Event::End(tag) => match tag.local_name().as_ref() {
                "t" => in_text = false,
                "p" if in_cell => out.push(' '),
                "p" | "tr" => out.push('\n'),
                "tc" => {
                    out.push_str("| ");
                    in_cell = false;
                }
                _ => {}
            },
            Event::Empty(tag) => match tag.local_name().as_ref() {
                "br" => out.push('\n'),
                // With attributes it defines a tab stop.
                "tab" if tag.attributes().next().is_none() => out.push('\t'),
                _ => {}
            },
            Event::Text(text) if in_text => out += &text.xml10_content(),
            Event::GeneralRef(name) if in_text => {
                out += &quick_xml::escape::unescape(&format!("&{};", name.xml10_content()))?;
            }
            _ => {}
        }
    }
}

/// Cell by cell, so that a far corner costs nothing. Formulas are shown, since scripts store no value for them.
fn xlsx(bytes: &[u8]) -> Extracted {
    archive(bytes)?;
    let mut book = Xlsx::new(Cursor::new(bytes))?;
    let mut out = String::new();
    for sheet in book.sheet_names() {
        let _ = writeln!(out, "Sheet {sheet}");
        let mut cells = BTreeMap::new();
        // A chart sheet has no cells.
        let Ok(mut values) = book.worksheet_cells_reader(&sheet) else { continue };
        while let Some(cell) = values.next_cell()?.filter(|_| cells.len() < MAX_CELLS) {
            let value = match Data::from(cell.get_value().clone()) {
                Data::DateTime(time) if time.is_datetime() => {
                    let (year, month, day, hour, minute, ..) = time.to_ymd_hms_milli();
                    format!("{year}-{month:02}-{day:02} {hour:02}:{minute:02}")
                }
                other => other.to_string(),
            };
            cells.extend((!value.is_empty()).then(|| (cell.get_position(), value)));
        }
        drop(values);
        let mut formulas = book.worksheet_cells_reader(&sheet)?;
        while let Some(cell) = formulas.next_formula()?.filter(|_| cells.len() < MAX_CELLS) {
            if !cell.get_value().is_empty() {
                let _ = write!(cells.entry(cell.get_position()).or_default(), "[={}]", cell.get_value());
            }
        }
        let cells: Vec<_> = cells.into_iter().collect();
        for row in cells.chunk_by(|(a, _), (b, _)| a.0 == b.0) {
            let row =
                row.iter().map(|((row, column), value)| format!("{}{}: {value}", letters(*column), row + 1));
            let _ = writeln!(out, "{}", row.collect::<Vec<_>>().join(" | "));
        }
    }
    Ok(out)
}

fn letters(column: u32) -> String {
    let before = if column < 26 { String::new() } else { letters(column / 26 - 1) };
    format!("{before}{}", char::from(b'A' + (column % 26) as u8))
}
