//! Traces from elsewhere, one at a time: ATIF, Harbor jobs, LangSmith exports and the agent CLIs' logs.

mod langsmith;
mod lines;

use std::{
    collections::{BTreeMap, HashSet},
    fs,
    path::Path,
};

use serde::Deserialize;
use serde_json::Value;
use walkdir::WalkDir;

use super::Trace;
use crate::{
    agent::logs::{self, Log},
    base::{AtPath, Error, Result, file_name, text},
    cases::Cases,
    executor::harbor::Trial,
    model::Cause,
    record::{Digest, Failure, Source, Split, Trajectory},
};

/// The most that is read at once: a JSON file, a CLI's log, or one line.
const MAX_BYTES: u64 = 256 << 20;
/// How providers say that a reply was cut off.
const CUT_OFF: [&str; 3] = ["length", "max_tokens", "MAX_TOKENS"];
/// What Harbor keeps beside a job's trials.
const JOB_FILES: [&str; 3] = ["config.json", "result.json", "lock.json"];

type Traces = Box<dyn Iterator<Item = Result<Trace>>>;

/// The traces in a file, or in the JSON and JSON Lines files below a folder. What is no trace gives an error of
/// its own, and the rest follow.
pub fn read(root: &Path) -> Result<impl Iterator<Item = Result<Trace>>> {
    root.metadata().at(root)?;
    let mut walk = WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter();
    let files = std::iter::from_fn(move || {
        let entry = match walk.next()?.at(root) {
            Ok(entry) => entry,
            Err(error) => return Some(one(Err(error))),
        };
        let path = entry.path();
        let name = match entry.depth() {
            0 => entry.file_name().to_string_lossy(),
            _ => path.strip_prefix(root).unwrap_or(path).to_string_lossy(),
        };
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        let wanted = ["json", "jsonl", "ndjson"].iter().any(|known| extension == *known)
            && !JOB_FILES.iter().any(|known| entry.file_name() == *known);
        Some(if path.join("trial.log").is_file() || is_trial(path) {
            walk.skip_current_dir();
            one(harbor_trial(&name, path))
        } else if entry.file_type().is_file() && (wanted || entry.depth() == 0) {
            file(&name, path).unwrap_or_else(|error| one(Err(error)))
        } else {
            Box::new(std::iter::empty())
        })
    });
    Ok(files.flatten())
}

/// Refuses the traces of held-out cases, since editors will read what is found. They are known by their request,
/// by the task's name in that of a Harbor trial, or as the session that a task was made of.
pub fn without_held_out(
    traces: impl Iterator<Item = Result<Trace>>,
    cases: Option<&Cases>,
) -> impl Iterator<Item = Result<Trace>> {
    let held_out = || cases.iter().flat_map(|cases| &cases.all).filter(|case| case.split == Split::Holdout);
    let key = |request: &str| Digest::of([text::fold(request)]);
    let requests: HashSet<Digest> = held_out().map(|case| key(&case.text())).collect();
    let tasks: HashSet<String> = held_out().filter_map(|case| Some(case.task()?.name.clone())).collect();
    let sessions: HashSet<String> = held_out().filter_map(|case| case.task()?.session.clone()).collect();
    traces.map(move |trace| {
        let trace = trace?;
        let mut asked = trace.trajectory.steps.iter().filter(|step| step.source == Source::User);
        let task = file_name(&trace.id).rsplit_once("__");
        match task.is_some_and(|(task, _)| tasks.contains(task))
            || trace.trajectory.session.as_ref().is_some_and(|session| sessions.contains(session))
            || asked.any(|step| requests.contains(&key(&step.message)))
        {
            true => Err(Error::input(format!("{}: a held-out case", trace.id))),
            false => Ok(trace),
        }
    })
}

fn one(trace: Result<Trace>) -> Traces {
    Box::new(std::iter::once(trace))
}

fn file(name: &str, path: &Path) -> Result<Traces> {
    if let Some(traces) = lines::read(name, path)? {
        return Ok(traces);
    }
    let mut text = whole(path)?;
    let document = serde_json::from_str::<Value>(&text);
    let problem = match document {
        Ok(Value::Array(records)) if records.first().is_some_and(is_record) => {
            return Ok(records_of(name, records));
        }
        Ok(record) if is_record(&record) => return Ok(records_of(name, vec![record])),
        Ok(mut page) if is_record(&page["runs"][0]) || is_record(&page["items"][0]) => {
            let list = if page["runs"].is_array() { "runs" } else { "items" };
            return Ok(records_of(name, Vec::deserialize(page[list].take()).unwrap_or_default()));
        }
        Ok(other) => {
            // Claude Code's `--output-format json --verbose` is its stream as one array.
            if let Value::Array(events) = other {
                text = events.iter().map(|event| format!("{event}\n")).collect();
            }
            "not ATIF, a LangSmith export or an agent CLI's log".into()
        }
        Err(error) => format!("not JSON or an agent CLI's log ({error})"),
    };
    let log = logs::read(&text).ok_or_else(|| Error::input(format!("{name}: {problem}")))?;
    Ok(one(session(name, log)))
}

