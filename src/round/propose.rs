//! Asking an editor for a candidate, and holding it to the rules.

use super::{
    evidence::{self, Evidence},
    mission,
    search::{Search, Step},
    validity,
};
use crate::{
    base::{Result, text},
    editor::{Answer, Edit, Job, Refusal},
    git::Oid,
    history::{Candidate, Label, ProposalStatus, Version},
    record::Files,
};

/// An editor's work, once the validator has passed it.
#[derive(Default)]
pub struct Work {
    pub files: Files,
    pub reasons: String,
    /// The library entries that it used.
    pub used: Vec<String>,
}

/// The candidate on the label's branch, which the editor is asked for if it has not been yet.
pub async fn propose(
    search: &Search<'_>,
    step: &Step,
    label: Label,
    evidence: &Evidence,
) -> Result<Option<Version>> {
    let (branches, parent) = (&search.branches, &step.parent.version);
    if branches.is_taken(label)? {
        return existing(search, step, label).await;
    }
    let evidence = evidence::offered_to(search.context, label.role, &parent.harness.files, evidence);
    match ask(search, label, &parent.harness.files, &parent.harness.files, &evidence).await? {
        Ok(work) if work.files == parent.harness.files => {
            branches.decline(label, ProposalStatus::Unchanged, "no change")
        }
        Ok(work) => branches.publish(commit(search, step, label, &[parent.commit], work)?, None),
        Err((status, reason)) => branches.decline(label, status, &reason),
    }
}

/// No ref moves.
pub fn commit(search: &Search, step: &Step, label: Label, parents: &[Oid], work: Work) -> Result<Version> {
    let candidate = Candidate {
        label: search.branches.name(label),
        base: step.parent.version.commit,
        origin: search.base.commit,
        reasons: search.context.for_git(&work.reasons, &format!("show {}", search.branches.name(label)))?,
        used: work.used,
    };
    search.context.history.commit_candidate(&candidate, parents, &work.files)
}

/// What the branch holds now: a person may have committed on it, or deleted it to withdraw it.
pub async fn existing(search: &Search<'_>, step: &Step, label: Label) -> Result<Option<Version>> {
    let (context, branches) = (search.context, &search.branches);
    let Some(tip) = branches.tip(label)? else { return Ok(None) };
    let (before, after) =
        context.validator.sides(context.history.edited_from(tip, step.parent.version.commit), tip)?;
    let author = validity::by_whom(context, tip, search.feedback.author(label.role))?;
    let findings = context.validator.check_all(author, &before, &after).await?;
    if !findings.violations.is_empty() {
        return branches.decline(label, ProposalStatus::Refused, &findings.to_string());
    }
    if before == after {
        return branches.decline(label, ProposalStatus::Unchanged, "its branch changes nothing");
    }
    branches.publish(context.history.version(&branches.name(label), tip)?, Some(tip))
}

/// Gives the editor `files`, and holds what comes back to the rules for a change to `before`.
pub async fn ask(
    search: &Search<'_>,
    label: Label,
    before: &Files,
    files: &Files,
    evidence: &Evidence,
) -> Result<Result<Work, (ProposalStatus, String)>> {
    let (context, name) = (search.context, search.branches.name(label));
    let (editor, mission) = (context.editor()?, mission::render(search, label, before, &evidence.digest)?);
    context.bench.services.progress.status(&name, &format!("asking {}", editor.name()));
    let check = async |edit: &Edit| {
        let findings =
            context.validator.check_all(search.feedback.author(label.role), before, &edit.files).await?;
        if findings.violations.is_empty() {
            let used = context.library.used(&edit.said, &edit.opened);
            return Ok(Ok(Work {
                files: edit.files.clone(),
                reasons: context.validator.scrub(&edit.said),
                used,
            }));
        }
        context.say(&format!("{name}: refused for {}", text::count(findings.violations.len(), "violation")));
        Ok(Err(Refusal { reason: findings.to_string(), keeps_files: findings.can_be_mended() }))
    };
    let job = Job { role: label.role, mission: &mission, files, evidence: &evidence.files, salt: &name };
    Ok(match editor.ask_until_accepted(job, context.config().round.retries, check).await? {
        Answer::Accepted(work) => Ok(work),
        Answer::Refused(reason) => Err((ProposalStatus::Refused, reason)),
        Answer::Failed(reason) => Err((ProposalStatus::Failed, reason)),
    })
}
