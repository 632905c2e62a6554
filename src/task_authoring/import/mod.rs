//! `tasks import`: test sets in other tools' formats, as task folders of our own.

mod benchmarks;
mod skill;

use std::{
    collections::HashMap,
    path::{Component, Path, PathBuf},
};

use serde::{Serialize, de::DeserializeOwned};
use walkdir::WalkDir;

use super::NewTask;
use crate::{
    base::{AtPath, Error, Result, text},
    cases::tasks::{self, Criteria},
    harness::Project,
};

/// A larger JSON file is data, and no trigger set.
const MAX_TRIGGER_SET_BYTES: u64 = 1 << 20;

#[derive(Default, Serialize)]
pub struct Imported {
    pub added: Vec<String>,
    /// Tasks of these names were there already, and are left as they are.
    pub kept: Vec<String>,
}

/// Reads all that is at or below `path` before it writes anything. `skill` names the skill of a trigger set.
pub fn import(project: &Project, path: &Path, skill: Option<&str>) -> Result<Imported> {
    let (root, source) = (tasks::root(project)?, path.canonicalize().at(path)?);
    let found = read(&source, root.canonicalize().ok().as_deref(), skill)?;
    if found.is_empty() {
        let hint = match tasks::find(&source, &source) {
            Ok(_) => {
                "these are task folders already, as Harbor's and WorkBuddy-Bench's are: name their folder as [data] tasks"
            }
            Err(_) => {
                "give a skill with evals/evals.json, a trigger set, or a folder of JobBench's or LAB's tasks"
            }
        };
        return Err(Error::input(format!("there is nothing to import in {}", path.display())).hint(hint));
    }
    let mut origins = HashMap::new();
    for (file, task) in &found {
        let invalid = |problem: &str| {
            Err(Error::input(format!("{}: {}: {problem}", file.display(), task.name))
                .hint("correct it, and import again"))
        };
        if task.instruction.trim().is_empty() {
            return invalid("it has no instruction");
        } else if let Some(problem) = task.metadata.judge.as_ref().and_then(Criteria::problem) {
            return invalid(problem);
        } else if let Some(other) = origins.insert(&task.name, file) {
            return invalid(&format!("{} has a task of that name too", other.display()));
        }
    }
    let mut imported = Imported::default();
    for (_, task) in found {
        if root.join(&task.name).exists() {
            imported.kept.push(task.name);
        } else {
            task.create(&root)?;
            imported.added.push(task.name);
        }
    }
    Ok(imported)
}

/// Each task, with the file that defines it.
fn read(source: &Path, own_tasks: Option<&Path>, skill: Option<&str>) -> Result<Vec<(PathBuf, NewTask)>> {
    let mut found = Vec::new();
    let mut walk = WalkDir::new(source).sort_by_file_name().into_iter();
    while let Some(entry) = walk.next().transpose().at(source)? {
        let path = entry.path();
        let is_foreign =
            || Some(path) == own_tasks || path.ends_with(".git") || path.ends_with("node_modules");
        let tasks = if path.is_dir() {
            let task = benchmarks::read(path)?;
            if task.is_some() || entry.depth() > 0 && entry.file_type().is_dir() && is_foreign() {
                walk.skip_current_dir();
            }
            Vec::from_iter(task)
        } else if path.ends_with("evals.json") {
            skill::evals(path)?
        } else if entry.depth() == 0 || is_small_json(path) && skill::is_trigger_set(path) {
            skill::triggers(path, skill)?
        } else {
            continue;
        };
        found.extend(tasks.into_iter().map(|task| (path.to_owned(), task)));
    }
    Ok(found)
}

fn is_small_json(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"))
        && path.metadata().is_ok_and(|found| found.len() <= MAX_TRIGGER_SET_BYTES)
}

fn read_json<T: DeserializeOwned>(path: &Path, format: &str) -> Result<T> {
    serde_json::from_str(&text::read(path)?).map_err(|error| {
        Error::input(format!("{} is not {format}: {error}", path.display()))
            .hint("correct that place; docs/tasks.md lists the formats")
    })
}

/// `named`, which `file` gives from `base`, if it is really there and inside `within`. A downloaded set must not
/// copy the user's other files into a task.
fn input(file: &Path, base: &Path, named: &str, within: &Path) -> Result<PathBuf> {
    let real = base.join(named.replace('\\', "/")).canonicalize().ok();
    real.filter(|real| real.starts_with(within)).ok_or_else(|| {
        Error::input(format!("{} names {named}, which is not in {}", file.display(), within.display()))
            .hint("put it there, or correct its path")
    })
}

/// The last `count` folders of `path`, as a task's name.
fn name_of(path: &Path, count: usize) -> String {
    let parts: Vec<_> = path.components().filter(|part| matches!(part, Component::Normal(_))).collect();
    let last = parts[parts.len().saturating_sub(count)..].iter();
    last.map(|part| part.as_os_str().to_string_lossy().trim_start_matches('.').to_owned())
        .collect::<Vec<_>>()
        .join("/")
}
