//! Whether a skill should load for a task.

use serde::{Deserialize, Serialize};

use crate::record::Trajectory;

/// `[metadata.skill]` in `task.toml`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Trigger {
    pub name: String,
    pub loads: bool,
    /// Only this many tool calls count, from the start of the run.
    pub within: Option<usize>,
}

impl Trigger {
    /// For a task that asks nothing else. An agent may look around before it picks a skill.
    pub(super) const USUAL_CALLS: usize = 3;

    pub fn loaded(&self, trajectory: &Trajectory) -> bool {
        trajectory.calls().take(self.within.unwrap_or(usize::MAX)).any(|call| call.loads_skill(&self.name))
    }

    /// Whether the rest of the run can no longer change [`Trigger::loaded`].
    pub fn is_settled(&self, trajectory: &Trajectory) -> bool {
        self.loaded(trajectory) || self.within.is_some_and(|most| trajectory.calls().count() >= most)
    }
}
