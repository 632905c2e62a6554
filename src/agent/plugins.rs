//! The ready plugins, as files in the places where the project's agent loads them.

use std::fmt::Write;

use serde::Serialize;
use serde_json::{Value, json};

use super::hooks::Hook;
use crate::{
    base::{Error, Result},
    config::AgentName,
    harness::{Component, Project},
    record::{File, Files, Mode, Role, names},
};

pub const BRIDGE: &str = include_str!("../../templates/plugins/command-hooks.js");
pub const BRIDGE_PATH: &str = ".opencode/plugins/command-hooks.js";
const EDITS: &str = "Edit|MultiEdit|Write|apply_patch";

#[derive(Clone, Copy, Debug, PartialEq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Plugin {
    /// Stop the agent once before it finishes, to check its work against the task
    Verify,
    /// Tell the agent the folder's layout and the tools at hand when it starts
    Context,
    /// After five edits of one file, tell the agent to reconsider
    Loop,
    /// Warn the agent as its time runs out
    Clock,
    /// Add a plan, build, verify, fix section to the prompt
    Plan,
    /// Set the reasoning effort by phase: high to plan and verify, lower to build
    Effort,
}

/// Where a plugin's script goes, and the file that lists the hooks.
struct Place {
    scripts: String,
    hooks: String,
    /// The shell's words for the config's folder.
    root: String,
    needs_bridge: bool,
}

impl Place {
    /// A CLI's own folders, so that the plugin also works for a teammate who runs that CLI by hand.
    fn native(project: &Project) -> Self {
        let (folder, file) = match project.config.executor.agent {
            Some(AgentName::Claude) => (".claude", "settings.json"),
            Some(AgentName::Codex) => (".codex", "hooks.json"),
            Some(AgentName::Opencode) => (".opencode", "hooks.json"),
            Some(AgentName::Builtin) | None => return Self::neutral(project),
        };
        let root = match (folder, project.repo.prefix()) {
            // Codex sets no such variable, and runs hooks wherever it was started.
            (".codex", "") => "${CLAUDE_PROJECT_DIR:-$(git rev-parse --show-toplevel)}",
            (".codex", _) => "${CLAUDE_PROJECT_DIR:-$PWD}",
            _ => "$CLAUDE_PROJECT_DIR",
        };
        let (scripts, hooks) = (format!("{folder}/hooks"), format!("{folder}/{file}"));
        Self { scripts, hooks, root: root.into(), needs_bridge: folder == ".opencode" }
    }

    /// The first folder under `plugins` in the config.
    fn neutral(project: &Project) -> Self {
        let is_plain_folder = |path: &&String| {
            path.chars().all(|c| c.is_alphanumeric() || "-_/".contains(c))
                && !project.config.root.join(path).is_file()
        };
        let listed = project.layout.paths(Component::Plugins).patterns.iter().find(is_plain_folder);
        let scripts = listed.map_or("plugins".into(), String::clone);
        Self {
            hooks: format!("{scripts}/hooks.json"),
            scripts,
            root: "$CLAUDE_PROJECT_DIR".into(),
            needs_bridge: false,
        }
    }
}

impl Plugin {
    fn help(self) -> clap::builder::PossibleValue {
        clap::ValueEnum::to_possible_value(&self).expect("none is skipped")
    }

    pub fn name(self) -> String {
        self.help().get_name().into()
    }

