//! The user's own pipeline, run once per case.

use std::{
    cell::{OnceCell, RefCell},
    collections::HashMap,
    rc::Rc,
    time::Duration,
};

use tokio::sync::Semaphore;

use super::{Attempts, Job, each, workspace::Workspace};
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
    /// Failures are stored only once the command has worked. Until then the cause may be the machine, such as a
    /// missing key or package, and mending that must not leave the failures behind.
    doubtful: RefCell<Option<HashMap<Digest, Attempt>>>,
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
            doubtful: RefCell::new(Some(HashMap::new())),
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
        let key = self.key(harness, job);
        let doubtful = self.doubtful.borrow().as_ref().and_then(|failures| failures.get(&key).cloned());
        let attempt = doubtful.or_else(|| self.services.models.cache.get(key))?;
        attempt.work.as_ref().is_none_or(|work| work.folder.exists()).then_some(attempt)
    }

    pub(super) fn store(&self, harness: &Harness, job: Job, attempt: Attempt) -> Result<Ran<Attempt>> {
        let (key, cache, mut doubtful) =
            (self.key(harness, job), &self.services.models.cache, self.doubtful.borrow_mut());
        match doubtful.as_mut().filter(|_| attempt.failure.is_some()) {
            Some(failures) => drop(failures.insert(key, attempt.clone())),
            None => {
                doubtful.take().iter().flatten().try_for_each(|(key, failed)| cache.put(*key, failed))?;
                cache.put(key, &attempt)?;
            }
        }
        Ok(Ran::Done(attempt))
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
