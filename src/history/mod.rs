//! What git holds of the work: candidates, notes and adoptions. Git is the only record.

pub mod adoption;
pub mod archive;
mod candidate;
pub mod checkout;
mod label;
pub mod lock;
mod message;
mod notes;
pub mod private;
mod records;
pub mod revert;
pub mod runs;
pub mod summary;
pub mod timeline;

use std::{cell::RefCell, collections::BTreeMap, rc::Rc};

pub use adoption::{Adoption, Landing};
pub use archive::Hold;
pub use candidate::{Candidate, Version};
pub use label::{Label, Maker, Tool};
pub use message::{Message, Trailer, defused, headline};
pub use notes::{Noted, Notes};
pub use records::*;
pub use runs::RunState;
pub use summary::{Summary, VersionSummary};
pub use timeline::{Arrival, Logged};

use crate::{
    base::{Error, Result, folders},
    config::{Config, FILE_NAME},
    git::{Oid, Repo},
    harness::Project,
};

/// Where `gc` keeps finished candidates, out of `git branch` but reachable.
pub const ARCHIVE: &str = "refs/archive/";

/// Our branches and notes in one repository. The modules beside this one read and extend them.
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
        let noted =
            self.notes()?.select::<Measurement>(|header| header.label.as_deref() == Some(label)).next_back();
        let branch = self.branch_name(label);
        let remote = repo.resolve(&format!("refs/remotes/origin/{branch}")).or_else(|| {
            let all = repo.references("refs/remotes/").ok()?;
            Some(all.iter().find(|(name, _)| name.split_once('/').is_some_and(|(_, name)| name == branch))?.1)
        });
        // As the tables of `status` and `log` name them.
        if let Some(run) = (name == "base").then(|| runs::last(self)).transpose()?.flatten() {
            return Ok(run.base);
        }
        // After a squash merge, a fresh clone has no other commit that holds it.
        let merged = || {
            let log = timeline::log(self, repo.head().ok()?, usize::MAX).ok()?;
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
        for name in folders(self.prefix()).chain([self.prefix()]) {
            if self.repo().reference(&format!("refs/heads/{name}"))?.is_some() {
                return Err(Error::input(format!(
                    "the branch {name} blocks our branches, {}",
                    self.branch_name("*")
                ))
                .hint("set another `prefix` under [harness] in .harness.toml, or rename that branch"));
            }
        }
        let other = self.notes()?.all::<RunStart>().next_back().map(|start| start.record.folder);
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

    /// A label such as `trim3` that no branch has yet.
    pub fn free_label(&self, tool: Tool) -> Result<String> {
        let archived = self.repo().references(&format!("{ARCHIVE}{}", self.branch_name("")))?;
        let number = |(name, _): (String, Oid)| match Maker::of(&name) {
            Maker::Tool(own, number) if own == tool => Some(number),
            _ => None,
        };
        let last = self.branches()?.into_iter().chain(archived).filter_map(number).max();
        Ok(format!("{tool}{}", last.unwrap_or(0).saturating_add(1)))
    }
}
