//! What the cache holds of a round's replies, graded.

use crate::{
    harness::Harness,
    history::{GateTest, Part},
    probe::{Bench, Probe, Reference},
};

pub struct Replies {
    pub bench: Bench,
    /// For each version, the training and the held-out cases.
    probes: Vec<[Probe; 2]>,
}

impl Replies {
    /// The base comes first. The bench must have no budget, so that a judge or a scoring command cannot start.
    pub async fn recall(bench: Bench, harnesses: &[Harness], test: Option<&GateTest>) -> Self {
        let mut probes: Vec<[Probe; 2]> = Vec::new();
        for harness in harnesses {
            let mut own: [Probe; 2] = Default::default();
            for part in [Part::Train, Part::Holdout] {
                let base = probes
                    .first()
                    .map(|base| Reference { harness: &harnesses[0], probe: &base[part as usize] });
                // A gate has replies of its own, which a probe of the held-out cases does not share.
                let was_tested = |test: &&GateTest| {
                    part == Part::Holdout && [test.base, test.winner].contains(&harness.digest)
                };
                let trial = test.filter(was_tested).map_or(0, |test| test.course.trial);
                // One at a time, since a reply whose grade is not in the cache is an error.
                for case in bench.part(part) {
                    let graded = bench.cached(harness, &[case], trial, base).await;
                    own[part as usize].outcomes.extend(graded.into_iter().flat_map(|graded| graded.outcomes));
                }
            }
            probes.push(own);
        }
        Self { bench, probes }
    }

    pub fn probe(&self, place: usize, part: Part) -> &Probe {
        &self.probes[place][usize::from(part == Part::Holdout)]
    }
}
