//! Reflecting: what the training contrasts support goes to the library, and so does what failed.

use super::{Measured, propose::with_refusal, search::Search};
use crate::{
    base::{Result, text},
    editor::{Edited, Job},
    history::{Fate, Label},
    library::{Draft, Entry, Tried},
    record::Role,
};

impl Search<'_> {
    pub async fn reflect(&self, candidates: &[Measured], chosen: &Measured) -> Result<Option<Entry>> {
        let round = self.round;
        if !round.config().library.enabled {
            return Ok(None);
        }
        let mut tried: Vec<Tried> =
            candidates.iter().map(|candidate| self.tried(candidate, chosen)).collect();
        let refused = self.proposals()?.filter(|proposal| proposal.fate == Fate::Refused);
        tried.extend(refused.map(|proposal| Tried {
            label: proposal.label,
            refused: proposal.reason,
            ..Tried::default()
        }));
        let lesson =
            if tried.iter().any(Tried::helped) { self.lesson(candidates, chosen).await? } else { None };
        let solved = self.solving.as_ref().and(self.base.probe.outcomes.keys().next());
        let task = solved.and_then(|&case| round.bench.cases.all[case].task());
        let entry = Entry::new(Draft {
            title_hint: task.map_or(format!("Round {}", self.start.round), |task| task.name.clone()),
            lesson,
            round: task.is_none().then_some(self.start.round),
            task: task.map(|task| task.name.clone()),
            domain: task.map(|task| task.domain.clone()).filter(|domain| !domain.is_empty()),
            model: round.bench.executor.name(),
            data: round.bench.cases.digest,
            base: self.base.version.commit,
            tried,
            harness: &chosen.version.harness.files,
        });
        entry.iter().try_for_each(|entry| round.library.store(entry))?;
        Ok(entry)
    }

    fn tried(&self, candidate: &Measured, chosen: &Measured) -> Tried {
        let (scorer, version) = (&self.round.bench.scorer, &candidate.version);
        let used = self.round.history.candidate(version.commit).map(|made| made.used).unwrap_or_default();
        let tried = Tried {
            label: version.label.clone(),
            commit: Some(version.commit),
            digest: version.harness.digest,
            summary: self.reasons(version),
            chosen: version.commit == chosen.version.commit,
            used,
            ..Tried::default()
        };
        if self.solving.is_some() {
            return tried;
        }
        let (metric, contrast) = (scorer.objective(), candidate.probe.contrast(&self.base.probe));
        let (before, after) = candidate.probe.tallies(&self.base.probe);
        Tried {
            metric: metric.name().into(),
            before: scorer.value(metric, &before),
            after: scorer.value(metric, &after),
            partial: candidate.probe.is_partial(),
            fixed: contrast.fixed.len(),
            broken: contrast.broken.len(),
            ..tried
        }
    }

    async fn lesson(&self, candidates: &[Measured], chosen: &Measured) -> Result<Option<String>> {
        let round = self.round;
        let preface = format!("The version chosen is {}.", chosen.label());
        let evidence =
            self.contrasts(&self.step(self.start.round, &self.base), &Vec::from_iter(candidates), &preface);
        let files = &chosen.version.harness.files;
        let mission = self.mission(
            Label { round: self.start.round, role: Role::Reflect, letter: None },
            files,
            &evidence.digest,
        )?;
        let Ok(editor) = round.editor() else { return Ok(None) };
        let mut refusal = String::new();
        for attempt in 0..=round.config().round.retries {
            let (mission, salt) = (with_refusal(&mission, &refusal), attempt.to_string());
            let said = match editor
                .run(Job {
                    role: Role::Reflect,
                    mission: &mission,
                    files,
                    evidence: &evidence.files,
                    salt: &salt,
                })
                .await?
            {
                Edited::Done(edit) => edit.said,
                Edited::Failed(reason) => {
                    refusal = reason;
                    break;
                }
            };
            let copies = round.validator.copies(&said);
            if copies.is_empty() {
                return Ok(Some(round.validator.scrub(said.trim())).filter(|lesson| !lesson.is_empty()));
            }
            refusal = copies.iter().map(|copy| format!("{copy}\n")).collect();
        }
        round.say(&format!("reflect: no lesson: {}", text::line(&refusal, 200)));
        Ok(None)
    }
}
