//! Where the rows of a JSON or YAML document are: in a list, under a key, under the names of splits, or by column.

use rustc_hash::FxHashMap;
use serde_json::{Map, Value};

use super::{Reading, Table, grid};
use crate::{
    base::{Error, Result, text},
    cases::field::{as_text, name_key},
};

type Rows = Vec<(usize, Value)>;

/// The column that holds the split under which a row stood.
const SPLIT: &str = "split";

/// `lines` gives the line of each row under a key, where it can.
pub fn document(
    reading: &Reading,
    format: &'static str,
    document: Value,
    lines: &dyn Fn(&str) -> Vec<usize>,
) -> Result<Table> {
    let nothing = || {
        Error::input(format!("{} holds no array of rows", reading.path))
            .hint("write an array of objects, at the top or under a key")
    };
    let Value::Object(mut members) = document else { return Err(nothing()) };
    let holds_rows = |value: &Value| value[0].is_object() || value[0].is_array();
    let mut keys: Vec<String> =
        members.iter().filter(|(_, value)| holds_rows(value)).map(|(key, _)| key.clone()).collect();
    keys.sort();
    let splits: Vec<_> = members
        .iter()
        .filter(|(_, value)| !is_scalar(value))
        .filter_map(|(key, _)| Some((key.clone(), side(key)?)))
        .collect();
    // A column may hold lists or objects too.
    let is_frame = members.get("columns").is_some_and(|names| names[0].is_string() || names[0].is_number())
        || (members.keys().any(|key| reading.wants(key) || grid::is_usual_name(key))
            && members.len() > 1
            && are_columns(&members));
    let only = only_list(&keys, &members);
    let mut under = |key: &str| match members.remove(key) {
        Some(Value::Array(list)) => named(reading, numbered(list, lines(key))),
        Some(Value::Object(frame)) => self::frame(reading, frame)?.ok_or_else(nothing),
        _ => Err(nothing()),
    };
    let (sheet, rows) = match (reading.sheet, only) {
        (Some(key), _) if keys.iter().chain(splits.iter().map(|(key, _)| key)).any(|found| found == key) => {
            (Some(key), under(key)?)
        }
        _ if splits.len() > 1 && reading.sheet.is_none() => {
            let mut all = Vec::new();
            for (key, side) in splits {
                all.extend(under(&key)?.into_iter().map(|(line, mut row)| {
                    row[SPLIT] = side.into();
                    (line, row)
                }));
            }
            (None, all)
        }
        _ if is_frame || keys.is_empty() => (None, frame(reading, members)?.ok_or_else(nothing)?),
        (None, Some(key)) => (Some(key), under(key)?),
        _ => {
            return Err(Error::input(format!(
                "{} has rows under these keys: {}",
                reading.path,
                text::line(&keys.join(", "), 400)
            ))
            .hint("name one of them as [data] sheet, or with `init --sheet`"));
        }
    };
    let mut table = Table::of(format, rows);
    table.source.sheet = sheet.map(Into::into);
    Ok(table)
}

/// A list of objects is likelier to be the rows than a list of lists.
fn only_list<'a>(keys: &'a [String], members: &Map<String, Value>) -> Option<&'a str> {
    let of_objects: Vec<_> = keys.iter().filter(|key| members[*key][0].is_object()).collect();
    match (keys, &of_objects[..]) {
        ([only], _) | (_, &[only]) => Some(only),
        _ => None,
    }
}

fn is_scalar(value: &Value) -> bool {
    !value.is_array() && !value.is_object()
}

fn into_list(value: Value) -> Option<Vec<Value>> {
    if let Value::Array(list) = value { Some(list) } else { None }
}

/// The side that a key such as `oos_test` names.
fn side(key: &str) -> Option<&'static str> {
    name_key(key).split(' ').find_map(|word| match word {
        "train" | "training" => Some("train"),
        "test" | "val" | "valid" | "validation" | "dev" | "eval" | "holdout" => Some("test"),
        _ => None,
    })
}

pub fn numbered(list: Vec<Value>, lines: Vec<usize>) -> Rows {
    let lines = if lines.len() == list.len() { lines } else { (1..=list.len()).collect() };
    lines.into_iter().zip(list).collect()
}

