use crate::{
    base::Result,
    cli::Ui,
    round::{Context, Lock, Options, Run, just_ended},
};

/// Write the run's lesson to the library
///
/// After a run that has just ended, this shows the entry that it wrote.
#[derive(clap::Args)]
pub struct Args {}

pub async fn run(_: Args, ui: &Ui) -> Result<()> {
    let bench = super::run::bench(ui, &Options::default())?;
    let _lock = Lock::take(&bench.project().repo)?;
    let context = Context::new(&bench)?;
    let entry = match just_ended(&context.history)? {
        Some(number) => context.library.all().iter().find(|entry| entry.facts.round == Some(number)).cloned(),
        None => Run::open(&context, Options::default()).await?.reflect().await?,
    };
    ui.show(&serde_json::json!({ "entry": entry }), || match &entry {
        Some(entry) => format!("{}\n\n{}", context.library.index_line(entry), entry.lesson),
        None => "No entry: nothing was tried, or the library is off.".into(),
    });
    Ok(())
}
