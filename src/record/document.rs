//! The text in a file: plain, docx, xlsx or PDF.

use std::{
    collections::BTreeMap,
    error::Error,
    fmt::{Display, Write as _},
    io::{self, Cursor, Read, Write},
    panic,
    path::Path,
};

use calamine::{Data, Reader, Xlsx};
use quick_xml::events::Event;

use super::{File, Mode};
use crate::base::text;

type Extracted = Result<String, Box<dyn Error>>;

const MAX_UNPACKED_BYTES: u128 = 256 << 20;
const MAX_MEMORY_BYTES: libc::rlim_t = 4 << 30;
const MAX_SECONDS: u32 = 30;
const MAX_CELLS: usize = 100_000;

/// Below this, an excerpt says too little to be worth its place.
const MIN_EXCERPT_CHARS: usize = 400;

/// Several files in about `max_chars`: short ones stay whole, and long ones share the rest. `read` gives a word
/// for the kind of file, and its text.
pub fn excerpts(
    paths: &[String],
    read: impl Fn(&str) -> (&'static str, String),
    max_chars: usize,
) -> Vec<String> {
    let (shown, unshown) = paths.split_at(paths.len().min(max_chars / MIN_EXCERPT_CHARS + 1));
    let mut texts = Vec::new();
    for path in shown {
        let (kind, body) = read(path);
        texts.push((path, kind, text::clip(&body, max_chars).into_owned()));
    }
    texts.sort_by_cached_key(|(.., body)| body.chars().count());
    let mut room = max_chars.saturating_sub(shown.iter().map(|path| path.len() + 80).sum());
    let mut parts = Vec::new();
    for (done, (path, kind, body)) in texts.iter().enumerate() {
        let body = text::clip(body, room / (texts.len() - done));
        room = room.saturating_sub(body.chars().count());
        parts.push(format!("File {} ({kind}):\n{}", text::line(path, 200), text::fenced(&body)));
    }
    parts.sort();
    parts.extend(list("More files", unshown));
    parts
}

pub(super) fn list(title: &str, paths: &[String]) -> Option<String> {
    (!paths.is_empty()).then(|| format!("{title}: {}", text::line(&paths.join(", "), MIN_EXCERPT_CHARS)))
}

/// A link is not followed.
pub fn read(path: &Path) -> Option<String> {
    let file = File::read(path).ok()?;
    Some(match file.mode {
        Mode::Symlink => format!("[a link to {}]", file.text()),
        _ => extract(&path.extension().unwrap_or_default().to_string_lossy().to_lowercase(), &file.bytes),
    })
}

/// A file that cannot be read says so in brackets: that is worth knowing about a deliverable.
fn extract(extension: &str, bytes: &[u8]) -> String {
    let reader: fn(&[u8]) -> Extracted = match extension {
        "docx" => docx,
        "xlsx" | "xlsm" => xlsx,
        "pdf" => |bytes| Ok(pdf_extract::extract_text_from_mem(bytes)?.trim().into()),
        _ => {
            let (decoded, ..) = encoding_rs::UTF_8.decode(bytes);
            let binary = || format!("[binary, {}]", text::count(bytes.len(), "byte"));
            return if decoded.contains('\0') { binary() } else { decoded.into_owned() };
        }
    };
    let unreadable = |why: &dyn Display| format!("[cannot be read as {extension}: {why}]");
    apart(|| reader(bytes).unwrap_or_else(|error| unreadable(&error)))
        .unwrap_or_else(|| unreadable(&"malformed content"))
}

/// Runs `work` in a fork, within limits. On a malformed file the PDF library may panic, loop or overflow its stack.
fn apart(work: impl FnOnce() -> String) -> Option<String> {
    let (mut output, mut input) = io::pipe().ok()?;
    // SAFETY: the fork only computes, writes to its pipe and exits. Should it wait for a lock that another thread
    // held, the alarm ends it.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::close(libc::STDERR_FILENO);
            libc::alarm(MAX_SECONDS);
            for (resource, limit) in [(libc::RLIMIT_CORE, 0), (libc::RLIMIT_DATA, MAX_MEMORY_BYTES)] {
                libc::setrlimit(resource, &libc::rlimit { rlim_cur: limit, rlim_max: limit });
            }
            panic::set_hook(Box::new(|_| libc::_exit(1)));
            libc::_exit(input.write_all(work().as_bytes()).is_err().into());
        }
        drop(input);
        let (text, mut status) = (io::read_to_string(&mut output), 0);
        (child > 0 && libc::waitpid(child, &mut status, 0) == child && status == 0).then_some(text.ok()?)
    }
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

