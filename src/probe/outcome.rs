//! What a probe found.

use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
};

use super::Strata;
use crate::{
    base::secrets,
    record::{Attempt, Digest, Failure, Usage},
    score::{Grade, Pair, Tally},
};

/// One case, over all its trials.
#[derive(Clone, Debug)]
pub struct Outcome {
    /// Of the worst trial, which has the most to teach.
    pub attempt: Attempt,
    pub grade: Grade,
    /// The mean; 1 is wholly right.
    pub score: f64,
    pub tally: Tally,
    pub usage: Usage,
    pub seconds: f64,
}

impl Outcome {
    pub(super) fn of_trials(trials: Vec<(&Attempt, Grade)>) -> Option<Self> {
        let share = 1.0 / trials.len() as f64;
        let score = trials.iter().map(|(_, grade)| grade.score).sum::<f64>() / trials.len() as f64;
        let (mut tally, mut usage, mut seconds) = (Tally::default(), Usage::default(), 0.0);
        for (attempt, grade) in &trials {
            tally.add(&grade.tally, share);
            usage += attempt.usage;
            seconds += attempt.seconds;
        }
        let (attempt, grade) = trials.into_iter().min_by(|a, b| a.1.score.total_cmp(&b.1.score))?;
        Some(Self { attempt: attempt.clone(), grade, score, tally, usage, seconds })
    }

    /// One case over several runs that count alike.
    pub fn mean(runs: &[&Self]) -> Option<Self> {
        let share = 1.0 / runs.len() as f64;
        let worst = runs.iter().min_by(|a, b| a.score.total_cmp(&b.score))?;
        let (attempt, grade) = (worst.attempt.clone(), worst.grade.clone());
        let mut mean = Self {
            attempt,
            grade,
            score: 0.0,
            tally: Tally::default(),
            usage: Usage::default(),
            seconds: 0.0,
        };
        for run in runs {
            mean.tally.add(&run.tally, share);
            mean.usage += run.usage;
            mean.seconds += run.seconds;
        }
        Some(Self { score: runs.iter().map(|run| run.score).sum::<f64>() / runs.len() as f64, ..mean })
    }

    pub fn is_right(&self) -> bool {
        self.score >= 1.0
    }
}

/// One harness's outcomes, by each case's place.
#[derive(Clone, Debug, Default)]
pub struct Probe {
    pub outcomes: BTreeMap<usize, Rc<Outcome>>,
    /// With the reason.
    pub unavailable: BTreeMap<usize, String>,
    /// The cases that were not run, and have the outcome of the version that this one was made from.
    pub inherited: BTreeSet<usize>,
    /// The set that its cases are a sample of.
    pub stands_for: Option<Rc<Strata>>,
    /// It fixed nothing, so it was not tried on the right cases.
    pub stopped: bool,
}

/// How the cases that two probes share have changed.
#[derive(Debug, Default)]
pub struct Contrast {
    pub fixed: Vec<usize>,
    pub broken: Vec<usize>,
    /// Wrong as before.
    pub unfixed: Vec<usize>,
    pub still_right: usize,
}

impl Probe {
    /// Whether its figures are estimates.
    pub fn is_partial(&self) -> bool {
        !self.inherited.is_empty() || self.sampled().is_some()
    }

    fn sampled(&self) -> Option<&Strata> {
        self.stands_for.as_deref().filter(|all| self.outcomes.len() + self.unavailable.len() < all.size())
    }

    /// The outcomes of the cases that were really run.
    pub fn own(&self) -> impl Iterator<Item = (usize, &Outcome)> {
        let own = self.outcomes.iter().filter(|(case, _)| !self.inherited.contains(case));
        own.map(|(case, outcome)| (*case, &**outcome))
    }

    /// Takes in what was newly run.
    pub fn add(&mut self, run: Self) {
        for case in run.outcomes.keys().chain(run.unavailable.keys()) {
            self.inherited.remove(case);
            self.outcomes.remove(case);
        }
        self.outcomes.extend(run.outcomes);
        self.unavailable.extend(run.unavailable);
    }

    /// The start of the probe of a version that was made from this one.
    pub(super) fn inherited_on(&self, cases: &[usize]) -> Self {
        let outcomes = cases.iter().map(|case| (*case, self.outcomes[case].clone())).collect();
        Self { outcomes, inherited: cases.iter().copied().collect(), ..Self::default() }
    }

    /// Without the inherited outcomes.
    pub fn only_own(&self) -> Self {
        let mut own = Self { outcomes: self.outcomes.clone(), ..Self::default() };
        own.outcomes.retain(|case, _| !self.inherited.contains(case));
        own
    }

    /// The model versions that the replies named.
    pub fn served_by(&self) -> BTreeSet<String> {
        let named = self.own().filter_map(|(_, outcome)| outcome.attempt.model.as_ref());
        named.collect::<BTreeSet<_>>().into_iter().cloned().collect()
    }

    pub fn failures(&self) -> impl Iterator<Item = usize> {
        self.outcomes.iter().filter(|(_, outcome)| !outcome.is_right()).map(|(&case, _)| case)
    }

    /// For each kind of format failure, the first thing that was said about one.
    pub fn details(&self) -> BTreeMap<Failure, String> {
        let said = self.outcomes.values().rev().filter_map(|outcome| {
            Some((
                outcome.grade.failure?,
                outcome.attempt.detail.as_ref().or(outcome.grade.feedback.as_ref())?,
            ))
        });
        let first: BTreeMap<_, _> = said.collect();
        first.into_iter().map(|(failure, said)| (failure, secrets::redact(said).into_owned())).collect()
    }

    /// The counts over all cases; for a partial probe, an estimate of them.
    pub fn tally(&self) -> Tally {
        let mut tally = Tally::default();
        self.weighted(self).for_each(|(_, outcome, _, weight)| tally.add(&outcome.tally, weight));
        tally
    }

    /// The base's outcome beside ours, for each case that both have. `families` are by each case's place.
    pub fn pairs<'a>(&'a self, base: &'a Self, families: &[Digest]) -> Vec<Pair<'a>> {
        let pair = |(case, old, new, weight): (usize, &'a Outcome, &'a Outcome, f64)| Pair {
            base: &old.tally,
            new: &new.tally,
            weight,
            unit: families[case],
        };
        self.weighted(base).map(pair).collect()
    }

    fn weighted<'a>(
        &'a self,
        base: &'a Self,
    ) -> impl Iterator<Item = (usize, &'a Outcome, &'a Outcome, f64)> {
        let strata = self.sampled().or(base.sampled());
        let weight = strata.map(|strata| strata.weights(self.shared(base).map(|(case, ..)| case)));
        self.shared(base)
            .map(move |(case, old, new)| (case, old, new, weight.as_ref().map_or(1.0, |weight| weight(case))))
    }

    fn shared<'a>(&'a self, base: &'a Self) -> impl Iterator<Item = (usize, &'a Outcome, &'a Outcome)> {
        self.outcomes.iter().filter_map(|(case, new)| Some((*case, &**base.outcomes.get(case)?, &**new)))
    }

    pub fn contrast(&self, base: &Self) -> Contrast {
        let mut contrast = Contrast::default();
        for (case, old, new) in self.shared(base) {
            match new.score.total_cmp(&old.score) {
                std::cmp::Ordering::Greater => contrast.fixed.push(case),
                std::cmp::Ordering::Less => contrast.broken.push(case),
                std::cmp::Ordering::Equal if new.is_right() => contrast.still_right += 1,
                std::cmp::Ordering::Equal => contrast.unfixed.push(case),
            }
        }
        contrast
    }
}
