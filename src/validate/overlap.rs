//! How much of a case a text repeats. The text is indexed and the cases are streamed past it, so time is linear
//! in both and memory does not grow with the cases.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::words::{self, PAIR, WORD, Word};

/// How many places are tried for one case. Its rarest pairs of words choose them.
const PLACES: usize = 12;
/// A copy is a passage: somewhere it has this much in a row, and not only pairs that any text on the subject has.
const PASSAGE: usize = 4 * WORD;

pub struct Index {
    words: Vec<Word>,
    /// Where each pair of words starts, in order.
    places: FxHashMap<u64, Vec<usize>>,
}

/// A pair of a case's words that the text also has.
pub struct Hit<'a> {
    words: Range<usize>,
    places: &'a [usize],
}

/// One place in the text that repeats much of a case.
pub struct Overlap {
    pub weight: usize,
    /// In bytes of the text.
    pub range: Range<usize>,
}

impl Index {
    pub fn new(text: &str) -> Self {
        let (words, mut places) = (words::split(text), FxHashMap::<_, Vec<_>>::default());
        for (range, pair) in words::runs(&words, PAIR) {
            places.entry(pair).or_default().push(range.start);
        }
        Self { words, places }
    }

    pub fn hits(&self, case: &[Word]) -> Vec<Hit<'_>> {
        let hit = |(words, pair)| Some(Hit { words, places: self.places.get(&pair)? });
        words::runs(case, PAIR).filter_map(hit).collect()
    }

    /// The places that repeat at least `needed` of a part of the case. The shared pairs must lie close together:
    /// spread over a long prompt, they would cover any short case.
    pub fn overlaps(&self, case: &[Word], hits: &[Hit], part: Range<usize>, needed: usize) -> Vec<Overlap> {
        let hits = &hits[hits.partition_point(|hit| hit.words.start < part.start)..];
        let hits = &hits[..hits.partition_point(|hit| hit.words.end <= part.end)];
        let total = words::weight(&case[part.clone()]);
        let spare = total.saturating_sub(needed);
        // In mixed scripts the last word may lie in no pair, as in "room 三", and so cannot be missed.
        let tail = part.end.saturating_sub(PAIR + 1).max(part.start);
        let last = words::runs(&case[tail..part.end], PAIR).last();
        let part = part.start..last.map_or(part.end, |(run, _)| tail + run.end);
        if missing(case, &part, hits, spare, |_| true).is_none() {
            return Vec::new();
        }
        let mut rarest: Vec<&Hit> = hits.iter().collect();
        rarest.sort_by_key(|hit| hit.places.len());
        let starts = rarest.iter().flat_map(|hit| {
            hit.places.iter().map(|place| place.saturating_sub(hit.words.start - part.start))
        });
        // Room for words put in, and for clauses that changed places.
        let slack = part.len() / 2 + 2;
        let mut tried: Vec<usize> = Vec::new();
        let mut found = Vec::new();
        for start in starts {
            if tried.len() == PLACES {
                break;
            } else if tried.iter().any(|other| other.abs_diff(start) <= slack / 2) {
                continue;
            }
            tried.push(start);
            let window = start.saturating_sub(slack)..start + part.len() + slack;
            let place = |hit: &Hit| {
                let first = hit.places.get(hit.places.partition_point(|&place| place < window.start));
                first.copied().filter(|place| window.contains(place))
            };
            if let Some(missing) = missing(case, &part, hits, spare, |hit| place(hit).is_some()) {
                let spans = hits.iter().filter_map(|hit| Some(self.bytes(place(hit)?, hit.words.len())));
                let range = spans.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end));
                let places: Vec<_> = hits.iter().map(|hit| (hit, place(hit))).collect();
                let range = range.filter(|_| self.longest_run(case, &places) >= PASSAGE.min(total));
                found.extend(range.map(|range| Overlap { weight: total - missing, range }));
            }
        }
        found
    }

    /// The weight of the longest run of the case's words that the text has from one of these places on.
    fn longest_run(&self, case: &[Word], places: &[(&Hit, Option<usize>)]) -> usize {
        let run = |&(hit, place): &(&Hit, Option<usize>)| {
            let same = case[hit.words.start..].iter().zip(&self.words[place?..]).take(PASSAGE);
            Some(same.take_while(|(a, b)| a.hash == b.hash).map(|(word, _)| word.weight).sum())
        };
        places.iter().filter_map(run).max().unwrap_or(0)
    }

    /// Each run of three words or more that the text shares with the case: its weight and its bytes in the text.
    pub fn shared_runs(&self, case: &[Word], hits: &[Hit]) -> Vec<Overlap> {
        let mut found = Vec::new();
        for (start, &place) in hits.iter().flat_map(|hit| hit.places.iter().map(|at| (hit.words.start, at))) {
            if start > 0 && place > 0 && case[start - 1].hash == self.words[place - 1].hash {
                continue;
            }
            let length =
                case[start..].iter().zip(&self.words[place..]).take_while(|(a, b)| a.hash == b.hash).count();
            let weight = words::weight(&case[start..start + length]);
            if weight >= 3 * WORD {
                found.push(Overlap { weight, range: self.bytes(place, length) });
            }
        }
        found
    }

    fn bytes(&self, place: usize, length: usize) -> Range<usize> {
        self.words[place].start..self.words[(place + length).min(self.words.len()) - 1].end
    }
}

/// The weight of the part's words that lie in no hit which `counts`, unless that is more than `spare`.
fn missing(
    case: &[Word],
    part: &Range<usize>,
    hits: &[Hit],
    spare: usize,
    counts: impl Fn(&Hit) -> bool,
) -> Option<usize> {
    let (mut missing, mut done) = (0, part.start);
    for hit in hits {
        missing += words::weight(&case[done.min(hit.words.start)..hit.words.start]);
        if missing > spare {
            return None;
        }
        done = done.max(if counts(hit) { hit.words.end } else { hit.words.start });
    }
    Some(missing + words::weight(&case[done..part.end])).filter(|&missing| missing <= spare)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::base::seeded;

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_case_is_found_whole_wherever_it_stands(
            before in "\\PC{0,200}",
            case in "([a-z]{2,6} |[一-龥]){6,40}",
            after in "\\PC{0,200}",
        ) {
            let text = format!("{before}\n{}\n{after}", case.to_uppercase().replace(' ', " , "));
            let (index, words) = (Index::new(&text), words::split(&case));
            let found = index.overlaps(&words, &index.hits(&words), 0..words.len(), words::weight(&words));
            let place = before.len()..text.len() - after.len();
            prop_assert!(found.iter().any(|overlap| place.contains(&overlap.range.start)));
        }
    }
}
