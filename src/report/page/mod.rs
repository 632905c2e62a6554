//! `git harness report`: one round and the branch's history, as sections of blocks that HTML and Markdown both show.
//!
//! Figures come from the notes, and cases from the data and the cache. What is absent is named.

mod adopted;
mod cases;
mod classes;
mod destination;
mod edits;
mod graph;
mod render;
mod replies;
mod scale;
mod suspects;
mod versions;
mod words;

use std::rc::Rc;

pub use destination::Destination;
use replies::Replies;
use serde::Serialize;
pub use suspects::{csv, suspects};

use super::{Table, run, thousands};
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
    /// The version to report on, with its round. Without one, the latest round and its winner.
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
        let numeric = (0..table.header.len()).map(|column| column > 0 && table.is_numeric(column)).collect();
        Self::Table { table, numeric }
    }

    /// A table with nothing but figures after its first column.
    fn figures(table: Table) -> Self {
        Self::Table { numeric: (0..table.header.len()).map(|column| column > 0).collect(), table }
    }
}

/// All that is known of the round. A version is known by its place in the summary; the base's is 0.
struct Source<'a> {
    services: &'a Rc<Services>,
    history: History<'a>,
    summary: Summary,
    harnesses: Vec<Harness>,
    /// The version that was asked for, or else the winner, or else the newest.
    subject: usize,
    /// Under which the round was measured.
    conditions: Option<Conditions>,
    replies: Option<Replies>,
}

impl Page {
    /// `services` must be [`Services::looking`].
    pub async fn gather(services: &Rc<Services>, options: &Options<'_>) -> Result<Self> {
        let history = History::new(&services.project);
        let mut log = timeline::log(&history, history.repo().head()?, adopted::MAX_VERSIONS)?;
        log.reverse();
        let (start, summary, subject) = round(&history, options.label, log.last())?;
        let harnesses = summary.versions.iter().map(|version| services.project.harness_at(version.commit));
        let harnesses = harnesses.collect::<Result<Vec<_>>>()?;
        let probes =
            summary.versions.iter().rev().flat_map(|version| version.train.iter().chain(&version.holdout));
        let conditions = probes.map(|probe| probe.conditions.clone()).next();
        let mut source = Source { services, history, summary, harnesses, subject, conditions, replies: None };

        let mut missing = source.missing_records(start.as_ref())?;
        let mut found = Suspects::default();
        match Bench::new(services) {
            Err(error) => {
                missing.push(format!("Cases, confusion tables and suspect labels are left out: {error}"))
            }
            Ok(bench) => {
                match suspects(&bench).await {
                    Ok(suspects) => found = suspects,
                    Err(error) => missing.push(format!("Suspect labels are left out: {error}.")),
                }
                source.replies =
                    Some(Replies::recall(bench, &source.harnesses, source.summary.holdout.as_ref()).await);
                missing.extend(source.missing_replies());
            }
        }
        if options.text == CaseText::None && source.replies.is_some() {
            missing.push("Case text is left out. `--text train` shows it.".into());
        }
        for commit in source.history.notes()?.damaged() {
            missing.push(format!("A record in the note on {} is damaged, and is left out.", commit.short()));
        }

        let sections = [
            ("Adopted versions", adopted::blocks(&log)),
            ("The round", source.graph()),
            ("Versions", source.versions()),
            ("Models", source.models(options.executors)?),
            ("Edits", source.edits()),
            ("Classes", source.classes()),
            ("Cases", source.cases(options.format, options.text)),
            ("Suspect labels", suspects::blocks(&found, options.format, options.text)),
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
        })
    }
}

/// The run to show, and its subject. Without a run, a version stands beside the one before it.
fn round(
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

    fn metric(&self) -> Option<String> {
        let conditions = self.conditions.as_ref()?;
        Some(if conditions.preference { "judge's preference" } else { conditions.metric.name() }.into())
    }

    fn title(&self) -> String {
        let version = || format!("Version {}", self.summary.versions[self.subject].label);
        self.summary.round.map_or_else(version, |round| format!("Round {round}"))
    }

    fn lead(&self) -> Vec<String> {
        let summary = &self.summary;
        let mut outcome: Vec<_> =
            run::verdict(summary).into_iter().chain(summary.holdout.as_ref().map(run::comparison)).collect();
        outcome.extend(
            (summary.round.is_some() && summary.verdict.is_none())
                .then(|| "This round has no verdict yet.".into()),
        );
        outcome.extend(
            self.conditions.as_ref().map(|conditions| format!("Measured with {}.", conditions.model)),
        );
        let waits =
            summary.round.is_some() && !matches!(summary.verdict, Some(Verdict::Adopted | Verdict::Kept));
        let next = waits.then(|| format!("Next: {}", run::next_step(summary)));
        (!outcome.is_empty()).then(|| outcome.join(" ")).into_iter().chain(next).collect()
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
                let scored = self.noted(place, part).map_or(0, |probe| probe.scored);
                noted += scored;
                held += scored.min(replies.probe(place, part).outcomes.len());
            }
        }
        let changed =
            [("data has", then.data != now.data), ("executor or the scorer has", then.setup != now.setup)];
        let changed = changed.into_iter().filter(|&(_, differs)| differs).map(|(what, _)| {
            format!("The {what} changed since this round. Cases and confusion tables are by today's settings; all other figures are as noted then.")
        });
        let lacking = (held < noted).then(|| {
            format!(
                "The cache holds {} of the {} that this round scored, so cases, confusion tables and suspect labels are \
                 missing or incomplete. `git harness probe LABEL` asks again.",
                thousands(held),
                text::count(noted, "answer"),
            )
        });
        changed.chain(lacking).collect()
    }
}

/// A probe's objective, marked if it is an estimate.
fn value(probe: &Measurement) -> Option<String> {
    Some(format!("{}{}", if probe.partial { "~" } else { "" }, probe.conditions.metric.show(probe.value()?)))
}
