//! A plugin folder in Claude Code's format: skills, commands, subagents, hooks and MCP servers under one root.

use std::{collections::BTreeSet, path::Path};

use serde_json::Value;

use super::document::text_of;
use crate::{harness::Component, record::Files};

const HOOKS: &str = "hooks/hooks.json";
/// Where a repo that is itself a plugin keeps its own set-up.
const PROJECT_FOLDERS: [&str; 4] = [".claude", ".codex", ".agents", ".opencode"];

/// Each key of the manifest, its component, its usual place, and whether the key replaces that place.
const PARTS: [(&str, Component, &str, bool); 5] = [
    ("skills", Component::Skills, "skills", false),
    ("commands", Component::Skills, "commands", true),
    ("agents", Component::Subagents, "agents", true),
    ("hooks", Component::Plugins, HOOKS, false),
    ("mcpServers", Component::Plugins, ".mcp.json", false),
];

#[derive(Debug, PartialEq)]
pub struct ClaudePlugin {
    /// Empty, or ending in `/`.
    pub root: String,
    /// The files and folders that it loads, whether or not they exist.
    pub parts: Vec<(Component, String)>,
}

impl ClaudePlugin {
    pub const MANIFEST: &str = ".claude-plugin/plugin.json";
    pub const ROOT: &str = "${CLAUDE_PLUGIN_ROOT}";

    /// Whether a file of this path could show that its folder is a plugin.
    pub fn may_be_marked_by(path: &str) -> bool {
        Path::new(path).ends_with(Self::MANIFEST) || Path::new(path).ends_with(HOOKS)
    }

    /// The manifest is optional, so hooks that ask for a plugin's root mark one too.
    pub fn all_in(files: &Files) -> Vec<Self> {
        let marks = files.iter().filter(|(path, _)| Self::may_be_marked_by(path));
        let roots = marks.filter_map(|(path, file)| {
            let by_hooks = || path.strip_suffix(HOOKS).filter(|_| file.text().contains("CLAUDE_PLUGIN_ROOT"));
            path.strip_suffix(Self::MANIFEST).or_else(by_hooks).filter(|root| *root != ".claude/")
        });
        BTreeSet::from_iter(roots).into_iter().map(|root| Self::at(root, files)).collect()
    }

    fn at(root: &str, files: &Files) -> Self {
        let path = format!("{root}{}", Self::MANIFEST);
        let manifest = files.get(&path).and_then(text_of).and_then(|json| serde_json::from_str(json).ok());
        let (manifest, mut parts): (Value, _) =
            (manifest.unwrap_or_default(), vec![(Component::Plugins, path)]);
        for (key, component, usual, replaces) in PARTS {
            let named = manifest[key].as_array().map_or(std::slice::from_ref(&manifest[key]), Vec::as_slice);
            let named = named.iter().filter_map(|path| path.as_str()?.strip_prefix("./"));
            let usual = (!replaces || manifest[key].is_null()).then_some(usual);
            let places = usual.into_iter().chain(named).map(|place| place.trim_end_matches('/'));
            let places = places.filter(|place| !place.is_empty() && !place.contains(".."));
            parts.extend(places.map(|place| (component, format!("{root}{place}"))));
        }
        Self { root: root.into(), parts }
    }

    /// What the file at `path` is to this plugin, if Claude Code loads it from there.
    pub fn part(&self, path: &str) -> Option<Component> {
        self.parts
            .iter()
            .find(|(_, place)| Path::new(path).starts_with(place))
            .map(|(component, _)| *component)
    }

    pub fn holds(&self, path: &str) -> bool {
        path.strip_prefix(&self.root)
            .is_some_and(|rest| !PROJECT_FOLDERS.iter().any(|own| Path::new(rest).starts_with(own)))
    }

    /// Whether `path` lies beside its hooks file, and is not loaded.
    pub fn has_spare(&self, path: &str) -> bool {
        path.starts_with(&format!("{}hooks/", self.root)) && self.part(path).is_none()
    }

    /// Its files, from its root.
    pub fn files(&self, harness: &Files) -> Files {
        let own = harness.iter().filter(|(path, _)| self.holds(path) || self.part(path).is_some());
        own.map(|(path, file)| (path[self.root.len()..].to_owned(), file.clone())).collect()
    }

    /// Without a manifest, this is the plugin's name.
    pub fn folder_name(&self) -> &str {
        self.root.rsplit('/').nth(1).unwrap_or("plugin")
    }
}
