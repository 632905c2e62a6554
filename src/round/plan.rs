//! The choices of a search: which run to continue, which version is best, and whether to take another step.
//! Nothing here has an effect.

use crate::history::{Executors, Mode, RunStart, RunState, Stop};

/// About as near as labels come to the truth.
const NEARLY_PERFECT: f64 = 0.95;

/// What the command line asks of a run. An open run is continued unless these say otherwise.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub k: Option<u32>,
    pub mode: Option<Mode>,
    /// The version that the editors start from.
    pub from: Option<String>,
    /// An analysis for the editors, as Markdown.
    pub analysis: Option<String>,
    /// Probe every version on every training case.
    pub full: bool,
    pub driver: Driver,
    pub executors: Executors,
}

/// Who takes the steps of a run that this command starts.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Driver {
    /// `run`, until a step gains nothing.
    Run,
    /// The step commands, for one round.
    #[default]
    Commands,
    /// A person, as editor. They cannot forget a fold, so their round is never cross-validated.
    Person,
}

impl Options {
    pub fn plan(&self) -> Plan {
        let is_plain = self.k.is_none() && self.mode.is_none() && self.driver == Driver::Run;
        let mode = if is_plain { Mode::Stepwise } else { self.mode.unwrap_or_default() };
        Plan { k: self.k.unwrap_or(1), mode }
    }

