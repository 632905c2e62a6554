//! The versions that a branch has held. They are known by digest, so it does not matter how they were merged.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::Serialize;

use super::{
    Adoption, Decision, GateTest, History, Label, Measurement, Message, Noted, Part, Proof, Pull, Trailer,
    adoption, revert,
};
use crate::{
    base::Result,
    git::{Commit, Oid},
    harness::Harness,
    record::{Digest, Role},
    score::Metric,
};

/// How a version came onto the branch.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Arrival {
    /// The oldest version in this clone.
    First,
    /// A candidate, merged by us, by plain git or by a forge.
    Adopted,
    Reverted,
    /// By hand.
    Edited,
}

#[derive(Clone, Debug, Serialize)]
pub struct Logged {
    /// None for a version that was never a candidate.
    pub label: Option<String>,
    pub commit: Oid,
    pub date: Timestamp,
    pub subject: String,
    pub harness: Digest,
    pub arrival: Arrival,
    pub round: Option<u32>,
    pub pull_request: Option<Pull>,
    /// The objective.
    pub metric: Option<Metric>,
    /// None until the version is probed. Held-out figures go before others.
    pub metrics: Option<BTreeMap<Metric, Option<f64>>>,
    pub split: Option<Part>,
    pub cross_validated: bool,
    /// Editors had seen the held-out cases that it was probed on.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub seen: bool,
    pub partial: bool,
    pub preference: bool,
    pub rows: Option<usize>,
    pub model: Option<String>,
    pub data: Option<Digest>,
    /// Covers the executor's and the scorer's settings. None where only a commit's trailers give the figures.
    pub setup: Option<Digest>,
    /// Why its figures do not compare with those of the measured version before it.
    pub differs_in: Vec<&'static str>,
    /// The test against the version before it.
    pub comparison: Option<GateTest>,
    /// Set if we made the merge.
    pub proof: Option<Proof>,
    /// How many candidates were tested against it on the held-out cases.
    pub looks: usize,
}

/// A commit that changed the harness.
struct Step {
    commit: Commit,
    harness: Digest,
    /// The digest of the listed files alone. Records from before imports were measured are under it.
    listed: Digest,
    /// The candidate that its trailers name.
    named: Option<String>,
}

