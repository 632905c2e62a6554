use clap::CommandFactory;

use crate::{
    base::Result,
    cli::{Cli, Ui},
};

/// Print a completion script for your shell
#[derive(clap::Args)]
pub struct Args {
    shell: clap_complete::Shell,
}

pub async fn run(args: Args, ui: &Ui) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "git-harness", &mut script);
    let script = String::from_utf8_lossy(&script);
    ui.show(&script, || script.to_string());
    Ok(())
}
