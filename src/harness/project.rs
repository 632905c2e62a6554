//! A config in its repository.

use std::path::Path;

use super::{Harness, Layout};
use crate::{
    base::{Error, Result},
    config::{Config, FILE_NAME},
    git::{Oid, Repo},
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

    pub fn harness_at(&self, commit: Oid) -> Result<Harness> {
        Ok(Harness::new(self.repo.files(commit, &self.layout.roots(), |path| self.layout.contains(path))?))
    }

    /// The harness as it is on disk, uncommitted changes included.
    pub fn working_harness(&self) -> Result<Harness> {
        Ok(Harness::new(self.repo.working_files(&self.layout.roots(), |path| self.layout.contains(path))?))
    }

    /// Whether case text may be written into commits, lessons and pull requests.
    pub fn shares_text(&self) -> bool {
        self.config.data.share_text || self.config.data.sources().all(|path| self.repo.is_tracked(path))
    }
}
