//! The cells that labelling tools write in their flat exports, as plain labels.

use serde_json::{Map, Value, json};

use super::Table;
use crate::cases::{field::as_text, loose_json};

/// The column that holds a row's marked spans as `text` and `label`.
const SPANS: &str = "spans";

pub fn unpack(table: &mut Table) {
    if ["annotation_id", "annotator"].iter().all(|name| table.columns.iter().any(|column| column == name)) {
        table
            .rows
            .iter_mut()
            .filter_map(|(_, row)| row.as_object_mut())
            .flat_map(Map::values_mut)
            .for_each(choices);
    }
    spans(table);
}

/// Label Studio's CSV and JSON-MIN write several choices as `{"choices": [...]}`.
fn choices(cell: &mut Value) {
    let in_text = cell.as_str().filter(|text| text.starts_with(r#"{"choices""#)).and_then(loose_json::parse);
    if let Some(list) = in_text.as_ref().unwrap_or(cell).get("choices").cloned() {
        *cell = list;
    }
}

/// Adds the words that offsets stand for, since no model counts characters.
fn spans(table: &mut Table) {
    let marked = |row: &Value, column: &str| -> Option<Vec<Value>> {
        let in_text = row[column].as_str().filter(|cell| cell.starts_with("[{")).and_then(loose_json::parse);
        let span = |span: &Value| {
            let part =
                |at: usize, keys: [&str; 2]| span.get(at).or(keys.iter().find_map(|key| span.get(key)));
            let (start, end) =
                (part(0, ["start_offset", "start"])?.as_u64()?, part(1, ["end_offset", "end"])?.as_u64()?);
            let label = part(2, ["label", "labels"]).map(|label| label.get(0).unwrap_or(label))?.as_str()?;
            let text = as_text(row.get("text").or(row.get("data"))?);
            let words: String = text.chars().take(end as usize).skip(start as usize).collect();
            Some(json!({ "text": words, "label": label }))
        };
        in_text.as_ref().unwrap_or(&row[column]).as_array()?.iter().map(span).collect()
    };
    let holds_spans = |column: &&String| {
        table.rows.iter().take(200).any(|(_, row)| marked(row, column).is_some_and(|spans| !spans.is_empty()))
    };
    let column = table.columns.iter().find(holds_spans).cloned();
    if let Some(column) = column.filter(|_| table.columns.iter().all(|name| name != SPANS)) {
        table.rows.iter_mut().for_each(|(_, row)| row[SPANS] = marked(row, &column).into());
        table.columns.push(SPANS.into());
        table.annotated = vec![SPANS.into()];
    }
}
