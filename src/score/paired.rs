//! Two versions on the same records: a permutation test and a bootstrap interval.
//!
//! Records that add the same to the metric's ratios are one kind with a count, so the work grows with the
//! number of kinds, not of records.

use std::collections::{BTreeMap, HashMap};

use rand::{Rng, RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde::{Deserialize, Serialize};

use super::{
    Metric, Scheme, Tally,
    figures::{self, Ratio},
    tally::{Class, Count},
};
use crate::{
    cases::{Case, Cases},
    record::{Digest, Split},
};

/// Up to this many distinct ways to swap, all are tried.
const EXACT_UP_TO: f64 = 20_000.0;
/// Kinds times draws: with very many kinds there are fewer draws.
const WORK: usize = 20_000_000;
const MIN_DRAWS: usize = 999;
const MAX_SWAP_DRAWS: usize = 9_999;
const MAX_RESAMPLES: usize = 1_999;
/// Gains closer than this are ties.
const TIE: f64 = 1e-11;

#[derive(Clone, Copy)]
pub struct Pair<'a> {
    pub base: &'a Tally,
    pub new: &'a Tally,
    pub weight: f64,
    /// The pairs of one unit, such as duplicates, are swapped and resampled together.
    pub unit: Digest,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Comparison {
    pub base: Option<f64>,
    pub new: Option<f64>,
    pub gain: Option<f64>,
    /// The gain's 90% interval.
    pub low: Option<f64>,
    pub high: Option<f64>,
    /// The chance of a gain this large if the two versions were alike.
    pub p: f64,
    /// The same for a loss.
    pub p_loss: f64,
    /// The records that count differently in the metric.
    pub changed: usize,
    pub records: usize,
}

/// What each of `count` units adds to the ratios of the base and of the new version.
struct Kind {
    parts: Vec<(usize, [Ratio; 2])>,
    count: usize,
}

struct Sample {
    metric: Metric,
    ratios: usize,
    kinds: Vec<Kind>,
    changed_records: usize,
}

type Sums = [Vec<Ratio>; 2];

impl Kind {
    fn is_changed(&self) -> bool {
        self.parts.iter().any(|(_, [base, new])| base != new)
    }

    /// Adds `straight` of these units as they are, and `swapped` of them with their sides exchanged.
    fn add_to(&self, [base_sums, new_sums]: &mut Sums, straight: f64, swapped: f64) {
        for &(at, [base, new]) in &self.parts {
            base_sums[at].above += straight * base.above + swapped * new.above;
            base_sums[at].below += straight * base.below + swapped * new.below;
            new_sums[at].above += straight * new.above + swapped * base.above;
            new_sums[at].below += straight * new.below + swapped * base.below;
        }
    }
}

impl Sample {
    fn new(scheme: &Scheme, pairs: &[Pair]) -> Self {
        let metric = scheme.objective();
        let mut pairs: Vec<&Pair> = pairs.iter().collect();
        pairs.sort_by_key(|pair| pair.unit);
        // Sorted, so that the draws do not depend on the order of the records.
        let mut kinds = BTreeMap::<Vec<(Class, [u64; 4])>, Kind>::new();
        let mut changed_records = 0;
        for unit in pairs.chunk_by(|a, b| a.unit == b.unit) {
            let mut parts = BTreeMap::<Class, [Ratio; 2]>::new();
            for pair in unit {
                let sides =
                    [pair.base, pair.new].map(|tally| figures::ratios(metric, &scheme.positive, tally));
                changed_records += usize::from(sides[0] != sides[1]);
                for (side, ratios) in sides.into_iter().enumerate() {
                    for (class, ratio) in ratios {
                        let part = &mut parts.entry(class).or_default()[side];
                        part.above += ratio.above * pair.weight;
                        part.below += ratio.below * pair.weight;
                    }
                }
            }
            let bits =
                |[base, new]: &[Ratio; 2]| [base.above, base.below, new.above, new.below].map(f64::to_bits);
            let key = parts.iter().map(|(class, part)| (*class, bits(part))).collect();
            let parts = || parts.into_iter().map(|(class, part)| (usize::from(class), part)).collect();
            kinds.entry(key).or_insert_with(|| Kind { parts: parts(), count: 0 }).count += 1;
        }
        let ratios = if metric == Metric::MacroF1 { scheme.classes.len() } else { 1 };
        Self { metric, ratios, kinds: kinds.into_values().collect(), changed_records }
    }

    fn sums(&self, mut count: impl FnMut(&Kind) -> f64) -> Sums {
        let mut sums = [(); 2].map(|()| vec![Ratio::default(); self.ratios]);
        self.kinds.iter().for_each(|kind| kind.add_to(&mut sums, count(kind), 0.0));
        sums
    }

    fn gain(&self, [base, new]: &Sums) -> Option<f64> {
        figures::gain(self.metric, figures::mean(base), figures::mean(new))
    }

    /// The gains that swapping sides at random gives, each with its weight.
    fn swapped_gains(&self, observed: &Sums) -> Vec<(f64, f64)> {
        let changed: Vec<&Kind> = self.kinds.iter().filter(|kind| kind.is_changed()).collect();
        let mut sums = observed.clone();
        let mut gain = |swaps: &mut dyn FnMut(&Kind) -> usize| {
            sums.clone_from(observed);
            for kind in &changed {
                let swapped = swaps(kind) as f64;
                kind.add_to(&mut sums, -swapped, swapped);
            }
            // A swap that leaves one side without a figure gives that side none of the credit.
            let [base, new] = sums.each_ref().map(|side| figures::mean(side).or(Some(0.0)));
            figures::gain(self.metric, base, new).unwrap_or(f64::NEG_INFINITY)
        };
        let ways: f64 = changed.iter().map(|kind| (kind.count + 1) as f64).product();
        if ways <= EXACT_UP_TO {
            let chances: HashMap<usize, Vec<f64>> =
                changed.iter().map(|kind| (kind.count, coin_chances(kind.count))).collect();
            let outcome = |mut way: usize| {
                let mut chance = 1.0;
                let gain = gain(&mut |kind| {
                    let swapped = way % (kind.count + 1);
                    way /= kind.count + 1;
                    chance *= chances[&kind.count][swapped];
                    swapped
                });
                (gain, chance)
            };
            return (0..ways as usize).map(outcome).collect();
        }
        let mut random = ChaCha8Rng::seed_from_u64(0);
        // The arrangement that was observed is one of the draws, so that p is never 0.
        let mut gains = vec![(gain(&mut |_| 0), 1.0)];
        let draws = (WORK / changed.len()).clamp(MIN_DRAWS, MAX_SWAP_DRAWS);
        gains.extend((0..draws).map(|_| (gain(&mut |kind| heads(&mut random, kind.count)), 1.0)));
        gains
    }

    /// A Poisson bootstrap: each unit is taken a Poisson(1) number of times, so a kind needs one draw.
    fn interval(&self) -> Option<(f64, f64)> {
        let mut random = ChaCha8Rng::seed_from_u64(1);
        let draws = (WORK / self.kinds.len().max(1)).clamp(MIN_DRAWS, MAX_RESAMPLES);
        let mut gains: Vec<f64> = (0..draws)
            .filter_map(|_| self.gain(&self.sums(|kind| poisson(&mut random, kind.count))))
            .collect();
        gains.sort_by(f64::total_cmp);
        let tail = gains.len() / 20;
        Some((*gains.get(tail)?, gains[gains.len() - 1 - tail]))
    }
}

/// The chance of each number of heads in `tosses`.
fn coin_chances(tosses: usize) -> Vec<f64> {
    let mut log = -(tosses as f64) * std::f64::consts::LN_2;
    let chance = |heads: usize| {
        let chance = log.exp();
        log += ((tosses - heads) as f64 / (heads + 1) as f64).ln();
        chance
    };
    (0..=tosses).map(chance).collect()
}

fn heads(random: &mut ChaCha8Rng, tosses: usize) -> usize {
    let batch = |done: usize| (random.next_u32() >> (32 - (tosses - done).min(32))).count_ones() as usize;
    (0..tosses).step_by(32).map(batch).sum()
}

fn poisson(random: &mut ChaCha8Rng, mean: usize) -> f64 {
    let (uniform, rate): (f64, _) = (random.random(), mean as f64);
    if mean > 100 {
        return (rate + rate.sqrt() * normal_quantile(uniform)).round().max(0.0);
    }
    let mut chance = if mean == 1 { std::f64::consts::E.recip() } else { (-rate).exp() };
    let (mut number, mut left) = (0.0, uniform - chance);
    while left > 0.0 && chance > 0.0 {
        number += 1.0;
        chance *= rate / number;
        left -= chance;
    }
    number
}

/// Tukey's lambda approximation, within 0.01 between the 1st and the 99th percentile.
fn normal_quantile(share: f64) -> f64 {
    4.91 * (share.powf(0.14) - (1.0 - share).powf(0.14))
}

impl Scheme {
    /// Compares the objective. The same pairs give the same result, in any order.
    pub fn compare(&self, pairs: &[Pair]) -> Comparison {
        let sample = Sample::new(self, pairs);
        let sums = sample.sums(|kind| kind.count as f64);
        let gain = sample.gain(&sums);
        let (mut p, mut p_loss, mut interval) = (1.0, 1.0, None);
        if let Some(observed) = gain {
            let gains = sample.swapped_gains(&sums);
            let weight = |keep: &dyn Fn(f64) -> bool| {
                gains.iter().filter(|(gain, _)| keep(*gain)).map(|(_, weight)| weight).sum::<f64>()
            };
            // Rounded, so that an exact 1/16 is not above an alpha of 1/16.
            let share = |part: f64| (part / weight(&|_| true) * 1e12).round().max(1.0) / 1e12;
            p = share(weight(&|gain| gain >= observed - TIE));
            p_loss = share(weight(&|gain| gain <= observed + TIE));
            interval = sample.interval();
        }
        let [base, new] = sums.each_ref().map(figures::mean);
        let (low, high) = interval.unzip();
        Comparison {
            base,
            new,
            gain,
            low,
            high,
            p,
            p_loss,
            changed: sample.changed_records,
            records: pairs.len(),
        }
    }

    /// About how many records like these, in all, would show their gain at `alpha` four times in five.
    pub fn records_needed(&self, pairs: &[Pair], alpha: f64) -> Option<usize> {
        let sample = Sample::new(self, pairs);
        let sums = sample.sums(|kind| kind.count as f64);
        let gain = sample.gain(&sums).filter(|gain| *gain > TIE)?;
        let gains = sample.swapped_gains(&sums);
        let total: f64 = gains.iter().map(|(_, weight)| weight).sum();
        let variance = gains.iter().map(|(gain, weight)| gain * gain * weight).sum::<f64>() / total;
        let wanted = normal_quantile(1.0 - alpha) + normal_quantile(0.8);
        let needed = pairs.len() as f64 * wanted.powi(2) * variance / gain.powi(2);
        needed.is_finite().then(|| (needed.ceil() as usize).max(pairs.len() + 1))
    }

    /// What the fewest changed records that can reach `alpha` are worth, on the held-out cases of a harness
    /// that is nearly always right. None where there are too few of them, or the objective is a cost.
    pub fn smallest_gain(&self, cases: &Cases, alpha: f64) -> Option<f64> {
        let mut held_out: Vec<_> = cases.all.iter().filter(|case| case.split == Split::Holdout).collect();
        let fewest = fewest_changes(alpha);
        if held_out.len() < fewest || self.objective().is_cost() {
            return None;
        }
        held_out.sort_by_key(|case| case.key);
        // An item is missed, or else taken for a positive one.
        let errors = [None].into_iter().chain(self.positive.first().map(|&class| Some(class)));
        let gains = errors.filter_map(|error| self.gain_of_fixing(&held_out, fewest, error));
        gains.filter(|gain| *gain > TIE).min_by(f64::total_cmp)
    }

    /// The gain of making perfect a harness that gives the answer `error` once in each of `wrong` cases.
    fn gain_of_fixing(&self, cases: &[&Case], mut wrong: usize, error: Option<Class>) -> Option<f64> {
        let counts = |class: Class| match error {
            Some(_) => !self.positive.contains(&class),
            None => self.positive.contains(&class) || !self.objective().needs_positive(),
        };
        let (mut before, mut after) = (Tally::default(), Tally::default());
        for case in cases {
            let mut erred = wrong > 0 && case.expected.is_empty();
            for class in case.expected.iter().map(|label| self.label_class(label)) {
                let errs = wrong > 0 && !erred && counts(class);
                before.count(Count::Items(class, if errs { error } else { Some(class) }), 1.0);
                after.count(Count::Items(class, Some(class)), 1.0);
                erred |= errs;
            }
            wrong -= usize::from(erred);
            for (tally, score) in [(&mut before, f64::from(!erred)), (&mut after, 1.0)] {
                tally.count(Count::Records, 1.0);
                tally.count(Count::Score, score);
            }
        }
        self.gain(self.objective(), &before, &after).filter(|_| wrong == 0)
    }
}

/// Even if every changed record is a gain, a p-value of `alpha` takes this many.
pub fn fewest_changes(alpha: f64) -> usize {
    (-alpha.log2()).ceil().max(1.0) as usize
}
