//! The one count of what is spent, and the `[budget]` that stops it.

use std::{
    cell::{OnceCell, RefCell},
    collections::BTreeMap,
    ops::AddAssign,
    path::Path,
    rc::Rc,
    time::Instant,
};

use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

use super::ledger::{Entry, Ledger};
use crate::{
    base::{Error, Result},
    config::BudgetConfig,
    record::{Digest, Usage},
};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::IntoStaticStr,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Account {
    Executor,
    Editor,
    Judge,
}

impl Account {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Spent {
    pub calls: u64,
    pub usage: Usage,
}

impl AddAssign for Spent {
    fn add_assign(&mut self, other: Self) {
        self.calls += other.calls;
        self.usage += other.usage;
    }
}

/// What the budget still allows. `None` is no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Left {
    pub calls: Option<u64>,
    pub tokens: Option<u64>,
    pub usd: Option<f64>,
}

impl Left {
    /// Once one more call has used `usage`.
    pub fn after(&self, usage: &Usage) -> Self {
        Self {
            calls: self.calls.map(|left| left.saturating_sub(1)),
            tokens: self.tokens.map(|left| left.saturating_sub(usage.tokens().unwrap_or(0))),
            usd: self.usd.map(|left| (left - usage.usd.unwrap_or(0.0)).max(0.0)),
        }
    }

    /// How many calls fit, if each costs `each`. `None` is no limit, or only limits on what is unknown.
    pub fn calls_of(&self, each: &Usage) -> Option<u64> {
        let by_tokens = self.tokens.zip(each.tokens()).and_then(|(left, each)| left.checked_div(each));
        let by_usd =
            self.usd.zip(each.usd.filter(|&each| each > 0.0)).map(|(left, each)| (left / each) as u64);
        [self.calls, by_tokens, by_usd].into_iter().flatten().min()
    }
}

#[derive(Clone)]
pub struct Meter(Rc<Inner>);

struct Inner {
    budget: BudgetConfig,
    state: RefCell<State>,
    halted: OnceCell<Error>,
    call_ended: Notify,
}

struct State {
    ledger: Ledger,
    /// By this command on its open run, since `started`.
    spent: BTreeMap<Account, Spent>,
    started: Instant,
    /// By this command on the runs before that.
    before: Entry,
    flying: BTreeMap<Account, u64>,
}

impl State {
    fn own(&self) -> Entry {
        Entry { spent: self.spent.clone(), seconds: self.started.elapsed().as_secs_f64() }
    }

    fn whole(&mut self) -> Entry {
        let mut whole = self.own();
        whole.add(self.ledger.earlier());
        whole
    }

    fn add(&mut self, account: Account, calls: i64, usage: Usage) -> Result<()> {
        let spent = self.spent.entry(account).or_default();
        spent.calls = spent.calls.saturating_add_signed(calls);
        spent.usage += usage;
        let entry = self.own();
        self.ledger.write(&entry)
    }
}

/// A call in flight, until it is dropped.
pub struct Busy(Meter, Account);

impl Drop for Busy {
    fn drop(&mut self) {
        let Self(Meter(meter), account) = self;
        meter.state.borrow_mut().flying.entry(*account).and_modify(|flying| *flying -= 1);
        meter.call_ended.notify_waiters();
    }
}

impl Meter {
    pub fn new(budget: &BudgetConfig, state_dir: &Path) -> Self {
        let state = RefCell::new(State {
            ledger: Ledger::new(state_dir),
            spent: BTreeMap::new(),
            started: Instant::now(),
            before: Entry::default(),
            flying: BTreeMap::new(),
        });
        Self(Rc::new(Inner {
            budget: budget.clone(),
            state,
            halted: OnceCell::new(),
            call_ended: Notify::new(),
        }))
    }

    /// The budget covers `run` from now on, with all that its earlier commands and this one have spent.
    pub fn open_run(&self, run: Digest) -> Result<()> {
        let state = &mut *self.0.state.borrow_mut();
        if state.ledger.open_run(run)? {
            let last = state.own();
            state.before.add(&last);
            (state.spent, state.started) = (BTreeMap::new(), Instant::now());
        }
        Ok(())
    }

    /// By this command.
    pub fn spent(&self) -> BTreeMap<Account, Spent> {
        let state = self.0.state.borrow();
        let mut spent = state.own();
        spent.add(&state.before);
        spent.spent
    }

    /// By every command of the open run, this one included.
    pub fn spent_on_run(&self) -> BTreeMap<Account, Spent> {
        self.0.state.borrow_mut().whole().spent
    }

    pub fn left(&self) -> Left {
        let mut total = Spent::default();
        self.spent_on_run().into_values().for_each(|spent| total += spent);
        let budget = &self.0.budget;
        Left {
            calls: budget.calls.map(|limit| limit.saturating_sub(total.calls)),
            tokens: budget.tokens.map(|limit| limit.saturating_sub(total.usage.tokens().unwrap_or(0))),
            usd: budget.usd.map(|limit| (limit - total.usage.usd.unwrap_or(0.0)).max(0.0)),
        }
    }

