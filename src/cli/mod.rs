//! The command line: one file per command, and the only code that prints.

mod commands;
mod desk;
mod progress;
mod ui;

use std::process::ExitCode;

use clap::Parser;
use tokio::signal::unix::{SignalKind, signal};
use ui::Ui;

use crate::base::{AtPath, Error, Result};

/// Improve an LLM agent's prompt, skills, scripts and hooks inside your git repo, with proof.
#[derive(Parser)]
#[command(name = "git-harness", bin_name = "git harness", version, max_term_width = 100)]
#[command(
    after_help = "Exit status: 0 done, whatever the verdict; 1 a rule or the gate said no; 2 bad usage, config or data; \
                        3 stopped early, and the same command resumes."
)]
struct Cli {
    /// Print the result as one JSON value
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    command: commands::Command,
}

pub fn main() -> ExitCode {
    let cli = Cli::parse();
    let ui = Ui::new(cli.json);
    match run(cli.command, &ui) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            ui.fail(&error);
            ExitCode::from(error.kind as u8)
        }
    }
}

/// A signal drops the command, and with it every child process and temporary folder that it owns.
fn run(command: commands::Command, ui: &Ui) -> Result<()> {
    // One thread: the work is waiting for others, and nothing then needs a lock.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().at("runtime")?;
    let result = tokio::task::LocalSet::new().block_on(&runtime, async {
        let listen = |kind| signal(kind).at("signal handler");
        let (mut interrupt, mut terminate) =
            (listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?);
        tokio::select! {
            result = command.run(ui) => return result,
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
        Err(Error::stopped("interrupted").hint("run the same command again to resume"))
    });
    runtime.shutdown_background();
    result
}
