//! What every step works with.

use std::{cell::OnceCell, rc::Rc};

use crate::{
    base::Result,
    cases::Cases,
    config::Config,
    editor::Editor,
    history::{History, Version, private},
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
    /// The cases are not in the repo for all to read, so no words of a model that has read them go into git.
    pub is_private: bool,
    editor: Rc<OnceCell<Editor>>,
}

impl<'a> Context<'a> {
    pub fn new(bench: &'a Bench) -> Result<Self> {
        let project = bench.project();
        let (mut library, is_private) = (Library::open(project)?, is_private(bench));
        if !is_private {
            library.withhold_private();
        }
        // What `solve` made for a held-out task would give that task away.
        let tasks =
            bench.cases.all.iter().filter(|case| case.task().is_some() && case.split == Split::Holdout);
        library.withhold(&tasks.map(|case| case.id.as_str()).collect());
        Ok(Self {
            bench,
            history: History::new(project),
            validator: Validator::new(project, Some(&bench.cases))?,
            library,
            is_private,
            editor: Rc::default(),
        })
    }

    /// For work on some of the cases, with the notes and the library as they are now, without reading them again.
    pub(super) fn fork<'b>(&self, cases: &'b Cases) -> Result<Context<'b>>
    where
        'a: 'b,
    {
        Ok(Context {
            bench: self.bench,
            history: self.history.fork()?,
            validator: self.validator.with_cases(cases)?,
            library: self.library.clone(),
            is_private: self.is_private,
            editor: self.editor.clone(),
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
        made.map(|made| self.validator.scrub(&private::recall(&self.history, &made.reasons)))
            .unwrap_or_default()
    }

    /// What a commit or a note may hold of an editor's words.
    pub(super) fn for_git(&self, said: &str, command: &str) -> Result<String> {
        if self.is_private && !said.is_empty() {
            private::keep(&self.history, said, command)
        } else {
            Ok(said.into())
        }
    }

    pub(super) fn config(&self) -> &'a Config {
        &self.bench.project().config
    }

    pub(super) fn say(&self, line: &str) {
        self.bench.services.progress.note(line);
    }
}

/// The tasks of `solve` need not be the config's, and one that was given as a sentence is nowhere in the repo.
fn is_private(bench: &Bench) -> bool {
    let project = bench.project();
    let folders =
        bench.cases.all.iter().filter_map(|case| case.task()).map(|task| task.folder.as_ref()?.to_str());
    match folders.collect::<Option<Vec<_>>>() {
        _ if project.config.data.share_text => false,
        None => true,
        Some(folders) if folders.is_empty() => !project.shares_text(),
        Some(folders) => !project.repo.publishes(&folders),
    }
}
