use crate::{
    base::{Error, Result},
    cli::{
        Ui,
        pull_requests::{PullRequests, winner},
    },
    history::{History, Version, runs, summary},
    probe::Bench,
    report,
    round::{Context, review},
};

/// Push a candidate, and open or update its pull request
///
/// It calls no model. It works with GitHub and GitLab. For another forge, use `push` and `pr --dry-run`.
#[derive(clap::Args)]
pub struct Args {
    /// [default: the latest run's winner]
    #[arg(value_name = "CANDIDATE")]
    label: Option<String>,
    /// Print the body, and send nothing
    #[arg(long)]
    dry_run: bool,
    /// The branch to merge into [default: the checked-out one, or the remote's default]
    #[arg(long, value_name = "BRANCH")]
    base: Option<String>,
    /// The remote that gets the request, when the branch is pushed to a fork of it
    #[arg(long, value_name = "REMOTE")]
    into: Option<String>,
    #[command(flatten)]
    remote: super::push::RemoteArg,
}

pub async fn run(args: Args, ui: &Ui) -> Result<()> {
    let bench = Bench::new(&ui.services()?)?;
    let context = Context::new(&bench)?;
    let history = &context.history;
    let version = match &args.label {
        Some(label) => history.named(label)?,
        None => {
            let last = runs::last(history)?.map(|start| summary::of_run(history, &start)).transpose()?;
            let won = last.map(|last| winner(history, &last)).transpose()?.flatten().ok_or_else(|| {
                Error::input("the latest run has no winner to send")
                    .hint("name a candidate, as in `git harness pr inv1`; `git harness status` lists them")
            })?;
            let rebased = history.tip(&won.label)?.filter(|&tip| history.is_rebased(won.commit, tip));
            history.version(&won.label, rebased.unwrap_or(won.commit))?
        }
    };
    let version = as_candidate(history, version)?;
    if args.dry_run {
        let review = review::review(&context, &version).await?;
        let body = report::pull_request::body(&review);
        ui.show(&serde_json::json!({ "title": review.title, "body": body }), || body.clone());
        return Ok(());
    }
    let requests =
        PullRequests::new(history, args.remote.remote.as_deref(), args.into.as_deref(), args.base)?;
    let opened = requests.send(&context, version).await?;
    ui.show(&opened, || opened.to_string());
    Ok(())
}

/// Under its own label, by whatever name it was given.
fn as_candidate(history: &History, version: Version) -> Result<Version> {
    let branch = history
        .branches()?
        .into_iter()
        .find(|(label, tip)| *label == version.label && *tip == version.commit);
    let own = history.candidate(version.commit).map(|own| own.label);
    let label = branch
        .map(|(label, _)| label)
        .or(own)
        .filter(|label| !label.contains(|c: char| !c.is_alphanumeric() && !"-_./".contains(c)));
    let label = label.ok_or_else(|| {
        Error::input(format!("{} is not a candidate", version.label))
            .hint("open an ordinary pull request for it; `git harness gate` measures those")
    })?;
    Ok(Version { label, ..version })
}
