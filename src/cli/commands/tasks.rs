use std::path::PathBuf;

use serde::Serialize;

use crate::{
    base::{Error, Result, text},
    cases::tasks::{self, Fix, Trigger},
    cli::Ui,
    history::History,
    probe::Bench,
    proof::Partition,
    record::Split,
    task_authoring::{import, mine, past_fix},
};

/// Make tasks, or list them
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Make tasks in bulk, of past fixes and of your corrections in the agents' logs. Run it again to resume
    Mine(mine::Options),
    Add(Add),
    Import(Import),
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

/// Make tasks of a skill's evals and trigger sets, or of JobBench's or LAB's task folders
#[derive(clap::Args)]
struct Import {
    /// A file, or a folder to search
    path: PathBuf,
    /// The skill that a trigger set is about [default: the one whose folder holds it]
    #[arg(long, value_name = "NAME")]
    skill: Option<String>,
}

#[derive(Serialize)]
struct Listed<'a> {
    task: &'a str,
    domain: &'a str,
    split: Split,
    /// A run would use every task both to learn and to judge, whatever its `split`.
    cross_validated: bool,
    verifier: bool,
    must_pass: bool,
    session: Option<&'a str>,
    criteria: usize,
    skill: Option<&'a Trigger>,
    needs_container: Option<&'a str>,
}

pub async fn run(args: Args, ui: &Ui) -> Result<()> {
    match args.action {
        Action::Mine(options) => mine(&options, ui).await,
        Action::Add(args) => add(args, ui).await,
        Action::Import(args) => import(args, ui),
        Action::List => list(ui),
    }
}

async fn mine(options: &mine::Options, ui: &Ui) -> Result<()> {
    let mined = mine::mine(&ui.services()?, options).await?;
    if mined.added.len() + mined.existing == 0 {
        let hint = match mined.editor_failures {
            0 => "a commit must change both code and tests; --test and --setup replace the inferred commands",
            _ => {
                "the editor wrote no instruction: check [editor], or use the commits' messages with --no-model"
            }
        };
        let first = mined.passed_over.first().map(|it| format!(", such as {}: {}", it.origin, it.why));
        return Err(Error::input(format!(
            "no task was found; {} passed over{}",
            mined.passed_over.len(),
            first.unwrap_or_default()
        ))
        .hint(hint));
    }
    ui.show(&mined, || {
        let private = match mined.added.iter().filter(|added| added.is_private).count() {
            0 => String::new(),
            private => {
                format!("\n{private} came from your sessions, so git ignores them. `git add -f` shares one.")
            }
        };
        format!(
            "Added {}, and passed over {}. Read the instructions before you rely on them.{private}",
            text::count(mined.added.len(), "task"),
            text::count(mined.passed_over.len(), "other"),
        )
    });
    Ok(())
}

async fn add(args: Add, ui: &Ui) -> Result<()> {
    let services = ui.services()?;
    let commit = services.project.repo.resolve(&args.commit).ok_or_else(|| {
        Error::input(format!("there is no commit {}", args.commit)).hint("`git log --oneline` lists them")
    })?;
    let fix = Fix { commit, test: args.test, setup: args.setup, tests: args.tests };
    let added = past_fix::add(&services, fix, args.domain.as_deref()).await?;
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

fn import(args: Import, ui: &Ui) -> Result<()> {
    let imported = import::import(&ui.project()?, &args.path, args.skill.as_deref())?;
    ui.show(&imported, || {
        let kept = match imported.kept.len() {
            0 => String::new(),
            kept => format!(", and left {kept} as they were"),
        };
        format!(
            "Added {}{kept}. `git harness tasks list` shows them.",
            text::count(imported.added.len(), "task")
        )
    });
    Ok(())
}

fn list(ui: &Ui) -> Result<()> {
    let services = ui.services()?;
    let cases = tasks::load(&services.project)?;
    let notes = History::new(&services.project).notes()?;
    // Tasks can be listed before they can be run.
    let cross_validated = Bench::new(&services)
        .is_ok_and(|bench| Partition::held_out(&bench, &notes).folds_wanted(&bench).is_some());
    let listed = cases.iter().filter_map(|case| {
        let task = case.task()?;
        Some(Listed {
            task: &task.name,
            domain: &task.domain,
            split: case.split,
            cross_validated,
            verifier: task.verifier.is_some(),
            must_pass: task.must_pass,
            session: task.session.as_deref(),
            criteria: task.criteria.as_ref().map_or(0, |criteria| criteria.list.len()),
            skill: task.trigger.as_ref(),
            needs_container: task.container.needed_for.as_deref(),
        })
    });
    let listed: Vec<_> = listed.collect();
    ui.show(&listed, || {
        let line = |task: &Listed| {
            let side = match task.split {
                _ if task.cross_validated => "cross-validated",
                Split::Train => "training",
                Split::Holdout => "held out",
            };
            let scored = match task {
                Listed { verifier: true, .. } => "verifier",
                Listed { criteria: 1.., .. } => "criteria",
                Listed { skill: Some(_), .. } => "skill   ",
                _ => "judge   ",
            };
            let needs = task.needs_container.map(|why| format!("; needs Harbor: {why}")).unwrap_or_default();
            format!("{side}  {scored}  {} ({}{needs})\n", task.task, task.domain)
        };
        listed.iter().map(line).collect()
    });
    Ok(())
}
