//! One agent run per case, in a fresh workspace with the harness in place.

use std::{cell::RefCell, collections::BTreeSet, rc::Rc, time::Duration};

use tokio::sync::Semaphore;

use super::{
    Attempts, Job, each,
    store::Store,
    workspace::{self, Workspace},
};
use crate::{
    agent::{
        DEFAULT_TIMEOUT, Kit,
        builtin::Builtin,
        cli::{Cli, unthrottled},
        reach::{FirstRequest, Reach},
    },
    base::Result,
    cases::{Case, Input, tasks::Task},
    config::{AgentName, Runner},
    harness::{Harness, prompt::fill_plain},
    model::Account,
    record::{Attempt, Digest, Failure, Ran, Work},
    services::Services,
};

/// Each run is a process tree of its own, and a subscription allows few at once.
const DEFAULT_CONCURRENCY: usize = 4;

enum Agent {
    Builtin(Builtin),
    Cli(Cli),
}

pub struct AgentExecutor {
    services: Rc<Services>,
    agent: Agent,
    name: String,
    timeout: Option<f64>,
    width: usize,
    slots: Semaphore,
    store: Store,
    /// What the cache's keys start from.
    seed: Digest,
    /// The harness files that a task was seen to have too.
    clashes: RefCell<BTreeSet<String>>,
}

impl AgentExecutor {
    pub fn new(services: &Rc<Services>, name: AgentName, runner: &Runner) -> Result<Self> {
        let agent = match name {
            AgentName::Builtin => Agent::Builtin(Builtin::new(services, runner)?),
            name => Agent::Cli(Cli::new(services, name, runner, Account::Executor)?),
        };
        let width = runner.concurrency.unwrap_or(DEFAULT_CONCURRENCY).min(Semaphore::MAX_PERMITS);
        let sandbox = &services.project.config.sandbox;
        let installed = if let Agent::Cli(cli) = &agent { Some(cli.installation()) } else { None };
        Ok(Self {
            seed: Digest::of_json(&(
                installed,
                sandbox.enabled,
                sandbox.network,
                &sandbox.read,
                &sandbox.write,
                &sandbox.env,
            )),
            services: services.clone(),
            clashes: RefCell::default(),
            agent,
            name: runner.agent_label(name)
                + &runner.planner.as_ref().map(|it| format!(", planned by {it}")).unwrap_or_default(),
            timeout: runner.timeout,
            width,
            slots: Semaphore::new(width),
            store: Store::new(&services.models.cache),
        })
    }

    pub fn name(&self) -> String {
        self.name.clone()
    }

    pub fn identity(&self) -> Digest {
        let agent = match &self.agent {
            Agent::Builtin(builtin) => builtin.identity(),
            Agent::Cli(cli) => cli.identity(),
        };
        Digest::of_json(&(agent, self.timeout))
    }

    pub fn preview(&self, harness: &Harness, case: &Case) -> String {
        let kit = self.kit(harness, case);
        let instructions = match &self.agent {
            Agent::Builtin(_) => Builtin::system(&kit),
            Agent::Cli(_) => kit.prompt(None, |_, _| false),
        };
        format!(
            "{}, with these instructions:\n{}\n\nand this task:\n{}",
            self.name,
            instructions.trim(),
            case.text()
        )
    }

    /// Which parts of the harness the agent sends to its model. It takes no call.
    pub async fn reach(&self, harness: &Harness, used: &BTreeSet<String>) -> Result<Vec<Reach>> {
        let kit = Kit::new(&self.services.project.layout, &harness.files);
        let request = match &self.agent {
            Agent::Builtin(_) => FirstRequest::new(&Builtin::system(&kit).into(), BTreeSet::new()),
            Agent::Cli(cli) => cli.first_request(&kit).await?,
        };
        Ok(request.reach(&kit, used))
    }

