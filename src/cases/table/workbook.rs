//! Spreadsheets.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Display,
    io::Cursor,
};

use calamine::{Cell, Data, DataRef, Reader, SheetType, SheetVisible, Sheets};

use super::{
    MAX_COLUMNS, Reading, Table,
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
            let filled = Sheet::read(reading, &mut workbook, &sheet.name)?;
            let rows: Vec<Cells> = filled.top().rows().collect();
            // A cover sheet or a page of notes has no two rows with two cells.
            let is_table = rows.iter().filter(|(_, cells)| grid::filled(cells) > 1).nth(1).is_some();
            let fit = (
                grid::named_header(&rows, reading.wanted).map(|(_, count)| count),
                is_table,
                !rows.is_empty(),
            );
            sheets.push((fit, sheet.name.clone(), filled));
        }
    }
    let best = sheets.iter().map(|(fit, ..)| *fit).max();
    sheets.retain(|(fit, ..)| Some(*fit) == best);
    let Some((_, name, sheet)) = sheets.pop().filter(|_| sheets.is_empty()) else {
        let names = all.iter().map(|sheet| sheet.name.as_str()).collect::<Vec<_>>().join(", ");
        return Err(Error::input(format!("{} has these sheets: {names}", reading.path))
            .hint("name one of them as [data] sheet, or with `init --sheet`"));
    };
    // The cells now only move into the table.
    reading.spent.take();
    let mut table = grid::table(reading, sheet.rows())?;
    table.source.format = "workbook";
    table.source.sheet = (all.len() > 1).then_some(name);
    Ok(table)
}

fn unreadable(reading: &Reading, cause: impl Display) -> Error {
    Error::input(format!("{} cannot be read as a workbook: {cause}", reading.path))
        .hint("save it again as xlsx with no password, or as CSV")
}

/// The cells that are not blank, by row and column. One far-off cell must not cost all those before it.
#[derive(Default)]
struct Sheet(BTreeMap<u32, Vec<(u32, String)>>);

impl Sheet {
    fn read(reading: &Reading, workbook: &mut Workbook, name: &str) -> Result<Self> {
        let broken = |error: &dyn Display| unreadable(reading, error);
        let owned = |cell: Cell<DataRef>| (cell.get_position(), Data::from(cell.get_value().clone()));
        let mut sheet = Self::default();
        match workbook {
            Sheets::Xlsx(xlsx) => {
                let mut cells = xlsx.worksheet_cells_reader(name).map_err(|error| broken(&error))?;
                while let Some((at, cell)) = cells.next_cell().map_err(|error| broken(&error))?.map(owned) {
                    sheet.put(reading, at, text(&cell))?;
                }
                drop(cells);
                for merged in xlsx.merge_cells_by_sheet_name(name).map_err(|error| broken(&error))? {
                    sheet.spread(reading, merged.start, merged.end.0)?;
                }
            }
            Sheets::Xlsb(xlsb) => {
                let mut cells = xlsb.worksheet_cells_reader(name).map_err(|error| broken(&error))?;
                while let Some((at, cell)) = cells.next_cell().map_err(|error| broken(&error))?.map(owned) {
                    sheet.put(reading, at, text(&cell))?;
                }
            }
            _ => {
                let range = workbook.worksheet_range(name).map_err(|error| broken(&error))?;
                let (top, left) = range.start().unwrap_or_default();
                for (row, column, cell) in range.used_cells() {
                    sheet.put(reading, (top + row as u32, left + column as u32), text(cell))?;
                }
            }
        }
        if sheet.columns().len() > MAX_COLUMNS { Err(reading.too_wide()) } else { Ok(sheet) }
    }

    fn put(&mut self, reading: &Reading, (row, column): (u32, u32), text: String) -> Result<()> {
        let is_blank = text.trim().is_empty();
        reading.spend(usize::from(!is_blank), text.len())?;
        if !is_blank {
            self.0.entry(row).or_default().push((column, text));
        }
        Ok(())
    }

    /// A cell merged down over several rows belongs to each of them.
    fn spread(&mut self, reading: &Reading, (top, column): (u32, u32), bottom: u32) -> Result<()> {
        let first = self.0.get(&top).and_then(|cells| cells.iter().find(|(at, _)| *at == column));
        let Some((_, text)) = first.cloned() else { return Ok(()) };
        for (_, cells) in self.0.range_mut(top..=bottom.max(top)).skip(1) {
            reading.spend(1, text.len())?;
            cells.push((column, text.clone()));
        }
        Ok(())
    }

    fn columns(&self) -> BTreeSet<u32> {
        let mut columns = BTreeSet::new();
        columns.extend(self.0.values().flatten().map(|(column, _)| *column));
        columns
    }

    fn top(&self) -> Self {
        Self(self.0.iter().take(grid::TOP).map(|(row, cells)| (*row, cells.clone())).collect())
    }

    /// Without the columns that are blank throughout.
    fn rows(self) -> impl Iterator<Item = Cells> {
        let columns = Vec::from_iter(self.columns());
        self.0.into_iter().map(move |(row, filled)| {
            let mut cells = vec![String::new(); columns.len()];
            for (column, text) in filled {
                cells[columns.partition_point(|&at| at < column)] = text;
            }
            (row as usize + 1, cells)
        })
    }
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
