//! Two versions on the same records: a permutation test and a bootstrap interval.
//!
//! Records that add the same to the metric's ratios are one kind with a count, so the work grows with the
//! number of kinds, not of records.

use std::collections::{BTreeMap, HashMap};

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::{Binomial, Poisson};
use serde::{Deserialize, Serialize};
use statrs::{
    distribution::{ContinuousCDF, Normal},
    function::factorial::ln_binomial,
};

use super::{
    Metric, Scheme, Tally,
    figures::{self, Ratio},
    tally::Class,
};
use crate::record::Digest;

/// Up to this many distinct ways to swap, all are tried.
const EXACT_UP_TO: f64 = 20_000.0;
/// Kinds times draws: with very many kinds there are fewer draws.
const WORK: usize = 20_000_000;
const MIN_DRAWS: usize = 999;
const MAX_SWAP_DRAWS: usize = 9_999;
const MAX_RESAMPLES: usize = 1_999;
/// Gains closer than this are ties.
const TIE: f64 = 1e-11;
/// What a 90% interval leaves out at each end.
const TAIL: f64 = 0.05;

#[derive(Clone, Copy)]
pub struct Pair<'a> {
    pub base: &'a Tally,
    pub new: &'a Tally,
    pub weight: f64,
    /// The pairs of one unit, such as duplicates, are swapped and resampled together.
    pub unit: Digest,
}

impl Pair<'_> {
    /// An unparsed reply raises no false alarm, so garbling one would pass for mending it. Such a reply is therefore
    /// charged with at least the errors of the other side.
    fn ratios(&self, metric: Metric, focus: &[Class]) -> [BTreeMap<Class, Ratio>; 2] {
        let [mut base, mut new] = [self.base, self.new].map(|tally| figures::ratios(metric, focus, tally));
        let unparsed = |tally: &Tally| tally.unparsed().map(|(_, number)| number).sum::<f64>();
        let (garbled, other) = match unparsed(self.base).total_cmp(&unparsed(self.new)) {
            _ if !matches!(metric, Metric::Precision | Metric::F1 | Metric::MacroF1) => return [base, new],
            std::cmp::Ordering::Greater => (&mut base, &new),
            std::cmp::Ordering::Less => (&mut new, &base),
            std::cmp::Ordering::Equal => return [base, new],
        };
        for (class, other) in other {
            let own = garbled.entry(*class).or_default();
            own.below = own.below.max(own.above + other.below - other.above);
        }
        [base, new]
    }
}

