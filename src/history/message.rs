//! Our commit messages: a subject, the reasons, and `Harness-*` trailers.

use std::{fmt, str::FromStr, sync::LazyLock};

use regex::Regex;

use crate::{
    base::{regex, text},
    record::FORMAT,
};

const MAX_BODY_CHARS: usize = 12_000;
/// With a label before it, a subject stays within the 72 that git's tools show.
const MAX_HEADLINE_CHARS: usize = 64;

/// Written as `Harness-` and the variant's name.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trailer {
    Format,
    Prefix,
    /// On a candidate: its label.
    Label,
    /// On a candidate: the commit that its editor was given.
    Base,
    /// On a candidate: the commit of the user's branch that its line of work started from.
    Origin,
    /// On a candidate: the library entries that its editor used.
    Used,
    /// On an adoption: the winner's label.
    Adopted,
    Round,
    Digest,
    Proof,
    Metric,
    Before,
    After,
    P,
    Cases,
    Model,
    Data,
    /// The paths that a person approved.
    Approved,
}

#[derive(Clone, Debug, Default)]
pub struct Message {
    pub subject: String,
    pub body: String,
    trailers: Vec<(String, String)>,
}

impl Message {
    /// Every commit of ours names its format.
    pub fn is_a_persons(&self) -> bool {
        self.get::<u32>(Trailer::Format).is_none()
    }

    /// Both parts may be a model's text: a terminal or a forge will not act on them.
    pub fn new(subject: &str, body: &str, prefix: &str) -> Self {
        let body = defused(&text::inert(&text::clip(body.trim(), MAX_BODY_CHARS)));
        let message = Self { subject: defused(&text::line(subject, 100)), body, trailers: Vec::new() };
        message.with(Trailer::Format, Some(FORMAT)).with(Trailer::Prefix, Some(prefix))
    }

    pub fn with(mut self, key: Trailer, value: Option<impl fmt::Display>) -> Self {
        let value = value.map(|value| text::line(&value.to_string(), 2000)).filter(|value| !value.is_empty());
        self.trailers.extend(value.map(|value| (format!("{key:?}"), value)));
        self
    }

    pub fn parse(message: &str) -> Self {
        let (subject, rest) = message.split_once('\n').unwrap_or((message, ""));
        // Ours start with the format; a forge or a person may add paragraphs after them.
        let (body, trailers) = rest.split_at(rest.rfind("\nHarness-Format: ").unwrap_or(rest.len()));
        let trailers = trailers.lines().filter_map(|line| line.strip_prefix("Harness-")?.split_once(": "));
        let trailers = trailers.map(|(key, value)| (key.to_owned(), value.trim().to_owned())).collect();
        Self { subject: subject.into(), body: body.trim().into(), trailers }
    }

    pub fn get<T: FromStr>(&self, key: Trailer) -> Option<T> {
        let key = format!("{key:?}");
        self.trailers.iter().find(|(name, _)| *name == key)?.1.parse().ok()
    }

    /// A commit id or a digest.
    pub fn id<T: TryFrom<String>>(&self, key: Trailer) -> Option<T> {
        self.get::<String>(key)?.try_into().ok()
    }

    pub fn list(&self, key: Trailer) -> Vec<String> {
        self.get::<String>(key).iter().flat_map(|list| list.split(", ")).map(str::to_owned).collect()
    }
}

impl fmt::Display for Message {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for paragraph in [&self.subject, &self.body].into_iter().filter(|paragraph| !paragraph.is_empty()) {
            write!(f, "{paragraph}\n\n")?;
        }
        self.trailers.iter().try_for_each(|(key, value)| writeln!(f, "Harness-{key}: {value}"))
    }
}

/// The start of an editor's reasons as a subject: the first line, or else its first clause, if that is short enough.
pub fn headline(reasons: &str) -> Option<&str> {
    static PREAMBLE: LazyLock<Regex> = LazyLock::new(|| {
        regex(r"(?i)^[\s#*`>-]*((summary|subject|reasons?|commit message)[*\s]*([:：]|$)[*\s]*)?")
    });
    let bare = |line| PREAMBLE.find(line).map_or(line, |preamble| &line[preamble.end()..]);
    let line = reasons.lines().map(bare).find(|line| !line.is_empty())?;
    let ends =
        [". ", "; ", ": ", "。", "；", ", "].into_iter().filter_map(|end| Some(line.split_once(end)?.0));
    let clauses =
        [line].into_iter().chain(ends).map(|clause| clause.trim_end_matches([' ', '*', '`', '.', '。']));
    clauses.into_iter().find(|clause| (1..=MAX_HEADLINE_CHARS).contains(&clause.chars().count()))
}

/// Puts a space into mentions, issue references, CI switches and look-alikes of trailers.
pub fn defused(text: &str) -> String {
    static ACTIVE: LazyLock<Regex> = LazyLock::new(|| {
        let forms = r"(?im)(?<a>\B@)(?<b>\w)|(?<c>#|\bGH-|/issues/|/pull/)(?<d>\d)|(?<e>^(?:Harness-\w+|[\w-]+-by|skip-checks))(?<f>:)|(?<g>\[)(?<h>(?:skip|no|ci|actions) (?:ci|skip|actions)\])";
        regex(forms)
    });
    ACTIVE.replace_all(text, "$a$c$e$g $b$d$f$h").into_owned()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_subject_is_a_whole_short_clause_or_nothing() {
        let long = "the prompt named the teams without saying what they handle or where each of them ends";
        for (reasons, subject) in [
            ("Define each team\n\nThey were only named.".to_owned(), Some("Define each team")),
            ("## Reasons\n\n**Summary:** Define each team.".into(), Some("Define each team")),
            (format!("Define each team; {long}"), Some("Define each team")),
            (format!("Summary: {long}"), None),
        ] {
            assert_eq!(super::headline(&reasons), subject);
        }
    }
}
