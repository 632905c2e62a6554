//! Whether the files can do their job. Only what a change breaks is reported, not what was broken before.

use std::{collections::HashSet, path::Path, sync::LazyLock};

use regex::Regex;
use serde_yaml_ng::Mapping;

use super::{Rule, Violation, line_at};
use crate::{
    base::{regex, secrets},
    harness::{Component, Layout, Project},
    process,
    record::{File, Files, Mode},
};

/// A path to a script, behind any variable such as `$CLAUDE_PROJECT_DIR/`.
static SCRIPT: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(?-u)(?:\$\{?\w+\}?\\?"?/|\./)?((?:/?[\w.-]+/)+[\w.-]+\.(?:sh|py|js|mjs|ts|rb))\b"#;
    regex(pattern)
});

pub fn check(project: &Project, before: &Files, after: &Files) -> Vec<Violation> {
    let mut found = Vec::new();
    for change in before.changes(after) {
        let faults = |file: Option<&File>| file.map(|file| faults(&project.layout, change.path, file));
        let old = faults(change.before).unwrap_or_default();
        let is_new = |fault: &Violation| !old.iter().any(|old| old.remedy == fault.remedy);
        found.extend(faults(change.after).into_iter().flatten().filter(is_new));
        let (old, new) = change.texts();
        let old_lines: HashSet<&str> = old.lines().collect();
        let marker = |line: &str| {
            ["<<<<<<<", "|||||||", ">>>>>>>"].contains(&line.split(' ').next().unwrap_or_default())
        };
        if let Some(at) = new.lines().position(|line| marker(line) && !old_lines.contains(line)) {
            let remedy = "settle each conflict and delete its markers";
            found.push(Rule::Form.broken(change.path, "a conflict marker is left", remedy).at(at + 1));
        }
        for key in secrets::find(&new).into_iter().filter(|key| !old.contains(&new[key.clone()])) {
            let remedy = "remove it; a program should read its key from the environment";
            found
                .push(Rule::Key.broken(change.path, "this holds a key", remedy).at(line_at(&new, key.start)));
        }
    }
    let known: HashSet<_> =
        missing_scripts(project, before, before).into_iter().map(|old| old.problem).collect();
    found.extend(
        missing_scripts(project, before, after).into_iter().filter(|new| !known.contains(&new.problem)),
    );
    found
}

fn faults(layout: &Layout, path: &str, file: &File) -> Vec<Violation> {
    let component = layout.component(path);
    let is_prompt = component.is_some_and(Component::is_always_on);
    let Some(text) = file.as_str() else {
        let must_be_text = file.mode != Mode::Symlink && (is_prompt || path.ends_with(".md"));
        return Vec::from_iter(
            must_be_text.then(|| Rule::Form.broken(path, "it is not text", "save it as UTF-8")),
        );
    };
    let text = text.trim_start_matches('\u{FEFF}');
    let mut faults = Vec::new();
    let mut fault = |problem: Option<String>, remedy: &str| {
        faults.extend(problem.map(|problem| Rule::Form.broken(path, problem, remedy)));
    };
    fault(
        parse(path, text).err().map(|error| format!("it does not parse: {}", error.trim())),
        "correct its syntax",
    );
    let folder = Path::new(path).parent().and_then(Path::file_name).and_then(|name| name.to_str());
    let header = match component {
        Some(Component::Skills) if path.ends_with("SKILL.md") => header(text, true, folder),
        Some(Component::Subagents) if path.ends_with(".md") => {
            header(text, !path.contains(".opencode/"), None)
        }
        _ => Ok(()),
    };
    fault(
        header.err(),
        "start the file with the lines `---`, `name: NAME`, `description: \"WHEN TO USE IT\"`, `---`",
    );
    if let Some(program) =
        interpreter(path, text).filter(|program| !is_prompt && which::which(program).is_err())
    {
        fault(
            Some(format!("its interpreter `{program}` is not installed")),
            "write it for one that is, such as sh",
        );
    }
    faults
}

