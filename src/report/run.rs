//! A run in words: its table, its verdict, and what to do next.

use std::{collections::BTreeMap, fmt::Write};

use super::{Table, thousands};
use crate::{
    base::text,
    history::{Course, GateTest, Measurement, Parity, ProposalStatus, Stop, Summary, Verdict},
    score::{Comparison, Metric},
};

const MAX_PARTS: usize = 30;

/// One row per probe, under its name.
pub fn probes<'a>(first: &str, rows: impl IntoIterator<Item = (String, Option<&'a Measurement>)>) -> Table {
    let rows: Vec<_> = rows.into_iter().collect();
    let mut metrics: Vec<Metric> = Vec::new();
    for probe in rows.iter().filter_map(|(_, probe)| *probe) {
        let of_agent =
            probe.figures.usage.keys().filter(|_| probe.figures.usage.contains_key(&Metric::Delivered));
        for &metric in
            [&probe.conditions.metric].into_iter().chain(probe.figures.metrics.keys()).chain(of_agent)
        {
            // Beside the positive class's F1, the macro average only widens the table.
            let is_spare =
                matches!(metric, Metric::MacroF1) && probe.figures.metrics.contains_key(&Metric::F1);
            if !metrics.contains(&metric) && (metric == probe.conditions.metric || !is_spare) {
                metrics.push(metric);
            }
        }
    }
    let preference = rows.iter().any(|(_, probe)| probe.is_some_and(|probe| probe.conditions.preference));
    let names = metrics
        .iter()
        .map(|&metric| if preference && metric == Metric::Mean { "preference" } else { metric.name() });
    let mut table = Table::new([first].into_iter().chain(names).chain([
        "scored",
        "unparsed",
        "unavailable",
        "fixed",
        "broken",
        "size",
    ]));
    for (name, probe) in rows {
        let Some(probe) = probe else {
            table.row([name].into_iter().chain(std::iter::repeat_n(String::new(), metrics.len() + 6)));
            continue;
        };
        let mark = if probe.partial { "~" } else { "" };
        let value =
            |metric: &Metric| probe.figures.get(*metric).map(|value| format!("{mark}{}", metric.show(value)));
        let optional = |number: Option<usize>| number.map(thousands).unwrap_or_default();
        let changed = |number: Option<usize>| {
            number.map(|number| format!("{mark}{}", thousands(number))).unwrap_or_default()
        };
        let counts = [
            thousands(probe.scored),
            unparsed(probe, mark),
            optional(Some(probe.unavailable).filter(|&count| count > 0)),
            changed(probe.fixed),
            changed(probe.broken),
            thousands(probe.size),
        ];
        table.row(
            [name]
                .into_iter()
                .chain(metrics.iter().map(|metric| value(metric).unwrap_or_default()))
                .chain(counts),
        );
    }
    table.without_empty_columns()
}

fn unparsed(probe: &Measurement, mark: &str) -> String {
    let causes = probe
        .figures
        .unparsed_by_cause
        .iter()
        .map(|(cause, count)| format!("{mark}{count} {}", cause.describe()));
    let repaired = (probe.figures.repaired > 0).then(|| format!("{mark}{} repaired", probe.figures.repaired));
    let causes =
        Some(causes.collect::<Vec<_>>().join(", ")).filter(|causes| !causes.is_empty()).unwrap_or("0".into());
    repaired.map_or(causes.clone(), |repaired| format!("{causes} ({repaired})"))
}

/// Every version on the training cases, then the base and the winner on the held-out ones.
pub fn versions(summary: &Summary) -> Table {
    let train = summary.versions.iter().map(|version| (version.label.clone(), version.train.as_ref()));
    let tested = summary
        .holdout
        .iter()
        .filter(|look| look.parity.is_none())
        .flat_map(|look| [(look, "base"), (look, look.label.as_str())]);
    let held_out = tested.filter_map(|(look, label)| {
        let probe = summary.versions.iter().find(|version| version.label == label)?.holdout.as_ref()?;
        let name = match look.folds {
            Some(_) if label != "base" => "each fold's best, unseen".into(),
            Some(_) => "base, afresh".into(),
            None if look.fitted => format!("{label}, afresh"),
            None => format!("{label}, held out"),
        };
        Some((name, Some(probe)))
    });
    probes("version", train.chain(held_out))
}

