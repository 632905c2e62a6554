//! Whether text is needed, from reruns of the cases that broke without it.

use std::collections::BTreeMap;

use crate::probe::Contrast;

pub const MOST_RERUNS: usize = 4;
/// In standard deviations of the losses less the wins: a loss that is sure, and one that may be real.
const SURE: f64 = 2.0;
const POSSIBLE: f64 = 0.5;

/// What becomes of a loss that the reruns neither show nor rule out.
#[derive(Clone, Copy, PartialEq)]
pub enum Doubt {
    /// The text stays: a rule whose effect is lost in noise may still be needed.
    Counts,
    Cleared,
}

/// For each case, in how many reruns it did worse without the text, and in how many better.
#[derive(Default)]
pub struct Reruns(BTreeMap<usize, [usize; 2]>);

impl Reruns {
    pub fn add(&mut self, without_text: &Contrast) {
        for (side, cases) in [&without_text.broken, &without_text.fixed].into_iter().enumerate() {
            cases.iter().for_each(|&case| self.0.entry(case).or_default()[side] += 1);
        }
    }

    /// None while more reruns could tell.
    pub fn is_lost(&self, is_last: bool, doubt: Doubt) -> Option<bool> {
        let [worse, better] =
            [0, 1].map(|side| self.0.values().map(|counts| counts[side]).sum::<usize>() as f64);
        let lead = (worse - better) / (worse + better).max(1.0).sqrt();
        let always = self.0.values().any(|counts| counts[0] == MOST_RERUNS);
        match doubt {
            _ if lead >= SURE || always => Some(true),
            // One rerun that went badly is all that a borderline case of a steady executor gives.
            Doubt::Counts => is_last.then_some(lead > POSSIBLE && worse > 1.0),
            Doubt::Cleared => (is_last || lead <= 0.0).then_some(false),
        }
    }

    pub fn worst(&self) -> Option<usize> {
        self.0.iter().max_by_key(|(_, [worse, better])| *worse as i64 - *better as i64).map(|(case, _)| *case)
    }
}
