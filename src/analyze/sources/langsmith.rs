//! LangSmith runs, in the shape of either API version or of the CLI, as one trajectory for each trace.

use serde::Deserialize;
use serde_json::Value;

use super::CUT_OFF;
use crate::{
    analyze::Trace,
    base::{Error, Result, json::items, text},
    record::{
        Call, Failure, Source, Step, Trajectory, content_text,
        logged::{Role, content, fields, function, role, unbatched},
    },
};

/// Feedback keys for which 1 means right. Under others, such as `toxicity`, it may mean the opposite.
const SUCCESS_KEYS: [&str; 8] =
    ["correctness", "correct", "accuracy", "exact_match", "reward", "score", "pass", "success"];

/// What places a run in a trace.
#[derive(Deserialize)]
pub struct Place {
    trace_id: Option<String>,
    #[serde(alias = "run_id")]
    id: Option<String>,
}

impl Place {
    pub fn trace(self) -> String {
        self.trace_id.or(self.id).unwrap_or_default()
    }
}

pub fn trace(id: String, mut runs: Vec<Value>) -> Result<Trace> {
    let mut at = 0;
    while let Some(run) = runs.get_mut(at) {
        if let Some(Value::Array(children)) = run.get_mut("child_runs").map(Value::take) {
            runs.extend(children);
        }
        at += 1;
    }
    if runs.iter().all(|run| run["inputs"].is_null() && run["outputs"].is_null()) {
        return Err(Error::input(format!(
            "trace {id} has no inputs or outputs; export it with --full, or name them in `selects`"
        )));
    }
    // The CLI drops the zeros at the end of a time, so its times do not sort as text.
    runs.sort_by_cached_key(|run| {
        let time = run["start_time"]
            .as_str()
            .and_then(|time| time.trim_end_matches('Z').parse::<jiff::civil::DateTime>().ok());
        (run["dotted_order"].as_str().map(String::from), time)
    });
    let is_root = |run: &&Value| {
        run["is_root"]
            .as_bool()
            .unwrap_or(run["parent_run_id"].is_null() && run["parent_run_ids"][0].is_null())
    };
    let root = runs.iter().find(is_root).unwrap_or(&runs[0]);
    // The second API writes it in capitals.
    let kind = |run: &Value| content_text(&run["run_type"]).to_lowercase();
    let mut trajectory = Trajectory::new(content_text(&root["name"]));
    trajectory.steps.push(Step::new(Source::User, request(&root["inputs"])));
    for run in &runs {
        match kind(run).as_str() {
            "llm" => add_reply(&mut trajectory, run),
            "tool" | "retriever" => add_result(&mut trajectory, run),
            _ => {}
        }
    }
    // Outputs that are a conversation only repeat the steps.
    let outputs = &root["outputs"];
    let is_result = outputs.as_object().is_some_and(|outputs| !outputs.is_empty()) && kind(root) != "llm";
    if is_result
        && trajectory.answer().is_none()
        && (messages(outputs).is_empty() || trajectory.steps.len() == 1)
    {
        let last = messages(outputs).last().map(|message| content_text(content(message)));
        trajectory.steps.push(Step::new(Source::Agent, last.unwrap_or_else(|| plain(outputs))));
    }
    let error = root["error"].as_str().filter(|error| !error.is_empty());
    if let Some(error) = error.map(|error| text::fold(error.lines().next().unwrap_or_default())) {
        let timed_out = error.contains("timeout") || error.contains("timed out");
        trajectory.failure = Some(if timed_out { Failure::Timeout } else { Failure::Crashed });
    }
    let feedback = root["feedback_stats"].as_object().into_iter().flatten();
    let feedback: Vec<(&String, f64)> =
        feedback.filter_map(|(key, stats)| Some((key, stats["avg"].as_f64()?))).collect();
    let telling = feedback
        .iter()
        .filter(|(key, mean)| SUCCESS_KEYS.contains(&text::fold(key).as_str()) && *mean <= 1.0);
    let failed = error.map(|_| true).or(telling.map(|(_, mean)| *mean < 1.0).max());
    let outcome = feedback.iter().map(|(key, mean)| format!("{key} {mean}")).chain(error.map(String::from));
    let outcome = outcome.reduce(|a, b| format!("{a}; {b}"));
    Ok(Trace { id, trajectory, failed, outcome, ..Trace::default() })
}

