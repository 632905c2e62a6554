use super::run::hand_in;
use crate::{
    base::Result,
    cli::{Ui, desk::Desk},
    history::Verdict,
    probe::Bench,
    round::{Consent, Lock, Options, Round, Run},
};

/// Test the round's winner on the held-out cases, and merge it if it passes
#[derive(clap::Args)]
pub struct Args {
    /// Adopt this version, as unproven if it does not pass. Only a real loss stops it
    label: Option<String>,
    /// Allow its changes to paths that need approval
    #[arg(long)]
    approve: bool,
}

pub async fn run(args: Args, ui: &Ui) -> Result<()> {
    let bench = Bench::new(&ui.services()?)?;
    let _lock = Lock::take(&bench.project().repo)?;
    let round = Round::new(&bench)?;
    let history = &round.history;
    let desk = Desk::for_winners(history, ui)?;
    let consent = Consent { withheld: None, unproven: args.label.is_some(), approved: args.approve };
    let last = history.last_run()?.map(|start| history.summary(&start)).transpose()?;
    let waiting =
        last.as_ref().filter(|last| matches!(last.verdict, Some(Verdict::Review | Verdict::Inconclusive)));
    let Some(label) = args.label.or(waiting.and_then(|last| last.winner.clone())) else {
        // Asked twice, it must not pay for a whole new round.
        if let Some((last, _)) = last.zip(round.just_ended()?) {
            return hand_in(ui, &round, None, last).await;
        }
        let run = Run::open(&round, Options::default()).await?;
        run.finish(consent).await?;
        return hand_in(ui, &round, desk.as_ref(), run.summary()?).await;
    };
    round.history.head()?;
    let winner = history.named(&label)?;
    let start = history.run_of(&winner)?;
    round.conclude(start.as_ref().map(|start| start.record.run), &winner, &consent).await?;
    let summary = start.map_or_else(|| history.summary_of(&winner), |start| history.summary(&start))?;
    hand_in(ui, &round, desk.as_ref(), summary).await
}
