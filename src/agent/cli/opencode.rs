//! OpenCode's flags, settings and places.

use serde_json::{Map, Value, json};

use super::{Setup, Start, access::KEY_VARIABLE, words};
use crate::{
    agent::{Kit, logs::Reported, plugins},
    harness::Paths,
    model::Protocol,
    process::Exit,
    record::{File, Files},
};

const CONFIG: &str = ".config/opencode";
const SCHEMA: &str = "https://opencode.ai/config.json";

pub fn setup(start: &Start) -> Setup {
    // With a title, it does not ask the model for one.
    let arguments = words("run --format json --title harness --auto --print-logs --log-level ERROR");
    let mut setup = Setup { arguments, ..Setup::default() };
    let mut off = vec!["OPENCODE_DISABLE_CLAUDE_CODE", "OPENCODE_DISABLE_LSP_DOWNLOAD"];
    let mut config =
        json!({ "$schema": SCHEMA, "autoupdate": false, "share": "disabled", "snapshot": false });
    if let Some(model) = &start.route.model {
        setup.arguments.extend(["--model".into(), model.clone()]);
    }
    if let Some((prefix, model)) = start.route.parts() {
        if !start.access.keys.is_empty() {
            config["provider"][prefix]["options"]["apiKey"] = format!("{{env:{KEY_VARIABLE}}}").into();
        }
        if let Some((url, provider)) = start.route.url.as_ref().zip(start.route.provider) {
            // A provider of our own, so that nothing that OpenCode knows about the named one applies.
            let package = match provider.protocol {
                Protocol::Chat => "openai-compatible",
                Protocol::Responses => "openai",
                Protocol::Anthropic => "anthropic",
                Protocol::Gemini => "google",
            };
            let mut options = config["provider"][prefix]["options"].take();
            (options["baseURL"], options["headers"]) = (json!(url), json!(start.runner.headers));
            let own =
                json!({ "npm": format!("@ai-sdk/{package}"), "options": options, "models": { model: {} } });
            (config["provider"], config["enabled_providers"]) =
                (json!({ "harness": own }), json!(["harness"]));
            setup.arguments.pop();
            setup.arguments.push(format!("harness/{model}"));
            off.push("OPENCODE_DISABLE_MODELS_FETCH");
        }
    }
    for server in start.kit.iter().flat_map(|kit| kit.started_servers(start.folder)) {
        config["mcp"][&server.name] = server.for_opencode();
    }
    let mut files = installed();
    files.put("opencode.json", start.settings(config).to_string());
    match start.kit {
        None => off.extend(["OPENCODE_DISABLE_PROJECT_CONFIG", "OPENCODE_DISABLE_EXTERNAL_SKILLS"]),
        Some(kit) => {
            files.extend(components(start, kit));
            setup.folder = in_advance(start, kit);
        }
    }
    setup.home = files.inside(CONFIG);
    setup.env = off.into_iter().map(|name| (name, "1".into())).collect();
    setup
}

fn components(start: &Start, kit: &Kit) -> Files {
    let folders = [".agents/skills", ".opencode/skills", ".opencode/skill"];
    let mut files = kit.skill_files("skills", |skill| {
        folders.iter().any(|it| start.has(&format!("{it}/{}", skill.folder_name())))
    });
    let own = start.first_text(&["AGENTS.md", "CONTEXT.md"]);
    let settings: Value = serde_json::from_str(&start.first_text(&["opencode.json"])).unwrap_or_default();
    let listed = settings["instructions"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let listed = Paths::new(listed).ok();
    let is_listed = |path: &str| listed.as_ref().is_some_and(|listed| listed.matches(path));
    files.put(
        "AGENTS.md",
        kit.prompt(Some("AGENTS.md"), |path, text| {
            own.contains(text) || is_listed(path) && start.holds(path, text)
        }),
    );
    for subagent in kit.foreign_subagents(".opencode/agent") {
        files.put(format!("agents/{}.md", subagent.file_stem()), subagent.markdown("mode: subagent\n"));
    }
    if !kit.hooks.is_empty() {
        files.put("hooks.json", start.plain_hooks().to_string());
        files.put("plugins/command-hooks.js", plugins::BRIDGE);
    }
    files
}

/// Looks as if OpenCode had installed its plugin package here. Trying it for real takes a minute offline.
fn installed() -> Files {
    let mut files = Files::default();
    files.put("node_modules/.keep", "");
    files.put("package-lock.json", r#"{"packages":{"":{"dependencies":{"@opencode-ai/plugin":"*"}}}}"#);
    files.put(".gitignore", "node_modules\npackage.json\npackage-lock.json\n.gitignore\n");
    files
}

/// Makes the changes that OpenCode would make to its folder, so that they are not taken for the agent's work.
fn in_advance(start: &Start, kit: &Kit) -> Files {
    let mut files = Files::default();
    let imports = |(path, file): (&String, &File)| {
        path.starts_with(".opencode/") && file.text().contains("@opencode-ai/plugin")
    };
    if start.has(".opencode") && !start.has(".opencode/package.json") && !kit.files.iter().any(imports) {
        files = installed().inside(".opencode").filtered(|path| !start.has(path));
    }
    for path in ["opencode.json", ".opencode/opencode.json"] {
        if let Ok(mut settings) = serde_json::from_str::<Map<String, Value>>(&start.first_text(&[path]))
            && settings.insert("$schema".into(), SCHEMA.into()).is_none()
        {
            files.put(path, format!("{:#}\n", Value::Object(settings)));
        }
    }
    files
}

/// The error that it was still retrying when its time ran out. Only its log says so, and not its stream.
pub fn retrying(exit: &Exit) -> Option<Reported> {
    let line = exit.stderr.lines().rfind(|line| line.contains(r#" message="stream error" "#))?;
    let failed: jiff::Timestamp = line.strip_prefix("timestamp=")?.split(' ').next()?.parse().ok()?;
    let time = |event: &str| serde_json::from_str::<Value>(event).ok()?["timestamp"].as_i64();
    let went_on = exit.stdout.lines().rev().find_map(time).is_some_and(|last| last > failed.as_millisecond());
    let error = line.split_once(" error.").map_or("", |(_, error)| error.trim_start_matches("error="));
    (!went_on).then(|| Reported { status: None, message: format!("still reconnecting: {error}") })
}
