//! Figures per class, from the notes, and confusion tables, from the cache.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use serde::Serialize;

use super::{Block, Source};
use crate::{
    history::Part,
    report::{Table, figures, thousands},
    score::{ClassFigures, Confusion},
};

/// With more classes, a list of the commonest mistakes reads better than a square.
const MAX_SQUARE: usize = 10;
const MAX_LISTED: usize = 20;
const UNPARSED: &str = "(unparsed)";

#[derive(Serialize)]
pub struct Matrix {
    title: String,
    answers: Vec<String>,
    rows: Vec<(String, Vec<Cell>)>,
}

#[derive(Serialize)]
struct Cell {
    count: String,
    is_right: bool,
    /// From 0 to 4, by its share of the row.
    heat: usize,
}

/// Counts by label and answer. An unparsed reply has no answer.
type Counts = BTreeMap<(String, Option<String>), usize>;

impl Source<'_> {
    pub(super) fn classes(&self) -> Vec<Block> {
        let mut blocks = Vec::new();
        for part in [Part::Holdout, Part::Train] {
            let Some(noted) = self.compared().find_map(|place| self.noted(place, part)) else { continue };
            let counts: Vec<_> = self.compared().filter_map(|place| self.counts(place, part)).collect();
            let labels: BTreeSet<&String> = counts
                .iter()
                .flat_map(|(_, counts)| counts.keys())
                .flat_map(|(label, answer)| answer.iter().chain([label]))
                .collect();
            let confusion = match labels.len() {
                0 => None,
                1..=MAX_SQUARE => Some(Block::Matrices(
                    counts.iter().map(|(title, counts)| square(title, counts, &labels)).collect(),
                )),
                _ => Some(Block::table(mistakes(&counts))),
            };
            let own: Vec<Block> = confusion.into_iter().chain(self.per_class(part)).collect();
            blocks.extend((!own.is_empty()).then(|| Block::Heading(self.heading(noted).into())));
            blocks.extend(own);
        }
        blocks
    }

    /// Only for a version that was run on the whole part: a screened one's cases lean toward the failures.
    fn counts(&self, place: usize, part: Part) -> Option<(&str, Counts)> {
        let replies = self.replies.as_ref()?;
        let (probe, cases) = (replies.probe(place, part), replies.cases(part).len());
        let unavailable = self.noted(place, part).map_or(0, |noted| noted.unavailable);
        let cells = (cases > 0 && probe.outcomes.len() + unavailable >= cases)
            .then(|| replies.bench.scorer.figures(&probe.tally()).confusion)?;
        let counts = cells.into_iter().map(|Confusion { label, answer, count }| ((label, answer), count));
        Some((&self.summary.versions[place].label, counts.collect()))
    }

    fn per_class(&self, part: Part) -> Vec<Block> {
        let probes = self.side(part);
        let Some(((_, first), (_, last))) = probes.first().zip(probes.last()) else { return Vec::new() };
        let mut classes: Vec<&ClassFigures> = first.figures.per_class.iter().collect();
        let total = classes.len();
        if total > MAX_LISTED {
            let moved = |class: &ClassFigures| {
                let after =
                    last.figures.per_class.iter().find(|own| own.class == class.class).and_then(|own| own.f1);
                (after.unwrap_or(0.0) - class.f1.unwrap_or(0.0)).abs()
            };
            classes.sort_by(|a, b| moved(b).total_cmp(&moved(a)).then(b.support.cmp(&a.support)));
            classes.truncate(MAX_LISTED);
        }
        let mut table =
            Table::new([&figures::trend_title("class", &probes), "items", "precision", "recall", "f1"]);
        for class in classes {
            let names = [class.class.clone(), thousands(class.support)];
            table.row(names.into_iter().chain(figures::class_trends(&probes, &class.class)));
        }
        let cut = (total > MAX_LISTED)
            .then(|| Block::Aside(format!("The {MAX_LISTED} of {total} classes whose f1 moved most.")));
        (total > 0).then(|| Block::cards(table)).into_iter().chain(cut).collect()
    }
}

fn square(title: &str, counts: &Counts, labels: &BTreeSet<&String>) -> Matrix {
    let unparsed = counts.keys().any(|(_, answer)| answer.is_none()).then_some(None);
    let answers: Vec<Option<&String>> = labels.iter().map(|&label| Some(label)).chain(unparsed).collect();
    let row = |&label: &&String| {
        let count =
            |answer: &Option<&String>| counts.get(&(label.clone(), answer.cloned())).copied().unwrap_or(0);
        let total = answers.iter().map(count).sum::<usize>().max(1);
        let cell = |answer| Cell {
            count: thousands(count(answer)),
            is_right: *answer == Some(label),
            heat: (4 * count(answer)).div_ceil(total),
        };
        (label.clone(), answers.iter().map(cell).collect())
    };
    Matrix {
        title: title.into(),
        rows: labels.iter().map(row).collect(),
        answers: answers.iter().map(|answer| answer.map_or(UNPARSED, String::as_str).into()).collect(),
    }
}

fn mistakes(versions: &[(&str, Counts)]) -> Table {
    let cells = versions.iter().flat_map(|(_, counts)| counts.keys());
    let wrong: BTreeSet<_> = cells.filter(|(label, answer)| Some(label) != answer.as_ref()).collect();
    let counts = |cell| versions.iter().map(move |(_, counts)| counts.get(cell).copied().unwrap_or(0));
    let mut wrong = Vec::from_iter(wrong);
    wrong.sort_by_cached_key(|&cell| Reverse(counts(cell).sum::<usize>()));
    let titles = versions.iter().map(|(title, _)| *title);
    let mut table = Table::new(["label", "most often mistaken for"].into_iter().chain(titles));
    for cell @ (label, answer) in wrong.into_iter().take(MAX_LISTED) {
        let names = [label.clone(), answer.clone().unwrap_or(UNPARSED.into())];
        table.row(names.into_iter().chain(counts(cell).map(thousands)));
    }
    table
}
