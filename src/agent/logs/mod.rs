//! What an agent CLI printed, or saved as its session log, read as a trajectory.
//!
//! Their formats change often, so unknown events and broken lines are passed over.

mod claude;
mod codex;
mod opencode;
mod reported;
pub mod saved;

pub use reported::Reported;
use serde_json::Value;

use crate::{
    base::json::{items, text},
    config::AgentName,
    record::{Source, Step, Trajectory},
};

#[derive(Debug, Default)]
pub struct Log {
    pub trajectory: Trajectory,
    /// The error that the run ended in, or was still retrying.
    pub error: Option<Reported>,
}

impl Log {
    /// `--output-format stream-json` or a session file of Claude Code; `exec --json` or a rollout file of
    /// Codex; `run --format json` or `export` of OpenCode.
    pub fn parse(agent: AgentName, text: &str) -> Self {
        match agent {
            AgentName::Claude => claude::parse(text),
            AgentName::Codex => codex::parse(text),
            AgentName::Opencode => opencode::parse(text),
            AgentName::Builtin => {
                Self { trajectory: serde_json::from_str(text).unwrap_or_default(), error: None }
            }
        }
    }

    fn new(agent: &str) -> Self {
        Self { trajectory: Trajectory::new(agent), error: None }
    }

    /// The agent's open step: the last one, unless its calls are answered or someone else has spoken.
    fn step(&mut self) -> &mut Step {
        let steps = &mut self.trajectory.steps;
        let open =
            |step: &Step| step.source == Source::Agent && step.calls.iter().all(|call| call.result.is_none());
        if !steps.last().is_some_and(open) {
            steps.push(Step::default());
        }
        steps.last_mut().expect("there is a step")
    }

    fn say(&mut self, text: &str) {
        // A second message with no call between them is a new turn, such as one that a stop hook asked for.
        if !self.step().message.is_empty() && self.step().calls.is_empty() {
            self.trajectory.steps.push(Step::default());
        }
        self.step().message.push_str(text);
    }

    fn think(&mut self, text: &str) {
        if !text.is_empty() {
            self.step().reasoning.get_or_insert_default().push_str(text);
        }
    }

    fn hear(&mut self, source: Source, text: &str) {
        if !text.trim().is_empty() {
            self.trajectory.steps.push(Step::new(source, text));
        }
    }
}

/// A log of any of the CLIs, or `None` if `text` is no such log.
pub fn read(text: &str) -> Option<Log> {
    let agent = events(text).find_map(|event| match event["type"].as_str()? {
        "thread.started" | "item.completed" | "session_meta" | "response_item" => Some(AgentName::Codex),
        "assistant" | "user" if event["message"].is_object() => Some(AgentName::Claude),
        _ => event["sessionID"].is_string().then_some(AgentName::Opencode),
    });
    let log = Log::parse(agent.unwrap_or(AgentName::Opencode), text);
    (!log.trajectory.steps.is_empty() || log.error.is_some()).then_some(log)
}

fn events(text: &str) -> impl Iterator<Item = Value> {
    text.trim_start_matches('\u{FEFF}').lines().filter_map(|line| serde_json::from_str(line).ok())
}

/// Keeps the first value that a log gives for a field.
fn note(field: &mut Option<String>, value: &Value) {
    if field.is_none() {
        *field = value.as_str().map(Into::into);
    }
}

/// The sum of those counts that are reported.
fn total<'a>(counts: impl IntoIterator<Item = &'a Value>) -> Option<u64> {
    counts.into_iter().filter_map(Value::as_u64).reduce(u64::saturating_add)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn lines(events: Value) -> String {
        items(&events).iter().map(|event| format!("{event}\n")).collect::<String>() + "{\"type\":\"cut o"
    }

    /// Each log tells of one failed command and then the answer, for 15 tokens in and 3 out.
    #[test]
    fn every_form_of_log_gives_the_same_run() {
        let usage = json!({ "input_tokens": 10, "cache_read_input_tokens": 5, "output_tokens": 3 });
        let claude = |id: &str, block: Value, usage: &Value| json!({ "type": "assistant", "message": { "id": id, "content": [block], "usage": usage } });
        let call = json!({ "type": "tool_use", "id": "1", "name": "Bash", "input": { "command": "make" } });
        let result = json!({ "type": "user", "message": { "content": [
            { "type": "tool_result", "tool_use_id": "1", "is_error": true, "content": [{ "text": "no rule" }] }] } });
        let done = json!({ "type": "text", "text": "Done." });
        let mut nested = claude("c", json!({ "type": "text", "text": "From a subagent." }), &Value::Null);
        nested["parent_tool_use_id"] = json!("1");
        let counts = json!({ "input_tokens": 15, "cached_input_tokens": 5, "output_tokens": 3 });
        let item = |payload: Value| json!({ "type": "response_item", "payload": payload });
        let parts = json!([
            { "type": "tool", "tool": "bash", "callID": "1", "state":
                { "status": "completed", "input": { "command": "make" }, "output": "no rule", "metadata": { "exit": 2 } } },
            done,
            { "type": "step-finish", "tokens": { "input": 10, "output": 2, "reasoning": 1, "cache": { "read": 5 } } },
        ]);
        let logs = [
            lines(json!([
                claude("a", json!({ "type": "thinking", "thinking": "Build." }), &usage),
                claude("a", call.clone(), &usage),
                result,
                claude("b", done.clone(), &Value::Null),
            ])),
            lines(json!([claude("a", call, &Value::Null), result, claude("b", done, &Value::Null), nested,
                { "type": "result", "usage": usage }])),
            lines(json!([
                { "type": "item.completed", "item": { "id": "1", "type": "command_execution", "command": "make",
                    "aggregated_output": "no rule", "status": "failed" } },
                { "type": "item.completed", "item": { "type": "agent_message", "text": "Done." } },
                { "type": "turn.completed", "usage": counts },
            ])),
            lines(json!([
                item(json!({ "type": "function_call", "call_id": "1", "name": "exec_command", "arguments": "{\"cmd\":\"make\"}" })),
                item(json!({ "type": "function_call_output", "call_id": "1", "output": "Process exited with code 2\nOutput:\nno rule" })),
                item(json!({ "type": "message", "role": "assistant", "content": [{ "text": "Done." }] })),
                { "type": "event_msg", "payload": { "type": "token_count", "info": { "total_token_usage": counts } } },
            ])),
            lines(
                items(&parts)
                    .iter()
                    .map(|part| json!({ "type": "x", "sessionID": "s", "part": part }))
                    .collect(),
            ),
            format!(
                "{:#}",
                json!({ "info": {}, "messages": [{ "info": { "role": "assistant" }, "parts": parts }] })
            ),
        ];
        for log in logs {
            let trajectory = read(&log).expect(&log).trajectory;
            let calls: Vec<_> = trajectory.calls().collect();
            assert!(calls.len() == 1 && calls[0].failed, "{log}");
            assert!(calls[0].arguments.to_string().contains("make"), "{log}");
            assert!(calls[0].result.as_ref().unwrap().contains("no rule"), "{log}");
            assert_eq!(trajectory.answer(), Some("Done."), "{log}");
            let usage = trajectory.usage;
            assert_eq!(
                (usage.input, usage.cached, usage.output, usage.usd),
                (Some(15), Some(5), Some(3), None)
            );
        }
    }

    #[test]
    fn other_text_is_no_log() {
        for text in ["", "hello", "[1]", r#"{"type":"user"}"#, r#"{"messages":[{"role":"user"}]}"#] {
            assert!(read(text).is_none());
        }
    }
}
