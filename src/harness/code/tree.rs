//! Which files of the working tree are copied for a command, which are linked, and which are left out.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use rustc_hash::FxHashSet;

use crate::{
    base::{Result, Stamp, file_name, folders},
    config::{FILE_NAME, OWN_FOLDER},
    git::Listing,
    harness::Project,
    record::{Digest, File, Files},
};

/// The ignored folders that hold installed packages. They stay readable in the sandbox.
pub const DEPENDENCIES: &[&str] = &["node_modules", ".venv", "venv", "vendor"];
/// A larger file is linked instead of copied.
pub const LARGE_FILE: u64 = 16 << 20;
/// Beyond these, whole folders are linked, so that a large repo costs no more than a small one.
const MOST_FILES: usize = 5000;
const MOST_BYTES: u64 = 64 << 20;

/// Paths are from the top.
pub struct Tree {
    pub top: PathBuf,
    /// Read once, so that later edits do not reach a run.
    pub copied: Files,
    /// With git's id for the content, if it has one.
    pub linked: BTreeMap<String, Option<String>>,
    /// Linked too, but closed in the sandbox unless they are installed packages.
    pub ignored: Vec<String>,
    pub left_out: Vec<String>,
    pub untracked: BTreeSet<String>,
}

impl Tree {
    /// `hidden` are files and folders as the config names them.
    pub fn read(project: &Project, command: &[String], hidden: &[&str]) -> Result<Self> {
        let Project { layout, repo, .. } = project;
        let top = repo.top();
        let Listing { tracked: mut linked, untracked, mut ignored } = Listing::of(top)?;
        linked.extend(untracked.iter().map(|name| (name.clone(), None)));
        let from_top = |path: &Path| Some(path.strip_prefix(top).ok()?.to_string_lossy().into_owned());
        let places = |path: &str| {
            let path = repo.folder().join(path);
            let real_folder = path.parent().and_then(|folder| folder.canonicalize().ok());
            let itself = real_folder.zip(path.file_name()).map(|(folder, name)| folder.join(name));
            let found = [itself, path.canonicalize().ok()].into_iter().flatten().filter(|path| path.exists());
            Vec::from_iter(found.filter_map(|path| from_top(&path)))
        };
        let named = Vec::from_iter(command.iter().flat_map(|word| places(word)));
        // An ignored script must run from the copy too, or it would find the working tree's harness.
        let scripts = ignored.extract_if(.., |name| named.contains(name) && top.join(&name).is_file());
        linked.extend(scripts.map(|name| (name, None)));

        let (hidden, output) = (Vec::from_iter(hidden.iter().flat_map(|path| places(path))), our_output());
        let untracked = BTreeSet::from_iter(untracked);
        let is_left_out = |name: &str| {
            let is_output = || {
                name.ends_with(".log") || identity(&top.join(name)).is_some_and(|file| output.contains(&file))
            };
            name.split('/').any(|part| [FILE_NAME, OWN_FOLDER, ".git"].contains(&part))
                || layout.contains(&repo.relative(name))
                || hidden.iter().any(|hidden| is_within(name, hidden) || is_within(hidden, name))
                || untracked.contains(name) && is_output()
        };
        let mut left_out =
            Vec::from_iter(linked.keys().chain(&ignored).filter(|name| is_left_out(name)).cloned());
        left_out.sort();
        let stays = |name: &String| left_out.binary_search(name).is_err() && !name.contains("__pycache__");
        linked.retain(|name, _| stays(name));
        ignored.retain(stays);

        let mut tree =
            Self { top: top.into(), copied: Files::default(), linked, ignored, left_out, untracked };
        let roots = layout.roots().into_iter().chain([FILE_NAME]).map(|root| repo.path_from_top(root));
        tree.copy_near(&Vec::from_iter(roots.chain(named).map(|path| path + "/")))?;
        Ok(tree)
    }

    /// Copies the branches beside the way to the `anchors`, the smallest first, for as long as they fit whole.
    fn copy_near(&mut self, anchors: &[String]) -> Result<()> {
        let on_the_way: FxHashSet<&str> = anchors.iter().flat_map(|anchor| folders(anchor)).collect();
        let mut branches = BTreeMap::<&str, Vec<&String>>::new();
        for name in self.linked.keys() {
            branches.entry(branch(name, &on_the_way)).or_default().push(name);
        }
        let mut branches = Vec::from_iter(branches);
        branches.sort_by_key(|(branch, names)| (names.len(), Reverse(on_the_way.contains(branch))));
        let (mut room, mut gone) = (MOST_BYTES, Vec::new());
        for (branch, names) in branches {
            let is_named = on_the_way.contains(branch);
            if self.copied.len() + names.len() > MOST_FILES && !is_named {
                break;
            }
            let mut small = Vec::new();
            for name in names {
                match self.top.join(name).symlink_metadata() {
                    Ok(found) if found.len() > LARGE_FILE => {}
                    Ok(found) if found.is_file() || found.is_symlink() => small.push((name, found.len())),
                    _ => gone.push(name.clone()),
                }
            }
            let bytes: u64 = small.iter().map(|(_, bytes)| bytes).sum();
            if bytes <= room || is_named {
                room = room.saturating_sub(bytes);
                for (name, _) in small {
                    self.copied.insert(name.clone(), File::read(&self.top.join(name))?);
                }
            }
        }
        self.copied.keys().chain(&gone).for_each(|name| drop(self.linked.remove(name)));
        Ok(())
    }

    /// All but the ignored ones.
    pub fn files(&self) -> impl Iterator<Item = &String> {
        self.copied.keys().chain(self.linked.keys())
    }

    pub fn leave_out(&mut self, name: String) {
        self.copied.remove(&name);
        self.linked.remove(&name);
        self.left_out.push(name);
    }

    /// Whether a copied file mentions the file name of `path`.
    pub fn names(&self, path: &str) -> bool {
        let name = file_name(path);
        let code =
            self.copied.iter().filter(|(own, _)| !own.ends_with(".gitignore") && !own.ends_with(".md"));
        code.filter_map(|(_, file)| file.as_str()).any(|text| text.contains(name))
    }

    pub fn digest(&self, without: &BTreeSet<String>) -> Digest {
        let linked = self.linked.iter().filter(|(name, _)| !without.contains(*name));
        let stamp = |name: &String| Stamp::of(&self.top.join(name));
        let linked = Vec::from_iter(linked.map(|(name, id)| (name, id.as_ref().ok_or_else(|| stamp(name)))));
        Digest::of_json(&(self.copied.filtered(|name| !without.contains(name)).digest(), linked))
    }
}

/// The highest folder above `path` that is not `open`, or else the path itself.
pub fn branch<'a>(path: &'a str, open: &FxHashSet<&str>) -> &'a str {
    folders(path).find(|folder| !open.contains(folder)).unwrap_or(path)
}

fn is_within(path: &str, folder: &str) -> bool {
    path.strip_prefix(folder).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// The files that our own output is sent to. They change with every run, and must not empty the cache.
fn our_output() -> Vec<(u64, u64)> {
    ["/dev/stdout", "/dev/stderr"].iter().filter_map(|stream| identity(Path::new(stream))).collect()
}

fn identity(path: &Path) -> Option<(u64, u64)> {
    path.metadata().ok().map(|found| (found.dev(), found.ino()))
}
