//! Running two versions afresh on the same cases, stage by stage, until the comparison is settled.

use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
};

use futures_util::{
    FutureExt,
    future::{self, LocalBoxFuture, try_join_all},
};

use super::{
    Power, parity,
    partition::{pays_for_folds, units},
    stages::{self, Aim, Stage},
};
use crate::{
    base::Result,
    harness::Harness,
    model::Account,
    probe::{Bench, Caller, Outcome, Probe, Strata},
    record::Digest,
    score::{Comparison, Pair},
};

/// Fewer pairs can show next to nothing.
const LEAST_PAIRS: usize = 20;

/// A version to test. A fold makes its own only when a stage needs it.
pub trait Contender {
    fn harness(&self) -> LocalBoxFuture<'_, Result<&Harness>>;
}

impl Contender for Harness {
    fn harness(&self) -> LocalBoxFuture<'_, Result<&Harness>> {
        future::ok(self).boxed_local()
    }
}

/// The cases that judge one version. A cross-validation has one arm for each fold.
#[derive(Clone, Copy)]
pub struct Arm<'a> {
    pub contender: &'a dyn Contender,
    pub cases: &'a [usize],
}

pub struct PairedTest<'a> {
    /// Runs the base.
    pub bench: &'a Bench,
    pub base: &'a Harness,
    /// Runs the arms. It is the same bench, unless two executors are compared.
    pub challenger: &'a Bench,
    pub arms: Vec<Arm<'a>>,
    pub aim: Aim,
    /// A noisy executor gets repeats.
    pub may_repeat: bool,
    /// The highest p-value that counts.
    pub level: f64,
    /// Its replies are cached from this trial number on, so a test that was stopped goes on where it was.
    pub trial: u32,
}

pub struct Tested {
    pub comparison: Comparison,
    /// Of the base and of the arms, each case over all its repeats.
    pub probes: [Probe; 2],
    pub broken_guards: Vec<String>,
    /// Where two executors are compared: the chance of this gain if the arms were worse by the margin.
    pub p_parity: Option<f64>,
    pub repeats: u32,
    pub units: usize,
    pub unused: usize,
    /// About how many cases would show the gain that it saw, if these did not.
    pub cases_needed: Option<usize>,
}

/// One run of some cases on both sides.
type Repeat = [Probe; 2];

