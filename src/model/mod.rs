//! Models: providers and their protocols, one limit per endpoint, retries, the cache and the budget.

mod cache;
mod cut;
mod endpoint;
mod fault;
mod ledger;
mod limiter;
mod message;
mod meter;
mod protocol;
mod provider;
mod quota;
mod remote;
mod stand_in;
mod transport;

use std::{
    cell::RefCell,
    collections::HashMap,
    path::{Path, PathBuf},
    rc::Rc,
    time::Duration,
};

pub use cache::Cache;
use endpoint::Endpoint;
pub use endpoint::{client_builder, is_loopback, merge};
pub use fault::{Cause, Fault};
pub use ledger::forget_command;
pub use message::{Message, Reply, Request, System, Tool, ToolCall, Upload};
pub use meter::{Account, Meter, Spent};
pub use protocol::Protocol;
pub use provider::Provider;
use remote::{Lane, Remote};
pub use stand_in::STAND_IN;
use tokio::task::JoinSet;

use crate::{
    base::{Error, Progress, Result},
    config::{Config, FILE_NAME, Price, Runner},
    record::{Digest, Failure, Ran},
};

/// Calls at once, unless `concurrency` says otherwise. Below macOS's 256 open files.
const DEFAULT_CEILING: usize = 200;
const DEFAULT_TIMEOUT: f64 = 600.0;

pub struct Models {
    pub cache: Cache,
    pub meter: Meter,
    root: PathBuf,
    progress: Rc<dyn Progress>,
    lanes: RefCell<HashMap<String, Rc<Lane>>>,
}

impl Models {
    pub fn new(config: &Config, state_dir: &Path, progress: Rc<dyn Progress>) -> Self {
        let (cache, meter) = (Cache::new(state_dir), Meter::new(&config.budget, state_dir));
        Self { cache, meter, root: config.root.clone(), progress, lanes: RefCell::default() }
    }

    /// Needs no key and no network yet, so cached replies can be read without either.
    pub fn open(&self, runner: &Runner, account: Account) -> Result<Model> {
        let name = runner.model.clone().ok_or_else(|| {
            Error::input(format!("{FILE_NAME}: the {} has no model", account.name()))
                .hint(r#"add one, such as model = "openai/NAME""#)
        })?;
        if self.meter.counts_dollars() && runner.price.is_none() {
            return Err(Error::input(format!("{FILE_NAME}: [budget] usd is set, but {name} has no price"))
                .hint("add price = { input = 1.0, output = 5.0 } beside it, in dollars per million tokens"));
        }
        let ceiling = runner.concurrency.unwrap_or(DEFAULT_CEILING);
        let (identity, source) = if name == STAND_IN {
            (Digest::of([STAND_IN, env!("CARGO_PKG_VERSION")]), Source::StandIn)
        } else {
            let endpoint = Endpoint::new(&name, runner, &self.root)?;
            let mut lanes = self.lanes.borrow_mut();
            let new = || Rc::new(Lane::new(ceiling, runner.concurrency.is_some()));
            let lane = lanes.entry(endpoint.lane()).or_insert_with(new);
            if let Some(chosen) = runner.concurrency {
                lane.limiter.lower_ceiling(chosen);
            }
            (endpoint.identity(), Source::Remote(Rc::new(Remote::new(endpoint, lane.clone()))))
        };
        let shared = Shared {
            identity,
            account,
            ceiling,
            timeout: Duration::from_secs_f64(runner.timeout.unwrap_or(DEFAULT_TIMEOUT)),
            price: runner.price,
            resizable: runner.base_url.is_some()
                || Provider::of(&name).is_ok_and(|(provider, _)| provider.keys.is_empty()),
            name,
            cache: self.cache.clone(),
            meter: self.meter.clone(),
            progress: self.progress.clone(),
        };
        Ok(Model { source, shared: Rc::new(shared) })
    }
}

#[derive(Clone)]
pub struct Model {
    shared: Rc<Shared>,
    source: Source,
}

#[derive(Clone)]
enum Source {
    Remote(Rc<Remote>),
    StandIn,
}

/// What every call to one model needs, wherever the model is.
struct Shared {
    name: String,
    identity: Digest,
    account: Account,
    ceiling: usize,
    timeout: Duration,
    price: Option<Price>,
    /// The server may be the user's own, where what is too long today fits after a restart.
    resizable: bool,
    cache: Cache,
    meter: Meter,
    progress: Rc<dyn Progress>,
}

impl Shared {
    /// The user's price goes before the provider's own figure.
    fn priced(&self, mut reply: Reply) -> Reply {
        reply.usage.usd = self.price.and_then(|price| price.cost(&reply.usage)).or(reply.usage.usd);
        reply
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
        self.shared.ceiling
    }

    /// The request as it is sent, without the key.
    pub fn preview(&self, request: &Request) -> String {
        match &self.source {
            Source::Remote(remote) => remote.endpoint.preview(request),
            Source::StandIn => {
                let texts =
                    [request.system.text()].into_iter().chain(request.messages.iter().map(Message::text));
                texts.collect::<Vec<_>>().join("\n\n")
            }
        }
    }

    /// Fails as the first call would, if a key is needed and missing.
    pub fn require_key(&self) -> Result<()> {
        match &self.source {
            Source::Remote(remote) => remote.endpoint.key().map(drop),
            Source::StandIn => Ok(()),
        }
    }

    /// Whether the server has said that this model takes no tools.
    pub fn refuses_tools(&self) -> bool {
        matches!(&self.source, Source::Remote(remote) if remote.refuses_tools.get())
    }

    /// One reply, under the limit and the budget, with retries. An error means that the run must stop.
    pub async fn call(&self, request: &Request) -> Result<Ran<Reply>> {
        self.fetch(request, None).await
    }

    /// As `call`, but from the cache if the same was asked before. Another `salt` makes a new call.
    pub async fn ask(&self, request: &Request, salt: &str) -> Result<Ran<Reply>> {
        let key = self.key(request, salt);
        match self.stored(key) {
            Some(reply) => Ok(Ran::Done(reply)),
            None => self.fetch(request, Some(key)).await,
        }
    }

    /// What `ask` would return without a call.
    pub fn cached(&self, request: &Request, salt: &str) -> Option<Reply> {
        self.stored(self.key(request, salt))
    }

    fn key(&self, request: &Request, salt: &str) -> Digest {
        Digest::of([&self.identity().bytes(), &request.digest().bytes(), salt.as_bytes()])
    }

    fn stored(&self, key: Digest) -> Option<Reply> {
        let shared = &self.shared;
        let reply = shared.cache.get(key).or_else(|| shared.cache.get(shared.timeout_key(key)))?;
        Some(shared.priced(reply))
    }

    /// A call is a task of its own, aborted when this future is dropped. It therefore ends, frees its place
    /// and reaches the cache even while its caller is busy with something else, such as a judge's call.
    async fn fetch(&self, request: &Request, key: Option<Digest>) -> Result<Ran<Reply>> {
        let (Self { shared, source }, request) = (self.clone(), request.clone());
        let mut task = JoinSet::new();
        task.spawn_local(async move {
            let ran = match &source {
                Source::Remote(remote) => remote.call(&shared, &request).await?,
                Source::StandIn => {
                    shared.meter.admit(shared.account)?;
                    Ran::Done(stand_in::reply(&request))
                }
            };
            if let (Ran::Done(reply), Some(key)) = (&ran, key) {
                shared.store(key, reply)?;
            }
            Ok(ran)
        });
        let joined = task.join_next().await.expect("one task was spawned");
        joined.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
    }
}
