//! A commit's files as a plain folder, and a plain folder as a repository with no history.

use std::{path::Path, process::Command};

use super::{Oid, program::succeeded};
use crate::base::{AtPath, Result};

/// Checks out into `target`, under their paths from the repo's top, the files that `commit` holds below `folder`.
/// The user's git does it, so LFS and line ends are right, with an index of its own.
pub fn export(folder: &Path, commit: Oid, target: &Path) -> Result<()> {
    let index = target.with_extension("index");
    let (commit, prefix) = (commit.to_string(), format!("--prefix={}/", target.display()));
    for args in [&["read-tree", &commit][..], &["checkout-index", "--all", &prefix]] {
        let settings = ["core.splitIndex=false", "core.sparseCheckout=false", "index.sparse=false"];
        succeeded(
            args,
            quiet_git(folder, &settings).env("GIT_INDEX_FILE", &index).args(args).output().at("git")?,
        )?;
    }
    std::fs::remove_file(&index).at(&index)
}

/// Makes `folder` a repository whose only commit holds its files.
pub fn start_history(folder: &Path) -> Result<()> {
    let settings = [
        "user.name=git-harness",
        "user.email=git-harness@localhost",
        "commit.gpgsign=false",
        "maintenance.auto=false",
        // One pack, which is quick to copy, instead of a file per object.
        "core.bigFileThreshold=1",
    ];
    let init = ["init", "--quiet", "--template=", "--initial-branch=main"];
    for args in [&init[..], &["add", "--all"], &["commit", "--quiet", "--allow-empty", "--message=Start"]] {
        let mut git = quiet_git(folder, &settings);
        for name in ["GIT_DIR", "GIT_COMMON_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY"] {
            git.env_remove(name);
        }
        succeeded(args, git.args(args).output().at("git")?)?;
    }
    Ok(())
}

/// Git that starts no hook and no watcher.
pub(super) fn quiet_git(folder: &Path, settings: &[&str]) -> Command {
    let settings = settings.iter().chain(&["core.hooksPath=/dev/null", "core.fsmonitor=false"]);
    let mut git = Command::new("git");
    git.current_dir(folder).args(settings.flat_map(|setting| ["-c", setting]));
    git
}
