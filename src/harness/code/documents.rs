//! Documents that no code refers to, such as a README or a saved report. They are no change to a command's code.

use std::collections::BTreeSet;

use super::tree::Tree;
use crate::{harness::strays::unnamed, record::Files};

#[rustfmt::skip]
const DOCUMENTS: &[&str] = &[
    ".md", ".txt", ".json", ".jsonl", ".csv", ".tsv", ".html", ".pdf", ".docx", ".xlsx", ".png", ".svg", ".ipynb",
    ".out", ".err", ".diff", ".patch", ".bak", ".orig", ".swp", "~", ".DS_Store",
];

const PROSE: &[&str] = &[".md", ".mdx", ".rst", ".adoc"];
const ABOUT_THE_REPO: &[&str] = &["README", "CHANGELOG", "CONTRIBUTING", "LICENSE", "NOTICE", "AUTHORS"];

/// Runtimes and agents read these without being told to.
#[rustfmt::skip]
const SETTINGS: &[&str] = &[
    "package.json", "package-lock.json", "tsconfig.json", "deno.json", "requirements.txt",
    "AGENTS.md", "CLAUDE.md", "GEMINI.md",
];

/// These name a README, but not for the program to read.
const PACKAGING: &[&str] =
    &["pyproject.toml", "setup.py", "setup.cfg", "MANIFEST.in", "package.json", "Cargo.toml", "ignore"];

/// Takes the untracked documents that nothing refers to out of `tree`, and gives the tracked prose that nothing
/// refers to. That stays, since a build may need it. `home` is the config's folder.
pub fn unread(tree: &mut Tree, harness: &Files, command: &[String], home: &str) -> BTreeSet<String> {
    let prompts = harness.values().filter_map(|file| file.as_str());
    let given = Vec::from_iter(prompts.chain(command.iter().map(String::as_str)));
    let strays = tree.untracked.iter().filter(|name| ends(name, DOCUMENTS) && !ends(name, SETTINGS));
    for name in unnamed(&tree.copied, strays.map(String::as_str).collect(), &given, home) {
        tree.leave_out(name);
    }
    let prose = tree.files().map(String::as_str).filter(|name| is_prose(name)).collect();
    unnamed(&tree.copied.filtered(|name| !ends(name, PACKAGING)), prose, &given, home)
}

fn ends(name: &str, endings: &[&str]) -> bool {
    endings.iter().any(|ending| name.ends_with(ending))
}

fn is_prose(path: &str) -> bool {
    let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
    let is_in_docs = folder.is_empty() || folder.split('/').any(|part| part == "docs" || part == "doc");
    path.starts_with(".github/")
        || ABOUT_THE_REPO.contains(&name.split('.').next().unwrap_or(name))
        || is_in_docs && ends(name, PROSE) && !ends(name, SETTINGS)
}
