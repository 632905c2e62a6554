//! The deliverable: the files that an agent made or changed, kept in the cache.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use walkdir::WalkDir;

use super::copy::clear;
use crate::{
    base::{AtPath, Result, Stamp, secrets},
    cases::tasks::Placed,
    record::{Digest, File, Files, Trajectory, Work},
};

const MAX_FILES: usize = 1000;
const MAX_FILE_BYTES: u64 = 64 << 20;
const MAX_TOTAL_BYTES: u64 = 256 << 20;

/// The files and links of a folder, without reading them.
#[derive(Clone, Default)]
pub struct Snapshot(BTreeMap<PathBuf, Stamp>);

impl Snapshot {
    /// Leaves out what cannot be read, and what tools keep for themselves.
    pub fn of(folder: &Path) -> Self {
        let entries = WalkDir::new(folder).min_depth(1).into_iter();
        let entries =
            entries.filter_entry(|entry| !(entry.file_type().is_dir() && is_tool_state(entry.path())));
        let stamps = entries.flatten().filter_map(|entry| {
            let found =
                entry.path().symlink_metadata().ok().filter(|found| found.is_file() || found.is_symlink())?;
            Some((entry.relative_path().to_owned(), Stamp::from(found)))
        });
        Self(stamps.collect())
    }

    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.0.keys()
    }

    pub fn contains(&self, path: &Path) -> bool {
        self.0.contains_key(path)
    }

    pub fn differs(&self, other: &Self, path: &Path) -> bool {
        self.0.get(path) != other.0.get(path)
    }
}

fn is_tool_state(folder: &Path) -> bool {
    [".git", "node_modules", "__pycache__"].iter().any(|name| folder.ends_with(name))
        || ["CACHEDIR.TAG", "pyvenv.cfg"].iter().any(|marker| folder.join(marker).exists())
}

/// Stores under `key` the trajectory, and what in `folder` differs from `before`, which was copied from `origins`.
pub fn keep(
    state: &Path,
    key: Digest,
    folder: &Path,
    before: &Snapshot,
    origins: &[Placed],
    trajectory: Option<&Trajectory>,
) -> Result<Work> {
    let mut work = Work { folder: state.join("work").join(key.to_string()), ..Work::default() };
    clear(&work.folder)?;
    fs::create_dir_all(work.files_folder()).at(&work.folder)?;
    if let Some(trajectory) = trajectory {
        let json = serde_json::to_string(trajectory).at(&work.folder)?;
        fs::write(work.trajectory_path(), secrets::redact(&json).as_bytes()).at(&work.folder)?;
        work.tool_calls = Some(trajectory.calls().count() as u32);
        work.tool_errors = Some(trajectory.calls().filter(|call| call.failed).count() as u32);
    }

    let name = |path: &PathBuf| path.to_string_lossy().into_owned();
    let after = Snapshot::of(folder);
    work.removed = before.paths().filter(|path| !after.contains(path)).take(MAX_FILES).map(name).collect();
    let mut changed: Vec<_> = after.0.iter().filter(|(path, _)| after.differs(before, path)).collect();
    // If there is too much, what lies near the top is more likely the point than a tree of build output.
    changed.sort_by_cached_key(|(path, _)| path.components().count());
    let mut room = MAX_TOTAL_BYTES;
    for (path, stamp) in changed {
        let fits = work.files.len() < MAX_FILES && stamp.bytes <= room.min(MAX_FILE_BYTES);
        let Some(file) = fits.then(|| File::read(&folder.join(path)).ok()).flatten() else {
            work.left_out.extend((work.left_out.len() < MAX_FILES).then(|| name(path)));
            continue;
        };
        let original = original(origins, path).filter(|_| before.contains(path));
        if original.as_ref() == Some(&file) {
            continue;
        }
        room -= stamp.bytes;
        let before = original.as_ref().and_then(File::as_str).unwrap_or_default();
        let file =
            file.as_str().map_or(file.clone(), |text| file.with(secrets::without_credentials(text, before)));
        Files::from_iter([(name(path), file)]).write(&work.files_folder())?;
        Files::from_iter(original.map(|original| (name(path), original))).write(&work.originals_folder())?;
        work.files.push(name(path));
    }
    Ok(work)
}

fn original(origins: &[Placed], path: &Path) -> Option<File> {
    origins.iter().rev().find_map(|Placed { from, to }| {
        File::read(&from.components().chain(path.strip_prefix(to).ok()?.components()).collect::<PathBuf>())
            .ok()
    })
}
