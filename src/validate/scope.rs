//! Which paths a candidate may touch, and which of those need a person's approval.

use super::{Rule, Violation, form, size};
use crate::{
    base::{Result, file_name},
    config::HarnessConfig,
    harness::{Component, Layout, Paths, Project, SETTINGS, diff::Edits},
    record::{Change, File, Files, Mode, Role},
};

/// Permissions, hooks and MCP servers in the front matter of a skill or subagent.
const SETTINGS_KEYS: &[&str] =
    &["allowed-tools", "disallowedTools", "hooks", "mcpServers", "permission", "permissionMode"];

pub fn check(layout: &Layout, role: Role, change: &Change) -> Option<Violation> {
    let path = change.path;
    let (verb, undo) = match (change.before, change.after) {
        (None, _) => ("added", "delete it"),
        (_, None) => ("deleted", "put it back"),
        _ => ("changed", "undo the change"),
    };
    let is_special = |file: &File| matches!(file.mode, Mode::Symlink | Mode::Submodule);
    let problem = if layout.is_reserved(path) && !path.starts_with("../") {
        "the config, the data, the verifiers and the library are never editable"
    } else if !layout.is_editable(path, role) {
        let remedy = format!("{undo}; only these are editable: {}", layout.scope(role).patterns.join(", "));
        return Some(Rule::Scope.broken(path, format!("{verb}, but it is out of scope"), remedy));
    } else if change.after.is_some_and(is_special) {
        "a link or a submodule can reach beyond the harness"
    } else if [".gitattributes", ".gitmodules"].contains(&file_name(path)) {
        "it would change how git treats other files"
    } else {
        return None;
    };
    Some(Rule::Scope.broken(path, format!("{verb}, but {problem}"), undo))
}

/// An `@` import would put any file of the repo before the model, and past the limit on size.
pub fn new_imports(project: &Project, before: &Files, after: &Files) -> Vec<Violation> {
    let layout = &project.layout;
    let imports = |files: &Files| {
        let mut paths = layout.lacking_imports(files);
        paths.extend(layout.imported(files).into_iter().map(String::from));
        paths
    };
    let (old, new) = (imports(before), imports(after));
    let outside = new
        .difference(&old)
        .filter(|path| !layout.contains(path) && project.config.root.join(path).is_file());
    outside
        .map(|path| Rule::Scope.broken(path, "newly imported, but it is out of scope", "take out the `@`"))
        .collect()
}

pub struct Approval {
    paths: Paths,
    is_default: bool,
}

impl Approval {
    pub fn new(config: &HarnessConfig) -> Result<Self> {
        let paths = match &config.needs_approval {
            Some(list) => Paths::new(list.iter())?,
            None => Paths::new(SETTINGS.iter().copied().chain(config.plugins.iter().map(String::as_str)))?,
        };
        Ok(Self { paths, is_default: config.needs_approval.is_none() })
    }

    pub fn paths(&self, layout: &Layout, changes: &[Change], edits: &Edits) -> Vec<String> {
        let by_content = |change: &Change| match layout.component(change.path) {
            Some(Component::Guardrails) => {
                size::removed(edits.list.iter().filter(|edit| edit.path == change.path), |_| true) > 0
            }
            Some(Component::Skills | Component::Subagents) => {
                let (old, new) = change.texts();
                let [old, new] = [old, new].map(|text| form::front_matter(&text).unwrap_or_default());
                change.after.is_some() && SETTINGS_KEYS.iter().any(|key| old.get(key) != new.get(key))
            }
            _ => false,
        };
        let needs =
            |change: &&Change| self.paths.matches(change.path) || self.is_default && by_content(change);
        changes.iter().filter(needs).map(|change| change.path.to_owned()).collect()
    }
}
