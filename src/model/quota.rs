//! What response headers say about when to call again.

use std::time::{Duration, SystemTime};

use reqwest::header::HeaderMap;

use crate::record::Usage;

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

fn number(headers: &HeaderMap, name: &str) -> Option<f64> {
    text(headers, name)?.parse().ok()
}

pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let exact = number(headers, "retry-after-ms").and_then(|ms| Duration::try_from_secs_f64(ms / 1e3).ok());
    exact.or_else(|| delay(text(headers, "retry-after")?))
}

/// Seconds, a span such as `1m30s`, or a moment in RFC 3339 or as an HTTP date.
pub fn delay(text: &str) -> Option<Duration> {
    if let Ok(seconds) = text.parse() {
        return Duration::try_from_secs_f64(seconds).ok();
    }
    if let Ok(span) = text.parse::<jiff::SignedDuration>() {
        return span.try_into().ok();
    }
    if let Ok(moment) = text.parse::<jiff::Timestamp>() {
        let millis = moment.as_millisecond() - jiff::Timestamp::now().as_millisecond();
        return Some(Duration::from_millis(millis.try_into().unwrap_or(0)));
    }
    Some(httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).unwrap_or_default())
}

/// The time between calls like this one at which a quota refills; zero while every quota is over half full.
pub fn gap(headers: &HeaderMap, usage: &Usage) -> Duration {
    let fresh = usage.input.map(|input| input.saturating_sub(usage.cached.unwrap_or(0)));
    let quotas = [
        ("x-ratelimit-", "-requests", Some(1)),
        ("x-ratelimit-", "-tokens", usage.tokens()),
        ("anthropic-ratelimit-requests-", "", Some(1)),
        ("anthropic-ratelimit-input-tokens-", "", fresh),
        ("anthropic-ratelimit-output-tokens-", "", usage.output),
    ];
    let gap = |(before, after, cost): (&str, &str, Option<u64>)| {
        let name = |part| [before, part, after].concat();
        let (limit, left) = (number(headers, &name("limit"))?, number(headers, &name("remaining"))?);
        let refill = delay(text(headers, &name("reset"))?)?;
        // A daily quota is not worth pacing: the run stops when it is spent.
        let pace = left * 2.0 < limit && refill <= Duration::from_secs(120);
        let seconds = refill.as_secs_f64() * (cost? as f64 / (limit - left)).min(1.0);
        Duration::try_from_secs_f64(seconds).ok().filter(|_| pace)
    };
    quotas.into_iter().filter_map(gap).max().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_every_form_of_delay() {
        for (text, millis) in [("2", 2000), ("0.5", 500), ("6m0s", 360_000), ("20ms", 20), ("1m1.5s", 61_500)]
        {
            assert_eq!(delay(text), Some(Duration::from_millis(millis)), "{text}");
        }
        for past in ["Wed, 21 Oct 2015 07:28:00 GMT", "2015-10-21T07:28:00Z"] {
            assert_eq!(delay(past), Some(Duration::ZERO));
        }
        assert_eq!([delay("-1"), delay("NaN"), delay("soon")], [None; 3]);
    }

    #[test]
    fn paces_at_the_refill_rate_once_a_quota_runs_low() {
        let gap_at = |left: &str, reset: &str| {
            let mut headers = HeaderMap::new();
            headers.insert("x-ratelimit-limit-tokens", "60000".parse().unwrap());
            headers.insert("x-ratelimit-remaining-tokens", left.parse().unwrap());
            headers.insert("x-ratelimit-reset-tokens", reset.parse().unwrap());
            gap(&headers, &Usage { input: Some(2000), ..Usage::default() })
        };
        assert_eq!(gap_at("50000", "10s"), Duration::ZERO);
        assert_eq!(gap_at("10000", "50s"), Duration::from_secs(2));
    }
}
