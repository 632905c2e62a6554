//! Case text where it must not be: copied into the harness, or quoted in what gets committed.

use std::{
    borrow::Cow,
    cell::LazyCell,
    collections::{BTreeMap, BTreeSet, HashSet},
    ops::Range,
};

use rustc_hash::FxHashMap;

use super::{
    Author, Rule, Violation,
    overlap::{Hit, Index, Overlap},
    words::{self, Break, WORD, Word},
};
use crate::{
    base::text,
    cases::{Case, Cases, Input, label},
    record::{Files, Split},
};

/// What can be copied, and the least weight at which it is more than a common phrase: a whole text, one line or
/// item of it, or one long sentence.
const PARTS: [(Break, usize); 3] =
    [(Break::Text, 5 * WORD), (Break::Line, 6 * WORD), (Break::Sentence, 10 * WORD)];
/// A copy that is not exact shares at least this much.
const PHRASE: usize = 6 * WORD;

/// A part of a case that the text repeats.
struct Repeat<C> {
    case: C,
    part: Vec<Word>,
    overlaps: Vec<Overlap>,
    /// How many cases have this same part; 0 once it is the whole of one.
    cases: usize,
}

/// What an executor is given, and the expected output unless that is the name of a class.
fn texts<'a>(cases: &Cases, case: &'a Case) -> Vec<Cow<'a, str>> {
    let mut texts = vec![case.text()];
    if let Input::Row(row) = &case.input {
        texts.extend(row.fields.values().filter_map(|field| field.as_str()).map(Cow::from));
    }
    if cases.classes.is_empty() {
        texts.extend(case.expected.iter().flat_map(|label| label::members(label)));
    }
    texts.dedup();
    texts
}

/// The words of every text of every case.
pub fn split(cases: &Cases) -> impl Iterator<Item = (&Case, Vec<Word>)> {
    cases
        .all
        .iter()
        .flat_map(|case| texts(cases, case).into_iter().map(move |text| (case, words::split(&text))))
}

/// Calls `visit` with each text that has two words in a row in common with the index.
fn stream<C>(
    texts: impl Iterator<Item = (C, Vec<Word>)>,
    index: &Index,
    mut visit: impl FnMut(C, &[Word], &[Hit]),
) {
    for (case, words) in texts {
        let hits = index.hits(&words);
        if !hits.is_empty() {
            visit(case, &words, &hits);
        }
    }
}

/// The parts of the cases that the index repeats, without those that a template puts into many cases.
fn repeats<'a>(
    cases: &'a Cases,
    threshold: f64,
    index: &Index,
    wanted: impl Fn(&Case) -> bool,
) -> Vec<Repeat<&'a Case>> {
    let found = repeated_parts(split(cases).filter(|(case, _)| wanted(case)), threshold, index);
    found.filter(|repeat| repeat.cases <= (cases.all.len() / 5).max(2)).collect()
}

fn repeated_parts<C: Copy>(
    texts: impl Iterator<Item = (C, Vec<Word>)>,
    threshold: f64,
    index: &Index,
) -> impl Iterator<Item = Repeat<C>> {
    let mut found = FxHashMap::<u64, Repeat<C>>::default();
    stream(texts, index, |case, words, hits| {
        for (level, least) in PARTS {
            let mut start = 0;
            for part in words.chunk_by(|_, next| next.after < level) {
                let range = start..start + part.len();
                start = range.end;
                let (weight, is_whole) = (words::weight(part), part.len() == words.len());
                let seen_above =
                    part[0].after > level && words.get(start).is_none_or(|next| next.after > level);
                if weight < least || seen_above {
                    continue;
                }
                if let Some(known) = found.get_mut(&words::hash(part)) {
                    known.cases = if is_whole || known.cases == 0 { 0 } else { known.cases + 1 };
                    continue;
                }
                let needed = ((weight as f64 * threshold).ceil() as usize).max(PHRASE.min(weight));
                let overlaps = index.overlaps(words, hits, range, needed);
                if !overlaps.is_empty() {
                    let repeat =
                        Repeat { case, part: part.to_vec(), overlaps, cases: usize::from(!is_whole) };
                    found.insert(words::hash(part), repeat);
                }
            }
        }
    });
    found.into_values()
}

/// The old text, the lines that are new, and for each of those its start, path and line number.
fn new_lines<'a>(before: &'a Files, after: &'a Files) -> (String, String, Vec<(usize, &'a str, usize)>) {
    let old: String = before.values().map(|file| file.text() + "\n").collect();
    let old_lines: HashSet<&str> = old.lines().collect();
    let (mut new, mut origins) = (String::new(), Vec::new());
    for change in before.changes(after) {
        for (at, line) in change.texts().1.lines().enumerate().filter(|(_, line)| !old_lines.contains(line)) {
            origins.push((new.len(), change.path, at + 1));
            new.extend([line, "\n"]);
        }
    }
    (old, new, origins)
}

