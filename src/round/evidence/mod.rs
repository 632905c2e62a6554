//! What editors are shown: a digest for the mission, and all of it as files to search. It is made from a search's
//! own probes, so it cannot hold a case that will judge.

mod listing;
mod quote;

use std::fmt::Write;

pub use quote::Group;

use super::{
    Context,
    search::{Measured, Search, Step},
};
use crate::{
    agent::plugins,
    analyze,
    base::{Result, text},
    harness::diff,
    probe::{BATCH, Bench, Probe, traces},
    record::{Files, Role},
};

const ANALYSED_BATCHES: usize = 6;

#[derive(Clone, Default)]
pub struct Evidence {
    pub digest: String,
    pub files: Files,
}

/// What a source of feedback has to show.
pub struct Shown<'a> {
    pub text: String,
    pub groups: Vec<Group<'a>>,
    /// The probe whose right cases are listed, so that a rule can be checked against them.
    pub right: Option<&'a Probe>,
}

impl<'a> Shown<'a> {
    /// Every case of a probe, with no word on how well it went.
    pub fn of_runs(title: &str, path: &str, probe: &'a Probe) -> Self {
        let group = Group::graded(title, path, probe.outcomes.keys().copied().collect(), probe);
        Self { text: String::new(), groups: vec![Group { is_graded: false, ..group }], right: None }
    }
}

/// The evidence for proposing: how the parent did, and what the library knows.
pub async fn of_step(search: &Search<'_>, step: &Step) -> Result<Evidence> {
    let (context, probe) = (search.context, &step.parent.probe);
    let (bench, room) = (context.bench, context.config().round.evidence_chars);
    let Shown { text, mut groups, right } = search.feedback.results(probe);
    if let Some(present) = &bench.present {
        let failures: Vec<usize> = probe.failures().take(BATCH).collect();
        let theirs = present.probe("present model", &search.base.harness, &failures, None).await?;
        let within_reach = probe.contrast(&theirs).broken;
        groups
            .iter_mut()
            .for_each(|group| group.cases.retain(|case| within_reach.binary_search(case).is_err()));
        let title = "Wrong, though a stronger model gets them right from the same harness: spell out what it took for granted";
        groups.insert(0, Group::graded(title, "within-reach", within_reach, probe));
    }
    let mut evidence = Evidence { digest: text::clip(&text, room / 4).into(), ..Evidence::default() };
    if !text.is_empty() {
        evidence.files.put("figures.md", text);
    }
    let query =
        probe.failures().take(50).map(|case| bench.cases.all[case].text()).collect::<Vec<_>>().join("\n");
    let (harness, secret) =
        (&step.parent.version.harness.files, |texts: &[String]| search.feedback.secret(texts));
    let (known, library) = match search.knowledge.library {
        true => context.library.evidence(&query, room / 4, harness, secret)?,
        false => Default::default(),
    };
    let left =
        |evidence: &Evidence| room.saturating_sub(evidence.digest.chars().count() + known.chars().count());
    let for_failures = left(&evidence) * 3 / 4;
    let is_whole = quote::quote(bench, &mut evidence, &groups, for_failures);

    let analysis = match &search.knowledge.analysis {
        // Traces from elsewhere may quote held-out cases.
        Some(analysis) => Some(context.validator.scrub(analysis)),
        None if is_whole || right.is_none() => None,
        None => Some(analyse(context, probe).await?),
    };
    if let Some(analysis) = analysis {
        let _ =
            write!(evidence.digest, "\n## Causes found by analysis\n\n{}\n", text::clip(&analysis, room / 8));
        evidence.files.put("analysis.md", analysis);
    }
    let left = left(&evidence);
    right.iter().for_each(|probe| listing::right_cases(bench, &mut evidence, probe, left));
    let _ = write!(evidence.digest, "\n{known}");
    evidence.files.extend(library);
    evidence.files.put("summary.md", &evidence.digest);
    Ok(evidence)
}

/// For failures that are too many to be quoted. The analysts read a sample that shows every kind of failure, so that
/// their bill stays near the editors'.
async fn analyse(context: &Context<'_>, probe: &Probe) -> Result<String> {
    let (bench, room) = (context.bench, context.config().round.evidence_chars);
    let mut left = room * ANALYSED_BATCHES;
    let fits = |case: &usize| {
        let attempt = &probe.outcomes[case].attempt;
        let size = match attempt.work {
            Some(_) => room,
            None => bench.cases.all[*case].text().len() + attempt.reply.len() + 200,
        };
        left = left.saturating_sub(size.min(room / 8));
        left > 0
    };
    let sample = quote::interleaved(bench, probe.failures().collect(), probe).into_iter().take_while(fits);
    context.say("The failures are more than a mission can quote, so analysts read them first.");
    let failures = Probe {
        outcomes: sample.map(|case| (case, probe.outcomes[&case].clone())).collect(),
        ..Probe::default()
    };
    let analysis =
        analyze::explain(&bench.services, context.editor().ok(), traces::of(bench, &failures), room);
    Ok(analysis.await?.render())
}

