use serde_json::json;

use crate::{
    base::{Error, Result},
    cli::Ui,
    config::Config,
    git::{Hook, Repo},
    harness::Project,
    validate::{self, Findings, Violation},
};

/// Check staged changes to the harness before each commit
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Add the check to the pre-commit hook, keeping what is there
    Install,
    /// Take the check out of the pre-commit hook
    Uninstall,
    /// Do what the hook does: check the staged changes of every harness in the repo
    Run,
}

pub async fn run(args: Args, ui: &Ui) -> Result<()> {
    let repo = Repo::open(&ui.folder()?);
    let show = |hook: &Hook, installed: bool, words: &str| {
        let path = hook.path.display().to_string();
        ui.show(&json!({ "hook": path, "installed": installed }), || format!("{words} {path}."));
    };
    match args.action {
        Action::Install => {
            let hook = Hook::locate(&repo?)?;
            hook.install()?;
            show(&hook, true, "Installed the check in");
        }
        Action::Uninstall => {
            let hook = Hook::locate(&repo?)?;
            show(
                &hook,
                false,
                if hook.uninstall()? { "Removed the check from" } else { "The check is not in" },
            );
        }
        Action::Run => {
            let findings = Findings {
                violations: or_pass(ui, repo.and_then(|repo| check(&repo, ui))),
                ..Findings::default()
            };
            ui.show(&findings, String::new);
            let hint = "fix it and stage the fix; `git commit --no-verify` skips this check";
            findings.require("this commit").map_err(|refusal: Error| refusal.hint(hint))?;
        }
    }
    Ok(())
}

/// The violations of every harness, with their paths from the top of the repo.
fn check(repo: &Repo, ui: &Ui) -> Result<Vec<Violation>> {
    let (staged, mut violations) = (repo.staged()?, Vec::new());
    for root in validate::config_roots(repo, &staged)? {
        let found = Config::load(&root).and_then(Project::new).and_then(|project| {
            let found = validate::check_staged(&project, &staged, &*ui.progress)?.violations.into_iter();
            Ok(found
                .map(|found| Violation { path: project.repo.path_from_top(&found.path), ..found })
                .collect())
        });
        violations.extend(or_pass(ui, found));
    }
    Ok(violations)
}

/// A check that cannot be made must not block anyone's work.
fn or_pass(ui: &Ui, found: Result<Vec<Violation>>) -> Vec<Violation> {
    found
        .inspect_err(|error| ui.progress.note(&format!("git harness: not checked: {error}")))
        .unwrap_or_default()
}
