//! An editor's instructions.

use serde::Serialize;

use super::search::Search;
use crate::{
    base::{Result, text},
    editor,
    history::Label,
    record::{File, Files, Role},
};

/// From this size on, always-on text is taken for mature: someone has worked on it, and others rely on its wording.
const MATURE_CHARS: usize = 4000;

/// What the edits are for.
#[derive(Serialize)]
pub struct Goal {
    /// No scores are shown; contrasts are in behaviour.
    pub blind: bool,
    /// The objective is tokens, time or money.
    pub cost: bool,
    pub scoring: String,
}

/// What a mission's template can use.
#[derive(Serialize)]
struct Values<'a> {
    role: Role,
    /// Which of several parallel editors this is, from 0.
    sibling: u32,
    /// Which step of the search this is, from 1.
    step: u32,
    #[serde(flatten)]
    goal: Goal,
    /// The cases are rows with labels.
    labelled: bool,
    mature: bool,
    /// How many characters a mature harness may still grow by in this run.
    modest: usize,
    rules: String,
    files: Vec<String>,
    size: usize,
    room: usize,
    brief: String,
    evidence: &'a str,
}

pub fn render(search: &Search, label: Label, files: &Files, evidence: &str) -> Result<String> {
    let (context, project) = (search.context, search.context.bench.project());
    let template = match label.role {
        Role::Compose => include_str!("../../templates/missions/compose.md"),
        Role::Reflect => include_str!("../../templates/missions/reflect.md"),
        _ => include_str!("../../templates/missions/propose.md"),
    };
    let brief = project.config.harness.brief.as_ref().map(|path| project.config.root.join(path));
    let brief = brief.map(|path| text::read(&path)).transpose()?.unwrap_or_default();
    let describe = |(path, file): (&String, &File)| {
        let component = project.layout.component(path).map_or("other", |component| component.name());
        format!("{path} ({component}, {})", text::count(file.text().chars().count(), "character"))
    };
    let [size, first_size] = [files, &search.base.harness.files].map(|files| project.layout.size(files));
    let values = Values {
        role: label.role,
        sibling: label.letter.map_or(0, |letter| letter as u32 - 'a' as u32),
        step: label.round - search.first_round + 1,
        goal: search.feedback.goal(),
        labelled: context.bench.cases.all.iter().any(|case| !case.expected.is_empty()),
        mature: first_size >= MATURE_CHARS,
        modest: (first_size + (first_size / 7).max(MATURE_CHARS / 4)).saturating_sub(size),
        rules: context.validator.rules(search.feedback.author(label.role), files),
        files: files.iter().map(describe).collect(),
        size,
        room: context.validator.max_chars(files).saturating_sub(size),
        brief: brief.trim().into(),
        evidence,
    };
    editor::mission(project, label.role.name(), template, values)
}
