//! A one-task project for an agent, with a marker in each component, and a model that follows a script.

use std::{
    ops::Deref,
    sync::atomic::{AtomicUsize, Ordering::SeqCst},
};

use serde_json::{Value, json};

use super::{Mock, Repo, Request, Response};

/// Where one layout keeps each component. The four always-on files come first.
pub struct Places {
    pub texts: [&'static str; 4],
    pub skills: &'static str,
    pub subagent: &'static str,
    pub hooks: &'static str,
}

pub const NEUTRAL: Places = Places {
    texts: ["harness/prompt.md", "harness/guardrails.md", "harness/memory.md", "harness/tools.md"],
    skills: "harness/skills",
    subagent: "harness/subagents/checker.md",
    hooks: "harness/plugins/hooks.json",
};
pub const CLAUDE: Places = Places {
    texts: ["CLAUDE.md", ".claude/rules/never.md", "notes/memory.md", "notes/tools.md"],
    skills: ".claude/skills",
    subagent: ".claude/agents/checker.md",
    hooks: ".claude/settings.json",
};
pub const CODEX: Places = Places {
    texts: ["AGENTS.md", "notes/never.md", "notes/memory.md", "notes/tools.md"],
    skills: ".agents/skills",
    subagent: ".codex/agents/checker.toml",
    hooks: ".codex/hooks.json",
};
pub const OPENCODE: Places = Places {
    skills: ".opencode/skills",
    subagent: ".opencode/agents/checker.md",
    hooks: ".opencode/hooks.json",
    ..CODEX
};

pub const ALWAYS_ON: [&str; 4] = ["MARK-PROMPT", "MARK-GUARDRAILS", "MARK-MEMORY", "MARK-TOOLS"];

/// It is also its `Repo`.
pub struct Agent {
    pub repo: Repo,
    pub mock: Mock,
    pub name: &'static str,
}

impl Deref for Agent {
    type Target = Repo;

    fn deref(&self) -> &Repo {
        &self.repo
    }
}

impl Agent {
    /// The model gives the replies of `script` in turn, and repeats the last. A subagent is answered at once.
    pub fn scripted(name: &'static str, places: &Places, script: Vec<Response>) -> Self {
        let next = AtomicUsize::new(0);
        Self::new(name, places, move |request| match request.system().contains("MARK-SUBAGENT-BODY") {
            true => Response::text("MARK-SUBAGENT-ANSWER"),
            false => script[next.fetch_add(1, SeqCst).min(script.len() - 1)].clone(),
        })
    }

    pub fn new(
        name: &'static str,
        places: &Places,
        answer: impl Fn(&Request) -> Response + Send + Sync + 'static,
    ) -> Self {
        let agent = Self { repo: Repo::new(), mock: Mock::start(answer), name };
        let Places { texts, skills, subagent, hooks } = places;
        for (path, marker) in texts.iter().zip(ALWAYS_ON) {
            let import = if *path == "CLAUDE.md" { "@notes/memory.md\n" } else { "" };
            agent.write(path, format!("{marker}\n{import}"));
        }
        for (name, marker) in [("totals", "MARK-SKILL"), ("unused", "MARK-UNUSED")] {
            let text = format!("---\nname: {name}\ndescription: {marker}-ABOUT\n---\n{marker}-BODY\n");
            agent.write(format!("{skills}/{name}/SKILL.md"), text);
        }
        let definition = match *subagent {
            toml if toml.ends_with(".toml") => {
                "name = 'checker'\ndescription = 'MARK-SUBAGENT-ABOUT'\ndeveloper_instructions = 'MARK-SUBAGENT-BODY'\n"
            }
            _ => {
                "---\nname: checker\ndescription: MARK-SUBAGENT-ABOUT\nmode: subagent\n---\nMARK-SUBAGENT-BODY\n"
            }
        };
        agent.write(subagent, definition);
        agent.script("scripts/total.sh", "echo 42 > total.txt; echo MARK-SCRIPT");
        agent.script("scripts/unused.sh", "true");
        let veto = "if grep -q forbidden; then echo MARK-HOOK >&2; exit 2; fi";
        let group = json!({ "matcher": "Bash", "hooks": [{ "type": "command", "command": veto }] });
        agent.write(hooks, json!({ "hooks": { "PreToolUse": [group] } }).to_string());
        agent.write("tasks/sum/instruction.md", "MARK-TASK: write the total to total.txt.\n");
        agent.write("tasks/sum/workspace/numbers.txt", "40\n2\n");
        agent.script("tasks/sum/tests/test.sh", "grep -qx 42 total.txt && test ! -e forbidden");
        let [prompt, guardrails, memory, tools] = texts;
        let config = format!(
            "[harness]\nprompt = {prompt:?}\nguardrails = {guardrails:?}\nmemory = {memory:?}\ntools = {tools:?}\n\
             skills = {skills:?}\nsubagents = {subagent:?}\nscripts = 'scripts'\nplugins = {hooks:?}\n\n\
             [data]\ntasks = 'tasks'\nholdout = 0\n\n[executor]\n{}",
            agent.runner()
        );
        agent.write(".harness.toml", config).commit("Start");
        agent
    }

