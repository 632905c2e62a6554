//! A run's state, folded from its records, and which run a command means.

use std::collections::{BTreeMap, HashSet};

use super::{
    Decision, History, Label, Mode, Noted, Notes, Proposal, ProposalStatus, RunStart, Spend, Version,
    adoption,
};
use crate::{
    base::Result,
    git::Oid,
    model::{Account, Spent},
    record::Digest,
};

#[derive(Clone, Debug)]
pub struct RunState {
    pub base: Oid,
    pub start: RunStart,
    /// The latest word on each label, in the order of the steps.
    pub proposals: Vec<Proposal>,
    /// The latest verdict. Until there is one, the run is open.
    pub decision: Option<Noted<Decision>>,
    /// By all of the run's commands.
    pub spent: BTreeMap<Account, Spent>,
}

impl RunState {
    /// Each kind of record comes oldest first.
    pub fn fold(
        start: Noted<RunStart>,
        proposals: impl Iterator<Item = Proposal>,
        decisions: impl Iterator<Item = Noted<Decision>>,
        spends: impl Iterator<Item = Spend>,
    ) -> Self {
        let latest: BTreeMap<_, _> =
            proposals.map(|made| ((Label::parse(&made.label), made.label.clone()), made)).collect();
        let mut state = Self {
            base: start.commit,
            start: start.record,
            proposals: latest.into_values().collect(),
            decision: None,
            spent: BTreeMap::new(),
        };
        spends.for_each(|spend| state.add(&spend.spent));
        for mut decision in decisions {
            state.add(&decision.record.spent);
            // `adopt` overrides a verdict, but has no search of its own to tell of.
            let earlier = state.decision.and_then(|earlier| earlier.record.stopped);
            decision.record.stopped = decision.record.stopped.or(earlier);
            state.decision = Some(decision);
        }
        state
    }

    fn add(&mut self, spent: &BTreeMap<Account, Spent>) {
        for (account, spent) in spent {
            *self.spent.entry(*account).or_default() += *spent;
        }
    }

    pub fn made(&self) -> impl Iterator<Item = &Proposal> {
        self.proposals.iter().filter(|proposal| proposal.status == ProposalStatus::Made)
    }

    /// The number of the last round that it has taken or reserved.
    pub fn last_round(&self) -> u32 {
        let is_over = self.decision.is_some() && self.start.mode == Mode::Stepwise;
        let reserved = if is_over { 0 } else { self.start.mode.most_steps(self.start.k).saturating_sub(1) };
        let taken = self.proposals.iter().filter_map(|proposal| Some(Label::parse(&proposal.label)?.round));
        taken.fold(self.start.round + reserved, u32::max)
    }
}

impl Notes {
    pub fn run(&self, start: Noted<RunStart>) -> RunState {
        let (run, round) = (start.record.run, start.record.round);
        // A command that stopped while it probed the base has left no run behind.
        let is_its = |spend: &Spend| {
            spend.run == run || (spend.round == round && self.of_run::<RunStart>(spend.run).next().is_none())
        };
        let spends = self.on::<Spend>(start.commit).map(|noted| noted.record).filter(is_its);
        RunState::fold(start, self.of_run(run).map(|noted| noted.record), self.of_run(run), spends)
    }

    /// The runs that have no verdict.
    pub fn open_runs(&self) -> Vec<RunState> {
        let decided: HashSet<Digest> = self.all::<Decision>().filter_map(|noted| noted.record.run).collect();
        let is_open = |start: &Noted<RunStart>| !decided.contains(&start.record.run);
        self.all().filter(is_open).map(|start| self.run(start)).collect()
    }
}

/// The latest run that started from this branch's history, or else on a branch of its name.
pub fn last(history: &History) -> Result<Option<RunState>> {
    let (repo, notes) = (history.repo(), history.notes()?);
    let (head, branch) = (repo.resolve("HEAD"), repo.branch());
    let on_candidate = branch.as_ref().is_some_and(|branch| branch.starts_with(&history.branch_name("")));
    let is_here = |start: &Noted<RunStart>| {
        repo.has_commit(start.commit)
            && (on_candidate
                || (branch.is_some() && start.record.branch == branch)
                || head.is_some_and(|head| repo.is_ancestor(start.commit, head)))
    };
    let mut starts = notes.all::<RunStart>().rev();
    let Some(last) = starts.find(is_here).map(|start| notes.run(start)) else { return Ok(None) };
    // Two clones may each have run this round. Ours is the one with more candidates among our branches:
    // the same edit, made in the same second, is the same commit in both.
    let is_ours = |made: &&Proposal| {
        let tip = history.tip(&made.label).ok().flatten();
        made.commit.zip(tip).is_some_and(|(made, tip)| repo.is_ancestor(made, tip))
    };
    let own = |run: &RunState| run.made().filter(is_ours).count();
    let twins = starts.filter(|start| start.record.round == last.start.round && is_here(start));
    let twin = twins.map(|start| notes.run(start)).find(|twin| own(twin) > own(&last));
    Ok(twin.or(Some(last)))
}

