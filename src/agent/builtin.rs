//! The built-in agent: the tool loop with a shell, skills, subagents and hooks.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeSet,
    fmt::Write,
    path::Path,
    rc::Rc,
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use super::{
    Kit, Outcome,
    document::Document,
    file_tools::FileTools,
    hook_variables,
    hooks::Answer,
    tool_loop::{self, Finished, Limits, Steering, ToolResult, Toolbox},
};
use crate::{
    base::{Error, Result, text},
    cases::tasks::Trigger,
    config::{Effort, Runner},
    model::{Account, Model, System, Tool, ToolCall},
    process::{End, Exit, Program, Sandbox, Scratch},
    record::{Digest, Ran, Source, Trajectory},
    services::Services,
};

const ROLE: &str = "You are an agent working in a folder, with tools. Do the task without asking questions. \
                    A message with no tool call is your final answer.";
const PLANNER_ROLE: &str = "For now you only plan. Read what you need, and change nothing. Your final answer is a plan \
                            for another model, which has your instructions and the task but has read nothing: name the \
                            files, the steps, and how to check the result.";
/// What a planner may call.
const READING_TOOLS: [&str; 4] = ["list", "read", "search", "skill"];
const TURNS: usize = 200;
const SHELL_SECONDS: f64 = 600.0;
const MAX_RESULT_CHARS: usize = 30_000;

pub struct Builtin {
    services: Rc<Services>,
    runner: Runner,
    model: Model,
    planner: Option<Model>,
    sandbox: Sandbox,
    /// The same model by reasoning effort.
    efforts: RefCell<Vec<(Effort, Model)>>,
}

impl Builtin {
    pub fn new(services: &Rc<Services>, runner: &Runner) -> Result<Self> {
        let planner = |name: &String| match services.project.config.executor_named(name)? {
            planner if planner.model.is_some() => services.models.open(planner, Account::Executor),
            _ => {
                Err(Error::input(format!("the planner, {name}, has no model")).hint("give that executor one"))
            }
        };
        Ok(Self {
            planner: runner.planner.as_ref().map(planner).transpose()?,
            model: services.models.open(runner, Account::Executor)?,
            sandbox: Sandbox::new(&services.project.config, &services.project.repo),
            services: services.clone(),
            runner: runner.clone(),
            efforts: RefCell::default(),
        })
    }

    pub fn identity(&self) -> Digest {
        self.planner.iter().fold(self.model.identity(), |ours, planner| ours.with(planner.identity().bytes()))
    }

    pub fn system(kit: &Kit) -> String {
        let mut system = format!("{ROLE}\n\n{}", kit.prompt(None, |_, _| false));
        let lists = [
            ("Skills. When one fits, load it with the `skill` tool before you start", &kit.skills),
            ("Subagents, for the `agent` tool", &kit.subagents),
        ];
        for (title, documents) in lists.into_iter().filter(|(_, documents)| !documents.is_empty()) {
            let lines: Vec<_> =
                documents.iter().map(|it| format!("- {}: {}", it.name, it.description)).collect();
            let _ = write!(system, "\n\n{title}:\n{}", lines.join("\n"));
        }
        if !kit.scripts.is_empty() {
            let _ = write!(
                system,
                "\n\nScripts that you can run with the shell:\n- {}",
                kit.scripts.join("\n- ")
            );
        }
        system
    }

