//! The user's own pipeline, started once for many cases, with JSON Lines in and out.

use std::{collections::BTreeMap, time::Instant};

use backon::BackoffBuilder;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    time::{sleep, timeout_at},
};

use super::{CommandExecutor, Job, PAUSES, Report, attempt, excerpt};
use crate::{
    base::{Error, Result, secrets, text},
    cases::{Case, field::as_text},
    harness::{Export, Harness},
    model::Account,
    process::{End, Exit, Pipes},
    record::{Attempt, Failure, Ran, Usage},
};

/// The longest wait for the next answer. Some pipelines give none until they have them all.
const DEFAULT_TIMEOUT: f64 = 3600.0;
/// After this many starts in a row that crash without an answer, the fault is not one case's.
const FRUITLESS_STARTS: usize = 5;
const KEPT_STDERR: usize = 4096;

/// Jobs that have no answer yet, by their index.
type Open<'a> = BTreeMap<usize, Job<'a>>;

#[derive(Deserialize)]
struct Answer {
    id: usize,
    reply: Option<Value>,
    /// An outage for this case alone.
    error: Option<String>,
    /// For the editors, such as the text that was retrieved.
    #[serde(default)]
    log: Value,
    #[serde(default)]
    usage: Usage,
}

pub fn question(id: usize, case: &Case) -> String {
    let mut question = json!({ "id": id, "input": case.text() });
    if let Some(messages) = case.conversation() {
        question["messages"] = messages;
    }
    if !case.files().is_empty() {
        question["files"] = case.files().iter().map(|file| file.path.to_string_lossy()).collect();
    }
    format!("{question}\n")
}

impl CommandExecutor {
    pub(super) async fn run_batch(
        &self,
        harness: &Harness,
        jobs: Vec<Job<'_>>,
        report: Report,
    ) -> Result<()> {
        let Some((case, _)) = jobs.first() else { return Ok(()) };
        let export = self.copies.get(harness, case).await?;
        let _slot = self.slots.acquire().await;
        let (mut groups, mut fruitless) = (vec![(Open::from_iter(jobs.into_iter().enumerate()), 0)], 0);
        while let Some((mut open, outages)) = groups.pop().filter(|(open, _)| !open.is_empty()) {
            if let Some(&rest) = open.keys().nth(self.services.models.meter.portion(Account::Executor)) {
                groups.push((open.split_off(&rest), 0));
            }
            let asked = open.len();
            let (exit, outage) = self.start_once(&export, &mut open, &report).await?;
            let progressed = open.len() < asked;
            fruitless = if progressed { 0 } else { fruitless + 1 };
            if open.is_empty() {
                continue;
            }
            if let Some(reason) = outage.or_else(|| (exit.end == End::OUTAGE).then(|| exit.describe())) {
                let outages = if progressed { 0 } else { outages };
                match PAUSES.build().nth(outages) {
                    Some(pause) => {
                        sleep(pause).await;
                        groups.push((open, outages + 1));
                    }
                    None => {
                        open.keys().for_each(|&index| report.send(index, Ran::Unavailable(reason.clone())))
                    }
                }
            } else if !exit.succeeded() && asked > 1 && fruitless < FRUITLESS_STARTS {
                // One case that crashes the pipeline must not fail the rest: the likely one is tried alone.
                let suspect = Open::from_iter(open.pop_first());
                groups.extend([(open, 0), (suspect, 0)].into_iter().filter(|(group, _)| !group.is_empty()));
            } else {
                let mut failed = Attempt { reply: String::new(), seconds: 0.0, ..attempt(&exit) };
                failed.failure.get_or_insert(Failure::Empty);
                failed.detail.get_or_insert(format!(
                    r#"the command printed no line such as {{"id": 0, "reply": "..."}} for this case, and {}"#,
                    exit.describe()
                ));
                open.keys().for_each(|&index| report.send(index, Ran::Done(failed.clone())));
            }
        }
        Ok(())
    }

    /// Runs one process, reporting each answer as it comes. Also returns the last `error` that it gave for a case.
    async fn start_once(
        &self,
        export: &Export,
        open: &mut Open<'_>,
        report: &Report,
    ) -> Result<(Exit, Option<String>)> {
        let meter = &self.services.models.meter;
        let (mut questions, mut budget) = (String::new(), Ok::<(), Error>(()));
        for (&index, (case, _)) in open.iter() {
            budget = meter.admit(Account::Executor);
            match &budget {
                Ok(()) => questions += &question(index, case),
                Err(spent) if questions.is_empty() => return Err(spent.clone()),
                Err(_) => break,
            }
        }
        let mut program = self.program(export, DEFAULT_TIMEOUT);
        program.read.extend(open.values().flat_map(|(case, _)| case.files()).map(|file| file.path.clone()));
        let (mut child, Pipes { mut stdin, stdout, mut stderr }) = export.spawn(&program).await?;
        let (started, mut outage, mut stray, mut complaints) =
            (Instant::now(), None, String::new(), Vec::new());
        let feed = async move { drop(stdin.write_all(questions.as_bytes()).await) };
        let listen = async {
            while stderr.read_buf(&mut complaints).await.is_ok_and(|read| read > 0) {
                complaints.drain(..complaints.len().saturating_sub(KEPT_STDERR));
            }
        };
        let read = async {
            // The cap and the clock start anew with each answer.
            let (mut lines, mut since) = (BufReader::new(stdout).take(program.max_output as u64), started);
            let end = loop {
                let (mut line, deadline) = (Vec::new(), (since + program.timeout).into());
                match timeout_at(deadline, lines.read_until(b'\n', &mut line)).await {
                    Err(_) => break End::Timeout,
                    _ if lines.limit() == 0 => break End::TooMuchOutput,
                    Ok(Ok(1..)) => {}
                    Ok(_) => break timeout_at(deadline, child.wait()).await.unwrap_or(End::Timeout),
                }
                let line = String::from_utf8_lossy(&line);
                match serde_json::from_str(&line) {
                    Ok(Answer { id, reply: Some(reply), error: None, log, usage })
                        if open.contains_key(&id) =>
                    {
                        let reply = reply.as_str().map_or_else(|| reply.to_string(), str::to_owned);
                        let seconds = std::mem::replace(&mut since, Instant::now()).elapsed().as_secs_f64();
                        let usage =
                            Usage { usd: usage.usd.or_else(|| self.runner.price?.cost(&usage)), ..usage };
                        meter.record(Account::Executor, usage);
                        lines.set_limit(program.max_output as u64);
                        let attempt = Attempt {
                            reply,
                            log: excerpt(&as_text(&log)),
                            seconds,
                            usage,
                            ..Attempt::default()
                        };
                        self.notice_reads(export);
                        report.send(id, Ran::Done(attempt));
                        open.remove(&id);
                    }
                    Ok(Answer { error: Some(error), .. }) => {
                        outage = Some(text::line(&secrets::redact(&error), 300))
                    }
                    _ => stray = text::line(&secrets::redact(&line), 300),
                }
            };
            drop(child);
            end
        };
        let (end, ..) = tokio::join!(read, feed, listen);
        budget?;
        let stderr = secrets::redact(&String::from_utf8_lossy(&complaints)).into_owned();
        Ok((Exit { end, stdout: stray, stderr, seconds: started.elapsed().as_secs_f64() }, outage))
    }
}
