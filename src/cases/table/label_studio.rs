//! Label Studio's JSON export: a column for each field of a task's data, and one for each question that was asked.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value, json, value::RawValue};

use super::{Reading, Table};
use crate::cases::label;

/// Each vote is compared with every other.
const MAX_ANNOTATORS: usize = 100;

/// By the question's name.
type Answers = BTreeMap<String, Value>;

#[derive(Deserialize)]
struct Task {
    id: Option<Value>,
    data: Map<String, Value>,
    annotations: Vec<Annotation>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Annotation {
    was_cancelled: Option<bool>,
    ground_truth: Option<bool>,
    result: Vec<Answer>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Answer {
    from_name: Option<String>,
    #[serde(rename = "type")]
    kind: String,
    value: Value,
}

/// Whether the rows are tasks, of whose own layout the config says nothing.
pub fn is_export(reading: &Reading, first: &RawValue) -> bool {
    let row: Value = serde_json::from_str(first.get()).unwrap_or_default();
    let is_named = |name: &String| name != "id" && reading.wants(name) && row["data"].get(name).is_none();
    row["data"].is_object()
        && row["annotations"].is_array()
        && !row.as_object().into_iter().flat_map(Map::keys).any(is_named)
}

/// Or else the line that cannot be read, and why.
pub fn read<'a>(
    tasks: impl Iterator<Item = (usize, &'a RawValue)>,
) -> Result<Table, (usize, serde_json::Error)> {
    let (mut rows, mut annotated, mut asked) = (Vec::new(), Vec::new(), BTreeMap::<String, bool>::new());
    for (line, raw) in tasks {
        let Task { id, mut data, annotations } =
            serde_json::from_str(raw.get()).map_err(|error| (line, error))?;
        data.extend(id.filter(|_| !data.contains_key("id")).map(|id| ("id".to_owned(), id)));
        let answers = verdict(annotations);
        annotated.push(answers.as_ref().map(|answers| answers.keys().cloned().collect::<Vec<_>>()));
        for (name, answer) in answers.into_iter().flatten() {
            *asked.entry(name.clone()).or_default() |= answer.is_array();
            data.insert(name, answer);
        }
        rows.push((line, Value::from(data)));
    }
    for ((_, row), answered) in rows.iter_mut().zip(annotated) {
        // An annotator who ticks nothing leaves no result.
        for (name, is_list) in
            asked.iter().filter(|(name, _)| !answered.iter().flatten().any(|it| it == *name))
        {
            match row.as_object_mut() {
                Some(cells) if *is_list && answered.is_some() && asked.len() < 100 => {
                    cells.insert(name.clone(), json!([]))
                }
                cells => cells.and_then(|cells| cells.shift_remove(name)),
            };
        }
    }
    Ok(Table { annotated: asked.into_keys().collect(), ..Table::of("Label Studio export", rows) })
}

/// The answers marked as ground truth, or else those that most annotators gave. A tie is no label.
fn verdict(mut annotations: Vec<Annotation>) -> Option<Answers> {
    annotations.retain(|it| it.was_cancelled != Some(true));
    if annotations.iter().any(|it| it.ground_truth == Some(true)) {
        annotations.retain(|it| it.ground_truth == Some(true));
    }
    let mut all: Vec<_> = annotations.into_iter().take(MAX_ANNOTATORS).map(answers).collect();
    if all.len() < 2 {
        return all.pop();
    }
    let most_given = |name: &String| {
        let votes = |answer: Option<&Value>| all.iter().filter(|other| other.get(name) == answer).count();
        let winner = all.iter().map(|answers| answers.get(name)).max_by_key(|answer| votes(*answer))?;
        let is_tied =
            all.iter().any(|other| other.get(name) != winner && votes(other.get(name)) == votes(winner));
        Some((name.clone(), if is_tied { Value::Null } else { winner?.clone() }))
    };
    Some(all.iter().flat_map(BTreeMap::keys).filter_map(most_given).collect())
}

fn answers(annotation: Annotation) -> Answers {
    let mut answers = Answers::new();
    for Answer { from_name, kind, value } in annotation.result {
        let Some(name) = from_name.as_deref().map(label::key) else { continue };
        let given = &value[if kind == "textarea" { "text".into() } else { label::key(&kind) }];
        let Some(members) = given.as_array() else {
            answers.insert(name, given.clone());
            continue;
        };
        let member = |member: &Value| match (member.as_array(), value["text"].as_str()) {
            // A taxonomy gives the whole way to each choice.
            (Some(way), _) => way.last().cloned().unwrap_or_default(),
            (None, Some(text)) => json!({ "text": text, "label": member }),
            (None, None) => member.clone(),
        };
        if let Value::Array(all) = answers.entry(name).or_insert(json!([])) {
            all.extend(members.iter().map(member));
        }
    }
    answers
        .values_mut()
        .filter_map(Value::as_array_mut)
        .for_each(|all| all.sort_by_cached_key(Value::to_string));
    answers
}
