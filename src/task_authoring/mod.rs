//! Making task folders: of past commits, of corrections in agents' logs, and of other tools' test sets.

pub mod import;
pub mod mine;
pub mod past_fix;

use std::{fs, path::Path};

use serde::Serialize;

use crate::{
    base::{AtPath, Result},
    cases::tasks::{self, Checkout, Criteria, Fix, INSTRUCTION, Placed, SETTINGS, Task, Trigger},
    executor::workspace::copy,
    harness::Project,
    record::Files,
};

fn existing(project: &Project) -> Result<Vec<Task>> {
    let root = tasks::root(project)?;
    if tasks::has_none_yet(project) { Ok(Vec::new()) } else { tasks::find(&root, &root) }
}

/// A task that is yet to be written.
#[derive(Default)]
struct NewTask {
    name: String,
    instruction: String,
    metadata: Metadata,
    inputs: Vec<Placed>,
}

#[derive(Default, Serialize)]
struct Metadata {
    domain: Option<String>,
    session: Option<String>,
    fix: Option<Fix>,
    start: Option<Checkout>,
    skill: Option<Trigger>,
    judge: Option<Criteria>,
}

impl NewTask {
    fn fill(&self, folder: &Path) -> Result<()> {
        let settings = toml::to_string(&std::collections::BTreeMap::from([("metadata", &self.metadata)]));
        let mut files = Files::default();
        files.put(SETTINGS, settings.map_err(std::io::Error::other).at(SETTINGS)?);
        files.put(INSTRUCTION, format!("{}\n", self.instruction.trim_end()));
        files.write(folder)?;
        let workspace = folder.join("workspace");
        self.inputs.iter().try_for_each(|Placed { from, to }| copy(from, &workspace.join(to), |_| true))
    }

    /// The folder appears whole or not at all, so an interrupted command leaves no half of a task.
    fn create(&self, root: &Path) -> Result<()> {
        let folder = root.join(&self.name);
        let parent = folder.parent().unwrap_or(root);
        fs::create_dir_all(parent).at(parent)?;
        let hidden = tempfile::Builder::new().prefix(".new").tempdir_in(parent).at(parent)?;
        let draft = hidden.path().join("task");
        self.fill(&draft)?;
        fs::rename(draft, &folder).at(&folder)
    }
}
