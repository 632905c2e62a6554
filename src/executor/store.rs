//! The cache, for executors that start programs.

use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
};

use crate::{
    base::{Result, secrets},
    model::Cache,
    record::{Attempt, Digest, Ran},
};

pub struct Store {
    cache: Cache,
    /// What this process knows, and no later one may rely on.
    held: RefCell<HashMap<Digest, Attempt>>,
    has_worked: Cell<bool>,
}

impl Store {
    pub fn new(cache: &Cache) -> Self {
        Self { cache: cache.clone(), held: RefCell::default(), has_worked: Cell::new(false) }
    }

    pub fn get(&self, key: Digest) -> Option<Attempt> {
        let attempt = self.held.borrow().get(&key).cloned().or_else(|| self.cache.get(key))?;
        attempt.work.as_ref().is_none_or(|work| work.folder.exists()).then_some(attempt)
    }

    pub fn is_held(&self, key: Digest) -> bool {
        self.held.borrow().contains_key(&key)
    }

    /// Keeps an attempt until this process ends.
    pub fn hold(&self, key: Digest, attempt: Attempt) -> Ran<Attempt> {
        self.held.borrow_mut().insert(key, attempt.clone());
        Ran::Done(attempt)
    }

    /// A reply that holds a key is scored as it is, so it is only held.
    pub fn keep(&self, key: Digest, mut attempt: Attempt) -> Result<Ran<Attempt>> {
        attempt.detail = attempt.detail.map(|detail| secrets::redact(&detail).into_owned());
        if !secrets::find_to_hide(&attempt.reply).is_empty() {
            return Ok(self.hold(key, attempt));
        }
        self.held.borrow_mut().remove(&key);
        self.cache.put(key, &attempt).map(|()| Ran::Done(attempt))
    }

    /// For a program that tells its outages apart. Its failures are kept once it has worked; until then the cause
    /// may be the machine, such as a missing package.
    pub fn put(&self, key: Digest, attempt: Attempt) -> Result<Ran<Attempt>> {
        self.has_worked.update(|has_worked| has_worked || attempt.failure.is_none());
        if self.has_worked.get() { self.keep(key, attempt) } else { Ok(self.hold(key, attempt)) }
    }
}
