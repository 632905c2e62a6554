//! The check of what is about to be committed. It calls no model and runs no command from the config.

use std::{collections::BTreeSet, path::PathBuf};

use super::{Author, Findings, Validator, stored_words::StoredWords};
use crate::{
    base::{Progress, Result},
    cases::{Cases, tasks},
    config::FILE_NAME,
    git::{Repo, Staged, git},
    harness::Project,
    history::{History, Label},
    record::Files,
};

/// The folders whose configs may have a say: those above a staged path and, on what may be a candidate branch,
/// all that are tracked.
pub fn config_roots(repo: &Repo, staged: &[Staged]) -> Result<BTreeSet<PathBuf>> {
    let mut paths: Vec<PathBuf> = staged.iter().map(|entry| PathBuf::from(&entry.path_from_top)).collect();
    let name = repo.branch().unwrap_or_default();
    if name.contains('/') && name.contains(|c: char| c.is_ascii_digit()) {
        let tracked = git(repo.top(), &["ls-files", "-z", "--", &format!("*/{FILE_NAME}")])?;
        paths.extend(String::from_utf8_lossy(&tracked).split_terminator('\0').map(PathBuf::from));
    }
    let folders: BTreeSet<_> = paths.iter().flat_map(|path| path.ancestors().skip(1)).collect();
    let folders = folders.into_iter().map(|folder| repo.top().join(folder));
    Ok(folders.filter(|folder| folder.join(FILE_NAME).is_file()).collect())
}

/// On a candidate branch all rules hold. On any other, staged harness files are held to a person's rules.
pub fn check_staged(project: &Project, staged: &[Staged], progress: &dyn Progress) -> Result<Findings> {
    let (history, head) = (History::new(project), project.repo.resolve("HEAD"));
    let name =
        project.repo.branch().and_then(|name| Some(name.strip_prefix(&history.branch_name(""))?.to_owned()));
    let label = name.as_deref().and_then(Label::parse);
    let candidate = name
        .as_ref()
        .zip(head)
        .and_then(|(name, head)| history.candidate(head).filter(|found| found.label == *name));
    let own = name.as_deref().filter(|_| label.is_some() || candidate.is_some());
    let author = own.map_or(Author::Person, |label| Author::of_candidate(label, candidate.is_some()));
    let base =
        candidate.map(|candidate| candidate.base).filter(|&base| project.repo.has_commit(base)).or(head);
    // A candidate is judged by its base's config, unless that was never committed.
    let as_of_base = base.filter(|_| author != Author::Person).and_then(|base| project.as_of(base).ok());
    let project = as_of_base.as_ref().unwrap_or(project);
    let Project { layout, repo, .. } = project;

    let staged = staged.iter().map(|entry| (repo.relative(&entry.path_from_top), entry));
    let staged: Vec<_> =
        staged.filter(|(path, _)| author != Author::Person || layout.draws_on(path)).collect();
    if staged.is_empty() {
        return Ok(Findings::default());
    }
    let harness = |commit: Option<_>| {
        commit.map_or(Ok(Files::default()), |id| project.harness_at(id).map(|found| found.files))
    };
    let (mut before, mut after) = (harness(base)?, harness(head)?);
    for (path, entry) in staged {
        if let Some(base) = base.filter(|_| !layout.contains(&path)) {
            before.extend(repo.file_at(base, &path)?.map(|file| (path.clone(), file)));
        }
        match repo.staged_file(entry)? {
            Some(file) => after.insert(path, file),
            None => after.remove(&path),
        };
    }
    layout.hosts.unpack_change(&mut before, &mut after);
    let stored = StoredWords::of(project, &after);
    let is_clear = stored.as_ref().is_some_and(|stored| stored.rule_out_copies(&before, &after));
    let has_data = project.config.data.sources().next().is_some() && !tasks::has_none_yet(project);
    let cases = (has_data && !is_clear).then(|| Cases::load(project)).transpose().unwrap_or_else(|error| {
        progress
            .note(&format!("git harness: no check for copied cases, as the data cannot be read: {error}"));
        None
    });
    stored.zip(cases.as_ref()).iter().for_each(|(stored, cases)| stored.save(cases));
    Ok(Validator::new(project, cases.as_ref())?.check(author, &before, &after))
}