    /// With `until`, the run stops as soon as that is settled.
    pub async fn run(
        &self,
        kit: &Kit,
        folder: &Path,
        task: &str,
        timeout: Duration,
        until: Option<&Trigger>,
    ) -> Result<Ran<Outcome>> {
        let started = Instant::now();
        let run = Run {
            agent: self,
            kit,
            folder,
            task,
            timeout,
            until,
            files: FileTools::new(folder)?,
            home: Scratch::new("home")?,
            state: RefCell::default(),
            sent_back: Cell::new(false),
        };
        let ran = match &self.planner {
            Some(planner) => run.plan_and_build(planner).await?,
            None => run.work(&self.model, Stage::Build, task, timeout).await?,
        };
        let State { fired, delegated, outage, .. } = run.state.take();
        let finished = match (ran, outage) {
            (Ran::Unavailable(reason), _) | (_, Some(reason)) => return Ok(Ran::Unavailable(reason)),
            (Ran::Done(finished), None) => finished,
        };
        let mut trajectory = finished.trajectory;
        for (id, inner) in delegated {
            trajectory.usage += inner.usage;
            let step = trajectory.steps.iter_mut().find(|step| step.calls.iter().any(|call| call.id == id));
            step.into_iter().for_each(|step| step.calls.extend(inner.calls().cloned()));
        }
        let seconds = started.elapsed().as_secs_f64();
        Ok(Ran::Done(Outcome { trajectory, detail: finished.detail, seconds, fired }))
    }

    fn at_effort(&self, effort: Effort) -> Result<Model> {
        if let Some((_, model)) = self.efforts.borrow().iter().find(|(known, _)| *known == effort) {
            return Ok(model.clone());
        }
        let runner = Runner { effort: Some(effort), ..self.runner.clone() };
        let model = self.services.models.open(&runner, Account::Executor)?;
        self.efforts.borrow_mut().push((effort, model.clone()));
        Ok(model)
    }
}

struct Run<'a> {
    agent: &'a Builtin,
    kit: &'a Kit,
    folder: &'a Path,
    task: &'a str,
    timeout: Duration,
    until: Option<&'a Trigger>,
    files: FileTools,
    /// The home and the temporary folder of every command, kept from one to the next.
    home: Scratch,
    state: RefCell<State>,
    sent_back: Cell<bool>,
}

#[derive(Default)]
struct State {
    fired: BTreeSet<usize>,
    effort: Option<Effort>,
    /// What subagents did, by the id of the call that started them.
    delegated: Vec<(String, Trajectory)>,
    /// Met by a subagent.
    outage: Option<String>,
}

/// Which part of a run a tool loop is.
#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Plan,
    Build,
    /// It has no subagents of its own, and only the hooks around tools.
    Subagent,
}

