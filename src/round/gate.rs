//! The one comparison on the held-out cases, and what it allows.

use std::collections::HashSet;

use super::Round;
use crate::{
    base::Result,
    history::{Close, Look, Part, Verdict, Version},
    probe::{Probe, Reference},
};

const SKETCH_SIZE: usize = 8;

impl Round<'_> {
    /// The cases that a winner is tested on: all of them if none is held out.
    pub fn tested_on(&self) -> Part {
        if self.config().data.holdout == 0.0 && self.bench.part(Part::Holdout).is_empty() {
            Part::Train
        } else {
            Part::Holdout
        }
    }

    /// Probes a version on a whole part of the cases, and notes the figures on its commit.
    pub async fn probe(&self, version: &Version, part: Part, base: Option<Reference<'_>>) -> Result<Probe> {
        let name = if part == Part::Holdout {
            format!("{}, held out", version.label)
        } else {
            version.label.clone()
        };
        let probe = self.bench.probe(&name, &version.harness, &self.bench.part(part), base).await?;
        let label = base.map(|_| version.label.as_str());
        self.history.note(
            version.commit,
            &self.bench.measurement(label, &version.harness, part, &probe, base.map(|base| base.probe)),
        )?;
        Ok(probe)
    }

    /// Compares two versions without counting it as a look.
    pub async fn compare(&self, base: &Version, winner: &Version) -> Result<Look> {
        let (part, scorer) = (self.tested_on(), &self.bench.scorer);
        let before = self.probe(base, part, None).await?;
        let after =
            self.probe(winner, part, Some(Reference { harness: &base.harness, probe: &before })).await?;
        let (pairs, tallies, contrast) =
            (after.pairs(&before, &self.bench.cases), after.tallies(&before), after.contrast(&before));
        let mut sketch: Vec<u32> =
            self.bench.part(part).iter().map(|&case| self.bench.cases.all[case].key.seed() as u32).collect();
        sketch.sort_unstable();
        sketch.truncate(SKETCH_SIZE);
        let (base, digest, fitted) = (base.harness.digest, winner.harness.digest, part == Part::Train);
        let mut look = Look {
            label: winner.label.clone(),
            base,
            winner: digest,
            look: 1,
            alpha: self.config().adopt.alpha,
            fitted,
            comparison: scorer.compare(&pairs),
            fixed: contrast.fixed.len(),
            broken: contrast.broken.len(),
            broken_guards: scorer.broken_guards(&tallies.0, &tallies.1),
            records_needed: None,
            sketch,
            conditions: self.bench.conditions(),
        };
        look.look = self.number(&look)?;
        look.alpha /= f64::from(look.look);
        look.records_needed =
            (look.comparison.p > look.alpha).then(|| scorer.records_needed(&pairs, look.alpha)).flatten();
        Ok(look)
    }

    /// Compares two versions, and records that the held-out cases were consulted.
    pub async fn look(&self, base: &Version, winner: &Version) -> Result<Look> {
        let look = self.compare(base, winner).await?;
        self.history.note(winner.commit, &look)?;
        Ok(look)
    }

    /// Whether a look shows a real loss. A trim changes no answer but by chance, and chance alone would refuse it
    /// up to `alpha` of the time, so its loss must show a second time.
    pub async fn is_loss(&self, base: &Version, winner: &Version, look: &Look) -> Result<bool> {
        let shows = look.comparison.p_loss <= self.config().adopt.alpha;
        if !shows || !winner.label.starts_with("trim") {
            return Ok(shows);
        }
        self.bench.loses_again(&base.harness, &winner.harness, &self.bench.part(self.tested_on())).await
    }

    /// Which look at these cases this is since the last adoption. The same question again is no new look.
    fn number(&self, look: &Look) -> Result<u32> {
        let notes = self.history.notes()?;
        let adopted = notes.all::<Close>().rfind(|close| close.record.verdict == Verdict::Adopted);
        let same_cases = |old: &Look| {
            old.sketch.iter().filter(|key| look.sketch.contains(key)).count() * 4 > look.sketch.len()
        };
        let (mut bases, mut winners) = (HashSet::from([look.base]), HashSet::new());
        for old in notes.all::<Look>().rev() {
            let (at, old) = (old.at, old.record);
            if (old.base, old.winner, &old.conditions) == (look.base, look.winner, &look.conditions) {
                return Ok(old.look);
            }
            // Naming the adopted version again is no new adoption.
            let predates =
                adopted.as_ref().is_some_and(|close| at < close.at && old.base != close.record.harness);
            // A winner that became a base was adopted, if only by a forge's button.
            if predates || bases.contains(&old.winner) {
                break;
            }
            bases.insert(old.base);
            winners.extend((same_cases(&old) && old.winner != look.winner).then_some(old.winner));
        }
        Ok(winners.len() as u32 + 1)
    }

    /// Why a look does not prove a gain, if it does not.
    pub fn objection(&self, look: &Look) -> Option<(Verdict, String)> {
        let (min_gain, comparison) = (self.config().adopt.min_gain, &look.comparison);
        if comparison.records == 0 {
            return Some((Verdict::Inconclusive, "no case is held out to test it on".into()));
        }
        if !look.broken_guards.is_empty() {
            return Some((Verdict::Kept, format!("it breaks a guard: {}", look.broken_guards.join("; "))));
        }
        match comparison.gain {
            Some(gain) if gain > 0.0 && gain + 1e-9 >= min_gain => (!look.fitted
                && comparison.p > look.alpha)
                .then(|| (Verdict::Inconclusive, "its gain could be chance".into())),
            Some(gain) if gain > 0.0 => {
                Some((Verdict::Kept, format!("its gain is below min_gain ({min_gain})")))
            }
            _ => Some((Verdict::Kept, "it shows no gain".into())),
        }
    }
}
