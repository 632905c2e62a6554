//! What a harness and each of its parts are worth: the cases are run without them.

use std::path::Path;

use serde::Serialize;

use super::{Bench, Reference, measurement};
use crate::{
    base::{Error, Result},
    harness::{Component, Harness, Layout},
    history::{Measurement, Part},
    record::Files,
    score::Comparison,
};

#[derive(Serialize)]
pub struct Worth {
    pub whole: Measurement,
    pub without: Vec<Without>,
}

#[derive(Serialize)]
pub struct Without {
    /// A file or a skill's folder. None stands for the whole harness.
    pub part: Option<String>,
    pub measurement: Measurement,
    /// From the whole harness to this.
    pub comparison: Comparison,
}

/// Without the harness, and with `each_part` also without each always-on file, skill and subagent in turn.
pub async fn worth(bench: &Bench, harness: &Harness, split: Part, each_part: bool) -> Result<Worth> {
    let (layout, mut cases) = (&bench.project().layout, bench.part(split));
    // A skill that is absent cannot load, which says nothing of its worth.
    cases.retain(|&at| bench.cases.all[at].task().is_none_or(|task| task.trigger.is_none()));
    if cases.is_empty() {
        return Err(Error::input("this split has no case but those that ask whether a skill loads")
            .hint("add tasks with a verifier or criteria, or name another --split"));
    }
    let whole = bench.probe("whole harness", harness, &cases, None).await?;
    let (mut without, parts) =
        (Vec::new(), if each_part { parts(layout, &harness.files) } else { Vec::new() });
    for part in [None].into_iter().chain(parts.into_iter().map(Some)) {
        let is_kept = |path: &str| part.as_ref().is_some_and(|part| !Path::new(path).starts_with(part));
        let rest = layout.harness(&harness.files.filtered(is_kept));
        let name = part.as_ref().map_or("no harness".into(), |part| format!("without {part}"));
        let probe = bench.probe(&name, &rest, &cases, Some(Reference { harness, probe: &whole })).await?;
        without.push(Without {
            part,
            measurement: measurement(bench, None, &rest, split, &probe, None),
            comparison: bench.scorer.compare(&probe.pairs(&whole, bench.families())),
        });
    }
    Ok(Worth { whole: measurement(bench, None, harness, split, &whole, None), without })
}

fn parts(layout: &Layout, files: &Files) -> Vec<String> {
    let whole_files =
        layout.always_on_files(files).into_iter().chain(layout.files(files, Component::Subagents));
    let skills = files.keys().filter_map(|path| path.strip_suffix("/SKILL.md"));
    whole_files.map(|(path, _)| path).chain(skills).map(Into::into).collect()
}
