//! What each round of a run gained, and why the search stopped.

use serde::Serialize;

use super::{Block, Source};
use crate::{
    history::{Label, Measurement},
    report::{Table, figures, run},
};

#[derive(Serialize)]
pub struct Round {
    round: u32,
    /// The version that the search went on from, or that won. None if the round gained nothing.
    best: Option<String>,
    value: Option<f64>,
    /// From the figure that the round started with.
    change: Option<f64>,
    #[serde(skip)]
    figure: Option<String>,
}

impl Source<'_> {
    fn round_of(&self, place: usize) -> Option<u32> {
        let round = Label::parse(&self.summary.versions[place].label)?.round;
        (round >= self.summary.round?).then_some(round)
    }

    /// The base, or the version that `--from` named.
    fn start(&self) -> usize {
        usize::from(self.harnesses.len() > 1 && self.round_of(1).is_none())
    }

    pub(super) fn rounds(&self) -> Vec<Round> {
        let (versions, places) = (&self.summary.versions, 1..self.harnesses.len());
        let is_kept = |&place: &usize| {
            let builds_on_it =
                |later| self.round_of(later) > self.round_of(place) && self.descends(later, place);
            Some(&versions[place].label) == self.summary.winner.as_ref() || places.clone().any(builds_on_it)
        };
        let mut before = versions[self.start()].train.as_ref().and_then(Measurement::value);
        let round = |round| {
            let best = places.clone().filter(|&place| self.round_of(place) == Some(round)).rfind(is_kept);
            let probe = best.and_then(|place| versions[place].train.as_ref());
            let value = probe.and_then(Measurement::value);
            let change = value.zip(before).map(|(value, before)| value - before);
            before = value.or(before);
            let best = best.map(|place| versions[place].label.clone());
            Round { round, best, value, change, figure: probe.and_then(Measurement::show_value) }
        };
        run::rounds(&self.summary).into_iter().map(round).collect()
    }

    pub(super) fn course(&self, rounds: &[Round]) -> Vec<Block> {
        let Some(conditions) = self.conditions.as_ref().filter(|_| !rounds.is_empty()) else {
            return run::course(&self.summary).into_iter().map(Block::Aside).collect();
        };
        let start = &self.summary.versions[self.start()];
        let mut table = Table::new(["round", "best version", conditions.metric_name(), "change"]);
        let figure = start.train.as_ref().and_then(Measurement::show_value);
        table.row(["start".into(), start.label.clone(), figure.unwrap_or_default()]);
        let none = if self.summary.verdict.is_some() { "none better" } else { "none chosen yet" };
        for Round { round, best, change, figure, .. } in rounds {
            table.row([
                round.to_string(),
                best.clone().unwrap_or(none.into()),
                figure.clone().unwrap_or_default(),
                change.map(|change| figures::signed(conditions.metric, change)).unwrap_or_default(),
            ]);
        }
        let remarks = run::course(&self.summary).into_iter().map(Block::Aside);
        [Block::table(table)].into_iter().chain(remarks).collect()
    }
}
