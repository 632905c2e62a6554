//! What the cache holds of a run's replies, graded.

use crate::{
    harness::Harness,
    history::{GateTest, Measurement, Part},
    probe::{Bench, Probe, Reference},
};

pub struct Replies {
    pub bench: Bench,
    training: Part,
    /// For each version, the training and the held-out cases.
    probes: Vec<[Probe; 2]>,
}

impl Replies {
    /// The base comes first. The bench must have no budget, so that a judge or a scoring command cannot start.
    pub async fn recall(
        bench: Bench,
        harnesses: &[Harness],
        training: Part,
        test: Option<&GateTest>,
    ) -> Self {
        let mut replies = Self { bench, training, probes: Vec::new() };
        for (place, harness) in harnesses.iter().enumerate() {
            let mut own: [Probe; 2] = Default::default();
            for part in [Part::Train, Part::Holdout] {
                let base =
                    (place > 0).then(|| Reference { harness: &harnesses[0], probe: replies.probe(0, part) });
                // A gate has replies of its own, which a probe of the held-out cases does not share.
                let test = test.filter(|test| {
                    part == Part::Holdout && [test.base, test.winner].contains(&harness.digest)
                });
                let trial = test.map_or(0, |test| test.course.trial);
                let matched = replies.bench.present.as_deref().filter(|_| place == 0 && test.is_some());
                let bench = matched.unwrap_or(&replies.bench);
                // One at a time, since a reply whose grade is not in the cache is an error.
                for case in replies.cases(part) {
                    let graded = bench.cached(harness, &[case], trial, base).await;
                    own[part as usize].outcomes.extend(graded.into_iter().flat_map(|graded| graded.outcomes));
                }
            }
            replies.probes.push(own);
        }
        replies
    }

    /// A cross-validated run holds no case out.
    pub fn cases(&self, part: Part) -> Vec<usize> {
        match (part, self.training) {
            (Part::Holdout, Part::All) => Vec::new(),
            (Part::Holdout, _) => self.bench.part(part),
            _ => self.bench.part(self.training),
        }
    }

    /// Whether the replies behind `noted` are looked for. Those of folds are not, since their versions are not kept.
    pub fn can_hold(part: Part, noted: &Measurement) -> bool {
        part != Part::Holdout || (noted.split == Part::Holdout && noted.folds.is_none())
    }

    pub fn probe(&self, place: usize, part: Part) -> &Probe {
        &self.probes[place][usize::from(part == Part::Holdout)]
    }
}
