//! Tidying the library, as a commit for a person to review.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::{Entry, FOLDER, Library, Origin, Uses};
use crate::{
    base::{Error, Result, text},
    record::{Change, Digest, FORMAT, Files},
};

/// The share of their terms that two lessons on one subject have in common.
const ALIKE: f64 = 0.7;
/// So many uses without a gain retire an entry.
const FAIR_TRIAL: usize = 3;
const NEGATIONS: &[&str] = &["not", "no", "never", "don", "avoid", "without", "cannot"];
const CJK_NEGATIONS: [char; 5] = ['不', '勿', '禁', '没', '免'];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(tag = "action", rename_all = "lowercase")]
pub enum Tidied {
    Merged { id: String, into: String },
    Retired { id: String, used: usize },
    Contradicts { id: String, other: String },
}

impl std::fmt::Display for Tidied {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Merged { id, into } => write!(f, "merge {id} into {into}"),
            Self::Retired { id, used } => write!(f, "retire {id}: used {used} times, never helped"),
            Self::Contradicts { id, other } => write!(f, "mark {id} and {other} as at odds"),
        }
    }
}

#[derive(Debug, Serialize)]
pub struct Compaction {
    /// None when there is nothing to tidy.
    pub branch: Option<String>,
    pub changes: Vec<Tidied>,
}

impl Library {
    /// Proposes merges, retirements and marks on a new branch. A retired entry keeps its page, so that no older
    /// branch brings it back.
    pub fn compact(&self) -> Result<Compaction> {
        if let Some(path) = self.repo.uncommitted(&[FOLDER])?.first() {
            return Err(Error::input(format!("{path} has uncommitted changes")).hint("commit them first"));
        }
        let changes = self.plan();
        if changes.is_empty() {
            return Ok(Compaction { branch: None, changes });
        }
        let head = self.repo.head()?;
        let mut written = self.waiting(head)?;
        for entry in self.tidied(&changes).values() {
            written.extend(entry.files());
        }
        let dropped = changes.iter().filter_map(|change| match change {
            Tidied::Retired { id, .. } => Some(format!("{FOLDER}/{id}/harness/")),
            _ => None,
        });
        let dropped: Vec<String> = dropped.collect();
        written.retain(|path, _| !dropped.iter().any(|folder| path.starts_with(folder)));
        let removed =
            self.repo.files(head, &dropped.iter().map(String::as_str).collect::<Vec<_>>(), |_| true)?;
        let edits: Vec<Change> = Files::changes(&removed, &written);
        let tree = self.repo.write_tree(Some(head), &edits)?;
        let branch = format!("{}/compact-{}", self.prefix, Digest::of([tree.to_string()]).short());
        let name = format!("refs/heads/{branch}");
        if self.repo.reference(&name)?.is_none() {
            let body: String = changes.iter().map(|change| format!("- {change}\n")).collect();
            let commit = self.repo.write_commit(tree, &[head], &format!("Compact the library\n\n{body}"))?;
            self.repo.swap_ref(&name, None, Some(commit))?;
        }
        Ok(Compaction { branch: Some(branch), changes })
    }

    fn plan(&self) -> Vec<Tidied> {
        let ours = |entry: &&Entry| {
            matches!(entry.origin, Origin::Tracked | Origin::Waiting)
                && entry.problem.is_none()
                && entry.facts.format <= FORMAT
        };
        let mut changes = BTreeSet::new();
        let mut kept = Vec::new();
        for entry in self.live().filter(ours) {
            match self.uses(entry) {
                Uses { used, helped: 0 } if used >= FAIR_TRIAL => {
                    changes.insert(Tidied::Retired { id: entry.id.clone(), used });
                }
                _ => kept.push(entry),
            }
        }
        // The entry that helped most stands for its duplicates; of equals, the newest.
        kept.sort_by_key(|entry| std::cmp::Reverse((self.uses(entry).helped, entry.facts.merged.len())));
        let (duplicates, mut opposed) = compare_lessons(&kept);
        let merged: BTreeSet<&str> = duplicates.iter().map(|(entry, _)| entry.id.as_str()).collect();
        kept.retain(|entry| !merged.contains(entry.id.as_str()));
        opposed.extend(opposite_results(&kept));
        for (entry, into) in duplicates {
            changes.insert(Tidied::Merged { id: entry.id.clone(), into: into.id.clone() });
        }
        for (a, b) in opposed.into_iter().filter(|(a, b)| !a.facts.contradicts.contains(&b.id)) {
            let (id, other) = ((&a.id).min(&b.id).clone(), (&a.id).max(&b.id).clone());
            changes.insert(Tidied::Contradicts { id, other });
        }
        changes.into_iter().collect()
    }