    /// How many more calls to plan for `account`, at the mean cost of its calls so far and of grading them.
    pub fn affordable(&self, account: Account) -> Option<u64> {
        /// The rest is for retries, and for calls that cost more than the mean.
        const PLANNED: f64 = 0.95;
        let spent = self.spent_on_run();
        let calls = spent.get(&account).map_or(0, |spent| spent.calls).max(1);
        let judged =
            spent.get(&Account::Judge).filter(|_| account == Account::Executor).copied().unwrap_or_default();
        let (mut each, mut left) = (self.mean(account).unwrap_or_default(), self.left());
        each += judged.usage.per(calls);
        left.calls = left.calls.map(|left| left.saturating_mul(calls) / (calls + judged.calls));
        left.calls_of(&each).map(|calls| (calls as f64 * PLANNED) as u64)
    }

    /// How many calls to hand at once to a program that reports their usage only as it answers them.
    pub fn portion(&self, account: Account) -> usize {
        const TRIAL: u64 = 5;
        let left = Left { calls: None, ..self.left() };
        let calls = self.mean(account).map_or(Some(TRIAL), |each| left.calls_of(&each));
        calls.filter(|_| left != Left::default()).map_or(usize::MAX, |calls| calls.max(1) as usize)
    }

    /// Of the calls that have ended, if any has.
    pub fn mean(&self, account: Account) -> Option<Usage> {
        let Spent { calls, usage } = *self.spent_on_run().get(&account)?;
        let ended = calls.saturating_sub(self.0.state.borrow().flying.get(&account).copied().unwrap_or(0));
        (ended > 0).then(|| usage.per(ended))
    }

    /// Counts one call, retry, command or agent run, unless the budget is spent.
    pub fn admit(&self, account: Account) -> Result<()> {
        self.check(&self.left())?;
        self.count(account, 1)
    }

    /// Counts calls that the budget has room for, or takes back those that were never made.
    pub(super) fn count(&self, account: Account, calls: i64) -> Result<()> {
        self.0.state.borrow_mut().add(account, calls, Usage::default())
    }

    /// As `admit`, but it waits while the calls in flight may spend what is left. A refusal waits for them too:
    /// they are paid for, and must not be dropped.
    pub async fn start(&self, account: Account) -> Result<Busy> {
        while self.may_be_spent() {
            self.0.call_ended.notified().await;
        }
        if let Err(error) = self.admit(account) {
            self.idle().await;
            return Err(error);
        }
        *self.0.state.borrow_mut().flying.entry(account).or_default() += 1;
        Ok(Busy(self.clone(), account))
    }

    pub fn record(&self, account: Account, usage: Usage) {
        let written = self.0.state.borrow_mut().add(account, 0, usage);
        written.unwrap_or_else(|error| self.halt(&error));
    }

    /// Fails if nothing is `left` of some limit.
    pub(super) fn check(&self, left: &Left) -> Result<()> {
        if let Some(error) = self.0.halted.get() {
            return Err(error.clone());
        }
        let budget = &self.0.budget;
        let limits = [
            ("calls", budget.calls.map(|limit| limit as f64), left.calls == Some(0)),
            ("tokens", budget.tokens.map(|limit| limit as f64), left.tokens == Some(0)),
            ("usd", budget.usd, left.usd == Some(0.0)),
            ("minutes", budget.minutes, budget.minutes.is_some_and(|limit| self.minutes() >= limit)),
        ];
        match limits.into_iter().find(|(.., is_spent)| *is_spent) {
            Some((key, Some(limit), _)) => {
                Err(Error::stopped(format!("the budget is spent: [budget] {key} = {limit}"))
                    .hint("to go on, raise it and run the same command again"))
            }
            _ => Ok(()),
        }
    }

    /// For work that is paid for, and only waited on.
    pub(super) fn check_time(&self) -> Result<()> {
        self.record(Account::Executor, Usage::default());
        self.check(&Left::default())
    }

    pub(super) fn counts_dollars(&self) -> bool {
        self.0.budget.usd.is_some()
    }

    /// Admits nothing more.
    pub(super) fn halt(&self, error: &Error) {
        self.0.halted.get_or_init(|| error.clone());
    }

    pub(super) async fn idle(&self) {
        while self.0.state.borrow().flying.values().any(|&flying| flying > 0) {
            self.0.call_ended.notified().await;
        }
    }

    fn minutes(&self) -> f64 {
        self.0.state.borrow_mut().whole().seconds / 60.0
    }

    /// Whether the calls in flight may use up the tokens or dollars. Until one has ended, any may.
    fn may_be_spent(&self) -> bool {
        if self.0.budget.tokens.is_none() && self.0.budget.usd.is_none() {
            return false;
        }
        let (mut tokens, mut usd, mut flying) = (0, 0.0, self.0.state.borrow().flying.clone());
        flying.retain(|_, calls| *calls > 0);
        for (&account, &calls) in &flying {
            let Some(each) = self.mean(account) else { return true };
            tokens += each.tokens().unwrap_or(0) * calls;
            usd += each.usd.unwrap_or(0.0) * calls as f64;
        }
        let left = self.left();
        !flying.is_empty()
            && (left.tokens.is_some_and(|left| tokens >= left) || left.usd.is_some_and(|left| usd >= left))
    }
}
