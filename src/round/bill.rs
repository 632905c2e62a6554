//! The cost of a run that takes several commands.

use super::Round;
use crate::{
    git::Oid,
    history::{Spend, Start},
    record::Digest,
};

/// Notes what this command has spent if it ends, or is stopped, before the run's verdict.
pub struct Bill<'a> {
    round: &'a Round<'a>,
    base: Oid,
    run: Digest,
    number: u32,
}

impl<'a> Bill<'a> {
    pub fn new(round: &'a Round<'a>, base: Oid, start: &Start) -> Self {
        Self { round, base, run: start.run, number: start.round }
    }
}

impl Drop for Bill<'_> {
    fn drop(&mut self) {
        let (history, spent) = (&self.round.history, self.round.bench.services.models.meter.spent());
        if !spent.is_empty() && history.notes().is_ok_and(|notes| notes.close(self.run).is_none()) {
            let _ = history.note(self.base, &Spend { run: self.run, round: self.number, spent });
        }
    }
}
