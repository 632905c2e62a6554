//! The experience library: what earlier rounds tried, how it measured, and the harness that they chose.

mod compact;
mod entry;
mod evidence;
mod promote;
mod search;
mod stored;

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
    rc::Rc,
    time::Duration,
};

use backon::{BlockingRetryable, ConstantBuilder};
pub use entry::{Entry, NewEntry, Tried};
pub use promote::Promotion;
use serde::Serialize;

use crate::{
    base::{AtPath, Error, Result, text},
    git::{Oid, Repo},
    harness::Project,
    record::{Digest, File, Files},
};

/// Relative to the config.
pub const FOLDER: &str = ".harness/library";
/// The label of the branch that entries wait on.
pub const WAITING: &str = "library";
const PAGE: &str = "EXPERIENCE.md";
/// While another process moves the waiting branch.
const RETRIES: ConstantBuilder =
    ConstantBuilder::new().with_delay(Duration::from_millis(5)).with_max_times(100).with_jitter();

/// Where an entry was found.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Origin {
    Tracked,
    Waiting,
    Included(PathBuf),
    /// Learned from private cases, so it is in this clone's git directory and in no commit.
    Private(PathBuf),
}

/// How the candidates fared whose editors used an entry.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Uses {
    pub used: usize,
    pub helped: usize,
}

#[derive(Clone)]
pub struct Library {
    repo: Rc<Repo>,
    enabled: bool,
    prefix: String,
    /// Newest first, retired ones included.
    entries: Vec<Entry>,
    uses: BTreeMap<String, Uses>,
    /// Editors get only this many entries, the closest.
    pub most_offered: usize,
}

impl Library {
    /// The working tree's entries, those on the waiting branch, the private ones, and those of `[library] include`.
    pub fn open(project: &Project) -> Result<Self> {
        let config = &project.config;
        let mut library = Self {
            repo: Rc::new(Repo::open(&config.root)?),
            enabled: config.library.enabled,
            prefix: config.harness.prefix.clone(),
            entries: Vec::new(),
            uses: BTreeMap::new(),
            most_offered: usize::MAX,
        };
        if !library.enabled {
            return Ok(library);
        }
        let mut found = read_pages(&library.repo.working_files(&[FOLDER], is_page)?, Origin::Tracked);
        if let Some(head) = library.repo.resolve("HEAD") {
            found.extend(read_pages(&library.waiting_files(head, is_page)?, Origin::Waiting));
        }
        for path in config.library.include.iter() {
            found.extend(read_included(&config.root, path)?);
        }
        let private = library.private_folder();
        if private.is_dir() {
            found.extend(read_folder(&private, Origin::Private(private.clone()))?);
        }
        library.extend(found);
        Ok(library)
    }

    /// Takes in entries that were read or stored.
    pub fn extend(&mut self, entries: impl IntoIterator<Item = Entry>) {
        let mut seen = BTreeSet::new();
        self.entries.extend(entries);
        self.entries.retain(|entry| seen.insert(entry.id.clone()));
        self.entries
            .sort_by(|a, b| (b.facts.date, b.facts.round, &a.id).cmp(&(a.facts.date, a.facts.round, &b.id)));
        self.uses = count_uses(&self.entries);
    }

    /// Leaves out the entries of these tasks.
    pub fn withhold(&mut self, tasks: &BTreeSet<&str>) {
        self.entries.retain(|entry| entry.facts.task.as_deref().is_none_or(|task| !tasks.contains(task)));
    }

    /// For editors whose words will be committed.
    pub fn withhold_private(&mut self) {
        self.entries.retain(|entry| !matches!(entry.origin, Origin::Private(_)));
    }

    /// A new entry, to be stored outside git. Commits name the entries that were used, so its id loses its words.
    pub fn as_private(&self, mut entry: Entry) -> Entry {
        entry.id = format!("private-{}", entry.id.rsplit('-').next().unwrap_or_default());
        entry.origin = Origin::Private(self.private_folder());
        entry
    }

    fn private_folder(&self) -> PathBuf {
        self.repo.state_dir().join(format!("private/library-{}", Digest::of([self.repo.prefix()]).short()))
    }

    /// Every entry, newest first.
    pub fn all(&self) -> &[Entry] {
        &self.entries
    }

    /// The entries that editors are offered, newest first.
    pub fn live(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(|entry| entry.facts.retired.is_none())
    }

    pub fn uses(&self, entry: &Entry) -> Uses {
        self.uses.get(&entry.id).copied().unwrap_or_default()
    }

