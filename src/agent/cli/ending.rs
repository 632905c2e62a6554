//! Whose fault it is when a CLI does not finish: the account's, the provider's or the harness's.

use std::{collections::BTreeSet, time::Duration};

use backon::{ExponentialBuilder, Retryable};

use crate::{
    agent::{Outcome, logs::Log},
    base::{Error, Result, text},
    config::AgentName,
    model::Cause,
    process::{End, Exit},
    record::{Failure, Ran},
};

/// Starts the reason of a run that a rate limit ended.
const THROTTLED: &str = "throttled: ";

/// Starts a whole `run` again while a rate limit ends it. The CLI's own retries last only seconds.
pub async fn unthrottled<T, F: Future<Output = Result<Ran<T>>>>(run: impl Fn() -> F) -> Result<Ran<T>> {
    let once = || async {
        match run().await {
            Ok(Ran::Unavailable(reason)) if reason.starts_with(THROTTLED) => Err(reason),
            other => Ok(other),
        }
    };
    let pauses =
        ExponentialBuilder::new().with_min_delay(Duration::from_secs(2)).with_factor(4.0).with_jitter();
    once.retry(pauses).await.unwrap_or_else(|reason| Ok(Ran::Unavailable(reason)))
}

pub fn judge(agent: AgentName, log: Log, exit: &Exit, fired: BTreeSet<usize>) -> Result<Ran<Outcome>> {
    let Log { mut trajectory, error } = log;
    let mut detail = (!exit.succeeded()).then(|| format!("{} {}", agent.name(), exit.describe()));
    trajectory.failure = exit.end.failure();
    if let Some(error) = error.filter(|_| exit.end != End::TooMuchOutput) {
        let said = format!("{}: {}", agent.name(), text::line(&error.message, 400));
        let stop =
            |hint: &str| Err(Error::stopped(&said).hint(format!("{hint}, then run the same command again")));
        match error.cause() {
            Cause::Quota => return stop("wait for the usage limit to reset, or raise it"),
            Cause::Key => return stop("check the key or log in again"),
            Cause::Address | Cause::NoTools => return stop("check model and base_url"),
            Cause::RateLimit => return Ok(Ran::Unavailable(format!("{THROTTLED}{said}"))),
            Cause::Unreachable | Cause::Outage | Cause::Silence => {
                return Ok(Ran::Unavailable(said));
            }
            Cause::Failed(failure) => trajectory.failure = Some(failure),
            Cause::Rejected => trajectory.failure = Some(Failure::Crashed),
        }
        detail = Some(said);
    }
    Ok(Ran::Done(Outcome { trajectory, detail, seconds: exit.seconds, fired }))
}
