//! What a probe found.

use std::{collections::BTreeMap, rc::Rc};

use crate::{
    base::secrets,
    cases::Cases,
    record::{Attempt, Failure, Usage},
    score::{Grade, Pair, Tally},
};

/// One case, over all its trials.
#[derive(Debug)]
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
    /// In a partial probe, how many cases each sampled one stands for.
    pub(super) weights: BTreeMap<usize, f64>,
    /// For a loser that was stopped early: the cases that it was not run on, taken as still right.
    pub(super) assumed: Option<Tally>,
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
    pub fn is_partial(&self) -> bool {
        !self.weights.is_empty() || self.was_stopped()
    }

    pub fn was_stopped(&self) -> bool {
        self.assumed.is_some()
    }

    fn weight(&self, case: usize) -> f64 {
        self.weights.get(&case).copied().unwrap_or(1.0)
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
        self.tallies(self).1
    }

    /// The base's counts and ours, over the cases that both have.
    pub fn tallies(&self, base: &Self) -> (Tally, Tally) {
        let start = self.assumed.clone().unwrap_or_default();
        let (mut before, mut after) = (start.clone(), start);
        for (case, old, new) in self.shared(base) {
            before.add(&old.tally, self.weight(case));
            after.add(&new.tally, self.weight(case));
        }
        (before, after)
    }

    pub fn pairs<'a>(&'a self, base: &'a Self, cases: &Cases) -> Vec<Pair<'a>> {
        let pair = |(case, old, new): (usize, &'a Outcome, &'a Outcome)| Pair {
            base: &old.tally,
            new: &new.tally,
            weight: self.weight(case),
            unit: cases.all[case].key,
        };
        self.shared(base).map(pair).collect()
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

    /// Our outcomes, with the cases that we lack taken as right if the base has them right. Its failures are not
    /// taken over, since we may have mended them: our sample of those stands for them all.
    pub fn over(&self, base: &Self) -> Self {
        let right = base.outcomes.iter().filter(|(_, outcome)| outcome.is_right());
        let outcomes = right.chain(&self.outcomes).map(|(case, outcome)| (*case, outcome.clone()));
        let weights = base.failures().filter_map(|case| Some((case, *self.weights.get(&case)?)));
        Self { outcomes: outcomes.collect(), weights: weights.collect(), ..Self::default() }
    }
}
