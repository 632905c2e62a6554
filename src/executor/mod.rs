//! Executors: a harness and a case in, an attempt out.

mod agent;
mod command;
pub mod harbor;
mod model;
mod store;
pub mod verifier;
pub mod workspace;

use std::{cell::Cell, rc::Rc};

use agent::AgentExecutor;
use command::CommandExecutor;
use futures_util::{
    StreamExt, TryStreamExt,
    stream::{self, LocalBoxStream},
};
use harbor::HarborExecutor;
use model::ModelExecutor;

use crate::{
    base::{Error, Result},
    cases::Case,
    config::{FILE_NAME, Runner},
    harness::{Harness, Project},
    record::{Attempt, Digest, Ran},
    services::Services,
};

/// On a narrow server, each side of a paired test makes so many calls in a row.
const PAIRS_IN_A_ROW: usize = 8;

/// A case and its trial number.
pub type Job<'a> = (&'a Case, u32);
/// Attempts as they end, each with its index among the jobs.
pub type Attempts<'a> = LocalBoxStream<'a, Result<(usize, Ran<Attempt>)>>;

/// Each kind keeps its own attempts in the cache, under a key that covers all that it is given.
pub enum Executor {
    Model(Box<ModelExecutor>),
    Command(Box<CommandExecutor>),
    Agent(Box<AgentExecutor>),
    Harbor(Box<HarborExecutor>),
}

impl Executor {
    pub fn new(services: &Rc<Services>, runner: &Runner) -> Result<Self> {
        require_unfiltered(&services.project)?;
        if let Some(harbor) = &runner.harbor {
            return Ok(Self::Harbor(Box::new(HarborExecutor::new(services, runner, harbor))));
        }
        if let Some(command) = &runner.command {
            return Ok(Self::Command(Box::new(CommandExecutor::new(services, runner, command)?)));
        }
        if let Some(agent) = runner.agent {
            return Ok(Self::Agent(Box::new(AgentExecutor::new(services, agent, runner)?)));
        }
        if runner.is_plain_model() {
            return Ok(Self::Model(Box::new(ModelExecutor::new(services, runner)?)));
        }
        Err(Error::input(format!("{FILE_NAME}: [executor] has no model, agent or command"))
            .hint(r#"add one, such as model = "openai/NAME""#))
    }

    pub fn name(&self) -> String {
        match self {
            Self::Model(model) => model.name(),
            Self::Command(command) => command.name(),
            Self::Agent(agent) => agent.name(),
            Self::Harbor(harbor) => harbor.name(),
        }
    }

    pub fn is_model(&self) -> bool {
        matches!(self, Self::Model(_))
    }

    /// Covers all that can change an attempt, apart from the harness and the case.
    pub fn identity(&self) -> Digest {
        match self {
            Self::Model(model) => model.identity(),
            Self::Command(command) => command.identity(),
            Self::Agent(agent) => agent.identity(),
            Self::Harbor(harbor) => harbor.identity(),
        }
    }

    /// What would be sent or run for this case.
    pub fn preview(&self, harness: &Harness, case: &Case) -> Result<String> {
        match self {
            Self::Model(model) => model.preview(harness, case),
            Self::Command(command) => Ok(command.preview(case)),
            Self::Agent(agent) => Ok(agent.preview(harness, case)),
            Self::Harbor(harbor) => harbor.preview(harness, case),
        }
    }

    pub fn cached(&self, harness: &Harness, case: &Case, trial: u32) -> Option<Attempt> {
        match self {
            Self::Model(model) => model.cached(harness, case, trial),
            Self::Command(command) => command.cached(harness, (case, trial)),
            Self::Agent(agent) => agent.cached(harness, (case, trial)),
            Self::Harbor(harbor) => harbor.cached(harness, case, trial),
        }
    }

    /// Starts the jobs in order, and stores each attempt as it ends. Dropping the stream cancels the rest.
    pub fn run<'a>(&'a self, harness: &'a Harness, jobs: Vec<Job<'a>>) -> Attempts<'a> {
        match self {
            Self::Agent(agent) => agent.run(harness, jobs),
            Self::Harbor(harbor) => harbor.run(harness, jobs),
            Self::Command(command) => command.run(harness, jobs),
            Self::Model(model) => model
                .in_turn(each(jobs, model.ceiling(), move |(case, trial)| model.run(harness, case, trial))),
        }
    }
}

