use std::fmt::Write;

use crate::{
    base::{Error, Result},
    cli::Ui,
    explain::trim::{Options, Trimmed, trim},
    probe::Bench,
    report::{figures::gain, run::change, thousands},
    round::{Context, Lock},
};

/// Offer a candidate without the text and skills that no case needs
#[derive(clap::Args)]
pub struct Args {
    /// End the search at about this many calls [default: eight passes over the cases]
    #[arg(long, value_name = "N")]
    calls: Option<usize>,
    /// The least share of the always-on text that is worth removing at once
    #[arg(long, value_name = "SHARE", default_value_t = 0.01)]
    least: f64,
}

pub async fn run(args: Args, ui: &Ui) -> Result<()> {
    if !(0.0..=1.0).contains(&args.least) {
        return Err(Error::input("--least is not a share").hint("give a number from 0 to 1, such as 0.01"));
    }
    let bench = Bench::new(&ui.services()?)?;
    let _lock = Lock::take(&bench.project().repo)?;
    let trimmed = trim(&Context::new(&bench)?, Options { calls: args.calls, least: args.least }).await?;
    ui.show(&trimmed, || describe(&trimmed));
    Ok(())
}

fn describe(trimmed: &Trimmed) -> String {
    let mut out: String = trimmed.removed.iter().map(|removed| format!("- {removed}\n")).collect();
    if let Some(look) = &trimmed.holdout {
        let (before, after) = (thousands(trimmed.chars_before), thousands(trimmed.chars_after));
        let tokens = trimmed.tokens_saved.map_or("unknown".into(), |tokens| format!("{tokens:.0}"));
        let usd = trimmed.usd_saved.map_or("unknown".into(), |usd| format!("${usd:.6}"));
        let _ = writeln!(
            out,
            "\nAlways-on text: {before} → {after} characters. Saved per case: tokens {tokens}, money {usd}."
        );
        let loss = (look.comparison.p_loss < 0.5).then(|| {
            format!(" A loss this large has {}.", crate::report::figures::p_value(look.comparison.p_loss))
        });
        let _ = writeln!(out, "{}.{}", change(look, &look.cases()), loss.unwrap_or_default());
        if let Some(low) = look.comparison.low.filter(|low| *low < 0.0) {
            let _ = writeln!(
                out,
                "The data cannot rule out a change of {}.",
                gain(look.conditions.metric, Some(low))
            );
        }
        out.extend(look.broken_guards.iter().map(|guard| format!("It breaks a guard: {guard}.\n")));
    }
    if trimmed.cut_short {
        out +=
            "The search ran out of calls. With a larger --calls it checks its result, and more might go.\n";
    }
    out + &match &trimmed.label {
        Some(label) => format!(
            "Review {label}: {}.\nNext: read `git harness diff {label}`; `git harness adopt {label}` takes it.",
            trimmed.reason
        ),
        None => format!("No candidate: {}.", trimmed.reason),
    }
}
