//! What a run may spend, and what a command of it has spent.

use super::Context;
use crate::{
    git::Oid,
    history::{Decision, RunStart, Spend},
    model::Account,
    probe::Bench,
};

/// The most of a budget that is kept for the gate.
const GATE_SHARE: f64 = 0.4;

/// The executor calls that the budget allows the whole run, those already made included.
pub fn allowance(bench: &Bench) -> Option<u64> {
    let meter = &bench.services.models.meter;
    let made: u64 = meter.spent_on_run().values().map(|spent| spent.calls).sum();
    meter.affordable(Account::Executor).map(|left| left + made)
}

/// The executor calls that are kept for a test on so many cases.
pub fn gate_reserve(bench: &Bench, judges: usize) -> u64 {
    let whole = 2 * judges as u64 * u64::from(bench.repeats());
    allowance(bench).map_or(0, |calls| whole.min((calls as f64 * GATE_SHARE) as u64))
}

/// Notes what this command has spent if it ends, or is stopped, before the run's verdict.
pub struct SpendRecorder<'a> {
    pub context: &'a Context<'a>,
    pub base: Oid,
    pub start: RunStart,
}

impl Drop for SpendRecorder<'_> {
    fn drop(&mut self) {
        let (history, spent) = (&self.context.history, self.context.bench.services.models.meter.spent());
        let RunStart { run, round, .. } = self.start;
        if !spent.is_empty()
            && history.notes().is_ok_and(|notes| notes.of_run::<Decision>(run).next().is_none())
        {
            let _ = history.note(self.base, &Spend { run, round, spent });
        }
    }
}
