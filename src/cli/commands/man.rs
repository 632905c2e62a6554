use std::{fmt::Write, path::PathBuf};

use clap::CommandFactory;

use crate::{
    base::{AtPath, Result},
    cli::{Cli, Ui},
};

/// Install the man pages, so that `git harness --help` works
#[derive(clap::Args)]
pub struct Args {
    /// A folder on your man path [default: ../share/man from this program, where `man` looks by itself]
    folder: Option<PathBuf>,
    /// Print the command reference as Markdown instead
    #[arg(long, conflicts_with = "folder")]
    markdown: bool,
}

pub async fn run(args: Args, ui: &Ui) -> Result<()> {
    let command = Cli::command().disable_help_subcommand(true);
    if args.markdown {
        let mut text = String::from(
            "# Commands\n\nWritten by `git harness man --markdown`. Every command takes `--json`, and then prints one JSON value.\n",
        );
        let _ = writeln!(text, "\n{}", command.get_after_help().unwrap_or_default());
        command.get_subcommands().for_each(|sub| describe(sub, "git harness", &mut text));
        ui.show(&text, || text.clone());
        return Ok(());
    }
    let program = std::env::current_exe().at("this program")?;
    let beside = || program.ancestors().nth(2).unwrap_or(&program).join("share/man");
    let folder = args.folder.unwrap_or_else(beside).join("man1");
    std::fs::create_dir_all(&folder).and_then(|()| clap_mangen::generate_to(command, &folder)).at(&folder)?;
    ui.show(&serde_json::json!({ "folder": folder.to_string_lossy() }), || {
        format!("Installed the man pages in {}.", folder.display())
    });
    Ok(())
}

fn describe(command: &clap::Command, parent: &str, text: &mut String) {
    if command.is_hide_set() {
        return;
    }
    let name = format!("{parent} {}", command.get_name());
    let about = command.get_long_about().or(command.get_about()).unwrap_or_default().to_string();
    let about =
        about.split_once("\n\n").map_or(format!("{about}."), |(first, rest)| format!("{first}. {rest}"));
    let mut bare = command.clone().bin_name(&name).disable_help_flag(true).disable_help_subcommand(true);
    bare = bare.term_width(110).help_template("{usage}\n\n{all-args}");
    let _ = writeln!(
        text,
        "\n## {}\n\n{about}\n\n```text\n{}\n```",
        &name["git harness ".len()..],
        bare.render_help().to_string().trim_end()
    );
    command.get_subcommands().for_each(|sub| describe(sub, &name, text));
}
