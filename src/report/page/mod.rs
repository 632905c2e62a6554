//! `git harness report`: one run and the branch's history, as sections of blocks that HTML and Markdown both show.
//!
//! Figures come from the notes, and cases from the data and the cache. What is absent is named.

mod adopted;
mod cases;
mod classes;
mod destination;
mod edits;
mod graph;
mod head;
mod missing;
mod models;
mod render;
mod replies;
mod rounds;
mod scale;
mod source;
mod suspects;
mod versions;
mod words;

use std::rc::Rc;

pub use destination::Destination;
use replies::Replies;
use serde::Serialize;
use source::{Source, find_run};
pub use suspects::{csv, suspects};

use super::{Table, figures};
use crate::{
    base::Result,
    history::{History, Part, Summary, Verdict, private, timeline},
    probe::{Bench, Suspects},
    services::Services,
};

const PARTS_LEGEND: &str =
    "A field's figure is the share of cases that have it right. A check's is its mean score.";
const SKILLS_LEGEND: &str =
    "Precision is how often a skill that loaded was wanted. Recall is how often a wanted skill loaded.";

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Markdown,
    Html,
}

/// Whose inputs and replies are shown.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum CaseText {
    /// Figures and edits only
    None,
    /// The training cases
    Train,
    /// The held-out cases too
    All,
}

impl CaseText {
    fn parts(self) -> &'static [Part] {
        &[Part::Train, Part::Holdout][..self as usize]
    }
}

pub struct Options<'a> {
    /// The version to report on, with its run. Without one, the latest run and its winner.
    pub label: Option<&'a str>,
    pub executors: &'a [String],
    pub format: Format,
    pub text: CaseText,
    /// The page is not bound for git or a forge, so it may hold what editors wrote of private cases.
    pub is_private: bool,
}

#[derive(Serialize)]
pub struct Page {
    title: String,
    verdict: Option<Verdict>,
    lead: Vec<String>,
    tiles: Vec<head::Tile>,
    /// What could not be shown, and how to get it.
    pub missing: Vec<String>,
    sections: Vec<Section>,
    #[serde(skip)]
    pub facts: Facts,
}

/// The page's figures, for programs.
#[derive(Serialize)]
pub struct Facts {
    run: Summary,
    rounds: Vec<rounds::Round>,
    models: Vec<models::OnModel>,
}

#[derive(Serialize)]
struct Section {
    title: &'static str,
    blocks: Vec<Block>,
}

#[derive(Serialize)]
#[serde(tag = "kind", content = "of", rename_all = "lowercase")]
enum Block {
    Heading(String),
    /// Small print. Backquotes mark a command.
    Aside(String),
    Table {
        #[serde(flatten)]
        table: Table,
        numeric: Vec<bool>,
        /// On a narrow screen, each row is a card.
        stacks: bool,
    },
    Chart(adopted::Chart),
    Graph(graph::Graph),
    Gains(versions::Gains),
    Matrices(Vec<classes::Matrix>),
    Edits(edits::Edits),
    Cases(cases::CaseList),
    Suspects(suspects::SuspectList),
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum Tone {
    Good,
    Bad,
    Unclear,
}

impl Block {
    fn table(table: Table) -> Self {
        Self::laid_out(table, false)
    }

    fn cards(table: Table) -> Self {
        Self::laid_out(table, true)
    }

    fn laid_out(table: Table, stacks: bool) -> Self {
        let numeric = (0..table.header.len()).map(|column| column > 0 && table.is_numeric(column)).collect();
        Self::Table { table, numeric, stacks }
    }
}

impl Page {
    /// `services` must be [`Services::looking`].
    pub async fn gather(services: &Rc<Services>, options: &Options<'_>) -> Result<Self> {
        let history = History::new(&services.project);
        let mut log = timeline::log(&history, history.repo().head()?, adopted::MAX_VERSIONS)?;
        log.reverse();
        let (start, mut summary, subject) = find_run(&history, options.label, log.last())?;
        if options.is_private {
            let reasons = summary.versions.iter_mut().map(|version| &mut version.reasons);
            for said in reasons.chain(summary.skipped.iter_mut().map(|skipped| &mut skipped.reason)).flatten()
            {
                *said = private::recall(&history, said);
            }
        }
        let mut source = Source::new(services, history, summary, subject)?;
        let mut missing = source.missing_records(start.as_ref())?;
        let mut found = Suspects::default();
        match Bench::of(services, &start.map(|run| run.start.executors).unwrap_or_default()) {
            Err(error) => {
                missing.push(format!("Cases, confusion tables and suspect labels are left out: {error}"))
            }
            Ok(bench) => {
                match suspects(&bench).await {
                    Ok(suspects) => found = suspects,
                    Err(error) => missing.push(format!("Suspect labels are left out: {error}.")),
                }
                let test = source.summary.holdout.as_ref();
                source.replies = Some(Replies::recall(bench, &source.harnesses, source.training, test).await);
                missing.extend(source.missing_replies());
            }
        }
        if options.text == CaseText::None && source.replies.is_some() {
            missing.push("Case text is left out. `--text train` shows it.".into());
        }
        for commit in source.history.notes()?.damaged() {
            missing.push(format!("A record in the note on {} is damaged, and is left out.", commit.short()));
        }

        let (rounds, (models, on_models)) = (source.rounds(), source.models(options.executors)?);
        let sections = [
            ("Search", source.course(&rounds).into_iter().chain(source.gains()).collect()),
            ("Lineage", source.graph()),
            ("Models", on_models),
            ("Fields and checks", source.by_side(figures::parts, PARTS_LEGEND)),
            ("Skills", source.by_side(figures::skills, SKILLS_LEGEND)),
            ("Versions", source.versions()),
            ("Edits", source.edits()),
            ("Classes", source.classes()),
            ("Cases", source.cases(options.format, options.text)),
            ("Suspect labels", suspects::blocks(&found, options.format, options.text)),
            ("Adopted versions", adopted::blocks(&log)),
            ("Cost", source.cost()),
        ];
        let sections = sections.into_iter().filter(|(_, blocks)| !blocks.is_empty());
        Ok(Self {
            title: source.title(),
            verdict: source.summary.verdict,
            lead: source.lead(),
            tiles: source.tiles(),
            missing,
            sections: sections.map(|(title, blocks)| Section { title, blocks }).collect(),
            facts: Facts { run: source.summary, rounds, models },
        })
    }
}
