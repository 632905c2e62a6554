//! Whose fault it is when a CLI does not finish: the account's, the provider's or the harness's.

use std::collections::BTreeSet;

use crate::{
    agent::{Outcome, logs::Log},
    base::{Error, Result, text},
    config::AgentName,
    model::Cause,
    process::{End, Exit},
    record::{Failure, Ran},
};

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
            Cause::Unreachable | Cause::Outage | Cause::Silence | Cause::RateLimit => {
                return Ok(Ran::Unavailable(said));
            }
            Cause::Failed(failure) => trajectory.failure = Some(failure),
            Cause::Rejected => trajectory.failure = Some(Failure::Crashed),
        }
        detail = Some(said);
    }
    Ok(Ran::Done(Outcome { trajectory, detail, seconds: exit.seconds, fired }))
}
