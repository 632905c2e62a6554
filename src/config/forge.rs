//! `[forge]`

use schemars::JsonSchema;
use serde::Deserialize;

/// Where pull requests go. The remote's address says it, unless the forge is your own.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ForgeConfig {
    /// Default: the one that the remote's host is named after.
    pub kind: Option<ForgeKind>,
    /// The root of its API, such as `https://example.com:8443/gitlab/api/v4`. It must be on the remote's host.
    pub api: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ForgeKind {
    /// GitHub, Enterprise too.
    GitHub,
    /// GitLab, self-managed too.
    GitLab,
}
