//! What a model wrote after reading private cases. It stays in this clone, and git gets only its name.

use std::{fs, path::PathBuf, sync::LazyLock};

use regex::{Captures, Regex};

use super::History;
use crate::{
    base::{AtPath, Result, regex},
    record::Digest,
};

/// Too long for a headline, so that a commit's subject names the files instead.
const NOTICE: &str =
    "The cases are private and so the editor's words were kept only in the clone that made this";

static NAME: LazyLock<Regex> =
    LazyLock::new(|| regex(&format!(r"{NOTICE} \(id ([0-9a-f]{{10}})\)\. Run `[^`]+` there to read them\.")));

/// Stores `text`, and gives the notice that stands for it. `command` is the one of ours that prints it.
pub fn keep(history: &History, text: &str, command: &str) -> Result<String> {
    let (folder, name) = (folder(history), Digest::of([text]).short());
    fs::create_dir_all(&folder).and_then(|()| fs::write(folder.join(&name), text)).at(&folder)?;
    Ok(format!("{NOTICE} (id {name}). Run `git harness {command}` there to read them."))
}

/// `text` with what this clone has stored in place of the notices that stand for it. Not for git.
pub fn recall(history: &History, text: &str) -> String {
    let stored =
        |found: &Captures| fs::read_to_string(folder(history).join(&found[1])).unwrap_or(found[0].into());
    NAME.replace_all(text, stored).into()
}

fn folder(history: &History) -> PathBuf {
    history.repo().state_dir().join("private/reasons")
}
