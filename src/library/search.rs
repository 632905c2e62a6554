//! Ranked search: BM25 over words, and over pairs of characters in scripts without spaces.

use rustc_hash::FxHashMap;

use super::{Entry, Library};
use crate::base::text;

const SATURATION: f64 = 1.2;
const LENGTH_WEIGHT: f64 = 0.75;

impl Library {
    /// The live entries that share a term with `query`, best first, with their scores.
    pub fn search(&self, query: &str) -> Vec<(&Entry, f64)> {
        let mut wanted = FxHashMap::<String, usize>::default();
        for term in text::terms(query) {
            let next = wanted.len();
            wanted.entry(stem(&term).to_owned()).or_insert(next);
        }
        // One character alone is a word in Chinese, but entries are split into pairs.
        let lone = wanted.keys().any(|term| term.chars().count() == 1 && term.starts_with(text::is_cjk));
        let mut holders = vec![0.0; wanted.len()];
        let mut counted = Vec::new();
        for entry in self.live() {
            let words = searchable(entry);
            let mut terms = text::terms(&words);
            let length = terms.len() as f64;
            if lone {
                terms.extend(words.chars().filter(|&c| text::is_cjk(c)).map(String::from));
            }
            let mut counts = FxHashMap::<usize, f64>::default();
            for &term in terms.iter().filter_map(|term| wanted.get(stem(term))) {
                *counts.entry(term).or_default() += 1.0;
            }
            counts.keys().for_each(|&term| holders[term] += 1.0);
            counted.push((entry, length, counts));
        }
        let total = counted.len() as f64;
        let mean_length = counted.iter().map(|(_, length, _)| length).sum::<f64>() / total;
        let score = |(entry, length, counts): (_, f64, FxHashMap<usize, f64>)| {
            let norm = SATURATION * (1.0 - LENGTH_WEIGHT + LENGTH_WEIGHT * length / mean_length);
            let weight = |(&term, count): (&usize, &f64)| {
                let held: f64 = holders[term];
                (1.0 + (total - held + 0.5) / (held + 0.5)).ln() * count * (SATURATION + 1.0) / (count + norm)
            };
            (entry, counts.iter().map(weight).sum::<f64>())
        };
        let mut ranked: Vec<_> = counted.into_iter().map(score).filter(|(_, score)| *score > 0.0).collect();
        ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
        ranked
    }
}

/// The title is there twice, to weigh more.
fn searchable(entry: &Entry) -> String {
    let facts = &entry.facts;
    let parts =
        [&entry.title, &entry.title, &entry.lesson].into_iter().chain(&facts.task).chain(&facts.domain);
    let parts = parts.chain(facts.tried.iter().map(|tried| &tried.summary));
    parts.flat_map(|part| [part, "\n"]).collect()
}

/// Enough that "fence" finds "fences" and "fenced".
fn stem(term: &str) -> &str {
    let stems = ["ing", "ed", "es", "s", "e"].into_iter().filter_map(|ending| term.strip_suffix(ending));
    stems.into_iter().find(|stem| stem.len() >= 3 && !stem.ends_with('s')).unwrap_or(term)
}