/// A, B, ... Z, AA: a spreadsheet's name for a column, from 0.
pub fn letters(column: u32) -> String {
    let before = if column < 26 { String::new() } else { letters(column / 26 - 1) };
    format!("{before}{}", char::from(b'A' + (column % 26) as u8))
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use proptest::{prelude::*, test_runner::RngSeed};

    use super::{Cursor, excerpts, extract};

    const TOTAL: &str = "BT /F 9 Tf 9 9 Td (Total 42) Tj ET";

    fn zipped(parts: &[(&str, &str)]) -> Vec<u8> {
        let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
        for (name, content) in parts {
            let stored =
                zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
            zip.start_file(name, stored).unwrap();
            zip.write_all(content.as_bytes()).unwrap();
        }
        zip.finish().unwrap().into_inner()
    }

    fn docx() -> Vec<u8> {
        let body = "<w:p><w:r><w:t>R&amp;D </w:t></w:r><w:del><w:delText>old</w:delText></w:del><w:t>报告</w:t></w:p>\
                    <w:tbl><w:tr><w:tc><w:p><w:t>a</w:t></w:p></w:tc><w:tc><w:p><w:t>b</w:t></w:p></w:tc></w:tr></w:tbl>";
        zipped(&[("word/document.xml", body)])
    }

    fn xlsx() -> Vec<u8> {
        let cells = r#"<worksheet><sheetData><row r="1"><c r="A1"><v>2</v></c><c r="B1"><f>A1*2</f></c></row>
                       <row r="1048576"><c r="XFD1048576" t="inlineStr"><is><t>far</t></is></c></row></sheetData></worksheet>"#;
        let link = |kind: &str, target: &str| {
            let kind = format!("http://schemas.openxmlformats.org/officeDocument/2006/relationships/{kind}");
            format!(
                r#"<Relationships><Relationship Id="s" Type="{kind}" Target="{target}"/></Relationships>"#
            )
        };
        zipped(&[
            ("_rels/.rels", &link("officeDocument", "xl/workbook.xml")),
            ("xl/workbook.xml", r#"<workbook><sheets><sheet name="Q1" r:id="s"/></sheets></workbook>"#),
            ("xl/_rels/workbook.xml.rels", &link("worksheet", "worksheets/1.xml")),
            ("xl/worksheets/1.xml", cells),
        ])
    }

    /// One page, which draws `content` and can draw itself as `/X`.
    fn pdf(content: &str) -> Vec<u8> {
        let objects = [
            "<</Type/Catalog/Pages 2 0 R>>",
            "<</Type/Pages/Kids[3 0 R]/Count 1>>",
            "<</Type/Page/Parent 2 0 R/MediaBox[0 0 99 99]/Contents 4 0 R/Resources<</Font<</F 5 0 R>>/XObject<</X 4 0 R>>>>>>",
            &format!("<</Length {}>>stream\n{content}\nendstream", content.len()),
            "<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>",
        ];
        let (mut file, mut table) = ("%PDF-1.4\n".to_owned(), "xref\n0 6\n0000000000 65535 f \n".to_owned());
        for (object, number) in objects.iter().zip(1..) {
            table += &format!("{:010} 00000 n \n", file.len());
            file += &format!("{number} 0 obj\n{object}\nendobj\n");
        }
        format!("{file}{table}trailer\n<</Size 6/Root 1 0 R>>\nstartxref\n{}\n%%EOF", file.len()).into_bytes()
    }

    #[test]
    fn documents_read_as_text() {
        assert_eq!(extract("docx", &docx()), "R&D 报告\na | b | \n");
        assert_eq!(extract("xlsx", &xlsx()), "Sheet Q1\nA1: 2 | B1: [=A1*2]\nXFD1048576: far\n");
        assert_eq!(extract("pdf", &pdf(TOTAL)), "Total 42");
        assert_eq!(extract("pdf", &pdf("/X Do")), "[cannot be read as pdf: malformed content]");
        assert_eq!(extract("png", b"\x89PNG\0"), "[binary, 5 bytes]");
        assert!(extract("docx", b"plain text").starts_with("[cannot be read as docx"));
    }

    #[test]
    fn a_long_file_leaves_room_for_a_short_one() {
        let read = |path: &str| ("new", if path == "log" { "x".repeat(99_999) } else { "the answer".into() });
        let text = excerpts(&["log".into(), "out".into()], read, 1000).concat();
        assert!(text.len() < 1100 && text.contains("the answer"), "{text}");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 64, ..Default::default() })]

        #[test]
        fn a_damaged_document_does_not_panic(at: prop::sample::Index, byte: u8) {
            for (extension, mut bytes) in [("docx", docx()), ("xlsx", xlsx()), ("pdf", pdf(TOTAL))] {
                *at.get_mut(&mut bytes) = byte;
                let text = extract(extension, &bytes);
                prop_assert!(text.len() < 1000, "{text}");
            }
        }
    }
}
