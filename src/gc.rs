//! Keeping the cache within a size: the stored replies, and the folders that agents' runs leave.

use std::{fs, path::Path};

use walkdir::WalkDir;

use crate::{
    base::{AtPath, Result},
    model::Cache,
};

/// The folders of the state whose subfolders can each go on their own.
const SHELVES: [&str; 3] = ["work", "prepared", "harbor"];

/// Drops the oldest until about `max_bytes` are left, and gives the size before and after.
pub fn prune(state: &Path, max_bytes: u64) -> Result<(u64, u64)> {
    let entries = SHELVES.iter().flat_map(|shelf| fs::read_dir(state.join(shelf))).flatten().flatten();
    let mut folders: Vec<_> = entries
        .filter_map(|entry| {
            let found = entry.metadata().ok().filter(|found| found.is_dir())?;
            Some((found.modified().ok()?, size(&entry.path()), entry.path()))
        })
        .collect();
    folders.sort();
    let (cache, mut in_folders) = (Cache::new(state), folders.iter().map(|(_, size, _)| size).sum::<u64>());
    let before = cache.size() + in_folders;
    if before <= max_bytes {
        return Ok((before, before));
    }
    // Each kind may keep half, and whatever the other leaves.
    cache.shrink(max_bytes - in_folders.min(max_bytes / 2))?;
    for (_, size, folder) in folders {
        if in_folders + cache.size() > max_bytes {
            // A half-removed folder must not pass for a whole one.
            let doomed = folder.with_extension("gone");
            fs::rename(&folder, &doomed).and_then(|()| fs::remove_dir_all(&doomed)).at(&folder)?;
            in_folders -= size;
        }
    }
    Ok((before, cache.size() + in_folders))
}

fn size(folder: &Path) -> u64 {
    let files = WalkDir::new(folder).into_iter().flatten().filter(|entry| entry.file_type().is_file());
    files.flat_map(|file| file.path().metadata()).map(|found| found.len()).sum()
}
