//! Parquet.

use std::{collections::BTreeMap, fmt::Display, fs::File, panic};

use parquet::{
    file::reader::{FileReader, SerializedFileReader},
    record::{Field, Row},
};
use serde_json::Value;

use super::{MAX_COLUMNS, Reading, Table};
use crate::{
    base::{Error, Result, text},
    cases::field::as_text,
};

pub fn read(reading: &Reading, file: File) -> Result<Table> {
    // The library panics on some damage, and on types that it does not know.
    let hook = panic::take_hook();
    panic::set_hook(Box::new(|_| {}));
    let table = panic::catch_unwind(panic::AssertUnwindSafe(|| table(reading, file)));
    panic::set_hook(hook);
    table.unwrap_or_else(|_| Err(unreadable(reading, "it is damaged, or has a column of a rare type")))
}

fn unreadable(reading: &Reading, cause: impl Display) -> Error {
    Error::input(format!(
        "{} cannot be read as Parquet: {}",
        reading.path,
        text::line(&cause.to_string(), 200)
    ))
    .hint("save it again with snappy, zstd, gzip or lz4, or as JSON Lines")
}

fn table(reading: &Reading, file: File) -> Result<Table> {
    let reader = SerializedFileReader::new(file).map_err(|error| unreadable(reading, error))?;
    let metadata = reader.metadata();
    if metadata.file_metadata().schema_descr().num_columns() > MAX_COLUMNS {
        return Err(reading.too_wide());
    }
    for chunk in metadata.row_groups().iter().flat_map(|group| group.columns()) {
        let [cells, bytes] =
            [chunk.num_values(), chunk.uncompressed_size()].map(|size| size.clamp(0, 1 << 40) as usize);
        reading.spend(cells, bytes)?;
    }
    reading.spent.take();
    let mut rows = Vec::new();
    for (row, number) in reader.get_row_iter(None).map_err(|error| unreadable(reading, error))?.zip(1..) {
        rows.push((number, object(reading, row.map_err(|error| unreadable(reading, error))?)?));
    }
    let notes = metadata.file_metadata().key_value_metadata().into_iter().flatten();
    let described =
        notes.filter(|note| note.key == "huggingface").find_map(|note| class_names(note.value.as_ref()?));
    Ok(Table { class_names: described.unwrap_or_default(), ..Table::of("Parquet", rows) })
}

/// Hugging Face stores classes as numbers, and their names beside them.
fn class_names(note: &str) -> Option<BTreeMap<String, Vec<String>>> {
    let note: Value = serde_json::from_str(note).ok()?;
    let names = |(column, feature): (&String, &Value)| {
        Some((column.clone(), serde_json::from_value(feature.get("names")?.clone()).ok()?))
    };
    Some(note["info"]["features"].as_object()?.iter().filter_map(names).collect())
}

fn object(reading: &Reading, row: Row) -> Result<Value> {
    let cells = row.into_columns();
    let mut fields = serde_json::Map::with_capacity(cells.len());
    for (name, field) in cells {
        reading.spend(0, name.len())?;
        fields.insert(name, value(reading, field)?);
    }
    Ok(fields.into())
}

fn value(reading: &Reading, field: Field) -> Result<Value> {
    let nested = |field: &Field| value(reading, field.clone());
    let value = match field {
        Field::Null => Value::Null,
        Field::Str(text) => text.into(),
        Field::Bytes(bytes) => bytes.as_utf8().ok().into(),
        Field::Double(number) => number.into(),
        Field::Group(row) => object(reading, row)?,
        Field::ListInternal(list) => list.elements().iter().map(nested).collect::<Result<_>>()?,
        Field::MapInternal(map) => {
            let entry =
                |(key, field): &(Field, Field)| Ok((as_text(&nested(key)?).into_owned(), nested(field)?));
            map.entries().iter().map(entry).collect::<Result<_>>()?
        }
        // By way of its text, a 32-bit 0.1 stays 0.1. Dates and times stay text.
        other => serde_json::from_str(&other.to_string()).unwrap_or_else(|_| other.to_string().into()),
    };
    reading.spend(1, value.as_str().map_or(0, str::len)).map(|()| value)
}