/// The run that made a candidate.
pub fn of_candidate(history: &History, version: &Version) -> Result<Option<RunState>> {
    let notes = history.notes()?;
    let leads_to_it = |made: Oid| history.repo().is_ancestor(made, version.commit);
    let made = notes
        .select::<Proposal>(|header| header.label.as_ref() == Some(&version.label))
        .rfind(|made| made.record.commit.is_some_and(leads_to_it));
    Ok(made.and_then(|made| notes.of_run(made.record.run).next()).map(|start| notes.run(start)))
}

/// The number of the next round: past all that notes, branches and adoptions know of.
pub fn next_round(history: &History) -> Result<u32> {
    let notes = history.notes()?;
    let latest = notes.all::<RunStart>().max_by_key(|start| start.record.round);
    let started = latest.map(|start| notes.run(start).last_round());
    let branches = history.branches()?.into_keys().filter_map(|name| Some(Label::parse(&name)?.round));
    Ok(started.or_else(|| adopted_round(history)).into_iter().chain(branches).max().unwrap_or(0) + 1)
}

/// Without notes, as in a fresh clone, adoptions are the only trace of earlier rounds.
pub fn adopted_round(history: &History) -> Option<u32> {
    let repo = history.repo();
    repo.first_parents(repo.head().ok()?).find_map(|commit| adoption::read(history, &commit))?.round
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::{
        base::seeded,
        history::{Stop, Verdict},
    };

    const RUN: &str = r#""run":"0000000000000000000000000000000a""#;

    fn line(second: usize, kind: &str, fields: &str) -> String {
        let commit = "1".repeat(40);
        format!(
            r#"{commit} {{"v":1,"kind":"{kind}","prefix":"h","at":"2027-01-01T00:00:{second:02}Z",{fields}}}"#
        ) + "\n"
    }

    fn story() -> Vec<String> {
        let spent = r#""spent":{"executor":{"calls":5,"usage":{}}}"#;
        let verdict = |verdict: &str| {
            format!(
                r#"{RUN},"verdict":"{verdict}","winner":"dom4","harness":"0","reason":"","needs_approval":[],{spent}"#
            )
        };
        let proposal = |label: &str, status: &str| format!(r#"{RUN},"label":"{label}","fate":"{status}""#);
        let records = [
            ("start", format!(r#"{RUN},"round":3,"k":1,"mode":"stepwise","folder":"","harness":"0""#)),
            ("proposal", proposal("dom3", "made")),
            ("spend", format!(r#"{RUN},"round":3,{spent}"#)),
            ("proposal", proposal("dom4", "made")),
            ("proposal", proposal("dom3", "refused")),
            ("verdict", verdict("review") + r#","stopped":"no_gain""#),
            ("verdict", verdict("adopted")),
            // Another run's, though it names this one.
            ("proposal", format!(r#""run":"b","label":"dom9","fate":"made","reason":"{}""#, &RUN[7..39])),
        ];
        records.iter().enumerate().map(|(second, (kind, fields))| line(second, kind, fields)).collect()
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_run_has_one_state_in_whatever_order_clones_merged_its_lines(lines in Just(story()).prop_shuffle()) {
            let notes = Notes::parse(None, "h", &lines.concat()).unwrap();
            let run = notes.run(notes.all().next().unwrap());
            prop_assert_eq!(run.made().map(|made| &*made.label).collect::<Vec<_>>(), ["dom4"]);
            prop_assert_eq!((run.last_round(), run.spent[&Account::Executor].calls), (4, 15));
            let decision = run.decision.unwrap().record;
            prop_assert_eq!((decision.verdict, decision.stopped), (Verdict::Adopted, Some(Stop::NoGain)));
            prop_assert!(notes.open_runs().is_empty() && notes.damaged().is_empty());
        }

        #[test]
        fn a_line_that_is_cut_short_is_named_and_spoils_no_other(cut in 43..150usize) {
            let mut lines = story();
            lines[6] = lines[6][..cut].to_owned() + "\n";
            let notes = Notes::parse(None, "h", &lines.concat()).unwrap();
            let decision = notes.run(notes.all().next().unwrap()).decision.unwrap();
            prop_assert_eq!((decision.record.verdict, notes.damaged().len()), (Verdict::Review, 1));
        }
    }
}
