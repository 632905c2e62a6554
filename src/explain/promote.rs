//! A candidate from a component that several solved tasks adopted.

use crate::{
    base::{Error, Result},
    harness::merge::merge,
    history::{History, Tool},
    library::Promotion,
    record::Role,
    validate::{Author, Validator},
};

/// Returns the candidate's branch. A task's harness may hold that task's answers, so every rule applies.
pub async fn promote(
    history: &History<'_>,
    validator: &Validator<'_>,
    promotion: &Promotion,
) -> Result<String> {
    history.require_writable()?;
    let head = history.version("base", history.repo().head()?)?;
    let Promotion { path, tasks, entry, before, after } = promotion;
    let merged = merge(before, &head.harness.files, after, ["HEAD", entry]);
    if !merged.conflicts.is_empty() {
        return Err(Error::input(format!("{path} has changed in the same places since {entry}"))
            .hint(format!("`git harness library show {entry} {path}` prints that copy; merge it by hand")));
    }
    validator
        .check_all(Author::Insider(Role::Undivided), &head.harness.files, &merged.files)
        .await?
        .require(path)?;
    let reasons =
        format!("Promote {path}\n\n{} tasks adopted it. This is the copy of entry {entry}.", tasks.len());
    super::publish(history, &super::commit(history, Tool::Promote, &head, &merged.files, reasons)?)
}
