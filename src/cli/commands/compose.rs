use super::run::{SearchArgs, show};
use crate::{
    base::Result,
    cli::Ui,
    probe::Bench,
    round::{Lock, Round, Run},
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
    let round = Round::new(&bench)?;
    let run = Run::open(&round, args.search.options()?).await?;
    run.compose().await?;
    show(ui, &run.summary()?);
    Ok(())
}