    /// What a teammate needs for it to work.
    pub fn needs(self) -> &'static str {
        match self {
            Self::Verify | Self::Context | Self::Loop => "sh and the standard Unix tools",
            Self::Clock => "sh and the standard Unix tools, and the seconds allowed in HARNESS_TIME_BUDGET",
            Self::Plan => "nothing",
            Self::Effort => "sh, and a model that takes a reasoning effort",
        }
    }

    /// Its text, and its hooks as event, matcher and arguments.
    fn parts(self) -> (&'static str, &'static [(&'static str, &'static str, &'static str)]) {
        match self {
            Self::Verify => (include_str!("../../templates/plugins/verify.sh"), &[("Stop", "", "")]),
            Self::Context => {
                (include_str!("../../templates/plugins/context.sh"), &[("SessionStart", "", "")])
            }
            Self::Loop => (include_str!("../../templates/plugins/loop.sh"), &[("PostToolUse", EDITS, "")]),
            Self::Clock => (
                include_str!("../../templates/plugins/clock.sh"),
                &[("SessionStart", "", ""), ("PostToolUse", "", "")],
            ),
            Self::Plan => (include_str!("../../templates/plugins/plan.md"), &[]),
            Self::Effort => (
                include_str!("../../templates/plugins/effort.sh"),
                &[
                    ("UserPromptSubmit", "", " high"),
                    ("PostToolUse", EDITS, " medium"),
                    ("Stop", "", " high"),
                ],
            ),
        }
    }

    /// The files that adding it makes or changes, whole. `existing` reads a path. Nothing there is lost.
    pub fn files(
        self,
        project: &Project,
        harness: &Files,
        existing: impl Fn(&str) -> Result<Option<File>>,
    ) -> Result<Files> {
        self.files_at(&Place::native(project), project, harness, existing)
    }

    fn files_at(
        self,
        place: &Place,
        project: &Project,
        harness: &Files,
        existing: impl Fn(&str) -> Result<Option<File>>,
    ) -> Result<Files> {
        let (text, hooks) = self.parts();
        if self == Self::Plan {
            return with_section(project, harness, text);
        }
        match project.config.executor.agent {
            None => {
                return Err(Error::input(format!(
                    "{} is a hook in an agent's tool loop, and [executor] has no agent",
                    self.name()
                ))
                .hint(r#"set agent = "builtin", "claude", "codex" or "opencode""#));
            }
            Some(agent) if self == Self::Effort && !agent.takes_effort() => {
                return Err(Error::input(format!("{} does not let a hook set the reasoning effort", agent.name()))
                    .hint("it works with the builtin agent and OpenCode; `params` can set one effort for a whole run"));
            }
            Some(_) => {}
        }
        let (script, mut files) = (format!("{}/{}.sh", place.scripts, self.name()), Files::default());
        if existing(&script)?.is_none() {
            files.insert(script.clone(), File { mode: Mode::Executable, ..File::plain(text) });
        }
        if place.needs_bridge && existing(BRIDGE_PATH)?.is_none() {
            files.put(BRIDGE_PATH, BRIDGE);
        }
        let broken = |cause: &dyn std::fmt::Display| {
            Error::input(format!("{} is not a JSON settings file: {cause}", place.hooks))
                .hint("correct it first")
        };
        let old = existing(&place.hooks)?.unwrap_or(File::plain(""));
        let mut settings: Value = match old.text().trim_start_matches('\u{FEFF}').trim() {
            "" => json!({}),
            text => serde_json::from_str(text).map_err(|error| broken(&error))?,
        };
        if !Hook::all_in(&settings).iter().any(|hook| names(hook.command().unwrap_or_default(), &script)) {
            for (event, matcher, arguments) in hooks {
                let hook = Hook::new(event, matcher, &format!(r#"sh "{}/{script}"{arguments}"#, place.root));
                hook.add_to(&mut settings).ok_or_else(|| broken(&"its hooks have another shape"))?;
            }
            files.insert(place.hooks.clone(), old.with(format!("{settings:#}\n")));
        }
        Ok(files)
    }
}

/// The first prompt file with `section` at its end, unless the harness has that heading already.
fn with_section(project: &Project, harness: &Files, section: &str) -> Result<Files> {
    if project.layout.always_on(harness).contains(section.lines().next().unwrap_or_default()) {
        return Ok(Files::default());
    }
    let mut prompts = project.layout.files(harness, Component::Prompt).into_iter();
    let (path, file, text) =
        prompts.find_map(|(path, file)| Some((path, file, file.as_str()?))).ok_or_else(|| {
            Error::input("the harness has no prompt file to add the section to")
                .hint("name one under [harness] prompt")
        })?;
    let addition = format!("{}\n{section}", if text.ends_with('\n') { "" } else { "\n" });
    let addition = if text.contains("\r\n") { addition.replace('\n', "\r\n") } else { addition };
    Ok(Files::from_iter([(path.into(), file.with([text, &addition].concat()))]))
}

/// The plugins that an INV editor may add to `harness`: a paragraph for its mission, and their files for its
/// evidence, under `plugins/`. Both are empty if there are none.
pub fn offer(project: &Project, harness: &Files) -> (String, Files) {
    let (mut lines, mut offered) = (String::new(), Files::default());
    let plugins: &[Plugin] =
        if project.config.executor.agent.is_some() { clap::ValueEnum::value_variants() } else { &[] };
    for plugin in plugins {
        let at =
            |place| plugin.files_at(&place, project, harness, |path| Ok(harness.get(path).cloned())).ok();
        let allowed = |files: &Files| files.keys().all(|path| project.layout.is_editable(path, Role::Inv));
        let files =
            [Place::native(project), Place::neutral(project)].into_iter().filter_map(at).find(allowed);
        let Some(mut files) = files.filter(|files| !files.is_empty()) else { continue };
        if *plugin == Plugin::Plan {
            // The editor adds the section itself; a second copy of a long prompt would only cost tokens.
            files = Files::from_iter([("section.md".into(), File::plain(plugin.parts().0))]);
        }
        let about = plugin.help().get_help().map(ToString::to_string).unwrap_or_default();
        let _ = writeln!(lines, "- `plugins/{}/`: {about}. It needs {}.", plugin.name(), plugin.needs());
        offered.extend(files.inside(&format!("plugins/{}", plugin.name())));
    }
    let intro = "Ready plugins are in the evidence. Take one only if it meets a failure that you saw. Copy its files \
                 to the same paths in the harness; its hooks file is the present one with the plugin added, so \
                 merge the entries if you take several. `section.md` goes at the end of the prompt.";
    (if lines.is_empty() { lines } else { format!("{intro}\n{lines}") }, offered)
}
