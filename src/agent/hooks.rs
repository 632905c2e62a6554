//! Command hooks, in the protocol that Claude Code and Codex share.

use regex::Regex;
use serde_json::{Map, Value, json};

use crate::process::{End, Exit};

/// The events that the built-in agent and the OpenCode bridge send.
pub const COMMON_EVENTS: [&str; 5] =
    ["SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse", "Stop"];

#[derive(Clone, Debug, PartialEq)]
pub struct Hook {
    pub event: String,
    /// A pattern for the tool's name; empty for all.
    pub matcher: String,
    /// As written, since Claude Code knows more kinds and keys than we do.
    pub handler: Map<String, Value>,
}

impl Hook {
    pub fn new(event: &str, matcher: &str, command: &str) -> Self {
        let handler = Map::from_iter([("type".into(), json!("command")), ("command".into(), json!(command))]);
        Self { event: event.into(), matcher: matcher.into(), handler }
    }

    /// The hooks under the `hooks` key of a settings file.
    pub fn all_in(settings: &Value) -> Vec<Self> {
        let mut hooks = Vec::new();
        for (event, groups) in settings["hooks"].as_object().into_iter().flatten() {
            for group in groups.as_array().into_iter().flatten() {
                let handlers = group["hooks"].as_array().into_iter().flatten().filter_map(Value::as_object);
                hooks.extend(handlers.map(|handler| Self {
                    event: event.clone(),
                    matcher: group["matcher"].as_str().unwrap_or_default().into(),
                    handler: handler.clone(),
                }));
            }
        }
        hooks
    }

    /// Appends this hook to a settings file. `None` if the file has another shape.
    pub fn add_to(&self, settings: &mut Value) -> Option<()> {
        let events = settings.as_object_mut()?.entry("hooks").or_insert(json!({})).as_object_mut()?;
        let group = match self.matcher.as_str() {
            "" => json!({ "hooks": [self.handler] }),
            matcher => json!({ "matcher": matcher, "hooks": [self.handler] }),
        };
        events.entry(&self.event).or_insert(json!([])).as_array_mut()?.push(group);
        Some(())
    }

    /// Its shell command, unless it is of a kind that only Claude Code runs.
    pub fn command(&self) -> Option<&str> {
        let is_shell = !self.handler.contains_key("args") && !self.handler.contains_key("if");
        self.handler.get("command")?.as_str().filter(|_| is_shell)
    }

    pub fn seconds(&self) -> f64 {
        self.handler.get("timeout").and_then(Value::as_f64).unwrap_or(600.0).clamp(0.0, 86_400.0)
    }

    pub fn matches(&self, event: &str, subject: Option<&str>) -> bool {
        let named =
            |subject| Regex::new(&format!("^(?:{})$", self.matcher)).is_ok_and(|it| it.is_match(subject));
        self.event == event && (["", "*"].contains(&&*self.matcher) || subject.is_none_or(named))
    }
}

/// What the hooks of one event answered.
#[derive(Debug, Default, PartialEq)]
pub struct Answer {
    /// Why the call, or the stop, may not go ahead.
    pub block: Option<String>,
    /// Text for the model.
    pub context: Vec<String>,
    /// `reasoningEffort`, our one addition to the protocol.
    pub effort: Option<String>,
}

impl Answer {
    /// A hook that fails in any way but status 2 has no effect.
    pub fn add(&mut self, event: &str, exit: &Exit) {
        let string = |value: &Value| value.as_str().map(String::from);
        match (exit.end, serde_json::from_str::<Value>(&exit.stdout)) {
            (End::Status(2), _) => self.block = Some(exit.stderr.trim().into()),
            (End::Status(0), Ok(output)) if output.is_object() => {
                let specific = &output["hookSpecificOutput"];
                if output["decision"] == "block" || specific["permissionDecision"] == "deny" {
                    let reason = string(&output["reason"]).or(string(&specific["permissionDecisionReason"]));
                    self.block = Some(reason.unwrap_or_default());
                }
                self.context.extend(string(&specific["additionalContext"]));
                self.effort = string(&specific["reasoningEffort"]).or(self.effort.take());
            }
            (End::Status(0), _) if matches!(event, "SessionStart" | "UserPromptSubmit") => {
                self.context.extend(Some(exit.stdout.trim().to_owned()).filter(|text| !text.is_empty()));
            }
            _ => {}
        }
    }
}
