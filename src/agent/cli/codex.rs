//! Codex's flags, settings and places.

use std::path::Path;

use serde_json::{Value, json};

use super::{Setup, Start, access::KEY_VARIABLE, read_within, shown, words};
use crate::{
    agent::{logs::Log, mcp::STARTUP_MILLISECONDS},
    config::AgentName,
    record::{File, Trajectory, Usage},
};

pub fn setup(start: &Start) -> Setup {
    let mut setup = Setup {
        arguments: words("exec --json --skip-git-repo-check --dangerously-bypass-approvals-and-sandbox"),
        ..Setup::default()
    };
    let trust = if start.kit.is_some() { "trusted" } else { "untrusted" };
    let mut config = json!({
        "check_for_update_on_startup": false,
        "mcp_optional_startup_grace_ms": STARTUP_MILLISECONDS,
        "analytics": { "enabled": false },
        "cli_auth_credentials_store": "file",
        // No search above the working folder.
        "project_root_markers": [],
        // By default it cuts AGENTS.md at 32 KiB.
        "project_doc_max_bytes": if start.kit.is_some() { 64 << 20 } else { 0 },
        "projects": { shown(start.folder): { "trust_level": trust } },
        "skills": { "include_instructions": start.kit.is_some() },
        "features": {
            "plugins": false,
            "apps": false,
            "omit_skill_descriptions": false,
            "unbounded_connection_retries": false,
        },
    });
    if let Some(url) = &start.route.url {
        config["model_provider"] = "harness".into();
        config["model_providers"]["harness"] = json!({
            "name": "harness",
            "base_url": url,
            "env_key": KEY_VARIABLE,
            "http_headers": start.runner.headers,
        });
    }
    if let Some(model) = &start.route.model {
        setup.arguments.extend(["--model".into(), model.clone()]);
    }
    if let Some(kit) = start.kit {
        setup.arguments.push("--dangerously-bypass-hook-trust".into());
        let own = start.first_text(&["AGENTS.override.md", "AGENTS.md"]);
        setup.home.put(".codex/AGENTS.md", kit.prompt(Some("AGENTS.md"), |_, text| own.contains(text)));
        setup.home.put(".codex/hooks.json", start.plain_hooks().to_string());
        setup.home.extend(kit.skill_files(".agents/skills", |skill| {
            [".agents", ".codex"].iter().any(|it| start.has(&format!("{it}/skills/{}", skill.folder_name())))
        }));
        for server in kit.started_servers(start.folder) {
            config["mcp_servers"][&server.name] = server.for_codex();
        }
        for subagent in kit.foreign_subagents(".codex/agents/") {
            let file = match subagent.is_written_for(AgentName::Codex) {
                true => kit.files[&subagent.path].clone(),
                false => File::plain(as_toml(&json!({
                    "name": subagent.name,
                    "description": subagent.description,
                    "developer_instructions": subagent.body,
                }))),
            };
            setup.home.insert(format!(".codex/agents/{}.toml", subagent.file_stem()), file);
        }
    }
    setup.home.put(".codex/config.toml", as_toml(&start.settings(config)));
    setup.arguments.push("-".into());
    setup
}

fn as_toml(table: &Value) -> String {
    toml::to_string(table).expect("it is a table, and holds no null")
}

/// Replaces the stream's account of a run by the saved one, which also has the blocked calls, and adds the
/// tokens of its subagents.
pub fn complete(trajectory: &mut Trajectory, home: &Path) {
    let entries = walkdir::WalkDir::new(home.join(".codex/sessions")).into_iter().flatten();
    let mut subagents = Usage::default();
    for text in entries.filter_map(|entry| read_within(home, entry.path())) {
        let saved = Log::parse(AgentName::Codex, &text).trajectory;
        if saved.session != trajectory.session {
            subagents += saved.usage;
            continue;
        }
        // A run that was stopped may not have saved its last events.
        let is_behind = match trajectory.answer() {
            Some(_) => saved.answer().is_none(),
            None => saved.calls().count() < trajectory.calls().count(),
        };
        if !is_behind {
            *trajectory = saved;
        }
    }
    trajectory.usage += subagents;
}
