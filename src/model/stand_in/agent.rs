//! The stand-in as an agent that turns a table into CSV. Left to itself it swaps the separator for commas. It follows
//! a skill that is about CSV instead, and runs what its prompt asks for before it finishes.

use serde_json::json;

use super::{between, call, results, say, task};
use crate::model::{Message, Reply, Request};

pub const BEFORE_FINISHING: &str = "Before you finish, run ";
pub const CHECKED: &str = "It passed the check.";

pub fn reply(request: &Request) -> Reply {
    let (prompt, results) = (request.system.text(), results(request));
    let mut names = between(task(request), '`').filter_map(|name| shlex::try_quote(name).ok());
    let (Some(input), Some(output)) = (names.next(), names.next()) else {
        return say("I can only turn one table into CSV, with both files named in backticks.");
    };
    let shell = |command: &str| {
        ("shell", json!({ "command": command.replace("INPUT", &input).replace("OUTPUT", &output) }))
    };
    let skills =
        prompt.split("\n\n").filter(|part| part.trim_start().starts_with("Skills")).flat_map(str::lines);
    let skill = skills
        .filter_map(|line| line.strip_prefix("- ")?.split_once(": "))
        .find(|(_, about)| about.contains("CSV"));

    let mut plan = vec![shell("cat INPUT")];
    plan.extend(skill.map(|(name, _)| ("skill", json!({ "name": name }))));
    let taught = skill.and(results.get(1)).and_then(|body| between(body, '`').next());
    let habit = format!("tr '{}' , < INPUT > OUTPUT", separator(results.first().unwrap_or(&"")));
    plan.push(shell(taught.unwrap_or(&habit)));
    let check = prompt.split_once(BEFORE_FINISHING).and_then(|(_, rest)| between(rest, '`').next());
    plan.extend(check.map(shell));
    if let Some(next) = plan.into_iter().nth(results.len()) {
        return call(request, [next]);
    }
    say(match request.messages.last() {
        Some(Message::Tool { text, is_error: true, .. }) => format!("I wrote {output}, but: {}", text.trim()),
        _ if check.is_some() => format!("I wrote {output}. {CHECKED}"),
        _ => format!("I wrote {output}."),
    })
}

/// What stands between the cells of a table.
pub fn separator(table: &str) -> char {
    ['\t', ';', '|'].into_iter().max_by_key(|&mark| table.matches(mark).count()).unwrap_or('|')
}
