//! An error as a CLI reports it, and what caused it.

use crate::{
    model::{Cause, Fault},
    record::Failure,
};

/// The CLIs put most errors into their own words, and often leave out the status.
const WORDS: [(Cause, &[&str]); 7] = [
    (Cause::Quota, &["hit your", "usage limit", "usage_limit", "quota exceeded", "out of credits"]),
    (
        Cause::Key,
        &["logged in", "/login", "log in", "sign in", "providerauth", "token refresh", "api key is missing"],
    ),
    (Cause::RateLimit, &["temporarily limiting requests"]),
    (Cause::Address, &["modelnotfound", "model not found"]),
    (Cause::Failed(Failure::TooLong), &["contextoverflow"]),
    (Cause::Failed(Failure::CutOff), &["output token maximum", "max_output_tokens", "outputlength"]),
    (Cause::Outage, &["connect", "high demand", "overloaded", "capacity", "timed out", "network", "stream"]),
];

#[derive(Debug)]
pub struct Reported {
    /// The provider's HTTP status.
    pub status: Option<u64>,
    pub message: String,
}

impl Reported {
    pub fn cause(&self) -> Cause {
        // Claude Code says this of a throttle that passes.
        let lower = self.message.to_lowercase().replace("not your usage limit", "");
        let worded =
            WORDS.iter().find(|(_, words)| words.iter().any(|word| lower.contains(word))).map(|it| it.0);
        match (worded, Fault::of_status(self.status.unwrap_or(400) as u16, &self.message).cause) {
            (Some(Cause::Quota), _) => Cause::Quota,
            (Some(Cause::Outage), Cause::Rejected) if self.status.is_some() => Cause::Rejected,
            (Some(worded), Cause::Rejected) => worded,
            (_, cause) => cause,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// As the pinned CLIs print them.
    #[test]
    fn tells_the_errors_of_the_clis_apart() {
        let too_long = Cause::Failed(Failure::TooLong);
        let throttle = "API Error: Server is temporarily limiting requests (not your usage limit)";
        let errors = [
            (Some(401), "Invalid API key · Fix external API key", Cause::Key),
            (None, "Not logged in · Please run /login", Cause::Key),
            (Some(429), "You've hit your 5-hour limit · resets Jan 3, 6:13pm (UTC)", Cause::Quota),
            (Some(429), "API Error: Request rejected (429) · slow down", Cause::RateLimit),
            (Some(429), throttle, Cause::RateLimit),
            (None, throttle, Cause::RateLimit),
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
            assert_eq!(Reported { status, message: message.into() }.cause(), expected, "{message}");
        }
    }
}
