use serde::Serialize;

use crate::{
    base::{Error, Result, text},
    cases::tasks::{self, Fix},
    cli::Ui,
    executor::new_task,
    record::Split,
};

/// Make tasks of past commits, or list the tasks
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    Add(Add),
    /// List the tasks, with their domain and their side of the split
    List,
}

/// Make a task of a past fix: the agent starts at its parent, and its tests are the hidden verifier
#[derive(clap::Args)]
struct Add {
    /// The commit that made the fix
    #[arg(long, value_name = "SHA")]
    commit: String,
    /// A shell command that fails before the commit and passes after it
    #[arg(long, value_name = "CMD")]
    test: String,
    /// A shell command that installs or builds what the tests need; it is run once and reused
    #[arg(long, value_name = "CMD")]
    setup: Option<String>,
    /// The test files, if they are not in the usual places; may be repeated
    #[arg(long, value_name = "GLOB")]
    tests: Vec<String>,
    /// The task's domain, for `solve`
    #[arg(long, value_name = "NAME")]
    domain: Option<String>,
}

#[derive(Serialize)]
struct Listed<'a> {
    task: &'a str,
    domain: &'a str,
    split: Split,
    verifier: bool,
    needs_container: Option<&'a str>,
}

pub async fn run(args: Args, ui: &Ui) -> Result<()> {
    match args.action {
        Action::Add(args) => add(args, ui).await,
        Action::List => list(ui),
    }
}

async fn add(args: Add, ui: &Ui) -> Result<()> {
    let services = ui.services()?;
    let commit = services.project.repo.resolve(&args.commit).ok_or_else(|| {
        Error::input(format!("there is no commit {}", args.commit)).hint("`git log --oneline` lists them")
    })?;
    let fix = Fix { commit, test: args.test, setup: args.setup, tests: args.tests };
    let added = new_task::add(&services, fix, args.domain.as_deref()).await?;
    ui.show(&added, || {
        format!(
            "Added {}: its tests fail before {} and pass after it ({} hidden from the agent).\n\
             Left for the agent to change: {}.\n\
             It is told the commit's message. If that says too little or too much, edit {}/{}.",
            added.task,
            commit.short(),
            text::count(added.tests.len(), "changed test file"),
            text::line(&added.to_change.join(", "), 200),
            added.folder,
            tasks::INSTRUCTION,
        )
    });
    Ok(())
}

fn list(ui: &Ui) -> Result<()> {
    let cases = tasks::load(&ui.project()?)?;
    let listed = cases.iter().filter_map(|case| {
        let task = case.task()?;
        let (verifier, needs_container) = (task.verifier.is_some(), task.container.needed_for.as_deref());
        Some(Listed { task: &task.name, domain: &task.domain, split: case.split, verifier, needs_container })
    });
    let listed: Vec<_> = listed.collect();
    ui.show(&listed, || {
        let line = |task: &Listed| {
            let side = if task.split == Split::Train { "training" } else { "held out" };
            let scored = if task.verifier { "verifier" } else { "judge   " };
            let needs = task.needs_container.map(|why| format!("; needs Harbor: {why}")).unwrap_or_default();
            format!("{side}  {scored}  {} ({}{needs})\n", task.task, task.domain)
        };
        listed.iter().map(line).collect()
    });
    Ok(())
}
