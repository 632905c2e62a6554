//! `[score] command`: the team's own scorer, run once per reply.

use std::{fs, path::PathBuf};

use serde_json::json;
use tokio::sync::Semaphore;

use super::outside::Opinion;
use crate::{
    base::{Error, Result, text},
    cases::Case,
    config::Config,
    model::Account,
    process::{self, Program},
    record::{Attempt, Digest, Ran},
    services::Services,
};

const TRIES: usize = 3;

pub struct Command {
    argv: Vec<String>,
    dir: PathBuf,
    /// Covers the files that the command names, so that editing the script re-scores.
    pub identity: Digest,
    running: Semaphore,
}

impl Command {
    pub fn new(config: &Config, argv: &[String]) -> Self {
        let files =
            config.score.sources(&config.root).filter_map(|path| fs::read(config.root.join(path)).ok());
        Self {
            argv: process::resolve(argv, &config.root),
            dir: config.root.clone(),
            identity: Digest::of(argv).with(Digest::of(files).bytes()),
            running: Semaphore::new(std::thread::available_parallelism().map_or(4, |cores| cores.get() * 2)),
        }
    }

    pub async fn ask(
        &self,
        services: &Services,
        case: &Case,
        attempt: &Attempt,
        reply: &str,
    ) -> Result<Ran<Opinion>> {
        let files = attempt.work.as_ref().map(|work| work.folder.join("files").display().to_string());
        let stdin = json!({ "input": case.text(), "labels": case.expected, "reply": reply, "files": files })
            .to_string();
        let key = self.identity.with(&stdin);
        if let Some(opinion) = services.models.cache.get(key) {
            return Ok(Ran::Done(opinion));
        }
        let _turn = self.running.acquire().await;
        let mut trouble = String::new();
        for _ in 0..TRIES {
            services.models.meter.admit(Account::Judge)?;
            let exit = process::run(Program {
                stdin: format!("{stdin}\n").into(),
                ..Program::new(&self.argv, &self.dir)
            })
            .await?;
            if !exit.succeeded() {
                trouble = exit.describe();
                continue;
            }
            let printed = exit.stdout.trim();
            let last_line = || serde_json::from_str(printed.lines().last().unwrap_or_default());
            let value = serde_json::from_str(printed).or_else(|_| last_line());
            let value = value.map_err(|_| format!("{:?} is not JSON", text::line(printed, 200)));
            let opinion = value.and_then(|value| Opinion::read(&value)).map_err(|cause| {
                Error::input(format!("[score] command: {cause}"))
                    .hint(r#"print {"score": 0.5}, {"labels": [...]}, or {"labels": null} for a reply that does not parse"#)
            })?;
            services.models.cache.put(key, &opinion)?;
            return Ok(Ran::Done(opinion));
        }
        Ok(Ran::Unavailable(format!("[score] command: {trouble}")))
    }
}
