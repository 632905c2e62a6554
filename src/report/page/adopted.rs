//! The metric over the versions that the branch has held. Figures that do not compare are never joined.

use serde::Serialize;

use super::{Block, scale::Scale};
use crate::{
    base::text,
    history::{Arrival, Logged, Proof},
    report::{Table, figures},
    score::Metric,
};

pub const MAX_VERSIONS: usize = 40;
/// More names than this would run into each other on a narrow screen.
const MAX_NAMED: usize = 6;

/// Places are in percent, from the left and from the bottom.
#[derive(Serialize)]
pub struct Chart {
    ticks: Vec<(f64, String)>,
    points: Vec<Point>,
}

#[derive(Serialize)]
struct Point {
    name: String,
    is_named: bool,
    figure: Option<String>,
    x: f64,
    y: Option<f64>,
    /// The heights at which the line from the version before it starts and ends.
    step: Option<[f64; 2]>,
    /// Where a rule parts it from the versions before it.
    parted_at: Option<f64>,
}

/// `log` is oldest first.
pub fn blocks(log: &[Logged]) -> Vec<Block> {
    let Some(newest) = log.iter().rfind(|entry| entry.value().is_some()) else {
        return vec![Block::Aside("No version of this branch is measured yet.".into())];
    };
    let title = figures::logged_metric(newest);
    let mut table = Table::new(["version", "date", title, "gain", "cases", "remarks"]);
    for entry in log.iter().rev() {
        let look = entry.comparison.as_ref();
        let gain = look.map(|look| figures::gain(look.conditions.metric, look.comparison.gain));
        let remarks = [
            entry
                .proof
                .filter(|proof| matches!(proof, Proof::Fitted | Proof::Unproven))
                .map(|proof| proof.to_string()),
            (entry.arrival == Arrival::Reverted).then(|| "a revert".into()),
            entry.value().is_none().then(|| "not measured".into()),
            Some(figures::logged_metric(entry))
                .filter(|own| entry.value().is_some() && *own != title)
                .map(Into::into),
            (!entry.differs_in.is_empty()).then(|| format!("other {}", entry.differs_in.join(", "))),
            entry.model.clone().filter(|model| Some(model) != newest.model.as_ref()),
            entry.pull_request.as_ref().map(|pull| format!("pull request {}", pull.number)),
        ];
        let remarks = remarks.into_iter().flatten().collect::<Vec<_>>().join("; ");
        let cells =
            [figures::logged_value(entry), gain, figures::logged_cases(entry)].map(Option::unwrap_or_default);
        table.row(
            [name(entry), entry.date.strftime("%F").to_string()].into_iter().chain(cells).chain([remarks]),
        );
    }
    let parted: Vec<String> = log.iter().filter(|entry| !entry.differs_in.is_empty()).map(name).collect();
    let remarks = [
        newest.model.as_ref().map(|model| format!("The latest figure is from {model}.")),
        figures::logged_folds(log),
        (!parted.is_empty()).then(|| {
            format!(
                "Not comparable with the figure before it: {}. A gain is always from the gate of its own run.",
                parted.join(", ")
            )
        }),
        (log.len() == MAX_VERSIONS).then(|| format!("These are the latest {MAX_VERSIONS} versions; `git harness log` has all.")),
    ];
    let chart = newest.metric.map(|metric| Block::Chart(chart(log, metric)));
    let remarks = remarks.into_iter().flatten().map(Block::Aside);
    chart.into_iter().chain([Block::cards(table.without_empty_columns())]).chain(remarks).collect()
}

fn name(entry: &Logged) -> String {
    entry.label.as_ref().map_or_else(|| entry.commit.short(), |label| text::line(label, 16))
}

fn chart(log: &[Logged], metric: Metric) -> Chart {
    let value = |entry: &Logged| entry.value().filter(|_| entry.metric == Some(metric));
    // Where two figures do not compare, the run's own gate of the two versions still does.
    let step = |place: usize| {
        let (before, entry) = (log[..place].last()?, &log[place]);
        if entry.differs_in.is_empty() {
            return Some([value(before)?, value(entry)?]);
        }
        let look = entry.comparison.as_ref().filter(|look| look.conditions.metric == metric)?;
        Some([look.comparison.base?, look.comparison.new?])
    };
    let scale = Scale::over(log.iter().filter_map(value).chain((0..log.len()).filter_map(step).flatten()));
    let x = |place: f64| (1e4 * (place + 0.5) / log.len() as f64).round() / 100.0;
    let point = |(place, entry): (usize, &Logged)| {
        let (at, step) = (place as f64, step(place));
        Point {
            name: name(entry),
            is_named: (log.len() - 1 - place).is_multiple_of(log.len().div_ceil(MAX_NAMED)),
            figure: figures::logged_value(entry),
            x: x(at),
            y: value(entry).map(|value| scale.place(value)),
            step: step.map(|ends| ends.map(|end| scale.place(end))),
            parted_at: (!entry.differs_in.is_empty()).then(|| x(if step.is_some() { at } else { at - 0.5 })),
        }
    };
    Chart {
        ticks: scale.ticks(|value| metric.show(value)),
        points: log.iter().enumerate().map(point).collect(),
    }
}
