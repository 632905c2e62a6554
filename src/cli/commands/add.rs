use std::{fs, os::unix::fs::PermissionsExt, path::Path};

use serde::Serialize;

use crate::{
    agent::plugins::Plugin,
    base::{AtPath, Result},
    cli::Ui,
    config::{self, AgentName, FILE_NAME},
    record::{File, Mode},
};

/// Add a ready plugin to the harness in the working tree
#[derive(clap::Args)]
pub struct Args {
    plugin: Plugin,
}

#[derive(Serialize)]
struct Added<'a> {
    plugin: Plugin,
    /// Empty if it was there already.
    changed: Vec<&'a str>,
    needs: &'a str,
}

pub async fn run(Args { plugin }: Args, ui: &Ui) -> Result<()> {
    let project = ui.project()?;
    let root = &project.config.root;
    // Links are followed both ways: the user's settings may be one.
    let existing = |path: &str| root.join(path).canonicalize().ok().map(|real| File::read(&real)).transpose();
    let mut files = plugin.files(&project, &project.working_harness()?.files, existing)?;
    let mut unlisted: Vec<&str> =
        files.keys().filter(|path| !project.layout.contains(path)).map(|path| listed(path)).collect();
    unlisted.dedup();
    if !unlisted.is_empty() {
        let text = fs::read_to_string(root.join(FILE_NAME)).at(FILE_NAME)?;
        files.put(FILE_NAME, config::with_plugins(&text, &unlisted)?);
    }
    for (path, file) in files.iter() {
        write(&root.join(path), file)?;
    }

    let added = Added { plugin, changed: files.keys().map(String::as_str).collect(), needs: plugin.needs() };
    ui.show(&added, || {
        if added.changed.is_empty() {
            return format!("The harness has {} already.", plugin.name());
        }
        let asks = plugin != Plugin::Plan && project.config.executor.agent == Some(AgentName::Codex);
        format!(
            "Added {}:\n  {}\nIt needs {}.{}\nMeasure it with `git harness probe`, and commit it if it helps.",
            plugin.name(),
            added.changed.join("\n  "),
            added.needs,
            if asks { " Codex runs a hook only after each teammate has trusted it." } else { "" },
        )
    });
    Ok(())
}

/// What the config should list for a file: its folder, unless that is a CLI's own.
fn listed(path: &str) -> &str {
    let is_ours = |folder: &&str| folder.contains('/') || !folder.starts_with('.');
    path.rsplit_once('/').map(|(folder, _)| folder).filter(is_ours).unwrap_or(path)
}

fn write(path: &Path, file: &File) -> Result<()> {
    let is_new = !path.exists();
    path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(path, &file.bytes)).at(path)?;
    if is_new && file.mode == Mode::Executable {
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).at(path)?;
    }
    Ok(())
}
