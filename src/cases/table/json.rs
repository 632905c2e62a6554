//! JSON and JSON Lines.

use std::collections::HashMap;

use serde_json::{Value, value::RawValue};

use super::{Lines, Reading, Table, label_studio, layout};
use crate::base::Result;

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
    let lines_of = |values: &[&RawValue]| -> Vec<usize> {
        let mut lines = Lines::new(text);
        values.iter().map(|raw| lines.at(raw.get().as_ptr().addr() - text.as_ptr().addr())).collect()
    };
    let members = |list| serde_json::from_str::<Vec<&RawValue>>(RawValue::get(list)).unwrap_or_default();
    let mut format = "JSON Lines";
    match values[..] {
        [whole] if whole.get().starts_with('[') => (format, values) = ("JSON", members(whole)),
        [whole] if !one_per_line => {
            let keyed: HashMap<String, &RawValue> = serde_json::from_str(text).unwrap_or_default();
            let document = serde_json::from_str(whole.get()).map_err(|error| broken(error.line(), error))?;
            let lines = |key: &str| keyed.get(key).map(|list| lines_of(&members(list))).unwrap_or_default();
            return layout::document(reading, "JSON", document, &lines);
        }
        _ => {}
    }
    if values.first().is_some_and(|first| label_studio::is_export(reading, first)) {
        return label_studio::read(lines_of(&values).into_iter().zip(values)).map_err(|(line, error)| {
            reading
                .error(line, format_args!("this is no Label Studio task: {error}"))
                .hint("export the project again")
        });
    }
    let row = |(line, raw): (usize, &RawValue)| {
        serde_json::from_str::<Value>(raw.get()).map(|row| (line, row)).map_err(|error| broken(line, error))
    };
    let rows = lines_of(&values).into_iter().zip(values).map(row).collect::<Result<_>>()?;
    Ok(Table::of(format, layout::named(reading, rows)?))
}
