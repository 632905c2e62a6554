//! Whether a file's first row names its columns, or is data like the rest.

use super::{Draft, Given, columns::cells};
use crate::{
    base::{Error, Result, text},
    cases::{
        columns::Columns,
        field::{as_text, find_name},
        label,
        table::{self, Table},
    },
};

/// A name has fewer words than this, unless it is a survey's question.
const SENTENCE: usize = 5;

pub fn read_table(draft: &mut Draft, given: &Given) -> Result<Table> {
    let read = |draft: &Draft| {
        let config = draft.config()?;
        let path = config.data.path.as_deref().unwrap_or_default();
        Table::read(&config.root, path, &config.data, &Columns::wanted(&config)?)
    };
    draft.set_given("data", "header", given.header.filter(|header| !header));
    let table = read(draft)?;
    if given.header.is_some() || table.header_line.is_none() || has_header(&table, given)? {
        return Ok(table);
    }
    drop(table);
    draft.set("data", "header", false, "the first row is data like the others");
    read(draft)
}

fn has_header(table: &Table, given: &Given) -> Result<bool> {
    let (names, asked) = (&table.columns, || given.label.iter().chain(&given.input));
    let words = |cell: &str| text::terms(cell).len();
    let sample = |name| cells(table, name).take(5_000).map(as_text);
    let recurs = |name| {
        let key = label::key(name);
        sample(name).any(|cell| label::key(&cell) == key)
            || (label::number(name).is_some() && sample(name).all(|cell| label::number(&cell).is_some()))
    };
    // pandas numbers the columns that have no names.
    let is_numbered = names.iter().zip(0..).all(|(name, number)| name.parse() == Ok(number));
    if is_numbered || asked().any(|name| find_name(names.iter(), name).is_some()) {
        return Ok(true);
    }
    if asked().any(|name| (0..names.len()).any(|at| table::unnamed(at) == *name)) {
        return Ok(false);
    }
    let is_data = names.iter().any(|name| recurs(name));
    let is_name = |name| {
        let is_terse = words(name) == 1 && sample(name).all(|cell| words(&cell) > 1);
        !recurs(name) && (table::is_usual_name(name) || is_terse)
    };
    let is_prose = names.iter().any(|name| words(name) >= SENTENCE || name.ends_with(['.', '?', '。', '？']));
    match (is_data, names.iter().any(|name| is_name(name))) {
        (true, false) => Ok(false),
        (true, true) if names.iter().any(|name| table::is_usual_name(name)) && !is_prose => Ok(true),
        (false, is_named) if is_named || !is_prose => Ok(true),
        _ => Err(Error::input(format!("is the first row of {} a header, or data?", table.source.path))
            .hint("say which with --header yes or --header no")),
    }
}