/// Versions are read from git's objects and written to them, where such a file is a pointer or ciphertext.
fn require_unfiltered(project: &Project) -> Result<()> {
    let files = project.working_harness()?.files;
    match project.repo.filtered(files.keys().map(String::as_str).chain(project.layout.hosts.paths()))? {
        None => Ok(()),
        Some((path, filter)) => Err(Error::input(format!(
            "{path} is stored through the git filter `{filter}`, so git does not hold its content"
        ))
        .hint(format!(
            "add the line `{path} -filter` to .gitattributes, run `git add --renormalize .` and commit; or take it \
             out of [harness]"
        ))),
    }
}

/// Runs each job on both sides at about the same moment. Gives the side, the job's index and its attempt.
pub fn run_pairs<'a>(
    sides: [(&'a Executor, &'a Harness); 2],
    jobs: Vec<Job<'a>>,
) -> LocalBoxStream<'a, Result<(usize, usize, Ran<Attempt>)>> {
    let [(Executor::Model(first), _), (Executor::Model(second), _)] = sides else {
        // The others take turns for their slots, or run all jobs as one.
        let side = |side: usize| {
            sides[side].0.run(sides[side].1, jobs.clone()).map_ok(move |(job, ran)| (side, job, ran))
        };
        return stream::select(side(0), side(1)).boxed_local();
    };
    let numbers = Vec::from_iter(0..jobs.len());
    let blocks = numbers.chunks(if first.is_narrow() { PAIRS_IN_A_ROW } else { 1 }).enumerate();
    // Neither side always goes first.
    let halves = blocks.flat_map(|(place, block)| [(place % 2, block), (1 - place % 2, block)]);
    let order: Rc<[(usize, usize)]> =
        halves.flat_map(|(side, block)| block.iter().map(move |&job| (side, job))).collect();
    let (calls, next, started) =
        (order.iter().map(|&(_, job)| jobs[job]).collect(), Cell::new(0), order.clone());
    let run = move |(case, trial): Job<'a>| {
        let (side, _) = started[next.replace(next.get() + 1)];
        [first, second][side].run(sides[side].1, case, trial)
    };
    first
        .in_turn(each(calls, first.ceiling(), run))
        .map_ok(move |(call, ran)| (order[call].0, order[call].1, ran))
        .boxed_local()
}

/// Runs `width` jobs at a time. After an error no more start, and it comes last: the jobs that are
/// running are paid for, so they get to finish.
fn each<'a, F>(jobs: Vec<Job<'a>>, width: usize, run: impl Fn(Job<'a>) -> F + 'a) -> Attempts<'a>
where
    F: Future<Output = Result<Ran<Attempt>>> + 'a,
{
    let state = (jobs.into_iter().enumerate(), stream::FuturesUnordered::new(), run, None);
    let attempts = stream::unfold(state, move |(mut jobs, mut running, run, mut stop)| async move {
        loop {
            let room = if stop.is_none() { width - running.len() } else { 0 };
            for (index, job) in jobs.by_ref().take(room) {
                let attempt = run(job);
                running.push(async move { Ok((index, attempt.await?)) });
            }
            let item = match running.next().await {
                Some(Err(error)) => {
                    stop.get_or_insert(Some(error));
                    continue;
                }
                Some(done) => done,
                None => Err(stop.as_mut()?.take()?),
            };
            return Some((item, (jobs, running, run, stop)));
        }
    });
    attempts.boxed_local()
}
