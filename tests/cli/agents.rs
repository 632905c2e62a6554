//! The built-in agent, the plugins, and what goes on around an agent CLI, here played by a script.

use std::{fs, os::unix::fs::PermissionsExt};

use serde_json::{Value, json};

use crate::support::*;

const SAYS_DONE: &str =
    r#"echo '{"type":"assistant","message":{"content":[{"type":"text","text":"Done."}]}}'"#;

fn with_cli(script: &str) -> Agent {
    played("claude", script)
}

/// A project whose CLI is this shell script.
fn played(name: &'static str, script: &str) -> Agent {
    let mut agent = Agent::scripted(name, &CLAUDE, Vec::new());
    agent.script(agent.outside(&format!("cli/bin/{name}")), script);
    let path = agent.run("sh", &["-c", "printf %s \"$PATH\""]).stdout;
    agent.repo = agent.with_env("PATH", &format!("{}:{path}", agent.outside("cli/bin").display()));
    agent
}

#[test]
fn the_builtin_agent_uses_every_component_in_any_layout() {
    for places in [&NEUTRAL, &CLAUDE, &CODEX] {
        Agent::scripted("builtin", places, tour("builtin")).assert_toured(places);
    }
}

#[test]
fn each_plugin_changes_the_builtin_agents_next_request() {
    let agent = Agent::scripted("builtin", &NEUTRAL, two_edits("builtin"));
    agent.add_plugins();
    agent.json(&["probe"]);
    agent.assert_plugins_fired();
    assert!(agent.mock.requests()[0].body.contains("numbers.txt"));
}

#[test]
fn the_builtin_shell_cannot_read_the_verifier() {
    let agent = Agent::new("builtin", &NEUTRAL, |request| match request.tool_results().len() {
        0 => shell("builtin", request.user().trim()),
        _ => Response::text("No."),
    });
    agent.write("tasks/sum/instruction.md", format!("cat {}/tasks/sum/tests/test.sh", agent.dir.display()));
    agent.json(&["probe"]);
    assert!(agent.mock.requests()[1].tool_results()[0].contains("Permission denied"));
}

#[test]
fn an_agent_labels_rows_and_no_run_is_repeated() {
    let project = Labelling::new();
    project.write("labels.csv", Labelling::csv(6));
    project.set("executor", "agent", "'builtin'");
    let probe = || project.json(&["probe", "--split", "all"]);
    assert_eq!((probe()["metrics"]["f1"].clone(), probe()["rows"].clone()), (json!(0.5), json!(6)));
    assert_eq!(project.mock.requests().len(), 6);
}

#[test]
fn a_cli_that_misbehaves_fails_in_the_right_way_and_leaves_no_process() {
    let scripts = [
        ("timeout", "sleep 600"),
        ("crashed", "kill -9 $$"),
        ("empty", "exit 0"),
        ("too_much_output", "yes"),
    ];
    for (failure, script) in scripts {
        let tag = format!("601.{}", std::process::id());
        let agent = with_cli(&format!("setsid sleep {tag} >/dev/null 2>&1 &\n{script}"));
        agent.configure(
            "[executor]",
            if failure == "timeout" { "[executor]\ntimeout = 0.5" } else { "[executor]" },
        );
        let probe = agent.json(&["probe"]);
        assert_eq!(probe["unparsed_by_cause"], json!({ failure: 1 }), "{probe:#}");
        let mut commands = fs::read_dir("/proc")
            .unwrap()
            .flatten()
            .flat_map(|it| fs::read_to_string(it.path().join("cmdline")));
        assert!(!commands.any(|command| command.contains(&tag)));
        assert_eq!(fs::read_dir(agent.outside("tmp")).unwrap().count(), 0);
    }
}

#[test]
fn a_usage_limit_stops_the_run_and_is_not_remembered() {
    let limit = r#"echo '{"type":"result","is_error":true,"api_error_status":429,"result":"You have hit your 5-hour limit"}'; exit 1"#;
    let agent = with_cli(&format!("test -n \"$RESET\" || {{ {limit}; }}\n{SAYS_DONE}"));
    agent.configure("[data]", "[sandbox]\nenv = 'RESET'\n\n[data]");
    agent.harness(&["probe"]).exits(3).says("5-hour limit");
    assert_eq!(agent.with_env("RESET", "1").json(&["probe"])["unparsed"], 0);
}

