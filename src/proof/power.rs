//! Which gain the data can find, worked out before any call.

use serde::Serialize;
use statrs::distribution::{Binomial, Discrete, DiscreteCDF};

use super::{Aim, Partition, looks, parity, partition::units, stages};
use crate::{history::Part, probe::Bench};

/// An edit is taken to flip this share of the cases that it has nothing to do with, half of them for the worse.
const CHURN: f64 = 0.04;
const LIKELY: f64 = 0.8;
/// More cases tell little more here, and take longer to work out.
const MOST_UNITS: usize = 5000;

#[derive(Clone, Debug, Serialize)]
pub struct Power {
    /// Set if a run would be cross-validated.
    pub folds: Option<u32>,
    /// The families of near-duplicates that would judge. For precision, recall and F1, those with a positive label.
    pub units: usize,
    /// Even if none breaks, so many must be fixed.
    pub fewest_changes: usize,
    /// The smallest gain that is found four times in five. None if there is no such gain.
    pub likely_gain: Option<f64>,
    /// The chance that a gain of 5, 10 and 20 points is found.
    pub chances: [(f64, f64); 3],
    /// With other `[executors]`: the margin of `run --match`, and how many units it needs.
    pub parity: Option<(f64, usize)>,
}

impl Power {
    pub fn of(bench: &Bench, partition: &Partition) -> Self {
        let config = &bench.project().config;
        let folds = partition.folds_wanted(bench);
        let judges = if folds.is_some() { bench.part(Part::All) } else { partition.judges.clone() };
        let (units, level) = (Self::telling(bench, &judges), looks::level(config.adopt.alpha, 1));
        // The share of those cases that one point takes. A found positive counts twice in F1's denominator, and a
        // win is worth half a point of preference more than a tie.
        let is_halved = bench.scorer.objective() == crate::score::Metric::F1 || bench.scorer.is_preference();
        // A small gain is mostly decided by the last stage, which has only its share of the level.
        let stages = match folds.map(|folds| folds as usize) {
            Some(folds) => {
                stages::by_folds([units * stages::first_folds(folds) / folds, 0], [units, 0], Aim::Gain)
            }
            None => stages::by_cases([units, 0], Aim::Gain),
        };
        let last = level * stages.last().map_or(1.0, |stage| stage.share);
        let chance =
            |gain: f64| chance(units.min(MOST_UNITS), gain * if is_halved { 2.0 } else { 1.0 }, last);
        let gains: Vec<f64> = (1..=200).map(|step| f64::from(step) * 0.005).collect();
        Self {
            folds,
            units,
            parity: (!config.executors.is_empty())
                .then(|| (config.adopt.margin, parity::cases_needed(config.adopt.margin, level))),
            fewest_changes: (-last.log2()).ceil() as usize,
            likely_gain: gains.get(gains.partition_point(|&gain| chance(gain) < LIKELY)).copied(),
            chances: [0.05, 0.1, 0.2].map(|gain| (gain, chance(gain))),
        }
    }

    /// How many families among `cases` bear on the metric.
    pub fn telling(bench: &Bench, cases: &[usize]) -> usize {
        let counts = |case: &usize| {
            !bench.scorer.objective().needs_positive()
                || bench.scorer.positive().is_empty()
                || bench.scorer.stratum(&bench.cases.all[*case]).is_some()
        };
        units(bench, &Vec::from_iter(cases.iter().copied().filter(counts)))
    }
}

/// The chance that a sign test on `units` at `level` finds an edit that fixes the share `net` more than it breaks.
fn chance(units: usize, net: f64, level: f64) -> f64 {
    let binomial = |chance: f64, tries: u64| Binomial::new(chance.min(1.0), tries).expect("it is a chance");
    let (changes, mut needed) = (binomial(net + CHURN, units as u64), 0);
    let found = |changed: u64| {
        // The fewest of them that must be fixes grows by one at most.
        needed += u64::from(needed == 0 || binomial(0.5, changed).sf(needed - 1) > level);
        changes.pmf(changed) * binomial((net + CHURN / 2.0) / (net + CHURN), changed).sf(needed - 1)
    };
    (0..=units as u64).map(found).sum()
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn the_chance_agrees_with_a_simulation() {
        let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(1);
        for (units, net) in [(4, 0.9), (20, 0.2), (60, 0.1), (300, 0.03)] {
            let is_found = |_: &u32| {
                let draws: Vec<f64> = (0..units).map(|_| random.random()).collect();
                let below = |bound: f64| draws.iter().filter(|&&draw| draw < bound).count() as u64;
                let (fixed, changed) = (below(net + CHURN / 2.0), below(net + CHURN));
                fixed > 0 && Binomial::new(0.5, changed).unwrap().sf(fixed - 1) <= 0.05
            };
            let simulated = (0..1000).filter(is_found).count() as f64 / 1000.0;
            assert!((chance(units, net, 0.05) - simulated).abs() < 0.05, "{units} {net} {simulated}");
        }
    }
}
