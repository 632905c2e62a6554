//! `git harness report`: one run and the branch's history, as sections of blocks that HTML and Markdown both show.
//!
//! Figures come from the notes, and cases from the data and the cache. What is absent is named.

mod adopted;
mod cases;
mod classes;
mod destination;
mod edits;
mod graph;
mod models;
mod render;
mod replies;
mod rounds;
mod scale;
mod suspects;
mod versions;
mod words;

use std::rc::Rc;

pub use destination::Destination;
use replies::Replies;
use serde::Serialize;
pub use suspects::{csv, suspects};

use super::{
    Table,
    figures::{self, Named},
    run, thousands,
};
use crate::{
    base::{Result, text},
    harness::Harness,
    history::{
        Conditions, History, Logged, Measurement, Part, RunState, Summary, Verdict, runs, summary, timeline,
    },
    probe::{Bench, Suspects},
    services::Services,
};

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
}

#[derive(Serialize)]
pub struct Page {
    title: String,
    verdict: Option<Verdict>,
    lead: Vec<String>,
    tiles: Vec<versions::Tile>,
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

/// All that is known of the run. A version is known by its place in the summary; the base's is 0.
struct Source<'a> {
    services: &'a Rc<Services>,
    history: History<'a>,
    summary: Summary,
    harnesses: Vec<Harness>,
    /// The version that was asked for, or else the winner, or else the newest.
    subject: usize,
    /// Under which the run was measured.
    conditions: Option<Conditions>,
    /// The cases that its editors learned from: all of them, if it was cross-validated.
    training: Part,
    replies: Option<Replies>,
}

impl Page {
    /// `services` must be [`Services::looking`].
    pub async fn gather(services: &Rc<Services>, options: &Options<'_>) -> Result<Self> {
        let history = History::new(&services.project);
        let mut log = timeline::log(&history, history.repo().head()?, adopted::MAX_VERSIONS)?;
        log.reverse();
        let (start, summary, subject) = find_run(&history, options.label, log.last())?;
        let harnesses = summary.versions.iter().map(|version| services.project.harness_at(version.commit));
        let harnesses = harnesses.collect::<Result<Vec<_>>>()?;
        let probes =
            summary.versions.iter().rev().flat_map(|version| version.train.iter().chain(&version.holdout));
        let conditions = probes.map(|probe| probe.conditions.clone()).next();
        let training = summary.versions[subject].train.as_ref().map_or(Part::Train, |probe| probe.split);
        let mut source =
            Source { services, history, summary, harnesses, subject, conditions, training, replies: None };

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
                source.replies = Some(Replies::recall(bench, &source.harnesses, training, test).await);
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
            ("Fields and checks", source.by_side(figures::parts, "The share of cases that has each field right, and each check's mean score.")),
            ("Skills", source.by_side(figures::skills, "Precision: how often a skill that loaded was wanted. Recall: how often a wanted skill loaded.")),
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

/// The run to show, and its subject. Without a run, a version stands beside the one before it.
fn find_run(
    history: &History,
    label: Option<&str>,
    newest: Option<&Logged>,
) -> Result<(Option<RunState>, Summary, usize)> {
    let named = label.map(|label| history.named(label)).transpose()?;
    let start =
        named.as_ref().map_or_else(|| runs::last(history), |named| runs::of_candidate(history, named))?;
    if let Some(start) = start.filter(|start| history.repo().has_commit(start.base)) {
        let mut summary = summary::today(history, &start)?;
        // After a squash merge, a clone may hold the winner only as a commit of its own branch.
        let is_absent = |label: &String| summary.versions.iter().all(|version| version.label != *label);
        let merged = newest
            .filter(|newest| summary.holdout.as_ref().is_some_and(|look| look.winner == newest.harness));
        if let Some((label, merged)) = summary.winner.clone().filter(is_absent).zip(merged) {
            let alone = summary::of_version(history, &history.version(&label, merged.commit)?)?;
            summary.versions.extend(alone.versions.into_iter().last());
        }
        let wanted = named.as_ref().map(|named| &named.label).or(summary.winner.as_ref());
        let subject = summary.versions.iter().position(|version| Some(&version.label) == wanted);
        let subject = subject.unwrap_or(if wanted.is_some() { 0 } else { summary.versions.len() - 1 });
        return Ok((Some(start), summary, subject));
    }
    let version = match (named, newest) {
        (Some(named), _) => named,
        (None, Some(newest)) => {
            history.version(&newest.label.clone().unwrap_or(newest.commit.short()), newest.commit)?
        }
        (None, None) => history.named("HEAD")?,
    };
    let mut summary = summary::of_version(history, &version)?;
    let before = history.project.harness_at(summary.versions[0].commit)?;
    if summary.versions.len() > 1 && (before.files.is_empty() || before.digest == version.harness.digest) {
        summary.versions.remove(0);
    }
    let subject = summary.versions.len() - 1;
    Ok((None, summary, subject))
}

impl Source<'_> {
    /// All but the base, the subject first.
    fn candidates(&self) -> impl Iterator<Item = usize> {
        let others = (1..self.harnesses.len()).filter(|&place| place != self.subject);
        (self.subject > 0).then_some(self.subject).into_iter().chain(others)
    }

    /// The base, and the subject if it is another.
    fn compared(&self) -> impl Iterator<Item = usize> {
        [0].into_iter().chain((self.subject > 0).then_some(self.subject))
    }

    fn noted(&self, place: usize, part: Part) -> Option<&Measurement> {
        let version = &self.summary.versions[place];
        if part == Part::Holdout { version.holdout.as_ref() } else { version.train.as_ref() }
    }

    fn descends(&self, child: usize, parent: usize) -> bool {
        let [child, parent] = [child, parent].map(|place| self.summary.versions[place].commit);
        child != parent && self.history.repo().is_ancestor(parent, child)
    }

    /// The subject's ancestors among the candidates, oldest first.
    fn lineage(&self) -> Vec<usize> {
        (1..self.subject).filter(|&place| self.descends(self.subject, place)).collect()
    }

    /// Whose figures a probe on a version's commit holds.
    fn name(&self, place: usize, probe: &Measurement) -> String {
        let is_pooled = probe.folds.is_some() && place > 0;
        if is_pooled { run::FOLDS_BEST } else { &self.summary.versions[place].label }.into()
    }

    fn heading(&self, probe: &Measurement) -> &'static str {
        match probe.split {
            Part::Holdout if probe.folds.is_some() => "Cross-validated cases",
            Part::Holdout => "Held-out cases",
            _ if probe.trial != 0 => "Training cases, run afresh",
            split if split == self.training => "Training cases",
            Part::All => "All cases",
            Part::Train => "Training side of the split",
        }
    }