fn parse(path: &str, text: &str) -> Result<(), String> {
    match path.rsplit_once('.').map(|(_, extension)| extension) {
        Some("json") => hooks(&serde_json::from_str(text).map_err(|error| error.to_string())?),
        Some("toml") => {
            toml::from_str::<toml::Table>(text).map(drop).map_err(|error| error.message().to_owned())
        }
        _ => Ok(()),
    }
}

/// The layout that Claude Code and Codex share.
fn hooks(file: &serde_json::Value) -> Result<(), String> {
    let is_hook = |hook: &serde_json::Value| match hook["type"].as_str() {
        Some("command") => hook["command"].is_string(),
        other => other.is_some(),
    };
    let is_group =
        |group: &serde_json::Value| group["hooks"].as_array().is_some_and(|hooks| hooks.iter().all(is_hook));
    // Other agents spell their events in lower case, and have layouts of their own.
    let events = file["hooks"].as_object().into_iter().flatten();
    let mut events = events.filter(|(event, _)| event.starts_with(char::is_uppercase));
    match events.find(|(_, groups)| !groups.as_array().is_some_and(|groups| groups.iter().all(is_group))) {
        Some((event, _)) => {
            Err(format!(r#"{event} must be [{{"hooks": [{{"type": "command", "command": "..."}}]}}]"#))
        }
        None => Ok(()),
    }
}

pub fn front_matter(text: &str) -> Result<Mapping, String> {
    crate::base::front_matter::split(text).map(|(fields, _)| fields)
}

/// An agent skips a skill or subagent that fails this, without a word.
fn header(text: &str, needs_name: bool, folder: Option<&str>) -> Result<(), String> {
    let fields = front_matter(text)?;
    let field = |key: &str| {
        let value = fields.get(key).and_then(|value| value.as_str()).filter(|value| !value.trim().is_empty());
        value.ok_or_else(|| format!("its front matter has no `{key}`"))
    };
    field("description")?;
    match (needs_name.then(|| field("name")).transpose()?, folder) {
        (Some(name), Some(folder)) if name != folder => {
            Err(format!("its `name` must be its folder's, {folder}"))
        }
        _ => Ok(()),
    }
}

/// What runs a script: by its first line, or else by its extension.
pub fn interpreter<'a>(path: &str, text: &'a str) -> Option<&'a str> {
    process::interpreter(text).or(match path.rsplit_once('.').unwrap_or_default().1 {
        "sh" => Some("bash"),
        "py" => Some("python3"),
        // OpenCode runs its own plugins and tools.
        "js" | "mjs" | "cjs" if !path.contains(".opencode/") => Some("node"),
        _ => None,
    })
}

/// Scripts that `files` name as part of the harness, but that neither they nor the rest of the repo hold.
fn missing_scripts(project: &Project, before: &Files, files: &Files) -> Vec<Violation> {
    let mut found = Vec::new();
    let namers = files.iter().filter(|(path, _)| path.ends_with(".md") || path.ends_with(".json"));
    for (path, text) in namers.filter_map(|(path, file)| Some((path, file.as_str()?))) {
        let skill = path.strip_suffix("SKILL.md");
        for script in SCRIPT.captures_iter(text).filter_map(|found| found.get(1)) {
            let name = script.as_str();
            let beside =
                skill.filter(|_| name.starts_with("scripts/")).map(|folder| format!("{folder}{name}"));
            let is_ours = beside.is_some() || project.layout.contains(name);
            let exists = |name: &str| {
                files.contains_key(name)
                    || !before.contains_key(name) && project.config.root.join(name).exists()
            };
            if is_ours
                && !exists(name)
                && !is_example(text, script.start())
                && !beside.is_some_and(|beside| exists(&beside))
            {
                let violation =
                    Rule::Form.broken(path, format!("{name} does not exist"), "add it, or do not name it");
                found.push(violation.at(line_at(text, script.start())));
            }
        }
    }
    found
}

/// Whether the line with this byte speaks of a script that there might be, and does not ask to run one.
fn is_example(text: &str, at: usize) -> bool {
    let start = text[..at].rfind('\n').map_or(0, |end| end + 1);
    let line = text[start..].lines().next().unwrap_or_default().to_lowercase();
    ["example", "e.g.", "such as", " would "].iter().any(|word| line.contains(word))
}
