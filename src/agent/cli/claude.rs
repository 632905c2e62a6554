//! Claude Code's flags, settings and places.

use serde_json::json;

use super::{Setup, Start, shown, words};
use crate::{
    agent::{Kit, mcp::STARTUP_MILLISECONDS},
    config::AgentName,
    harness::imports,
    record::File,
};

const INSTRUCTIONS: [&str; 3] = ["CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md"];

pub fn setup(start: &Start) -> Setup {
    let mut setup = Setup {
        arguments: words("-p --output-format stream-json --verbose --dangerously-skip-permissions"),
        // Without it, root may not skip the permission prompts.
        env: vec![("IS_SANDBOX", "1".into())],
        ..Setup::default()
    };
    let mut env = json!({
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
        // It retries a bad key too: for three minutes by default.
        "CLAUDE_CODE_MAX_RETRIES": "5",
        "CLAUDE_CODE_MCP_STARTUP_WAIT_MS": STARTUP_MILLISECONDS.to_string(),
    });
    if let Some(url) = &start.route.url {
        env["ANTHROPIC_BASE_URL"] = url.trim_end_matches("/v1").into();
    }
    if !start.runner.headers.is_empty() {
        let headers: Vec<_> =
            start.runner.headers.iter().map(|(name, value)| format!("{name}: {value}")).collect();
        env["ANTHROPIC_CUSTOM_HEADERS"] = headers.join("\n").into();
    }
    if let Some(model) = &start.route.model {
        setup.arguments.extend(["--model".into(), model.clone()]);
    }
    // The fresh home is beside the working folder, so these leave it alone.
    let above = start.folder.ancestors().skip(1).flat_map(|folder| {
        let files = INSTRUCTIONS.into_iter().chain(["AGENTS.md", ".claude/rules/**"]);
        files.map(|file| shown(&folder.join(file)))
    });
    let mut settings = start.claude_hooks(None);
    settings["claudeMdExcludes"] = above.collect();
    settings["sandbox"] = json!({ "enabled": false });
    match start.kit {
        None => {
            setup.arguments.push("--setting-sources=".into());
            env["CLAUDE_CODE_DISABLE_CLAUDE_MDS"] = "1".into();
        }
        Some(kit) => {
            let prompt = unread_text(start, kit);
            if !prompt.is_empty() {
                setup.home.put("prompt.md", prompt);
                setup
                    .arguments
                    .extend(["--append-system-prompt-file".into(), shown(&start.home.join("prompt.md"))]);
            }
            load_plugins(start, kit, &mut setup);
            // Where the repo is itself a plugin, its `.mcp.json` is the plugin's and not the project's.
            let twice =
                kit.servers.iter().filter(|it| it.path == ".mcp.json" && kit.plugin_of(&it.path).is_some());
            settings["disabledMcpjsonServers"] = twice.map(|server| server.name.clone()).collect();
            setup.home.extend(kit.skill_files(".claude/skills", |skill| {
                kit.plugin_of(&skill.path).is_some()
                    || start.has(&format!(".claude/skills/{}", skill.folder_name()))
            }));
            for subagent in
                kit.foreign_subagents(".claude/agents/").filter(|it| kit.plugin_of(&it.path).is_none())
            {
                let file = match subagent.is_written_for(AgentName::Claude) && !subagent.settings.is_empty() {
                    true => kit.files[&subagent.path].clone(),
                    false => File::plain(subagent.markdown("")),
                };
                setup.home.insert(format!(".claude/agents/{}.md", subagent.file_stem()), file);
            }
        }
    }
    settings["env"] = env;
    setup.home.put("settings.json", start.settings(settings).to_string());
    setup.arguments.extend(["--settings".into(), shown(&start.home.join("settings.json"))]);
    setup
}

/// The always-on text that Claude Code does not read from the working folder by itself.
fn unread_text(start: &Start, kit: &Kit) -> String {
    let roots =
        if INSTRUCTIONS.iter().any(|path| start.has(path)) { &INSTRUCTIONS[..] } else { &["AGENTS.md"] };
    let own = roots.iter().map(|path| start.first_text(&[path])).collect::<Vec<_>>().join("\n");
    let is_root = |path: &str, text: &str| {
        own.contains(text) || path.starts_with(".claude/rules/") && start.holds(path, text)
    };
    let read = kit.texts.iter().filter(|(path, text)| is_root(path, text)).map(|(path, _)| path.as_str());
    let imported = imports::reached(&kit.files, read);
    kit.prompt(Some("CLAUDE.md"), |path, text| {
        is_root(path, text) || imported.contains(&path) && start.holds(path, text)
    })
}

/// Each plugin lies outside the working folder, as an installed one does.
fn load_plugins(start: &Start, kit: &Kit, setup: &mut Setup) {
    for (number, plugin) in kit.plugins.iter().enumerate() {
        let folder = format!("plugins/{number}/{}", plugin.folder_name());
        let mut files = plugin.files(&kit.files);
        files.put("hooks/hooks.json", start.claude_hooks(Some(plugin)).to_string());
        setup.home.extend(files.inside(&folder));
        setup.arguments.extend(["--plugin-dir".into(), shown(&start.home.join(folder))]);
    }
}
