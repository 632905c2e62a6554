//! MCP servers as Claude Code declares them, and the same in the settings of the other CLIs.

use std::{collections::BTreeMap, path::Path};

use serde::Deserialize;
use serde_json::{Value, json};

use super::{ClaudePlugin, document::text_of};
use crate::record::{File, names};

/// How long a CLI waits for its servers before the first request. By default it goes on without a slow one, so the
/// machine's load would decide which tools the model has.
pub const STARTUP_MILLISECONDS: u32 = 60_000;

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Server {
    /// The file that declares it.
    #[serde(skip)]
    pub path: String,
    #[serde(skip)]
    pub name: String,
    command: Option<String>,
    args: Vec<String>,
    env: BTreeMap<String, String>,
    url: Option<String>,
    headers: BTreeMap<String, String>,
}

impl Server {
    /// They stand under `mcpServers`, or in a plugin's file at the top.
    pub fn all_in(path: &str, file: &File) -> Vec<Self> {
        let settings: Value =
            text_of(file).and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
        let at_top = (!path.ends_with(ClaudePlugin::MANIFEST)).then_some(&settings);
        let declared = settings.get("mcpServers").or(at_top).and_then(Value::as_object).into_iter().flatten();
        let servers = declared.filter_map(|(name, server)| {
            Some(Self { path: path.into(), name: name.clone(), ..Self::deserialize(server).ok()? })
        });
        servers.filter(|server| server.command.is_some() || server.url.is_some()).collect()
    }

    /// Whether its command line names this file.
    pub fn runs(&self, path: &str) -> bool {
        self.command.iter().chain(&self.args).any(|word| names(word, path))
    }

    /// Whether a tool or a namespace of this name is the server's. Each CLI puts the server's name in its own way.
    pub fn offers(&self, tool: &str) -> bool {
        let plain = |name: &str| name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        let (tool, name) = (plain(tool) + "__", plain(&self.name));
        tool.starts_with("mcp__") && tool.contains(&format!("_{name}__"))
            || tool.starts_with(&format!("{name}_"))
    }

    pub(super) fn in_folders(&self, project: &Path, plugin: Option<String>) -> Self {
        let project = project.to_string_lossy();
        let mut server = self.clone();
        for text in server.command.iter_mut().chain(&mut server.args).chain(server.env.values_mut()) {
            *text =
                text.replace("${CLAUDE_PROJECT_DIR}", &project).replace("${CLAUDE_PROJECT_DIR:-.}", &project);
            *text = text.replace(ClaudePlugin::ROOT, plugin.as_deref().unwrap_or(&project));
        }
        server
    }

    /// The variables that it sets, and the names of those that it only passes on, as `"KEY": "${KEY}"` does.
    fn variables(&self) -> (BTreeMap<&String, &String>, Vec<&String>) {
        let (passed, set): (BTreeMap<_, _>, _) =
            self.env.iter().partition(|(name, value)| **value == format!("${{{name}}}"));
        (set, passed.into_keys().collect())
    }

    pub(super) fn for_codex(&self) -> Value {
        let (set, passed) = self.variables();
        match &self.command {
            Some(command) => json!({ "command": command, "args": self.args, "env": set, "env_vars": passed }),
            None => json!({ "url": self.url, "http_headers": self.headers }),
        }
    }

    pub(super) fn for_opencode(&self) -> Value {
        let command: Vec<_> = self.command.iter().chain(&self.args).collect();
        match &self.command {
            Some(_) => json!({ "type": "local", "command": command, "environment": self.variables().0 }),
            None => json!({ "type": "remote", "url": self.url, "headers": self.headers }),
        }
    }
}
