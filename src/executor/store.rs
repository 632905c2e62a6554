//! The cache, for executors that start programs.

use std::{cell::RefCell, collections::HashMap};

use crate::{
    base::Result,
    model::Cache,
    record::{Attempt, Digest, Ran},
};

pub struct Store {
    cache: Cache,
    /// Failures are stored only once the program has worked. Until then the cause may be the machine, such as a
    /// missing key or package, and mending that must not leave the failures behind.
    doubtful: RefCell<Option<HashMap<Digest, Attempt>>>,
}

impl Store {
    pub fn new(cache: &Cache) -> Self {
        Self { cache: cache.clone(), doubtful: RefCell::new(Some(HashMap::new())) }
    }

    pub fn get(&self, key: Digest) -> Option<Attempt> {
        let doubtful = self.doubtful.borrow().as_ref().and_then(|failures| failures.get(&key).cloned());
        let attempt = doubtful.or_else(|| self.cache.get(key))?;
        attempt.work.as_ref().is_none_or(|work| work.folder.exists()).then_some(attempt)
    }

    pub fn put(&self, key: Digest, attempt: Attempt) -> Result<Ran<Attempt>> {
        let mut doubtful = self.doubtful.borrow_mut();
        match doubtful.as_mut().filter(|_| attempt.failure.is_some()) {
            Some(failures) => drop(failures.insert(key, attempt.clone())),
            None => {
                doubtful
                    .take()
                    .iter()
                    .flatten()
                    .try_for_each(|(key, failed)| self.cache.put(*key, failed))?;
                self.cache.put(key, &attempt)?;
            }
        }
        Ok(Ran::Done(attempt))
    }
}
