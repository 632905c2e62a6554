//! What came of running one harness on one case, before it is scored.

use std::{collections::BTreeSet, ops::AddAssign, path::PathBuf};

use serde::{Deserialize, Serialize};

/// The end of a call that may meet an outage.
#[derive(Clone, Debug)]
pub enum Ran<T> {
    Done(T),
    /// Still failing after its retries, for this reason. It says nothing about the harness.
    Unavailable(String),
}

impl<T> Ran<T> {
    pub fn map<U>(self, change: impl FnOnce(T) -> U) -> Ran<U> {
        match self {
            Self::Done(done) => Ran::Done(change(done)),
            Self::Unavailable(why) => Ran::Unavailable(why),
        }
    }
}

/// Ways to fail that the harness caused, so they count against it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Failure {
    Empty,
    NotJson,
    NeedsRepair,
    NoAnswer,
    Schema,
    UnknownLabel,
    ItemCount,
    CutOff,
    TooLong,
    Declined,
    Timeout,
    Crashed,
    TooMuchOutput,
    /// Unavailable for this version again and again, while the base is answered.
    KeepsFailing,
}

impl Failure {
    pub fn describe(self) -> &'static str {
        match self {
            Self::Empty => "empty reply",
            Self::NotJson => "not JSON",
            Self::NeedsRepair => "fence or text around the JSON",
            Self::NoAnswer => "no answer found",
            Self::Schema => "breaks the schema",
            Self::UnknownLabel => "unknown label",
            Self::ItemCount => "wrong item count",
            Self::CutOff => "cut off",
            Self::TooLong => "request too long",
            Self::Declined => "declined",
            Self::Timeout => "timed out",
            Self::Crashed => "crashed",
            Self::TooMuchOutput => "too much output",
            Self::KeepsFailing => "keeps failing",
        }
    }
}

/// What was spent. `None` is not reported, which is not the same as nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    /// With the tokens that were read from the provider's cache, and those written to it.
    pub input: Option<u64>,
    pub cached: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub written: Option<u64>,
    pub output: Option<u64>,
    pub usd: Option<f64>,
}

impl Usage {
    pub fn tokens(&self) -> Option<u64> {
        sum(self.input, self.output)
    }

    /// What is left without `part`.
    pub fn less(&self, part: &Self) -> Self {
        let less = |whole: Option<u64>, part: Option<u64>| Some(whole?.saturating_sub(part.unwrap_or(0)));
        Self {
            input: less(self.input, part.input),
            cached: less(self.cached, part.cached),
            written: less(self.written, part.written),
            output: less(self.output, part.output),
            usd: self.usd.map(|usd| (usd - part.usd.unwrap_or(0.0)).max(0.0)),
        }
    }

    /// An even share for each of `calls`, which are at least one.
    pub fn per(&self, calls: u64) -> Self {
        let [input, cached, written, output] =
            [self.input, self.cached, self.written, self.output].map(|tokens| Some(tokens? / calls));
        Self { input, cached, written, output, usd: self.usd.map(|usd| usd / calls as f64) }
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input = sum(self.input, other.input);
        self.cached = sum(self.cached, other.cached);
        self.written = sum(self.written, other.written);
        self.output = sum(self.output, other.output);
        self.usd = sum(self.usd, other.usd);
    }
}

fn sum<T: std::ops::Add<Output = T>>(a: Option<T>, b: Option<T>) -> Option<T> {
    a.into_iter().chain(b).reduce(|a, b| a + b)
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Attempt {
    /// The reply, or an agent's last answer.
    pub reply: String,
    /// Evidence for the editors, never graded.
    pub reasoning: Option<String>,
    /// Set when the run itself failed; a reply that does not parse is the scorer's finding.
    pub failure: Option<Failure>,
    /// More about the failure, such as the end of a crashed program's error output.
    pub detail: Option<String>,
    /// What a command wrote to its error output.
    pub log: Option<String>,
    pub usage: Usage,
    pub seconds: f64,
    /// The model version that the reply names, which a provider can change under one configured name.
    pub model: Option<String>,
    pub work: Option<Box<Work>>,
}

/// What an agent left behind.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Work {
    /// In the cache. It holds `trajectory.json` and, under `files/`, the deliverable.
    pub folder: PathBuf,
    /// The paths that the agent made or changed.
    pub files: Vec<String>,
    /// Made or changed too, but beyond the limits on what is kept.
    pub left_out: Vec<String>,
    pub removed: Vec<String>,
    /// The verifier's result.
    pub reward: Option<f64>,
    pub tool_calls: Option<u32>,
    pub tool_errors: Option<u32>,
    /// The harness's skills, subagents, scripts and hooks that really ran or were loaded, by path.
    pub used: BTreeSet<String>,
}
