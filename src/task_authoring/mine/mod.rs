//! `tasks mine`: tasks in bulk, from the repo's history and from the agents' logs. Running it again resumes it, since
//! the tasks that exist are passed over, and test results and the editor's answers are cached.

mod history;
mod logs;
mod toolchain;

use std::{cell::Cell, path::PathBuf, rc::Rc};

use futures_util::{Stream, TryStreamExt};
use serde::{Deserialize, Serialize};

use super::{NewTask, existing};
use crate::{
    base::{Result, text},
    cases::tasks::{self, Task},
    editor::{Answer, Edit, Editor, Job},
    record::{Files, Role},
    score::json_in,
    services::Services,
};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Source {
    /// Commits whose tests fail before them and pass after them
    History,
    /// Where you corrected Claude Code or Codex in this repo
    Logs,
}

#[derive(clap::Args)]
pub struct Options {
    /// Where to look [default: both]
    #[arg(long)]
    from: Option<Source>,
    /// Stop when there are this many tasks from each source, with those from before
    #[arg(long, default_value_t = 20, value_name = "N")]
    limit: usize,
    /// A shell command that runs the tests [default: inferred for each commit of a Python, Node or Rust project]
    #[arg(long, value_name = "CMD")]
    test: Option<String>,
    /// A shell command that installs what the tests need into the folder [default: inferred likewise]
    #[arg(long, value_name = "CMD")]
    setup: Option<String>,
    /// Ask no editor: an instruction is then the commit's message, or the request as it was typed
    #[arg(long)]
    no_model: bool,
}

#[derive(Default, Serialize)]
pub struct Mined {
    pub added: Vec<Added>,
    pub passed_over: Vec<PassedOver>,
    /// The tasks that were there before.
    pub existing: usize,
    /// Of those passed over, the ones for which the editor gave no usable answer.
    pub editor_failures: usize,
}

#[derive(Serialize)]
pub struct Added {
    pub task: String,
    /// The commit, or the session's log.
    pub origin: String,
    pub is_private: bool,
}

#[derive(Serialize)]
pub struct PassedOver {
    pub origin: String,
    pub why: String,
}

/// What came of one commit or correction: a task, or why it makes none.
struct Tried {
    origin: String,
    task: Result<NewTask, String>,
}

struct Miner<'a> {
    services: &'a Services,
    options: &'a Options,
    editor: Option<Editor>,
    root: PathBuf,
    existing: Vec<Task>,
    editor_failures: Cell<usize>,
}

pub async fn mine(services: &Rc<Services>, options: &Options) -> Result<Mined> {
    let miner = Miner {
        services,
        options,
        editor: (!options.no_model).then(|| Editor::new(services)).transpose()?,
        root: tasks::root(&services.project)?,
        existing: existing(&services.project)?,
        editor_failures: Cell::new(0),
    };
    let mut mined = Mined { existing: miner.existing.len(), ..Mined::default() };
    if options.from != Some(Source::History) {
        miner.mine_logs(&mut mined).await?;
    }
    if options.from != Some(Source::Logs) {
        miner.mine_history(&mut mined).await?;
    }
    Ok(Mined { editor_failures: miner.editor_failures.get(), ..mined })
}

/// An editor's answer.
#[derive(Deserialize)]
struct Written {
    instruction: String,
    #[serde(default)]
    criteria: Vec<String>,
}

impl Miner<'_> {
    /// Writes tasks as they come, until there are enough with the `known` ones.
    async fn collect(
        &self,
        tries: impl Stream<Item = Result<Tried>>,
        known: usize,
        mined: &mut Mined,
    ) -> Result<()> {
        let (mut tries, mut count) = (std::pin::pin!(tries), known);
        while count < self.options.limit
            && let Some(Tried { origin, task }) = tries.try_next().await?
        {
            match task {
                Ok(mut task) => {
                    if self.root.join(&task.name).exists() {
                        task.name +=
                            &format!("-{}", tasks::name_from(&origin).split('-').next().unwrap_or_default());
                    }
                    task.create(&self.root)?;
                    count += 1;
                    self.services
                        .progress
                        .note(&format!("task {count} of {}: {}", self.options.limit, task.name));
                    mined.added.push(Added {
                        is_private: task.metadata.session.is_some(),
                        task: task.name,
                        origin,
                    });
                }
                Err(why) => {
                    self.services.progress.note(&format!("passed over {origin}: {}", text::line(&why, 200)));
                    mined.passed_over.push(PassedOver { origin, why });
                }
            }
        }
        Ok(())
    }

    /// The editor's task, or why there is none. An answer that has a `fault` goes back once.
    async fn write(
        &self,
        editor: &Editor,
        mission: &str,
        fault: impl Fn(&Written) -> Option<String>,
    ) -> Result<Result<Written, String>> {
        let none = Files::default();
        let job = Job { role: Role::Analyze, mission, files: &none, evidence: &none, salt: "" };
        let check = async |edit: &Edit| {
            let answer =
                json_in(&edit.said, |value| value["instruction"].is_string() || value["skip"].is_string());
            let answer = answer.ok().map(|(value, _)| value).unwrap_or_default();
            if let Some(why) = answer["skip"].as_str().filter(|why| !why.is_empty()) {
                return Ok(Ok(Err(format!("the editor sees no task in it: {why}"))));
            }
            Ok(match Written::deserialize(answer).ok().filter(|it| !it.instruction.trim().is_empty()) {
                None => Err("it does not end with the JSON object".to_owned().into()),
                Some(written) => fault(&written).map_or(Ok(Ok(written)), |fault| Err(fault.into())),
            })
        };
        let why = match editor.ask_until_accepted(job, 1, check).await? {
            Answer::Accepted(written) => return Ok(written),
            Answer::Refused(why) => format!("the editor's answer was refused twice: {why}"),
            Answer::Failed(why) => format!("the editor failed: {why}"),
        };
        self.editor_failures.set(self.editor_failures.get() + 1);
        Ok(Err(why))
    }
}
