//! Which parts of a harness were really in an agent's request.

use std::{collections::BTreeSet, sync::LazyLock};

use regex::Regex;
use serde::Serialize;
use serde_json::Value;

use super::{Kit, document::Document};
use crate::base::{front_matter, regex};

/// Agents shorten a long description in their list.
const DESCRIPTION_START: usize = 40;

#[derive(Serialize)]
pub struct Reach {
    pub path: String,
    pub how: How,
    pub detail: String,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum How {
    /// Its text was in the first request.
    Sent,
    /// The model was told that it can load or call it.
    Offered,
    /// It fired, or was loaded or run.
    Used,
    /// It waits for something that did not happen.
    NotNeeded,
    /// It should have been in the first request, and was not, or not whole.
    Missing,
}

/// An agent's first request to its model.
pub struct FirstRequest {
    text: String,
    /// Of tools, and of groups of tools.
    names: Vec<String>,
    /// The hooks that fired before it, by their position in the kit.
    fired: BTreeSet<usize>,
}

impl FirstRequest {
    /// From the body in any protocol.
    pub fn new(body: &Value, fired: BTreeSet<usize>) -> Self {
        let (mut request, mut pending) = (Self { text: String::new(), names: Vec::new(), fired }, vec![body]);
        while let Some(value) = pending.pop() {
            match value {
                Value::String(text) => {
                    request.text += &format!("{}\n", squeezed(text));
                    // Tools that the model must first search for are listed by name, one to a line.
                    let lines = text
                        .lines()
                        .filter_map(|line| line.trim_start_matches("- ").split([':', ' ']).next());
                    request.names.extend(lines.filter(|name| name.starts_with("mcp__")).map(String::from));
                }
                Value::Array(items) => pending.extend(items),
                Value::Object(fields) => {
                    request.names.extend(value["name"].as_str().map(String::from));
                    pending.extend(fields.values());
                }
                _ => {}
            }
        }
        request
    }

    /// Each part of `kit`. `used` has the paths that a real run used.
    pub fn reach(&self, kit: &Kit, used: &BTreeSet<String>) -> Vec<Reach> {
        let mut parts = Vec::new();
        let mut add = |path: &String, (how, detail): (How, String)| {
            let how = if used.contains(path) && matches!(how, How::Offered | How::NotNeeded) {
                How::Used
            } else {
                how
            };
            parts.push(Reach { path: path.clone(), how, detail });
        };
        kit.texts.iter().for_each(|(path, text)| add(path, self.of_text(text)));
        kit.skills.iter().for_each(|skill| add(&skill.path, self.of_document(skill, "skill")));
        kit.subagents.iter().for_each(|subagent| add(&subagent.path, self.of_document(subagent, "subagent")));
        for server in &kit.servers {
            add(
                &server.path,
                match self.names.iter().any(|name| server.offers(name)) {
                    true => (How::Offered, format!("MCP server {}", server.name)),
                    false => (How::Missing, format!("no tool of the MCP server {} was offered", server.name)),
                },
            );
        }
        for path in BTreeSet::from_iter(kit.hooks.iter().map(|(path, _)| path)) {
            let fired = self.fired.iter().any(|&at| kit.hooks.get(at).is_some_and(|(own, _)| own == path));
            add(path, (if fired { How::Used } else { How::NotNeeded }, "hooks".into()));
        }
        for path in &kit.commands {
            add(path, (How::NotNeeded, "command, for a task that starts with its /name".into()));
        }
        kit.nested
            .iter()
            .for_each(|path| add(path, (How::NotNeeded, "loads when the agent works in its folder".into())));
        kit.scripts.iter().for_each(|path| add(path, (How::NotNeeded, "script".into())));
        parts.sort_by_key(|part| part.how);
        parts
    }

    fn of_text(&self, text: &str) -> (How, String) {
        // Claude Code sends neither comments nor front matter.
        static COMMENT: LazyLock<Regex> = LazyLock::new(|| regex("(?s)<!--.*?-->"));
        let (fields, body): (Value, _) = front_matter::split(text).unwrap_or((Value::Null, text));
        let lines = COMMENT.split(body).flat_map(str::lines).map(squeezed).filter(|line| !line.is_empty());
        let (sent, lost): (Vec<_>, Vec<_>) = lines.partition(|line| self.text.contains(line));
        match lost.len() {
            0 => (How::Sent, String::new()),
            _ if !fields["paths"].is_null() => {
                (How::NotNeeded, "loads when the agent works on its paths".into())
            }
            lost => (How::Missing, format!("{lost} of its {} lines were not sent", lost + sent.len())),
        }
    }

    fn of_document(&self, document: &Document, kind: &str) -> (How, String) {
        let start: String = squeezed(&document.description).chars().take(DESCRIPTION_START).collect();
        if self.text.contains(&start) {
            (How::Offered, kind.into())
        } else if document.settings.iter().any(|key| key == "disable-model-invocation" || key == "paths") {
            (How::NotNeeded, format!("{kind}, kept from the model by its front matter"))
        } else {
            (How::Missing, format!("the {kind}'s description was not sent"))
        }
    }
}

fn squeezed(text: &str) -> String {
    text.replace(char::is_whitespace, "")
}
