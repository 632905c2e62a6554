//! What a run would spend, worked out before any call. It counts what the meter counts: the calls that the cache
//! cannot answer, by role.

use serde::Serialize;

use super::{Options, plan::Plan};
use crate::{
    base::text::estimate_tokens,
    config::{Compose, Runner},
    harness::Harness,
    history::{Mode, Part},
    model::{Account, Pricing},
    probe::{Bench, Screen},
    proof::Partition,
    record::Usage,
};

/// Guesses, where no earlier call says better.
const MISSION_TOKENS: u64 = 1000;
const FAILING_SHARE: f64 = 0.2;
const SAMPLE: usize = 200;
const SMALL_SET: usize = 200;
/// Providers cache no shorter prefix.
const CACHEABLE_TOKENS: u64 = 1024;

/// One way that a run can go.
struct Course {
    /// Of a search that ends when it gains no more.
    steps: usize,
    /// The cases that such a step meets, if not a whole batch, and the most that a candidate is tried on.
    batch: Option<usize>,
    tried: usize,
    /// The versions of a step that are not made: an editor rests, or nothing is left to compose.
    unmade: usize,
    /// Of every five folds, how many are searched.
    fifths: usize,
    /// The gate stops after so many cases.
    judged: usize,
    /// It runs a small set this often, to see through noise.
    passes: usize,
    /// For each mission.
    editor_turns: u64,
    /// The real input, as a share of our count of its tokens.
    input_share: f64,
    reply_tokens: u64,
    /// Of a long shared prompt, the share that the provider reads from its cache.
    cached_share: f64,
}

/// The least that a search shrinks to under a budget.
const LEAST: Course =
    Course { steps: 1, batch: Some(40), tried: 25, unmade: 0, fifths: 5, judged: 20, ..SHORT };
const SHORT: Course = Course {
    steps: 2,
    batch: None,
    tried: 40,
    unmade: 1,
    fifths: 2,
    judged: 100,
    passes: 1,
    editor_turns: 2,
    input_share: 0.75,
    reply_tokens: 10,
    cached_share: 1.0,
};
const USUAL: Course = Course {
    steps: 3,
    tried: 80,
    unmade: 0,
    fifths: 5,
    judged: usize::MAX,
    editor_turns: 4,
    input_share: 1.0,
    reply_tokens: 100,
    ..SHORT
};
const LONG: Course = Course {
    steps: 4,
    tried: 100,
    passes: 2,
    editor_turns: 8,
    input_share: 1.3,
    reply_tokens: 300,
    cached_share: 0.85,
    ..USUAL
};

/// `None` is unknown.
#[derive(Clone, Copy, Serialize)]
pub struct Amount {
    pub calls: u64,
    pub tokens: Option<u64>,
    pub usd: Option<f64>,
}

#[derive(Serialize)]
pub struct Estimate {
    pub role: Account,
    #[serde(flatten)]
    pub usual: Amount,
    pub low: Amount,
    pub high: Amount,
}

/// One role's part in a run.
pub(super) struct Calls {
    pub role: Account,
    pub count: u64,
    pub each: Usage,
}

impl Calls {
    fn amount(&self, calls: u64) -> Amount {
        let tokens = self.each.tokens().map(|tokens| tokens * calls);
        Amount { calls, tokens, usd: self.each.usd.map(|usd| usd * calls as f64) }
    }
}

/// Assumes that every editor gives a candidate, and that no call has to be retried.
pub fn estimate(bench: &Bench, harness: &Harness, partition: &Partition, options: &Options) -> Vec<Estimate> {
    let folds = partition.folds_wanted(bench).filter(|_| options.from.is_none());
    let job = Job { bench, harness, partition, folds, plan: options.plan(), full: options.full };
    let calls = |course: Course| course.calls(&job);
    let (usual, long) = (calls(USUAL), calls(LONG));
    let left = bench.services.models.meter.left();
    let is_short = left.calls_of(&usual[0].each).is_some_and(|most| most < usual[0].count);
    // With little to spend, one step may be all.
    let short = calls(Course { steps: if is_short { 1 } else { SHORT.steps }, ..SHORT });
    let estimate = |((short, usual), long): ((Calls, Calls), Calls)| {
        let within = |calls: &Calls, share: f64| {
            let most = left.calls_of(&calls.each).map_or(u64::MAX, |most| (most as f64 * share) as u64);
            calls.amount(calls.count.min(most))
        };
        // A search ends when the budget cannot pay for a whole step, which may leave half of it.
        Estimate {
            role: usual.role,
            low: within(&short, 0.5),
            usual: within(&usual, 1.0),
            high: within(&long, 1.0),
        }
    };
    short.into_iter().zip(usual).zip(long).map(estimate).collect()
}

