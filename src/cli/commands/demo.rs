use std::path::{Path, PathBuf};

use serde_json::json;

use crate::{
    base::{AtPath, Error, Result, template},
    cli::Ui,
    config::FILE_NAME,
    git::{Repo, git},
    harness::Project,
    model::{Provider, STAND_IN},
    probe::Bench,
    record::Files,
    report,
    round::{Consent, Lock, Options, Round, Run},
    services::Services,
};

const STAND_IN_NOTE: &str = "\
The model here is a stand-in: a small program that follows the prompt's rules, and edits from the evidence.
The reports are made up and model-labelled, so the figures show the machinery and nothing about real models.";

/// Make a sample repo and run a round in it, with no key and no network
#[derive(clap::Args)]
pub struct Args {
    /// Where to make the repo [default: a new temporary folder]
    folder: Option<PathBuf>,
    /// Use a real model, such as openai/gpt-5-mini, instead of the stand-in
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
    let config = include_str!("../../../templates/demo/harness.toml");
    let mut files = Files::default();
    files.put(
        FILE_NAME,
        template::render("demo", config, json!({ "model": model, "base_url": args.base_url }))?,
    );
    files.put("prompt.md", include_str!("../../../templates/demo/prompt.md"));
    files.put("reports.csv", include_str!("../../../templates/demo/reports.csv"));
    let folder = sample_repo(args.folder, &files)?;
    let enter = format!("cd {}", shlex::try_quote(&folder.to_string_lossy()).unwrap_or_default());
    ui.progress.note(&format!("Made a sample repo in {}", folder.display()));

    let round = async {
        let bench = Bench::new(&Services::new(Project::find(&folder)?, ui.progress.clone())?)?;
        let _lock = Lock::take(&bench.project().repo)?;
        let round = Round::new(&bench)?;
        let run = Run::open(&round, Options::default()).await?;
        run.finish(Consent::default()).await?;
        run.summary()
    };
    let summary = round.await.map_err(|error| {
        let hint = error.hint.as_ref().map_or(String::new(), |hint| format!("{hint}\n"));
        error.hint(format!("{hint}this demo goes on with: {enter} && git harness run"))
    })?;
    let mut value = json!(summary);
    (value["folder"], value["stand_in"]) = (json!(folder.to_string_lossy()), json!(model == STAND_IN));
    ui.show(&value, || {
        let note = if model == STAND_IN { format!("{STAND_IN_NOTE}\n\n") } else { String::new() };
        format!(
            "{}\n\n{note}Try:
  {enter}
  git log --graph --oneline --branches   # the candidates, their merge and its adoption
  git log --notes=harness                # each version's figures
  git harness show dom1                  # one candidate, with its editor's reasons
  git diff HEAD^ -- prompt.md            # what was adopted
  git harness run                        # the next round; change reports.csv first, if you like",
            report::run::text(&summary).trim_end()
        )
    });
    Ok(())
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
    repo.run(&["commit", "-q", "--no-verify", "-m", "Start with a prompt and some labels"])?;
    Ok(folder)
}

fn is_vacant(folder: &Path) -> bool {
    !folder.exists() || folder.read_dir().is_ok_and(|mut entries| entries.next().is_none())
}
