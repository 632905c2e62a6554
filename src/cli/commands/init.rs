use std::{fs, path::PathBuf};

use crate::{
    base::{AtPath, Error, Result},
    cli::Ui,
    config::FILE_NAME,
    forge,
    git::Repo,
    setup::{self, Given},
};

/// Write .harness.toml for your prompt or agent, and its cases
///
/// What is not given is inferred, and shown. No other file is changed.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    given: Box<Given>,
    /// Replace the config that is here, or with --ci the workflow
    #[arg(long)]
    force: bool,
    /// Write a GitHub Actions workflow that gates pull requests and can start runs. A config that is here stays
    #[arg(long)]
    ci: bool,
}

pub async fn run(args: Args, ui: &Ui) -> Result<()> {
    let root = ui.folder()?;
    let path = root.join(FILE_NAME);
    Repo::open(&root)?;
    if args.ci && path.is_file() {
        let (workflow, text) = workflow(ui, args.force)?;
        ui.show(&serde_json::json!({ "workflow": workflow }), || text);
        return Ok(());
    }
    if path.symlink_metadata().is_ok() && !args.force {
        return Err(Error::input(format!("there is a {FILE_NAME} here already"))
            .hint("edit it, or replace it with --force"));
    }
    let draft = setup::infer(&root, *args.given, args.force)?;
    fs::write(&path, draft.to_string()).at(&path)?;
    let ci = args.ci.then(|| workflow(ui, args.force)).transpose()?.map(|(_, text)| text).unwrap_or_default();
    let next = match &draft.first_command {
        Some(command) => {
            format!("`git harness {command}` gets the cases; then `git harness check` and `git harness run`")
        }
        None => "`git harness check` tries a few cases, and `git harness run` searches for a better harness"
            .into(),
    };
    ui.show(&draft, || {
        let remarks: String = draft.remarks.iter().map(|remark| format!("{remark}\n")).collect();
        let files: String = draft.files.iter().map(|path| format!("Wrote {path}.\n")).collect();
        format!("Wrote {FILE_NAME}:\n\n{draft}\n{files}{remarks}{ci}`git harness skill` lets your own coding agent take it from here.\nNext: {next}.")
    });
    Ok(())
}

fn workflow(ui: &Ui, replace: bool) -> Result<(PathBuf, String)> {
    let (path, secrets) = forge::write_workflow(&ui.project()?, replace)?;
    let source = forge::installed_from()
        .is_none()
        .then(|| "Set SOURCE in it to the git URL of git-harness.\n".to_owned());
    let secrets = secrets.iter().map(|name| format!("Add the secret {name} to Actions.\n"));
    let text =
        format!("Wrote {}.\n{}", path.display(), source.into_iter().chain(secrets).collect::<String>());
    Ok((path, text))
}
