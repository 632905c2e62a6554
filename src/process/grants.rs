//! The allow-list. A grant covers all below it and cannot be narrowed, so one that would cover something hidden
//! is replaced by grants for everything beside it.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use super::scratch;
use crate::{config::Config, git::Repo};

/// Root could read these.
const SYSTEM_SECRETS: &[&str] =
    &["/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-", "/etc/ssh", "/etc/ssl/private"];

/// Real paths, with no link in them.
#[derive(Clone, Debug, Default)]
pub struct Grants {
    pub read: BTreeSet<PathBuf>,
    pub write: BTreeSet<PathBuf>,
    /// Folders whose names may be listed, though not all in them may be read.
    pub list: BTreeSet<PathBuf>,
}

#[derive(Clone, Debug)]
pub struct Hidden {
    /// Never granted, nor anything in them: the data, the verifiers, the rubric and the git directory.
    secret: Vec<PathBuf>,
    /// Granted only piece by piece, or by name in the config: the repo, the home and the temporary folder.
    pub private: Vec<PathBuf>,
}

impl Hidden {
    pub fn new(config: &Config, repo: &Repo) -> Self {
        let git_dir = repo.common_dir().to_owned();
        let main_worktree = git_dir.parent().filter(|_| git_dir.ends_with(".git")).map(Path::to_owned);
        let private =
            [Some(repo.top().to_owned()), main_worktree, std::env::home_dir()].into_iter().flatten();
        let secret = config
            .data
            .sources()
            .chain(config.score.rubrics())
            .map(|path| config.root.join(path))
            .chain([git_dir]);
        Self { secret: real(secret).collect(), private: real(private).collect() }
    }

    /// Adds what is hidden on every machine, which takes a look at the disk.
    pub fn with_system(mut self) -> Self {
        self.secret.extend(real(SYSTEM_SECRETS));
        self.private.push(scratch::PARENT.clone());
        self
    }

    /// Grants for a path that a program seems to need.
    pub fn needed(&self, path: &Path, into: &mut BTreeSet<PathBuf>) {
        let hidden: Vec<&PathBuf> = self.secret.iter().chain(&self.private).collect();
        self.around(path, &hidden, into);
    }

    /// Grants for a path that the user named. Returns it if it had to be taken apart.
    pub fn named(&self, path: &Path, into: &mut BTreeSet<PathBuf>) -> Option<PathBuf> {
        let path = path.canonicalize().ok()?;
        let hidden: Vec<&PathBuf> = self.secret.iter().chain([&*scratch::PARENT]).collect();
        self.around(&path, &hidden, into);
        hidden.iter().any(|inner| inner.starts_with(&path) && **inner != path).then_some(path)
    }

    fn around(&self, path: &Path, hidden: &[&PathBuf], into: &mut BTreeSet<PathBuf>) {
        let outside_secrets = |path: &PathBuf| !self.secret.iter().any(|secret| path.starts_with(secret));
        let mut pending: Vec<PathBuf> = real([path]).filter(outside_secrets).collect();
        while let Some(path) = pending.pop() {
            if hidden.contains(&&path) || path.ancestors().any(|above| into.contains(above)) {
                continue;
            }
            if hidden.iter().any(|inner| inner.starts_with(&path)) {
                // A link needs no grant: the kernel judges its target.
                let entries = fs::read_dir(&path).into_iter().flatten().flatten();
                let entries = entries.filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink()));
                pending.extend(entries.map(|entry| entry.path()));
            } else {
                into.insert(path);
            }
        }
    }
}

/// The real paths of those that exist.
pub fn real(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> impl Iterator<Item = PathBuf> {
    paths.into_iter().flat_map(fs::canonicalize)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_grant_goes_around_what_is_hidden_below_it() {
        let folder = tempfile::tempdir().unwrap();
        let opt = folder.path().canonicalize().unwrap();
        for path in ["tool/bin", "src/other", "src/repo/.venv", "src/repo/tasks/one", "tmp/sibling"] {
            fs::create_dir_all(opt.join(path)).unwrap();
        }
        std::os::unix::fs::symlink(opt.join("src/repo"), opt.join("src/link")).unwrap();
        let hidden = Hidden {
            secret: vec![opt.join("src/repo/tasks")],
            private: vec![opt.join("src/repo"), opt.join("tmp")],
        };
        let names = |granted: BTreeSet<PathBuf>| {
            granted
                .iter()
                .map(|path| path.strip_prefix(&opt).unwrap().display().to_string())
                .collect::<Vec<_>>()
        };
        let needed = |path: &str| {
            let mut granted = BTreeSet::new();
            hidden.needed(&opt.join(path), &mut granted);
            names(granted)
        };
        assert_eq!(needed(""), ["src/other", "tool"]);
        assert_eq!(needed("src/repo/.venv"), ["src/repo/.venv"]);
        assert!(["src/link", "src/repo", "src/repo/tasks/one"].iter().all(|path| needed(path).is_empty()));
        let mut granted = BTreeSet::new();
        hidden.named(&opt.join("src/repo"), &mut granted);
        assert_eq!(names(granted), ["src/repo/.venv"]);
    }
}
