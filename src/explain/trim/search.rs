//! Group testing: which parts can go without losing a training case.
//!
//! Taking everything out shows which cases depend on the text. Groups of parts, largest first, are then tried on
//! those cases alone, and a group that is needed is divided. The result is run on all cases; if it loses others,
//! the search is repeated on those, within what it had removed.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BinaryHeap, HashSet},
};

use super::{
    parts::{Group, Parts},
    reruns::{Doubt, MOST_RERUNS, Reruns},
};
use crate::{
    base::Result,
    harness::Harness,
    probe::{Bench, Probe, Reference, ablation::jittered},
    record::Digest,
    validate::{Author, Validator},
};

/// The most cases that a group is tried on.
const WITNESSES: usize = 64;
const CASES_AT_ONCE: usize = 16;

pub struct Search<'a> {
    pub bench: &'a Bench,
    pub validator: &'a Validator<'a>,
    pub parts: &'a Parts,
    pub base: Reference<'a>,
    /// Less text than this is not worth the risk that it guards a case that the data lacks.
    pub least_chars: usize,
    /// How many runs of a case may be asked for. Cached ones count, so that a resumed search ends alike.
    pub allowance: usize,
    pub asked: RefCell<HashSet<(Digest, usize)>>,
}

pub struct Found {
    pub gone: Group,
    /// The allowance ran out: more might go, and not every training case has been run without it.
    pub cut_short: bool,
}