impl Run<'_> {
    async fn work(&self, model: &Model, stage: Stage, task: &str, time: Duration) -> Result<Ran<Finished>> {
        let mut system = Builtin::system(self.kit);
        if stage == Stage::Plan {
            let _ = write!(system, "\n\n{PLANNER_ROLE}");
        }
        let limits = Limits { turns: TURNS, time: Some(time), salt: None };
        tool_loop::run(model, &System::new(&system), task, &Tools { run: self, stage }, limits).await
    }

    /// Two conversations, since one provider cannot take over another's. The trajectory holds both.
    async fn plan_and_build(&self, planner: &Model) -> Result<Ran<Finished>> {
        let started = Instant::now();
        let is_over = |plan: &Finished| {
            plan.failure.is_some() || self.until.is_some_and(|trigger| trigger.is_settled(&plan.trajectory))
        };
        let plan = match self.work(planner, Stage::Plan, self.task, self.timeout).await? {
            Ran::Done(plan) if !is_over(&plan) => plan,
            ended => return Ok(ended),
        };
        let task =
            format!("{}\n\nAnother model has looked at the folder. Its plan:\n\n{}", self.task, plan.answer);
        let left = self.timeout.saturating_sub(started.elapsed());
        let mut ran = self.work(&self.agent.model, Stage::Build, &task, left).await?;
        if let Ran::Done(Finished { trajectory, .. }) = &mut ran {
            trajectory.steps[0].source = Source::System;
            trajectory.steps.splice(..0, plan.trajectory.steps);
            trajectory.usage += plan.trajectory.usage;
        }
        Ok(ran)
    }

    async fn shell(&self, command: &str, stdin: String, seconds: f64) -> Result<Exit> {
        let shell = if which::which("bash").is_ok() { "bash" } else { "sh" };
        let home = ["HOME", "TMPDIR"].map(|name| (name, self.home.path().display().to_string()));
        let env = home.into_iter().chain(hook_variables(self.folder, self.timeout));
        let program = Program {
            stdin: stdin.into(),
            env: env.map(|(name, value)| (name.into(), value)).collect(),
            timeout: Duration::from_secs_f64(seconds),
            write: vec![self.home.path().into()],
            ..Program::new([shell, "-c", command], self.folder)
        };
        // A command that cannot start, such as one too long, is the model's mistake. A broken sandbox is not.
        self.agent.sandbox.prove().await?;
        Ok(self.agent.sandbox.run(program).await.unwrap_or_else(|error| Exit {
            end: End::Status(126),
            stdout: String::new(),
            stderr: error.message,
            seconds: 0.0,
        }))
    }

    async fn fire(&self, event: &str, subject: Option<&str>, mut input: Value) -> Result<Answer> {
        (input["session_id"], input["hook_event_name"], input["cwd"]) =
            (json!("builtin"), json!(event), json!(self.folder));
        let mut answer = Answer::default();
        for (number, entry @ (_, hook)) in self.kit.hooks.iter().enumerate() {
            if let Some(command) =
                self.kit.command(entry, self.folder).filter(|_| hook.matches(event, subject))
            {
                self.state.borrow_mut().fired.insert(number);
                answer.add(event, &self.shell(&command, input.to_string(), hook.seconds()).await?);
            }
        }
        if let Some(effort) = answer.effort.take().and_then(|word| word.parse().ok()) {
            self.state.borrow_mut().effort = Some(effort);
        }
        Ok(answer)
    }

    async fn call(&self, call: &ToolCall) -> Result<ToolResult> {
        let argument = |key: &str| call.arguments[key].as_str().unwrap_or_default();
        let named = |documents: &'_ [Document], key| documents.iter().position(|it| it.name == argument(key));
        Ok(match call.name.as_str() {
            "shell" if argument("command").is_empty() => {
                ToolResult::error("Invalid arguments: `command` is required.")
            }
            "shell" => {
                let exit = self.shell(argument("command"), String::new(), SHELL_SECONDS).await?;
                let output = [exit.stdout.as_str(), &exit.stderr].concat();
                let output = text::clip(&output, MAX_RESULT_CHARS);
                match exit.succeeded() {
                    true => ToolResult::ok(output),
                    false => {
                        let end = Exit { stdout: String::new(), stderr: String::new(), ..exit }.describe();
                        ToolResult::error(format!("{output}\nThe command {end}."))
                    }
                }
            }
            "skill" => match named(&self.kit.skills, "name").map(|at| &self.kit.skills[at]) {
                Some(skill) => {
                    ToolResult::ok(format!("The skill's files are in {}\n{}", skill.folder(), skill.body))
                }
                None => ToolResult::error("There is no skill of that name."),
            },
            "agent" => match named(&self.kit.subagents, "subagent_type") {
                Some(at) => self.delegate(&self.kit.subagents[at], &call.id, argument("prompt")).await?,
                None => ToolResult::error("There is no subagent of that name."),
            },
            _ => self.files.run(call).await?,
        })
    }

    async fn delegate(&self, subagent: &Document, id: &str, task: &str) -> Result<ToolResult> {
        let system = System::new(&format!("{ROLE}\n\n{}", subagent.body));
        let (tools, limits) =
            (Tools { run: self, stage: Stage::Subagent }, Limits { turns: TURNS, time: None, salt: None });
        Ok(match Box::pin(tool_loop::run(&self.agent.model, &system, task, &tools, limits)).await? {
            Ran::Done(finished) => {
                self.state.borrow_mut().delegated.push((id.into(), finished.trajectory));
                match finished.failure {
                    Some(failure) => {
                        ToolResult::error(format!("The subagent failed: {}.", failure.describe()))
                    }
                    None => ToolResult::ok(finished.answer),
                }
            }
            Ran::Unavailable(reason) => {
                self.state.borrow_mut().outage = Some(reason);
                ToolResult::error("The subagent's model is unavailable. Stop now.")
            }
        })
    }
}