#[test]
fn a_passing_throttle_is_waited_out() {
    let throttle = r#"{"type":"result","is_error":true,"api_error_status":429,"result":"API Error: Server is temporarily limiting requests (not your usage limit)"}"#;
    let agent =
        with_cli(&format!("test $ANTHROPIC_AUTH_TOKEN = 1 && {{ echo '{throttle}'; exit 1; }}\n{SAYS_DONE}"));
    // Each run gets a fresh key, which here counts the runs.
    let runs = agent.outside("runs");
    let key = agent.script(agent.outside("key.sh"), &format!("echo >> {runs:?}; wc -l < {runs:?}"));
    agent.configure("[executor]", &format!("[executor]\napi_key_command = [{key:?}]"));
    let probe = agent.json(&["probe"]);
    assert_eq!([&probe["unavailable"], &probe["unparsed"]], [0, 0]);
    assert_eq!(agent.read(runs).len(), 2);
}

/// A project with no `base_url`, and a login that has expired.
fn logged_in(script: &str) -> Agent {
    let agent = with_cli(&format!("login=$HOME/.claude/.credentials.json\n{script}"));
    agent.configure(&format!("base_url = {:?}", agent.mock.url()), "");
    let oauth = json!({ "accessToken": "access-token-first", "refreshToken": "refresh-token-first", "expiresAt": 1000 });
    agent.write(
        agent.home().join(LOGIN),
        json!({ "claudeAiOauth": oauth, "mcpOAuth": { "other": "MARK-OTHER" } }).to_string(),
    );
    agent
}

const LOGIN: &str = ".claude/.credentials.json";
const REFRESH: &str =
    r#"sed 's/first/second/g; s/:1000/:4000000000000/' "$login" > "$HOME/new"; mv "$HOME/new" "$login""#;

#[test]
fn only_one_of_several_runs_refreshes_the_login_and_the_user_gets_the_new_one() {
    let script = format!(
        "grep -q MARK-OTHER \"$login\" && exit 1\ncp \"$login\" seen.txt\n\
         if grep -q first \"$login\"; then sleep 0.2; {REFRESH}; else echo 42 > total.txt; fi\n{SAYS_DONE}"
    );
    let agent = logged_in(&script);
    for task in ["b", "c", "d"] {
        agent.run("cp", &["-r", "tasks/sum", &format!("tasks/{task}")]).exits(0);
        agent.write(format!("tasks/{task}/instruction.md"), task);
    }
    assert_eq!(agent.json(&["probe"])["metrics"]["mean"], 0.75);
    let login: Value = serde_json::from_str(&agent.read(agent.home().join(LOGIN))).unwrap();
    assert_eq!(login["claudeAiOauth"]["refreshToken"], "refresh-token-second");
    assert_eq!(login["mcpOAuth"]["other"], "MARK-OTHER");
    assert_eq!(fs::metadata(agent.home().join(LOGIN)).unwrap().permissions().mode() & 0o777, 0o600);
    agent.run("grep", &["-rlE", "(access|refresh)-token-", ".git"]).exits(1);
}

#[test]
fn a_refresh_survives_a_crash_but_a_logout_is_not_passed_on() {
    let blank = r#"echo '{"claudeAiOauth":{"accessToken":"","refreshToken":"","expiresAt":0}}' > "$login""#;
    let scripts =
        [(&*format!("{REFRESH}; kill -9 $$"), "second"), (blank, "first"), ("rm \"$login\"", "first")];
    for (script, kept) in scripts {
        let agent = logged_in(script);
        agent.json(&["probe"]);
        assert!(agent.read(agent.home().join(LOGIN)).contains(&format!("refresh-token-{kept}")));
    }
}

#[test]
fn another_endpoint_gets_neither_the_standard_key_nor_the_login() {
    let agent = logged_in(&format!(
        "test -e \"$login\" || env | grep -q standard-key || echo 42 > total.txt\n{SAYS_DONE}"
    ));
    agent.configure("[executor]", "[executor]\nbase_url = 'http://127.0.0.1:9'");
    assert_eq!(
        agent.with_env("ANTHROPIC_API_KEY", "standard-key-1234").json(&["probe"])["metrics"]["mean"],
        1.0
    );
}

#[test]
fn a_cli_with_no_key_or_the_wrong_model_is_refused() {
    let agent = logged_in("");
    fs::remove_file(agent.home().join(LOGIN)).unwrap();
    agent.harness(&["probe"]).exits(2).says("claude has no key and no login");
    agent
        .configure("anthropic/", "gemini/")
        .harness(&["probe"])
        .exits(2)
        .says("cannot use a model of gemini");
}

