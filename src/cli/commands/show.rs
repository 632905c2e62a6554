use std::fmt::Write;

use serde::Serialize;

use crate::{
    base::{Result, secrets, text},
    cli::Ui,
    harness::diff,
    history::{GateTest, History, VersionSummary, summary},
    probe::Bench,
    report::{self, page},
    services::Services,
};

/// Show a version: its reasons, its figures and its edits. Calls no model
#[derive(clap::Args)]
pub struct Args {
    /// A label or a git revision
    #[arg(default_value = "HEAD")]
    label: String,
    /// Instead, list as CSV the training cases that every version gets wrong in the same way: their labels may be
    /// wrong
    #[arg(long)]
    suspects: bool,
}

#[derive(Serialize)]
struct Shown<'a> {
    #[serde(flatten)]
    version: &'a VersionSummary,
    /// Against its base, if it was a winner.
    comparison: Option<GateTest>,
    diff: String,
}

pub async fn run(args: Args, ui: &Ui) -> Result<()> {
    if args.suspects {
        let found =
            page::suspects(&Bench::new(&Services::looking(ui.project()?, ui.progress.clone())?)?).await?;
        let (suspects, versions) =
            (text::count(found.suspects.len(), "suspect label"), text::count(found.versions, "version"));
        ui.progress.note(&format!("{suspects}, from the cached replies of {versions}"));
        ui.show(&found, || secrets::redact(&found.csv()).into());
        return Ok(());
    }
    let project = ui.project()?;
    let history = History::new(&project);
    let version = history.named(&args.label)?;
    let mut summary = summary::of_version(&history, &version)?;
    let diff = diff::unified(&project.harness_at(summary.versions[0].commit)?.files, &version.harness.files);
    // A version that changes nothing, or the oldest in this clone, has no base beside it.
    if diff.is_empty() {
        summary.versions.drain(..summary.versions.len() - 1);
    }
    let own = &summary.versions[summary.versions.len() - 1];
    let shown = Shown { version: own, comparison: history.notes()?.gate_test(version.harness.digest), diff };
    ui.warn_of(&*history.notes()?);
    ui.show(&shown, || {
        let mut text = format!("{} ({}), harness {}\n\n", own.label, own.commit.short(), version.harness.digest.short());
        if let Some(reasons) = own.reasons.as_ref().filter(|reasons| !reasons.is_empty()) {
            let _ = writeln!(text, "{}\n", crate::history::private::recall(&history, reasons));
        }
        if own.train.is_none() && own.holdout.is_none() {
            let _ = writeln!(text, "No figures here: `git harness probe {}` measures it, and `git harness fetch` gets your team's.", args.label);
        } else {
            let versions = summary.versions.iter();
            let train = versions.clone().filter(|_| own.train.is_some()).map(|one| (one.label.clone(), &one.train));
            let held_out = own.holdout.iter().flat_map(|test| versions.clone().map(|one| (format!("{}, {}", one.label, test.side()), &one.holdout)));
            let rows = train.chain(held_out).filter_map(|(name, probe)| Some((name, Some(probe.as_ref()?))));
            let _ = write!(text, "{}", report::run::probes("version", rows));
            let comparison = shown.comparison.as_ref().map(report::run::comparison);
            text.extend(report::run::remarks(&summary).into_iter().chain(comparison).map(|line| line + "\n"));
        }
        format!("{text}\n{}", shown.diff)
    });
    Ok(())
}