    /// Whether they continue `run`. `from` is their label, and `harness_moved` says that the branch's harness is no
    /// longer the run's base.
    pub fn continue_run(
        &self,
        run: &RunState,
        from: Option<&str>,
        branch: Option<&str>,
        harness_moved: bool,
    ) -> bool {
        let start = &run.start;
        let wanted = self.k.is_none_or(|k| k == start.k && start.mode != Mode::Stepwise)
            && self.mode.is_none_or(|mode| mode == start.mode)
            && from.is_none_or(|from| start.from.as_ref().is_some_and(|(own, _)| own == from))
            && (self.executors.executor.is_none() || self.executors == start.executors)
            && (self.driver != Driver::Person || start.folds.is_none());
        // With no candidate yet there is nothing to carry over to a harness that has changed since.
        let has_work = start.from.is_some() || run.made().next().is_some() || run.proposals.len() > 1;
        wanted && run.decision.is_none() && start.branch.as_deref() == branch && (!harness_moved || has_work)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Plan {
    pub k: u32,
    pub mode: Mode,
}

impl Plan {
    pub fn of(start: &RunStart) -> Self {
        Self { k: start.k, mode: start.mode }
    }

    /// How many candidates each editor makes in a step.
    pub fn width(self) -> u32 {
        if self.mode == Mode::Parallel { self.k } else { 1 }
    }

    pub fn most_steps(self) -> u32 {
        self.mode.most_steps(self.k)
    }

    /// Why the search ends after `taken` steps, if it does. `gain` is that of the last step's best version.
    pub fn stop(self, taken: u32, gain: Option<f64>, min_gain: f64, can_pay: bool) -> Option<Stop> {
        let is_stepwise = self.mode == Mode::Stepwise;
        match gain {
            _ if taken >= self.most_steps() && !is_stepwise => Some(Stop::AsAsked),
            None => Some(Stop::NoGain),
            Some(gain) if is_stepwise && gain < min_gain => Some(Stop::SmallGain),
            Some(_) if taken >= self.most_steps() => Some(Stop::MostSteps),
            Some(_) => (!can_pay).then_some(Stop::Budget),
        }
    }
}

/// Whether a round that was given `given` failures has left only those that its editors chose to leave. They are mostly
/// slips in the labels, which another round on the same cases would learn by heart.
pub fn leaves_only_slips(given: usize, left: usize, figure: Option<f64>) -> bool {
    left > 0 && 2 * left <= given && figure.is_some_and(|figure| figure >= NEARLY_PERFECT)
}

/// How a candidate compares with the version that its step started from.
#[derive(Clone, Debug, Default)]
pub struct Standing {
    pub gain: Option<f64>,
    /// Why it cannot win, whatever it gains.
    pub veto: Option<String>,
    /// The cases that it fixed, less those that it broke.
    pub net: i64,
    pub bytes: usize,
}

impl Standing {
    /// Its gain, if it has one and is in the running.
    pub fn lead(&self) -> Option<f64> {
        // Weights leave noise in the last digits.
        self.gain.filter(|&gain| gain > 1e-9 && self.veto.is_none())
    }
}

/// The place of the best candidate, unless none beats its parent. One that is within half of `min_gain` of the highest
/// gain, and at most one case behind it, ties with it. The shortest of those wins, so no text rides along for nothing.
pub fn best(standings: &[&Standing], min_gain: f64) -> Option<usize> {
    let leaders = || standings.iter().enumerate().filter_map(|(place, one)| Some((place, one.lead()?, *one)));
    let (_, most, top) = leaders().max_by(|a, b| a.1.total_cmp(&b.1).then(a.2.net.cmp(&b.2.net)))?;
    let ties =
        leaders().filter(|(_, gain, one)| most - gain <= min_gain / 2.0 + 1e-9 && one.net + 1 >= top.net);
    ties.min_by_key(|(_, _, one)| one.bytes).map(|(place, ..)| place)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    prop_compose! {
        fn standing()(gain in -5..10i8, vetoed in prop::bool::weighted(0.2), net in -3..9i64, bytes in 0..1000usize) -> Standing {
            Standing { gain: Some(f64::from(gain) / 300.0), veto: vetoed.then(String::new), net, bytes }
        }
    }

    proptest! {
        #![proptest_config(crate::base::seeded())]

        #[test]
        fn the_best_gains_is_not_vetoed_and_is_beaten_by_none(all in prop::collection::vec(standing(), 0..7)) {
            let running = || all.iter().filter(|one| one.veto.is_none() && one.gain > Some(0.0));
            let best = best(&Vec::from_iter(&all), 0.01).map(|place| &all[place]);
            prop_assert_eq!(best.is_some(), running().next().is_some());
            for (best, other) in best.iter().flat_map(|best| running().map(move |other| (best, other))) {
                prop_assert!(best.veto.is_none() && best.gain.unwrap() + 0.0051 > other.gain.unwrap());
                prop_assert!(other.gain < best.gain || other.net < best.net || other.bytes >= best.bytes);
            }
        }

        #[test]
        fn every_search_ends_within_its_steps_and_at_the_first_that_gains_nothing(
            mode in prop::sample::select(&[Mode::Parallel, Mode::Sequential, Mode::Stepwise][..]),
            k in 1..9u32,
            gains in prop::collection::vec(prop::option::weighted(0.9, 0.0..0.2f64), 9),
        ) {
            let plan = Plan { k, mode };
            let taken = (1..).zip(&gains).position(|(taken, gain)| plan.stop(taken, *gain, 0.01, true).is_some()).unwrap();
            prop_assert!(taken < plan.most_steps() as usize && gains[..taken].iter().all(Option::is_some));
        }
    }

    #[test]
    fn a_search_says_why_it_stops() {
        let plain = Options { driver: Driver::Run, ..Options::default() };
        let stop = |taken, gain, can_pay| plain.plan().stop(taken, gain, 0.01, can_pay);
        assert_eq!(stop(1, Some(0.02), true), None);
        assert_eq!(stop(1, Some(0.02), false), Some(Stop::Budget));
        assert_eq!(stop(2, Some(0.005), true), Some(Stop::SmallGain));
        assert_eq!(stop(2, None, true), Some(Stop::NoGain));
        assert_eq!(stop(Mode::Stepwise.most_steps(1), Some(0.02), true), Some(Stop::MostSteps));
        let single = Options { k: Some(1), ..plain };
        assert_eq!(single.plan().stop(1, Some(0.02), 0.01, true), Some(Stop::AsAsked));
    }
}
