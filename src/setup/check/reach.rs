//! What of the harness reaches an agent's model.

use super::Report;
use crate::{agent::reach::How, executor::Executor, harness::Harness};

impl Report {
    pub(super) async fn check_reach(&mut self, executor: &Executor, harness: &Harness) {
        let Executor::Agent(agent) = executor else { return };
        let used = self.sample.as_ref().map(|sample| sample.used.clone()).unwrap_or_default();
        match agent.reach(harness, &used).await {
            Ok(reach) => self.reach = reach,
            Err(error) => self.warn(
                format!("what reaches the model could not be seen: {error}"),
                "the agent must be free to reach loopback, with no endpoint set under `params`",
            ),
        }
        let missing = self.reach.iter().filter(|part| part.how == How::Missing);
        for problem in missing.map(|part| format!("{}: {}", part.path, part.detail)).collect::<Vec<_>>() {
            self.warn(problem, "make the agent load it, or leave it out of [harness]");
        }
    }
}
