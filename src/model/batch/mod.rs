//! The batch tier: the calls that are waiting at one moment go to the provider together, as few jobs as fit.

mod journal;
mod service;

use std::{
    cell::{Cell, RefCell},
    collections::{HashMap, HashSet},
    path::PathBuf,
    rc::Rc,
    time::Duration,
};

use futures_util::future::{join_all, try_join_all};
use journal::{Job, Journal};
use serde_json::Value;
use service::{Results, Service};
use tokio::{
    sync::oneshot,
    task::{coop::unconstrained, spawn_local},
    time::sleep,
};

use super::{
    Cause, Fault, Left, Protocol, Reply, Request, Shared, Spent,
    remote::Remote,
    retry::{Miss, Tries},
};
use crate::{
    base::{Error, Result, text},
    config::Tier,
    record::{Digest, Ran, Usage},
};

/// The calls at once, for callers that ask: more than any data set.
pub const CEILING: usize = 10_000_000;
/// So few are a smoke test or a control, and not worth hours of waiting. They go as ordinary calls.
const FEW: usize = 5;
/// The jobs that one row may be in before it is unavailable.
const JOBS_PER_ROW: u32 = 3;
/// Calls are gathered until none has come for twice this long.
const QUIET: Duration = Duration::from_millis(50);
/// The time that a provider may need to list a job whose creation we did not see.
const LISTING_DELAY: Duration = Duration::from_secs(3);
/// The output that the budget sets aside for a row, until replies say better.
const REPLY_TOKENS: u64 = 1000;

pub struct Queue {
    remote: Rc<Remote>,
    model: Rc<Shared>,
    journal: Journal,
    waiting: RefCell<HashMap<Digest, Row>>,
    /// Once the provider's queue was full: the rows of one job, of which we then submit one at a time.
    room: Cell<Option<usize>>,
}

struct Row {
    request: Request,
    callers: Vec<oneshot::Sender<Result<Ran<Reply>>>>,
    jobs: u32,
}

/// The rows of one gathering that have no answer yet, by their keys.
struct Open(RefCell<HashMap<Digest, Row>>);

impl Open {
    fn answer(&self, key: Digest, outcome: &Result<Ran<Reply>>) {
        let callers = self.0.borrow_mut().remove(&key).into_iter().flat_map(|row| row.callers);
        callers.for_each(|caller| drop(caller.send(outcome.clone())));
    }

    fn request(&self, key: Digest) -> Option<Request> {
        self.0.borrow().get(&key).map(|row| row.request.clone())
    }

    fn keys(&self) -> Vec<Digest> {
        self.0.borrow().keys().copied().collect()
    }
}

impl Queue {
    pub fn new(remote: Rc<Remote>, model: Rc<Shared>, folder: PathBuf) -> Self {
        Self { remote, model, journal: Journal(folder), waiting: RefCell::default(), room: Cell::default() }
    }

    /// The reply, which is also stored under `key`.
    pub async fn ask(self: &Rc<Self>, request: &Request, key: Digest) -> Result<Ran<Reply>> {
        let (caller, outcome) = oneshot::channel();
        if self.waiting.borrow().is_empty() {
            spawn_local(self.clone().gather());
        }
        let row = || Row { request: request.clone(), callers: Vec::new(), jobs: 0 };
        self.waiting.borrow_mut().entry(key).or_insert_with(row).callers.push(caller);
        // Under tokio's budget a poll would take only a few of the answers that come at once, and pass over the rest.
        unconstrained(outcome).await.expect("every row is answered")
    }

    async fn gather(self: Rc<Self>) {
        let mut counts = [0, 0];
        while counts != [self.waiting.borrow().len(); 2] {
            counts = [counts[1], self.waiting.borrow().len()];
            sleep(QUIET).await;
        }
        let open = Open(self.waiting.take().into());
        if let Err(error) = self.settle(&open).await {
            open.keys().into_iter().for_each(|key| open.answer(key, &Err(error.clone())));
        }
    }

