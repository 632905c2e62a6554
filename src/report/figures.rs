//! Figures as text, and the tables that set probes side by side.

use std::collections::BTreeMap;

use super::{Table, thousands};
use crate::{
    base::text,
    history::{Logged, Measurement, SkillFigures},
    score::Metric,
};

const MAX_PARTS: usize = 30;

/// A probe under the name of its row or column.
pub type Named<'a> = (String, &'a Measurement);

pub fn known(text: Option<String>) -> String {
    text.unwrap_or_else(|| "unknown".into())
}

/// A gain in points, or for a cost the share saved.
pub fn gain(metric: Metric, gain: Option<f64>) -> String {
    let unit = if metric.is_cost() { "% saved" } else { "" };
    known(gain.map(|gain| format!("{:+.2}{unit}", gain * 100.0)))
}

/// The difference of two figures, in the metric's own unit.
pub fn signed(metric: Metric, change: f64) -> String {
    format!("{}{}", if change < -1e-9 { "-" } else { "+" }, metric.show(change.abs()))
}

pub fn p_value(p: f64) -> String {
    if p < 0.001 { "p < 0.001".into() } else { format!("p = {p:.3}") }
}

pub fn money(usd: Option<f64>) -> String {
    known(usd.map(|usd| if usd < 0.1 { format!("${usd:.4}") } else { format!("${usd:.2}") }))
}

pub fn per_thousand(probe: &Measurement) -> String {
    money(probe.figures.get(Metric::Usd).map(|usd| usd * 1000.0))
}

pub fn logged_metric(entry: &Logged) -> &'static str {
    if entry.preference { "judge's preference" } else { entry.metric.map_or("", Metric::name) }
}

pub fn logged_value(entry: &Logged) -> Option<String> {
    Some(format!("{}{}", if entry.partial { "~" } else { "" }, entry.metric?.show(entry.value()?)))
}

/// Such as "60 held out".
pub fn logged_cases(entry: &Logged) -> Option<String> {
    let side = if entry.seen { Measurement::SEEN } else { entry.split?.side(entry.cross_validated) };
    Some(format!("{} {side}", thousands(entry.rows?)))
}

/// Names the versions that are listed with a figure that they never scored themselves.
pub fn logged_folds(log: &[Logged]) -> Option<String> {
    let pooled = log.iter().filter(|entry| entry.cross_validated).filter_map(|entry| entry.label.as_deref());
    let names = text::line(&pooled.collect::<Vec<_>>().join(", "), 200);
    (!names.is_empty()).then(|| {
        format!("The figures beside {names} are cross-validated. They test the search, not the exact text that was adopted.")
    })
}

/// One figure of several probes, such as `50.00 → ~75.00`.
fn trend(probes: &[Named], pick: impl Fn(&Measurement) -> Option<f64>) -> String {
    let show = |(_, probe): &Named| share(probe, pick(probe)).unwrap_or("-".into());
    probes.iter().map(show).collect::<Vec<_>>().join(" → ")
}

/// The head of a first column, which says whose figures each [`trend`] holds.
pub fn trend_title(title: &str, probes: &[Named]) -> String {
    format!("{title} ({})", probes.iter().map(|(name, _)| name.as_str()).collect::<Vec<_>>().join(" → "))
}

/// A class's precision, recall and F1.
pub fn class_trends(probes: &[Named], class: &str) -> [String; 3] {
    [0, 1, 2].map(|column| {
        trend(probes, |probe| {
            let own = probe.figures.per_class.iter().find(|own| own.class == class)?;
            [own.precision, own.recall, own.f1][column]
        })
    })
}

fn share(probe: &Measurement, share: Option<f64>) -> Option<String> {
    Some(format!("{}{}", probe.mark(), Metric::Part.show(share?)))
}

/// One row per probe, under its name.
pub fn probes<'a>(first: &str, rows: impl IntoIterator<Item = (String, Option<&'a Measurement>)>) -> Table {
    let rows: Vec<_> = rows.into_iter().collect();
    let measured = || rows.iter().filter_map(|(_, probe)| *probe);
    let mut metrics: Vec<Metric> = Vec::new();
    for probe in measured() {
        let (objective, figures) = (probe.conditions.metric, &probe.figures);
        let of_agent = figures.usage.keys().filter(|_| figures.usage.contains_key(&Metric::Delivered));
        for &metric in [&objective].into_iter().chain(figures.metrics.keys()).chain(of_agent) {
            let is_spare = match metric {
                Metric::MacroF1 => figures.metrics.contains_key(&Metric::F1),
                // A task that only asks whether a skill loads is ended when it does, and delivers nothing.
                Metric::Delivered => !probe.skills.is_empty(),
                _ => false,
            };
            if !metrics.contains(&metric) && (metric == objective || !is_spare) {
                metrics.push(metric);
            }
        }
    }
    let is_preference = measured().any(|probe| probe.conditions.preference);
    let has_unparsed = measured().any(|probe| probe.figures.unparsed + probe.figures.repaired > 0);
    let name =
        |&metric: &Metric| if is_preference && metric == Metric::Mean { "preference" } else { metric.name() };
    let counts = ["scored", "unparsed", "unavailable", "fixed", "broken", "size"];
    let mut table = Table::new([first].into_iter().chain(metrics.iter().map(name)).chain(counts));
    for (name, probe) in &rows {
        let cells = probe.iter().flat_map(|probe| {
            let changed = |count: Option<usize>| Some(format!("{}{}", probe.mark(), thousands(count?)));
            metrics.iter().map(|&metric| probe.show(metric)).chain([
                Some(thousands(probe.scored)),
                has_unparsed.then(|| unparsed(probe)),
                (probe.unavailable > 0).then(|| thousands(probe.unavailable)),
                changed(probe.fixed),
                changed(probe.broken),
                Some(thousands(probe.size)),
            ])
        });
        table.row([name.clone()].into_iter().chain(cells.map(Option::unwrap_or_default)));
    }
    table.without_empty_columns()
}

