//! A temporary repository with a home of its own and a cleared environment.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::Arc,
};

use serde_json::Value;
use tempfile::TempDir;

pub const BINARY: &str = env!("CARGO_BIN_EXE_git-harness");

#[derive(Clone)]
pub struct Repo {
    scratch: Arc<TempDir>,
    /// Where commands run.
    pub dir: PathBuf,
    pub env: Vec<(String, String)>,
}

#[derive(Debug)]
pub struct Output {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, status, "stdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }

    /// Asserts that `text` was printed, on either stream.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        let found = self.stdout.contains(text) || self.stderr.contains(text);
        assert!(found, "no {text:?} in stdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }
}

impl Repo {
    pub fn new() -> Self {
        Self::init(&[])
    }

    /// With more flags for `git init`.
    pub fn init(flags: &[&str]) -> Self {
        let scratch = Arc::new(TempDir::new().unwrap());
        let repo =
            Self { dir: scratch.path().canonicalize().unwrap().join("repo"), scratch, env: Vec::new() };
        for folder in [&repo.dir, &repo.home(), &repo.outside("tmp")] {
            fs::create_dir(folder).unwrap();
        }
        fs::write(repo.home().join(".gitconfig"), "[user]\nname = Test\nemail = test@example.com\n").unwrap();
        repo.git(&[&["init", "-q", "-b", "main"], flags].concat());
        repo
    }

    /// A path beside the repo, removed with it.
    pub fn outside(&self, name: &str) -> PathBuf {
        self.scratch.path().canonicalize().unwrap().join(name)
    }

    pub fn home(&self) -> PathBuf {
        self.outside("home")
    }

    /// The same surroundings, with commands run in another folder.
    pub fn at(&self, folder: impl AsRef<Path>) -> Self {
        Self { dir: self.dir.join(folder), ..self.clone() }
    }

    pub fn with_env(&self, name: &str, value: &str) -> Self {
        let mut repo = self.clone();
        repo.env.push((name.into(), value.into()));
        repo
    }

    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> &Self {
        let path = self.dir.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    /// Writes an executable `sh` script, and returns its full path.
    pub fn script(&self, path: impl AsRef<Path>, body: &str) -> String {
        let path = self.dir.join(path);
        self.write(&path, format!("#!/bin/sh\n{body}\n"));
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
        path.display().to_string()
    }

    #[track_caller]
    pub fn read(&self, path: impl AsRef<Path>) -> String {
        fs::read_to_string(self.dir.join(path)).unwrap()
    }

    pub fn command(&self, program: &str) -> Command {
        let path =
            format!("{}:{}", Path::new(BINARY).parent().unwrap().display(), std::env::var("PATH").unwrap());
        let mut command = Command::new(program);
        command.current_dir(&self.dir).stdin(Stdio::null()).env_clear();
        command.env("PATH", path).env("HOME", self.home()).env("TMPDIR", self.outside("tmp"));
        command.env("GIT_CONFIG_NOSYSTEM", "1").env("LANG", "C.UTF-8").envs(self.env.iter().cloned());
        command
    }

    pub fn run(&self, program: &str, args: &[&str]) -> Output {
        let output = self.command(program).args(args).output().unwrap();
        Output {
            status: output.status.code().unwrap_or(-1),
            stdout: String::from_utf8_lossy(&output.stdout).into(),
            stderr: String::from_utf8_lossy(&output.stderr).into(),
        }
    }

    /// Runs git, which must succeed, and returns what it printed, trimmed.
    #[track_caller]
    pub fn git(&self, args: &[&str]) -> String {
        self.run("git", args).exits(0).stdout.trim().to_owned()
    }

    /// Commits everything, and returns the commit's id.
    #[track_caller]
    pub fn commit(&self, message: &str) -> String {
        self.git(&["add", "-A"]);
        self.git(&["commit", "-q", "--allow-empty", "-m", message]);
        self.git(&["rev-parse", "HEAD"])
    }

    pub fn harness(&self, args: &[&str]) -> Output {
        self.run("git", &[&["harness"], args].concat())
    }

    /// Runs `git harness ARGS --json`, which must succeed.
    #[track_caller]
    pub fn json(&self, args: &[&str]) -> Value {
        serde_json::from_str(&self.harness(&[args, &["--json"]].concat()).exits(0).stdout).unwrap()
    }
}
