//! Where a report goes: never over someone's file, and never where `git add -A` would pick up its case text.

use std::{
    ffi::OsStr,
    fs,
    io::{Read, Write},
    path::{Path, PathBuf},
};

use super::render::MARK;
use crate::{
    base::{AtPath, Error, Result},
    git::git,
};

/// The mark lies within this many bytes of the start.
const HEAD_BYTES: u64 = 200;

pub struct Destination {
    pub path: PathBuf,
    folder: PathBuf,
    name: String,
}

impl Destination {
    pub fn new(path: &Path) -> Result<Self> {
        let name = path.file_name().and_then(OsStr::to_str).filter(|name| !name.contains(char::is_control));
        let absolute = std::path::absolute(path).at(path)?;
        let (name, folder) = name.zip(absolute.parent()).filter(|_| !path.is_dir()).ok_or_else(|| {
            Error::input(format!("{} cannot be a file", path.display())).hint("name one, such as report.html")
        })?;
        let folder = folder.canonicalize().at(folder)?;
        Ok(Self { path: folder.join(name), folder, name: name.into() })
    }

    /// Asks the repo that the file is in, which need not be ours.
    fn git(&self, args: &[&str]) -> Option<String> {
        let said = git(&self.folder, args).ok()?;
        Some(String::from_utf8_lossy(&said).trim_end_matches('\n').to_owned())
    }

    pub fn is_tracked(&self) -> bool {
        self.git(&["ls-files", "--error-unmatch", &format!(":(literal){}", self.name)]).is_some()
    }

    /// Whether git would add the file as a new one.
    fn is_exposed(&self) -> bool {
        self.git(&["rev-parse", "--is-inside-work-tree"]).is_some_and(|inside| inside == "true")
            && !self.is_tracked()
            && self.git(&["check-ignore", "-q", &format!("./{}", self.name)]).is_none()
    }

    /// Says whether git had to be told to ignore the file, which it is if the file `is_private`.
    pub fn write(&self, content: &str, is_private: bool) -> Result<bool> {
        if !self.is_replaceable(content)? {
            return Err(Error::input(format!("{} exists, and may hold someone's work", self.path.display()))
                .hint("name another file with --output, or delete this one"));
        }
        let hides = is_private && self.is_exposed();
        if hides {
            self.exclude()?;
        }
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

    fn exclude(&self) -> Result<()> {
        let [list, prefix] =
            [&["rev-parse", "--git-path", "info/exclude"][..], &["rev-parse", "--show-prefix"]]
                .map(|args| self.git(args).unwrap_or_default());
        let list = self.folder.join(list);
        let escaped = |c: char| r"\*?[ ".contains(c).then_some('\\').into_iter().chain([c]);
        let pattern: String = prefix.chars().chain(self.name.chars()).flat_map(escaped).collect();
        list.parent().map_or(Ok(()), fs::create_dir_all).at(&list)?;
        let file = fs::OpenOptions::new().create(true).append(true).open(&list);
        file.and_then(|mut file| writeln!(file, "\n/{pattern}")).at(&list)?;
        match self.is_exposed() {
            true => Err(Error::input(format!(
                "a .gitignore has git add {}, which would hold case text",
                self.name
            ))
            .hint("write it outside the repo, or leave the cases out with --text none")),
            false => Ok(()),
        }
    }
}
