//! Probing a candidate on the cases that can tell it from its base, weighted back to the whole set.
//!
//! Most cases are right before and after any small edit. The informative ones have failed before, belong to a
//! rare class, or use a word that the edit names. The others are sampled.

use std::{
    cell::OnceCell,
    collections::{BTreeMap, BTreeSet, HashMap},
};

use super::{Bench, Contrast, Probe, Reference};
use crate::{
    base::{Result, text},
    harness::{Harness, diff::Edits},
    score::Tally,
};

/// Up to this many cases, every version is probed on all of them.
const SMALL_SET: usize = 300;
/// Sample sizes for a set of `SMALL_SET` cases. They grow with the square root of the set.
const FAILED: f64 = 90.0;
const RARE: f64 = 30.0;
const RELATED: f64 = 70.0;
const BULK: f64 = 35.0;
const RELATED_PER_TERM: usize = 8;
/// A term in a larger share of the cases says nothing about which ones an edit reaches.
const COMMON_TERM: f64 = 0.2;
/// The share of right answers that any change to a prompt may flip by chance.
const NOISE: f64 = 0.015;

pub struct Screen<'a> {
    bench: &'a Bench,
    /// In an order that is random, but the same for every candidate, so that their samples overlap.
    cases: Vec<usize>,
    full: bool,
    by_term: OnceCell<HashMap<String, Vec<usize>>>,
}

impl<'a> Screen<'a> {
    pub fn new(bench: &'a Bench, cases: &[usize], full: bool) -> Self {
        let mut cases = cases.to_vec();
        cases.sort_by_cached_key(|&case| bench.cases.all[case].key.with("screen"));
        Self { bench, full: full || cases.len() <= SMALL_SET, cases, by_term: OnceCell::new() }
    }

    fn size(&self, for_small_set: f64) -> usize {
        (for_small_set * (self.cases.len() as f64 / SMALL_SET as f64).sqrt()) as usize
    }

    /// The most cases that one candidate is run on.
    pub fn most(&self) -> usize {
        if self.full {
            self.cases.len()
        } else {
            self.size(FAILED + RARE + RELATED + BULK).min(self.cases.len())
        }
    }

    /// Probes `harness`, which was made from `parent`. `failed` are the cases that some version got wrong.
    pub async fn probe(
        &self,
        name: &str,
        harness: &Harness,
        base: Reference<'_>,
        parent: Reference<'_>,
        failed: &BTreeSet<usize>,
    ) -> Result<Probe> {
        let bench = self.bench;
        // A whole probe that has been paid for beats an estimate.
        if self.full || bench.is_cached(harness, &self.cases) {
            return bench.probe(name, harness, &self.cases, Some(base)).await;
        }
        let related = self.related(&Edits::between(&parent.harness.files, &harness.files), failed);
        let (mut wrong, mut rare, mut bulk) = (BTreeMap::<_, Vec<usize>>::new(), Vec::new(), Vec::new());
        for &case in self.cases.iter().filter(|case| !related.contains(case)) {
            let is_rare = bench.scorer.stratum(&bench.cases.all[case]).is_some();
            let was_right = base.probe.outcomes.get(&case).map(|outcome| outcome.is_right());
            match was_right {
                Some(was_right) if failed.contains(&case) => {
                    wrong.entry((was_right, is_rare)).or_default().push(case)
                }
                Some(_) if is_rare => rare.push(case),
                Some(_) => bulk.push(case),
                None => {}
            }
        }
        let mut weights = BTreeMap::new();
        let share = self.size(FAILED) as f64 / wrong.values().map(Vec::len).sum::<usize>() as f64;
        let sampled = wrong
            .values()
            .flat_map(|cases| sample(cases, (cases.len() as f64 * share).ceil() as usize, &mut weights));
        let first: Vec<usize> = sampled.copied().chain(related).collect();
        let mut probe = bench.probe(name, harness, &first, Some(base)).await?;

        // The cases left were right, so they can only break: what has not gained by now has lost.
        let mut assumed = Tally::default();
        rare.iter().chain(&bulk).for_each(|case| assumed.add(&base.probe.outcomes[case].tally, 1.0));
        let at_best = Probe { weights: weights.clone(), assumed: Some(assumed), ..probe.clone() };
        let (before, after) = at_best.tallies(parent.probe);
        let objective = bench.scorer.objective();
        if !objective.is_cost()
            && bench.scorer.gain(objective, &before, &after).is_some_and(|gain| gain <= 0.0)
        {
            return Ok(at_best);
        }

        let strata = [(&rare, RARE), (&bulk, BULK)]
            .map(|(cases, size)| (cases.len(), sample(cases, self.size(size), &mut weights)));
        let rest = bench
            .probe(&format!("{name}, sample"), harness, &[strata[0].1, strata[1].1].concat(), Some(base))
            .await?;
        for (total, taken) in strata.into_iter().filter(|(total, taken)| taken.len() < *total) {
            // One broken case is what chance does. Multiplied, it would decide between versions that are alike.
            if let [lone] = rest.failures().filter(|case| taken.contains(case)).collect::<Vec<_>>()[..] {
                weights
                    .extend(taken.iter().map(|&case| (case, (total - 1) as f64 / (taken.len() - 1) as f64)));
                weights.remove(&lone);
            }
        }
        probe.outcomes.extend(rest.outcomes);
        probe.unavailable.extend(rest.unavailable);
        Ok(Probe { weights, ..probe })
    }

