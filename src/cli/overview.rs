//! `git harness` alone: where you stand, and the one next step.

use super::Ui;
use crate::{
    base::{Result, text},
    config::{Config, FILE_NAME},
    git::Repo,
    history::{History, Verdict, runs, summary},
    report,
};

pub fn show(ui: &Ui) -> Result<()> {
    let (state, next) = standing(ui)?;
    ui.show(&serde_json::json!({ "state": state, "next": next }), || {
        format!("{state}\nNext: {next}\n\n`git harness -h` lists the commands.")
    });
    Ok(())
}

fn standing(ui: &Ui) -> Result<(String, String)> {
    let (folder, said) = (ui.folder()?, |state: &str, next: &str| Ok((state.into(), next.into())));
    if Config::find_root(&folder).is_err() {
        return match Repo::open(&folder) {
            Ok(_) => {
                said(&format!("This repository has no {FILE_NAME} yet."), "`git harness init` writes one.")
            }
            Err(_) => said(
                "This folder is in no git repository.",
                "`git harness demo` shows a whole run, and needs no key.",
            ),
        };
    }
    let project = ui.project()?;
    if let Some(path) =
        project.config.data.path.as_ref().filter(|path| !project.config.root.join(path).exists())
    {
        return said(
            &format!("There are no cases yet, since {path} does not exist."),
            "`git harness label LOGS` writes it from your logs. If you have the file, correct [data] path.",
        );
    }
    let (history, head) = (History::new(&project), project.repo.resolve("HEAD"));
    let harness = head.map(|head| project.harness_at(head)).transpose()?;
    let Some(harness) = harness.filter(|harness| !harness.files.is_empty()) else {
        return said(
            "The harness is not committed yet.",
            "commit it, and `git harness check` then tries a few cases.",
        );
    };
    let uncommitted = project.uncommitted(&harness)?;
    if !uncommitted.is_empty() {
        let state =
            format!("The harness has uncommitted changes: {}.", text::line(&uncommitted.join(", "), 200));
        return said(
            &state,
            "`git harness probe` measures them. Commit them before a run, which starts from the last commit.",
        );
    }
    let Some(run) = runs::last(&history)? else {
        let state =
            format!("The harness has {}, and has had no run here.", text::count(harness.files.len(), "file"));
        return said(&state, "`git harness check` tries a few cases, and says what a run will cost.");
    };
    let summary = summary::today(&history, &run)?;
    let left_behind = match summary.verdict {
        Some(Verdict::Kept) => Some(run.start.harness),
        Some(Verdict::Adopted) => {
            summary.adoption.and_then(|merge| Some(project.harness_at(merge).ok()?.digest))
        }
        _ => None,
    };
    if left_behind.is_some_and(|digest| digest != harness.digest) {
        let next = "`git harness probe` measures it, and `git harness run` searches on from it.";
        return said("The harness has changed since the latest run.", next);
    }
    let open = || "A run is open, and has no verdict yet.".to_owned();
    let lines = [
        Some(report::run::verdict(&summary).unwrap_or_else(open)),
        summary.holdout.as_ref().map(report::run::comparison),
    ];
    Ok((lines.into_iter().flatten().collect::<Vec<_>>().join("\n"), report::run::next_step(&summary)))
}
