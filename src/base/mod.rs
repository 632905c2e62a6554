//! What every module needs: errors, progress, text and templates.

mod error;
pub mod front_matter;
mod progress;
pub mod secrets;
pub mod template;
pub mod text;

pub use error::{AtPath, Error, Kind, Result};
pub use progress::{Bar, Progress};

/// For property tests that give the same cases on every run.
#[cfg(test)]
pub fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
