//! Between git's trees and files in memory.

use std::{collections::hash_map::Entry, sync::Arc};

use git2::{FileMode, ObjectType, TreeEntry, build::TreeUpdateBuilder};
use rustc_hash::FxHashMap;

use super::{Oid, Repo, found, git};
use crate::{
    base::Result,
    record::{Change, File, Files, Mode},
};

impl Repo {
    /// A path from the top of the repo, as seen from our folder.
    pub fn relative(&self, from_top: &str) -> String {
        let mut folder = self.prefix.as_str();
        let mut up = String::new();
        while !from_top.starts_with(folder) {
            folder = &folder[..folder[..folder.len() - 1].rfind('/').map_or(0, |slash| slash + 1)];
            up += "../";
        }
        up + &from_top[folder.len()..]
    }

    /// The reverse of [`Repo::relative`].
    pub fn path_from_top(&self, relative: &str) -> String {
        let mut parts = Vec::new();
        for part in self.prefix.split('/').chain(relative.split('/')) {
            match part {
                "" | "." => {}
                ".." => drop(parts.pop()),
                name => parts.push(name),
            }
        }
        parts.join("/")
    }

    pub(super) fn blob(&self, id: git2::Oid) -> Result<Arc<[u8]>> {
        match found(self.inner.find_blob(id))? {
            Some(blob) => Ok(blob.content().into()),
            // A partial clone: only git can fetch what is missing.
            None => Ok(git(&self.top, &["cat-file", "blob", &id.to_string()])?.into()),
        }
    }

    pub(super) fn file(&self, id: git2::Oid, mode: i32) -> Result<File> {
        let mode = [Mode::Executable, Mode::Symlink, Mode::Submodule]
            .into_iter()
            .find(|known| *known as i32 == mode);
        match mode.unwrap_or(Mode::Plain) {
            Mode::Submodule => Ok(File { mode: Mode::Submodule, bytes: id.to_string().as_bytes().into() }),
            mode => Ok(File { mode, bytes: self.blob(id)? }),
        }
    }

    pub fn tree(&self, commit: Oid) -> Result<Oid> {
        Ok(Oid(self.inner.find_commit(commit.0)?.tree_id()))
    }

