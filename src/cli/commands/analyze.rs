use std::path::PathBuf;

use serde::Serialize;

use crate::{
    agent::logs::saved,
    analyze::{self, Analysis, sources},
    base::{Error, Result, text},
    cases::{Cases, tasks::has_none_yet},
    cli::Ui,
    config::Config,
    editor::Editor,
    history::Part,
    probe::{Bench, traces},
    record::Digest,
    round::{Context, measure::probe_noted},
};

/// Find and rank the causes of failure in traces
///
/// It changes no harness.
#[derive(clap::Args)]
pub struct Args {
    /// Files or folders of ATIF traces, Harbor jobs, LangSmith exports, or logs of Claude Code, Codex or OpenCode
    /// [default: a probe of the training cases, or --logs while there is no task]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Read the sessions that Claude Code and Codex have saved for this repo
    #[arg(long, conflicts_with_all = ["paths", "of"])]
    logs: bool,
    /// Ask no analyst: only tag what can be seen mechanically
    #[arg(long)]
    no_model: bool,
    /// The candidate or git revision to probe
    #[arg(long, value_name = "VERSION", default_value = "HEAD", conflicts_with = "paths")]
    of: String,
    /// Where to save the analysis [default: in the git directory]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

#[derive(Serialize)]
struct Saved<'a> {
    #[serde(flatten)]
    analysis: &'a Analysis,
    file: Option<PathBuf>,
}

pub async fn run(mut args: Args, ui: &Ui) -> Result<()> {
    let is_taken =
        |out: &&PathBuf| out.metadata().is_ok_and(|found| found.len() > 0) && Analysis::load(out).is_err();
    if let Some(out) = args.out.as_ref().filter(is_taken) {
        return Err(Error::input(format!("{} exists, and is not an analysis", out.display()))
            .hint("name another file with --out, or delete this one"));
    }
    // Other people's traces can be tagged where there is no harness at all.
    let needs_project = args.paths.is_empty() || !args.no_model || Config::find_root(&ui.folder()?).is_ok();
    let services = needs_project.then(|| ui.services()).transpose()?;
    let editor = services.as_ref().filter(|_| !args.no_model).map(Editor::new).transpose()?;
    let lacks_tasks = services.as_ref().is_some_and(|services| has_none_yet(&services.project));
    let reads_logs = args.logs || args.paths.is_empty() && lacks_tasks;
    if let Some(services) = services.as_ref().filter(|_| reads_logs) {
        args.paths = saved::sessions(&services.project.repo.folder());
        if args.paths.is_empty() {
            return Err(Error::input("Claude Code and Codex have saved no session for this folder")
                .hint("name traces to analyze, or make tasks to probe with `git harness tasks mine`"));
        }
        ui.progress.note(&format!(
            "reading {} of Claude Code and Codex",
            text::count(args.paths.len(), "saved session")
        ));
    }
    let outside = args.paths.iter().map(|path| sources::read(path)).collect::<Result<Vec<_>>>()?;
    let outside = outside.into_iter().flatten();
    let analysis = match &services {
        None => analyze::tag(outside).await?,
        Some(services) if !args.paths.is_empty() => {
            let config = &services.project.config;
            let cases = config
                .data
                .sources()
                .next()
                .filter(|_| !lacks_tasks)
                .map(|_| Cases::load(&services.project))
                .transpose()?;
            let traces = sources::without_held_out(outside, cases.as_ref());
            analyze::explain(services, editor.as_ref(), traces, config.round.evidence_chars).await?
        }
        Some(services) => {
            let bench = Bench::new(services)?;
            let context = Context::new(&bench)?;
            let probe = probe_noted(&context, &context.history.named(&args.of)?, Part::Train, None).await?;
            let traces = traces::of(&bench, &probe);
            analyze::explain(services, editor.as_ref(), traces, services.project.config.round.evidence_chars)
                .await?
        }
    };
    if analysis.skipped > 0 {
        let examples = analysis.skipped_examples.join("\n  ");
        ui.progress.note(&format!("skipped {}, such as:\n  {examples}", analysis.skipped));
    }
    if analysis.traces == 0 {
        return Err(Error::input("there is no trace to analyze")
            .hint("give ATIF files, a Harbor job's folder, a LangSmith export or an agent CLI's log; `opencode export` writes OpenCode's"));
    }
    let name = format!("analyses/{}.json", Digest::of_json(&analysis).short());
    let file = args.out.or(services.map(|services| services.project.repo.state_dir().join(name)));
    file.iter().try_for_each(|file| analysis.save(file))?;
    let quoted = file.as_ref().and_then(|file| shlex::try_quote(file.to_str()?).ok());
    let next = quoted
        .filter(|_| !analysis.causes.is_empty())
        .map(|file| match reads_logs {
            true => format!("\nNext: `git harness tasks mine` makes tasks of the corrections, and `git harness run --from {file}` starts from these causes."),
            false => format!("\nNext: `git harness run --from {file}`"),
        });
    ui.show(&Saved { analysis: &analysis, file }, || analysis.render() + &next.unwrap_or_default());
    Ok(())
}
