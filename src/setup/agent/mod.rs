//! Recognising the files that an agent CLI already loads. They stay where they are.

mod tree;

use std::path::Path;

use tree::Tree;
use walkdir::WalkDir;

use super::{Draft, Given};
use crate::{
    base::{Error, Result},
    cases::tasks::INSTRUCTION,
    config::AgentName::{self, Builtin, Claude, Codex, Opencode},
};

/// What shows that a repo is set up for an agent, the most telling first.
const SIGNS: [(&str, AgentName); 10] = [
    (".claude-plugin", Claude),
    (".opencode", Opencode),
    ("opencode.json", Opencode),
    ("CLAUDE.md", Claude),
    (".codex", Codex),
    (".claude", Claude),
    (".agents", Codex),
    ("AGENTS.md", Codex),
    (".mcp.json", Claude),
    ("prompt.md", Builtin),
];

/// Where an agent keeps each component. These are listed even if they are empty, so that editors can fill them.
fn own_places(agent: AgentName) -> &'static [(&'static str, &'static str)] {
    match agent {
        Claude => &[
            ("skills", ".claude/skills"),
            ("subagents", ".claude/agents"),
            ("scripts", ".claude/scripts"),
            ("plugins", ".claude/settings.json"),
            ("plugins", ".claude/hooks"),
        ],
        Codex => &[
            ("skills", ".agents/skills"),
            ("subagents", ".codex/agents"),
            ("scripts", ".agents/scripts"),
            ("plugins", ".codex/hooks.json"),
            ("plugins", ".codex/hooks"),
        ],
        Opencode => &[
            ("skills", ".opencode/skills"),
            ("subagents", ".opencode/agents"),
            ("scripts", ".opencode/scripts"),
            ("plugins", ".opencode/plugins"),
            ("plugins", ".opencode/hooks.json"),
            ("plugins", ".opencode/hooks"),
        ],
        Builtin => &[
            ("skills", ".agents/skills"),
            ("subagents", ".agents/agents"),
            ("scripts", ".agents/scripts"),
            ("plugins", ".agents/hooks"),
        ],
    }
}

/// Listed if they exist, with the agents that can use them.
const OTHER_PLACES: [(&str, &str, &[AgentName]); 15] = [
    ("memory", ".claude/rules", &[Claude, Builtin]),
    ("skills", ".claude/skills", &[Codex, Opencode, Builtin]),
    ("skills", ".agents/skills", &[Claude, Opencode]),
    ("skills", ".codex/skills", &[Codex, Builtin]),
    ("skills", ".opencode/skills", &[Builtin]),
    ("skills", ".claude/commands", &[Claude]),
    ("skills", ".opencode/commands", &[Opencode]),
    ("subagents", ".claude/agents", &[Builtin]),
    ("plugins", ".mcp.json", &[Claude, Codex, Opencode]),
    ("plugins", ".codex/config.toml", &[Codex]),
    ("plugins", ".codex/rules", &[Codex]),
    ("plugins", "opencode.json", &[Opencode]),
    ("scripts", ".opencode/tools", &[Opencode]),
    ("plugins", ".claude/settings.json", &[Builtin]),
    ("plugins", ".claude/hooks", &[Builtin]),
];

/// The file in which an agent looks for its instructions.
pub fn instructions(agent: Option<AgentName>) -> &'static str {
    if agent == Some(Claude) { "CLAUDE.md" } else { "AGENTS.md" }
}

/// Picks the agent and lists its components. Where no prompt was given, it adds the agent's own.
pub fn infer(draft: &mut Draft, given: &Given, prompts: &mut Vec<String>) -> Result<AgentName> {
    let root = draft.root.clone();
    let exists = |path: &&str| root.join(path).exists();
    let tree = Tree::read(&root, given.tasks.as_deref().map(|folder| draft.relative(folder)))?;
    let sign = SIGNS.into_iter().find(|(path, _)| exists(path)).or_else(|| Some((tree.sign()?, Claude)));
    let (agent, why) = match (given.agent, sign) {
        (Some(agent), _) => (agent, String::new()),
        (None, Some((path, agent))) if agent != Builtin => (agent, format!("there is {path}")),
        _ if given.model.is_some() && (sign.is_some() || !prompts.is_empty() || given.tasks.is_some()) => {
            (Builtin, "it needs only a model".into())
        }
        _ => {
            return Err(Error::input(
                "there is no data to improve a prompt on, and no agent's files are here",
            )
            .hint(
                "give --prompt FILE --data FILE --model PROVIDER/NAME, or --agent claude, codex or opencode",
            ));
        }
    };
    if agent == Builtin && given.model.is_none() {
        return Err(Error::input("the built-in agent needs a model").hint("add --model PROVIDER/NAME"));
    }
    draft.set("executor", "agent", agent.name(), why);
    if prompts.is_empty() {
        let names = [instructions(Some(agent)), ".claude/CLAUDE.md", "AGENTS.md", "CLAUDE.md"];
        // CLAUDE.md is often a link to AGENTS.md, and the text is what gets edited.
        let found = names.into_iter().find_map(|name| root.join(name).canonicalize().ok());
        prompts.extend(found.map(|path| draft.relative(&path.to_string_lossy())));
        if agent == Claude
            && exists(&"CLAUDE.md")
            && root.join(".claude/CLAUDE.md").symlink_metadata().is_ok_and(|it| it.is_file())
        {
            prompts.push(".claude/CLAUDE.md".into());
            prompts.dedup();
        }
    }
    let discovered = tree.components(agent, prompts);
    for component in ["memory", "skills", "subagents", "scripts", "plugins"] {
        let others = OTHER_PLACES.iter().filter(|(_, path, agents)| agents.contains(&agent) && exists(path));
        let places = own_places(agent).iter().copied().chain(others.map(|&(kind, path, _)| (kind, path)));
        let paths = places.filter(|(kind, path)| *kind == component && !root.join(path).is_symlink());
        let mut paths: Vec<&str> = paths.map(|(_, path)| path).collect();
        for (_, path) in discovered.iter().filter(|(kind, _)| kind.name() == component) {
            if !paths.iter().any(|listed| Path::new(path).starts_with(listed)) {
                paths.retain(|listed| !Path::new(listed).starts_with(path));
                paths.push(path);
            }
        }
        if !paths.is_empty() {
            let why =
                if paths.iter().any(exists) { "found here" } else { "none yet; the editors may add some" };
            draft.set("harness", component, paths, why);
        }
    }
    Ok(agent)
}

pub fn tasks(draft: &mut Draft, given: &Given) -> Result<()> {
    // A tasks/ folder that holds no task is the project's own code. As data it would be hidden from the agent.
    let is_free = |folder: &&str| {
        let mut files = WalkDir::new(draft.root.join(folder)).min_depth(1).into_iter().flatten().peekable();
        files.peek().is_none() || files.any(|file| file.file_name() == INSTRUCTION)
    };
    let (folder, why) = match &given.tasks {
        Some(folder) => (draft.relative(folder), ""),
        None => (Some("tasks/").filter(is_free).unwrap_or("harness-tasks/").into(), "one folder per task"),
    };
    draft.set("data", "tasks", folder.as_str(), why);
    let mut files = WalkDir::new(draft.root.join(folder)).into_iter().flatten();
    if !files.any(|file| file.file_name() == INSTRUCTION) {
        let tree = Tree::read(&draft.root, None)?;
        let import = |skill| format!("tasks import {}", shlex::try_quote(skill).unwrap_or_default());
        draft.first_command = Some(tree.skill_with_evals().map_or("tasks mine".into(), import));
    }
    Ok(())
}
