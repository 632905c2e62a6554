//! The exports of Label Studio and doccano, as plain columns.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::{Reading, Table};
use crate::cases::{field::as_text, loose_json};

/// The column that holds a row's marked spans as `text` and `label`.
const SPANS: &str = "spans";

pub fn unpack(reading: &Reading, table: &mut Table) {
    let has = |name: &str| table.columns.iter().any(|column| column == name);
    let is_task = |(_, row): &(usize, Value)| row["data"].is_object() && row["annotations"].is_array();
    // A config may name the export's own fields.
    if table.rows.first().is_some_and(is_task) && !reading.wants("annotations") {
        tasks(reading, table);
    } else if has("annotation_id") && has("annotator") {
        table
            .rows
            .iter_mut()
            .filter_map(|(_, row)| row.as_object_mut())
            .flat_map(Map::values_mut)
            .for_each(choices);
    }
    spans(table);
}

/// Label Studio's JSON: a column for each field of a task's data, and one for each question that was asked.
fn tasks(reading: &Reading, table: &mut Table) {
    let mut asked = BTreeMap::<String, bool>::new();
    let verdicts: Vec<_> = table.rows.iter_mut().map(|(_, row)| verdict(row["annotations"].take())).collect();
    for (name, answer) in verdicts.iter().flatten().flatten() {
        *asked.entry(name.clone()).or_default() |= answer.is_array();
    }
    for ((_, row), mut verdict) in table.rows.iter_mut().zip(verdicts) {
        let mut cells = row["data"].as_object().cloned().unwrap_or_default();
        let kept = row.as_object_mut().map(std::mem::take).into_iter().flatten();
        for (name, value) in kept.filter(|(name, _)| name == "id" || reading.wants(name)) {
            cells.entry(name).or_insert(value);
        }
        for (name, is_list) in &asked {
            // An annotator who ticks nothing leaves no result.
            let nothing = || if *is_list { json!([]) } else { Value::Null };
            let answer = verdict.as_mut().map(|answers| answers.remove(name).unwrap_or_else(nothing));
            cells.insert(name.clone(), answer.unwrap_or_default());
        }
        *row = cells.into();
    }
    let rows = std::mem::take(&mut table.rows);
    *table =
        Table { annotated: asked.into_keys().collect(), source: table.source.clone(), ..Table::of("", rows) };
    table.source.format = "Label Studio export";
}

/// The answers marked as ground truth, or else those that most annotators gave. A tie is no label.
fn verdict(annotations: Value) -> Option<BTreeMap<String, Value>> {
    let mut done: Vec<&Value> =
        annotations.as_array()?.iter().filter(|it| it["was_cancelled"] != true).collect();
    if done.iter().any(|it| it["ground_truth"] == true) {
        done.retain(|it| it["ground_truth"] == true);
    }
    let all: Vec<_> = done.into_iter().take(100).map(answers).collect();
    let most_given = |name: &String| {
        let votes = |answer: Option<&Value>| all.iter().filter(|other| other.get(name) == answer).count();
        let winner = all.iter().map(|answers| answers.get(name)).max_by_key(|answer| votes(*answer))?;
        let is_tied =
            all.iter().any(|other| other.get(name) != winner && votes(other.get(name)) == votes(winner));
        Some((name.clone(), if is_tied { Value::Null } else { winner?.clone() }))
    };
    (!all.is_empty()).then(|| all.iter().flat_map(BTreeMap::keys).filter_map(most_given).collect())
}

fn answers(annotation: &Value) -> BTreeMap<String, Value> {
    let mut answers = BTreeMap::<String, Value>::new();
    for result in annotation["result"].as_array().into_iter().flatten() {
        let (Some(name), Some(kind)) = (result["from_name"].as_str(), result["type"].as_str()) else {
            continue;
        };
        let value = &result["value"];
        let given = &value[if kind == "textarea" { "text" } else { kind }];
        let Some(members) = given.as_array() else {
            answers.insert(name.into(), given.clone());
            continue;
        };
        let member = |member: &Value| match (member.as_array(), value["text"].as_str()) {
            // A taxonomy gives the whole way to each choice.
            (Some(way), _) => way.last().cloned().unwrap_or_default(),
            (None, Some(text)) => json!({ "text": text, "label": member }),
            (None, None) => member.clone(),
        };
        if let Value::Array(all) = answers.entry(name.into()).or_insert(json!([])) {
            all.extend(members.iter().map(member));
        }
    }
    answers
        .values_mut()
        .filter_map(Value::as_array_mut)
        .for_each(|all| all.sort_by_cached_key(Value::to_string));
    answers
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
