//! What an agent did, step by step. It is stored as ATIF, and any ATIF version is read.

use std::fmt::Write;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Failure, Usage};
use crate::base::text;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "Atif")]
pub struct Trajectory {
    pub agent: String,
    pub version: Option<String>,
    pub model: Option<String>,
    pub session: Option<String>,
    pub steps: Vec<Step>,
    pub usage: Usage,
    /// Set when the run did not end by the agent's own choice.
    pub failure: Option<Failure>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    System,
    User,
    #[default]
    #[serde(alias = "assistant")]
    Agent,
}

/// One message. A step's number is its position, from 1.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Step {
    pub source: Source,
    pub message: String,
    pub reasoning: Option<String>,
    pub calls: Vec<Call>,
}

/// A tool call with its result.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Call {
    pub id: String,
    pub name: String,
    /// An object, unless the model wrote something else.
    pub arguments: Value,
    /// `None` when the run ended first.
    pub result: Option<String>,
    pub failed: bool,
}

impl Step {
    pub fn new(source: Source, message: impl Into<String>) -> Self {
        Self { source, message: message.into(), ..Self::default() }
    }
}

impl Call {
    pub fn new(id: impl Into<String>, name: impl Into<String>, arguments: Value) -> Self {
        Self { id: id.into(), name: name.into(), arguments, ..Self::default() }
    }
}

impl Trajectory {
    pub fn new(agent: impl Into<String>) -> Self {
        Self { agent: agent.into(), ..Self::default() }
    }

    pub fn calls(&self) -> impl Iterator<Item = &Call> {
        self.steps.iter().flat_map(|step| &step.calls)
    }

    /// Gives the latest call with this id its result.
    pub fn answer_call(&mut self, id: &str, result: impl Into<String>, failed: bool) {
        let mut calls = self.steps.iter_mut().rev().flat_map(|step| &mut step.calls);
        if let Some(call) = calls.find(|call| call.id == id) {
            (call.result, call.failed) = (Some(result.into()), failed);
        }
    }

    /// The last thing that the agent said, unless it went on to call a tool.
    pub fn answer(&self) -> Option<&str> {
        let said = |step: &&Step| !step.calls.is_empty() || !step.message.trim().is_empty();
        let last = self.steps.iter().filter(|step| step.source == Source::Agent).rfind(said)?;
        last.calls.is_empty().then_some(&last.message)
    }

    /// Numbered steps in about `max_chars`. Long texts are cut first, then the middle of the run.
    pub fn render(&self, max_chars: usize) -> String {
        let texts: usize = self.steps.iter().map(|step| 1 + 2 * step.calls.len()).sum();
        let whole = self.render_each(max_chars);
        let rendered = match whole.chars().count() <= max_chars {
            true => whole,
            false => self.render_each((max_chars / texts.max(1)).max(160)),
        };
        text::clip(&rendered, max_chars).into_owned()
    }

    fn render_each(&self, limit: usize) -> String {
        let mut out = String::new();
        // Indented, so that no text can pass for a step of its own.
        let clip = |text: &str| text::clip(text.trim(), limit).replace('\n', "\n    ");
        for (step, number) in self.steps.iter().zip(1..) {
            let source = ["system", "user", "agent"][step.source as usize];
            let _ = writeln!(out, "[{number}] {source}: {}", clip(&step.message));
            if let Some(reasoning) = &step.reasoning {
                let _ = writeln!(out, "  reasoning: {}", clip(reasoning));
            }
            for call in &step.calls {
                let _ = writeln!(out, "  call {} {}", clip(&call.name), clip(&call.arguments.to_string()));
                let outcome = if call.failed { "error" } else { "result" };
                let _ = writeln!(out, "  {outcome}: {}", clip(call.result.as_deref().unwrap_or("(none)")));
            }
        }
        if let Some(failure) = self.failure {
            let _ = writeln!(out, "The run ended early: {}.", failure.describe());
        }
        out
    }
}

/// The text of a string, or of a list of content parts.
pub fn content_text(content: &Value) -> String {
    match content {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(parts) => {
            let texts = parts.iter().filter_map(|part| part.as_str().or(part["text"].as_str()));
            texts.collect::<Vec<_>>().join("\n")
        }
        other => other.to_string(),
    }
}

impl Serialize for Trajectory {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let steps: Vec<Value> = self.steps.iter().zip(1..).map(|(step, number)| step.atif(number)).collect();
        let version = self.version.as_deref().unwrap_or("unknown");
        json!({
            "schema_version": "ATIF-v1.8",
            "session_id": self.session,
            "agent": { "name": self.agent, "version": version, "model_name": self.model },
            "steps": steps,
            "final_metrics": {
                "total_prompt_tokens": self.usage.input,
                "total_cached_tokens": self.usage.cached,
                "total_completion_tokens": self.usage.output,
                "total_cost_usd": self.usage.usd,
                "total_steps": self.steps.len(),
            },
            "extra": { "failure": self.failure },
        })
        .serialize(serializer)
    }
}

/// ATIF wants an object, so other arguments are stored under this key.
const RAW_ARGUMENTS: &str = "raw_arguments";

