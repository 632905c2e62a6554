use crate::{base::Result, cli::Ui, config};

/// Print the JSON Schema of .harness.toml, for editors and linters
#[derive(clap::Args)]
pub struct Args {
    /// Print the config reference as Markdown instead
    #[arg(long)]
    markdown: bool,
}

pub async fn run(args: Args, ui: &Ui) -> Result<()> {
    let schema = config::reference::schema();
    ui.show(&schema, || {
        if args.markdown { config::reference::markdown(&schema) } else { format!("{schema:#}") }
    });
    Ok(())
}
