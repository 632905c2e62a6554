//! Must-pass cases are no statistic: one that a version fails twice, where the base passes twice, refuses it.

use crate::{
    base::{Result, text},
    harness::Harness,
    probe::{Bench, Caller},
};

/// Far past the trials of a paired test's repeats.
const TRIALS_AFTER: u32 = 1 << 20;

/// Those must-pass cases among `cases` that `new` breaks. `trial` is that of the test that this goes with.
pub async fn broken(
    bench: &Bench,
    base: &Harness,
    new: &Harness,
    cases: &[usize],
    trial: u32,
) -> Result<Vec<usize>> {
    let mut suspects: Vec<usize> =
        cases.iter().copied().filter(|&case| bench.cases.all[case].must_pass).collect();
    for first in [trial, trial + TRIALS_AFTER] {
        let caller = Caller {
            bench: bench.present.as_deref().unwrap_or(bench),
            trials: first..first + bench.repeats(),
        };
        let [before, after] = caller.probe_pairs("must-pass cases", base, (bench, new), &suspects).await?;
        suspects = after.contrast(&before).broken;
        // A preference has no pass mark: losing to the base is the failure.
        suspects.retain(|case| bench.scorer.is_preference() || before.outcomes[case].is_right());
    }
    Ok(suspects)
}

/// Such as "it fails 2 must-pass cases that the base passes".
pub fn objection(failed: usize) -> Option<String> {
    (failed > 0).then(|| format!("it fails {} that the base passes", text::count(failed, "must-pass case")))
}
