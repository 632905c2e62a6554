//! What every module needs: errors, progress, text and templates.

mod error;
pub mod front_matter;
pub mod json;
mod progress;
pub mod secrets;
mod stamp;
pub mod template;
pub mod text;

use std::{fs, path::Path, time::Duration};

use backon::{ConstantBuilder, Retryable};
pub use error::{AtPath, Error, Kind, Result};
pub use progress::{Bar, Progress};
pub use stamp::Stamp;

/// Runs long work on files in another thread, while calls go on.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.at("work on files")?
}

/// Waits until no other process or task holds the lock at `path`. It is ours until the file is dropped.
pub async fn lock(path: &Path) -> Result<fs::File> {
    let file =
        path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::File::create(path)).at(path)?;
    let pauses = ConstantBuilder::new().with_delay(Duration::from_millis(20)).without_max_times();
    let take = || async { file.try_lock() };
    take.retry(pauses).when(|error| matches!(error, fs::TryLockError::WouldBlock)).await.at(path)?;
    Ok(file)
}

/// For a pattern that is written in this program.
pub fn regex(source: &str) -> regex::Regex {
    regex::Regex::new(source).expect("the pattern is valid")
}

/// The last part of a path with `/` between its parts.
pub fn file_name(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}

/// The folders above such a path, from the top down.
pub fn folders(path: &str) -> impl Iterator<Item = &str> {
    path.match_indices('/').map(|(slash, _)| &path[..slash])
}

/// For property tests that give the same cases on every run.
#[cfg(test)]
pub fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
