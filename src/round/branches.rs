//! Where a search keeps its candidates, and what came of asking each editor.

use super::Context;
use crate::{
    base::{Result, text},
    git::Oid,
    history::{Label, Maker, Proposal, ProposalStatus, Record, Version},
    record::Digest,
};

pub struct Branches<'a> {
    context: &'a Context<'a>,
    /// What stands before each label.
    folder: String,
    /// The run, and the commit that holds its notes. A fold or a private task has neither: it leaves no branch or
    /// note, and is resumed from the cache alone.
    kept: Option<(Digest, Oid)>,
}

impl<'a> Branches<'a> {
    pub fn of_run(context: &'a Context<'a>, run: Digest, base: Oid, folder: Option<&str>) -> Self {
        let folder = folder.map(|folder| format!("{folder}/")).unwrap_or_default();
        Self { context, folder, kept: Some((run, base)) }
    }

    pub fn of_fold(context: &'a Context<'a>, number: usize) -> Self {
        Self::unkept(context, &format!("fold{number}"))
    }

    pub fn unkept(context: &'a Context<'a>, folder: &str) -> Self {
        Self { context, folder: format!("{folder}/"), kept: None }
    }

    pub fn folder(&self) -> &str {
        &self.folder
    }

    /// A label as the name of its branch, after the prefix.
    pub fn name(&self, label: Label) -> String {
        format!("{}{label}", self.folder)
    }

    pub fn tip(&self, label: Label) -> Result<Option<Oid>> {
        self.kept.map_or(Ok(None), |_| self.context.history.tip(&self.name(label)))
    }

    /// All of them, oldest first.
    pub fn proposals(&self) -> Result<Vec<Proposal>> {
        let Some((run, _)) = self.kept else { return Ok(Vec::new()) };
        Ok(self.context.history.notes()?.of_run(run).map(|noted| noted.record).collect())
    }

    pub fn was_asked(&self, label: Label) -> Result<bool> {
        Ok(self.proposals()?.iter().any(|proposal| proposal.label == self.name(label)))
    }

    /// Whether it has a branch, or has had its turn.
    pub fn is_taken(&self, label: Label) -> Result<bool> {
        Ok(self.tip(label)?.is_some() || self.was_asked(label)?)
    }

    /// Moves the version's branch to it from `old`, and records it as made.
    pub fn publish(&self, version: Version, old: Option<Oid>) -> Result<Option<Version>> {
        if self.kept.is_some() && old != Some(version.commit) {
            self.context.history.set_branch(&version.label, old, version.commit)?;
        }
        self.record(&version.label, ProposalStatus::Made, Some(version.commit), None)?;
        Ok(Some(version))
    }

    pub fn decline<T>(&self, label: Label, status: ProposalStatus, reason: &str) -> Result<Option<T>> {
        let (name, reason) = (self.name(label), self.context.validator.scrub(reason));
        self.context.bench.services.progress.status(&name, &format!("no candidate: {reason}"));
        let reason = text::line(&reason, 600);
        let reason = if status == ProposalStatus::Unchanged {
            reason
        } else {
            self.context.for_git(&reason, "status")?
        };
        self.record(&name, status, None, Some(reason)).map(|()| None)
    }

    pub fn note<T: Record>(&self, commit: Oid, record: impl FnOnce() -> Option<T>) -> Result<()> {
        self.kept.and_then(|_| record()).map_or(Ok(()), |record| self.context.history.note(commit, &record))
    }

    fn record(
        &self,
        name: &str,
        status: ProposalStatus,
        commit: Option<Oid>,
        reason: Option<String>,
    ) -> Result<()> {
        let Some((run, base)) = self.kept else { return Ok(()) };
        let proposal = Proposal { run, label: name.into(), status, commit, reason };
        // A note is written whole each time, and thousands of tasks may share one base.
        let holder = commit.filter(|_| Maker::of(name) == Maker::Solve).unwrap_or(base);
        match self.proposals()?.iter().rfind(|old| old.label == name) {
            Some(latest) if *latest == proposal => Ok(()),
            _ => self.context.history.note(holder, &proposal),
        }
    }
}
