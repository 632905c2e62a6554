//! What notes hold. Figures only, never a case's text. `docs/formats.md` describes each field.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    base::text,
    cases::Drafted,
    git::Oid,
    model::{Account, Spent},
    record::{Digest, Split, Usage},
    score::{Comparison, Figures, Metric},
};

pub trait Record: Serialize + DeserializeOwned + Clone + 'static {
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

impl Conditions {
    pub fn metric_name(&self) -> &'static str {
        if self.preference { "judge's preference" } else { self.metric.name() }
    }
}

/// One probe, on the commit that holds the harness.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Measurement {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    pub split: Part,
    /// The split is the held-out one, but editors had seen most of its cases.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub seen: bool,
    /// Whether the figures are estimates for the whole split, from the `scored` cases.
    pub partial: bool,
    /// It fixed nothing, so it was not tried on the right cases: the figures are its best case.
    pub stopped: bool,
    pub scored: usize,
    pub unavailable: usize,
    #[serde(flatten)]
    pub figures: Figures,
    /// Among the scored cases, against the base of its run.
    pub fixed: Option<usize>,
    pub broken: Option<usize>,
    /// Against the same base, unless it was stopped early. On held-out cases, the [`GateTest`] has it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub against_base: Option<Comparison>,
    /// The 90% interval of its own figure. Only set where there are several executors to compare.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub interval: Option<(f64, f64)>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub skills: Vec<SkillFigures>,
    /// The always-on text, in characters.
    pub size: usize,
    pub tokens: Usage,
    /// The calls' own time, summed.
    pub seconds: f64,
    pub harness: Digest,
    /// Its name under `[executors]`, unless it is the default one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub executor: Option<String>,
    /// The trial number of a gate's own replies.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub trial: u32,
    /// Set if the figures are pooled from the versions that so many folds made, each on the cases that it never saw.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub folds: Option<u32>,
    /// The model versions that the replies named.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub served_by: BTreeSet<String>,
    #[serde(flatten)]
    pub conditions: Conditions,
}

/// Whether a skill loaded when it should.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SkillFigures {
    pub skill: String,
    pub tasks: usize,
    /// Of the times that it loaded, the share at which it should.
    pub precision: Option<f64>,
    /// Of the times that it should load, the share at which it did.
    pub recall: Option<f64>,
}

impl Part {
    /// In a table's words.
    pub fn side(self, is_cross_validated: bool) -> &'static str {
        match self {
            Self::Holdout if is_cross_validated => "cross-validated",
            Self::Holdout => "held out",
            Self::Train => "training",
            Self::All => "in all",
        }
    }
}

fn is_zero(number: &u32) -> bool {
    *number == 0
}

impl Measurement {
    pub const SEEN: &str = "already seen";

    pub fn side(&self) -> &'static str {
        if self.seen { Self::SEEN } else { self.split.side(self.folds.is_some()) }
    }

    pub fn value(&self) -> Option<f64> {
        self.figures.get(self.conditions.metric)
    }

    /// What stands before each of its figures, if they are estimates.
    pub fn mark(&self) -> &'static str {
        if self.partial { "~" } else { "" }
    }

    /// One of its figures, marked if it is an estimate.
    pub fn show(&self, metric: Metric) -> Option<String> {
        Some(format!("{}{}", self.mark(), metric.show(self.figures.get(metric)?)))
    }

    pub fn show_value(&self) -> Option<String> {
        self.show(self.conditions.metric)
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
    /// Rounds on fresh cases, until one gains nothing.
    #[value(skip)]
    Stepwise,
}

/// A bound for a search whose noise keeps looking like a gain.
const MOST_STEPS: u32 = 6;

impl Mode {
    pub fn most_steps(self, k: u32) -> u32 {
        match self {
            Self::Parallel => 1,
            Self::Sequential => k,
            Self::Stepwise => MOST_STEPS,
        }
    }
}

/// The start of a run, on its base commit. A run is open until it has a [`Decision`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunStart {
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
    /// Set if the run is cross-validated.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub folds: Option<u32>,
    #[serde(flatten)]
    pub executors: Executors,
}

/// Which of the `[executors]` a run works with, by name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, clap::Args)]
pub struct Executors {
    /// Fit the harness to `[executors.NAME]`, and not to `[executor]`
    #[arg(long, value_name = "NAME")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub executor: Option<String>,
    /// Test it for parity with this executor, such as `default`, and not for a gain
    #[arg(long = "match", value_name = "NAME", requires = "executor")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub matches: Option<String>,
}

