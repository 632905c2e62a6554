use crate::{
    agent::reach::{How, Reach},
    base::{Error, Result, text},
    cli::Ui,
    report::forecast,
    setup::check::{DataFacts, Problem, Report, Sample, ScoreFacts, Tried},
    validate::{self, Findings},
};

/// Check the config, the data and the harness, and try five cases
///
/// With --staged or a revision, only the rules are checked, and no model is called.
#[derive(clap::Args)]
pub struct Args {
    /// Hold a candidate or a commit to the rules
    #[arg(value_name = "VERSION", conflicts_with = "staged")]
    revision: Option<String>,
    /// Hold the staged changes to the rules, as the hook does
    #[arg(long)]
    staged: bool,
    /// Show the request, but do not send it, and need no key
    #[arg(long)]
    no_call: bool,
}

pub async fn run(args: Args, ui: &Ui) -> Result<()> {
    let project = ui.project()?;
    if let Some(revision) = &args.revision {
        return judge(ui, revision, validate::check_revision(&project, revision).await?);
    }
    if args.staged {
        return judge(
            ui,
            "what is staged",
            validate::check_staged(&project, &project.repo.staged()?, &*ui.progress)?,
        );
    }
    let report = Report::new(&ui.services_of(project)?, !args.no_call).await?;
    ui.show(&report, || describe(&report, !args.no_call));
    let problems = text::count(report.problems.len() + report.violations.len(), "problem");
    let first = report.problems.first().map(|first| format!(": {}", text::line(&first.problem, 200)));
    let message = format!("{problems} to fix{}", first.unwrap_or_default());
    report.failed.map_or(Ok(()), |kind| Err(Error { kind, message, hint: None }))
}

fn judge(ui: &Ui, what: &str, findings: Findings) -> Result<()> {
    ui.show(&findings, || match (findings.passed(), &findings.needs_approval[..]) {
        (false, _) => String::new(),
        (true, []) => format!("No rule is broken by {what}."),
        (true, paths) => {
            format!("No rule is broken by {what}, but these need approval: {}.", paths.join(", "))
        }
    });
    findings.require(what)
}

fn describe(report: &Report, is_live: bool) -> String {
    let mut facts: Vec<(&str, String)> = Vec::new();
    if let Some(harness) = &report.harness {
        let files = text::count(harness.files, "file");
        facts.push((
            "Harness",
            format!("{files}; {} characters always on, of at most {}", harness.chars, harness.max_chars),
        ));
    }
    facts.extend(
        report
            .data
            .iter()
            .flat_map(|facts| data(facts, report.power.as_ref().is_some_and(|power| power.folds.is_some()))),
    );
    facts.extend(report.score.as_ref().map(|facts| ("Metric", metric(facts))));
    let power = report.power.iter().flat_map(forecast::power);
    facts.extend(["Proof", "", "", ""].into_iter().zip(power));
    facts.extend(report.executor.clone().map(|name| ("Executor", name)));
    facts.extend(report.editor.clone().map(|name| ("Editor", name)));
    let facts: Vec<String> = facts.iter().map(|(name, fact)| format!("{name:9} {fact}")).collect();
    let listed = |level: &str, Problem { problem, fix }: &Problem| {
        format!("{level}: {problem}{}", fix.as_ref().map(|fix| format!("\n  fix: {fix}")).unwrap_or_default())
    };
    let warnings = report.warnings.iter().map(|warning| listed("warning", warning));
    let problems = report.problems.iter().map(|problem| listed("problem", problem));
    let findings: Vec<String> =
        warnings.chain(report.violations.iter().map(ToString::to_string)).chain(problems).collect();
    let ready = match (report.failed, &report.tried) {
        (Some(_), _) => "",
        (None, Some(tried)) if tried.scored < tried.cases => {
            "`git harness run` will count such replies as wrong."
        }
        (None, None) if !is_live => "Nothing is wrong so far. Without --no-call, a few cases are tried.",
        (None, _) => "Ready for `git harness run`.",
    };
    let tried = |Tried { cases, scored, right }: &Tried| {
        format!("Tried {}: {scored} scored, {right} right.", text::count(*cases, "case"))
    };
    let parts = [
        facts.join("\n"),
        report.sample.as_ref().map(sample).unwrap_or_default(),
        report.tried.as_ref().map(tried).unwrap_or_default(),
        report.power.as_ref().map(|_| forecast::cost(&report.estimate)).unwrap_or_default(),
        reach(&report.reach),
        findings.join("\n"),
        ready.into(),
    ];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
}

