//! Records as JSON lines in notes. Each line's header is parsed once, and its record when it is first asked for,
//! so a long history stays quick.

use std::{
    any::Any,
    cell::OnceCell,
    collections::{BTreeMap, BTreeSet},
    fs,
    io::Write,
    ops::Range,
    rc::Rc,
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Conditions, GateTest, History, Measurement, Part, Record};
use crate::{
    base::{Error, Result},
    git::{NOTES_REF, Oid, Repo},
    record::{Digest, FORMAT},
};

#[derive(Serialize)]
struct Written<'a, T> {
    v: u32,
    kind: &'a str,
    prefix: &'a str,
    at: Timestamp,
    #[serde(flatten)]
    record: &'a T,
}

/// The fields by which records are looked up.
#[derive(Deserialize)]
pub struct Header {
    v: u32,
    kind: String,
    prefix: String,
    at: Timestamp,
    pub run: Option<Digest>,
    pub label: Option<String>,
    #[serde(alias = "winner_harness")]
    pub harness: Option<Digest>,
    pub base_harness: Option<Digest>,
    pub split: Option<Part>,
}

struct Line {
    commit: Oid,
    header: Header,
    json: Range<usize>,
    /// None inside if it is damaged.
    record: OnceCell<Option<Box<dyn Any>>>,
}

#[derive(Clone, Debug)]
pub struct Noted<T> {
    pub commit: Oid,
    pub at: Timestamp,
    pub record: T,
}

/// All of this harness's records at one moment, oldest first.
pub struct Notes {
    tip: Option<Oid>,
    text: String,
    lines: Vec<Line>,
    unreadable: BTreeSet<Oid>,
}

impl Notes {
    /// Each line of `text` is a commit id, a space, and one line of that commit's note.
    pub(super) fn parse(tip: Option<Oid>, prefix: &str, text: String) -> Result<Self> {
        #[derive(Deserialize)]
        struct Format {
            v: u32,
        }
        let (mut lines, mut unreadable, mut end) = (Vec::new(), BTreeSet::new(), 0);
        for line in text.split_inclusive('\n') {
            end += line.len();
            // A person may write notes of their own under the same ref.
            let Some((commit, json)) = line.split_once(' ').filter(|(_, json)| json.starts_with('{')) else {
                continue;
            };
            let commit = Oid::try_from(commit.to_owned())?;
            let header = serde_json::from_str::<Header>(json).ok();
            let format = header.as_ref().map(|header| header.v);
            let format = format.or_else(|| Some(serde_json::from_str::<Format>(json).ok()?.v));
            if let Some(newer) = format.filter(|&format| format > FORMAT) {
                return Err(Error::input(format!(
                    "the notes hold records of format {newer}, and this program reads {FORMAT}"
                ))
                .hint("upgrade git-harness"));
            }
            match header {
                Some(header) if header.prefix == prefix => {
                    lines.push(Line { commit, header, json: end - json.len()..end, record: OnceCell::new() })
                }
                Some(_) => {}
                None => drop(unreadable.insert(commit)),
            }
        }
        lines.sort_by_key(|line| line.header.at);
        Ok(Self { tip, text, lines, unreadable })
    }

    pub fn exist(&self) -> bool {
        self.tip.is_some()
    }

    /// How many records there are.
    pub fn size(&self) -> usize {
        self.lines.len()
    }

    pub fn all<T: Record>(&self) -> impl DoubleEndedIterator<Item = Noted<T>> {
        self.select(|_| true)
    }

    pub fn select<T: Record>(
        &self,
        wanted: impl Fn(&Header) -> bool,
    ) -> impl DoubleEndedIterator<Item = Noted<T>> {
        self.lines.iter().filter(move |line| wanted(&line.header)).filter_map(|line| self.record(line))
    }

    pub fn on<T: Record>(&self, commit: Oid) -> impl DoubleEndedIterator<Item = Noted<T>> {
        self.lines.iter().filter(move |line| line.commit == commit).filter_map(|line| self.record(line))
    }

