//! A call to a model behind HTTP: when it may start, and what follows each way that it can end.

use std::{
    cell::{Cell, OnceCell, RefCell},
    collections::HashMap,
    rc::Rc,
    sync::Arc,
    time::Duration,
};

use reqwest::Client;
use tokio::{
    sync::{Mutex, OwnedMutexGuard},
    time::{Instant, sleep, timeout},
};

use super::{
    Account, Message, Reply, Request, Shared, System,
    cut::{self, Sign},
    endpoint::Endpoint,
    fault::{Cause, Fault},
    limiter::{Limiter, Permit},
    transport::{self, Answer},
};
use crate::{
    base::{Error, Result, secrets, text},
    record::{Digest, Failure, Ran, Usage},
};

/// Tries at one call that meets outages. Their pauses add up to about eight seconds.
const TRIES: u32 = 10;
/// An endpoint that has never answered is given up on after this long without a connection.
const FIRST_CONTACT: Duration = Duration::from_millis(500);
/// The longest that we wait for a rate limit to lift. A quota per minute has lifted by then.
const PATIENCE: Duration = Duration::from_secs(120);
/// Providers cache no prefix under about 1024 tokens, and keep one for at least five minutes.
const CACHEABLE_WORDS: u64 = 700;
const PREFIX_LIFE: Duration = Duration::from_secs(300);
/// One call that hangs must not hold back all those that share its prefix.
const MAX_WARM_UP: Duration = Duration::from_secs(20);

/// Marks, in the cache, the settings that have had an answer.
const ANSWERED: &str = "answered";

/// What the users of one model at one endpoint share.
pub struct Lane {
    pub limiter: Limiter,
    /// When each system prompt was last read. The call that warms one holds its lock.
    prefixes: RefCell<HashMap<Digest, Arc<Mutex<Option<Instant>>>>>,
    last_answer: Cell<Option<Instant>>,
}

impl Lane {
    pub fn new(ceiling: usize, chosen: bool) -> Self {
        Self {
            limiter: Limiter::new(ceiling, chosen),
            prefixes: RefCell::default(),
            last_answer: Cell::default(),
        }
    }

    /// Waits until the provider has `system` in its cache, or returns the duty of putting it there.
    async fn warm(&self, system: &System) -> Option<OwnedMutexGuard<Option<Instant>>> {
        if !system.shared || system.fewest_tokens < CACHEABLE_WORDS {
            return None;
        }
        let prefix = self.prefixes.borrow_mut().entry(system.digest()).or_default().clone();
        let mut read = timeout(MAX_WARM_UP, prefix.lock_owned()).await.ok()?;
        if read.is_none_or(|read| read.elapsed() > PREFIX_LIFE) {
            return Some(read);
        }
        *read = Some(Instant::now());
        None
    }
}

pub struct Remote {
    pub endpoint: Endpoint,
    pub refuses_tools: Cell<bool>,
    lane: Rc<Lane>,
    client: OnceCell<Result<Client>>,
    /// Set once no further call is worth sending.
    stop: OnceCell<Error>,
    answered: Cell<bool>,
    rejections: Cell<u32>,
    /// The most input tokens that the server is known to read whole.
    whole: Cell<u64>,
}

impl Remote {
    pub fn new(endpoint: Endpoint, lane: Rc<Lane>) -> Self {
        Self {
            endpoint,
            lane,
            refuses_tools: Cell::default(),
            client: OnceCell::new(),
            stop: OnceCell::new(),
            answered: Cell::default(),
            rejections: Cell::default(),
            whole: Cell::default(),
        }
    }

    pub async fn call(&self, model: &Shared, request: &Request) -> Result<Ran<Reply>> {
        let ran = self.persist(model, request).await?;
        let Ran::Done(Reply { usage: Usage { input: Some(counted), .. }, .. }) = ran else {
            return Ok(ran);
        };
        let was_cut = match cut::sign(request, counted) {
            Sign::FarTooFew => true,
            Sign::Suspect if counted >= self.whole.get() => {
                // If a longer request counts no more tokens, the count is the size of the server's context.
                let mut longer = request.clone();
                if let Some(Message::User(text) | Message::Tool { text, .. }) = longer.messages.last_mut() {
                    *text += &" .".repeat(50);
                }
                let ran = self.persist(model, &longer).await?;
                matches!(ran, Ran::Done(reply) if reply.usage.input == Some(counted))
            }
            _ => false,
        };
        if was_cut {
            return Err(self.halt(cut::error(&model.name, request, counted)));
        }
        self.whole.set(self.whole.get().max(counted));
        Ok(ran)
    }

