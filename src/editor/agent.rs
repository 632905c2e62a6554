//! `[editor] agent`: Claude Code, Codex or OpenCode, with the harness as plain files and none of it loaded.

use std::{rc::Rc, time::Duration};

use super::{EVIDENCE, Ended, Job, JobFolders};
use crate::{
    agent::{
        DEFAULT_TIMEOUT,
        cli::{Cli, unthrottled},
    },
    base::{AtPath, Error, Result},
    config::AgentName,
    model::Account,
    record::{Digest, Ran, names},
    services::Services,
};

pub struct AgentEditor {
    cli: Cli,
    name: String,
    timeout: Duration,
}

impl AgentEditor {
    pub fn new(services: &Rc<Services>, agent: AgentName) -> Result<Self> {
        let runner = &services.project.config.editor;
        Ok(Self {
            cli: Cli::new(services, agent, runner, Account::Editor)?,
            name: runner.agent_label(agent),
            timeout: Duration::from_secs_f64(runner.timeout.unwrap_or(DEFAULT_TIMEOUT)),
        })
    }

    pub fn name(&self) -> String {
        self.name.clone()
    }

    pub fn identity(&self) -> Digest {
        self.cli.identity()
    }

    pub async fn run(&self, job: Job<'_>, folders: &JobFolders) -> Result<Ended> {
        let evidence = folders.evidence.display().to_string();
        // Its file tools expand no variables.
        let mission = format!("{}\n\n{EVIDENCE} is the folder {evidence}", job.mission);
        let run = || async {
            // A try must not find an earlier one's half-made edits.
            std::fs::remove_dir_all(&folders.harness)
                .and_then(|()| std::fs::create_dir(&folders.harness))
                .at(&folders.harness)?;
            job.files.write(&folders.harness)?;
            let mut session = self.cli.prepare(&folders.harness, None, self.timeout)?;
            session.program.read.push(folders.evidence.clone());
            session.program.env.push((EVIDENCE.trim_start_matches('$').into(), evidence.clone()));
            self.cli.run(session, &mission, None).await
        };
        let outcome = match unthrottled(run).await? {
            Ran::Done(outcome) => outcome,
            Ran::Unavailable(reason) => {
                return Err(Error::stopped(format!("the editor's model is unavailable: {reason}"))
                    .hint("run the same command later to resume"));
            }
        };
        let trajectory = outcome.trajectory;
        if let Some(failure) = trajectory.failure {
            return Ok(Ended::Failed(outcome.detail.unwrap_or(failure.describe().into())));
        }
        let arguments: String = trajectory.calls().map(|call| call.arguments.to_string()).collect();
        let opened = job.evidence.keys().filter(|path| names(&arguments, path)).cloned().collect();
        Ok(Ended::Said { said: trajectory.answer().unwrap_or_default().into(), opened })
    }
}
