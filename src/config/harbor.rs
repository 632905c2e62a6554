//! `[executor.harbor]`

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Each probe runs as one Harbor job, on the Harbor tasks under `[data] tasks`.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HarborConfig {
    /// Harbor's name for the agent, such as `claude-code`, or an import path such as `my_agent:Agent`.
    pub agent: String,
    /// The agent's model, as Harbor names it.
    pub model: Option<String>,
    /// Where trials run, such as `docker`, `modal`, `daytona` or `gke`, or an import path. Default: `docker`.
    pub environment: Option<String>,
    /// More arguments for `harbor run`.
    #[serde(default)]
    pub args: Vec<String>,
    /// How Harbor is started. Default: `["harbor"]`.
    pub program: Option<Vec<String>>,
}
