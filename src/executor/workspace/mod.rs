//! The folder that an agent works in: a fresh copy of the task's files, and afterwards what became of them.

mod collect;
mod copy;
mod prepared;

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

pub use collect::{Snapshot, keep};
pub use copy::{blocking, clear, copy};
use prepared::Prepared;

use super::verifier::{self, Verdict};
use crate::{
    base::{AtPath, Error, Result},
    cases::{
        Case,
        tasks::{Fix, Placed, Start, Task, Tests},
    },
    harness::Harness,
    process::Scratch,
    record::{Digest, Ran, Trajectory, Work},
    services::Services,
};

/// Removed when dropped.
pub struct Workspace<'a> {
    services: &'a Services,
    task: Option<&'a Task>,
    scratch: Scratch,
    /// Where its files were copied from.
    origins: Vec<Placed>,
    prepared: Option<Prepared>,
    settled: Snapshot,
}

impl<'a> Workspace<'a> {
    /// A row gets an empty folder. A task from a commit gets `harness` in place of the one it had then.
    pub async fn prepare(services: &'a Services, case: &'a Case, harness: &Harness) -> Result<Self> {
        let task = case.task();
        let (origins, prepared) = match task.map(|task| (task, &task.container.needed_for, &task.workspace)) {
            None => (Vec::new(), None),
            Some((task, Some(why), _)) => {
                return Err(Error::input(format!("task {} needs its container: {why}", task.name))
                    .hint("run it through Harbor, with [executor.harbor]; see docs/harbor.md"));
            }
            Some((_, None, Start::Files(placed))) => (placed.clone(), None),
            Some((task, None, Start::Before(fix))) => {
                let prepared = Prepared::get(services, &task.name, fix).await?;
                (vec![Placed { from: prepared.files(), to: PathBuf::new() }], Some(prepared))
            }
        };
        let scratch = Scratch::new("workspace")?;
        for Placed { from, to } in origins.clone() {
            let to = scratch.path().join(to);
            blocking(move || copy(&from, &to, |_| true)).await?;
        }
        if let Some(prepared) = &prepared {
            prepared.relocate(scratch.path())?;
            harness.files.write(scratch.path())?;
        }
        let settled = Snapshot::of(scratch.path());
        Ok(Self { services, task, scratch, origins, prepared, settled })
    }

    pub fn path(&self) -> &Path {
        self.scratch.path()
    }

    /// What exists now is no part of the deliverable.
    pub fn settle(&mut self) {
        self.settled = Snapshot::of(self.path());
    }

    /// Keeps the deliverable in the cache under `key`, then runs the hidden verifier.
    pub async fn finish(self, key: Digest, trajectory: Option<&Trajectory>) -> Result<Ran<Work>> {
        let work =
            keep(&self.services.project.repo, key, self.path(), &self.settled, &self.origins, trajectory)?;
        Ok(match self.verify().await?.map(|verdict| verdict.reward) {
            None => Ran::Done(work),
            Some(Ran::Done(reward)) => Ran::Done(Work { reward: Some(reward), ..work }),
            Some(Ran::Unavailable(why)) => Ran::Unavailable(why),
        })
    }

    /// Makes again the changes that an agent made in another workspace.
    pub fn restore(&self, work: &Work) -> Result<()> {
        for path in work.removed.iter().filter(|path| self.settled.contains(Path::new(path))) {
            std::fs::remove_file(self.path().join(path)).at(path)?;
        }
        copy(&work.files_folder(), self.path(), |_| true)
    }

    /// Runs the task's verifier, if it has one. The workspace is spent, since it may now hold the tests.
    pub async fn verify(self) -> Result<Option<Verdict>> {
        let Some((task, hidden)) = self.task.and_then(|task| Some((task, task.verifier.as_ref()?))) else {
            return Ok(None);
        };
        if let (Tests::Of(fix), Some(prepared)) = (&hidden.tests, &self.prepared) {
            self.remove_other_tests(fix)?;
            copy(&prepared.tests(), self.path(), |_| true)?;
        }
        verifier::run(&self.services.project, task, hidden, self.path()).await.map(Some)
    }

    /// Only the commit's tests judge: not those that it dropped, nor those that the agent wrote.
    fn remove_other_tests(&self, fix: &Fix) -> Result<()> {
        let repo = &self.services.project.repo;
        let changed: BTreeSet<String> =
            repo.changed_paths(fix.parent(repo)?, fix.commit)?.into_iter().collect();
        let (tests, now) = (fix.test_paths()?, Snapshot::of(self.path()));
        for path in now.paths() {
            let name = path.to_string_lossy();
            if tests.matches(&name) && (!self.settled.contains(path) || changed.contains(&*name)) {
                std::fs::remove_file(self.path().join(path)).at(path)?;
            }
        }
        Ok(())
    }
}
