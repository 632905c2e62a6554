//! Claude Code's flags, settings and places.

use serde_json::json;

use super::{Setup, Start, shown, words};
use crate::{agent::kit::names, config::AgentName, record::File};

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
    let mut settings = start.hooks(true);
    settings["claudeMdExcludes"] = above.collect();
    settings["sandbox"] = json!({ "enabled": false });
    match start.kit {
        None => {
            setup.arguments.push("--setting-sources=".into());
            env["CLAUDE_CODE_DISABLE_CLAUDE_MDS"] = "1".into();
        }
        Some(kit) => {
            let mut own = INSTRUCTIONS.map(|path| start.first_text(&[path])).join("\n");
            if !INSTRUCTIONS.iter().any(|path| start.has(path)) {
                own = start.first_text(&["AGENTS.md"]);
            }
            let imported =
                |path: &str| ["@", "@./", "@../"].iter().any(|at| names(&own, &format!("{at}{path}")));
            let prompt = kit.prompt(|path, text| {
                let is_read = path.starts_with(".claude/rules/") || imported(path);
                own.contains(text) || is_read && start.holds(path, text)
            });
            if !prompt.is_empty() {
                setup.home.put("prompt.md", prompt);
                setup
                    .arguments
                    .extend(["--append-system-prompt-file".into(), shown(&start.home.join("prompt.md"))]);
            }
            setup.home.extend(
                kit.skill_files(".claude/skills", |name| start.has(&format!(".claude/skills/{name}"))),
            );
            for subagent in kit.foreign_subagents(".claude/agents/") {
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