/// Makes objects of rows that are lists of cells.
pub fn named(reading: &Reading, mut rows: Rows) -> Result<Rows> {
    rows.retain(|(_, row)| !row.is_null());
    let first = rows.first().and_then(|(_, row)| row.as_array());
    let names = |(at, cell): (usize, &Value)| {
        let recurs = rows.iter().skip(1).take(1000).any(|(_, row)| row[at] == *cell);
        cell.as_str().is_some_and(|name| reading.wants(name) || grid::is_usual_name(name)) && !recurs
    };
    let header = match first {
        Some(cells)
            if reading.header
                && cells.iter().all(Value::is_string)
                && cells.iter().enumerate().any(names) =>
        {
            let header = cells.iter().map(|name| as_text(name).into_owned()).collect();
            rows.remove(0);
            header
        }
        cells => (0..cells.map_or(0, Vec::len)).map(grid::unnamed).collect(),
    };
    with_header(reading, header, rows)
}

fn with_header(reading: &Reading, header: Vec<String>, mut rows: Rows) -> Result<Rows> {
    let names: usize = header.iter().map(String::len).sum();
    for (line, row) in &mut rows {
        match row {
            Value::Object(_) => {}
            Value::Array(cells) if cells.len() == header.len() => {
                reading.spend(0, names)?;
                *row = header.iter().cloned().zip(std::mem::take(cells)).collect();
            }
            Value::Array(cells) if !header.is_empty() => {
                let cause =
                    format!("the first row has {} cells, but this one has {}", header.len(), cells.len());
                return Err(reading.error(*line, cause).hint("give the row a cell for each column"));
            }
            _ => {
                return Err(reading
                    .error(*line, "this row is not a JSON object")
                    .hint(r#"write each row as {"text": ..., "label": ...}"#));
            }
        }
    }
    Ok(rows)
}

/// Whether they are lists of one length.
fn are_columns(members: &Map<String, Value>) -> bool {
    let mut lengths = members.values().map(|column| column.as_array().map(Vec::len));
    lengths.next().is_some_and(|first| first.is_some() && lengths.all(|length| length == first))
}

/// The rows of a data frame, in each of the ways that pandas saves one.
fn frame(reading: &Reading, mut members: Map<String, Value>) -> Result<Option<Rows>> {
    if let (Some(Value::Array(names)), Some(Value::Array(_))) = (members.get("columns"), members.get("data"))
    {
        let name = |(at, name): (usize, &Value)| name.as_str().map_or_else(|| grid::unnamed(at), Into::into);
        let header = names.iter().enumerate().map(name).collect();
        let rows = members.remove("data").and_then(into_list).unwrap_or_default();
        return with_header(reading, header, numbered(rows, Vec::new())).map(Some);
    }
    let (width, mut rows) = (members.len(), Vec::<Value>::new());
    let blank_row = || Value::Object(Map::with_capacity(width));
    if are_columns(&members) {
        for (name, column) in members {
            let cells = into_list(column).unwrap_or_default();
            reading.spend(cells.len(), cells.len() * name.len())?;
            rows.resize_with(cells.len(), blank_row);
            rows.iter_mut().zip(cells).for_each(|(row, cell)| row[&name] = cell);
        }
        return Ok(Some(numbered(rows, Vec::new())));
    }
    let Some(inner) =
        members.values().next().and_then(Value::as_object).filter(|_| members.values().all(Value::is_object))
    else {
        return Ok(None);
    };
    let names_columns = |keys: &Map<String, Value>| {
        let named = keys.keys().take(100).any(|key| reading.wants(key) || grid::is_usual_name(key));
        (named, !keys.keys().all(|key| key.parse::<i64>().is_ok()), std::cmp::Reverse(keys.len()))
    };
    if names_columns(inner) > names_columns(&members) {
        let keyed = members.into_iter().map(|(key, mut row)| {
            if key.parse::<i64>().is_err() && row.get("id").is_none() {
                row["id"] = key.into();
            }
            row
        });
        return Ok(Some(numbered(keyed.collect(), Vec::new())));
    }
    let mut positions = FxHashMap::default();
    for (name, column) in members {
        let Value::Object(cells) = column else { continue };
        for (index, cell) in cells {
            let at = *positions.entry(index).or_insert(rows.len());
            if at == rows.len() {
                reading.spend(width, 0)?;
                rows.push(blank_row());
            }
            reading.spend(0, name.len())?;
            rows[at][&name] = cell;
        }
    }
    Ok(Some(numbered(rows, Vec::new())))
}
