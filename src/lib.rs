//! `git harness`: improve an LLM agent's harness inside its git repository.
//!
//! The interface is the command line. `docs/architecture.md` maps the modules.

pub mod agent;
pub mod analyze;
pub mod base;
pub mod cases;
pub mod cli;
pub mod config;
pub mod editor;
pub mod executor;
pub mod explain;
pub mod forge;
pub mod git;
pub mod harness;
pub mod history;
pub mod library;
pub mod model;
pub mod probe;
pub mod process;
pub mod record;
pub mod report;
pub mod round;
pub mod score;
pub mod services;
pub mod setup;
pub mod validate;
