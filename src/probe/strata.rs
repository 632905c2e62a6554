//! A set of cases in two strata, the rare classes and the bulk, so that a sample can stand for all of it.

use std::collections::BTreeSet;

use super::Bench;

#[derive(Debug)]
pub struct Strata {
    rare: BTreeSet<usize>,
    size: usize,
}

impl Strata {
    pub fn new(bench: &Bench, cases: &[usize]) -> Self {
        let is_rare = |case: &usize| bench.scorer.stratum(&bench.cases.all[*case]).is_some();
        Self::of(cases.iter().copied().filter(is_rare).collect(), cases.len())
    }

    pub fn of(rare: BTreeSet<usize>, size: usize) -> Self {
        Self { rare, size }
    }

    pub fn size(&self) -> usize {
        self.size
    }

    pub fn is_rare(&self, case: usize) -> bool {
        self.rare.contains(&case)
    }

    /// How many cases each one of `sample` stands for.
    pub fn weights(&self, sample: impl Iterator<Item = usize>) -> impl Fn(usize) -> f64 {
        let mut taken = [0; 2];
        sample.for_each(|case| taken[usize::from(self.is_rare(case))] += 1);
        let sizes = [self.size - self.rare.len(), self.rare.len()];
        move |case| {
            let stratum = usize::from(self.is_rare(case));
            sizes[stratum] as f64 / f64::from(taken[stratum])
        }
    }

    /// `cases` with the rare ones and the others in turn, each in the order given.
    pub fn in_turn(&self, cases: &[usize]) -> Vec<usize> {
        let mut turns = [0; 2];
        let mut turn = |case: usize| {
            let turn = &mut turns[usize::from(self.is_rare(case))];
            *turn += 1;
            (*turn, !self.is_rare(case), case)
        };
        let mut cases: Vec<(usize, bool, usize)> = cases.iter().map(|&case| turn(case)).collect();
        cases.sort_unstable();
        cases.into_iter().map(|(.., case)| case).collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::base::seeded())]

        #[test]
        fn any_first_batch_stands_for_both_strata_whole(rare in 1..60usize, bulk in 1..300usize, batch in 2..360usize) {
            let strata = Strata::of((0..rare).collect(), rare + bulk);
            let mut sample = strata.in_turn(&Vec::from_iter(0..rare + bulk));
            sample.truncate(batch);
            let weight = strata.weights(sample.iter().copied());
            let total = |is_rare: bool| -> f64 {
                sample.iter().filter(|&&case| (case < rare) == is_rare).map(|&case| weight(case)).sum()
            };
            prop_assert!((total(true) - rare as f64).abs() + (total(false) - bulk as f64).abs() < 1e-6);
            prop_assert!(sample.iter().filter(|&&case| case < rare).count() >= rare.min(sample.len() / 2));
        }
    }
}
