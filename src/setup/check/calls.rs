//! Whether the executor and the editor can be called, and one real call.

use std::{rc::Rc, time::Duration};

use futures_util::TryStreamExt;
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
}

impl Report {
    pub(super) async fn try_one(&mut self, bench: &Bench, harness: &Harness, call: bool) -> Result<()> {
        let training = bench.cases.all.iter().filter(|case| case.split == Split::Train);
        let Some(case) = training.min_by_key(|case| case.key) else { return Ok(()) };
        let request = bench.executor.preview(harness, case)?;
        let sample =
            Sample { case: case.id.clone(), request, labels: case.expected.clone(), ..Sample::default() };
        let sample = self.sample.insert(sample);
        // A task can take an agent an hour.
        if !call || case.task().is_some() {
            return Ok(());
        }
        let unavailable = |why| {
            Error::stopped(why).hint("check that the service is up and that the config names it rightly")
        };
        // Never from the cache: the point is to see that the key and the endpoint work now.
        let attempt = match bench.executor.run(harness, vec![(case, CHECK_TRIAL)]).try_next().await? {
            Some((_, Ran::Done(attempt))) => attempt,
            Some((_, Ran::Unavailable(why))) => return Err(unavailable(why)),
            None => return Ok(()),
        };
        sample.reply = Some(attempt.reply.clone());
        let grade = match bench.scorer.grade(case, &attempt, None).await? {
            Ran::Done(grade) => grade,
            Ran::Unavailable(why) => return Err(unavailable(why)),
        };
        let Grade { answers, failure, repaired, score, feedback, .. } = grade;
        (sample.answers, sample.failure, sample.repaired, sample.score, sample.feedback) =
            (answers, failure, repaired, Some(score), feedback);
        match failure {
            Some(Failure::Crashed) => {
                let detail = attempt.detail.unwrap_or_default();
                self.fail(
                    Error::input(format!("the executor crashed: {detail}"))
                        .hint("run its command by hand on this input"),
                );
            }
            Some(failure) => self.warn(
                format!("the reply is unparsed: {}", failure.describe()),
                remedy(failure, &attempt.reply, case),
            ),
            None if repaired && attempt.reply.starts_with('{') && !bench.scorer.names_answer() => self.warn(
                "the reply is JSON, and counts as repaired since the config names no path to the answer",
                r#"set [score] answer, such as "$.label""#,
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
        _ => "if [score] is right, this is the harness's fault, and a round can mend it".into(),
    }
}
