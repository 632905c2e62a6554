use super::run::{SearchArgs, show};
use crate::{
    base::Result,
    cli::Ui,
    probe::Bench,
    round::{Context, Driver, Lock, Run},
};

/// Probe the round's candidates, merge them, and probe the merge
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    search: SearchArgs,
}

pub async fn run(args: Args, ui: &Ui) -> Result<()> {
    let bench = Bench::new(&ui.services()?)?;
    let _lock = Lock::take(&bench.project().repo)?;
    let context = Context::new(&bench)?;
    let run = Run::open(&context, args.search.options(Driver::Commands)?).await?;
    run.compose().await?;
    show(ui, &run.summary()?);
    Ok(())
}
