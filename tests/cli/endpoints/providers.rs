//! Where the providers differ from their protocols' plainest form. Each mock behaves as its provider documents.

use std::{collections::HashSet, sync::Mutex};

use serde_json::{Value, json};

use super::{KEY, PROBE, ROWS, assert_whole, long_prompt, project, use_provider};
use crate::support::{Agent, Labelling, Mock, NEUTRAL, Request, Response};

/// The labelling model's reply as it is when it is not streamed, with `input` tokens in and 10 out.
pub fn whole_reply(request: &Request, input: usize) -> Value {
    let (prompt, report) = (request.system(), request.user());
    let is_urgent =
        prompt.lines().filter_map(|line| line.strip_prefix("Urgent: ")).any(|word| report.contains(word));
    let text = json!({ "label": if is_urgent { "urgent" } else { "routine" }, "reason": "By the rules." })
        .to_string();
    let (usage, model) = (json!({ "input_tokens": input, "output_tokens": 10 }), &request.json["model"]);
    if request.path.ends_with("completions") {
        let usage = json!({ "prompt_tokens": input, "completion_tokens": 10 });
        json!({ "model": model, "choices": [{ "message": { "content": text }, "finish_reason": "stop" }], "usage": usage })
    } else if request.path.ends_with("responses") {
        let message = json!({ "type": "message", "content": [{ "type": "output_text", "text": text }] });
        json!({ "model": model, "status": "completed", "output": [message], "usage": usage })
    } else if request.path.contains("messages") {
        json!({ "model": model, "content": [{ "type": "text", "text": text }], "stop_reason": "end_turn", "usage": usage })
    } else {
        let candidate = json!({ "content": { "parts": [{ "text": text }] }, "finishReason": "STOP" });
        json!({ "candidates": [candidate], "usageMetadata": { "promptTokenCount": input, "candidatesTokenCount": 10 } })
    }
}

fn ok(reply: Value) -> Response {
    Response::status(200, &reply.to_string())
}

fn refusal(status: u16, message: &str) -> Response {
    Response::status(
        status,
        &json!({ "error": { "message": message, "type": "invalid_request_error" } }).to_string(),
    )
}

fn use_model(project: &Labelling, model: &str) {
    project.set("executor", "model", &format!("'{model}'")).set(
        "executor",
        "base_url",
        &format!("'{}'", project.mock.url()),
    );
}

fn last(project: &Labelling) -> Request {
    project.mock.requests().pop().unwrap()
}

#[track_caller]
fn assert_costs(probe: &Value, each: f64) {
    let usd = probe["tokens"]["usd"].as_f64().unwrap();
    assert!((usd / ROWS as f64 - each).abs() < 1e-9, "{usd} in {probe}");
}

/// One undivided editor, which is this model.
fn edited_by(model: &str, editor: &Mock) -> Labelling {
    let project = project(Labelling::answer);
    project.set("round", "divided", "false").set("editor", "command", "").set(
        "editor",
        "model",
        &format!("'{model}'"),
    );
    project.set("editor", "base_url", &format!("'{}'", editor.url()));
    project
}

fn edit(request: &Request) -> Response {
    match request.tool_results().len() {
        0 => Response::tool_call(
            "replace",
            json!({ "path": "prompt.md", "old": "Urgent: fire", "new": "Urgent: smoke\nUrgent: fire" }),
        ),
        _ => Response::text("Name smoke as a hazard"),
    }
}

#[test]
fn tools_that_chat_completions_refuse_go_to_responses() {
    let words = "Function tools with reasoning_effort are not supported for gpt-6-sol in /v1/chat/completions. \
                 To use function tools, use /v1/responses or set reasoning_effort to 'none'.";
    let routes = [
        ("openai/gpt-6-sol", "", "/v1/responses", "gpt-6-sol"),
        ("azure/any", "/openai/deployments/prod?api-version=1", "/openai/v1/responses", "prod"),
    ];
    for (model, base, path, name) in routes {
        let editor = Mock::start(move |request| match request.path.contains("completions") {
            true => refusal(400, words),
            false => edit(request),
        });
        let project = edited_by(model, &editor);
        project.set("editor", "base_url", &format!("'{}{base}'", editor.url()));
        project.set("editor", "effort", "'low'").set("editor", "params", "{ max_completion_tokens = 900 }");
        project.harness(&["propose"]).exits(0).says("takes tools only on the Responses API");
        let requests = editor.requests();
        let last = requests.last().unwrap();
        assert_eq!((requests.len(), &*last.path, last.tool_results().len()), (3, path, 1));
        let sent = [&last.json["model"], &last.json["reasoning"]["effort"], &last.json["max_output_tokens"]];
        assert_eq!(sent, [&json!(name), &json!("low"), &json!(900)]);
        assert!(last.json["reasoning_effort"].is_null());
    }
}

