//! Production logs, as the calls that were made to one prompt.

mod payload;
mod sources;

use std::{
    collections::{HashMap, HashSet},
    path::Path,
};

use serde::Serialize;
use serde_json::{Map, Value};
use sources::Entry;
pub use sources::are_logs;

use crate::{
    base::{AtPath, Error, Result, text},
    cases::{Turn, columns::placeholders, table::Table},
    config::DataConfig,
};

const ENDINGS: [&str; 6] = ["json", "jsonl", "ndjson", "csv", "tsv", "parquet"];

#[derive(Default)]
pub struct Call {
    /// Without the system prompt. None where the log has only the values that filled a template.
    pub turns: Vec<Turn>,
    pub fields: Map<String, Value>,
    pub reply: Option<String>,
    /// What users said of the reply.
    pub feedback: Vec<Feedback>,
    pub system: Option<String>,
    trace: Option<String>,
    /// It is the application's whole trace, around its calls to a model.
    is_outer: bool,
}

#[derive(Clone)]
pub struct Feedback {
    pub text: String,
    pub is_bad: bool,
}

/// The calls that are not among those read.
#[derive(Default, Serialize)]
pub struct LeftOut {
    /// They were made with another system prompt.
    pub other_prompts: usize,
    /// They have no input, hold an image, or go on from a tool's result.
    pub unusable: usize,
}

/// `paths` are files, or folders of them. `prompt` is the harness's text.
pub fn read(paths: &[String], encoding: Option<&str>, prompt: &str) -> Result<(Vec<Call>, LeftOut)> {
    let (mut calls, mut left_out) = (Vec::new(), LeftOut::default());
    let (mut replies, mut feedback) = (HashMap::new(), HashMap::<String, Vec<Feedback>>::new());
    for path in files(paths)? {
        let table = Table::read(Path::new(""), &path, &DataConfig::in_encoding(encoding), &[])?;
        for entry in table.rows.into_iter().flat_map(|(_, row)| sources::entries(row)) {
            match entry {
                Entry::Call(call) => calls.push(call),
                Entry::Reply(trace, reply) => drop(replies.insert(trace, reply)),
                Entry::Feedback(trace, said) => feedback.entry(trace).or_default().push(said),
                Entry::Unusable => left_out.unusable += 1,
            }
        }
    }
    one_view_of_each_trace(&mut calls, prompt);
    let before = calls.len();
    keep_those_of(&mut calls, prompt);
    left_out.other_prompts = before - calls.len();
    for call in &mut calls {
        if let Some(trace) = &call.trace {
            call.reply = call.reply.take().or_else(|| replies.get(trace).cloned());
            call.feedback.extend(feedback.get(trace).into_iter().flatten().cloned());
        }
        // The prompt's own examples are sent with every case anyway.
        while call.turns.len() > 2
            && call.turns[..2].iter().all(|turn| prompt.contains(&turn.text))
            && call.turns[0].text.len() > 10
        {
            call.turns.drain(..2);
        }
    }
    if calls.is_empty() {
        return Err(Error::input(format!("no call with an input was found in {}", paths.join(", "))).hint(
            "export the logs with their inputs and outputs; in plain rows, name the column `input` or `messages`",
        ));
    }
    Ok((calls, left_out))
}

fn files(paths: &[String]) -> Result<Vec<String>> {
    let mut files = Vec::new();
    for path in paths {
        for entry in walkdir::WalkDir::new(path).sort_by_file_name() {
            let entry = entry.at(path)?;
            let is_log =
                entry.path().extension().is_some_and(|ending| ENDINGS.iter().any(|known| ending == *known))
                    && entry.metadata().is_ok_and(|file| file.is_file() && file.len() > 0);
            if is_log || (entry.depth() == 0 && !entry.path().is_dir()) {
                files.push(entry.path().display().to_string());
            }
        }
    }
    Ok(files)
}

/// The outer view of a trace has a template's values, and the inner one the messages. A template wants the first.
fn one_view_of_each_trace(calls: &mut Vec<Call>, prompt: &str) {
    let mut fills = HashMap::<Vec<String>, bool>::new();
    let mut rank = |call: &Call| {
        let names = fills.entry(call.fields.keys().cloned().collect());
        match (call.is_outer, *names.or_insert_with_key(|names| !placeholders(prompt, names).is_empty())) {
            (true, true) => 2,
            (false, _) => 1,
            (true, false) => 0,
        }
    };
    let ranks: Vec<u8> = calls.iter().map(&mut rank).collect();
    let mut best = HashMap::<String, u8>::new();
    for (trace, rank) in
        calls.iter().zip(&ranks).filter_map(|(call, rank)| Some((call.trace.clone()?, *rank)))
    {
        best.entry(trace).and_modify(|best| *best = rank.max(*best)).or_insert(rank);
    }
    let mut ranks = ranks.into_iter();
    calls.retain(|call| {
        ranks.next().is_some_and(|rank| call.trace.as_ref().is_none_or(|trace| best[trace] == rank))
    });
}

/// An application has many prompts. Where some calls are clearly to this one, the others go.
fn keep_those_of(calls: &mut Vec<Call>, prompt: &str) {
    let ours: HashSet<String> = text::terms(prompt).into_iter().collect();
    let mut verdicts = HashMap::<&str, bool>::new();
    let is_alike = |system: &&str| {
        let theirs: HashSet<String> = text::terms(system).into_iter().collect();
        theirs.intersection(&ours).count() * 2 >= theirs.len().min(ours.len())
    };
    let systems = calls.iter().map(|call| call.system.as_deref());
    let alike: Vec<Option<bool>> =
        systems.map(|system| Some(*verdicts.entry(system?).or_insert_with_key(is_alike))).collect();
    if alike.contains(&Some(true)) {
        let mut alike = alike.into_iter();
        calls.retain(|_| alike.next() != Some(Some(false)));
    }
}
