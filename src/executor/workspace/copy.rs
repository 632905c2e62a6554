//! Copying a folder of any size.

use std::{fs, io, path::Path};

use walkdir::WalkDir;

use crate::base::{AtPath, Result};

/// Copies a file, or those files of a folder that `keep` accepts, over what is at `to`. Below the two roots, links
/// are copied or replaced, and never followed. Times are kept, so that a build stays up to date.
pub fn copy(from: &Path, to: &Path, keep: impl Fn(&Path) -> bool) -> Result<()> {
    let from = &from.canonicalize().at(from)?;
    if from.is_file() {
        return fs::create_dir_all(to.parent().unwrap_or(to)).and_then(|()| copy_one(from, to)).at(from);
    }
    fs::create_dir_all(to).at(to)?;
    for entry in WalkDir::new(from).min_depth(1) {
        let entry = entry.at(from)?;
        let (kind, path) = (entry.file_type(), entry.relative_path());
        if kind.is_dir() || ((kind.is_file() || kind.is_symlink()) && keep(path)) {
            copy_one(entry.path(), &to.join(path)).at(entry.path())?;
        }
    }
    Ok(())
}

/// Of a folder, only the folder itself is made.
fn copy_one(from: &Path, to: &Path) -> io::Result<()> {
    let source = from.symlink_metadata()?;
    match to.symlink_metadata() {
        Ok(found) if found.is_dir() && source.is_dir() => return Ok(()),
        Ok(found) if found.is_dir() => fs::remove_dir_all(to)?,
        Ok(_) => fs::remove_file(to)?,
        Err(_) => {}
    }
    if source.is_dir() {
        fs::create_dir(to)
    } else if source.is_symlink() {
        std::os::unix::fs::symlink(fs::read_link(from)?, to)
    } else {
        fs::copy(from, to)?;
        fs::File::open(to)?.set_modified(source.modified()?)
    }
}

/// Removes a folder if it is there.
pub fn clear(folder: &Path) -> Result<()> {
    if folder.exists() { fs::remove_dir_all(folder).at(folder) } else { Ok(()) }
}