/// One row per field and check, the worst first, and one column per probe. None where there are neither.
pub fn parts<'a>(probes: impl IntoIterator<Item = (String, &'a Measurement)>) -> Option<Table> {
    let (names, probes): (Vec<String>, Vec<&Measurement>) = probes.into_iter().unzip();
    let shares = |probe: &'a Measurement| {
        let checks = probe.figures.checks.iter().map(|(name, share)| (format!("check {name}"), *share));
        checks.chain(probe.figures.fields.iter().map(|(name, share)| (name.clone(), *share))).collect()
    };
    let shares: Vec<BTreeMap<String, f64>> = probes.iter().copied().map(shares).collect();
    let mut parts: Vec<(&String, &f64)> = shares.first()?.iter().collect();
    parts.sort_by(|a, b| a.1.total_cmp(b.1));
    let title = if probes[0].figures.fields.is_empty() { "" } else { "field" };
    let title = if parts.len() > MAX_PARTS {
        format!("{title} (the worst {MAX_PARTS} of {})", parts.len())
    } else {
        title.into()
    };
    let mut table = Table::new([title].into_iter().chain(names));
    for (part, _) in parts.iter().take(MAX_PARTS) {
        let shown = shares.iter().zip(&probes).map(|(shares, probe)| {
            let mark = if probe.partial { "~" } else { "" };
            shares.get(*part).map(|share| format!("{mark}{}", Metric::Part.show(*share))).unwrap_or_default()
        });
        table.row([text::line(part, 60)].into_iter().chain(shown));
    }
    (!parts.is_empty()).then_some(table)
}

