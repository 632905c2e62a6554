use std::fmt::Write;

use serde::Serialize;

use crate::{
    base::{Result, text},
    cli::Ui,
    history::{History, Measurement, Part, Summary, private, runs, summary},
    record::Digest,
    report,
};

const BRANCHES_SHOWN: usize = 12;

/// Show the harness, its figures and the latest run
///
/// It calls no model.
#[derive(clap::Args)]
pub struct Args {}

#[derive(Serialize)]
struct Status {
    branch: Option<String>,
    /// The committed harness.
    harness: Digest,
    files: usize,
    size: usize,
    uncommitted: Vec<String>,
    train: Option<Measurement>,
    holdout: Option<Measurement>,
    run: Option<Summary>,
    /// Candidates' branches beyond those of the latest run.
    branches: Vec<String>,
}

pub async fn run(_: Args, ui: &Ui) -> Result<()> {
    let project = ui.project()?;
    let (history, layout) = (History::new(&project), &project.layout);
    let (harness, notes) = (project.harness_at(project.repo.head()?)?, history.notes()?);
    let run = runs::last(&history)?.map(|start| summary::today(&history, &start)).transpose()?;
    let in_run =
        |label: &String| run.iter().flat_map(|run| &run.versions).any(|version| version.label == *label);
    let status = Status {
        branch: project.repo.branch(),
        harness: harness.digest,
        files: harness.files.len(),
        size: layout.size(&harness.files),
        uncommitted: project.uncommitted(&harness)?,
        train: [Part::Train, Part::All]
            .into_iter()
            .find_map(|part| notes.measurement(harness.digest, part, None)),
        holdout: notes.measurement(harness.digest, Part::Holdout, None),
        branches: history.branches()?.into_keys().filter(|label| !in_run(label)).collect(),
        run,
    };
    ui.warn_of(&notes);
    ui.show(&status, || private::recall(&history, &describe(&status)));
    Ok(())
}

fn describe(status: &Status) -> String {
    let (files, size) = (text::count(status.files, "file"), report::thousands(status.size));
    let mut text = format!(
        "Harness {} on {}: {files}, {size} characters always on\n",
        status.harness.short(),
        status.branch.as_deref().unwrap_or("a detached HEAD")
    );
    for (name, probe) in [("training", &status.train), ("held-out", &status.holdout)] {
        let Some((probe, value)) = probe.as_ref().and_then(|probe| Some((probe, probe.show_value()?))) else {
            continue;
        };
        let name = if probe.folds.is_some() || probe.seen { probe.side() } else { name };
        let kind = probe.conditions.metric_name();
        let _ = writeln!(
            text,
            "  {kind} {value} on {} {name} cases, with {}",
            probe.figures.rows, probe.conditions.model
        );
    }
    if status.train.is_none() && status.holdout.is_none() {
        text += "  not measured yet\n";
    }
    if !status.uncommitted.is_empty() {
        let _ = writeln!(text, "Uncommitted: {}", status.uncommitted.join(", "));
    }
    match &status.branches[..] {
        [] => {}
        few if few.len() <= BRANCHES_SHOWN => drop(writeln!(text, "Other branches: {}", few.join(", "))),
        many => drop(writeln!(
            text,
            "{} other branches; `git harness gc` puts the finished ones away",
            many.len()
        )),
    }
    match &status.run {
        Some(run) => format!("{text}\n{}", report::run::text(run)),
        None => {
            text + "\nNext: `git harness run` starts a run. In a fresh clone, `git harness fetch` gets your team's figures."
        }
    }
}
