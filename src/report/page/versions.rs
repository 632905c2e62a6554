//! A run's versions side by side: figures, intervals and costs. All of it comes from the notes.

use serde::Serialize;

use super::{Block, Source, Tone, scale::Scale};
use crate::{
    history::Part,
    report::{Table, figures, run, thousands},
    score::{Comparison, Metric},
};

#[derive(Serialize)]
pub struct Gains {
    zero: f64,
    ticks: Vec<(f64, String)>,
    rows: Vec<Gain>,
}

#[derive(Serialize)]
struct Gain {
    name: String,
    is_proof: bool,
    gain: String,
    interval: String,
    /// The interval's start, the gain and the interval's end, on the axis.
    places: [f64; 3],
    /// On which side of zero the whole interval lies.
    tone: Tone,
}

pub fn interval(metric: Metric, comparison: &Comparison) -> String {
    format!("{} to {}", figures::gain(metric, comparison.low), figures::gain(metric, comparison.high))
}

impl Source<'_> {
    pub(super) fn versions(&self) -> Vec<Block> {
        let table = self.conditions.as_ref().map(|_| Block::table(run::versions(&self.summary)));
        table.into_iter().chain(run::remarks(&self.summary).into_iter().map(Block::Aside)).collect()
    }

    pub(super) fn gains(&self) -> Vec<Block> {
        let Some(gains) = self.conditions.as_ref().and_then(|it| self.intervals(it.metric)) else {
            return Vec::new();
        };
        let caution = match self.training {
            Part::All => {
                "The editors saw every case, and the winner was chosen on them. Only a cross-validated gain is proof."
            }
            _ => {
                "The editors saw the training cases, and the winner was chosen on them. Only a held-out gain is proof."
            }
        };
        let heading = Block::Heading("Gain over the base, with its 90% interval".into());
        let is_sampled = self.noted(0, Part::Train).is_some_and(|base| base.partial);
        let basis =
            if is_sampled { " These gains count only the cases that the base was run on." } else { "" };
        vec![heading, Block::Gains(gains), Block::Aside(format!("{caution}{basis}"))]
    }

    fn intervals(&self, metric: Metric) -> Option<Gains> {
        let train = self.summary.versions.iter().filter_map(|version| {
            let probe = version.train.as_ref()?;
            Some((version.label.clone(), probe.against_base.as_ref()?, probe.mark(), false))
        });
        // A test for parity is against another model, not against the base on this one.
        let look = self.summary.holdout.iter().filter(|look| !look.fitted && look.parity.is_none());
        let held_out = look.map(|look| {
            let name = look.folds.map_or(format!("{}, held out", look.label), |_| "cross-validated".into());
            (name, &look.comparison, "", true)
        });
        let ends = |comparison: &Comparison| Some([comparison.low?, comparison.gain?, comparison.high?]);
        let compared: Vec<_> = train.chain(held_out).filter_map(|row| Some((ends(row.1)?, row))).collect();
        let scale = Scale::over(compared.iter().flat_map(|(ends, _)| *ends).chain([0.0]));
        let rows = compared.into_iter().map(|(ends, (name, comparison, mark, is_proof))| Gain {
            is_proof,
            name,
            gain: format!("{mark}{}", figures::gain(metric, comparison.gain)),
            interval: interval(metric, comparison),
            places: ends.map(|end| scale.place(end)),
            tone: match ends {
                [low, ..] if low > 0.0 => Tone::Good,
                [.., high] if high < 0.0 => Tone::Bad,
                _ => Tone::Unclear,
            },
        });
        let ticks = scale.ticks(|gain| format!("{:.2}", gain * 100.0));
        Some(Gains { zero: scale.place(0.0), ticks, rows: rows.collect() })
            .filter(|gains| !gains.rows.is_empty())
    }

    pub(super) fn cost(&self) -> Vec<Block> {
        let known = |tokens: Option<u64>| figures::known(tokens.map(thousands));
        let mut by_role =
            Table::new(["role", "calls", "input tokens", "of them cached", "output tokens", "cost"]);
        for (account, spent) in &self.summary.spent {
            let usage = spent.usage;
            let [input, cached, output] = [usage.input, usage.cached, usage.output].map(known);
            by_role.row([
                account.name().into(),
                thousands(spent.calls),
                input,
                cached,
                output,
                figures::money(usage.usd),
            ]);
        }
        let mut per_case = Table::new(["version", "tokens a case", "seconds a case", "per 1,000 cases"]);
        for place in self.compared() {
            let Some(probe) = self.noted(place, Part::Train) else { continue };
            let [tokens, seconds] = [Metric::Tokens, Metric::Seconds]
                .map(|metric| figures::known(probe.figures.get(metric).map(|value| metric.show(value))));
            per_case.row([self.name(place, probe), tokens, seconds, figures::per_thousand(probe)]);
        }
        let mut blocks = Vec::new();
        if !by_role.rows.is_empty() {
            let scope = "Spent by all of the run's commands. Replies from the cache are not in it.";
            blocks.extend([Block::cards(by_role), Block::Aside(scope.into())]);
        }
        blocks.extend((!per_case.rows.is_empty()).then(|| Block::table(per_case)));
        blocks
    }
}