impl Search<'_> {
    /// `idle` are parts that were never loaded, and are tried apart from the rest.
    pub async fn run(&self, idle: &Group) -> Result<Found> {
        let cases = self.cases();
        let mut found = Found { gone: self.parts.removable(), cut_short: false };
        while !found.gone.is_empty() {
            let harness = self.harness(&found.gone);
            let witnesses = self.witnesses(&harness, &cases).await?;
            if self.is_valid(&harness).await?
                && self.lost(&harness, &witnesses, Doubt::Counts).await?.is_none()
            {
                break;
            }
            // Beyond the next whole pass, half of what is left stays for repairs.
            let reserve = if self.left() > 2 * cases.len() { self.left().midpoint(cases.len()) } else { 0 };
            let mut next = self.remove([&found.gone & idle, &found.gone - idle], witnesses, reserve).await?;
            next.gone = &next.gone - &self.parts.lookalikes(&next.gone);
            // Without room for another pass, the held-out cases have the last word.
            let is_last = self.left() < cases.len() || next.gone == found.gone;
            found = Found { cut_short: found.cut_short || next.cut_short || is_last, ..next };
            if is_last {
                break;
            }
        }
        Ok(found)
    }

    /// The first cases that `harness` breaks. Where nearly all do, few are run.
    async fn witnesses(&self, harness: &Harness, cases: &[usize]) -> Result<Vec<usize>> {
        let (mut broken, mut done) = (Vec::new(), 0);
        while done < cases.len() && broken.len() < WITNESSES {
            let end = cases.len().min(2 * (done + WITNESSES));
            broken.extend(self.broken(harness, &cases[done..end]).await?);
            done = end;
        }
        broken.truncate(WITNESSES);
        Ok(broken)
    }

    /// The cases that could be lost: must-pass ones, then rare classes and the bulk in turn, each in a random order.
    fn cases(&self) -> Vec<usize> {
        let all = &self.bench.cases.all;
        let can_lose = self.base.probe.outcomes.iter().filter(|(_, outcome)| outcome.score > 0.0);
        let mut cases: Vec<usize> = can_lose.map(|(&case, _)| case).collect();
        cases.sort_by_cached_key(|&case| all[case].key.with("trim"));
        let mut seen = BTreeMap::<_, usize>::new();
        let turn = |case: usize| {
            (
                *seen.entry(self.bench.scorer.stratum(&all[case])).and_modify(|turn| *turn += 1).or_default(),
                case,
            )
        };
        let mut turns: Vec<(usize, usize)> = cases.into_iter().map(turn).collect();
        turns.sort_by_key(|&(turn, case)| (!all[case].must_pass, turn));
        turns.into_iter().map(|(_, case)| case).collect()
    }

    /// As much of `groups` as can go without losing one of `witnesses`, or as much as `reserve` leaves room for.
    async fn remove(&self, groups: [Group; 2], mut witnesses: Vec<usize>, reserve: usize) -> Result<Found> {
        let offered = &groups[0] | &groups[1];
        let sized = |group: Group| (self.parts.chars(&group), group);
        let mut queue: BinaryHeap<(usize, Group)> = groups.into_iter().map(sized).collect();
        let mut gone = Group::new();
        while let Some((chars, group)) = queue.pop() {
            if chars < self.least_chars && group.iter().all(|&part| self.parts.list[part].line.is_some()) {
                continue;
            }
            if self.left() <= reserve {
                return Ok(Found { gone, cut_short: true });
            }
            match self.can_go(&(&gone | &group), &mut witnesses).await? {
                true => gone.extend(group),
                false => queue.extend(self.parts.divide(&group).into_iter().map(sized)),
            }
        }
        // A duplicate goes however short it is, since its twin stays.
        let mut pending = vec![&(&self.parts.duplicates(&gone) & &offered) - &gone];
        while let Some(group) = pending.pop().filter(|group| !group.is_empty() && self.left() > reserve) {
            match self.can_go(&(&gone | &group), &mut witnesses).await? {
                true => gone.extend(group),
                false => pending.extend(self.parts.divide(&group)),
            }
        }
        Ok(Found { gone, cut_short: false })
    }

    /// A witness that is lost moves to the front, since it will likely be lost to a part of this group too.
    async fn can_go(&self, group: &Group, witnesses: &mut [usize]) -> Result<bool> {
        let harness = self.harness(group);
        if !self.is_valid(&harness).await? {
            return Ok(false);
        }
        let mut doubtful = Vec::new();
        for cases in witnesses.to_vec().chunks(CASES_AT_ONCE) {
            let broken = self.broken(&harness, cases).await?;
            // A few reruns show the loss of a steady executor. A noisy one's shows only over all witnesses.
            let first = &broken[..broken.len().min(3)];
            if let Some(lost) = self.lost(&harness, first, Doubt::Cleared).await? {
                witnesses.sort_by_key(|&case| case != lost);
                return Ok(false);
            }
            doubtful.extend(broken);
        }
        Ok(self.lost(&harness, &doubtful, Doubt::Counts).await?.is_none())
    }

    /// The case that loses most, if the `broken` cases do worse without the text again when both sides are asked afresh.
    async fn lost(&self, harness: &Harness, broken: &[usize], doubt: Doubt) -> Result<Option<usize>> {
        let mut reruns = Reruns::default();
        for run in 1..=MOST_RERUNS {
            let without = self.probe(&jittered(self.bench, harness, run), broken).await?;
            if run == 1 && without.contrast(self.base.probe).broken.is_empty() {
                return Ok(None);
            }
            let with = self.probe(&jittered(self.bench, self.base.harness, run), broken).await?;
            reruns.add(&without.contrast(&with));
            if let Some(is_lost) = reruns.is_lost(run == MOST_RERUNS, doubt) {
                return Ok(reruns.worst().filter(|_| is_lost));
            }
        }
        Ok(None)
    }

    async fn broken(&self, harness: &Harness, cases: &[usize]) -> Result<Vec<usize>> {
        let broken = self.probe(harness, cases).await?.contrast(self.base.probe).broken;
        Ok(cases.iter().copied().filter(|case| broken.binary_search(case).is_ok()).collect())
    }

    async fn probe(&self, harness: &Harness, cases: &[usize]) -> Result<Probe> {
        self.asked.borrow_mut().extend(cases.iter().map(|&case| (harness.digest, case)));
        let name = if cases.len() > WITNESSES { "trim, all cases" } else { "" };
        self.bench.probe(name, harness, cases, Some(self.base)).await
    }

    async fn is_valid(&self, harness: &Harness) -> Result<bool> {
        Ok(self.validator.check_all(Author::Trim, &self.base.harness.files, &harness.files).await?.passed())
    }

    fn harness(&self, gone: &Group) -> Harness {
        Harness::new(self.parts.without(gone))
    }

    fn left(&self) -> usize {
        self.allowance.saturating_sub(self.asked.borrow().len())
    }
}
