//! Whose fault it is when a CLI does not finish: the account's, the provider's or the harness's.

use std::collections::BTreeSet;

use crate::{
    agent::{
        Outcome,
        logs::{Log, Reported},
    },
    base::{Error, Result, text},
    config::AgentName,
    model::{Cause, Fault},
    process::{End, Exit},
    record::{Failure, Ran},
};

/// The CLIs put most errors into their own words, and often leave out the status.
const WORDS: [(Cause, &[&str]); 6] = [
    (Cause::Quota, &["hit your", "usage limit", "usage_limit", "quota exceeded", "out of credits"]),
    (
        Cause::Key,
        &["logged in", "/login", "log in", "sign in", "providerauth", "token refresh", "api key is missing"],
    ),
    (Cause::Address, &["modelnotfound", "model not found"]),
    (Cause::Failed(Failure::TooLong), &["contextoverflow"]),
    (Cause::Failed(Failure::CutOff), &["output token maximum", "max_output_tokens", "outputlength"]),
    (Cause::Outage, &["connect", "high demand", "overloaded", "capacity", "timed out", "network", "stream"]),
];

pub fn judge(agent: AgentName, log: Log, exit: &Exit, fired: BTreeSet<usize>) -> Result<Ran<Outcome>> {
    let Log { mut trajectory, error } = log;
    let mut detail = (!exit.succeeded()).then(|| format!("{} {}", agent.name(), exit.describe()));
    trajectory.failure = exit.end.failure();
    if let Some(error) = error.filter(|_| exit.end != End::TooMuchOutput) {
        let said = format!("{}: {}", agent.name(), text::line(&error.message, 400));
        let stop =
            |hint: &str| Err(Error::stopped(&said).hint(format!("{hint}, then run the same command again")));
        match cause(&error) {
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

fn cause(error: &Reported) -> Cause {
    let lower = error.message.to_lowercase();
    let worded = WORDS.iter().find(|(_, words)| words.iter().any(|word| lower.contains(word))).map(|it| it.0);
    match (worded, Fault::of_status(error.status.unwrap_or(400) as u16, &error.message).cause) {
        (Some(Cause::Quota), _) => Cause::Quota,
        (Some(Cause::Outage), Cause::Rejected) if error.status.is_some() => Cause::Rejected,
        (Some(worded), Cause::Rejected) => worded,
        (_, cause) => cause,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// As the pinned CLIs print them.
    #[test]
    fn tells_the_errors_of_the_clis_apart() {
        let too_long = Cause::Failed(Failure::TooLong);
        let errors = [
            (Some(401), "Invalid API key · Fix external API key", Cause::Key),
            (None, "Not logged in · Please run /login", Cause::Key),
            (Some(429), "You've hit your 5-hour limit · resets Jan 3, 6:13pm (UTC)", Cause::Quota),
            (Some(429), "API Error: Request rejected (429) · slow down", Cause::RateLimit),
            (Some(400), "Prompt is too long · the request is ~300000 tokens", too_long),
            (None, "API Error: Connection refused (ECONNREFUSED)", Cause::Outage),
            (None, "You’ve hit your usage limit. Try again later.", Cause::Quota),
            (None, "Quota exceeded. Check your plan and billing details.", Cause::Quota),
            (None, "Your access token could not be refreshed. Please log out and sign in again.", Cause::Key),
            (
                None,
                "We’re currently experiencing high demand, which may cause temporary errors.",
                Cause::Outage,
            ),
            (None, "Codex ran out of room in the model's context window.", too_long),
            (Some(404), "unexpected status 404 Not Found: no model", Cause::Address),
            (Some(400), "API Error: 400 stream must be true", Cause::Rejected),
        ];
        for (status, message, expected) in errors {
            assert_eq!(cause(&Reported { status, message: message.into() }), expected, "{message}");
        }
    }
}
