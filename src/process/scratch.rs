//! Temporary folders that do not outlive their use, even after `kill -9`.

use std::{
    fs::{self, File, Permissions},
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
    sync::LazyLock,
};

use crate::base::{AtPath, Result};

const PREFIX: &str = "git-harness.scratch.";

/// Where scratch folders are made. The first use sweeps away those that no living process holds.
pub(super) static PARENT: LazyLock<PathBuf> = LazyLock::new(|| {
    // Inside a repo, an agent would find its history and its instructions by looking upward.
    let in_repo = |folder: &PathBuf| folder.ancestors().any(|above| above.join(".git").exists());
    let mut usable = [std::env::temp_dir(), "/tmp".into()].into_iter().flat_map(fs::canonicalize);
    let parent = usable.find(|folder| !in_repo(folder)).unwrap_or_else(std::env::temp_dir);
    sweep(&parent);
    parent
});

/// An empty private folder, removed on drop.
#[derive(Debug)]
pub struct Scratch {
    path: PathBuf,
    /// The folder itself, locked for as long as it is in use.
    _lock: File,
}

impl Scratch {
    pub fn new(purpose: &str) -> Result<Self> {
        loop {
            let prefix = format!("{PREFIX}{purpose}.");
            let mut builder = tempfile::Builder::new();
            builder.prefix(&prefix).permissions(Permissions::from_mode(0o700));
            let path = builder.tempdir_in(&*PARENT).at(&*PARENT)?.keep();
            let lock = File::open(&path).and_then(|folder| folder.lock().map(|()| folder));
            // Another process's sweep may have come between making and locking.
            if path.exists() {
                return Ok(Self { _lock: lock.at(&path)?, path });
            }
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        remove(&self.path);
    }
}

fn sweep(parent: &Path) {
    // SAFETY: getuid cannot fail.
    let user = unsafe { libc::getuid() };
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        if entry.file_name().to_string_lossy().starts_with(PREFIX)
            && entry.metadata().is_ok_and(|found| found.is_dir() && found.uid() == user)
            && let Ok(folder) = File::open(entry.path())
            && folder.try_lock().is_ok()
        {
            remove(&entry.path());
        }
    }
}

fn remove(folder: &Path) {
    if fs::remove_dir_all(folder).is_err() {
        make_writable(folder);
        let _ = fs::remove_dir_all(folder);
    }
}

fn make_writable(folder: &Path) {
    let _ = fs::set_permissions(folder, Permissions::from_mode(0o700));
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            make_writable(&entry.path());
        }
    }
}
