//! Getting an attempt for each case: from the cache, from the executor, and through outages.

use std::collections::{BTreeMap, HashMap};

use futures_util::TryStreamExt;

use super::{Bench, Reference};
use crate::{
    base::{Error, Result, text},
    cases::Case,
    harness::Harness,
    record::{Attempt, Digest, Failure, Ran},
};

const SMOKE_CASES: usize = 5;
/// The trial number of the calls that tell an outage from a harness that cannot be served.
const CONTROL_TRIAL: u32 = u32::MAX;

/// What is known so far of one harness's calls, by the case's key and the trial.
pub(super) type Attempts = HashMap<(Digest, u32), Ran<Attempt>>;

impl Bench {
    /// Stops at once if the first few calls mostly fail for reasons that no edit could mend.
    pub async fn smoke_test(&self, harness: &Harness, cases: &[usize]) -> Result<()> {
        self.project().layout.require_text(&harness.files)?;
        let first = &cases[..cases.len().min(SMOKE_CASES)];
        let mut attempts = self.recall(harness, first);
        self.attempt("smoke test", harness, self.missing(first, &attempts), &mut attempts, usize::MAX)
            .await?;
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

    /// Every case's attempts, unless more than `tolerated` cases stay unavailable.
    pub(super) async fn gather(
        &self,
        name: &str,
        harness: &Harness,
        cases: &[usize],
        reference: Option<Reference<'_>>,
        tolerated: usize,
    ) -> Result<Attempts> {
        let mut attempts = self.recall(harness, cases);
        loop {
            let jobs = self.missing(cases, &attempts);
            let failing = outages(&attempts);
            if failing.len() > tolerated * self.repeats() as usize {
                return Err(unavailable(failing.len(), attempts.len(), failing[0]));
            }
            if jobs.is_empty() {
                return Ok(attempts);
            }
            self.attempt(name, harness, jobs, &mut attempts, tolerated * self.repeats() as usize).await?;
            if let Some(reference) = reference {
                self.blame_outages(name, harness, cases, reference, &mut attempts).await?;
            }
        }
    }

    pub(super) fn is_cached(&self, harness: &Harness, cases: &[usize]) -> bool {
        self.jobs(cases).all(|(case, trial)| self.executor.cached(harness, case, trial).is_some())
    }

    /// The executor calls that probing `cases` would take.
    pub fn uncached(&self, harness: &Harness, cases: &[usize]) -> Vec<&Case> {
        self.missing(cases, &self.recall(harness, cases)).into_iter().map(|(case, _)| case).collect()
    }

    pub(super) fn jobs(&self, cases: &[usize]) -> impl Iterator<Item = (&Case, u32)> {
        cases
            .iter()
            .flat_map(move |&case| (0..self.repeats()).map(move |trial| (&self.cases.all[case], trial)))
    }

    pub(super) fn recall(&self, harness: &Harness, cases: &[usize]) -> Attempts {
        let recall = |(case, trial): (&Case, u32)| {
            Some(((case.key, trial), Ran::Done(self.executor.cached(harness, case, trial)?)))
        };
        self.jobs(cases).filter_map(recall).collect()
    }

    fn missing(&self, cases: &[usize], attempts: &Attempts) -> Vec<(&Case, u32)> {
        let mut seen = std::collections::HashSet::new();
        self.jobs(cases)
            .filter(|&(case, trial)| {
                !attempts.contains_key(&(case.key, trial)) && seen.insert((case.key, trial))
            })
            .collect()
    }

    /// Makes the calls, and gives up once more than `tolerated` of them have met an outage.
    pub(super) async fn attempt(
        &self,
        name: &str,
        harness: &Harness,
        jobs: Vec<(&Case, u32)>,
        attempts: &mut Attempts,
        tolerated: usize,
    ) -> Result<()> {
        if jobs.is_empty() {
            return Ok(());
        }
        // A search makes hundreds of tiny probes, and gives them no name.
        let bar = (!name.is_empty()).then(|| self.services.progress.bar(name, jobs.len()));
        let mut results = self.executor.run(harness, jobs.clone());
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

    /// A case that fails again just after the reference was served it is the candidate's fault.
    async fn blame_outages(
        &self,
        name: &str,
        harness: &Harness,
        cases: &[usize],
        reference: Reference<'_>,
        attempts: &mut Attempts,
    ) -> Result<()> {
        let is_out = |attempts: &Attempts, case: &Case, trial| {
            matches!(attempts.get(&(case.key, trial)), Some(Ran::Unavailable(_)))
        };
        let mut failed: Vec<_> =
            self.jobs(cases).filter(|&(case, trial)| is_out(attempts, case, trial)).collect();
        let controls: BTreeMap<_, _> =
            failed.iter().map(|&(case, _)| (case.key, (case, CONTROL_TRIAL))).collect();
        let mut control = Attempts::new();
        self.attempt("outage check", reference.harness, controls.into_values().collect(), &mut control, 1)
            .await?;
        failed.retain(|(case, _)| matches!(control.get(&(case.key, CONTROL_TRIAL)), Some(Ran::Done(_))));
        self.attempt(name, harness, failed.clone(), attempts, usize::MAX).await?;
        for (case, trial) in failed {
            if is_out(attempts, case, trial) {
                attempts.insert(
                    (case.key, trial),
                    Ran::Done(Attempt { failure: Some(Failure::KeepsFailing), ..Attempt::default() }),
                );
            }
        }
        Ok(())
    }
}

fn outages(attempts: &Attempts) -> Vec<&str> {
    attempts
        .values()
        .filter_map(|ran| if let Ran::Unavailable(reason) = ran { Some(reason.as_str()) } else { None })
        .collect()
}

pub(super) fn unavailable(failed: usize, tried: usize, reason: &str) -> Error {
    Error::stopped(format!("{failed} of {} were unavailable: {reason}", text::count(tried, "case")))
        .hint("when the service is back, run the same command again; what was answered is kept")
}
