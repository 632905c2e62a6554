//! The one count of what a command spends, and the `[budget]` that stops it.

use std::{
    cell::{OnceCell, RefCell},
    collections::BTreeMap,
    rc::Rc,
    time::Instant,
};

use serde::Serialize;
use tokio::sync::watch;

use crate::{
    base::{Error, Result},
    config::BudgetConfig,
    record::Usage,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Account {
    Executor,
    Editor,
    Judge,
}

impl Account {
    pub fn name(self) -> &'static str {
        ["executor", "editor", "judge"][self as usize]
    }
}

#[derive(Clone, Copy, Debug, Default, Serialize, serde::Deserialize)]
pub struct Spent {
    pub calls: u64,
    pub usage: Usage,
}

#[derive(Clone)]
pub struct Meter {
    pub(super) budget: BudgetConfig,
    started: Instant,
    spent: Rc<RefCell<BTreeMap<Account, Spent>>>,
    halted: Rc<OnceCell<Error>>,
    /// Each call in flight holds a receiver.
    busy: watch::Sender<()>,
}

/// A call in flight, until it is dropped.
pub struct Busy {
    _counted: watch::Receiver<()>,
}

impl Meter {
    pub fn new(budget: &BudgetConfig) -> Self {
        Self {
            budget: budget.clone(),
            started: Instant::now(),
            spent: Rc::default(),
            halted: Rc::default(),
            busy: watch::Sender::new(()),
        }
    }

    /// Counts one call, retry, command or agent run, unless the budget is spent.
    pub fn admit(&self, account: Account) -> Result<()> {
        if let Some(error) = self.halted.get() {
            return Err(error.clone());
        }
        let Spent { calls, usage } = self.total();
        let limits = [
            ("calls", self.budget.calls.map(|limit| limit as f64), calls as f64),
            ("tokens", self.budget.tokens.map(|limit| limit as f64), usage.tokens().unwrap_or(0) as f64),
            ("usd", self.budget.usd, usage.usd.unwrap_or(0.0)),
            ("minutes", self.budget.minutes, self.started.elapsed().as_secs_f64() / 60.0),
        ];
        for (key, limit, used) in limits {
            if let Some(limit) = limit.filter(|&limit| used >= limit) {
                return Err(Error::stopped(format!("the budget is spent: [budget] {key} = {limit}"))
                    .hint("run the same command again to go on with a fresh budget, or raise it"));
            }
        }
        self.spent.borrow_mut().entry(account).or_default().calls += 1;
        Ok(())
    }

    /// As `admit`, but a refusal waits for the calls in flight: they are paid for, and must not be dropped.
    pub async fn start(&self, account: Account) -> Result<Busy> {
        if let Err(error) = self.admit(account) {
            self.idle().await;
            return Err(error);
        }
        Ok(Busy { _counted: self.busy.subscribe() })
    }

    /// Admits nothing more.
    pub(super) fn halt(&self, error: &Error) {
        self.halted.get_or_init(|| error.clone());
    }

    pub(super) async fn idle(&self) {
        self.busy.closed().await;
    }

    pub fn record(&self, account: Account, usage: Usage) {
        self.spent.borrow_mut().entry(account).or_default().usage += usage;
    }

    pub fn spent(&self) -> BTreeMap<Account, Spent> {
        self.spent.borrow().clone()
    }

    fn total(&self) -> Spent {
        let mut total = Spent::default();
        for spent in self.spent.borrow().values() {
            total.calls += spent.calls;
            total.usage += spent.usage;
        }
        total
    }
}