/// The newest `limit` versions along the first parents of `tip`, newest first.
pub fn log(history: &History, tip: Oid, limit: usize) -> Result<Vec<Logged>> {
    let (steps, notes) = (steps(history, tip, limit.saturating_add(1))?, history.notes()?);
    let digests: Vec<Digest> = steps.iter().flat_map(|step| [step.harness, step.listed]).collect();
    let probes = by_version(notes.grouped::<Measurement>(|header| header.harness, &digests), &steps);
    let closes = by_version(notes.grouped::<Decision>(|header| header.harness, &digests), &steps);
    let pulls = by_version(notes.grouped::<Pull>(|header| header.harness, &digests), &steps);
    let looks = by_version(notes.grouped::<GateTest>(|header| header.base_harness, &digests), &steps);
    let all_pulls: Vec<Noted<Pull>> = notes.all().collect();
    let mut log: Vec<Logged> = Vec::new();
    let mut measured: Option<usize> = None;
    for Step { commit, harness, listed, named } in steps.into_iter().rev() {
        let before = log.last().map(|before| before.harness);
        let adoption = adoption::read(history, &commit);
        // Merged with edits that the branch has had meanwhile, a candidate has another digest.
        let merged = commit.parents.get(1).copied();
        let is_its = |pull: &&Noted<Pull>| {
            merged == Some(pull.commit) || commit.subject().ends_with(&format!("(#{})", pull.record.number))
        };
        let pull = pulls[&harness].last().or_else(|| Some(&all_pulls.iter().rfind(is_its)?.record));
        let label = (adoption.as_ref().map(|adoption| &adoption.label))
            .or(pull.map(|pull| &pull.label))
            .or(closes[&harness].iter().map(|close| &close.winner).rfind(|winner| *winner != "base"))
            .or(probes[&harness]
                .iter()
                .find_map(|probe| probe.label.as_ref().filter(|name| Label::parse(name).is_some())))
            .or(named.as_ref())
            .cloned()
            .or_else(|| Some(history.candidate(merged?)?.label));
        let arrival = match (&label, before) {
            (_, Some(_))
                if commit.subject().starts_with("Revert ") || commit.message.contains(revert::SUBJECT) =>
            {
                Arrival::Reverted
            }
            (Some(_), _) => Arrival::Adopted,
            (None, Some(_)) => Arrival::Edited,
            (None, None) => Arrival::First,
        };
        let mut entry = Logged {
            round: label.as_deref().and_then(Label::parse).map(|label| label.round),
            label,
            commit: commit.id,
            date: commit.time,
            subject: commit.subject().into(),
            harness,
            arrival,
            pull_request: pull.filter(|_| arrival == Arrival::Adopted).cloned(),
            metric: None,
            metrics: None,
            split: None,
            cross_validated: false,
            seen: false,
            partial: false,
            preference: false,
            rows: None,
            model: None,
            data: None,
            setup: None,
            differs_in: Vec::new(),
            comparison: before
                .and_then(|before| {
                    looks[&before].iter().rfind(|look| [harness, listed].contains(&look.winner))
                })
                .cloned(),
            proof: adoption.as_ref().and_then(|adoption| adoption.proof),
            looks: looks[&harness].iter().filter(|look| !look.fitted).count(),
        };
        let rank = |probe: &&Measurement| {
            (probe.executor.is_none(), probe.split == Part::Holdout, probe.split == Part::All, !probe.partial)
        };
        match (probes[&harness].iter().max_by_key(rank), adoption) {
            (Some(probe), _) => entry.take_probe(probe),
            (None, Some(adoption)) if [Some(harness), Some(listed)].contains(&adoption.harness) => {
                entry.take_trailers(adoption)
            }
            _ => {}
        }
        if entry.metrics.is_some() {
            entry.differs_in = measured.map(|older| entry.differences(&log[older])).unwrap_or_default();
            measured = Some(log.len());
        }
        log.push(entry);
    }
    Ok(log.into_iter().rev().take(limit).collect())
}

/// Gives the records of a version's listed files to the first version that had them.
fn by_version<T>(mut records: BTreeMap<Digest, Vec<T>>, steps: &[Step]) -> BTreeMap<Digest, Vec<T>> {
    let versions: BTreeSet<Digest> = steps.iter().map(|step| step.harness).collect();
    for step in steps.iter().rev().filter(|step| !versions.contains(&step.listed)) {
        let older = records.remove(&step.listed).unwrap_or_default();
        records.entry(step.harness).or_default().splice(..0, older);
    }
    records
}

