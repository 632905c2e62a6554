//! What a case's label would be, going by the other cases that use its words. Naive Bayes, leaving the case out.

use std::collections::{HashMap, HashSet};

use crate::{base::text, cases::Cases};

/// Added to every count, so that an unseen word does not rule a class out.
const SMOOTHING: f64 = 0.1;

pub struct Neighbours<'a> {
    cases: &'a Cases,
    /// By word, how many cases of each class use it.
    uses: HashMap<String, HashMap<usize, f64>>,
    /// By class, its cases and their words.
    totals: Vec<(f64, f64)>,
}

impl<'a> Neighbours<'a> {
    pub fn new(cases: &'a Cases) -> Self {
        let mut all = Self { cases, uses: HashMap::new(), totals: vec![(0.0, 0.0); cases.classes.len()] };
        for at in 0..cases.all.len() {
            let Some((class, words)) = all.class(at).map(|class| (class, all.words(at))) else { continue };
            all.totals[class] = (all.totals[class].0 + 1.0, all.totals[class].1 + words.len() as f64);
            words
                .into_iter()
                .for_each(|word| *all.uses.entry(word).or_default().entry(class).or_default() += 1.0);
        }
        all
    }

    fn class(&self, at: usize) -> Option<usize> {
        self.cases.classes.iter().position(|class| std::slice::from_ref(class) == self.cases.all[at].expected)
    }

    fn words(&self, at: usize) -> HashSet<String> {
        text::terms(&text::clip(&self.cases.all[at].shown(), 2_000)).into_iter().collect()
    }

    /// How unlikely the case's own label is, from 0 to 1, beside `rival` or else all classes; and the likeliest ones.
    pub fn doubt(&self, at: usize, rival: Option<&str>) -> (f64, Vec<&'a str>) {
        let Some(own) = self.class(at) else { return (0.0, Vec::new()) };
        let (words, but_own) = (self.words(at), |class: usize| f64::from(class == own));
        let size = words.len() as f64;
        let start = |(class, (cases, all)): (usize, &(f64, f64))| {
            let others = all - size * but_own(class) + SMOOTHING * self.uses.len() as f64;
            (cases - but_own(class) + SMOOTHING).ln() + size * (SMOOTHING / others.max(SMOOTHING)).ln()
        };
        let mut logs: Vec<f64> = self.totals.iter().enumerate().map(start).collect();
        for (&class, count) in words.iter().filter_map(|word| self.uses.get(word)).flatten() {
            logs[class] += ((count - but_own(class)) / SMOOTHING).ln_1p();
        }
        let mut ranked: Vec<usize> = (0..logs.len()).collect();
        ranked.sort_by(|&a, &b| logs[b].total_cmp(&logs[a]));
        // Words are not independent, so the odds are tempered. Rounded, since they are summed in no fixed order.
        let rivals = ranked
            .iter()
            .filter(|&&class| class == own || rival.is_none_or(|name| self.cases.classes[class] == name));
        let odds: f64 = rivals.map(|&class| ((logs[class] - logs[own]) / size.sqrt().max(1.0)).exp()).sum();
        (
            ((1.0 - 1.0 / odds) * 1e9).round() / 1e9,
            ranked.into_iter().take(9).map(|class| self.cases.classes[class].as_str()).collect(),
        )
    }
}
