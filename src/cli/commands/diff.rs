use crate::{
    base::Result,
    cli::Ui,
    harness::diff,
    history::{History, Label},
};

/// Show how two versions of the harness differ
#[derive(clap::Args)]
pub struct Args {
    /// Alone: a candidate against what it started from, or any other revision against the working tree
    a: String,
    b: Option<String>,
}

pub async fn run(args: Args, ui: &Ui) -> Result<()> {
    let project = ui.project()?;
    let history = History::new(&project);
    let first = history.named(&args.a)?;
    // A rebase merge or a cherry-pick leaves a candidate's trailers on the user's own commits.
    let is_candidate = history.tip(&first.label)?.is_some()
        || Label::parse(&first.label).is_some()
        || (history.candidate(first.commit).is_some()
            && !project.repo.is_ancestor(first.commit, project.repo.head()?));
    let (before, after) = match args.b {
        Some(second) => (first.harness, history.named(&second)?.harness),
        None if is_candidate => (project.harness_at(history.started_from(first.commit)?)?, first.harness),
        None => (first.harness, project.working_harness()?),
    };
    let patch = diff::unified(&before.files, &after.files);
    ui.show(&serde_json::json!({ "before": before.digest, "after": after.digest, "diff": patch }), || {
        patch.clone()
    });
    Ok(())
}
