//! What a page cannot show, and how to get it.

use std::collections::BTreeSet;

use super::{Replies, Source};
use crate::{
    base::{Result, text},
    history::{Part, RunState},
    report::thousands,
};

impl Source<'_> {
    pub fn missing_records(&self, start: Option<&RunState>) -> Result<Vec<String>> {
        let notes = self.history.notes()?;
        if !notes.exist() {
            let advice = "This clone has no notes. `git harness fetch` gets your team's figures, and `git harness run` makes your own.";
            return Ok(vec![advice.into()]);
        }
        let is_shown = |label: &String| self.summary.versions.iter().any(|version| version.label == *label);
        let absent = start.into_iter().flat_map(RunState::made).map(|made| made.label.clone());
        let absent: BTreeSet<String> = absent.filter(|label| !is_shown(label)).collect();
        let names = Vec::from_iter(absent).join(", ");
        let advice = format!(
            "This clone lacks the commits of {names}. `git harness fetch` gets those that were pushed."
        );
        Ok(Vec::from_iter((!names.is_empty()).then_some(advice)))
    }

    pub fn missing_replies(&self) -> Vec<String> {
        let (Some(replies), Some(then)) = (&self.replies, &self.conditions) else { return Vec::new() };
        let now = replies.bench.conditions();
        let (mut noted, mut held) = (0, 0);
        for place in 0..self.harnesses.len() {
            for part in [Part::Train, Part::Holdout] {
                let noted_here = self.noted(place, part).filter(|probe| Replies::can_hold(part, probe));
                let scored = noted_here.map_or(0, |probe| probe.scored);
                noted += scored;
                held += scored.min(replies.probe(place, part).outcomes.len());
            }
        }
        let changed =
            [("data has", then.data != now.data), ("executor or the scorer has", then.setup != now.setup)];
        let changed = changed.into_iter().filter(|&(_, differs)| differs).map(|(what, _)| {
            format!("The {what} changed since this run. Cases and confusion tables are by today's settings; all other figures are as noted then.")
        });
        let lacking = (held < noted).then(|| {
            format!(
                "The cache holds {} of the {} that this run scored, so cases, confusion tables and suspect labels are \
                 missing or incomplete. `git harness probe VERSION` asks again.",
                thousands(held),
                text::count(noted, "answer"),
            )
        });
        changed.chain(lacking).collect()
    }
}
