use std::fmt::Write;

use super::run::{SearchArgs, bench, show};
use crate::{
    base::Result,
    cli::Ui,
    round::{Context, Driver, Lock, Run},
};

/// Probe the base, and ask the editors for candidates
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    search: SearchArgs,
    /// Lay out the missions and the evidence, and leave the editing to you
    #[arg(long)]
    manual: bool,
}

pub async fn run(args: Args, ui: &Ui) -> Result<()> {
    let options = args.search.options(if args.manual { Driver::Person } else { Driver::Commands })?;
    let bench = bench(ui, &options)?;
    let _lock = Lock::take(&bench.project().repo)?;
    let context = Context::new(&bench)?;
    let run = Run::open(&context, options).await?;
    if !args.manual {
        run.propose().await?;
        show(ui, &context.history, &run.summary()?);
        return Ok(());
    }
    let missions = run.lay_out().await?;
    ui.show(&serde_json::json!({ "missions": missions }), || {
        let mut text = String::new();
        for laid_out in &missions {
            let _ = writeln!(
                text,
                "{}\n  mission:  {}\n  evidence: {}",
                laid_out.branch,
                laid_out.mission.display(),
                laid_out.evidence.display()
            );
        }
        text + "\nNext: `git switch` to a branch and commit your edits, with your reasons as the message.\n\
                Then switch back and `git harness run`. A branch that you leave alone means no change."
    });
    Ok(())
}
