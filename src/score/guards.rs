//! The figures that a version may not worsen, whatever it gains.

use super::{
    Pair, Scheme,
    figures::{gain, value},
    paired::{Sample, totals},
    scheme::Guard,
    tally::NOTHING,
};

impl Scheme {
    /// In words, the guards that worsen by more than their margin, and by more than chance explains at `level`.
    /// What was not measured meets no guard.
    pub fn broken_guards(&self, pairs: &[Pair], level: f64) -> Vec<String> {
        self.broken_among(self.guards.iter(), pairs, level)
    }

    /// The same for a sample, which may hold no case that bears on a guard.
    pub fn guards_broken_in_sample(&self, pairs: &[Pair], level: f64) -> Vec<String> {
        let [base, _] = totals(pairs);
        let measured = self.guards.iter().filter(|guard| value(guard.metric, &guard.focus, &base).is_some());
        self.broken_among(measured, pairs, level)
    }

    fn broken_among<'g>(
        &self,
        guards: impl Iterator<Item = &'g Guard>,
        pairs: &[Pair],
        level: f64,
    ) -> Vec<String> {
        let totals = totals(pairs);
        let mut broken = Vec::new();
        for guard in guards.filter(|_| !pairs.is_empty()) {
            let (name, metric) = (&guard.name, guard.metric);
            let [before, after] = totals.each_ref().map(|tally| value(metric, &guard.focus, tally));
            let Some(after) = after else {
                broken.push(format!("{name} is guarded, but could not be measured"));
                continue;
            };
            let held = gain(metric, before, Some(after)).is_some_and(|gain| gain >= -guard.slack - NOTHING);
            let is_real = || {
                let sample = Sample::new(self, metric, &guard.focus, pairs);
                // A cost that rises from nothing has no share by which it rose.
                gain(metric, before, Some(after)).is_none() || sample.p_values().1 <= level
            };
            if let Some(before) = before.filter(|_| !held && is_real()) {
                let (before, after) = (metric.show(before), metric.show(after));
                let allowed = guard.margin(guard.slack);
                broken.push(format!(
                    "{name} went from {before} to {after}, and may worsen by {allowed} at most"
                ));
            }
        }
        broken
    }
}
