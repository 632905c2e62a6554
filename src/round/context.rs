//! What every step works with.

use std::cell::OnceCell;

use crate::{
    base::Result,
    config::Config,
    editor::Editor,
    history::{History, Version},
    library::Library,
    probe::Bench,
    record::Split,
    validate::Validator,
};

pub struct Context<'a> {
    pub bench: &'a Bench,
    pub history: History<'a>,
    pub validator: Validator<'a>,
    pub library: Library,
    editor: OnceCell<Editor>,
}

impl<'a> Context<'a> {
    pub fn new(bench: &'a Bench) -> Result<Self> {
        let project = bench.project();
        let mut library = Library::open(project)?;
        // What `solve` made for a held-out task would give that task away.
        let tasks =
            bench.cases.all.iter().filter(|case| case.task().is_some() && case.split == Split::Holdout);
        library.withhold(&tasks.map(|case| case.id.as_str()).collect());
        Ok(Self {
            bench,
            history: History::new(project),
            validator: Validator::new(project, Some(&bench.cases))?,
            library,
            editor: OnceCell::new(),
        })
    }

    /// Made on first use: a person's candidates need none.
    pub fn editor(&self) -> Result<&Editor> {
        match self.editor.get() {
            Some(editor) => Ok(editor),
            None => Editor::new(&self.bench.services).map(|editor| self.editor.get_or_init(|| editor)),
        }
    }

    /// Why a version was made. A person's commit message may quote any case, so it is scrubbed here too.
    pub(super) fn reasons(&self, version: &Version) -> String {
        let made = self.history.candidate(version.commit);
        made.map(|made| self.validator.scrub(&made.reasons)).unwrap_or_default()
    }

    pub(super) fn config(&self) -> &'a Config {
        &self.bench.project().config
    }

    pub(super) fn say(&self, line: &str) {
        self.bench.services.progress.note(line);
    }
}
