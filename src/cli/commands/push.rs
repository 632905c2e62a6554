use crate::{
    base::{Result, text},
    cli::Ui,
    forge::Share,
    git::NOTES_REF,
    history::History,
};

/// Send candidates, lessons and notes to the remote
///
/// It never forces, and your own branch is not pushed. A candidate whose name is taken there gets its commit's id added.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    remote: RemoteArg,
}

#[derive(clap::Args)]
pub struct RemoteArg {
    /// [default: the branch's own, or origin]
    #[arg(long, value_name = "NAME")]
    pub remote: Option<String>,
}

pub async fn run(args: Args, ui: &Ui) -> Result<()> {
    let project = ui.project()?;
    let history = History::new(&project);
    let share = Share::new(&history, args.remote.remote.as_deref())?;
    let (sent, remote) = (share.push()?, &share.remote.name);
    ui.show(&sent, || {
        let notes = sent.refs.contains_key(NOTES_REF);
        let refs = sent.refs.len() - usize::from(notes);
        let parts = [(refs > 0).then(|| text::count(refs, "ref")), notes.then(|| "the notes".into())];
        let renamed = sent
            .renamed
            .iter()
            .map(|(label, name)| format!("\n{remote} has another {label}, so yours is {name} there."));
        match sent.refs.is_empty() {
            true => format!("{remote} has it all already."),
            false => format!(
                "Pushed {} to {remote}.{}",
                parts.into_iter().flatten().collect::<Vec<_>>().join(" and "),
                renamed.collect::<String>()
            ),
        }
    });
    Ok(())
}
