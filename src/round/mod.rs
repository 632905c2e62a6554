//! The method: propose, probe, compose, select, gate, adopt, reflect.
//!
//! Every step first looks at what git and the cache already hold, so running a command again resumes it.

mod adopt;
mod bill;
mod change;
mod compose;
mod estimate;
mod evidence;
mod gate;
mod lock;
mod measure;
mod propose;
mod quote;
mod reflect;
mod review;
mod run;
mod search;
pub mod solve;

pub use adopt::Consent;
pub use change::{Gated, Ruling, gate};
pub use estimate::Estimate;
pub use lock::Lock;
pub use review::{Reasoned, Review};
pub use run::{Options, Run};

use crate::{
    base::Result,
    config::Config,
    editor::Editor,
    history::{History, Version},
    library::Library,
    probe::{Bench, Probe, Reference},
    record::Split,
    validate::Validator,
};

/// What every step works with.
pub struct Round<'a> {
    pub bench: &'a Bench,
    pub history: History<'a>,
    pub validator: Validator<'a>,
    pub library: Library,
    editor: std::cell::OnceCell<Editor>,
}

impl<'a> Round<'a> {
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
            editor: Default::default(),
        })
    }

    /// Made on first use: a person's candidates need none.
    pub fn editor(&self) -> Result<&Editor> {
        match self.editor.get() {
            Some(editor) => Ok(editor),
            None => Editor::new(&self.bench.services).map(|editor| self.editor.get_or_init(|| editor)),
        }
    }

    fn config(&self) -> &'a Config {
        &self.bench.project().config
    }

    fn say(&self, line: &str) {
        self.bench.services.progress.note(line);
    }
}

/// A version with its probe on the training cases.
#[derive(Clone, Debug)]
pub struct Measured {
    pub version: Version,
    pub probe: Probe,
}

impl Measured {
    pub fn reference(&self) -> Reference<'_> {
        Reference { harness: &self.version.harness, probe: &self.probe }
    }

    pub fn label(&self) -> &str {
        &self.version.label
    }
}
