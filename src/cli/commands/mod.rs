//! The commands, grouped by job as the help lists them.

use super::Ui;
use crate::base::Result;

/// Each command's module has `Args`, whose comment is its help, and `async fn run(Args, &Ui)`.
macro_rules! commands {
    ($($heading:literal { $($variant:ident: $module:ident),* })*) => {
        /// The commands under each heading of the help.
        pub const GROUPS: &[(&str, &[&str])] = &[$(($heading, &[$(stringify!($module)),*])),*];

        #[derive(clap::Subcommand)]
        pub enum Command {
            $($($variant($module::Args),)*)*
        }

        impl Command {
            pub async fn run(self, ui: &Ui) -> Result<()> {
                match self {
                    $($(Self::$variant(args) => Box::pin($module::run(args, ui)).await,)*)*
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
mod skill;
mod solve;
mod status;
mod tasks;
mod trim;

commands! {
    "Start here" { Demo: demo, Init: init, Check: check, Run: run, Status: status }
    "Review and share" { Show: show, Diff: diff, Log: log, Report: report, Adopt: adopt, Pr: pr, Revert: revert, Push: push, Fetch: fetch }
    "Guard changes" { Gate: gate, Hook: hook }
    "Get cases" { Label: label, Tasks: tasks }
    "Understand" { Probe: probe, Analyze: analyze, Blame: blame, Ablate: ablate, Trim: trim, Library: library }
    "A run, part by part" { Propose: propose, Compose: compose, Reflect: reflect }
    "Work on one task" { Solve: solve, Add: add }
    "Set up and tidy" { Skill: skill, Man: man, Completions: completions, Schema: schema, Gc: gc }
}
