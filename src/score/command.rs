//! `[score] command`: the team's own scorer, run once per reply.

use std::{cell::RefCell, path::PathBuf, time::Duration};

use backon::{ExponentialBuilder, Retryable};
use serde_json::json;
use tokio::sync::Semaphore;

use super::outside::Opinion;
use crate::{
    base::{Error, Result, secrets, text},
    cases::Case,
    harness::{Code, Project},
    model::Account,
    process::{self, End, Exit, Program},
    record::{Attempt, Digest, Ran},
    services::Services,
};

const RETRIES: ExponentialBuilder =
    ExponentialBuilder::new().with_min_delay(Duration::from_millis(100)).with_max_times(2);

pub struct Command {
    argv: Vec<String>,
    dir: PathBuf,
    /// Covers the code that the command may run, so that editing it re-scores.
    pub identity: Digest,
    running: Semaphore,
    /// An input that it has scored. While it still does, a crash on another one is that reply's fault.
    control: RefCell<Option<String>>,
}

impl Command {
    pub fn new(project: &Project, argv: &[String]) -> Result<Self> {
        Ok(Self {
            argv: process::resolve(argv, &project.config.root),
            dir: project.config.root.clone(),
            identity: Code::digest_of_scorer(project, argv)?,
            running: Semaphore::new(std::thread::available_parallelism().map_or(4, |cores| cores.get() * 2)),
            control: RefCell::default(),
        })
    }

    pub async fn ask(
        &self,
        services: &Services,
        case: &Case,
        attempt: &Attempt,
        reply: &str,
    ) -> Result<Ran<Opinion>> {
        let files = attempt.work.as_ref().map(|work| work.files_folder().display().to_string());
        let mut stdin =
            json!({ "input": case.text(), "labels": case.expected, "reply": reply, "files": files });
        if let Some(messages) = case.conversation() {
            stdin["messages"] = messages;
        }
        let stdin = stdin.to_string();
        let key = self.identity.with(&stdin);
        // With whether the scorer gave it, or crashed.
        if let Some((opinion, is_given)) = services.models.cache.get::<(Opinion, bool)>(key) {
            self.worked(is_given.then_some(stdin));
            return Ok(Ran::Done(opinion));
        }
        let once = || async {
            match self.run(services, &stdin).await {
                Ok(exit) if !exit.succeeded() => Err(exit),
                other => Ok(other),
            }
        };
        let exit = match once.retry(RETRIES).await {
            Ok(exit) => exit?,
            Err(exit) if exit.end == End::OUTAGE || !self.still_works(services).await? => {
                return Ok(Ran::Unavailable(format!("[score] command: {}", exit.describe())));
            }
            Err(_) => self.run(services, &stdin).await?,
        };
        let opinion = read(&exit).map_err(|cause| {
            Error::input(format!("[score] command: {cause}"))
                .hint(r#"print {"score": 0.5}, {"labels": [...]}, or {"labels": null} for a reply that does not parse"#)
        })?;
        self.worked(exit.succeeded().then_some(stdin));
        services.models.cache.put(key, &(&opinion, exit.succeeded()))?;
        Ok(Ran::Done(opinion))
    }

    async fn run(&self, services: &Services, stdin: &str) -> Result<Exit> {
        let _turn = self.running.acquire().await;
        services.models.meter.admit(Account::Judge)?;
        process::run(Program { stdin: format!("{stdin}\n").into(), ..Program::new(&self.argv, &self.dir) })
            .await
    }

    fn worked(&self, stdin: Option<String>) {
        self.control.replace_with(|known| known.take().or(stdin));
    }

    async fn still_works(&self, services: &Services) -> Result<bool> {
        let Some(stdin) = self.control.borrow().clone() else { return Ok(false) };
        Ok(self.run(services, &stdin).await?.succeeded())
    }
}

/// A reply that the scorer crashes on is one that does not parse.
fn read(exit: &Exit) -> Result<Opinion, String> {
    if !exit.succeeded() {
        return Opinion::read(
            &json!({ "labels": null, "feedback": format!("the scorer {}", exit.describe()) }),
        );
    }
    let printed = exit.stdout.trim();
    let last_line = || serde_json::from_str(printed.lines().last().unwrap_or_default());
    let mut value: serde_json::Value = serde_json::from_str(printed)
        .or_else(|_| last_line())
        .map_err(|_| format!("{:?} is not JSON", text::line(&secrets::redact(printed), 200)))?;
    if let Some(serde_json::Value::String(feedback)) = value.get_mut("feedback") {
        *feedback = secrets::redact(feedback).into_owned();
    }
    Opinion::read(&value)
}
