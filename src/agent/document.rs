//! A skill's or a subagent's definition.

use std::path::Path;

use serde_json::Value;

use crate::{base::front_matter, config::AgentName, record::File};

/// A skill or a subagent.
pub struct Document {
    pub path: String,
    pub name: String,
    pub description: String,
    pub body: String,
    /// Its other keys, such as `tools` or `model`.
    pub settings: Vec<String>,
}

pub(super) fn text_of(file: &File) -> Option<&str> {
    file.as_str().map(|text| text.trim_start_matches('\u{FEFF}'))
}

impl Document {
    /// Markdown with front matter, or Codex's TOML. The name defaults to that of `folder`, or else the file's.
    pub(super) fn read(path: &str, file: &File, folder: Option<&Path>) -> Option<Self> {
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

    pub fn folder_name(&self) -> &str {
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
