//! What a working tree holds, as git sees it.

use std::{
    collections::{BTreeMap, HashSet},
    path::Path,
};

use super::{Repo, git, program::paths};
use crate::base::Result;

/// Paths from the top. The files of submodules and other inner repos are included.
#[derive(Default)]
pub struct Listing {
    /// With the id of its content, unless the file differs from the index.
    pub tracked: BTreeMap<String, Option<String>>,
    pub untracked: Vec<String>,
    /// Files, and folders in which all is ignored.
    pub ignored: Vec<String>,
}

impl Listing {
    pub fn of(top: &Path) -> Result<Self> {
        let mut listing = Self::default();
        listing.add(top, "")?;
        Ok(listing)
    }

    fn add(&mut self, top: &Path, folder: &str) -> Result<()> {
        let list = |which: &[&str]| {
            git(&top.join(folder), &[&["ls-files", "-z", "--exclude-standard"], which].concat())
                .map(|names| paths(&names))
        };
        let mut inner = Vec::new();
        for entry in list(&["--stage"])? {
            match entry.split_once('\t') {
                Some((id, name)) if id.starts_with("160000") => inner.push(format!("{folder}{name}/")),
                Some((id, name)) => drop(self.tracked.insert(format!("{folder}{name}"), Some(id.into()))),
                None => {}
            }
        }
        for name in list(&["--modified"])? {
            self.tracked.entry(format!("{folder}{name}")).and_modify(|id| *id = None);
        }
        for name in list(&["--others"])? {
            let names = if name.ends_with('/') { &mut inner } else { &mut self.untracked };
            names.push(format!("{folder}{name}"));
        }
        let ignored = list(&["--others", "--ignored", "--directory"])?;
        self.ignored.extend(ignored.iter().map(|name| format!("{folder}{}", name.trim_end_matches('/'))));
        inner.retain(|repo| top.join(repo).join(".git").exists());
        inner.iter().try_for_each(|repo| self.add(top, repo))
    }
}

impl Repo {
    /// Whether whoever can read the repo can read all at `paths`: git holds the content itself, and not a link, a
    /// pointer or ciphertext.
    pub fn publishes(&self, paths: &[&str]) -> bool {
        let is_published = || -> Result<bool> {
            let entries = self.list(&["ls-files", "--stage"], paths)?;
            let entries = Vec::from_iter(entries.iter().filter_map(|entry| entry.split_once('\t')));
            let held =
                HashSet::<&Path>::from_iter(entries.iter().flat_map(|(_, name)| Path::new(name).ancestors()));
            let is_litter = |name: &String| name.contains("__pycache__") || name.ends_with(".DS_Store");
            Ok(paths
                .iter()
                .all(|path| held.contains(Path::new(&self.relative(&self.path_from_top_of(path)))))
                && entries.iter().all(|(mode, _)| mode.starts_with("100"))
                && self.list(&["ls-files", "--others"], paths)?.iter().all(is_litter)
                && self.filtered(entries.iter().map(|(_, name)| name))?.is_none())
        };
        // Git refuses a path outside the repo, or behind a link.
        paths.is_empty() || is_published().unwrap_or(false)
    }

    /// Like [`Repo::path_from_top`], for a path that may be absolute.
    fn path_from_top_of(&self, path: &str) -> String {
        let inside =
            Path::new(path).strip_prefix(self.top()).map(|inside| inside.to_string_lossy().into_owned());
        inside.unwrap_or_else(|_| self.path_from_top(path))
    }
}
