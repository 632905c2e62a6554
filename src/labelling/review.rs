//! Labels for a person to settle, the likeliest errors first, and each decision written back at once.

use std::{collections::HashMap, rc::Rc};

use serde::Serialize;
use serde_json::Value;

use super::{DOUBT, FEEDBACK, GRADE, REPLY, intake::DISLIKED, label_column, neighbours::Neighbours};
use crate::{
    base::{Error, Result, text},
    cases::{
        Cases, Labeller, Origin,
        columns::LABELLER,
        field::as_text,
        label, loose_json,
        table::{Document, Revision},
    },
    probe::{Bench, suspects},
    record::{Attempt, Digest, Split},
    score::Scheme,
    services::Services,
};

/// The grades that a person can give a reply with one key.
const GRADES: [&str; 2] = ["good", "bad"];

/// Which labels are reviewed.
#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    /// Those that a model gave; under a rubric, the logged replies that have no grade.
    Drafts,
    /// Training labels that every version disputes.
    Suspects,
    /// Held-out labels. Nothing that a version replied is shown, or decides their order.
    Audit,
}

#[derive(Serialize)]
pub struct Item {
    /// Stays the same while the case's input does.
    pub id: String,
    pub input: String,
    /// Empty for a reply that is to be graded.
    pub label: String,
    /// Other labels that it may deserve, the likeliest first.
    pub others: Vec<String>,
    pub notes: Vec<String>,
    #[serde(skip)]
    origin: Origin,
    #[serde(skip)]
    doubt: f64,
}

impl Item {
    /// An object can be corrected only to an object, or to nothing.
    pub(super) fn require_form(&self, new: &str) -> Result<()> {
        match self.label.starts_with('{') && label::object(new).is_none() && !label::is_nothing(new) {
            true => Err(Error::input(format!("{:?} is no JSON object", text::line(new, 60)))
                .hint("write the whole label")),
            false => Ok(()),
        }
    }
}

pub enum Decision {
    Agree,
    Correct(String),
    /// The row stays in the file, with no label.
    LeaveOut,
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct Progress {
    pub agreed: usize,
    pub corrected: usize,
    pub left_out: usize,
}

pub struct Review {
    services: Rc<Services>,
    pub items: Vec<Item>,
    pub classes: Vec<String>,
    pub progress: Progress,
    /// The data file, then the held-out one.
    documents: Vec<Document>,
    column: String,
    /// What `undo` goes back to: the item, its row and the counts.
    done: Vec<(usize, Revision, Progress)>,
}

impl Review {
    /// With `all`, also the labels that a person has settled.
    pub async fn open(services: &Rc<Services>, scope: Scope, all: bool) -> Result<Self> {
        let config = &services.project.config;
        let (column, cases) = (label_column(config)?, Rc::new(Cases::load(&services.project)?));
        let documents = cases
            .census
            .sources
            .iter()
            .map(|source| Document::open(config, &source.path))
            .collect::<Result<_>>()?;
        let mut review = Self {
            services: services.clone(),
            items: Vec::new(),
            classes: if column.is_some() {
                cases
                    .classes
                    .iter()
                    .cloned()
                    .chain(config.score.classes.iter().map(ToString::to_string))
                    .collect()
            } else {
                GRADES.map(Into::into).into()
            },
            progress: Progress::default(),
            documents,
            column: column.unwrap_or(GRADE).to_owned(),
            done: Vec::new(),
        };
        review.items = match column {
            Some(_) => review.labels(&cases, scope, all).await?,
            None => review.replies(&cases, all),
        };
        review.items.sort_by(|a, b| b.doubt.total_cmp(&a.doubt).then_with(|| a.id.cmp(&b.id)));
        Ok(review)
    }

    fn cell(&self, origin: &Origin, column: &str) -> Option<String> {
        Some(as_text(self.documents[origin.file].cell(origin.row, column)).into_owned())
            .filter(|cell| !cell.trim().is_empty())
    }

    fn item(cases: &Cases, at: usize) -> Item {
        let (case, origin) = (&cases.all[at], cases.census.origins[at]);
        let label = match &case.expected[..] {
            [] => String::new(),
            [only] => only.clone(),
            several => Value::from(several).to_string(),
        };
        // Duplicates share an input, and are numbered.
        let id = origin.identity.with(&case.id).short();
        Item { id, input: case.shown(), label, others: Vec::new(), notes: Vec::new(), origin, doubt: 0.0 }
    }

    fn replies(&self, cases: &Cases, all: bool) -> Vec<Item> {
        let ungraded = |mut item: Item| {
            item.input = format!(
                "{}\n\nReply:\n{}",
                item.input,
                self.cell(&item.origin, REPLY).or_else(|| self.cell(&item.origin, "reply"))?
            );
            item.others = self.classes.clone();
            (all || self.cell(&item.origin, GRADE).is_none()).then_some(item)
        };
        (0..cases.all.len()).map(|at| Self::item(cases, at)).filter_map(ungraded).collect()
    }

