//! What git holds of the work: candidates, notes and adoptions. Git is the only record.

mod adoption;
mod archive;
mod candidate;
mod checkout;
mod label;
mod log;
mod message;
mod notes;
mod records;
mod revert;
mod summary;

use std::{cell::RefCell, collections::BTreeMap, rc::Rc};

pub use adoption::{Adoption, Landing};
pub use archive::Hold;
pub use candidate::{Candidate, Version};
pub use label::Label;
pub use log::{Arrival, Logged};
pub use message::{Message, Trailer, defused};
pub use notes::{Noted, Notes};
pub use records::*;
pub use summary::{Summary, VersionSummary};

use crate::{
    base::{Error, Result},
    config::{Config, FILE_NAME},
    git::{Oid, Repo},
    harness::Project,
};

/// Where `gc` keeps finished candidates, out of `git branch` but reachable.
pub const ARCHIVE: &str = "refs/archive/";

pub struct History<'a> {
    pub project: &'a Project,
    notes: RefCell<Option<Rc<Notes>>>,
}

impl<'a> History<'a> {
    pub fn new(project: &'a Project) -> Self {
        Self { project, notes: RefCell::default() }
    }

    pub fn repo(&self) -> &'a Repo {
        &self.project.repo
    }

    pub fn prefix(&self) -> &'a str {
        &self.project.config.harness.prefix
    }

    pub fn branch_name(&self, label: &str) -> String {
        format!("{}/{label}", self.prefix())
    }

    pub fn branch_ref(&self, label: &str) -> String {
        format!("refs/heads/{}", self.branch_name(label))
    }

    pub fn tip(&self, label: &str) -> Result<Option<Oid>> {
        self.repo().reference(&self.branch_ref(label))
    }

    /// Our local branches, by label.
    pub fn branches(&self) -> Result<BTreeMap<String, Oid>> {
        Ok(self.repo().references(&self.branch_ref(""))?.into_iter().collect())
    }

    /// The commit that a label or any git revision names. A label outlives its branch.
    pub fn resolve(&self, name: &str) -> Result<Oid> {
        let label = name.strip_prefix(&self.branch_name("")).unwrap_or(name);
        let repo = self.repo();
        let places =
            [self.branch_ref(label), format!("{ARCHIVE}{}", self.branch_name(label)), name.to_owned()];
        if let Some(commit) = places.iter().find_map(|place| repo.resolve(place)) {
            return Ok(commit);
        }
        let noted = self
            .notes()?
            .mentioning::<Measurement>(label)
            .rfind(|noted| noted.record.label.as_deref() == Some(label));
        let branch = self.branch_name(label);
        let remote = repo.resolve(&format!("refs/remotes/origin/{branch}")).or_else(|| {
            let all = repo.references("refs/remotes/").ok()?;
            Some(all.iter().find(|(name, _)| name.split_once('/').is_some_and(|(_, name)| name == branch))?.1)
        });
        // As the tables of `status` and `log` name them.
        if let Some(start) = (name == "base").then(|| self.last_run()).transpose()?.flatten() {
            return Ok(start.commit);
        }
        // After a squash merge, a fresh clone has no other commit that holds it.
        let merged = || {
            let log = self.log(repo.head().ok()?, usize::MAX).ok()?;
            let is_it = |entry: &Logged| entry.label.as_deref() == Some(label) || name == "first";
            log.into_iter().rfind(is_it).map(|entry| entry.commit)
        };
        remote
            .or(noted.map(|noted| noted.commit).filter(|&commit| repo.has_commit(commit)))
            .or_else(merged)
            .ok_or_else(|| {
                Error::input(format!("{name} is neither a candidate nor a git revision")).hint(
                    "`git harness status` lists the candidates; `git harness fetch` gets those of your team",
                )
            })
    }

    /// Fails, before anything is paid for, if candidates could not be stored.
    pub fn require_writable(&self) -> Result<()> {
        let ends = self.prefix().match_indices('/').map(|(at, _)| at).chain([self.prefix().len()]);
        for name in ends.map(|end| &self.prefix()[..end]) {
            if self.repo().reference(&format!("refs/heads/{name}"))?.is_some() {
                return Err(Error::input(format!(
                    "the branch {name} blocks our branches, {}",
                    self.branch_name("*")
                ))
                .hint("set another `prefix` under [harness] in .harness.toml, or rename that branch"));
            }
        }
        let other = self.notes()?.all::<Start>().next_back().map(|start| start.record.folder);
        let shares_prefix = |folder: &String| {
            *folder != self.repo().prefix()
                && Config::load(&self.repo().top().join(folder))
                    .is_ok_and(|other| other.harness.prefix == self.prefix())
        };
        if let Some(folder) = other.filter(shares_prefix) {
            return Err(Error::input(format!(
                "the harness of {folder}{FILE_NAME} has the branches {} already",
                self.branch_name("*")
            ))
            .hint("give this one another `prefix` under [harness]"));
        }
        self.repo().require_identity()
    }

    /// Fails, before anything is paid for, if this branch cannot take a new version.
    pub fn head(&self) -> Result<Version> {
        let repo = self.repo();
        self.require_writable()?;
        if repo.is_midway() {
            return Err(Error::input("git is in the middle of a merge, a rebase or the like")
                .hint("finish or abort it, as `git status` says, then run the same command again"));
        }
        if let Some(branch) = repo.branch().filter(|branch| branch.starts_with(&self.branch_name(""))) {
            return Err(Error::input(format!("{branch} is checked out, and it is a candidate"))
                .hint("commit your edits, switch back to your own branch, and run the command there"));
        }
        let head = self.version("base", repo.head()?)?;
        if head.harness.files.is_empty() {
            return Err(Error::input("none of the files under [harness] is committed")
                .hint("check their paths in .harness.toml, then `git add` and `git commit` them"));
        }
        Ok(head)
    }

    /// The number of the next round: past all that notes, branches and adoptions know of.
    pub fn next_round(&self) -> Result<u32> {
        let started = self.notes()?.all::<Start>().map(|start| start.record.last_round()).max();
        let branches =
            self.branches()?.into_keys().filter_map(|name| Label::parse(&name)).map(|label| label.round);
        // Without notes, as in a fresh clone, adoptions are the only trace of earlier rounds.
        let adopted = || {
            let adoption =
                self.repo().first_parents(self.repo().head().ok()?).find_map(|commit| self.adoption(&commit));
            adoption?.round
        };
        Ok(started.or_else(adopted).into_iter().chain(branches).max().unwrap_or(0) + 1)
    }

    /// A label such as `trim3` that no branch has yet, for a candidate made outside a round.
    pub fn free_label(&self, stem: &str) -> Result<String> {
        let archived = self.repo().references(&format!("{ARCHIVE}{}", self.branch_name("")))?;
        let names = self.branches()?.into_iter().chain(archived).map(|(name, _)| name);
        let last = names.filter_map(|name| name.strip_prefix(stem)?.parse::<u32>().ok()).max();
        Ok(format!("{stem}{}", last.unwrap_or(0).saturating_add(1)))
    }
}