impl Record for RunStart {
    const KIND: &str = "start";
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum ProposalStatus {
    Made,
    Unchanged,
    Failed,
    Refused,
}

/// What came of asking one editor, on the run's base commit. For `solve`, on the candidate's, if there is one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Proposal {
    pub run: Digest,
    pub label: String,
    #[serde(rename = "fate")]
    pub status: ProposalStatus,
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

/// One test of a winner against its base, on the winner's commit.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GateTest {
    pub label: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<Digest>,
    #[serde(rename = "base_harness")]
    pub base: Digest,
    #[serde(rename = "winner_harness")]
    pub winner: Digest,
    /// It is the n-th look at these cases since the last adoption.
    pub look: u32,
    /// This look's share of `[adopt] alpha`.
    pub alpha: f64,
    /// The figures come from cases that the editors saw.
    pub fitted: bool,
    /// Each fold was judged by a version of its own, whose editors had not seen it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub folds: Option<u32>,
    #[serde(flatten)]
    pub comparison: Comparison,
    pub fixed: usize,
    pub broken: usize,
    pub broken_guards: Vec<String>,
    /// About how many held-out records would settle it.
    pub records_needed: Option<usize>,
    /// The lowest keys among the held-out cases: they still mostly match after rows are added.
    pub sketch: Vec<u32>,
    /// Set if the base ran on another executor, which the winner's had to match.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parity: Option<Parity>,
    #[serde(flatten)]
    pub course: Course,
    #[serde(flatten)]
    pub conditions: Conditions,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Parity {
    /// The cases rule out that it is worse by the margin.
    pub holds: bool,
    pub margin: f64,
    /// The chance of figures this good if it were.
    pub p: f64,
    /// The model that was to be matched.
    pub with: String,
    /// Dollars per 1,000 cases, with that model and with this one.
    pub usd_before: Option<f64>,
    pub usd_after: Option<f64>,
    /// The share of the money that is saved.
    pub saved: Option<f64>,
}

/// How a test went.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Course {
    /// The trial number of its first replies in the cache.
    pub trial: u32,
    /// How often each case was run on each side.
    pub repeats: Option<u32>,
    /// The families of near-duplicates among its cases.
    pub units: Option<usize>,
    /// The cases that it did not need, or could not pay for. Its figures are then estimates for all.
    pub unused: usize,
    /// How many must-pass cases fail that the base passes.
    pub must_pass_failed: usize,
    /// The model versions that its replies named.
    pub served_by: BTreeSet<String>,
    /// Those of the base's earlier probe, if they were others.
    pub served_before: BTreeSet<String>,
    /// Set if a model gave some of its cases' labels.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drafts: Option<Drafted>,
}

impl GateTest {
    /// Such as "60 held-out cases".
    pub fn cases(&self) -> String {
        let kind = match (self.fitted, self.folds) {
            (true, _) => "fitted case",
            (false, Some(_)) => "cross-validated case",
            (false, None) => "held-out case",
        };
        let labelled = match self.course.drafts {
            None => "",
            Some(drafts) if drafts.model_labelled < self.comparison.records + self.course.unused => {
                "partly model-labelled "
            }
            Some(_) => "model-labelled ",
        };
        text::count(self.comparison.records, &format!("{labelled}{kind}"))
    }

    /// What it is worth, if it was passed.
    pub fn proof(&self) -> Proof {
        match (self.fitted, self.folds) {
            (true, _) => Proof::Fitted,
            (false, Some(_)) => Proof::CrossValidated,
            (false, None) => Proof::Proven,
        }
    }
}

impl Record for GateTest {
    const KIND: &str = "look";
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, strum::Display, strum::EnumString)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Proof {
    Proven,
    CrossValidated,
    Fitted,
    Unproven,
}

/// The cases that a run's editors were shown, on its base commit.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Seen {
    pub run: Digest,
    /// Short hashes of their texts.
    pub marks: Vec<u32>,
}

impl Record for Seen {
    const KIND: &str = "seen";
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Verdict {
    Adopted,
    Review,
    Inconclusive,
    Kept,
}

/// Why a search took no further step.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
pub enum Stop {
    #[strum(to_string = "it took the rounds that were asked for")]
    AsAsked,
    #[strum(to_string = "its last round gained nothing")]
    NoGain,
    #[strum(to_string = "its last round gained less than min_gain")]
    SmallGain,
    #[strum(to_string = "no training case is wrong")]
    AllRight,
    #[strum(to_string = "editors have seen the few failures that are left")]
    FewLeft,
    #[strum(to_string = "the rest of the budget is the gate's")]
    Budget,
    #[strum(to_string = "it took the most rounds that one run takes")]
    MostSteps,
}

/// A verdict, on the winner's commit, or on the base's if it won. A later one overrides it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Decision {
    pub run: Option<Digest>,
    pub verdict: Verdict,
    pub winner: String,
    pub harness: Digest,
    pub reason: String,
    pub adoption: Option<Oid>,
    pub needs_approval: Vec<String>,
    /// Why the search ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stopped: Option<Stop>,
    /// What the command that reached the verdict spent.
    pub spent: BTreeMap<Account, Spent>,
}

impl Record for Decision {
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
