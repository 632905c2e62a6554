use std::fmt::Write;

use serde::Serialize;

use crate::{
    base::{Result, secrets, text},
    cli::Ui,
    harness::diff,
    history::{History, Look, VersionSummary},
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
    comparison: Option<Look>,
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
    let summary = history.summary_of(&version)?;
    let [base, own] = [0, summary.versions.len() - 1].map(|place| &summary.versions[place]);
    let diff = diff::unified(&project.harness_at(base.commit)?.files, &version.harness.files);
    let shown = Shown { version: own, comparison: history.notes()?.look(version.harness.digest), diff };
    ui.warn_of(&*history.notes()?);
    ui.show(&shown, || {
        let mut text = format!("{} ({}), harness {}\n\n", own.label, own.commit.short(), version.harness.digest.short());
        if let Some(reasons) = own.reasons.as_ref().filter(|reasons| !reasons.is_empty()) {
            let _ = writeln!(text, "{reasons}\n");
        }
        if own.train.is_none() && own.holdout.is_none() {
            let _ = writeln!(text, "No figures here: `git harness probe {}` measures it, and `git harness fetch` gets your team's.", args.label);
        } else {
            let _ = write!(text, "{}", report::run::versions(&summary));
            let comparison = shown.comparison.as_ref().map(report::run::comparison);
            text.extend(report::run::remarks(&summary).into_iter().chain(comparison).map(|line| line + "\n"));
        }
        format!("{text}\n{}", shown.diff)
    });
    Ok(())
}
