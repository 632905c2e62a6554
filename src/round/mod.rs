//! The method: propose, probe, compose, select, gate, adopt, reflect.
//!
//! Every step first looks at what git and the cache already hold, so running a command again resumes it. `plan` and
//! `proof::verdict` decide; the other modules act.

pub mod adopt;
mod branches;
mod check_change;
mod compose;
mod context;
pub mod estimate;
mod evidence;
mod feedback;
mod folds;
pub mod gate;
pub mod measure;
mod mission;
mod plan;
mod propose;
mod reflect;
pub mod review;
mod run;
mod search;
pub mod solve;
mod spending;
pub mod validity;

pub use crate::history::lock::Lock;
pub use adopt::Consent;
pub use check_change::{CheckedChange, check_change};
pub use context::Context;
pub use estimate::Estimate;
pub use plan::{Driver, Options};
pub use review::{Reasoned, Review};
pub use run::{Run, executors, just_ended};
