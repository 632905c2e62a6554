//! Moving the checked-out branch, wholly or not at all.
//!
//! Git writes the files first and the ref last, so a full disk or a stale lock leaves our change looking like the
//! user's uncommitted work. A journal says which files are ours to put back.

use std::{fs, io, path::PathBuf, process::Stdio};

use serde::{Deserialize, Serialize};

use super::{Oid, Repo};
use crate::{
    base::{AtPath, Error, Result},
    record::File,
};

#[derive(Serialize, Deserialize)]
struct Move {
    from: Oid,
    to: Oid,
    /// From the top: those that it changes, and that held no work of the user's.
    paths: Vec<String>,
}

impl Repo {
    /// Moves the checked-out branch forward. Git refuses rather than touch uncommitted or ignored files.
    pub fn fast_forward(&self, to: Oid) -> Result<()> {
        self.undo_broken_move()?;
        let (from, journal) = (self.head()?, self.journal());
        let mut paths = self.changed_paths(from, to)?;
        let dirty = self.uncommitted(&Vec::from_iter(paths.iter().map(String::as_str)))?;
        let is_in_the_way = |path: &str| self.folder().join(path).exists() && !self.holds(from, path);
        paths.retain(|path| !dirty.contains(path) && !is_in_the_way(path));
        let paths = paths.iter().map(|path| self.path_from_top(path)).collect();
        let lock = fs::File::create(&journal).and_then(|file| file.lock().map(|()| file)).at(&journal)?;
        serde_json::to_writer(io::BufWriter::new(&lock), &Move { from, to, paths }).at(&journal)?;

        // The user's options are for their own merges: with `--squash`, git would only stage the change.
        let no_options = format!("branch.{}.mergeoptions=", self.branch().unwrap_or("HEAD".into()));
        let flags = ["--quiet", "--no-autostash", "--no-overwrite-ignore", "--no-verify-signatures"];
        let merge = ["-c", &no_options, "merge", "--ff-only", "--strategy=recursive", &to.to_string()];
        let merged = self.run_to_its_end(&[&merge[..], &flags].concat(), Stdio::null());
        drop(lock);
        merged.and(self.undo_broken_move())?;
        match self.is_ancestor(to, self.head()?) {
            true => Ok(()),
            false => {
                Err(Error::stopped("`git merge` did not move the branch").hint("run the same command again"))
            }
        }
    }

    /// Puts back the files of a move that was cut short, unless they have been edited since.
    pub fn undo_broken_move(&self) -> Result<()> {
        let journal = self.journal();
        let Some(file) = fs::File::open(&journal).ok().filter(|file| file.try_lock().is_ok()) else {
            return Ok(());
        };
        if let Ok(Move { from, to, paths }) = serde_json::from_reader(io::BufReader::new(&file))
            && self.resolve("HEAD") == Some(from)
            && !paths.is_empty()
        {
            let paths = Vec::from_iter(paths.iter().map(|path| self.relative(path)));
            for path in self.uncommitted(&Vec::from_iter(paths.iter().map(String::as_str)))? {
                if self.is_half_written(&path, to)? {
                    self.put_back(&path, from)?;
                }
            }
        }
        fs::remove_file(&journal).at(&journal)
    }

    fn journal(&self) -> PathBuf {
        self.inner.path().join("harness-move.json")
    }

    fn holds(&self, commit: Oid, path: &str) -> bool {
        self.fingerprint(commit, &[path]).is_ok_and(|found| found[0].is_some())
    }

    /// Whether the file is gone, or is the start of what `commit` holds.
    fn is_half_written(&self, path: &str, commit: Oid) -> Result<bool> {
        let bytes = |file: File| Vec::from_iter(file.bytes.iter().copied().filter(|&byte| byte != b'\r'));
        let Ok(there) = File::read(&self.folder().join(path)) else {
            return Ok(!self.folder().join(path).exists());
        };
        Ok(self.file_at(commit, path)?.is_some_and(|new| bytes(new).starts_with(&bytes(there))))
    }

    fn put_back(&self, path: &str, commit: Oid) -> Result<()> {
        let git = |args: &[&str]| {
            let start = ["--literal-pathspecs", "-c", "core.hooksPath=/dev/null"];
            self.run_to_its_end(&[&start[..], args, &["--", path]].concat(), Stdio::null())
        };
        if self.holds(commit, path) {
            return git(&["checkout", "--quiet", "HEAD"]);
        }
        git(&["rm", "--quiet", "--force", "--ignore-unmatch"])?;
        git(&["clean", "--quiet", "--force"])
    }
}
