//! What a check found.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::base::{Error, Result, secrets, text};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Rule {
    Scope,
    Size,
    Removed,
    Edits,
    Protected,
    Placeholder,
    Copy,
    Form,
    Key,
    Check,
}

impl Rule {
    pub(super) fn broken(self, path: &str, problem: impl AsRef<str>, remedy: impl Into<String>) -> Violation {
        let [path, problem] = [path, problem.as_ref()].map(|text| secrets::redact(text).into_owned());
        Violation { rule: self, path, line: None, problem, remedy: remedy.into() }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Violation {
    pub rule: Rule,
    pub path: String,
    /// In the new file; for text that was removed, in the old one.
    pub line: Option<usize>,
    pub problem: String,
    pub remedy: String,
}

impl Violation {
    pub(super) fn at(self, line: usize) -> Self {
        Self { line: Some(line), ..self }
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        let (path, problem) = (text::line(&self.path, 200), text::inert(&self.problem));
        write!(f, "{path}{line}: [{}] {problem}\n  fix: {}", self.rule, self.remedy)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Findings {
    pub violations: Vec<Violation>,
    /// The changed paths that only `adopt --approve` may merge.
    pub needs_approval: Vec<String>,
}

impl Findings {
    pub fn passed(&self) -> bool {
        self.violations.is_empty()
    }

    /// Whether the files are fit to be given back to their editor: no stray path or link, and no key.
    pub fn can_be_mended(&self) -> bool {
        !self.violations.iter().any(|violation| matches!(violation.rule, Rule::Scope | Rule::Key))
    }

    /// Refuses `what`, listing every violation, unless there is none.
    pub fn require(&self, what: &str) -> Result<()> {
        if self.passed() { Ok(()) } else { Err(Error::refused(format!("{what} breaks the rules:\n{self}"))) }
    }
}

impl fmt::Display for Findings {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.violations.iter().map(Violation::to_string).collect::<Vec<_>>().join("\n"))
    }
}
