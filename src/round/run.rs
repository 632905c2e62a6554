//! A run on the shared harness: which one to continue, and its steps in order.

use std::path::PathBuf;

use futures_util::future::{try_join, try_join_all};

use super::{Consent, Measured, Round, bill::Bill, search::Search};
use crate::{
    base::{AtPath, Error, Result},
    history::{Close, Landing, Mode, Noted, Part, Start, Summary, Verdict, Version},
    library::Entry,
    probe::Screen,
    record::Digest,
};

/// What the command line asks of a run. An open run is continued unless these say otherwise.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub k: Option<u32>,
    pub mode: Option<Mode>,
    /// The version that the editors start from.
    pub from: Option<String>,
    /// An analysis for the editors, as Markdown.
    pub analysis: Option<String>,
    /// Probe every version on every training case.
    pub full: bool,
}

/// One candidate's work, left to a person.
#[derive(serde::Serialize)]
pub struct LaidOut {
    pub branch: String,
    pub mission: PathBuf,
    pub evidence: PathBuf,
}

pub struct Run<'a> {
    search: Search<'a>,
    _bill: Bill<'a>,
}

impl Round<'_> {
    /// The run on this branch that has no verdict yet.
    pub fn open_run(&self, options: &Options) -> Result<Option<Noted<Start>>> {
        let Some(last) = self.history.last_run()? else { return Ok(None) };
        let start = &last.record;
        let from = start.from.as_ref().map(|(label, _)| label.as_str());
        let wanted = options.k.is_none_or(|k| k == start.k)
            && options.mode.is_none_or(|mode| mode == start.mode)
            && options.from.as_deref().is_none_or(|name| {
                from.is_some_and(|from| name == from || name == self.history.branch_name(from))
            });
        let is_open =
            start.branch == self.history.repo().branch() && self.history.notes()?.close(start.run).is_none();
        // With no candidate yet there is nothing to carry over to a harness that has changed since.
        let has_work = || {
            self.history
                .summary(&last)
                .is_ok_and(|summary| summary.versions.len() > 1 || summary.skipped.len() > 1)
        };
        let unchanged = self.history.project.harness_at(self.history.repo().head()?)?.digest == start.harness;
        Ok((wanted && is_open && (unchanged || has_work())).then_some(last))
    }

    /// The number of the round that ended last, if nothing has been committed since.
    pub fn just_ended(&self) -> Result<Option<u32>> {
        let (head, notes) = (self.history.repo().head()?, self.history.notes()?);
        let ended = |start: &Noted<Start>| {
            notes
                .close(start.record.run)
                .is_some_and(|close| close.record.adoption.unwrap_or(start.commit) == head)
        };
        Ok(self.history.last_run()?.filter(ended).map(|start| start.record.round))
    }
}

impl<'a> Run<'a> {
    /// Continues the open run or starts the next, and probes its base.
    pub async fn open(round: &'a Round<'a>, options: Options) -> Result<Self> {
        let (history, bench) = (&round.history, round.bench);
        let head = round.history.head()?;
        history.project.layout.require_whole(&head.harness.files)?;
        if history.project.working_harness()?.digest != head.harness.digest {
            round.say("The harness has uncommitted changes. They are left alone; the run starts from what is committed.");
        }
        let cases = bench.part(Part::Train);
        if cases.is_empty() {
            return Err(Error::input("every case is held out, so there is nothing to learn from")
                .hint("add cases, or lower [data] holdout"));
        }
        let (base, start) = match round.open_run(&options)? {
            Some(open) => (history.version("base", open.commit)?, open.record),
            None => (head.clone(), Self::start(round, &head, &options).await?),
        };
        let _bill = Bill::new(round, base.commit, &start);
        round.say(&format!("Round {}, from {}", start.round, base.commit.short()));
        if bench.cases.all[cases[0]].task().is_none() {
            bench.smoke_test(&base.harness, &cases).await?;
            // The set-up works, so a run that stops from here on is continued with its options.
            history.note(base.commit, &start)?;
        }
        let base = Measured { probe: round.probe(&base, Part::Train, None).await?, version: base };
        history.note(base.version.commit, &start)?;
        let screen = Screen::new(bench, &cases, options.full);
        Ok(Self {
            search: Search { round, start, base, screen, analysis: options.analysis, solving: None },
            _bill,
        })
    }

    async fn start(round: &Round<'_>, head: &Version, options: &Options) -> Result<Start> {
        let history = &round.history;
        if let Some(open) = round.open_run(&Options::default())? {
            round.say(&format!(
                "Round {} was begun with other options, and is left unfinished.",
                open.record.round
            ));
        }
        let mut from = None;
        if let Some(name) = &options.from {
            let Landing::Ready(version) = history.onto(head, &history.named(name)?)? else {
                return Err(Error::input(format!(
                    "{name} conflicts with what your branch has changed since"
                ))
                .hint("merge your branch into it first"));
            };
            round.require_valid(&version).await?;
            from = (version.harness.digest != head.harness.digest).then_some((version.label, version.commit));
        }
        Ok(Start {
            round: history.next_round()?,
            run: Digest::of([rand::random::<u128>().to_le_bytes()]),
            k: options.k.unwrap_or(1),
            mode: options.mode.unwrap_or_default(),
            branch: history.repo().branch(),
            folder: history.repo().prefix().into(),
            harness: head.harness.digest,
            from,
        })
    }