    /// The keys of `[executor]` or `[editor]`.
    pub fn runner(&self) -> String {
        let model = match self.name {
            "claude" => "anthropic/claude-opus-5-6",
            _ => "openai/mock",
        };
        format!("agent = {:?}\nmodel = {model:?}\nbase_url = {:?}\n", self.name, self.mock.url())
    }

    /// Replaces `old` in the config.
    pub fn configure(&self, old: &str, new: &str) -> &Self {
        let config = self.read(".harness.toml");
        assert!(config.contains(old), "no {old} in {config}");
        self.write(".harness.toml", config.replace(old, new));
        self
    }

    /// Every request so far, as one text.
    pub fn sent(&self) -> String {
        self.mock.requests().into_iter().map(|request| request.body).collect()
    }

    /// The one attempt in the cache, and its trajectory.
    pub fn attempt(&self) -> (Value, Value) {
        let cache = rusqlite::Connection::open(self.dir.join(".git/harness/cache.sqlite")).unwrap();
        let mut query = cache.prepare("SELECT CAST(value AS TEXT) FROM entries").unwrap();
        let values = query.query_map([], |row| row.get::<_, String>(0)).unwrap().flatten();
        let attempt: Value = values
            .flat_map(|it| serde_json::from_str::<Value>(&it))
            .find(|it| it["work"].is_object())
            .unwrap();
        let trajectory =
            self.read(format!("{}/trajectory.json", attempt["work"]["folder"].as_str().unwrap()));
        (attempt, serde_json::from_str(&trajectory).unwrap())
    }

    /// Probes a run that follows [`tour`], and checks that each component had its effect, once.
    #[track_caller]
    pub fn assert_toured(&self, places: &Places) {
        let probe = self.json(&["probe"]);
        let (requests, sent) = (self.mock.requests(), self.sent());
        let (attempt, trajectory) = self.attempt();
        let steps = &trajectory["steps"];
        for marker in ALWAYS_ON.into_iter().chain(["MARK-TASK", "MARK-SKILL-ABOUT", "MARK-SUBAGENT-ABOUT"]) {
            assert_eq!(requests[0].body.matches(marker).count(), 1, "{marker} in {}", requests[0].body);
        }
        assert!(!requests[0].body.contains("-BODY") && !sent.contains("MARK-UNUSED-BODY"));
        assert!(!sent.contains("MARK-PERSONAL"), "{sent}");
        for marker in ["MARK-SKILL-BODY", "MARK-SUBAGENT-BODY", "MARK-SCRIPT", "MARK-HOOK"] {
            assert!(sent.contains(marker), "no {marker} after {steps:#}");
        }
        assert_eq!(probe["metrics"]["mean"], 1.0, "{probe:#}\n{steps:#}");
        let mut used = [
            &format!("{}/totals/SKILL.md", places.skills),
            places.subagent,
            "scripts/total.sh",
            places.hooks,
        ];
        used.sort();
        let work = &attempt["work"];
        assert_eq!((&work["used"], &work["files"]), (&json!(used), &json!(["total.txt"])), "{steps:#}");
        assert_eq!((&attempt["reply"], &work["tool_errors"]), (&json!("It is 42."), &json!(1)), "{steps:#}");
        assert!(attempt["usage"]["output"].as_u64().unwrap() >= 40, "{attempt:#}");
    }

    /// Adds every plugin that the agent takes, with limits that a short run reaches.
    pub fn add_plugins(&self) {
        let effort = matches!(self.name, "builtin" | "opencode").then_some("effort");
        for plugin in ["verify", "context", "loop", "clock", "plan"].into_iter().chain(effort) {
            self.harness(&["add", plugin]).exits(0);
        }
        let hooks = self.git(&["grep", "--untracked", "-lF", "loop.sh\\\""]);
        let text = self
            .read(&hooks)
            .replace("loop.sh\\\"", "loop.sh\\\" 2")
            .replace("clock.sh\\\"", "clock.sh\\\" 0");
        self.write(&hooks, text).commit("Add the plugins");
    }

