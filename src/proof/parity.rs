//! Whether another model is as good as the present one, to within a margin.

use statrs::distribution::{ContinuousCDF, Normal};

/// Two models are taken to differ on this share of the cases, until they have been run.
const DISAGREEMENT: f64 = 0.2;

/// The chance of a `gain` this high if the other model were worse by just `margin`. `spread` is how far chance moves
/// the gain on these cases, of which `units` bear on the metric.
pub fn p_value(gain: f64, spread: f64, units: usize, margin: f64) -> f64 {
    // A model that is worse by the margin would differ on more cases than these show, and so would stray further.
    let one_case = 1.0 / units.max(1) as f64;
    let spread = (spread * spread + (gain + margin).max(0.0) * one_case).sqrt();
    // Counts move in whole cases, which the normal curve does not know.
    if spread > 0.0 { Normal::standard().sf((gain + margin - one_case) / spread) } else { 1.0 }
}

/// How many distinct cases show the parity of an equal model nine times in ten.
pub fn cases_needed(margin: f64, level: f64) -> usize {
    let z = |chance: f64| Normal::standard().inverse_cdf(chance);
    ((z(1.0 - level) * (DISAGREEMENT + margin).sqrt() + z(0.9) * DISAGREEMENT.sqrt()) / margin).powi(2).ceil()
        as usize
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    /// In how many of 4,000 runs parity is granted, where only the present model is right on the share `lost` of the
    /// cases, and only the other on the share `won`.
    fn granted(cases: usize, lost: f64, won: f64, margin: f64) -> usize {
        let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(3);
        let mut draw = |tries: usize, chance: f64| {
            random.sample(rand_distr::Binomial::new(tries as u64, chance).unwrap())
        };
        let holds = |_: &u32| {
            let changed = draw(cases, lost + won);
            let gain = 2.0 * draw(changed as usize, won / (lost + won)) as f64 - changed as f64;
            p_value(gain / cases as f64, (changed as f64).sqrt() / cases as f64, cases, margin) <= 0.05
        };
        (0..4000).filter(holds).count()
    }

    #[test]
    fn a_model_that_is_worse_by_the_margin_is_seldom_granted_parity() {
        for cases in [20, 60, 200, 800] {
            for won in [0.0, 0.02, 0.1] {
                let granted = granted(cases, won + 0.05, won, 0.05);
                assert!(granted <= 200, "{cases} {won} {granted}");
            }
        }
    }

    #[test]
    fn an_equal_model_is_mostly_granted_parity_on_the_cases_that_are_called_enough() {
        for (margin, each_way) in [(0.05, 0.02), (0.05, 0.1), (0.05, 0.13), (0.02, 0.1)] {
            assert!(
                granted(cases_needed(margin, 0.05), each_way, each_way, margin) >= 3200,
                "{margin} {each_way}"
            );
        }
    }
}
