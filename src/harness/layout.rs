//! Which path is which component, and who may edit it.

use std::{path::Path, sync::LazyLock};

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use serde::Serialize;

use super::{
    Harness,
    embedded::{self, Language, Speaker},
    hosts::Hosts,
    imports::Importers,
    prompt,
};
use crate::{
    base::{Error, Result},
    config::{Config, FILE_NAME, List, OWN_FOLDER},
    record::{File, Files, Mode, Role},
};

const WILDCARDS: [char; 4] = ['*', '?', '[', '{'];

/// Where the agent CLIs keep permissions, hooks and MCP servers.
pub const SETTINGS: &[&str] = &[
    "**/settings.json",
    "**/settings.local.json",
    "**/hooks.json",
    "**/{.mcp,mcp}.json",
    "**/opencode.{json,jsonc}",
    "**/.codex/{config.toml,rules}",
    "**/.opencode/{plugin,plugins,tool,tools}",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Component {
    Prompt,
    Guardrails,
    Memory,
    Tools,
    Skills,
    Subagents,
    Scripts,
    Plugins,
    Functions,
}

impl Component {
    /// Its key under `[harness]`.
    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn is_always_on(self) -> bool {
        self <= Self::Tools
    }

    /// Whether a model with no tool loop can be given it.
    pub fn suits_model(self) -> bool {
        self.is_always_on() || self == Self::Functions
    }
}

/// Files, folders and globs, as the config lists them.
#[derive(Clone, Debug)]
pub struct Paths {
    pub patterns: Vec<String>,
    /// Four globs per pattern: the path and all below it, as a glob and as a plain name such as `app/[id]`.
    globs: GlobSet,
}

impl Paths {
    pub fn new(patterns: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self> {
        let patterns: Vec<String> = patterns.into_iter().map(|pattern| tidy(pattern.as_ref())).collect();
        let invalid = |error| Error::input(format!("{FILE_NAME}: {error}")).hint("correct the glob");
        let mut globs = GlobSetBuilder::new();
        for pattern in &patterns {
            if pattern.starts_with('/') || pattern.split('/').any(|part| part == "..") {
                return Err(Error::input(format!("{FILE_NAME}: {pattern} is outside the config's folder"))
                    .hint(
                        "use a relative path, and move the config to a folder that holds the whole harness",
                    ));
            }
            let plain = globset::escape(pattern);
            for glob in [format!("{pattern}/**"), format!("{plain}/**"), pattern.clone(), plain] {
                globs.add(GlobBuilder::new(&glob).literal_separator(true).build().map_err(invalid)?);
            }
        }
        Ok(Self { patterns, globs: globs.build().map_err(invalid)? })
    }

    pub fn matches(&self, path: &str) -> bool {
        self.globs.is_match(path)
    }

    /// The first pattern that matches.
    fn position(&self, path: &str) -> Option<usize> {
        self.globs.matches(path).first().map(|glob| glob / 4)
    }

    /// The part of each pattern before its first wildcard: only these places can hold a match.
    pub fn roots(&self) -> impl Iterator<Item = &str> {
        self.patterns.iter().map(|pattern| match pattern.find(WILDCARDS) {
            Some(wildcard) => &pattern[..pattern[..wildcard].rfind('/').unwrap_or(0)],
            None => pattern,
        })
    }
}

fn tidy(path: &str) -> String {
    let parts: Vec<&str> = path.split(['/', '\\']).filter(|part| !part.is_empty() && *part != ".").collect();
    let root = if path.starts_with('/') { "/" } else { "" };
    if parts.is_empty() { "**".into() } else { format!("{root}{}", parts.join("/")) }
}

/// Where a link at `path` points, from the config's folder.
pub(super) fn link_target(path: &str, target: &str) -> String {
    let joined = tidy(&Path::new(path).with_file_name(target).to_string_lossy());
    let mut parts = Vec::new();
    for part in joined.split('/') {
        if part != ".." || parts.pop_if(|last| *last != "..").is_none() {
            parts.push(part);
        }
    }
    parts.join("/")
}

#[derive(Clone, Debug)]
pub struct Layout {
    components: Vec<(Component, Paths)>,
    /// The components and whatever else is editable.
    all: Paths,
    editable: Paths,
    editable_inv: Option<Paths>,
    editable_dom: Option<Paths>,
    /// The config, our own folder, the data and the scorer's files.
    reserved: Vec<String>,
    is_for_model: bool,
    /// The part of the prompt that is the user's message.
    user: Paths,
    pub hosts: Hosts,
    pub(super) importers: Importers,
}

impl Layout {
    pub fn new(config: &Config) -> Result<Self> {
        let harness = &config.harness;
        let prompt = [&harness.prompt[..], &harness.user[..]].concat();
        let lists: [(Component, &[String]); _] = [
            (Component::Prompt, &prompt),
            (Component::Guardrails, &harness.guardrails),
            (Component::Memory, &harness.memory),
            (Component::Tools, &harness.tools),
            (Component::Skills, &harness.skills),
            (Component::Subagents, &harness.subagents),
            (Component::Scripts, &harness.scripts),
            (Component::Plugins, &harness.plugins),
            (Component::Functions, &harness.functions),
        ];
        if lists.iter().all(|(_, list)| list.is_empty()) {
            return Err(Error::input(format!("{FILE_NAME}: [harness] names no files"))
                .hint(r#"add at least one component, such as prompt = ["prompt.md"]"#));
        }
        let used = lists.iter().filter(|(kind, _)| kind.suits_model() || !config.executor.is_plain_model());
        let editable = match &harness.editable {
            Some(list) => Paths::new(list.iter())?,
            None => Paths::new(used.flat_map(|(_, list)| list.iter()))?,
        };
        let narrower =
            |list: &Option<List<String>>| list.as_ref().map(|list| Paths::new(list.iter())).transpose();
        let inside = |path: &str| {
            tidy(&Path::new(path).strip_prefix(&config.root).unwrap_or(Path::new(path)).to_string_lossy())
        };
        let reserved =
            [FILE_NAME, OWN_FOLDER].into_iter().chain(config.data.sources()).chain(harness.brief.as_deref());
        let reserved = reserved.chain(config.score.sources(&config.root));
        let named = Paths::new(lists.iter().flat_map(|(_, list)| list.iter()))?.patterns;
        let (all, hosts) = (Paths::new(named.iter().chain(&editable.patterns))?, Hosts::new(&named));
        if let Some(host) = hosts.paths().find(|host| all.matches(host)) {
            return Err(Error::input(format!("{FILE_NAME}: [harness] names both {host} and a string in it"))
                .hint("keep FILE#NAME, and narrow the path that takes in the whole file"));
        }
        if config.executor.agent.is_some() && !(harness.functions.is_empty() && harness.user.is_empty()) {
            return Err(Error::input(format!(
                "{FILE_NAME}: [harness] functions and user are not for an agent"
            ))
            .hint("leave `agent` out of [executor], so that each case is one call"));
        }
        Ok(Self {
            all,
            hosts,
            importers: Importers::of(&config.executor),
            user: Paths::new(harness.user.iter())?,
            components: lists
                .iter()
                .map(|(kind, list)| Ok((*kind, Paths::new(list.iter())?)))
                .collect::<Result<_>>()?,
            editable,
            editable_inv: narrower(&harness.editable_inv)?,
            editable_dom: narrower(&harness.editable_dom)?,
            reserved: reserved.map(inside).collect(),
            is_for_model: config.executor.is_plain_model(),
        })
    }

    pub fn paths(&self, component: Component) -> &Paths {
        &self.components[component as usize].1
    }

    /// The places that can hold harness files, and the hosts.
    pub fn roots(&self) -> Vec<&str> {
        let roots = self.all.patterns.iter().zip(self.all.roots());
        roots.map(|(pattern, root)| embedded::split(pattern).map_or(root, |(host, _)| host)).collect()
    }

    /// Whether a file of the repo is part of the harness, or has a part of it inside.
    pub fn draws_on(&self, path: &str) -> bool {
        self.contains(path) || self.hosts.contains(path)
    }

    pub fn is_always_on(&self, path: &str) -> bool {
        self.component(path).is_some_and(Component::is_always_on)
    }

    /// Whose message an always-on file is, unless its own text says so.
    pub fn speaker(&self, path: &str) -> Speaker {
        Speaker::of(path).unwrap_or(if self.user.matches(path) { Speaker::User } else { Speaker::System })
    }

    /// Whether `path` is never part of a harness, whatever the globs say.
    pub fn is_reserved(&self, path: &str) -> bool {
        path.split('/').any(|part| part == ".." || part.eq_ignore_ascii_case(".git"))
            || self.reserved.iter().any(|reserved| Path::new(path).starts_with(reserved))
    }

    pub fn contains(&self, path: &str) -> bool {
        self.all.matches(path) && !self.is_reserved(path)
    }

    /// A settings file among the guardrails is enforced by the agent, not read by the model, so it is a plugin.
    pub fn component(&self, path: &str) -> Option<Component> {
        static KNOWN: LazyLock<Paths> = LazyLock::new(|| Paths::new(SETTINGS).expect("the globs are valid"));
        match self.components.iter().find(|(_, paths)| paths.matches(path))?.0 {
            Component::Guardrails if KNOWN.matches(path) => Some(Component::Plugins),
            component => Some(component),
        }
    }

    /// The patterns that bind `role`, for telling an editor.
    pub fn scope(&self, role: Role) -> &Paths {
        let narrower = match role {
            Role::Inv => self.editable_inv.as_ref(),
            Role::Dom => self.editable_dom.as_ref(),
            _ => None,
        };
        narrower.unwrap_or(&self.editable)
    }

    pub fn is_editable(&self, path: &str, role: Role) -> bool {
        self.editable.matches(path) && self.scope(role).matches(path) && !self.is_reserved(path)
    }

    /// The harness among `files`.
    pub fn harness(&self, files: &Files) -> Harness {
        let imported = self.imported(files);
        Harness::new(files.filtered(|path| self.contains(path) || imported.contains(&path)))
    }

    /// The files of one component, in the config's order.
    pub fn files<'a>(&self, files: &'a Files, component: Component) -> Vec<(&'a str, &'a File)> {
        let own = files.iter().filter(|(path, _)| self.component(path) == Some(component));
        let mut own: Vec<_> = own.map(|(path, file)| (path.as_str(), file)).collect();
        own.sort_by_cached_key(|(path, _)| self.paths(component).position(path));
        own
    }

    /// The files whose text is in every request, in the order sent.
    pub fn always_on_files<'a>(&self, files: &'a Files) -> Vec<(&'a str, &'a File)> {
        let components = self.components.iter().filter(|(component, _)| component.is_always_on());
        components.flat_map(|(component, _)| self.files(files, *component)).collect()
    }

    /// The always-on text. A link adds nothing: its target is either listed too, or not ours.
    pub fn always_on(&self, files: &Files) -> String {
        let texts =
            self.always_on_files(files).into_iter().filter_map(|(path, file)| Some((path, file.as_str()?)));
        texts
            .map(|(path, text)| prompt::body(path, text.trim_start_matches('\u{FEFF}')))
            .collect::<Vec<_>>()
            .join("\n\n")
    }

    /// Fails if the system prompt would lack text that the user means it to hold.
    pub fn require_text(&self, files: &Files) -> Result<()> {
        let always_on = self.always_on_files(files);
        let is_program =
            |path: &&String| !self.hosts.holds(path) && Language::of(path).is_some_and(Language::is_program);
        let mut named = self.paths(Component::Prompt).patterns.iter().take(1).filter(|_| self.is_for_model);
        if let Some(path) = named.find(is_program) {
            return Err(Error::input(format!(
                "{path} is a program, so all of its code would be sent as the prompt"
            ))
            .hint(format!("name the string under [harness] prompt, as \"{path}#NAME\"")));
        }
        for (path, file) in always_on.iter().filter(|(_, file)| file.as_str().is_none()) {
            if file.mode == Mode::Symlink {
                let target = link_target(path, &file.text());
                if !always_on.iter().any(|(other, _)| other != path && Path::new(other).starts_with(&target))
                {
                    return Err(Error::input(format!("{path} is a link, so its text would not be sent"))
                        .hint(format!(
                            "list {target} under [harness] too, or put the text in place of the link"
                        )));
                }
            // A listed folder may also hold a picture or a `.DS_Store`.
            } else if path.ends_with(".md")
                || path.ends_with(".txt")
                || self.all.patterns.iter().any(|named| named == path)
            {
                return Err(Error::input(format!("{path} is not UTF-8 text, so it would not be sent"))
                    .hint("save it as UTF-8, and commit it"));
            }
        }
        Ok(())
    }

    /// Fails if one part of the prompt is named and absent. Only an agent's files may be yet to be written.
    pub fn require_whole(&self, files: &Files) -> Result<()> {
        let is_absent = |name: &&String| {
            (self.hosts.holds(name) || !name.contains(WILDCARDS))
                && !files.keys().any(|path| Path::new(path).starts_with(name))
        };
        let needed =
            [Component::Prompt, Component::Functions].map(|component| &self.paths(component).patterns);
        let needed = needed.into_iter().flatten().filter(|_| self.is_for_model && !files.is_empty());
        match needed.chain(self.all.patterns.iter().filter(|name| self.hosts.holds(name))).find(is_absent) {
            Some(name) => Err(Error::input(format!("[harness] names {name}, which this version lacks"))
                .hint(format!("commit that file, or correct its path in {FILE_NAME}"))),
            None => Ok(()),
        }
    }

    /// The size of the always-on text, in characters.
    pub fn size(&self, files: &Files) -> usize {
        self.always_on(files).chars().count()
    }
}
