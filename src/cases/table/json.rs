//! JSON Lines, a JSON array, or an array under a key.

use std::collections::{BTreeMap, HashSet};

use serde_json::{Value, value::RawValue};

use super::{Lines, Reading, Table};
use crate::base::{Error, Result};

pub fn read(reading: &Reading, text: &str, one_per_line: bool) -> Result<Table> {
    let broken = |line: usize, error: serde_json::Error| {
        let cause = error.to_string();
        let cause = cause.split(" at line ").next().unwrap_or_default();
        reading.error(line, format_args!("not valid JSON: {cause}")).hint("correct that line")
    };
    let mut values: Vec<&RawValue> = Vec::new();
    let mut stream = serde_json::Deserializer::from_str(text).into_iter();
    while let Some(value) = stream.next() {
        values.push(value.map_err(|error| {
            // A line that is cut short is only noticed on the next one.
            let start = text.len() - text[stream.byte_offset()..].trim_start().len();
            broken(if one_per_line { super::line_at(text, start) } else { error.line() }, error)
        })?);
    }
    let mut table = Table::default();
    table.source.format = "JSON Lines";
    if let [whole] = values[..]
        && (!one_per_line || whole.get().starts_with('['))
    {
        table.source.format = "JSON";
        (table.source.sheet, values) = rows_in(reading, whole)?;
    }
    let mut lines = Lines::new(text);
    let mut seen = HashSet::new();
    for raw in values {
        let line = lines.at(raw.get().as_ptr().addr() - text.as_ptr().addr());
        let Value::Object(row) = serde_json::from_str(raw.get()).map_err(|error| broken(line, error))? else {
            return Err(reading
                .error(line, "this row is not a JSON object")
                .hint(r#"write each row as {"text": ..., "label": ...}"#));
        };
        table.columns.extend(row.keys().filter(|key| seen.insert((*key).clone())).cloned());
        table.rows.push((line, row.into()));
    }
    Ok(table)
}

/// The rows of a whole document, and the key that they are under.
fn rows_in<'a>(reading: &Reading, whole: &'a RawValue) -> Result<(Option<String>, Vec<&'a RawValue>)> {
    let array = |raw: &'a RawValue| serde_json::from_str::<Vec<&RawValue>>(raw.get()).ok();
    if let Some(rows) = array(whole) {
        return Ok((None, rows));
    }
    let members: BTreeMap<String, &RawValue> = serde_json::from_str(whole.get()).unwrap_or_default();
    let mut lists: Vec<(String, Vec<&RawValue>)> = members
        .into_iter()
        .filter_map(|(key, raw)| Some((key, array(raw)?)))
        .filter(|(_, rows)| rows.first().is_some_and(|row| row.get().starts_with('{')))
        .collect();
    let keys = lists.iter().map(|(key, _)| key.as_str()).collect::<Vec<_>>().join(", ");
    lists.retain(|(key, _)| reading.sheet.is_none_or(|sheet| sheet == key));
    match lists.pop() {
        Some((key, rows)) if lists.is_empty() => Ok((Some(key), rows)),
        _ if keys.is_empty() => Err(Error::input(format!("{} holds no array of rows", reading.path))
            .hint("write an array of objects, at the top or under a key")),
        _ => Err(Error::input(format!("{} has rows under these keys: {keys}", reading.path))
            .hint("name one of them as [data] sheet, or with `init --sheet`")),
    }
}
