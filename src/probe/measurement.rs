//! A probe's figures, as a note holds them.

use super::{Bench, Probe, triggers::skill_figures};
use crate::{
    harness::Harness,
    history::{Measurement, Part},
    record::Usage,
    score::Tally,
};

pub fn measurement(
    bench: &Bench,
    label: Option<&str>,
    harness: &Harness,
    split: Part,
    probe: &Probe,
    base: Option<&Probe>,
) -> Measurement {
    let contrast = base.map(|base| probe.contrast(base));
    let (mut tokens, mut seconds, mut own) = (Usage::default(), 0.0, Tally::default());
    for (_, outcome) in probe.own() {
        tokens += outcome.usage;
        seconds += outcome.seconds;
        own.add(&outcome.tally, 1.0);
    }
    let mut figures = bench.scorer.figures(&probe.tally());
    // A case that was not run is taken to be answered as before, but not to cost the same.
    figures.usage = bench.scorer.figures(&own).usage;
    // It grows with the square of the classes, and free answers would put replies into it.
    figures.confusion = Default::default();
    Measurement {
        label: label.map(str::to_owned),
        split,
        partial: probe.is_partial(),
        stopped: probe.stopped,
        scored: probe.own().count(),
        unavailable: probe.unavailable.len(),
        figures,
        fixed: contrast.as_ref().map(|contrast| contrast.fixed.len()),
        broken: contrast.as_ref().map(|contrast| contrast.broken.len()),
        against_base: base
            .filter(|_| split != Part::Holdout && !probe.stopped)
            .map(|base| bench.scorer.compare(&probe.pairs(base, bench.families()))),
        interval: (!bench.project().config.executors.is_empty())
            .then(|| bench.scorer.interval(&probe.pairs(probe, bench.families())))
            .flatten(),
        skills: skill_figures(&bench.cases, probe),
        size: bench.project().layout.size(&harness.files),
        tokens,
        seconds: (seconds * 1e3).round() / 1e3,
        harness: harness.digest,
        executor: bench.executors.executor.clone(),
        trial: 0,
        folds: None,
        seen: false,
        served_by: probe.served_by(),
        conditions: bench.conditions(),
    }
}
