//! Records as JSON lines in notes. Lines are parsed only when asked for, so a long history stays quick.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    fs,
    io::Write,
    rc::Rc,
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{History, Record};
use crate::{
    base::{Error, Result},
    git::{NOTES_REF, Oid, Repo},
    record::{Digest, FORMAT},
};

#[derive(Serialize, Deserialize)]
struct Line<T> {
    v: u32,
    kind: String,
    prefix: String,
    at: Timestamp,
    #[serde(flatten)]
    record: T,
}

#[derive(Clone, Debug)]
pub struct Noted<T> {
    pub commit: Oid,
    pub at: Timestamp,
    pub record: T,
}

/// All of this harness's records at one moment.
pub struct Notes {
    tip: Option<Oid>,
    prefix: String,
    /// Each line is a commit id, a space, and one line of that commit's note.
    text: String,
    damaged: RefCell<BTreeSet<Oid>>,
}

impl Notes {
    pub fn exist(&self) -> bool {
        self.tip.is_some()
    }

    /// How many records there are, those of other harnesses included.
    pub fn size(&self) -> usize {
        self.text.lines().count()
    }

    /// Oldest first.
    pub fn all<T: Record>(&self) -> std::vec::IntoIter<Noted<T>> {
        self.mentioning("")
    }

    /// The records whose line or commit id holds `text`, oldest first.
    pub fn mentioning<T: Record>(&self, text: &str) -> std::vec::IntoIter<Noted<T>> {
        self.parsed(self.lines::<T>().filter(|line| line.contains(text)))
    }

    /// How many records' lines hold `text`.
    pub fn count<T: Record>(&self, text: &str) -> usize {
        self.lines::<T>().filter(|line| line.contains(text)).count()
    }

    /// In one pass, the records whose `field` is one of the digests, oldest first.
    pub fn by_digest<T: Record>(&self, field: &str, digests: &[Digest]) -> BTreeMap<Digest, Vec<T>> {
        let key = format!(r#""{field}":""#);
        let mut lines: BTreeMap<Digest, Vec<&str>> =
            digests.iter().map(|&digest| (digest, Vec::new())).collect();
        for line in self.lines::<T>() {
            let value = line.rsplit_once(&key).and_then(|(_, rest)| rest.split('"').next());
            if let Some(wanted) = value.and_then(|hex| lines.get_mut(&hex.to_owned().try_into().ok()?)) {
                wanted.push(line);
            }
        }
        let records = |lines: Vec<&str>| self.parsed(lines.into_iter()).map(|noted| noted.record).collect();
        lines.into_iter().map(|(digest, lines)| (digest, records(lines))).collect()
    }

    fn lines<T: Record>(&self) -> impl Iterator<Item = &str> {
        let start = format!(r#"{{"v":{FORMAT},"kind":"{}","prefix":"{}","#, T::KIND, self.prefix);
        self.text
            .lines()
            .filter(move |line| line.split_once(' ').is_some_and(|(_, json)| json.starts_with(&start)))
    }

    fn parsed<'a, T: Record>(&self, lines: impl Iterator<Item = &'a str>) -> std::vec::IntoIter<Noted<T>> {
        let parse = |line: &str| {
            let (commit, json) = line.split_once(' ')?;
            let commit = commit.to_owned().try_into().ok()?;
            let Ok(Line { at, record, .. }) = serde_json::from_str(json) else {
                self.damaged.borrow_mut().insert(commit);
                return None;
            };
            Some(Noted { commit, at, record })
        };
        let mut records: Vec<Noted<T>> = lines.filter_map(parse).collect();
        records.sort_by_key(|noted| noted.at);
        records.into_iter()
    }

    /// The commits with a record that was asked for, and did not parse.
    pub fn damaged(&self) -> BTreeSet<Oid> {
        self.damaged.borrow().clone()
    }
}

impl History<'_> {
    pub fn notes(&self) -> Result<Rc<Notes>> {
        let tip = self.repo().reference(NOTES_REF)?;
        if let Some(notes) = self.notes.borrow().as_ref().filter(|notes| notes.tip == tip) {
            return Ok(notes.clone());
        }
        let text = tip.map(|tip| read(self.repo(), tip)).transpose()?.unwrap_or_default();
        let version = |line: &str| line.split_once(r#" {"v":"#)?.1.split_once(',')?.0.parse::<u32>().ok();
        if let Some(newer) = text.lines().filter_map(version).find(|&version| version > FORMAT) {
            return Err(Error::input(format!(
                "the notes hold records of format {newer}, and this program reads {FORMAT}"
            ))
            .hint("upgrade git-harness"));
        }
        let notes = Rc::new(Notes { tip, prefix: self.prefix().into(), text, damaged: RefCell::default() });
        self.notes.replace(Some(notes.clone()));
        Ok(notes)
    }

    /// Adds a record to a commit's note, unless it holds the same one already.
    pub fn note<T: Record>(&self, commit: Oid, record: &T) -> Result<()> {
        if self
            .notes()?
            .mentioning::<T>(&commit.to_string())
            .any(|old| old.commit == commit && record.repeats(&old.record))
        {
            return Ok(());
        }
        let line = Line {
            v: FORMAT,
            kind: T::KIND.into(),
            prefix: self.prefix().into(),
            at: Timestamp::now(),
            record,
        };
        let line = serde_json::to_string(&line).expect("our types have string keys");
        self.repo().add_notes(&BTreeMap::from([(commit, line)]), None)
    }
}

/// Reading thousands of notes takes too long for `status`, so a copy is kept and only what changed is read.
fn read(repo: &Repo, tip: Oid) -> Result<String> {
    let path = repo.state_dir().join("notes");
    let copy = fs::read_to_string(&path).unwrap_or_default();
    let header = |tip: Oid, text: &str| format!("{tip} {}", Digest::of([text]));
    let known = copy.split_once('\n').and_then(|(first, text)| {
        let since = Oid::try_from(first.split_once(' ')?.0.to_owned()).ok()?;
        (first == header(since, text) && repo.has_commit(since)).then_some((since, text))
    });
    let (since, old) = known.unzip();
    if since == Some(tip) {
        return Ok(old.unwrap_or_default().to_owned());
    }
    let changed: BTreeMap<String, String> =
        repo.notes(since, tip)?.into_iter().map(|(commit, note)| (commit.to_string(), note)).collect();
    let stands = |line: &&str| line.split_once(' ').is_some_and(|(commit, _)| !changed.contains_key(commit));
    let mut text: String = old.unwrap_or_default().split_inclusive('\n').filter(stands).collect();
    for (commit, note) in &changed {
        text.extend(note.lines().flat_map(|line| [commit, " ", line, "\n"]));
    }
    // The copy only saves time: a read-only or full disk must not stop a look at the history.
    let _ = fs::create_dir_all(repo.state_dir())
        .and_then(|()| fs::File::create(&path))
        .and_then(|mut file| write!(file, "{}\n{text}", header(tip, &text)));
    Ok(text)
}
