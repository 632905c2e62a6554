//! Which training cases a search runs: batches of new ones for the best version, and for a candidate those that can
//! tell it from its parent.
//!
//! Most cases are right before and after a small edit. A candidate is tried on the known failures, and on samples of
//! the right cases: one for each word that its edits add or remove, and one of them all. A sample that shows harm grows
//! until it shows no more. The cases left over are taken to stay right.

use std::{
    cell::OnceCell,
    collections::{BTreeMap, BTreeSet, HashMap},
    rc::Rc,
};

use super::{Bench, Probe, Reference, Strata};
use crate::{
    base::{Result, text},
    harness::{Harness, diff::Edits},
    model::Account,
};

/// How many new cases a step meets, and the most failures that it works on.
pub const BATCH: usize = 300;
/// Up to this many cases are met at once: an editor that sees them all writes better rules than two that see half.
pub const ONE_BATCH: usize = 500;
/// Up to this many cases, sampling saves too little to give up exact figures for it.
const WHOLE: usize = 120;
/// The first sample of the right cases that use one word, and of all right cases.
const PER_WORD: usize = 2;
const AT_LARGE: usize = 12;
/// First samples of up to this size run beside the failures. Waiting to see if they are needed would save few calls.
const AHEAD: usize = 48;
/// Any edit flips a few cases by chance, so a sample shows harm only if one in so many breaks, and in all but
/// the smallest, more than one.
const HARM: usize = 16;
/// A word in a larger share of the cases says nothing about which ones an edit reaches.
const COMMON_WORD: f64 = 0.2;

pub struct Screen<'a> {
    bench: &'a Bench,
    /// In the order in which they are met: must-pass cases, then rare classes and the bulk in turn.
    cases: Vec<usize>,
    strata: Rc<Strata>,
    /// Every candidate is run on all that its parent has met.
    full: bool,
    /// The calls of the budget that samples must leave.
    reserve: u64,
    /// The most right cases that one candidate is tried on.
    most_right: usize,
    by_word: OnceCell<HashMap<String, Vec<usize>>>,
}

/// Right cases in a random order, of which the first `taken` have been drawn.
struct Pool {
    cases: Vec<usize>,
    taken: usize,
    next: usize,
}

impl<'a> Screen<'a> {
    pub fn new(bench: &'a Bench, cases: &[usize], full: bool) -> Self {
        let (all, strata) = (&bench.cases.all, Rc::new(Strata::new(bench, cases)));
        let mut cases = cases.to_vec();
        cases.sort_by_cached_key(|&case| all[case].key.with("screen"));
        let mut cases = strata.in_turn(&cases);
        cases.sort_by_key(|&case| !all[case].must_pass);
        Self {
            bench,
            full: full || cases.len() <= WHOLE,
            cases,
            strata,
            reserve: 0,
            most_right: 2 * BATCH,
            by_word: OnceCell::new(),
        }
    }

    pub fn keeping(self, reserve: u64) -> Self {
        Self { reserve, ..self }
    }

    pub fn sampling_at_most(self, most_right: usize) -> Self {
        Self { most_right, ..self }
    }

    /// How many new cases a step meets at a time.
    pub fn batch(&self) -> usize {
        if self.cases.len() <= ONE_BATCH { self.cases.len() } else { BATCH }
    }

    pub fn cases(&self) -> &[usize] {
        &self.cases
    }

    /// Whether each candidate is run on every case that has been met.
    pub fn is_full(&self) -> bool {
        // Every case tells about a cost, and about a preference.
        self.full || self.bench.scorer.objective().is_cost() || self.bench.scorer.is_preference()
    }

    /// `known`, with the outcomes of `batch` added.
    pub async fn meet(
        &self,
        name: &str,
        harness: &Harness,
        known: &Probe,
        batch: &[usize],
        base: Option<Reference<'_>>,
    ) -> Result<Probe> {
        let mut probe = Probe { stands_for: Some(self.strata.clone()), ..known.clone() };
        probe.add(self.bench.probe(name, harness, batch, base).await?);
        Ok(probe)
    }

