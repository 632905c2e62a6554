//! The folder that an agent works in: a fresh copy of the task's files, and afterwards what became of them.

mod collect;
mod copy;
mod prepared;

use std::path::{Path, PathBuf};

pub use collect::{Snapshot, keep};
pub use copy::{clear, copy};
use prepared::Prepared;

use super::verifier::{self, Verdict};
use crate::{
    base::{AtPath, Error, Result, blocking, secrets},
    cases::{
        Case,
        tasks::{Fix, Placed, Start, Task, Tests},
    },
    harness::{Harness, Layout, without_evals},
    process::Scratch,
    record::{Digest, File, Files, Ran, Trajectory, Work},
    services::Services,
};

/// A task from a commit keeps that commit's own version of an imported file such as `package.json`.
pub fn harness_files(layout: &Layout, case: &Case, harness: &Harness) -> Files {
    let is_from_commit = case.task().is_some_and(|task| !matches!(task.workspace, Start::Files(_)));
    without_evals(&harness.files).filtered(|path| !(is_from_commit && layout.is_project_file(path)))
}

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
        let mut origins = Vec::new();
        let prepared = match task.map(|task| (task, &task.container.needed_for, &task.workspace)) {
            None => None,
            Some((task, Some(why), _)) => {
                return Err(Error::input(format!("task {} needs its container: {why}", task.name))
                    .hint("run it through Harbor, with [executor.harbor]; see docs/agents.md"));
            }
            Some((_, None, Start::Files(placed))) => {
                origins.clone_from(placed);
                None
            }
            Some((task, None, Start::Before(fix))) => {
                let start = fix.checkout(&services.project.repo)?;
                Some(Prepared::get(services, &task.name, &start, Some(fix)).await?)
            }
            Some((task, None, Start::At(start))) => {
                Some(Prepared::get(services, &task.name, start, None).await?)
            }
        };
        origins.extend(prepared.iter().map(|prepared| Placed { from: prepared.files(), to: PathBuf::new() }));
        let scratch = Scratch::new("workspace")?;
        for Placed { from, to } in origins.clone() {
            let to = scratch.path().join(to);
            blocking(move || copy(&from, &to, |_| true)).await?;
        }
        if let Some(prepared) = &prepared {
            prepared.relocate(scratch.path())?;
            harness_files(&services.project.layout, case, harness).write(scratch.path())?;
        }
        let folder = scratch.path().to_owned();
        let settled = blocking(move || Ok(Snapshot::of(&folder))).await?;
        Ok(Self { services, task, scratch, origins, prepared, settled })
    }

    pub fn path(&self) -> &Path {
        self.scratch.path()
    }

    /// Where the set-up that it was copied from is kept.
    pub fn prepared_folder(&self) -> Option<PathBuf> {
        self.prepared.as_ref().and_then(|prepared| Some(prepared.files().parent()?.to_owned()))
    }

    /// Whether a file at `path` would overwrite one of the task's own. An old commit's harness is not the task's.
    pub fn holds_input(&self, path: &str) -> bool {
        let found = |path: &Path| self.path().join(path).symlink_metadata();
        let mut above = Path::new(path).ancestors().skip(1);
        self.prepared.is_none()
            && (found(path.as_ref()).is_ok() || above.any(|path| found(path).is_ok_and(|it| !it.is_dir())))
    }

    /// What exists now is no part of the deliverable.
    pub fn settle(&mut self) {
        self.settled = Snapshot::of(self.path());
    }

    /// Keeps the deliverable in the cache under `key`, then runs the hidden verifier.
    pub async fn finish(self, key: Digest, trajectory: Option<&Trajectory>) -> Result<Ran<Work>> {
        let (state, folder) = (self.services.project.repo.state_dir(), self.path().to_owned());
        let (before, origins, steps) = (self.settled.clone(), self.origins.clone(), trajectory.cloned());
        let work = blocking(move || keep(&state, key, &folder, &before, &origins, steps.as_ref())).await?;
        Ok(match self.verify(trajectory).await? {
            None => Ran::Done(work),
            Some(Verdict { reward: Ran::Done(reward), output }) => {
                if reward < 1.0 && !output.trim().is_empty() {
                    let path = work.verifier_output_path();
                    std::fs::write(&path, secrets::redact(&output).as_bytes()).at(&path)?;
                }
                Ran::Done(Work { reward: Some(reward), ..work })
            }
            Some(Verdict { reward: Ran::Unavailable(why), .. }) => Ran::Unavailable(why),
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
    pub async fn verify(self, trajectory: Option<&Trajectory>) -> Result<Option<Verdict>> {
        let Some((task, hidden)) = self.task.and_then(|task| Some((task, task.verifier.as_ref()?))) else {
            return Ok(None);
        };
        if let (Tests::Of(fix), Some(prepared)) = (&hidden.tests, &self.prepared) {
            if let Some(path) = self.swap_tests(fix)? {
                let output = format!("{path} is gone, so the tests in it cannot run");
                return Ok(Some(Verdict { reward: Ran::Done(0.0), output }));
            }
            copy(&prepared.tests(), self.path(), |_| true)?;
        }
        verifier::run(&self.services.project, task, hidden, self.path(), trajectory).await.map(Some)
    }

    /// Only the commit's tests judge: not those that it dropped, nor those that the agent wrote. Gives the name of
    /// any file that should take the commit's unit tests and was deleted.
    fn swap_tests(&self, fix: &Fix) -> Result<Option<String>> {
        let repo = &self.services.project.repo;
        let mut changed = repo.changed_paths(fix.parent(repo)?, fix.commit)?;
        changed.sort();
        let (tests, now) = (fix.test_paths()?, Snapshot::of(self.path()));
        for path in now.paths() {
            let name = path.to_string_lossy().into_owned();
            let in_commit = changed.binary_search(&name).is_ok();
            if tests.matches(&name) {
                if in_commit || !self.settled.contains(path) {
                    std::fs::remove_file(self.path().join(path)).at(path)?;
                }
            } else if name.ends_with(".rs")
                && (in_commit || now.differs(&self.settled, path))
                && let Ok(file) = File::read(&self.path().join(path))
                && let Some(source) = file.as_str()
            {
                let swapped = file.with(fix.swap_inline_tests(repo, &name, source)?);
                Files::from_iter([(name, swapped)]).write(self.path())?;
            }
        }
        changed.retain(|name| {
            self.settled.contains(name.as_ref()) && !now.contains(name.as_ref()) && !tests.matches(name)
        });
        Ok(fix.with_inline_tests(repo, &changed)?.pop())
    }
}
