//! `trim`: a candidate without the text that does not earn its tokens. It is never adopted by itself.

mod parts;
mod reruns;
mod search;

use parts::{Group, Parts, is_within};
use search::Search;
use serde::Serialize;

use crate::{
    base::{Result, text},
    history::{Decision, GateTest, Part, Tool, Verdict, Version},
    probe::{Probe, Reference},
    proof::{
        Power,
        verdict::{self, LARGE_LOSS, Policy},
    },
    round::{
        Context,
        gate::{self, Question},
        measure::probe_noted,
        validity,
    },
    score::Metric,
    validate::Validator,
};

/// The default allowance, in passes over all cases.
const PASSES: usize = 8;
/// The search takes about as many calls on a few rows as on many. An agent's run costs far more than a row.
const LEAST_ROWS: usize = 250;
const LEAST_TASKS: usize = 15;
const LISTED_IN_COMMIT: usize = 60;

pub struct Options {
    pub calls: Option<usize>,
    /// The least share of the always-on text that is worth removing at once.
    pub least: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Why {
    NoEffect,
    Duplicate,
    NeverLoaded,
}

#[derive(Debug, Serialize)]
pub struct Removed {
    pub path: String,
    /// In the old file, from 1. None for a whole skill or subagent.
    pub line: Option<usize>,
    pub chars: usize,
    pub why: Why,
    pub text: String,
}

impl std::fmt::Display for Removed {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let why = ["no case needs it", "duplicate", "never loaded"][self.why as usize];
        let Some(first) = self.line else { return write!(f, "{} ({why})", self.path) };
        let last = first + self.text.trim_end().matches('\n').count();
        let lines = if last > first { format!("{first}-{last}") } else { first.to_string() };
        write!(
            f,
            "{}:{lines} ({}, {why}): {}",
            self.path,
            text::count(self.chars, "character"),
            text::line(&self.text, 70)
        )
    }
}

#[derive(Debug, Serialize)]
pub struct Trimmed {
    /// `review`, or `kept` when nothing can go or the candidate was withdrawn.
    pub verdict: Verdict,
    pub reason: String,
    pub label: Option<String>,
    pub branch: Option<String>,
    /// The always-on text, in characters.
    pub chars_before: usize,
    pub chars_after: usize,
    /// For each case, as the executor reported them.
    pub tokens_saved: Option<f64>,
    pub usd_saved: Option<f64>,
    pub holdout: Option<GateTest>,
    /// The allowance ran out, so more might go.
    pub cut_short: bool,
    pub removed: Vec<Removed>,
}

pub async fn trim(context: &Context<'_>, options: Options) -> Result<Trimmed> {
    let (bench, history, layout) = (context.bench, &context.history, &context.bench.project().layout);
    history.require_writable()?;
    let base = history.version("base", history.repo().head()?)?;
    // Taking text out copies no case, so this one goes without that check.
    let validator = Validator::new(bench.project(), None)?;
    let parts = Parts::of(layout, &validator, &base.harness.files);
    let size = layout.size(&base.harness.files);
    let mut trimmed = Trimmed {
        verdict: Verdict::Kept,
        reason: "no group of parts that was tried can go without losing a training case".into(),
        label: None,
        branch: None,
        chars_before: size,
        chars_after: size,
        tokens_saved: None,
        usd_saved: None,
        holdout: None,
        cut_short: false,
        removed: Vec::new(),
    };
    if parts.removable().is_empty() {
        return Ok(Trimmed { reason: "the harness has nothing that may be removed".into(), ..trimmed });
    }
    bench.caller().smoke_test(&base.harness, &bench.part(Part::Train)).await?;
    let probe = probe_noted(context, &base, Part::Train, None).await?;
    let least =
        if bench.cases.all.iter().any(|case| case.task().is_some()) { LEAST_TASKS } else { LEAST_ROWS };
    let runs = options
        .calls
        .map_or(PASSES * bench.cases.all.len().max(least), |calls| calls / bench.repeats() as usize);
    let search = Search {
        bench,
        validator: &validator,
        parts: &parts,
        base: Reference { harness: &base.harness, probe: &probe },
        least_chars: ((size as f64 * options.least) as usize).max(1),
        allowance: runs.saturating_sub(bench.cases.all.len() + 2 * bench.part(Part::Holdout).len()),
        asked: Default::default(),
    };
    let idle = never_loaded(&parts, &probe);
    bench
        .services
        .progress
        .note(&format!("trim: testing groups of {}", text::count(parts.removable().len(), "piece")));
    let found = search.run(&idle).await?;
    trimmed.cut_short = found.cut_short;
    trimmed.removed = listing(&parts, &parts.going(&found.gone), &idle);
    if trimmed.removed.is_empty() {
        return Ok(trimmed);
    }
    let files = parts.without(&found.gone);
    trimmed.chars_after = layout.size(&files);
    let lines: String =
        trimmed.removed.iter().take(LISTED_IN_COMMIT).map(|removed| format!("- {removed}\n")).collect();
    let reasons = format!(
        "Remove what no training case needs\n\nAny of it may guard a case that the data lacks.\n\n{lines}"
    );
    let version = super::commit(history, Tool::Trim, &base, &files, context.validator.scrub(&reasons))?;
    if !found.cut_short {
        probe_noted(context, &version, Part::Train, Some(search.base)).await?;
    }
    judge(context, &base, &version, trimmed).await
}

