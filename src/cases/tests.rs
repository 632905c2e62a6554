use std::{collections::BTreeMap, io::Write};

use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::base::seeded;

const CLEAN: &str =
    "text,label\n\"Late, again\",urgent\n\"Two\nlines\",routine\nCafé ouvert?,routine\nNo heat,urgent\n";

fn load_with(name: &str, bytes: impl AsRef<[u8]>, settings: &str, prompt: &str) -> Result<Cases> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(name), bytes).unwrap();
    let config = Config::parse(format!("[data]\npath = '{name}'\n{settings}").as_bytes(), folder.path())?;
    Cases::from_rows(&config, prompt)
}

#[track_caller]
fn load(name: &str, bytes: impl AsRef<[u8]>, settings: &str) -> Cases {
    load_with(name, bytes, settings, "").unwrap()
}

fn contents(cases: &Cases) -> Vec<(String, String)> {
    cases.all.iter().map(|case| (case.text().into(), case.expected.join("+"))).collect()
}

fn pairs<const N: usize>(pairs: [(&str, &str); N]) -> Vec<(String, String)> {
    pairs.map(|(text, labels)| (text.into(), labels.into())).into()
}

/// A workbook whose sheets hold these rows of cells, divided by `|`. `merged` is XML for each sheet's end.
fn workbook(sheets: &[(&str, &[&str])], merged: &str) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    let mut add = |name: &str, xml: String| {
        zip.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        zip.write_all(xml.as_bytes()).unwrap();
    };
    let kind = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
    let (mut listed, mut linked) = (String::new(), String::new());
    for ((name, rows), id) in sheets.iter().zip(1..) {
        listed += &format!(r#"<sheet name="{name}" sheetId="{id}" r:id="s{id}"/>"#);
        linked +=
            &format!(r#"<Relationship Id="s{id}" Type="{kind}/worksheet" Target="worksheets/{id}.xml"/>"#);
        let cell = |cell: &str| match cell.parse::<f64>() {
            Ok(_) => format!("<c><v>{cell}</v></c>"),
            Err(_) => format!(r#"<c t="inlineStr"><is><t>{cell}</t></is></c>"#),
        };
        let rows: String = rows
            .iter()
            .map(|row| format!("<row>{}</row>", row.split('|').map(cell).collect::<String>()))
            .collect();
        add(
            &format!("xl/worksheets/{id}.xml"),
            format!("<worksheet><sheetData>{rows}</sheetData>{merged}</worksheet>"),
        );
    }
    let top = format!(r#"<Relationship Id="w" Type="{kind}/officeDocument" Target="xl/workbook.xml"/>"#);
    add("_rels/.rels", format!("<Relationships>{top}</Relationships>"));
    add("xl/workbook.xml", format!(r#"<workbook xmlns:r="{kind}"><sheets>{listed}</sheets></workbook>"#));
    add("xl/_rels/workbook.xml.rels", format!("<Relationships>{linked}</Relationships>"));
    zip.finish().unwrap().into_inner()
}

fn parquet(rows: &[(String, String)]) -> Vec<u8> {
    use parquet::{
        data_type::ByteArrayType, file::writer::SerializedFileWriter, schema::parser::parse_message_type,
    };
    let schema =
        parse_message_type("message rows { required binary text (UTF8); required binary label (UTF8); }")
            .unwrap();
    let mut writer = SerializedFileWriter::new(Vec::new(), schema.into(), Default::default()).unwrap();
    let mut group = writer.next_row_group().unwrap();
    let columns: (Vec<_>, Vec<_>) =
        rows.iter().map(|(text, label)| (text.as_str().into(), label.as_str().into())).unzip();
    for cells in [columns.0, columns.1] {
        let mut column = group.next_column().unwrap().unwrap();
        column.typed::<ByteArrayType>().write_batch(&cells, None, None).unwrap();
        column.close().unwrap();
    }
    group.close().unwrap();
    writer.into_inner().unwrap()
}

#[test]
fn files_as_people_save_them_give_the_same_cases() {
    let clean = load("a.csv", CLEAN, "");
    assert_eq!(contents(&clean)[..2], pairs([("Late, again", "urgent"), ("Two\nlines", "routine")]));
    let separated = |by: &str| {
        CLEAN
            .replace(",urgent", &format!("{by}urgent"))
            .replace(",routine", &format!("{by}routine"))
            .replace(",label", &format!("{by}label"))
    };
    let json: Vec<_> = contents(&clean)
        .iter()
        .map(|(text, label)| json!({ "text": text, "label": label }).to_string())
        .collect();
    let records: Vec<Value> = json.iter().map(|row| serde_json::from_str(row).unwrap()).collect();
    let [texts, labels] =
        ["text", "label"].map(|name| records.iter().map(|row| row[name].clone()).collect::<Vec<_>>());
    let indexed = |cells: &[Value]| {
        Value::from_iter(cells.iter().zip(8..).map(|(cell, at)| (at.to_string(), cell.clone())))
    };
    let rows = [
        "Tickets",
        "Text|Label",
        "Late, again|urgent",
        "Two\nlines|routine",
        "|",
        "Café ouvert?|routine",
        "No heat|urgent",
    ];
    let forms: Vec<(&str, Vec<u8>)> = vec![
        ("bom.csv", format!("\u{FEFF}{}", CLEAN.replace('\n', "\r\n")).into()),
        (
            "utf16.txt",
            format!("\u{FEFF}{}", separated("\t")).encode_utf16().flat_map(u16::to_le_bytes).collect(),
        ),
        ("rows.yaml", json.iter().map(|row| format!("- {row}\n")).collect::<String>().into()),
        ("documents.yml", json.join("\n---\n").into()),
        ("table.parquet", parquet(&contents(&clean))),
        ("lists.json", json!({ "text": texts, "label": labels }).to_string().into()),
        ("columns.json", json!({ "text": indexed(&texts), "label": indexed(&labels) }).to_string().into()),
        ("index.json", indexed(&records).to_string().into()),
        (
            "split.json",
            json!({ "columns": ["text", "label"], "index": [0, 1, 2, 3], "data": contents(&clean) })
                .to_string()
                .into(),
        ),
        (
            "values.json",
            json!([vec![("text".into(), "label".into())], contents(&clean)].concat()).to_string().into(),
        ),
        ("semicolons.csv", separated(";").into()),
        ("hint.csv", format!("sep=;\n{}", separated(";")).into()),
        ("title.csv", format!("Tickets, May\n\n,\n{CLEAN},\n\n").into()),
        (
            "spaces.csv",
            CLEAN.replace("text,label", " Text , LABEL").replacen(",urgent", ", Urgent ", 1).into(),
        ),
        ("full-stop.csv", CLEAN.replace("heat,urgent", "heat,urgent.").into()),
        ("total.csv", format!("{CLEAN}Total,4\n").into()),
        ("header-again.csv", CLEAN.replace("No heat", "text,label\nNo heat").into()),
        ("lines.jsonl", json.join("\r\n\r\n").into()),
        ("lines.json", json.join("\n").into()),
        ("array.json", format!("[{}]", json.join(",")).into()),
        ("key.json", format!(r#"{{"tags": ["a"], "data": [{}]}}"#, json.join(",")).into()),
        ("book.xlsx", workbook(&[("Notes", &["Read me"]), ("Rows", &rows)], "")),
    ];
    for (name, bytes) in forms {
        assert_eq!(load(name, bytes, "").digest, clean.digest, "{name}");
    }
    let western = encoding_rs::WINDOWS_1252.encode(CLEAN).0;
    assert_eq!(load("a.csv", &western, "encoding = 'windows-1252'").digest, clean.digest);
    let unnamed = load_with("a.csv", &western, "", "").unwrap_err();
    assert!(
        unnamed.message.starts_with("a.csv:5: this is not UTF-8")
            && unnamed.hint.unwrap().contains("windows-1252")
    );
    let headless = CLEAN.replace("text,label\n", "");
    assert_eq!(load("a", headless, "header = false\nlabel = 'column2'").digest, clean.digest);
}

#[test]
fn a_broken_file_is_refused_with_its_line_and_cause() {
    let two_sheets = workbook(&[("May", &["text|label", "a|b"]), ("June", &["text|label", "c|d"])], "");
    let damaged = ["text,label\n你好吗,a\n".as_bytes(), b"x\xFFy,b\n"].concat();
    let huge = format!("text,label\n{},a", "x".repeat(5 << 20));
    let commas = format!("text,label\na,x\n{}\n", ",".repeat(5_000));
    let aliases = format!("- text: &long {}\n  label: [{}]", "x".repeat(1 << 20), "*long,".repeat(600));
    let cases: &[(&str, &[u8], &str, &str)] = &[
        ("a.csv", commas.as_bytes(), "", "more than 4,096 columns"),
        ("a.yaml", aliases.as_bytes(), "", "more than 512 MiB of text"),
        ("a.yaml", b"- text: a\n  label: x\n- text: b: c\n", "", "a.yaml:3: not valid YAML"),
        ("a.yaml", b"- text: a\n  label: x\n  text: b\n  label: y\n", "", "text is given twice"),
        ("a.json", b"[[\"a\", \"x\"],\n[\"b\"]]", "", "a.json:2: the first row has 2 cells"),
        ("a.parquet", b"PAR1 and no more PAR1", "", "cannot be read as Parquet"),
        ("a.csv", b"text,label\n\na,x\nb, c,y\n", "", "a.csv:4: the header has 2 cells, but this row has 3"),
        ("a.csv", b"text,label\ntwo\nlines,x\n", "", "a.csv:2: the header has 2 cells, but this row has 1"),
        ("a.csv", b"text,label\na,x\n\"b,y\nc,x\n\"d\",y\n", "", "a.csv:3: a quote opens"),
        ("a.csv", b"text,label,Label\na,x,y\n", "", "a.csv:1: two columns are named Label"),
        ("a.csv", &damaged, "", "a.csv:3: this is not UTF-8"),
        ("a.csv", huge.as_bytes(), "", "a.csv:2: a cell is larger than 4 MiB"),
        ("a.csv", b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "", "Git LFS pointer"),
        ("a.csv", b"text,kind\na,x\n", "", r#"no column "label"; it has text, kind"#),
        ("a.csv", b"title,body,label\na,b,x\n", "", "which column of a.csv is the input?"),
        ("a.csv", b"text,label\na,x\n", "input = '{{ text }} {{ label }}'", "input holds the label"),
        ("a.csv", b"n,text,label\n1,a,x\n1,b,x\n", "id = 'n'", "have the same id"),
        ("a.csv", b"s,text,label\ntrian,a,x\n", "holdout_column = 's'", "a.csv:2: s is \"trian\""),
        ("a.csv", b"", "", "has no rows"),
        ("a.jsonl", b"{\"text\": 1}\n{\"text\": 2,\n{\"text\": 3}\n", "", "a.jsonl:2: not valid JSON"),
        ("a.json", b"[\n{\"text\": 1},\n7]", "", "a.json:3: this row is not a JSON object"),
        ("a.xlsx", &two_sheets, "", "has these sheets: May, June"),
        ("a.xlsx", &two_sheets[..200], "", "cannot be read as a workbook"),
    ];
    for &(name, bytes, settings, cause) in cases {
        let error = load_with(name, bytes, settings, "").expect_err(cause);
        assert!(error.message.contains(cause) && error.hint.is_some(), "{error} lacks {cause}");
    }
}

#[test]
fn nothing_is_left_out_uncounted() {
    let cases = load("a.csv", "text,label\na,1\nb,#N/A\n ,0\nA ,1.0\na,0\nc,\"1e+00\"\n", "");
    assert_eq!(cases.class_counts(), [("1", 3), ("0", 1)]);
    let Census { unlabelled, without_input, duplicates, conflicts, .. } = cases.census;
    let places = [unlabelled, without_input, duplicates, conflicts].map(|places| places.first.concat());
    assert_eq!(places, ["a.csv:3", "a.csv:4", "a.csv:5", "a.csv:6"]);
}

#[test]
fn a_space_after_each_separator_is_not_part_of_the_cell() {
    assert_eq!(contents(&load("a.csv", "label, text\nx, hello\n", "")), pairs([("hello", "x")]));
}

#[test]
fn a_quote_in_unquoted_tsv_is_text() {
    let cases = load("a.tsv", "text\tlabel\n\"Never\" again\tx\n\"Open\ty\n", "");
    assert_eq!(contents(&cases), pairs([("\"Never\" again", "x"), ("\"Open", "y")]));
    let paired = load("a.tsv", "text\tlabel\n\"Open\tx\nplain\ty\nA 5\"\tx\n", "");
    assert_eq!(contents(&paired), pairs([("\"Open", "x"), ("plain", "y"), ("A 5\"", "x")]));
    assert_eq!(
        contents(&load("a.tsv", "text\tlabel\n\"if:\n\tpass\"\tx\n", "")),
        pairs([("if:\n\tpass", "x")])
    );
}

#[test]
fn a_far_off_cell_costs_nothing() {
    let far = r#"</row><row r="900000"><c r="XFD900000" t="inlineStr"><is><t>&#32;</t></is></c>"#;
    let last = format!("a|x</t></is></c>{far}<c t=\"inlineStr\"><is><t>");
    assert_eq!(
        contents(&load("a.xlsx", workbook(&[("S", &["text|label", &last])], ""), "")),
        pairs([("a", "x")])
    );
}

#[test]
fn rows_under_the_names_of_splits_keep_their_side() {
    let file = json!({ "train": [["a", "x"]], "oos_test": [["b", "y"]], "version": 2 }).to_string();
    let cases = load("a.json", file, "label = 'column2'\nholdout_column = 'split'");
    assert_eq!((contents(&cases), cases.side(Split::Holdout)), (pairs([("a", "x"), ("b", "y")]), vec![1]));
}

#[test]
fn label_studio_gives_the_annotators_verdict() {
    let chose = |choice: &str| json!({ "result": [{ "from_name": "label", "type": "choices", "value": { "choices": [choice] } }] });
    let with = |mut annotation: Value, key: &str| {
        annotation[key] = true.into();
        annotation
    };
    let tasks = [
        ("most", vec![chose("x"), chose("y"), chose("y")]),
        ("truth", vec![chose("y"), chose("y"), with(chose("x"), "ground_truth")]),
        ("skipped", vec![with(chose("x"), "was_cancelled")]),
        ("tied", vec![chose("x"), chose("y")]),
    ];
    let export = json!(
        tasks.map(|(text, annotations)| json!({ "data": { "text": text }, "annotations": annotations }))
    );
    let cases = load("a.json", export.to_string(), "");
    assert_eq!(
        (contents(&cases), cases.census.unlabelled.count),
        (pairs([("most", "y"), ("truth", "x")]), 2)
    );
    let own = load(
        "a.json",
        export.to_string(),
        "input = 'data.text'\nlabel = 'annotations[0].result[0].value.choices'",
    );
    assert_eq!(own.all.len(), 4);
}

#[test]
fn labels_can_be_sets_choices_spans_or_the_fields_of_an_object() {
    let labels = |name, file: &str, settings| -> Vec<String> {
        contents(&load(name, file, settings)).into_iter().map(|(_, label)| label).collect()
    };
    let cells = "text,label\na,\"ui, bug\"\nb,\nc,bug#ui\nd,C#\ne,['ui' 'bug']\nf,NaN\n";
    assert_eq!(
        labels("a.csv", cells, "[score]\nlists = 'set'"),
        [r#"["bug","ui"]"#, "[]", r#"["bug","ui"]"#, r#"["C#"]"#, r#"["bug","ui"]"#]
    );
    assert_eq!(
        labels("a.csv", "text,a,b\nt,0,1\n", "label = ['a', 'b']\n[score]\nlists = 'set'"),
        [r#"["b"]"#]
    );
    assert_eq!(
        labels("a.csv", "text,label\nt,NYC | New York\n", "[score]\nlists = 'any'"),
        [r#"["NYC","New York"]"#]
    );
    assert_eq!(
        labels("a.csv", "text,a,b\nt,1,\n", "label = ['a', 'b']\n[score]\nfields.a = {}"),
        [r#"{"a":"1","b":null}"#]
    );
    let doccano = r#"{"text": "在 Oslo", "label": [[2, 6, "LOC"]]}"#;
    assert_eq!(labels("a.jsonl", doccano, "label = 'spans'"), [r#"{"text":"Oslo","label":"LOC"}"#]);
}

#[test]
fn items_come_from_a_list_a_group_or_several_columns() {
    let nested = r#"{"背景": "店", "items": [{"t": "好", "label": 1}, {"t": "<差>", "label": 0}]}"#;
    let cases = load("a.jsonl", nested, "input = '{{ 背景 }} {{ items }}'\nlabel = 'items[*].label'");
    assert_eq!(contents(&cases), pairs([(r#"店 [{"t":"好"},{"t":"<差>"}]"#, "1+0")]));

    let settings = "group = 'g'\ninput = \"{{ about }}\\n{{ item }}\"";
    let grouped = pairs([("cars\n1. a\n2. b", "1+0"), ("cats\n1. c", "0")]);
    assert_eq!(
        contents(&load("a.csv", "g,about,item,label\n7,cars,a,1\n8,cats,c,0\n7.0,,b,0\n", settings)),
        grouped
    );
    let merged = r#"<mergeCells><mergeCell ref="A2:A3"/></mergeCells>"#;
    let book = workbook(&[("S", &["g|about|item|label", "7|cars|a|1", "||b|0.0", "8|cats|c|0"])], merged);
    assert_eq!(contents(&load("a.xlsx", book, settings)), grouped);

    assert_eq!(contents(&load("a.csv", "text,label\nt,\"['x', 'y']\"\n", "")), pairs([("t", "x+y")]));
    assert_eq!(
        contents(&load("a.csv", "text,a,b.c\nt,x,y\n", "label = ['a', 'b.c']")),
        pairs([("t", "x+y")])
    );
}

#[test]
fn a_conversation_is_sent_as_turns_without_its_answer() {
    let turn = |role: &str| json!({ "role": role, "content": format!("{role} says") });
    let row = json!({ "messages": (["system", "user", "assistant", "user", "assistant"].map(turn)) });
    let cases = load("a.jsonl", row.to_string(), "label = 'messages[-1].content'\ninput = 'messages'");
    assert_eq!(contents(&cases), pairs([("user says\n\nassistant says\n\nuser says", "assistant says")]));
    assert_eq!(cases.census.system_messages.count, 1);
}

#[test]
fn a_prompt_gets_only_the_fields_that_it_names_and_never_the_label() {
    let csv = "text,city,note,label\nhi,Oslo,it is x,x\nhi,Rome,it is y,y\n";
    let cases = load_with("a.csv", csv, "", "In {{ City }}: {{ label }} {{ other }}").unwrap();
    assert_eq!(cases.all.iter().map(Case::shown).collect::<Vec<_>>(), ["City: Oslo\nhi", "City: Rome\nhi"]);
    assert_ne!(cases.all[0].key, cases.all[1].key);
}

#[test]
fn a_given_holdout_takes_its_twins_along() {
    let cases = load("a.csv", "text,label,side\na,x,train\nb,x,Test\nB,x,train\n", "holdout_column = 'side'");
    assert_eq!((cases.side(Split::Holdout), cases.census.moved_to_holdout.count), (vec![1, 2], 1));
}

#[test]
fn numbers_are_read_as_people_write_them() {
    let numbers = ["$1,250.50", "-3", "0,5", "1,000", "18.", "５", "12%", "inf", "two"].map(label::number);
    assert_eq!(numbers[..7], [1250.5, -3.0, 0.5, 1000.0, 18.0, 5.0, 12.0].map(Some));
    assert_eq!(numbers[7..], [None, None]);
    let numbers =
        ["2.057,25", "2 057,25 €", "1\u{202F}200", "1,250,000.5", "1.234,5.6", "1 2"].map(label::number);
    assert_eq!(numbers, [Some(2057.25), Some(2057.25), Some(1200.0), Some(1_250_000.5), None, None]);
    let cases = load("d.csv", "text;label\na;37,25\nb;1.200\nc;1,250\n", "");
    let amounts = Vec::from_iter(cases.all.iter().filter_map(|case| label::number(&case.expected[0])));
    assert_eq!(amounts, [37.25, 1200.0, 1.25]);
    assert_ne!(label::key("1.10"), label::key("1.1"));
}

fn sides(rows: &[(u8, u8, bool)], settings: &str) -> Vec<(String, Split)> {
    let csv: String =
        rows.iter().map(|(group, text, label)| format!("{group},row {text} of {group},{label}\n")).collect();
    let cases = load("a.csv", format!("g,text,label\n{csv}"), settings);
    let name = |case: &Case| if settings.contains("group") { case.id.clone() } else { case.text().into() };
    cases.all.iter().map(|case| (name(case), case.split)).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, ..seeded() })]

    #[test]
    fn no_row_moves_when_rows_are_added_reordered_or_relabelled(
        rows in prop::collection::vec((0..8u8, 0..4u8, any::<bool>()), 1..20),
        more in prop::collection::vec((0..12u8, 0..6u8, any::<bool>()), 0..20),
        settings in prop::sample::select(&["input = 'text'", "group = 'g'"][..]),
    ) {
        let changed: Vec<_> = more.into_iter().chain(rows.iter().rev().map(|&(group, text, label)| (group, text, !label))).collect();
        let after = sides(&changed, settings);
        let side_of: BTreeMap<_, _> = after.iter().cloned().collect();
        for (name, side) in sides(&rows, settings).iter().chain(&after) {
            prop_assert_eq!(side_of[name], *side);
        }
    }

    #[test]
    fn any_cell_survives_csv(text in "x[a,;\"\n\t |好]{0,12}", separator in prop::sample::select(&b",;\t"[..])) {
        let mut writer = csv::WriterBuilder::new().delimiter(separator).from_writer(Vec::new());
        for row in [["text", "label"], [&text, "y"]] {
            writer.write_record(row).unwrap();
        }
        prop_assert_eq!(contents(&load("a.csv", writer.into_inner().unwrap(), "")), pairs([(&text, "y")]));
    }

    #[test]
    fn no_damaged_parquet_file_panics(at: prop::sample::Index, byte: u8) {
        let mut file = parquet(&pairs([("a", "x"), ("b", "y")]));
        *at.get_mut(&mut file) = byte;
        prop_assert!(load_with("a.parquet", file, "", "").map_or_else(|error| error.hint.is_some(), |cases| !cases.all.is_empty()));
    }

    #[test]
    fn what_python_prints_is_read_back(text in "[a'\"\\\\\n{}#/好 ]{0,12}") {
        let printed = text.replace('\\', "\\\\").replace('\'', "\\'").replace('\n', "\\n");
        prop_assert_eq!(loose_json::parse(&format!("{{'a': ['{printed}', None,]}}")), Some(json!({ "a": [text, null] })));
    }

    #[test]
    fn no_file_panics(body in "[a,;\"\n\r\t{}\\[\\]:好 ]{0,40}", name in prop::sample::select(&["a.csv", "a.json", "a.jsonl", "a.yaml"][..])) {
        for head in ["", "text,label\n"] {
            let loaded = load_with(name, format!("{head}{body}"), "", "");
            prop_assert!(loaded.map_or_else(|error| error.hint.is_some(), |cases| !cases.all.is_empty()));
        }
    }
}

#[test]
fn the_share_is_held_out_whatever_the_template_says() {
    let csv: String = (0..2000).map(|number| format!("row {number},x\n")).collect();
    let [plain, worded] = ["", "input = 'Please label: {{ text }}'"]
        .map(|settings| load("a.csv", format!("text,label\n{csv}"), settings).side(Split::Holdout));
    assert!((740..860).contains(&plain.len()), "{}", plain.len());
    assert_eq!(plain, worded);
}