#[test]
fn a_shared_prompt_is_read_from_the_cache_where_only_breakpoints_are_written() {
    // A deployment's name says nothing of its model.
    for model in ["openai/gpt-6-luna", "openai-responses/gpt-6-luna", "azure/prod"] {
        let written = Mutex::new(HashSet::new());
        let project = project(move |request| {
            let (prefix, case) = (request.system().len() / 4, request.user().len() / 4);
            let turn = &request.json.get("messages").unwrap_or(&request.json["input"])[0];
            let is_marked = turn["content"][0]["prompt_cache_breakpoint"]["mode"] == "explicit";
            let is_read = is_marked && !written.lock().unwrap().insert(request.system());
            let cached = if is_read { prefix } else { 0 };
            let end = if request.json["prompt_cache_options"]["mode"] == "explicit" {
                prefix
            } else {
                prefix + case
            };
            let mut reply = whole_reply(request, prefix + case);
            let details = if request.path.ends_with("responses") {
                "input_tokens_details"
            } else {
                "prompt_tokens_details"
            };
            reply["usage"][details] = json!({ "cached_tokens": cached, "cache_write_tokens": end - cached });
            reply["model"] = "gpt-6-luna-2026-11-02".into();
            ok(reply)
        });
        use_model(&project, model);
        let probe =
            project.write("prompt.md", long_prompt()).write("labels.csv", Labelling::csv(150)).json(PROBE);
        let [input, cached, written] =
            ["input", "cached", "written"].map(|it| probe["tokens"][it].as_f64().unwrap());
        assert!(cached / input >= 0.98 && written > 0.0 && written / input < 0.015, "{model}: {probe}");
        let listed =
            ((input - cached - written) * 0.1 + cached * 0.01 + written * 0.125 + 1500.0 * 0.5) / 1e6;
        assert!((probe["tokens"]["usd"].as_f64().unwrap() - listed).abs() < 1e-9, "{model}: {probe}");
    }
}

#[test]
fn breakpoints_are_kept_from_older_models_and_from_gateways_that_refuse_them() {
    let project = project(|request| match request.body.contains("prompt_cache_") {
        true => refusal(400, "Unknown parameter: 'prompt_cache_options'."),
        false => Labelling::answer(request),
    });
    use_model(&project, "openai/gpt-5.5");
    assert_whole(&project.json(PROBE));
    assert_eq!(project.mock.requests().len(), ROWS);
    use_model(&project, "openai/gpt-6-luna");
    project.harness(PROBE).exits(0).says("refuses cache breakpoints");
    assert_whole(&project.json(PROBE));
}

#[test]
fn the_sdks_variables_name_a_gateway_and_its_key() {
    let routes = [
        (
            "openai",
            "OPENAI_BASE_URL",
            "/gate/v1",
            "OPENAI_API_KEY",
            "/gate/v1/chat/completions",
            "authorization",
        ),
        ("anthropic", "ANTHROPIC_BASE_URL", "/gate", "ANTHROPIC_API_KEY", "/gate/v1/messages", "x-api-key"),
        ("anthropic", "ANTHROPIC_BASE_URL", "/b", "ANTHROPIC_AUTH_TOKEN", "/b/v1/messages", "authorization"),
        (
            "azure",
            "AZURE_OPENAI_ENDPOINT",
            "",
            "AZURE_OPENAI_API_KEY",
            "/openai/v1/chat/completions",
            "api-key",
        ),
    ];
    for (provider, variable, base, key, path, header) in routes {
        let (project, other) = (project(Labelling::answer), Mock::start(Labelling::answer));
        project.set("executor", "model", &format!("'{provider}/mock'")).set("executor", "base_url", "");
        // Should the variable be ignored, the call ends at this proxy and not at the public host.
        let keyed = project
            .with_env("HTTPS_PROXY", &other.url())
            .with_env(variable, &(project.mock.url() + base))
            .with_env(key, KEY)
            .with_env(&format!("{}_CUSTOM_HEADERS", provider.to_uppercase()), "X-Team: search");
        assert_whole(&keyed.json(PROBE));
        let request = last(&project);
        assert_eq!((&*request.path, request.header(header).map(|it| it.ends_with(KEY))), (path, Some(true)));
        assert_eq!(request.header("x-team"), (provider != "azure").then_some("search"));

        project.set("executor", "base_url", &format!("'{}'", other.url()));
        keyed.json(PROBE);
        let sent = format!("{:?}", other.requests());
        assert!(other.requests().len() == ROWS && !sent.contains(KEY) && !sent.contains("x-team"));
    }
}