    /// Follows the jobs that hold open rows and submits the rest, until every row has its answer.
    async fn settle(&self, open: &Open) -> Result<()> {
        let (model, mut is_first) = (&*self.model, true);
        self.remote.endpoint.client()?;
        while !open.0.borrow().is_empty() {
            let lock = self.journal.lock().await?;
            let mut jobs = self.journal.jobs()?;
            // Read after the jobs: another command stores a job's replies before it drops the job.
            for (key, reply) in open.keys().into_iter().filter_map(|key| Some((key, model.stored(key)?))) {
                open.answer(key, &Ok(Ran::Done(reply)));
            }
            open.0.borrow_mut().retain(|_, row| row.callers.iter().any(|caller| !caller.is_closed()));
            jobs.retain(|job| job.rows.iter().any(|key| open.0.borrow().contains_key(key)));
            if is_first && jobs.is_empty() && open.0.borrow().len() <= FEW {
                drop(lock);
                join_all(open.keys().into_iter().map(|key| self.call(open, key))).await;
                break;
            }
            if is_first && !jobs.is_empty() {
                model
                    .progress
                    .note(&format!("Waiting for {} from before.", text::count(jobs.len(), "batch job")));
            }
            is_first = false;
            let submitted = self.submit_rest(open, &mut jobs).await;
            drop(lock);
            // Jobs that are with the provider are paid for. What stopped the rest will show again after them.
            if jobs.is_empty() {
                submitted?;
            }
            let is_alone = jobs.len() == 1;
            try_join_all(jobs.iter().map(|job| self.follow(open, job, is_alone))).await?;
        }
        Ok(())
    }

    async fn call(&self, open: &Open, key: Digest) {
        let request = open.request(key).expect("the row is open");
        let ran = self.remote.call(&self.model, &request).await;
        open.answer(key, &ran.and_then(|ran| self.model.keep(key, ran)));
    }

