//! What an agent cannot do with a harness.

use serde_json::Value;

use super::{
    hooks::COMMON_EVENTS,
    kit::{Kit, owner},
    plugins,
};
use crate::{
    config::AgentName,
    harness::{Component, Layout},
    record::{Files, names},
};

const MORE_CODEX_EVENTS: [&str; 6] =
    ["PermissionRequest", "PreCompact", "PostCompact", "SessionEnd", "SubagentStart", "SubagentStop"];

/// One line for each part of the harness that has no effect under `agent`.
pub fn unexpressed(agent: AgentName, layout: &Layout, files: &Files) -> Vec<String> {
    let (kit, name) = (Kit::new(layout, files), agent.name());
    let mut lines = Vec::new();
    for (path, file) in kit.files.iter() {
        let only_hooks = serde_json::from_slice::<serde_json::Map<String, Value>>(&file.bytes)
            .is_ok_and(|settings| settings.keys().all(|key| key == "hooks" || key == "$schema"));
        let is_run = kit.hooks.iter().any(|(_, hook)| names(hook.command().unwrap_or_default(), path))
            || kit.servers.iter().any(|server| server.path == *path || server.runs(path));
        let is_in_plugin = kit.plugins.iter().any(|plugin| plugin.holds(path));
        let is_read = kit.skills.iter().chain(&kit.subagents).any(|document| document.path == *path);
        let is_document = match layout.component(path) {
            Some(Component::Skills) => path.ends_with("SKILL.md"),
            Some(Component::Subagents) => path.ends_with(".md") || path.ends_with(".toml"),
            _ => false,
        };
        match owner(path) {
            _ if only_hooks || is_run || path == plugins::BRIDGE_PATH => {}
            Some(owner) if owner != agent => {
                lines.push(format!(
                    "{path}: only {} reads this; {name} takes no more than hooks from it",
                    owner.name()
                ));
            }
            None if is_document && !is_read => {
                lines.push(format!("{path}: it has no readable description, so {name} may not load it"));
            }
            None if layout.component(path) == Some(Component::Plugins)
                && kit.hooks.is_empty()
                && !is_in_plugin =>
            {
                lines.push(format!("{path}: no hooks file runs this"));
            }
            _ => {}
        }
    }
    for server in kit.servers.iter().filter(|_| agent == AgentName::Builtin) {
        lines.push(format!("{}: {name} starts no MCP server", server.path));
    }
    for (path, hook) in &kit.hooks {
        let event = hook.event.as_str();
        let is_sent = COMMON_EVENTS.contains(&event)
            || (agent == AgentName::Codex && MORE_CODEX_EVENTS.contains(&event));
        match hook.command() {
            Some(command) if names(command, "effort.sh") && !agent.takes_effort() => {
                lines.push(format!("{path}: {name} does not let a hook set the reasoning effort"));
            }
            _ if agent == AgentName::Claude => {}
            None => lines.push(format!("{path}: {name} runs only plain shell commands as {event} hooks")),
            Some(_) if !is_sent => lines.push(format!("{path}: {name} has no {event} hook")),
            Some(_) => {}
        }
    }
    for subagent in kit.subagents.iter().filter(|subagent| !subagent.settings.is_empty()) {
        if !subagent.is_written_for(agent) {
            let settings = subagent.settings.join(", ");
            lines.push(format!("{}: {name} runs this subagent without its {settings}", subagent.path));
        }
    }
    lines.dedup();
    lines
}
