use std::io::{Cursor, Write};

use proptest::{prelude::*, test_runner::RngSeed};

use super::{excerpts, extract};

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
    let body = "<w:p><w:r><w:t>R&amp;D </w:t></w:r><w:del><w:delText>old</w:delText></w:del><w:t>报告</w:t>\
                    <w:moveFrom><w:t>moved</w:t></w:moveFrom><mc:Fallback><w:t>报告</w:t></mc:Fallback></w:p>\
                    <w:tbl><w:tr><w:tc><w:p><w:t>a</w:t></w:p></w:tc><w:tc><w:p><w:t>b</w:t></w:p></w:tc></w:tr></w:tbl>";
    zipped(&[("word/document.xml", body)])
}

/// The second file is shown first, and has notes.
fn pptx() -> Vec<u8> {
    let link = |id: &str, target: &str| format!(r#"<Relationship Id="{id}" Target="{target}"/>"#);
    let text = |words: &str| format!("<a:p><a:r><a:t>{words}</a:t></a:r></a:p>");
    zipped(&[
        (
            "ppt/presentation.xml",
            r#"<p:sldId id="9" r:id="b"/><p:sldId id="8" r:id="a"/><p14:sldId id="9"/>"#,
        ),
        ("ppt/_rels/presentation.xml.rels", &(link("a", "/ppt/slides/1.xml") + &link("b", "slides/2.xml"))),
        ("ppt/slides/1.xml", &text("End")),
        ("ppt/slides/2.xml", &text("Q&amp;A")),
        ("ppt/slides/_rels/2.xml.rels", &link("n", "../notesSlides/1.xml")),
        ("ppt/notesSlides/1.xml", &text("Smile")),
    ])
}

fn xlsx() -> Vec<u8> {
    let cells = r#"<worksheet><sheetData><row r="1"><c r="A1"><v>2</v></c><c r="B1"><f>A1*2</f></c></row>
                       <row r="1048576"><c r="XFD1048576" t="inlineStr"><is><t>far</t></is></c></row></sheetData></worksheet>"#;
    let link = |kind: &str, target: &str| {
        let kind = format!("http://schemas.openxmlformats.org/officeDocument/2006/relationships/{kind}");
        format!(r#"<Relationships><Relationship Id="s" Type="{kind}" Target="{target}"/></Relationships>"#)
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
    assert_eq!(extract("pptx", &pptx()), "Slide 1\nQ&A\nNotes: Smile\nSlide 2\nEnd\n");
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
