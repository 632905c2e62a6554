//! The text of docx, pptx and xlsx files.

use std::{
    collections::BTreeMap,
    error::Error,
    fmt::Write,
    io::{self, Cursor, Read},
};

use calamine::{Data, Reader, Xlsx};
use quick_xml::events::Event;

use super::Extracted;

const MAX_UNPACKED_BYTES: u128 = 256 << 20;
const MAX_CELLS: usize = 100_000;

type Archive<'a> = zip::ZipArchive<Cursor<&'a [u8]>>;

fn archive(bytes: &[u8]) -> Result<Archive<'_>, Box<dyn Error>> {
    let archive = zip::ZipArchive::new(Cursor::new(bytes))?;
    match archive.decompressed_size() {
        Some(size) if size > MAX_UNPACKED_BYTES => Err("larger than 256 MiB unpacked".into()),
        _ => Ok(archive),
    }
}

fn part(archive: &mut Archive, name: &str) -> Extracted {
    Ok(io::read_to_string(archive.by_name(name)?.take(MAX_UNPACKED_BYTES as u64))?)
}

pub(super) fn docx(bytes: &[u8]) -> Extracted {
    paragraphs(&part(&mut archive(bytes)?, "word/document.xml")?)
}

/// The slides in the order shown, which their files' names do not give, each with its speaker's notes.
pub(super) fn pptx(bytes: &[u8]) -> Extracted {
    let (mut archive, mut out) = (archive(bytes)?, String::new());
    let slides = links(&mut archive, "ppt/presentation.xml")?;
    let listed = attributes(&part(&mut archive, "ppt/presentation.xml")?, "sldId")?;
    // A section lists its slides again, without `r:id`.
    let ids = listed.iter().filter_map(|slide| slide.iter().find(|(key, _)| key.ends_with(":id")));
    for ((_, id), number) in ids.zip(1..) {
        let path = slides.get(id).ok_or("a slide is missing")?;
        let _ = write!(out, "Slide {number}\n{}", paragraphs(&part(&mut archive, path)?)?);
        let linked = links(&mut archive, path).unwrap_or_default();
        if let Some(notes) = linked.values().find(|path| path.contains("notesSlide")) {
            let _ = writeln!(out, "Notes: {}", paragraphs(&part(&mut archive, notes)?)?.trim());
        }
    }
    Ok(out)
}

/// The parts that the part `name` refers to, by id.
fn links(archive: &mut Archive, name: &str) -> Result<BTreeMap<String, String>, Box<dyn Error>> {
    let (folder, file) = name.rsplit_once('/').unwrap_or(("", name));
    let resolve = |target: &str| match (target.strip_prefix('/'), target.strip_prefix("../")) {
        (Some(whole), _) => whole.into(),
        (_, Some(beside)) => format!("{}/{beside}", folder.rsplit_once('/').unwrap_or_default().0),
        _ => format!("{folder}/{target}"),
    };
    let links = attributes(&part(archive, &format!("{folder}/_rels/{file}.rels"))?, "Relationship")?;
    Ok(links
        .iter()
        .filter_map(|link| Some((link.get("Id")?.clone(), resolve(link.get("Target")?))))
        .collect())
}

/// Those of each element of this name.
fn attributes(xml: &str, element: &str) -> Result<Vec<BTreeMap<String, String>>, Box<dyn Error>> {
    let (mut reader, mut found) = (quick_xml::Reader::from_str(xml), Vec::new());
    loop {
        match reader.read_event()? {
            Event::Eof => return Ok(found),
            Event::Start(tag) | Event::Empty(tag) if tag.local_name().as_ref() == element => {
                let pairs = tag.attributes().flatten().map(|it| (it.key.as_ref().into(), it.value.into()));
                found.push(pairs.collect());
            }
            _ => {}
        }
    }
}

/// One line per paragraph or table row, in Word's markup or PowerPoint's. Text that a tracked change deletes is not
/// in a `w:t`, so it is left out.
fn paragraphs(xml: &str) -> Extracted {
    let mut reader = quick_xml::Reader::from_str(xml);
    let (mut out, mut in_text, mut in_cell) = (String::new(), false, false);
    loop {
        match reader.read_event()? {
            Event::Eof => return Ok(out),
            Event::Start(tag) => match tag.local_name().as_ref() {
                // A second copy of a text box, and the old place of moved text.
                "Fallback" | "moveFrom" => reader.read_to_end(tag.name()).map(|_| ())?,
                "t" => in_text = true,
                "tc" => in_cell = true,
                "br" => out.push('\n'),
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
pub(super) fn xlsx(bytes: &[u8]) -> Extracted {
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

/// A, B, ... Z, AA: a spreadsheet's name for a column, from 0.
pub fn letters(column: u32) -> String {
    let before = if column < 26 { String::new() } else { letters(column / 26 - 1) };
    format!("{before}{}", char::from(b'A' + (column % 26) as u8))
}
