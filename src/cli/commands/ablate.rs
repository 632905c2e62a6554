use std::fmt::Write;

use crate::{
    base::{Result, text},
    cli::Ui,
    explain::ablate::{Ablated, Finding, Options, ablate},
    probe::Bench,
    report::{Table, figures::gain},
    round::{Context, Lock},
};

const IDS_SHOWN: usize = 8;

/// Measure what each of a candidate's edits adds or costs
///
/// It uses the training cases.
#[derive(clap::Args)]
pub struct Args {
    /// A candidate, such as dom1, or a git revision
    #[arg(value_name = "VERSION")]
    label: String,
    /// The version that its edits are counted from [default: where it started]
    #[arg(long, value_name = "VERSION")]
    base: Option<String>,
    /// Make a candidate without the edits that are shown to harm
    #[arg(long)]
    apply: bool,
    /// Sample the cases to fit in about this many calls [default: two passes over the training cases]
    #[arg(long, value_name = "N")]
    calls: Option<usize>,
}

pub async fn run(args: Args, ui: &Ui) -> Result<()> {
    let bench = Bench::new(&ui.services()?)?;
    let _lock = Lock::take(&bench.project().repo)?;
    let options = Options { base: args.base, calls: args.calls, apply: args.apply };
    let ablated = ablate(&Context::new(&bench)?, &args.label, options).await?;
    ui.show(&ablated, || describe(&ablated, args.apply));
    Ok(())
}

fn describe(ablated: &Ablated, apply: bool) -> String {
    let Ablated { label, base, metric, telling, sampled, unstable, edits, branch } = ablated;
    let mut table =
        Table::new([metric.name(), "90% interval", "finding", "fixes", "breaks", "where", "edit"]);
    let mut harmful = String::new();
    for edit in edits {
        let (effect, place) = (&edit.effect, format!("{}:{}", edit.path, edit.line));
        table.row([
            gain(*metric, effect.effect),
            format!("{} to {}", gain(*metric, effect.low), gain(*metric, effect.high)),
            ["helps", "harms", "unclear"][effect.finding as usize].into(),
            edit.fixed.len().to_string(),
            edit.broken.len().to_string(),
            place.clone(),
            text::line(&edit.diff, 70),
        ]);
        if effect.finding == Finding::Harms {
            let more = if edit.broken.len() > IDS_SHOWN { ", …" } else { "" };
            let _ = writeln!(
                harmful,
                "{place} breaks {}{more}",
                edit.broken[..edit.broken.len().min(IDS_SHOWN)].join(", ")
            );
        }
    }
    let mut out = format!(
        "{label} against {base}: {}, worst first\n\n{table}\n{harmful}",
        text::count(edits.len(), "edit")
    );
    let _ = write!(out, "The two versions differ on {}", text::count(*telling, "training case"));
    if sampled < telling {
        let _ = write!(out, "; the effects are estimated from {sampled} of them");
    }
    if *unstable > 0 {
        let _ = write!(out, "; {unstable} change with a blank line too, and count for no edit");
    }
    out += ".\n";
    if edits.iter().any(|edit| edit.effect.finding == Finding::Unclear) {
        out += "An unclear effect cannot be told from noise.\n";
    }
    let next = match (branch, harmful.is_empty(), apply) {
        (Some(branch), ..) => {
            format!("{branch} is {label} without the harmful edits. Next: `git harness adopt {branch}`.")
        }
        (None, true, _) => "No edit is shown to harm.".into(),
        (None, false, true) => "Every edit harms, so there is no candidate.".into(),
        (None, false, false) => {
            "Next: the same command with --apply makes a candidate without the harmful edits.".into()
        }
    };
    out + &next
}
