//! `[sandbox]`

use schemars::JsonSchema;
use serde::Deserialize;

use super::List;

/// The limits on programs that a model drives or has written.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SandboxConfig {
    /// With `false`, those programs can read and write all that you can.
    pub enabled: bool,
    /// The network is open, for model calls. `false` closes it.
    pub network: bool,
    /// More files and folders that may be read. The data, the verifiers and the git directory stay hidden.
    pub read: List<String>,
    /// More files and folders that may be written.
    pub write: List<String>,
    /// More environment variables to pass on, by name.
    pub env: List<String>,
}

impl Default for SandboxConfig {
    fn default() -> Self {
        Self {
            enabled: true,
            network: true,
            read: List::default(),
            write: List::default(),
            env: List::default(),
        }
    }
}