/// False only if [`check`] would find nothing among the cases that these are the texts of.
pub fn is_possible(
    texts: impl Iterator<Item = Vec<Word>>,
    threshold: f64,
    before: &Files,
    after: &Files,
) -> bool {
    let index = Index::new(&new_lines(before, after).1);
    repeated_parts(texts.map(|words| ((), words)), threshold, &index).next().is_some()
}

/// The new lines that repeat a case more fully than the old files did.
pub fn check(cases: &Cases, threshold: f64, author: Author, before: &Files, after: &Files) -> Vec<Violation> {
    let (old, new, origins) = new_lines(before, after);
    if new.is_empty() {
        return Vec::new();
    }
    // To name a class such as `lost_or_stolen_card` is not to copy a case that has those words.
    let names = cases.classes.iter().filter(|class| class.contains('_'));
    let unnamed = names.fold(new.clone(), |text, name| text.replace(name, &"x".repeat(name.len())));
    let base = LazyCell::new(|| Index::new(&old));
    let mut lines = BTreeMap::new();
    let could_see = |case: &Case| case.split == Split::Train || !matches!(author, Author::Editor(_));
    for Repeat { case, part, overlaps, .. } in repeats(cases, threshold, &Index::new(&unnamed), could_see) {
        let hits = base.hits(&part);
        for overlap in overlaps {
            if base.overlaps(&part, &hits, 0..part.len(), overlap.weight).is_empty() {
                let middle = overlap.range.start.midpoint(overlap.range.end);
                let (_, path, line) = origins[origins.partition_point(|origin| origin.0 <= middle) - 1];
                let closest = lines.entry((path, line)).or_default();
                *closest = (overlap.weight, case.id.as_str(), &new[overlap.range]).max(*closest);
            }
        }
    }
    let violation = |((path, line), (_, id, words)): ((&str, usize), (usize, &str, &str))| {
        // An editor gets the same words for every case, so they say nothing of one that is held out.
        let case = if author == Author::Person { format!("case {id}") } else { "a case".into() };
        let remedy = "state the general rule in your own words, or make up an example of your own";
        let problem = format!("the words {:?} repeat the text of {case}", text::line(words, 300));
        Rule::Copy.broken(path, problem, remedy).at(line)
    };
    lines.into_iter().map(violation).collect()
}

/// The bytes of `text` that quote a case, in order. If case text is `shared`, only copies of held-out cases
/// count. If not, so does any phrase, and three words that are a whole case or stand in quotation marks.
pub fn quotes(cases: &Cases, threshold: f64, shared: bool, text: &str) -> Vec<Range<usize>> {
    let index = Index::new(text);
    let repeats = repeats(cases, threshold, &index, |case| !shared || case.split == Split::Holdout);
    let overlaps = repeats.into_iter().flat_map(|repeat| repeat.overlaps);
    let mut ranges: HashSet<_> = overlaps.map(|overlap| overlap.range).collect();
    if !shared {
        stream(split(cases), &index, |_, words, hits| {
            let least = PHRASE.min(words::weight(words));
            let quoted =
                |run: &Overlap| text[..run.range.start].ends_with(['"', '\'', '`', '“', '‘', '「', '『']);
            let runs = index.shared_runs(words, hits).into_iter();
            ranges.extend(runs.filter(|run| run.weight >= least || quoted(run)).map(|run| run.range));
        });
    }
    let mut ranges: Vec<_> = ranges.into_iter().collect();
    ranges.sort_by_key(|range| range.start);
    ranges
}

/// All texts share one pass over the cases. A pass finds a case in a few places only, so it is repeated on the rest.
pub fn quoting_held_out(cases: &Cases, threshold: f64, texts: &[String]) -> BTreeSet<usize> {
    let mut found = BTreeSet::new();
    while found.len() < texts.len() {
        let (mut joined, mut starts) = (String::new(), Vec::new());
        for (place, text) in texts.iter().enumerate().filter(|(place, _)| !found.contains(place)) {
            starts.push((joined.len(), place));
            joined.extend([text, "\n"]);
        }
        let ranges = quotes(cases, threshold, true, &joined);
        if ranges.is_empty() {
            break;
        }
        let middles = ranges.iter().map(|range| range.start.midpoint(range.end));
        found.extend(middles.map(|middle| starts[starts.partition_point(|start| start.0 <= middle) - 1].1));
    }
    found
}