/// A run that is about to start.
#[derive(Clone, Copy)]
pub(super) struct Job<'a> {
    pub bench: &'a Bench,
    pub harness: &'a Harness,
    pub partition: &'a Partition,
    pub folds: Option<u32>,
    pub plan: Plan,
    pub full: bool,
}

impl Job<'_> {
    /// The calls of the shortest run that has a candidate to judge.
    pub fn least(&self) -> Vec<Calls> {
        LEAST.calls(self)
    }

    /// Of all roles, in a short run and in a long one.
    pub fn likely_calls(&self) -> [u64; 2] {
        [SHORT, LONG].map(|course| course.calls(self).iter().map(|calls| calls.count).sum())
    }
}

impl Course {
    fn calls(&self, job: &Job) -> Vec<Calls> {
        let Job { bench, harness, partition, folds, plan, full } = *job;
        let (config, all) = (&bench.project().config, bench.part(Part::All));
        let train = if folds.is_some() { &all } else { &partition.train };
        let judges = if folds.is_some() || partition.judges.is_empty() { &all } else { &partition.judges };
        let screen = Screen::new(bench, train, full);
        let is_batched = plan.mode == Mode::Stepwise && !screen.is_full();
        let steps = match plan.mode {
            Mode::Stepwise => self.steps,
            _ if self.steps < USUAL.steps => self.steps.min(plan.most_steps() as usize),
            _ => plan.most_steps() as usize,
        };
        let per_step =
            if config.round.divided { 2 } else { 1 } + usize::from(config.round.compose != Compose::Off);
        let met = if is_batched {
            train.len().min(steps * self.batch.unwrap_or(screen.batch()))
        } else {
            train.len()
        };
        let tried = if screen.is_full() { met } else { met.min(self.tried) };
        let width = plan.width() as usize;
        let own = steps * width * (per_step - self.unmade).max(1);
        // A fold asks only the editors whose work is in the winner, and the last step mostly adds none.
        let in_winner = (steps - 1).max(1) * width * (per_step - self.unmade).saturating_sub(1).max(1);
        let searched = folds.map_or(0, |folds| (folds as usize * self.fifths).div_ceil(5));
        let versions = own + searched * in_winner;
        let base = bench.caller().uncached(harness, &screen.cases()[..met]) as u64;
        let passes = if judges.len() < SMALL_SET { self.passes } else { 1 };
        let runs = versions * tried + 2 * passes * judges.len().min(self.judged);
        let count = base + runs as u64 * u64::from(bench.repeats());

        let sample = &train[..train.len().min(SAMPLE)];
        let case = sample.iter().map(|&case| estimate_tokens(&bench.cases.all[case].text())).sum::<u64>()
            / sample.len().max(1) as u64;
        let prompt = estimate_tokens(&bench.project().layout.always_on(&harness.files));
        let earlier =
            sample.iter().filter_map(|&case| bench.executor.cached(harness, &bench.cases.all[case], 0));
        let each = mean(earlier.map(|attempt| attempt.usage))
            .unwrap_or_else(|| self.guess(&config.executor, prompt, case, self.reply_tokens));
        let mut calls = vec![Calls { role: Account::Executor, count, each }];

        let evidence = ((train.len() as f64 * FAILING_SHARE) as u64 * (case + self.reply_tokens))
            .min(config.round.evidence_chars as u64 / 3);
        let missions = versions + usize::from(config.library.enabled);
        calls.push(Calls {
            role: Account::Editor,
            count: missions as u64 * if config.editor.is_plain_model() { self.editor_turns } else { 1 },
            each: self.guess(&config.editor, 0, MISSION_TOKENS + prompt + evidence, 20 * self.reply_tokens),
        });

        let judge = if config.score.judge.is_set() { &config.score.judge } else { &config.editor };
        let rubrics = config.score.rubrics().count() as u64;
        if bench.scorer.is_preference() {
            // It is asked in both orders, over deliverables of a size that is not known yet.
            calls.push(Calls { role: Account::Judge, count: 2 * (count - base), each: Usage::default() });
        } else if rubrics > 0 {
            let each = self.guess(judge, 0, MISSION_TOKENS + case + self.reply_tokens, self.reply_tokens);
            calls.push(Calls { role: Account::Judge, count: count * rubrics, each });
        }
        calls
    }

    /// For a call that starts with `shared` tokens, and has `own` more. Nothing is known of an agent or a command.
    fn guess(&self, runner: &Runner, shared: u64, own: u64, output: u64) -> Usage {
        if !runner.is_plain_model() {
            return Usage::default();
        }
        let [shared, own] = [shared, own].map(|tokens| (tokens as f64 * self.input_share) as u64);
        let cached = (shared >= CACHEABLE_TOKENS).then_some((shared as f64 * self.cached_share) as u64);
        let usage = Usage { input: Some(shared + own), cached, output: Some(output), ..Usage::default() };
        Usage { usd: Pricing::of(runner).cost(&usage, None, runner.tier), ..usage }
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
