use crate::{base::Result, cli::Ui, harness::diff, history::History};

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
    let (before, after) = match (args.b, history.candidate(first.commit)) {
        (Some(second), _) => (first.harness, history.named(&second)?.harness),
        (None, Some(_)) => {
            (project.harness_at(history.origin(first.commit, project.repo.head()?)?)?, first.harness)
        }
        (None, None) => (first.harness, project.working_harness()?),
    };
    let patch = diff::unified(&before.files, &after.files);
    ui.show(&serde_json::json!({ "before": before.digest, "after": after.digest, "diff": patch }), || {
        patch.clone()
    });
    Ok(())
}
