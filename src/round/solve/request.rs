//! From the words after `solve` to tasks.

use std::path::{Path, PathBuf};

use crate::{
    base::{AtPath, Error, Result, text},
    cases::tasks::{self, Placed, Start, Task},
    harness::Project,
};

/// Each word is a folder of one or more tasks, a name under `[data] tasks`, or a sentence that goes with `files`.
/// Paths are relative to `here`.
pub fn tasks(project: &Project, here: &Path, words: &[String], files: &[PathBuf]) -> Result<Vec<Task>> {
    let root = tasks::root(project).ok().and_then(|root| root.canonicalize().ok());
    let mut found = Vec::new();
    for word in words {
        let mut places =
            [Some(here.join(word)), root.as_ref().map(|root| root.join(word))].into_iter().flatten();
        match places.find(|place| !word.is_empty() && place.is_dir()) {
            Some(folder) if files.is_empty() => {
                let folder = folder.canonicalize().at(&folder)?;
                // Under [data] tasks, a task has the same name and domain however it is reached.
                let top = root.as_deref().filter(|root| folder.starts_with(root)).unwrap_or(&folder);
                found.extend(tasks::find(top, &folder)?);
            }
            Some(_) => {
                return Err(Error::input(format!("--files goes with a sentence, and {word} is a folder"))
                    .hint("put a task folder's inputs in its workspace/"));
            }
            None if is_sentence(word, &here.join(word), root.as_deref()) => {
                let placed =
                    files.iter().map(|file| place(project, &here.join(file))).collect::<Result<_>>()?;
                found.push(Task::new(
                    tasks::name_from(word),
                    word.trim().into(),
                    Start::Files(distinct(placed)?),
                ));
            }
            None => {
                return Err(Error::input(format!("there is no task folder {word:?}"))
                    .hint("name a task's folder, or give the task as a sentence in quotes"));
            }
        }
    }
    Ok(found)
}

/// Not a file's name or a mistyped path, which may hold spaces or Chinese too.
fn is_sentence(word: &str, path: &Path, root: Option<&Path>) -> bool {
    let folder = path.parent().and_then(|folder| folder.canonicalize().ok()).filter(|_| word.contains('/'));
    let is_path = path.exists() || folder.zip(root).is_some_and(|(folder, root)| folder.starts_with(root));
    !is_path && word.trim().contains(|c: char| c.is_whitespace() || text::is_cjk(c))
}

fn place(project: &Project, path: &Path) -> Result<Placed> {
    let from = path.canonicalize().at(path)?;
    if project.config.root.canonicalize().is_ok_and(|root| root.starts_with(&from)) {
        return Err(Error::input(format!(
            "--files {} holds the whole project, with its history and data",
            from.display()
        ))
        .hint("name the files and folders that the task needs"));
    }
    Ok(Placed { to: path.file_name().or(from.file_name()).unwrap_or_default().into(), from })
}

fn distinct(mut placed: Vec<Placed>) -> Result<Vec<Placed>> {
    placed.sort_by(|a, b| a.to.cmp(&b.to));
    placed.dedup();
    match placed.windows(2).find(|pair| pair[0].to == pair[1].to) {
        Some(pair) => Err(Error::input(format!("two of --files are called {}", pair[0].to.display()))
            .hint("name the folders that hold them instead")),
        None => Ok(placed),
    }
}
