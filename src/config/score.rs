//! `[score]`

use schemars::JsonSchema;
use serde::Deserialize;

use crate::base::Result;

/// How a reply is read and scored.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ScoreConfig {
    /// How often each case is run, for a noisy executor. Default: 1.
    pub repeats: Option<u32>,
}

impl ScoreConfig {
    pub(super) fn check(&self) -> Result<()> {
        super::require(self.repeats != Some(0), "[score] repeats is 0", "give 1 or more")
    }
}
