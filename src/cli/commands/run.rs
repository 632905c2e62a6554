use std::path::Path;

use crate::{
    analyze::Analysis,
    base::Result,
    cli::{Ui, desk::Desk},
    history::{Mode, Summary},
    probe::Bench,
    report::{self, Table, thousands},
    round::{Consent, Estimate, Lock, Options, Round, Run},
};

/// Run a whole round, and adopt the winner if the held-out cases prove its gain
///
/// A round that was stopped, or begun step by step, is continued. No call is made twice.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    search: SearchArgs,
    /// Leave a winner for review, and do not move the branch
    #[arg(long)]
    no_adopt: bool,
    /// Estimate calls, tokens and money, and spend nothing
    #[arg(long)]
    dry_run: bool,
}

#[derive(clap::Args)]
pub struct SearchArgs {
    /// How many candidates from each editor, or with --mode sequential how many rounds [default: 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=26))]
    k: Option<u32>,
    /// How --k is spent [default: parallel]
    #[arg(long)]
    mode: Option<Mode>,
    /// Start from this version instead of the adopted one, or from a saved analysis
    #[arg(long, value_name = "LABEL|FILE")]
    from: Option<String>,
    /// Probe every version on every training case, not only on the informative ones
    #[arg(long)]
    full: bool,
}

impl SearchArgs {
    pub fn options(self) -> Result<Options> {
        let file = self.from.as_deref().map(Path::new).filter(|path| path.is_file());
        let analysis = file.map(Analysis::load).transpose()?.map(|analysis| analysis.render());
        let from = self.from.filter(|_| analysis.is_none());
        Ok(Options { k: self.k, mode: self.mode, from, analysis, full: self.full })
    }
}

pub async fn run(args: Args, ui: &Ui) -> Result<()> {
    let bench = Bench::new(&ui.services()?)?;
    let options = args.search.options()?;
    if args.dry_run {
        let estimates = Round::new(&bench)?.estimate(&options)?;
        ui.show(&serde_json::json!({ "estimate": estimates }), || estimate(&estimates));
        return Ok(());
    }
    let _lock = Lock::take(&bench.project().repo)?;
    let round = Round::new(&bench)?;
    let history = &round.history;
    let desk = if args.no_adopt { None } else { Desk::for_winners(history, ui)? };
    // The last round is not over until its winner has reached the forge.
    if let Some((desk, start)) = desk.as_ref().zip(history.last_run()?) {
        let last = history.summary(&start)?;
        if desk
            .waiting(&last)?
            .is_some_and(|winner| history.pull(winner.commit).is_ok_and(|pull| pull.is_none()))
        {
            return hand_in(ui, &round, Some(desk), last).await;
        }
    }
    let run = Run::open(&round, options).await?;
    run.finish(Consent {
        withheld: args.no_adopt.then(|| "you asked not to adopt".into()),
        ..Consent::default()
    })
    .await?;
    hand_in(ui, &round, desk.as_ref(), run.summary()?).await
}

/// Opens the pull request for a winner that waits for one, and shows the round either way.
pub async fn hand_in(
    ui: &Ui,
    round: &Round<'_>,
    desk: Option<&Desk<'_>>,
    mut summary: Summary,
) -> Result<()> {
    let mut sent = Ok(());
    if let Some(desk) = desk
        && let Some(winner) = desk.waiting(&summary)?
    {
        sent = desk.send(round, winner.clone()).await.map(drop);
        summary.pull_request = round.history.pull(winner.commit)?;
    }
    show(ui, &summary);
    sent
}

pub fn show(ui: &Ui, summary: &Summary) {
    ui.show(summary, || report::run::text(summary));
}

fn estimate(estimates: &[Estimate]) -> String {
    let mut table = Table::new(["role", "calls", "tokens", "cost"]);
    for Estimate { role, calls, tokens, usd } in estimates {
        table.row([
            role.name().into(),
            thousands(*calls),
            tokens.map_or("unknown".into(), thousands),
            report::run::money(*usd),
        ]);
    }
    format!(
        "{table}\nA rough estimate, if every editor gives a candidate. A cost needs `price` in .harness.toml. Nothing was spent."
    )
}
