use crate::{
    base::{Result, text},
    cli::Ui,
    history::{Arrival, GateTest, History, Logged, Measurement, Part, Proof, timeline},
    report::{Table, figures},
};

const SHOWN: usize = 20;

/// List this branch's versions, newest first, with their figures
///
/// It calls no model.
#[derive(clap::Args)]
pub struct Args {
    /// A branch or any other git revision
    #[arg(default_value = "HEAD", value_name = "REV")]
    revision: String,
    /// List this many [default: 20, or all with --json]
    #[arg(short = 'n', long, value_name = "N")]
    max_count: Option<usize>,
    /// List them all
    #[arg(long, conflicts_with = "max_count")]
    all: bool,
}

pub async fn run(args: Args, ui: &Ui) -> Result<()> {
    let project = ui.project()?;
    let history = History::new(&project);
    project.repo.head()?;
    let limit = args.max_count.unwrap_or(if args.all || ui.json { usize::MAX } else { SHOWN });
    let mut log = timeline::log(&history, history.resolve(&args.revision)?, limit.saturating_add(1))?;
    let cut = log.len() > limit;
    log.truncate(limit);
    let notes = history.notes()?;
    let lacks_notes = |entry: &Logged| entry.arrival == Arrival::Adopted && entry.setup.is_none();
    if !notes.exist() || log.iter().any(lacks_notes) {
        ui.progress.note("Notes are missing here, since a clone leaves them out: `git harness fetch` gets your team's figures.");
    }
    ui.warn_of(&notes);
    ui.show(&log, || {
        let any = |test: fn(&Logged) -> bool| log.iter().any(test);
        let looks = notes.all::<GateTest>().filter(|noted| !noted.record.fitted).count();
        let probes = notes.count::<Measurement>(|header| header.split != Some(Part::Train));
        // After a cross-validated run, editors have seen every case.
        let holds_out = !any(|entry| entry.seen)
            && notes.all::<GateTest>().last().is_none_or(|noted| noted.record.folds.is_none());
        let split = if holds_out { "holdout" } else { "all" };
        let remarks = [
            any(|entry| entry.partial).then(|| "~ estimated from a part of the cases.".into()),
            figures::logged_folds(&log),
            any(|entry| entry.metrics.is_none())
                .then(|| format!("`git harness probe COMMIT --split {split}` measures an unmeasured version.")),
            (holds_out && probes > 0 && !log.is_empty() && !any(|entry| entry.cross_validated)).then(|| {
                format!(
                    "The held-out cases have been used for {} and {}. The more you choose by them, the less they prove.",
                    text::count(looks, "verdict"),
                    text::count(probes, "probe")
                )
            }),
            cut.then(|| "There are older versions; --all lists them.".into()),
            (!cut && project.repo.is_shallow())
                .then(|| "This clone is shallow; `git fetch --unshallow` gets any older versions.".into()),
        ];
        match log.is_empty() && !cut {
            true => "No commit holds a harness yet.".into(),
            false => format!(
                "{}\n{}",
                table(&log),
                remarks.into_iter().flatten().collect::<Vec<String>>().join("\n")
            ),
        }
    });
    Ok(())
}

fn table(log: &[Logged]) -> Table {
    let mut table = Table::new([
        "commit", "date", "version", "round", "score", "cases", "gain", "model", "request", "note",
    ]);
    for entry in log {
        let version = match (entry.arrival, entry.label.as_deref()) {
            (Arrival::Reverted, label) => format!("back to {}", label.unwrap_or("an earlier one")),
            (_, Some(label)) => label.into(),
            (Arrival::First, None) => "first".into(),
            (_, None) => "hand edit".into(),
        };
        let score = entry.metric.map_or("unmeasured".into(), |_| {
            let value = figures::logged_value(entry).unwrap_or("undefined".into());
            format!("{} {value}", figures::logged_metric(entry))
        });
        // The version may have been probed since with other data or another model.
        let is_alike = |look: &&GateTest| {
            (entry.data, entry.setup) == (Some(look.conditions.data), Some(look.conditions.setup))
        };
        let gain = entry
            .comparison
            .as_ref()
            .filter(is_alike)
            .map(|look| figures::gain(look.conditions.metric, look.comparison.gain));
        let doubted =
            entry.comparison.as_ref().is_some_and(|look| !look.fitted && look.comparison.p > look.alpha);
        let proof = entry.proof.or(doubted.then_some(Proof::Unproven));
        let note = [
            proof.filter(|&proof| proof != Proof::Proven).map(|proof| proof.to_string()),
            (!entry.differs_in.is_empty())
                .then(|| format!("other {} than below", entry.differs_in.join(", "))),
        ];
        table.row([
            entry.commit.short(),
            entry.date.strftime("%Y-%m-%d").to_string(),
            version,
            entry.round.map(|round| round.to_string()).unwrap_or_default(),
            score,
            figures::logged_cases(entry).unwrap_or_default(),
            gain.unwrap_or_default(),
            entry.model.clone().unwrap_or_default(),
            entry.pull_request.as_ref().map(|pull| format!("#{}", pull.number)).unwrap_or_default(),
            note.into_iter().flatten().collect::<Vec<_>>().join("; "),
        ]);
    }
    table.without_empty_columns()
}
