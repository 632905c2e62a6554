use std::path::PathBuf;

use crate::{
    base::{Error, Result},
    cli::Ui,
    config::{Config, FILE_NAME},
    git::{Oid, Repo},
    harness::Project,
    history::History,
    proof::verdict::Ruling,
    report,
    round::{self, CheckedChange},
};

/// Test a change to the harness, as CI does for a pull request
///
/// It prints a summary in Markdown.
/// The rules, the data and the commands are those of BASE. Both versions are run afresh on every case. It exits 1 if
/// the change breaks a rule, a guard or a must-pass case, or loses more than chance explains.
#[derive(clap::Args)]
pub struct Args {
    /// The branch or commit that the change is for
    base: String,
    /// The change: a git revision, or a candidate
    #[arg(default_value = "HEAD")]
    head: String,
    /// Check only the rules, which needs no key
    #[arg(long)]
    no_model: bool,
}

pub async fn run(args: Args, ui: &Ui) -> Result<()> {
    let repo = Repo::open(&ui.folder()?)?;
    let labelled = || History::new(&ui.project().ok()?).resolve(&args.base).ok();
    let base = repo.resolve(&args.base).or_else(labelled).ok_or_else(|| {
        Error::input(format!("{} is not a commit in this clone", args.base))
            .hint("fetch it first; a checkout in CI often holds only one commit")
    })?;
    let Some(project) = project_at(&repo, base)? else {
        let adds_it = |&head: &Oid| {
            places(&repo).iter().any(
                |(_, path)| matches!(repo.file_at(head, path), Ok(Some(file)) if file.as_str().is_some()),
            )
        };
        let head = repo.resolve(&args.head).filter(adds_it).ok_or_else(|| {
            Error::input(format!("neither {} nor {} has a {FILE_NAME} for this folder", args.base, args.head))
                .hint("run the command in the harness's folder, or start with `git harness init`")
        })?;
        let gated = CheckedChange::new(Ruling::Unconfigured, base, head);
        ui.show(&gated, || report::pull_request::gate(&gated));
        return Ok(());
    };
    let head = History::new(&project).resolve(&args.head)?;
    if args.head == "HEAD" && project.working_harness()?.digest != project.harness_at(head)?.digest {
        ui.progress.note("The harness has uncommitted changes. Only what is committed is checked.");
    }
    let gated = round::check_change(&project, base, head, !args.no_model, ui.progress.clone()).await?;
    ui.show(&gated, || report::pull_request::gate(&gated));
    match gated.verdict {
        Ruling::Violation => {
            Err(Error::refused("the change breaks the rules").hint("the summary gives each fix"))
        }
        Ruling::Regression => {
            Err(Error::refused("the change is a regression").hint("the summary has the figures"))
        }
        _ => Ok(()),
    }
}

/// Under the nearest config that `base` holds. An untracked config is the user's own, so it will do too.
fn project_at(repo: &Repo, base: Oid) -> Result<Option<Project>> {
    for (root, path) in places(repo) {
        if let Some(file) = repo.file_at(base, &path)? {
            return match Config::parse(&file.bytes, &root) {
                // The change that saves it as UTF-8 must be able to pass.
                Err(_) if file.as_str().is_none() => Ok(None),
                config => Project::new(config?).map(Some),
            };
        }
        if root.join(FILE_NAME).is_file() && !repo.is_tracked(&path) {
            return Project::find(&root).map(Some);
        }
    }
    Ok(None)
}

/// Each folder that may hold the config, nearest first, with the config's path from here.
fn places(repo: &Repo) -> Vec<(PathBuf, String)> {
    let folder = repo.folder();
    let roots = folder.ancestors().take_while(|root| root.starts_with(repo.top()));
    roots.enumerate().map(|(up, root)| (root.components().collect(), "../".repeat(up) + FILE_NAME)).collect()
}
