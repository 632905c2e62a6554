//! Finished candidates, out of `git branch` but still reachable and still known by their labels.

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;

use super::{ARCHIVE, Decision, History, Label, Logged, Maker, Proposal, Pull, RunState, Verdict, timeline};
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

/// Each of our branches, with what holds it back, if anything does.
pub fn holds(history: &History) -> Result<BTreeMap<String, Option<Hold>>> {
    let (repo, notes) = (history.repo(), history.notes()?);
    let (verdicts, open, checked_out) = (notes.all::<Decision>(), notes.open_runs(), repo.checked_out()?);
    let verdicts: HashMap<Digest, Decision> =
        verdicts.filter_map(|close| Some((close.record.run?, close.record))).collect();
    let (head, pulls) = (repo.head()?, notes.all::<Pull>().map(|pull| pull.commit).collect::<Vec<_>>());
    let log = timeline::log(history, head, usize::MAX)?;
    let mut proposals = HashMap::<String, Vec<Proposal>>::new();
    for proposal in notes.all::<Proposal>().map(|noted| noted.record) {
        proposals.entry(proposal.label.clone()).or_default().push(proposal);
    }
    let mut holds = BTreeMap::new();
    for (label, tip) in history.branches()? {
        let is_under = |commit: Oid| commit == tip || repo.is_ancestor(commit, tip);
        let made =
            proposals.get(&label).into_iter().flatten().rfind(|made| made.commit.is_some_and(is_under));
        let verdict = made.and_then(|made| verdicts.get(&made.run));
        let in_open_run = Label::parse(&label).is_some_and(|label| {
            open.iter().any(|run| (run.start.round..=run.last_round()).contains(&label.round))
        });
        let is_its_start = |run: &RunState| run.start.from.as_ref().is_some_and(|(from, _)| *from == label);
        let waits = verdict.is_some_and(|close| close.verdict == Verdict::Review && close.winner == label)
            || [Some(tip), made.and_then(|made| made.commit)]
                .iter()
                .flatten()
                .any(|commit| pulls.contains(commit));
        let is_judged = verdict.is_some() && made.is_some_and(|made| made.commit == Some(tip));
        let hold = if checked_out.contains(&history.branch_ref(&label)) {
            Some(Hold::CheckedOut)
        } else if (verdict.is_none() && in_open_run) || open.iter().any(is_its_start) {
            Some(Hold::OpenRun)
        } else if (is_judged && !waits)
            || (Maker::of(&label) == Maker::Solve && made.is_some_and(|made| made.commit == Some(tip)))
            || is_merged(history, tip, head, &log)?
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
pub fn is_merged(history: &History, tip: Oid, head: Oid, log: &[Logged]) -> Result<bool> {
    let (repo, harness) = (history.repo(), history.project.harness_at(tip)?.digest);
    let taken = |entry: &Logged| {
        (entry.harness == harness || entry.pull_request.as_ref().is_some_and(|pull| pull.harness == harness))
            && !repo.is_ancestor(entry.commit, tip)
    };
    Ok(log.iter().any(taken) || repo.is_ancestor(tip, head))
}

/// Moves these branches into the archive, all or none.
pub fn put_away(history: &History, labels: &[&str]) -> Result<()> {
    let (branches, mut moves) = (history.branches()?, Vec::new());
    for (label, &tip) in labels.iter().filter_map(|&label| branches.get_key_value(label)) {
        let mut name = format!("{ARCHIVE}{}", history.branch_name(label));
        if history.repo().reference(&name)?.is_some_and(|other| other != tip) {
            name = format!("{name}-{}", tip.short());
        }
        moves.push((history.branch_ref(label), name, tip));
    }
    history.repo().move_refs(&moves)
}

/// Brings back the archived branches in a folder.
pub fn bring_back(history: &History, folder: &str) -> Result<()> {
    let (start, mut moves) = (format!("{ARCHIVE}{}/", history.branch_name(folder)), Vec::new());
    for (name, tip) in history.repo().references(&start)? {
        let label = format!("{folder}/{name}");
        moves.extend(
            history
                .tip(&label)?
                .is_none()
                .then(|| (format!("{start}{name}"), history.branch_ref(&label), tip)),
        );
    }
    history.repo().move_refs(&moves)
}
