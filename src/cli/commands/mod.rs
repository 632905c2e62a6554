//! The commands, in the order that `help` lists them.

use super::Ui;
use crate::base::Result;

/// Each command's module has `Args`, whose comment is its help, and `async fn run(Args, &Ui)`.
macro_rules! commands {
    ($($variant:ident: $module:ident,)*) => {
        #[derive(clap::Subcommand)]
        pub enum Command {
            $($variant($module::Args),)*
        }

        impl Command {
            pub async fn run(self, ui: &Ui) -> Result<()> {
                match self {
                    $(Self::$variant(args) => Box::pin($module::run(args, ui)).await,)*
                }
            }
        }
    };
}

mod ablate;
mod add;
mod adopt;
mod analyze;
mod blame;
mod check;
mod completions;
mod compose;
mod demo;
mod diff;
mod fetch;
mod gate;
mod gc;
mod hook;
mod init;
mod label;
mod library;
mod log;
mod man;
mod pr;
mod probe;
mod propose;
mod push;
mod reflect;
mod report;
mod revert;
mod run;
mod schema;
mod show;
mod solve;
mod status;
mod tasks;
mod trim;

commands! {
    // Start
    Demo: demo,
    Init: init,
    Label: label,
    Check: check,
    Hook: hook,

    // Improve
    Run: run,
    Propose: propose,
    Probe: probe,
    Compose: compose,
    Adopt: adopt,
    Reflect: reflect,

    // Open-ended tasks
    Solve: solve,
    Tasks: tasks,
    Analyze: analyze,
    Add: add,

    // Look
    Status: status,
    Log: log,
    Show: show,
    Diff: diff,
    Report: report,
    Library: library,

    // Team
    Pr: pr,
    Gate: gate,
    Push: push,
    Fetch: fetch,
    Revert: revert,
    Gc: gc,

    // Explain
    Blame: blame,
    Ablate: ablate,
    Trim: trim,

    // Install
    Man: man,
    Completions: completions,
    Schema: schema,
}
