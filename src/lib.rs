//! `git harness`: improve an LLM agent's harness inside its git repository.
//!
//! The interface is the command line. `docs/architecture.md` maps the modules.

mod agent;
mod analyze;
mod base;
mod cases;
pub mod cli;
mod config;
mod document;
mod editor;
mod executor;
mod explain;
mod forge;
mod gc;
mod git;
mod harness;
mod history;
mod labelling;
mod library;
mod model;
mod probe;
mod process;
mod proof;
mod record;
mod report;
mod round;
mod score;
mod services;
mod setup;
mod task_authoring;
mod validate;
