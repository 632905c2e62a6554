//! What every module needs: errors, progress, text and templates.

mod error;
pub mod front_matter;
mod progress;
pub mod secrets;
mod stamp;
pub mod template;
pub mod text;

pub use error::{AtPath, Error, Kind, Result};
pub use progress::{Bar, Progress};
pub use stamp::Stamp;

/// Runs long work on files in another thread, while calls go on.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.at("work on files")?
}

/// For property tests that give the same cases on every run.
#[cfg(test)]
pub fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