    pub fn of_run<T: Record>(&self, run: Digest) -> impl DoubleEndedIterator<Item = Noted<T>> {
        self.select(move |header| header.run == Some(run))
    }

    pub fn of_harness<T: Record>(&self, harness: Digest) -> impl DoubleEndedIterator<Item = Noted<T>> {
        self.select(move |header| header.harness == Some(harness))
    }

    /// Counts without parsing the records.
    pub fn count<T: Record>(&self, wanted: impl Fn(&Header) -> bool) -> usize {
        self.lines.iter().filter(|line| line.header.kind == T::KIND && wanted(&line.header)).count()
    }

    /// In one pass, the records whose `key` is one of the digests.
    pub fn grouped<T: Record>(
        &self,
        key: fn(&Header) -> Option<Digest>,
        digests: &[Digest],
    ) -> BTreeMap<Digest, Vec<T>> {
        let mut groups: BTreeMap<_, _> = digests.iter().map(|&digest| (digest, Vec::new())).collect();
        for line in &self.lines {
            if let Some(group) = key(&line.header).and_then(|digest| groups.get_mut(&digest)) {
                group.extend(self.record(line).map(|noted| noted.record));
            }
        }
        groups
    }

    fn record<T: Record>(&self, line: &Line) -> Option<Noted<T>> {
        if line.header.kind != T::KIND {
            return None;
        }
        let parse = || Some(Box::new(serde_json::from_str::<T>(&self.text[line.json.clone()]).ok()?) as _);
        let record = line.record.get_or_init(parse).as_ref()?.downcast_ref::<T>()?.clone();
        Some(Noted { commit: line.commit, at: line.header.at, record })
    }

    /// The commits with a line that is no record, or with a record that was asked for and did not parse.
    pub fn damaged(&self) -> BTreeSet<Oid> {
        let failed = self.lines.iter().filter(|line| line.record.get().is_some_and(Option::is_none));
        failed.map(|line| line.commit).chain(self.unreadable.iter().copied()).collect()
    }

    /// The latest probe of a harness, a whole one before a partial one. With `like`, only one that compares, and
    /// else one of the default executor if there is one.
    pub fn measurement(
        &self,
        harness: Digest,
        split: Part,
        like: Option<&Conditions>,
    ) -> Option<Measurement> {
        let all = self.select(|header| (header.harness, header.split) == (Some(harness), Some(split)));
        let all: Vec<Measurement> = all.map(|noted| noted.record).collect();
        let latest = all.iter().max_by_key(|probe| probe.executor.is_none());
        let like = like.or(latest.map(|probe| &probe.conditions))?.clone();
        all.into_iter().filter(|probe| probe.conditions == like).max_by_key(|probe| !probe.partial)
    }

    /// The latest test that a harness won its way into.
    pub fn gate_test(&self, winner: Digest) -> Option<GateTest> {
        self.of_harness(winner).next_back().map(|noted| noted.record)
    }
}

impl History<'_> {
    pub fn notes(&self) -> Result<Rc<Notes>> {
        let tip = self.repo().reference(NOTES_REF)?;
        if let Some(notes) = self.notes.borrow().as_ref().filter(|notes| notes.tip == tip) {
            return Ok(notes.clone());
        }
        let text = tip.map(|tip| read(self.repo(), tip)).transpose()?.unwrap_or_default();
        let notes = Rc::new(Notes::parse(tip, self.prefix(), text)?);
        self.notes.replace(Some(notes.clone()));
        Ok(notes)
    }

    /// Adds a record to a commit's note, unless it holds the same one already.
    pub fn note<T: Record>(&self, commit: Oid, record: &T) -> Result<()> {
        if self.notes()?.on::<T>(commit).any(|old| record.repeats(&old.record)) {
            return Ok(());
        }
        let line = Written { v: FORMAT, kind: T::KIND, prefix: self.prefix(), at: Timestamp::now(), record };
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
