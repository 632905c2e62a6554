//! Editors: a mission and its evidence in, edits and reasons out.

mod agent;
mod asking;
mod command;
mod model;

use std::{collections::BTreeSet, path::PathBuf, rc::Rc};

use agent::AgentEditor;
pub use asking::{Answer, Refusal};
use command::CommandEditor;
use model::ModelEditor;
use serde::{Deserialize, Serialize};

use crate::{
    base::{Error, Result, secrets, template, text},
    config::{AgentName, FILE_NAME, OWN_FOLDER},
    harness::{Project, diff, without_evals},
    process::Scratch,
    record::{Digest, File, Files, Role},
    services::Services,
};

/// The evidence folder, as a command's environment and a model's paths both name it.
pub const EVIDENCE: &str = "$HARNESS_EVIDENCE";

#[derive(Clone, Copy)]
pub struct Job<'a> {
    pub role: Role,
    pub mission: &'a str,
    pub files: &'a Files,
    pub evidence: &'a Files,
    /// Tells apart jobs that are otherwise the same, so that each is really run.
    pub salt: &'a str,
}

pub struct Edit {
    /// The whole folder afterwards.
    pub files: Files,
    /// With keys redacted.
    pub said: String,
    /// The evidence that was read, where that is known.
    pub opened: BTreeSet<String>,
}

pub enum Edited {
    Done(Edit),
    /// Cut off, timed out or crashed. There is no candidate, and the round goes on.
    Failed(String),
}

/// How one kind of editor ended. Its edits are in its folder.
enum Ended {
    Said { said: String, opened: BTreeSet<String> },
    Failed(String),
}

enum Kind {
    Model(ModelEditor),
    Command(CommandEditor),
    Agent(Box<AgentEditor>),
}

pub struct Editor {
    services: Rc<Services>,
    kind: Kind,
}

