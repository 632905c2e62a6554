use std::{
    collections::HashSet,
    fmt::Write,
    path::{Path, PathBuf},
};

use crate::{
    base::{AtPath, Error, Result, text},
    cli::Ui,
    explain::{
        ablate::Finding,
        bisect::{Bisected, bisect},
        blame::{Line, LineEffect, Origin, blame},
    },
    harness::embedded,
    history::History,
    probe::Bench,
    record::Split,
    report::figures::gain,
};

/// Show where each line came from, and what it gained
#[derive(clap::Args)]
pub struct Args {
    /// A file of the harness, or FILE#NAME. Calls no model
    #[arg(required_unless_present = "case")]
    file: Option<PathBuf>,
    /// Instead, find the version at which this case began to fail
    #[arg(long, value_name = "ID", conflicts_with = "file")]
    case: Option<String>,
}

pub async fn run(args: Args, ui: &Ui) -> Result<()> {
    let Some(file) = args.file else {
        let bisected = bisect(&Bench::new(&ui.services()?)?, &args.case.unwrap_or_default()).await?;
        ui.show(&bisected, || describe_case(&bisected));
        return Ok(());
    };
    let project = ui.project()?;
    let written = file.to_string_lossy();
    let real = embedded::split(&written).filter(|_| !file.exists()).map_or(&*written, |(host, _)| host);
    let whole = Path::new(real).canonicalize().at(real)?;
    let from_top = whole.strip_prefix(project.repo.top()).map_err(|_| {
        Error::input(format!("{} is outside the repository", file.display()))
            .hint("name a file of the harness")
    })?;
    let lines = blame(
        &History::new(&project),
        &(project.repo.relative(&from_top.to_string_lossy()) + &written[real.len()..]),
    )?;
    ui.show(&serde_json::json!({ "lines": lines }), || describe(&lines));
    Ok(())
}

fn who(origin: &Origin) -> String {
    text::line(origin.editor.as_ref().unwrap_or(&origin.author), 20)
}

fn adoption(origin: &Origin) -> Option<String> {
    let adoption = origin.adoption.as_ref()?;
    let cases =
        if adoption.fitted { "fitted" } else { crate::history::Part::Holdout.side(adoption.cross_validated) };
    Some(format!("{} {} {cases}", adoption.metric.name(), gain(adoption.metric, adoption.gain)))
}

fn story(origin: &Origin) -> String {
    let adopted = origin
        .adoption
        .as_ref()
        .zip(adoption(origin))
        .map(|(gain, figures)| format!("adopted in {}, whose edits together gave {figures}", gain.label));
    let facts = [Some(origin.date.clone()), origin.round.map(|round| format!("round {round}")), adopted];
    let facts = facts.into_iter().flatten().collect::<Vec<_>>().join(", ");
    format!("{} {} ({facts}): {}", origin.commit.short(), who(origin), text::line(&origin.reason, 300))
}

fn describe(lines: &[Line]) -> String {
    let own = |LineEffect { metric, effect }: &LineEffect| {
        gain(*metric, effect.effect) + if effect.finding == Finding::Unclear { "?" } else { "" }
    };
    let columns = |line: &Line| {
        let origin = line.origin.as_ref();
        let effects: Vec<String> = line.effects.iter().map(own).collect();
        [
            origin.map_or("uncommitted".into(), who),
            if effects.is_empty() { String::new() } else { format!("own {}", effects.join(" ")) },
        ]
    };
    let rows: Vec<[String; 2]> = lines.iter().map(columns).collect();
    // Most of these characters take two columns.
    let width = |cell: &str| cell.chars().map(|c| 1 + usize::from(text::is_cjk(c))).sum::<usize>();
    let widths = [0, 1].map(|column| rows.iter().map(|row| width(&row[column])).max().unwrap_or(0));
    let digits = lines.len().to_string().len();
    let mut out = String::new();
    for (line, row) in lines.iter().zip(&rows) {
        let cells = row.iter().zip(widths).filter(|(_, widest)| *widest > 0);
        let cells: String =
            cells.map(|(cell, widest)| cell.clone() + &" ".repeat(widest - width(cell) + 2)).collect();
        let commit = line.origin.as_ref().map_or("0000000".into(), |origin| origin.commit.short());
        let _ = writeln!(out, "{commit} ({cells}{:digits$}) {}", line.line, line.text);
    }
    let mut told = HashSet::new();
    let stories = lines
        .iter()
        .filter_map(|line| line.origin.as_ref())
        .map(story)
        .filter(|story| told.insert(story.clone()));
    stories.fold(out, |out, story| out + "\n" + &story)
}

fn describe_case(bisected: &Bisected) -> String {
    let Bisected { case, versions, tried, .. } = bisected;
    let held_out = if bisected.split == Split::Holdout {
        "It is held out: an edit made for it spoils the gate.\n"
    } else {
        ""
    };
    let tried = format!("It was run on {tried} of {}.\n{held_out}", text::count(*versions, "version"));
    match bisected.first_bad.as_ref().zip(bisected.diff.as_ref()) {
        Some((origin, diff)) => format!("Case {case} began to fail at {}\n{tried}\n{diff}", story(origin)),
        None if bisected.fails => {
            format!("Case {case} fails on every version tried, the first included.\n{tried}")
        }
        None => format!("Case {case} does not fail on HEAD's harness."),
    }
}
