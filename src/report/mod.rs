//! Results laid out for people.

pub mod run;
mod table;

pub use table::{Table, thousands};
