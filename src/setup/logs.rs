//! A start from production logs: the config names a data file that `label` will fill.

use std::path::Path;

use super::{Draft, Given, answer};
use crate::{
    base::{Error, Result, text},
    cases::{columns::placeholders, table::Table},
    config::DataConfig,
    labelling::logs,
};

const LABELS: &str = "labels.jsonl";

/// Whether `--data` is traffic. Its replies are what is to be improved, and no labels.
pub fn are_given(root: &Path, given: &Given, path: &str) -> bool {
    let settings = DataConfig::in_encoding(given.encoding.as_deref());
    let is_traffic = || Table::read(root, path, &settings, &[]).is_ok_and(|table| logs::are_logs(&table));
    given.logs || (given.label.is_empty() && (root.join(path).is_dir() || is_traffic()))
}

pub fn infer(draft: &mut Draft, given: &Given, path: &str, prompt: &str) -> Result<()> {
    if draft.root.join(LABELS).exists() {
        return Err(Error::input(format!("{path} holds logs, and there is a {LABELS} already")).hint(
            format!("start from that with --data {LABELS}; `git harness label {path}` then adds to it"),
        ));
    }
    let (calls, _) =
        logs::read(&[draft.root.join(path).display().to_string()], given.encoding.as_deref(), prompt)?;
    let fields: Vec<String> = calls[0].fields.keys().cloned().collect();
    draft.set("data", "path", LABELS, "`git harness label` writes it");
    match (&given.input, placeholders(prompt, &fields).first()) {
        (Some(input), _) => draft.set("data", "input", input.as_str(), ""),
        (None, Some(field)) if calls[0].turns.is_empty() => {
            draft.set("data", "input", field.as_str(), "the prompt names it")
        }
        _ => draft.set("data", "input", "input", "what each call was asked"),
    }
    draft.set("data", "holdout", 0.4, "these are drawn at random, so that they are like the traffic");
    if given.rubric.is_none() {
        draft.set("data", "label", "label", "");
        answer::infer_unlabelled(draft, given, prompt);
    }
    draft.logs = Some(path.into());
    draft.first_command = Some(format!("label {}", shlex::try_quote(path).unwrap_or_default()));
    draft.remarks.push(format!(
        "{path} holds {}. Their replies are not taken for right answers.",
        text::count(calls.len(), "logged call")
    ));
    Ok(())
}
