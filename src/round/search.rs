//! The search for a better version: k rounds in turn, or k candidates side by side. It sees no held-out case.

use std::{cmp::Reverse, collections::BTreeSet};

use futures_util::future::try_join_all;

use super::{Measured, Round};
use crate::{
    base::Result,
    history::{Label, Mode, Part, Start, Version},
    probe::{Probe, Screen},
    record::Role,
};

pub struct Search<'a> {
    pub round: &'a Round<'a>,
    pub start: Start,
    /// What every version is measured against. It is probed on all of the cases.
    pub base: Measured,
    pub screen: Screen<'a>,
    /// An analysis of failures for the editors, as Markdown.
    pub analysis: Option<String>,
    /// When one task is solved: the folder for its branches. No step then sees a score.
    pub solving: Option<String>,
}

/// One round of a search.
pub struct Step {
    pub number: u32,
    /// The version that its editors are given, with the base's right outcomes where it has none.
    pub parent: Measured,
    /// The cases that some version has failed.
    pub failed: BTreeSet<usize>,
}

impl Search<'_> {
    /// Every candidate made, in order.
    pub async fn candidates(&self) -> Result<Vec<Measured>> {
        let (mut step, from) = self.first_step().await?;
        let mut all = Vec::from_iter(from);
        loop {
            let evidence = self.evidence(&step).await?;
            let probed = self.labels(step.number).map(async |label| {
                match self.propose(&step, label, &evidence).await? {
                    Some(version) => self.measure(version, &step).await.map(Some),
                    None => Ok(None),
                }
            });
            let proposed: Vec<Measured> = try_join_all(probed).await?.into_iter().flatten().collect();
            step.failed.extend(proposed.iter().flat_map(|candidate| candidate.probe.failures()));
            let composed = self.compose_all(&step, &proposed).await?;
            all.extend(proposed.into_iter().chain(composed));

            let best =
                if self.solving.is_some() { all.last().unwrap_or(&self.base) } else { self.select(&all) };
            if step.number == self.start.last_round()
                || best.version.harness.digest == step.parent.version.harness.digest
                || self.is_flawless(best)
            {
                return Ok(all);
            }
            step = self.step(step.number + 1, best);
        }
    }

    /// Whether editors would have nothing to work on.
    pub fn is_flawless(&self, version: &Measured) -> bool {
        self.solving.is_none()
            && !self.round.bench.scorer.objective().is_cost()
            && version.probe.failures().next().is_none()
    }

    /// Also gives the version named by `--from`, which is a candidate like any other.
    pub async fn first_step(&self) -> Result<(Step, Option<Measured>)> {
        let step = self.step(self.start.round, &self.base);
        let Some((label, commit)) = &self.start.from else { return Ok((step, None)) };
        let from = self.measure(self.round.history.version(label, *commit)?, &step).await?;
        Ok((self.step(self.start.round, &from), Some(from)))
    }

    pub fn step(&self, number: u32, parent: &Measured) -> Step {
        let failed = self.base.probe.failures().chain(parent.probe.failures()).collect();
        Step {
            number,
            parent: Measured { probe: parent.probe.over(&self.base.probe), ..parent.clone() },
            failed,
        }
    }

    pub fn width(&self) -> u32 {
        if self.start.mode == Mode::Parallel { self.start.k } else { 1 }
    }

    pub fn labels(&self, round: u32) -> impl Iterator<Item = Label> {
        let roles =
            if self.round.config().round.divided { &[Role::Inv, Role::Dom][..] } else { &[Role::Undivided] };
        roles.iter().flat_map(move |&role| Label::siblings(role, round, self.width()))
    }

    /// A label as the name of its branch, after the prefix.
    pub fn name(&self, label: Label) -> String {
        self.solving.as_ref().map_or(label.to_string(), |folder| format!("{folder}/{label}"))
    }

    pub async fn measure(&self, version: Version, step: &Step) -> Result<Measured> {
        let probe = self.probe(&version, step).await?;
        if self.solving.is_none() {
            let base = Some(&self.base.probe);
            let measurement = self.round.bench.measurement(
                Some(&version.label),
                &version.harness,
                Part::Train,
                &probe,
                base,
            );
            self.round.history.note(version.commit, &measurement)?;
        }
        Ok(Measured { version, probe })
    }

    async fn probe(&self, version: &Version, step: &Step) -> Result<Probe> {
        let (label, harness) = (&version.label, &version.harness);
        if self.solving.is_some() {
            return self
                .round
                .bench
                .probe(label, harness, &Vec::from_iter(self.base.probe.outcomes.keys().copied()), None)
                .await;
        }
        self.screen.probe(label, harness, self.base.reference(), step.parent.reference(), &step.failed).await
    }

    /// What a candidate gains on the base, unless it is out of the running.
    pub fn gain(&self, candidate: &Measured) -> Option<f64> {
        let scorer = &self.round.bench.scorer;
        let (before, after) = candidate.probe.tallies(&self.base.probe);
        let running = !candidate.probe.was_stopped() && scorer.broken_guards(&before, &after).is_empty();
        scorer.gain(scorer.objective(), &before, &after).filter(|_| running)
    }

    pub fn why_none_won(&self, candidates: &[Measured]) -> String {
        let scorer = &self.round.bench.scorer;
        let vetoed = |candidate: &Measured| {
            let (before, after) = candidate.probe.tallies(&self.base.probe);
            scorer.gain(scorer.objective(), &before, &after).filter(|&gain| gain > 0.0)?;
            let guards = Some(scorer.broken_guards(&before, &after)).filter(|guards| !guards.is_empty())?;
            Some(format!("{} gains but breaks a guard ({})", candidate.label(), guards.join("; ")))
        };
        match candidates.iter().filter_map(vetoed).collect::<Vec<_>>() {
            _ if candidates.is_empty() => "there was no candidate".into(),
            vetoed if vetoed.is_empty() => "no candidate beat it on the training cases".into(),
            vetoed => vetoed.join(", "),
        }
    }

    /// The best on the training cases. A tie goes to the base; between candidates, to the one with more cases
    /// right, and then to the shorter one, so that no edit rides along for nothing.
    pub fn select<'m>(&'m self, candidates: &'m [Measured]) -> &'m Measured {
        let rank = |candidate: &'m Measured| {
            // Weights leave noise in the last digits.
            let gain =
                self.gain(candidate).map(|gain| (gain * 1e9).round() as i64).filter(|&gain| gain > 0)?;
            let contrast = candidate.probe.contrast(&self.base.probe);
            let size: usize = candidate.version.harness.files.values().map(|file| file.bytes.len()).sum();
            Some((
                (Reverse(gain), contrast.broken.len() as i64 - contrast.fixed.len() as i64, size),
                candidate,
            ))
        };
        candidates.iter().filter_map(rank).min_by_key(|(rank, _)| *rank).map_or(&self.base, |(_, best)| best)
    }
}
