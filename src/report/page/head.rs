//! The top of a page: the verdict, and the figures that it rests on.

use serde::Serialize;

use super::{Source, versions::interval};
use crate::{
    history::Verdict,
    report::{figures, run, thousands},
};

/// A figure at the head of the page.
#[derive(Serialize)]
pub struct Tile {
    name: String,
    figure: String,
    detail: String,
}

impl Source<'_> {
    pub fn title(&self) -> String {
        run::title(&self.summary)
            .unwrap_or_else(|| format!("Version {}", self.summary.versions[self.subject].label))
    }

    /// The verdict comes first.
    pub fn lead(&self) -> Vec<String> {
        let (summary, is_run) = (&self.summary, self.summary.round.is_some());
        let verdict = run::verdict(summary).or(is_run.then(|| "This run has no verdict yet.".into()));
        let model = self.conditions.as_ref().filter(|_| summary.parity.is_none());
        let model = model.map(|conditions| format!("Measured with {}.", conditions.model));
        let proof: Vec<_> = summary.holdout.iter().map(run::comparison).chain(model).collect();
        let proof = (!proof.is_empty()).then(|| proof.join(" ").replace('\n', " "));
        let waits = is_run && !matches!(summary.verdict, Some(Verdict::Adopted | Verdict::Kept));
        let next = waits.then(|| format!("Next: {}", run::next_step(summary)));
        [verdict, proof, next].into_iter().flatten().collect()
    }

    pub fn tiles(&self) -> Vec<Tile> {
        let Some(look) = &self.summary.holdout else { return Vec::new() };
        let (metric, comparison) = (look.conditions.metric, &look.comparison);
        let tile = |name: &str, figure, detail| Tile { name: name.into(), figure, detail };
        let size = |label: &str| {
            let version = self.summary.versions.iter().find(|version| version.label == label)?;
            Some(thousands(version.train.as_ref().or(version.holdout.as_ref())?.size))
        };
        let sizes = size("base").zip(size(&look.label));
        let tiles = [
            tile(look.conditions.metric_name(), run::before_and_after(look), format!("on {}", look.cases())),
            tile(
                if look.parity.is_some() { "change" } else { "gain" },
                figures::gain(metric, comparison.gain),
                format!("90%: {}", interval(metric, comparison)),
            ),
            tile(
                "fixed / broken",
                format!("{} / {}", look.fixed, look.broken),
                format!("of {}", look.cases()),
            ),
        ];
        let size =
            sizes.map(|(old, new)| tile("size", format!("{old} → {new}"), "characters always on".into()));
        let saving = look.parity.as_ref().map(|parity| {
            let [before, after] = [parity.usd_before, parity.usd_after].map(figures::money);
            tile(
                "per 1,000 cases",
                format!("{before} → {after}"),
                format!("{} → {}", parity.with, look.conditions.model),
            )
        });
        tiles.into_iter().chain(saving.or(size)).collect()
    }
}