    async fn persist(&self, model: &Shared, request: &Request) -> Result<Ran<Reply>> {
        let started = Instant::now();
        let (mut outages, mut refusals, mut failing_since) = (0, 0, None);
        loop {
            let fault = match self.try_once(model, request, refusals).await? {
                Ok(reply) => return Ok(Ran::Done(reply)),
                Err(fault) => fault,
            };
            model.meter.record(model.account, *fault.usage);
            let since = *failing_since.get_or_insert_with(Instant::now);
            let last_answer = self.lane.last_answer.get();
            let said = text::line(&secrets::redact(&fault.message), 400);
            let problem = format!("{} at {}: {said}", model.name, self.endpoint.address());
            let stop = |what: &str, hint: &str| {
                Err(self.halt(Error::stopped(format!("{what}: {problem}")).hint(hint)))
            };
            let failed = |failure| {
                Ok(Ran::Done(Reply {
                    failure: Some(failure),
                    detail: Some(said.clone()),
                    ..Reply::default()
                }))
            };
            let later = "run the same command later to resume";
            match fault.cause {
                Cause::Failed(failure) => return failed(failure),
                // Some providers send nothing while a model reasons, and an editor may reason without end.
                Cause::Silence if model.account == Account::Editor => return failed(Failure::Timeout),
                Cause::Outage
                    if fault.is_unusable && model.account == Account::Editor && outages * 2 > TRIES =>
                {
                    return failed(Failure::Empty);
                }
                Cause::Outage if fault.is_unusable => outages += TRIES / 3 + 1,
                Cause::Key => return stop("the key was refused", &self.endpoint.key_hint()),
                Cause::Quota => {
                    return stop("the quota is spent", "add credit or wait, then run the same command again");
                }
                Cause::Address => {
                    return Err(self.halt(Error::input(problem).hint("check the model's name and base_url")));
                }
                Cause::NoTools => {
                    self.refuses_tools.set(true);
                    return Err(Error::input(problem).hint("choose a model that can call tools"));
                }
                Cause::Rejected => return self.rejected(model, request, problem).await,
                _ if fault.retry_after.is_some_and(|delay| delay > PATIENCE) => {
                    return stop("the server asks for a long wait", later);
                }
                Cause::RateLimit if last_answer.unwrap_or(since).max(since).elapsed() > PATIENCE => {
                    return stop("the rate limit does not lift", later);
                }
                Cause::RateLimit if refusals >= 10 * TRIES => return Ok(Ran::Unavailable(problem)),
                Cause::RateLimit => refusals += 1,
                Cause::Unreachable
                    if outages + 1 >= TRIES
                        || (last_answer.is_none() && started.elapsed() > FIRST_CONTACT) =>
                {
                    let hint = "check base_url, the server and any proxy or ca_file, then run the same command again";
                    return stop("cannot connect", hint);
                }
                // Each of these takes a whole `timeout`.
                Cause::Silence => outages += TRIES / 3 + 1,
                Cause::Unreachable | Cause::Outage => outages += 1,
            }
            if outages >= TRIES {
                return Ok(Ran::Unavailable(problem));
            }
            sleep(fault.retry_after.unwrap_or_else(|| jittered((50 << outages).min(2000)))).await;
        }
    }

    async fn try_once(
        &self,
        model: &Shared,
        request: &Request,
        refusals: u32,
    ) -> Result<Result<Reply, Fault>> {
        let client = self.client.get_or_init(|| self.endpoint.client()).as_ref().map_err(Error::clone)?;
        let mut warming = self.lane.warm(&request.system).await;
        let permit = self.lane.limiter.acquire().await;
        if let Some(error) = self.stop.get() {
            return Err(error.clone());
        }
        let _busy = model.meter.start(model.account).await?;
        let begun = || warming.take().into_iter().for_each(|mut read| *read = Some(Instant::now()));
        Ok(match transport::exchange(client, &self.endpoint, request, model.timeout, begun).await {
            Ok(answer) => Ok(self.accept(model, permit, answer)?),
            Err(fault) => Err(push_back(model, permit, fault, refusals)),
        })
    }

    fn accept(&self, model: &Shared, permit: Permit, answer: Answer) -> Result<Reply> {
        if let Some(limit) = permit.answered(answer.wait, answer.gap) {
            model.progress.note(&format!("{} queues its calls: sending {limit} at a time", model.name));
        }
        self.lane.last_answer.set(Some(Instant::now()));
        if !self.answered.replace(true) {
            model.cache.put(model.identity.with(ANSWERED), &true).map_err(|error| self.halt(error))?;
        }
        let mut reply = model.priced(answer.reply);
        reply.reasoning.iter_mut().chain([&mut reply.text]).for_each(|text| self.endpoint.strike_keys(text));
        model.meter.record(model.account, reply.usage);
        Ok(reply)
    }

    /// If these settings have ever had an answer, a rejection is about this one request. If not, they are wrong.
    async fn rejected(&self, model: &Shared, request: &Request, problem: String) -> Result<Ran<Reply>> {
        let works = || model.cache.get::<bool>(model.identity.with(ANSWERED)).is_some();
        let error = Error::input(problem.clone()).hint("check the model's name and `params`");
        if !request.tools.is_empty() || request.schema.is_some() {
            self.refuses_tools.set(self.refuses_tools.get() || problem.contains("tool"));
            if request.messages.len() == 1 {
                return Err(error);
            }
        }
        self.rejections.set(self.rejections.get() + 1);
        if !works() && self.rejections.get() < 4 {
            // The calls around this one will tell.
            sleep(Duration::from_millis(20)).await;
            tokio::select! {
                () = model.meter.idle() => {}
                () = async { while !self.answered.get() { sleep(Duration::from_millis(50)).await } } => {}
            }
        }
        if works() { Ok(Ran::Unavailable(problem)) } else { Err(self.halt(error)) }
    }

    fn halt(&self, error: Error) -> Error {
        self.stop.get_or_init(|| error).clone()
    }
}

/// Tells the limiter of a fault that calls for fewer calls, and settles how long a refused call waits.
fn push_back(model: &Shared, permit: Permit, mut fault: Fault, refusals: u32) -> Fault {
    match fault.cause {
        Cause::RateLimit => {
            let delay = *fault.retry_after.get_or_insert_with(|| jittered(500 << refusals.min(5)));
            if delay <= PATIENCE && permit.refused(delay) && delay.as_secs() >= 10 {
                model.progress.note(&format!(
                    "{} is at its rate limit: waiting {} s",
                    model.name,
                    delay.as_secs()
                ));
            }
        }
        Cause::Silence => permit.timed_out(),
        _ => {}
    }
    fault
}

fn jittered(millis: u64) -> Duration {
    Duration::from_millis(millis).mul_f64(rand::random_range(0.5..1.0))
}
