//! `ablate`: each edit's own effect, and a candidate without the harmful ones.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use crate::{
    base::{Error, Result, text},
    harness::diff::{Edit, Edits},
    history::{Part, Record, Tool, Version},
    probe::{Reference, ablation},
    record::Digest,
    round::{Context, measure::probe_noted, validity},
    score::Metric,
};

/// The default allowance, in passes over the training cases.
const PASSES: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Finding {
    Helps,
    Harms,
    /// It cannot be told from noise.
    Unclear,
}

/// What an edit adds to the metric on the training cases, with its 90% interval.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Effect {
    pub effect: Option<f64>,
    pub low: Option<f64>,
    pub high: Option<f64>,
    pub finding: Finding,
}

#[derive(Debug, Serialize)]
pub struct Measured {
    pub path: String,
    pub line: usize,
    pub diff: String,
    #[serde(flatten)]
    pub effect: Effect,
    /// The ids of the cases, among those run.
    pub fixed: Vec<String>,
    pub broken: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Ablated {
    pub label: String,
    pub base: String,
    pub metric: Metric,
    /// The training cases on which the two versions differ, those of them that were run, and those of these that
    /// a blank line changes too.
    pub telling: usize,
    pub sampled: usize,
    pub unstable: usize,
    /// The worst comes first.
    pub edits: Vec<Measured>,
    /// The candidate without the harmful edits.
    pub branch: Option<String>,
}

/// The effects as a note holds them, for `blame`: each with the digests of the lines that its edit wrote.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Effects {
    pub metric: Metric,
    pub edits: Vec<(Vec<Digest>, Effect)>,
}

impl Record for Effects {
    const KIND: &str = "ablation";
}

pub(super) fn line_key(path: &str, line: &str) -> Digest {
    Digest::of([path, line.trim()])
}

pub struct Options {
    pub base: Option<String>,
    pub calls: Option<usize>,
    pub apply: bool,
}

pub async fn ablate(context: &Context<'_>, label: &str, options: Options) -> Result<Ablated> {
    let (bench, history) = (context.bench, &context.history);
    let candidate = history.named(label)?;
    let base = match options.base {
        Some(name) => history.named(&name)?,
        None => history.version("base", history.started_from(candidate.commit)?)?,
    };
    let edits = Edits::between(&base.harness.files, &candidate.harness.files);
    if edits.list.is_empty() {
        return Err(Error::input(format!("{label} has the same harness as {}", base.commit.short()))
            .hint("name a candidate, or another version to compare it with by --base"));
    }
    if options.apply {
        history.require_writable()?;
    }
    let before = probe_noted(context, &base, Part::Train, None).await?;
    let reference = Reference { harness: &base.harness, probe: &before };
    let after = probe_noted(context, &candidate, Part::Train, Some(reference)).await?;
    let calls = options.calls.unwrap_or(PASSES * after.outcomes.len() * bench.repeats() as usize);
    let ablation = ablation::ablate(
        bench,
        &edits,
        reference,
        Reference { harness: &candidate.harness, probe: &after },
        calls,
    )
    .await?;

    let (alpha, metric) = (bench.project().config.adopt.alpha, bench.scorer.objective());
    let ids = |cases: &[usize]| cases.iter().map(|&case| bench.cases.all[case].id.clone()).collect();
    let mut measured = Vec::new();
    for (edit, found) in edits.list.iter().zip(&ablation.effects) {
        let comparison = &found.comparison;
        let finding = match (comparison.p <= alpha, comparison.p_loss <= alpha) {
            (true, false) => Finding::Helps,
            (false, true) => Finding::Harms,
            _ => Finding::Unclear,
        };
        let effect = Effect { effect: comparison.gain, low: comparison.low, high: comparison.high, finding };
        let (path, line, diff) = (edit.path.clone(), edit.line, edit.diff());
        measured.push(Measured {
            path,
            line,
            diff,
            effect,
            fixed: ids(&found.fixed),
            broken: ids(&found.broken),
        });
    }
    let noted =
        edits.list.iter().zip(&measured).map(|(edit, found)| (written(edit, &candidate), found.effect));
    history.note(candidate.commit, &Effects { metric, edits: noted.collect() })?;
    let branch =
        if options.apply { apply(context, &base, &candidate, &edits, &measured).await? } else { None };
    measured.sort_by(|a, b| a.effect.effect.unwrap_or(0.0).total_cmp(&b.effect.effect.unwrap_or(0.0)));
    let (telling, sampled, unstable) = (ablation.telling, ablation.sampled, ablation.unstable);
    Ok(Ablated {
        label: candidate.label,
        base: base.commit.short(),
        metric,
        telling,
        sampled,
        unstable,
        edits: measured,
        branch,
    })
}

/// The whole lines that an edit wrote, or wrote part of.
fn written(edit: &Edit, version: &Version) -> Vec<Digest> {
    let Some(file) = version.harness.files.get(&edit.path) else { return Vec::new() };
    let text = file.text();
    let lines = text.lines().skip(edit.line - 1).take(edit.added.trim_end().lines().count());
    // A line that only lies inside a changed block did not cause its effect.
    let had: HashSet<&str> = edit.removed.lines().map(str::trim).chain([""]).collect();
    lines.filter(|line| !had.contains(line.trim())).map(|line| line_key(&edit.path, line)).collect()
}

/// None when there is nothing to drop, or nothing to keep.
async fn apply(
    context: &Context<'_>,
    base: &Version,
    candidate: &Version,
    edits: &Edits,
    measured: &[Measured],
) -> Result<Option<String>> {
    let history = &context.history;
    let harms = |edit: usize| measured[edit].effect.finding == Finding::Harms;
    let dropped: Vec<&Measured> =
        (0..measured.len()).filter(|&edit| harms(edit)).map(|edit| &measured[edit]).collect();
    if dropped.is_empty() {
        return Ok(None);
    }
    // Once the candidate is adopted, the new one has to take the edits out of the user's branch.
    let head = history.version("base", history.repo().head()?)?;
    let is_adopted = head.harness.digest == candidate.harness.digest
        || history.repo().is_ancestor(candidate.commit, head.commit);
    let parent = if is_adopted { candidate } else { base };
    let files = edits.apply(|edit| !harms(edit));
    if files == parent.harness.files {
        return Ok(None);
    }
    let line = |edit: &&Measured| {
        format!(
            "- {}:{}, which broke {}\n",
            edit.path,
            edit.line,
            text::count(edit.broken.len(), "training case")
        )
    };
    let reasons = format!(
        "{} without {}\n\n{}\n{}",
        candidate.label,
        text::count(dropped.len(), "harmful edit"),
        dropped.iter().map(line).collect::<String>(),
        history.candidate(candidate.commit).map(|made| made.reasons).unwrap_or_default()
    );
    let version = super::commit(history, Tool::Ablate, parent, &files, context.validator.scrub(&reasons))?;
    validity::require(context, &version).await?;
    super::publish(history, &version).map(Some)
}
