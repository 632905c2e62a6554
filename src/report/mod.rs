//! Results laid out for people.

pub mod figures;
pub mod forecast;
pub mod markdown;
pub mod page;
pub mod pull_request;
pub mod run;
mod table;
pub mod worth;

pub use table::{Table, thousands};
