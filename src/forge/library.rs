//! The branch of waiting entries travels as a set: each side gains the entries that it lacks.

use super::Share;
use crate::{
    base::Result,
    git::Oid,
    history::adoption,
    library::{FOLDER, WAITING},
    record::Files,
};

impl Share<'_> {
    pub(super) fn take_entries(&self, theirs: Oid) -> Result<()> {
        let history = self.history;
        let (Some(head), ours) = (history.repo().resolve("HEAD"), history.tip(WAITING)?) else {
            return Ok(());
        };
        let mut entries = self.entries(theirs, ours.unwrap_or(head), head)?;
        if entries.is_empty() || history.repo().is_checked_out(&history.branch_ref(WAITING))? {
            return Ok(());
        }
        // The remote's branch keeps what this one has merged and then deleted.
        let deleted = history.repo().deleted_paths(FOLDER)?;
        entries.retain(|path, _| !deleted.contains(path));
        if entries.is_empty() {
            return Ok(());
        }
        history.set_branch(WAITING, ours, adoption::with_entries(history, ours.unwrap_or(head), &entries)?)
    }

    /// What the remote's branch becomes.
    pub(super) fn offer_entries(&self, ours: Oid, theirs: Option<Oid>) -> Result<Oid> {
        match theirs.filter(|&theirs| !self.history.repo().is_ancestor(theirs, ours)) {
            Some(theirs) => adoption::with_entries(
                self.history,
                theirs,
                &self.entries(ours, theirs, self.history.repo().head()?)?,
            ),
            None => Ok(ours),
        }
    }

    /// The files of the entries that `from` holds, and neither `to` nor `head`.
    fn entries(&self, from: Oid, to: Oid, head: Oid) -> Result<Files> {
        let repo = self.history.repo();
        let mut new: std::collections::BTreeSet<String> = repo.names(from, FOLDER)?.into_iter().collect();
        for id in [repo.names(to, FOLDER)?, repo.names(head, FOLDER)?].concat() {
            new.remove(&id);
        }
        let roots: Vec<String> = new.iter().map(|id| format!("{FOLDER}/{id}")).collect();
        repo.files(from, &roots.iter().map(String::as_str).collect::<Vec<_>>(), |_| true)
    }
}
