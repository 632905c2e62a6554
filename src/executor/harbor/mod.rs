//! A probe as one Harbor job. Harbor schedules and retries; we install the harness and read each trial.

mod job;
mod trial;

use std::{fmt::Write, path::Path, rc::Rc, time::Duration};

use futures_util::{StreamExt, TryStreamExt, stream};
use job::HarborJob;
use serde_json::{Value, json};
use tokio::sync::{Mutex, MutexGuard};
pub use trial::Trial;

use super::{Attempts, Job, store::Store};
use crate::{
    base::{Error, Result, front_matter, text},
    cases::{
        Case,
        tasks::{SETTINGS, Start},
    },
    config::{HarborConfig, Runner},
    harness::{Component, Harness},
    model::Account,
    record::{Attempt, Digest, Ran},
    services::Services,
};

const POLL: Duration = Duration::from_millis(200);
const RETRIES: u32 = 2;

pub struct HarborExecutor {
    services: Rc<Services>,
    runner: Runner,
    config: HarborConfig,
    store: Store,
    /// One job at a time, so that `concurrency` is a ceiling for all versions together.
    turn: Mutex<()>,
}

/// A job under way.
struct Running<'a> {
    job: HarborJob,
    /// The trials still to be read: their index, task folder and cache key.
    waiting: Vec<(usize, &'a Path, Digest)>,
    /// Why the job holds fewer trials than were asked for.
    stop: Option<Error>,
    _turn: MutexGuard<'a, ()>,
}

impl HarborExecutor {
    pub fn new(services: &Rc<Services>, runner: &Runner, config: &HarborConfig) -> Self {
        Self {
            services: services.clone(),
            runner: runner.clone(),
            config: config.clone(),
            store: Store::new(&services.models.cache),
            turn: Mutex::new(()),
        }
    }

    pub fn name(&self) -> String {
        let model = self.config.model.as_ref().map(|model| format!(" {model}")).unwrap_or_default();
        format!("harbor {}{model}", self.config.agent)
    }

    /// An agent or environment of the user's own is known by its module's source too.
    pub fn identity(&self) -> Digest {
        let imported = [Some(&self.config.agent), self.config.environment.as_ref()].into_iter().flatten();
        let modules = imported.filter_map(|path| Some(path.split_once(':')?.0.replace('.', "/") + ".py"));
        let sources =
            modules.flat_map(|module| std::fs::read(self.services.project.config.root.join(module)));
        Digest::of(sources)
            .with(Digest::of_json(&(&self.config, self.runner.timeout, job::AGENT_SOURCE)).bytes())
    }

    pub fn preview(&self, harness: &Harness, case: &Case) -> Result<String> {
        Ok(format!("harbor run --config with:\n{:#}", self.settings(harness, &[case])?))
    }

    pub fn cached(&self, harness: &Harness, case: &Case, trial: u32) -> Option<Attempt> {
        self.store.get(self.key(harness, (case, trial)))
    }