#[test]
fn vertex_and_bedrock_are_reached_on_their_own_paths() {
    let project = project(|request| match request.path.ends_with(":streamRawPredict") {
        true => ok(whole_reply(&Request { path: "messages".into(), ..request.clone() }, 100)),
        false => Labelling::answer(request),
    });
    project.set("executor", "api_key_command", &format!("['echo', '{KEY}']"));
    project.set("executor", "project", "'p'").set("executor", "region", "'eu'");
    let routes = [
        (
            "vertex/claude-m@1",
            "/v1/projects/p/locations/eu/publishers/anthropic/models/claude-m@1:streamRawPredict",
            "authorization",
        ),
        (
            "vertex/gemini-m",
            "/v1beta1/projects/p/locations/eu/publishers/google/models/gemini-m:streamGenerateContent?alt=sse",
            "authorization",
        ),
        ("bedrock/us.anthropic.m", "/anthropic/v1/messages", "x-api-key"),
        ("bedrock/openai.m", "/openai/v1/chat/completions", "authorization"),
    ];
    for (model, path, header) in routes {
        use_model(&project, model);
        assert_whole(&project.json(PROBE));
        let request = last(&project);
        assert_eq!((&*request.path, request.header(header).map(|it| it.ends_with(KEY))), (path, Some(true)));
        assert_eq!(request.json["model"].is_null(), model.starts_with("vertex"));
        assert_eq!(request.json["anthropic_version"] == "vertex-2023-10-16", model.contains("claude"));
    }
    use_model(&project, "vertex/gemini-m");
    project.set("executor", "project", "").harness(PROBE).exits(2).says("needs a project");
}

#[test]
fn a_key_command_runs_once_and_again_when_its_token_expires() {
    let project = project(|request| {
        let valid = if request.number < 10 { "Bearer token-number-1" } else { "Bearer token-number-2" };
        match request.header("authorization") == Some(valid) {
            true => Labelling::answer(request),
            false => refusal(401, "The access token has expired"),
        }
    });
    let runs = project.outside("runs");
    project.script("key.sh", &format!("echo >> {runs:?}; echo token-number-$(($(wc -l < {runs:?})))"));
    assert_whole(&project.set("executor", "api_key_command", "['./key.sh']").json(PROBE));
    assert_eq!(project.read(&runs).len(), 2);
    project.run("grep", &["-r", "token-number-", ".git"]).exits(1);

    // No token is good any more, and then the command fails too.
    project
        .set("executor", "params", "{ seed = 1 }")
        .harness(PROBE)
        .exits(3)
        .says("check the login of `./key.sh`");
    project.script("key.sh", "echo Please log in >&2; exit 1");
    project.harness(PROBE).exits(3).says("Please log in");
    project.script("key.sh", &format!("rm {runs:?}"));
    project.harness(&["report"]);
    assert!(runs.exists(), "a command that only looks ran the key command");
}

#[test]
fn effort_goes_in_each_protocols_terms() {
    let project = project(Labelling::answer);
    let cases = [
        ("openai/m", "low", "/reasoning_effort", json!("low")),
        ("openai-responses/m", "xhigh", "/reasoning/effort", json!("xhigh")),
        ("anthropic/m", "minimal", "/output_config/effort", json!("low")),
        ("anthropic/m", "none", "/thinking/type", json!("disabled")),
        ("gemini/gemini-3.8-flash", "high", "/generationConfig/thinkingConfig/thinkingLevel", json!("HIGH")),
        ("gemini/gemini-2.5-flash", "low", "/generationConfig/thinkingConfig/thinkingBudget", json!(1024)),
    ];
    for (model, effort, place, value) in cases {
        use_model(&project, model);
        project.set("executor", "effort", &format!("'{effort}'")).json(PROBE);
        assert_eq!(last(&project).json.pointer(place), Some(&value), "{model}");
    }
}

