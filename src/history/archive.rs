//! Finished candidates, out of `git branch` but still reachable and still known by their labels.

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;

use super::{ARCHIVE, Close, History, Label, Logged, Notes, Proposal, Pull, Start, Verdict};
use crate::{base::Result, git::Oid, record::Digest};

/// Why a branch stays.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Hold {
    CheckedOut,
    OpenRun,
    Review,
    /// It holds work that no round has judged.
    Unmerged,
}

impl Notes {
    /// The runs that have no verdict.
    pub fn open_runs(&self) -> Vec<Start> {
        let closed = self.verdicts();
        self.all::<Start>()
            .map(|start| start.record)
            .filter(|start| !closed.contains_key(&start.run))
            .collect()
    }

    /// The latest verdict of each run.
    fn verdicts(&self) -> HashMap<Digest, Close> {
        self.all::<Close>().filter_map(|close| Some((close.record.run?, close.record))).collect()
    }
}

impl History<'_> {
    /// Each of our branches, with what holds it back, if anything does.
    pub fn holds(&self) -> Result<BTreeMap<String, Option<Hold>>> {
        let (repo, notes) = (self.repo(), self.notes()?);
        let (verdicts, open, checked_out) = (notes.verdicts(), notes.open_runs(), repo.checked_out()?);
        let (head, pulls) = (repo.head()?, notes.all::<Pull>().map(|pull| pull.commit).collect::<Vec<_>>());
        let log = self.log(head, usize::MAX)?;
        let mut proposals = HashMap::<String, Vec<Proposal>>::new();
        for proposal in notes.all::<Proposal>().map(|noted| noted.record) {
            proposals.entry(proposal.label.clone()).or_default().push(proposal);
        }
        let mut holds = BTreeMap::new();
        for (label, tip) in self.branches()? {
            let is_under = |commit: Oid| commit == tip || repo.is_ancestor(commit, tip);
            let made =
                proposals.get(&label).into_iter().flatten().rfind(|made| made.commit.is_some_and(is_under));
            let verdict = made.and_then(|made| verdicts.get(&made.run));
            let in_open_run = Label::parse(&label).is_some_and(|label| {
                open.iter().any(|start| (start.round..=start.last_round()).contains(&label.round))
            });
            let is_its_start = |start: &Start| start.from.as_ref().is_some_and(|(from, _)| *from == label);
            let waits = verdict
                .is_some_and(|close| close.verdict == Verdict::Review && close.winner == label)
                || [Some(tip), made.and_then(|made| made.commit)]
                    .iter()
                    .flatten()
                    .any(|commit| pulls.contains(commit));
            let is_judged = verdict.is_some() && made.is_some_and(|made| made.commit == Some(tip));
            let hold = if checked_out.contains(&self.branch_ref(&label)) {
                Some(Hold::CheckedOut)
            } else if (verdict.is_none() && in_open_run) || open.iter().any(is_its_start) {
                Some(Hold::OpenRun)
            } else if (is_judged && !waits)
                || (label.starts_with("solve/") && made.is_some_and(|made| made.commit == Some(tip)))
                || self.is_merged(tip, head, &log)?
            {
                None
            } else {
                Some(if waits { Hold::Review } else { Hold::Unmerged })
            };
            holds.insert(label, hold);
        }
        Ok(holds)
    }

    /// Whether the branch whose `log` this is has taken `tip`, or its harness since they parted.
    pub fn is_merged(&self, tip: Oid, head: Oid, log: &[Logged]) -> Result<bool> {
        let (repo, harness) = (self.repo(), self.project.harness_at(tip)?.digest);
        let taken = |entry: &Logged| {
            (entry.harness == harness
                || entry.pull_request.as_ref().is_some_and(|pull| pull.harness == harness))
                && !repo.is_ancestor(entry.commit, tip)
        };
        Ok(log.iter().any(taken) || repo.is_ancestor(tip, head))
    }

    /// Moves these branches into the archive, all or none.
    pub fn archive(&self, labels: &[&str]) -> Result<()> {
        let (branches, mut moves) = (self.branches()?, Vec::new());
        for (label, &tip) in labels.iter().filter_map(|&label| branches.get_key_value(label)) {
            let mut name = format!("{ARCHIVE}{}", self.branch_name(label));
            if self.repo().reference(&name)?.is_some_and(|other| other != tip) {
                name = format!("{name}-{}", tip.short());
            }
            moves.push((self.branch_ref(label), name, tip));
        }
        self.repo().move_refs(&moves)
    }

    /// Brings back the archived branches in a folder.
    pub fn unarchive(&self, folder: &str) -> Result<()> {
        let (start, mut moves) = (format!("{ARCHIVE}{}/", self.branch_name(folder)), Vec::new());
        for (name, tip) in self.repo().references(&start)? {
            let label = format!("{folder}/{name}");
            moves.extend(
                self.tip(&label)?.is_none().then(|| (format!("{start}{name}"), self.branch_ref(&label), tip)),
            );
        }
        self.repo().move_refs(&moves)
    }
}
