//! After the choice: the deliverable goes to the user, and only then to the verifier.

use std::{fs, path::PathBuf};

use crate::{
    base::{AtPath, Result},
    cases::Case,
    config::OWN_FOLDER,
    executor::workspace::{Workspace, clear, copy},
    harness::{Harness, Project},
    record::{Attempt, Files, Ran},
    services::Services,
};

const ANSWER: &str = "ANSWER.md";

/// Copies the deliverable out of the cache, into a folder that git ignores. One that is there already may have been
/// worked on since, so it is never written over.
pub fn hand_over(project: &Project, name: &str, attempt: &Attempt) -> Result<PathBuf> {
    let shelf = project.config.root.join(OWN_FOLDER).join("output");
    let draft = shelf.join(".partial");
    let mut own = Files::default();
    own.put(".gitignore", "*\n");
    own.write(&shelf)?;
    clear(&draft)?;
    fs::create_dir(&draft).at(&draft)?;
    if !attempt.reply.trim().is_empty() {
        fs::write(draft.join(ANSWER), &attempt.reply).at(&draft)?;
    }
    if let Some(work) = &attempt.work {
        copy(&work.files_folder(), &draft, |_| true)?;
    }
    let files = Files::read(&draft)?;
    let mut output = shelf.join(name);
    for number in 2.. {
        if !output.exists() {
            fs::rename(&draft, &output).at(&output)?;
        } else if !Files::read(&output).is_ok_and(|there| there == files) {
            output = shelf.join(format!("{name}-{number}"));
            continue;
        }
        break;
    }
    clear(&draft).map(|()| output)
}

/// What the task's verifier makes of the deliverable, put into a fresh workspace.
pub async fn score(
    services: &Services,
    case: &Case,
    harness: &Harness,
    attempt: &Attempt,
) -> Result<Option<Ran<f64>>> {
    let work = attempt.work.as_deref();
    // Harbor has verified in the container, which is gone.
    if let Some(reward) = work.and_then(|work| work.reward) {
        return Ok(Some(Ran::Done(reward)));
    }
    if case.task().is_none_or(|task| task.verifier.is_none()) {
        return Ok(None);
    }
    let workspace = Workspace::prepare(services, case, harness).await?;
    work.map(|work| workspace.restore(work)).transpose()?;
    Ok(workspace.verify(None).await?.map(|verdict| verdict.reward))
}
