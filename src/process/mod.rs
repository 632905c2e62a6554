//! Other programs: run to their end, confined where a model drives them, and never left behind.

mod child;
mod grants;
mod keeper;
#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(not(target_os = "linux"), path = "macos.rs")]
mod platform;
mod runtime;
mod sandbox;
mod scratch;

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

pub use child::{Child, Pipes};
pub use runtime::interpreter;
pub use sandbox::Sandbox;
pub use scratch::Scratch;

use crate::{
    base::{Result, file_name, secrets, text},
    record::Failure,
};

#[derive(Clone, Debug)]
pub struct Program {
    pub argv: Vec<String>,
    /// The working directory. In the sandbox it may be written.
    pub dir: PathBuf,
    pub stdin: Vec<u8>,
    /// Set on top of what the program inherits.
    pub env: Vec<(String, String)>,
    pub timeout: Duration,
    /// The most bytes on each of stdout and stderr.
    pub max_output: usize,
    /// What the sandbox also lets it read. These are granted as they are, even a verifier.
    pub read: Vec<PathBuf>,
    /// What the sandbox also lets it write.
    pub write: Vec<PathBuf>,
}

impl Program {
    pub fn new(argv: impl IntoIterator<Item = impl Into<String>>, dir: impl AsRef<Path>) -> Self {
        Self {
            argv: argv.into_iter().map(Into::into).collect(),
            dir: dir.as_ref().to_owned(),
            stdin: Vec::new(),
            env: Vec::new(),
            timeout: Duration::from_secs(600),
            max_output: 32 << 20,
            read: Vec::new(),
            write: Vec::new(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    Status(i32),
    Signal,
    Timeout,
    TooMuchOutput,
}

impl End {
    /// `EX_TEMPFAIL`: what the program depends on is down.
    pub const OUTAGE: Self = Self::Status(75);

    pub fn failure(self) -> Option<Failure> {
        match self {
            Self::Status(0) => None,
            Self::Status(_) | Self::Signal => Some(Failure::Crashed),
            Self::Timeout => Some(Failure::Timeout),
            Self::TooMuchOutput => Some(Failure::TooMuchOutput),
        }
    }
}

/// How a program ended and what it printed. Keys are redacted from `stderr`; `stdout` may be scored, so it is whole.
#[derive(Clone, Debug)]
pub struct Exit {
    pub end: End,
    pub stdout: String,
    pub stderr: String,
    pub seconds: f64,
}

impl Exit {
    pub fn succeeded(&self) -> bool {
        self.end == End::Status(0)
    }

    /// "exited with status 1: ...", to follow the program's name in a message.
    pub fn describe(&self) -> String {
        let end = match self.end {
            End::Status(status) => format!("exited with status {status}"),
            End::Signal => "was killed by a signal".into(),
            End::Timeout => format!("was stopped after {:.0} s", self.seconds),
            End::TooMuchOutput => return "printed too much and was stopped".into(),
        };
        match [&self.stderr, &self.stdout].into_iter().find(|said| !said.trim().is_empty()) {
            Some(said) => format!("{end}: {}", text::clip(&secrets::redact(said.trim()), 1500)),
            None => end,
        }
    }
}

/// Runs a program that the user wrote, with the user's rights and environment.
pub async fn run(program: Program) -> Result<Exit> {
    let (child, pipes) = spawn(&program)?;
    Ok(child.finish(pipes, &program).await)
}

/// Like [`run`], for a caller that works the pipes and keeps the time itself.
pub fn spawn(program: &Program) -> Result<(Child, Pipes)> {
    Child::start(child::command(&program.argv, program), program, None, || Ok(()))
}

/// The variable that `api_key_env` names, for [`Program::env`]. Its value is a secret from now on.
pub fn key(name: Option<&str>) -> Option<(String, String)> {
    let key = std::env::var(name?).ok()?;
    secrets::remember(&key);
    Some((name?.into(), key))
}

/// A command from the config, fit to run in any folder: the files that it names below `root` become absolute.
pub fn resolve(argv: &[String], root: &Path) -> Vec<String> {
    secrets::notice_arguments(argv);
    let resolve = |(at, argument): (usize, &String)| {
        let on_path = at == 0 && !argument.contains('/') && which::which(argument).is_ok();
        let path: PathBuf = root.join(argument).components().collect();
        if !on_path && path.is_file() { path.display().to_string() } else { argument.clone() }
    };
    argv.iter().enumerate().map(resolve).collect()
}

/// A command as it may be committed: the program and what it runs. Options and folders, which may hold a key or
/// a user's name, are left out.
pub fn name(argv: &[String], root: &Path) -> String {
    let is_plain = |word: &String| word.len() <= 16 && word.chars().all(|c| c.is_ascii_lowercase());
    let subcommands = argv.iter().skip(1).take_while(|word| is_plain(word)).count();
    let says_what_runs = |&(at, word): &(usize, &String)| {
        at <= subcommands
            || argv[at - 1] == "-m" && argv[..at].concat().contains("python")
            || root.join(word).is_file()
    };
    let words = argv.iter().enumerate().filter(says_what_runs).map(|(_, word)| file_name(word));
    text::line(&secrets::redact(&Vec::from_iter(words).join(" ")), 60)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_holds_no_option_and_no_folder() {
        let name = |line: &str| name(&Vec::from_iter(line.split(' ').map(String::from)), Path::new("/bin"));
        assert_eq!(
            name("/home/ann/.venv/bin/python -m triage --auth opaque --out /home/ann"),
            "python triage"
        );
        assert_eq!(name("uv run --env-file /home/ann/none /bin/sh 9f8e7d"), "uv run sh");
    }

    fn shell(script: &str) -> Program {
        Program::new(["sh", "-c", script], "/")
    }

    fn is_alive(id: &str) -> bool {
        // SAFETY: signal 0 only asks.
        unsafe { libc::kill(id.trim().parse().unwrap(), 0) == 0 }
    }

    #[tokio::test]
    async fn each_way_to_end_is_told_apart() {
        let end = async |program| run(program).await.unwrap().end;
        assert_eq!(end(shell("exit 75")).await, End::Status(75));
        assert_eq!(end(shell("kill -9 $$")).await, End::Signal);
        assert_eq!(end(Program { max_output: 1000, ..shell("yes") }).await, End::TooMuchOutput);
        assert_eq!(end(Program { max_output: 1000, ..shell("yes >&2") }).await, End::TooMuchOutput);
        let timeout = Duration::from_millis(50);
        assert_eq!(end(Program { timeout, ..shell("trap '' TERM; sleep 600") }).await, End::Timeout);
        assert!(
            run(Program::new(["no-such-program"], "/"))
                .await
                .unwrap_err()
                .message
                .contains("no-such-program")
        );
    }

    #[tokio::test]
    async fn unread_input_and_held_pipes_do_not_hang() {
        let exit = run(Program { stdin: vec![b'x'; 1 << 20], ..shell("sleep 600 & echo $!") }).await.unwrap();
        assert!(exit.succeeded() && !exit.stdout.is_empty());
        let exit = run(Program { stdin: vec![b'x'; 1 << 20], ..shell("cat") }).await.unwrap();
        assert_eq!(exit.stdout.len(), 1 << 20);
    }

    #[cfg(target_os = "linux")]
    #[tokio::test]
    async fn a_child_that_left_the_group_ends_too() {
        let exit = run(shell("setsid sh -c 'sleep 600 >/dev/null & echo $!'")).await.unwrap();
        assert!(!is_alive(&exit.stdout));
    }

    #[tokio::test]
    async fn dropping_a_child_ends_it() {
        use tokio::io::{AsyncBufReadExt, BufReader};
        let (child, pipes) = spawn(&shell("echo $$; exec sleep 600")).unwrap();
        let id = BufReader::new(pipes.stdout).lines().next_line().await.unwrap().unwrap();
        assert!(is_alive(&id));
        drop(child);
        assert!(!is_alive(&id));
    }
}