/// The base's counts and the new version's.
pub fn totals(pairs: &[Pair]) -> [Tally; 2] {
    let [mut base, mut new] = [Tally::default(), Tally::default()];
    for pair in pairs {
        base.add(pair.base, pair.weight);
        new.add(pair.new, pair.weight);
    }
    [base, new]
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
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

pub(super) struct Sample {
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
    pub(super) fn new(scheme: &Scheme, metric: Metric, focus: &[Class], pairs: &[Pair]) -> Self {
        let mut pairs: Vec<&Pair> = pairs.iter().collect();
        pairs.sort_by_key(|pair| pair.unit);
        // Sorted, so that the draws do not depend on the order of the records.
        let mut kinds = BTreeMap::<Vec<(Class, [u64; 4])>, Kind>::new();
        let mut changed_records = 0;
        for unit in pairs.chunk_by(|a, b| a.unit == b.unit) {
            let mut parts = BTreeMap::<Class, [Ratio; 2]>::new();
            for pair in unit {
                let sides = pair.ratios(metric, focus);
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

    fn observed(&self) -> Sums {
        self.sums(|kind| kind.count as f64)
    }

    /// The chance of a gain this large, and of a loss this large, if the two versions were alike.
    pub(super) fn p_values(&self) -> (f64, f64) {
        let sums = self.observed();
        let Some(observed) = self.gain(&sums) else { return (1.0, 1.0) };
        let gains = self.swapped_gains(&sums);
        let weight = |keep: &dyn Fn(f64) -> bool| {
            gains.iter().filter(|(gain, _)| keep(*gain)).map(|(_, weight)| weight).sum::<f64>()
        };
        // Rounded, so that an exact 1/16 is not above an alpha of 1/16.
        let share = |part: f64| (part / weight(&|_| true) * 1e12).round().max(1.0) / 1e12;
        (share(weight(&|gain| gain >= observed - TIE)), share(weight(&|gain| gain <= observed + TIE)))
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
        let mut heads = |kind: &Kind| match kind.count {
            1 => usize::from(random.random::<bool>()),
            tosses => random.sample(Binomial::new(tosses as u64, 0.5).expect("a half is a chance")) as usize,
        };
        gains.extend((0..draws).map(|_| (gain(&mut heads), 1.0)));
        gains
    }

    /// A Poisson bootstrap: each unit is taken a Poisson(1) number of times, so a kind needs one draw.
    fn interval(&self, tail: f64, figure: impl Fn(&Sums) -> Option<f64>) -> Option<(f64, f64)> {
        let mut random = ChaCha8Rng::seed_from_u64(1);
        let draws = (WORK / self.kinds.len().max(1)).clamp(MIN_DRAWS, MAX_RESAMPLES);
        let taken = |kind: &Kind| Poisson::new(kind.count as f64).expect("a kind has a unit");
        let taken: Vec<Poisson<f64>> = self.kinds.iter().map(taken).collect();
        let resample = |_| {
            let mut taken = taken.iter();
            figure(&self.sums(|_| taken.next().map_or(0.0, |taken| random.sample(taken))))
        };
        let mut gains: Vec<f64> = (0..draws).filter_map(resample).collect();
        gains.sort_by(f64::total_cmp);
        let tail = (gains.len() as f64 * tail) as usize;
        Some((*gains.get(tail)?, gains[gains.len() - 1 - tail]))
    }
}

/// The chance of each number of heads in `tosses`.
fn coin_chances(tosses: usize) -> Vec<f64> {
    let chance = |heads| (ln_binomial(tosses as u64, heads) - tosses as f64 * std::f64::consts::LN_2).exp();
    (0..=tosses as u64).map(chance).collect()
}

impl Scheme {
    fn sample(&self, pairs: &[Pair]) -> Sample {
        Sample::new(self, self.objective(), &self.positive, pairs)
    }

    /// Compares the objective. The same pairs give the same result, in any order.
    pub fn compare(&self, pairs: &[Pair]) -> Comparison {
        self.compare_at_stage(pairs, 1.0)
    }

    /// For a test that may stop at several stages, whose `share`s add up to 1. The p-values are raised and the
    /// interval is widened to match, so they hold at whichever stage it stops.
    pub fn compare_at_stage(&self, pairs: &[Pair], share: f64) -> Comparison {
        let (sample, metric) = (self.sample(pairs), self.objective());
        let [base, new] = totals(pairs).map(|tally| self.value(metric, &tally));
        let gain = figures::gain(metric, base, new);
        let (p, p_loss) = sample.p_values();
        let [p, p_loss] = [p, p_loss].map(|p| (p / share).min(1.0));
        let (low, high) = gain.and_then(|_| sample.interval(TAIL * share, |sums| sample.gain(sums))).unzip();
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

    /// The 90% interval of the new version's own figure.
    pub fn interval(&self, pairs: &[Pair]) -> Option<(f64, f64)> {
        self.sample(pairs).interval(TAIL, |[_, new]| figures::mean(new))
    }

    /// The gain in the objective, without what garbled replies seem to add.
    pub fn credited_gain(&self, pairs: &[Pair]) -> Option<f64> {
        let sample = self.sample(pairs);
        sample.gain(&sample.observed())
    }

    /// How far the gain strays by chance on pairs like these: its standard deviation if the versions were alike.
    pub fn chance_spread(&self, pairs: &[Pair]) -> f64 {
        let sample = self.sample(pairs);
        let gains = sample.swapped_gains(&sample.observed());
        let total: f64 = gains.iter().map(|(_, weight)| weight).sum();
        (gains.iter().map(|(gain, weight)| gain * gain * weight).sum::<f64>() / total).sqrt()
    }

    /// How many times as many records like these would show their gain at `alpha` four times in five.
    pub fn growth_needed(&self, pairs: &[Pair], alpha: f64) -> Option<f64> {
        let gain = self.credited_gain(pairs).filter(|gain| *gain > TIE)?;
        let wanted = Normal::standard().inverse_cdf(1.0 - alpha) + Normal::standard().inverse_cdf(0.8);
        Some((wanted * self.chance_spread(pairs) / gain).powi(2)).filter(|growth| growth.is_finite())
    }
}
