//! The jobs that are with a provider. Each is on disk before it is submitted, and until its replies are stored.

use std::{fs, io::Write, path::PathBuf};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{
    base::{AtPath, Result, lock},
    model::Protocol,
    record::Digest,
};

/// No provider keeps results for longer.
const KEPT: SignedDuration = SignedDuration::from_hours(30 * 24);

#[derive(Serialize, Deserialize)]
pub struct Job {
    /// Ours. It goes with the job where the provider allows.
    pub name: String,
    /// The provider's. It is unknown if we were killed, or the connection broke, before it came.
    pub id: Option<String>,
    pub created: Timestamp,
    pub protocol: Protocol,
    /// Each row's key in the cache, which is also its name in the job.
    pub rows: Vec<Digest>,
}

impl Job {
    pub fn new(protocol: Protocol, rows: Vec<Digest>) -> Self {
        let name = format!("git-harness-{:032x}", rand::random::<u128>());
        Self { name, id: None, created: Timestamp::now(), protocol, rows }
    }

    pub fn age(&self) -> SignedDuration {
        Timestamp::now().duration_since(self.created)
    }
}

/// Of one model with one set of settings.
pub struct Journal(pub PathBuf);

impl Journal {
    /// Held from reading the jobs to submitting the rest, so that two commands never submit the same row.
    pub async fn lock(&self) -> Result<fs::File> {
        lock(&self.0.join("lock")).await
    }

    pub fn jobs(&self) -> Result<Vec<Job>> {
        let mut jobs = Vec::new();
        for path in fs::read_dir(&self.0).at(&self.0)?.flatten().map(|entry| entry.path()) {
            // Another command may have finished it meanwhile.
            if let (true, Ok(bytes)) = (path.extension().is_some_and(|it| it == "json"), fs::read(&path)) {
                match serde_json::from_slice::<Job>(&bytes).at(&path)? {
                    job if job.age() > KEPT => self.remove(&job),
                    job => jobs.push(job),
                }
            }
        }
        Ok(jobs)
    }

    pub fn save(&self, job: &Job) -> Result<()> {
        let (path, bytes) = (self.path(job), serde_json::to_vec(job).expect("our types have string keys"));
        let mut file = tempfile::NamedTempFile::new_in(&self.0).at(&self.0)?;
        file.write_all(&bytes).and_then(|()| file.as_file().sync_all()).at(&path)?;
        file.persist(&path).map(drop).at(&path)
    }

    pub fn remove(&self, job: &Job) {
        let _ = fs::remove_file(self.path(job));
    }

    pub fn path(&self, job: &Job) -> PathBuf {
        self.0.join(&job.name).with_extension("json")
    }
}
