//! The user's own pipeline.

mod batch;
mod blame;
mod copies;
mod data;

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
    time::Duration,
};

use backon::{ExponentialBuilder, Retryable};
use copies::Copies;
use data::IgnoredData;
use futures_util::{FutureExt, StreamExt, stream};
use tokio::sync::{Semaphore, mpsc};

use super::{Attempts, Job, each, store::Store, workspace::Workspace};
use crate::{
    base::{Error, Result, secrets, text},
    cases::Case,
    config::{FILE_NAME, Runner},
    harness::{Code, Export, Harness},
    model::Account,
    process::{self, End, Exit, Program},
    record::{Attempt, Digest, Ran},
    services::Services,
};

/// After an outage: a quarter of a second, one second, and four.
const PAUSES: ExponentialBuilder =
    ExponentialBuilder::new().with_min_delay(Duration::from_millis(250)).with_factor(4.0).with_max_times(3);
const DEFAULT_CONCURRENCY: usize = 8;
const LOG_CHARS: usize = 4000;

pub struct CommandExecutor {
    services: Rc<Services>,
    runner: Runner,
    name: String,
    identity: Digest,
    data: IgnoredData,
    copies: Copies,
    slots: Semaphore,
    store: Store,
    /// Something that has worked. While it still does, a failure is no outage.
    control: RefCell<Option<(Harness, Case)>>,
    /// The command is known to read the harness from the copy that it is given.
    reads_copy: Cell<bool>,
    /// This machine cannot tell whether it does.
    is_unwatched: Cell<bool>,
    has_warned: Cell<bool>,
}

impl CommandExecutor {
    pub fn new(services: &Rc<Services>, runner: &Runner, command: &[String]) -> Result<Self> {
        let project = &services.project;
        if runner.batch && project.config.data.tasks.is_some() {
            return Err(Error::input(format!(
                "{FILE_NAME}: batch = true cannot give each task its own folder"
            ))
            .hint("leave `batch` out"));
        }
        let code = Code::read(project, command)?;
        Ok(Self {
            services: services.clone(),
            runner: runner.clone(),
            name: process::name(command, &project.config.root),
            identity: Digest::of_json(&(code.digest, runner.batch, runner.timeout)),
            data: IgnoredData::new(code.ignored_data(project)?, &services.models.cache),
            copies: Copies::new(services, code),
            slots: Semaphore::new(width(runner)),
            store: Store::new(&services.models.cache),
            control: RefCell::default(),
            // An agent finds the harness in its workspace too, and the sandbox closes the working tree to it.
            reads_copy: Cell::new(project.config.data.tasks.is_some()),
            is_unwatched: Cell::new(false),
            has_warned: Cell::new(false),
        })
    }

    pub fn name(&self) -> String {
        self.name.clone()
    }

    pub fn identity(&self) -> Digest {
        self.identity
    }

    pub fn preview(&self, case: &Case) -> String {
        let input = if self.runner.batch { batch::question(0, case) } else { stdin(case) };
        format!("$ {}\n{input}", self.runner.command.as_deref().unwrap_or_default().join(" "))
    }

    fn key(&self, harness: &Harness, (case, trial): Job) -> Digest {
        Digest::of_json(&(self.identity, self.data.state, harness.digest, case.key, trial))
    }

    pub fn cached(&self, harness: &Harness, job: Job) -> Option<Attempt> {
        let key = self.key(harness, job);
        let attempt = self.store.get(key)?;
        self.reads_copy.update(|known| known || !self.store.is_held(key));
        if !blame::is_doubtful(job.0, &attempt) {
            self.worked(harness, job.0);
        }
        Some(attempt)
    }

