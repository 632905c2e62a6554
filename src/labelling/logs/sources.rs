//! What one row of an export says: LangSmith's, Langfuse's, OpenTelemetry's, OpenAI's or a plain table's.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use super::{Call, Feedback, payload};
use crate::{
    base::json::{items, unpacked},
    cases::{
        field::{as_text, name_key},
        label,
        table::Table,
    },
};

const INPUTS: [&str; 12] = [
    "messages",
    "input",
    "inputs",
    "request",
    "user message",
    "question",
    "query",
    "text",
    "message",
    "prompt",
    "输入",
    "文本",
];
const REPLIES: [&str; 8] =
    ["reply", "response", "completion", "output", "outputs", "model output", "prediction", "回复"];
const FEEDBACK: [&str; 6] = ["feedback", "user feedback", "thumbs", "vote", "user rating", "反馈"];
/// No data set has these beside its answers.
const SIGNS: [&str; 9] =
    ["timestamp", "latency", "latency ms", "trace id", "request id", "session id", "model", "usage", "cost"];
const BAD_WORDS: [&str; 9] =
    ["down", "thumbs down", "bad", "negative", "dislike", "wrong", "incorrect", "👎", "差评"];

/// A call, or what is known of one by the id of its trace.
pub enum Entry {
    Call(Call),
    Reply(String, String),
    Feedback(String, Feedback),
    Unusable,
}

#[derive(PartialEq)]
enum Source {
    OpenTelemetry,
    OpenAiBatch,
    LangSmith,
    LangfuseScore,
    Langfuse,
    Plain,
}

impl Source {
    fn of(row: &Value) -> Self {
        let any = |keys: &[&str]| keys.iter().any(|key| row.get(key).is_some());
        let in_trace = any(&["trace_id", "traceId"]);
        match () {
            _ if any(&["resourceSpans", "scopeSpans"]) => Self::OpenTelemetry,
            _ if any(&["custom_id"]) && any(&["body", "response"]) => Self::OpenAiBatch,
            _ if any(&["run_type"]) => Self::LangSmith,
            _ if in_trace && any(&["value", "string_value", "stringValue"]) && !any(&["input"]) => {
                Self::LangfuseScore
            }
            _ if any(&["input"])
                && ((in_trace && any(&["type"])) || any(&["project_id", "projectId", "bookmarked"])) =>
            {
                Self::Langfuse
            }
            _ => Self::Plain,
        }
    }
}

/// Whether a table is traffic, whose replies nobody has found to be right.
pub fn are_logs(table: &Table) -> bool {
    let has = |names: &[&str]| table.columns.iter().any(|column| names.contains(&name_key(column).as_str()));
    let is_labelled =
        has(&["label", "labels", "gold", "expected", "expected output", "ground truth", "target"]);
    let is_export = table.rows.first().is_some_and(|(_, row)| Source::of(row) != Source::Plain);
    !is_labelled
        && (is_export
            || (has(&REPLIES) && (has(&SIGNS) || has(&FEEDBACK)))
            || (has(&["choices"]) && has(&["messages"])))
}

fn take(row: &mut Value, key: &str) -> Value {
    row.get_mut(key).map(Value::take).unwrap_or_default()
}

fn id(row: &Value, keys: &[&str]) -> Option<String> {
    keys.iter().map(|key| as_text(&row[key])).find(|id| !id.is_empty()).map(Into::into)
}

fn call(input: Value, output: Value, trace: Option<String>, is_outer: bool) -> Entry {
    payload::request(input).map_or(Entry::Unusable, |call| {
        Entry::Call(Call { reply: payload::reply(output).or(call.reply), trace, is_outer, ..call })
    })
}

/// `None` if it says nothing.
fn feedback(name: &str, value: &Value, comment: &Value) -> Option<Feedback> {
    let (said, comment) = (as_text(value), as_text(comment));
    let is_bad = label::truth(&said) == Some(false)
        || label::number(&said).is_some_and(|score| score < 0.5)
        || BAD_WORDS.contains(&name_key(&said).as_str());
    let text = format!("{name}: {said} {comment}").trim().to_owned();
    (!said.is_empty() || !comment.is_empty()).then_some(Feedback { text, is_bad })
}

pub fn entries(mut row: Value) -> Vec<Entry> {
    let trace = id(&row, &["trace_id", "traceId", "custom_id", "id", "run_id"]);
    let noted = |said: Option<Feedback>| Some(Entry::Feedback(trace.clone()?, said?));
    match Source::of(&row) {
        Source::OpenTelemetry => {
            let resources = row["resourceSpans"].as_array().map_or(std::slice::from_ref(&row), Vec::as_slice);
            let scopes = resources.iter().flat_map(|resource| items(&resource["scopeSpans"]));
            scopes.flat_map(|scope| items(&scope["spans"])).flat_map(span).collect()
        }
        Source::OpenAiBatch if row.get("body").is_some() => {
            vec![call(take(&mut row, "body"), Value::Null, trace, false)]
        }
        Source::OpenAiBatch => {
            let body =
                row.pointer_mut("/response/body").map(Value::take).filter(|body| body["error"].is_null());
            trace
                .zip(body.and_then(payload::reply))
                .map(|(trace, reply)| Entry::Reply(trace, reply))
                .into_iter()
                .collect()
        }
        Source::LangSmith => {
            let stats = unpacked(take(&mut row, "feedback_stats"));
            let stats = stats.as_object().into_iter().flatten();
            let mut found: Vec<_> = stats
                .filter_map(|(name, stats)| noted(feedback(name, &stats["avg"], &stats["comments"][0])))
                .collect();
            let (is_call, is_root) = (row["run_type"] == "llm", id(&row, &["parent_run_id"]).is_none());
            if is_call || is_root {
                found.push(call(
                    take(&mut row, "inputs"),
                    take(&mut row, "outputs"),
                    trace.clone(),
                    !is_call,
                ));
            }
            if let Value::Array(children) = take(&mut row, "child_runs") {
                found.extend(children.into_iter().flat_map(entries));
            }
            found
        }
        Source::LangfuseScore => noted(langfuse_score(&row)).into_iter().collect(),
        Source::Langfuse => {
            let mut found: Vec<_> =
                items(&row["scores"]).iter().filter_map(|score| noted(langfuse_score(score))).collect();
            let is_call = row["type"] == "GENERATION";
            let is_root = id(&row, &["parent_observation_id", "parentObservationId"]).is_none();
            if is_call || (is_root && !as_text(&row["input"]).is_empty()) {
                found.push(call(take(&mut row, "input"), take(&mut row, "output"), trace.clone(), !is_call));
            }
            found
        }
        Source::Plain => vec![plain(row)],
    }
}