/// Of the base and the winner, on the held-out cases if both were run on them.
pub fn parts_of_run(summary: &Summary) -> Option<Table> {
    let compared = || {
        summary
            .versions
            .iter()
            .filter(|version| version.label == "base" || Some(&version.label) == summary.winner.as_ref())
    };
    let held_out =
        compared().map(|version| Some((format!("{}, tested", version.label), version.holdout.as_ref()?)));
    let training =
        || compared().filter_map(|version| Some((version.label.clone(), version.train.as_ref()?))).collect();
    parts(held_out.collect::<Option<Vec<_>>>().unwrap_or_else(training))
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

/// The objective over parsed records only, which is how many pipelines report it.
pub fn parsed_only(probe: &Measurement) -> Option<f64> {
    probe.figures.parsed_only.get(&probe.conditions.metric).copied().flatten()
}

/// All that belongs under the table of a run.
pub fn remarks(summary: &Summary) -> Vec<String> {
    let probed: Vec<_> = summary
        .versions
        .iter()
        .filter_map(|version| Some((&version.label, version.train.as_ref()?)))
        .collect();
    let mut remarks = caveats(probed.iter().map(|(_, probe)| *probe));
    if let Some((_, base)) =
        probed.first().filter(|_| probed.iter().any(|(_, probe)| probe.figures.unparsed > 0))
    {
        let metric = base.conditions.metric;
        let figures = probed
            .iter()
            .filter_map(|(label, probe)| Some(format!("{label} {}", metric.show(parsed_only(probe)?))));
        let figures = figures.collect::<Vec<_>>().join(", ");
        if !figures.is_empty() && !metric.is_cost() {
            remarks.push(format!(
                "Unparsed records count as wrong. Without them, {} is: {figures}.",
                metric.name()
            ));
            let flattered = probed
                .iter()
                .filter(|(_, probe)| probe.figures.leads_only_when_parsed(&base.figures, metric));
            remarks.extend(flattered.map(|(label, _)| {
                format!("{label} leads the base only if its unparsed records are left out.")
            }));
        }
    }
    let stopped = probed.iter().filter(|(_, probe)| probe.stopped);
    remarks.extend(stopped.map(|(label, _)| {
        format!("{label} fixed nothing and was stopped early; its figures are its best case.")
    }));
    let skipped = summary.skipped.iter().map(|skipped| {
        format!(
            "{}: no candidate ({}): {}",
            skipped.label,
            skipped.status,
            skipped.reason.as_deref().unwrap_or_default()
        )
    });
    let stop = summary.stopped.filter(|&stop| stop != Stop::AsAsked && summary.versions.len() > 1);
    remarks
        .into_iter()
        .chain(skipped)
        .chain(stop.map(|stop| format!("The search stopped because {stop}.")))
        .collect()
}

/// A gain in points, or for a cost the share saved.
pub fn gain(metric: Metric, gain: Option<f64>) -> String {
    gain.map_or("unknown".into(), |gain| {
        format!("{:+.2}{}", gain * 100.0, if metric.is_cost() { "% saved" } else { "" })
    })
}

/// The two figures and the gain's interval, as the start of a sentence.
pub fn change(look: &GateTest, cases: &str) -> String {
    let (metric, comparison, course) = (look.conditions.metric, &look.comparison, &look.course);
    let mark = if course.unused > 0 { "~" } else { "" };
    let show =
        |value: Option<f64>| value.map_or("unknown".into(), |value| format!("{mark}{}", metric.show(value)));
    let details = [
        (course.unused > 0).then(|| format!("of {}", thousands(comparison.records + course.unused))),
        course
            .units
            .filter(|&units| units < comparison.records)
            .map(|units| format!("{units} without near-duplicates")),
        course.repeats.filter(|&repeats| repeats > 1).map(|repeats| format!("each run {repeats} times")),
        course.drafts.map(|drafts| drafts.to_string()),
    ];
    let details = Some(details.into_iter().flatten().collect::<Vec<_>>().join(", "))
        .filter(|details| !details.is_empty());
    let cases = details.map_or(cases.into(), |details| format!("{cases} ({details})"));
    let name =
        if look.conditions.preference { "the judge's preference (not correctness)" } else { metric.name() };
    let [change, low, high] =
        [comparison.gain, comparison.low, comparison.high].map(|value| gain(metric, value));
    // Resampling cases that all went the same way gives a point, which would claim certainty.
    let interval = match comparison {
        _ if low != high => format!("90% interval {low} to {high}"),
        Comparison { changed: 0, records: records @ 1.., .. } => {
            format!(
                "no interval: none changed, but up to {:.1}% of new cases could",
                100.0 * (1.0 - 0.1f64.powf(1.0 / *records as f64))
            )
        }
        _ => "too few cases for an interval".into(),
    };
    format!(
        "On {cases}, {name} went {} → {}: {change} ({interval})",
        show(comparison.base),
        show(comparison.new)
    )
}

pub fn p_value(p: f64) -> String {
    if p < 0.001 { "p < 0.001".into() } else { format!("p = {p:.3}") }
}

/// The comparison, in one sentence.
pub fn comparison(look: &GateTest) -> String {
    let (figures, comparison) = (change(look, &look.cases()), &look.comparison);
    let p = p_value(comparison.p);
    let sentence = match (look.fitted, look.look) {
        _ if look.parity.is_some() => format!("{figures}."),
        (true, _) => format!("{figures}. The editors saw these cases, so new ones will likely gain less."),
        (false, 1) => format!("{figures}, {p}."),
        (false, number) => {
            format!("{figures}, {p}; look {number} at these cases needs p ≤ {:.3}.", look.alpha)
        }
    };
    let folds = look.folds.map(|folds| {
        format!(
            "Each of {folds} folds was judged by a version that had not learned from it. That tests the search, not the exact text of {}, which learned from every case.",
            look.label
        )
    });
    [sentence]
        .into_iter()
        .chain(parity(look))
        .chain(folds)
        .chain(model_change(look))
        .collect::<Vec<_>>()
        .join(" ")
}

/// Whether the winner's model matches the present one, and what that saves.
fn parity(test: &GateTest) -> Option<String> {
    let Parity { holds, margin, p, with, usd_before, usd_after, saved } = test.parity.as_ref()?;
    let (model, finding) = (&test.conditions.model, if *holds { "holds" } else { "is not shown" });
    let saved = saved.map(|saved| format!(", which saves {:.0}%", saved * 100.0)).unwrap_or_default();
    Some(format!(
        "That is {with} with the base, then {model}. Parity within {:.1} points {finding} ({}). The cost of 1,000 cases goes from {} to {}{saved}.",
        margin * 100.0,
        p_value(*p),
        money(*usd_before),
        money(*usd_after),
    ))
}

/// Says so if the provider has put another model behind the same name.
pub fn model_change(look: &GateTest) -> Option<String> {
    let Course { served_by, served_before, .. } = &look.course;
    let [now, before] = [served_by, served_before]
        .map(|names| text::line(&Vec::from_iter(names.iter().cloned()).join(", "), 200));
    match (served_by.len(), served_before.len()) {
        (0 | 1, 0) => None,
        (_, 0) => Some(format!("The model changed during the test ({now}); both sides met it alike.")),
        _ => Some(format!("The model has changed from {before} to {now}; both sides were run afresh on it.")),
    }
}

pub fn verdict(summary: &Summary) -> Option<String> {
    let (winner, reason) = (summary.winner.as_ref()?, summary.reason.as_ref()?);
    Some(match summary.verdict? {
        Verdict::Adopted => format!("Adopted {winner}: {reason}."),
        Verdict::Review => format!("Review {winner}: {reason}."),
        Verdict::Inconclusive => format!("Inconclusive: {winner} won on the training cases, but {reason}."),
        Verdict::Kept if winner == "base" => format!("Kept the base: {reason}."),
        Verdict::Kept => format!("Kept the base over {winner}: {reason}."),
    })
}

pub fn next_step(summary: &Summary) -> String {
    let winner = summary.winner.as_deref().unwrap_or_default();
    let approve = if summary.needs_approval.is_empty() { "" } else { " --approve" };
    if let Some(pull) = summary.pull_request.as_ref().filter(|_| summary.verdict == Some(Verdict::Review)) {
        return format!("review and merge {}", pull.url);
    }
    let fitted_to = summary.holdout.as_ref().filter(|test| {
        test.parity.as_ref().is_some_and(|parity| parity.holds) && test.broken_guards.is_empty()
    });
    match summary.verdict {
        Some(Verdict::Adopted | Verdict::Kept) if fitted_to.is_some_and(|test| test.course.must_pass_failed == 0) => {
            "switch your program, and [executor] in .harness.toml, to the new model.".into()
        }
        None => "`git harness run` finishes this round.".into(),
        Some(Verdict::Adopted) => format!(
            "`git harness show {winner}` explains the edits; `git harness run` starts the next round."
        ),
        Some(Verdict::Review) => {
            format!(
                "read `git harness show {winner}`, then `git harness adopt {winner}{approve}` or `git harness pr {winner}`."
            )
        }
        Some(Verdict::Inconclusive) => {
            let needed = summary.holdout.as_ref().and_then(|look| look.records_needed);
            let more = needed.map_or("add cases".into(), |needed| {
                format!("about {} cases to judge on would settle it", thousands(needed))
            });
            // No case is left to judge what is built on a version that has learned from all of them.
            let build = summary.folds.map_or(format!("`git harness run --from {winner}` builds on it; "), |_| String::new());
            format!("{more}. {build}`git harness adopt {winner}{approve}` takes it unproven.")
        }
        Some(Verdict::Kept) if summary.versions.len() == 1 && summary.skipped.is_empty() => {
            "add cases that the harness gets wrong.".into()
        }
        Some(Verdict::Kept) if summary.versions.len() == 1 && summary.skipped.iter().all(|skipped| skipped.status == ProposalStatus::Failed) => {
            "every editor failed. Mend what [editor] names, then `git harness run`; the base's replies are kept.".into()
        }
        Some(Verdict::Kept) => {
            "`git harness analyze` shows what still fails; `git harness run --k 2` searches wider.".into()
        }
    }
}

pub fn money(usd: Option<f64>) -> String {
    usd.map_or("unknown".into(), |usd| if usd < 0.1 { format!("${usd:.4}") } else { format!("${usd:.2}") })
}

fn spent(summary: &Summary) -> Option<String> {
    let each = summary.spent.iter().map(|(account, spent)| {
        let tokens =
            spent.usage.tokens().map(|tokens| format!(", {} tokens", thousands(tokens))).unwrap_or_default();
        format!(
            "{} {}{tokens}, cost {}",
            account.name(),
            text::count(spent.calls as usize, "call"),
            money(spent.usage.usd)
        )
    });
    (!summary.spent.is_empty()).then(|| format!("Spent: {}.", each.collect::<Vec<_>>().join("; ")))
}

pub fn text(summary: &Summary) -> String {
    let mut text = summary.round.map(|round| format!("Round {round}\n\n")).unwrap_or_default();
    let _ = write!(text, "{}", versions(summary));
    text.extend(parts_of_run(summary).map(|table| format!("\n{table}")));
    let conclusion = [
        verdict(summary),
        summary.holdout.as_ref().map(comparison),
        spent(summary),
        Some(format!("Next: {}", next_step(summary))),
    ];
    for paragraph in [remarks(summary), conclusion.into_iter().flatten().collect()]
        .iter()
        .filter(|lines| !lines.is_empty())
    {
        let _ = writeln!(text, "\n{}", paragraph.join("\n"));
    }
    text
}
