//! The parts of an agent's harness that have no fixed place: plugins, folders of skills, nested instructions, imports,
//! and the programs that settings start.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use crate::{
    agent::ClaudePlugin,
    base::Result,
    config::AgentName,
    git::Repo,
    harness::{Component, imports},
    record::{File, Files},
};

/// What lies below these is not the team's harness.
const FOREIGN_FOLDERS: [&str; 9] = [
    "node_modules",
    "vendor",
    "third_party",
    "tests",
    "test",
    "fixtures",
    "testdata",
    "examples",
    "harness-tasks",
];
const SETTINGS: [&str; 4] = [".mcp.json", ".claude/settings.json", ".codex/hooks.json", ".codex/config.toml"];
/// A plugin does not load these.
const PAPERS: [&str; 4] = ["README", "LICENSE", "CHANGELOG", "docs"];

/// The files that git tracks or would track.
pub struct Tree {
    root: PathBuf,
    paths: BTreeSet<String>,
}

impl Tree {
    pub fn read(root: &Path, tasks: Option<String>) -> Result<Self> {
        let listed =
            Repo::open(root)?.run(&["ls-files", "-z", "--cached", "--others", "--exclude-standard"])?;
        let is_ours = |path: &&str| {
            let mut folders = path.split('/').rev().skip(1);
            !Path::new(path).starts_with(tasks.as_deref().unwrap_or("tasks"))
                && !folders.any(|folder| FOREIGN_FOLDERS.contains(&folder))
        };
        Ok(Self {
            root: root.into(),
            paths: listed.split_terminator('\0').filter(is_ours).map(Into::into).collect(),
        })
    }

    /// What shows a repo of skills or plugins that is set up for no agent in particular.
    pub fn sign(&self) -> Option<&str> {
        let manifest = self.paths.iter().find(|path| path.ends_with(ClaudePlugin::MANIFEST));
        manifest.map(String::as_str).or(self.has_skills().then_some("skills/"))
    }

    pub fn skill_with_evals(&self) -> Option<&str> {
        self.paths.iter().find_map(|path| path.strip_suffix("/evals/evals.json"))
    }

    fn has_skills(&self) -> bool {
        self.below("skills").any(|path| path.ends_with("/SKILL.md"))
    }

    fn below<'a>(&'a self, place: &'a str) -> impl Iterator<Item = &'a String> {
        let near = self.paths.range(place.to_owned()..).take_while(move |path| path.starts_with(place));
        near.filter(move |path| Path::new(path).starts_with(place))
    }

    fn files<'a>(&self, paths: impl IntoIterator<Item = &'a String>) -> Files {
        paths
            .into_iter()
            .filter_map(|path| Some((path.clone(), File::read(&self.root.join(path)).ok()?)))
            .collect()
    }

    /// Files and folders by component. `prompts` are the files of the always-on text.
    pub fn components(&self, agent: AgentName, prompts: &[String]) -> Vec<(Component, String)> {
        let mut found = Vec::from_iter(self.has_skills().then(|| (Component::Skills, "skills".to_owned())));
        let marks = self.files(self.paths.iter().filter(|path| ClaudePlugin::may_be_marked_by(path)));
        for plugin in ClaudePlugin::all_in(&marks) {
            found
                .extend(plugin.parts.iter().filter(|(_, place)| self.below(place).next().is_some()).cloned());
            let rest = self.rest_of(&plugin).into_iter();
            found.extend(rest.map(|place| (Component::Plugins, place)));
        }
        let native = super::instructions(Some(agent));
        let is_loaded =
            |name: &str| name == native || prompts.iter().any(|path| Path::new(path).ends_with(name));
        let nested = self.paths.iter().filter(|path| !path.starts_with('.') && !prompts.contains(path));
        let nested = nested.filter(|path| {
            path.rsplit_once('/')
                .is_some_and(|(_, name)| ["CLAUDE.md", "AGENTS.md"].contains(&name) && is_loaded(name))
        });
        found.extend(nested.map(|path| (Component::Skills, path.clone())));
        found.extend(self.imported(agent, prompts).into_iter().map(|path| (Component::Memory, path)));
        found.extend(self.started().into_iter().map(|path| (Component::Plugins, path)));
        found
    }

    /// What a plugin's hooks and skills may call. Where it is the whole repo, that is only what they name.
    fn rest_of(&self, plugin: &ClaudePlugin) -> BTreeSet<String> {
        let parts = self.files(plugin.parts.iter().flat_map(|(_, place)| self.below(place)));
        let is_needed = |name: &&str| {
            let named = format!("{}/{name}", ClaudePlugin::ROOT);
            match plugin.root.is_empty() {
                true => {
                    ["hooks", "bin"].contains(name) || parts.values().any(|file| file.text().contains(&named))
                }
                false => !PAPERS.iter().any(|paper| name.starts_with(paper)),
            }
        };
        let inside = self.paths.iter().filter_map(|path| path.strip_prefix(&plugin.root)?.split('/').next());
        let places = BTreeSet::from_iter(inside)
            .into_iter()
            .filter(is_needed)
            .map(|name| format!("{}{name}", plugin.root));
        places.filter(|place| plugin.part(place).is_none()).collect()
    }

    /// Imports are measured in any case. Once they are listed, editors may change them too.
    fn imported(&self, agent: AgentName, prompts: &[String]) -> Vec<String> {
        let start = prompts.iter().filter(|path| agent == AgentName::Claude || path.ends_with("CLAUDE.md"));
        let documents = self.files(self.paths.iter().filter(|path| path.ends_with(".md")));
        let reached = imports::reached(&documents, start.map(String::as_str)).into_iter();
        reached
            .filter(|path| imports::is_instruction(path) && !path.starts_with(".claude/rules/"))
            .map(Into::into)
            .collect()
    }

    /// The programs that the project's hooks and MCP servers start.
    fn started(&self) -> BTreeSet<String> {
        let settings = self.files(SETTINGS.iter().filter_map(|path| self.paths.get(*path)));
        let mut started = BTreeSet::new();
        for text in settings.values().filter_map(File::as_str) {
            // A permission may name any file.
            let json: Option<serde_json::Value> = serde_json::from_str(text).ok();
            let text =
                json.map_or(text.to_owned(), |json| format!("{} {}", json["hooks"], json["mcpServers"]));
            let words = text.split(|c: char| !c.is_alphanumeric() && !"._-/".contains(c));
            let paths = words.map(|word| {
                word.trim_start_matches("CLAUDE_PROJECT_DIR").trim_start_matches("./").trim_start_matches('/')
            });
            let is_program = |path: &&str| ![".md", ".json", ".toml"].iter().any(|end| path.ends_with(end));
            started.extend(paths.filter(is_program).filter_map(|path| self.paths.get(path)).cloned());
        }
        started
    }
}
