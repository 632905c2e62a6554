//! All that a reviewer needs to judge a candidate, free of case text that may not be shared. No model is called.

use super::{Context, validity};
use crate::{
    base::{Error, Result},
    harness::diff::{Edit, Edits},
    history::{Decision, GateTest, Label, Summary, Verdict, Version, adoption, runs, summary},
    proof::verdict::Policy,
    record::Role,
};

pub struct Review {
    pub label: String,
    pub title: String,
    /// Its `holdout` is this candidate's own test, if it has had one.
    pub summary: Summary,
    /// Why that test proves no gain.
    pub objection: Option<(Verdict, String)>,
    /// The candidate's harness is the one that the summary's figures are of.
    pub is_measured: bool,
    pub needs_approval: Vec<String>,
    /// The always-on text before and after, in characters.
    pub size: [usize; 2],
    pub edits: Vec<Reasoned>,
}

/// The edits that one author made.
pub struct Reasoned {
    pub label: String,
    pub reasons: String,
    pub diff: String,
}

pub async fn review(context: &Context<'_>, version: &Version) -> Result<Review> {
    let (history, project) = (&context.history, context.bench.project());
    let needs_approval = validity::require(context, version).await?;
    let origin = history.origin(version.commit, project.repo.head()?)?;
    if origin == version.commit {
        return Err(Error::input(format!(
            "{} has no commit that the checked-out branch lacks",
            version.label
        ))
        .hint("switch to the branch that it is meant for, and run the command there"));
    }
    let base = project.harness_at(origin)?;
    let mut summary = match runs::of_candidate(history, version)? {
        Some(start) => summary::of_run(history, &start)?,
        None => summary::of_version(history, version)?,
    };
    summary.holdout = own_look(context, version)?;
    let objection = summary.holdout.as_ref().and_then(|look| Policy::of(&project.config).objection(look));
    let title = match &summary.holdout {
        Some(look) => adoption::message(history, version, look, objection.is_none(), &[]).subject,
        None => format!("Adopt {}: not tested on held-out cases", version.label),
    };
    let own =
        summary.versions.iter().find(|own| own.label == version.label).and_then(|own| own.train.as_ref());
    Ok(Review {
        label: version.label.clone(),
        title,
        objection,
        is_measured: own.is_some_and(|probe| probe.harness == version.harness.digest),
        needs_approval,
        size: [&base, &version.harness].map(|harness| project.layout.size(&harness.files)),
        edits: reasoned(
            context,
            Edits::between(&base.files, &version.harness.files).list,
            version,
            &summary,
        )?,
        summary,
    })
}

/// A winner is tested on top of the branch as it then is, which may give it another digest.
fn own_look(context: &Context, version: &Version) -> Result<Option<GateTest>> {
    let (notes, digest) = (context.history.notes()?, version.harness.digest);
    let holds_it =
        |commit| context.history.project.harness_at(commit).is_ok_and(|held| held.digest == digest);
    let mut closes = notes.all::<Decision>().filter(|close| close.record.winner == version.label);
    let landed =
        closes.rfind(|close| holds_it(close.commit)).and_then(|close| notes.gate_test(close.record.harness));
    Ok(landed.or_else(|| notes.gate_test(digest)))
}

/// Gives each edit to the first candidate on the way to `version` that made it.
fn reasoned(
    context: &Context,
    mut edits: Vec<Edit>,
    version: &Version,
    summary: &Summary,
) -> Result<Vec<Reasoned>> {
    let (history, repo) = (&context.history, context.history.repo());
    let mut groups = Vec::new();
    let mut add = |label: &str, reasons: &str, edits: Vec<Edit>| {
        let sections = edits.chunk_by(|a, b| (&a.path, &a.section) == (&b.path, &b.section));
        let diff: String = sections
            .map(|edits| {
                let (first, lines) = (&edits[0], edits.iter().map(Edit::diff).collect::<String>());
                format!("@@ {}:{} {}\n{lines}", first.path, first.line, first.section)
            })
            .collect();
        let [reasons, diff] = [reasons, &diff].map(|text| context.validator.scrub(text));
        groups.extend((!edits.is_empty()).then(|| Reasoned { label: label.into(), reasons, diff }));
    };
    let is_editor = |label: &str| Label::parse(label).is_some_and(|label| label.role != Role::Compose);
    for part in summary.versions.iter().filter(|part| part.label != version.label && is_editor(&part.label)) {
        let Some(made) =
            history.candidate(part.commit).filter(|_| repo.is_ancestor(part.commit, version.commit))
        else {
            continue;
        };
        let [before, after] = [made.base, part.commit].map(|commit| history.project.harness_at(commit));
        let own = Edits::between(&before?.files, &after?.files).list;
        let is_own = |edit: &mut Edit| {
            let key =
                |edit: &Edit| [&edit.path, &edit.removed, &edit.added].map(|text| text.trim().to_owned());
            own.iter().any(|own| key(own) == key(edit))
        };
        add(&part.label, &made.reasons, edits.extract_if(.., is_own).collect());
    }
    let own = history.candidate(version.commit).map(|own| own.reasons);
    add(
        &version.label,
        &own.map_or_else(|| Ok::<_, Error>(repo.commit(version.commit)?.message), Ok)?,
        edits,
    );
    Ok(groups)
}