/// Tests the candidate on the held-out cases, and gives it a branch unless they show a real loss.
async fn judge(
    context: &Context<'_>,
    base: &Version,
    version: &Version,
    trimmed: Trimmed,
) -> Result<Trimmed> {
    let (bench, history) = (context.bench, &context.history);
    let needs_approval = validity::require(context, version).await?;
    let look =
        gate::look(context, &Question { confirms_loss: true, ..Question::loss(base, version) }).await?;
    // Where cost is the objective, quality is held by the guards alone.
    let guarded_loss = look.conditions.metric.is_cost() && !look.broken_guards.is_empty();
    let tested = if look.fitted { Part::All } else { Part::Holdout };
    let (verdict, reason) = match guarded_loss || Policy::of(&bench.project().config).is_loss(&look) {
        true if look.course.must_pass_failed > 0 => {
            (Verdict::Kept, "withdrawn, since it fails a must-pass case")
        }
        true => (Verdict::Kept, "withdrawn, since the gate shows a real loss"),
        false if look.comparison.high.is_some_and(|high| high < 0.0) => (
            Verdict::Review,
            "its loss at the gate did not show in a second run, but a removed rule may still guard a case",
        ),
        false if verdict::worst_case(&look, Power::telling(bench, &bench.part(tested))) < -LARGE_LOSS => {
            (Verdict::Review, "the cases are too few or too noisy to rule out a large loss")
        }
        false => (Verdict::Review, "a removed rule may guard a case that the data does not hold"),
    };
    let branch = (verdict == Verdict::Review).then(|| super::publish(history, version)).transpose()?;
    let (winner, harness, spent) =
        (version.label.clone(), version.harness.digest, bench.services.models.meter.spent());
    let close = Decision {
        run: None,
        verdict,
        winner,
        harness,
        reason: reason.into(),
        adoption: None,
        needs_approval,
        stopped: None,
        spent,
    };
    history.note(version.commit, &close)?;

    let notes = history.notes()?;
    let per_case = |version: &Version, metric| {
        notes.measurement(version.harness.digest, tested, Some(&look.conditions))?.figures.get(metric)
    };
    let saved = |metric| Some(per_case(base, metric)? - per_case(version, metric)?);
    Ok(Trimmed {
        verdict,
        reason: close.reason,
        label: branch.as_ref().map(|_| close.winner),
        branch,
        tokens_saved: saved(Metric::Tokens),
        usd_saved: saved(Metric::Usd),
        holdout: Some(look),
        ..trimmed
    })
}

/// The skills and subagents that no training case used. Without trajectories that is not known.
fn never_loaded(parts: &Parts, probe: &Probe) -> Group {
    let traced = probe
        .outcomes
        .values()
        .map(|outcome| outcome.attempt.work.as_ref().filter(|work| work.tool_calls.is_some()));
    let Some(works) = traced.collect::<Option<Vec<_>>>() else { return Group::new() };
    let is_used = |path: &str| works.iter().flat_map(|work| &work.used).any(|used| is_within(used, path));
    parts
        .removable()
        .into_iter()
        .filter(|&part| parts.list[part].line.is_none() && !is_used(&parts.list[part].path))
        .collect()
}

/// Neighbouring pieces that go for one reason are listed as one.
fn listing(parts: &Parts, going: &Group, idle: &Group) -> Vec<Removed> {
    let duplicates = parts.duplicates(going);
    let mut listing: Vec<Removed> = Vec::new();
    for &place in going {
        let part = &parts.list[place];
        let why = match (idle.contains(&place), duplicates.contains(&place)) {
            (true, _) => Why::NeverLoaded,
            (_, true) => Why::Duplicate,
            _ => Why::NoEffect,
        };
        match listing.last_mut() {
            Some(last) if going.contains(&(place - 1)) && last.path == part.path && last.why == why => {
                last.text += &part.text;
                last.chars += part.chars;
            }
            _ => listing.push(Removed {
                path: part.path.clone(),
                line: part.line,
                chars: part.chars,
                why,
                text: part.text.clone(),
            }),
        }
    }
    listing
}
