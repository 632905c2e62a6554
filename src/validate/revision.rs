//! The check of a commit: a candidate by all rules, anything else by a person's.

use super::{Author, Findings, Validator};
use crate::{base::Result, cases::Cases, harness::Project, history::History, record::Files};

/// The rules and their commands come from the config that the commit was built on, where that is committed.
pub async fn check_revision(project: &Project, name: &str) -> Result<Findings> {
    let (history, repo) = (History::new(project), &project.repo);
    let (tip, head) = (history.resolve(name)?, repo.head()?);
    let (author, base) = match history.candidate(tip).filter(|candidate| repo.has_commit(candidate.base)) {
        Some(candidate) => {
            (Author::of_candidate(&candidate.label, true), Some(history.edited_from(tip, candidate.base)))
        }
        None if repo.is_ancestor(tip, head) => (Author::Person, repo.commit(tip)?.parents.first().copied()),
        None => (Author::Person, repo.merge_base(tip, head)),
    };
    let as_of_base = base.and_then(|base| project.as_of(base).ok());
    let project = as_of_base.as_ref().unwrap_or(project);
    let has_data = project.config.data.sources().next().is_some();
    let cases = has_data.then(|| Cases::load(project)).transpose()?;
    let validator = Validator::new(project, cases.as_ref())?;
    let (before, after) = match base {
        Some(base) => validator.sides(base, tip)?,
        None => (Files::default(), project.harness_at(tip)?.files),
    };
    validator.check_all(author, &before, &after).await
}
