//! A harness taken apart into what an agent loads, whichever CLI's layout it is in.

use std::{collections::BTreeSet, path::Path};

use serde_json::Value;

use super::{
    claude_plugin::ClaudePlugin,
    document::{Document, text_of},
    hooks::Hook,
    mcp::Server,
};
use crate::{
    base::file_name,
    config::AgentName,
    harness::{Component, Layout},
    record::{Call, File, Files, Trajectory, names},
};

#[derive(Default)]
pub struct Kit {
    /// What goes into the working folder: the harness without its hooks, which would otherwise fire twice.
    pub files: Files,
    /// The always-on files by path, with their text, in the order sent.
    pub texts: Vec<(String, String)>,
    /// The paths of the instructions for one folder, which an agent loads when it works there.
    pub nested: Vec<String>,
    pub skills: Vec<Document>,
    /// The paths of slash commands.
    pub commands: Vec<String>,
    pub subagents: Vec<Document>,
    pub scripts: Vec<String>,
    /// Each with the path of its file.
    pub hooks: Vec<(String, Hook)>,
    pub servers: Vec<Server>,
    pub plugins: Vec<ClaudePlugin>,
}

/// The one CLI that understands this file of settings, rules or code.
pub fn owner(path: &str) -> Option<AgentName> {
    let within = |folders: &[&str]| folders.iter().any(|folder| path.starts_with(folder));
    if within(&[".claude/settings.", ".claude/commands/"]) {
        Some(AgentName::Claude)
    } else if within(&[".codex/config.toml", ".codex/hooks.json", ".codex/rules/"]) {
        Some(AgentName::Codex)
    } else if within(&["opencode.json", ".opencode/opencode.json", ".opencode/plugin", ".opencode/tool"]) {
        Some(AgentName::Opencode)
    } else {
        None
    }
}

impl Kit {
    pub fn new(layout: &Layout, files: &Files) -> Self {
        let mut kit = Self { files: files.clone(), plugins: ClaudePlugin::all_in(files), ..Self::default() };
        let always_on = layout.always_on_files(files).into_iter().map(|(path, _)| path);
        for path in always_on.chain(layout.always_on_imports(files)).filter(|path| owner(path).is_none()) {
            kit.texts.extend(text_of(&files[path]).map(|text| (path.into(), text.into())));
        }
        for (path, file) in files.iter() {
            let component = layout.component(path);
            // A plugin's whole folder may be listed as one component.
            let provided = kit.plugin_of(path).and_then(|plugin| plugin.part(path));
            match provided.or(component) {
                Some(Component::Skills) if path.ends_with("/SKILL.md") => {
                    kit.skills.extend(Document::read(path, file, Path::new(path).parent()));
                }
                Some(Component::Skills) if is_instructions(path) => kit.nested.push(path.clone()),
                Some(Component::Skills) if path.ends_with(".md") && names(path, "commands") => {
                    kit.commands.push(path.clone())
                }
                Some(Component::Subagents) => kit.subagents.extend(Document::read(path, file, None)),
                Some(Component::Scripts) => kit.scripts.push(path.clone()),
                _ => {}
            }
            // A plugin may ship hooks files for other agents beside its own.
            let is_spare = provided.is_none() && kit.plugins.iter().any(|plugin| plugin.has_spare(path));
            let is_settings = provided.or(component) == Some(Component::Plugins) || owner(path).is_some();
            if path.ends_with(".json") && is_settings && !is_spare {
                kit.take_hooks(path, file);
            }
            if path == ".mcp.json" && component.is_some() || provided == Some(Component::Plugins) {
                kit.servers.extend(Server::all_in(path, file));
            }
        }
        // A skill may have such files among its own.
        for paths in [&mut kit.nested, &mut kit.commands] {
            paths.retain(|path| !kit.skills.iter().any(|skill| path.starts_with(skill.folder())));
        }
        kit
    }

    fn take_hooks(&mut self, path: &str, file: &File) {
        let mut settings: Value = serde_json::from_str(text_of(file).unwrap_or_default()).unwrap_or_default();
        let hooks = Hook::all_in(&settings);
        if !hooks.is_empty() {
            settings["hooks"] = Value::Object(Default::default());
            self.files.insert(path.into(), file.with(format!("{settings:#}\n")));
        }
        for hook in hooks {
            let is_same = |(other, known): &(String, Hook)| {
                *known == hook && self.plugin_of(other) == self.plugin_of(path)
            };
            if !self.hooks.iter().any(is_same) {
                self.hooks.push((path.into(), hook));
            }
        }
    }

    /// The plugin that Claude Code would load this file from.
    pub fn plugin_of(&self, path: &str) -> Option<&ClaudePlugin> {
        self.plugins.iter().find(|plugin| plugin.part(path).is_some())
    }

