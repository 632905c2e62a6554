//! Spreadsheets.

use std::{fmt::Display, io::Cursor};

use calamine::{Data, Reader, SheetType, SheetVisible, Sheets};

use super::{
    Reading, Table,
    grid::{self, Cells},
};
use crate::{
    base::{Error, Result},
    cases::field::name_key,
};

const MAX_UNPACKED_BYTES: u128 = 1 << 30;

type Workbook<'a> = Sheets<Cursor<&'a [u8]>>;

pub fn read(reading: &Reading, bytes: &[u8]) -> Result<Table> {
    let unpacked = zip::ZipArchive::new(Cursor::new(bytes)).ok().and_then(|zip| zip.decompressed_size());
    if unpacked > Some(MAX_UNPACKED_BYTES) {
        return Err(unreadable(reading, "it unpacks to more than 1 GiB"));
    }
    let mut workbook = calamine::open_workbook_auto_from_rs(Cursor::new(bytes))
        .map_err(|error| unreadable(reading, error))?;
    let all = workbook.sheets_metadata().to_vec();
    let mut sheets = Vec::new();
    for sheet in all.iter().filter(|sheet| sheet.typ == SheetType::WorkSheet) {
        let asked = reading.sheet.map(|name| name_key(name) == name_key(&sheet.name));
        if asked.unwrap_or(sheet.visible == SheetVisible::Visible) {
            let rows = rows(&mut workbook, &sheet.name).map_err(|error| unreadable(reading, error))?;
            // A cover sheet or a page of notes has no two rows with two cells.
            let is_table = rows.iter().filter(|(_, cells)| grid::filled(cells) > 1).nth(1).is_some();
            let fit = (
                grid::named_header(&rows, reading.wanted).map(|(_, count)| count),
                is_table,
                !rows.is_empty(),
            );
            sheets.push((fit, sheet.name.clone(), rows));
        }
    }
    let best = sheets.iter().map(|(fit, ..)| *fit).max();
    sheets.retain(|(fit, ..)| Some(*fit) == best);
    let Some((_, name, rows)) = sheets.pop().filter(|_| sheets.is_empty()) else {
        let names = all.iter().map(|sheet| sheet.name.as_str()).collect::<Vec<_>>().join(", ");
        return Err(Error::input(format!("{} has these sheets: {names}", reading.path))
            .hint("name one of them as [data] sheet, or with `init --sheet`"));
    };
    let mut table = grid::table(reading, rows)?;
    table.source.format = "workbook";
    table.source.sheet = (all.len() > 1).then_some(name);
    Ok(table)
}

fn unreadable(reading: &Reading, cause: impl Display) -> Error {
    Error::input(format!("{} cannot be read as a workbook: {cause}", reading.path))
        .hint("save it again as xlsx with no password, or as CSV")
}

fn rows(workbook: &mut Workbook, sheet: &str) -> Result<Vec<Cells>, calamine::Error> {
    let range = workbook.worksheet_range(sheet)?;
    let (top, left) = range.start().map_or((0, 0), |(row, column)| (row as usize, column as usize));
    let mut rows: Vec<Cells> =
        range.rows().zip(top + 1..).map(|(cells, line)| (line, cells.iter().map(text).collect())).collect();
    rows.retain(|(_, cells)| grid::filled(cells) > 0);
    // A cell merged down over several rows belongs to each of them.
    if let Sheets::Xlsx(xlsx) = workbook {
        for merged in xlsx.merge_cells_by_sheet_name(sheet)? {
            let (Some(value), Some(column)) =
                (range.get_value(merged.start), (merged.start.1 as usize).checked_sub(left))
            else {
                continue;
            };
            let first = rows.partition_point(|(line, _)| *line <= merged.start.0 as usize);
            for (_, cells) in
                rows[first..].iter_mut().take_while(|(line, _)| *line <= merged.end.0 as usize + 1)
            {
                cells[column] = text(value);
            }
        }
    }
    Ok(rows)
}

fn text(cell: &Data) -> String {
    match cell {
        Data::Error(_) => String::new(),
        Data::DateTime(time) if time.is_datetime() => time.as_datetime().map_or_else(
            || cell.to_string(),
            |time| time.to_string().trim_end_matches(" 00:00:00").to_owned(),
        ),
        _ => cell.to_string().replace("\r\n", "\n"),
    }
}
