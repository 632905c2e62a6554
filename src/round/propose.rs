//! Asking an editor for a candidate, and holding it to the rules.

use serde::Serialize;

use super::{
    evidence::Evidence,
    search::{Search, Step},
};
use crate::{
    base::{Result, text},
    editor::{self, Edited, Job},
    history::{Candidate, Fate, Label, Proposal, Version},
    record::{Files, Role},
    validate::Author,
};

/// What a mission's template can use.
#[derive(Serialize)]
struct Values<'a> {
    role: Role,
    /// Which of several parallel editors this is, from 0.
    sibling: u32,
    /// No scores are shown; contrasts are in behaviour.
    blind: bool,
    /// The objective is tokens, time or money.
    cost: bool,
    scoring: String,
    rules: String,
    files: Vec<String>,
    size: usize,
    room: usize,
    brief: String,
    evidence: &'a str,
}

/// An editor's work, once the validator has passed it.
pub enum Answer {
    Edits { files: Files, reasons: String, used: Vec<String> },
    Nothing(Fate, String),
}

impl Search<'_> {
    /// The candidate on the label's branch, which the editor is asked for if it has not been yet.
    pub async fn propose(&self, step: &Step, label: Label, evidence: &Evidence) -> Result<Option<Version>> {
        let (history, name, parent) = (&self.round.history, self.name(label), &step.parent.version);
        if history.tip(&name)?.is_some() || self.was_asked(&name)? {
            return self.existing(step, label).await;
        }
        let evidence = self.offered_to(label.role, step, evidence);
        match self.ask(label, &parent.harness.files, &parent.harness.files, &evidence).await? {
            Answer::Edits { files, .. } if files == parent.harness.files => {
                self.decline(&name, Fate::Unchanged, "no change")
            }
            Answer::Edits { files, reasons, used } => {
                let version = history.commit_candidate(
                    &self.candidate(step, &name, reasons, used),
                    &[parent.commit],
                    &files,
                )?;
                history.set_branch(&name, None, version.commit)?;
                self.accept(version).map(Some)
            }
            Answer::Nothing(fate, reason) => self.decline(&name, fate, &reason),
        }
    }

    pub fn candidate(&self, step: &Step, name: &str, reasons: String, used: Vec<String>) -> Candidate {
        Candidate {
            label: name.into(),
            base: step.parent.version.commit,
            origin: self.base.version.commit,
            reasons,
            used,
        }
    }

    pub fn was_asked(&self, name: &str) -> Result<bool> {
        Ok(self.proposals()?.any(|proposal| proposal.label == name))
    }

    pub fn proposals(&self) -> Result<impl Iterator<Item = Proposal>> {
        Ok(self
            .round
            .history
            .notes()?
            .mentioning::<Proposal>(&self.start.run.to_string())
            .map(|noted| noted.record))
    }

    /// What the branch holds now: a person may have committed on it, or deleted it to withdraw it.
    pub async fn existing(&self, step: &Step, label: Label) -> Result<Option<Version>> {
        let (round, name) = (self.round, self.name(label));
        let Some(tip) = round.history.tip(&name)? else { return Ok(None) };
        let (before, after) =
            round.validator.sides(round.history.edited_from(tip, step.parent.version.commit), tip)?;
        let findings = round.validator.check_all(self.author(label.role), &before, &after).await?;
        if !findings.violations.is_empty() {
            return self.decline(&name, Fate::Refused, &findings.to_string());
        }
        if before == after {
            return self.decline(&name, Fate::Unchanged, "its branch changes nothing");
        }
        self.accept(round.history.version(&name, tip)?).map(Some)
    }

    pub fn accept(&self, version: Version) -> Result<Version> {
        self.record(Proposal {
            run: self.start.run,
            label: version.label.clone(),
            fate: Fate::Made,
            commit: Some(version.commit),
            reason: None,
        })?;
        Ok(version)
    }

    pub fn decline<T>(&self, name: &str, fate: Fate, reason: &str) -> Result<Option<T>> {
        let reason = self.round.validator.scrub(reason);
        self.round.say(&format!("{name}: no candidate: {reason}"));
        let reason = Some(text::line(&reason, 600));
        self.record(Proposal { run: self.start.run, label: name.into(), fate, commit: None, reason })?;
        Ok(None)
    }

    fn record(&self, proposal: Proposal) -> Result<()> {
        match self.proposals()?.filter(|old| old.label == proposal.label).last() {
            Some(latest) if latest == proposal => Ok(()),
            _ => self.round.history.note(self.base.version.commit, &proposal),
        }
    }

    pub fn author(&self, role: Role) -> Author {
        if self.solving.is_some() { Author::Solver(role) } else { Author::Editor(role) }
    }

    /// Gives the editor `files`, and holds what comes back to the rules for a change to `before`.
    pub async fn ask(
        &self,
        label: Label,
        before: &Files,
        files: &Files,
        evidence: &Evidence,
    ) -> Result<Answer> {
        let (round, name) = (self.round, self.name(label));
        let mission = self.mission(label, before, &evidence.digest)?;
        let editor = round.editor()?;
        round.say(&format!("{name}: asking {}", editor.name()));
        let mut refusal = String::new();
        for attempt in 0..=round.config().round.retries {
            let mission = with_refusal(&mission, &refusal);
            let job = Job {
                role: label.role,
                mission: &mission,
                files,
                evidence: &evidence.files,
                salt: &format!("{name} {attempt}"),
            };
            let edit = match editor.run(job).await? {
                Edited::Done(edit) => edit,
                Edited::Failed(reason) => return Ok(Answer::Nothing(Fate::Failed, reason)),
            };
            let findings = round.validator.check_all(self.author(label.role), before, &edit.files).await?;
            if findings.violations.is_empty() {
                let used = round.library.used(&edit.said, &edit.opened);
                return Ok(Answer::Edits {
                    files: edit.files,
                    reasons: round.validator.scrub(&edit.said),
                    used,
                });
            }
            round
                .say(&format!("{name}: refused for {}", text::count(findings.violations.len(), "violation")));
            refusal = findings.to_string();
        }
        Ok(Answer::Nothing(Fate::Refused, refusal))
    }

    pub fn mission(&self, label: Label, files: &Files, evidence: &str) -> Result<String> {
        let (round, project) = (self.round, self.round.bench.project());
        let template = match label.role {
            Role::Compose => include_str!("../../templates/missions/compose.md"),
            Role::Reflect => include_str!("../../templates/missions/reflect.md"),
            _ => include_str!("../../templates/missions/propose.md"),
        };
        let brief = project.config.harness.brief.as_ref().map(|path| project.config.root.join(path));
        let brief = brief.map(|path| text::read(&path)).transpose()?.unwrap_or_default();
        let describe = |(path, file): (&String, &crate::record::File)| {
            let component = project.layout.component(path).map_or("other", |component| component.name());
            format!("{path} ({component}, {})", text::count(file.text().chars().count(), "character"))
        };
        let size = project.layout.size(files);
        let values = Values {
            role: label.role,
            sibling: label.letter.map_or(0, |letter| letter as u32 - 'a' as u32),
            blind: self.solving.is_some(),
            cost: self.solving.is_none() && round.bench.scorer.objective().is_cost(),
            scoring: if self.solving.is_some() { String::new() } else { round.bench.scorer.rules() },
            rules: round.validator.rules(self.author(label.role), files),
            files: files.iter().map(describe).collect(),
            size,
            room: round.validator.max_chars(files).saturating_sub(size),
            brief: brief.trim().into(),
            evidence,
        };
        editor::mission(project, label.role.name(), template, values)
    }
}

pub fn with_refusal(mission: &str, refusal: &str) -> String {
    match refusal {
        "" => mission.into(),
        _ => format!(
            "{mission}\n# Your last attempt was refused\n\nIt was thrown away, and you start again. Do the work \
             in a way that avoids all of this:\n\n{refusal}\n"
        ),
    }
}
