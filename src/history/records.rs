//! What notes hold. Figures only, never a case's text. `docs/formats.md` describes each field.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    git::Oid,
    model::{Account, Spent},
    record::{Digest, Split, Usage},
    score::{Comparison, Figures, Metric},
};

pub trait Record: Serialize + DeserializeOwned {
    const KIND: &str;

    /// Whether it adds nothing to a note that holds `old`.
    fn repeats(&self, old: &Self) -> bool {
        Digest::of_json(self) == Digest::of_json(old)
    }
}

/// Which cases a probe covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Part {
    Train,
    Holdout,
    All,
}

impl Part {
    pub fn holds(self, split: Split) -> bool {
        !matches!((self, split), (Self::Train, Split::Holdout) | (Self::Holdout, Split::Train))
    }
}

/// What figures depend on beside the harness. Only figures taken under equal conditions compare.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Conditions {
    pub data: Digest,
    pub model: String,
    /// Covers the executor's and the scorer's settings.
    pub setup: Digest,
    pub metric: Metric,
    /// The score is a judge's preference, not correctness.
    pub preference: bool,
}

/// One probe, on the commit that holds the harness.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Measurement {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    pub split: Part,
    /// Whether the figures are estimates for the whole split, from the `scored` cases.
    pub partial: bool,
    /// It was stopped as a clear loser, and the cases left are taken as still right: the figures are its best case.
    pub stopped: bool,
    pub scored: usize,
    pub unavailable: usize,
    #[serde(flatten)]
    pub figures: Figures,
    /// Among the scored cases, against the base of its run.
    pub fixed: Option<usize>,
    pub broken: Option<usize>,
    /// Against the same base, unless it was stopped early. On held-out cases, the [`Look`] has it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub against_base: Option<Comparison>,
    /// The always-on text, in characters.
    pub size: usize,
    pub tokens: Usage,
    /// The calls' own time, summed.
    pub seconds: f64,
    pub harness: Digest,
    #[serde(flatten)]
    pub conditions: Conditions,
}

impl Measurement {
    pub fn value(&self) -> Option<f64> {
        self.figures.get(self.conditions.metric)
    }
}

impl Record for Measurement {
    const KIND: &str = "probe";
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// k candidates from each editor, then k compositions
    #[default]
    Parallel,
    /// k rounds, each from the best version so far
    Sequential,
}

/// The start of a run, on its base commit. A run is open until it has a [`Close`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Start {
    pub round: u32,
    /// Round numbers can collide between clones; this cannot.
    pub run: Digest,
    pub k: u32,
    pub mode: Mode,
    pub branch: Option<String>,
    /// The config's folder, from the top of the repo.
    pub folder: String,
    pub harness: Digest,
    /// The version that the editors start from, if not the base.
    pub from: Option<(String, Oid)>,
}

impl Start {
    pub fn last_round(&self) -> u32 {
        self.round + if self.mode == Mode::Sequential { self.k.saturating_sub(1) } else { 0 }
    }
}

impl Record for Start {
    const KIND: &str = "start";
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Fate {
    Made,
    Unchanged,
    Failed,
    Refused,
}

impl Fate {
    pub fn name(self) -> &'static str {
        ["made", "unchanged", "failed", "refused"][self as usize]
    }
}

/// What came of asking one editor, on the run's base commit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Proposal {
    pub run: Digest,
    pub label: String,
    pub fate: Fate,
    pub commit: Option<Oid>,
    pub reason: Option<String>,
}

impl Record for Proposal {
    const KIND: &str = "proposal";

    /// The latest one for a label counts, and a branch can go back to what it was.
    fn repeats(&self, _: &Self) -> bool {
        false
    }
}

/// One comparison on the held-out cases, on the winner's commit.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Look {
    pub label: String,
    #[serde(rename = "base_harness")]
    pub base: Digest,
    #[serde(rename = "winner_harness")]
    pub winner: Digest,
    /// It is the n-th look at these cases since the last adoption.
    pub look: u32,
    /// Already divided by `look`.
    pub alpha: f64,
    /// No case is held out, so the figures come from the cases that the editors saw.
    pub fitted: bool,
    #[serde(flatten)]
    pub comparison: Comparison,
    pub fixed: usize,
    pub broken: usize,
    pub broken_guards: Vec<String>,
    /// About how many held-out records would settle it.
    pub records_needed: Option<usize>,
    /// The lowest keys among the held-out cases: they still mostly match after rows are added.
    pub sketch: Vec<u32>,
    #[serde(flatten)]
    pub conditions: Conditions,
}

impl Record for Look {
    const KIND: &str = "look";
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Adopted,
    Review,
    Inconclusive,
    Kept,
}

impl Verdict {
    pub fn name(self) -> &'static str {
        ["adopted", "review", "inconclusive", "kept"][self as usize]
    }
}

/// A verdict, on the winner's commit, or on the base's if it won. A later one overrides it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Close {
    pub run: Option<Digest>,
    pub verdict: Verdict,
    pub winner: String,
    pub harness: Digest,
    pub reason: String,
    pub adoption: Option<Oid>,
    pub needs_approval: Vec<String>,
    /// What the command that reached the verdict spent.
    pub spent: BTreeMap<Account, Spent>,
}

impl Record for Close {
    const KIND: &str = "verdict";
}

/// What a command spent that ended before its run's verdict, on the run's base commit.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Spend {
    pub run: Digest,
    pub round: u32,
    pub spent: BTreeMap<Account, Spent>,
}

impl Record for Spend {
    const KIND: &str = "spend";

    fn repeats(&self, _: &Self) -> bool {
        false
    }
}

/// A pull request, on the candidate's commit.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pull {
    pub label: String,
    pub harness: Digest,
    /// Its branch on the remote.
    pub branch: String,
    pub number: u64,
    pub url: String,
}

impl Record for Pull {
    const KIND: &str = "pull";
}
