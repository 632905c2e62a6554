use std::{
    path::{Path, PathBuf},
    rc::Rc,
};

use serde_json::{Value, json};

use crate::{
    base::{AtPath, Error, Result, template},
    cases::tasks,
    cli::Ui,
    config::FILE_NAME,
    git::{Repo, git},
    harness::Project,
    history::Mode,
    model::{Provider, STAND_IN},
    probe::Bench,
    record::Files,
    report,
    round::{Consent, Context, Lock, Options, Run, solve},
    services::Services,
};

const STAND_IN_NOTE: &str = "\
The model here is a stand-in: a small program that follows the prompt's rules, and edits from the evidence.
The reports are made up and model-labelled, so the figures show the machinery and nothing about real models.";

const AGENT_NOTE: &str = "\
The model here is a stand-in: a small program that follows the harness, and edits from the evidence and the library.
It knows one defect and its remedy, so this shows the machinery and nothing about real models.";

/// Show a whole run in a sample repo, with no key or network
#[derive(clap::Args)]
pub struct Args {
    /// Where to make the repo [default: a new temporary folder]
    folder: Option<PathBuf>,
    /// Show `solve` on two small tasks for an agent, instead of a run on labelled rows
    #[arg(long)]
    agent: bool,
    /// Use a real model, such as openai/gpt-6-luna, instead of the stand-in
    #[arg(long, value_name = "PROVIDER/NAME")]
    model: Option<String>,
    /// Another endpoint for that model
    #[arg(long, value_name = "URL", requires = "model")]
    base_url: Option<String>,
}

pub async fn run(args: Args, ui: &Ui) -> Result<()> {
    let model = args.model.as_deref().unwrap_or(STAND_IN);
    if model != STAND_IN {
        Provider::of(model)?;
    }
    let config = match args.agent {
        true => include_str!("../../../templates/demo-agent/harness.toml"),
        false => include_str!("../../../templates/demo/harness.toml"),
    };
    let mut files = if args.agent { agent_sample() } else { labelling_sample() };
    files.put(
        FILE_NAME,
        template::render("demo", config, json!({ "model": model, "base_url": args.base_url }))?,
    );
    let folder = sample_repo(args.folder, &files)?;
    let enter = format!("cd {}", shlex::try_quote(&folder.to_string_lossy()).unwrap_or_default());
    ui.progress.note(&format!("Made a sample repo in {}", folder.display()));
    let services = ui.services_of(Project::find(&folder)?)?;
    let _lock = Lock::take(&services.project.repo)?;
    let demo = Demo { services, ui, enter, stand_in: model == STAND_IN };
    if args.agent { demo.solve().await } else { demo.round().await }
}

fn labelling_sample() -> Files {
    let mut files = Files::default();
    files.put("prompt.md", include_str!("../../../templates/demo/prompt.md"));
    files.put("reports.csv", include_str!("../../../templates/demo/reports.csv"));
    files
}

fn agent_sample() -> Files {
    let mut files = Files::default();
    files.put("prompt.md", include_str!("../../../templates/demo-agent/prompt.md"));
    for (name, table) in [
        ("parts", include_str!("../../../templates/demo-agent/parts.txt")),
        ("repairs", include_str!("../../../templates/demo-agent/repairs.txt")),
    ] {
        files.put(
            format!("tasks/{name}/instruction.md"),
            format!("Turn the table in `{name}.txt` into `{name}.csv`.\n"),
        );
        files.put(format!("tasks/{name}/workspace/{name}.txt"), table);
        files.put(
            format!("tasks/{name}/tests/test.sh"),
            include_str!("../../../templates/demo-agent/test.sh"),
        );
    }
    files
}

struct Demo<'a> {
    services: Rc<Services>,
    ui: &'a Ui,
    /// The shell command that goes to the sample repo.
    enter: String,
    stand_in: bool,
}

impl Demo<'_> {
    fn resumable(&self, error: Error, command: &str) -> Error {
        let hint = error.hint.as_ref().map_or(String::new(), |hint| format!("{hint}\n"));
        error.hint(format!("{hint}this demo goes on with: {} && git harness {command}", self.enter))
    }

    fn show(&self, mut value: Value, result: &str, note: &str, commands: &str) {
        value["folder"] = json!(self.services.project.config.root.to_string_lossy());
        value["stand_in"] = json!(self.stand_in);
        let note = if self.stand_in { format!("{note}\n\n") } else { String::new() };
        self.ui.show(&value, || format!("{}\n\n{note}Try:\n  {}{commands}", result.trim_end(), self.enter));
    }

    async fn solve(&self) -> Result<()> {
        let tasks = tasks::root(&self.services.project)?;
        let solved = solve::solve(&self.services, tasks::find(&tasks, &tasks)?, 1, Mode::Parallel).await;
        let solved = solved.map_err(|error| self.resumable(error, "solve tasks"))?;
        let commands = "
  cat .harness/output/*/*.csv            # the deliverables
  git log --graph --oneline --branches   # each task's candidates, and the library's commits
  git log -p --branches -- skills scripts prompt.md   # what the editors wrote, and why
  git harness library list               # the lessons";
        self.show(json!({ "tasks": solved }), &super::solve::describe(&solved), AGENT_NOTE, commands);
        Ok(())
    }

    async fn round(&self) -> Result<()> {
        let context = async {
            let bench = Bench::new(&self.services)?;
            let context = Context::new(&bench)?;
            let run = Run::open(&context, Options::default()).await?;
            run.finish(Consent::default()).await?;
            run.summary()
        };
        let summary = context.await.map_err(|error| self.resumable(error, "run"))?;
        let commands = "
  git log --graph --oneline --branches   # the candidates, their merge and its adoption
  git log --notes=harness                # each version's figures
  git harness show dom1                  # one candidate, with its editor's reasons
  git harness report --html              # the whole run on one page
  git diff HEAD^ -- prompt.md            # what was adopted
  git harness run                        # search on; change reports.csv first, if you like";
        self.show(json!(summary), &report::run::text(&summary), STAND_IN_NOTE, commands);
        Ok(())
    }
}

/// A new repo with `files` as its one commit.
fn sample_repo(folder: Option<PathBuf>, files: &Files) -> Result<PathBuf> {
    let folder = match folder {
        Some(folder) => std::path::absolute(&folder).at(&folder)?,
        None => {
            tempfile::Builder::new().prefix("git-harness-demo-").tempdir().at(std::env::temp_dir())?.keep()
        }
    };
    if !is_vacant(&folder) {
        return Err(Error::input(format!("{} is not empty", folder.display()))
            .hint("name a new folder, or none for a temporary one"));
    }
    files.write(&folder)?;
    git(&folder, &["init", "-q", "-b", "main"])?;
    let repo = Repo::open(&folder)?;
    // A sample should ask for no passphrase, and work where git was never set up.
    repo.run(&["config", "commit.gpgsign", "false"])?;
    if repo.require_identity().is_err() {
        repo.run(&["config", "user.name", "git-harness demo"])?;
        repo.run(&["config", "user.email", "demo@example.com"])?;
    }
    repo.run(&["add", "--force", "."])?;
    repo.run(&["commit", "-q", "--no-verify", "-m", "Start with a prompt and some cases"])?;
    Ok(folder)
}

fn is_vacant(folder: &Path) -> bool {
    !folder.exists() || folder.read_dir().is_ok_and(|mut entries| entries.next().is_none())
}
