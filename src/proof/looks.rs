//! Every look at the judging cases is paid for. Otherwise enough rounds would adopt noise.

use std::collections::HashSet;

use crate::{
    history::{Decision, GateTest, Noted, Verdict},
    record::Digest,
};

const SKETCH_SIZE: usize = 8;

/// The level of the n-th look. Those of any number of looks add up to less than `alpha`.
pub fn level(alpha: f64, look: u32) -> f64 {
    alpha / (f64::from(look) * f64::from(look + 1))
}

/// The lowest keys of some cases. They still mostly match after rows are added.
pub fn sketch(keys: impl Iterator<Item = Digest>) -> Vec<u32> {
    let mut sketch: Vec<u32> = keys.map(|key| key.seed() as u32).collect();
    sketch.sort_unstable();
    sketch.dedup();
    sketch.truncate(SKETCH_SIZE);
    sketch
}

/// Which look this is since `base` was adopted. `is_judge` says whether a key of a sketch is that of one of the
/// cases that will judge now. `tests` and `decisions` come newest first.
pub fn number(
    base: Digest,
    is_judge: impl Fn(&u32) -> bool,
    tests: impl Iterator<Item = Noted<GateTest>>,
    mut decisions: impl Iterator<Item = Noted<Decision>>,
) -> u32 {
    let adopted = decisions.find(|decision| decision.record.verdict == Verdict::Adopted);
    let (mut bases, mut earlier) = (HashSet::from([base]), 0);
    for Noted { at, record: test, .. } in tests {
        // Naming the adopted version again is no new adoption.
        let predates =
            adopted.as_ref().is_some_and(|adopted| at < adopted.at && test.base != adopted.record.harness);
        // A winner that became a base was adopted, if only by a forge's button. Parity may be tested with no edit.
        if predates || (test.winner != test.base && bases.contains(&test.winner)) {
            break;
        }
        bases.insert(test.base);
        earlier += u32::from(!test.fitted && test.sketch.iter().any(&is_judge));
    }
    earlier + 1
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::proof::verdict::tests::test;

    #[test]
    fn the_levels_of_any_number_of_looks_stay_within_alpha() {
        assert_eq!(level(0.1, 1), 0.05);
        assert!((1..100_000).map(|look| level(0.1, look)).sum::<f64>() < 0.1);
    }

    #[test]
    fn each_look_at_these_cases_counts_until_a_winner_becomes_the_base() {
        let digest = |name: &str| Digest::of([name]);
        let look = |base, winner, key| Noted {
            commit: "1".repeat(40).try_into().unwrap(),
            at: jiff::Timestamp::UNIX_EPOCH,
            record: GateTest {
                base: digest(base),
                winner: digest(winner),
                sketch: vec![key],
                ..test(0.1, 0.5)
            },
        };
        let newest_first =
            [look("b", "c", 1), look("b", "c", 1), look("b", "d", 2), look("a", "b", 1), look("a", "e", 1)];
        let number =
            |base| number(digest(base), |&key| key == 1, newest_first.iter().cloned(), [].into_iter());
        assert_eq!([number("b"), number("c")], [3, 1]);
        let with_no_edit = [look("b", "b", 1), look("b", "c", 1)];
        assert_eq!(super::number(digest("b"), |_| true, with_no_edit.into_iter(), [].into_iter()), 3);
    }
}
