//! Bringing a winner onto the user's branch.

use serde::Serialize;

use super::{Candidate, GateTest, History, Label, Message, Proof, Trailer, Version};
use crate::{
    base::Result,
    git::{Commit, Oid},
    harness::merge::merge,
    record::{Digest, Files},
};

/// What an adoption's trailers say. They are in every clone, with or without the notes.
#[derive(Clone, Debug, Serialize)]
pub struct Adoption {
    pub label: String,
    pub round: Option<u32>,
    pub harness: Option<Digest>,
    pub proof: Option<Proof>,
    pub metric: Option<String>,
    pub before: Option<f64>,
    pub after: Option<f64>,
    pub p: Option<f64>,
    pub cases: Option<usize>,
    pub model: Option<String>,
    pub data: Option<Digest>,
    pub approved: Vec<String>,
}

pub enum Landing {
    Ready(Version),
    /// These files were changed in the same places on both sides.
    Conflicts(Vec<String>),
}

pub fn read(history: &History, commit: &Commit) -> Option<Adoption> {
    let message = commit.message.contains("\nHarness-Adopted: ").then(|| Message::parse(&commit.message))?;
    message.get::<String>(Trailer::Prefix).filter(|prefix| prefix == history.prefix())?;
    Some(Adoption {
        label: message.get(Trailer::Adopted)?,
        round: message.get(Trailer::Round),
        harness: message.id(Trailer::Digest),
        proof: message.get(Trailer::Proof),
        metric: message.get(Trailer::Metric),
        before: message.get(Trailer::Before),
        after: message.get(Trailer::After),
        p: message.get(Trailer::P),
        cases: message.get(Trailer::Cases),
        model: message.get(Trailer::Model),
        data: message.id(Trailer::Data),
        approved: message.list(Trailer::Approved),
    })
}

/// `version` as it would be on top of `head`: itself, or a new commit if the harness or the history has
/// changed under it.
pub fn onto(history: &History, head: &Version, version: &Version) -> Result<Landing> {
    let repo = history.repo();
    let origin = history.origin(version.commit, head.commit)?;
    let before = history.project.harness_at(origin)?;
    let related = repo.is_ancestor(origin, head.commit) && !repo.is_ancestor(version.commit, head.commit);
    if related && before.digest == head.harness.digest {
        return Ok(Landing::Ready(version.clone()));
    }
    let mut fork = before.files;
    // A part of it that was merged earlier is the user's now, and stays as they have it, unless they undid it.
    let is_part = |&part: &Oid| related && part != origin && repo.is_ancestor(origin, part);
    if let Some(part) = repo.merge_base(version.commit, head.commit).filter(is_part) {
        let part = history.project.harness_at(part)?.files;
        if merge(&part, &head.harness.files, &fork, [""; 2]).files != head.harness.files {
            fork = part;
        }
    }
    let merged = merge(&fork, &head.harness.files, &version.harness.files, ["HEAD", &version.label]);
    if !merged.conflicts.is_empty() {
        return Ok(Landing::Conflicts(merged.conflicts));
    }
    let (reasons, used) =
        history.candidate(version.commit).map(|old| (old.reasons, old.used)).unwrap_or_default();
    let candidate =
        Candidate { label: version.label.clone(), base: head.commit, origin: head.commit, reasons, used };
    // Commits that the user has rewritten away must not come back as ancestors.
    let parents = if related { &[head.commit, version.commit][..] } else { &[head.commit] };
    history.commit_candidate(&candidate, parents, &merged.files).map(Landing::Ready)
}

/// `commit` with library entries on top, if there are any.
pub fn with_entries(history: &History, commit: Oid, entries: &Files) -> Result<Oid> {
    if entries.is_empty() {
        return Ok(commit);
    }
    let tree = history.repo().write_tree(Some(commit), &Files::default().changes(entries))?;
    let message = Message::new("Add to the experience library", "", history.prefix());
    history.repo().write_commit(tree, &[commit], &message.to_string())
}

/// The message of an adoption, however it is merged.
pub fn message(
    history: &History,
    winner: &Version,
    look: &GateTest,
    proven: bool,
    approved: &[String],
) -> Message {
    let (comparison, conditions) = (&look.comparison, &look.conditions);
    let show = |value: Option<f64>| value.map_or("unknown".into(), |value| conditions.metric.show(value));
    let name = conditions.metric_name();
    let cases = look.cases();
    let model = look.parity.as_ref().map(|_| format!(" for {}", conditions.model)).unwrap_or_default();
    let doubt = if proven { "" } else { ", unproven" };
    let subject = format!(
        "Adopt {}{model}: {name} {} → {} on {cases}{doubt}",
        winner.label,
        show(comparison.base),
        show(comparison.new)
    );
    let reasons = history.candidate(winner.commit).map(|candidate| candidate.reasons).unwrap_or_default();
    let reasons = match look.course.drafts {
        Some(drafts) => format!("{}\n\nLabels: {}.", reasons.trim_end(), drafts.among_tested()),
        None => reasons,
    };
    let proof = if proven { look.proof() } else { Proof::Unproven };
    let rounded = |value: Option<f64>| value.map(|value| format!("{value:.4}"));
    Message::new(&subject, &reasons, history.prefix())
        .with(Trailer::Adopted, Some(&winner.label))
        .with(Trailer::Round, Label::parse(&winner.label).map(|label| label.round))
        .with(Trailer::Digest, Some(winner.harness.digest))
        .with(Trailer::Proof, Some(proof))
        .with(Trailer::Metric, Some(conditions.metric.name()))
        .with(Trailer::Before, rounded(comparison.base))
        .with(Trailer::After, rounded(comparison.new))
        .with(Trailer::P, rounded(Some(comparison.p)))
        .with(Trailer::Cases, Some(comparison.records))
        .with(Trailer::Model, Some(&conditions.model))
        .with(Trailer::Data, Some(conditions.data))
        .with(Trailer::Approved, Some(approved.join(", ")))
}

/// Builds the merge of `winner` and the library `entries` into `head`. No ref moves.
pub fn merge_commit(
    history: &History,
    head: &Version,
    winner: &Version,
    entries: &Files,
    message: &Message,
) -> Result<Oid> {
    let mut after = winner.harness.files.clone();
    after.extend(entries.clone());
    let tree = history.project.write_tree(head.commit, &after)?;
    history.repo().write_commit(
        tree,
        &[head.commit, with_entries(history, winner.commit, entries)?],
        &message.to_string(),
    )
}
