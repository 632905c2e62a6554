//! What a failed call means. Providers agree on few codes, so their words are read too.

use std::time::Duration;

use serde_json::Value;

use super::{cut, quota};
use crate::record::{Failure, Usage};

#[derive(Clone, Debug)]
pub struct Fault {
    pub cause: Cause,
    pub message: String,
    pub retry_after: Option<Duration>,
    /// What the call is known to have cost all the same.
    pub usage: Box<Usage>,
    /// The reply was whole, and so paid for in full, but holds nothing to use.
    pub is_unusable: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cause {
    /// No connection could be made.
    Unreachable,
    /// A 5xx, a dropped connection or a broken reply.
    Outage,
    /// Nothing came in time.
    Silence,
    RateLimit,
    Quota,
    Key,
    /// No such model or path, or a redirect.
    Address,
    NoTools,
    /// The server will not take this request.
    Rejected,
    /// The request itself is at fault, which counts against the harness.
    Failed(Failure),
}

const QUOTA: &[&str] = &[
    "insufficient_quota",
    "credit balance",
    "billing_",
    "spend_limit",
    "api usage limits",
    "perday",
    "per day",
    "per-day",
    "used all available credits",
];
const KEY: &[&str] = &["api_key_invalid", "invalid_api_key", "authentication_error", "incorrect api key"];
const TOO_LONG: &[&str] = &[
    "context_length",
    "context length",
    "context_size",
    "context size",
    "context window",
    "context limit",
    "prompt is too long",
    "input is too long",
    "maximum prompt length",
    "reduce the length of the messages",
    "exceeded model token limit",
    "tokens exceed the configured limit",
    "maximum number of tokens allowed",
    "maximum model length",
    "string_above_max_length",
];
const DECLINED: &[&str] =
    &["content_filter", "content_policy", "invalid_prompt", "flagged", "content exists risk"];
const NO_TOOLS: &[&str] = &[
    "not support tool",
    "not support function",
    "support tool use",
    "tools param requires",
    "enable-auto-tool-choice",
    "tools are not supported",
    "tools is not supported",
    "tool calling is not supported",
    "function calling is not enabled",
];

impl Fault {
    pub fn new(cause: Cause, message: impl Into<String>) -> Self {
        Self { cause, message: message.into(), retry_after: None, usage: Box::default(), is_unusable: false }
    }

    pub fn unusable(message: &str, usage: Usage) -> Self {
        Self { usage: usage.into(), is_unusable: true, ..Self::new(Cause::Outage, message) }
    }

    /// A 403 that says nothing of keys or permissions, as a firewall gives.
    pub fn is_bare_403(&self) -> bool {
        let lower = self.message.to_lowercase();
        let words = ["api key", "api_key", "expired", "credential", "permission", "authoriz", "authentic"];
        lower.starts_with("http 403") && !words.iter().any(|word| lower.contains(word))
    }

    pub fn of_transport(error: reqwest::Error) -> Self {
        let cause = if error.is_connect() { Cause::Unreachable } else { Cause::Outage };
        let error = error.without_url();
        let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
        Self::new(cause, causes.last().map(ToString::to_string).unwrap_or_default())
    }

    /// An error inside a reply whose status was 200.
    pub fn of_event(error: &Value) -> Self {
        let named = [&error["type"], &error["code"]].into_iter().find_map(|name| match name.as_str()? {
            "rate_limit_error" | "rate_limit_exceeded" => Some(429),
            "invalid_request_error" => Some(400),
            _ => None,
        });
        let numbered =
            error["code"].as_u64().filter(|code| (400..600).contains(code)).map(|code| code as u16);
        Self::of_status(numbered.or(named).unwrap_or(500), &error.to_string())
    }

    pub fn of_status(status: u16, body: &str) -> Self {
        let lower = body.to_lowercase();
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| lower.contains(phrase));
        let cause = match status {
            401 | 407 => Cause::Key,
            // OpenRouter sets credit aside for each call in flight, and frees it when the call ends.
            402 if says(&["in_flight_budget_exhausted", "in-flight requests settle"]) => Cause::RateLimit,
            402 => Cause::Quota,
            // Larger than a whole minute's quota: waiting cannot help.
            413 | 429 if says(&["request too large for"]) => Cause::Quota,
            429 if says(&["insufficient_quota"]) => Cause::Quota,
            _ if says(QUOTA) && !says(&["per min"]) => Cause::Quota,
            429 => Cause::RateLimit,
            413 => Cause::Failed(Failure::TooLong),
            _ if says(KEY) => Cause::Key,
            _ if says(TOO_LONG) => Cause::Failed(Failure::TooLong),
            _ if says(DECLINED) => Cause::Failed(Failure::Declined),
            _ if says(NO_TOOLS) => Cause::NoTools,
            _ if says(&[cut::NO_USER_TURN]) => Cause::Rejected,
            403 => Cause::Key,
            300..=399 | 404 | 405 => Cause::Address,
            408 | 409 | 500.. => Cause::Outage,
            _ => Cause::Rejected,
        };
        let json: Value = serde_json::from_str(body).unwrap_or_default();
        let error = json.get("error").unwrap_or(&json);
        let words = error["message"].as_str().or(error.as_str()).unwrap_or(body);
        // Gemini gives its delay in the body.
        let mut details = error["details"].as_array().into_iter().flatten();
        let retry_after = details.find_map(|detail| quota::delay(detail["retryDelay"].as_str()?));
        Self { retry_after, ..Self::new(cause, format!("HTTP {status}: {words}")) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tells_apart_errors_that_share_a_status() {
        let too_long = Cause::Failed(Failure::TooLong);
        let cases = [
            (429, r#"{"error":{"code":"insufficient_quota"}}"#, Cause::Quota),
            (429, r#"{"error":{"code":"rate_limit_exceeded"}}"#, Cause::RateLimit),
            (429, r#"{"quotaId":"GenerateRequestsPerDayPerProjectPerModel"}"#, Cause::Quota),
            (429, r#"billing details {"quotaId":"GenerateRequestsPerMinutePerProject"}"#, Cause::RateLimit),
            (400, "Your credit balance is too low", Cause::Quota),
            (400, r#"{"reason":"API_KEY_INVALID"}"#, Cause::Key),
            (400, "prompt is too long: 210000 tokens", too_long),
            (400, r#"{"error":{"type":"exceed_context_size_error"}}"#, too_long),
            (400, "library/tiny does not support tools", Cause::NoTools),
            (400, "Incorrect API key provided: ab***cd", Cause::Key),
            (429, "Your team has either used all available credits or reached its limit", Cause::Quota),
            (429, "Rate limit exceeded: free-models-per-day", Cause::Quota),
            (400, "This model's maximum prompt length is 131072", too_long),
            (400, "unknown parameter", Cause::Rejected),
            (529, "overloaded_error", Cause::Outage),
        ];
        for (status, body, cause) in cases {
            assert_eq!(Fault::of_status(status, body).cause, cause, "{body}");
        }
        let gemini = Fault::of_status(429, r#"{"error":{"details":[{},{"retryDelay":"26s"}]}}"#);
        assert_eq!(gemini.retry_after, Some(Duration::from_secs(26)));
    }
}
