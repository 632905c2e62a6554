//! A run, as its notes and branches tell it. Making one calls no model.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{
    Decision, GateTest, History, Logged, Measurement, Message, Noted, Parity, Part, Proposal, ProposalStatus,
    Pull, RunState, Stop, Verdict, Version, adoption, archive, lock, runs, timeline,
};
use crate::{
    base::Result,
    git::Oid,
    model::{Account, Spent},
};

/// How far back a merge of a run's winner is looked for.
const VERSIONS_SINCE_A_RUN: usize = 20;

#[derive(Debug, Default, Serialize)]
pub struct Summary {
    pub round: Option<u32>,
    /// None while the run is open.
    pub verdict: Option<Verdict>,
    pub winner: Option<String>,
    pub reason: Option<String>,
    /// Why the search ended.
    pub stopped: Option<Stop>,
    /// Set if the run is cross-validated.
    pub folds: Option<u32>,
    pub adoption: Option<Oid>,
    pub needs_approval: Vec<String>,
    pub pull_request: Option<Pull>,
    /// The winner against the base.
    pub holdout: Option<GateTest>,
    /// Set if that test was for parity with another model.
    pub parity: Option<Parity>,
    /// The base comes first.
    pub versions: Vec<VersionSummary>,
    /// The editors that gave no candidate.
    pub skipped: Vec<Proposal>,
    pub spent: BTreeMap<Account, Spent>,
    /// The process that is working on it now, for one who looks on.
    #[serde(skip)]
    pub at_work: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct VersionSummary {
    pub label: String,
    pub branch: Option<String>,
    pub commit: Oid,
    pub reasons: Option<String>,
    #[serde(flatten, serialize_with = "without_label")]
    pub train: Option<Measurement>,
    pub holdout: Option<Measurement>,
}

fn without_label<S: serde::Serializer>(
    train: &Option<Measurement>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    train.clone().map(|train| Measurement { label: None, ..train }).serialize(serializer)
}

/// The latest pull request for the candidate at `tip`.
pub fn pull(history: &History, tip: Oid) -> Result<Option<Pull>> {
    let label = history.candidate(tip).map(|candidate| candidate.label);
    let is_its = |pull: &Noted<Pull>| {
        let related = || {
            [(pull.commit, tip), (tip, pull.commit)].iter().any(|&(a, b)| history.repo().is_ancestor(a, b))
        };
        pull.commit == tip || (label.as_ref() == Some(&pull.record.label) && related())
    };
    Ok(history.notes()?.all::<Pull>().rfind(is_its).map(|pull| pull.record))
}

pub fn of_run(history: &History, run: &RunState) -> Result<Summary> {
    let mut versions = vec![("base".to_owned(), run.base)];
    versions.extend(run.start.from.clone());
    for Proposal { label, commit, .. } in run.made() {
        let tip = history
            .tip(label)?
            .filter(|&tip| commit.is_some_and(|made| history.repo().is_ancestor(made, tip)));
        versions.extend(tip.or(*commit).map(|commit| (label.clone(), commit)));
    }
    let summary = summarise(history, &versions, run.decision.clone(), run.start.folds.is_some())?;
    let skipped =
        run.proposals.iter().filter(|proposal| proposal.status != ProposalStatus::Made).cloned().collect();
    let spent = summary.verdict.map(|_| run.spent.clone()).unwrap_or_default();
    Ok(Summary { round: Some(run.start.round), folds: run.start.folds, skipped, spent, ..summary })
}

/// The same, but a winner that waited is adopted if plain git or a forge has merged it since.
pub fn today(history: &History, run: &RunState) -> Result<Summary> {
    let (mut summary, repo) = (of_run(history, run)?, history.repo());
    summary.at_work = summary.verdict.is_none().then(|| lock::holder(repo)).flatten();
    let waits = matches!(summary.verdict, Some(Verdict::Review | Verdict::Inconclusive))
        && !repo.branch().is_some_and(|branch| branch.starts_with(&history.branch_name("")));
    if let Some(close) = run.decision.as_ref().filter(|_| waits) {
        let head = repo.head()?;
        let log = timeline::log(history, head, VERSIONS_SINCE_A_RUN)?;
        let holds_it = |entry: &Logged| {
            entry.harness == close.record.harness && !repo.is_ancestor(entry.commit, run.base)
        };
        if log.iter().any(holds_it)
            || (repo.has_commit(close.commit) && archive::is_merged(history, close.commit, head, &log)?)
        {
            summary.verdict = Some(Verdict::Adopted);
            summary.reason = Some("it has been merged into this branch".into());
        }
    }
    Ok(summary)
}

/// One version beside its origin, for a candidate that no run made.
pub fn of_version(history: &History, version: &Version) -> Result<Summary> {
    let origin = history.started_from(version.commit)?;
    let digest = version.harness.digest;
    let is_cross_validated =
        runs::of_candidate(history, version)?.is_some_and(|run| run.start.folds.is_some());
    let close = history.notes()?.of_harness::<Decision>(digest).next_back();
    summarise(
        history,
        &[("base".into(), origin), (version.label.clone(), version.commit)],
        close,
        is_cross_validated,
    )
}

/// A candidate's reasons, which its adoption repeats.
fn reasons(history: &History, commit: Oid) -> Option<String> {
    let commit = history.repo().commit(commit).ok()?;
    match adoption::read(history, &commit) {
        Some(_) => Some(Message::parse(&commit.message).body),
        None => history.candidate(commit.id).map(|candidate| candidate.reasons),
    }
}

fn summarise(
    history: &History,
    versions: &[(String, Oid)],
    close: Option<Noted<Decision>>,
    is_cross_validated: bool,
) -> Result<Summary> {
    let notes = history.notes()?;
    let mut summary = Summary::default();
    if let Some(Noted { record: close, commit, .. }) = close {
        summary.pull_request = pull(history, commit)?.filter(|_| close.winner != "base");
        summary.holdout = notes.gate_test(close.harness).filter(|test| {
            // The base itself is tested only on another model.
            close.winner != "base" || (test.parity.is_some() && test.run == close.run)
        });
        summary.parity = summary.holdout.as_ref().and_then(|test| test.parity.clone());
        (summary.verdict, summary.winner, summary.reason) =
            (Some(close.verdict), Some(close.winner), Some(close.reason));
        (summary.adoption, summary.needs_approval) = (close.adoption, close.needs_approval);
        (summary.stopped, summary.spent) = (close.stopped, close.spent);
    }
    let mut like = summary.holdout.as_ref().map(|look| look.conditions.clone());
    // The newest candidate's probe says under which conditions the run was measured, whatever was probed since.
    like = like.or_else(|| {
        let contrasted =
            |commit: &Oid| notes.on::<Measurement>(*commit).rfind(|noted| noted.record.fixed.is_some());
        versions.iter().skip(1).rev().find_map(|(_, commit)| Some(contrasted(commit)?.record.conditions))
    });
    for (place, (label, commit)) in
        versions.iter().enumerate().rev().filter(|(_, (_, id))| history.repo().has_commit(*id))
    {
        let harness = history.project.harness_at(*commit)?.digest;
        let is_base = place == 0;
        let [train, all, holdout] = [Part::Train, Part::All, Part::Holdout].map(|split| {
            // If the branch had moved, other harnesses than these met at the gate.
            let harness = match summary.holdout.as_ref().filter(|_| split == Part::Holdout) {
                Some(look) if is_base => look.base,
                Some(look) if look.label == *label => look.winner,
                _ => harness,
            };
            // The test's own figures go before those of any other probe of the same cases.
            let tested = summary.holdout.as_ref().filter(|_| split == Part::Holdout).and_then(|look| {
                let mut probes = notes.of_harness::<Measurement>(harness).map(|noted| noted.record);
                probes.rfind(|probe| probe.trial != 0 && probe.trial == look.course.trial)
            });
            if tested.is_some() {
                return tested;
            }
            let latest = notes.measurement(harness, split, like.as_ref())?;
            // One harness can be a candidate in one run and the base of the next.
            if is_base {
                return Some(Measurement { fixed: None, broken: None, against_base: None, ..latest });
            }
            let mut own = notes.on::<Measurement>(*commit).map(|noted| noted.record);
            let as_candidate = own.rfind(|probe| {
                (probe.harness, probe.split) == (harness, split)
                    && probe.conditions == latest.conditions
                    && probe.fixed.is_some()
            });
            as_candidate.or(Some(latest))
        });
        let train = if is_cross_validated { all } else { train };
        like = like.or(train.as_ref().map(|train| train.conditions.clone()));
        let branch = (!is_base && history.tip(label)?.is_some()).then(|| history.branch_name(label));
        let reasons = (!is_base).then(|| reasons(history, *commit)).flatten();
        summary.versions.insert(
            0,
            VersionSummary { label: label.clone(), branch, commit: *commit, reasons, train, holdout },
        );
    }
    Ok(summary)
}
