//! Which of a command's results say something about the harness.
//!
//! A pipeline raises on a provider's 503 just as it does on a reply that it cannot parse. So a failure counts only
//! if it repeats while a control, something that has worked before, still works. And no result counts unless the
//! command reads the harness from its copy.

use backon::Retryable;
use futures_util::TryStreamExt;

use super::{CommandExecutor, Job, PAUSES, Report};
use crate::{
    base::{Error, Result},
    cases::Case,
    harness::Harness,
    record::{Attempt, Failure, Ran},
};

/// No probe uses it, so a control never replaces a stored attempt's files.
const CONTROL_TRIAL: u32 = u32::MAX - 2;
/// A pipeline may answer some cases without its prompt, but not this many in a row.
const MOST_UNREAD: usize = 20;

/// A job that failed, with its index among those asked for.
type Failed<'a> = (usize, Job<'a>, Attempt);

/// Whether an outage could have caused it. An agent that runs out of time, or says nothing, is judged by its work.
pub fn is_doubtful(case: &Case, attempt: &Attempt) -> bool {
    match (attempt.failure, case.task()) {
        (failure, Some(_)) => failure == Some(Failure::Crashed),
        (Some(failure), None) => failure != Failure::TooMuchOutput,
        (None, None) => attempt.reply.trim().is_empty(),
    }
}

impl CommandExecutor {
    pub(super) async fn settle(&self, harness: &Harness, jobs: Vec<Job<'_>>, report: Report) -> Result<()> {
        let repeats = if jobs.iter().any(|(case, _)| case.task().is_some()) { 1 } else { 2 };
        let mut failed = self.pass(harness, jobs.into_iter().enumerate().collect(), &report).await?;
        let (mut unchanged, mut has_control) = (0, false);
        // While some recover, the others may be waiting on a rate limit.
        while !failed.is_empty() && unchanged < repeats {
            has_control = match self.try_control().await? {
                Ran::Done(worked) => worked,
                Ran::Unavailable(reason) => {
                    failed
                        .iter()
                        .for_each(|(index, ..)| report.send(*index, Ran::Unavailable(reason.clone())));
                    return Ok(());
                }
            };
            let before = failed.len();
            failed = self
                .pass(harness, failed.into_iter().map(|(index, job, _)| (index, job)).collect(), &report)
                .await?;
            unchanged = if failed.len() < before { 0 } else { unchanged + 1 };
        }
        for (index, job, attempt) in failed {
            report.send(index, self.record(harness, job, attempt, has_control)?);
        }
        Ok(())
    }

    /// Tries each job once, reports those that worked, and gives the others.
    async fn pass<'a>(
        &self,
        harness: &Harness,
        jobs: Vec<(usize, Job<'a>)>,
        report: &Report,
    ) -> Result<Vec<Failed<'a>>> {
        let mut attempts = self.try_all(harness, jobs.iter().map(|(_, job)| *job).collect());
        let (mut failed, mut answered) = (Vec::new(), 0);
        while let Some((place, ran)) = attempts.try_next().await? {
            let (index, job) = jobs[place];
            match ran {
                Ran::Done(attempt) if is_doubtful(job.0, &attempt) => failed.push((index, job, attempt)),
                Ran::Done(attempt) => {
                    answered += 1;
                    if answered == MOST_UNREAD {
                        self.require_reads(harness)?;
                    }
                    self.worked(harness, job.0);
                    report.send(index, self.record(harness, job, attempt, true)?);
                }
                unavailable => report.send(index, unavailable),
            }
        }
        if answered > 0 {
            self.require_reads(harness)?;
        }
        failed.sort_by_key(|(index, ..)| *index);
        Ok(failed)
    }

    fn record(&self, harness: &Harness, job: Job, attempt: Attempt, is_sure: bool) -> Result<Ran<Attempt>> {
        let key = self.key(harness, job);
        if is_sure && self.reads_copy.get() {
            self.store.keep(key, attempt)
        } else {
            Ok(self.store.hold(key, attempt))
        }
    }

    pub(super) fn worked(&self, harness: &Harness, case: &Case) {
        self.control.borrow_mut().get_or_insert_with(|| (harness.clone(), case.clone()));
    }

    /// Whether there is a control, unless it fails too.
    async fn try_control(&self) -> Result<Ran<bool>> {
        let Some((harness, case)) = self.control.borrow().clone() else { return Ok(Ran::Done(false)) };
        let once = || async {
            match self.try_all(&harness, vec![(&case, CONTROL_TRIAL)]).try_next().await {
                Ok(Some((_, Ran::Unavailable(reason)))) => Ok(Ok(Ran::Unavailable(reason))),
                Ok(Some((_, Ran::Done(attempt)))) if is_doubtful(&case, &attempt) => {
                    Err(attempt.detail.unwrap_or_else(|| "the command printed nothing".into()))
                }
                other => Ok(other.map(|_| Ran::Done(true))),
            }
        };
        let outage =
            |said| Ok(Ran::Unavailable(format!("{said}, also on a case that it has answered before")));
        once.retry(PAUSES).await.unwrap_or_else(outage)
    }

    /// A command that reads the harness from elsewhere may still measure the working tree's, but no other.
    fn require_reads(&self, harness: &Harness) -> Result<()> {
        if self.reads_copy.get() || harness.files.is_empty() {
            return Ok(());
        }
        let (name, copy) = (&self.name, "the harness in the copy of the repo that it is given");
        let (problem, remedy) = match self.is_unwatched.get() {
            true => (
                format!("the temporary folder does not show whether `{name}` reads {copy}"),
                "set TMPDIR to a folder on a disk that is not mounted noatime",
            ),
            false => (
                format!("`{name}` answers without reading {copy}"),
                "have it open those files by a relative path, or below $HARNESS_DIR",
            ),
        };
        if self.services.project.working_harness()?.digest != harness.digest {
            return Err(Error::input(format!("{problem}, so it cannot measure another version")).hint(remedy));
        }
        if !self.has_warned.replace(true) {
            self.services.progress.note(&format!("warning: {problem}; to compare versions, {remedy}"));
        }
        Ok(())
    }
}
