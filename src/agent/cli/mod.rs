//! Claude Code, Codex and OpenCode, run headlessly in our sandbox with a home of their own.

mod access;
mod claude;
mod codex;
mod ending;
mod fence;
mod listen;
mod login;
mod opencode;

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
    rc::Rc,
    time::Duration,
};

use access::{Access, Route};
use fence::Fence;
use serde_json::{Value, json};

pub use self::ending::unthrottled;
use super::{ClaudePlugin, Kit, Outcome, hook_variables, hooks::Hook, logs::Log};
use crate::{
    base::{Error, Result, Stamp},
    cases::tasks::Trigger,
    config::{AgentName, Runner},
    model::{Account, Pricing, merge},
    process::{End, Program, Sandbox, Scratch},
    record::{Digest, File, Files, Ran, Source, Step},
    services::Services,
};

/// In the fresh home: each hook that fires adds its number.
const FIRED: &str = "hooks-fired";

pub struct Cli {
    services: Rc<Services>,
    agent: AgentName,
    runner: Runner,
    account: Account,
    route: Route,
    pricing: Pricing,
    sandbox: Sandbox,
}

/// What a CLI's module is told about one run.
struct Start<'a> {
    runner: &'a Runner,
    route: &'a Route,
    access: &'a Access,
    home: &'a Path,
    folder: &'a Path,
    /// `None` for an editor, which must load nothing from its folder.
    kit: Option<&'a Kit>,
}

/// And what it answers.
#[derive(Default)]
struct Setup {
    arguments: Vec<String>,
    env: Vec<(&'static str, String)>,
    home: Files,
    /// More files for the working folder.
    folder: Files,
}

/// A run that is ready to start.
pub struct Session {
    pub program: Program,
    home: Scratch,
    access: Access,
    fence: Option<Fence>,
}

impl Cli {
    pub fn new(services: &Rc<Services>, agent: AgentName, runner: &Runner, account: Account) -> Result<Self> {
        let (project, route) = (&services.project, Route::new(agent, runner)?);
        let reports_cost = agent == AgentName::Claude && route.url.is_none();
        let pricing =
            if reports_cost { Pricing::of(runner) } else { services.models.pricing(runner, agent.name())? };
        let sandbox = Sandbox::new(&project.config, &project.repo);
        Ok(Self {
            services: services.clone(),
            agent,
            runner: route.complete(agent, runner),
            account,
            route,
            pricing,
            sandbox,
        })
    }

    /// The settings that can change a run.
    pub fn identity(&self) -> Digest {
        let Runner { params, headers, .. } = &self.runner;
        Digest::of_json(&(self.agent, &self.route.model, &self.route.url, params, headers))
    }

    /// Changes when the CLI is updated, which it may do by itself between two commands.
    pub fn installation(&self) -> Digest {
        Digest::of_json(&which::which(self.agent.name()).ok().and_then(|path| Stamp::of(&path)))
    }

    /// Makes the home, and puts into it the parts of `kit` that the CLI would not find in `folder`.
    pub fn prepare(&self, folder: &Path, kit: Option<&Kit>, timeout: Duration) -> Result<Session> {
        let (name, runner, route) = (self.agent.name(), &self.runner, &self.route);
        let (setup, package): (fn(&Start) -> Setup, _) = match self.agent {
            AgentName::Claude => (claude::setup, "@anthropic-ai/claude-code"),
            AgentName::Codex => (codex::setup, "@openai/codex"),
            AgentName::Opencode | AgentName::Builtin => (opencode::setup, "opencode-ai"),
        };
        let binary = which::which(name).map_err(|_| {
            Error::input(format!("`{name}` is not on PATH"))
                .hint(format!("install it: npm install -g {package}"))
        })?;
        let (access, home) = (Access::find(self.agent, runner, route)?, Scratch::new("home")?);
        let setup = setup(&Start { runner, route, access: &access, home: home.path(), folder, kit });
        setup.home.write(home.path())?;
        setup.folder.write(folder)?;

        let mut program = Program::new([shown(&binary)].into_iter().chain(setup.arguments), folder);
        let mut env = setup.env;
        env.push(("HOME", shown(home.path())));
        env.extend(access.keys.iter().cloned());
        env.extend(hook_variables(folder, timeout));
        if let Some(file) = runner.ca_file.as_ref().map(|file| self.services.project.config.root.join(file)) {
            env.extend(["NODE_EXTRA_CA_CERTS", "CODEX_CA_CERTIFICATE"].map(|name| (name, shown(&file))));
            program.read.push(file);
        }
        program.env = env.into_iter().map(|(name, value)| (name.into(), value)).collect();
        program.write.push(home.path().into());
        program.timeout = timeout;
        let looks_above = kit.is_some() && self.agent != AgentName::Codex;
        let fence = looks_above.then(|| Fence::new(folder)).transpose()?;
        Ok(Session { program, home, access, fence })
    }

