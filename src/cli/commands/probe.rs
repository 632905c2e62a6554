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
    report::{
        self,
        figures::{self, Named},
    },
    round::{Context, measure::measure},
};

/// Measure a version, and note the figures on its commit
#[derive(clap::Args)]
pub struct Args {
    /// Candidates or git revisions [default: the working tree]
    #[arg(value_name = "VERSION")]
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
    let text = || describe(&names, &by_executor, args.alone && revisions.len() == 1);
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

fn describe(executors: &[String], by_executor: &[Vec<Probed>], is_one_each: bool) -> String {
    let all: Vec<(&str, &Probed)> = (executors.iter().zip(by_executor))
        .flat_map(|(executor, own)| own.iter().map(move |probed| (executor.as_str(), probed)))
        .collect();
    let name = |executor: &str, probed: &Probed| match executors {
        _ if is_one_each => executor.to_owned(),
        [_] => probed.version.clone(),
        _ => format!("{} on {executor}", probed.version),
    };
    let named: Vec<Named> = all.iter().map(|(executor, it)| (name(executor, it), &it.measurement)).collect();
    let table = if is_one_each || executors.len() == 1 {
        let rows = named.iter().map(|(name, probe)| (name.clone(), Some(*probe)));
        figures::probes(if is_one_each { "executor" } else { "version" }, rows)
    } else {
        let rows = all.iter().map(|(executor, it)| (*executor, (it.version.clone(), &it.measurement)));
        figures::models(named[0].1.conditions.metric, rows)
    };
    let mut remarks = figures::caveats(named.iter().map(|(_, probe)| *probe));
    if named.iter().any(|(_, probe)| probe.seen) {
        remarks.push(
            "Editors have seen these cases in an earlier run, so a gain on them proves nothing.".into(),
        );
    }
    for ((name, probe), (_, probed)) in named.iter().zip(&all).filter(|((_, it), _)| it.figures.unparsed > 0)
    {
        let without =
            |value| format!("Without its unparsed replies, {name} has {} {value}.", probe.conditions.metric);
        remarks.extend(figures::parsed_only(probe).map(without));
        remarks.extend(probed.details.iter().map(|(cause, detail)| {
            format!("{name}, {}, for example: {}", cause.describe(), text::clip(detail, 600))
        }));
    }
    let tables = [Some(table), figures::parts(&named), figures::skills(&named)];
    tables.into_iter().flatten().map(|table| format!("{table}\n")).collect::<String>() + &remarks.join("\n")
}
