//! A run, as its notes and branches tell it. Making one calls no model.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{
    Close, Conditions, Fate, History, Label, Logged, Look, Measurement, Message, Noted, Notes, Part,
    Proposal, Pull, Spend, Start, Verdict, Version,
};
use crate::{
    base::Result,
    git::Oid,
    model::{Account, Spent},
    record::Digest,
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
    pub adoption: Option<Oid>,
    pub needs_approval: Vec<String>,
    pub pull_request: Option<Pull>,
    /// The winner against the base.
    pub holdout: Option<Look>,
    /// The base comes first.
    pub versions: Vec<VersionSummary>,
    /// The editors that gave no candidate.
    pub skipped: Vec<Proposal>,
    pub spent: BTreeMap<Account, Spent>,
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

impl Notes {
    /// The latest probe of a harness, a whole one before a partial one. With `like`, only one that compares.
    pub fn measurement(
        &self,
        harness: Digest,
        split: Part,
        like: Option<&Conditions>,
    ) -> Option<Measurement> {
        let all = self.mentioning::<Measurement>(&harness.to_string()).map(|noted| noted.record);
        let all: Vec<_> = all.filter(|probe| probe.harness == harness && probe.split == split).collect();
        let like = like.or(all.last().map(|probe| &probe.conditions))?.clone();
        all.into_iter().filter(|probe| probe.conditions == like).max_by_key(|probe| !probe.partial)
    }

    /// The latest comparison that a harness won its way into.
    pub fn look(&self, winner: Digest) -> Option<Look> {
        self.mentioning::<Look>(&winner.to_string())
            .map(|noted| noted.record)
            .rfind(|look| look.winner == winner)
    }

    pub fn close(&self, run: Digest) -> Option<Noted<Close>> {
        self.mentioning::<Close>(&run.to_string()).next_back()
    }

    /// What all the commands of a run have spent.
    fn spent(&self, start: &Noted<Start>) -> BTreeMap<Account, Spent> {
        // A command that stopped while it probed the base has left no run behind.
        let is_its = |spend: &Spend| {
            spend.run == start.record.run
                || (spend.round == start.record.round && self.count::<Start>(&spend.run.to_string()) == 0)
        };
        let steps = self.mentioning::<Spend>(&start.commit.to_string()).map(|noted| noted.record);
        let verdicts =
            self.mentioning::<Close>(&start.record.run.to_string()).map(|noted| noted.record.spent);
        let mut total = BTreeMap::<Account, Spent>::new();
        for (account, spent) in steps.filter(is_its).map(|spend| spend.spent).chain(verdicts).flatten() {
            let total = total.entry(account).or_default();
            total.calls += spent.calls;
            total.usage += spent.usage;
        }
        total
    }
}

impl History<'_> {
    /// The latest run that started from this branch's history, or else on a branch of its name.
    pub fn last_run(&self) -> Result<Option<Noted<Start>>> {
        let (repo, head) = (self.repo(), self.repo().resolve("HEAD"));
        let branch = repo.branch();
        let on_candidate = branch.as_ref().is_some_and(|branch| branch.starts_with(&self.branch_name("")));
        let behind = |start: &Noted<Start>| head.is_some_and(|head| repo.is_ancestor(start.commit, head));
        let notes = self.notes()?;
        let mut starts = notes.all::<Start>().rev();
        let is_here = |start: &Noted<Start>| {
            repo.has_commit(start.commit)
                && (on_candidate || (branch.is_some() && start.record.branch == branch) || behind(start))
        };
        let Some(last) = starts.find(is_here) else { return Ok(None) };
        // Two clones may each have run this round. Ours is the one with more candidates among our branches:
        // the same edit, made in the same second, is the same commit in both.
        let own = |start: &Noted<Start>| {
            let is_ours = |Noted { record, .. }: &Noted<Proposal>| {
                let tip = self.tip(&record.label).ok().flatten();
                record.commit.zip(tip).is_some_and(|(made, tip)| repo.is_ancestor(made, tip))
            };
            notes.mentioning::<Proposal>(&start.record.run.to_string()).filter(is_ours).count()
        };
        let twin = starts.find(|start| {
            start.record.round == last.record.round && is_here(start) && own(start) > own(&last)
        });
        Ok(twin.or(Some(last)))
    }

    /// The latest pull request for the candidate at `tip`.
    pub fn pull(&self, tip: Oid) -> Result<Option<Pull>> {
        let label = self.candidate(tip).map(|candidate| candidate.label);
        let is_its = |pull: &Noted<Pull>| {
            let related = || {
                [(pull.commit, tip), (tip, pull.commit)].iter().any(|&(a, b)| self.repo().is_ancestor(a, b))
            };
            pull.commit == tip || (label.as_ref() == Some(&pull.record.label) && related())
        };
        Ok(self.notes()?.all::<Pull>().rfind(is_its).map(|pull| pull.record))
    }

    /// The run that made a candidate.
    pub fn run_of(&self, version: &Version) -> Result<Option<Noted<Start>>> {
        let notes = self.notes()?;
        let proposals = notes
            .mentioning::<Proposal>(&format!(r#""label":"{}""#, version.label))
            .map(|noted| noted.record);
        let mut made = proposals.filter(|proposal| {
            proposal.commit.is_some_and(|made| self.repo().is_ancestor(made, version.commit))
        });
        Ok(made.next_back().and_then(|proposal| notes.mentioning::<Start>(&proposal.run.to_string()).next()))
    }

    pub fn summary(&self, start: &Noted<Start>) -> Result<Summary> {
        let notes = self.notes()?;
        let run = start.record.run;
        let proposals = notes.mentioning::<Proposal>(&run.to_string()).map(|noted| noted.record);
        let latest: BTreeMap<_, _> =
            proposals.map(|made| ((Label::parse(&made.label), made.label.clone()), made)).collect();
        let (made, skipped): (Vec<_>, Vec<_>) =
            latest.into_values().partition(|proposal| proposal.fate == Fate::Made);
        let mut versions = vec![("base".to_owned(), start.commit)];
        versions.extend(start.record.from.clone());
        for Proposal { label, commit, .. } in made {
            let tip = self
                .tip(&label)?
                .filter(|&tip| commit.is_some_and(|made| self.repo().is_ancestor(made, tip)));
            versions.extend(tip.or(commit).map(|commit| (label, commit)));
        }
        let summary = self.summarise(&versions, notes.close(run))?;
        let spent = summary.verdict.map(|_| notes.spent(start)).unwrap_or_default();
        Ok(Summary { round: Some(start.record.round), skipped, spent, ..summary })
    }

    /// The same, but a winner that waited is adopted if plain git or a forge has merged it since.
    pub fn summary_today(&self, start: &Noted<Start>) -> Result<Summary> {
        let (mut summary, repo) = (self.summary(start)?, self.repo());
        let waits = matches!(summary.verdict, Some(Verdict::Review | Verdict::Inconclusive))
            && !repo.branch().is_some_and(|branch| branch.starts_with(&self.branch_name("")));
        if let Some(close) = self.notes()?.close(start.record.run).filter(|_| waits) {
            let head = repo.head()?;
            let log = self.log(head, VERSIONS_SINCE_A_RUN)?;
            let holds_it = |entry: &Logged| {
                entry.harness == close.record.harness && !repo.is_ancestor(entry.commit, start.commit)
            };
            if log.iter().any(holds_it)
                || (repo.has_commit(close.commit) && self.is_merged(close.commit, head, &log)?)
            {
                summary.verdict = Some(Verdict::Adopted);
                summary.reason = Some("it has been merged into this branch".into());
            }
        }
        Ok(summary)
    }

    /// One version beside its origin, for a candidate that no run made.
    pub fn summary_of(&self, version: &Version) -> Result<Summary> {
        let origin = self.started_from(version.commit)?;
        let digest = version.harness.digest;
        let close = self
            .notes()?
            .mentioning::<Close>(&digest.to_string())
            .rfind(|close| close.record.harness == digest);
        self.summarise(&[("base".into(), origin), (version.label.clone(), version.commit)], close)
    }

    /// A candidate's reasons, which its adoption repeats.
    fn reasons(&self, commit: Oid) -> Option<String> {
        let commit = self.repo().commit(commit).ok()?;
        match self.adoption(&commit) {
            Some(_) => Some(Message::parse(&commit.message).body),
            None => self.candidate(commit.id).map(|candidate| candidate.reasons),
        }
    }

    fn summarise(&self, versions: &[(String, Oid)], close: Option<Noted<Close>>) -> Result<Summary> {
        let notes = self.notes()?;
        let mut summary = Summary::default();
        if let Some(Noted { record: close, commit, .. }) = close {
            summary.pull_request = self.pull(commit)?.filter(|_| close.winner != "base");
            summary.holdout = notes.look(close.harness).filter(|_| close.winner != "base");
            (summary.verdict, summary.winner, summary.reason) =
                (Some(close.verdict), Some(close.winner), Some(close.reason));
            (summary.adoption, summary.needs_approval, summary.spent) =
                (close.adoption, close.needs_approval, close.spent);
        }
        let mut like = summary.holdout.as_ref().map(|look| look.conditions.clone());
        // The newest candidate's probe says under which conditions the run was measured, whatever was probed since.
        like = like.or_else(|| {
            let contrasted = |commit: &Oid| {
                notes
                    .mentioning::<Measurement>(&commit.to_string())
                    .rfind(|noted| noted.record.fixed.is_some())
            };
            versions.iter().skip(1).rev().find_map(|(_, commit)| Some(contrasted(commit)?.record.conditions))
        });
        for (place, (label, commit)) in
            versions.iter().enumerate().rev().filter(|(_, (_, id))| self.repo().has_commit(*id))
        {
            let harness = self.project.harness_at(*commit)?.digest;
            let is_base = place == 0;
            let [train, holdout] = [Part::Train, Part::Holdout].map(|split| {
                // If the branch had moved, other harnesses than these met at the gate.
                let harness = match summary.holdout.as_ref().filter(|_| split == Part::Holdout) {
                    Some(look) if is_base => look.base,
                    Some(look) if look.label == *label => look.winner,
                    _ => harness,
                };
                let latest = notes.measurement(harness, split, like.as_ref())?;
                // One harness can be a candidate in one run and the base of the next.
                if is_base {
                    return Some(Measurement { fixed: None, broken: None, against_base: None, ..latest });
                }
                let mut own = notes.mentioning::<Measurement>(&commit.to_string()).map(|noted| noted.record);
                let as_candidate = own.rfind(|probe| {
                    (probe.harness, probe.split) == (harness, split)
                        && probe.conditions == latest.conditions
                        && probe.fixed.is_some()
                });
                as_candidate.or(Some(latest))
            });
            like = like.or(train.as_ref().map(|train| train.conditions.clone()));
            let branch = (!is_base && self.tip(label)?.is_some()).then(|| self.branch_name(label));
            let reasons = (!is_base).then(|| self.reasons(*commit)).flatten();
            summary.versions.insert(
                0,
                VersionSummary { label: label.clone(), branch, commit: *commit, reasons, train, holdout },
            );
        }
        Ok(summary)
    }
}
