//! Finding the definitions of the functions that the labels call.

use serde_json::Value;

use super::Draft;
use crate::{
    base::{Error, Result, text},
    cases::Cases,
    git::git,
    harness::functions,
};

pub fn infer(draft: &mut Draft, cases: &Cases) -> Result<()> {
    let labels = cases.all.iter().flat_map(|case| &case.expected).take(1000);
    let mut calls = labels.filter_map(|label| serde_json::from_str::<Value>(label).ok());
    let call = calls.find(|call| call["name"].is_string() && call.get("arguments").is_some());
    let Some(name) = call.as_ref().and_then(|call| call["name"].as_str()) else { return Ok(()) };
    if draft.has("harness", "functions") || draft.has("executor", "agent") {
        return Ok(());
    }
    let search = ["grep", "-z", "-l", "--untracked", "-F", "-e", name, "--", "*.json", "*.yaml", "*.yml"];
    let listing = git(&draft.root, &search).unwrap_or_default();
    let defines = |path: &&str| {
        let found = text::read(&draft.root.join(path)).and_then(|source| functions::read(path, &source));
        found.is_ok_and(|found| found.iter().any(|function| function.name == name && function.is_described()))
    };
    match String::from_utf8_lossy(&listing).split_terminator('\0').filter(defines).collect::<Vec<_>>()[..] {
        [] => draft.remarks.push(format!(
            "The labels are calls, but no file defines {}. To send the functions, name their file with --functions.",
            text::line(name, 60)
        )),
        [only] => draft.set("harness", "functions", vec![only], "the labels call these"),
        [first, second, ..] => {
            return Err(Error::input(format!("both {first} and {second} define the functions that the labels call"))
                .hint("name one with --functions FILE"));
        }
    }
    Ok(())
}
