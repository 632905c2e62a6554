//! A call to a model behind HTTP: when it may start, and what follows each way that it can end.

use std::{
    cell::{Cell, OnceCell},
    rc::Rc,
    time::Duration,
};

use backon::Retryable;
use reqwest::Method;
use tokio::time::{Instant, sleep};

use super::{
    Account, Message, Reply, Request, Shared, Spent,
    cut::{self, Sign, Watch},
    endpoint::Endpoint,
    fault::{Cause, Fault},
    lane::Lane,
    limiter::Permit,
    protocol::Protocol,
    retry::{Miss, PAUSES, Tries},
    transport,
};
use crate::{
    base::{Error, Result, secrets, text},
    config::Tier,
    record::{Failure, Ran, Usage},
};

/// Marks, in the cache, the settings that have had an answer.
const ANSWERED: &str = "answered";

pub struct Remote {
    pub endpoint: Endpoint,
    pub lane: Rc<Lane>,
    pub refuses_tools: Cell<bool>,
    /// The replies so far, and what they used.
    pub answers: Cell<Spent>,
    /// Set once no further call is worth sending.
    stop: OnceCell<Error>,
    rejections: Cell<u32>,
    ignores_flex: Cell<bool>,
    cuts: Watch,
}

impl Remote {
    pub fn new(endpoint: Endpoint, lane: Rc<Lane>) -> Self {
        Self {
            endpoint,
            lane,
            refuses_tools: Cell::default(),
            answers: Cell::default(),
            stop: OnceCell::new(),
            rejections: Cell::default(),
            ignores_flex: Cell::default(),
            cuts: Watch::default(),
        }
    }

    pub async fn call(&self, model: &Shared, request: &Request) -> Result<Ran<Reply>> {
        let ran = self.persist(model, request).await?;
        let Ran::Done(Reply { usage: Usage { input: Some(counted), .. }, .. }) = ran else {
            return Ok(ran);
        };
        let was_cut = match self.cuts.sign(&self.endpoint, request, counted).await {
            Sign::None => false,
            Sign::FarTooFew => true,
            Sign::Suspect(longer) => {
                let ran = self.persist(model, &longer).await?;
                matches!(ran, Ran::Done(reply) if reply.usage.input == Some(counted))
            }
        };
        if was_cut {
            return Err(self.halt(cut::error(&model.name, request, Some(counted))));
        }
        self.cuts.was_whole(request, counted);
        Ok(ran)
    }

    async fn persist(&self, model: &Shared, request: &Request) -> Result<Ran<Reply>> {
        let tries = Tries::new(model.tier);
        let pause = |miss: &Miss, planned| match miss {
            // Some providers send nothing while a model reasons, and an editor may reason without end.
            Miss::Fault(Fault { cause: Cause::Silence, .. }) if model.account == Account::Editor => None,
            _ => tries.pause(miss, planned, self.lane.last_answer.get()),
        };
        match (|| self.try_once(model, request, &tries)).retry(PAUSES).adjust(pause).await {
            Ok(reply) => Ok(Ran::Done(reply)),
            Err(miss) => self.give_up(model, request, miss.into_fault()?, &tries).await,
        }
    }

