//! Whether a gain is real: which cases may judge, the paired test on them, and the verdict.
//!
//! The cache serves the search, never the proof. Both sides are run afresh, pair by pair.

pub mod looks;
pub mod must_pass;
mod paired_test;
pub mod parity;
mod partition;
mod power;
mod stages;
pub mod verdict;

pub use paired_test::{Arm, Contender, PairedTest};
pub use partition::{Partition, seen_marks};
pub use power::Power;
pub use stages::Aim;
