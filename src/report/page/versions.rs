//! A round's versions side by side: figures, intervals, models and costs. All of it comes from the notes.

use serde::Serialize;

use super::{Block, Source, Tone, scale::Scale, value};
use crate::{
    base::Result,
    executor::Executor,
    history::{Conditions, Measurement, Part},
    probe::Bench,
    report::{Table, run, thousands},
    score::{Comparison, Metric},
};

/// A figure at the head of the page.
#[derive(Serialize)]
pub struct Tile {
    name: String,
    figure: String,
    detail: String,
}

#[derive(Serialize)]
pub struct Gains {
    zero: f64,
    ticks: Vec<(f64, String)>,
    rows: Vec<Gain>,
}

#[derive(Serialize)]
struct Gain {
    name: String,
    gain: String,
    interval: String,
    /// The interval's start, the gain and the interval's end, on the axis.
    places: [f64; 3],
    /// On which side of zero the whole interval lies.
    tone: Tone,
}

fn interval(metric: Metric, comparison: &Comparison) -> String {
    format!("{} to {}", run::gain(metric, comparison.low), run::gain(metric, comparison.high))
}

impl Source<'_> {
    pub(super) fn tiles(&self) -> Vec<Tile> {
        let Some(look) = &self.summary.holdout else { return Vec::new() };
        let (metric, comparison) = (look.conditions.metric, &look.comparison);
        let mark = if look.course.unused > 0 { "~" } else { "" };
        let show = |value: Option<f64>| {
            value.map_or("unknown".into(), |value| format!("{mark}{}", metric.show(value)))
        };
        let tile = |name: &str, figure, detail| Tile { name: name.into(), figure, detail };
        let size = |label: &str| {
            let version = self.summary.versions.iter().find(|version| version.label == label)?;
            Some(thousands(version.train.as_ref().or(version.holdout.as_ref())?.size))
        };
        let sizes = size("base").zip(size(&look.label));
        let tiles = [
            tile(
                &self.metric().unwrap_or_default(),
                format!("{} → {}", show(comparison.base), show(comparison.new)),
                format!("on {}", look.cases()),
            ),
            tile(
                "gain",
                run::gain(metric, comparison.gain),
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
        tiles.into_iter().chain(size).collect()
    }

    pub(super) fn versions(&self) -> Vec<Block> {
        let Some(conditions) = &self.conditions else { return Vec::new() };
        let mut blocks = vec![Block::table(run::versions(&self.summary))];
        blocks.extend(run::parts_of_run(&self.summary).map(Block::table));
        blocks.extend(run::remarks(&self.summary).into_iter().map(Block::Aside));
        if let Some(gains) = self.gains(conditions.metric) {
            blocks.push(Block::Heading("Gain over the base, with its 90% interval".into()));
            blocks.push(Block::Gains(gains));
            blocks.push(Block::Aside(
                "The editors saw the training cases, and the winner was chosen on them. Only a held-out gain is proof."
                    .into(),
            ));
        }
        blocks
    }

    fn gains(&self, metric: Metric) -> Option<Gains> {
        let train = self.summary.versions.iter().filter_map(|version| {
            let probe = version.train.as_ref()?;
            Some((version.label.clone(), probe.against_base.as_ref()?, probe.partial))
        });
        let look = self.summary.holdout.iter().filter(|look| !look.fitted);
        let held_out = look.map(|look| {
            (format!("{}, {}", look.label, Part::Holdout.side(look.folds.is_some())), &look.comparison, false)
        });
        let ends = |comparison: &Comparison| Some([comparison.low?, comparison.gain?, comparison.high?]);
        let compared: Vec<_> = train.chain(held_out).filter_map(|row| Some((ends(row.1)?, row))).collect();
        let scale = Scale::over(compared.iter().flat_map(|(ends, _)| *ends).chain([0.0]));
        let rows = compared.into_iter().map(|(ends, (name, comparison, is_partial))| Gain {
            name,
            gain: format!("{}{}", if is_partial { "~" } else { "" }, run::gain(metric, comparison.gain)),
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

    /// Harness by model. Without `names`, for every executor of a config that has several.
    pub(super) fn models(&self, names: &[String]) -> Result<Vec<Block>> {
        let config = &self.history.project.config;
        let mut names = names.to_vec();
        if names.is_empty() && !config.executors.is_empty() {
            names.extend((!config.executors.contains_key("default")).then(|| "default".into()));
            names.extend(config.executors.keys().cloned());
        }
        let columns = names.iter().map(|name| self.column(name)).collect::<Result<Vec<_>>>()?;
        let Some(metric) = self.metric().filter(|_| !names.is_empty()) else { return Ok(Vec::new()) };
        let titles = names.iter().zip(&columns).map(|(name, (model, _))| format!("{name} ({model})"));
        let mut table = Table::new([metric].into_iter().chain(titles));
        let (notes, mut shown, mut has_gap) = (self.history.notes()?, Vec::new(), false);
        for (part, suffix) in [(Part::Train, ""), (Part::Holdout, ", held out"), (Part::All, ", all cases")] {
            for (version, harness) in self.summary.versions.iter().zip(&self.harnesses) {
                let probe = |(_, like): &(String, Option<Conditions>)| {
                    notes.measurement(harness.digest, part, Some(like.as_ref()?))
                };
                let probes: Vec<Option<Measurement>> = columns.iter().map(probe).collect();
                if part == Part::Train || probes.iter().any(Option::is_some) {
                    let cells =
                        probes.iter().map(|probe| probe.as_ref().and_then(value).unwrap_or("-".into()));
                    table.row([format!("{}{suffix}", version.label)].into_iter().chain(cells));
                    has_gap |= probes.iter().any(Option::is_none);
                    shown.extend(probes.into_iter().flatten());
                }
            }
        }
        let versions = format!(
            "{} {}",
            self.summary.versions[0].commit.short(),
            self.summary.versions[self.subject].label
        );
        let versions = if self.subject == 0 { self.summary.versions[0].commit.short() } else { versions };
        let gap = has_gap.then(|| {
            format!("A dash is not measured on this round's data. `git harness probe {versions} --executor {}` measures.", names.join(","))
        });
        let remarks = run::caveats(shown.iter()).into_iter().chain(gap).map(Block::Aside);
        Ok([Block::figures(table)].into_iter().chain(remarks).collect())
    }

    /// An executor's model, and the conditions under which it was probed on this round's data.
    fn column(&self, name: &str) -> Result<(String, Option<Conditions>)> {
        let runner = self.history.project.config.executor_named(name)?;
        let round = self.conditions.as_ref();
        if let Some(replies) =
            self.replies.as_ref().filter(|replies| Some(&replies.bench.conditions()) == round)
        {
            let bench = Bench::with(self.services, replies.bench.cases.clone(), runner)?;
            return Ok((bench.executor.name(), Some(bench.conditions())));
        }
        // Without the data and settings of that time, only the model's name ties a note to an executor.
        let model = Executor::new(self.services, runner)?.name();
        let fits = |noted: &Conditions| {
            noted.model == model
                && round.is_some_and(|round| (round.data, round.metric) == (noted.data, noted.metric))
        };
        let noted =
            self.history.notes()?.all::<Measurement>().map(|noted| noted.record.conditions).rfind(fits);
        let conditions = round.filter(|round| fits(round)).cloned().or(noted);
        Ok((model, conditions))
    }

    pub(super) fn cost(&self) -> Vec<Block> {
        let known = |tokens: Option<u64>| tokens.map_or("unknown".into(), thousands);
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
                run::money(usage.usd),
            ]);
        }
        let metrics = [Metric::Tokens, Metric::Seconds, Metric::Usd];
        let mut per_case = Table::new(["per case"].into_iter().chain(metrics.map(Metric::name)));
        for version in &self.summary.versions {
            let Some(probe) = &version.train else { continue };
            let show = |metric: Metric| {
                probe.figures.get(metric).map_or("unknown".into(), |value| metric.show(value))
            };
            per_case.row([version.label.clone()].into_iter().chain(metrics.map(show)));
        }
        let mut blocks = Vec::new();
        if !by_role.rows.is_empty() {
            let scope = "Spent by all of the round's commands. Replies from the cache are not in it.";
            blocks.extend([Block::figures(by_role), Block::Aside(scope.into())]);
        }
        blocks.extend((!per_case.rows.is_empty()).then(|| Block::figures(per_case)));
        blocks
    }
}
