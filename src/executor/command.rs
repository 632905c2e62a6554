//! The user's own pipeline, run once per case.

use std::{cell::RefCell, collections::VecDeque, rc::Rc, time::Duration};

use futures_util::{StreamExt, stream};
use tokio::sync::Semaphore;

use super::{Attempts, Job, each, store::Store, workspace::Workspace};
use crate::{
    base::{Error, Result, secrets, text},
    cases::Case,
    config::{FILE_NAME, Runner},
    harness::{Code, Export, Harness},
    model::Account,
    process::{self, End, Exit, Program},
    record::{Attempt, Digest, Ran, Usage},
    services::Services,
};

/// `EX_TEMPFAIL`
pub(super) const OUTAGE: End = End::Status(75);
/// The pause before each retry of an outage, in seconds.
pub(super) const PAUSES: [f64; 3] = [0.25, 1.0, 4.0];
const DEFAULT_CONCURRENCY: usize = 8;
const KEPT_EXPORTS: usize = 4;

pub struct CommandExecutor {
    pub(super) services: Rc<Services>,
    runner: Runner,
    code: Code,
    /// Those of the harnesses that ran last, since a large repo is slow to copy.
    exports: RefCell<VecDeque<(Digest, Rc<Export>)>>,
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
            exports: RefCell::default(),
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
        match self.export(harness) {
            Err(error) => stream::iter([Err(error)]).boxed_local(),
            Ok(export) if self.runner.batch => self.run_batch(export, harness, jobs),
            Ok(export) => {
                each(jobs, width(&self.runner), move |job| self.run_one(export.clone(), harness, job))
            }
        }
    }

    fn export(&self, harness: &Harness) -> Result<Rc<Export>> {
        let mut exports = self.exports.borrow_mut();
        if let Some((_, export)) = exports.iter().find(|(digest, _)| *digest == harness.digest) {
            return Ok(export.clone());
        }
        exports.truncate(KEPT_EXPORTS - 1);
        exports.push_front((harness.digest, Rc::new(self.code.export(harness)?)));
        Ok(exports[0].1.clone())
    }

    pub(super) fn cost(&self, usage: &Usage) -> Option<f64> {
        self.runner.price?.cost(usage)
    }

    pub(super) fn program(&self, export: &Export, default_timeout: f64) -> Program {
        let mut program = export.program();
        program.timeout = Duration::from_secs_f64(self.runner.timeout.unwrap_or(default_timeout));
        program.env.extend(process::key(self.runner.api_key_env.as_deref()));
        program
    }

    async fn run_one(&self, export: Rc<Export>, harness: &Harness, job: Job<'_>) -> Result<Ran<Attempt>> {
        let _slot = self.slots.acquire().await;
        let (case, mut pauses) = (job.0, PAUSES.iter());
        let (exit, workspace) = loop {
            let mut program =
                self.program(&export, case.task().and_then(|task| task.timeout).unwrap_or(600.0));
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
