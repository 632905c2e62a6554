//! Probing any version that a user names.

use super::{Context, validity};
use crate::{
    base::{Error, Result},
    git::Oid,
    history::{Measurement, Part, Seen, Version, runs},
    probe::{self, Probe, Reference},
    proof::Partition,
};

/// Without a name, the working tree. Also gives the commit that the figures were noted on.
pub async fn measure(
    context: &Context<'_>,
    name: Option<&str>,
    mut part: Part,
) -> Result<(Option<Oid>, Measurement, Probe)> {
    let (history, bench) = (&context.history, context.bench);
    let head = history.repo().resolve("HEAD").map(|head| history.version("base", head)).transpose()?;
    let named = name.map(|name| history.named(name)).transpose()?;
    let harness = named
        .as_ref()
        .map_or_else(|| history.project.working_harness(), |named| Ok(named.harness.clone()))?;
    let mut cases = bench.part(part);
    if harness.files.is_empty() || cases.is_empty() {
        let missing = if cases.is_empty() {
            "this split has no case"
        } else {
            "this version has none of the files under [harness]"
        };
        return Err(Error::input(missing).hint("`git harness check` shows the harness and the split"));
    }
    history.project.layout.require_whole(&harness.files).map_err(|error| match name {
        Some(name) => error.hint(format!("{name} would be measured without it; name a version that has it")),
        None => error,
    })?;
    let committed = named.or(head.clone().filter(|head| head.harness.digest == harness.digest));
    let branches = history.branches()?;
    let candidate = committed.as_ref().filter(|version| {
        let by_name = name.is_some() && head.as_ref().is_none_or(|head| head.commit != version.commit);
        match history.candidate(version.commit) {
            Some(made) => by_name || branches.get(&made.label) == Some(&version.commit),
            None => by_name && branches.values().any(|&tip| tip == version.commit),
        }
    });
    if let Some(candidate) = candidate {
        validity::require(context, candidate).await?;
        let run = runs::of_candidate(history, candidate)?;
        // In a cross-validated run, every case is a training case.
        if part == Part::Train && run.as_ref().is_some_and(|run| run.start.folds.is_some()) {
            (part, cases) = (Part::All, bench.part(Part::All));
        }
        if let Some(run) = run.filter(|run| run.decision.is_none()) {
            bench.services.models.meter.open_run(run.start.run)?;
        }
    }
    let label = candidate.filter(|_| name.is_some()).map(|candidate| candidate.label.as_str());
    // A judge's preference is always over something.
    let against = head.filter(|head| bench.scorer.is_preference() && head.harness.digest != harness.digest);
    let base = match &against {
        Some(head) => Some(probe_noted(context, head, part, None).await?),
        None => None,
    };
    let reference =
        against.as_ref().zip(base.as_ref()).map(|(head, probe)| Reference { harness: &head.harness, probe });
    let probe = bench.probe(name.unwrap_or("working tree"), &harness, &cases, reference).await?;
    let measurement = probe::measurement(bench, label, &harness, part, &probe, base.as_ref());
    let seen = part == Part::Holdout && were_seen(context, cases.len())?;
    let measurement = Measurement { seen, ..measurement };
    let commit = committed.as_ref().map(|version| version.commit);
    commit.map(|commit| history.note(commit, &measurement)).transpose()?;
    Ok((commit, measurement, probe))
}

/// Whether editors have seen most of the held-out cases, as they have after a cross-validated run.
fn were_seen(context: &Context<'_>, held_out: usize) -> Result<bool> {
    let notes = context.history.notes()?;
    Ok(notes.all::<Seen>().next().is_some()
        && Partition::held_out(context.bench, &notes).judges.len() * 2 < held_out)
}

/// Probes a version on a whole part of the cases, and notes the figures on its commit.
pub async fn probe_noted(
    context: &Context<'_>,
    version: &Version,
    part: Part,
    base: Option<Reference<'_>>,
) -> Result<Probe> {
    let bench = context.bench;
    let probe = bench.probe(&version.label, &version.harness, &bench.part(part), base).await?;
    let label = base.map(|_| version.label.as_str());
    let figures =
        probe::measurement(bench, label, &version.harness, part, &probe, base.map(|base| base.probe));
    context.history.note(version.commit, &figures).map(|()| probe)
}
