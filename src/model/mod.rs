//! Models: providers and their protocols, one limit per endpoint, retries, the cache and the budget.

mod batch;
mod cache;
mod cut;
mod dialect;
mod endpoint;
mod fault;
mod key;
mod lane;
mod ledger;
mod limiter;
mod message;
mod meter;
mod price;
mod protocol;
mod provider;
mod quota;
mod remote;
mod retry;
mod stand_in;
mod transport;

use std::{
    cell::RefCell,
    collections::HashMap,
    path::{Path, PathBuf},
    rc::Rc,
    time::Duration,
};

use batch::Queue;
pub use cache::Cache;
use endpoint::Endpoint;
pub use endpoint::{client_builder, is_loopback, merge};
pub use fault::{Cause, Fault};
pub use key::key_from;
use lane::Lane;
pub use ledger::forget_command;
use limiter::Limiter;
pub use message::{Message, Reply, Request, System, Tool, ToolCall, Upload};
pub use meter::{Account, Left, Meter, Spent};
pub use price::Pricing;
pub use protocol::Protocol;
pub use provider::{Host, Provider};
use remote::Remote;

pub use stand_in::STAND_IN;
use tokio::task::JoinSet;

use crate::{
    base::{Error, Progress, Result},
    config::{Config, FILE_NAME, Runner, Tier},
    record::{Digest, Failure, Ran, Usage},
};

/// Calls at once, unless `concurrency` says otherwise. Below macOS's 256 open files.
const DEFAULT_CEILING: usize = 200;
const DEFAULT_TIMEOUT: f64 = 600.0;
const FLEX_TIMEOUT: f64 = 900.0;

pub struct Models {
    pub cache: Cache,
    pub meter: Meter,
    root: PathBuf,
    state_dir: PathBuf,
    progress: Rc<dyn Progress>,
    lanes: RefCell<HashMap<String, Rc<Lane>>>,
}

impl Models {
    pub fn new(config: &Config, state_dir: &Path, progress: Rc<dyn Progress>) -> Self {
        let (cache, meter) = (Cache::new(state_dir), Meter::new(&config.budget, state_dir));
        Self {
            cache,
            meter,
            root: config.root.clone(),
            state_dir: state_dir.into(),
            progress,
            lanes: RefCell::default(),
        }
    }

    /// Needs no key and no network yet, so cached replies can be read without either.
    pub fn open(&self, runner: &Runner, account: Account) -> Result<Model> {
        let name = runner.model.clone().ok_or_else(|| {
            Error::input(format!("{FILE_NAME}: the {} has no model", account.name()))
                .hint(r#"add one, such as model = "openai/NAME""#)
        })?;
        let ceiling = runner.concurrency.unwrap_or(DEFAULT_CEILING);
        let remote = (name != STAND_IN).then(|| self.remote(&name, runner, ceiling)).transpose()?;
        let stand_in = || Digest::of([STAND_IN, env!("CARGO_PKG_VERSION")]);
        let identity = remote.as_ref().map_or_else(stand_in, |remote| remote.endpoint.identity());
        let timeout = if runner.tier == Tier::Flex { FLEX_TIMEOUT } else { DEFAULT_TIMEOUT };
        let shared = Rc::new(Shared {
            identity,
            account,
            ceiling,
            timeout: Duration::from_secs_f64(runner.timeout.unwrap_or(timeout)),
            tier: runner.tier,
            pricing: self.pricing(runner, &name)?,
            resizable: remote.as_ref().is_some_and(|remote| remote.endpoint.is_resizable),
            name,
            cache: self.cache.clone(),
            meter: self.meter.clone(),
            progress: self.progress.clone(),
        });
        let jobs = self.state_dir.join("batches").join(identity.to_string());
        let batched = remote.clone().filter(|_| runner.tier == Tier::Batch);
        let queue = batched.map(|remote| Rc::new(Queue::new(remote, shared.clone(), jobs)));
        Ok(Model { shared, remote, queue })
    }

    /// A budget in dollars cannot hold without a price for `name`.
    pub fn pricing(&self, runner: &Runner, name: &str) -> Result<Pricing> {
        let pricing = Pricing::of(runner);
        if self.meter.counts_dollars() && !pricing.is_known() {
            return Err(Error::input(format!("{FILE_NAME}: [budget] usd is set, but {name} has no price"))
                .hint("add price = { input = 1.0, output = 5.0 } beside it, in dollars per million tokens"));
        }
        Ok(pricing)
    }

    fn remote(&self, name: &str, runner: &Runner, ceiling: usize) -> Result<Rc<Remote>> {
        let endpoint = Endpoint::new(name, runner, &self.root)?;
        let limiter = Limiter::new(ceiling, runner.concurrency.is_some());
        let mut lanes = self.lanes.borrow_mut();
        let lane = lanes
            .entry(endpoint.lane())
            .or_insert_with(|| Rc::new(Lane::new(&endpoint, limiter, &self.cache)));
        if let Some(chosen) = runner.concurrency {
            lane.limiter.lower_ceiling(chosen);
        }
        Ok(Rc::new(Remote::new(endpoint, lane.clone())))
    }
}

#[derive(Clone)]
pub struct Model {
    shared: Rc<Shared>,
    /// `None` for the stand-in.
    remote: Option<Rc<Remote>>,
    queue: Option<Rc<Queue>>,
}

/// What every call to one model needs, wherever the model is.
struct Shared {
    name: String,
    identity: Digest,
    account: Account,
    ceiling: usize,
    timeout: Duration,
    tier: Tier,
    pricing: Pricing,
    resizable: bool,
    cache: Cache,
    meter: Meter,
    progress: Rc<dyn Progress>,
}

impl Shared {
    /// At the present tier, whichever it was served at, so that two versions' costs compare.
    fn priced(&self, mut reply: Reply) -> Reply {
        reply.usage.usd = self.pricing.cost(&reply.usage, reply.model.as_deref(), self.tier);
        reply
    }

