//! How large the always-on text may be, and how much one candidate may change. All in characters.

use rustc_hash::FxHashMap;

use super::{
    Rule, Violation,
    words::{self, PAIR},
};
use crate::{
    config::HarnessConfig,
    harness::{
        Layout, Project,
        diff::{Edit, Edits},
    },
    record::Files,
};

const ALWAYS_REMOVABLE: usize = 1000;

/// `max_prompt_chars` for a base of this size, where the config sets none.
pub fn default_cap(size: usize) -> usize {
    (size * 3 / 2).max(24_000)
}

pub fn removable(config: &HarnessConfig, size: usize) -> usize {
    ((size as f64 * config.max_removed) as usize).max(ALWAYS_REMOVABLE)
}

pub fn too_large(layout: &Layout, cap: usize, before: &Files, after: &Files) -> Option<Violation> {
    let (size, allowed) = (layout.size(after), cap.max(layout.size(before)));
    let excess = size.checked_sub(allowed).filter(|&excess| excess > 0)?;
    let changed = before.changes(after).into_iter().find(|change| layout.is_always_on(change.path))?;
    let problem = format!("the always-on text grows to {size} characters, and max_prompt_chars is {cap}");
    Some(Rule::Size.broken(changed.path, problem, format!("make it {excess} characters shorter")))
}

pub fn too_sweeping(project: &Project, before: &Files, edits: &Edits) -> Vec<Violation> {
    let (config, layout) = (&project.config.harness, &project.layout);
    let mut found = Vec::new();
    let counts = |edit: &Edit| layout.is_always_on(&edit.path);
    let (gone, allowed) = (removed(edits.list.iter(), counts), removable(config, layout.size(before)));
    let largest = edits.list.iter().filter(|edit| counts(edit)).max_by_key(|edit| edit.removed.len());
    if let Some(edit) = largest.filter(|_| gone > allowed) {
        let problem =
            format!("{gone} characters of the always-on text are gone, and at most {allowed} may go");
        let remedy = "put the old text back, and make small edits to it";
        found.push(Rule::Removed.broken(&edit.path, problem, remedy).at(edit.line));
    }
    if let Some((most, edit)) = config.max_edits.and_then(|most| Some((most, edits.list.get(most)?))) {
        let problem = format!("there are {} separate edits, and max_edits is {most}", edits.list.len());
        found.push(
            Rule::Edits.broken(&edit.path, problem, "keep those that fix the most cases").at(edit.line),
        );
    }
    found
}

/// The characters that the edits which `count` take away and no edit puts back. Moved text is not gone, and of
/// a reworded sentence only the words that changed are.
pub fn removed<'a>(edits: impl Iterator<Item = &'a Edit> + Clone, counts: impl Fn(&Edit) -> bool) -> usize {
    let (mut pieces, mut pairs) = (FxHashMap::<&str, usize>::default(), FxHashMap::<u64, usize>::default());
    for edit in edits.clone() {
        *pieces.entry(edit.added.trim()).or_default() += 1;
    }
    let old = edits.filter(|edit| counts(edit)).map(|edit| edit.removed.trim());
    let unmoved: Vec<&str> = old.filter(|piece| !take(pieces.get_mut(piece))).collect();
    for (piece, times) in pieces {
        for (_, pair) in words::runs(&words::split(piece), PAIR) {
            *pairs.entry(pair).or_default() += times;
        }
    }
    let gone = |piece: &str| {
        let words = words::split(piece);
        let mut kept = vec![false; words.len()];
        for (range, _) in words::runs(&words, PAIR).filter(|(_, pair)| take(pairs.get_mut(pair))) {
            kept[range].fill(true);
        }
        // The marks between two words that stay are taken to stay too.
        let (mut gone, mut from, mut lost) = (0, 0, words.is_empty());
        for (word, kept) in words.iter().zip(kept) {
            if kept {
                gone += if lost { piece[from..word.start.max(from)].chars().count() } else { 0 };
                from = word.end;
            }
            lost = !kept;
        }
        gone + if lost { piece[from..].chars().count() } else { 0 }
    };
    unmoved.into_iter().map(gone).sum()
}

/// Uses up one, if one is left.
fn take(left: Option<&mut usize>) -> bool {
    left.filter(|left| **left > 0).map(|left| *left -= 1).is_some()
}
