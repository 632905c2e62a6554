//! The command line: one file per command, and the only code that prints.

mod commands;
mod overview;
mod progress;
mod pull_requests;
mod review;
mod ui;

use std::{process::ExitCode, time::Duration};

use clap::{CommandFactory, FromArgMatches, Parser};
use tokio::{
    runtime::Runtime,
    signal::unix::{SignalKind, signal},
    sync::mpsc,
};
use ui::Ui;

use crate::base::{AtPath, Error, Kind, Result};

/// How long a busy command has to take a signal.
const GRACE: Duration = Duration::from_secs(5);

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
    command: Option<commands::Command>,
}

/// The parser, with a help that lists the commands by job.
fn parser() -> clap::Command {
    let cli = Cli::command();
    let line = |name: &&str| {
        let about = cli.find_subcommand(name).and_then(clap::Command::get_about);
        format!("  {name:12} {}\n", about.map(ToString::to_string).unwrap_or_default())
    };
    let group = |(heading, names): &(&str, &[&str])| {
        format!("{heading}:\n{}\n", names.iter().map(line).collect::<String>())
    };
    let groups: String = commands::GROUPS.iter().map(group).collect();
    cli.help_template(format!(
        "{{about}}\n\n{{usage-heading}} {{usage}}\n\n{groups}Options:\n{{options}}{{after-help}}"
    ))
}

pub fn main() -> ExitCode {
    let cli = match parser().try_get_matches().and_then(|matches| Cli::from_arg_matches(&matches)) {
        Ok(cli) => cli,
        Err(help) if !help.use_stderr() => help.exit(),
        Err(usage) => {
            let mut flags = std::env::args_os().take_while(|arg| arg != "--");
            Ui::new(flags.any(|arg| arg == "--json")).misused(&usage.to_string());
            return ExitCode::from(Kind::Input as u8);
        }
    };
    let ui = Ui::new(cli.json);
    let result = cli.command.map_or_else(|| overview::show(&ui), |command| run(command, &ui));
    if !result.as_ref().is_err_and(|error| error.kind == Kind::Stopped) {
        ui.finish();
    }
    match result {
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
    let runtime = runtime()?;
    let mut signals = watch_signals()?;
    let result = tokio::task::LocalSet::new().block_on(&runtime, async {
        // Dropping the receiver tells the watcher that the signal is taken, however long the clean-up lasts.
        let interrupted = async move { signals.recv().await };
        tokio::select! {
            result = command.run(ui) => result,
            _ = interrupted => Err(Error::stopped("interrupted").hint("run the same command again to resume")),
        }
    });
    runtime.shutdown_background();
    result
}

fn runtime() -> Result<Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build().at("runtime")
}

/// Passes Ctrl-C or TERM on. A command too busy to take it is ended from here.
fn watch_signals() -> Result<mpsc::Receiver<()>> {
    let (runtime, (sender, receiver)) = (runtime()?, mpsc::channel(1));
    let listen = |kind| runtime.block_on(async { signal(kind) }).at("signal handler");
    let (mut interrupt, mut terminate) = (listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?);
    std::thread::spawn(move || {
        runtime.block_on(async {
            tokio::select! { _ = interrupt.recv() => {} _ = terminate.recv() => {} }
            let _ = sender.try_send(());
            if tokio::time::timeout(GRACE, sender.closed()).await.is_err() {
                std::process::exit(Kind::Stopped as i32);
            }
        })
    });
    Ok(receiver)
}
