//! Which state of its ignored data, such as a search index, a command's replies belong to.
//!
//! A command may write there itself, as a cache or a database does. So the state that it leaves counts as the one
//! that it found, and only a change by someone else makes its replies stale.

use std::{cell::Cell, path::PathBuf};

use walkdir::WalkDir;

use crate::{base::Stamp, model::Cache, record::Digest};

pub struct IgnoredData {
    paths: Vec<PathBuf>,
    cache: Cache,
    pub state: Digest,
    /// The command has been started, so it may have written.
    pub is_touched: Cell<bool>,
}

impl IgnoredData {
    pub fn new(paths: Vec<PathBuf>, cache: &Cache) -> Self {
        let found = stamp(&paths);
        let state = cache.get(found).unwrap_or(found);
        Self { paths, cache: cache.clone(), state, is_touched: Cell::new(false) }
    }
}

impl Drop for IgnoredData {
    fn drop(&mut self) {
        if let Some(left) =
            self.is_touched.get().then(|| stamp(&self.paths)).filter(|&left| left != self.state)
        {
            // Without it, calls are only repeated.
            let _ = self.cache.put(left, &self.state);
        }
    }
}

fn stamp(paths: &[PathBuf]) -> Digest {
    let entries = paths.iter().flat_map(|path| WalkDir::new(path).sort_by_file_name()).flatten();
    let files = entries.filter(|entry| !entry.file_type().is_dir());
    Digest::of(
        files.map(|file| Digest::of_json(&(file.path().to_string_lossy(), Stamp::of(file.path()))).bytes()),
    )
}