    /// The entry with this id, or the only one whose id holds it.
    pub fn find(&self, id: &str) -> Result<&Entry> {
        let like: Vec<&Entry> = self.entries.iter().filter(|entry| entry.id.contains(id)).collect();
        let problem = match (like.iter().find(|entry| entry.id == id), &like[..]) {
            (Some(entry), _) | (None, [entry]) => return Ok(entry),
            (None, []) => format!("the library has no entry {id}"),
            (None, several) => format!("{} entries have {id} in their id", several.len()),
        };
        Err(Error::input(problem).hint("`git harness library list` shows the ids"))
    }

    /// The harness that an entry holds, under its real paths.
    pub fn harness(&self, entry: &Entry) -> Result<Files> {
        Ok(self.harnesses(&[entry])?.remove(0))
    }

    /// Those in git are read together, since finding one takes a pass over the library's folder.
    fn harnesses(&self, entries: &[&Entry]) -> Result<Vec<Files>> {
        let (head, waiting) = (self.repo.resolve("HEAD"), self.repo.reference(&self.waiting_ref())?);
        let commit = |entry: &Entry| waiting.filter(|_| entry.origin == Origin::Waiting).or(head);
        let root = |entry: &Entry| format!("{FOLDER}/{}/harness", entry.id);
        let mut committed = Files::default();
        for tip in BTreeSet::from_iter(entries.iter().filter_map(|entry| commit(entry))) {
            let roots = Vec::from_iter(
                entries.iter().filter(|entry| commit(entry) == Some(tip)).map(|entry| root(entry)),
            );
            committed.extend(self.repo.files(
                tip,
                &Vec::from_iter(roots.iter().map(String::as_str)),
                |_| true,
            )?);
        }
        let stored = |entry: &Entry| match &entry.origin {
            Origin::Included(library) | Origin::Private(library) => {
                let folder = library.join(&entry.id).join("harness");
                let is_folder = folder.symlink_metadata().is_ok_and(|found| found.is_dir());
                if is_folder { Files::read(&folder) } else { Ok(Files::default()) }
            }
            Origin::Tracked | Origin::Waiting => {
                let folder = root(entry) + "/";
                let within = |(path, file): (&String, &File)| {
                    Some((path.strip_prefix(&folder)?.to_owned(), file.clone()))
                };
                Ok(committed.range(folder.clone()..).map_while(within).collect())
            }
        };
        entries.iter().map(|entry| Ok(stored::restore(&stored(entry)?))).collect()
    }

    fn waiting_ref(&self) -> String {
        format!("refs/heads/{}/{WAITING}", self.prefix)
    }

    /// Puts a new entry on the waiting branch, unless it is private, or is there or in HEAD already.
    pub fn store(&self, entry: &Entry) -> Result<()> {
        if !self.enabled {
            return Ok(());
        }
        if let Origin::Private(folder) = &entry.origin {
            let inside = |(path, file): (String, File)| (path[FOLDER.len() + 1..].to_owned(), file);
            return entry.files().into_iter().map(inside).collect::<Files>().write(folder);
        }
        let name = self.waiting_ref();
        let add = || match self.add_to_branch(&name, entry) {
            Ok(false) => {
                Err(Error::stopped(format!("{name} keeps changing")).hint("run the same command again"))
            }
            ended => Ok(ended.map(drop)),
        };
        add.retry(RETRIES).call()?
    }

    /// Fails to, if the branch has moved meanwhile.
    fn add_to_branch(&self, name: &str, entry: &Entry) -> Result<bool> {
        let (head, tip) = (self.repo.head()?, self.repo.reference(name)?);
        let (parent, page) = (tip.unwrap_or(head), format!("{FOLDER}/{}/{PAGE}", entry.id));
        if self.repo.file_at(head, &page)?.or(self.repo.file_at(parent, &page)?).is_some() {
            return Ok(true);
        }
        if self.repo.is_checked_out(name)? {
            return Err(Error::stopped(format!("{}/library is checked out, so it cannot move", self.prefix))
                .hint("switch to another branch there, then run the same command again"));
        }
        let tree = self.repo.write_tree(Some(parent), &Files::default().changes(&entry.files()))?;
        let commit = self.repo.write_commit(tree, &[parent], &format!("Add library entry {}\n", entry.id))?;
        self.repo.swap_ref(name, tip, Some(commit))
    }

    /// The files of the waiting entries that `onto` lacks.
    pub fn waiting(&self, onto: Oid) -> Result<Files> {
        self.waiting_files(onto, |_| true)
    }

