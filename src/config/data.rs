//! `[data]`

use schemars::JsonSchema;
use serde::Deserialize;

use super::require;
use crate::base::Result;

/// The cases: labelled rows, or tasks for an agent.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct DataConfig {
    /// A CSV, TSV, JSON Lines, JSON or xlsx file. It may be untracked or outside the repo.
    pub path: Option<String>,
    /// A folder of task folders, instead of `path`.
    pub tasks: Option<String>,
    /// The share of the cases to hold out. With 0, every figure is fitted to the cases that it is taken on.
    pub holdout: f64,
    /// Let case text stand in commit messages, lessons and pull requests even if the data is not tracked.
    pub share_text: bool,
}

impl Default for DataConfig {
    fn default() -> Self {
        Self { path: None, tasks: None, holdout: 0.4, share_text: false }
    }
}

impl DataConfig {
    /// The files and folders that hold answers, as written in the config. No editor may read or change them.
    pub fn sources(&self) -> impl Iterator<Item = &str> {
        self.path.iter().chain(&self.tasks).map(String::as_str)
    }

    pub(super) fn check(&self) -> Result<()> {
        require(
            self.path.is_none() || self.tasks.is_none(),
            "[data] has both path and tasks",
            "keep one of them",
        )
    }
}
