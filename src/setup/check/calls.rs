//! Whether the executor and the editor can be called, and a few real calls.

use std::{
    collections::{BTreeSet, HashMap},
    rc::Rc,
    time::Duration,
};

use futures_util::{TryStreamExt, future::try_join_all};
use serde::Serialize;

use super::Report;
use crate::{
    agent::cli::Cli,
    base::{Error, Result, text},
    cases::Case,
    config::{AgentName, Runner},
    harness::{Harness, Project},
    model::Account,
    probe::Bench,
    process::{self, Sandbox, Scratch},
    record::{Failure, Ran, Split},
    score::Grade,
    services::Services,
};

/// One training case, as it is sent and as its reply is read.
#[derive(Default, Serialize)]
pub struct Sample {
    pub case: String,
    pub request: String,
    pub labels: Vec<String>,
    pub reply: Option<String>,
    pub answers: Option<Vec<String>>,
    pub failure: Option<Failure>,
    pub repaired: bool,
    pub score: Option<f64>,
    pub feedback: Option<String>,
    /// The harness files that an agent loaded or ran.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub used: BTreeSet<String>,
}

/// How the cases that were tried came out.
#[derive(Default, Serialize)]
pub struct Tried {
    pub cases: usize,
    /// Those whose reply could be read and scored.
    pub scored: usize,
    pub right: usize,
}

/// Enough to tell a setting that fits no reply from a model that slips now and then.
const TRIED_CASES: usize = 5;

/// The same few training cases each time, with as many different labels as there are.
fn picked(bench: &Bench) -> Vec<&Case> {
    let mut training: Vec<&Case> = bench.cases.all.iter().filter(|case| case.split == Split::Train).collect();
    training.sort_by_key(|case| case.key);
    let mut seen = HashMap::<&[String], usize>::new();
    let mut ranked: Vec<_> = training
        .into_iter()
        .map(|case| (*seen.entry(&case.expected).and_modify(|times| *times += 1).or_default(), case))
        .collect();
    ranked.sort_by_key(|(times, _)| *times);
    // A task can take an agent minutes.
    let count = if ranked.iter().any(|(_, case)| case.task().is_some()) { 1 } else { TRIED_CASES };
    ranked.into_iter().take(count).map(|(_, case)| case).collect()
}

impl Report {
    pub(super) async fn try_cases(&mut self, bench: &Bench, harness: &Harness, call: bool) -> Result<()> {
        let cases = picked(bench);
        let sample = |case: &Case| {
            let request = bench.executor.preview(harness, case)?;
            Ok::<_, Error>(Sample {
                case: case.id.clone(),
                request,
                labels: case.expected.clone(),
                ..Sample::default()
            })
        };
        let Some(first) = cases.first() else { return Ok(()) };
        self.sample = Some(sample(first)?);
        if !call {
            return Ok(());
        }
        if first.task().is_some() {
            bench.services.progress.note(&format!("running task {}; --no-call leaves that out", first.id));
        }
        let done = |why| {
            Error::stopped(why).hint("check that the service is up and that the config names it rightly")
        };
        // Never from the cache: the point is to see that the key and the endpoint work now.
        let jobs = cases.iter().map(|&case| (case, CHECK_TRIAL)).collect();
        let mut attempts: Vec<_> = bench.executor.run(harness, jobs).try_collect().await?;
        attempts.sort_by_key(|(at, _)| *at);
        let cases = &cases;
        let graded = attempts.into_iter().map(|(at, ran)| async move {
            let attempt = match ran {
                Ran::Done(attempt) => attempt,
                Ran::Unavailable(why) => return Err(done(why)),
            };
            match bench.scorer.grade(cases[at], &attempt, None).await? {
                Ran::Done(grade) => Ok((cases[at], attempt, grade)),
                Ran::Unavailable(why) => Err(done(why)),
            }
        });
        let graded = try_join_all(graded).await?;
        let count = |counts: fn(&Grade) -> bool| graded.iter().filter(|(.., grade)| counts(grade)).count();
        let (scored, right) = (count(|grade| grade.failure.is_none()), count(|grade| grade.score >= 1.0));
        let (tried, has_points) = (graded.len(), count(|grade| grade.score > 0.0) > 0);
        self.tried = Some(Tried { cases: tried, scored, right });
        let worst = graded
            .into_iter()
            .min_by_key(|(.., grade)| (grade.failure != Some(Failure::Crashed), grade.failure.is_none()));
        let Some((case, attempt, Grade { answers, failure, repaired, score, feedback, .. })) = worst else {
            return Ok(());
        };
        let (reply, score) = (Some(attempt.reply.clone()), Some(score));
        let used = attempt.work.as_ref().map(|work| work.used.clone()).unwrap_or_default();
        self.sample =
            Some(Sample { used, reply, answers, failure, repaired, score, feedback, ..sample(case)? });
        match failure {
            Some(Failure::Crashed) => self.fail(
                Error::input(format!("the executor crashed: {}", attempt.detail.unwrap_or_default()))
                    .hint("run its command by hand on this input"),
            ),
            Some(failure) => {
                let problem = format!("{} of {tried} replies cannot be scored: {}", tried - scored, failure.describe());
                let fix = remedy(failure, &attempt.reply, case);
                if scored * 2 < tried { self.fail(Error::input(problem).hint(fix)) } else { self.warn(problem, fix) }
            }
            None if repaired && attempt.reply.starts_with('{') && !bench.scorer.names_answer() => self.warn(
                "the reply is JSON, and counts as repaired since the config names no path to the answer",
                r#"set [score] answer, such as "$.label""#,
            ),
            None if !has_points && tried == TRIED_CASES => self.warn(
                format!("all {tried} replies scored 0"),
                "if a person would take them as right, correct [score] answer or pattern, or judge them by a rubric",
            ),
            None => {}
        }
        Ok(())
    }
}