#[test]
fn prices_come_from_the_table_unless_the_user_gives_one() {
    let project = project(|request| Labelling::answer(request).input_tokens(1000));
    use_model(&project, "anthropic/claude-haiku-4-5");
    assert_costs(&project.set("budget", "usd", "1").json(PROBE), 0.00105);
    assert_costs(&project.set("executor", "price", "{ input = 2, output = 0 }").json(PROBE), 0.002);
    project.set("executor", "price", "").set("budget", "usd", "");
    // The table has a price for the second, but not that of the user's own server.
    for unknown in ["openai/mock", "openai/gpt-oss-20b", "ollama/gpt-6-luna"] {
        use_model(&project, unknown);
        assert!(project.json(PROBE)["tokens"]["usd"].is_null(), "{unknown}");
    }
}

#[test]
fn flex_waits_for_capacity_and_costs_half() {
    let project = project(|request| match (request.number, request.json["service_tier"] == "flex") {
        (0..3, _) => refusal(429, "Resource Unavailable").header("retry-after", "0"),
        (_, true) => Labelling::answer(request).input_tokens(1000),
        _ => refusal(400, "not flex"),
    });
    use_model(&project, "openai/gpt-6-luna");
    assert_costs(&project.set("executor", "tier", "'flex'").json(PROBE), 0.000105 / 2.0);
    assert_whole(&project.set("executor", "tier", "").json(PROBE));
    assert_eq!(project.mock.requests().len(), ROWS + 3);
}

#[test]
fn openrouters_passing_402_is_retried_and_its_final_ones_are_not() {
    let throttle = |reason: &str| {
        Response::status(
            402,
            &json!({ "error": { "code": 402, "metadata": { "reason": reason } } }).to_string(),
        )
    };
    let refusals = [
        (throttle("in_flight_budget_exhausted").header("retry-after", "0"), 0),
        (throttle("in_flight_budget_exhausted"), 3),
        (throttle("weight_exceeds_budget").header("retry-after", "0"), 3),
    ];
    for (refusal, status) in refusals {
        let project = project(
            move |request| if request.number == 7 { refusal.clone() } else { Labelling::answer(request) },
        );
        use_provider(&project, "openrouter");
        project.harness(PROBE).exits(status);
    }
}

#[test]
fn claude_through_openrouter_keeps_its_cache_in_a_tool_loop() {
    let editor = Mock::start(edit);
    edited_by("openrouter/anthropic/claude-sonnet-5-5", &editor).harness(&["propose"]).exits(0);
    let [first, second] = &editor.requests()[..] else { panic!("two turns") };
    assert_eq!(second.json["cache_control"]["type"], "ephemeral");
    assert!(first.json["session_id"].is_string() && first.json["session_id"] == second.json["session_id"]);
}

#[test]
fn reasoning_goes_back_under_the_name_that_it_came_with() {
    let editor = Mock::start(|request| match request.number {
        0 => {
            let call = json!({ "id": "c", "function": { "name": "list", "arguments": "{}" } });
            let message = json!({ "content": "", "reasoning": "Look first.", "tool_calls": [call] });
            ok(json!({ "choices": [{ "message": message, "finish_reason": "tool_calls" }] }))
        }
        _ => Response::text("No change"),
    });
    edited_by("vllm/m", &editor).harness(&["propose"]).exits(0);
    let turn = editor.requests()[1].json["messages"][2].clone();
    assert_eq!((&turn["reasoning"], &turn["reasoning_content"]), (&json!("Look first."), &Value::Null));
}

#[test]
fn a_tool_loop_whose_task_ollama_sheds_stops() {
    for answers_500 in [false, true] {
        // The window holds the task and one long turn. The next turn makes the task go, while the count still rises.
        let window = Mutex::new(usize::MAX);
        let editor = Mock::answering(&["GET", "POST"], move |request| {
            let mut window = window.lock().unwrap();
            if request.path == "/api/ps" {
                return ok(json!({ "models": [{ "name": "m:latest", "context_length": *window }] }));
            }
            let (task, turns) = (request.user().len() / 3, request.tool_results().len());
            if turns == 0 {
                *window = task * 5;
            }
            let call = Response::tool_call("list", json!({ "path": "", "note": "1".repeat(*window / 2) }));
            match (turns, answers_500) {
                (0 | 1, _) => call.input_tokens(task + turns * *window / 2),
                (_, false) => Response::text("What was my task?").input_tokens(*window - 100),
                (_, true) => refusal(500, "no user query found in messages"),
            }
        });
        edited_by("ollama/m", &editor).harness(&["propose"]).exits(3).says("OLLAMA_CONTEXT_LENGTH");
    }
}

