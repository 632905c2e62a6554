//! From production logs to labels: a sample, a model's drafts, and a person's review.

pub mod agreement;
mod draft;
pub mod intake;
pub mod logs;
mod neighbours;
mod review;
mod sample;
pub mod sheet;

pub use review::{Decision, Item, Progress, Review, Scope};

use crate::{
    base::{Error, Result},
    config::Config,
};

/// The columns that a row from the logs has beside its input and label.
pub const REPLY: &str = "logged_reply";
pub const FEEDBACK: &str = "logged_feedback";
pub const DOUBT: &str = "model_doubt";
/// What a person thinks of the logged reply, where a rubric is the scorer.
pub const GRADE: &str = "grade";

/// Where a row's label is written. None where replies are scored without labels.
fn label_column(config: &Config) -> Result<Option<&str>> {
    let data = &config.data;
    let is_direct = data.path.is_some() && data.group.is_none() && data.label_pattern.is_none();
    match &data.label[..] {
        [] if is_direct => Ok((!config.score.gives_scores()).then_some("label")),
        [only] if is_direct && !only.contains(['{', '*']) => Ok(Some(only)),
        _ => Err(Error::input("`label` needs rows that each hold their whole label in one column")
            .hint("it cannot write to tasks, groups, templates or patterns; `git harness report` lists suspect labels")),
    }
}