    pub fn run<'a>(&'a self, harness: &'a Harness, jobs: Vec<Job<'a>>) -> Attempts<'a> {
        reported(move |report| self.settle(harness, jobs, report))
    }

    /// One try at each job. Nothing is stored.
    fn try_all<'a>(&'a self, harness: &'a Harness, jobs: Vec<Job<'a>>) -> Attempts<'a> {
        match self.runner.batch {
            true => reported(move |report| self.run_batch(harness, jobs, report)),
            false => each(jobs, width(&self.runner), move |job| self.run_one(harness, job)),
        }
    }

    fn program(&self, export: &Export, default_timeout: f64) -> Program {
        self.data.is_touched.set(true);
        let mut program = export.program();
        program.timeout = Duration::from_secs_f64(self.runner.timeout.unwrap_or(default_timeout));
        program.env.extend(process::key(self.runner.api_key_env.as_deref()));
        program
    }

    fn notice_reads(&self, export: &Export) {
        if !self.reads_copy.get() {
            let is_read = export.is_read();
            self.reads_copy.set(is_read == Some(true));
            self.is_unwatched.set(is_read.is_none());
        }
    }

    async fn run_one(&self, harness: &Harness, job: Job<'_>) -> Result<Ran<Attempt>> {
        let _slot = self.slots.acquire().await;
        let once = || async {
            match self.start(harness, job.0).await {
                Ok((exit, _)) if exit.end == End::OUTAGE => Err(format!("the command {}", exit.describe())),
                other => Ok(other),
            }
        };
        let (exit, workspace) = match once.retry(PAUSES).await {
            Ok(ended) => ended?,
            Err(outage) => return Ok(Ran::Unavailable(outage)),
        };
        let mut attempt = attempt(&exit);
        if let Some(workspace) = workspace {
            match workspace.finish(self.key(harness, job), None).await? {
                Ran::Done(work) => attempt.work = Some(Box::new(work)),
                Ran::Unavailable(reason) => return Ok(Ran::Unavailable(reason)),
            }
        }
        Ok(Ran::Done(attempt))
    }

    async fn start<'a>(&'a self, harness: &Harness, case: &'a Case) -> Result<(Exit, Option<Workspace<'a>>)> {
        let export = self.copies.get(harness, case).await?;
        let mut program = self.program(&export, case.task().and_then(|task| task.timeout).unwrap_or(600.0));
        program.stdin = stdin(case).into();
        if !case.files().is_empty() {
            let paths = Vec::from_iter(case.files().iter().map(|file| file.path.to_string_lossy()));
            program.env.push(("HARNESS_FILES".into(), paths.join("\n")));
            program.read.extend(case.files().iter().map(|file| file.path.clone()));
        }
        let workspace = match case.task() {
            Some(_) => Some(Workspace::prepare(&self.services, case, harness).await?),
            None => None,
        };
        program.dir = workspace.as_ref().map_or(program.dir, |workspace| workspace.path().into());
        let _busy = self.services.models.meter.start(Account::Executor).await?;
        let exit = export.run(program).await?;
        self.notice_reads(&export);
        Ok((exit, workspace))
    }
}

/// Takes each attempt as it ends, with its job's index.
#[derive(Clone)]
struct Report(mpsc::UnboundedSender<Result<(usize, Ran<Attempt>)>>);

impl Report {
    fn send(&self, index: usize, ran: Ran<Attempt>) {
        let _ = self.0.send(Ok((index, ran)));
    }
}

/// What `work` reports, and last its error, if it ends in one.
fn reported<'a, F: Future<Output = Result<()>> + 'a>(work: impl FnOnce(Report) -> F) -> Attempts<'a> {
    let (sender, mut receiver) = mpsc::unbounded_channel();
    let work =
        work(Report(sender.clone())).map(move |end| end.map_err(|error| drop(sender.send(Err(error)))));
    let attempts = stream::poll_fn(move |context| receiver.poll_recv(context));
    stream::select(attempts, work.into_stream().filter_map(|_| async { None })).boxed_local()
}

/// A conversation keeps its roles.
fn stdin(case: &Case) -> String {
    case.conversation().map_or_else(|| case.text().into(), |turns| turns.to_string())
}

fn width(runner: &Runner) -> usize {
    runner.concurrency.unwrap_or(DEFAULT_CONCURRENCY).min(Semaphore::MAX_PERMITS)
}

fn attempt(exit: &Exit) -> Attempt {
    let failure = exit.end.failure();
    let reply = exit.stdout.trim_end_matches(['\r', '\n']);
    Attempt {
        reply: if failure.is_some() { excerpt(reply).unwrap_or_default() } else { reply.into() },
        failure,
        detail: failure.map(|_| format!("the command {}", exit.describe())),
        log: excerpt(&exit.stderr).filter(|_| failure.is_none()),
        seconds: exit.seconds,
        ..Attempt::default()
    }
}

/// Output that is only shown, and never scored.
fn excerpt(output: &str) -> Option<String> {
    Some(text::clip(&secrets::redact(output.trim()), LOG_CHARS).into_owned()).filter(|text| !text.is_empty())
}