    /// The entries that `changes` touch, as they are afterwards.
    fn tidied<'a>(&self, changes: &'a [Tidied]) -> BTreeMap<&'a str, Entry> {
        let known: BTreeMap<&str, &Entry> = self.live().map(|entry| (entry.id.as_str(), entry)).collect();
        let mut touched = BTreeMap::new();
        let mut edit = |id: &'a str, change: &dyn Fn(&mut Entry)| {
            let entry = touched.entry(id).or_insert_with(|| known[id].clone());
            entry.facts.format = FORMAT;
            change(entry);
        };
        for change in changes {
            match change {
                Tidied::Merged { id, into } => {
                    let duplicate = known[id.as_str()];
                    edit(id, &|entry| {
                        entry.facts.retired = Some(format!("merged into {into}"));
                        entry.facts.merged.clear();
                    });
                    edit(into, &|entry| absorb(entry, duplicate));
                }
                Tidied::Retired { id, used } => {
                    edit(id, &|entry| entry.facts.retired = Some(format!("used {used} times, never helped")));
                }
                Tidied::Contradicts { id, other } => {
                    edit(id, &|entry| entry.facts.contradicts.push(other.clone()));
                    edit(other, &|entry| entry.facts.contradicts.push(id.clone()));
                }
            }
        }
        touched
    }
}

/// Takes over a duplicate's lines that hold a new term, and what it tried in vain.
fn absorb(entry: &mut Entry, duplicate: &Entry) {
    let known: BTreeSet<String> = text::terms(&entry.lesson).into_iter().collect();
    let new =
        duplicate.lesson.lines().filter(|line| text::terms(line).iter().any(|term| !known.contains(term)));
    entry.lesson.extend(new.flat_map(|line| ["\n\n", line]));
    entry.facts.merged.extend([&duplicate.id].into_iter().chain(&duplicate.facts.merged).cloned());
    for failed in duplicate.facts.tried.iter().filter(|tried| !tried.helped()) {
        if entry.facts.tried.iter().all(|tried| tried.summary != failed.summary) {
            // Its uses are still counted from the duplicate's own page.
            entry.facts.tried.push(super::Tried { used: Vec::new(), ..failed.clone() });
        }
    }
}

type Pairs<'a> = Vec<(&'a Entry, &'a Entry)>;

/// Lessons in much the same words: duplicates of an earlier one, or its opposite if only one of them negates.
fn compare_lessons<'a>(entries: &[&'a Entry]) -> (Pairs<'a>, Pairs<'a>) {
    let terms: Vec<BTreeSet<String>> =
        entries.iter().map(|entry| text::terms(&entry.lesson).into_iter().collect()).collect();
    let mut holders = FxHashMap::<&str, usize>::default();
    terms.iter().flatten().for_each(|term| *holders.entry(term).or_default() += 1);
    let (mut duplicates, mut opposed) = (Vec::new(), Vec::new());
    let mut by_rare_term = FxHashMap::<&str, Vec<usize>>::default();
    for (at, own) in terms.iter().enumerate() {
        // Two sets that are alike share one of the rarest terms of each, so few pairs need comparing.
        let mut rare: Vec<&str> = own.iter().map(String::as_str).collect();
        rare.sort_by_key(|term| holders[term]);
        rare.truncate(own.len() + 1 - (own.len() as f64 * ALIKE) as usize);
        let near: BTreeSet<usize> =
            rare.iter().filter_map(|term| by_rare_term.get(term)).flatten().copied().collect();
        let alike = near.into_iter().filter(|&other| {
            let shared = own.intersection(&terms[other]).count();
            shared as f64 >= ALIKE * (own.len() + terms[other].len() - shared) as f64
        });
        let (same, opposite): (Vec<usize>, Vec<usize>) =
            alike.partition(|&other| negations(&entries[other].lesson) == negations(&entries[at].lesson));
        if let Some(&earlier) = same.first() {
            duplicates.push((entries[at], entries[earlier]));
            continue;
        }
        opposed.extend(opposite.into_iter().map(|other| (entries[at], entries[other])));
        rare.into_iter().for_each(|term| by_rare_term.entry(term).or_default().push(at));
    }
    (duplicates, opposed)
}

fn negations(lesson: &str) -> usize {
    let lesson = text::fold(lesson);
    text::tokens(&lesson).filter(|word| NEGATIONS.contains(word) || word.starts_with(CJK_NEGATIONS)).count()
}

/// One and the same harness gained in one entry and lost in another.
fn opposite_results<'a>(entries: &[&'a Entry]) -> Pairs<'a> {
    let results = || {
        let tried =
            entries.iter().flat_map(|&entry| entry.facts.tried.iter().map(move |tried| (entry, tried)));
        tried.filter(|(_, tried)| tried.digest != Digest::default())
    };
    let gained: BTreeMap<Digest, &Entry> =
        results().filter(|(_, tried)| tried.helped()).map(|(entry, tried)| (tried.digest, entry)).collect();
    let lost = results().filter(|(_, tried)| tried.gain().is_some_and(|gain| gain < 0.0));
    let pairs = lost.filter_map(|(entry, tried)| Some((entry, *gained.get(&tried.digest)?)));
    pairs.filter(|(a, b)| a.id != b.id).collect()
}
