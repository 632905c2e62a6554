//! Which logged calls become cases: a random draw to judge on, and a varied one to learn from.

use std::collections::{HashMap, HashSet};

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::{
    base::text,
    record::{Digest, Split},
};

/// The varied draw is made among this many random inputs for each that is wanted, which keeps it quick.
const POOL_FACTOR: usize = 20;
const MAX_POOL: usize = 10_000;

pub struct Candidate<'a> {
    /// Equal for duplicates.
    pub identity: Digest,
    pub split: Split,
    pub text: std::borrow::Cow<'a, str>,
    pub is_disliked: bool,
}

/// The places of at most `count` calls with distinct inputs, of which the share `holdout` are held out.
pub fn draw(calls: &[Candidate], count: usize, holdout: f64) -> Vec<usize> {
    // Each call has a lot, so an input is as likely to be drawn as it is frequent.
    let mut inputs = HashMap::<Digest, (Digest, usize, usize)>::new();
    for (at, call) in calls.iter().enumerate() {
        let (best, seen, chosen) = inputs.entry(call.identity).or_insert((call.identity.with("lot"), 0, at));
        *seen += 1;
        if *seen > 1 {
            *best = call.identity.with(seen.to_le_bytes()).min(*best);
        }
        *chosen = if call.is_disliked { at } else { *chosen };
    }
    let mut order: Vec<(Digest, usize)> = inputs.into_values().map(|(lot, _, at)| (lot, at)).collect();
    order.sort_unstable();
    let (held_out, training): (Vec<usize>, Vec<usize>) =
        order.into_iter().map(|(_, at)| at).partition(|&at| calls[at].split == Split::Holdout);
    let judging = ((count as f64 * holdout).round() as usize).max(count.saturating_sub(training.len()));
    let mut drawn: Vec<usize> = held_out.into_iter().take(judging).collect();
    drawn.extend(varied(calls, training, count.saturating_sub(drawn.len())));
    drawn
}

/// Up to a quarter that users disliked. Each of the rest is the likelier, the less it is like those before it.
fn varied(calls: &[Candidate], order: Vec<usize>, count: usize) -> Vec<usize> {
    if order.len() <= count {
        return order;
    }
    let mut drawn: Vec<usize> =
        order.iter().copied().filter(|&at| calls[at].is_disliked).take(count / 4).collect();
    let taken: HashSet<usize> = drawn.iter().copied().collect();
    let size = (count * POOL_FACTOR).min(MAX_POOL).max(count);
    let pool: Vec<usize> = order.into_iter().filter(|at| !taken.contains(at)).take(size).collect();
    let sketches: Vec<Sketch> = pool.iter().map(|&at| Sketch::of(&calls[at].text)).collect();
    let (mut weights, mut random) = (vec![1.0; pool.len()], ChaCha8Rng::seed_from_u64(0));
    while drawn.len() < count {
        let mut lot = random.random::<f64>() * weights.iter().sum::<f64>();
        let Some(next) = weights.iter().position(|weight| {
            lot -= weight;
            lot <= 0.0 && *weight > 0.0
        }) else {
            break;
        };
        for (weight, sketch) in weights.iter_mut().zip(&sketches) {
            *weight = sketch.distance(&sketches[next]).powi(4).max(1e-9).min(*weight);
        }
        weights[next] = 0.0;
        drawn.push(pool[next]);
    }
    drawn
}

/// A text's words, as bits.
struct Sketch([u64; 16]);

impl Sketch {
    fn of(words: &str) -> Self {
        let mut bits = [0; 16];
        // Numbers differ between calls that are otherwise the same.
        for term in
            text::terms(&text::clip(words, 1_500)).iter().filter(|term| !term.starts_with(char::is_numeric))
        {
            let bit = Digest::of([term]).seed() % 1024;
            bits[bit as usize / 64] |= 1 << (bit % 64);
        }
        Self(bits)
    }

    fn distance(&self, other: &Self) -> f64 {
        let count = |join: fn(u64, u64) -> u64| {
            self.0.iter().zip(other.0).map(|(a, b)| join(*a, b).count_ones()).sum::<u32>()
        };
        f64::from(count(|a, b| a ^ b)) / f64::from(count(|a, b| a | b).max(1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cases::split_of;

    #[test]
    fn those_that_judge_are_like_the_traffic_and_the_others_are_varied() {
        let call = |number: usize| {
            let rare = |word: usize| {
                Digest::of([(number + word).to_le_bytes()]).short().replace(char::is_numeric, "x")
            };
            let text = if number.is_multiple_of(10) {
                format!("rare {} {}", rare(0), rare(1))
            } else {
                format!("where is my order {number}")
            };
            let identity = Digest::of([&text]);
            Candidate { identity, split: split_of(identity, 0.4), text: text.into(), is_disliked: false }
        };
        let calls: Vec<_> = (0..5_000).chain(0..5_000).map(call).collect();
        let drawn = draw(&calls, 500, 0.4);
        let rare = |side| {
            drawn.iter().filter(|&&at| calls[at].split == side && calls[at].text.starts_with("rare")).count()
        };
        assert_eq!(drawn.iter().map(|&at| calls[at].identity).collect::<HashSet<_>>().len(), 500);
        assert!((8..35).contains(&rare(Split::Holdout)), "{} of 200", rare(Split::Holdout));
        assert!(rare(Split::Train) > 200, "{} of 300", rare(Split::Train));
    }
}
