//! From a test's figures to a verdict. Nothing here has an effect.

use serde::Serialize;

use super::must_pass;
use crate::{
    config::Config,
    history::{GateTest, Parity, Verdict},
};

/// `gate` says "passed" only if it can rule out a loss of this size.
pub const LARGE_LOSS: f64 = 0.1;

#[derive(Clone, Copy, Debug)]
pub struct Policy {
    pub min_gain: f64,
    pub alpha: f64,
    /// The user holds nothing out, and is content with fitted figures.
    pub takes_fitted: bool,
}

impl Policy {
    pub fn of(config: &Config) -> Self {
        Self {
            min_gain: config.adopt.min_gain,
            alpha: config.adopt.alpha,
            takes_fitted: config.data.holdout == 0.0,
        }
    }

    /// Why a test does not prove a gain, if it does not.
    pub fn objection(&self, test: &GateTest) -> Option<(Verdict, String)> {
        if let Some(harm) = harm(test) {
            return Some((Verdict::Kept, harm));
        }
        if let Some(Parity { holds, margin, with, .. }) = test.parity.as_ref().filter(|_| !test.fitted) {
            let short = format!("short of {with} by more than the margin ({margin})");
            return (!holds).then(|| match test.comparison.gain < Some(-margin) {
                true => (Verdict::Kept, format!("it falls {short}")),
                false => (Verdict::Inconclusive, format!("it could still fall {short}")),
            });
        }
        let (verdict, reason) = match test.comparison.gain.filter(|&gain| gain > 0.0) {
            None => (Verdict::Kept, "it shows no gain".into()),
            Some(gain) if gain + 1e-9 < self.min_gain => {
                (Verdict::Kept, format!("its gain is below min_gain ({})", self.min_gain))
            }
            Some(_) if test.fitted && self.takes_fitted => return None,
            Some(_) if test.fitted => {
                (Verdict::Inconclusive, "no case is left that its editors have not seen".into())
            }
            Some(_) if test.comparison.p > test.alpha => {
                (Verdict::Inconclusive, "its gain could be chance".into())
            }
            Some(_) => return None,
        };
        Some((verdict, reason))
    }

    /// Whether it shows a loss that not even a person's word overrules.
    pub fn is_loss(&self, test: &GateTest) -> bool {
        test.comparison.p_loss <= self.alpha || test.course.must_pass_failed > 0
    }

    /// What `gate` says of a person's change. `telling` is how many of its units bear on the metric.
    pub fn ruling(&self, test: &GateTest, telling: usize) -> Ruling {
        if self.is_loss(test) || harm(test).is_some() {
            Ruling::Regression
        } else if worst_case(test, telling) < -LARGE_LOSS {
            Ruling::Inconclusive
        } else {
            Ruling::Passed
        }
    }
}

fn harm(test: &GateTest) -> Option<String> {
    let guards = (!test.broken_guards.is_empty())
        .then(|| format!("it breaks a guard: {}", test.broken_guards.join("; ")));
    must_pass::objection(test.course.must_pass_failed).or(guards)
}

/// The low end of the gain. Resampling cannot draw a kind of case that it has not met, and one in 20 samples of this
/// size misses a kind that is as common as `unmet`.
pub fn worst_case(test: &GateTest, telling: usize) -> f64 {
    let unmet = 1.0 - 0.05f64.powf(1.0 / telling as f64);
    let comparison = &test.comparison;
    comparison.gain.map_or(-1.0, |gain| (gain - unmet).min(comparison.low.unwrap_or(gain)))
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Ruling {
    Unchanged,
    /// The change adds the config, so its base has no rules or data to hold it to.
    Unconfigured,
    /// It keeps the rules, and no model was to be called.
    Unmeasured,
    Passed,
    /// It shows no loss, but the cases are too few or too noisy to rule out a large one.
    Inconclusive,
    Violation,
    Regression,
}

/// The verdict on a tested winner. `named`: a person chose it, so it needs no proof. `obstacle`: why it would have to
/// wait for a person.
pub fn decide(policy: &Policy, test: &GateTest, named: bool, obstacle: Option<String>) -> (Verdict, String) {
    match (policy.objection(test), obstacle) {
        (Some(objection), _) if !named || policy.is_loss(test) => objection,
        (_, Some(obstacle)) => (Verdict::Review, obstacle),
        (Some(_), None) => (Verdict::Adopted, "you named it; its gain is unproven".into()),
        (None, None) if test.parity.is_some() => {
            (Verdict::Adopted, format!("parity holds, so the harness is now for {}", test.conditions.model))
        }
        (None, None) => (Verdict::Adopted, "it passed the gate".into()),
    }
}

#[cfg(test)]
pub mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::{
        history::{Conditions, Course},
        record::Digest,
        score::{Comparison, Metric},
    };

    const POLICY: Policy = Policy { min_gain: 0.01, alpha: 0.1, takes_fitted: false };

    pub fn test(gain: f64, p: f64) -> GateTest {
        let none = Digest::default();
        GateTest {
            label: "dom1".into(),
            run: None,
            base: none,
            winner: none,
            look: 1,
            alpha: 0.05,
            fitted: false,
            folds: None,
            comparison: Comparison {
                gain: Some(gain),
                low: Some(gain),
                p,
                p_loss: 1.0 - p,
                ..Comparison::default()
            },
            fixed: 0,
            broken: 0,
            broken_guards: Vec::new(),
            records_needed: None,
            sketch: Vec::new(),
            parity: None,
            course: Course::default(),
            conditions: Conditions {
                data: none,
                model: String::new(),
                setup: none,
                metric: Metric::F1,
                preference: false,
            },
        }
    }

    prop_compose! {
        fn any_test()(gain in -0.1..0.2f64, p in 0.0..1.0f64, flags in any::<[bool; 3]>(), steep in any::<bool>()) -> GateTest {
            let mut test = test(gain, if steep { p.powi(6) } else { p });
            test.fitted = flags[0];
            test.broken_guards.extend(flags[1].then(|| "recall fell".to_owned()));
            test.course.must_pass_failed = usize::from(flags[2]);
            test
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, ..crate::base::seeded() })]

        #[test]
        fn a_run_adopts_exactly_the_proven_and_harmless(test in any_test()) {
            let deserves = test.comparison.gain >= Some(0.01) && test.comparison.p <= 0.05 && !test.fitted
                && test.broken_guards.is_empty() && test.course.must_pass_failed == 0;
            prop_assert_eq!(decide(&POLICY, &test, false, None).0 == Verdict::Adopted, deserves);
        }

        #[test]
        fn an_obstacle_only_ever_turns_an_adoption_into_a_review(test in any_test(), named in any::<bool>()) {
            let expected = match decide(&POLICY, &test, named, None).0 {
                Verdict::Adopted => Verdict::Review,
                other => other,
            };
            prop_assert_eq!(decide(&POLICY, &test, named, Some("wait".into())).0, expected);
        }

        #[test]
        fn nobody_adopts_or_passes_what_fails_a_must_pass_case(mut test in any_test()) {
            test.course.must_pass_failed = 1;
            prop_assert_eq!(decide(&POLICY, &test, true, None).0, Verdict::Kept);
            prop_assert_eq!(POLICY.ruling(&test, 1000), Ruling::Regression);
        }
    }

    #[test]
    fn no_change_on_a_few_cases_does_not_pass() {
        let ruling = |cases| POLICY.ruling(&test(0.0, 0.5), cases);
        assert_eq!([ruling(20), ruling(30)], [Ruling::Inconclusive, Ruling::Passed]);
    }
}