    fn waiting_files(&self, onto: Oid, keep: impl Fn(&str) -> bool) -> Result<Files> {
        let Some(tip) = self.repo.reference(&self.waiting_ref())? else { return Ok(Files::default()) };
        // What the branch only inherited is not waiting: if `onto` lacks it, somebody deleted it.
        let mut known = BTreeSet::new();
        for commit in [Some(onto), self.repo.merge_base(tip, onto)].into_iter().flatten() {
            known.extend(self.repo.names(commit, FOLDER)?);
        }
        let new = self.repo.names(tip, FOLDER)?.into_iter().filter(|id| !known.contains(id));
        let roots: Vec<String> = new.map(|id| format!("{FOLDER}/{id}")).collect();
        self.repo.files(tip, &roots.iter().map(String::as_str).collect::<Vec<_>>(), keep)
    }

    /// Drops the waiting branch once HEAD has all that it holds.
    pub fn clear_waiting(&self) -> Result<()> {
        let (name, head) = (self.waiting_ref(), self.repo.head()?);
        let Some(tip) = self.repo.reference(&name)? else { return Ok(()) };
        let Some(fork) = self.repo.merge_base(tip, head) else { return Ok(()) };
        // A person may have committed on the branch, so files are compared and not only ids.
        let differing = BTreeSet::from_iter(self.repo.changed_paths(tip, head)?);
        let is_taken = self.repo.changed_paths(fork, tip)?.iter().all(|path| !differing.contains(path));
        if is_taken && !self.repo.is_checked_out(&name)? {
            self.repo.swap_ref(&name, Some(tip), None)?;
        }
        Ok(())
    }

    /// One line of the index.
    pub fn index_line(&self, entry: &Entry) -> String {
        let mut remarks = vec![entry.result()];
        let Uses { used, helped } = self.uses(entry);
        if used > 0 {
            remarks.push(format!("used {}, helped {helped}", text::count(used, "time")));
        }
        if !entry.facts.contradicts.is_empty() {
            remarks.push(format!("at odds with {}", entry.facts.contradicts.join(", ")));
        }
        format!("{}: {} ({})", entry.id, entry.title, text::line(&remarks.join("; "), 200))
    }
}

fn page_id(path: &str) -> Option<&str> {
    let (id, name) = path.strip_prefix(FOLDER)?.strip_prefix('/')?.split_once('/')?;
    (name == PAGE).then_some(id)
}

fn is_page(path: &str) -> bool {
    page_id(path).is_some()
}

fn read_pages(files: &Files, origin: Origin) -> Vec<Entry> {
    files.iter().filter_map(|(path, file)| Some(Entry::read(page_id(path)?, file, origin.clone()))).collect()
}

/// `path` is a folder with a `.harness/library` in it, or a library folder itself.
fn read_included(root: &Path, path: &str) -> Result<Vec<Entry>> {
    let folder = root.join(path);
    if !folder.is_dir() {
        return Err(Error::input(format!("[library] include: {path} is not a folder"))
            .hint("clone that repo and give the path of the clone, or take it off the list"));
    }
    let folder = Some(folder.join(FOLDER)).filter(|inner| inner.is_dir()).unwrap_or(folder);
    read_folder(&folder, Origin::Included(folder.clone()))
}

fn read_folder(folder: &Path, origin: Origin) -> Result<Vec<Entry>> {
    let mut pages = Files::default();
    for child in fs::read_dir(folder).at(folder)? {
        let child = child.at(folder)?;
        let page = child.path().join(PAGE);
        if page.is_file() {
            pages.insert(
                format!("{FOLDER}/{}/{PAGE}", child.file_name().to_string_lossy()),
                File::read(&page)?,
            );
        }
    }
    Ok(read_pages(&pages, origin))
}

/// The uses of a duplicate count for the entry that it was merged into.
fn count_uses(entries: &[Entry]) -> BTreeMap<String, Uses> {
    let heirs: BTreeMap<&String, &String> =
        entries.iter().flat_map(|entry| entry.facts.merged.iter().map(|id| (id, &entry.id))).collect();
    let mut uses = BTreeMap::<String, Uses>::new();
    for tried in entries.iter().flat_map(|entry| &entry.facts.tried) {
        let ids: BTreeSet<&String> =
            tried.used.iter().map(|id| heirs.get(id).copied().unwrap_or(id)).collect();
        for id in ids {
            let uses = uses.entry(id.clone()).or_default();
            uses.used += 1;
            uses.helped += usize::from(tried.helped());
        }
    }
    uses
}
