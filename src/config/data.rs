//! `[data]`

use schemars::JsonSchema;
use serde::Deserialize;

use super::{List, require};
use crate::base::Result;

/// The cases: labelled rows, or tasks for an agent.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct DataConfig {
    /// A CSV, TSV, JSON Lines, JSON or xlsx file. It may be untracked or outside the repo.
    pub path: Option<String>,
    /// A folder of task folders, instead of `path`.
    pub tasks: Option<String>,
    /// What is sent as the user's message: a column, a nested field such as `meta.text`, or a template such as
    /// `"{{ context }}\n{{ items }}"`. A list of `role` and `content` objects is sent as a conversation.
    /// Default: the only other column, or the one named `input`, `text` or `messages`.
    pub input: Option<String>,
    /// The right answer: a column, a nested field such as `items[*].label`, or a template. Several of these, or
    /// a cell that holds a list, give one label per item. Default: `label`.
    pub label: List<String>,
    /// A regular expression that takes the label out of a longer cell, such as `'#### (.+)'`.
    pub label_pattern: Option<String>,
    /// The column that names each case. Default: a digest of its input.
    pub id: Option<String>,
    /// Rows that share this column are the items of one record, and are labelled by one call.
    pub group: Option<String>,
    /// Such as `gbk` or `windows-1252`. Default: detected.
    pub encoding: Option<String>,
    /// The sheet of a workbook, or the key of a JSON object, that holds the rows. Default: the only one that can.
    pub sheet: Option<String>,
    /// The share of the cases to hold out. With 0, every figure is fitted to the cases that it is taken on.
    pub holdout: f64,
    /// A column that says `train` or `test`, instead of the share.
    pub holdout_column: Option<String>,
    /// A second file that holds the held-out rows, instead of the share.
    pub holdout_path: Option<String>,
    /// Let case text stand in commit messages, lessons and pull requests even if the data is not tracked.
    pub share_text: bool,
}

impl Default for DataConfig {
    fn default() -> Self {
        Self {
            path: None,
            tasks: None,
            input: None,
            label: List::default(),
            label_pattern: None,
            id: None,
            group: None,
            encoding: None,
            sheet: None,
            holdout: 0.4,
            holdout_column: None,
            holdout_path: None,
            share_text: false,
        }
    }
}

impl DataConfig {
    /// The files and folders that hold answers, as written in the config. No editor may read or change them.
    pub fn sources(&self) -> impl Iterator<Item = &str> {
        self.path.iter().chain(&self.tasks).chain(&self.holdout_path).map(String::as_str)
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
            (0.0..1.0).contains(&self.holdout),
            "[data] holdout is not a share below 1",
            "give a number such as 0.4",
        )
    }
}
