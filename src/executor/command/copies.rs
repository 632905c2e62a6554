//! The copies of the repo that a command runs in. One that runs a model's work gets no file that gives answers away.

use std::{
    collections::{BTreeSet, HashMap, HashSet, VecDeque},
    rc::Rc,
};

use tokio::sync::Mutex;

use crate::{
    base::{Result, text},
    cases::{
        Case, Cases,
        tasks::{Fix, Start},
    },
    git::{Oid, Repo},
    harness::{Code, Export, Harness, without_evals},
    record::{Digest, Split},
    services::Services,
};

const KEPT: usize = 4;
/// A sample of the held-out rows finds a copy of them as well as all would.
const MOST_ROWS: usize = 2000;
/// A shorter line of code may stand anywhere.
const SHORTEST_LINE: usize = 30;

pub struct Copies {
    services: Rc<Services>,
    code: Code,
    made: Mutex<Made>,
}

/// By the commit that a task was made from.
#[derive(Default)]
struct Made {
    answers: HashMap<Option<Oid>, BTreeSet<String>>,
    latest: VecDeque<(Digest, Option<Oid>, Rc<Export>)>,
}

impl Copies {
    pub fn new(services: &Rc<Services>, code: Code) -> Self {
        Self { services: services.clone(), code, made: Mutex::default() }
    }

    pub async fn get(&self, harness: &Harness, case: &Case) -> Result<Rc<Export>> {
        let commit = case.task().and_then(|task| match &task.workspace {
            Start::Before(fix) => Some(fix.commit),
            Start::At(start) => Some(start.commit),
            Start::Files(_) => None,
        });
        let mut made = self.made.lock().await;
        if let Some((.., export)) =
            made.latest.iter().find(|known| (known.0, known.1) == (harness.digest, commit))
        {
            return Ok(export.clone());
        }
        let (confined, none) = (self.code.confines(&harness.files) || case.task().is_some(), BTreeSet::new());
        if confined && !made.answers.contains_key(&commit) {
            let answers = self.answers(case).await?;
            made.answers.insert(commit, answers);
        }
        let withheld = made.answers.get(&commit).filter(|_| confined).unwrap_or(&none);
        let export = Rc::new(self.code.export(&without_evals(&harness.files), confined, withheld).await?);
        made.latest.truncate(KEPT - 1);
        made.latest.push_front((harness.digest, commit, export.clone()));
        Ok(export)
    }

    async fn answers(&self, case: &Case) -> Result<BTreeSet<String>> {
        let repo = &self.services.project.repo;
        let is_among = |paths: &HashSet<String>, name: &str| paths.contains(&repo.relative(name));
        match case.task().map(|task| &task.workspace) {
            None => self.copies_of_rows().await,
            Some(Start::Files(_)) => Ok(BTreeSet::new()),
            Some(Start::At(start)) => {
                let since = HashSet::from_iter(repo.changed_paths(start.commit, repo.head()?)?);
                self.code.answers(|name| is_among(&since, name), Vec::new()).await
            }
            Some(Start::Before(fix)) => {
                let changed = HashSet::from_iter(repo.changed_paths(fix.parent(repo)?, fix.commit)?);
                let tests = fix.test_paths()?;
                // What the fix added may have moved to another file since.
                let added = changed.iter().map(|path| added_lines(repo, fix, path)).collect::<Result<_>>()?;
                self.code.answers(|name| is_among(&changed, name) || tests.matches(name), added).await
            }
        }
    }

    async fn copies_of_rows(&self) -> Result<BTreeSet<String>> {
        let cases = Cases::load(&self.services.project)?;
        let held_out = Vec::from_iter(cases.all.iter().filter(|case| case.split == Split::Holdout));
        let sample = held_out.iter().step_by(held_out.len().div_ceil(MOST_ROWS).max(1));
        let texts = BTreeSet::from_iter(sample.map(|case| case.text().into_owned()));
        let found = self.code.answers(|_| false, vec![Vec::from_iter(texts)]).await?;
        if !found.is_empty() {
            self.services.progress.note(&format!(
                "These may hold held-out cases, so the command cannot read them unless it names them: {}",
                text::line(&Vec::from_iter(found.iter().map(String::as_str)).join(", "), 300)
            ));
        }
        Ok(found)
    }
}

fn added_lines(repo: &Repo, fix: &Fix, path: &str) -> Result<Vec<String>> {
    let lines = |commit| -> Result<BTreeSet<String>> {
        let file = repo.file_at(commit, path)?;
        let lines = file.iter().filter_map(|file| file.as_str()).flat_map(str::lines).map(str::trim);
        Ok(lines.filter(|line| line.len() >= SHORTEST_LINE).map(String::from).collect())
    };
    Ok(lines(fix.commit)?.difference(&lines(fix.parent(repo)?)?).take(MOST_ROWS).cloned().collect())
}