fn messages(holder: &Value) -> &[Value] {
    items(unbatched(&holder["messages"]))
}

fn request(inputs: &Value) -> String {
    let asking = messages(inputs).iter().rfind(|message| role(message) == Some(Role::User));
    asking.map_or_else(|| plain(inputs), |message| content_text(content(message)))
}

/// The value of an object that has only one, or else all of it.
fn plain(value: &Value) -> String {
    match value.as_object().map(|object| object.values().collect::<Vec<_>>()).as_deref() {
        Some([Value::Array(list)]) if list.iter().any(|item| item["text"].is_null()) => {
            Value::from(list.clone()).to_string()
        }
        Some([only]) => content_text(fields(only).get("content").unwrap_or(only)),
        _ => content_text(value),
    }
}

/// A reply as LangChain, OpenAI's two protocols or Anthropic's have it.
fn add_reply(trajectory: &mut Trajectory, run: &Value) {
    // Where only the model's calls are traced, a tool's result shows in the next request.
    for message in messages(&run["inputs"])
        .iter()
        .map(fields)
        .rev()
        .take_while(|message| message["tool_call_id"].is_string())
    {
        let mut calls = trajectory.steps.iter_mut().rev().take(1).flat_map(|step| &mut step.calls);
        if let Some(call) = calls.find(|call| call.result.is_none() && message["tool_call_id"] == *call.id) {
            (call.result, call.failed) =
                (Some(content_text(&message["content"])), message["status"] == "error");
        }
    }
    let outputs = &run["outputs"];
    let choice = ["/generations/0/0", "/generations/0", "/choices/0", "/messages/0"]
        .iter()
        .find_map(|place| outputs.pointer(place));
    let choice = choice.unwrap_or(outputs);
    let message = fields(choice.get("message").unwrap_or(choice));
    let content = ["content", "output"].iter().find_map(|key| message.get(key)).unwrap_or(&choice["text"]);
    let parts = || content.as_array().into_iter().flatten();
    let mut step = Step::new(Source::Agent, content_text(content));
    step.message
        .extend(parts().filter(|part| part["type"] == "message").map(|part| content_text(&part["content"])));
    let mut calls: Vec<&Value> = ["tool_calls", "invalid_tool_calls"]
        .iter()
        .filter_map(|key| message[key].as_array())
        .flatten()
        .collect();
    if calls.is_empty() {
        calls.extend(parts().filter(|part| {
            matches!(part["type"].as_str(), Some("tool_use" | "tool_call" | "function_call"))
        }));
    }
    for call in calls {
        let (name, arguments) = function(call);
        step.calls.push(Call::new(
            content_text(&call["id"]),
            content_text(name),
            arguments.unwrap_or_default(),
        ));
    }
    let holders = [choice, &choice["generation_info"], &message["response_metadata"]];
    let mut reasons =
        holders.into_iter().flat_map(|holder| [&holder["finish_reason"], &holder["stop_reason"]]);
    trajectory.failure =
        reasons.any(|reason| CUT_OFF.iter().any(|word| reason == word)).then_some(Failure::CutOff);
    trajectory.steps.push(step);
}

fn add_result(trajectory: &mut Trajectory, run: &Value) {
    let name = content_text(&run["name"]);
    let error = run["error"].as_str().filter(|error| !error.is_empty());
    let output = fields(&run["outputs"]["output"]);
    let result = Some(error.map_or_else(|| plain(&run["outputs"]), String::from));
    let failed = error.is_some() || output["status"] == "error";
    let answers = |call: &Call| {
        call.result.is_none() && output["tool_call_id"].as_str().map_or(call.name == name, |id| id == call.id)
    };
    match trajectory.steps.last_mut().and_then(|step| step.calls.iter_mut().find(|call| answers(call))) {
        Some(call) => (call.result, call.failed) = (result, failed),
        None => {
            let call = Call { result, failed, ..Call::new("", name, run["inputs"].clone()) };
            trajectory.steps.push(Step { calls: vec![call], ..Step::default() });
        }
    }
}
