//! One `harbor run`, and the folder that it fills.

use std::{
    collections::HashSet,
    fs,
    os::unix::process::CommandExt,
    path::PathBuf,
    process::{Child, Command, ExitStatus, Stdio},
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use super::trial::Trial;
use crate::{
    base::{AtPath, Error, Result, secrets, text},
    config::HarborConfig,
    harness::{Harness, Project, without_evals},
    process,
};

pub const AGENT_SOURCE: &str = include_str!("agent.py");
pub const AGENT_CLASS: &str = "git_harness_agent:Harnessed";
pub const VERIFIER_CLASS: &str = "git_harness_agent:OwnVerifier";
const JOB_NAME: &str = "job";
const LOG: &str = "harbor.log";
/// How long Harbor gets to take its containers down.
const GRACE: Duration = Duration::from_secs(60);

/// Not run under a keeper, which would kill it outright and leave its containers running, and billed.
pub struct HarborJob {
    harbor: Child,
    folder: PathBuf,
    taken: HashSet<PathBuf>,
}

impl HarborJob {
    pub fn start(
        project: &Project,
        config: &HarborConfig,
        harness: &Harness,
        settings: &Value,
    ) -> Result<Self> {
        let name =
            format!("{}-{:08x}", jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S"), rand::random::<u32>());
        let folder = project.repo.state_dir().join("harbor").join(name);
        let mut files = without_evals(&harness.files)
            .filtered(|path| !project.layout.is_project_file(path))
            .inside("harness");
        files.put("git_harness_agent.py", AGENT_SOURCE);
        files.put("agent.json", json!({ "name": config.agent, "owner": std::process::id() }).to_string());
        files.put("settings.json", format!("{settings:#}"));
        files.write(&folder)?;

        let root = &project.config.root;
        let program = config.program.clone().filter(|argv| !argv.is_empty()).unwrap_or(vec!["harbor".into()]);
        let program = process::resolve(&program, root);
        let inherited = std::env::var_os("PYTHONPATH");
        let modules = [folder.clone(), root.clone()]
            .into_iter()
            .chain(inherited.iter().flat_map(std::env::split_paths));
        let log = fs::File::create(folder.join(LOG)).at(&folder)?;
        let mut command = Command::new(&program[0]);
        command.args(&program[1..]).args(["run", "--config"]).arg(folder.join("settings.json"));
        command.args(&config.args).args(["--job-name", JOB_NAME, "--jobs-dir"]).arg(&folder);
        command.env("PYTHONPATH", std::env::join_paths(modules).map_err(std::io::Error::other).at(root)?);
        command.env("PYTHONDONTWRITEBYTECODE", "1").current_dir(root).process_group(0);
        command.stdin(Stdio::null()).stdout(log.try_clone().at(&folder)?).stderr(log);
        let harbor = command.spawn().map_err(|error| {
            Error::input(format!("cannot start `{}`: {error}", program[0]))
                .hint("install it with `uv tool install harbor`, or set `program` under [executor.harbor]")
        })?;
        Ok(Self { harbor, folder, taken: HashSet::new() })
    }

    pub fn ended(&mut self) -> Result<Option<ExitStatus>> {
        self.harbor.try_wait().at("harbor")
    }

    /// A finished trial that is `wanted` and was not taken before.
    pub fn take_trial(&mut self, wanted: impl Fn(&Trial) -> bool) -> Option<Trial> {
        let folders = fs::read_dir(self.folder.join(JOB_NAME)).ok()?.flatten().map(|entry| entry.path());
        let trial =
            folders.filter(|folder| !self.taken.contains(folder)).filter_map(Trial::read).find(wanted)?;
        self.taken.insert(trial.folder.clone());
        Some(trial)
    }

    pub fn failure(&self, status: ExitStatus) -> Error {
        let path = self.folder.join(LOG);
        let log = fs::read(&path).unwrap_or_default();
        let said = text::clip(secrets::redact(&String::from_utf8_lossy(&log)).trim(), 1500).into_owned();
        let message = format!("Harbor ended before its trials did ({status}):\n{said}");
        let error = if self.taken.is_empty() { Error::input(message) } else { Error::stopped(message) };
        error.hint(format!("fix what it reports in {}, then run the same command again", path.display()))
    }
}

impl Drop for HarborJob {
    fn drop(&mut self) {
        if !matches!(self.ended(), Ok(None)) {
            return;
        }
        // SAFETY: a plain system call, on a child that has not been waited for.
        unsafe { libc::kill(self.harbor.id() as libc::pid_t, libc::SIGTERM) };
        let asked = Instant::now();
        while matches!(self.ended(), Ok(None)) && asked.elapsed() < GRACE {
            std::thread::sleep(Duration::from_millis(20));
        }
        let _ = self.harbor.kill().and_then(|()| self.harbor.wait());
    }
}
