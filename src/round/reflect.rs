//! Reflecting: what the training contrasts support goes to the library, and so does what failed.

use super::{
    evidence, mission,
    search::{Found, Measured, Search},
};
use crate::{
    base::{Result, text},
    cases::tasks::Task,
    editor::{Answer, Edit, Job},
    history::{self, Label, ProposalStatus},
    library::{Entry, NewEntry, Tried},
    record::Role,
};

/// `task` is the one that was solved, if the search was for a single task.
pub async fn reflect(search: &Search<'_>, found: &Found, task: Option<&Task>) -> Result<Option<Entry>> {
    let context = search.context;
    if !context.config().library.enabled {
        return Ok(None);
    }
    let tried = |candidate: &Measured| {
        let version = &candidate.version;
        Tried {
            label: version.label.clone(),
            commit: Some(version.commit),
            digest: version.harness.digest,
            summary: history::headline(&context.reasons(version)).unwrap_or_default().into(),
            chosen: version.commit == found.best.version.commit,
            used: context.history.candidate(version.commit).map(|made| made.used).unwrap_or_default(),
            ..search.feedback.tried(candidate, &found.base)
        }
    };
    let mut tried: Vec<Tried> = found.candidates.iter().map(tried).collect();
    let refused = search
        .branches
        .proposals()?
        .into_iter()
        .filter(|proposal| proposal.status == ProposalStatus::Refused);
    tried.extend(refused.map(|proposal| Tried {
        label: proposal.label,
        refused: proposal.reason.map(|reason| history::private::recall(&context.history, &reason)),
        ..Tried::default()
    }));
    let lesson = if tried.iter().any(Tried::helped) { lesson(search, found).await? } else { None };
    let entry = Entry::new(NewEntry {
        title_hint: task.map_or(format!("Round {}", search.first_round), |task| task.name.clone()),
        lesson,
        round: task.is_none().then_some(search.first_round),
        task: task.map(|task| task.name.clone()),
        domain: task.map(|task| task.domain.clone()).filter(|domain| !domain.is_empty()),
        model: context.bench.executor.name(),
        data: context.bench.cases.digest,
        base: search.base.commit,
        tried,
        harness: &found.best.version.harness.files,
    });
    let entry = entry.map(|entry| if context.is_private { context.library.as_private(entry) } else { entry });
    entry.iter().try_for_each(|entry| context.library.store(entry))?;
    Ok(entry)
}

async fn lesson(search: &Search<'_>, found: &Found) -> Result<Option<String>> {
    let (context, files) = (search.context, &found.best.version.harness.files);
    let Ok(editor) = context.editor() else { return Ok(None) };
    let preface = format!("The version chosen is {}.", found.best.short_label());
    let evidence = evidence::of_contrasts(search, &found.base, &Vec::from_iter(&found.candidates), &preface);
    let label = Label { round: search.first_round, role: Role::Reflect, letter: None };
    let mission = mission::render(search, label, files, &evidence.digest)?;
    let check = async |edit: &Edit| {
        let copies = context.validator.copies(&edit.said);
        Ok(match copies.is_empty() {
            true => Ok(context.validator.scrub(edit.said.trim())),
            false => Err(copies.iter().map(|copy| format!("{copy}\n")).collect::<String>().into()),
        })
    };
    let job = Job { role: Role::Reflect, mission: &mission, files, evidence: &evidence.files, salt: "" };
    match editor.ask_until_accepted(job, context.config().round.retries, check).await? {
        Answer::Accepted(lesson) => Ok(Some(lesson).filter(|lesson| !lesson.is_empty())),
        Answer::Refused(reason) | Answer::Failed(reason) => {
            context.say(&format!("reflect: no lesson: {}", text::line(&reason, 200)));
            Ok(None)
        }
    }
}
