//! `[score]`

mod check;

use std::{collections::BTreeMap, fmt, path::Path};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::check::Check;
use super::{List, Runner, require};
use crate::base::Result;

/// How a reply is read and scored.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ScoreConfig {
    /// A JSONPath to the answer, such as `$.label` or `$.items[*].label`. With neither this nor `pattern`, the
    /// whole reply is the answer.
    pub answer: Option<String>,
    /// A regular expression whose first group is the answer, such as `'#### (.+)'`.
    pub pattern: Option<String>,
    /// A JSONPath to the model's reason, which the editors are shown.
    pub reason: Option<String>,
    /// What to improve. Default: `f1` with `positive` or for sets of tags; `mean` for objects, checks, tasks, a
    /// command or a rubric; else `accuracy`.
    pub metric: Option<Metric>,
    /// The class or classes that precision, recall and F1 are about. Default, with two classes: the one that
    /// reads as "yes", else the rarer.
    pub positive: List<Label>,
    /// Valid labels that the data may lack. Any other unknown label is a format failure.
    pub classes: List<Label>,
    /// With `true`, a reply that needs repair, such as a code fence around the JSON, is unparsed.
    pub strict: bool,
    /// The model's words for your labels, such as `{ A = "urgent" }`.
    pub map: BTreeMap<String, Label>,
    /// A file with a JSON Schema that a reply must meet.
    pub schema: Option<String>,
    /// Answers are numbers, and are right when at most this far from the label.
    pub tolerance: Option<f64>,
    /// What a label that is a list means. Default: `items`.
    pub lists: Option<Lists>,
    /// Rules for the fields of object labels, such as `{ total = { tolerance = 0.01, weight = 2 }, "lines.note" =
    /// { weight = 0 } }`. A rule holds for nested fields too, and may set `lists`. With this key, several
    /// `[data] label` columns are the fields of one object.
    pub fields: BTreeMap<String, FieldRule>,
    /// More scorers, each a `[[score.checks]]` table with a figure of its own.
    pub checks: Vec<Check>,
    /// How much the label, `command` or `rubric` counts beside the checks. With 0 it is not scored. Default: 1,
    /// or 0 for a label that a check reads as `{{ label }}`.
    pub weight: Option<f64>,
    /// Your own scorer. It reads one case as JSON, and prints a score or the predicted labels.
    pub command: Option<Vec<String>>,
    /// A file that tells a judge how to grade a reply, or how to compare two deliverables.
    pub rubric: Option<String>,
    /// The judge's model, with the keys of `[executor]`. Default: the editor.
    pub judge: Runner,
    /// How often each case is run, for a noisy executor. Default: 1.
    pub repeats: Option<u32>,
}

impl ScoreConfig {
    /// The files that decide a score, as written in the config. No editor may change them.
    pub fn sources<'a>(&'a self, root: &'a Path) -> impl Iterator<Item = &'a str> {
        let scripts = self.commands().flatten().filter(|word| root.join(word).is_file());
        self.schemas().chain(self.rubrics()).chain(scripts.map(String::as_str))
    }

    pub fn commands(&self) -> impl Iterator<Item = &Vec<String>> {
        self.command.iter().chain(self.checks.iter().flat_map(|check| &check.command))
    }

    pub fn rubrics(&self) -> impl Iterator<Item = &str> {
        self.rubric.iter().chain(self.checks.iter().flat_map(|check| &check.rubric)).map(String::as_str)
    }

    pub fn schemas(&self) -> impl Iterator<Item = &str> {
        self.schema.iter().chain(self.checks.iter().flat_map(|check| &check.schema)).map(String::as_str)
    }

    /// Whether something other than the labels gives a score, so that the data needs none.
    pub fn gives_scores(&self) -> bool {
        self.command.is_some() || self.rubric.is_some() || !self.checks.is_empty()
    }

