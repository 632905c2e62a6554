use super::run::{SearchArgs, bench, show};
use crate::{
    base::Result,
    cli::Ui,
    round::{Context, Driver, Lock, Run},
};

/// Probe the candidates, merge them, and probe the merge
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    search: SearchArgs,
}

pub async fn run(args: Args, ui: &Ui) -> Result<()> {
    let options = args.search.options(Driver::Commands)?;
    let bench = bench(ui, &options)?;
    let _lock = Lock::take(&bench.project().repo)?;
    let context = Context::new(&bench)?;
    let run = Run::open(&context, options).await?;
    run.compose().await?;
    show(ui, &context.history, &run.summary()?);
    Ok(())
}
