//! Explaining a harness: which edit helped, why each line is there, and what can go.

pub mod ablate;
pub mod bisect;
pub mod blame;
pub mod promote;
pub mod trim;

use crate::{
    base::Result,
    history::{Candidate, History, Maker, Tool, Version},
    record::Files,
};

/// Commits `files` on top of `parent`, under a label such as `trim2`. If a branch holds them already, as when a
/// command is run again, that is the version. No ref moves.
fn commit(
    history: &History,
    tool: Tool,
    parent: &Version,
    files: &Files,
    reasons: String,
) -> Result<Version> {
    for (label, tip) in history.branches()?.into_iter().filter(|(label, _)| Maker::of(label).is(tool)) {
        let version = history.version(&label, tip)?;
        if version.harness.files == *files
            && history.candidate(tip).is_some_and(|made| made.base == parent.commit)
        {
            return Ok(version);
        }
    }
    let (label, base) = (history.free_label(tool)?, parent.commit);
    let candidate = Candidate { label, base, origin: base, reasons, used: Vec::new() };
    history.commit_candidate(&candidate, &[base], files)
}

/// Gives a version from [`commit`] its branch, and returns the branch's name.
fn publish(history: &History, version: &Version) -> Result<String> {
    if history.tip(&version.label)?.is_none() {
        history.set_branch(&version.label, None, version.commit)?;
    }
    Ok(history.branch_name(&version.label))
}
