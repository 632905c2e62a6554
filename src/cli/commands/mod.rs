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

mod completions;
mod tasks;

commands! {
    // Start

    // Improve

    // Open-ended tasks
    Tasks: tasks,

    // Look

    // Team

    // Explain

    // Install
    Completions: completions,
}
