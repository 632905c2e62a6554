//! Which run a page is about, and how its sections find and name the run's figures.

use std::rc::Rc;

use super::{Block, Replies};
use crate::{
    base::Result,
    harness::Harness,
    history::{Conditions, History, Logged, Measurement, Part, RunState, Summary, runs, summary},
    report::{Table, figures::Named, run},
    services::Services,
};

/// All that is known of the run. A version is known by its place in the summary; the base's is 0.
pub(super) struct Source<'a> {
    pub services: &'a Rc<Services>,
    pub history: History<'a>,
    pub summary: Summary,
    pub harnesses: Vec<Harness>,
    /// The version that was asked for, or else the winner, or else the newest.
    pub subject: usize,
    /// Under which the run was measured.
    pub conditions: Option<Conditions>,
    /// The cases that its editors learned from: all of them, if it was cross-validated.
    pub training: Part,
    pub replies: Option<Replies>,
}

/// The run to show, and its subject. Without a run, a version stands beside the one before it.
pub fn find_run(
    history: &History,
    label: Option<&str>,
    newest: Option<&Logged>,
) -> Result<(Option<RunState>, Summary, usize)> {
    let named = label.map(|label| history.named(label)).transpose()?;
    let start =
        named.as_ref().map_or_else(|| runs::last(history), |named| runs::of_candidate(history, named))?;
    if let Some(start) = start.filter(|start| history.repo().has_commit(start.base)) {
        let mut summary = summary::today(history, &start)?;
        // After a squash merge, a clone may hold the winner only as a commit of its own branch.
        let is_absent = |label: &String| summary.versions.iter().all(|version| version.label != *label);
        let merged = newest
            .filter(|newest| summary.holdout.as_ref().is_some_and(|look| look.winner == newest.harness));
        if let Some((label, merged)) = summary.winner.clone().filter(is_absent).zip(merged) {
            let alone = summary::of_version(history, &history.version(&label, merged.commit)?)?;
            summary.versions.extend(alone.versions.into_iter().last());
        }
        let wanted = named.as_ref().map(|named| &named.label).or(summary.winner.as_ref());
        let subject = summary.versions.iter().position(|version| Some(&version.label) == wanted);
        let subject = subject.unwrap_or(if wanted.is_some() { 0 } else { summary.versions.len() - 1 });
        return Ok((Some(start), summary, subject));
    }
    let version = match (named, newest) {
        (Some(named), _) => named,
        (None, Some(newest)) => {
            history.version(&newest.label.clone().unwrap_or(newest.commit.short()), newest.commit)?
        }
        (None, None) => history.named("HEAD")?,
    };
    let mut summary = summary::of_version(history, &version)?;
    let before = history.project.harness_at(summary.versions[0].commit)?;
    if summary.versions.len() > 1 && (before.files.is_empty() || before.digest == version.harness.digest) {
        summary.versions.remove(0);
    }
    let subject = summary.versions.len() - 1;
    Ok((None, summary, subject))
}

impl<'a> Source<'a> {
    pub fn new(
        services: &'a Rc<Services>,
        history: History<'a>,
        summary: Summary,
        subject: usize,
    ) -> Result<Self> {
        let harnesses = summary.versions.iter().map(|version| services.project.harness_at(version.commit));
        let harnesses = harnesses.collect::<Result<Vec<_>>>()?;
        let probes =
            summary.versions.iter().rev().flat_map(|version| version.train.iter().chain(&version.holdout));
        let conditions = probes.map(|probe| probe.conditions.clone()).next();
        let training = summary.versions[subject].train.as_ref().map_or(Part::Train, |probe| probe.split);
        Ok(Self { services, history, summary, harnesses, subject, conditions, training, replies: None })
    }

    /// All but the base, the subject first.
    pub fn candidates(&self) -> impl Iterator<Item = usize> {
        let others = (1..self.harnesses.len()).filter(|&place| place != self.subject);
        (self.subject > 0).then_some(self.subject).into_iter().chain(others)
    }

    /// The base, and the subject if it is another.
    pub fn compared(&self) -> impl Iterator<Item = usize> {
        [0].into_iter().chain((self.subject > 0).then_some(self.subject))
    }

    pub fn noted(&self, place: usize, part: Part) -> Option<&Measurement> {
        let version = &self.summary.versions[place];
        if part == Part::Holdout { version.holdout.as_ref() } else { version.train.as_ref() }
    }

    pub fn descends(&self, child: usize, parent: usize) -> bool {
        let [child, parent] = [child, parent].map(|place| self.summary.versions[place].commit);
        child != parent && self.history.repo().is_ancestor(parent, child)
    }

    /// The subject's ancestors among the candidates, oldest first.
    pub fn lineage(&self) -> Vec<usize> {
        (1..self.subject).filter(|&place| self.descends(self.subject, place)).collect()
    }

    /// Whose figures a probe on a version's commit holds.
    pub fn name(&self, place: usize, probe: &Measurement) -> String {
        let is_pooled = probe.folds.is_some() && place > 0;
        if is_pooled { run::CROSS_VALIDATED } else { &self.summary.versions[place].label }.into()
    }

    pub fn heading(&self, probe: &Measurement) -> &'static str {
        match probe.split {
            Part::Holdout if probe.folds.is_some() => "Cross-validated cases",
            Part::Holdout => "Held-out cases",
            _ if probe.trial != 0 => "Training cases, run afresh",
            split if split == self.training => "Training cases",
            Part::All => "All cases",
            Part::Train => "Training side of the split",
        }
    }

    /// The base and the subject on one side of the split, or none unless both were measured there.
    pub fn side(&self, part: Part) -> Vec<Named<'_>> {
        let named = |place| {
            let probe = self.noted(place, part)?;
            let is_elsewhere =
                self.conditions.as_ref().is_some_and(|run| run.model != probe.conditions.model);
            let model = if is_elsewhere { format!(" on {}", probe.conditions.model) } else { String::new() };
            Some((self.name(place, probe) + &model, probe))
        };
        self.compared().map(named).collect::<Option<_>>().unwrap_or_default()
    }

    /// One table for each side of the split that has such figures.
    pub fn by_side(&self, table: fn(&[Named]) -> Option<Table>, legend: &str) -> Vec<Block> {
        let sides = [Part::Holdout, Part::Train].map(|part| self.side(part));
        let shown = sides.iter().filter_map(|side| {
            let table = Block::table(table(side)?);
            Some([Block::Heading(self.heading(side[0].1).into()), table])
        });
        let mut blocks: Vec<Block> = shown.flatten().collect();
        blocks.extend((!blocks.is_empty()).then(|| Block::Aside(legend.into())));
        blocks
    }
}
