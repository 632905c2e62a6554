//! What a run would spend, worked out before any call.

use serde::Serialize;

use super::{Options, Round};
use crate::{
    base::{Result, text::estimate_tokens},
    config::{Compose, Runner},
    history::Part,
    model::Account,
    probe::Screen,
    record::Usage,
};

/// Guesses, where no earlier call says better.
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

impl Round<'_> {
    /// Assumes that every editor gives a candidate, and that every composer is called.
    pub fn estimate(&self, options: &Options) -> Result<Vec<Estimate>> {
        let (bench, config, head) = (self.bench, self.config(), self.history.head()?);
        let train = bench.part(Part::Train);
        let k = u64::from(options.k.unwrap_or(1));
        let per_round =
            if config.round.divided { 2 } else { 1 } + u64::from(config.round.compose != Compose::Off);
        let most = Screen::new(bench, &train, options.full).most();
        let screened = k * per_round * most as u64;
        let tested = match self.tested_on() {
            Part::Train => train.len() - most,
            part => bench.part(part).len(),
        };
        let base = bench.uncached(&head.harness, &bench.part(Part::All)).len() as u64;
        let calls = base + (screened + tested as u64) * u64::from(bench.repeats());

        let sample = &train[..train.len().min(SAMPLE)];
        let input = sample.iter().map(|&case| estimate_tokens(&bench.cases.all[case].text())).sum::<u64>()
            / sample.len().max(1) as u64;
        let prompt = estimate_tokens(&bench.project().layout.always_on(&head.harness.files));
        let usage = |input, output| Usage { input: Some(input), output: Some(output), ..Usage::default() };
        let earlier =
            sample.iter().filter_map(|&case| bench.executor.cached(&head.harness, &bench.cases.all[case], 0));
        let each = mean(earlier.map(|attempt| attempt.usage))
            .or(config.executor.is_plain_model().then(|| usage(prompt + input, REPLY_TOKENS)));
        let mut estimates = vec![Estimate::new(Account::Executor, calls, each, &config.executor)];

        let evidence = ((train.len() as f64 * FAILING_SHARE) as u64 * (input + REPLY_TOKENS))
            .min(config.round.evidence_chars as u64 / 3);
        let is_model = config.editor.is_plain_model();
        let jobs = k * per_round + u64::from(config.library.enabled);
        let each = is_model.then(|| usage(MISSION_TOKENS + prompt + evidence, EDITOR_REPLY_TOKENS));
        estimates.push(Estimate::new(
            Account::Editor,
            jobs * if is_model { EDITOR_TURNS } else { 1 },
            each,
            &config.editor,
        ));

        if bench.scorer.is_preference() || config.score.rubric.is_some() {
            let judge = if config.score.judge.is_set() { &config.score.judge } else { &config.editor };
            // A preference is asked in both orders, over deliverables of a size that is not known yet.
            let (calls, each) = match bench.scorer.is_preference() {
                true => (2 * (calls - base), None),
                false => (calls, Some(usage(MISSION_TOKENS + input + REPLY_TOKENS, REPLY_TOKENS))),
            };
            estimates.push(Estimate::new(Account::Judge, calls, each, judge));
        }
        Ok(estimates)
    }
}

fn mean(usages: impl Iterator<Item = Usage>) -> Option<Usage> {
    let (mut sum, mut count) = (Usage::default(), 0);
    for usage in usages.filter(|usage| usage.tokens().is_some()) {
        sum += usage;
        count += 1;
    }
    (count > 0).then(|| sum.per(count))
}
