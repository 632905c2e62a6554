//! Results to stdout, everything else to stderr, and all of it inert and without keys.

use std::{
    cell::{Cell, OnceCell},
    io::Write,
    path::PathBuf,
    rc::Rc,
};

use serde::Serialize;

use super::progress::Terminal;
use crate::{
    base::{AtPath, Error, Progress, Result, secrets, text},
    git::Oid,
    harness::Project,
    history::{History, Notes, checkout},
    model,
    services::Services,
};

pub struct Ui {
    pub json: bool,
    shown: Cell<bool>,
    state_dir: OnceCell<PathBuf>,
    pub progress: Rc<dyn Progress>,
    terminal: Terminal,
}

impl Ui {
    pub fn new(json: bool) -> Self {
        let terminal = Terminal::new();
        Self {
            json,
            shown: Cell::new(false),
            state_dir: OnceCell::new(),
            progress: Rc::new(terminal.clone()),
            terminal,
        }
    }

    pub fn folder(&self) -> Result<PathBuf> {
        std::env::current_dir().at("the working directory")
    }

    pub fn project(&self) -> Result<Project> {
        let project = Project::find(&self.folder()?)?;
        self.state_dir.get_or_init(|| project.repo.state_dir());
        Ok(project)
    }

    /// The command is over and will not be resumed, so the next one like it starts with a whole budget.
    pub fn finish(&self) {
        self.state_dir.get().into_iter().for_each(|folder| model::forget_command(folder));
    }

    /// For a command that calls models or runs the config's commands.
    pub fn services(&self) -> Result<Rc<Services>> {
        let mut project = self.project()?;
        if let Some(base) = checkout::config_commit(&History::new(&project))? {
            self.progress.note(&format!(
                "A candidate is checked out, and it changes the config. That of commit {} is used.",
                base.short()
            ));
            project = project.as_of(base)?;
        }
        self.services_of(project)
    }

    /// The live view shows what these spend.
    pub fn services_of(&self, project: Project) -> Result<Rc<Services>> {
        Services::new(project, self.progress.clone())
            .inspect(|services| self.terminal.watch(&services.models.meter))
    }

    /// Names the notes that were needed and could not be read.
    pub fn warn_of(&self, notes: &Notes) {
        for commit in notes.damaged().into_iter().map(Oid::short) {
            self.progress.note(&format!(
                "A record in the note on {commit} is damaged, and is left out. `git notes --ref harness edit {commit}` opens it."
            ));
        }
    }

    /// Prints a command's one result: `value` under `--json`, else the text.
    pub fn show(&self, value: &impl Serialize, text: impl FnOnce() -> String) {
        let output = match self.json {
            true => safe_json(value),
            false => text::inert(&secrets::redact(&text())).trim_end().to_owned(),
        };
        self.shown.set(true);
        self.terminal.clear();
        if !output.is_empty() {
            // A closed pipe means that the reader has all that it wants.
            let _ = writeln!(std::io::stdout(), "{output}");
        }
    }

    /// `usage` is the parser's text: the cause, an empty line, and advice.
    pub fn misused(&self, usage: &str) {
        // Git takes `git harness --help` for itself, and looks for a man page that may not be installed.
        let usage = &usage.replace("try '--help'", "try '-h'");
        self.progress.note(usage.trim_end());
        let (cause, advice) = usage.trim_end().split_once("\n\n").unwrap_or((usage, ""));
        let cause = cause.trim_start_matches("error: ");
        self.show(&serde_json::json!({ "error": cause, "hint": advice.trim() }), String::new);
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

fn safe_json(value: &impl Serialize) -> String {
    let json = serde_json::to_string_pretty(value).expect("our types have string keys");
    let mut keys = secrets::find_to_hide(&json);
    // A password of digits may be found inside a figure, where a mark would break the JSON.
    keys.retain(|key| json[key.clone()].parse::<f64>().is_err());
    let mut safe = String::with_capacity(json.len());
    for c in secrets::strike(&json, &keys, secrets::MARK).chars() {
        match text::is_active(c) {
            true => safe += &format!("\\u{:04x}", c as u32),
            false => safe.push(c),
        }
    }
    safe
}