impl PairedTest<'_> {
    pub async fn run(&self) -> Result<Tested> {
        let (bench, adopt) = (self.bench, &self.bench.project().config.adopt);
        let all: Vec<usize> = self.arms.iter().flat_map(|arm| arm.cases).copied().collect();
        let strata = Rc::new(Strata::new(bench, &all));
        if !pays_for_folds(bench) {
            // What is left for the test is known only once every fold has spent its part.
            try_join_all(self.arms.iter().map(|arm| arm.contender.harness())).await?;
        }
        let (families, most_runs) = self.affordable(self.families(&self.arms, &strata));
        let cases_of = |stage: &Stage| -> Vec<usize> {
            families.iter().zip(stage.units).flat_map(|(all, taken)| all[..taken].concat()).collect()
        };
        let mut repeats = Vec::<Repeat>::new();
        let sizes = families.each_ref().map(Vec::len);
        let mut stages = match self.arms.len() {
            1 => stages::by_cases(sizes, self.aim),
            folds => {
                let first = self.families(&self.arms[..stages::first_folds(folds)], &strata);
                stages::by_folds(
                    [0, 1].map(|stratum| first[stratum].len().min(sizes[stratum])),
                    sizes,
                    self.aim,
                )
            }
        };
        if let [only] = stages[..] {
            let cases = cases_of(&only);
            let noise = self.noise(&cases, most_runs, &mut repeats).await?;
            stages = stages::by_repeats(only.units, noise);
            stages.iter_mut().for_each(|stage| {
                stage.repeats = stage.repeats.min((most_runs / cases.len().max(1)).max(1) as u32)
            });
        }
        let mut stages = stages.into_iter().peekable();
        loop {
            let stage = stages.next().expect("the last stage settles it");
            let cases = cases_of(&stage);
            for repeat in 0..stage.repeats {
                self.extend(&mut repeats, repeat as usize, &cases).await?;
            }
            let repeats = &mut repeats[..stage.repeats as usize];
            repeats.iter_mut().flatten().for_each(|probe| probe.stands_for = Some(strata.clone()));
            let pairs = self.pairs(repeats);
            let comparison = Comparison {
                records: pairs.len() / repeats.len(),
                ..bench.scorer.compare_at_stage(&pairs, stage.share)
            };
            if stages.peek().is_some()
                && !stages::is_settled(self.aim, &stage, &comparison, self.level, adopt.min_gain)
            {
                continue;
            }
            let growth =
                (comparison.p > self.level).then(|| bench.scorer.growth_needed(&pairs, self.level)).flatten();
            let p_parity = || {
                let (gain, spread) =
                    (bench.scorer.credited_gain(&pairs)?, bench.scorer.chance_spread(&pairs));
                Some(parity::p_value(gain, spread, Power::telling(bench, &cases), adopt.margin))
            };
            return Ok(Tested {
                p_parity: (!std::ptr::eq(bench, self.challenger)).then(p_parity).flatten(),
                broken_guards: bench.scorer.broken_guards(&pairs, adopt.guard_level()),
                cases_needed: growth
                    .map(|growth| ((growth * cases.len() as f64).ceil() as usize).max(all.len() + 1)),
                probes: [0, 1].map(|side| mean(repeats, side)),
                repeats: stage.repeats * bench.repeats(),
                units: units(bench, &cases),
                unused: all.len() - cases.len(),
                comparison,
            });
        }
    }

    /// The families of the bulk and of the rare classes, arm by arm, and in a random order within each.
    fn families(&self, arms: &[Arm], strata: &Strata) -> [Vec<Vec<usize>>; 2] {
        let mut families = BTreeMap::<(usize, Digest), Vec<usize>>::new();
        for (place, arm) in arms.iter().enumerate() {
            for &case in arm.cases {
                let family = self.bench.families()[case].with(self.trial.to_le_bytes());
                families.entry((place, family)).or_default().push(case);
            }
        }
        let (rare, bulk) =
            families.into_values().partition(|cases| cases.iter().any(|&case| strata.is_rare(case)));
        [bulk, rare]
    }

    /// As many families as the budget pays for, taken from both strata in turn, and how many pairs that is at most.
    fn affordable(&self, mut families: [Vec<Vec<usize>>; 2]) -> ([Vec<Vec<usize>>; 2], usize) {
        let Some(calls) = self.bench.services.models.meter.affordable(Account::Executor) else {
            return (families, usize::MAX);
        };
        let (caller, all) = (self.caller(0), families.concat().concat());
        let per_case = self.bench.repeats() as usize;
        let paid = all.len().saturating_sub(caller.uncached(self.base, &all) / per_case);
        let pairs = calls as usize / 2 / per_case + paid;
        let mut cases = all.len();
        // A budget that pays for next to nothing stops the run instead, so that it can be raised.
        while cases > pairs && pairs >= all.len().min(LEAST_PAIRS) {
            let larger = usize::from(families[1].len() > families[0].len());
            cases -= families[larger].pop().map_or(cases, |family| family.len());
        }
        (families, pairs)
    }

    /// Runs every case once, and those that changed again if that could show a need for repeats.
    async fn noise(&self, cases: &[usize], most_runs: usize, repeats: &mut Vec<Repeat>) -> Result<f64> {
        self.extend(repeats, 0, cases).await?;
        let difference = |[base, new]: &Repeat, case: usize| {
            Some(new.outcomes.get(&case)?.score - base.outcomes.get(&case)?.score)
        };
        let first: BTreeMap<usize, f64> = (cases.iter())
            .filter_map(|&case| {
                Some((case, difference(&repeats[0], case).filter(|&difference| difference != 0.0)?))
            })
            .collect();
        let at_most = stages::noise(first.values().map(|&first| [first, 0.0]), cases.len());
        let is_chosen =
            self.bench.project().config.score.repeats.is_some() || self.bench.scorer.objective().is_cost();
        if is_chosen
            || !self.may_repeat
            || stages::repeats(cases.len(), at_most) == 1
            || most_runs < 2 * cases.len()
        {
            return Ok(0.0);
        }
        self.extend(repeats, 1, &Vec::from_iter(first.keys().copied())).await?;
        let both = first.iter().filter_map(|(&case, &first)| Some([first, difference(&repeats[1], case)?]));
        Ok(stages::noise(both, cases.len()))
    }

    /// Runs those of `cases` that this repeat lacks.
    async fn extend(&self, repeats: &mut Vec<Repeat>, repeat: usize, cases: &[usize]) -> Result<()> {
        repeats.resize_with(repeats.len().max(repeat + 1), Default::default);
        let has = |case: &usize| repeats[repeat][1].outcomes.contains_key(case);
        let wanted: BTreeSet<usize> = cases.iter().copied().filter(|case| !has(case)).collect();
        // Folds that reached the same version are run as one.
        let mut arms = BTreeMap::<Digest, (&Harness, Vec<usize>)>::new();
        let needed = self.arms.iter().filter(|arm| arm.cases.iter().any(|case| wanted.contains(case)));
        let made = try_join_all(needed.clone().map(|arm| arm.contender.harness())).await?;
        for (Arm { cases, .. }, harness) in needed.zip(made) {
            let own = &mut arms.entry(harness.digest).or_insert((harness, Vec::new())).1;
            own.extend(cases.iter().filter(|case| wanted.contains(case)));
        }
        let name = if repeat == 0 { "gate".into() } else { format!("gate, repeat {}", repeat + 1) };
        let caller = self.caller(repeat as u32);
        let runs = arms
            .values()
            .map(|(harness, cases)| caller.probe_pairs(&name, self.base, (self.challenger, harness), cases));
        for sides in try_join_all(runs).await? {
            repeats[repeat].iter_mut().zip(sides).for_each(|(probe, run)| probe.add(run));
        }
        Ok(())
    }

    fn caller(&self, repeat: u32) -> Caller<'_> {
        let first = self.trial + repeat * self.bench.repeats();
        Caller { bench: self.bench, trials: first..first + self.bench.repeats() }
    }

    fn pairs<'p>(&self, repeats: &'p [Repeat]) -> Vec<Pair<'p>> {
        let pairs = repeats.iter().flat_map(|[base, new]| new.pairs(base, self.bench.families()));
        pairs.map(|pair| Pair { weight: pair.weight / repeats.len() as f64, ..pair }).collect()
    }
}

fn mean(repeats: &[Repeat], side: usize) -> Probe {
    let mut mean = repeats[0][side].clone();
    for (case, outcome) in mean.outcomes.iter_mut().filter(|_| repeats.len() > 1) {
        let runs: Vec<&Outcome> =
            repeats.iter().filter_map(|repeat| Some(&**repeat[side].outcomes.get(case)?)).collect();
        Outcome::mean(&runs).into_iter().for_each(|all| *outcome = Rc::new(all));
    }
    mean
}
