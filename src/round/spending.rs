//! What a run may spend, and what a command of it has spent.

use super::{Context, estimate::Calls};
use crate::{
    base::{Error, Result},
    git::Oid,
    history::{Decision, RunStart, Spend},
    model::{Account, Spent},
    probe::Bench,
};

/// The most of a budget that is kept for the gate.
const GATE_SHARE: f64 = 0.4;
const FOLDS_SHARE: f64 = 0.7;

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

/// The executor calls that a cross-validated run keeps for its folds and their test.
pub fn folds_reserve(bench: &Bench) -> u64 {
    allowance(bench).map_or(0, |calls| (calls as f64 * FOLDS_SHARE) as u64)
}

/// Fails unless the budget pays for `least`.
pub fn require_enough(bench: &Bench, least: &[Calls]) -> Result<()> {
    let left = bench.services.models.meter.left();
    let sum =
        |each: fn(&Calls) -> f64| least.iter().map(|calls| calls.count as f64 * each(calls)).sum::<f64>();
    let limits = [
        ("calls", left.calls.map(|left| left as f64), sum(|_| 1.0)),
        ("tokens", left.tokens.map(|left| left as f64), sum(|calls| calls.each.tokens().unwrap_or(0) as f64)),
        ("usd", left.usd, (sum(|calls| calls.each.usd.unwrap_or(0.0)) * 1e4).floor() / 1e4),
    ];
    match limits.into_iter().find(|&(_, left, needed)| left.is_some_and(|left| left < needed)) {
        Some((key, Some(left), needed)) => Err(Error::stopped(format!(
            "[budget] {key} = {left} cannot reach a verdict: the shortest run takes about {needed}. Nothing was spent"
        ))
        .hint("raise it, and run the same command again; `git harness run --dry-run` shows what a whole run takes")),
        _ => Ok(()),
    }
}

/// Counts what this command spends to the run. Also notes what earlier commands spent on it and did not note, as
/// after `kill -9`.
pub fn charge_to(context: &Context, base: Oid, start: &RunStart) -> Result<()> {
    let (meter, &RunStart { run, round, .. }) = (&context.bench.services.models.meter, start);
    meter.open_run(run)?;
    let mut spent = meter.spent_on_run();
    let noted: Vec<_> =
        context.history.notes()?.of_run::<Spend>(run).map(|noted| noted.record.spent).collect();
    for (account, counted) in noted.into_iter().chain([meter.spent()]).flatten() {
        spent.entry(account).and_modify(|Spent { calls, usage }| {
            (*calls, *usage) = (calls.saturating_sub(counted.calls), usage.less(&counted.usage));
        });
    }
    spent.retain(|_, spent| spent.calls > 0 || spent.usage.tokens() > Some(0));
    if spent.is_empty() { Ok(()) } else { context.history.note(base, &Spend { run, round, spent }) }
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
