//! Getting an attempt for each case: from the cache, from the executor, and through outages.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    ops::Range,
};

use futures_util::TryStreamExt;

use super::{Bench, Probe, Reference};
use crate::{
    base::{Error, Result, text},
    cases::Case,
    executor::Job,
    harness::Harness,
    record::{Attempt, Digest, Failure, Ran},
};

const SMOKE_CASES: usize = 5;
/// With a larger share unavailable, and more than one case, the figures would mislead.
const MAX_UNAVAILABLE: f64 = 0.02;

/// What is known so far of one harness's calls, by the case's key and the trial.
pub type Attempts = HashMap<(Digest, u32), Ran<Attempt>>;

/// Makes the calls of some trials. The cache holds one attempt for each harness, case and trial number.
pub struct Caller<'a> {
    pub bench: &'a Bench,
    pub trials: Range<u32>,
}

impl<'a> Caller<'a> {
    /// A trial number that no other `purpose` has, with room after it for more.
    pub fn trial_for(purpose: Digest) -> u32 {
        purpose.seed() as u32 >> 2 | 1 << 31
    }

    /// A trial number whose replies cannot be in the cache.
    pub fn fresh_trial() -> u32 {
        Self::trial_for(Digest::of([rand::random::<u64>().to_le_bytes()]))
    }

    /// Stops at once if the first few calls mostly fail for reasons that no edit could mend.
    pub async fn smoke_test(&self, harness: &Harness, cases: &[usize]) -> Result<()> {
        self.bench.project().layout.require_text(&harness.files)?;
        let first = &cases[..cases.len().min(SMOKE_CASES)];
        let mut attempts = self.recall(harness, first);
        // One sound reply is enough. A program is started once for all, since that may take long.
        for taken in [if self.bench.executor.is_model() { 1 } else { first.len() }, first.len()] {
            let jobs = self.missing(&first[..taken.min(first.len())], &attempts);
            self.call("smoke test", harness, jobs, &mut attempts, usize::MAX).await?;
            if attempts.values().all(|ran| matches!(ran, Ran::Done(Attempt { failure: None, .. }))) {
                return Ok(());
            }
        }
        let outages = outages(&attempts);
        if outages.len() * 2 > attempts.len() {
            return Err(unavailable(outages.len(), attempts.len(), outages[0]));
        }
        let crash = |ran: &Ran<Attempt>| match ran {
            Ran::Done(Attempt { failure: Some(Failure::Crashed), detail, .. }) => {
                Some(detail.clone().unwrap_or_default())
            }
            _ => None,
        };
        match attempts.values().map(crash).collect::<Option<Vec<_>>>().filter(|crashes| crashes.len() > 1) {
            Some(crashes) => {
                Err(Error::input(format!("the executor crashed on every case tried: {}", crashes[0]))
                    .hint("`git harness check` shows one call as it is made"))
            }
            None => Ok(()),
        }
    }

