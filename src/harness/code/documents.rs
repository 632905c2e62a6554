//! Which documents and data a command's code refers to. The others, such as a README, are no change to it.

use std::{collections::BTreeSet, fs};

use super::{
    settings,
    tree::{DEPENDENCIES, Tree},
};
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

/// Ignored, and never data.
const LITTER: &[&str] = &[".log", ".pyc", ".swp", "~", ".DS_Store"];

/// The ignored paths that the code, the harness, the command, a `.env` or a variable refers to.
pub fn named_data(tree: &Tree, harness: &Files, command: &[String], home: &str) -> Vec<String> {
    let (dotenvs, others): (Vec<&str>, Vec<&str>) =
        tree.ignored.iter().map(String::as_str).partition(|name| settings::is_dotenv(name));
    let is_data = |name: &&str| {
        !ends(name, LITTER) && !ends(name, DEPENDENCIES) && !tree.top.join(name).join("pyvenv.cfg").exists()
    };
    let data = BTreeSet::from_iter(others.into_iter().filter(is_data));
    if data.is_empty() {
        return Vec::new();
    }
    let code = tree.copied.filtered(|name| !ends(name, PACKAGING) && !is_prose(name));
    let dotenvs = dotenvs.iter().flat_map(|name| fs::read_to_string(tree.top.join(name)));
    let variables = settings::variables(code.values().filter_map(|file| file.as_str())).into_values();
    let settings = Vec::from_iter(dotenvs.chain(variables));
    let prompts = harness.values().filter_map(|file| file.as_str());
    let given = Vec::from_iter(prompts.chain(command.iter().chain(&settings).map(String::as_str)));
    let others = unnamed(&code, data.clone(), &given, home);
    data.into_iter().filter(|name| !others.contains(*name)).map(String::from).collect()
}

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
