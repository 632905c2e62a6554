//! What a model wrote after reading private cases. It stays in this clone, and git gets only its name.

use std::{fs, path::PathBuf, sync::LazyLock};

use regex::{Captures, Regex};

use super::History;
use crate::{
    base::{AtPath, Result, regex},
    record::Digest,
};

/// Too long for a headline, so that a commit's subject names the files instead.
const NOTICE: &str = "The cases are private so what the editor wrote stays in the clone that made this as";

static NAME: LazyLock<Regex> = LazyLock::new(|| regex(&format!(r"{NOTICE} ([0-9a-f]{{10}})\.")));

/// Stores `text`, and gives the sentence that stands for it.
pub fn keep(history: &History, text: &str) -> Result<String> {
    let (folder, name) = (folder(history), Digest::of([text]).short());
    fs::create_dir_all(&folder).and_then(|()| fs::write(folder.join(&name), text)).at(&folder)?;
    Ok(format!("{NOTICE} {name}."))
}

/// `text` with what this clone has stored in place of the sentences that stand for it. Not for git.
pub fn recall(history: &History, text: &str) -> String {
    let stored =
        |found: &Captures| fs::read_to_string(folder(history).join(&found[1])).unwrap_or(found[0].into());
    NAME.replace_all(text, stored).into()
}

fn folder(history: &History) -> PathBuf {
    history.repo().state_dir().join("private/reasons")
}
