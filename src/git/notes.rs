//! Our notes: sets of lines, added by compare-and-swap so that writers at the same moment lose nothing.

use std::{collections::BTreeMap, time::Duration};

use backon::{BlockingRetryable, ExponentialBuilder};
use git2::{FileMode, Tree, build::TreeUpdateBuilder};

use super::{
    Oid, Repo,
    trees::{is_tree, name},
};
use crate::base::{Error, Result};

pub const NOTES_REF: &str = "refs/notes/harness";
/// Another writer may have moved the ref, or may hold its lock.
const RETRIES: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(2))
    .with_max_delay(Duration::from_millis(50))
    .with_max_times(60)
    .with_jitter();

impl Repo {
    /// The notes under the notes commit `tip` that differ from those under `since`, by the commit that they
    /// annotate. A note that was removed is empty.
    pub fn notes(&self, since: Option<Oid>, tip: Oid) -> Result<BTreeMap<Oid, String>> {
        let tree = |commit: Oid| self.inner.find_commit(commit.0)?.tree();
        let diff =
            self.inner.diff_tree_to_tree(since.map(tree).transpose()?.as_ref(), Some(&tree(tip)?), None)?;
        let mut notes = BTreeMap::<Oid, String>::new();
        for file in diff.deltas().map(|delta| delta.new_file()) {
            let hex = String::from_utf8_lossy(file.path_bytes().unwrap_or_default()).replace('/', "");
            let Ok(commit) = Oid::try_from(hex) else { continue };
            let note = notes.entry(commit).or_default();
            if file.exists() {
                note.push_str(&String::from_utf8_lossy(&self.blob(file.id())?));
            }
        }
        Ok(notes)
    }

    /// Adds the lines that the commits' notes lack. `merged` is another notes commit that they came from.
    pub fn add_notes(&self, additions: &BTreeMap<Oid, String>, merged: Option<Oid>) -> Result<()> {
        let add = || {
            let tip = self.reference(NOTES_REF)?;
            match self.notes_commit(tip, additions, merged)? {
                Some(next) if !self.swap_ref(NOTES_REF, tip, Some(next))? => {
                    Err(Error::stopped(format!("{NOTES_REF} keeps changing"))
                        .hint("run the same command again"))
                }
                _ => Ok(()),
            }
        };
        add.retry(RETRIES).call()
    }

    fn notes_commit(
        &self,
        tip: Option<Oid>,
        additions: &BTreeMap<Oid, String>,
        merged: Option<Oid>,
    ) -> Result<Option<Oid>> {
        let before = self.inner.find_tree(self.write_tree(tip, &[])?.0)?;
        let mut update = TreeUpdateBuilder::new();
        for (commit, addition) in additions {
            let hex = commit.to_string();
            // Git chooses how deep to fan out; a note stays where it is.
            let (path, mut note) = match self.find_note(&before, &hex)? {
                Some((path, blob)) => (path, String::from_utf8_lossy(&self.blob(blob)?).into_owned()),
                None => (format!("{}/{}", &hex[..2], &hex[2..]), String::new()),
            };
            for line in addition.lines() {
                if !note.lines().any(|known| known == line) {
                    note = note.lines().chain([line]).flat_map(|line| [line, "\n"]).collect();
                }
            }
            update.upsert(path, self.inner.blob(note.as_bytes())?, FileMode::Blob)?;
        }
        let tree = self.inner.find_tree(update.create_updated(&self.inner, &before)?)?;
        if tree.id() == before.id() && merged.is_none() {
            return Ok(None);
        }
        let parents = tip.iter().chain(&merged).map(|id| self.inner.find_commit(id.0));
        let parents = parents.collect::<Result<Vec<_>, _>>()?;
        let anonymous = |_| git2::Signature::now("git-harness", "git-harness@localhost");
        let who = self.inner.committer_from_env().or_else(anonymous)?;
        let message = "Notes added by 'git harness'\n";
        Ok(Some(Oid(self.inner.commit(
            None,
            &who,
            &who,
            message,
            &tree,
            &parents.iter().collect::<Vec<_>>(),
        )?)))
    }

    /// The path and blob of the note whose name ends in `rest`.
    fn find_note(&self, tree: &Tree, rest: &str) -> Result<Option<(String, git2::Oid)>> {
        if let Some(note) = tree.get_name(rest) {
            return Ok(Some((name(&note), note.id())));
        }
        let Some(folder) = rest.get(..2).and_then(|two| tree.get_name(two)).filter(is_tree) else {
            return Ok(None);
        };
        let inside = self.find_note(&self.inner.find_tree(folder.id())?, &rest[2..])?;
        Ok(inside.map(|(path, blob)| (format!("{}/{path}", name(&folder)), blob)))
    }
}
