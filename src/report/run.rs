//! A run in words: its table, its verdict, and what to do next.

use std::{collections::BTreeSet, fmt::Write};

use super::{
    Table,
    figures::{self, Named, gain, known, money, p_value},
    thousands,
};
use crate::{
    base::text,
    history::{Course, GateTest, Label, Measurement, Parity, Part, ProposalStatus, Stop, Summary, Verdict},
    score::Comparison,
};

/// What stands for the winner in a cross-validated gate, which never runs it.
pub const CROSS_VALIDATED: &str = "cross-validated";

/// The rounds in which an editor was asked.
pub fn rounds(summary: &Summary) -> BTreeSet<u32> {
    let names = summary.versions.iter().map(|it| &it.label).chain(summary.skipped.iter().map(|it| &it.label));
    let rounds = names.filter_map(|name| Some(Label::parse(name)?.round));
    rounds.filter(|&round| summary.round.is_some_and(|first| round >= first)).collect()
}

pub fn title(summary: &Summary) -> Option<String> {
    let first = summary.round?;
    Some(match rounds(summary).last() {
        Some(&last) if last > first => format!("Rounds {first} to {last}"),
        _ => format!("Round {first}"),
    })
}

/// The name of a version's row, for the figures that a gate or a probe of the held-out cases gave.
pub fn at_gate(label: &str, probe: &Measurement) -> String {
    match (probe.folds, probe.split) {
        (Some(_), _) if label != "base" => CROSS_VALIDATED.into(),
        (None, Part::Holdout) => format!("{label}, held out"),
        _ => format!("{label}, afresh"),
    }
}

/// The base and the winner, as the gate measured them. Those of a test for parity ran on two models, and are left out.
fn tested(summary: &Summary) -> Vec<Named<'_>> {
    let looks = summary.holdout.iter().filter(|look| look.parity.is_none());
    let named = looks.flat_map(|look| ["base", &look.label]).filter_map(|label| {
        let probe = summary.versions.iter().find(|version| version.label == label)?.holdout.as_ref()?;
        Some((at_gate(label, probe), probe))
    });
    named.collect()
}

/// Every version on the training cases, then the base and the winner at the gate.
pub fn versions(summary: &Summary) -> Table {
    let train = summary.versions.iter().map(|version| (version.label.clone(), version.train.as_ref()));
    let tested = tested(summary).into_iter().map(|(name, probe)| (name, Some(probe)));
    figures::probes("version", train.chain(tested))
}

/// The base and the winner: at the gate if both met there, and else on the training cases.
fn compared(summary: &Summary) -> Vec<Named<'_>> {
    Some(tested(summary)).filter(|sides| sides.len() == 2).unwrap_or_else(|| {
        let versions = summary.versions.iter();
        let compared = versions.filter(|it| it.label == "base" || Some(&it.label) == summary.winner.as_ref());
        compared.filter_map(|version| Some((version.label.clone(), version.train.as_ref()?))).collect()
    })
}

/// All that belongs under the table of a run.
pub fn remarks(summary: &Summary) -> Vec<String> {
    let probed: Vec<_> = summary
        .versions
        .iter()
        .filter_map(|version| Some((&version.label, version.train.as_ref()?)))
        .collect();
    let all = summary.versions.iter().flat_map(|version| version.train.iter().chain(&version.holdout));
    let mut remarks = figures::caveats(all);
    if let Some((_, base)) =
        probed.first().filter(|_| probed.iter().any(|(_, probe)| probe.figures.unparsed > 0))
    {
        let metric = base.conditions.metric;
        let figures = probed
            .iter()
            .filter_map(|(label, probe)| Some(format!("{label} {}", figures::parsed_only(probe)?)));
        let figures = figures.collect::<Vec<_>>().join(", ");
        if !figures.is_empty() && !metric.is_cost() {
            remarks.push(format!(
                "Unparsed replies count as wrong. Without them, {} is: {figures}.",
                metric.name()
            ));
            let flattered = probed
                .iter()
                .filter(|(_, probe)| probe.figures.leads_only_when_parsed(&base.figures, metric));
            remarks.extend(flattered.map(|(label, _)| {
                format!("{label} leads the base only if its unparsed replies are left out.")
            }));
        }
    }
    let stopped = probed.iter().filter(|(_, probe)| probe.stopped);
    remarks.extend(stopped.map(|(label, _)| {
        format!("{label} fixed nothing and was stopped early; its figures are its best case.")
    }));
    remarks
}