/// A session that ended in an outage or a usage limit says nothing about the harness, so it is no trace.
fn session(name: &str, Log { mut trajectory, error }: Log) -> Result<Trace> {
    if let Some(error) = error {
        trajectory.failure = Some(match error.cause() {
            Cause::Failed(failure) => failure,
            Cause::Rejected => Failure::Crashed,
            _ => return Err(Error::input(format!("{name}: unavailable: {}", error.message))),
        });
    }
    Ok(Trace { id: name.into(), trajectory, ..Trace::default() })
}

fn whole(path: &Path) -> Result<String> {
    if path.metadata().at(path)?.len() > MAX_BYTES {
        return Err(Error::input(format!(
            "{} is larger than 256 MiB; export it as JSON Lines",
            path.display()
        )));
    }
    Ok(encoding_rs::UTF_8.decode(&fs::read(path).at(path)?).0.into_owned())
}

fn is_run(value: &Value) -> bool {
    value["run_type"].is_string()
}

fn is_record(value: &Value) -> bool {
    is_run(value) || value["steps"].is_array()
}

fn records_of(name: &str, records: Vec<Value>) -> Traces {
    if records.iter().all(is_run) {
        let mut traces = BTreeMap::<String, Vec<Value>>::new();
        for run in records {
            let id = langsmith::Place::deserialize(&run).map(langsmith::Place::trace).unwrap_or_default();
            traces.entry(id).or_default().push(run);
        }
        return Box::new(traces.into_iter().map(|(id, runs)| langsmith::trace(id, runs)));
    }
    let (name, several) = (name.to_owned(), records.len() > 1);
    let id = move |number: usize| if several { format!("{name}:{number}") } else { name.clone() };
    Box::new(records.into_iter().zip(1..).map(move |(record, number)| atif(id(number), record)))
}

fn atif(id: String, record: Value) -> Result<Trace> {
    let last =
        record["steps"].as_array().and_then(|steps| steps.last()).map_or(&Value::Null, |step| &step["extra"]);
    let cut_off = CUT_OFF.iter().any(|word| last["stop_reason"] == *word || last["finish_reason"] == *word);
    let mut trajectory =
        Trajectory::deserialize(record).map_err(|error| Error::input(format!("{id}: {error}")))?;
    trajectory.failure = trajectory.failure.or(cut_off.then_some(Failure::CutOff));
    Ok(Trace { id, trajectory, ..Trace::default() })
}

/// A job's folder has a `result.json` too, but no agent.
fn is_trial(folder: &Path) -> bool {
    folder.join("result.json").is_file()
        && ["agent", "verifier", "steps"].iter().any(|part| folder.join(part).is_dir())
}

/// A trial that met an outage says nothing about the harness, so it is no trace.
fn harbor_trial(name: &str, folder: &Path) -> Result<Trace> {
    let trial = Trial::read(folder.to_owned())
        .ok_or_else(|| Error::input(format!("{name}: the trial has no result")))?;
    let reward = match trial.reward() {
        Err(why) if trial.failure() == Some(Failure::Crashed) => {
            return Err(Error::input(format!("{name}: unavailable: {why}")));
        }
        reward => reward.ok(),
    };
    // A trial of several steps has one agent folder for each.
    let steps = WalkDir::new(folder.join("steps")).min_depth(1).max_depth(1).sort_by_file_name();
    let parts =
        [folder.to_owned()].into_iter().chain(steps.into_iter().flatten().map(|step| step.into_path()));
    let mut trace = Trace { id: name.into(), ..Trace::default() };
    for path in parts.map(|part| part.join("agent/trajectory.json")).filter(|path| path.is_file()) {
        let record =
            serde_json::from_str(&whole(&path)?).map_err(|error| Error::input(format!("{name}: {error}")))?;
        let earlier = std::mem::replace(&mut trace.trajectory, atif(name.into(), record)?.trajectory);
        trace.trajectory.steps.splice(..0, earlier.steps);
    }
    trace.trajectory.failure = trial.failure().or(trace.trajectory.failure);
    trace.failed = reward.map(|reward| reward < 1.0).or(trial.failure().map(|_| true));
    trace.outcome = reward.map(|reward| format!("reward {reward}"));
    // Its work is in a container that is gone; a missing trajectory does not mean that there was none.
    trace.delivered = (trace.trajectory.steps.is_empty() || trace.failed == Some(false)).then_some(true);
    Ok(trace)
}