    /// The base and the subject on one side of the split, or none unless both were measured there.
    fn side(&self, part: Part) -> Vec<Named<'_>> {
        let named = |place| {
            let probe = self.noted(place, part)?;
            let is_elsewhere =
                self.conditions.as_ref().is_some_and(|run| run.model != probe.conditions.model);
            let model = if is_elsewhere { format!(" on {}", probe.conditions.model) } else { String::new() };
            Some((self.name(place, probe) + &model, probe))
        };
        self.compared().map(named).collect::<Option<_>>().unwrap_or_default()
    }

    /// One table for each side of the split that has such figures.
    fn by_side(&self, table: fn(&[Named]) -> Option<Table>, legend: &str) -> Vec<Block> {
        let sides = [Part::Holdout, Part::Train].map(|part| self.side(part));
        let shown = sides.iter().filter_map(|side| {
            let table = Block::table(table(side)?);
            Some([Block::Heading(self.heading(side[0].1).into()), table])
        });
        let mut blocks: Vec<Block> = shown.flatten().collect();
        blocks.extend((!blocks.is_empty()).then(|| Block::Aside(legend.into())));
        blocks
    }

    fn title(&self) -> String {
        run::title(&self.summary)
            .unwrap_or_else(|| format!("Version {}", self.summary.versions[self.subject].label))
    }

    /// The verdict comes first.
    fn lead(&self) -> Vec<String> {
        let (summary, is_run) = (&self.summary, self.summary.round.is_some());
        let verdict = run::verdict(summary).or(is_run.then(|| "This run has no verdict yet.".into()));
        let model = self.conditions.as_ref().filter(|_| summary.parity.is_none());
        let model = model.map(|conditions| format!("Measured with {}.", conditions.model));
        let proof: Vec<_> = summary.holdout.iter().map(run::comparison).chain(model).collect();
        let proof = (!proof.is_empty()).then(|| proof.join(" ").replace('\n', " "));
        let waits = is_run && !matches!(summary.verdict, Some(Verdict::Adopted | Verdict::Kept));
        let next = waits.then(|| format!("Next: {}", run::next_step(summary)));
        [verdict, proof, next].into_iter().flatten().collect()
    }

    fn missing_records(&self, start: Option<&RunState>) -> Result<Vec<String>> {
        let notes = self.history.notes()?;
        if !notes.exist() {
            let advice = "This clone has no notes. `git harness fetch` gets your team's figures, and `git harness run` makes your own.";
            return Ok(vec![advice.into()]);
        }
        let is_shown = |label: &String| self.summary.versions.iter().any(|version| version.label == *label);
        let absent = start.into_iter().flat_map(RunState::made).map(|made| made.label.clone());
        let absent: std::collections::BTreeSet<String> = absent.filter(|label| !is_shown(label)).collect();
        let names = Vec::from_iter(absent).join(", ");
        let advice = format!(
            "This clone lacks the commits of {names}. `git harness fetch` gets those that were pushed."
        );
        Ok(Vec::from_iter((!names.is_empty()).then_some(advice)))
    }

    fn missing_replies(&self) -> Vec<String> {
        let (Some(replies), Some(then)) = (&self.replies, &self.conditions) else { return Vec::new() };
        let now = replies.bench.conditions();
        let (mut noted, mut held) = (0, 0);
        for place in 0..self.harnesses.len() {
            for part in [Part::Train, Part::Holdout] {
                let noted_here = self.noted(place, part).filter(|probe| Replies::can_hold(part, probe));
                let scored = noted_here.map_or(0, |probe| probe.scored);
                noted += scored;
                held += scored.min(replies.probe(place, part).outcomes.len());
            }
        }
        let changed =
            [("data has", then.data != now.data), ("executor or the scorer has", then.setup != now.setup)];
        let changed = changed.into_iter().filter(|&(_, differs)| differs).map(|(what, _)| {
            format!("The {what} changed since this run. Cases and confusion tables are by today's settings; all other figures are as noted then.")
        });
        let lacking = (held < noted).then(|| {
            format!(
                "The cache holds {} of the {} that this run scored, so cases, confusion tables and suspect labels are \
                 missing or incomplete. `git harness probe VERSION` asks again.",
                thousands(held),
                text::count(noted, "answer"),
            )
        });
        changed.chain(lacking).collect()
    }
}
