use std::{collections::BTreeMap, rc::Rc};

use futures_util::future::try_join_all;
use serde::Serialize;

use crate::{
    base::{Error, Result, text},
    cases::Cases,
    cli::Ui,
    git::Oid,
    history::{Measurement, Part},
    probe::Bench,
    record::Failure,
    report::{self, Table},
    round::{Context, measure::measure},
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
    /// Use `[executors.NAME]`; `default` is `[executor]`. Several give one table of harness by model
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    executor: Vec<String>,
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
    let cases = Rc::new(Cases::load(&services.project)?);
    let names = if args.executor.is_empty() { vec!["default".into()] } else { args.executor };
    let revisions: Vec<Option<&str>> = if args.revisions.is_empty() {
        vec![None]
    } else {
        args.revisions.iter().map(|name| Some(name.as_str())).collect()
    };
    let by_executor = try_join_all(names.iter().map(async |name| {
        let bench = Bench::with(&services, cases.clone(), services.project.config.executor_named(name)?)?;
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
        format!("{table}\n{}", remarks.join("\n"))
    };
    match all[..] {
        [only] => ui.show(only, text),
        _ => ui.show(&all, text),
    }
    Ok(())
}

fn by_model(names: &[String], by_executor: &[Vec<Probed>]) -> Table {
    let metric = by_executor[0][0].measurement.conditions.metric;
    let columns = names
        .iter()
        .zip(by_executor)
        .map(|(name, probed)| format!("{name} ({})", probed[0].measurement.conditions.model));
    let mut table = Table::new([metric.name().to_owned()].into_iter().chain(columns));
    for (row, first) in by_executor[0].iter().enumerate() {
        let values = by_executor.iter().map(|probed| {
            probed[row].measurement.value().map(|value| metric.show(value)).unwrap_or_default()
        });
        table.row([first.version.clone()].into_iter().chain(values));
    }
    table
}
