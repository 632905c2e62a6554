//! `[editor] command`: any program, in the sandbox.

use std::{collections::BTreeSet, path::Path, rc::Rc, time::Duration};

use backon::{ExponentialBuilder, Retryable};

use super::{EVIDENCE, Ended, Job, JobFolders};
use crate::{
    agent::DEFAULT_TIMEOUT,
    base::{AtPath, Error, Result},
    model::Account,
    process::{self, End, Program, Sandbox},
    record::Digest,
    services::Services,
};

const RETRIES: ExponentialBuilder =
    ExponentialBuilder::new().with_min_delay(Duration::from_millis(300)).with_max_times(2);

pub struct CommandEditor {
    services: Rc<Services>,
    sandbox: Sandbox,
    name: String,
    argv: Vec<String>,
}

impl CommandEditor {
    pub fn new(services: &Rc<Services>, argv: &[String]) -> Self {
        let project = &services.project;
        // An argument that names a harness file means the editor's own copy of it.
        let resolved = process::resolve(argv, &project.config.root).into_iter().zip(argv);
        let resolved =
            resolved.map(|(path, word)| if project.layout.contains(word) { word.clone() } else { path });
        Self {
            services: services.clone(),
            sandbox: Sandbox::new(&project.config, &project.repo),
            name: process::name(argv, &project.config.root),
            argv: resolved.collect(),
        }
    }

    pub fn name(&self) -> String {
        self.name.clone()
    }

    /// The command line, and the content of the files that it names.
    pub fn identity(&self) -> Digest {
        let files = self.argv.iter().map(Path::new).filter(|path| path.is_absolute() && path.is_file());
        Digest::of(files.flat_map(std::fs::read)).with(self.argv.join(" "))
    }

    pub async fn run(&self, job: Job<'_>, folders: &JobFolders) -> Result<Ended> {
        let timeout = self.services.project.config.editor.timeout.unwrap_or(DEFAULT_TIMEOUT);
        let mut program = Program {
            stdin: job.mission.into(),
            env: vec![
                ("HARNESS_ROLE".into(), job.role.name().into()),
                (EVIDENCE.trim_start_matches('$').into(), folders.evidence.display().to_string()),
            ],
            timeout: Duration::from_secs_f64(timeout),
            read: vec![folders.evidence.clone()],
            ..Program::new(&self.argv, &folders.harness)
        };
        program.env.extend(process::key(self.services.project.config.editor.api_key_env.as_deref()));
        let run = || async {
            let _busy = self.services.models.meter.start(Account::Editor).await?;
            let exit = self.sandbox.run(program.clone()).await?;
            if exit.end == End::OUTAGE {
                // The next try must not find this one's half-made edits.
                std::fs::remove_dir_all(&folders.harness).at(&folders.harness)?;
                job.files.write(&folders.harness)?;
            }
            Ok::<_, Error>(exit)
        };
        let ended = || async {
            match run().await {
                Ok(exit) if exit.end == End::OUTAGE => Err(exit.describe()),
                Ok(exit) if !exit.succeeded() => Ok(Ok(Ended::Failed(exit.describe()))),
                other => Ok(other.map(|exit| Ended::Said { said: exit.stdout, opened: BTreeSet::new() })),
            }
        };
        ended.retry(RETRIES).await.map_err(|ending| {
            Error::stopped(format!("the editor reports an outage: it {ending}"))
                .hint("run the same command later to resume")
        })?
    }
}
