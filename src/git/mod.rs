//! The only user of git. libgit2 reads and writes objects; the user's own `git` does all that touches the
//! working tree, the index, refs, signing or the network.

mod export;
mod fast_forward;
mod hook;
mod ignore;
mod listing;
mod notes;
mod program;
mod remote;
mod staged;
mod trees;
mod worktree;

use std::{
    fmt,
    path::{Path, PathBuf},
};

pub use export::{export, start_history};
pub use hook::Hook;
pub use ignore::{ignore, is_tracked};
pub use listing::Listing;
pub use notes::NOTES_REF;
pub use program::git;
pub use remote::Remote;
use serde::{Deserialize, Serialize};
pub use staged::Staged;
pub use worktree::Worktree;

use crate::base::{AtPath, Error, Result};

/// An object id of either hash function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Oid(git2::Oid);

impl Oid {
    pub fn short(self) -> String {
        self.to_string()[..7].to_owned()
    }
}

impl fmt::Display for Oid {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl From<Oid> for String {
    fn from(id: Oid) -> Self {
        id.to_string()
    }
}

impl TryFrom<String> for Oid {
    type Error = Error;

    fn try_from(hex: String) -> Result<Self> {
        let format = if hex.len() > 40 { git2::ObjectFormat::Sha256 } else { git2::ObjectFormat::Sha1 };
        Ok(Self(git2::Oid::from_str_ext(&hex, format)?))
    }
}

impl From<git2::Error> for Error {
    fn from(error: git2::Error) -> Self {
        let message = format!("git: {}", error.message());
        match (error.code(), error.class()) {
            (git2::ErrorCode::Owner, _) => Self::input(message)
                .hint("if you trust this repository, run `git config --global --add safe.directory PATH`"),
            (_, git2::ErrorClass::Os) => {
                Self::stopped(message).hint("check the disk, then run the same command again")
            }
            _ => Self::input(message).hint("`git fsck` shows whether the repository is whole"),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Commit {
    pub id: Oid,
    pub parents: Vec<Oid>,
    pub message: String,
    pub author: String,
    pub time: jiff::Timestamp,
}

impl Commit {
    pub fn subject(&self) -> &str {
        self.message.lines().next().unwrap_or_default()
    }
}

/// A repository as seen from one folder of its working tree. Paths in and out are relative to that folder;
/// those beyond it start with `../`.
pub struct Repo {
    inner: git2::Repository,
    top: PathBuf,
    /// The folder's path from the top, ending in `/` unless it is the top.
    prefix: String,
}

impl Repo {
    pub fn open(folder: &Path) -> Result<Self> {
        let outside = || {
            Error::input(format!("{} is not in a git working tree", folder.display()))
                .hint("run `git init` and commit the harness")
        };
        let inner = found(git2::Repository::discover(folder))?.ok_or_else(outside)?;
        let top = inner.workdir().ok_or_else(outside)?;
        let top = top.canonicalize().at(top)?;
        let folder = folder.canonicalize().at(folder)?;
        let parts = folder.strip_prefix(&top).map_err(|_| outside())?.iter();
        let prefix = parts.map(|part| format!("{}/", part.to_string_lossy())).collect();
        Ok(Self { inner, top, prefix })
    }

    pub fn top(&self) -> &Path {
        &self.top
    }

    pub fn folder(&self) -> PathBuf {
        self.top.join(&self.prefix)
    }

    /// The folder's path from the top: empty, or ending in `/`.
    pub fn prefix(&self) -> &str {
        &self.prefix
    }

    /// The git directory that all linked worktrees share.
    pub fn common_dir(&self) -> &Path {
        self.inner.commondir()
    }

    /// Where our untracked state lives. All of it can be deleted.
    pub fn state_dir(&self) -> PathBuf {
        self.common_dir().join("harness")
    }

    pub fn head(&self) -> Result<Oid> {
        self.resolve("HEAD")
            .ok_or_else(|| Error::input("this branch has no commits yet").hint("commit the harness first"))
    }

    /// The checked-out branch's short name, unless HEAD is detached.
    pub fn branch(&self) -> Option<String> {
        let head = self.inner.find_reference("HEAD").ok()?;
        Some(head.symbolic_target().ok()??.strip_prefix("refs/heads/")?.to_owned())
    }

    /// The commit that a revision names.
    pub fn resolve(&self, revision: &str) -> Option<Oid> {
        Some(Oid(self.inner.revparse_single(revision).ok()?.peel_to_commit().ok()?.id()))
    }

    /// The target of a ref, by its full name.
    pub fn reference(&self, name: &str) -> Result<Option<Oid>> {
        match self.inner.refname_to_id(name) {
            // A revision such as `HEAD~` can be no ref's name.
            Err(error) if error.code() == git2::ErrorCode::InvalidSpec => Ok(None),
            result => Ok(found(result)?.map(Oid)),
        }
    }

    /// The refs whose full name starts with `prefix`, by the rest of their name.
    pub fn references(&self, prefix: &str) -> Result<Vec<(String, Oid)>> {
        let mut references = Vec::new();
        for reference in self.inner.references_glob(&format!("{prefix}*"))? {
            let reference = reference?;
            let name = reference.name().ok().and_then(|name| name.strip_prefix(prefix));
            references.extend(name.zip(reference.target()).map(|(name, id)| (name.to_owned(), Oid(id))));
        }
        Ok(references)
    }

    /// Whether a merge, rebase, cherry-pick, revert or bisection is under way.
    pub fn is_midway(&self) -> bool {
        self.inner.state() != git2::RepositoryState::Clean
    }

    pub fn is_shallow(&self) -> bool {
        self.inner.is_shallow()
    }

    pub fn has_commit(&self, id: Oid) -> bool {
        self.inner.find_commit(id.0).is_ok()
    }

    pub fn commit(&self, id: Oid) -> Result<Commit> {
        let commit = self.inner.find_commit(id.0)?;
        Ok(Commit {
            id,
            parents: commit.parent_ids().map(Oid).collect(),
            message: String::from_utf8_lossy(commit.message_bytes()).into_owned(),
            author: String::from_utf8_lossy(commit.author().name_bytes()).into_owned(),
            time: jiff::Timestamp::from_second(commit.time().seconds()).unwrap_or_default(),
        })
    }

    /// `tip` and its first parents, as far back as this clone has them.
    pub fn first_parents(&self, tip: Oid) -> impl Iterator<Item = Commit> {
        std::iter::successors(self.commit(tip).ok(), |commit| self.commit(*commit.parents.first()?).ok())
    }

    pub fn merge_base(&self, a: Oid, b: Oid) -> Option<Oid> {
        self.inner.merge_base(a.0, b.0).ok().map(Oid)
    }

    /// A commit counts as its own ancestor.
    pub fn is_ancestor(&self, ancestor: Oid, of: Oid) -> bool {
        self.merge_base(ancestor, of) == Some(ancestor)
    }
}

fn found<T>(result: Result<T, git2::Error>) -> Result<Option<T>> {
    match result {
        Err(error) if error.code() == git2::ErrorCode::NotFound => Ok(None),
        other => Ok(Some(other?)),
    }
}
