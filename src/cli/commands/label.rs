use std::fs;

use serde::Serialize;

use crate::{
    base::{AtPath, Error, Result, text},
    cases::{Cases, Drafted},
    cli::{Ui, review},
    labelling::{
        Progress, Review, Scope,
        agreement::{self, Agreement},
        intake::{self, Intake},
        sheet,
    },
};

/// Draft labels for production logs, and review labels
///
/// With logs, a sample of their calls is added to the data file, each labelled by the editor's model. The drafts are
/// then reviewed in the terminal, the likeliest errors first. Under a rubric, you grade logged replies instead.
#[derive(clap::Args)]
pub struct Args {
    /// Files or folders: plain rows, or exports of LangSmith, Langfuse, OpenTelemetry or OpenAI
    #[arg(conflicts_with_all = ["suspects", "audit", "read"])]
    logs: Vec<String>,
    /// How many new cases to draw from the logs
    #[arg(long, default_value_t = 300, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=100_000))]
    sample: u32,
    /// Review the training labels that every version disputes
    #[arg(long, conflicts_with = "audit")]
    suspects: bool,
    /// Review the held-out labels, without what any version replied
    #[arg(long)]
    audit: bool,
    /// Write the review to a new CSV file, for a spreadsheet
    #[arg(long, value_name = "FILE", conflicts_with = "read")]
    sheet: Option<String>,
    /// Read the decisions back from that sheet, as CSV or xlsx
    #[arg(long, value_name = "FILE")]
    read: Option<String>,
}

#[derive(Serialize)]
struct Outcome {
    #[serde(flatten)]
    intake: Option<Intake>,
    #[serde(flatten)]
    progress: Progress,
    /// What is left to review.
    waiting: usize,
    drafts: Option<Drafted>,
    judge: Option<Agreement>,
}

pub async fn run(args: Args, ui: &Ui) -> Result<()> {
    let services = ui.services()?;
    let config = &services.project.config;
    if let Some(path) = args.sheet.as_ref().filter(|path| fs::exists(path).unwrap_or(false)) {
        return Err(Error::input(format!("there is a {path} already"))
            .hint(format!("read it back with --read {path}, or name another file")));
    }
    let mut intake = None;
    if !args.logs.is_empty() {
        let added = intake.insert(intake::add(&services, &args.logs, args.sample as usize).await?);
        ui.progress.note(&taken_in(added, config.data.path.as_deref().unwrap_or_default()));
        if config.editor.model == config.executor.model
            && config.editor.is_plain_model()
            && !config.score.gives_scores()
        {
            ui.progress.note("The drafts are by the model that runs the prompt, so they share its mistakes. Review them, or set a stronger [editor] model.");
        }
    }
    let scope = match (args.suspects, args.audit) {
        (true, _) => Scope::Suspects,
        (_, true) => Scope::Audit,
        _ => Scope::Drafts,
    };
    let mut review = Review::open(&services, scope, args.read.is_some()).await?;
    match (&args.sheet, &args.read) {
        (Some(path), _) => {
            if !services.project.shares_text() {
                intake::keep_from_git(&services, path.as_ref())?;
            }
            fs::write(path, sheet::write(&review)).at(path)?
        }
        (_, Some(path)) => sheet::read(&mut review, path)?,
        _ if !ui.json => review::in_terminal(&mut review).await?,
        _ => {}
    }
    let (progress, cases) = (review.progress, Cases::load(&services.project)?);
    let waiting = match args.read {
        Some(_) => Review::open(&services, scope, false).await?.items.len(),
        None => review.items.len() - progress.agreed - progress.corrected - progress.left_out,
    };
    let judge = if config.score.gives_scores() { agreement::measure(&services).await? } else { None };
    let outcome =
        Outcome { intake, progress, waiting, drafts: cases.census.drafted(0..cases.all.len()), judge };
    ui.show(&outcome, || summary(&outcome, &args, scope));
    Ok(())
}

fn taken_in(intake: &Intake, path: &str) -> String {
    let Intake { calls, new_inputs, added, held_out, undrafted, left_out } = intake;
    let left_out = [
        (left_out.other_prompts, "to other prompts"),
        (left_out.unusable, "with no input, an image or a tool's result"),
        (*undrafted, "that got no draft"),
    ];
    let left_out = left_out
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, why)| format!(" Left out: {} {why}.", text::count(*count, "call")));
    format!(
        "Read {} with {}. Added {added} to {path}; {held_out} of them are held out.{}",
        text::count(*calls, "call"),
        text::count(*new_inputs, "new input"),
        left_out.collect::<String>()
    )
}

fn summary(outcome: &Outcome, args: &Args, scope: Scope) -> String {
    let Progress { agreed, corrected, left_out } = outcome.progress;
    let judge = |Agreement { graded, agreed, too_lenient, kappa }: &Agreement| {
        let kappa = kappa.map(|kappa| format!(" (kappa {kappa:.2})")).unwrap_or_default();
        format!(
            "The judge agrees with {agreed} of {}{kappa}: it passed {too_lenient} that you failed, and failed {} that you passed.",
            text::count(*graded, "grade"),
            graded - agreed - too_lenient
        )
    };
    let next = match &args.sheet {
        Some(path) => format!("open {path}. {} Then `git harness label --read {path}`.", sheet::HOW_TO),
        None if outcome.waiting > 0 => {
            "review more in a terminal or with --sheet FILE, or go on with `git harness run`.".into()
        }
        None if scope == Scope::Drafts => {
            "`git harness run`. After it, `git harness label --suspects` finds labels that may be wrong."
                .into()
        }
        None => "`git harness run`.".into(),
    };
    let lines = [
        (agreed + corrected + left_out > 0)
            .then(|| format!("Saved: {agreed} agreed, {corrected} changed, {left_out} left out.")),
        Some(format!("{} left to review.", text::count(outcome.waiting, "case"))),
        outcome.drafts.map(|drafts| format!("In the data: {drafts}.")),
        outcome.judge.as_ref().map(judge),
        Some(format!("Next: {next}")),
    ];
    lines.into_iter().flatten().collect::<Vec<_>>().join("\n")
}