    async fn try_once(&self, model: &Shared, request: &Request, tries: &Tries) -> Result<Reply, Miss> {
        let (endpoint, lane) = (&self.endpoint, &self.lane);
        endpoint.client()?;
        let mut warming = lane.warm(&request.system).await;
        let permit = lane.limiter.acquire().await;
        if let Some(error) = self.stop.get() {
            return Err(error.clone().into());
        }
        // The budget comes first: a command that only looks has none, and so runs no key command.
        let _busy = model.meter.start(model.account).await?;
        let key = endpoint.keys.get().await.map_err(|error| self.halt(error))?;
        let (dialect, tier) =
            (lane.dialect(), if model.tier == Tier::Flex { Tier::Flex } else { Tier::Standard });
        let protocol = dialect.protocol(endpoint.provider.protocol, request);
        let post = endpoint.request(Method::POST, endpoint.url(protocol), key.as_ref())?;
        let begun = |named: Option<&str>| {
            // If this model turns out to need a breakpoint, the prefix is still cold.
            let is_warm =
                named.is_none_or(|name| lane.learn(lane.dialect().named(name)).is_ok_and(|is_news| !is_news));
            warming.take().filter(|_| is_warm).into_iter().for_each(|mut read| *read = Some(Instant::now()));
        };
        let post = post.body(endpoint.body(request, dialect, tier));
        let fault = match transport::exchange(post, protocol, request, model.timeout, begun).await {
            Ok(answer) => {
                if let Some(limit) = permit.answered(answer.wait, answer.gap) {
                    model
                        .progress
                        .note(&format!("{} queues its calls: sending {limit} at a time", model.name));
                }
                lane.last_answer.set(Some(Instant::now()));
                let is_downgraded =
                    tier == Tier::Flex && answer.reply.tier.as_ref().is_some_and(|it| it != "flex");
                if is_downgraded && !self.ignores_flex.replace(true) {
                    model
                        .progress
                        .note(&format!("{} is not served at the flex tier, and costs more", model.name));
                }
                return Ok(self.accept(
                    model,
                    answer.reply,
                    if is_downgraded { Tier::Standard } else { tier },
                )?);
            }
            Err(fault) => push_back(model, permit, fault, tries),
        };
        model.charge(*fault.usage, None, tier);
        let is_amended = match fault.cause {
            Cause::Key => endpoint.keys.renew(key.as_ref()).await.map_err(|error| self.halt(error))?,
            _ => self.amend(model, protocol, request, &fault)?,
        };
        Err(if is_amended { Miss::Amended(fault) } else { Miss::Fault(fault) })
    }

    /// Counts a reply that was served at `tier`.
    pub fn accept(&self, model: &Shared, mut reply: Reply, tier: Tier) -> Result<Reply> {
        let mut answers = self.answers.get();
        if answers.calls == 0 {
            model.cache.put(model.identity.with(ANSWERED), &true).map_err(|error| self.halt(error))?;
        }
        answers += Spent { calls: 1, usage: reply.usage };
        self.answers.set(answers);
        reply.reasoning.iter_mut().chain([&mut reply.text]).for_each(|text| self.endpoint.strike_keys(text));
        model.charge(reply.usage, reply.model.as_deref(), tier);
        Ok(reply)
    }

    /// Returns whether `fault` asks for another form of the request, which the next try will have.
    pub fn amend(&self, model: &Shared, sent: Protocol, request: &Request, fault: &Fault) -> Result<bool> {
        let Some((dialect, said)) = self.lane.dialect().refused(sent, request, fault) else {
            return Ok(false);
        };
        if self.lane.learn(dialect)? {
            model.progress.note(&format!("{} {said}", model.name));
        }
        Ok(true)
    }

    /// What the last try's `fault` means for the case and the run.
    pub async fn give_up(
        &self,
        model: &Shared,
        request: &Request,
        fault: Fault,
        tries: &Tries,
    ) -> Result<Ran<Reply>> {
        let failed = |failure| {
            Ok(Ran::Done(Reply { failure: Some(failure), detail: Some(said(&fault)), ..Reply::default() }))
        };
        let is_editor = model.account == Account::Editor;
        match fault.cause {
            Cause::Failed(failure) => failed(failure),
            Cause::Silence if is_editor => failed(Failure::Timeout),
            Cause::Outage if is_editor && fault.is_unusable => failed(Failure::Empty),
            Cause::Rejected if fault.message.contains(cut::NO_USER_TURN) => {
                Err(self.halt(cut::error(&model.name, request, None)))
            }
            Cause::Rejected => self.rejected(model, request, &fault).await,
            // A firewall may object to the text of one case.
            Cause::Key if fault.is_bare_403() => self.rejected(model, request, &fault).await,
            Cause::NoTools => {
                self.refuses_tools.set(true);
                Err(self.error(model, &fault))
            }
            Cause::Outage | Cause::Silence if !tries.is_too_long(&fault) => {
                Ok(Ran::Unavailable(self.problem(model, &fault)))
            }
            Cause::RateLimit if tries.was_starved() => Ok(Ran::Unavailable(self.problem(model, &fault))),
            _ => Err(self.halt(self.error(model, &fault))),
        }
    }

