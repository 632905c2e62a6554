use super::run::hand_in;
use crate::{
    base::Result,
    cli::{Ui, pull_requests::PullRequests},
    history::{History, Verdict, runs, summary},
    probe::Bench,
    round::{Consent, Context, Lock, Options, Run, adopt, just_ended},
};

/// Put the winner through the gate, and merge it if it passes
#[derive(clap::Args)]
pub struct Args {
    /// Adopt this version, as unproven if it does not pass. Only a real loss stops it
    #[arg(value_name = "VERSION")]
    label: Option<String>,
    /// Allow its changes to paths that need approval
    #[arg(long)]
    approve: bool,
}

pub async fn run(args: Args, ui: &Ui) -> Result<()> {
    let services = ui.services()?;
    let history = History::new(&services.project);
    // A winner is tested with the executors of the run that made it.
    let made_by = match &args.label {
        Some(label) => runs::of_candidate(&history, &history.named(label)?)?,
        None => runs::last(&history)?.filter(|run| {
            run.decision
                .as_ref()
                .is_none_or(|last| matches!(last.record.verdict, Verdict::Review | Verdict::Inconclusive))
        }),
    };
    let bench = Bench::of(&services, &made_by.map(|run| run.start.executors).unwrap_or_default())?;
    let _lock = Lock::take(&bench.project().repo)?;
    let context = Context::new(&bench)?;
    let history = &context.history;
    let requests = PullRequests::for_winners(history, ui)?;
    let consent = Consent { withheld: None, unproven: args.label.is_some(), approved: args.approve };
    let last = runs::last(history)?.map(|start| summary::of_run(history, &start)).transpose()?;
    let waiting =
        last.as_ref().filter(|last| matches!(last.verdict, Some(Verdict::Review | Verdict::Inconclusive)));
    let Some(label) = args.label.or(waiting.and_then(|last| last.winner.clone())) else {
        // Asked twice, it must not pay for a whole new run.
        if let Some((last, _)) = last.zip(just_ended(history)?) {
            return hand_in(ui, &context, None, last).await;
        }
        let run = Run::open(&context, Options::default()).await?;
        run.finish(consent).await?;
        return hand_in(ui, &context, requests.as_ref(), run.summary()?).await;
    };
    context.history.head()?;
    let winner = history.named(&label)?;
    let start = runs::of_candidate(history, &winner)?;
    let run = start.map(|run| run.start.run);
    adopt::conclude(&context, run, None, &winner, &consent).await?;
    let run = runs::of_candidate(history, &winner)?;
    let summary =
        run.map_or_else(|| summary::of_version(history, &winner), |run| summary::of_run(history, &run))?;
    hand_in(ui, &context, requests.as_ref(), summary).await
}