/// Finds a missing key, login, program or sandbox without a call, so also for those that `check` does not run.
pub async fn could_start(services: &Rc<Services>, runner: &Runner, account: Account) -> Result<()> {
    let Project { config, repo, .. } = &services.project;
    if runner.harbor.is_some() || !runner.is_set() {
        return Ok(());
    }
    match (runner.agent, &runner.command) {
        (Some(agent), _) if agent != AgentName::Builtin => {
            Cli::new(services, agent, runner, account)?.prepare(
                Scratch::new("check")?.path(),
                None,
                Duration::ZERO,
            )?;
        }
        (_, Some(argv)) => {
            let program = &process::resolve(argv, &config.root)[0];
            which::which_in(program, std::env::var_os("PATH"), &config.root).map_err(|_| {
                Error::input(format!("the {}'s command, {program}, cannot be run", account.name()))
                    .hint("install it, or make it executable")
            })?;
        }
        _ => services.models.open(runner, account)?.require_key()?,
    }
    let is_confined = match account {
        Account::Editor => {
            runner.command.is_some() || runner.agent.is_some_and(|agent| agent != AgentName::Builtin)
        }
        _ => runner.agent.is_some(),
    };
    if is_confined { Sandbox::new(config, repo).prove().await } else { Ok(()) }
}

/// No probe reads it, so that checking again never changes a stored reply.
const CHECK_TRIAL: u32 = u32::MAX - 1;

fn remedy(failure: Failure, reply: &str, case: &Case) -> String {
    match failure {
        Failure::UnknownLabel if reply.contains('{') => {
            r#"point [score] answer at the label, such as "$.label", or translate it with [score] map"#.into()
        }
        Failure::UnknownLabel => {
            "name the labels in the prompt, or set [score] pattern, map or classes".into()
        }
        Failure::NoAnswer | Failure::NotJson => {
            "make [score] answer or pattern fit the reply that the prompt asks for".into()
        }
        Failure::ItemCount => format!(
            "[score] answer must find {}, as \"$.items[*].label\" would",
            text::count(case.expected.len(), "answer")
        ),
        Failure::CutOff => "raise the output limit under [executor] params".into(),
        Failure::TooLong => "use a model with a longer context".into(),
        Failure::Timeout => "raise [executor] timeout".into(),
        _ => "if [score] is right, this is the harness's fault, and a run can mend it".into(),
    }
}
