//! What each edit of a candidate adds: the candidate against itself without that one edit.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::{StreamExt, TryStreamExt, stream};

use super::{Bench, Outcome, Probe, Reference};
use crate::{
    base::Result,
    harness::{Harness, diff::Edits},
    score::{Comparison, Pair},
};

/// With fewer cases nothing can be told from noise, so this many are used whatever the allowance.
const LEAST_CASES: usize = 20;
const VERSIONS_AT_ONCE: usize = 4;

pub struct Effect {
    /// `new` is the candidate, and `base` the candidate without the edit.
    pub comparison: Comparison,
    pub fixed: Vec<usize>,
    pub broken: Vec<usize>,
}

pub struct Ablation {
    /// In the order of the edits.
    pub effects: Vec<Effect>,
    /// The cases on which the candidate and its base differ.
    pub telling: usize,
    /// Those of them that were run.
    pub sampled: usize,
    /// Those of the sample that a blank line changes too, and that count for no edit.
    pub unstable: usize,
}

/// `edits` lead from `base` to `candidate`. The cases are sampled to fit in about `max_calls`.
pub async fn ablate(
    bench: &Bench,
    edits: &Edits,
    base: Reference<'_>,
    candidate: Reference<'_>,
    max_calls: usize,
) -> Result<Ablation> {
    let kinds = telling_cases(bench, base.probe, candidate.probe);
    let telling: BTreeSet<usize> = kinds.iter().flatten().copied().collect();
    let room = max_calls / bench.repeats() as usize / (edits.list.len() + 1);
    let weights = sample(kinds, room.max(LEAST_CASES));
    let sampled: Vec<usize> = weights.keys().copied().collect();
    // Any change to a prompt flips some borderline cases, and they would be put down to every edit.
    let control =
        bench.probe("control", &jittered(bench, candidate.harness, 1), &sampled, Some(base)).await?;
    let holds = |case: &usize| {
        let [old, new] = [base, candidate].map(|version| version.probe.outcomes[case].score);
        let nearer_new = |again: f64| (again - new).abs() <= (again - old).abs();
        control.outcomes.get(case).is_some_and(|again| nearer_new(again.score))
    };
    let stable: Vec<usize> = sampled.iter().copied().filter(holds).collect();
    let effect = async |edit: usize| -> Result<Effect> {
        let name = format!("edit {} of {}", edit + 1, edits.list.len());
        let without = Harness::new(edits.apply(|other| other != edit));
        let without = bench.probe(&name, &without, &stable, Some(base)).await?;
        let mut pairs = Vec::new();
        for (case, new) in &candidate.probe.outcomes {
            let Some(&weight) = weights.get(case).or((!telling.contains(case)).then_some(&1.0)) else {
                continue;
            };
            let base = &without.outcomes.get(case).unwrap_or(new).tally;
            pairs.push(Pair { base, new: &new.tally, weight, unit: bench.families()[*case] });
        }
        let contrast = candidate.probe.contrast(&without);
        Ok(Effect {
            comparison: bench.scorer.compare(&pairs),
            fixed: contrast.fixed,
            broken: contrast.broken,
        })
    };
    let effects =
        stream::iter(0..edits.list.len()).map(effect).buffered(VERSIONS_AT_ONCE).try_collect().await?;
    Ok(Ablation {
        effects,
        telling: telling.len(),
        sampled: sampled.len(),
        unstable: sampled.len() - stable.len(),
    })
}

/// The cases that tell two versions apart, by the way that they changed, each kind in a random order.
fn telling_cases(bench: &Bench, base: &Probe, candidate: &Probe) -> Vec<Vec<usize>> {
    let differ = |old: &Outcome, new: &Outcome| {
        bench.scorer.objective().is_cost() || old.score != new.score || old.grade.failure != new.grade.failure
    };
    let mut kinds = BTreeMap::<_, Vec<usize>>::new();
    for (&case, new) in &candidate.outcomes {
        if let Some(old) = base.outcomes.get(&case).filter(|old| differ(old, new)) {
            let is_rare = bench.scorer.stratum(&bench.cases.all[case]).is_some();
            kinds.entry((new.score.total_cmp(&old.score), is_rare)).or_default().push(case);
        }
    }
    kinds
        .values_mut()
        .for_each(|cases| cases.sort_by_cached_key(|&case| bench.cases.all[case].key.with("ablate")));
    kinds.into_values().collect()
}

/// The same harness with `lines` more blank lines: it means the same, but is answered afresh, even by a model
/// that always gives one request one reply.
pub fn jittered(bench: &Bench, harness: &Harness, lines: usize) -> Harness {
    let mut files = harness.files.clone();
    let always_on = bench.project().layout.always_on_files(&harness.files);
    let markdown = harness
        .files
        .iter()
        .map(|(path, file)| (path.as_str(), file))
        .filter(|(path, _)| path.ends_with(".md"));
    let mut texts =
        always_on.into_iter().chain(markdown).filter_map(|(path, file)| Some((path, file, file.as_str()?)));
    if let Some((path, file, text)) = texts.next() {
        // Not at the very end if it can be helped, since providers strip that.
        let inner = text.trim_end();
        let at = inner.find("\n\n").or(inner.rfind('\n')).map_or(text.len(), |end| end + 1);
        files.insert(path.into(), file.with([&text[..at], &"\n".repeat(lines), &text[at..]].concat()));
    }
    Harness::new(files)
}

/// About `room` cases, each with the number that it stands for. A small kind is taken whole.
fn sample(mut kinds: Vec<Vec<usize>>, room: usize) -> BTreeMap<usize, f64> {
    kinds.sort_by_key(Vec::len);
    let mut weights = BTreeMap::new();
    for (done, cases) in kinds.iter().enumerate() {
        let taken = (room.saturating_sub(weights.len()) / (kinds.len() - done)).clamp(1, cases.len());
        weights.extend(cases[..taken].iter().map(|&case| (case, cases.len() as f64 / taken as f64)));
    }
    weights
}
