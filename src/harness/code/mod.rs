//! The repo as a user's command sees it: the working tree, without the data, and with any version of the harness.

mod documents;
mod export;
mod search;
mod settings;
mod tree;
mod watch;

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

pub use export::Export;
use tree::{LARGE_FILE, Tree};

use super::{Component, Project, hosts::Hosts};
use crate::{
    base::{Result, Stamp, blocking},
    process::{self, Sandbox},
    record::{Digest, Files},
};

/// One command and all that it runs on but the harness.
pub struct Code {
    /// Changes with the command, its code and its settings; never with the harness, the data or a README.
    pub digest: Digest,
    tree: Arc<Tree>,
    /// The files that hold strings of the harness, by their paths from the config.
    hosts: (Hosts, Files),
    argv: Vec<String>,
    /// The config's folder, from the top.
    prefix: String,
    worktrees: Vec<PathBuf>,
    sandbox: Sandbox,
    /// The command is an agent, or may run what an editor wrote.
    always_confined: bool,
}

impl Code {
    /// For a command that must not see the data or the scorer. It may see the schema, to send it to its model.
    pub fn read(project: &Project, command: &[String]) -> Result<Self> {
        let config = &project.config;
        let is_shared = |path: &str| {
            config.score.schemas().any(|schema| schema == path) || command.iter().any(|word| word == path)
        };
        let scorer = config.score.sources(&config.root).filter(|path| !is_shared(path));
        Self::without(project, command, &Vec::from_iter(scorer.chain(config.data.sources())))
    }

    /// Covers what a scorer may read or import. The data counts only if the code names it, so that a new row does
    /// not have the others scored again.
    pub fn digest_of_scorer(project: &Project, command: &[String]) -> Result<Digest> {
        let data = Vec::from_iter(project.config.data.sources());
        let code = Self::without(project, command, &data)?;
        let named =
            data.iter().filter(|path| command.iter().any(|word| word == *path) || code.tree.names(path));
        Ok(named.fold(code.digest, |all, path| all.with(content(&project.config.root.join(path)).bytes())))
    }

    fn without(project: &Project, command: &[String], hidden: &[&str]) -> Result<Self> {
        let Project { config, layout, repo } = project;
        let argv = process::resolve(command, &repo.folder());
        let mut tree = Tree::read(project, command, hidden)?;
        let harness = project.working_harness()?.files;
        let copy_of =
            |path: &str| Some((path.to_owned(), tree.copied.get(&repo.path_from_top(path))?.clone()));
        let hosts: Files = layout.hosts.paths().filter_map(copy_of).collect();
        let mut unread = documents::unread(&mut tree, &harness, command, repo.prefix());
        unread.extend(hosts.keys().map(|path| repo.path_from_top(path)));
        let surroundings = hosts.iter().map(|(path, file)| layout.hosts.surroundings(path, file).bytes);
        let is_covered = |name: &Path| {
            let name = name.to_string_lossy();
            tree.copied.contains_key(&*name) || layout.contains(&repo.relative(&name))
        };
        let elsewhere = argv.iter().map(Path::new).filter(|path| {
            path.is_absolute() && path.is_file() && !path.strip_prefix(repo.top()).is_ok_and(is_covered)
        });
        let digest = Digest::of_json(&(
            command,
            surroundings.fold(tree.digest(&unread), Digest::with),
            Vec::from_iter(elsewhere.map(content)),
            settings::digest(&tree, command, &config.sandbox.env),
        ));
        let holds_programs = [Component::Scripts, Component::Plugins, Component::Skills]
            .iter()
            .any(|&component| !layout.paths(component).patterns.is_empty());
        Ok(Self {
            digest,
            tree: Arc::new(tree),
            hosts: (layout.hosts.clone(), hosts),
            argv,
            prefix: repo.prefix().into(),
            worktrees: repo.worktrees()?,
            sandbox: Sandbox::new(config, repo),
            always_confined: holds_programs || config.data.tasks.is_some(),
        })
    }

    /// The ignored files and folders that the command may read, such as a search index.
    pub fn ignored_data(&self, project: &Project) -> Result<Vec<PathBuf>> {
        let harness = project.working_harness()?.files;
        let is_ignored =
            |name: &String| self.tree.ignored.iter().any(|ignored| Path::new(name).starts_with(ignored));
        let granted = project.config.sandbox.read.iter().map(|path| project.repo.path_from_top(path));
        let mut names = Vec::from_iter(granted.filter(is_ignored));
        if !self.confines(&harness) {
            names.extend(documents::named_data(&self.tree, &harness, &self.argv, &self.prefix));
        }
        Ok(names.iter().map(|name| self.tree.top.join(name)).collect())
    }

    /// The files that `is_answer` picks by their path from the top, and those that repeat much of one of the lists
    /// of `texts`. A file that the command names is never among them.
    pub async fn answers(
        &self,
        is_answer: impl Fn(&str) -> bool,
        texts: Vec<Vec<String>>,
    ) -> Result<BTreeSet<String>> {
        let tree = self.tree.clone();
        let mut found = blocking(move || search::repeating(&tree, &texts)).await?;
        found.extend(self.tree.files().filter(|name| is_answer(name)).cloned());
        found.retain(|name| !self.argv.iter().any(|word| Path::new(word) == self.tree.top.join(name)));
        Ok(found)
    }
}

/// A large file is known by its stamp.
fn content(path: &Path) -> Digest {
    match Stamp::of(path) {
        Some(stamp) if stamp.bytes > LARGE_FILE => Digest::of_json(&stamp),
        _ => Digest::of(fs::read(path)),
    }
}
