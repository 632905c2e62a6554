//! Whether a file has changed, without reading it.

use std::{fs::Metadata, os::unix::fs::MetadataExt, path::Path};

use serde::Serialize;

#[derive(Clone, Copy, PartialEq, Serialize)]
pub struct Stamp {
    pub bytes: u64,
    modified: (i64, i64),
    /// No program can set this time back.
    changed: (i64, i64),
}

impl Stamp {
    /// Of the file that `path` leads to.
    pub fn of(path: &Path) -> Option<Self> {
        path.metadata().ok().map(Self::from)
    }
}

impl From<Metadata> for Stamp {
    fn from(file: Metadata) -> Self {
        let (modified, changed) = ((file.mtime(), file.mtime_nsec()), (file.ctime(), file.ctime_nsec()));
        Self { bytes: file.len(), modified, changed }
    }
}
