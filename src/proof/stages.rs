//! When a paired test looks at its figures, and when it stops.
//!
//! Each stage has a share of the test's level, fixed before any figure is seen, and the shares add up to 1. So the
//! test is as strict wherever it stops.

use crate::score::Comparison;

/// A stratum's first stage has a fifth of its families, within these bounds.
const FIRST_STAGE: (usize, usize) = (80, 1000);
/// Repeats are added until chance moves the gain by about this much.
const NOISE_LEFT: f64 = 0.035;
const MOST_REPEATS: u32 = 8;

/// What a test is meant to find out.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Aim {
    /// Whether there is a gain. It stops once one is shown, or is out of reach.
    Gain,
    /// Whether there is a gain, at no cost to anything else. Only a hopeless test stops early.
    GainOnAll,
    /// Whether there is a loss. Every case is run.
    Loss,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stage {
    /// How many families of the bulk, and of the rare classes.
    pub units: [usize; 2],
    pub repeats: u32,
    pub share: f64,
}

/// A fifth of the families, then half, then all. A stage that would save little is left out.
pub fn by_cases(units: [usize; 2], aim: Aim) -> Vec<Stage> {
    let first = units.map(|all| (all / 5).clamp(FIRST_STAGE.0, FIRST_STAGE.1).min(all));
    let second = [0, 1].map(|stratum| (first[stratum] * 5 / 2).min(units[stratum]));
    staged([(first, 0.4), (second, 0.2)], units, aim)
}

/// The families of the `first` folds, then all. A set that is cross-validated has little power to spare, so only a
/// large gain saves the other folds' searches.
pub fn by_folds(first: [usize; 2], units: [usize; 2], aim: Aim) -> Vec<Stage> {
    let first = first.map(|units| units.min(FIRST_STAGE.1));
    staged((total(first) >= FIRST_STAGE.0).then_some((first, 0.1)), units, aim)
}

/// How many of `folds` make up the first stage.
pub fn first_folds(folds: usize) -> usize {
    (2 * folds / 5).max(1)
}

fn total(units: [usize; 2]) -> usize {
    units[0] + units[1]
}

fn staged(early: impl IntoIterator<Item = ([usize; 2], f64)>, units: [usize; 2], aim: Aim) -> Vec<Stage> {
    let early =
        early.into_iter().filter(|(taken, _)| aim != Aim::Loss && total(*taken) * 3 <= total(units) * 2);
    // A stage that can only give up needs next to none of the level.
    let share = |share: f64| if aim == Aim::Gain { share } else { share / 20.0 };
    with_last(early.map(|(units, own)| Stage { units, repeats: 1, share: share(own) }).collect(), units, 1)
}

/// For a small set. `noise` is the variance that chance gives one case's difference in score.
pub fn by_repeats(units: [usize; 2], noise: f64) -> Vec<Stage> {
    let repeats = repeats(total(units), noise);
    let early = (repeats >= 4).then_some(Stage { units, repeats: repeats / 2, share: 0.4 });
    with_last(Vec::from_iter(early), units, repeats)
}

pub fn repeats(units: usize, noise: f64) -> u32 {
    ((noise / units as f64 / NOISE_LEFT.powi(2)).round() as u32).clamp(1, MOST_REPEATS)
}

fn with_last(mut stages: Vec<Stage>, units: [usize; 2], repeats: u32) -> Vec<Stage> {
    let share = 1.0 - stages.iter().map(|stage| stage.share).sum::<f64>();
    stages.push(Stage { units, repeats, share });
    stages
}

/// The variance that chance gives a case's difference, from the differences of two runs of each. Where the first is
/// 0 the second does not matter, so only the cases that changed need one. Exchanging the two versions on any case
/// leaves it as it is, so choosing the repeats by it costs the test nothing.
pub fn noise(differences: impl Iterator<Item = [f64; 2]>, cases: usize) -> f64 {
    let changed: Vec<[f64; 2]> = differences.filter(|[first, _]| *first != 0.0).collect();
    let variance: f64 = changed.iter().map(|[first, second]| first * (first - second)).sum();
    // A few cases give a rough estimate, and too few repeats would waste the whole run.
    let is_noisy = changed.iter().filter(|[first, second]| first != second).count() * 5 > changed.len();
    let least =
        if is_noisy { changed.iter().map(|[first, _]| first * first).sum::<f64>() * 0.75 } else { 0.0 };
    variance.max(least) / cases as f64
}

/// Whether the stages after this one can be saved. `so_far` is already scaled to the stage's share.
pub fn is_settled(aim: Aim, stage: &Stage, so_far: &Comparison, level: f64, min_gain: f64) -> bool {
    let is_shown = so_far.p <= level && so_far.gain.is_some_and(|gain| gain >= min_gain);
    let is_hopeless = so_far.gain.is_none_or(|gain| gain <= 0.0) && stage.repeats == 1;
    match aim {
        Aim::Gain => is_shown || is_hopeless,
        Aim::GainOnAll => is_hopeless,
        Aim::Loss => so_far.p_loss <= level,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn aims() -> impl Strategy<Value = Aim> {
        prop::sample::select(&[Aim::Gain, Aim::GainOnAll, Aim::Loss][..])
    }

    proptest! {
        #![proptest_config(crate::base::seeded())]

        #[test]
        fn the_stages_grow_to_all_cases_and_share_one_level(
            bulk in 1..50_000usize, rare in 0..2_000usize, few in 1..100usize, aim in aims(), noise in -0.1..1.0f64,
        ) {
            let (units, first) = ([bulk, rare], [bulk * 2 / 5, rare * 2 / 5]);
            let all = [(by_cases(units, aim), units), (by_folds(first, units, aim), units), (by_repeats([few, 0], noise), [few, 0])];
            for (stages, units) in all {
                prop_assert!((stages.iter().map(|stage| stage.share).sum::<f64>() - 1.0).abs() < 1e-12);
                prop_assert!(stages.iter().all(|stage| stage.share > 0.0));
                let runs = |stage: &Stage| (stage.units[0] + stage.units[1]) * stage.repeats as usize;
                prop_assert!(stages.windows(2).all(|pair| runs(&pair[0]) < runs(&pair[1])));
                prop_assert_eq!(stages[stages.len() - 1].units, units);
            }
        }

        #[test]
        fn noise_is_blind_to_which_version_is_which(runs in prop::collection::vec((-1..=1i8, -1..=1i8, any::<bool>()), 1..50)) {
            let seen = |exchange: bool| {
                let run = |&(first, second, exchanged): &(i8, i8, bool)| {
                    [first, second].map(|difference| f64::from(if exchange && exchanged { -difference } else { difference }))
                };
                noise(runs.iter().map(run), runs.len())
            };
            prop_assert_eq!(seen(false), seen(true));
        }
    }

    #[test]
    fn a_steady_executor_gets_no_repeats_and_a_noisy_one_more_on_fewer_cases() {
        assert_eq!(noise([[1.0, 1.0], [-1.0, -1.0]].into_iter(), 20), 0.0);
        assert_eq!([repeats(20, 0.0), repeats(20, 0.2), repeats(80, 0.2), repeats(400, 0.2)], [1, 8, 2, 1]);
    }
}
