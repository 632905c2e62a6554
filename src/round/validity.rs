//! Holding a whole candidate, with all its steps, to the rules.

use super::Context;
use crate::{
    base::{Error, Result},
    git::Oid,
    history::{Message, Version},
    validate::{Author, Findings},
};

/// Holds each step from the user's branch to `version` to the rules that bind its author. A violation is an error.
/// Gives the paths that need approval.
pub async fn require(context: &Context<'_>, version: &Version) -> Result<Vec<String>> {
    let (history, validator) = (&context.history, &context.validator);
    let origin = history.origin(version.commit, history.repo().head()?)?;
    let (mut findings, mut tip) = (Findings::default(), version.commit);
    while tip != origin {
        let made = history
            .candidate(tip)
            .filter(|made| history.repo().is_ancestor(origin, made.base) && made.base != tip);
        let author = by_whom(
            context,
            tip,
            Author::of_candidate(made.as_ref().map_or(&version.label, |made| &made.label), made.is_some()),
        )?;
        let base = made.map_or(origin, |made| made.base);
        let (before, after) = validator.sides(base, tip)?;
        findings.violations.extend(validator.check_all(author, &before, &after).await?.violations);
        tip = base;
    }
    if !findings.violations.is_empty() {
        return Err(Error::refused(format!("{} breaks the rules:\n{findings}", version.label))
            .hint("commit a fix on its branch"));
    }
    let (before, after) = validator.sides(origin, version.commit)?;
    Ok(validator.needs_approval(&before, &after))
}

pub(super) fn is_a_persons(context: &Context, commit: Oid) -> Result<bool> {
    Ok(Message::parse(&context.history.repo().commit(commit)?.message).is_a_persons())
}

/// An editor could copy only what it was shown. A person who committed on its branch could copy any case.
pub(super) fn by_whom(context: &Context, tip: Oid, author: Author) -> Result<Author> {
    let is_ours = !is_a_persons(context, tip)?;
    Ok(match author {
        Author::Insider(role) | Author::Editor(role) if is_ours => Author::Editor(role),
        Author::Editor(role) => Author::Insider(role),
        other => other,
    })
}
