use serde::Serialize;

use crate::{
    base::Result,
    cli::Ui,
    harness::diff,
    history::{GateTest, History, Summary, VersionSummary, private, summary},
    report::{figures, run},
    services::Services,
};

/// Show a version: its reasons, its figures and its edits
///
/// It calls no model.
#[derive(clap::Args)]
pub struct Args {
    /// A candidate, such as dom1, or a git revision
    #[arg(default_value = "HEAD", value_name = "VERSION")]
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
        let found = super::report::suspects(&Services::looking(ui.project()?, ui.progress.clone())?).await?;
        ui.show(&found, || found.csv());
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
        let head =
            format!("{} ({}), harness {}", own.label, own.commit.short(), version.harness.digest.short());
        let reasons = own.reasons.as_ref().map(|reasons| private::recall(&history, reasons).to_string());
        let parts =
            [head, reasons.unwrap_or_default(), measured(&summary, &shown, &args.label), shown.diff.clone()];
        parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
    });
    Ok(())
}

fn measured(summary: &Summary, shown: &Shown, name: &str) -> String {
    let (own, versions) = (shown.version, summary.versions.iter());
    if own.train.is_none() && own.holdout.is_none() {
        return format!(
            "No figures here: `git harness probe {name}` measures it, and `git harness fetch` gets your team's."
        );
    }
    let train = versions.clone().filter(|_| own.train.is_some()).map(|one| (one.label.clone(), &one.train));
    let tested = own
        .holdout
        .iter()
        .flat_map(|test| versions.clone().map(|one| (run::at_gate(&one.label, test), &one.holdout)));
    let rows = train.chain(tested).filter_map(|(name, probe)| Some((name, Some(probe.as_ref()?))));
    let table = figures::probes("version", rows).to_string().trim_end().to_owned();
    let lines = [table]
        .into_iter()
        .chain(run::remarks(summary))
        .chain(shown.comparison.as_ref().map(run::comparison));
    lines.collect::<Vec<_>>().join("\n")
}