    pub(super) fn check(&self) -> Result<()> {
        let readers =
            [self.answer.is_some(), self.pattern.is_some(), self.command.is_some(), self.rubric.is_some()];
        require(
            readers.into_iter().filter(|&set| set).count() <= 1,
            "[score] has more than one of answer, pattern, command and rubric",
            "keep one of them",
        )?;
        require(
            self.commands().all(|command| !command.is_empty()),
            "[score] command is empty",
            r#"name a program and its arguments, such as ["python3", "score.py"]"#,
        )?;
        let of_fields = self.fields.values().flat_map(|rule| [rule.tolerance, rule.weight]);
        let amounts = of_fields.chain(self.checks.iter().map(|check| check.weight));
        require(
            amounts
                .chain([self.tolerance, self.weight])
                .flatten()
                .all(|amount| (0.0..1e15).contains(&amount)),
            "[score] has a tolerance or a weight that is negative or not finite",
            "give 0 or more",
        )?;
        require(
            self.weight.is_none() || !self.checks.is_empty(),
            "[score] has a weight, but no checks to weigh against",
            "leave it out",
        )?;
        for (at, check) in self.checks.iter().enumerate() {
            check.check(&self.checks[..at])?;
        }
        require(
            self.judge == Runner::default() || self.judge.is_plain_model(),
            "[score.judge] is not a plain model",
            "give it `model`; for a program, use [score] command",
        )?;
        self.judge.check("score.judge")?;
        require(
            self.repeats.is_none_or(|repeats| (1..=1000).contains(&repeats)),
            "[score] repeats is out of range",
            "give a number from 1 to 1000",
        )
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Lists {
    /// One answer per item, in order.
    Items,
    /// Tags or records in any order. A cell may hold `a, b`, and a blank cell is the empty set.
    Set,
    /// Several right answers, of which the reply must give one. A cell may hold `a | b`.
    Any,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct FieldRule {
    /// The field is a number, and is right when at most this far from the label.
    pub tolerance: Option<f64>,
    /// How much the field counts. With 0 it is ignored. Default: 1.
    pub weight: Option<f64>,
    /// What a list in the field means. Default: `items` for numbers, else `set`.
    pub lists: Option<Lists>,
}

/// A label, with or without quotes.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a label: text, a number, true or false")]
pub enum Label {
    Text(String),
    Number(f64),
    Flag(bool),
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Text(text) => text.fmt(f),
            Self::Number(number) => number.fmt(f),
            Self::Flag(flag) => flag.fmt(f),
        }
    }
}

/// A figure that can be improved or guarded.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Deserialize,
    Serialize,
    JsonSchema,
    strum::IntoStaticStr,
    strum::EnumIter,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Metric {
    /// The share of items that are right. An object or a set must be wholly right.
    Accuracy,
    /// Of the items answered as positive, the share that are right.
    Precision,
    /// Of the positive items, the share that are found.
    Recall,
    /// The harmonic mean of precision and recall.
    #[strum(serialize = "f1")]
    F1,
    /// The mean of each class's F1.
    #[strum(serialize = "macro_f1")]
    MacroF1,
    /// The mean score of a case.
    Mean,
    /// The figure of one field or one check, which a guard names.
    #[serde(skip)]
    Part,
    /// The share of tasks with a deliverable.
    Delivered,
    /// The share of cases with a format failure.
    Unparsed,
    /// The share of replies that needed repair.
    Repaired,
    /// The share of tool calls that failed.
    ToolErrors,
    /// Tool calls per case.
    ToolCalls,
    /// Tokens per case.
    Tokens,
    /// Seconds per case.
    Seconds,
    /// US dollars per case.
    Usd,
}

impl Metric {
    /// Those that a config can name.
    pub fn all() -> impl Iterator<Item = Self> {
        <Self as strum::IntoEnumIterator>::iter().filter(|metric| *metric != Self::Part)
    }

    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::all().find(|metric| metric.name() == name)
    }

    /// Whether it is an amount per case, whose gain is the share saved. The others run from 0 to 1.
    pub fn is_cost(self) -> bool {
        self >= Self::ToolCalls
    }

    pub fn lower_is_better(self) -> bool {
        self >= Self::Unparsed
    }

    /// Whether it says how often the answers are right.
    pub fn is_quality(self) -> bool {
        self <= Self::Mean
    }

    /// Whether it is about the positive classes.
    pub fn needs_positive(self) -> bool {
        matches!(self, Self::Precision | Self::Recall | Self::F1)
    }

    /// "82.78" for a share, "1,234" for tokens.
    pub fn show(self, value: f64) -> String {
        match self {
            Self::Tokens => indicatif::HumanCount(value.round() as u64).to_string(),
            Self::ToolCalls | Self::Seconds => format!("{value:.2}"),
            Self::Usd => format!("{value:.5}"),
            _ => format!("{:.2}", value * 100.0),
        }
    }
}

impl fmt::Display for Metric {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.name())
    }
}
