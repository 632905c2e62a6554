//! The real Claude Code, Codex and OpenCode, in the sandbox, against a scripted model.
//!
//! `HARNESS_TEST_AGENTS` must name the folder that `.ci/install-agents` prints.

mod whole_harness;

use std::{env, process::Command};

use serde_json::{Value, json};

use crate::support::*;

const ISOLATED: &str = "HARNESS_TEST_ISOLATED";

/// Runs `test` in a process of its own, whose only network is loopback.
pub fn isolated(test: impl FnOnce()) {
    let name = std::thread::current().name().unwrap().to_owned();
    if env::var_os(ISOLATED).is_some() {
        return test();
    }
    let folder = env::var("HARNESS_TEST_AGENTS").expect("HARNESS_TEST_AGENTS names the agent CLIs' folder");
    let mut command = Command::new("unshare");
    command.args(["-rn", "sh", "-c", r#"ip link set lo up && exec "$@""#, "sh"]);
    command.arg(env::current_exe().unwrap()).args(["--ignored", "--exact", &name]).env(ISOLATED, "1");
    let output = command
        .env("PATH", format!("{folder}:{}:/usr/sbin:/sbin", env::var("PATH").unwrap()))
        .output()
        .unwrap();
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success() && said.contains("1 passed"), "{said}");
}

/// Instructions that are the user's own, or lie above the workspace.
fn plant_personal_instructions(agent: &Agent) {
    let files = [
        "CLAUDE.md",
        "AGENTS.md",
        ".claude/CLAUDE.md",
        ".claude/rules/a.md",
        ".codex/AGENTS.md",
        ".config/opencode/AGENTS.md",
    ];
    for folder in [agent.home(), agent.outside("tmp")] {
        for file in files {
            agent.write(folder.join(file), "MARK-PERSONAL");
        }
        for skills in [".claude", ".agents", ".opencode"] {
            agent.write(
                folder.join(skills).join("skills/mine/SKILL.md"),
                "---\nname: mine\ndescription: MARK-PERSONAL\n---\n",
            );
        }
    }
}

/// Codex offers `apply_patch` only to models that it knows, and hides its subagents from those until they search.
fn with_patch_tool(agent: &Agent) {
    if agent.name == "codex" {
        agent.configure("openai/mock", "openai/gpt-5.5");
    }
}

fn executes(name: &'static str, places: &Places, sandbox: bool) {
    let mut agent = Agent::scripted(name, places, tour(name));
    agent.configure("[data]", &format!("[sandbox]\nenabled = {sandbox}\n\n[data]"));
    agent.repo = agent
        .with_env("ANTHROPIC_API_KEY", "standard-key-1234")
        .with_env("OPENAI_API_KEY", "standard-key-1234");
    plant_personal_instructions(&agent);
    agent.assert_toured(places);
    assert!(
        agent
            .mock
            .requests()
            .iter()
            .all(|request| !format!("{:?}", request.headers).contains("standard-key"))
    );
}

/// Under us, and then started by hand in the repo, as by a teammate who has no git-harness.
fn runs_the_plugins(name: &'static str, places: &Places) {
    let agent = Agent::scripted(name, places, two_edits(name));
    with_patch_tool(&agent);
    agent.add_plugins();
    agent.json(&["probe"]);
    agent.assert_plugins_fired();

    let teammate = Agent { repo: agent.repo, ..Agent::scripted(name, places, two_edits(name)) };
    let (url, home) = (teammate.mock.url(), teammate.home());
    let command = match name {
        "claude" => format!(
            "ANTHROPIC_API_KEY=none ANTHROPIC_BASE_URL={url} claude -p --model claude-opus-5-6 --permission-mode acceptEdits"
        ),
        "codex" => {
            let provider = format!("[model_providers.mock]\nname = 'mock'\nbase_url = '{url}/v1'");
            teammate.write(
                home.join(".codex/config.toml"),
                format!("model_provider = 'mock'\nfeatures.plugins = false\n{provider}"),
            );
            "codex exec -m gpt-5.5 --trust --dangerously-bypass-hook-trust -s danger-full-access -".into()
        }
        _ => {
            let mock = json!({ "npm": "@ai-sdk/openai-compatible", "options": { "baseURL": url }, "models": { "m": {} } });
            teammate.write(
                home.join(".config/opencode/opencode.json"),
                json!({ "provider": { "mock": mock } }).to_string(),
            );
            "npm_config_offline=true opencode run --title t --auto -m mock/m".into()
        }
    };
    teammate.run("sh", &["-c", &format!("echo Go | {command}")]).exits(0);
    teammate.assert_plugins_fired();
}

/// The editor writes into the CLI's own protected folders, reads the evidence, and is not instructed by the harness.
fn edits(name: &'static str, places: &'static Places) {
    let skill = format!("{}/new/SKILL.md", places.skills);
    let script = [
        shell(name, "grep -rh MARK-TASK \"$HARNESS_EVIDENCE\" | tr K X; touch forbidden; rm forbidden"),
        write_file(name, &skill, "---\nname: new\ndescription: Adds up.\n---\nAdd up.\n"),
        shell(name, &format!("echo Check the sum. >> {}", places.texts[0])),
        Response::text("The sum was never checked."),
    ];
    let agent = Agent::new(name, places, move |request| script[request.tool_results().len()].clone());
    let runner = agent.runner();
    agent
        .configure(&runner, &format!("command = ['true']\n\n[round]\ndivided = false\n\n[editor]\n{runner}"));
    with_patch_tool(&agent);
    agent.commit("Edit");
    plant_personal_instructions(&agent);
    agent.harness(&["propose"]).exits(0);

    let branch = agent.git(&["for-each-ref", "--format=%(refname)", "refs/heads/harness/"]);
    let changed = agent.git(&["diff", "--name-only", "main", &branch]);
    assert_eq!(changed, format!("{skill}\n{}", places.texts[0]));
    assert!(agent.git(&["log", "-1", "--format=%B", &branch]).contains("The sum was never checked."));
    let sent = agent.sent();
    assert!(sent.contains("MARX-TASX"), "{sent}");
    for marker in ALWAYS_ON.into_iter().chain(["-ABOUT", "MARK-HOOK", "MARK-PERSONAL"]) {
        assert!(!sent.contains(marker), "{marker} in {sent}");
    }
}

fn tells_limits_from_outages(name: &'static str) {
    let fast = match name {
        "claude" => "params.env.CLAUDE_CODE_MAX_RETRIES = '0'",
        "codex" => "params.model_providers.harness = { request_max_retries = 0, stream_max_retries = 0 }",
        _ => "",
    };
    let error = |status, kind: &str| {
        let body = json!({ "type": "error", "error": { "type": kind, "code": kind, "message": kind } });
        Response::status(status, &body.to_string()).header("retry-after", "0").header("retry-after-ms", "1")
    };
    let replies = [
        (error(401, "authentication_error"), "check the key"),
        (error(429, "insufficient_quota"), "usage limit"),
        (error(500, "api_error"), "unavailable"),
    ];
    for (reply, expected) in replies {
        let mut agent = Agent::scripted(name, &NEUTRAL, vec![reply]);
        agent.configure(
            "[executor]",
            &format!("[executor]\napi_key_env = 'TEAM_KEY'\nheaders.x-team = 'a'\n{fast}"),
        );
        agent.repo = agent.with_env("TEAM_KEY", "team-key-123456");
        agent.harness(&["probe"]).exits(3).says(expected);
        let request = &agent.mock.requests()[0];
        assert!(
            format!("{:?}", request.headers).contains("team-key-123456")
                && request.header("x-team") == Some("a")
        );
    }
}

#[test]
#[ignore = "needs the agent CLIs"]
fn opencode_waiting_out_a_rate_limit_has_not_timed_out() {
    isolated(|| {
        let busy = Response::status(429, r#"{"error":{"message":"slow down"}}"#).header("retry-after", "600");
        let agent = Agent::scripted("opencode", &NEUTRAL, vec![busy]);
        agent
            .configure("[executor]", "[executor]\ntimeout = 20")
            .harness(&["probe"])
            .exits(3)
            .says("slow down");
    });
}

/// With no `base_url`, so that the login is lent. `params` points the CLI at the mock instead.
fn logs_in(name: &'static str) {
    let jwt = |claims: Value| {
        use base64::Engine;
        format!("e30.{}.sig", base64::engine::general_purpose::URL_SAFE_NO_PAD.encode(claims.to_string()))
    };
    let token =
        if name == "codex" { jwt(json!({ "exp": 4_000_000_000u64 })) } else { "dummy-access-token".into() };
    let refreshed = json!({ "access_token": token, "refresh_token": "second-refresh-token" }).to_string();
    let mut agent = Agent::new(name, &NEUTRAL, move |request| match request.path.as_str() {
        "/token" => Response::status(200, &refreshed),
        _ => Response::text("Hello."),
    });
    let url = agent.mock.url();
    let (file, login, params) = match name {
        "claude" => (
            ".claude/.credentials.json",
            json!({ "claudeAiOauth": { "accessToken": token, "refreshToken": "dummy-refresh-token", "expiresAt": 4e12, "scopes": ["user:inference"] } }),
            format!("params.env.ANTHROPIC_BASE_URL = '{url}'"),
        ),
        "codex" => (
            ".codex/auth.json",
            json!({ "auth_mode": "chatgpt", "last_refresh": "2020-01-01T00:00:00Z", "tokens": {
                "id_token": jwt(json!({})), "access_token": jwt(json!({ "exp": 1 })),
                "refresh_token": "first-refresh-token", "account_id": "one" } }),
            format!(
                "params = {{ chatgpt_base_url = '{url}', model_provider = 'own', features.enable_request_compression = false, \
                 model_providers.own = {{ name = 'own', base_url = '{url}/v1', requires_openai_auth = true }} }}\n\
                 [sandbox]\nenv = 'CODEX_REFRESH_TOKEN_URL_OVERRIDE'"
            ),
        ),
        _ => (
            ".local/share/opencode/auth.json",
            json!({ "deepseek": { "type": "api", "key": token } }),
            format!("params.provider.deepseek = {{ options.baseURL = '{url}/v1', models.mock = {{}} }}"),
        ),
    };
    agent.write(agent.home().join(file), login.to_string());
    agent.configure(&format!("base_url = {url:?}"), &params);
    if name == "opencode" {
        agent.configure("openai/", "deepseek/");
    }
    agent.repo = agent.with_env("CODEX_REFRESH_TOKEN_URL_OVERRIDE", &format!("{url}/token"));
    let probe = agent.json(&["probe"]);
    assert_eq!(probe["unparsed"], 0, "{probe:#}");
    let request =
        agent.mock.requests().into_iter().rfind(|request| request.body.contains("MARK-TASK")).unwrap();
    assert_eq!(request.header("authorization"), Some(&*format!("Bearer {token}")));
    let after = agent.read(agent.home().join(file));
    assert!(after.contains(&token) && after.contains("second-refresh-token") == (name == "codex"), "{after}");
}

macro_rules! each_cli {
    ($($name:ident: $native:ident, $foreign:ident;)*) => {$(
        mod $name {
            use super::*;

            const NAME: &str = stringify!($name);

            #[test]
            #[ignore = "needs the agent CLIs"]
            fn executes_its_own_layout() {
                isolated(|| executes(NAME, &$native, true));
            }

            #[test]
            #[ignore = "needs the agent CLIs"]
            fn executes_other_layouts() {
                isolated(|| {
                    executes(NAME, &NEUTRAL, true);
                    // Without the sandbox, which would hide the personal instructions by itself.
                    executes(NAME, &$foreign, false);
                });
            }

            #[test]
            #[ignore = "needs the agent CLIs"]
            fn runs_the_plugins() {
                isolated(|| super::runs_the_plugins(NAME, &$native));
            }

            #[test]
            #[ignore = "needs the agent CLIs"]
            fn edits() {
                isolated(|| super::edits(NAME, &$native));
            }

            #[test]
            #[ignore = "needs the agent CLIs"]
            fn tells_limits_from_outages() {
                isolated(|| super::tells_limits_from_outages(NAME));
            }

            #[test]
            #[ignore = "needs the agent CLIs"]
            fn logs_in() {
                isolated(|| super::logs_in(NAME));
            }
        }
    )*};
}

each_cli! {
    claude: CLAUDE, CODEX;
    codex: CODEX, CLAUDE;
    opencode: OPENCODE, CLAUDE;
}

#[test]
#[ignore = "needs the agent CLIs"]
fn claude_follows_the_recipes() {
    isolated(|| {
        crate::recipes::agents::improve_claude_md("--agent claude");
        crate::recipes::agents::improve_a_skill("--agent claude");
    });
}

macro_rules! whole_harness {
    ($($name:ident: $agent:literal, $places:ident;)*) => {$(
        mod $name {
            use super::*;
            use crate::tasks::criteria::{mends_a_description, with_triggers};

            #[test]
            #[ignore = "needs the agent CLIs"]
            fn reaches_the_model_and_is_gated() {
                isolated(|| whole_harness::reaches_the_model_and_is_gated($agent));
            }

            #[test]
            #[ignore = "needs the agent CLIs"]
            fn has_a_description_mended() {
                isolated(|| mends_a_description(&with_triggers($agent, &$places)));
            }

            #[test]
            #[ignore = "needs the agent CLIs"]
            fn learns_from_a_correction() {
                isolated(|| whole_harness::learns_from_a_correction($agent, &$places));
            }
        }
    )*};
}

whole_harness! {
    claudes_harness: "claude", CLAUDE;
    codexs_harness: "codex", CODEX;
}
