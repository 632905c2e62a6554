//! Agents: the one tool loop, the built-in agent, the agent CLIs and the ready plugins.

pub mod builtin;
mod claude_plugin;
pub mod cli;
mod document;
pub mod file_tools;
mod hooks;
mod kit;
mod limits;
pub mod logs;
mod mcp;
pub mod plugins;
pub mod reach;
pub mod tool_loop;

use std::{collections::BTreeSet, path::Path, time::Duration};

pub use claude_plugin::ClaudePlugin;
pub use kit::Kit;
pub use limits::unexpressed;

use crate::record::Trajectory;

/// Seconds for one run, unless the config or the task says otherwise.
pub const DEFAULT_TIMEOUT: f64 = 1800.0;

/// One run of an agent. Its failure and its usage are in the trajectory.
pub struct Outcome {
    pub trajectory: Trajectory,
    /// More about a failure.
    pub detail: Option<String>,
    pub seconds: f64,
    /// The hooks that fired, by their position in the kit.
    pub fired: BTreeSet<usize>,
}

/// What hooks find in their environment under every agent.
fn hook_variables(folder: &Path, timeout: Duration) -> [(&'static str, String); 2] {
    [
        ("CLAUDE_PROJECT_DIR", folder.display().to_string()),
        ("HARNESS_TIME_BUDGET", timeout.as_secs().to_string()),
    ]
}