    /// Where the plugin of the file at `path` lies in the working `folder`.
    fn plugin_root(&self, path: &str, folder: &Path) -> Option<String> {
        let root = folder.join(&self.plugin_of(path)?.root);
        Some(root.to_string_lossy().trim_end_matches('/').into())
    }

    /// The MCP servers with their folders filled in, for an agent that knows no plugins.
    pub fn started_servers(&self, folder: &Path) -> impl Iterator<Item = Server> {
        self.servers
            .iter()
            .map(move |server| server.in_folders(folder, self.plugin_root(&server.path, folder)))
    }

    /// A hook's shell command, for an agent that knows no plugins.
    pub fn command(&self, (path, hook): &(String, Hook), folder: &Path) -> Option<String> {
        let command = hook.command()?;
        Some(match self.plugin_root(path, folder) {
            Some(root) => format!("export CLAUDE_PLUGIN_ROOT={}; {command}", shlex::try_quote(&root).ok()?),
            None => command.into(),
        })
    }

    /// The always-on text, but for the files that the agent has `loaded` by itself, and copies of them. It points to
    /// the instructions of those folders that have no file of the `native` name, which the agent finds unaided.
    pub fn prompt(&self, native: Option<&str>, loaded: impl Fn(&str, &str) -> bool) -> String {
        let mut seen = BTreeSet::new();
        let texts = self.texts.iter().filter(|(path, text)| !loaded(path, text) && seen.insert(text));
        let is_found = |path: &str| {
            native.is_some_and(|name| {
                self.nested.iter().any(|own| Path::new(path).with_file_name(name) == Path::new(own))
            })
        };
        let foreign: Vec<&str> =
            self.nested.iter().map(String::as_str).filter(|path| !is_found(path)).collect();
        let pointer =
            format!("Before you work in one of these folders, read its instructions: {}", foreign.join(", "));
        let pointer = (!foreign.is_empty()).then_some(pointer.as_str());
        texts.map(|(_, text)| text.as_str()).chain(pointer).collect::<Vec<_>>().join("\n\n")
    }

    /// Each skill's files, moved to `NAME/` in the folder `into`, unless the agent `finds` it by itself.
    pub fn skill_files(&self, into: &str, finds: impl Fn(&Document) -> bool) -> Files {
        let mut moved = Files::default();
        for skill in self.skills.iter().filter(|skill| !finds(skill)) {
            for (path, file) in self.files.iter() {
                if let Some(rest) = path.strip_prefix(skill.folder()) {
                    moved.insert(format!("{into}/{}/{rest}", skill.folder_name()), file.clone());
                }
            }
        }
        moved
    }

    /// The subagents that have no definition in the agent's own folder, whose paths start with `native`.
    pub fn foreign_subagents(&self, native: &str) -> impl Iterator<Item = &Document> {
        let is_native =
            move |name: &str| self.subagents.iter().any(|it| it.name == name && it.path.starts_with(native));
        self.subagents.iter().filter(move |subagent| !is_native(&subagent.name))
    }

    /// The paths of what a run loaded or ran. `fired` holds positions in `hooks`.
    pub fn used(&self, trajectory: &Trajectory, fired: &BTreeSet<usize>) -> BTreeSet<String> {
        let mut used = BTreeSet::new();
        for (path, hook) in fired.iter().filter_map(|&at| self.hooks.get(at)) {
            let root = self.plugin_root(path, Path::new(".")).unwrap_or_default();
            let command = hook.command().unwrap_or_default().replace(ClaudePlugin::ROOT, &root);
            used.extend(self.files.keys().filter(|file| *file == path || names(&command, file)).cloned());
        }
        for call in trajectory.calls() {
            let loaded =
                |skill: &&Document| call.loads_skill(&skill.name) || call.loads_skill(skill.folder_name());
            let started =
                |subagent: &&Document| call.chooses(["subagent_type", "agent_type"], &subagent.name);
            let documents = self.skills.iter().filter(loaded).chain(self.subagents.iter().filter(started));
            used.extend(documents.filter(|_| !call.failed).map(|document| document.path.clone()));
            let ran = |script: &&String| {
                let name = file_name(script);
                shell_command(call).is_some_and(|command| names(command, name))
                    || (script.starts_with(".opencode/tool") && name.split('.').next() == Some(&call.name))
            };
            used.extend(self.scripts.iter().filter(ran).cloned());
            used.extend(
                self.servers.iter().filter(|server| server.offers(&call.name)).map(|it| it.path.clone()),
            );
        }
        used
    }
}

fn is_instructions(path: &str) -> bool {
    path.ends_with("/CLAUDE.md") || path.ends_with("/AGENTS.md")
}

/// Codex's newer models reach the shell through a script, in a tool named `exec`.
fn shell_command(call: &Call) -> Option<&str> {
    let script = call.arguments.get("input").filter(|_| call.name == "exec");
    call.arguments.get("command").or(call.arguments.get("cmd")).or(script)?.as_str()
}