    /// For a fault that ends the command.
    pub fn error(&self, model: &Shared, fault: &Fault) -> Error {
        let problem = self.problem(model, fault);
        let stop = |what: &str, hint: &str| Error::stopped(format!("{what}: {problem}")).hint(hint);
        let later = "run the same command later to resume";
        match fault.cause {
            Cause::Key => stop("the key was refused", &self.endpoint.keys.hint()),
            Cause::Quota => stop("the quota is spent", "add credit or wait, then run the same command again"),
            Cause::Unreachable => stop(
                "cannot connect",
                "check base_url, the server and any proxy or ca_file, then run the same command again",
            ),
            Cause::RateLimit => stop("the rate limit does not lift", later),
            Cause::Outage | Cause::Silence => stop("the server is not available", later),
            Cause::Address => Error::input(problem).hint("check the model's name and base_url"),
            Cause::NoTools => Error::input(problem).hint("choose a model that can call tools"),
            Cause::Rejected | Cause::Failed(_) => {
                Error::input(problem).hint("check the model's name, `effort`, `tier` and `params`")
            }
        }
    }

    fn problem(&self, model: &Shared, fault: &Fault) -> String {
        format!("{} at {}: {}", model.name, self.endpoint.address(), said(fault))
    }

    /// If these settings have ever had an answer, a rejection is about this one request. If not, they are wrong.
    async fn rejected(&self, model: &Shared, request: &Request, fault: &Fault) -> Result<Ran<Reply>> {
        let works = || model.cache.get::<bool>(model.identity.with(ANSWERED)).is_some();
        let has = |is_kind: fn(&Message) -> bool| request.messages.iter().any(is_kind);
        let shows_files =
            model.account == Account::Editor && has(|message| matches!(message, Message::File(_)));
        if fault.cause == Cause::Rejected && (request.continues() || request.schema.is_some() || shows_files)
        {
            self.refuses_tools.set(self.refuses_tools.get() || fault.message.contains("tool"));
            // The caller may know a plainer way to start.
            if !has(|message| matches!(message, Message::Assistant { .. })) {
                return Err(self.error(model, fault));
            }
        }
        self.rejections.set(self.rejections.get() + 1);
        if !works() && self.rejections.get() < 4 {
            // The calls around this one will tell.
            sleep(Duration::from_millis(20)).await;
            tokio::select! {
                () = model.meter.idle() => {}
                () = async { while self.answers.get().calls == 0 { sleep(Duration::from_millis(50)).await } } => {}
            }
        }
        if works() {
            Ok(Ran::Unavailable(self.problem(model, fault)))
        } else {
            Err(self.halt(self.error(model, fault)))
        }
    }

    fn halt(&self, error: Error) -> Error {
        self.stop.get_or_init(|| error).clone()
    }
}

fn said(fault: &Fault) -> String {
    text::line(&secrets::redact(&fault.message), 400)
}

/// Tells the limiter of a fault that calls for fewer calls, and settles how long a refused call waits.
fn push_back(model: &Shared, permit: Permit, mut fault: Fault, tries: &Tries) -> Fault {
    match fault.cause {
        Cause::RateLimit => {
            let longest = Duration::from_millis(500 << tries.refusals.get().min(5));
            let delay =
                *fault.retry_after.get_or_insert_with(|| longest.mul_f64(rand::random_range(0.5..1.0)));
            if delay <= tries.patience && permit.refused(delay) && delay.as_secs() >= 10 {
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
