//! Records as JSON lines in notes. Each line's header is parsed once, and its record when it is first asked for,
//! so a long history stays quick.

use std::{
    any::Any,
    cell::OnceCell,
    collections::{BTreeMap, BTreeSet},
    fs,
    io::Write,
    rc::Rc,
};

use jiff::Timestamp;
use rustc_hash::FxHashSet;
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
    json: Box<str>,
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
#[derive(Default)]
pub struct Notes {
    tip: Option<Oid>,
    lines: Vec<Rc<Line>>,
    unreadable: BTreeSet<Oid>,
}

impl Notes {
    /// Each line of `text` is a commit id, a space, and one line of that commit's note.
    pub(super) fn parse(tip: Option<Oid>, prefix: &str, text: &str) -> Result<Self> {
        let mut notes = Self { tip, ..Self::default() };
        let lines = text.lines().filter_map(|line| line.split_once(' '));
        notes.add(
            prefix,
            lines.filter_map(|(commit, line)| Some((commit.to_owned().try_into().ok()?, line))),
        )?;
        Ok(notes)
    }

    /// These notes at `tip`, where those of some commits have `changed`. Only the new lines are parsed.
    fn updated(&self, tip: Oid, prefix: &str, changed: &BTreeMap<Oid, String>) -> Result<Self> {
        let lines = changed.iter().flat_map(|(&commit, note)| note.lines().map(move |line| (commit, line)));
        let mut new = FxHashSet::from_iter(lines.clone());
        let standing = self
            .lines
            .iter()
            .filter(|line| !changed.contains_key(&line.commit) || new.remove(&(line.commit, &*line.json)));
        let mut notes = Self {
            tip: Some(tip),
            lines: standing.cloned().collect(),
            unreadable: self
                .unreadable
                .iter()
                .copied()
                .filter(|commit| !changed.contains_key(commit))
                .collect(),
        };
        notes.add(prefix, lines.filter(|line| new.contains(line)))?;
        Ok(notes)
    }

    fn add<'a>(&mut self, prefix: &str, lines: impl Iterator<Item = (Oid, &'a str)>) -> Result<()> {
        #[derive(Deserialize)]
        struct Format {
            v: u32,
        }
        // A person may write notes of their own under the same ref.
        for (commit, json) in lines.filter(|(_, line)| line.starts_with('{')) {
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
                Some(header) if header.prefix == prefix => self.lines.push(Rc::new(Line {
                    commit,
                    header,
                    json: json.into(),
                    record: OnceCell::new(),
                })),
                Some(_) => {}
                None => drop(self.unreadable.insert(commit)),
            }
        }
        self.lines.sort_by_key(|line| line.header.at);
        Ok(())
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
        let parse = || Some(Box::new(serde_json::from_str::<T>(&line.json).ok()?) as _);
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
        let (repo, known) = (self.repo(), self.notes.take());
        let notes = match (known, tip) {
            (Some(known), _) if known.tip == tip => known,
            (_, None) => Rc::default(),
            (Some(known), Some(tip)) if known.tip.is_some_and(|since| repo.has_commit(since)) => {
                known.updated(tip, self.prefix(), &repo.notes(known.tip, tip)?)?.into()
            }
            (_, Some(tip)) => Notes::parse(Some(tip), self.prefix(), &read(repo, tip)?)?.into(),
        };
        self.notes.replace(Some(notes.clone()));
        Ok(notes)
    }

    /// Another view, which starts from the notes that this one has read.
    pub fn fork(&self) -> Result<Self> {
        Ok(Self { project: self.project, notes: Some(self.notes()?).into() })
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

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::base::seeded())]

        #[test]
        fn an_update_parses_only_new_lines_and_equals_a_fresh_read(
            before in prop::collection::btree_set((0..4u8, 0..6u8), 0..16),
            after in prop::collection::btree_set((0..4u8, 0..6u8), 0..16),
        ) {
            let oid = |commit: u8| Oid::try_from(format!("{commit:040}")).unwrap();
            let json = |&(commit, second): &(u8, u8)| match second {
                0 => "{damaged\n".to_owned(),
                _ => format!(r#"{{"v":1,"kind":"k","prefix":"h","at":"2026-01-01T00:0{commit}:0{second}Z"}}"#) + "\n",
            };
            let read = |lines: &BTreeSet<(u8, u8)>| {
                let text: String = lines.iter().map(|line| format!("{} {}", oid(line.0), json(line))).collect();
                Notes::parse(None, "h", &text).unwrap()
            };
            let note = |commit: u8| (oid(commit), after.range((commit, 0)..(commit + 1, 0)).map(json).collect());
            let changed = before.symmetric_difference(&after).map(|line| note(line.0)).collect();
            let (old, fresh) = (read(&before), read(&after));
            let updated = old.updated(oid(9), "h", &changed).unwrap();
            let held = |notes: &Notes| Vec::from_iter(notes.lines.iter().map(|line| line.json.clone()));
            prop_assert_eq!((held(&updated), updated.damaged()), (held(&fresh), fresh.damaged()));
            let parsed = updated.lines.iter().filter(|line| Rc::strong_count(line) == 1).count();
            prop_assert_eq!(parsed, after.difference(&before).filter(|line| line.1 > 0).count());
        }
    }
}
