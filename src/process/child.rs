//! A running program and its pipes.

use std::{
    io::{self, Read},
    net::Shutdown,
    os::{
        fd::AsRawFd,
        unix::{net::UnixStream, process::ExitStatusExt},
    },
    process::{ExitStatus, Stdio},
    time::{Duration, Instant},
};

use futures_util::future::{maybe_done, try_join};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt},
    process::{ChildStderr, ChildStdin, ChildStdout, Command},
    time::{sleep, timeout},
};

use super::{End, Exit, Program, Scratch, keeper};
use crate::base::{AtPath, Error, Result, secrets};

/// How long to wait for what should be instant: the last output, and the keeper's clean-up.
const GRACE: Duration = Duration::from_secs(2);

/// Dropping it ends the program and all that the program started.
pub struct Child {
    keeper: tokio::process::Child,
    lifeline: UnixStream,
    /// The private temporary folder of a program in the sandbox.
    temporary: Option<Scratch>,
}

pub struct Pipes {
    pub stdin: ChildStdin,
    pub stdout: ChildStdout,
    pub stderr: ChildStderr,
}

pub(super) fn command(argv: &[String], program: &Program) -> Command {
    let mut command = Command::new(argv.first().map_or("", String::as_str));
    command.args(argv.iter().skip(1)).current_dir(&program.dir);
    // Under a git hook these would point the program's own git at our repo.
    for name in ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX"] {
        command.env_remove(name);
    }
    command
}

impl Child {
    /// `confine` runs between fork and exec, so it may only make system calls.
    pub(super) fn start(
        mut command: Command,
        program: &Program,
        temporary: Option<Scratch>,
        confine: impl Fn() -> io::Result<()> + Send + Sync + 'static,
    ) -> Result<(Self, Pipes)> {
        let (lifeline, keepers_end) = UnixStream::pair().at("socket pair")?;
        lifeline.set_read_timeout(Some(GRACE)).at("socket pair")?;
        command.env("PWD", &program.dir).envs(program.env.iter().cloned());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        // SAFETY: both steps make only async-signal-safe calls.
        unsafe { command.pre_exec(move || keeper::fork(keepers_end.as_raw_fd()).and_then(|()| confine())) };
        let mut keeper = command.spawn().map_err(|error| {
            let name = program.argv.first().map_or("", String::as_str);
            Error::input(format!("cannot start `{name}`: {error}")).hint(
                "give the program and each argument as a string of its own, and check that the program and \
                 its interpreter are installed and executable",
            )
        })?;
        let (Some(stdin), Some(stdout), Some(stderr)) =
            (keeper.stdin.take(), keeper.stdout.take(), keeper.stderr.take())
        else {
            unreachable!("all three are piped")
        };
        Ok((Self { keeper, lifeline, temporary }, Pipes { stdin, stdout, stderr }))
    }

    /// Waits until the program has ended, and with it all that it started.
    pub async fn wait(&mut self) -> End {
        let _ = self.keeper.wait().await;
        let mut status = [0; 4];
        let reported = self.lifeline.read_exact(&mut status).ok();
        let code = reported.and_then(|()| ExitStatus::from_raw(i32::from_ne_bytes(status)).code());
        code.map_or(End::Signal, End::Status)
    }

    /// Feeds the program its input, and collects its output within the program's limits.
    pub async fn finish(self, pipes: Pipes, program: &Program) -> Exit {
        self.finish_when(pipes, program, |_| false).await
    }

    /// Like [`Child::finish`], but the program is stopped, and has succeeded, once its output is `enough`.
    pub async fn finish_when(
        mut self,
        pipes: Pipes,
        program: &Program,
        enough: impl Fn(&[u8]) -> bool,
    ) -> Exit {
        let started = Instant::now();
        let Pipes { mut stdin, stdout, stderr } = pipes;
        let (mut out, mut err) = (Vec::new(), Vec::new());
        let end = {
            let feed = async move {
                // A program need not read its input.
                let _ = stdin.write_all(&program.stdin).await;
                drop(stdin);
                std::future::pending().await
            };
            let cap = program.max_output;
            let mut drain = std::pin::pin!(maybe_done(try_join(
                collect(stdout, &mut out, cap, enough),
                collect(stderr, &mut err, cap, |_| false),
            )));
            let cut_short = async {
                drain.as_mut().await;
                match drain.as_mut().output_mut() {
                    Some(Err(end)) => *end,
                    _ => std::future::pending().await,
                }
            };
            let end = tokio::select! {
                biased;
                end = cut_short => end,
                end = self.wait() => end,
                () = sleep(program.timeout) => End::Timeout,
                () = feed => unreachable!("it never ends"),
            };
            self.stop();
            let _ = timeout(GRACE, drain.as_mut()).await;
            if let Some(Err(end)) = drain.output_mut() { *end } else { end }
        };
        let stderr = secrets::redact(&String::from_utf8_lossy(&err)).into_owned();
        let stdout = String::from_utf8_lossy(&out).into_owned();
        let mut exit = Exit { end, stdout, stderr, seconds: started.elapsed().as_secs_f64() };
        if self.temporary.is_some() && !exit.succeeded() {
            exit.stderr += &denial(&exit.stderr).unwrap_or_default();
        }
        exit
    }

    /// Returns once the keeper is gone, so that nothing writes into a folder that is removed next.
    fn stop(&mut self) {
        let _ = self.lifeline.shutdown(Shutdown::Write);
        let _ = self.lifeline.read_to_end(&mut Vec::new());
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.stop();
    }
}

/// Gives an end of its own if there are more than `cap` bytes, or `enough`.
async fn collect(
    pipe: impl AsyncRead + Unpin,
    bytes: &mut Vec<u8>,
    cap: usize,
    enough: impl Fn(&[u8]) -> bool,
) -> Result<(), End> {
    let mut pipe = pipe.take((cap as u64).saturating_add(1));
    while pipe.read_buf(bytes).await.is_ok_and(|read| read > 0) {
        if enough(bytes) {
            return Err(End::Status(0));
        }
    }
    if bytes.len() > cap { Err(End::TooMuchOutput) } else { Ok(()) }
}

/// The kernel does not tell us what it denied, so this goes by the program's own complaint.
fn denial(stderr: &str) -> Option<String> {
    let denied = |line: &&str| {
        ["permission denied", "operation not permitted"]
            .iter()
            .any(|words| line.to_lowercase().contains(words))
    };
    let line = stderr.lines().rfind(denied)?;
    let path = line.split([' ', '\'', '"', ':', '‘', '’']).rfind(|word| word.starts_with('/'))?;
    Some(format!(
        "\nThe sandbox may have denied {path}; `read` and `write` under [sandbox] allow more paths.\n"
    ))
}