    /// Submits the open rows that are in none of `jobs`, as far as the budget and the provider's queue allow.
    async fn submit_rest(&self, open: &Open, jobs: &mut Vec<Job>) -> Result<()> {
        let (model, endpoint, dialect) = (&*self.model, &self.remote.endpoint, self.remote.lane.dialect());
        let taken: HashSet<Digest> = jobs.iter().flat_map(|job| job.rows.iter().copied()).collect();
        let (mut left, mut rest) = (model.meter.left(), Vec::new());
        for (&key, Row { request, .. }) in open.0.borrow().iter() {
            match taken.contains(&key) {
                true => left = Left { calls: left.calls, ..left.after(&self.expected(request)) },
                false => rest.push((Digest::of_json(&request.messages), key, request.clone())),
            }
        }
        // The versions that answer one case stay together, so that whatever befalls a job befalls them alike.
        rest.sort_by_key(|(case, key, _)| (*case, *key));
        let mut cases = rest.chunk_by(|a, b| a.0 == b.0).peekable();
        while let Some(first) = cases.peek().filter(|_| self.room.get().is_none() || jobs.is_empty()) {
            let service = self.service(dialect.protocol(endpoint.provider.protocol, &first[0].2));
            let (most_rows, most_bytes) = service.limits();
            let (most_rows, mut keys, mut rows) =
                (self.room.get().unwrap_or(most_rows), Vec::new(), String::new());
            'full: while let Some(case) = cases.peek() {
                let (count, length) = (keys.len(), rows.len());
                for (_, key, request) in *case {
                    match model.meter.check(&left) {
                        Err(spent) if keys.is_empty() => return Err(spent),
                        Err(_) => break 'full,
                        Ok(()) => left = left.after(&self.expected(request)),
                    }
                    service.add_row(&mut rows, *key, &endpoint.body(request, dialect, Tier::Batch));
                    keys.push(*key);
                }
                if count > 0 && (keys.len() > most_rows || rows.len() > most_bytes) {
                    keys.truncate(count);
                    rows.truncate(length);
                    break;
                }
                cases.next();
            }
            let job = Job::new(service.protocol, keys);
            let Some(job) = self.submit(&service, job, rows, jobs.is_empty()).await? else { break };
            jobs.push(job);
        }
        Ok(())
    }

    /// `None` if the provider's queue has no room for it.
    async fn submit(
        &self,
        service: &Service<'_>,
        mut job: Job,
        rows: String,
        is_alone: bool,
    ) -> Result<Option<Job>> {
        let model = &self.model;
        let body = service.prepare(&job.name, rows).await.map_err(|miss| self.error(miss))?;
        job.created = jiff::Timestamp::now();
        model.meter.count(model.account, job.rows.len() as i64)?;
        self.journal.save(&job)?;
        match service.create(&body).await.map_err(Miss::into_fault) {
            Ok(id) => {
                let (rows, id) = (text::count(job.rows.len(), "call"), job.id.insert(id).clone());
                self.journal.save(&job)?;
                model.progress.note(&format!(
                    "Submitted {rows} as the batch job {id}. It may take a day, and goes on if this command is stopped."
                ));
                Ok(Some(job))
            }
            // It may exist all the same.
            Err(Ok(Fault { cause: Cause::Outage, .. })) => Ok(Some(job)),
            Err(refusal) => {
                self.withdraw(&job)?;
                self.make_room(&job, &refusal?, is_alone).map(|()| None)
            }
        }
    }

    /// Waits for a job, stores its replies, and answers the open rows that will not be sent again.
    async fn follow(&self, open: &Open, job: &Job, is_alone: bool) -> Result<()> {
        let Some(Results { rows, fault }) = self.results(job).await.map_err(|miss| self.lost(job, miss))?
        else {
            self.withdraw(job)?;
            let fault = Fault::new(Cause::Outage, "the batch job was not created");
            return self.retry_or_give_up(open, job, HashMap::new(), fault).await;
        };
        if let Some(fault) = fault.as_ref().filter(|fault| rows.is_empty() && fault.cause != Cause::Outage) {
            self.withdraw(job)?;
            return self.make_room(job, fault, is_alone);
        }
        let mut faults = HashMap::new();
        // A gate that found only one side of a pair would pay for both again.
        self.model.cache.all_or_nothing(|| {
            for (key, outcome) in rows {
                if let Err(fault) = self.take(open, job.protocol, key, outcome)? {
                    self.model.charge(*fault.usage, None, Tier::Batch);
                    faults.insert(key, fault);
                }
            }
            Ok(())
        })?;
        self.journal.remove(job);
        let fault =
            fault.unwrap_or_else(|| Fault::new(Cause::Outage, "the batch job ended without this row"));
        self.retry_or_give_up(open, job, faults, fault).await
    }

    /// Those of the job's own rows; `None` if the provider never had the job.
    async fn results(&self, job: &Job) -> Result<Option<Results>, Miss> {
        let service = self.service(job.protocol);
        if let Some(id) = &job.id {
            return service.results(id).await.map(Some);
        }
        sleep(LISTING_DELAY.saturating_sub(job.age().unsigned_abs())).await;
        let (ours, mut best): (HashSet<_>, _) = (job.rows.iter().collect(), None);
        for id in service.find(job).await? {
            let mut results = service.results(&id).await?;
            results.rows.retain(|(key, _)| ours.contains(key));
            if results.rows.iter().any(|(key, outcome)| outcome.is_ok() && self.model.stored(*key).is_none())
            {
                return Ok(Some(results));
            }
            best = best.or(Some(results)
                .filter(|results| job.protocol != Protocol::Anthropic || !results.rows.is_empty()));
        }
        Ok(best)
    }

    fn take(
        &self,
        open: &Open,
        protocol: Protocol,
        key: Digest,
        outcome: Result<Value, Fault>,
    ) -> Result<Result<(), Fault>> {
        let model = &self.model;
        // A row that is stored has been counted, by another command or before a kill.
        let ran = match (model.stored(key), outcome.and_then(|body| protocol.read_whole(&body))) {
            (Some(reply), _) => Ran::Done(reply),
            (None, Ok(reply)) => {
                model.keep(key, Ran::Done(self.remote.accept(model, reply, Tier::Batch)?))?
            }
            (None, Err(fault)) => return Ok(Err(fault)),
        };
        open.answer(key, &Ok(ran));
        Ok(Ok(()))
    }

    /// For the rows of an ended job that are still open. `otherwise` is the fault of those without their own.
    async fn retry_or_give_up(
        &self,
        open: &Open,
        job: &Job,
        mut faults: HashMap<Digest, Fault>,
        otherwise: Fault,
    ) -> Result<()> {
        let (model, remote) = (&*self.model, &self.remote);
        for &key in &job.rows {
            let Some(request) = open.request(key) else { continue };
            let fault = faults.remove(&key).unwrap_or_else(|| otherwise.clone());
            let may_pass = matches!(fault.cause, Cause::Outage | Cause::RateLimit)
                || remote.amend(model, job.protocol, &request, &fault)?;
            let jobs = open.0.borrow_mut().get_mut(&key).map_or(0, |row| {
                row.jobs += 1;
                row.jobs
            });
            if !may_pass || jobs >= JOBS_PER_ROW {
                let ran = remote.give_up(model, &request, fault, &Tries::new(Tier::Batch)).await?;
                open.answer(key, &Ok(model.keep(key, ran)?));
            }
        }
        Ok(())
    }

    /// The provider ran none of it, so none of it counts.
    fn withdraw(&self, job: &Job) -> Result<()> {
        self.journal.remove(job);
        self.model.meter.count(self.model.account, -(job.rows.len() as i64))
    }

    /// After `job` was refused whole: smaller jobs and one at a time, if its fault is a full queue.
    fn make_room(&self, job: &Job, fault: &Fault, is_alone: bool) -> Result<()> {
        let room = if is_alone {
            job.rows.len().min(self.room.get().unwrap_or(usize::MAX)) / 2
        } else {
            job.rows.len()
        };
        if fault.cause != Cause::RateLimit || room == 0 {
            return Err(self.remote.error(&self.model, fault));
        }
        if self.room.replace(Some(room)).is_none() {
            self.model
                .progress
                .note("The provider's batch queue is full: sending smaller jobs, one at a time.");
        }
        Ok(())
    }

    /// What the budget sets aside for a row.
    fn expected(&self, request: &Request) -> Usage {
        let bytes =
            request.system.text().len() + request.messages.iter().map(|it| it.text().len()).sum::<usize>();
        let Spent { calls, usage } = self.remote.answers.get();
        let mean = usage.per(calls.max(1));
        let usage = Usage {
            input: mean.input.max(Some(bytes as u64 / 3)),
            output: mean.output.or(Some(REPLY_TOKENS)),
            ..Usage::default()
        };
        let usd =
            self.model.meter.counts_dollars().then(|| self.model.pricing.cost(&usage, None, Tier::Batch));
        Usage { usd: usd.flatten(), ..usage }
    }

    fn service(&self, protocol: Protocol) -> Service<'_> {
        Service { remote: &self.remote, model: &self.model, protocol }
    }

    fn error(&self, miss: Miss) -> Error {
        miss.into_fault().map_or_else(|error| error, |fault| self.remote.error(&self.model, &fault))
    }

    /// A job that this key cannot see may still be running under another, so it is not simply sent again.
    fn lost(&self, job: &Job, miss: Miss) -> Error {
        let Miss::Fault(Fault { cause: Cause::Address, .. }) = miss else { return self.error(miss) };
        Error::stopped(format!("a batch job cannot be found: {}", self.error(miss))).hint(format!(
            "use the key that submitted it; or, to pay for its rows again, delete {}",
            self.journal.path(job).display()
        ))
    }
}