fn data(data: &DataFacts, is_cross_validated: bool) -> Vec<(&'static str, String)> {
    let mut facts = Vec::new();
    for source in &data.census.sources {
        let mut how: Vec<String> =
            [Some(source.format), source.encoding].into_iter().flatten().map(Into::into).collect();
        how.extend(source.sheet.as_ref().map(|sheet| format!("rows from {sheet:?}")));
        if let Some(first) = source.headings.first() {
            how.push(format!(
                "{} passed over from line {first}",
                text::count(source.headings.len(), "title row")
            ));
        }
        facts.push(("Data", format!("{} ({})", source.path, how.join(", "))));
    }
    let items = if data.items > data.cases { format!(" with {} items", data.items) } else { String::new() };
    let rows = if data.census.rows > data.cases {
        format!(", from {} rows", data.census.rows)
    } else {
        String::new()
    };
    let split =
        (!is_cross_validated).then(|| format!(": {} for training, {} held out", data.train, data.holdout));
    facts.push(("Cases", format!("{}{items}{rows}{}", data.cases, split.unwrap_or_default())));
    facts.extend(data.class_summary.as_ref().map(|summary| ("Labels", summary.trim_end_matches('.').into())));
    facts
}

fn metric(score: &ScoreFacts) -> String {
    let about = match () {
        _ if score.preference => " of a judge's preference, which is not correctness".into(),
        _ if score.metric.needs_positive() && !score.positive.is_empty() => {
            format!(" of {}", score.positive.join(", "))
        }
        _ => String::new(),
    };
    format!("{}{about}", score.metric)
}

fn sample(sample: &Sample) -> String {
    // A long prompt is one line of JSON, and its middle says nothing about the set-up.
    let indented = |block: &str| {
        let lines: Vec<String> = block.lines().map(|line| format!("  {}", text::clip(line, 900))).collect();
        text::clip(&lines.join("\n"), 6000).into_owned()
    };
    let mut parts = vec![format!("Request for case {}:\n{}", sample.case, indented(&sample.request))];
    parts.extend(sample.reply.as_ref().map(|reply| format!("Reply:\n{}", indented(reply))));
    let repaired = if sample.repaired { ", after a repair" } else { "" };
    parts.extend(match (sample.failure, &sample.answers, sample.score) {
        (Some(failure), ..) => Some(format!("Unparsed: {}.", failure.describe())),
        (None, Some(answers), _) => Some(format!(
            "Parsed as {}{repaired}; the data says {}.",
            answers.join(", "),
            sample.labels.join(", ")
        )),
        (None, None, score) => score.map(|score| format!("Scored {score}{repaired}.")),
    });
    parts.extend(sample.feedback.as_deref().map(indented));
    parts.join("\n")
}

fn reach(parts: &[Reach]) -> String {
    let line = |Reach { path, how, detail }: &Reach| {
        let how = match how {
            How::Sent => "sent",
            How::Offered => "offered",
            How::Used => "used",
            How::NotNeeded => "not needed",
            How::Missing => "MISSING",
        };
        format!(
            "\n  {how:10}  {path}{}",
            if detail.is_empty() { String::new() } else { format!(" ({detail})") }
        )
    };
    let lines: String = parts.iter().map(line).collect();
    if lines.is_empty() { lines } else { format!("What reached the model:{lines}") }
}
