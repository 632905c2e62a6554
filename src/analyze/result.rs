//! An analysis, as it is saved and as it is read.

use std::{fmt::Write, path::Path};

use serde::{Deserialize, Serialize};

use super::safe_line;
use crate::{
    base::{AtPath, Error, Result, text},
    record::{FORMAT, Role},
};

const CAUSES_RENDERED: usize = 20;
const EXAMPLES_RENDERED: usize = 3;
const STEPS_PER_EXAMPLE: usize = 8;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Analysis {
    pub format: u32,
    pub traces: usize,
    pub failed: usize,
    pub passed: usize,
    /// What could not be read as a trace, or must not be.
    pub skipped: usize,
    pub skipped_examples: Vec<String>,
    /// None when no model was asked.
    pub analyst: Option<String>,
    /// The traces whose analyst gave no answer that could be read.
    pub unread: usize,
    /// Most failures first. A trace can have several.
    pub causes: Vec<Cause>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Cause {
    pub name: String,
    /// Traces, counted by us.
    pub count: usize,
    /// Those of them that passed all the same.
    pub passed: usize,
    /// Seen by a fixed rule rather than by an analyst.
    pub mechanical: bool,
    pub why: String,
    /// The editor whose ground it is.
    pub owner: Option<Role>,
    /// Where a fix might go.
    pub component: Option<String>,
    pub examples: Vec<Example>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Example {
    pub trace: String,
    /// The steps that show the cause, from 1.
    pub steps: Vec<usize>,
    /// The start of the first of them.
    pub excerpt: Option<String>,
}

impl Example {
    /// `excerpts` has a line for each step of the trace.
    pub(super) fn new(trace: &str, mut steps: Vec<usize>, excerpts: &[String]) -> Self {
        steps.retain(|step| (1..=excerpts.len()).contains(step));
        steps.sort_unstable();
        steps.dedup();
        steps.truncate(STEPS_PER_EXAMPLE);
        let excerpt = steps.first().map(|step| excerpts[step - 1].clone()).filter(|line| !line.is_empty());
        Self { trace: safe_line(trace, 200), steps, excerpt }
    }
}

impl Analysis {
    pub fn load(path: &Path) -> Result<Self> {
        let bytes = std::fs::read(path).at(path)?;
        let analysis: Self = serde_json::from_str(&encoding_rs::UTF_8.decode(&bytes).0).map_err(|error| {
            Error::input(format!("{} is not an analysis: {error}", path.display()))
                .hint("give the file that `git harness analyze` names")
        })?;
        if analysis.format > FORMAT {
            return Err(
                Error::input(format!("{} is of a newer format", path.display())).hint("upgrade git-harness")
            );
        }
        Ok(analysis)
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        path.parent().map_or(Ok(()), std::fs::create_dir_all).at(path)?;
        std::fs::write(path, serde_json::to_string_pretty(self).expect("our types have string keys")).at(path)
    }

    pub(super) fn rank(&mut self) {
        self.causes.sort_by_key(|cause| (std::cmp::Reverse(cause.count - cause.passed), cause.mechanical));
    }

    /// For a person or an editor.
    pub fn render(&self) -> String {
        let unknown = self.traces.saturating_sub(self.failed + self.passed);
        let mut out = format!(
            "{}: {} failed, {} passed, {unknown} of unknown outcome.\n",
            text::count(self.traces, "trace"),
            self.failed,
            self.passed
        );
        if self.unread > 0 {
            let _ = writeln!(out, "No readable answer came from the analysts of {} of them.", self.unread);
        }
        if self.causes.is_empty() {
            out += "No cause was found.\n";
        }
        for (cause, rank) in self.causes.iter().take(CAUSES_RENDERED).zip(1..) {
            let _ = write!(out, "\n{rank}. {}", cause.render());
        }
        if let Some(more) = self.causes.len().checked_sub(CAUSES_RENDERED).filter(|more| *more > 0) {
            let _ = writeln!(out, "\nAnd {}.", text::count(more, "smaller cause"));
        }
        out
    }
}

impl Cause {
    fn render(&self) -> String {
        let remarks = [
            Some(text::count(self.count, "trace")),
            (self.passed > 0).then(|| format!("{} of them passed", self.passed)),
            self.owner.map(|owner| owner.name().to_uppercase()),
            self.component.as_ref().map(|component| format!("try {component}")),
            (!self.mechanical).then(|| "model-labelled".into()),
        ];
        let mut out =
            format!("{} ({})\n", self.name, remarks.into_iter().flatten().collect::<Vec<_>>().join(", "));
        if !self.why.is_empty() {
            let _ = writeln!(out, "   {}", self.why);
        }
        for Example { trace, steps, excerpt } in self.examples.iter().take(EXAMPLES_RENDERED) {
            let steps: Vec<String> = steps.iter().map(usize::to_string).collect();
            let place = if steps.is_empty() { String::new() } else { format!(", step {}", steps.join(", ")) };
            let excerpt = excerpt.as_ref().map(|excerpt| format!(": {excerpt}")).unwrap_or_default();
            let _ = writeln!(out, "   - {trace}{place}{excerpt}");
        }
        out
    }
}
