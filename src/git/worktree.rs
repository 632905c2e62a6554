//! A commit, checked out beside the user's work for as long as it is needed.

use std::{
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use super::{
    Oid, Repo,
    export::quiet_git,
    git,
    program::{paths, succeeded},
};
use crate::base::{AtPath, Result};

/// How ours are told from the user's.
const NAME: &str = "git-harness-base";

/// A linked worktree, removed on drop.
pub struct Worktree {
    /// The top of the user's working tree.
    home: PathBuf,
    pub top: PathBuf,
}

impl Worktree {
    /// Checks `commit` out inside `folder`. The user's untracked files, such as their data, are linked in.
    pub fn new(repo: &Repo, commit: Oid, folder: &Path) -> Result<Self> {
        // A killed process leaves its entry behind.
        for left in repo.worktrees()?.iter().filter(|path| path.ends_with(NAME) && !path.exists()) {
            remove(repo.top(), left);
        }
        let worktree = Self { home: repo.top().into(), top: folder.join(NAME) };
        let args =
            ["worktree", "add", "--quiet", "--detach", &worktree.top.to_string_lossy(), &commit.to_string()];
        succeeded(
            &args,
            quiet_git(repo.top(), &["core.sparseCheckout=false"]).args(args).output().at("git")?,
        )?;
        let untracked = git(repo.top(), &["ls-files", "-z", "--others", "--directory"])?;
        for name in paths(&untracked) {
            let name = name.trim_end_matches('/');
            let link = worktree.top.join(name);
            // Compiled code may be that of another commit.
            if link.symlink_metadata().is_err() && !link.ends_with("__pycache__") {
                let folder = link.parent().unwrap_or(&worktree.top);
                fs::create_dir_all(folder).and_then(|()| symlink(repo.top().join(name), &link)).at(&link)?;
            }
        }
        Ok(worktree)
    }
}

impl Drop for Worktree {
    fn drop(&mut self) {
        remove(&self.home, &self.top);
    }
}

fn remove(home: &Path, worktree: &Path) {
    let _ = git(home, &["worktree", "remove", "--force", "--force", &worktree.to_string_lossy()]);
}
