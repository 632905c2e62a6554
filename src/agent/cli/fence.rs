//! Outside a repository, Claude Code and OpenCode load skills and instructions from every folder above.

use std::{
    fs,
    path::{Path, PathBuf},
};

use crate::{base::Result, record::Files};

/// An empty repository for the length of a run.
pub struct Fence(Option<PathBuf>);

impl Fence {
    pub fn new(folder: &Path) -> Result<Self> {
        let git_dir = folder.join(".git");
        if git_dir.exists() {
            return Ok(Self(None));
        }
        let mut files = Files::default();
        files.put("HEAD", "ref: refs/heads/main\n");
        files.put("objects/.keep", "");
        files.put("refs/.keep", "");
        files.write(&git_dir)?;
        Ok(Self(Some(git_dir)))
    }
}

impl Drop for Fence {
    /// It stays if the agent has used it.
    fn drop(&mut self) {
        if let Some(git_dir) =
            self.0.take().filter(|it| !it.join("config").exists() && !it.join("index").exists())
        {
            let _ = fs::remove_dir_all(git_dir);
        }
    }
}