    fn root(&self, commit: Oid) -> Result<git2::Tree<'_>> {
        let id = self.tree(commit)?.0;
        if let Some(tree) = found(self.inner.find_tree(id))? {
            return Ok(tree);
        }
        // A clone without trees: git fetches this one with all below it.
        git(&self.top, &["cat-file", "-e", &id.to_string()])?;
        Ok(self.inner.find_tree(id)?)
    }

    /// The id and mode of the file or folder at each of `paths`. A folder that they share is parsed once.
    fn entries(&self, commit: Oid, paths: &[&str]) -> Result<Vec<Option<(git2::Oid, i32)>>> {
        let (root, mut folders) = (self.root(commit)?, FxHashMap::default());
        let mut entry = |path: &str| {
            let mut entry = Some((root.id(), FileMode::Tree.into()));
            for part in self.path_from_top(path).split_terminator('/') {
                let Some((id, _)) = entry.filter(|(_, mode)| *mode == i32::from(FileMode::Tree)) else {
                    return Ok(None);
                };
                let folder = match folders.entry(id) {
                    Entry::Occupied(known) => known.into_mut(),
                    Entry::Vacant(new) if id == root.id() => new.insert(Some(root.clone())),
                    Entry::Vacant(new) => new.insert(found(self.inner.find_tree(id))?),
                };
                entry = folder
                    .as_ref()
                    .and_then(|folder| folder.get_name(part))
                    .map(|it| (it.id(), it.filemode()));
            }
            Ok(entry)
        };
        paths.iter().map(|path| entry(path)).collect()
    }

    fn entry(&self, commit: Oid, path: &str) -> Result<Option<(git2::Oid, i32)>> {
        Ok(self.entries(commit, &[path])?[0])
    }

    /// Names what is at `roots` without reading it: equal fingerprints mean equal files.
    pub fn fingerprint(&self, commit: Oid, roots: &[&str]) -> Result<Vec<Option<(Oid, i32)>>> {
        Ok(self
            .entries(commit, roots)?
            .into_iter()
            .map(|entry| entry.map(|(id, mode)| (Oid(id), mode)))
            .collect())
    }

    /// The names directly inside a folder of a commit.
    pub fn names(&self, commit: Oid, folder: &str) -> Result<Vec<String>> {
        let tree = self.entry(commit, folder)?.and_then(|(id, _)| self.inner.find_tree(id).ok());
        Ok(tree.iter().flatten().map(|entry| name(&entry)).collect())
    }

    /// One file of a commit.
    pub fn file_at(&self, commit: Oid, path: &str) -> Result<Option<File>> {
        let entry = self.entry(commit, path)?.filter(|(_, mode)| *mode != i32::from(FileMode::Tree));
        entry.map(|(id, mode)| self.file(id, mode)).transpose()
    }

    /// The files of a commit at or below `roots` that `keep` accepts. The empty root is our whole folder.
    pub fn files(&self, commit: Oid, roots: &[&str], keep: impl Fn(&str) -> bool) -> Result<Files> {
        let mut pending = Vec::new();
        for (root, entry) in roots.iter().zip(self.entries(commit, roots)?) {
            pending.extend(entry.map(|(id, mode)| (self.path_from_top(root), id, mode)));
        }
        let mut files = Files::default();
        while let Some((from_top, id, mode)) = pending.pop() {
            if mode == i32::from(FileMode::Tree) {
                let folder = if from_top.is_empty() { from_top } else { from_top + "/" };
                let tree = self.inner.find_tree(id)?;
                pending.extend(
                    tree.iter().map(|entry| (folder.clone() + &name(&entry), entry.id(), entry.filemode())),
                );
                continue;
            }
            let path = self.relative(&from_top);
            if keep(&path) && !files.contains_key(&path) {
                files.insert(path, self.file(id, mode)?);
            }
        }
        Ok(files)
    }

    /// Every path that differs between two commits, anywhere in the repo.
    pub fn changed_paths(&self, before: Oid, after: Oid) -> Result<Vec<String>> {
        let diff = self.inner.diff_tree_to_tree(Some(&self.root(before)?), Some(&self.root(after)?), None)?;
        let paths = diff
            .deltas()
            .filter_map(|delta| Some(self.relative(&delta.new_file().path()?.to_string_lossy())));
        let mut paths: Vec<String> = paths.collect();
        paths.dedup();
        Ok(paths)
    }

    /// The tree of `commit`, or an empty one, with the changes made.
    pub fn write_tree(&self, commit: Option<Oid>, changes: &[Change]) -> Result<Oid> {
        let mut tree = match commit {
            Some(commit) => self.root(commit)?.id(),
            None => self.inner.treebuilder(None)?.write()?,
        };
        // Removals go first, so that a file can take the place of a folder.
        let (mut removals, mut writes) = (TreeUpdateBuilder::new(), TreeUpdateBuilder::new());
        for change in changes {
            let path = self.path_from_top(change.path);
            let Some(file) = change.after else {
                if commit.map(|commit| self.entry(commit, change.path)).transpose()?.flatten().is_some() {
                    removals.remove(path)?;
                }
                continue;
            };
            let (id, mode) = match file.mode {
                Mode::Plain => (self.inner.blob(&file.bytes)?, FileMode::Blob),
                Mode::Executable => (self.inner.blob(&file.bytes)?, FileMode::BlobExecutable),
                Mode::Symlink => (self.inner.blob(&file.bytes)?, FileMode::Link),
                Mode::Submodule => (Oid::try_from(file.text().into_owned())?.0, FileMode::Commit),
            };
            writes.upsert(path, id, mode)?;
        }
        for mut update in [removals, writes] {
            tree = update.create_updated(&self.inner, &self.inner.find_tree(tree)?)?;
        }
        Ok(Oid(tree))
    }
}

pub(super) fn name(entry: &TreeEntry) -> String {
    String::from_utf8_lossy(entry.name_bytes()).into_owned()
}

pub(super) fn is_tree(entry: &TreeEntry) -> bool {
    entry.kind() == Some(ObjectType::Tree)
}
