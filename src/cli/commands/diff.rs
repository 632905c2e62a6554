use crate::{
    base::{Error, Result},
    cli::Ui,
    harness::{Harness, diff},
    history::{Arrival, History, Label, timeline},
};

/// Show how two versions of the harness differ
#[derive(clap::Args)]
pub struct Args {
    /// Alone: a candidate against what it started from, or any other revision against the working tree
    /// [default: what the last adoption changed]
    a: Option<String>,
    b: Option<String>,
}

pub async fn run(args: Args, ui: &Ui) -> Result<()> {
    let project = ui.project()?;
    let history = History::new(&project);
    let (before, after) = match &args.a {
        Some(first) => named(&history, first, args.b.as_deref())?,
        None => last_adoption(&history)?,
    };
    let patch = diff::unified(&before.files, &after.files);
    ui.show(&serde_json::json!({ "before": before.digest, "after": after.digest, "diff": patch }), || {
        patch.clone()
    });
    Ok(())
}

fn named(history: &History, first: &str, second: Option<&str>) -> Result<(Harness, Harness)> {
    let (project, first) = (history.project, history.named(first)?);
    // A rebase merge or a cherry-pick leaves a candidate's trailers on the user's own commits.
    let is_candidate = history.tip(&first.label)?.is_some()
        || Label::parse(&first.label).is_some()
        || (history.candidate(first.commit).is_some()
            && !project.repo.is_ancestor(first.commit, project.repo.head()?));
    Ok(match second {
        Some(second) => (first.harness, history.named(second)?.harness),
        None if is_candidate => (project.harness_at(history.started_from(first.commit)?)?, first.harness),
        None => (first.harness, project.working_harness()?),
    })
}

fn last_adoption(history: &History) -> Result<(Harness, Harness)> {
    let log = timeline::log(history, history.repo().head()?, usize::MAX)?;
    let Some([after, before]) = log.windows(2).find(|pair| pair[0].arrival == Arrival::Adopted) else {
        return Err(Error::input("this branch has adopted no version yet")
            .hint("name a candidate, or run `git harness diff HEAD` for your uncommitted changes"));
    };
    Ok((history.project.harness_at(before.commit)?, history.project.harness_at(after.commit)?))
}
