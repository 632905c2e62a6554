//! `[data]`

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{List, require};
use crate::base::Result;

const DEFAULT_HOLDOUT: f64 = 0.4;

/// The cases: labelled rows, or tasks for an agent.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct DataConfig {
    /// A CSV, TSV, JSON Lines, JSON, YAML, Parquet or xlsx file. It may be untracked or outside the repo.
    pub path: Option<String>,
    /// A folder of task folders, instead of `path`.
    pub tasks: Option<String>,
    /// What is sent as the user's message: a column, a nested field such as `meta.text`, or a template such as
    /// `"{{ context }}\n{{ items }}"`. A list of `role` and `content` objects is sent as a conversation.
    /// Default: the only other column, or the one named `input`, `text` or `messages`.
    pub input: Option<String>,
    /// Columns that hold paths to images or PDFs, from the data file's folder or the config's. They are sent natively.
    pub files: List<String>,
    /// The right answer: a column, a nested field such as `items[*].label`, or a template. Several of these, or
    /// a cell that holds a list, give one label per item, unless `[score] lists` or `fields` says otherwise.
    /// Default: `label`.
    pub label: List<String>,
    /// A regular expression that takes the label out of a longer cell, such as `'#### (.+)'`.
    pub label_pattern: Option<String>,
    /// The column that names each case. Default: a digest of its input.
    pub id: Option<String>,
    /// Rows that share this column are the items of one record, and are labelled by one call.
    pub group: Option<String>,
    /// Such as `windows-1252`, `gbk` or `shift_jis`. Default: UTF-8, or what a byte-order mark says.
    pub encoding: Option<String>,
    /// With `false`, the first row is data too, and the columns are named `column1`, `column2` and so on.
    pub header: bool,
    /// The sheet of a workbook, or the key of a JSON object, that holds the rows. Default: the only one that can.
    pub sheet: Option<String>,
    /// The share of the cases to hold out. With 0, every figure is fitted to the cases that it is taken on.
    /// The name of a column or of a data file stands for `holdout_column` or `holdout_path`. Default: 0.4.
    #[serde(rename = "holdout")]
    written_holdout: Option<Holdout>,
    #[serde(skip)]
    pub holdout: f64,
    /// A column that says `train` or `test`, instead of the share.
    pub holdout_column: Option<String>,
    /// A second file that holds the held-out rows, instead of the share.
    pub holdout_path: Option<String>,
    /// Cross-validate in this many folds, 2 to 20; 0 never does. Default: 5 for up to 500 cases, or when fewer than
    /// 100 would be held out, unless a holdout key is set.
    pub folds: Option<u32>,
    /// A column that says `yes` for the cases that no change may break.
    pub must_pass: Option<String>,
    /// Let case text stand in commit messages, lessons and pull requests even if the data is not tracked.
    pub share_text: bool,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(untagged, expecting = "expected a share such as 0.4, or the name of a column or file in quotes")]
enum Holdout {
    Share(f64),
    Named(String),
}

impl Default for DataConfig {
    fn default() -> Self {
        Self {
            path: None,
            tasks: None,
            input: None,
            files: List::default(),
            label: List::default(),
            label_pattern: None,
            id: None,
            group: None,
            encoding: None,
            header: true,
            sheet: None,
            written_holdout: None,
            holdout: DEFAULT_HOLDOUT,
            holdout_column: None,
            holdout_path: None,
            folds: None,
            must_pass: None,
            share_text: false,
        }
    }
}

impl DataConfig {
    /// For a file that is not the config's own.
    pub fn in_encoding(encoding: Option<&str>) -> Self {
        Self { encoding: encoding.map(Into::into), ..Self::default() }
    }

    /// The files and folders that hold answers, as written in the config. No editor may read or change them.
    pub fn sources(&self) -> impl Iterator<Item = &str> {
        self.path.iter().chain(&self.tasks).chain(&self.holdout_path).map(String::as_str)
    }

    /// Whether the config says what is held out.
    pub fn names_holdout(&self) -> bool {
        self.written_holdout.is_some() || self.holdout_column.is_some() || self.holdout_path.is_some()
    }

    /// Gives `holdout` the meaning that it was written with.
    pub(super) fn settle(&mut self) -> Result<()> {
        match self.written_holdout.clone() {
            None => {}
            Some(Holdout::Share(share)) => self.holdout = share,
            Some(Holdout::Named(name)) => {
                let is_share = name.trim_end_matches('%').parse::<f64>().is_ok();
                require(
                    !is_share,
                    "[data] holdout is a number in quotes",
                    "write a share such as holdout = 0.4",
                )?;
                let is_free = self.holdout_column.is_none() && self.holdout_path.is_none();
                require(is_free, "[data] names the held-out cases twice", "keep one of the holdout keys")?;
                let endings = [
                    ".csv", ".tsv", ".txt", ".json", ".jsonl", ".ndjson", ".xlsx", ".yaml", ".yml",
                    ".parquet",
                ];
                let is_file = endings.iter().any(|ending| name.to_lowercase().ends_with(ending));
                *(if is_file { &mut self.holdout_path } else { &mut self.holdout_column }) = Some(name);
            }
        }
        Ok(())
    }

    pub(super) fn check(&self) -> Result<()> {
        require(
            self.path.is_none() || self.tasks.is_none(),
            "[data] has both path and tasks",
            "keep one of them",
        )?;
        require(
            self.holdout_column.is_none() || self.holdout_path.is_none(),
            "[data] has both holdout_column and holdout_path",
            "keep one of them",
        )?;
        require(
            self.tasks.is_none() || (self.holdout_column.is_none() && self.holdout_path.is_none()),
            "[data] holdout_column and holdout_path are for rows, not tasks",
            "give a share, such as holdout = 0.4",
        )?;
        require(
            self.folds.is_none_or(|folds| folds == 0 || (2..=20).contains(&folds)),
            "[data] folds is out of range",
            "give a number from 2 to 20, or 0",
        )?;
        require(
            (0.0..1.0).contains(&self.holdout),
            "[data] holdout is not a share below 1",
            "give a number such as 0.4",
        )
    }
}
