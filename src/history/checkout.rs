//! Which config holds while a candidate is checked out: never one that the candidate brings.

use super::{History, Message, Trailer, candidate::MAX_COMMITS_ON_TOP};
use crate::{
    base::{Error, Result},
    config::FILE_NAME,
    git::Oid,
};

/// One of our candidates' commits. Its prefix is its own, since the config's is in doubt.
struct Made {
    commit: Oid,
    origin: Oid,
    prefix: String,
    label: String,
}

/// The commit whose config stands in for that of the checked-out candidate, if the two differ.
pub fn config_commit(history: &History) -> Result<Option<Oid>> {
    let repo = history.repo();
    let Some(head) = repo.resolve("HEAD") else { return Ok(None) };
    let Some(base) = base_of_checkout(history, head)? else { return Ok(None) };
    if !repo.has_commit(base) {
        return Err(Error::input(format!(
            "a candidate is checked out, and this clone lacks commit {}, whose config judges it",
            base.short()
        ))
        .hint("run `git fetch --unshallow`"));
    }
    Ok((repo.file_at(base, FILE_NAME)? != repo.file_at(head, FILE_NAME)?).then_some(base))
}

/// The newest commit of the user's own work under a checked-out candidate.
fn base_of_checkout(history: &History, head: Oid) -> Result<Option<Oid>> {
    let (repo, branch) = (history.repo(), history.repo().branch());
    let mut tips = vec![head];
    match &branch {
        Some(branch) if !branch.contains('/') => return Ok(None),
        Some(_) => {}
        // CI checks out a pull request merged into its base. An adoption has that shape too.
        None => {
            let commit = repo.commit(head)?;
            tips.extend(commit.parents.get(1).filter(|_| !commit.message.contains("\nHarness-Format: ")));
        }
    }
    for made in tips.into_iter().filter_map(|tip| made_under(history, tip)) {
        let own = format!("{}/{}", made.prefix, made.label);
        if branch.as_ref().is_some_and(|name| *name != own && !name.starts_with(&format!("{own}-"))) {
            continue;
        }
        let (local, remote) = (repo.references("refs/heads/")?, repo.references("refs/remotes/")?);
        let remote = remote.iter().filter_map(|(name, tip)| Some((name.split_once('/')?.1, tip)));
        let shared = (local.iter().map(|(name, tip)| (name.as_str(), tip)).chain(remote))
            .filter(|(name, _)| !name.starts_with(&format!("{}/", made.prefix)))
            .filter_map(|(_, &tip)| repo.merge_base(head, tip));
        let base = shared.fold(made.origin, |base, new| if repo.is_ancestor(base, new) { new } else { base });
        // A merge, a squash or a rebase has made it a part of the user's branch.
        if branch.is_some() || !repo.is_ancestor(made.commit, base) {
            return Ok(Some(base));
        }
    }
    Ok(None)
}

fn made_under(history: &History, tip: Oid) -> Option<Made> {
    history.repo().first_parents(tip).take(MAX_COMMITS_ON_TOP).find_map(|commit| {
        let message = Message::parse(&commit.message);
        Some(Made {
            commit: commit.id,
            origin: message.id(Trailer::Origin)?,
            prefix: message.get(Trailer::Prefix)?,
            label: message.get(Trailer::Label)?,
        })
    })
}
