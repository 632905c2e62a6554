//! Where a report goes: never over someone's file, and never where `git add -A` would pick up its case text.

use std::{
    ffi::OsStr,
    fs,
    io::Read,
    path::{Path, PathBuf},
};

use super::render::MARK;
use crate::{
    base::{AtPath, Error, Result},
    git,
};

/// The mark lies within this many bytes of the start.
const HEAD_BYTES: u64 = 200;

pub struct Destination {
    pub path: PathBuf,
}

impl Destination {
    pub fn new(path: &Path) -> Result<Self> {
        let name = path.file_name().and_then(OsStr::to_str).filter(|name| !name.contains(char::is_control));
        let absolute = std::path::absolute(path).at(path)?;
        let (name, folder) = name.zip(absolute.parent()).filter(|_| !path.is_dir()).ok_or_else(|| {
            Error::input(format!("{} cannot be a file", path.display())).hint("name one, such as report.html")
        })?;
        let folder = folder.canonicalize().at(folder)?;
        Ok(Self { path: folder.join(name) })
    }

    pub fn is_tracked(&self) -> bool {
        git::is_tracked(&self.path)
    }

    /// Says whether git had to be told to ignore the file, which it is if the file `is_private`.
    pub fn write(&self, content: &str, is_private: bool) -> Result<bool> {
        if !self.is_replaceable(content)? {
            return Err(Error::input(format!("{} exists, and may hold someone's work", self.path.display()))
                .hint("name another file with --output, or delete this one"));
        }
        let hint = "write it outside the repo, or leave the cases out with --text none";
        let hides = is_private && git::ignore(&self.path).map_err(|error| error.hint(hint))?;
        fs::write(&self.path, content).at(&self.path)?;
        Ok(hides)
    }

    /// A CSV is there to be edited, so only an untouched one is replaced.
    fn is_replaceable(&self, content: &str) -> Result<bool> {
        let Ok(found) = self.path.symlink_metadata() else { return Ok(true) };
        if !found.is_file() {
            return Ok(false);
        }
        let mut old = Vec::new();
        let enough = HEAD_BYTES.max(content.len() as u64 + 1);
        fs::File::open(&self.path).and_then(|file| file.take(enough).read_to_end(&mut old)).at(&self.path)?;
        let head = String::from_utf8_lossy(&old[..old.len().min(HEAD_BYTES as usize)]);
        Ok(old.is_empty() || old == content.as_bytes() || head.lines().any(|line| line == MARK))
    }
}
