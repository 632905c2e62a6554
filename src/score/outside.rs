//! What a scoring command or a judge says of one reply.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Grade, Scheme,
    reply::{Found, Layout, Unparsed},
};
use crate::{
    base::{Error, Result, text},
    cases::{Case, field::as_text, label},
    config::Metric,
    record::{Attempt, Failure},
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Opinion {
    says: Says,
    feedback: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Says {
    Score(f64),
    Labels(Vec<String>),
    Unparsed,
}

impl Opinion {
    /// From a number, or an object with `labels` or `score`, and perhaps `feedback`.
    pub fn read(value: &Value) -> Result<Self, String> {
        let score = value.get("score").unwrap_or(value);
        let says = match (
            value.get("labels").or(value.get("label")),
            score.as_f64().or(score.as_bool().map(f64::from)),
        ) {
            (Some(Value::Null), _) => Says::Unparsed,
            (Some(labels), _) => Says::Labels(label::items(labels)),
            (None, Some(score)) if (0.0..=1.0).contains(&score) => Says::Score(score),
            _ => {
                return Err(format!(
                    "{} holds neither labels nor a score from 0 to 1",
                    text::line(&value.to_string(), 200)
                ));
            }
        };
        Ok(Self { says, feedback: value.get("feedback").map(|feedback| as_text(feedback).into_owned()) })
    }

    /// The score and the feedback, where only a score will do.
    pub fn score(self) -> Option<(f64, Option<String>)> {
        match self.says {
            Says::Score(score) => Some((score, self.feedback)),
            Says::Unparsed => Some((0.0, self.feedback)),
            Says::Labels(_) => None,
        }
    }
}

impl Scheme {
    /// Whether the objective or a guard is made of predicted labels, so that a score cannot feed it.
    pub(super) fn needs_labels(&self) -> bool {
        let mut metrics = self.guards.iter().map(|guard| guard.metric).chain([self.objective()]);
        metrics.any(|metric| metric.is_quality() && metric != Metric::Mean)
    }

    pub(super) fn by_opinion(
        &self,
        case: &Case,
        attempt: &Attempt,
        found: Found,
        opinion: Opinion,
    ) -> Result<Grade> {
        let mut grade = match opinion.says {
            Says::Unparsed => self.unparsed(case, attempt, Unparsed(Failure::NoAnswer, None)),
            Says::Labels(_) if case.expected.is_empty() => {
                return Err(Error::input(
                    "the scorer gave labels, but the data has none to compare them with",
                )
                .hint("set [data] label, or have the scorer give a score"));
            }
            Says::Labels(members) if self.layout() == Layout::Whole => {
                self.answered(case, attempt, Found { answers: vec![label::set(members)], ..found })
            }
            Says::Labels(answers) => self.answered(case, attempt, Found { answers, ..found }),
            Says::Score(_) if self.needs_labels() => {
                return Err(Error::input(
                    "the scorer gave a score, but the metric or a guard needs the predicted labels",
                )
                .hint(r#"have it print {"labels": [...]}, or use metric = "mean""#));
            }
            Says::Score(score) => {
                Grade { reason: found.reason, ..self.scored(attempt, score, found.repaired) }
            }
        };
        grade.feedback = opinion.feedback.filter(|feedback| !feedback.is_empty()).or(grade.feedback);
        Ok(grade)
    }
}
