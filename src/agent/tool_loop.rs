//! The one tool loop: ask the model, run the tools that it calls, and ask again until it answers.

use std::time::Duration;

use serde_json::Value;

use crate::{
    base::Result,
    model::{Message, Model, Request, System, Tool, ToolCall},
    record::{Call, Failure, Ran, Source, Step, Trajectory},
};

pub struct ToolResult {
    pub text: String,
    pub is_error: bool,
}

impl ToolResult {
    pub fn ok(text: impl Into<String>) -> Self {
        Self { text: text.into(), is_error: false }
    }

    /// A mistake that the model can correct.
    pub fn error(text: impl Into<String>) -> Self {
        Self { text: text.into(), is_error: true }
    }
}

/// Changes to the next request.
#[derive(Default)]
pub struct Steering {
    /// Said to the model first, as the user.
    pub note: Option<String>,
    /// Asked in place of the loop's model, such as the same one at another reasoning effort.
    pub model: Option<Model>,
}

// Everything runs on one thread, so no caller needs a `Send` bound.
#[allow(async_fn_in_trait)]
pub trait Toolbox {
    fn tools(&self) -> Vec<Tool>;

    /// The call names one of `tools`, and its arguments are an object. An error stops the whole run.
    async fn run(&self, call: &ToolCall) -> Result<ToolResult>;

    /// What comes before the task in the first turn, such as pictures.
    fn opening(&self) -> Vec<Message> {
        Vec::new()
    }

    /// A JSON Schema for the model's answers.
    fn schema(&self) -> Option<Value> {
        None
    }

    /// Whether the loop should end here, before the calls of the last step are made.
    fn has_seen_enough(&self, _trajectory: &Trajectory) -> bool {
        false
    }

    /// Turns count from 0.
    async fn before_request(&self, _turn: usize) -> Result<Steering> {
        Ok(Steering::default())
    }

    /// The model has answered without calling a tool. Anything returned is said to it, and the loop goes on.
    async fn before_finish(&self, _answer: &str) -> Result<Option<String>> {
        Ok(None)
    }
}

#[derive(Clone, Copy)]
pub struct Limits<'a> {
    /// The most requests.
    pub turns: usize,
    /// For the whole loop, tools included.
    pub time: Option<Duration>,
    /// With a salt, each reply is cached under it: a loop that is run again replays what it was already told.
    pub salt: Option<&'a str>,
}

pub struct Finished {
    pub answer: String,
    /// Running out of turns is a timeout, like running out of time.
    pub failure: Option<Failure>,
    pub detail: Option<String>,

    pub trajectory: Trajectory,
}

pub async fn run(
    model: &Model,
    system: &System,
    task: &str,
    toolbox: &impl Toolbox,
    limits: Limits<'_>,
) -> Result<Ran<Finished>> {
    let mut trajectory = Trajectory { model: Some(model.name().into()), ..Trajectory::new("builtin") };
    let mut request =
        Request { tools: toolbox.tools(), schema: toolbox.schema(), ..Request::new(system, task) };
    request.messages.splice(0..0, toolbox.opening());
    trajectory.steps.push(Step::new(Source::User, task));
    let turns = turns(model, request, toolbox, limits, &mut trajectory);
    let end = match tokio::time::timeout(limits.time.unwrap_or(Duration::MAX), turns).await {
        Ok(end) => end?,
        Err(_) => End::Failed(Failure::Timeout, None),
    };
    let (failure, detail) = match end {
        End::Answered => (None, None),
        End::Failed(failure, detail) => (Some(failure), detail),
        End::Unavailable(reason) => return Ok(Ran::Unavailable(reason)),
    };
    trajectory.failure = failure;
    let answer = trajectory.answer().unwrap_or_default().to_owned();
    Ok(Ran::Done(Finished { answer, failure, detail, trajectory }))
}

enum End {
    Answered,
    Failed(Failure, Option<String>),
    Unavailable(String),
}

async fn turns(
    model: &Model,
    mut request: Request,
    toolbox: &impl Toolbox,
    limits: Limits<'_>,
    trajectory: &mut Trajectory,
) -> Result<End> {
    let mut objection = None;
    for turn in 0..limits.turns {
        let steering = toolbox.before_request(turn).await?;
        for note in objection.take().into_iter().chain(steering.note) {
            trajectory.steps.push(Step::new(Source::System, &note));
            request.messages.push(Message::User(note));
        }
        let model = steering.model.as_ref().unwrap_or(model);
        let ran = match limits.salt {
            Some(salt) => model.ask(&request, salt).await?,
            None => model.call(&request).await?,
        };
        let reply = match ran {
            Ran::Done(reply) => reply,
            Ran::Unavailable(reason) => return Ok(End::Unavailable(reason)),
        };
        let calls = reply.calls.iter().map(|call| Call::new(&call.id, &call.name, call.arguments.clone()));
        let step = Step::new(Source::Agent, &reply.text);
        trajectory.steps.push(Step { reasoning: reply.reasoning.clone(), calls: calls.collect(), ..step });
        trajectory.usage += reply.usage;
        if let Some(failure) = reply.failure {
            return Ok(End::Failed(failure, reply.detail));
        }
        if toolbox.has_seen_enough(trajectory) {
            return Ok(End::Answered);
        }
        request.messages.push(reply.message());
        if reply.calls.is_empty() {
            objection = toolbox.before_finish(&reply.text).await?;
            if objection.is_none() {
                return Ok(End::Answered);
            }
        }
        for call in reply.calls {
            let ToolResult { text, is_error } = if !request.tools.iter().any(|tool| tool.name == call.name) {
                ToolResult::error(format!("There is no tool named {}.", call.name))
            } else if !call.arguments.is_object() {
                ToolResult::error("Invalid arguments: they must be one JSON object.")
            } else {
                toolbox.run(&call).await?
            };
            trajectory.answer_call(&call.id, &text, is_error);
            let text = if text.is_empty() { "(no output)".into() } else { text };
            request.messages.push(Message::Tool { id: call.id, text, is_error });
        }
    }
    Ok(End::Failed(Failure::Timeout, Some(format!("no answer after {} turns", limits.turns))))
}
