//! Results to stdout, everything else to stderr, and all of it inert.

use std::{cell::Cell, io::Write, path::PathBuf, rc::Rc};

use serde::Serialize;

use super::progress::Terminal;
use crate::{
    base::{AtPath, Error, Progress, Result, text},
    harness::Project,
    services::Services,
};

pub struct Ui {
    pub json: bool,
    shown: Cell<bool>,
    pub progress: Rc<dyn Progress>,
}

impl Ui {
    pub fn new(json: bool) -> Self {
        Self { json, shown: Cell::new(false), progress: Rc::new(Terminal::new()) }
    }

    pub fn folder(&self) -> Result<PathBuf> {
        std::env::current_dir().at("the working directory")
    }

    pub fn project(&self) -> Result<Project> {
        Project::find(&self.folder()?)
    }

    /// For a command that calls models.
    pub fn services(&self) -> Result<Rc<Services>> {
        Services::new(self.project()?, self.progress.clone())
    }

    /// Prints a command's one result: `value` under `--json`, else the text.
    pub fn show(&self, value: &impl Serialize, text: impl FnOnce() -> String) {
        let output = match self.json {
            true => serde_json::to_string_pretty(value).expect("our types have string keys"),
            false => text::inert(&text()).trim_end().to_owned(),
        };
        self.shown.set(true);
        if !output.is_empty() {
            // A closed pipe means that the reader has all that it wants.
            let _ = writeln!(std::io::stdout(), "{output}");
        }
    }

    pub fn fail(&self, error: &Error) {
        self.progress.note(&format!("error: {error}"));
        if let Some(hint) = &error.hint {
            self.progress.note(&format!("hint: {hint}"));
        }
        if !self.shown.get() {
            self.show(&serde_json::json!({ "error": error.message, "hint": error.hint }), String::new);
        }
    }
}