    /// For each telling term that the edits add or remove, the cases that use it; the rarest term first.
    fn reached(&self, edits: &Edits) -> Vec<&[usize]> {
        let by_term = self.by_term.get_or_init(|| {
            let mut by_term = HashMap::<_, Vec<usize>>::new();
            for &case in &self.cases {
                terms(&self.bench.cases.all[case].text())
                    .into_iter()
                    .for_each(|term| by_term.entry(term).or_default().push(case));
            }
            by_term
        });
        // A term that most of the edits use is their boilerplate.
        let mut uses = BTreeMap::<String, usize>::new();
        for edit in &edits.list {
            (&terms(&edit.removed) ^ &terms(&edit.added))
                .into_iter()
                .for_each(|term| *uses.entry(term).or_default() += 1);
        }
        let telling = uses.iter().filter(|(_, uses)| **uses <= 2.max(edits.list.len() / 2));
        let mut reached: Vec<&[usize]> =
            telling.filter_map(|(term, _)| Some(&by_term.get(term)?[..])).collect();
        reached.retain(|cases| cases.len() as f64 <= COMMON_TERM * self.cases.len() as f64);
        reached.sort_by_key(|cases| cases.len());
        reached
    }

    /// A few cases for each term of the edits: where a rule that reaches too far would show.
    fn related(&self, edits: &Edits, failed: &BTreeSet<usize>) -> BTreeSet<usize> {
        let is_rare = |case: &usize| self.bench.scorer.stratum(&self.bench.cases.all[*case]).is_some();
        let reached = self.reached(edits);
        let mut related = BTreeSet::new();
        for turn in 0..RELATED_PER_TERM {
            for (cases, rare) in reached.iter().flat_map(|cases| [(cases, false), (cases, true)]) {
                let next =
                    cases.iter().filter(|case| !failed.contains(case) && is_rare(case) == rare).nth(turn);
                related.extend(next.filter(|_| related.len() < self.size(RELATED)));
            }
        }
        related
    }

    /// Whether more broke than chance explains, or what broke is what the edits name.
    pub fn broke_beyond_noise(&self, contrast: &Contrast, edits: &Edits) -> bool {
        let by_chance = NOISE * (contrast.still_right + contrast.broken.len()) as f64;
        let named = |cases: &&[usize]| {
            cases.iter().filter(|case| contrast.broken.binary_search(case).is_ok()).count() > 1
        };
        contrast.broken.len() as f64 > by_chance + 2.0 * by_chance.sqrt()
            || self.reached(edits).iter().any(named)
    }
}

fn terms(text: &str) -> BTreeSet<String> {
    text::terms(text).into_iter().collect()
}

/// The first `size` cases, each weighted to stand for its share of them all.
fn sample<'a>(cases: &'a [usize], size: usize, weights: &mut BTreeMap<usize, f64>) -> &'a [usize] {
    let taken = &cases[..size.min(cases.len())];
    if taken.len() < cases.len() {
        weights.extend(taken.iter().map(|&case| (case, cases.len() as f64 / taken.len() as f64)));
    }
    taken
}