    pub fn summary(&self) -> Result<Summary> {
        let Search { round, start, base, .. } = &self.search;
        round.history.summary(&Noted {
            commit: base.version.commit,
            at: jiff::Timestamp::now(),
            record: start.clone(),
        })
    }

    pub async fn propose(&self) -> Result<()> {
        let search = &self.search;
        let (step, _) = search.first_step().await?;
        let evidence = search.evidence(&step).await?;
        try_join_all(search.labels(step.number).map(|label| search.propose(&step, label, &evidence)))
            .await
            .map(drop)
    }

    /// Makes each candidate's branch for a person, and gives the folder with its mission and evidence.
    pub async fn lay_out(&self) -> Result<Vec<LaidOut>> {
        let (search, history) = (&self.search, &self.search.round.history);
        let (step, _) = search.first_step().await?;
        let (evidence, parent) = (search.evidence(&step).await?, &step.parent.version);
        let mut laid_out = Vec::new();
        for label in search.labels(step.number) {
            let (name, evidence) = (search.name(label), search.offered_to(label.role, &step, &evidence));
            if history.tip(&name)?.is_none() {
                history.set_branch(&name, None, parent.commit)?;
            }
            let mut files = evidence.files.inside("evidence");
            files.put("MISSION.md", search.mission(label, &parent.harness.files, &evidence.digest)?);
            let folder = history.repo().state_dir().join("missions").join(history.branch_name(&name));
            if folder.exists() {
                std::fs::remove_dir_all(&folder).at(&folder)?;
            }
            files.write(&folder)?;
            laid_out.push(LaidOut {
                branch: history.branch_name(&name),
                mission: folder.join("MISSION.md"),
                evidence: folder.join("evidence"),
            });
        }
        Ok(laid_out)
    }

    pub async fn compose(&self) -> Result<()> {
        self.search.candidates().await.map(drop)
    }

    pub async fn reflect(&self) -> Result<Option<Entry>> {
        let candidates = self.search.candidates().await?;
        self.search.reflect(&candidates, self.search.select(&candidates)).await
    }

    /// Every step that is left, to the verdict.
    pub async fn finish(&self, consent: Consent) -> Result<()> {
        let (search, round, base) = (&self.search, self.search.round, &self.search.base.version);
        if search.is_flawless(&search.base) && !self.has_branches()? {
            return self.keep("every training case is right, so there is nothing to learn from");
        }
        // The gate will need the base's held-out outcomes, and the executor is idle while editors think.
        // Agent runs cost too much to make on spec.
        let ahead = async {
            match round.bench.cases.all[0].task() {
                None => round.probe(base, round.tested_on(), None).await.map(drop),
                Some(_) => Ok(()),
            }
        };
        let (candidates, ()) = try_join(search.candidates(), ahead).await?;
        let winner = search.select(&candidates);
        if winner.version.commit == base.commit {
            search.reflect(&candidates, winner).await?;
            return self.keep(&search.why_none_won(&candidates));
        }
        round.say(&format!("{} is best on the training cases", winner.label()));
        let ahead = async {
            match round.history.head()?.harness.digest == base.harness.digest {
                true => round.compare(base, &winner.version).await.map(drop),
                false => Ok(()),
            }
        };
        try_join(search.reflect(&candidates, winner), ahead).await?;
        if round.history.repo().branch() != search.start.branch {
            return Err(Error::stopped("another branch was checked out during the run").hint(format!(
                "switch back to {}, and run the same command again",
                search.start.branch.as_deref().unwrap_or("its commit")
            )));
        }
        round.conclude(Some(search.start.run), &winner.version, &consent).await.map(drop)
    }

    fn has_branches(&self) -> Result<bool> {
        let (search, branches) = (&self.search, self.search.round.history.branches()?);
        Ok(search.start.from.is_some()
            || search.labels(search.start.round).any(|label| branches.contains_key(&search.name(label))))
    }

    fn keep(&self, reason: &str) -> Result<()> {
        let Search { round, start, base, .. } = &self.search;
        let close = Close {
            run: Some(start.run),
            verdict: Verdict::Kept,
            winner: base.label().into(),
            harness: base.version.harness.digest,
            reason: reason.into(),
            adoption: None,
            needs_approval: Vec::new(),
            spent: round.bench.services.models.meter.spent(),
        };
        round.history.note(base.version.commit, &close)
    }
}