/// Whoever owns how the agent works is also offered the ready plugins.
pub fn offered_to(context: &Context, role: Role, harness: &Files, evidence: &Evidence) -> Evidence {
    let mut evidence = evidence.clone();
    if role != Role::Dom {
        let (offer, files) = plugins::offer(context.bench.project(), harness);
        evidence.digest += &format!("\n{offer}");
        evidence.files.extend(files);
    }
    evidence
}

/// The evidence for composing and reflecting: each candidate's edits, and what they changed.
pub fn of_contrasts(search: &Search, parent: &Measured, candidates: &[&Measured], preface: &str) -> Evidence {
    let (context, room) = (search.context, search.context.config().round.evidence_chars);
    let mut evidence = Evidence { digest: format!("{preface}\n"), ..Evidence::default() };
    let (mut groups, mut right) = (Vec::<Group>::new(), None);
    for candidate in candidates {
        let (label, share) = (candidate.short_label(), room / 4 / candidates.len());
        let patch = diff::unified(&parent.version.harness.files, &candidate.version.harness.files);
        let quoted = text::fenced(&text::clip(&patch, share));
        let reasons = text::fenced(&text::clip(&context.reasons(&candidate.version), share / 2));
        let shown = search.feedback.contrast(label, &candidate.probe, &parent.probe);
        let _ = write!(
            evidence.digest,
            "\n## {label}\n\nIts edits ({label}/edits.diff):\n{quoted}\n\nIts editor's reasons:\n{reasons}\n{}",
            shown.text
        );
        evidence.files.put(format!("{label}/edits.diff"), patch);
        for group in shown.groups {
            groups.extend(groups.iter().all(|other| other.path != group.path).then_some(group));
        }
        right = shown.right;
    }
    quote::quote(context.bench, &mut evidence, &groups, room / 2);
    let left = room.saturating_sub(evidence.digest.chars().count());
    right.iter().for_each(|probe| listing::right_cases(context.bench, &mut evidence, probe, left));
    evidence.files.put("summary.md", &evidence.digest);
    evidence
}

/// The metrics, and the whole confusion table of the cases that were run: one line for each label.
pub fn figures(bench: &Bench, probe: &Probe) -> String {
    let figures = bench.scorer.figures(&probe.tally());
    let known = figures
        .metrics
        .iter()
        .filter_map(|(metric, value)| Some(format!("{} {}", metric.name(), metric.show((*value)?))));
    let mut text = format!(
        "## Figures\n\n{} of {} went wrong. {}.\n",
        probe.failures().count(),
        text::count(probe.outcomes.len(), "training case"),
        known.collect::<Vec<_>>().join(", ")
    );
    for (kind, shares) in [("field", &figures.fields), ("check", &figures.checks)] {
        let share =
            |(name, share): (&String, &f64)| format!("{} {:.0}%", text::line(name, 60), share * 100.0);
        if !shares.is_empty() {
            let _ =
                writeln!(text, "Right, by {kind}: {}.", Vec::from_iter(shares.iter().map(share)).join(", "));
        }
    }
    let counted = Probe { outcomes: probe.outcomes.clone(), ..Probe::default() };
    let mut cells = bench.scorer.figures(&counted.tally()).confusion;
    cells.sort_by(|a, b| (&a.label, b.count).cmp(&(&b.label, a.count)));
    if !cells.is_empty() {
        text += "\n| label | right | answered instead |\n|---|---|---|\n";
    }
    for row in cells.chunk_by(|a, b| a.label == b.label) {
        let (right, wrong): (Vec<_>, Vec<_>) =
            row.iter().partition(|cell| cell.answer.as_ref() == Some(&cell.label));
        let answer = |answer: &Option<String>| text::line(answer.as_deref().unwrap_or("(unparsed)"), 60);
        let wrong: Vec<String> =
            wrong.iter().map(|cell| format!("{} {}", cell.count, answer(&cell.answer))).collect();
        let right = right.first().map_or(0, |cell| cell.count);
        let _ = writeln!(text, "| {} | {right} | {} |", text::line(&row[0].label, 60), wrong.join(", "));
    }
    text
}
