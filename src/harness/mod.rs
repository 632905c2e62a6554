//! A harness: its components, its digest, and how two of them differ or merge.

mod code;
pub mod diff;
pub mod embedded;
pub mod functions;
mod hosts;
pub mod imports;
mod layout;
pub mod merge;
mod project;
pub mod prompt;
pub mod sections;
mod strays;

pub use code::{Code, Export};
pub use layout::{Component, Layout, Paths, SETTINGS};
pub use project::Project;

use crate::record::{Digest, Files};

/// One version of the harness. Paths are relative to the config's folder.
#[derive(Clone, Debug)]
pub struct Harness {
    pub files: Files,
    pub digest: Digest,
}

/// All but each skill's `evals/` folder. That holds its cases and their answers, so no editor or agent sees it.
pub fn without_evals(files: &Files) -> Files {
    let is_skill = |folder: &str| files.contains_key(&format!("{folder}SKILL.md"));
    let is_folder = |folder: &&str| folder.is_empty() || folder.ends_with('/');
    files.filtered(|path| {
        !path.match_indices("evals/").map(|(at, _)| &path[..at]).filter(is_folder).any(is_skill)
    })
}

impl Harness {
    pub fn new(files: Files) -> Self {
        Self { digest: files.digest(), files }
    }
}
