use crate::{
    base::{Result, text},
    cli::Ui,
    forge::Share,
    history::History,
};

/// Get your team's candidates, lessons and notes
///
/// Nothing of yours is replaced.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    remote: super::push::RemoteArg,
}

pub async fn run(args: Args, ui: &Ui) -> Result<()> {
    let project = ui.project()?;
    let history = History::new(&project);
    let share = Share::new(&history, args.remote.remote.as_deref())?;
    let (fetched, remote) = (share.fetch()?, &share.remote.name);
    ui.show(&fetched, || {
        let (records, candidates) = (text::count(fetched.records, "new note"), &fetched.candidates);
        let names = if candidates.is_empty() {
            String::new()
        } else {
            format!(": {}", text::line(&candidates.join(", "), 400))
        };
        format!("Fetched {records}. {remote} has {}{names}.", text::count(candidates.len(), "candidate"))
    });
    Ok(())
}