    /// Checks, after a run that follows [`two_edits`], that each plugin changed the request after it fired.
    #[track_caller]
    pub fn assert_plugins_fired(&self) {
        let requests = self.mock.requests();
        let first_with = |text: &str| requests.iter().position(|request| request.body.contains(text));
        let marks = [
            "Plan, build, verify, fix",
            "Tools on PATH",
            "Time check",
            "a.txt 2 times",
            "check your work against",
        ];
        assert_eq!(marks.map(first_with), [0, 0, 1, 2, 3].map(Some), "{}", requests.last().unwrap().body);
        assert_eq!(requests.len(), 4, "verify sends the agent back only once");
        if matches!(self.name, "builtin" | "opencode") {
            let efforts: Value =
                requests.iter().map(|request| request.json["reasoning_effort"].clone()).collect();
            assert_eq!(efforts, json!(["high", "medium", "medium", "high"]));
        }
    }
}

pub fn shell(agent: &str, command: &str) -> Response {
    match agent {
        "claude" => Response::tool_call("Bash", json!({ "command": command })),
        "codex" => Response::tool_call("exec_command", json!({ "cmd": command })),
        "opencode" => Response::tool_call("bash", json!({ "command": command })),
        _ => Response::tool_call("shell", json!({ "command": command })),
    }
}

/// Writes a file with the agent's own file tool. Claude Code and OpenCode complete a relative path.
pub fn write_file(agent: &str, path: &str, text: &str) -> Response {
    match agent {
        "claude" => Response::tool_call("Write", json!({ "file_path": path, "content": text })),
        "opencode" => Response::tool_call("write", json!({ "filePath": path, "content": text })),
        "codex" => {
            let lines: String = text.lines().map(|line| format!("+{line}\n")).collect();
            let patch = format!("*** Begin Patch\n*** Add File: {path}\n{lines}*** End Patch");
            codex_item(
                json!({ "type": "custom_tool_call", "call_id": text, "name": "apply_patch", "input": patch }),
            )
        }
        _ => Response::tool_call("create", json!({ "path": path, "new": text })),
    }
}

/// A kind of call that only Codex takes.
fn codex_item(item: Value) -> Response {
    let events = [
        json!({ "type": "response.output_item.done", "item": item }),
        json!({ "type": "response.completed", "response": { "id": "mock" } }),
    ];
    let body: String = events.iter().map(|event| format!("data: {event}\n\n")).collect();
    Response::raw(format!(
        "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\n\r\n{body}"
    ))
}

/// Loads the skill, starts the subagent, tries what the hook forbids, runs the script and answers.
pub fn tour(agent: &str) -> Vec<Response> {
    let task = json!({ "subagent_type": "checker", "description": "Check", "prompt": "Check it." });
    let (skill, subagent) = match agent {
        "claude" => {
            let mut task = task;
            task["run_in_background"] = json!(false);
            (Response::tool_call("Skill", json!({ "skill": "totals" })), Response::tool_call("Agent", task))
        }
        "codex" => {
            let arguments = json!({ "agent_type": "checker", "message": "Check it." }).to_string();
            let spawn = json!({ "type": "function_call", "call_id": "spawn", "namespace": "multi_agent_v1", "name": "spawn_agent", "arguments": arguments });
            (
                shell(agent, "cat ~/.agents/skills/totals/SKILL.md || cat .agents/skills/totals/SKILL.md"),
                codex_item(spawn),
            )
        }
        "opencode" => {
            (Response::tool_call("skill", json!({ "name": "totals" })), Response::tool_call("task", task))
        }
        _ => (Response::tool_call("skill", json!({ "name": "totals" })), Response::tool_call("agent", task)),
    };
    // Codex does not wait for its subagent.
    let pause = if agent == "codex" { "sleep 3; " } else { "" };
    let script = shell(agent, &format!("{pause}scripts/total.sh"));
    vec![skill, subagent, shell(agent, "touch forbidden"), script, Response::text("It is 42.")]
}

pub fn two_edits(agent: &str) -> Vec<Response> {
    let second = match agent {
        "builtin" => Response::tool_call("replace", json!({ "path": "a.txt", "old": "one", "new": "two" })),
        _ => write_file(agent, "a.txt", "two"),
    };
    vec![write_file(agent, "a.txt", "one"), second, Response::text("Done.")]
}