/// The editors that gave no candidate, and why the search stopped.
pub fn course(summary: &Summary) -> Vec<String> {
    let skipped = summary.skipped.iter().map(|skipped| {
        let (name, reason) = (&skipped.label, skipped.reason.as_deref().unwrap_or_default());
        match skipped.status {
            ProposalStatus::Unchanged => format!("{name}: no candidate: {reason}"),
            status => format!("{name}: no candidate ({status}): {reason}"),
        }
    });
    let stop = summary.stopped.filter(|&stop| stop != Stop::AsAsked && summary.versions.len() > 1);
    skipped.chain(stop.map(|stop| format!("The search stopped because {stop}."))).collect()
}

/// The base's figure and the winner's, as a gate measured them.
pub fn before_and_after(look: &GateTest) -> String {
    let mark = if look.course.unused > 0 { "~" } else { "" };
    let [base, new] = [look.comparison.base, look.comparison.new]
        .map(|value| known(value.map(|value| format!("{mark}{}", look.conditions.metric.show(value)))));
    format!("{base} → {new}")
}

/// The two figures and the gain's interval, as the start of a sentence.
pub fn change(look: &GateTest, cases: &str) -> String {
    let (metric, comparison, course) = (look.conditions.metric, &look.comparison, &look.course);
    let details = [
        (course.unused > 0).then(|| format!("of {}", thousands(comparison.records + course.unused))),
        course
            .units
            .filter(|&units| units < comparison.records)
            .map(|units| format!("{units} without near-duplicates")),
        course.repeats.filter(|&repeats| repeats > 1).map(|repeats| format!("each run {repeats} times")),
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
    format!("On {cases}, {name} went {}: {change} ({interval})", before_and_after(look))
}

/// What a gate found, and then what a reader must know of it, each on a line.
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
    let folds = look.folds.map(|_| {
        format!(
            "Each fold of the cases was judged by a version that had not learned from it. That tests the search, not the exact text of {}, which learned from every case.",
            look.label
        )
    });
    let drafts = look.course.drafts.map(|drafts| format!("Labels: {}.", drafts.among_tested()));
    [sentence]
        .into_iter()
        .chain(parity(look))
        .chain(folds)
        .chain(drafts)
        .chain(model_change(look))
        .collect::<Vec<_>>()
        .join("\n")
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
    if let Some(holder) = &summary.at_work {
        return format!("wait, since it is running now: {holder}.");
    }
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
        None => "`git harness run` continues it to a verdict.".into(),
        Some(Verdict::Adopted) => format!(
            "`git harness show {winner}` explains the edits; `git harness run` searches on from there."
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
        Some(Verdict::Kept) if summary.parity.is_some() => {
            "stay with the present model, or try another with --executor. `git harness report` sets them side by side.".into()
        }
        Some(Verdict::Kept) if summary.holdout.as_ref().is_some_and(gains_a_little) => {
            format!("add cases, or `git harness adopt {winner}{approve}` takes its small gain unproven.")
        }
        Some(Verdict::Kept) => {
            "`git harness analyze` shows what still fails; `git harness run --k 2` searches wider.".into()
        }
    }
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
    let mut text = title(summary).map(|title| title + "\n\n").unwrap_or_default();
    let _ = write!(text, "{}", versions(summary));
    let compared = compared(summary);
    let details = [figures::parts(&compared), figures::skills(&compared)];
    text.extend(details.into_iter().flatten().map(|table| format!("\n{table}")));
    let conclusion = [
        verdict(summary),
        summary.holdout.as_ref().map(comparison),
        spent(summary),
        Some(format!("Next: {}", next_step(summary))),
    ];
    for paragraph in
        [[remarks(summary), course(summary)].concat(), conclusion.into_iter().flatten().collect()]
            .iter()
            .filter(|lines| !lines.is_empty())
    {
        let _ = writeln!(text, "\n{}", paragraph.join("\n"));
    }
    text
}

fn gains_a_little(test: &GateTest) -> bool {
    test.comparison.gain > Some(0.0) && test.broken_guards.is_empty() && test.course.must_pass_failed == 0
}