struct Tools<'a> {
    run: &'a Run<'a>,
    stage: Stage,
}

impl Toolbox for Tools<'_> {
    fn tools(&self) -> Vec<Tool> {
        let mut tools = self.run.files.tools();
        let about = "Run a shell command in the folder. Whatever it starts ends with it.";
        tools.push(Tool::new("shell", about, &[("command", "The command")]));
        if !self.run.kit.skills.is_empty() {
            tools.push(Tool::new("skill", "Load a skill's instructions.", &[("name", "The skill's name")]));
        }
        if self.stage != Stage::Subagent && !self.run.kit.subagents.is_empty() {
            let arguments =
                [("subagent_type", "The subagent's name"), ("prompt", "Its task; it sees nothing else")];
            tools.push(Tool::new("agent", "Hand a task to a subagent, and get its answer.", &arguments));
        }
        tools.retain(|tool| self.stage != Stage::Plan || READING_TOOLS.contains(&tool.name.as_str()));
        tools
    }

    fn has_seen_enough(&self, trajectory: &Trajectory) -> bool {
        self.stage != Stage::Subagent && self.run.until.is_some_and(|trigger| trigger.is_settled(trajectory))
    }

    async fn run(&self, call: &ToolCall) -> Result<ToolResult> {
        // Hooks know the tools by Claude Code's names.
        let known = [
            ("shell", "Bash"),
            ("replace", "Edit"),
            ("create", "Write"),
            ("read", "Read"),
            ("search", "Grep"),
        ];
        let known = known.into_iter().chain([("list", "Glob"), ("skill", "Skill"), ("agent", "Agent")]);
        let name = known.into_iter().find(|(ours, _)| *ours == call.name).map_or(&*call.name, |it| it.1);
        let mut input = json!({ "tool_name": name, "tool_input": call.arguments });
        if let Some(path) = call.arguments["path"].as_str() {
            input["tool_input"]["file_path"] = json!(self.run.folder.join(path));
        }
        let before = self.run.fire("PreToolUse", Some(name), input.clone()).await?;
        if let Some(reason) = before.block {
            return Ok(ToolResult::error(format!("A hook blocked this call. {reason}")));
        }
        let mut result = self.run.call(call).await?;
        input["tool_response"] = json!(result.text);
        let after = self.run.fire("PostToolUse", Some(name), input).await?;
        for note in before.context.into_iter().chain(after.block).chain(after.context) {
            let _ = write!(result.text, "\n\n{}", text::clip(&note, MAX_RESULT_CHARS));
        }
        Ok(result)
    }

    async fn before_request(&self, turn: usize) -> Result<Steering> {
        let mut notes = Vec::new();
        if self.stage != Stage::Subagent && turn == 0 {
            let start =
                self.run.fire("SessionStart", Some("startup"), json!({ "source": "startup" })).await?;
            let prompt = self.run.fire("UserPromptSubmit", None, json!({ "prompt": self.run.task })).await?;
            notes = [start.context, prompt.context, prompt.block.into_iter().collect()].concat();
        }
        let effort = self.run.state.borrow().effort.filter(|_| self.stage != Stage::Plan);
        Ok(Steering {
            note: (!notes.is_empty()).then(|| text::clip(&notes.join("\n\n"), MAX_RESULT_CHARS).into()),
            model: effort.map(|effort| self.run.agent.at_effort(effort)).transpose()?,
        })
    }

    async fn before_finish(&self, answer: &str) -> Result<Option<String>> {
        if matches!(self.stage, Stage::Plan | Stage::Subagent) {
            return Ok(None);
        }
        let input =
            json!({ "stop_hook_active": self.run.sent_back.replace(true), "last_assistant_message": answer });
        let block = self.run.fire("Stop", None, input).await?.block;
        Ok(block.map(|reason| format!("A stop hook says: {}", text::clip(&reason, MAX_RESULT_CHARS))))
    }
}
