//! Which cases editors learn from, and which may judge their work.

use std::collections::{BTreeMap, HashSet};

use crate::{
    base::{Error, Result, text},
    cases::families,
    history::{Measurement, Notes, Part, Seen},
    model::Account,
    probe::{Bench, ONE_BATCH},
    record::Digest,
};

/// With fewer families held out, a test would miss most real gains, so the set is cross-validated.
const FEW: usize = 100;
/// A split that has been measured on is kept down to this size, so that new figures compare with the old.
const FEW_IF_IN_USE: usize = 50;
const DEFAULT_FOLDS: u32 = 5;
/// About how often a cross-validated run meets each case.
const FOLDED_PASSES: u64 = 8;

pub struct Partition {
    pub train: Vec<usize>,
    /// Held out, never shown to an editor, and with no near-duplicate that was or will be.
    pub judges: Vec<usize>,
    /// The held-out cases that cannot judge, since a training case is a near-duplicate.
    duplicated: usize,
    /// The others that cannot, since an editor has seen them.
    seen: usize,
    /// The notes hold figures of its training side.
    is_in_use: bool,
}

impl Partition {
    pub fn held_out(bench: &Bench, notes: &Notes) -> Self {
        let (train, held_out, families) =
            (bench.part(Part::Train), bench.part(Part::Holdout), bench.families());
        let mut known: HashSet<Digest> = train.iter().map(|&case| families[case]).collect();
        let duplicated = held_out.iter().filter(|&&case| known.contains(&families[case])).count();
        let seen: HashSet<u32> = notes.all::<Seen>().flat_map(|noted| noted.record.marks).collect();
        if !seen.is_empty() {
            let marks = families::marks(&bench.cases.all, families);
            let was_seen = |case: &&usize| marks[**case].iter().any(|mark| seen.contains(mark));
            known.extend(held_out.iter().filter(was_seen).map(|&case| families[case]));
        }
        let judges: Vec<usize> =
            held_out.iter().copied().filter(|&case| !known.contains(&families[case])).collect();
        let is_in_use = notes.count::<Measurement>(|header| header.split == Some(Part::Train)) > 0;
        Self { duplicated, seen: held_out.len() - judges.len() - duplicated, train, judges, is_in_use }
    }

    /// How many folds a new run takes, if it is cross-validated.
    pub fn folds_wanted(&self, bench: &Bench) -> Option<u32> {
        let data = &bench.project().config.data;
        let is_pinned =
            bench.cases.all.iter().filter_map(|case| case.task()).any(|task| task.pinned.is_some());
        let (all, judges) = (bench.cases.all.len(), units(bench, &self.judges));
        // Where editors could read every case, holding some back costs both the edit and its proof.
        let is_small = match self.is_in_use {
            true => judges < FEW_IF_IN_USE,
            false => judges < FEW || (all <= ONE_BATCH && pays_for_folds(bench)),
        };
        let is_default = is_small && !data.names_holdout() && !is_pinned;
        let wanted = data.folds.or(is_default.then_some(DEFAULT_FOLDS))?;
        Some(wanted.min(units(bench, &bench.part(Part::All)) as u32)).filter(|&folds| folds > 1)
    }

    /// Each fold judges, and the others train. Families stay whole, and each label is dealt out evenly.
    pub fn folds(bench: &Bench, folds: u32) -> Vec<Self> {
        let (all, families) = (&bench.cases.all, bench.families());
        let label = |case: usize| all[case].expected.first().filter(|_| !bench.cases.classes.is_empty());
        let labels: BTreeMap<Digest, _> = (0..all.len()).map(|case| (families[case], label(case))).collect();
        let mut order: Vec<_> = labels.into_iter().collect();
        order.sort_by_key(|(_, label)| *label);
        let fold_of: BTreeMap<Digest, u32> =
            order.iter().map(|(family, _)| *family).zip((0..folds).cycle()).collect();
        let fold = |fold: u32| {
            let (judges, train) = (0..all.len()).partition(|&case| fold_of[&families[case]] == fold);
            Self { train, judges, duplicated: 0, seen: 0, is_in_use: false }
        };
        (0..folds).map(fold).collect()
    }

    pub fn require_training(&self) -> Result<()> {
        match self.train.is_empty() {
            true => Err(Error::input("every case is held out, so there is nothing to learn from")
                .hint("add cases, or lower [data] holdout")),
            false => Ok(()),
        }
    }

    /// Why some held-out cases will not judge, if any will not.
    pub fn remark(&self) -> Option<String> {
        let cause = match (self.duplicated, self.seen) {
            (0, 0) => return None,
            (_, 0) => "each has a near-duplicate among the training cases".into(),
            (0, _) => "an editor saw each, or a near-duplicate of it, in an earlier run".into(),
            (duplicated, seen) => format!(
                "the training cases hold a near-duplicate of {duplicated}, and an editor saw {seen} in an earlier run"
            ),
        };
        Some(format!("{} cannot judge: {cause}.", text::count(self.duplicated + self.seen, "held-out case")))
    }
}

/// Whether the budget leaves a cross-validation ample room.
pub(super) fn pays_for_folds(bench: &Bench) -> bool {
    let calls = FOLDED_PASSES * bench.cases.all.len() as u64 * u64::from(bench.repeats());
    bench.services.models.meter.affordable(Account::Executor).is_none_or(|left| left >= calls)
}

/// How many families `cases` belong to.
pub(super) fn units(bench: &Bench, cases: &[usize]) -> usize {
    cases.iter().map(|&case| bench.families()[case]).collect::<HashSet<_>>().len()
}

/// The marks of `cases` that the notes do not hold yet.
pub fn seen_marks(bench: &Bench, notes: &Notes, cases: &[usize]) -> Vec<u32> {
    let marks = families::marks(&bench.cases.all, bench.families());
    let mut noted: HashSet<u32> = notes.all::<Seen>().flat_map(|noted| noted.record.marks).collect();
    let mut new: Vec<u32> =
        cases.iter().flat_map(|&case| &marks[case]).copied().filter(|&mark| noted.insert(mark)).collect();
    new.sort_unstable();
    new
}
