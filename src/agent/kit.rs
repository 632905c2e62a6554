//! A harness taken apart into what an agent loads, whichever CLI's layout it is in.

use std::{collections::BTreeSet, path::Path};

use serde_json::Value;

use super::hooks::Hook;
pub use crate::record::names;
use crate::{
    base::front_matter,
    config::AgentName,
    harness::{Component, Layout},
    record::{Call, File, Files, Trajectory},
};

#[derive(Default)]
pub struct Kit {
    /// What goes into the working folder: the harness without its hooks, which would otherwise fire twice.
    pub files: Files,
    /// The always-on files by path, with their text, in the order sent.
    pub texts: Vec<(String, String)>,
    pub skills: Vec<Document>,
    pub subagents: Vec<Document>,
    pub scripts: Vec<String>,
    /// Each with the path of its file.
    pub hooks: Vec<(String, Hook)>,
}

/// A skill or a subagent.
pub struct Document {
    pub path: String,
    pub name: String,
    pub description: String,
    pub body: String,
    /// Its other keys, such as `tools` or `model`.
    pub settings: Vec<String>,
}

/// The one CLI that understands this file of settings, rules or code.
pub fn owner(path: &str) -> Option<AgentName> {
    let within = |folders: &[&str]| folders.iter().any(|folder| path.starts_with(folder));
    if within(&[".claude/settings.", ".claude/commands/", ".mcp.json"]) {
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
        let mut kit = Self { files: files.clone(), ..Self::default() };
        for (path, file) in
            layout.always_on_files(files).into_iter().filter(|(path, _)| owner(path).is_none())
        {
            kit.texts.extend(text_of(file).map(|text| (path.into(), text.into())));
        }
        for (path, file) in files.iter() {
            let component = layout.component(path);
            match component {
                Some(Component::Skills) if path.ends_with("/SKILL.md") => {
                    kit.skills.extend(Document::read(path, file, Path::new(path).parent()));
                }
                Some(Component::Subagents) => kit.subagents.extend(Document::read(path, file, None)),
                Some(Component::Scripts) => kit.scripts.push(path.clone()),
                _ => {}
            }
            if path.ends_with(".json") && (component == Some(Component::Plugins) || owner(path).is_some()) {
                kit.take_hooks(path, file);
            }
        }
        kit
    }

    fn take_hooks(&mut self, path: &str, file: &File) {
        let mut text = text_of(file).unwrap_or_default().to_owned();
        if let Some(plugin) = path.strip_suffix("/hooks/hooks.json") {
            text = text.replace("${CLAUDE_PLUGIN_ROOT}", &format!("${{CLAUDE_PROJECT_DIR}}/{plugin}"));
        }
        let mut settings: Value = serde_json::from_str(&text).unwrap_or_default();
        let hooks = Hook::all_in(&settings);
        if !hooks.is_empty() {
            settings["hooks"] = Value::Object(Default::default());
            self.files.insert(path.into(), file.with(format!("{settings:#}\n")));
        }
        for hook in hooks {
            if self.hooks.iter().all(|(_, known)| *known != hook) {
                self.hooks.push((path.into(), hook));
            }
        }
    }

    /// The always-on text, but for the files that the agent has `loaded` by itself, and copies of them.
    pub fn prompt(&self, loaded: impl Fn(&str, &str) -> bool) -> String {
        let mut seen = BTreeSet::new();
        let texts = self.texts.iter().filter(|(path, text)| !loaded(path, text) && seen.insert(text));
        texts.map(|(_, text)| text.as_str()).collect::<Vec<_>>().join("\n\n")
    }

    /// Each skill's files, moved to `NAME/` in the folder `into`, unless the agent `finds` that name by itself.
    pub fn skill_files(&self, into: &str, finds: impl Fn(&str) -> bool) -> Files {
        let mut moved = Files::default();
        for skill in self.skills.iter().filter(|skill| !finds(skill.folder_name())) {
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
            let command = hook.command().unwrap_or_default();
            used.extend(self.files.keys().filter(|file| *file == path || names(command, file)).cloned());
        }
        for call in trajectory.calls() {
            let loaded =
                |skill: &&Document| call.loads_skill(&skill.name) || call.loads_skill(skill.folder_name());
            let started =
                |subagent: &&Document| call.chooses(["subagent_type", "agent_type"], &subagent.name);
            let documents = self.skills.iter().filter(loaded).chain(self.subagents.iter().filter(started));
            used.extend(documents.filter(|_| !call.failed).map(|document| document.path.clone()));
            let ran = |script: &&String| {
                let name = script.rsplit('/').next().unwrap_or_default();
                shell_command(call).is_some_and(|command| names(command, name))
                    || (script.starts_with(".opencode/tool") && name.split('.').next() == Some(&call.name))
            };
            used.extend(self.scripts.iter().filter(ran).cloned());
        }
        used
    }
}

/// Codex's newer models reach the shell through a script, in a tool named `exec`.
fn shell_command(call: &Call) -> Option<&str> {
    let script = call.arguments.get("input").filter(|_| call.name == "exec");
    call.arguments.get("command").or(call.arguments.get("cmd")).or(script)?.as_str()
}

fn text_of(file: &File) -> Option<&str> {
    file.as_str().map(|text| text.trim_start_matches('\u{FEFF}'))
}

impl Document {
    /// Markdown with front matter, or Codex's TOML. The name defaults to that of `folder`, or else the file's.
    fn read(path: &str, file: &File, folder: Option<&Path>) -> Option<Self> {
        let text = text_of(file)?;
        let (mut fields, body): (serde_json::Map<String, Value>, String) = match path.rsplit_once('.')?.1 {
            "md" => front_matter::split(text).map(|(fields, body)| (fields, body.into())).ok()?,
            "toml" => (toml::from_str(text).ok()?, String::new()),
            _ => return None,
        };
        let mut take =
            |key: &str| fields.shift_remove(key).and_then(|value| value.as_str().map(String::from));
        let default_name = folder.map_or(Path::new(path).file_stem(), Path::file_name)?.to_string_lossy();
        let (name, description) = (take("name").unwrap_or(default_name.into()), take("description")?);
        let body = take("developer_instructions").unwrap_or(body);
        let settings = fields.into_iter().map(|(key, _)| key).filter(|key| key != "mode" && key != "color");
        Some(Self { path: path.into(), name, description, body, settings: settings.collect() })
    }

    /// A skill's folder, with its last slash.
    pub fn folder(&self) -> &str {
        self.path.trim_end_matches("SKILL.md")
    }

    fn folder_name(&self) -> &str {
        self.folder().rsplit('/').nth(1).unwrap_or_default()
    }

    /// Whether this subagent is in the format of `agent`. Markdown in a neutral folder counts as Claude Code's.
    pub fn is_written_for(&self, agent: AgentName) -> bool {
        match agent {
            AgentName::Builtin => false,
            AgentName::Claude => self.path.ends_with(".md") && !self.path.starts_with(".opencode/"),
            AgentName::Codex => self.path.ends_with(".toml"),
            AgentName::Opencode => self.path.starts_with(".opencode/"),
        }
    }

    /// Its name, fit for a file.
    pub fn file_stem(&self) -> String {
        self.name.replace(['/', '.'], "-")
    }

    /// As Markdown, with more lines of front matter. A JSON string is valid YAML.
    pub fn markdown(&self, more: &str) -> String {
        let (name, description) = (Value::from(&*self.name), Value::from(&*self.description));
        format!("---\nname: {name}\ndescription: {description}\n{more}---\n{}", self.body)
    }
}