fn unparsed(probe: &Measurement) -> String {
    let (figures, mark) = (&probe.figures, probe.mark());
    let causes = figures.unparsed_by_cause.iter();
    let causes: Vec<_> = causes.map(|(cause, count)| format!("{mark}{count} {}", cause.describe())).collect();
    let causes = if causes.is_empty() { "0".into() } else { causes.join(", ") };
    match figures.repaired {
        0 => causes,
        repaired => format!("{causes} ({mark}{repaired} repaired)"),
    }
}

/// One row per field and check, the worst first, and one column per probe. None where there are neither.
pub fn parts(probes: &[Named]) -> Option<Table> {
    let first = &probes.first()?.1.figures;
    let (title, prefix) = match (first.fields.is_empty(), first.checks.is_empty()) {
        (true, true) => return None,
        (true, false) => ("check", ""),
        (false, _) => ("field", "check "),
    };
    let shares = |(_, probe): &Named| {
        let checks = probe.figures.checks.iter().map(|(name, share)| (format!("{prefix}{name}"), *share));
        checks.chain(probe.figures.fields.clone()).collect()
    };
    let shares: Vec<BTreeMap<String, f64>> = probes.iter().map(shares).collect();
    let mut parts = Vec::from_iter(&shares[0]);
    parts.sort_by(|a, b| a.1.total_cmp(b.1));
    let title = match parts.len() {
        ..=MAX_PARTS => title.into(),
        all => format!("{title} (the worst {MAX_PARTS} of {all})"),
    };
    let names = probes.iter().map(|(name, _)| name.clone());
    let mut table = Table::new([title].into_iter().chain(names).chain(["change".into()]));
    for &(part, before) in parts.iter().take(MAX_PARTS) {
        let own = probes.iter().zip(&shares).map(|((_, probe), all)| share(probe, all.get(part).copied()));
        let after = shares.get(1).filter(|_| shares.len() == 2).and_then(|after| after.get(part));
        let change = after.map(|after| signed(Metric::Part, after - before));
        table.row([part.clone()].into_iter().chain(own.chain([change]).map(Option::unwrap_or_default)));
    }
    Some(table.without_empty_columns())
}

/// For each skill that tasks ask about, whether it loaded when it should.
pub fn skills(probes: &[Named]) -> Option<Table> {
    let skills = &probes.first()?.1.skills;
    let mut table = Table::new([&trend_title("skill", probes), "tasks", "precision", "recall"]);
    for SkillFigures { skill, tasks, .. } in skills {
        let trends = [0, 1].map(|column| {
            trend(probes, |probe| {
                let own = probe.skills.iter().find(|own| own.skill == *skill)?;
                [own.precision, own.recall][column]
            })
        });
        table.row([skill.clone(), thousands(*tasks)].into_iter().chain(trends));
    }
    (!skills.is_empty()).then_some(table)
}

/// Quality, cost and latency. Each probe is named after its version, and comes with its executor's name.
pub fn models<'a>(metric: Metric, rows: impl IntoIterator<Item = (&'a str, Named<'a>)>) -> Table {
    let header =
        ["executor", "model", "version", metric.name(), "90% interval", "per 1,000 cases", "seconds a case"];
    let mut table = Table::new(header);
    for (executor, (version, probe)) in rows {
        // Resampling cases that are all right gives a point, which would claim certainty.
        let interval = probe.interval.filter(|(low, high)| low < high);
        let figures = [
            probe.show(metric),
            interval.map(|(low, high)| format!("{} to {}", metric.show(low), metric.show(high))),
            Some(per_thousand(probe)),
            probe.figures.get(Metric::Seconds).map(|seconds| Metric::Seconds.show(seconds)),
        ];
        let names = [executor.into(), probe.conditions.model.clone(), version];
        table.row(names.into_iter().chain(figures.map(|figure| figure.unwrap_or("-".into()))));
    }
    table
}

/// What a reader of these probes' figures must know.
pub fn caveats<'a>(probes: impl Iterator<Item = &'a Measurement> + Clone) -> Vec<String> {
    let any = |test: fn(&Measurement) -> bool| probes.clone().any(test);
    let caveats = [
        any(|probe| probe.partial)
            .then_some("~ estimated from the cases scored, or counted among them only."),
        any(|probe| probe.conditions.preference)
            .then_some("The score is a judge's preference over the base (50 is a tie), not correctness."),
    ];
    caveats.into_iter().flatten().map(str::to_owned).collect()
}

/// The objective over the replies that were parsed, which is how many pipelines report it.
pub fn parsed_only(probe: &Measurement) -> Option<String> {
    let metric = probe.conditions.metric;
    Some(metric.show((*probe.figures.parsed_only.get(&metric)?)?))
}