/// Reads a commit's files only where its fingerprint is new.
fn steps(history: &History, tip: Oid, limit: usize) -> Result<Vec<Step>> {
    let (repo, layout) = (history.repo(), &history.project.layout);
    let roots = layout.roots();
    // What the version last read imports, or would if it existed.
    let mut imports: Vec<String> = Vec::new();
    let mut steps: Vec<Step> = Vec::new();
    // The fingerprint of the commit before, and if that is a candidate's, where its work started.
    let (mut print, mut newer_origin, mut folded) = (None, None, false);
    for commit in repo.first_parents(tip) {
        let message = Message::parse(&commit.message);
        let ours = message.get::<String>(Trailer::Prefix).is_some_and(|prefix| prefix == history.prefix());
        let origin = message.id::<Oid>(Trailer::Origin).filter(|_| ours);
        let named = message.get::<String>(Trailer::Label).filter(|_| ours);
        // A rebase merge lays a composition's parts in a row. The branch never stood at any but the last.
        let same_work = std::mem::replace(&mut newer_origin, origin) == origin && origin.is_some();
        if let Some(whole) = steps.last_mut().filter(|_| same_work) {
            whole.named.take_if(|name| Label::parse(name).is_some_and(|label| label.role != Role::Compose));
            folded = true;
            continue;
        }
        let fingerprint = |imports: &[String]| {
            let paths: Vec<&str> = roots.iter().copied().chain(imports.iter().map(String::as_str)).collect();
            repo.fingerprint(commit.id, &paths).map(Some)
        };
        let own = fingerprint(&imports)?;
        let (harness, listed) = match steps.last().filter(|_| !folded && own == print) {
            Some(newer) => (newer.harness, newer.listed),
            None => match history.project.harness_at(commit.id)? {
                harness if harness.files.is_empty() => break,
                Harness { files, digest } => {
                    imports = layout.imported(&files).into_iter().map(String::from).collect();
                    let listed = if imports.is_empty() {
                        digest
                    } else {
                        files.filtered(|path| layout.contains(path)).digest()
                    };
                    imports.extend(layout.lacking_imports(&files));
                    print = fingerprint(&imports)?;
                    (digest, listed)
                }
            },
        };
        folded = false;
        steps.pop_if(|newer| newer.harness == harness);
        if steps.len() == limit {
            break;
        }
        steps.push(Step { commit, harness, listed, named });
    }
    steps.iter_mut().for_each(|step| step.harness = digest_then(history, step).unwrap_or(step.harness));
    Ok(steps)
}

/// If the config has gained or lost files since an adoption, its figures are under the digest of that time.
fn digest_then(history: &History, step: &Step) -> Option<Digest> {
    let then = adoption::read(history, &step.commit)?.harness.filter(|&then| then != step.harness)?;
    let harness = history.project.as_of(step.commit.id).ok()?.harness_at(step.commit.id).ok()?;
    (harness.digest == then).then_some(then)
}

impl Logged {
    /// The objective's value.
    pub fn value(&self) -> Option<f64> {
        *self.metrics.as_ref()?.get(&self.metric?)?
    }

    fn take_probe(&mut self, probe: &Measurement) {
        let conditions = &probe.conditions;
        (self.metric, self.metrics) = (Some(conditions.metric), Some(probe.figures.metrics.clone()));
        (self.split, self.rows) = (Some(probe.split), Some(probe.figures.rows));
        (self.cross_validated, self.seen) = (probe.folds.is_some(), probe.seen);
        (self.partial, self.preference) = (probe.partial, conditions.preference);
        (self.model, self.data, self.setup) =
            (Some(conditions.model.clone()), Some(conditions.data), Some(conditions.setup));
    }

    fn take_trailers(&mut self, adoption: Adoption) {
        self.metric = adoption.metric.and_then(|name| Metric::named(&name));
        self.metrics = self.metric.map(|metric| BTreeMap::from([(metric, adoption.after)]));
        self.split = Some(if self.subject.contains("fitted case") { Part::Train } else { Part::Holdout });
        (self.cross_validated, self.seen) = (adoption.proof == Some(Proof::CrossValidated), false);
        self.preference = self.subject.contains("judge's preference");
        (self.rows, self.model, self.data) = (adoption.cases, adoption.model, adoption.data);
    }

    fn differences(&self, older: &Self) -> Vec<&'static str> {
        let settings = self.setup.zip(older.setup).is_some_and(|(own, older)| own != older);
        let differences = [
            ("data", self.data != older.data),
            ("split", self.split != older.split),
            ("model", self.model != older.model),
            ("metric", self.metric != older.metric),
            ("settings", settings && self.model == older.model && self.metric == older.metric),
            // Each preference is over that version's own base.
            ("reference", self.preference),
        ];
        differences.into_iter().filter_map(|(name, differs)| differs.then_some(name)).collect()
    }
}