impl Step {
    fn atif(&self, number: usize) -> Value {
        let mut step = json!({ "step_id": number, "source": self.source, "message": self.message });
        if let Some(reasoning) = &self.reasoning {
            step["reasoning_content"] = json!(reasoning);
        }
        if !self.calls.is_empty() {
            let call = |call: &Call| {
                let arguments = match &call.arguments {
                    object @ Value::Object(_) => object.clone(),
                    other => json!({ RAW_ARGUMENTS: other }),
                };
                json!({ "tool_call_id": call.id, "function_name": call.name, "arguments": arguments })
            };
            let result = |call: &Call| json!({ "source_call_id": call.id, "content": call.result, "extra": { "is_error": call.failed } });
            let results: Value = self.calls.iter().filter(|call| call.result.is_some()).map(result).collect();
            step["tool_calls"] = self.calls.iter().map(call).collect();
            step["observation"] = json!({ "results": results });
        }
        step
    }

    /// Other writers leave keys out, give results no call id, and mark errors in their own ways.
    fn from_atif(step: &Value) -> Self {
        let list = |value: &'_ Value| value.as_array().cloned().unwrap_or_default();
        let is_error = |extra: &Value| extra["is_error"] == true || extra["tool_result_is_error"] == true;
        let mut message = content_text(&step["message"]);
        let mut calls: Vec<Call> = Vec::new();
        for call in list(&step["tool_calls"]) {
            let arguments = call["arguments"].get(RAW_ARGUMENTS).unwrap_or(&call["arguments"]).clone();
            calls.push(Call::new(
                content_text(&call["tool_call_id"]),
                content_text(&call["function_name"]),
                arguments,
            ));
        }
        for result in list(&step["observation"]["results"]) {
            let (id, content) = (result["source_call_id"].as_str(), content_text(&result["content"]));
            match calls.iter_mut().find(|call| call.result.is_none() && id.is_none_or(|id| id == call.id)) {
                Some(call) => {
                    call.result = Some(content);
                    call.failed = is_error(&result["extra"]) || is_error(&step["extra"]);
                }
                None => message = format!("{message}\n{content}"),
            }
        }
        let source = Source::deserialize(&step["source"]).unwrap_or(Source::System);
        Self { source, message, reasoning: step["reasoning_content"].as_str().map(Into::into), calls }
    }
}

/// Only `steps` is required.
#[derive(Deserialize)]
struct Atif {
    steps: Vec<Value>,
    #[serde(default)]
    agent: Value,
    #[serde(default)]
    session_id: Value,
    #[serde(default)]
    final_metrics: Value,
    #[serde(default)]
    extra: Value,
}

impl From<Atif> for Trajectory {
    fn from(atif: Atif) -> Self {
        let read = |metrics: &Value, prefix: &str| {
            let figure = |name: &str| &metrics[format!("{prefix}{name}")];
            Usage {
                input: figure("prompt_tokens").as_u64(),
                cached: figure("cached_tokens").as_u64(),
                written: None,
                output: figure("completion_tokens").as_u64(),
                usd: figure("cost_usd").as_f64(),
            }
        };
        let mut usage = read(&atif.final_metrics, "total_");
        if usage == Usage::default() {
            atif.steps.iter().for_each(|step| usage += read(&step["metrics"], ""));
        }
        let string = |value: &Value| value.as_str().map(String::from);
        Self {
            agent: content_text(&atif.agent["name"]),
            version: string(&atif.agent["version"]).filter(|version| version != "unknown"),
            model: string(&atif.agent["model_name"]),
            session: string(&atif.session_id),
            steps: atif.steps.iter().map(Step::from_atif).collect(),
            usage,
            failure: Failure::deserialize(&atif.extra["failure"]).ok(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample() -> Trajectory {
        let mut trajectory = Trajectory::new("builtin");
        let calls =
            vec![Call::new("a", "shell", json!({ "command": "ls" })), Call::new("b", "read", json!("{oops"))];
        trajectory.steps =
            vec![Step::new(Source::User, "List it."), Step { calls, ..Step::new(Source::Agent, "") }];
        trajectory.answer_call("a", "x".repeat(5000), true);
        trajectory.usage.input = Some(12);
        trajectory.failure = Some(Failure::Timeout);
        trajectory
    }

    #[test]
    fn survives_being_stored() {
        let stored = serde_json::to_string(&sample()).unwrap();
        assert_eq!(serde_json::from_str::<Trajectory>(&stored).unwrap(), sample());
    }

    #[test]
    fn reads_what_other_writers_leave_out() {
        let atif = json!({ "steps": [{
            "source": "agent",
            "message": [{ "type": "text", "text": "Looking." }, { "type": "image" }],
            "tool_calls": [{ "tool_call_id": "1", "function_name": "bash", "arguments": {} }],
            "observation": { "results": [{ "content": "ok" }] },
            "metrics": { "prompt_tokens": 7 },
        }] });
        let trajectory = Trajectory::deserialize(atif).unwrap();
        assert_eq!(trajectory.render(100), "[1] agent: Looking.\n  call bash {}\n  result: ok\n");
        assert_eq!((trajectory.usage.input, trajectory.usage.output), (Some(7), None));
        assert_eq!(trajectory.answer(), None);
    }

    #[test]
    fn cuts_long_results_before_steps() {
        let rendered = sample().render(1500);
        assert!(rendered.len() < 1500 && rendered.contains("call read") && rendered.contains("timed out"));
    }
}
