use crate::{
    base::{Error, Result},
    cli::{Ui, pull_requests::PullRequests},
    config::Via,
    history::{History, revert},
    round::Lock,
};

/// Restore an earlier version of the harness, as a new commit
///
/// It calls no model. Other files and the library stay as they are. With via = "pr" the commit goes into a pull request.
#[derive(clap::Args)]
pub struct Args {
    /// The version to go back to: a name or a commit from `log` [default: the one before the newest]
    #[arg(value_name = "VERSION")]
    to: Option<String>,
}

pub async fn run(args: Args, ui: &Ui) -> Result<()> {
    let project = ui.project()?;
    let (history, repo) = (History::new(&project), &project.repo);
    let _lock = Lock::take(repo)?;
    let head = history.head()?;
    let to = revert::earlier(&history, &head, args.to.as_deref())?;
    let (mut branch, mut opened) = (repo.branch(), None);
    let commit = if project.config.adopt.via == Via::Pr {
        let requests = PullRequests::for_winners(&history, ui)?;
        let label = format!("revert-{}-to-{}", head.commit.short(), to.commit.short());
        let old = history.tip(&label)?;
        let commit = old.map_or_else(|| revert::commit(&history, &head, &to), Ok)?;
        old.is_none().then(|| history.set_branch(&label, None, commit)).transpose()?;
        if let Some(requests) = requests {
            opened = Some(requests.send_commit(&label, commit).await?);
        }
        branch = Some(history.branch_name(&label));
        commit
    } else {
        let commit = revert::commit(&history, &head, &to)?;
        let changed = repo.changed_paths(head.commit, commit)?;
        let dirty = repo.uncommitted(&changed.iter().map(String::as_str).collect::<Vec<_>>())?;
        if !dirty.is_empty() {
            return Err(Error::input(format!("you have uncommitted changes in {}", dirty.join(", ")))
                .hint("commit or stash them first"));
        }
        repo.fast_forward(commit)?;
        commit
    };
    let shown =
        serde_json::json!({ "commit": commit, "branch": branch, "restored": to, "pull_request": opened });
    ui.show(&shown, || {
        let (name, place) =
            (to.label.clone().unwrap_or(to.commit.short()), branch.as_deref().unwrap_or("HEAD"));
        let request = opened.map(|opened| opened.to_string()).unwrap_or_default();
        format!("Commit {} on {place} restores the harness of {name}.\n{request}", commit.short())
    });
    Ok(())
}
