//! Candidates as commits and branches.

use super::{History, Message, Trailer, headline};
use crate::{
    base::{Error, Result},
    git::{Commit, Oid},
    harness::Harness,
    record::Files,
};

/// How many of a person's commits may lie on top of ours.
pub(super) const MAX_COMMITS_ON_TOP: usize = 200;

/// How a subject starts if the editor's reasons give none.
const UNTITLED: &str = "Edit ";

/// Whether a subject is a line of the reasons that the body leaves out.
fn adds_to(title: &str, body: &str) -> bool {
    !title.starts_with(UNTITLED) && !body.is_empty() && !body.contains(title.trim_end_matches('…'))
}

/// A harness under a name, with the commit that holds it.
#[derive(Clone, Debug)]
pub struct Version {
    pub label: String,
    pub commit: Oid,
    pub harness: Harness,
}

/// What a candidate's commit says of it.
#[derive(Clone, Debug)]
pub struct Candidate {
    pub label: String,
    /// The commit that its editor was given.
    pub base: Oid,
    /// The commit of the user's branch that its line of work started from.
    pub origin: Oid,
    /// Already free of case text.
    pub reasons: String,
    /// The library entries that its editor used.
    pub used: Vec<String>,
}

impl History<'_> {
    pub fn version(&self, label: &str, commit: Oid) -> Result<Version> {
        Ok(Version { label: label.into(), commit, harness: self.project.harness_at(commit)? })
    }

    /// The version that a label or any git revision names.
    pub fn named(&self, name: &str) -> Result<Version> {
        self.version(name.strip_prefix(&self.branch_name("")).unwrap_or(name), self.resolve(name)?)
    }

    /// Commits `files` as the harness, on top of the first parent. No ref moves.
    pub fn commit_candidate(&self, candidate: &Candidate, parents: &[Oid], files: &Files) -> Result<Version> {
        let before = self.project.harness_at(parents[0])?.files;
        let changed: Vec<&str> = before.changes(files).iter().map(|change| change.path).collect();
        let named = || format!("{UNTITLED}{}", if let [only] = changed[..] { only } else { "the harness" });
        let title = headline(&candidate.reasons).map_or_else(named, str::to_owned);
        let rest = candidate.reasons.trim().strip_prefix(&format!("{title}\n\n"));
        let body = rest.filter(|rest| adds_to(&title, rest)).unwrap_or(&candidate.reasons);
        let message = Message::new(&format!("{}: {title}", candidate.label), body, self.prefix())
            .with(Trailer::Label, Some(&candidate.label))
            .with(Trailer::Base, Some(candidate.base))
            .with(Trailer::Origin, Some(candidate.origin))
            .with(Trailer::Used, Some(candidate.used.join(", ")));
        self.version(&candidate.label, self.commit_harness(parents, files, &message)?)
    }

    pub fn commit_harness(&self, parents: &[Oid], files: &Files, message: &Message) -> Result<Oid> {
        let tree = self.project.write_tree(parents[0], files)?;
        self.repo().write_commit(tree, parents, &message.to_string())
    }

    /// Makes a candidate's branch, or moves it on from `old`.
    pub fn set_branch(&self, label: &str, old: Option<Oid>, new: Oid) -> Result<()> {
        let (name, branch) = (self.branch_ref(label), self.branch_name(label));
        if old.is_some() && self.repo().is_checked_out(&name)? {
            return Err(Error::stopped(format!("{branch} needs a new commit, but it is checked out"))
                .hint("switch that worktree to another branch, then run the same command again"));
        }
        match self.repo().swap_ref(&name, old, Some(new))? {
            true => Ok(()),
            false => {
                Err(Error::stopped(format!("{branch} moved meanwhile")).hint("run the same command again"))
            }
        }
    }

    /// The candidate that `tip` is, or that a person has committed on top of. Their messages join its reasons.
    pub fn candidate(&self, tip: Oid) -> Option<Candidate> {
        let mut on_top = Vec::new();
        for commit in self.repo().first_parents(tip).take(MAX_COMMITS_ON_TOP) {
            let message = Message::parse(&commit.message);
            let ours =
                message.get(Trailer::Label).zip(message.id(Trailer::Base).zip(message.id(Trailer::Origin)));
            let Some((label, (base, origin))) = ours else {
                on_top.extend(message.is_a_persons().then(|| commit.message.trim().to_owned()));
                continue;
            };
            // A squash or rebase merge copies our trailers onto the user's branch; that copy is no candidate.
            if !on_top.is_empty()
                && self.repo().head().is_ok_and(|head| self.repo().is_ancestor(commit.id, head))
            {
                return None;
            }
            let used = message.list(Trailer::Used);
            let title = message.subject.strip_prefix(&format!("{label}: "));
            let title = title.filter(|title| adds_to(title, &message.body)).map(str::to_owned);
            let paragraphs = title.into_iter().chain([message.body]).chain(on_top.into_iter().rev());
            let reasons = paragraphs.collect::<Vec<_>>().join("\n\n");
            return Some(Candidate { label, base, origin, reasons: reasons.trim().into(), used });
        }
        None
    }

    /// The commit that `tip`'s edits are measured from when it is brought onto `head`.
    pub fn origin(&self, tip: Oid, head: Oid) -> Result<Oid> {
        let repo = self.repo();
        let shared = repo.merge_base(tip, head);
        let recorded =
            self.candidate(tip).map(|candidate| candidate.origin).filter(|&origin| repo.has_commit(origin));
        // Ancestry counts only where a person has merged their branch into the candidate since.
        let caught_up = shared.filter(|&shared| {
            let is_ours = repo
                .commit(shared)
                .is_ok_and(|commit| Message::parse(&commit.message).get::<String>(Trailer::Label).is_some());
            shared != tip && !is_ours && recorded.is_some_and(|origin| repo.is_ancestor(origin, shared))
        });
        caught_up.or(recorded).or(shared).ok_or_else(|| {
            Error::input(format!("{} shares no history with this branch", tip.short()))
                .hint("in a shallow clone, run `git fetch --unshallow`")
        })
    }

    /// Like [`History::origin`], but a commit of the user's own branch is compared with the one before it.
    pub fn started_from(&self, tip: Oid) -> Result<Oid> {
        let origin = self.origin(tip, self.repo().head()?)?;
        let parent = self.repo().first_parents(tip).nth(1).filter(|_| origin == tip);
        Ok(parent.map_or(origin, |parent| parent.id))
    }

    /// Whether two tips hold one candidate, rebased. Its first commit keeps its message, and gets another parent.
    pub fn is_rebased(&self, a: Oid, b: Oid) -> bool {
        let origin = |commit: &Commit| Message::parse(&commit.message).id::<Oid>(Trailer::Origin);
        let first = |tip: Oid| {
            let own = Some(self.candidate(tip)?.origin);
            let commits = self.repo().first_parents(tip).skip_while(|commit| origin(commit) != own);
            commits.take_while(|commit| origin(commit) == own).last()
        };
        first(a).zip(first(b)).is_some_and(|(a, b)| a.message == b.message && a.parents != b.parents)
    }

    /// What a branch that was cut from `parent` must be compared with, even if a person has rebased it since.
    pub fn edited_from(&self, tip: Oid, parent: Oid) -> Oid {
        let repo = self.repo();
        let on_branch = repo.head().ok().and_then(|head| repo.merge_base(tip, head));
        let is_ours = |commit: Oid| self.candidate(commit).is_some();
        on_branch
            .filter(|&newer| newer != tip && repo.is_ancestor(parent, newer) && !is_ours(newer))
            .unwrap_or(parent)
    }
}