    /// Tries `harness`, which was made from `parent`. Its probe covers the same cases. The samples stop growing once
    /// `most_broken` cases have broken.
    pub async fn try_out(
        &self,
        name: &str,
        harness: &Harness,
        parent: Reference<'_>,
        base: Option<Reference<'_>>,
        most_broken: usize,
    ) -> Result<Probe> {
        let (bench, known) = (self.bench, &parent.probe.outcomes);
        let mut met: Vec<usize> =
            self.cases.iter().copied().filter(|case| known.contains_key(case)).collect();
        // A whole probe that has been paid for beats an estimate.
        if self.is_full() || bench.caller().is_cached(harness, &met) {
            return self.meet(name, harness, &Probe::default(), &met, base).await;
        }
        let is_right = |case: &usize| known[case].is_right();
        let excess = met.iter().enumerate().filter(|(_, case)| !is_right(case)).nth(BATCH);
        met.truncate(excess.map_or(met.len(), |(place, _)| place));

        let mut probe = Probe { stands_for: Some(self.strata.clone()), ..parent.probe.inherited_on(&met) };
        let (mut right, mut first): (Vec<usize>, Vec<usize>) =
            met.iter().partition(|&case| is_right(case) && !bench.cases.all[*case].must_pass);
        // Each candidate has samples of its own: one that was mended on a sample would look best on it.
        right.sort_by_cached_key(|&case| bench.cases.all[case].key.with(harness.digest.bytes()));
        let mut pools = self.near(&Edits::between(&parent.harness.files, &harness.files), &right);
        pools.push(Pool { cases: right.clone(), taken: 0, next: AT_LARGE });
        let affordable = || bench.services.models.meter.affordable(Account::Executor);
        let ahead = drawn(&pools);
        if ahead.len() <= AHEAD && affordable().is_none() {
            first.extend(ahead);
        }
        probe.add(bench.probe(name, harness, &first, base).await?);
        // The cases left can only break. So it has lost, unless it is as good for less text.
        if probe.contrast(parent.probe).fixed.is_empty()
            && harness.files.bytes() >= parent.harness.files.bytes()
        {
            return Ok(Probe { stopped: true, ..probe });
        }

        let mut untried = self.most_right;
        while !pools.is_empty() && untried > 0 && probe.contrast(parent.probe).broken.len() < most_broken {
            let drawn = drawn(&pools);
            let is_new = |case: &usize| drawn.contains(case) && probe.inherited.contains(case);
            let mut new: Vec<usize> = right.iter().copied().filter(is_new).take(untried).collect();
            untried -= new.len();
            // The other candidates of the step draw on the same budget.
            let room = affordable().map(|left| (left.saturating_sub(self.reserve) / 3) as usize);
            if let Some(room) = room.filter(|&room| bench.caller().uncached(harness, &new) > room) {
                new.truncate(room / bench.repeats() as usize);
                pools.clear();
            }
            probe.add(bench.probe(&format!("{name}, right cases"), harness, &new, base).await?);
            pools.retain_mut(|pool| {
                pool.grow_if(|case| probe.outcomes.get(case).is_some_and(|own| !own.is_right()))
            });
        }
        Ok(probe)
    }

    /// For each telling word of the edits, the rare and the other cases of `right` that use it. There a rule that
    /// reaches too far would show.
    fn near(&self, edits: &Edits, right: &[usize]) -> Vec<Pool> {
        let by_word = self.by_word.get_or_init(|| {
            let mut by_word = HashMap::<_, Vec<usize>>::new();
            for &case in &self.cases {
                let words = words(&self.bench.cases.all[case].text());
                words.into_iter().for_each(|word| by_word.entry(word).or_default().push(case));
            }
            by_word
        });
        let changed: BTreeSet<String> =
            edits.list.iter().flat_map(|edit| &words(&edit.removed) ^ &words(&edit.added)).collect();
        let places: HashMap<usize, usize> = right.iter().copied().zip(0..).collect();
        let mut pools = BTreeMap::<_, BTreeMap<usize, usize>>::new();
        for (word, cases) in changed.iter().filter_map(|word| by_word.get_key_value(word)) {
            if cases.len() as f64 <= COMMON_WORD * self.cases.len() as f64 {
                for (&case, &place) in cases.iter().filter_map(|case| places.get_key_value(case)) {
                    pools.entry((word, self.strata.is_rare(case))).or_default().insert(place, case);
                }
            }
        }
        let pool =
            |cases: BTreeMap<_, _>| Pool { cases: cases.into_values().collect(), taken: 0, next: PER_WORD };
        pools.into_values().map(pool).collect()
    }
}

impl Pool {
    fn draw(&self) -> &[usize] {
        &self.cases[self.taken..self.cases.len().min(self.taken + self.next)]
    }

    /// Moves on to a larger draw if enough cases of this one `broke`, and says whether there is one.
    fn grow_if(&mut self, broke: impl Fn(&usize) -> bool) -> bool {
        let (drawn, broken) = (self.draw().len(), self.draw().iter().filter(|case| broke(case)).count());
        let is_harmed = broken * HARM >= drawn && (broken > 1 || drawn <= PER_WORD);
        (self.taken, self.next) = (self.taken + self.draw().len(), self.next * 4);
        is_harmed && self.taken < self.cases.len()
    }
}

fn drawn(pools: &[Pool]) -> BTreeSet<usize> {
    pools.iter().flat_map(Pool::draw).copied().collect()
}

fn words(text: &str) -> BTreeSet<String> {
    text::terms(text).into_iter().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn taken(size: usize, broke: impl Fn(&usize) -> bool + Copy) -> usize {
        let mut pool = Pool { cases: (0..size).collect(), taken: 0, next: PER_WORD };
        while pool.grow_if(broke) {}
        pool.taken
    }

    #[test]
    fn a_sample_grows_for_as_long_as_it_shows_harm() {
        assert_eq!(
            [taken(100, |_| false), taken(100, |&case| case == 1), taken(100, |_| true)],
            [2, 10, 100]
        );
        assert_eq!(taken(100, |case| [1, 5].contains(case)), 10, "a lone one may be chance");
        assert_eq!(taken(900, |case| [1, 5, 6, 20, 21, 50, 51].contains(case)), 170, "and so may two in 128");
    }
}
