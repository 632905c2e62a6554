//! Spending, on disk as it happens, so that a budget holds across commands, resumes and `kill -9`.
//!
//! Each process overwrites one small file of its own, named after what it spends on: the open run, or else its
//! command line, which is the same when a stopped command is resumed.

use std::{
    collections::BTreeMap,
    fs,
    os::unix::{ffi::OsStringExt, fs::FileExt},
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::{Account, Spent};
use crate::{
    base::{AtPath, Result},
    record::Digest,
};

const FOLDER: &str = "spending";
/// An entry is padded to this, so that one write replaces the last one whole.
const ENTRY_BYTES: usize = 1024;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Entry {
    pub spent: BTreeMap<Account, Spent>,
    pub seconds: f64,
}

impl Entry {
    pub fn add(&mut self, other: &Self) {
        self.seconds += other.seconds;
        for (account, spent) in &other.spent {
            *self.spent.entry(*account).or_default() += *spent;
        }
    }
}

pub struct Ledger {
    folder: PathBuf,
    purpose: Digest,
    process: u64,
    file: Option<fs::File>,
    earlier: Option<Entry>,
}

impl Ledger {
    pub fn new(state_dir: &Path) -> Self {
        let (folder, purpose) = (state_dir.join(FOLDER), command_line());
        Self { folder, purpose, process: rand::random(), file: None, earlier: None }
    }

    /// What other processes have spent on the same purpose.
    pub fn earlier(&mut self) -> &Entry {
        let own = self.path();
        self.earlier.get_or_insert_with(|| {
            let mut sum = Entry::default();
            // A file is empty only if its process was killed before its first call.
            let read = |path| serde_json::from_slice(&fs::read(path).ok()?).ok();
            let others = files(&self.folder, self.purpose).filter(|path| *path != own);
            others.filter_map(read).for_each(|entry: Entry| sum.add(&entry));
            sum
        })
    }

    pub fn write(&mut self, entry: &Entry) -> Result<()> {
        let path = self.path();
        let file = match &self.file {
            Some(file) => file,
            None => {
                fs::create_dir_all(&self.folder).at(&self.folder)?;
                self.file.insert(fs::File::create(&path).at(&path)?)
            }
        };
        let mut bytes = serde_json::to_vec(entry).expect("our types have string keys");
        bytes.resize(bytes.len().max(ENTRY_BYTES), b' ');
        file.write_all_at(&bytes, 0).at(&path)
    }

    /// Spends on `run` from now on. What the command spent before it knew its run moves there.
    /// Returns whether another run was open, whose entry then stays where it is.
    pub fn open_run(&mut self, run: Digest) -> Result<bool> {
        let follows_another = ![command_line(), run].contains(&self.purpose);
        if follows_another {
            (self.process, self.file) = (rand::random(), None);
        }
        for path in files(&self.folder, command_line()) {
            let moved =
                path.with_file_name(run.to_string()).with_extension(path.extension().unwrap_or_default());
            fs::rename(&path, moved).at(&path)?;
        }
        (self.purpose, self.earlier) = (run, None);
        Ok(follows_another)
    }

    fn path(&self) -> PathBuf {
        self.folder.join(format!("{}.{:x}", self.purpose, self.process))
    }
}

/// Drops what this command line has spent outside any run.
pub fn forget_command(state_dir: &Path) {
    files(&state_dir.join(FOLDER), command_line()).for_each(|path| drop(fs::remove_file(path)));
}

fn command_line() -> Digest {
    Digest::of(std::env::args_os().skip(1).filter(|word| word != "--json").map(OsStringExt::into_vec))
}

fn files(folder: &Path, purpose: Digest) -> impl Iterator<Item = PathBuf> + use<> {
    let (entries, name) = (fs::read_dir(folder).into_iter().flatten().flatten(), purpose.to_string());
    entries.map(|entry| entry.path()).filter(move |path| path.file_stem().is_some_and(|stem| *stem == *name))
}
