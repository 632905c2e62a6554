//! What the users of one model at one endpoint share.

use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    sync::Arc,
    time::Duration,
};

use tokio::{
    sync::{Mutex, OwnedMutexGuard},
    time::{Instant, timeout},
};

use super::{Cache, System, dialect::Dialect, endpoint::Endpoint, limiter::Limiter};
use crate::{base::Result, record::Digest};

/// Providers cache no prefix under about 1024 tokens, and keep one for at least five minutes.
const CACHEABLE_WORDS: u64 = 700;
const PREFIX_LIFE: Duration = Duration::from_secs(300);
/// One call that hangs must not hold back all those that share its prefix.
const MAX_WARM_UP: Duration = Duration::from_secs(20);

pub struct Lane {
    pub limiter: Limiter,
    pub last_answer: Cell<Option<Instant>>,
    /// When each system prompt was last read. The call that warms one holds its lock.
    prefixes: RefCell<HashMap<Digest, Arc<Mutex<Option<Instant>>>>>,
    model: String,
    dialect: Cell<Option<Dialect>>,
    /// The dialect is kept with the replies: a tool loop that is replayed from them must go on in its protocol.
    cache: Cache,
    dialect_key: Digest,
}

impl Lane {
    pub fn new(endpoint: &Endpoint, limiter: Limiter, cache: &Cache) -> Self {
        Self {
            limiter,
            last_answer: Cell::default(),
            prefixes: RefCell::default(),
            model: endpoint.model.clone(),
            dialect: Cell::default(),
            cache: cache.clone(),
            dialect_key: Digest::of(["dialect", &endpoint.lane()]),
        }
    }

    pub fn dialect(&self) -> Dialect {
        let stored = || self.cache.get::<Dialect>(self.dialect_key).unwrap_or_default().named(&self.model);
        let dialect = self.dialect.get().unwrap_or_else(stored);
        self.dialect.set(Some(dialect));
        dialect
    }

    /// Returns whether it is news.
    pub fn learn(&self, dialect: Dialect) -> Result<bool> {
        let is_news = self.dialect.replace(Some(dialect)) != Some(dialect);
        if is_news {
            self.cache.put(self.dialect_key, &dialect.lasting())?;
        }
        Ok(is_news)
    }

    /// Waits until the provider has `system` in its cache, or returns the duty of putting it there.
    pub async fn warm(&self, system: &System) -> Option<OwnedMutexGuard<Option<Instant>>> {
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
