//! What a judge is asked about a task's result.

use serde::{Deserialize, Serialize};

/// `[metadata.judge]` in `task.toml`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Criteria {
    /// The score is 1 if everything holds, and else 0.
    pub all: bool,
    /// Whether the judge is shown what the agent did, beside what it delivered.
    pub trajectory: bool,
    /// What the task's verifier weighs beside the criteria.
    pub tests_weight: f64,
    #[serde(rename = "criteria")]
    pub list: Vec<Criterion>,
}

impl Default for Criteria {
    fn default() -> Self {
        Self { all: false, trajectory: true, tests_weight: 1.0, list: Vec::new() }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "Written")]
pub struct Criterion {
    pub text: String,
    pub weight: f64,
    /// The deliverables that the judge reads. With none, it reads all.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<String>,
}

#[derive(Deserialize)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "expected a sentence, or a table of text, weight and files"
)]
enum Written {
    Sentence(String),
    Table {
        text: String,
        weight: Option<f64>,
        #[serde(default)]
        files: Vec<String>,
    },
}

impl From<Written> for Criterion {
    fn from(written: Written) -> Self {
        match written {
            Written::Sentence(text) => Self::new(text),
            Written::Table { text, weight, files } => Self { text, weight: weight.unwrap_or(1.0), files },
        }
    }
}

impl Criterion {
    pub fn new(text: String) -> Self {
        Self { text, weight: 1.0, files: Vec::new() }
    }
}

impl Criteria {
    /// Why no score could be made of them.
    pub fn problem(&self) -> Option<&'static str> {
        let mut weights = self.list.iter().map(|criterion| criterion.weight).chain([self.tests_weight]);
        if self.list.is_empty() || self.list.iter().any(|criterion| criterion.text.trim().is_empty()) {
            Some("the criteria are missing, or one is empty")
        } else if !weights.all(|weight| weight.is_finite() && weight >= 0.0) {
            Some("a weight is negative or not finite")
        } else if self.list.iter().all(|criterion| criterion.weight == 0.0) {
            Some("every criterion has the weight 0")
        } else {
            None
        }
    }
}