impl Editor {
    pub fn new(services: &Rc<Services>) -> Result<Self> {
        let runner = &services.project.config.editor;
        let kind = match (&runner.command, runner.agent) {
            (Some(argv), _) => Kind::Command(CommandEditor::new(services, argv)),
            (None, None | Some(AgentName::Builtin)) if runner.is_set() => {
                Kind::Model(ModelEditor::new(services)?)
            }
            (None, Some(agent)) => Kind::Agent(Box::new(AgentEditor::new(services, agent)?)),
            _ => {
                return Err(Error::input(format!("{FILE_NAME}: [editor] has no model, agent or command"))
                    .hint(r#"add one under [editor], such as model = "anthropic/NAME""#));
            }
        };
        Ok(Self { services: services.clone(), kind })
    }

    pub fn name(&self) -> String {
        match &self.kind {
            Kind::Model(model) => model.name(),
            Kind::Agent(agent) => agent.name(),
            Kind::Command(command) => command.name(),
        }
    }

    fn identity(&self) -> Digest {
        match &self.kind {
            Kind::Model(model) => model.identity(),
            Kind::Agent(agent) => agent.identity(),
            Kind::Command(command) => command.identity(),
        }
    }

    /// Other line ends would make every line of a prompt an edit. In code they may be the very fix.
    fn saved_like(&self, before: &Files, mut after: Files) -> Files {
        for (path, old) in before.iter() {
            let is_prose = self.services.project.layout.is_always_on(path) || path.ends_with(".md");
            if let Some(new) = after.get(path).filter(|new| is_prose && *new != old)
                && let Some((old, text)) = old.as_str().zip(new.as_str())
            {
                let restored = new.with(diff::saved_like(old, text));
                after.insert(path.clone(), restored);
            }
        }
        after
    }

    /// A job that was done before is answered from the cache. An outage stops the run.
    pub async fn run(&self, job: Job<'_>) -> Result<Edited> {
        let shown = without_evals(job.files);
        let mut edited = self.run_shown(Job { files: &shown, ..job }).await?;
        if let Edited::Done(edit) = &mut edited {
            edit.files.extend(job.files.filtered(|path| !shown.contains_key(path)));
        }
        Ok(edited)
    }

    async fn run_shown(&self, job: Job<'_>) -> Result<Edited> {
        // Replies and deliverables are scored whole, so they may still hold a key.
        let without_keys = |(path, file): (&String, &File)| {
            (
                path.clone(),
                file.as_str().map_or(file.clone(), |text| file.with(secrets::redact(text).as_bytes())),
            )
        };
        let (mission, evidence) =
            (secrets::redact(job.mission), job.evidence.iter().map(without_keys).collect());
        let job = Job { mission: &mission, evidence: &evidence, ..job };
        let digests = [self.identity(), job.files.digest(), job.evidence.digest()];
        let key = Digest::of_json(&(digests, job.role, job.mission, job.salt));
        let cache = &self.services.models.cache;
        if let Some(stored) = cache.get::<Stored>(key) {
            return Ok(Edited::Done(stored.onto(job.files)));
        }
        let folders = JobFolders::lay(job)?;
        let ended = match &self.kind {
            Kind::Model(model) => model.run(job, &folders).await?,
            Kind::Agent(agent) => agent.run(job, &folders).await?,
            Kind::Command(command) => command.run(job, &folders).await?,
        };
        let (said, opened) = match ended {
            Ended::Said { said, opened } => (secrets::redact(said.trim()).into_owned(), opened),
            Ended::Failed(reason) => return Ok(Edited::Failed(secrets::redact(&reason).into_owned())),
        };
        let after = match job.role.edits().then(|| Files::read(&folders.harness)).transpose() {
            Ok(Some(mut after)) => {
                after.retain(|path, _| job.files.contains_key(path) || !is_litter(path));
                self.saved_like(job.files, after)
            }
            Ok(None) => job.files.clone(),
            Err(error) => return Ok(Edited::Failed(format!("left a file that cannot be read: {error}"))),
        };
        let changes = job.files.changes(&after);
        let holds_key = |file: &File| !secrets::find(&file.text()).is_empty();
        let storable = !changes.iter().filter_map(|change| change.after).any(holds_key);
        let changes = changes.iter().map(|change| (change.path.into(), change.after.cloned())).collect();
        let stored = Stored { changes, said, opened };
        if storable {
            cache.put(key, &stored)?;
        }
        Ok(Edited::Done(stored.onto(job.files)))
    }
}

/// What an editor's tools leave behind when it tries out its scripts.
fn is_litter(path: &str) -> bool {
    path.split('/').any(|part| ["__pycache__", ".pytest_cache", ".ruff_cache", ".DS_Store"].contains(&part))
}

/// An edit without the files that it left alone.
#[derive(Serialize, Deserialize)]
struct Stored {
    changes: Vec<(String, Option<File>)>,
    said: String,
    opened: BTreeSet<String>,
}

impl Stored {
    fn onto(self, before: &Files) -> Edit {
        let mut files = before.clone();
        for (path, file) in self.changes {
            match file {
                Some(file) => files.insert(path, file),
                None => files.remove(&path),
            };
        }
        Edit { files, said: self.said, opened: self.opened }
    }
}

/// A job laid out on disk: plain folders, with no git history to read.
struct JobFolders {
    harness: PathBuf,
    evidence: PathBuf,
    _scratch: Scratch,
}

impl JobFolders {
    fn lay(job: Job) -> Result<Self> {
        let scratch = Scratch::new("editor")?;
        let (harness, evidence) = (scratch.path().join("harness"), scratch.path().join("evidence"));
        job.files.write(&harness)?;
        job.evidence.write(&evidence)?;
        Ok(Self { harness, evidence, _scratch: scratch })
    }
}

/// Renders a mission from the team's `.harness/missions/NAME.md` if there is one, else from `default`.
pub fn mission(project: &Project, name: &str, default: &str, values: impl Serialize) -> Result<String> {
    let own = format!("{OWN_FOLDER}/missions/{name}.md");
    let path = project.config.root.join(&own);
    if !path.exists() {
        return template::render(name, default, values);
    }
    template::render(&own, &text::read(&path)?, values)
}
