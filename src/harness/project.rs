//! A config in its repository.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use super::{
    Harness, Layout,
    embedded::{self, Host},
    hosts,
    prompt::Prompt,
};
use crate::{
    base::{Error, Result},
    config::{Config, FILE_NAME},
    git::{Oid, Repo},
    record::{File, Files},
};

pub struct Project {
    pub config: Config,
    pub layout: Layout,
    pub repo: Repo,
}

impl Project {
    /// The project around `folder`, with the working tree's config.
    pub fn find(folder: &Path) -> Result<Self> {
        Self::new(Config::load(&Config::find_root(folder)?)?)
    }

    pub fn new(config: Config) -> Result<Self> {
        Ok(Self { layout: Layout::new(&config)?, repo: Repo::open(&config.root)?, config })
    }

    /// The same folder under the config that `commit` holds, for judging what was built on it.
    pub fn as_of(&self, commit: Oid) -> Result<Self> {
        let file = self.repo.file_at(commit, FILE_NAME)?.ok_or_else(|| {
            Error::input(format!("commit {} has no {FILE_NAME}", commit.short()))
                .hint("commit the config there first")
        })?;
        Self::new(Config::parse(&file.bytes, &self.config.root)?)
    }

    /// A string that the commit does not have yet is left out, as a file would be.
    pub fn harness_at(&self, commit: Oid) -> Result<Harness> {
        let mut files = self.stored_files(commit)?;
        self.layout.hosts.unpack_stored(&mut files, &self.repo.state_dir().join("strings"));
        let read = |paths: &[&str]| self.repo.files(commit, paths, |path| paths.contains(&path));
        self.layout.with_imports(files, read).map(Harness::new)
    }

    /// The harness as it is on disk, uncommitted changes included.
    pub fn working_harness(&self) -> Result<Harness> {
        let mut files = self.repo.working_files(&self.layout.roots(), |path| self.layout.draws_on(path))?;
        self.layout.hosts.unpack(&mut files).into_iter().next().map_or(Ok(()), Err)?;
        let read = |paths: &[&str]| self.repo.working_files(paths, |path| paths.contains(&path));
        self.layout.with_imports(files, read).map(Harness::new)
    }

    /// The files of the harness that are not as HEAD, whose harness is `committed`, has them.
    pub fn uncommitted(&self, committed: &Harness) -> Result<Vec<String>> {
        let imported = self.layout.imported(&committed.files);
        let mut paths = self.repo.uncommitted(&[self.layout.roots(), imported.clone()].concat())?;
        if paths.iter().any(|path| self.layout.hosts.contains(path)) {
            let working = self.working_harness()?;
            let changed = committed.files.changes(&working.files).into_iter().map(|change| change.path);
            paths.extend(changed.filter(|path| self.layout.hosts.holds(path)).map(String::from));
        }
        paths.retain(|path| self.layout.contains(path) || imported.contains(&path.as_str()));
        Ok(paths)
    }

    /// One file of a commit, or one string inside a file.
    pub fn file_at(&self, commit: Oid, path: &str) -> Result<Option<File>> {
        match embedded::split(path).filter(|_| self.layout.hosts.holds(path)) {
            Some(_) => Ok(self.harness_at(commit)?.files.remove(path)),
            None => self.repo.file_at(commit, path),
        }
    }

    /// The tree of `parent` with `files` in the place of its harness. Other paths among them are written too.
    pub fn write_tree(&self, parent: Oid, files: &Files) -> Result<Oid> {
        let before = self.stored_files(parent)?;
        let mut after = before.filtered(|path| self.layout.hosts.contains(path));
        let imported = self.layout.imported(files);
        after.extend(files.filtered(|path| self.layout.contains(path) || !imported.contains(&path)));
        self.layout.hosts.pack(&mut after)?;
        self.repo.write_tree(Some(parent), &before.changes(&after))
    }

    fn stored_files(&self, commit: Oid) -> Result<Files> {
        self.repo.files(commit, &self.layout.roots(), |path| self.layout.draws_on(path))
    }

    /// What the program itself fills into each of a commit's strings.
    pub fn placeholders_at(&self, commit: Oid) -> Result<BTreeMap<String, BTreeSet<String>>> {
        let files = self.stored_files(commit)?;
        let host = |path: &str| Some((path.into(), hosts::parse(path, files.get(path)).ok()?));
        let strings = self.layout.hosts.strings(&self.layout.hosts.paths().filter_map(host).collect());
        Ok(strings.into_iter().map(|(path, (_, text))| (path, text.placeholders)).collect())
    }

    /// The hosts as they are on disk. Like the rest of the user's code, they are the same for every version.
    pub fn working_hosts(&self) -> Result<BTreeMap<String, Host>> {
        let host = |path: &str| hosts::parse(path, File::read(&self.config.root.join(path)).ok().as_ref());
        self.layout.hosts.paths().map(|path| Ok((path.into(), host(path)?))).collect()
    }

    /// The prompt's text, with each of its variables spelt `{{ name }}`. A prompt file that only the user's own
    /// program can read is taken as it is.
    pub fn prompt_text(&self, files: &Files) -> String {
        Prompt::new(self, files).map_or_else(|_| self.layout.always_on(files), |prompt| prompt.text())
    }

    /// Whether case text may be written into commits, lessons and pull requests.
    pub fn shares_text(&self) -> bool {
        let has_untracked_task = |tasks: &String| {
            let instructions = format!(":(glob){}/**/instruction.md", tasks.trim_end_matches('/'));
            !self.repo.run(&["ls-files", "--others", "--", &instructions]).is_ok_and(|found| found.is_empty())
        };
        self.config.data.share_text
            || self.repo.publishes(&Vec::from_iter(self.config.data.sources()))
                && !self.config.data.tasks.as_ref().is_some_and(has_untracked_task)
    }
}
