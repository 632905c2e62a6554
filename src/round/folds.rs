//! Cross-validation: the search that made the winner, repeated without the cases that will judge it.

use std::collections::BTreeSet;

use futures_util::{FutureExt, future::LocalBoxFuture};
use tokio::sync::OnceCell;

use super::{
    branches::Branches,
    feedback::Scores,
    search::{Found, Knowledge, Search},
    spending, validity,
};
use crate::{
    base::Result,
    harness::Harness,
    history::Label,
    probe::Screen,
    proof::{Arm, Contender, Partition},
};

/// A fold's candidates are never delivered, so they are tried only on enough right cases to show gross harm.
const RIGHT_CASES: usize = 100;

pub struct Fold<'a> {
    cases: Vec<usize>,
    search: Search<'a>,
    best: OnceCell<Harness>,
}

impl<'a> Fold<'a> {
    /// There are none if a person had a hand in the winner.
    pub(super) fn all(search: &'a Search<'a>, found: &Found, count: u32, full: bool) -> Result<Vec<Self>> {
        let (context, bench) = (search.context, search.context.bench);
        let mut editors = BTreeSet::new();
        for version in found.candidates.iter().map(|candidate| &candidate.version) {
            if !context.history.repo().is_ancestor(version.commit, found.best.version.commit) {
                continue;
            }
            if validity::is_a_persons(context, version.commit)? {
                context.say(&format!("{} holds a person's edit, which no fold can repeat.", version.label));
                return Ok(Vec::new());
            }
            editors.extend(Label::parse(&version.label).map(|label| (label.round, label.role)));
        }
        let reserve = spending::gate_reserve(bench, bench.cases.all.len());
        let fold = |(partition, number): (Partition, usize)| Self {
            search: Search {
                context,
                feedback: Box::new(Scores { context, shows_all_cases: true, has_analysis: false }),
                branches: Branches::of_fold(context, number),
                screen: Screen::new(bench, &partition.train, full)
                    .keeping(reserve)
                    .sampling_at_most(RIGHT_CASES),
                plan: search.plan,
                editors: Some(editors.clone()),
                first_round: search.first_round,
                base: search.base.clone(),
                from: None,
                // Lessons and analyses may come from any case.
                knowledge: Knowledge::default(),
                reserve,
                on_shown: Box::new(search.on_shown.as_ref()),
            },
            cases: partition.judges,
            best: OnceCell::new(),
        };
        Ok(Partition::folds(bench, count).into_iter().zip(1..).map(fold).collect())
    }

    pub(super) fn arm(&self) -> Arm<'_> {
        Arm { contender: self, cases: &self.cases }
    }
}

impl Contender for Fold<'_> {
    fn harness(&self) -> LocalBoxFuture<'_, Result<&Harness>> {
        self.best.get_or_try_init(async || Ok(self.search.run().await?.best.version.harness)).boxed_local()
    }
}
