//! A set of files in memory, as git would store them.

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet},
    ffi::OsStr,
    fs,
    ops::{Deref, DerefMut},
    os::unix::{ffi::OsStrExt, fs::PermissionsExt},
    path::{Component, Path},
    sync::Arc,
};

use serde::{Deserialize, Serialize};

use super::Digest;
use crate::base::{AtPath, Error, Result};

/// No harness file is near this size; a larger one is a mistake, and is not read into memory.
const MAX_FILE_BYTES: u64 = 64 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    Plain = 0o100644,
    Executable = 0o100755,
    /// The bytes are the link's target.
    Symlink = 0o120000,
    /// The bytes are the commit id, in hex.
    Submodule = 0o160000,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct File {
    pub mode: Mode,
    pub bytes: Arc<[u8]>,
}

impl File {
    pub fn plain(bytes: impl AsRef<[u8]>) -> Self {
        Self { mode: Mode::Plain, bytes: bytes.as_ref().into() }
    }

    /// The same kind of file with other content.
    pub fn with(&self, bytes: impl AsRef<[u8]>) -> Self {
        Self { mode: self.mode, bytes: bytes.as_ref().into() }
    }

    /// A link is read as a link, and never followed.
    pub fn read(path: &Path) -> Result<Self> {
        let metadata = path.symlink_metadata().at(path)?;
        if metadata.is_symlink() {
            let target = fs::read_link(path).at(path)?;
            return Ok(Self { mode: Mode::Symlink, bytes: target.as_os_str().as_bytes().into() });
        }
        if metadata.len() > MAX_FILE_BYTES {
            return Err(Error::input(format!("{} is larger than 64 MiB", path.display()))
                .hint("keep large files out of the harness"));
        }
        let mode = if metadata.permissions().mode() & 0o100 == 0 { Mode::Plain } else { Mode::Executable };
        Ok(Self { mode, bytes: fs::read(path).at(path)?.into() })
    }

    pub fn text(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.bytes)
    }

    /// The content of an ordinary UTF-8 file.
    pub fn as_str(&self) -> Option<&str> {
        let ordinary = matches!(self.mode, Mode::Plain | Mode::Executable);
        str::from_utf8(&self.bytes).ok().filter(|text| ordinary && !text.contains('\0'))
    }
}

/// Files by their path, with `/` between its parts.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Files(BTreeMap<String, File>);

/// One path that differs between two sets of files.
#[derive(Clone, Copy, Debug)]
pub struct Change<'a> {
    pub path: &'a str,
    pub before: Option<&'a File>,
    pub after: Option<&'a File>,
}

impl<'a> Change<'a> {
    /// The text before and after; a missing file is empty.
    pub fn texts(&self) -> (Cow<'a, str>, Cow<'a, str>) {
        (self.before.map(File::text).unwrap_or_default(), self.after.map(File::text).unwrap_or_default())
    }
}

impl Files {
    /// Every file and link below `folder`.
    pub fn read(folder: &Path) -> Result<Self> {
        let mut files = Self::default();
        for entry in walkdir::WalkDir::new(folder).min_depth(1) {
            let entry = entry.at(folder)?;
            if entry.file_type().is_file() || entry.file_type().is_symlink() {
                let path = entry.path().strip_prefix(folder).unwrap_or(entry.path());
                files.insert(path.to_string_lossy().into_owned(), File::read(entry.path())?);
            }
        }
        Ok(files)
    }

    /// Writes the files below `folder`, never outside it: a link in the way is replaced, not followed.
    pub fn write(&self, folder: &Path) -> Result<()> {
        fs::create_dir_all(folder).at(folder)?;
        for (name, file) in self.iter() {
            let mut path = folder.to_owned();
            for part in Path::new(name).components() {
                let Component::Normal(part) = part else {
                    return Err(Error::input(format!("the path {name} leaves its folder")).hint("rename it"));
                };
                fs::create_dir_all(&path).at(&path)?;
                path.push(part);
                if path.symlink_metadata().is_ok_and(|found| !found.is_dir()) {
                    fs::remove_file(&path).at(&path)?;
                }
            }
            match file.mode {
                Mode::Symlink => std::os::unix::fs::symlink(OsStr::from_bytes(&file.bytes), &path),
                Mode::Submodule => fs::create_dir_all(&path),
                Mode::Plain | Mode::Executable => fs::write(&path, &file.bytes).and_then(|()| {
                    fs::set_permissions(&path, fs::Permissions::from_mode(file.mode as u32 & 0o777))
                }),
            }
            .at(&path)?;
        }
        Ok(())
    }

    pub fn bytes(&self) -> usize {
        self.values().map(|file| file.bytes.len()).sum()
    }

    pub fn digest(&self) -> Digest {
        let file = |(path, file): (&String, &File)| {
            Digest::of([path.as_bytes(), &(file.mode as u32).to_le_bytes(), &file.bytes]).bytes()
        };
        Digest::of(self.iter().map(file))
    }

    /// What differs in `after`, in path order.
    pub fn changes<'a>(&'a self, after: &'a Self) -> Vec<Change<'a>> {
        let paths: BTreeSet<&String> = self.keys().chain(after.keys()).collect();
        let changes =
            paths.into_iter().map(|path| Change { path, before: self.get(path), after: after.get(path) });
        changes.filter(|change| change.before != change.after).collect()
    }

    pub fn put(&mut self, path: impl Into<String>, bytes: impl AsRef<[u8]>) {
        self.insert(path.into(), File::plain(bytes));
    }

    /// The same files inside `folder`.
    pub fn inside(&self, folder: &str) -> Self {
        self.iter().map(|(path, file)| (format!("{folder}/{path}"), file.clone())).collect()
    }

    pub fn filtered(&self, keep: impl Fn(&str) -> bool) -> Self {
        self.iter().filter(|(path, _)| keep(path)).map(|(path, file)| (path.clone(), file.clone())).collect()
    }
}

impl Deref for Files {
    type Target = BTreeMap<String, File>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl DerefMut for Files {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

impl FromIterator<(String, File)> for Files {
    fn from_iter<T: IntoIterator<Item = (String, File)>>(files: T) -> Self {
        Self(files.into_iter().collect())
    }
}

impl IntoIterator for Files {
    type Item = (String, File);
    type IntoIter = std::collections::btree_map::IntoIter<String, File>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}