    /// Counts what a call used, at the tier that served it.
    fn charge(&self, usage: Usage, named: Option<&str>, tier: Tier) {
        if usage != Usage::default() {
            self.meter.record(self.account, Usage { usd: self.pricing.cost(&usage, named, tier), ..usage });
        }
    }

    fn stored(&self, key: Digest) -> Option<Reply> {
        let reply = self.cache.get(key).or_else(|| self.cache.get(self.timeout_key(key)))?;
        Some(self.priced(reply))
    }

    /// Stores a reply, if it has a key, and prices it.
    fn keep(&self, key: impl Into<Option<Digest>>, ran: Ran<Reply>) -> Result<Ran<Reply>> {
        let Ran::Done(reply) = ran else { return Ok(ran) };
        key.into().map_or(Ok(()), |key| self.store(key, &reply))?;
        Ok(Ran::Done(self.priced(reply)))
    }

    fn store(&self, key: Digest, reply: &Reply) -> Result<()> {
        let key = match reply.failure {
            Some(Failure::TooLong) if self.resizable => return Ok(()),
            Some(Failure::Empty) => return Ok(()),
            Some(Failure::Timeout) => self.timeout_key(key),
            _ => key,
        };
        // Replies that cannot be kept are not worth paying for.
        self.cache.put(key, reply).inspect_err(|error| self.meter.halt(error))
    }

    /// A reply that ran out of time is filed apart, so that a longer `timeout` asks again.
    fn timeout_key(&self, key: Digest) -> Digest {
        key.with(self.timeout.as_millis().to_le_bytes())
    }
}

impl Model {
    pub fn name(&self) -> &str {
        &self.shared.name
    }

    /// Covers all that can change a reply, apart from the request.
    pub fn identity(&self) -> Digest {
        self.shared.identity
    }

    /// The most calls that are ever made at once.
    pub fn ceiling(&self) -> usize {
        if self.queue.is_some() { batch::CEILING } else { self.shared.ceiling }
    }

    /// The request as it is sent, without the key.
    pub fn preview(&self, request: &Request) -> String {
        match &self.remote {
            Some(remote) => remote.endpoint.preview(request, remote.lane.dialect(), self.shared.tier),
            None => {
                let texts =
                    [request.system.text()].into_iter().chain(request.messages.iter().map(Message::text));
                texts.collect::<Vec<_>>().join("\n\n")
            }
        }
    }

    /// Fails as the first call would, if a key is needed and missing.
    pub fn require_key(&self) -> Result<()> {
        self.remote.as_ref().map_or(Ok(()), |remote| remote.endpoint.require_key())
    }

    /// Whether the server has said that this model takes no tools.
    pub fn refuses_tools(&self) -> bool {
        self.remote.as_ref().is_some_and(|remote| remote.refuses_tools.get())
    }

    /// One reply, under the limit and the budget, with retries. An error means that the run must stop.
    pub async fn call(&self, request: &Request) -> Result<Ran<Reply>> {
        self.fetch(request, None).await
    }

    /// As `call`, but from the cache if the same was asked before. Another `salt` makes a new call.
    pub async fn ask(&self, request: &Request, salt: &str) -> Result<Ran<Reply>> {
        let key = self.key(request, salt);
        match (self.shared.stored(key), &self.queue) {
            (Some(reply), _) => Ok(Ran::Done(reply)),
            (None, Some(queue)) => queue.ask(request, key).await,
            (None, None) => self.fetch(request, Some(key)).await,
        }
    }

    /// What `ask` would return without a call.
    pub fn cached(&self, request: &Request, salt: &str) -> Option<Reply> {
        self.shared.stored(self.key(request, salt))
    }

    fn key(&self, request: &Request, salt: &str) -> Digest {
        Digest::of([&self.identity().bytes(), &request.digest().bytes(), salt.as_bytes()])
    }

    /// A call is a task of its own, aborted when this future is dropped. It therefore ends, frees its place
    /// and reaches the cache even while its caller is busy with something else, such as a judge's call.
    async fn fetch(&self, request: &Request, key: Option<Digest>) -> Result<Ran<Reply>> {
        let (Self { shared, remote, .. }, request) = (self.clone(), request.clone());
        let mut task = JoinSet::new();
        task.spawn_local(async move {
            let ran = match &remote {
                Some(remote) => remote.call(&shared, &request).await?,
                None => {
                    shared.meter.admit(shared.account)?;
                    Ran::Done(stand_in::reply(&request))
                }
            };
            shared.keep(key, ran)
        });
        let joined = task.join_next().await.expect("one task was spawned");
        joined.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
    }
}