    async fn labels(&self, cases: &Rc<Cases>, scope: Scope, all: bool) -> Result<Vec<Item>> {
        let config = &self.services.project.config;
        let mut disputes = HashMap::new();
        if scope == Scope::Suspects {
            let found =
                suspects::find(&Bench::with(&self.services, cases.clone(), &config.executor)?).await?;
            disputes.extend(found.suspects.into_iter().map(|suspect| (suspect.id.clone(), suspect)));
        }
        let (scheme, neighbours, mut items) =
            (Scheme::new(config, cases)?, Neighbours::new(cases), Vec::new());
        for (at, (case, origin)) in cases.all.iter().zip(&cases.census.origins).enumerate() {
            let is_meant = match scope {
                Scope::Drafts => origin.labeller.is_model(),
                Scope::Suspects => disputes.contains_key(&case.id),
                Scope::Audit => case.split == Split::Holdout,
            };
            let Some(mut item) = (all || is_meant).then(|| Self::item(cases, at)) else { continue };
            if !all && self.is_settled(&item) {
                continue;
            }
            let reply = self
                .cell(origin, REPLY)
                .filter(|_| scope == Scope::Drafts)
                .map(|reply| Attempt { reply, ..Attempt::default() });
            let grade = reply
                .map(|reply| scheme.compare_with_labels(case, &reply))
                .filter(|grade| grade.failure.is_none());
            let other = grade.filter(|grade| grade.score < 1.0).and_then(|grade| grade.answers);
            let other = other.map(|answers| {
                if let [only] = &answers[..] { only.clone() } else { Value::from(answers).to_string() }
            });
            let (doubt, likely) = neighbours.doubt(at, other.as_deref());
            item.doubt = doubt;
            if let Some(suspect) = disputes.get(&case.id) {
                item.doubt += suspect.versions as f64;
                let place = suspect.item.map(|number| format!(" for item {number}")).unwrap_or_default();
                item.notes.push(format!(
                    "{} answered {}{place}",
                    text::count(suspect.versions, "version"),
                    suspect.answer
                ));
                item.notes.extend(suspect.reason.clone());
                item.others.extend(suspect.item.is_none().then(|| suspect.answer.clone()));
            }
            if scope == Scope::Drafts {
                let (doubted, feedback) = (self.cell(origin, DOUBT), self.cell(origin, FEEDBACK));
                let is_disliked = feedback.as_ref().is_some_and(|said| said.contains(DISLIKED));
                item.doubt += f64::from(other.is_some() || is_disliked) + f64::from(doubted.is_some()) / 2.0;
                // Production is a version too, and whoever settles a held-out label must not know its side.
                if case.split == Split::Train {
                    item.notes.extend(
                        other.iter().map(|other| format!("production answered {other}")).chain(feedback),
                    );
                }
                item.notes.extend(doubted);
                item.others.extend(other);
            }
            let likely = likely
                .into_iter()
                .filter(|class| *class != item.label && item.others.iter().all(|other| other != class));
            item.others.extend(likely.map(str::to_owned).collect::<Vec<_>>());
            item.others.truncate(9);
            if case.split == Split::Holdout {
                item.others.sort();
            }
            items.push(item);
        }
        Ok(items)
    }

    /// A file with no column for it is not changed by agreeing, so that is remembered beside it.
    fn memo(item: &Item) -> Digest {
        item.origin.identity.with(format!("agreed {}", item.label))
    }

    fn is_settled(&self, item: &Item) -> bool {
        match item.origin.labeller {
            Labeller::Person { .. } => true,
            Labeller::Model => false,
            Labeller::Owner => self.services.models.cache.get(Self::memo(item)) == Some(true),
        }
    }

    /// A class by its name, or by a part of it that no other has.
    pub fn completed(&self, typed: &str) -> String {
        let key = label::key(typed);
        let holding: Vec<_> = self.classes.iter().filter(|class| label::key(class).contains(&key)).collect();
        let same = holding.iter().find(|class| label::key(class) == key);
        same.or(holding.first().filter(|_| holding.len() == 1 && label::number(typed).is_none()))
            .map_or(typed.trim(), |class| class.as_str())
            .to_owned()
    }

    /// It is in the file after the next `save`.
    pub fn decide(&mut self, at: usize, decision: Decision) -> Result<()> {
        let item = &self.items[at];
        let (Origin { file, row, labeller, .. }, before) = (item.origin, self.progress);
        let document = &mut self.documents[file];
        let revision = document.revision(row);
        match decision {
            Decision::Correct(new) if label::key(&new) != label::key(&item.label) => {
                item.require_form(&new)?;
                document.set(row, &self.column, loose_json::parse(&new).unwrap_or(new.into()))?;
                self.progress.corrected += 1;
            }
            Decision::LeaveOut => {
                document.set(row, &self.column, Value::Null)?;
                self.progress.left_out += 1;
            }
            _ => {
                self.services.models.cache.put(Self::memo(item), &true)?;
                self.progress.agreed += 1;
            }
        }
        if labeller != Labeller::Owner {
            document.set(row, LABELLER, "person".into())?;
        }
        self.done.push((at, revision, before));
        Ok(())
    }

    /// Takes the last decision back, and gives its item.
    pub fn undo(&mut self) -> Result<Option<usize>> {
        let Some((at, revision, progress)) = self.done.pop() else { return Ok(None) };
        self.documents[self.items[at].origin.file].restore(revision);
        self.services.models.cache.put(Self::memo(&self.items[at]), &false)?;
        self.progress = progress;
        Ok(Some(at))
    }

    pub fn save(&mut self) -> Result<()> {
        self.documents.iter_mut().try_for_each(Document::save)
    }
}
