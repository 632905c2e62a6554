//! A table that can be shown on a terminal or in Markdown.

use comfy_table::{CellAlignment, presets};

use crate::base::text;

const CELL_CHARS: usize = 100;

#[derive(Clone, Debug, Default, serde::Serialize)]
pub struct Table {
    pub header: Vec<String>,
    pub rows: Vec<Vec<String>>,
}

impl Table {
    pub fn new(header: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { header: header.into_iter().map(Into::into).collect(), rows: Vec::new() }
    }

    /// Cells that are left out are empty.
    pub fn row(&mut self, cells: impl IntoIterator<Item = impl AsRef<str>>) {
        let mut row: Vec<_> = cells.into_iter().map(|cell| text::line(cell.as_ref(), CELL_CHARS)).collect();
        row.resize(self.header.len(), String::new());
        self.rows.push(row);
    }

    /// Drops the columns in which no row has anything.
    pub fn without_empty_columns(self) -> Self {
        let used: Vec<bool> =
            (0..self.header.len()).map(|column| self.column(column).any(|cell| !cell.is_empty())).collect();
        let keep = |cells: Vec<String>| {
            cells.into_iter().zip(&used).filter_map(|(cell, used)| used.then_some(cell)).collect()
        };
        Self { header: keep(self.header), rows: self.rows.into_iter().map(keep).collect() }
    }

    fn column(&self, column: usize) -> impl Iterator<Item = &String> {
        self.rows.iter().filter_map(move |row| row.get(column))
    }

    pub fn is_numeric(&self, column: usize) -> bool {
        let is_figure = |word: &str| {
            ["to", "→", "unknown"].contains(&word)
                || word.chars().all(|c| c.is_ascii_digit() || "~+-.,%$/".contains(c))
        };
        self.column(column).flat_map(|cell| cell.split(' ')).all(is_figure)
    }
}

impl std::fmt::Display for Table {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let mut table = comfy_table::Table::new();
        table.load_style(presets::NOTHING).set_header(&self.header).add_rows(&self.rows);
        for (place, column) in table.column_iter_mut().enumerate() {
            column.set_padding((0, 2));
            if self.is_numeric(place) {
                column.set_cell_alignment(CellAlignment::Right);
            }
        }
        writeln!(f, "{}", table.trim_fmt())
    }
}

pub fn thousands(number: impl TryInto<u64>) -> String {
    indicatif::HumanCount(number.try_into().unwrap_or(0)).to_string()
}
