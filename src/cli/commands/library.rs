use serde::Serialize;
use serde_json::json;

use crate::{
    base::{Error, Result, text},
    cases::Cases,
    cli::Ui,
    explain::promote::promote,
    harness::Project,
    history::History,
    library::{Entry, Library, Origin, Uses},
    validate::Validator,
};

/// Read and tidy the lessons of earlier runs and tasks
///
/// It calls no model.
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the entries, newest first [default]
    List {
        /// Retired entries too
        #[arg(long)]
        all: bool,
    },
    /// Show an entry, or a file of its harness
    Show {
        /// Its id, or a part of it
        id: String,
        path: Option<String>,
    },
    /// List the entries that match best
    Search {
        #[arg(required = true)]
        words: Vec<String>,
        #[arg(long, value_name = "N", default_value_t = 10)]
        limit: usize,
    },
    /// Propose on a branch to merge duplicates, retire what never helps and mark contradictions
    Compact,
    /// Make a candidate of a component that several solved tasks adopted
    Promote {
        /// A file, or a skill's folder [default: the one that most tasks adopted]
        path: Option<String>,
        /// How many tasks must have adopted it
        #[arg(long, value_name = "N", default_value_t = 2)]
        tasks: usize,
    },
}

#[derive(Serialize)]
struct Listed<'a> {
    #[serde(flatten)]
    entry: &'a Entry,
    #[serde(flatten)]
    uses: Uses,
    /// Of a search.
    #[serde(skip_serializing_if = "Option::is_none")]
    score: Option<f64>,
}

pub async fn run(args: Args, ui: &Ui) -> Result<()> {
    let project = ui.project()?;
    if !project.config.library.enabled {
        return Err(
            Error::input("the library is switched off").hint("remove `enabled = false` under [library]")
        );
    }
    let mut library = Library::open(&project)?;
    match args.action.unwrap_or(Action::List { all: false }) {
        Action::List { all } => {
            let entries = library.all().iter().filter(|entry| all || entry.facts.retired.is_none());
            list(
                ui,
                &library,
                entries.map(|entry| (entry, None)),
                "The library is empty. Each run adds an entry.",
            );
        }
        Action::Search { words, limit } => {
            let found = library.search(&words.join(" ")).into_iter().take(limit);
            list(ui, &library, found.map(|(entry, score)| (entry, Some(score))), "No entry matches.");
        }
        Action::Show { id, path } => show(ui, &library, library.find(&id)?, path)?,
        Action::Compact => {
            History::new(&project).require_writable()?;
            let compaction = library.compact()?;
            ui.show(&compaction, || match &compaction.branch {
                Some(branch) => {
                    let lines: String =
                        compaction.changes.iter().map(|change| format!("- {change}\n")).collect();
                    format!("{lines}\nNext: read `git show {branch}`; `git merge {branch}` takes it.")
                }
                None => "Nothing to tidy.".into(),
            });
        }
        Action::Promote { path, tasks } => {
            library.withhold_private();
            offer(ui, &project, &library, path, tasks).await?;
        }
    }
    Ok(())
}

fn list<'a>(ui: &Ui, library: &Library, entries: impl Iterator<Item = (&'a Entry, Option<f64>)>, none: &str) {
    let listed: Vec<Listed> =
        entries.map(|(entry, score)| Listed { entry, uses: library.uses(entry), score }).collect();
    let line = |Listed { entry, .. }: &Listed| {
        let mark = match (&entry.origin, &entry.problem, &entry.facts.retired) {
            (_, Some(_), _) => " [its front matter cannot be read]",
            (_, _, Some(_)) => " [retired]",
            (Origin::Waiting, ..) => " [waiting]",
            (Origin::Included(_), ..) => " [included]",
            (Origin::Private(_), ..) => " [private]",
            (Origin::Tracked, ..) => "",
        };
        format!("{}{mark}\n", library.index_line(entry))
    };
    ui.show(&listed, || if listed.is_empty() { none.into() } else { listed.iter().map(line).collect() });
}

fn show(ui: &Ui, library: &Library, entry: &Entry, path: Option<String>) -> Result<()> {
    let harness = library.harness(entry)?;
    let paths: Vec<&str> = harness.keys().map(String::as_str).collect();
    if let Some(path) = path {
        let file = harness.get(&path).ok_or_else(|| {
            Error::input(format!("{} holds no {path}", entry.id)).hint("leave the path out to see its files")
        })?;
        ui.show(&json!({ "path": path, "text": file.text() }), || file.text().into());
        return Ok(());
    }
    #[derive(Serialize)]
    struct Shown<'a> {
        #[serde(flatten)]
        listed: Listed<'a>,
        files: &'a [&'a str],
    }
    let uses = library.uses(entry);
    ui.show(&Shown { listed: Listed { entry, uses, score: None }, files: &paths }, || {
        let remarks = [
            entry.problem.as_ref().map(|problem| format!("All of it is read as the lesson, since {problem}")),
            Some(format!(
                "Used for {}, of which {} helped.",
                text::count(uses.used, "candidate"),
                uses.helped
            )),
            (!paths.is_empty()).then(|| format!("Harness: {}", paths.join(", "))),
        ];
        remarks.into_iter().flatten().fold(entry.render(), |out, remark| out + "\n" + &remark)
    });
    Ok(())
}

async fn offer(
    ui: &Ui,
    project: &Project,
    library: &Library,
    path: Option<String>,
    tasks: usize,
) -> Result<()> {
    let mut promotions =
        library.promotions(project, &project.harness_at(project.repo.head()?)?.files, tasks)?;
    let wanted = path.as_deref().map(|path| path.trim_end_matches('/'));
    let Some(place) =
        promotions.iter().position(|promotion| wanted.is_none_or(|path| promotion.path == path))
    else {
        return Err(Error::input(format!(
            "{} that HEAD lacks was adopted by {}",
            wanted.map_or("nothing".into(), |path| format!("no {path}")),
            text::count(tasks, "task")
        ))
        .hint("solve more tasks, or lower --tasks"));
    };
    let promotion = promotions.remove(place);
    let cases = project.config.data.sources().next().map(|_| Cases::load(project)).transpose()?;
    let branch =
        promote(&History::new(project), &Validator::new(project, cases.as_ref())?, &promotion).await?;
    ui.show(&json!({ "branch": branch, "promoted": promotion, "others": promotions }), || {
        let line = |path: &str, tasks: usize| format!("{path}, adopted by {}", text::count(tasks, "task"));
        let others: String = promotions
            .iter()
            .map(|other| format!("Also open: {}\n", line(&other.path, other.tasks.len())))
            .collect();
        format!(
            "{branch} adds {}.\n{others}Next: `git harness adopt {branch}` tests it.",
            line(&promotion.path, promotion.tasks.len())
        )
    });
    Ok(())
}
