use std::{fmt::Write, path::PathBuf};

use crate::{
    base::{Result, text},
    cli::Ui,
    history::Mode,
    round::{
        Lock,
        solve::{Solved, request, solve},
    },
};

/// Fit the harness to one task, and hand over the best deliverable
///
/// The shared harness stays as it is.
#[derive(clap::Args)]
pub struct Args {
    /// A task's folder, a folder of tasks, a name under `[data] tasks`, or a sentence in quotes
    #[arg(required_unless_present = "files", value_name = "TASK")]
    tasks: Vec<String>,
    /// The input files and folders of a task that is given as a sentence
    #[arg(long, num_args = 1.., value_name = "PATH")]
    files: Vec<PathBuf>,
    /// How many candidates of each kind, or how many rounds
    #[arg(long, default_value_t = 1, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=26))]
    k: u32,
    /// Spend k side by side, or one round after another
    #[arg(long, value_enum, default_value_t)]
    mode: Mode,
}

pub async fn run(mut args: Args, ui: &Ui) -> Result<()> {
    // `--files` takes all the words after it, so a sentence given last is among them.
    if args.tasks.is_empty() {
        args.tasks.extend(args.files.pop().map(|last| last.display().to_string()));
    }
    let services = ui.services()?;
    let tasks = request::tasks(&services.project, &ui.folder()?, &args.tasks, &args.files)?;
    let _lock = Lock::take(&services.project.repo)?;
    let solved = solve(&services, tasks, args.k, args.mode).await?;
    ui.show(&solved, || describe(&solved));
    Ok(())
}

pub fn describe(solved: &[Solved]) -> String {
    let mut out = String::new();
    for task in solved {
        let _ = writeln!(out, "{}: {}, of {}", task.task, task.winner, task.versions.join(", "));
        let list = |items: &[String]| (!items.is_empty()).then(|| text::line(&items.join(", "), 200));
        let score = |score: Option<f64>| score.map_or("unavailable".into(), |score| format!("{score:.2}"));
        let verdict = match (task.score, &task.unavailable) {
            (None, None) => "none; any choice among versions is a model's preference, not correctness".into(),
            (_, why) => {
                let why = why.as_ref().map(|why| format!(" ({why})")).unwrap_or_default();
                format!("base {}, chosen {}{why}", score(task.base_score), score(task.score))
            }
        };
        let lines = [
            ("why", task.reason.lines().next().map(|first| text::line(first, 300))),
            ("output", task.delivered.then(|| task.output.display().to_string())),
            ("files", list(&task.files)),
            ("deleted", list(&task.removed)),
            ("too large", list(&task.left_out)),
            ("verifier", Some(verdict)),
            ("harness", task.branch.clone()),
            ("reused", list(&task.used)),
            ("entry", task.entry.clone()),
        ];
        for (name, value) in lines.into_iter().filter_map(|(name, value)| Some((name, value?))) {
            let _ = writeln!(out, "  {name:<10}{value}");
        }
        out.push('\n');
    }
    out
}
