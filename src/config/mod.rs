//! `.harness.toml`: read once, checked once. The comments on the fields are the reference manual.

mod amend;
mod data;
mod forge;
mod harbor;
mod harness;
mod library;
pub mod reference;
mod round;
mod runner;
mod sandbox;
mod score;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

pub use amend::with_plugins;
pub use data::*;
pub use forge::*;
pub use harbor::*;
pub use harness::*;
pub use library::*;
pub use round::*;
pub use runner::*;
pub use sandbox::*;
use schemars::JsonSchema;
pub use score::*;
use serde::{Deserialize, Serialize};

use crate::base::{AtPath, Error, Result};

pub const FILE_NAME: &str = ".harness.toml";
/// Our tracked folder, beside the config: the library and mission overrides.
pub const OWN_FOLDER: &str = ".harness";

/// The settings of one harness. Paths are relative to the file.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// The folder that holds the file.
    #[serde(skip)]
    pub root: PathBuf,
    pub harness: HarnessConfig,
    pub data: DataConfig,
    pub score: ScoreConfig,
    /// What runs the harness on a case.
    pub executor: Runner,
    /// More executors by name, for `--executor NAME`. Each takes the keys of `[executor]`.
    pub executors: BTreeMap<String, Runner>,
    /// What edits the harness. It takes the keys of `[executor]`, and by default its model or agent.
    pub editor: Runner,
    pub round: RoundConfig,
    pub adopt: AdoptConfig,
    pub budget: BudgetConfig,
    pub sandbox: SandboxConfig,
    pub library: LibraryConfig,
    pub forge: ForgeConfig,
}

impl Config {
    /// The nearest folder, from `start` upward, that holds a config.
    pub fn find_root(start: &Path) -> Result<PathBuf> {
        let root = start.ancestors().find(|folder| folder.join(FILE_NAME).is_file());
        root.map(Path::to_owned).ok_or_else(|| {
            Error::input(format!("there is no {FILE_NAME} here or in a folder above"))
                .hint("run `git harness init` to write one, or `git harness demo` to see one at work")
        })
    }

    pub fn load(root: &Path) -> Result<Self> {
        let path = root.join(FILE_NAME);
        Self::parse(&std::fs::read(&path).at(&path)?, root)
    }

    /// `[executors.NAME]`, or `[executor]` for `default`.
    pub fn executor_named(&self, name: &str) -> Result<&Runner> {
        self.executors.get(name).or((name == "default").then_some(&self.executor)).ok_or_else(|| {
            let known: String = self.executors.keys().map(|name| format!(", {name}")).collect();
            Error::input(format!("{FILE_NAME} has no [executors.{name}]"))
                .hint(format!("add it, or name one of: default{known}"))
        })
    }

    pub fn parse(bytes: &[u8], root: &Path) -> Result<Self> {
        let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
        if malformed {
            return Err(Error::input(format!("{FILE_NAME} is not UTF-8")).hint("save it as UTF-8"));
        }
        let mut config: Self = toml::from_str(&text).map_err(|error| {
            // The parser quotes the line, and a key pasted there may be of no shape that we know.
            let mut error = error.to_string();
            if error.lines().any(quotes_key) {
                error =
                    crate::base::regex(r#"string "(?:[^"\\]|\\.)*""#).replace_all(&error, "a string").into();
            }
            let lines =
                error.lines().filter(|line| !quotes_key(line)).map(|line| crate::base::text::clip(line, 600));
            Error::input(format!("{FILE_NAME}: {}", lines.collect::<Vec<_>>().join("\n")))
                .hint("correct that line; `git harness schema --markdown` lists every key")
        })?;
        config.root = root.to_owned();
        config.editor.inherit(&config.executor);
        config.harness.check()?;
        config.data.settle()?;
        config.data.check()?;
        config.score.check()?;
        config.executor.check("executor")?;
        config.editor.check("editor")?;
        for (name, executor) in &config.executors {
            executor.check(&format!("executors.{name}"))?;
        }
        config.round.check()?;
        config.adopt.check()?;
        config.budget.check()?;
        Ok(config)
    }
}

fn quotes_key(line: &str) -> bool {
    let quoted = line.split_once(" | ").unwrap_or_default().1.to_lowercase();
    ["key", "token", "secret", "password", "authorization"].iter().any(|word| quoted.contains(word))
}

/// Refuses a setting unless it is `valid`.
fn require(valid: bool, problem: impl std::fmt::Display, remedy: &str) -> Result<()> {
    if valid { Ok(()) } else { Err(Error::input(format!("{FILE_NAME}: {problem}")).hint(remedy)) }
}

/// One value, or a list of them.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(from = "OneOrMany<T>")]
pub struct List<T>(pub Vec<T>);

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected one value or a list of values, with text in quotes")]
enum OneOrMany<T> {
    Many(Vec<T>),
    One(T),
}

impl<T> From<OneOrMany<T>> for List<T> {
    fn from(value: OneOrMany<T>) -> Self {
        match value {
            OneOrMany::One(one) => Self(vec![one]),
            OneOrMany::Many(many) => Self(many),
        }
    }
}

impl<T> Default for List<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> std::ops::Deref for List<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}