    /// Runs two harnesses pair by pair, so that whatever befalls the provider befalls both. The second is measured
    /// against the first. Each may have an executor of its own.
    pub async fn probe_pairs(
        &self,
        name: &str,
        base: &Harness,
        (other, new): (&Bench, &Harness),
        cases: &[usize],
    ) -> Result<[Probe; 2]> {
        let second = Caller { bench: other, trials: self.trials.clone() };
        let is_one_executor = std::ptr::eq(self.bench, other);
        let mut known = [self.recall(base, cases), second.recall(new, cases)];
        // Half a pair from before an interruption is of another hour, so it is made again.
        let whole: HashSet<_> = known[0].keys().filter(|job| known[1].contains_key(job)).copied().collect();
        let halves: HashSet<_> =
            known.iter().flat_map(|side| side.keys()).filter(|job| !whole.contains(job)).copied().collect();
        known.iter_mut().for_each(|side| side.retain(|job, _| whole.contains(job)));
        let jobs = self.missing(cases, &known[0]);
        let again = Self::fresh_trial();
        let renumbered = |&(case, trial): &Job<'a>| match halves.contains(&(case.key, trial)) {
            true => (case, again + (trial - self.trials.start)),
            false => (case, trial),
        };
        if !jobs.is_empty() && (base.digest != new.digest || !is_one_executor) {
            [base, new].iter().try_for_each(|side| self.bench.project().layout.require_text(&side.files))?;
            let bar = self.bench.services.progress.bar(name, 2 * jobs.len());
            let sides = [(&self.bench.executor, base), (&other.executor, new)];
            let mut results = crate::executor::run_pairs(sides, jobs.iter().map(renumbered).collect());
            let mut failed = 0;
            while let Some((side, job, ran)) = results.try_next().await? {
                match &ran {
                    Ran::Done(attempt) => bar.step(attempt.usage.tokens().unwrap_or(0)),
                    Ran::Unavailable(_) => failed += 1,
                }
                known[side].insert((jobs[job].0.key, jobs[job].1), ran);
                if failed > 2 * self.tolerated(cases) {
                    break;
                }
            }
        }
        let [before, mut after] = known;
        let before = self.complete(name, base, cases, None, before).await?;
        if base.digest == new.digest && is_one_executor {
            after.clone_from(&before);
        }
        let after = second.complete(name, new, cases, Some(base).filter(|_| is_one_executor), after).await?;
        let before = require_available(self.bench.grade(cases, &before, self.trials.clone(), None).await?)?;
        let reference = Reference { harness: base, probe: &before };
        let after = require_available(other.grade(cases, &after, second.trials, Some(reference)).await?)?;
        Ok([before, after])
    }

    /// Adds what `attempts` lack, unless too many cases stay unavailable. `control` is a harness that is known to be
    /// served.
    pub(super) async fn complete(
        &self,
        name: &str,
        harness: &Harness,
        cases: &[usize],
        control: Option<&Harness>,
        mut attempts: Attempts,
    ) -> Result<Attempts> {
        self.bench.project().layout.require_text(&harness.files)?;
        loop {
            if let Some(control) = control {
                self.blame_outages(name, harness, cases, control, &mut attempts).await?;
            }
            let failing = outages(&attempts);
            if failing.len() > self.tolerated(cases) {
                return Err(unavailable(failing.len(), attempts.len(), failing[0]));
            }
            let jobs = self.missing(cases, &attempts);
            if jobs.is_empty() {
                return Ok(attempts);
            }
            self.call(name, harness, jobs, &mut attempts, self.tolerated(cases)).await?;
        }
    }

    fn tolerated(&self, cases: &[usize]) -> usize {
        tolerated(cases.len()) * self.trials.len()
    }

    pub fn is_cached(&self, harness: &Harness, cases: &[usize]) -> bool {
        self.jobs(cases).all(|(case, trial)| self.bench.executor.cached(harness, case, trial).is_some())
    }

    /// How many executor calls probing `cases` would take.
    pub fn uncached(&self, harness: &Harness, cases: &[usize]) -> usize {
        self.missing(cases, &self.recall(harness, cases)).len()
    }

    fn jobs(&self, cases: &[usize]) -> impl Iterator<Item = Job<'a>> {
        let (all, trials) = (&self.bench.cases.all, self.trials.clone());
        cases.iter().flat_map(move |&case| trials.clone().map(move |trial| (&all[case], trial)))
    }

    pub(super) fn recall(&self, harness: &Harness, cases: &[usize]) -> Attempts {
        let recall = |(case, trial): (&Case, u32)| {
            Some(((case.key, trial), Ran::Done(self.bench.executor.cached(harness, case, trial)?)))
        };
        self.jobs(cases).filter_map(recall).collect()
    }

    fn missing(&self, cases: &[usize], attempts: &Attempts) -> Vec<Job<'a>> {
        let mut seen = HashSet::new();
        self.jobs(cases)
            .filter(|&(case, trial)| {
                !attempts.contains_key(&(case.key, trial)) && seen.insert((case.key, trial))
            })
            .collect()
    }

    /// Makes the calls, and gives up once more than `tolerated` of them have met an outage.
    async fn call(
        &self,
        name: &str,
        harness: &Harness,
        jobs: Vec<Job<'_>>,
        attempts: &mut Attempts,
        tolerated: usize,
    ) -> Result<()> {
        if jobs.is_empty() {
            return Ok(());
        }
        // A search makes hundreds of tiny probes, and gives them no name.
        let bar = (!name.is_empty()).then(|| self.bench.services.progress.bar(name, jobs.len()));
        let mut results = self.bench.executor.run(harness, jobs.clone());
        let mut failed = 0;
        while let Some((job, ran)) = results.try_next().await? {
            match &ran {
                Ran::Done(attempt) => {
                    bar.iter().for_each(|bar| bar.step(attempt.usage.tokens().unwrap_or(0)))
                }
                Ran::Unavailable(_) => failed += 1,
            }
            attempts.insert((jobs[job].0.key, jobs[job].1), ran);
            if failed > tolerated {
                break;
            }
        }
        Ok(())
    }

    /// A case that fails again just after `control` was served it afresh is the harness's fault.
    async fn blame_outages(
        &self,
        name: &str,
        harness: &Harness,
        cases: &[usize],
        control: &Harness,
        attempts: &mut Attempts,
    ) -> Result<()> {
        let is_out = |attempts: &Attempts, case: &Case, trial| {
            matches!(attempts.get(&(case.key, trial)), Some(Ran::Unavailable(_)))
        };
        let mut failed: Vec<_> =
            self.jobs(cases).filter(|&(case, trial)| is_out(attempts, case, trial)).collect();
        let fresh = Self::fresh_trial();
        let controls: BTreeMap<_, _> = failed.iter().map(|&(case, _)| (case.key, (case, fresh))).collect();
        let mut served = Attempts::new();
        self.call("outage check", control, controls.into_values().collect(), &mut served, 1).await?;
        failed.retain(|(case, _)| matches!(served.get(&(case.key, fresh)), Some(Ran::Done(_))));
        self.call(name, harness, failed.clone(), attempts, usize::MAX).await?;
        for (case, trial) in failed {
            if is_out(attempts, case, trial) {
                let attempt = Attempt { failure: Some(Failure::KeepsFailing), ..Attempt::default() };
                attempts.insert((case.key, trial), Ran::Done(attempt));
            }
        }
        Ok(())
    }
}

fn tolerated(cases: usize) -> usize {
    ((cases as f64 * MAX_UNAVAILABLE) as usize).max(1)
}

pub(super) fn require_available(probe: Probe) -> Result<Probe> {
    let (out, all) = (probe.unavailable.len(), probe.unavailable.len() + probe.outcomes.len());
    match probe.unavailable.values().next() {
        Some(reason) if out > tolerated(all) || out == all => Err(unavailable(out, all, reason)),
        _ => Ok(probe),
    }
}

fn outages(attempts: &Attempts) -> Vec<&str> {
    attempts
        .values()
        .filter_map(|ran| if let Ran::Unavailable(reason) = ran { Some(reason.as_str()) } else { None })
        .collect()
}

fn unavailable(failed: usize, tried: usize, reason: &str) -> Error {
    Error::stopped(format!("{failed} of {} were unavailable: {reason}", text::count(tried, "case")))
        .hint("when the service is back, run the same command again; what was answered is kept")
}
