//! The user's own pipeline, run once per case.

use std::{cell::OnceCell, rc::Rc, time::Duration};

use tokio::sync::Semaphore;

use super::{Attempts, Job, each, store::Store, workspace::Workspace};
use crate::{
    base::{Error, Result, secrets, text},
    cases::Case,
    config::{FILE_NAME, Runner},
    harness::{Code, Export, Harness},
    model::Account,
    process::{End, Exit, Program},
    record::{Attempt, Digest, Ran, Usage},
    services::Services,
};

/// `EX_TEMPFAIL`
pub(super) const OUTAGE: End = End::Status(75);
/// The pause before each retry of an outage, in seconds.
pub(super) const PAUSES: [f64; 3] = [0.25, 1.0, 4.0];
const DEFAULT_CONCURRENCY: usize = 8;

pub struct CommandExecutor {
    pub(super) services: Rc<Services>,
    runner: Runner,
    pub(super) code: Code,
    pub(super) slots: Semaphore,
    store: Store,
}

impl CommandExecutor {
    pub fn new(services: &Rc<Services>, runner: &Runner, command: &[String]) -> Result<Self> {
        if runner.batch && services.project.config.data.tasks.is_some() {
            return Err(Error::input(format!(
                "{FILE_NAME}: batch = true cannot give each task its own folder"
            ))
            .hint("leave `batch` out"));
        }
        Ok(Self {
            services: services.clone(),
            runner: runner.clone(),
            code: Code::read(&services.project, command)?,
            slots: Semaphore::new(width(runner)),
            store: Store::new(&services.models.cache),
        })
    }

    pub fn name(&self) -> String {
        let words = self.runner.command.iter().flatten().map(String::as_str).collect::<Vec<_>>();
        text::line(&secrets::redact(&words.join(" ")), 60)
    }

    pub fn identity(&self) -> Digest {
        Digest::of_json(&(self.code.digest, self.runner.batch, self.runner.timeout))
    }

    pub fn preview(&self, case: &Case) -> String {
        let input =
            if self.runner.batch { super::command_batch::question(0, case).into() } else { case.text() };
        format!("$ {}\n{input}", self.name())
    }

    fn key(&self, harness: &Harness, (case, trial): Job) -> Digest {
        Digest::of_json(&(self.identity(), harness.digest, case.key, trial))
    }

    pub fn cached(&self, harness: &Harness, job: Job) -> Option<Attempt> {
        self.store.get(self.key(harness, job))
    }

    pub(super) fn store(&self, harness: &Harness, job: Job, attempt: Attempt) -> Result<Ran<Attempt>> {
        self.store.put(self.key(harness, job), attempt)
    }

    pub fn run<'a>(&'a self, harness: &'a Harness, jobs: Vec<Job<'a>>) -> Attempts<'a> {
        if self.runner.batch {
            return self.run_batch(harness, jobs);
        }
        let export = Rc::new(OnceCell::new());
        each(jobs, width(&self.runner), move |job| {
            let export = export.clone();
            async move {
                let _slot = self.slots.acquire().await;
                let export =
                    export.get_or_init(|| self.code.export(harness)).as_ref().map_err(Error::clone)?;
                self.run_one(export, harness, job).await
            }
        })
    }

    pub(super) fn cost(&self, usage: &Usage) -> Option<f64> {
        self.runner.price?.cost(usage)
    }

    pub(super) fn program(&self, export: &Export, default_timeout: f64) -> Program {
        let mut program = export.program();
        program.timeout = Duration::from_secs_f64(self.runner.timeout.unwrap_or(default_timeout));
        if let Some((name, Ok(key))) =
            self.runner.api_key_env.as_ref().map(|name| (name, std::env::var(name)))
        {
            secrets::remember(&key);
            program.env.push((name.clone(), key));
        }
        program
    }

    async fn run_one(&self, export: &Export, harness: &Harness, job: Job<'_>) -> Result<Ran<Attempt>> {
        let (case, mut pauses) = (job.0, PAUSES.iter());
        let (exit, workspace) = loop {
            let mut program =
                self.program(export, case.task().and_then(|task| task.timeout).unwrap_or(600.0));
            program.stdin = case.text().as_bytes().into();
            let workspace = match case.task() {
                Some(_) => Some(Workspace::prepare(&self.services, case, harness).await?),
                None => None,
            };
            program.dir = workspace.as_ref().map_or(program.dir, |workspace| workspace.path().into());
            let exit = {
                let _busy = self.services.models.meter.start(Account::Executor).await?;
                export.run(program).await?
            };
            match pauses.next() {
                _ if exit.end != OUTAGE => break (exit, workspace),
                Some(&seconds) => tokio::time::sleep(Duration::from_secs_f64(seconds)).await,
                None => return Ok(Ran::Unavailable(format!("the command {}", exit.describe()))),
            }
        };
        let mut attempt = attempt(&exit);
        if let Some(workspace) = workspace {
            match workspace.finish(self.key(harness, job), None).await? {
                Ran::Done(work) => attempt.work = Some(Box::new(work)),
                Ran::Unavailable(reason) => return Ok(Ran::Unavailable(reason)),
            }
        }
        self.store(harness, job, attempt)
    }
}

fn width(runner: &Runner) -> usize {
    runner.concurrency.unwrap_or(DEFAULT_CONCURRENCY).min(Semaphore::MAX_PERMITS)
}

pub(super) fn attempt(exit: &Exit) -> Attempt {
    let failure = exit.end.failure();
    let reply = exit.stdout.trim_end_matches(['\r', '\n']);
    Attempt {
        reply: if failure.is_some() { text::clip(reply, 4000).into() } else { reply.into() },
        failure,
        detail: failure.map(|_| format!("the command {}", exit.describe())),
        seconds: exit.seconds,
        ..Attempt::default()
    }
}