#[test]
fn add_keeps_the_users_settings_and_changes_nothing_the_second_time() {
    let agent = Agent::scripted("claude", &CLAUDE, Vec::new());
    let own = json!({ "hooks": [{ "type": "prompt", "prompt": "Is it done?" }] });
    let settings = json!({ "permissions": { "deny": ["Bash(rm *)"] }, "hooks": { "Stop": [own] } });
    agent.write(CLAUDE.hooks, format!("\u{FEFF}{settings}")).commit("Settings");
    insta::assert_snapshot!(agent.harness(&["add", "verify"]).exits(0).stdout, @r"
    Added verify:
      .claude/hooks/verify.sh
      .claude/settings.json
      .harness.toml
    It needs sh and the standard Unix tools.
    Measure it with `git harness probe`, and commit it if it helps.
    ");
    let after: Value = serde_json::from_str(&agent.read(CLAUDE.hooks)).unwrap();
    assert_eq!((&after["permissions"], &after["hooks"]["Stop"][0]), (&settings["permissions"], &own));
    assert!(agent.read(".harness.toml").contains(r#"plugins = [".claude/hooks", ".claude/settings.json"]"#));

    agent.harness(&["add", "plan"]).exits(0);
    agent.commit("Add");
    for plugin in ["verify", "plan"] {
        agent.harness(&["add", plugin]).exits(0).says("already");
    }
    agent.harness(&["add", "effort"]).exits(2).says("claude does not let a hook set");
    agent.write(CLAUDE.hooks, "{ oops").harness(&["add", "loop"]).exits(2).says("not a JSON settings file");
    assert_eq!(agent.git(&["status", "--porcelain"]), "M .claude/settings.json");
}

#[test]
fn an_inv_editor_can_take_an_offered_plugin() {
    let agent = Agent::new("builtin", &NEUTRAL, |request| match request.tool_results().len() {
        0 if request.body.contains("check your work against") => shell("builtin", "scripts/total.sh"),
        _ => Response::text("Done."),
    });
    let copy = r#"grep -q plugins/verify/ || exit 0; cp -R "$HARNESS_EVIDENCE"/plugins/verify/. .; echo It never checks."#;
    let editor = format!("[editor]\ncommand = ['sh', '-c', {copy:?}]\n\n[data]");
    agent.configure("/hooks.json", "").configure("[data]", &editor).commit("Edit");
    agent.harness(&["propose"]).exits(0);
    assert_eq!(agent.git(&["branch", "--list", "harness/*"]), "harness/inv1");
    let means = ["HEAD", "inv1"].map(|version| agent.json(&["probe", version])["metrics"]["mean"].clone());
    assert_eq!(means, [0.0, 1.0]);
}

#[test]
fn check_names_what_the_agent_cannot_express() {
    let agent = Agent::scripted("builtin", &CLAUDE, vec![Response::text("Done.")]);
    let hook = json!([{ "hooks": [{ "type": "command", "command": "true" }] }]);
    agent.write(CLAUDE.hooks, json!({ "permissions": {}, "hooks": { "PreCompact": hook } }).to_string());
    agent.write(CLAUDE.subagent, "---\nname: checker\ndescription: Checks.\ntools: Read\n---\nCheck.\n");
    let output =
        agent.harness(&["check"]).says("only claude reads this").says("builtin has no PreCompact hook");
    output.says("runs this subagent without its tools");
}

#[test]
fn a_tasks_own_files_are_not_written_over() {
    let script = vec![shell("builtin", "cat CLAUDE.md .claude"), Response::text("Done.")];
    let agent = Agent::scripted("builtin", &CLAUDE, script);
    agent
        .write("tasks/sum/workspace/CLAUDE.md", "Own text.")
        .write("tasks/sum/workspace/.claude", "Own file.");
    agent.harness(&["probe"]).exits(0).says("task sum has its own .claude/");
    assert!(agent.mock.requests()[1].tool_results()[0].contains("Own text.Own file."));
    assert!(agent.sent().contains("MARK-PROMPT"));
}

#[test]
fn an_outage_that_opencode_still_retries_is_not_its_timeout() {
    let failed = r#"echo 'timestamp=2027-01-02T14:57:46.312Z level=ERROR message="stream error" error.error="AI_APICallError: WHY"' >&2"#;
    let went_on = r#"echo '{"type":"step_start","timestamp":1900000000000}'"#;
    for (why, then, status, said) in [
        ("slow down", "", 3, "unavailable"),
        ("usage limit reached", "", 3, "to reset"),
        ("slow down", went_on, 0, ""),
    ] {
        let agent = played("opencode", &format!("{}\n{then}\nsleep 60", failed.replace("WHY", why)));
        agent.configure("[executor]", "[executor]\ntimeout = 1").harness(&["probe"]).exits(status).says(said);
    }
}