#[test]
fn reasoning_tokens_are_counted_once() {
    // xAI leaves them out of `completion_tokens`; OpenAI has them in it.
    for (total, output) in [(117, 17), (110, 10)] {
        let project = project(move |request| {
            let mut reply = whole_reply(request, 100);
            reply["usage"]["completion_tokens_details"] = json!({ "reasoning_tokens": 7 });
            reply["usage"]["total_tokens"] = json!(total);
            ok(reply)
        });
        assert_eq!(project.json(PROBE)["tokens"]["output"], output * ROWS);
    }
}

#[test]
fn a_reply_that_claude_voids_is_discarded_and_asked_again() {
    let project = project(|request| match request.number {
        7 => ok(
            json!({ "content": [{ "type": "text", "text": "{\"lab" }], "stop_reason": "schema_enforcement_failed" }),
        ),
        _ => Labelling::answer(request),
    });
    use_provider(&project, "anthropic");
    assert_whole(&project.json(PROBE));
    assert_eq!(project.mock.requests().len(), ROWS + 1);
}

#[test]
fn a_restricted_gemini_account_stops_the_run() {
    let project = project(|_| ok(json!({ "candidates": [{ "finishReason": "PUP_LIMITED_DISABLED" }] })));
    use_provider(&project, "gemini");
    project.harness(PROBE).exits(3).says("the account is restricted");
}

#[test]
fn a_firewalls_403_on_one_row_does_not_stop_the_others() {
    let blocked = || Response::status(403, "<html>Request blocked</html>");
    let one = project(
        move |request| if request.user().contains("1000") { blocked() } else { Labelling::answer(request) },
    );
    for _ in 0..2 {
        assert_eq!(one.json(PROBE)["unavailable"], 1);
    }
    project(move |_| blocked()).harness(PROBE).exits(3).says("the key was refused");
}

#[test]
#[ignore = "needs the agent CLIs"]
fn agent_clis_follow_the_sdks_variables_and_take_an_effort() {
    let routes = [
        ("claude", "anthropic/claude-opus-5-5", "ANTHROPIC", "AUTH_TOKEN", "/output_config/effort"),
        ("codex", "openai/gpt-5.5", "OPENAI", "API_KEY", "/reasoning/effort"),
        ("opencode", "openai/gpt-5.5", "OPENAI", "API_KEY", "/reasoning_effort"),
    ];
    crate::real_agents::isolated(|| {
        for (name, model, maker, key, effort) in routes {
            let agent = Agent::scripted(name, &NEUTRAL, vec![Response::text("Done.")]);
            agent.configure(
                &agent.runner(),
                &format!("agent = '{name}'\nmodel = '{model}'\neffort = 'low'\n"),
            );
            let variables =
                [("BASE_URL", &*agent.mock.url()), (key, KEY), ("CUSTOM_HEADERS", "X-Team: search")]
                    .map(|(name, value)| (format!("{maker}_{name}"), value.to_owned()));
            let mut repo = agent.repo.clone();
            repo.env.extend(variables);
            assert!(repo.json(&["probe"])["tokens"]["usd"].is_number(), "{name}");
            let request = agent.mock.requests().pop().unwrap();
            assert_eq!(request.header("authorization"), Some(&*format!("Bearer {KEY}")), "{name}");
            assert_eq!(
                (request.header("x-team"), request.json.pointer(effort)),
                (Some("search"), Some(&json!("low"))),
                "{name}"
            );
        }
    });
}

#[test]
fn an_editor_without_tools_says_so() {
    let editor = Mock::start(|request| match request.tools().is_empty() {
        true => Response::text("No change"),
        false => refusal(400, "tiny does not support tools"),
    });
    edited_by("openai/tiny", &editor).harness(&["propose"]).says("takes no tools");
}