    /// Trials are read as they end, so a job that is stopped loses only those under way.
    pub fn run<'a>(&'a self, harness: &'a Harness, jobs: Vec<Job<'a>>) -> Attempts<'a> {
        if jobs.is_empty() {
            return stream::empty().boxed_local();
        }
        let attempts = move |running| {
            stream::try_unfold(running, move |mut running| async move {
                Ok(self.next(&mut running).await?.map(|attempt| (attempt, running)))
            })
        };
        stream::once(self.start(harness, jobs)).map_ok(attempts).try_flatten().boxed_local()
    }

    fn key(&self, harness: &Harness, (case, trial): Job) -> Digest {
        let given = Digest::of_json(&(harness.digest, self.guidance(harness), case.key, trial));
        self.identity().with(given.bytes())
    }

    async fn start<'a>(&'a self, harness: &Harness, jobs: Vec<Job<'a>>) -> Result<Running<'a>> {
        let turn = self.turn.lock().await;
        let (mut waiting, mut cases, mut stop) = (Vec::new(), Vec::new(), None);
        for (index, job) in jobs.into_iter().enumerate() {
            match self.services.models.meter.admit(Account::Executor) {
                Ok(()) => {
                    waiting.push((index, folder(job.0)?, self.key(harness, job)));
                    cases.push(job.0);
                }
                Err(spent) if waiting.is_empty() => return Err(spent),
                Err(spent) => stop = Some(spent),
            }
        }
        let settings = self.settings(harness, &cases)?;
        let job = HarborJob::start(&self.services.project, &self.config, harness, &settings)?;
        Ok(Running { job, waiting, stop, _turn: turn })
    }

    async fn next(&self, running: &mut Running<'_>) -> Result<Option<(usize, Ran<Attempt>)>> {
        loop {
            let ended = running.job.ended()?;
            // Until the job ends, Harbor may yet retry a trial that has no reward.
            if let Some(trial) = running.job.take_trial(|trial| ended.is_some() || trial.reward().is_ok()) {
                let Some(at) = running.waiting.iter().position(|(_, folder, _)| trial.is_of(folder)) else {
                    continue;
                };
                let (index, _, key) = running.waiting.remove(at);
                return Ok(Some((index, self.record(&trial, key)?)));
            }
            match ended {
                None => tokio::time::sleep(POLL).await,
                Some(_) if running.waiting.is_empty() => return running.stop.take().map_or(Ok(None), Err),
                Some(status) if !status.success() => return Err(running.job.failure(status)),
                Some(_) => {
                    let (index, ..) = running.waiting.remove(0);
                    return Ok(Some((
                        index,
                        Ran::Unavailable("Harbor left no result for this trial".into()),
                    )));
                }
            }
        }
    }

    fn record(&self, trial: &Trial, key: Digest) -> Result<Ran<Attempt>> {
        let mut usage = trial.usage();
        usage.usd = self.runner.price.and_then(|price| price.cost(&usage)).or(usage.usd);
        self.services.models.meter.record(Account::Executor, usage);
        match trial.attempt(&self.services.project.repo, key, usage)? {
            Ran::Done(attempt) => self.store.put(key, attempt),
            unavailable => Ok(unavailable),
        }
    }

    /// Harbor's `JobConfig`.
    fn settings(&self, harness: &Harness, cases: &[&Case]) -> Result<Value> {
        let folders = cases.iter().map(|case| folder(case)).collect::<Result<Vec<_>>>()?;
        let own_verifier = |(case, folder): (&&Case, &&Path)| {
            Some((folder.to_string_lossy().into_owned(), json!(case.task()?.container.verifier.as_ref()?)))
        };
        let by_task: serde_json::Map<_, _> = cases.iter().zip(&folders).filter_map(own_verifier).collect();
        let guidance = self.guidance(harness);
        let environment = self.config.environment.as_deref().unwrap_or("docker");
        let mut settings = json!({
            "n_concurrent_trials": self.runner.concurrency.unwrap_or(4),
            "quiet": true,
            "retry": { "max_retries": RETRIES },
            "environment": { if environment.contains(':') { "import_path" } else { "type" }: environment },
            "agents": [{
                "import_path": job::AGENT_CLASS,
                "model_name": self.config.model,
                "max_timeout_sec": self.runner.timeout,
            }],
            "extra_instructions": Vec::from_iter((!guidance.is_empty()).then_some(guidance)),
            "tasks": folders.iter().map(|path| json!({ "path": path.to_string_lossy() })).collect::<Value>(),
        });
        if !by_task.is_empty() {
            settings["verifier"] =
                json!({ "import_path": job::VERIFIER_CLASS, "kwargs": { "by_task": by_task } });
        }
        Ok(settings)
    }

    /// What the agent would not load from its working directory by itself, to follow the task's instruction.
    fn guidance(&self, harness: &Harness) -> String {
        let own: &[&str] = match self.config.agent.as_str() {
            "claude-code" => {
                &["CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md", ".claude/rules", ".claude/skills"]
            }
            "codex" => &["AGENTS.md", ".agents/skills", ".codex/skills"],
            "opencode" => &["AGENTS.md", ".opencode/skills", ".agents/skills", ".claude/skills"],
            _ => &[],
        };
        let layout = &self.services.project.layout;
        let imported =
            if self.config.agent == "claude-code" { layout.imported(&harness.files) } else { Vec::new() };
        let is_loaded =
            |path: &str| own.iter().any(|own| Path::new(path).starts_with(own)) || imported.contains(&path);
        let rest = harness.files.filtered(|path| !is_loaded(path));
        let mut guidance = layout.always_on(&rest);
        for file in layout.always_on_imports(&harness.files).into_iter().filter_map(|path| rest.get(path)) {
            let _ = write!(guidance, "\n\n{}", file.text());
        }
        for (path, file) in layout.files(&rest, Component::Skills) {
            if path.ends_with("SKILL.md") {
                let fields: Value = front_matter::split(&file.text()).unwrap_or_default().0;
                let purpose = text::line(fields["description"].as_str().unwrap_or_default(), usize::MAX);
                let _ = write!(guidance, "\nA skill, to read when it applies: {path}. {purpose}");
            }
        }
        guidance.trim().into()
    }
}

fn folder(case: &Case) -> Result<&Path> {
    let task = case.task().filter(|task| matches!(task.workspace, Start::Files(_)));
    task.and_then(|task| task.folder.as_deref()).filter(|folder| folder.join(SETTINGS).is_file()).ok_or_else(
        || {
            Error::input(format!("{} is not a Harbor task, so Harbor cannot run it", case.id))
                .hint("point [data] tasks at Harbor's task folders, each with its task.toml and environment/")
        },
    )
}
