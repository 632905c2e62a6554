//! A task made of a past fix, and the proof that its tests tell the fix from its absence.

use std::{fs, path::Path};

use serde::Serialize;

use super::{Metadata, NewTask};
use crate::{
    base::{Error, Result, text},
    cases::tasks::{self, Fix, INSTRUCTION, Start, Task},
    executor::workspace::{Workspace, clear},
    git::{Oid, Repo},
    harness::Project,
    process::Scratch,
    record::{Files, Ran},
    services::Services,
};

#[derive(Serialize)]
pub struct Added {
    pub task: String,
    pub folder: String,
    pub commit: Oid,
    /// The test files that the commit made or changed.
    pub tests: Vec<String>,
    /// Its other files, whose change is left to the agent.
    pub to_change: Vec<String>,
}

/// A fix, with what its commit changed.
pub(super) struct PastFix {
    pub fix: Fix,
    changed: Vec<String>,
    pub tests: Vec<String>,
    pub to_change: Vec<String>,
}

impl PastFix {
    /// With no `fix.tests`, they are looked for in the usual places and in the test command.
    pub fn new(project: &Project, mut fix: Fix) -> Result<Self> {
        let Project { repo, layout, .. } = project;
        let mut changed = repo.changed_paths(fix.parent(repo)?, fix.commit)?;
        changed.retain(|path| !layout.is_reserved(path) && !layout.contains(path));
        let inline = fix.with_inline_tests(repo, &changed)?;
        if fix.tests.is_empty() {
            let words = shlex::split(&fix.test).unwrap_or_default();
            // As in `pytest check.py::test_sum`.
            let files: Vec<_> =
                words.iter().flat_map(|word| word.trim_start_matches("./").split("::").next()).collect();
            fix.tests = Fix::USUAL_TESTS.map(String::from).into();
            let usual = fix.test_paths()?;
            for path in changed.iter().filter(|path| !inline.contains(path) && !usual.matches(path)) {
                if files.contains(&path.as_str()) || fix.changes_test_script(repo, path)? {
                    fix.tests.push(globset::escape(path));
                }
            }
        }
        let paths = fix.test_paths()?;
        let (mut tests, to_change): (Vec<_>, Vec<_>) =
            changed.iter().cloned().partition(|path| paths.matches(path));
        tests.extend(inline.into_iter().filter(|path| !paths.matches(path)));
        Ok(Self { fix, changed, tests, to_change })
    }

    pub fn task(&self, name: String, message: &str) -> NewTask {
        let metadata = Metadata { fix: Some(self.fix.clone()), ..Metadata::default() };
        NewTask { name, instruction: instruction(message), metadata, inputs: Vec::new() }
    }

    /// Why the tests do not tell the fix from its absence, if they do not. The verifier runs just as in a probe: on
    /// the workspace untouched, then with the commit's changes made. If it `discards`, a set-up that makes no task is not kept
    /// for another try: it can take hundreds of megabytes.
    pub async fn objection(&self, services: &Services, name: &str, discards: bool) -> Result<Option<Error>> {
        let (draft, harness) = (Scratch::new("task")?, services.project.working_harness()?);
        self.task(name.into(), "").fill(draft.path())?;
        let case = Task::read(draft.path(), name)?.into_case()?;
        for (fixed, when) in [(false, "before"), (true, "after")] {
            let workspace = Workspace::prepare(services, &case, &harness).await?;
            if fixed {
                apply(&services.project.repo, &self.fix, &self.changed, workspace.path())?;
            }
            let prepared = workspace.prepared_folder();
            let Some(verdict) = workspace.verify(None).await? else { continue };
            let (problem, remedy) = match verdict.reward {
                Ran::Done(reward) if (reward == 1.0) == fixed => continue,
                Ran::Done(_) if !fixed => ("the tests already pass".into(), TOO_EASY),
                Ran::Done(_) => ("the tests still fail".into(), NEEDS),
                Ran::Unavailable(why) => (why, NEEDS),
            };
            if discards {
                prepared.iter().try_for_each(|folder| clear(folder))?;
            }
            let message = format!("{when} commit {}, {problem}\n{}", self.fix.commit.short(), verdict.output);
            return Ok(Some(Error::input(message.trim_end()).hint(remedy)));
        }
        Ok(None)
    }
}

/// Writes the task's folder, once its tests are seen to fail before the commit and to pass after it.
pub async fn add(services: &Services, fix: Fix, domain: Option<&str>) -> Result<Added> {
    let (past, root) = (PastFix::new(&services.project, fix)?, tasks::root(&services.project)?);
    let commit = services.project.repo.commit(past.fix.commit)?;
    let mut name = tasks::name_from(commit.subject());
    let is_this_fix = |name: &str| {
        Task::read(&root.join(name), name)
            .is_ok_and(|task| matches!(task.workspace, Start::Before(known) if known.commit == commit.id))
    };
    if root.join(&name).exists() && !is_this_fix(&name) {
        name = format!("{name}-{}", commit.id.short());
    }
    services.progress.note(&format!("running the tests before and after {}", commit.id.short()));
    past.objection(services, &name, false).await?.map_or(Ok(()), Err)?;

    let (folder, mut task) = (root.join(&name), past.task(name, &commit.message));
    // Adding a commit again changes its commands, and keeps an instruction that was reworded.
    task.instruction = text::read(&folder.join(INSTRUCTION)).unwrap_or(task.instruction);
    task.metadata.domain = domain.map(Into::into);
    task.fill(&folder)?;
    let PastFix { tests, to_change, .. } = past;
    Ok(Added { task: task.name, folder: folder.display().to_string(), commit: commit.id, tests, to_change })
}

/// The commit's message, without a last paragraph of trailers.
fn instruction(message: &str) -> String {
    let is_trailer =
        |line: &str| line.split_once(": ").is_some_and(|(key, _)| key.contains('-') && !key.contains(' '));
    let body = match message.trim().rsplit_once("\n\n") {
        Some((body, last)) if last.lines().all(is_trailer) => body,
        _ => message.trim(),
    };
    format!("Make this change:\n\n{body}\n")
}

const TOO_EASY: &str = "give a --test that the commit makes pass; if the fix itself was taken for a test, name the test \
                        files with --tests. Tests in the same file as the fix can be hidden only in Rust";
const NEEDS: &str = "the tests run in the sandbox, on tracked files only: install what they need into that folder \
                     with --setup, or allow its path with `read` under [sandbox]";

fn apply(repo: &Repo, fix: &Fix, changed: &[String], workspace: &Path) -> Result<()> {
    let mut written = Files::default();
    for path in changed {
        match repo.file_at(fix.commit, path)? {
            Some(file) => drop(written.insert(path.clone(), file)),
            // It may be one of an agent's own files, which no workspace holds.
            None => drop(fs::remove_file(workspace.join(path))),
        }
    }
    written.write(workspace)
}
