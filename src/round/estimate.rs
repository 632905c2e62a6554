//! What a run would spend, worked out before any call.

use serde::Serialize;

use super::Options;
use crate::{
    base::text::estimate_tokens,
    config::{Compose, Runner},
    harness::Harness,
    history::{Mode, Part},
    model::Account,
    probe::{BATCH, Bench, Screen},
    proof::Partition,
    record::Usage,
};

/// Guesses, where no earlier call says better.
const USUAL_STEPS: u32 = 3;
const REPLY_TOKENS: u64 = 100;
const EDITOR_TURNS: u64 = 4;
const EDITOR_REPLY_TOKENS: u64 = 2000;
const MISSION_TOKENS: u64 = 1000;
const FAILING_SHARE: f64 = 0.2;
const SAMPLE: usize = 200;

/// Retries are not counted. `None` is unknown.
#[derive(Serialize)]
pub struct Estimate {
    pub role: Account,
    pub calls: u64,
    pub tokens: Option<u64>,
    pub usd: Option<f64>,
}

impl Estimate {
    fn new(role: Account, calls: u64, each: Option<Usage>, runner: &Runner) -> Self {
        let usd = each.and_then(|each| runner.price.and_then(|price| price.cost(&each)).or(each.usd));
        Self {
            role,
            calls,
            tokens: each.and_then(|each| each.tokens()).map(|tokens| tokens * calls),
            usd: usd.map(|usd| usd * calls as f64),
        }
    }
}

/// Assumes that every editor gives a candidate, that every composer is called, and that the gate needs all its cases.
pub fn estimate(bench: &Bench, harness: &Harness, partition: &Partition, options: &Options) -> Vec<Estimate> {
    let config = &bench.project().config;
    let folds = partition.folds_wanted(bench).filter(|_| options.from.is_none());
    let all = bench.part(Part::All);
    let (train, judges) = match folds {
        Some(_) => (all.clone(), all.len()),
        None => (
            partition.train.clone(),
            Some(partition.judges.len()).filter(|&judges| judges > 0).unwrap_or(all.len()),
        ),
    };
    let (plan, screen) = (options.plan(), Screen::new(bench, &train, options.full));
    let steps = if plan.mode == Mode::Stepwise { USUAL_STEPS } else { plan.most_steps() } as usize;
    let per_round =
        if config.round.divided { 2 } else { 1 } + usize::from(config.round.compose != Compose::Off);
    let met = if plan.mode == Mode::Stepwise && !screen.is_full() {
        train.len().min(steps * BATCH)
    } else {
        train.len()
    };
    let tried = if screen.is_full() { met } else { met.min(BATCH) / 2 };
    // Together, the folds search one set fewer than there are folds.
    let (searches, versions) = (folds.unwrap_or(1) as usize, steps * plan.width() as usize * per_round);
    let base = bench.caller().uncached(harness, &screen.cases()[..met]) as u64;
    let calls = base + (searches * versions * tried + 2 * judges) as u64 * u64::from(bench.repeats());

    let sample = &train[..train.len().min(SAMPLE)];
    let input = sample.iter().map(|&case| estimate_tokens(&bench.cases.all[case].text())).sum::<u64>()
        / sample.len().max(1) as u64;
    let prompt = estimate_tokens(&bench.project().layout.always_on(&harness.files));
    let usage = |input, output| Usage { input: Some(input), output: Some(output), ..Usage::default() };
    let earlier = sample.iter().filter_map(|&case| bench.executor.cached(harness, &bench.cases.all[case], 0));
    let each = mean(earlier.map(|attempt| attempt.usage))
        .or(config.executor.is_plain_model().then(|| usage(prompt + input, REPLY_TOKENS)));
    let mut estimates = vec![Estimate::new(Account::Executor, calls, each, &config.executor)];

    let evidence = ((train.len() as f64 * FAILING_SHARE) as u64 * (input + REPLY_TOKENS))
        .min(config.round.evidence_chars as u64 / 3);
    let is_model = config.editor.is_plain_model();
    let jobs =
        (versions * folds.map_or(1, |folds| folds as usize + 1)) as u64 + u64::from(config.library.enabled);
    let each = is_model.then(|| usage(MISSION_TOKENS + prompt + evidence, EDITOR_REPLY_TOKENS));
    estimates.push(Estimate::new(
        Account::Editor,
        jobs * if is_model { EDITOR_TURNS } else { 1 },
        each,
        &config.editor,
    ));

    if bench.scorer.is_preference() || config.score.rubrics().next().is_some() {
        let judge = if config.score.judge.is_set() { &config.score.judge } else { &config.editor };
        // A preference is asked in both orders, over deliverables of a size that is not known yet.
        let (calls, each) = match bench.scorer.is_preference() {
            true => (2 * (calls - base), None),
            false => (calls, Some(usage(MISSION_TOKENS + input + REPLY_TOKENS, REPLY_TOKENS))),
        };
        estimates.push(Estimate::new(Account::Judge, calls, each, judge));
    }
    estimates
}

fn mean(usages: impl Iterator<Item = Usage>) -> Option<Usage> {
    let (mut sum, mut count) = (Usage::default(), 0);
    for usage in usages.filter(|usage| usage.tokens().is_some()) {
        sum += usage;
        count += 1;
    }
    (count > 0).then(|| sum.per(count))
}
