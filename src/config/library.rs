//! `[library]`

use schemars::JsonSchema;
use serde::Deserialize;

use super::List;

/// The experience library.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct LibraryConfig {
    /// With `false`, no lesson is written or read.
    pub enabled: bool,
    /// Other repos or library folders, read but never written.
    pub include: List<String>,
}

impl Default for LibraryConfig {
    fn default() -> Self {
        Self { enabled: true, include: List::default() }
    }
}