    fn key(&self, harness: &Harness, (case, trial): Job) -> Digest {
        // The layout says which of the files is a prompt, a skill or a hook.
        let layout = &self.services.project.layout;
        let components: Vec<_> = harness.files.keys().map(|path| layout.component(path)).collect();
        let timeout = self.timeout(case);
        Digest::of_json(&(self.seed, self.identity(), harness.digest, components, case.key, timeout, trial))
    }

    fn timeout(&self, case: &Case) -> Duration {
        let seconds = self.timeout.or(case.task().and_then(|task| task.timeout)).unwrap_or(DEFAULT_TIMEOUT);
        Duration::from_secs_f64(seconds)
    }

    pub fn cached(&self, harness: &Harness, job: Job) -> Option<Attempt> {
        self.store.get(self.key(harness, job))
    }

    pub fn run<'a>(&'a self, harness: &'a Harness, jobs: Vec<Job<'a>>) -> Attempts<'a> {
        each(jobs, self.width, move |job| unthrottled(move || self.run_one(harness, job)))
    }

    /// With a row's fields filled into the prompt.
    fn kit(&self, harness: &Harness, case: &Case) -> Kit {
        let (layout, mut files) = (
            &self.services.project.layout,
            workspace::harness_files(&self.services.project.layout, case, harness),
        );
        if let Input::Row(row) = &case.input {
            for (path, file) in layout.always_on_files(&harness.files) {
                if let Some(text) = file.as_str().filter(|text| text.contains("{{")) {
                    files.insert(path.into(), file.with(fill_plain(text, &row.fields)));
                }
            }
        }
        Kit::new(layout, &files)
    }

    async fn run_one(&self, harness: &Harness, job: Job<'_>) -> Result<Ran<Attempt>> {
        let _slot = self.slots.acquire().await;
        let (case, key) = (job.0, self.key(harness, job));
        let (kit, task, timeout) = (self.kit(harness, case), case.text(), self.timeout(case));
        let mut workspace = Workspace::prepare(&self.services, case, harness).await?;
        let placed = kit.files.filtered(|path| !workspace.holds_input(path));
        // Always-on text reaches the agent without its file.
        let is_lost =
            |path: &&String| !placed.contains_key(*path) && kit.texts.iter().all(|(own, _)| own != *path);
        for path in kit.files.keys().filter(is_lost) {
            if self.clashes.borrow_mut().insert(path.clone()) {
                let note = format!("task {} has its own {path}, so the harness's is left out there", case.id);
                self.services.progress.note(&note);
            }
        }
        placed.write(workspace.path())?;
        let until = case.task().and_then(Task::sole_trigger);
        let ran = match &self.agent {
            Agent::Builtin(builtin) => {
                workspace.settle();
                builtin.run(&kit, workspace.path(), &task, timeout, until).await?
            }
            Agent::Cli(cli) => {
                let session = cli.prepare(workspace.path(), Some(&kit), timeout)?;
                workspace.settle();
                cli.run(session, &task, until).await?
            }
        };
        let outcome = match ran {
            Ran::Done(outcome) => outcome,
            Ran::Unavailable(reason) => return Ok(Ran::Unavailable(reason)),
        };
        let trajectory = &outcome.trajectory;
        let work = match workspace.finish(key, Some(trajectory)).await? {
            Ran::Done(work) => Work { used: kit.used(trajectory, &outcome.fired), ..work },
            Ran::Unavailable(reason) => return Ok(Ran::Unavailable(reason)),
        };
        let reply = trajectory.answer().unwrap_or_default().to_owned();
        // Files without a last word are still a deliverable.
        let is_empty =
            until.is_none() && reply.is_empty() && work.files.is_empty() && work.removed.is_empty();
        let attempt = Attempt {
            reply,
            reasoning: None,
            failure: trajectory.failure.or(is_empty.then_some(Failure::Empty)),
            detail: outcome.detail,
            usage: trajectory.usage,
            seconds: outcome.seconds,
            log: None,
            model: trajectory.model.clone(),
            work: Some(Box::new(work)),
        };
        self.store.put(key, attempt)
    }
}
