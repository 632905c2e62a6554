//! `[[score.checks]]`

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    base::Result,
    config::{List, Metric, require},
};

/// One more scorer. In its text and its rubric, `{{ label }}` or `{{ label.field }}` is the row's own value, and
/// a row that has none skips the check.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Check {
    /// The name of its figure, which a guard can name too.
    pub name: String,
    /// How much it counts in a case's score. Default: 1, or 0 if it is required.
    pub weight: Option<f64>,
    /// A reply that fails it, or gets under 0.5 from its rubric or command, is wholly wrong.
    pub required: bool,
    /// Text that the reply must hold; of a list, all.
    pub contains: List<String>,
    /// Text that the reply may not hold; of a list, none.
    pub excludes: List<String>,
    /// Text that the reply must be; of a list, any.
    pub equals: List<String>,
    /// A regular expression that must match in the reply.
    pub pattern: Option<String>,
    /// A file with a JSON Schema that the reply must meet.
    pub schema: Option<String>,
    /// The most characters that the reply may have.
    pub max_chars: Option<usize>,
    /// A program that prints a score, as `[score] command` does.
    pub command: Option<Vec<String>>,
    /// A file that tells the judge how to grade the reply.
    pub rubric: Option<String>,
    /// Only the rows that have this value are checked, such as `"{{ label.wants_json }}"`.
    pub when: Option<String>,
    /// `contains`, `excludes` and `equals` heed letter case and spacing.
    pub match_case: bool,
    /// The reply must fail the test.
    pub negate: bool,
}

impl Check {
    pub fn weight(&self) -> f64 {
        self.weight.unwrap_or(f64::from(!self.required))
    }

    pub(super) fn check(&self, earlier: &[Self]) -> Result<()> {
        let name = &self.name;
        require(
            !name.is_empty(),
            "one of [[score.checks]] has no name",
            r#"add one, such as name = "polite""#,
        )?;
        require(
            Metric::named(name).is_none() && earlier.iter().all(|other| other.name != *name),
            format_args!("the check {name:?} has the name of a metric or of another check"),
            "rename it",
        )?;
        let texts = [&self.contains, &self.excludes, &self.equals].map(|texts| !texts.is_empty());
        let others = [&self.pattern, &self.schema, &self.rubric].map(Option::is_some);
        let tests = texts.into_iter().chain(others).chain([self.max_chars.is_some(), self.command.is_some()]);
        require(
            tests.filter(|&set| set).count() == 1,
            format_args!(
                "the check {name:?} needs exactly one of contains, excludes, equals, pattern, schema, max_chars, \
                 command and rubric"
            ),
            "give each test a [[score.checks]] table of its own",
        )
    }
}
