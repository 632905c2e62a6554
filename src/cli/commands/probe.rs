use std::{collections::BTreeMap, rc::Rc};

use futures_util::future::try_join_all;
use serde::Serialize;

use crate::{
    base::{Error, Result, text},
    cases::Cases,
    cli::Ui,
    config::{Config, Runner},
    git::Oid,
    history::{Measurement, Part},
    probe::{Bench, worth::worth},
    record::Failure,
    report::{self, Table},
    round::{Context, measure::measure},
    score::Metric,
};

/// Measure a version of the harness, and note the figures on its commit
#[derive(clap::Args)]
pub struct Args {
    /// Labels or git revisions [default: the working tree]
    #[arg(value_name = "REV")]
    revisions: Vec<String>,
    /// Which cases
    #[arg(long, default_value = "train")]
    split: Part,
    /// Use `[executors.NAME]`; `default` is `[executor]`. Several give one table of quality, cost and latency
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    executor: Vec<String>,
    /// Compare with no harness at all, in score and in tokens
    #[arg(long, conflicts_with_all = ["revisions", "executor"])]
    bare: bool,
    /// Like --bare, and also leave out each always-on file, skill and subagent in turn
    #[arg(long, conflicts_with_all = ["revisions", "executor"])]
    worth: bool,
    /// Compare an executor that has a planner with each of its two models alone
    #[arg(long, conflicts_with_all = ["executor", "bare", "worth"])]
    alone: bool,
}

#[derive(Serialize)]
struct Probed {
    version: String,
    /// None for uncommitted changes, which get no note.
    commit: Option<Oid>,
    #[serde(flatten)]
    measurement: Measurement,
    /// One example for each cause of unparsed replies. It may quote a case, so no note holds it.
    details: BTreeMap<Failure, String>,
}

pub async fn run(args: Args, ui: &Ui) -> Result<()> {
    let services = ui.services()?;
    if args.bare || args.worth {
        let (bench, harness) = (Bench::new(&services)?, services.project.working_harness()?);
        let worth = worth(&bench, &harness, args.split, args.worth).await?;
        ui.show(&worth, || report::worth::worth(&worth).to_string());
        return Ok(());
    }
    let cases = Rc::new(Cases::load(&services.project)?);
    let (names, runners): (Vec<_>, Vec<_>) = executors(&services.project.config, &args)?.into_iter().unzip();
    let revisions: Vec<Option<&str>> = if args.revisions.is_empty() {
        vec![None]
    } else {
        args.revisions.iter().map(|name| Some(name.as_str())).collect()
    };
    let by_executor = try_join_all(runners.iter().zip(&names).map(async |(runner, name)| {
        let bench = Bench::with(&services, cases.clone(), runner)?.called(name);
        let context = Context::new(&bench)?;
        let mut probed = Vec::new();
        for revision in &revisions {
            let (commit, measurement, probe) = measure(&context, *revision, args.split).await?;
            probed.push(Probed {
                version: revision.unwrap_or("working tree").into(),
                commit,
                measurement,
                details: probe.details(),
            });
        }
        Ok::<_, Error>(probed)
    }))
    .await?;
    let all: Vec<&Probed> = by_executor.iter().flatten().collect();
    let text = || {
        let table = match &by_executor[..] {
            [only] => report::run::probes(
                "version",
                only.iter().map(|probed| (probed.version.clone(), Some(&probed.measurement))),
            ),
            _ if args.alone && revisions.len() == 1 => report::run::probes(
                "executor",
                names.iter().zip(&all).map(|(name, probed)| (name.clone(), Some(&probed.measurement))),
            ),
            several => by_model(&names, several),
        };
        let mut remarks = report::run::caveats(all.iter().map(|probed| &probed.measurement));
        for Probed { version, measurement, details, .. } in
            all.iter().filter(|probed| probed.measurement.figures.unparsed > 0)
        {
            let metric = measurement.conditions.metric;
            let remark = |value| {
                format!(
                    "Without its unparsed records, {version} has {} {}.",
                    metric.name(),
                    metric.show(value)
                )
            };
            remarks.extend(report::run::parsed_only(measurement).map(remark));
            let example = |(cause, detail): (&Failure, &String)| {
                format!("{version}, {}, for example: {}", cause.describe(), text::clip(detail, 600))
            };
            remarks.extend(details.iter().map(example));
        }
        if by_executor.len() == 1 && all.iter().any(|probed| !probed.measurement.skills.is_empty()) {
            let skills = all
                .iter()
                .flat_map(|it| it.measurement.skills.iter().map(|skill| (it.version.as_str(), skill)));
            remarks.push(report::worth::skills(skills).to_string());
        }
        let parts =
            report::run::parts(all.iter().map(|probed| (probed.version.clone(), &probed.measurement)));
        let parts = parts.map(|parts| format!("{parts}\n")).unwrap_or_default();
        format!("{table}\n{parts}{}", remarks.join("\n"))
    };
    match all[..] {
        [only] => ui.show(only, text),
        _ => ui.show(&all, text),
    }
    Ok(())
}

fn executors(config: &Config, args: &Args) -> Result<Vec<(String, Runner)>> {
    let pair = &config.executor;
    match (&pair.planner, &args.executor[..]) {
        (Some(planner), _) if args.alone => {
            let alone = |runner: &Runner| Runner { agent: pair.agent, planner: None, ..runner.clone() };
            let (planner, builder) = (alone(config.executor_named(planner)?), alone(pair));
            Ok(vec![
                ("both".into(), pair.clone()),
                ("planner alone".into(), planner),
                ("builder alone".into(), builder),
            ])
        }
        (None, _) if args.alone => {
            Err(Error::input("[executor] has no planner")
                .hint("name one of the [executors] as its `planner`"))
        }
        (_, []) => Ok(vec![("default".into(), pair.clone())]),
        (_, names) => {
            names.iter().map(|name| Ok((name.clone(), config.executor_named(name)?.clone()))).collect()
        }
    }
}

fn by_model(names: &[String], by_executor: &[Vec<Probed>]) -> Table {
    let metric = by_executor[0][0].measurement.conditions.metric;
    let mut table = Table::new([
        "version",
        "executor",
        "model",
        metric.name(),
        "90% interval",
        "per 1,000 cases",
        "seconds a case",
    ]);
    for version in 0..by_executor[0].len() {
        for (name, Probed { version, measurement, .. }) in
            names.iter().zip(by_executor.iter().map(|own| &own[version]))
        {
            let show = |metric: Metric| {
                measurement.figures.get(metric).map(|value| metric.show(value)).unwrap_or_default()
            };
            // Resampling cases that are all right gives a point, which would claim certainty.
            let interval = measurement.interval.filter(|(low, high)| low < high);
            table.row([
                version.clone(),
                name.clone(),
                measurement.conditions.model.clone(),
                show(metric),
                interval
                    .map(|(low, high)| format!("{} to {}", metric.show(low), metric.show(high)))
                    .unwrap_or_default(),
                report::run::money(measurement.figures.get(Metric::Usd).map(|usd| usd * 1000.0)),
                show(Metric::Seconds),
            ]);
        }
    }
    table
}
