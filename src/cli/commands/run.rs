use std::path::Path;

use crate::{
    analyze::Analysis,
    base::Result,
    cli::{Ui, pull_requests::PullRequests},
    history::{Executors, History, Mode, Summary, private, runs, summary},
    probe::Bench,
    proof::{Partition, Power},
    report,
    round::{self, Consent, Context, Driver, Lock, Options, Run, estimate},
};

/// Search for a better harness, and adopt it if its gain is proven
///
/// It takes rounds until one gains nothing. The gate then tests the best version on cases that its editors never saw.
/// A run that was stopped, or begun with `propose`, is continued.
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
    /// How many candidates from each editor, or with --mode sequential how many rounds. 1 is a single round
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=26))]
    k: Option<u32>,
    /// How --k is spent [default: parallel]
    #[arg(long)]
    mode: Option<Mode>,
    /// Start from this version instead of the adopted one, or from a saved analysis
    #[arg(long, value_name = "VERSION|FILE")]
    from: Option<String>,
    /// Probe every version on every training case, not only on the informative ones
    #[arg(long)]
    full: bool,
    #[command(flatten)]
    executors: Executors,
}

impl SearchArgs {
    pub fn options(self, driver: Driver) -> Result<Options> {
        let file = self.from.as_deref().map(Path::new).filter(|path| path.is_file());
        let analysis = file.map(Analysis::load).transpose()?.map(|analysis| analysis.render());
        let from = self.from.filter(|_| analysis.is_none());
        Ok(Options {
            k: self.k,
            mode: self.mode,
            from,
            analysis,
            full: self.full,
            driver,
            executors: self.executors,
        })
    }
}

/// With the executors of the run that `options` start or continue.
pub fn bench(ui: &Ui, options: &Options) -> Result<Bench> {
    let services = ui.services()?;
    Bench::of(&services, &round::executors(&History::new(&services.project), options)?)
}

pub async fn run(args: Args, ui: &Ui) -> Result<()> {
    let options = args.search.options(Driver::Run)?;
    let bench = bench(ui, &options)?;
    if args.dry_run {
        let history = History::new(bench.project());
        let partition = Partition::held_out(&bench, &*history.notes()?);
        let estimates = estimate::estimate(&bench, &history.head()?.harness, &partition, &options);
        let power = Power::of(&bench, &partition);
        ui.show(&serde_json::json!({ "estimate": estimates, "power": power }), || {
            format!(
                "{}\n\n{}\nNothing was spent.",
                report::forecast::power(&power).join("\n"),
                report::forecast::cost(&estimates)
            )
        });
        return Ok(());
    }
    let _lock = Lock::take(&bench.project().repo)?;
    let context = Context::new(&bench)?;
    let history = &context.history;
    let requests = if args.no_adopt { None } else { PullRequests::for_winners(history, ui)? };
    // The last round is not over until its winner has reached the forge.
    if let Some((requests, start)) = requests.as_ref().zip(runs::last(history)?) {
        let last = summary::of_run(history, &start)?;
        if requests
            .waiting(&last)?
            .is_some_and(|winner| summary::pull(history, winner.commit).is_ok_and(|pull| pull.is_none()))
        {
            return hand_in(ui, &context, Some(requests), last).await;
        }
    }
    let run = Run::open(&context, options).await?;
    run.finish(Consent {
        withheld: args.no_adopt.then(|| "you asked not to adopt".into()),
        ..Consent::default()
    })
    .await?;
    hand_in(ui, &context, requests.as_ref(), run.summary()?).await
}

/// Opens the pull request for a winner that waits for one, and shows the run either way.
pub async fn hand_in(
    ui: &Ui,
    context: &Context<'_>,
    requests: Option<&PullRequests<'_>>,
    mut summary: Summary,
) -> Result<()> {
    let mut sent = Ok(());
    if let Some(requests) = requests
        && let Some(winner) = requests.waiting(&summary)?
    {
        sent = requests.send(context, winner.clone()).await.map(drop);
        summary.pull_request = summary::pull(&context.history, winner.commit)?;
    }
    show(ui, &context.history, &summary);
    sent
}

pub fn show(ui: &Ui, history: &History, summary: &Summary) {
    ui.show(summary, || private::recall(history, &report::run::text(summary)));
}