    /// With `until`, the run stops as soon as that is settled.
    pub async fn run(&self, session: Session, task: &str, until: Option<&Trigger>) -> Result<Ran<Outcome>> {
        let Session { mut program, home, mut access, fence } = session;
        let meter = &self.services.models.meter;
        program.stdin = task.into();
        let mut lent = match access.login.take() {
            Some(login) => Some(login.lend(home.path(), program.timeout).await?),
            None => None,
        };
        let _busy = meter.start(self.account).await?;
        program.env.extend(access.fetched(&self.runner, &self.services.project.config.root).await?);
        let keep_login = async {
            loop {
                tokio::time::sleep(Duration::from_millis(100)).await;
                lent.iter_mut().for_each(login::Lent::sync);
            }
        };
        let is_settled = |stdout: &[u8]| {
            let so_far = || Log::parse(self.agent, &String::from_utf8_lossy(stdout)).trajectory;
            until.is_some_and(|trigger| trigger.is_settled(&so_far()))
        };
        let (child, pipes) = self.sandbox.spawn(&program).await?;
        let exit = tokio::select! {
            exit = child.finish_when(pipes, &program, is_settled) => exit,
            () = keep_login => unreachable!("it never ends"),
        };
        drop((lent, fence));

        let mut log = Log::parse(self.agent, &exit.stdout);
        if self.agent == AgentName::Codex {
            codex::complete(&mut log.trajectory, home.path());
        }
        if self.agent == AgentName::Opencode && exit.end == End::Timeout {
            log.error = opencode::retrying(&exit).or(log.error);
        }
        let trajectory = &mut log.trajectory;
        if !trajectory
            .steps
            .iter()
            .any(|step| step.source == Source::User && step.message.trim() == task.trim())
        {
            trajectory.steps.insert(0, Step::new(Source::User, task));
        }
        // A CLI prices by the model's name, which says nothing about another endpoint.
        trajectory.usage.usd = trajectory.usage.usd.filter(|_| self.route.url.is_none());
        trajectory.usage.usd = self.pricing.cost_of_many(&trajectory.usage);
        meter.record(self.account, trajectory.usage);

        let fired = fired_hooks(home.path());
        ending::judge(self.agent, log, &exit, fired)
    }
}

impl Start<'_> {
    fn has(&self, path: &str) -> bool {
        self.folder.join(path).exists()
    }

    /// Whether the harness's file is in the working folder, and not a task's own of that name.
    fn holds(&self, path: &str, text: &str) -> bool {
        self.first_text(&[path]).contains(text)
    }

    /// The text of the first of these files that the working folder holds.
    fn first_text(&self, paths: &[&str]) -> String {
        paths.iter().find_map(|path| read_within(self.folder, path)).unwrap_or_default()
    }

    /// Our settings for the CLI, with the user's `params` on top.
    fn settings(&self, mut settings: Value) -> Value {
        merge(&mut settings, &self.runner.params);
        settings
    }

    /// The hooks of one plugin, or of none, as they are written.
    fn claude_hooks(&self, plugin: Option<&ClaudePlugin>) -> Value {
        self.hooks(|kit, (path, hook)| (kit.plugin_of(path) == plugin).then(|| hook.clone()))
    }

    /// All hooks that are shell commands.
    fn plain_hooks(&self) -> Value {
        self.hooks(|kit, entry| {
            let mut hook = entry.1.clone();
            hook.handler["command"] = kit.command(entry, self.folder)?.into();
            Some(hook)
        })
    }

    /// A hooks file in which each command first records that it fired.
    fn hooks(&self, take: impl Fn(&Kit, &(String, Hook)) -> Option<Hook>) -> Value {
        let log = shown(&self.home.join(FIRED)).replace('\'', r"'\''");
        let mut file = json!({ "hooks": {} });
        let Some(kit) = self.kit else { return file };
        for (number, entry) in kit.hooks.iter().enumerate() {
            let Some(mut hook) = take(kit, entry) else { continue };
            if let Some(command) = hook.command().map(|command| format!("echo {number} >>'{log}'; {command}"))
            {
                hook.handler["command"] = command.into();
            }
            hook.add_to(&mut file);
        }
        file
    }
}

fn fired_hooks(home: &Path) -> BTreeSet<usize> {
    read_within(home, FIRED).unwrap_or_default().lines().flat_map(str::parse).collect()
}

fn shown(path: &Path) -> String {
    path.display().to_string()
}

fn words(line: &str) -> Vec<String> {
    line.split(' ').map(Into::into).collect()
}

/// An ordinary file in a folder that an agent could write, so a link out of it is not followed.
fn read_within(folder: &Path, path: impl AsRef<Path>) -> Option<String> {
    let real: PathBuf = fs::canonicalize(folder.join(path)).ok()?;
    let file = (real.starts_with(folder) && real.is_file()).then(|| File::read(&real).ok())??;
    Some(file.text().into())
}