/// A score from `EVAL` is a model's verdict, and no user's.
fn langfuse_score(score: &Value) -> Option<Feedback> {
    let values = ["string_value", "stringValue", "value"].map(|key| &score[key]);
    let value = values.into_iter().find(|value| !as_text(value).is_empty())?;
    feedback(score["name"].as_str()?, value, &score["comment"]).filter(|_| score["source"] != "EVAL")
}

fn plain(row: Value) -> Entry {
    let Value::Object(mut fields) = row else { return Entry::Unusable };
    let keys: Vec<(String, String)> = fields.keys().map(|name| (name_key(name), name.clone())).collect();
    let named = |names: &[&str]| {
        names.iter().find_map(|wanted| keys.iter().find(|(key, _)| key == wanted)).map(|(_, name)| name)
    };
    let said = named(&FEEDBACK).and_then(|name| feedback(name, &fields.shift_remove(name)?, &Value::Null));
    let output = match named(&REPLIES) {
        Some(name) => fields.shift_remove(name),
        None => fields
            .shift_remove("choices")
            .filter(|choices| choices[0].is_object())
            .map(|choices| [("choices", choices)].into_iter().collect()),
    };
    let asked = named(&INPUTS).and_then(|name| payload::request(fields.get(name)?.clone()));
    if asked.is_none() && named(&INPUTS).is_some() {
        return Entry::Unusable;
    }
    let mut call = asked.unwrap_or_default();
    if call.fields.is_empty() {
        call.fields = fields;
    }
    Entry::Call(Call {
        reply: output.and_then(payload::reply).or(call.reply),
        feedback: said.into_iter().collect(),
        ..call
    })
}

/// OTLP wraps every value in the name of its type.
fn bare(value: &Value) -> Value {
    match value.as_object().and_then(|typed| typed.iter().next()) {
        Some((kind, list)) if kind == "arrayValue" => items(&list["values"]).iter().map(bare).collect(),
        Some((kind, pairs)) if kind == "kvlistValue" => attributes(&pairs["values"]).into(),
        Some((_, scalar)) => scalar.clone(),
        None => Value::Null,
    }
}

fn attributes(pairs: &Value) -> Map<String, Value> {
    items(pairs)
        .iter()
        .filter_map(|pair| Some((pair["key"].as_str()?.to_owned(), bare(&pair["value"]))))
        .collect()
}

fn span(span: &Value) -> Vec<Entry> {
    let (trace, mut all, mut found) = (id(span, &["traceId"]), attributes(&span["attributes"]), Vec::new());
    for event in items(&span["events"]) {
        let said = Value::from(attributes(&event["attributes"]));
        let part = |name: &str| &said[format!("gen_ai.evaluation.{name}")];
        let value = Some(part("score.label")).filter(|label| !label.is_null()).unwrap_or(part("score.value"));
        match (part("name").as_str(), &trace) {
            (Some(name), Some(trace)) => found.extend(
                feedback(name, value, part("explanation")).map(|it| Entry::Feedback(trace.clone(), it)),
            ),
            _ => all.extend(said.as_object().cloned().unwrap_or_default()),
        }
    }
    // Older emitters write gen_ai.prompt.0.role, gen_ai.prompt.0.content and so on.
    let messages = |name: &str, older: &str| {
        let mut numbered = BTreeMap::<usize, Map<String, Value>>::new();
        for (key, value) in &all {
            if let Some((Ok(at), field)) = key
                .strip_prefix(older)
                .and_then(|rest| rest.split_once('.'))
                .map(|(at, field)| (at.parse(), field))
            {
                numbered
                    .entry(at)
                    .or_insert_with(|| Map::from_iter([("role".into(), "assistant".into())]))
                    .insert(field.into(), value.clone());
            }
        }
        all.get(name).cloned().or((!numbered.is_empty()).then(|| numbered.into_values().collect()))
    };
    if let Some(input) = messages("gen_ai.input.messages", "gen_ai.prompt.") {
        let system = all.get("gen_ai.system_instructions").cloned().map(unpacked);
        let request = [("messages", unpacked(input))]
            .into_iter()
            .chain(system.map(|system| ("system", system)))
            .collect();
        found.push(call(
            request,
            messages("gen_ai.output.messages", "gen_ai.completion.").unwrap_or_default(),
            trace,
            false,
        ));
    }
    found
}
