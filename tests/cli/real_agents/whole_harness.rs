//! All that an agent loads is measured: imports, nested files, plugins and MCP servers.

use serde_json::{Value, json};

use crate::support::*;

const SERVER: &str = include_str!("../../fixtures/mcp_server.py");

/// Each file that is changed in turn, and the word of it that the model must see.
const PARTS: [(&str, &str); 4] = [
    ("docs/deep.md", "GOOD-IMPORT"),
    ("src/CLAUDE.md", "GOOD-NESTED"),
    ("plugins/kit/hooks/greet.sh", "GOOD-HOOK"),
    ("tools/server.py", "GOOD-TOOL"),
];

/// The model reads in `src/`, and passes the task only if it has then seen all four words.
fn project(name: &'static str) -> Agent {
    let mock = Mock::start(move |request| match (request.tool_results().len(), name) {
        (0, "claude") => Response::tool_call("Read", json!({ "file_path": "src/code.txt" })),
        (0, _) if request.body.contains("src/CLAUDE.md") => shell(name, "cat src/CLAUDE.md"),
        // Claude Code names an MCP tool at first, and describes it when asked.
        (1, "claude") => Response::tool_call(
            "ToolSearch",
            json!({ "query": "select:mcp__lookup__find", "max_results": 1 }),
        ),
        (1 | 2, _) if PARTS.iter().all(|(_, word)| request.body.contains(word)) => {
            shell(name, "touch passed")
        }
        _ => Response::text("Done."),
    });
    let agent = Agent { repo: Repo::new(), mock, name };
    agent.write("CLAUDE.md", "Read @docs/style.md and @package.json but not `@docs/unread.md`\n");
    agent
        .write("docs/style.md", "@deep.md\n")
        .write("docs/deep.md", "GOOD-IMPORT\n")
        .write("docs/unread.md", "UNREAD\n");
    agent.write("package.json", "{\"name\": \"PACKAGE\"}\n").write("src/CLAUDE.md", "GOOD-NESTED\n");
    let hook = json!({ "type": "command", "command": "sh \"${CLAUDE_PLUGIN_ROOT}/hooks/greet.sh\"" });
    let plugin = agent.at("plugins/kit");
    plugin.write(".claude-plugin/plugin.json", r#"{"name": "kit"}"#);
    plugin
        .write("hooks/hooks.json", json!({ "hooks": { "SessionStart": [{ "hooks": [hook] }] } }).to_string());
    plugin.write("hooks/greet.sh", "test -d \"$CLAUDE_PLUGIN_ROOT/skills\" && echo GOOD-HOOK\n");
    plugin.write("skills/sums/SKILL.md", "---\nname: sums\ndescription: PLUGIN-SKILL\n---\nAdd.\n");
    agent.write("skills/maps/SKILL.md", "---\nname: maps\ndescription: TOP-SKILL\n---\nDraw.\n");
    agent.write(".claude/commands/ship.md", "Ship $ARGUMENTS.\n").write("tools/server.py", SERVER);
    let servers = json!({ "lookup": { "command": "python3", "args": ["tools/server.py"] }, "broken": { "command": "false" } });
    agent.write(".mcp.json", json!({ "mcpServers": servers }).to_string());
    agent.write("tasks/a/instruction.md", "Go.").write("tasks/a/workspace/src/code.txt", "code\n");
    agent.script("tasks/a/tests/test.sh", "test -e passed");
    let model = if name == "claude" { "anthropic/claude-opus-5-6" } else { "openai/mock" };
    agent.harness(&["init", "--agent", name, "--model", model, "--base-url", &agent.mock.url()]).exits(0);
    // As in a config from before imports were followed.
    let mut config: toml::Table = agent.read(".harness.toml").parse().unwrap();
    assert_eq!(
        config["harness"].as_table_mut().unwrap().remove("memory").unwrap(),
        vec!["docs/style.md", "docs/deep.md"].into()
    );
    agent
        .write(".harness.toml", config.to_string())
        .write("tasks/a/task.toml", "[metadata]\nsplit = 'train'\nmust_pass = true");
    agent.commit("Start");
    agent
}

pub fn reaches_the_model_and_is_gated(name: &'static str) {
    let agent = project(name);
    let check = agent.json(&["check"]);
    let first = &agent.mock.requests()[0].body;
    for word in ["GOOD-IMPORT", "PACKAGE", "GOOD-HOOK", "PLUGIN-SKILL", "TOP-SKILL"] {
        assert_eq!(first.matches(word).count(), 1, "{word} in {first}");
    }
    assert!(!first.contains("UNREAD") && !first.contains("GOOD-NESTED"));
    assert_eq!(first.contains("kit:sums"), name == "claude");
    assert_eq!(check["sample"]["score"], 1.0, "{check:#}");
    let how = |path: &str| -> Value {
        check["reach"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|part| part["path"] == path)
            .map(|part| part["how"].clone())
            .collect()
    };
    let paths = ["docs/deep.md", "skills/maps/SKILL.md", "plugins/kit/hooks/hooks.json", ".mcp.json"];
    assert_eq!(
        json!(paths.map(how)),
        json!([["sent"], ["offered"], ["used"], ["offered", "missing"]]),
        "{check:#}"
    );

    for (path, word) in PARTS {
        agent.git(&["switch", "-q", "-C", "change", "main"]);
        agent.write(path, agent.read(path).replace(word, "BAD")).commit("Break it");
        let gate = agent.harness(&["gate", "main", "change", "--json"]);
        let gate: Value = serde_json::from_str(&gate.stdout).unwrap();
        assert_eq!(
            json!([gate["comparison"]["base"], gate["comparison"]["new"]]),
            json!([1.0, 0.0]),
            "{path}: {gate:#}"
        );
    }
}

/// The CLI is really corrected in a session of its own, and writes that log itself.
pub fn learns_from_a_correction(name: &'static str, places: &Places) {
    let agent = Agent::new(name, places, move |request| match request.tool_results().len() {
        _ if request.user().contains("## The criterion") => {
            Response::text(json!({ "holds": request.user().contains("Bonjour") }).to_string())
        }
        0 if request.body.contains("RULE-FRENCH") => shell(name, "echo Bonjour > hello.txt"),
        _ => Response::text("Hello."),
    });
    std::fs::remove_dir_all(agent.dir.join("tasks")).unwrap();
    let editor = agent.script(agent.outside("editor.sh"), &format!(
        r#"case $(cat) in
        *'What the user said next'*'in French'*) echo '{{"instruction": "Add a greeting.", "criteria": ["It is in French."]}}' ;;
        *'Not met: It is in French.'*) grep -q RULE {0} || echo RULE-FRENCH >> {0}; echo Add the language. ;;
        esac"#,
        places.texts[0]
    ));
    let url = agent.mock.url();
    let roles = format!(
        "[editor]\ncommand = [{editor:?}]\n[score.judge]\nmodel = 'openai/judge'\nbase_url = '{url}'\n[executor]"
    );
    agent.configure("[executor]", &roles).commit("Name the editor");
    let provider = format!(
        "model_provider = 'mock'\nfeatures.plugins = false\n[model_providers.mock]\nname = 'mock'\nbase_url = '{url}/v1'"
    );
    agent.write(agent.home().join(".codex/config.toml"), provider);
    let (start, again) = match name {
        "claude" => (
            format!("ANTHROPIC_API_KEY=none ANTHROPIC_BASE_URL={url} claude -p --model claude-opus-5-6"),
            "--continue",
        ),
        _ => ("codex exec -m mock".into(), "resume --last -"),
    };
    let session = format!("echo Add a greeting | {start} && echo No, we greet in French | {start} {again}");
    agent.run("sh", &["-c", &session]).exits(0);

    agent.harness(&["analyze", "--no-model"]).exits(0).says("corrected by the user");
    assert_eq!(agent.json(&["tasks", "mine"])["added"][0]["is_private"], true);
    assert_eq!(agent.json(&["probe"])["metrics"]["mean"], 0.0);
    agent.harness(&["run"]).exits(0);
    assert_eq!(agent.json(&["probe"])["metrics"]["mean"], 1.0);
    assert_eq!(agent.git(&["status", "--porcelain"]) + &agent.git(&["ls-files", "tasks"]), "");
}
