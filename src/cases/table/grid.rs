//! Rows of cells, from a sheet or a delimited file: finding the header, and naming the cells by it.

use serde_json::{Map, Value};

use super::{Reading, Table};
use crate::{
    base::Result,
    cases::{field::name_key, label},
};

/// A line number and its cells. Blank rows are never among them.
pub type Cells = (usize, Vec<String>);

/// How far down a header is looked for.
pub const TOP: usize = 100;

/// Whether a cell is far likelier to name a column than to be data.
pub fn is_usual_name(cell: &str) -> bool {
    let names = "id text input output label labels question answer prompt message sentence content category class target \
                 expected tags intent sentiment review query 文本 标签 内容 问题 答案";
    names.split(' ').any(|name| name == name_key(cell))
}

/// The name of a column that has none.
pub fn unnamed(index: usize) -> String {
    format!("column{}", index + 1)
}

pub fn filled(cells: &[String]) -> usize {
    cells.iter().filter(|cell| !cell.trim().is_empty()).count()
}

/// The first row that names the most of the wanted columns, and how many that is.
pub fn named_header(rows: &[Cells], wanted: &[String]) -> Option<(usize, usize)> {
    let wanted: Vec<String> = wanted.iter().map(|name| name_key(name)).collect();
    let named = |cells: &[String]| {
        let names: Vec<String> = cells.iter().map(|cell| name_key(cell)).collect();
        wanted.iter().filter(|name| names.contains(name)).count()
    };
    let counts = rows.iter().take(TOP).map(|(_, cells)| named(cells)).enumerate();
    counts.filter(|&(_, count)| count > 0).rev().max_by_key(|&(_, count)| count)
}

/// The first row that fills most of the table's width, as a title does not.
fn widest_header(rows: &[Cells]) -> usize {
    let mut widths: Vec<usize> = rows.iter().take(TOP).map(|(_, cells)| filled(cells)).collect();
    widths.sort_unstable();
    rows.iter().position(|(_, cells)| filled(cells) * 2 > widths[widths.len() / 2]).unwrap_or(0)
}

/// Whether it is the line that a spreadsheet's user adds under the rows.
fn is_total(cells: &[String]) -> bool {
    let mut filled = cells.iter().filter(|cell| !cell.trim().is_empty());
    let names = ["total", "totals", "sum", "grand total", "合计", "总计"];
    filled.next().is_some_and(|first| names.contains(&name_key(first).trim_end_matches(':')))
        && filled.all(|cell| label::number(cell).is_some())
}

pub fn table(reading: &Reading, mut rows: impl Iterator<Item = Cells>) -> Result<Table> {
    let mut table = Table::default();
    let mut top: Vec<Cells> = rows.by_ref().take(TOP).collect();
    if top.is_empty() {
        return Ok(table);
    }
    let named = named_header(&top, reading.wanted).filter(|_| reading.header);
    let at = named.map_or_else(|| widest_header(&top), |(at, _)| at);
    table.source.headings = top.drain(..at).map(|(line, _)| line).collect();
    let (header_line, header) = match reading.header {
        true => top.remove(0),
        false => (0, (0..top[0].1.len()).map(unnamed).collect()),
    };
    let mut rows = top.into_iter().chain(rows).peekable();
    let mut seen = std::collections::HashSet::new();
    let mut columns = Vec::new();
    for (index, name) in header.iter().map(|name| name.trim()).enumerate() {
        if !name.is_empty() && seen.insert(name_key(name)) {
            columns.push((index, name));
        } else if reading.wants(name) {
            return Err(reading
                .error(header_line, format_args!("two columns are named {name}"))
                .hint("rename one"));
        }
    }
    let needed = columns.iter().filter(|(_, name)| reading.wants(name)).map(|(index, _)| index + 1).max();
    // With `text, label` in the header, the space belongs to the separator.
    let spaced = header.len() > 1
        && !header[0].starts_with(' ')
        && header[1..].iter().all(|name| name.starts_with(' '));
    let first = if reading.header { "header" } else { "first row" };
    let names: usize = columns.iter().map(|(_, name)| name.len()).sum();
    while let Some((line, mut cells)) = rows.next() {
        reading.spend(header.len(), names + cells.iter().map(String::len).sum::<usize>())?;
        if cells == header || (rows.peek().is_none() && is_total(&cells)) {
            table.source.headings.push(line);
            continue;
        }
        if Some(cells.len()) < needed || filled(cells.get(header.len()..).unwrap_or_default()) > 0 {
            let cause = format!("the {first} has {} cells, but this row has {}", header.len(), cells.len());
            return Err(reading.error(line, cause).hint(
                "give the row a cell for each column, and quote cells that hold a separator or a line break",
            ));
        }
        cells.resize(header.len(), String::new());
        cells[1..]
            .iter_mut()
            .filter(|cell| spaced && cell.starts_with(' '))
            .for_each(|cell| _ = cell.remove(0));
        let named =
            columns.iter().map(|&(index, name)| (name.to_owned(), std::mem::take(&mut cells[index]).into()));
        table.rows.push((line, Value::Object(named.collect::<Map<_, _>>())));
    }
    table.header_line = reading.header.then_some(header_line);
    (table.positions, table.columns) =
        columns.into_iter().map(|(index, name)| (index, name.to_owned())).unzip();
    Ok(table)
}
