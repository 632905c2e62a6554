//! Going back to an earlier version, by a new commit.

use super::{History, Logged, Message, Version, timeline};
use crate::{
    base::{Error, Result},
    git::Oid,
};

pub(super) const SUBJECT: &str = "Revert the harness to";

/// The version of `head`'s log that `name` means; by default the one before the newest.
pub fn earlier(history: &History, head: &Version, name: Option<&str>) -> Result<Logged> {
    let log = timeline::log(history, head.commit, if name.is_some() { usize::MAX } else { 2 })?;
    let found = match name {
        None => log.get(1),
        // The log's label goes first: a teammate's winner may share it with a candidate of ours.
        Some(name) => match log.iter().find(|entry| entry.label.as_deref() == Some(name)) {
            None => {
                let harness = history.named(name)?.harness.digest;
                log.iter().find(|entry| entry.harness == harness)
            }
            labelled => labelled,
        },
    };
    let problem = match (found, name) {
        (Some(entry), _) if entry.harness != head.harness.digest => return Ok(entry.clone()),
        (Some(_), _) => "the branch holds that version now, and `revert` takes the one to go back to".into(),
        (None, Some(name)) => format!("this branch has never held {name}"),
        (None, None) => "this clone has no earlier version".into(),
    };
    Err(Error::input(problem).hint("`git harness log` lists the versions"))
}

/// A commit on `head` that changes only the harness. No ref moves.
pub fn commit(history: &History, head: &Version, to: &Logged) -> Result<Oid> {
    let subject = format!("{SUBJECT} {}", to.label.clone().unwrap_or(to.commit.short()));
    let body = format!("This restores the harness files of commit {}.", to.commit);
    let files = history.project.harness_at(to.commit)?.files;
    let commit =
        history.commit_harness(&[head.commit], &files, &Message::new(&subject, &body, history.prefix()))?;
    // A placeholder that today's string does not have would come back as plain text.
    let (then, now) = (history.project.placeholders_at(to.commit)?, history.project.placeholders_at(commit)?);
    match then.iter().find(|(path, placeholders)| now.get(*path) != Some(placeholders)) {
        Some((path, _)) => {
            Err(Error::input(format!("{path} had other placeholders in commit {}", to.commit.short()))
                .hint("restore that string by hand, with the code that fills it"))
        }
        None => Ok(commit),
    }
}
