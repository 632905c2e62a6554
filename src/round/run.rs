//! A run on the shared harness: which one to continue, and its steps in order.

use std::path::PathBuf;

use futures_util::future::{try_join, try_join_all};

use super::{
    Consent, Context, Options, adopt,
    branches::Branches,
    estimate::Job,
    evidence,
    feedback::Scores,
    folds::Fold,
    gate::{self, Question},
    mission,
    plan::{Driver, Plan},
    propose, reflect,
    search::{Knowledge, Search},
    spending::{self, SpendRecorder},
    validity,
};
use crate::{
    base::{AtPath, Error, Result},
    history::{
        self, Decision, Executors, History, Landing, Noted, Part, RunStart, RunState, Seen, Summary, Verdict,
        Version, adoption, runs,
    },
    library::Entry,
    probe::Screen,
    proof::{self, Partition, verdict::Policy},
    record::Digest,
};

/// One candidate's work, left to a person.
#[derive(serde::Serialize)]
pub struct LaidOut {
    pub branch: String,
    pub mission: PathBuf,
    pub evidence: PathBuf,
}

pub struct Run<'a> {
    context: &'a Context<'a>,
    start: RunStart,
    search: Search<'a>,
    full: bool,
    _spending: SpendRecorder<'a>,
}

/// The run on this branch that has no verdict yet, if `options` continue it.
fn open_run(history: &History, options: &Options) -> Result<Option<RunState>> {
    let (repo, prefix) = (history.repo(), history.branch_name(""));
    let harness = history.project.harness_at(repo.head()?)?.digest;
    let from = options.from.as_deref().map(|name| name.strip_prefix(&prefix).unwrap_or(name));
    let continues = |run: &RunState| {
        options.continue_run(run, from, repo.branch().as_deref(), harness != run.start.harness)
    };
    Ok(runs::last(history)?.filter(continues))
}

/// The executors that `options` name, or else those of the run that they continue.
pub fn executors(history: &History, options: &Options) -> Result<Executors> {
    let open = history.repo().resolve("HEAD").map(|_| open_run(history, options)).transpose()?.flatten();
    Ok(open.map_or_else(|| options.executors.clone(), |open| open.start.executors))
}

/// The number of the round that ended last, if nothing has been committed since.
pub fn just_ended(history: &History) -> Result<Option<u32>> {
    let head = history.repo().head()?;
    let ended = |run: &RunState| {
        run.decision.as_ref().is_some_and(|noted| noted.record.adoption.unwrap_or(run.base) == head)
    };
    Ok(runs::last(history)?.filter(ended).map(|run| run.start.round))
}

impl<'a> Run<'a> {
    /// Continues the open run, or starts the next.
    pub async fn open(context: &'a Context<'a>, options: Options) -> Result<Self> {
        let (history, bench) = (&context.history, context.bench);
        let head = history.head()?;
        history.project.layout.require_whole(&head.harness.files)?;
        if history.project.working_harness()?.digest != head.harness.digest {
            context.say("The harness has uncommitted changes. They are left alone; the run starts from what is committed.");
        }
        context
            .config()
            .adopt
            .also
            .iter()
            .try_for_each(|name| context.config().executor_named(name).map(drop))?;
        let partition = Partition::held_out(bench, &*history.notes()?);
        let (base, start) = match open_run(history, &options)? {
            Some(open) => (history.version("base", open.base)?, open.start),
            None => (head.clone(), new_start(context, &head, &options, &partition).await?),
        };
        spending::charge_to(context, base.commit, &start)?;
        let _spending = SpendRecorder { context, base: base.commit, start: start.clone() };
        context.say(&format!("Round {}, from {}", start.round, base.commit.short()));
        let (cases, reserve) = match start.folds {
            Some(folds) => {
                context.say(&format!(
                    "Editors learn from every case, and {folds} folds test that by cross-validation."
                ));
                (bench.part(Part::All), spending::folds_reserve(bench))
            }
            None => {
                partition.require_training()?;
                partition.remark().iter().for_each(|remark| context.say(remark));
                (partition.train.clone(), spending::gate_reserve(bench, partition.judges.len()))
            }
        };
        let screen = Screen::new(bench, &cases, options.full).keeping(reserve);
        let (harness, folds, plan) = (&base.harness, start.folds, Plan::of(&start));
        let job = Job { bench, harness, partition: &partition, folds, plan, full: options.full };
        if options.driver == Driver::Run {
            bench.services.progress.expect_calls(job.likely_calls());
        }
        if bench.services.models.meter.spent_on_run().is_empty() && options.driver != Driver::Person {
            // The run stays open with its options, for when the budget has been raised.
            spending::require_enough(bench, &job.least())
                .or_else(|short| history.note(base.commit, &start).and(Err(short)))?;
        }
        if bench.cases.all[cases[0]].task().is_none() {
            bench.caller().smoke_test(&base.harness, screen.cases()).await?;
        }
        // The set-up works, so a run that stops from here on is continued with its options.
        history.note(base.commit, &start)?;
        let (run, commit) = (start.run, base.commit);
        let on_shown = move |cases: &[usize]| match proof::seen_marks(bench, &*history.notes()?, cases) {
            marks if marks.is_empty() => Ok(()),
            marks => history.note(commit, &Seen { run, marks }),
        };
        let search = Search {
            context,
            feedback: Box::new(Scores {
                context,
                shows_all_cases: start.folds.is_some(),
                has_analysis: options.analysis.is_some(),
            }),
            branches: Branches::of_run(context, run, commit, None),
            screen,
            plan: Plan::of(&start),
            editors: None,
            first_round: start.round,
            base,
            from: start.from.as_ref().map(|(label, commit)| history.version(label, *commit)).transpose()?,
            knowledge: Knowledge { library: true, analysis: options.analysis },
            reserve,
            on_shown: Box::new(on_shown),
        };
        Ok(Self { context, start, search, full: options.full, _spending })
    }

    pub fn summary(&self) -> Result<Summary> {
        let start =
            Noted { commit: self.search.base.commit, at: jiff::Timestamp::now(), record: self.start.clone() };
        history::summary::of_run(&self.context.history, &self.context.history.notes()?.run(start))
    }

    pub async fn propose(&self) -> Result<()> {
        let (search, step) = (&self.search, self.search.first_step().await?);
        let evidence = evidence::of_step(search, &step).await?;
        let proposed =
            search.labels(step.number).map(|label| propose::propose(search, &step, label, &evidence));
        try_join_all(proposed).await.map(drop)
    }

    /// Makes each candidate's branch for a person, and gives the folder with its mission and evidence.
    pub async fn lay_out(&self) -> Result<Vec<LaidOut>> {
        let (search, history) = (&self.search, &self.context.history);
        let step = search.first_step().await?;
        let (evidence, parent) = (evidence::of_step(search, &step).await?, &step.parent.version);
        let mut laid_out = Vec::new();
        for label in search.labels(step.number) {
            let name = search.branches.name(label);
            if history.tip(&name)?.is_none() {
                history.set_branch(&name, None, parent.commit)?;
            }
            let evidence = evidence::offered_to(self.context, label.role, &parent.harness.files, &evidence);
            let mut files = evidence.files.inside("evidence");
            files.put("MISSION.md", mission::render(search, label, &parent.harness.files, &evidence.digest)?);
            let branch = history.branch_name(&name);
            let folder = history.repo().state_dir().join("missions").join(&branch);
            if folder.exists() {
                std::fs::remove_dir_all(&folder).at(&folder)?;
            }
            files.write(&folder)?;
            laid_out.push(LaidOut {
                branch,
                mission: folder.join("MISSION.md"),
                evidence: folder.join("evidence"),
            });
        }
        Ok(laid_out)
    }

    pub async fn compose(&self) -> Result<()> {
        self.search.run().await.map(drop)
    }

    pub async fn reflect(&self) -> Result<Option<Entry>> {
        reflect::reflect(&self.search, &self.search.run().await?, None).await
    }

    /// Every step that is left, to the verdict.
    pub async fn finish(&self, consent: Consent) -> Result<()> {
        let (context, search, history) = (self.context, &self.search, &self.context.history);
        let found = search.run().await?;
        let (reflected, best) = (reflect::reflect(search, &found, None), &found.best.version);
        // The executor would be idle while the reflector thinks. A branch that has moved is tested as it then is.
        let tested = async {
            let has_moved =
                history.project.harness_at(history.repo().head()?)?.digest != search.base.harness.digest;
            // Another model may match the present one with no edit at all.
            if has_moved || (found.winner().is_none() && context.bench.present.is_none()) {
                return Ok(None);
            }
            context.say(&format!("{} is best on the training cases", best.label));
            let folds = self.start.folds.map(|count| Fold::all(search, &found, count, self.full));
            let folds = folds.transpose()?.unwrap_or_default();
            context.bench.services.progress.status("run", "the gate");
            let question =
                Question { run: Some(self.start.run), folds: &folds, ..Question::gain(&search.base, best) };
            gate::look(context, &question).await.map(Some)
        };
        let (_, test) = try_join(reflected, tested).await?;
        let Some(winner) = found.winner() else {
            let matches = test.filter(|test| Policy::of(context.config()).objection(test).is_none());
            let decision = Decision {
                run: Some(self.start.run),
                verdict: Verdict::Kept,
                winner: search.base.label.clone(),
                harness: search.base.harness.digest,
                reason: matches.map_or_else(|| found.why_none_won(), |_| "parity holds with no edit".into()),
                adoption: None,
                needs_approval: Vec::new(),
                stopped: Some(found.stop),
                spent: context.bench.services.models.meter.spent(),
            };
            return history.note(search.base.commit, &decision);
        };
        if history.repo().branch() != self.start.branch {
            let back = self.start.branch.as_deref().unwrap_or("its commit");
            return Err(Error::stopped("another branch was checked out during the run")
                .hint(format!("switch back to {back}, and run the same command again")));
        }
        adopt::conclude(context, Some(self.start.run), Some(found.stop), &winner.version, &consent).await
    }
}

async fn new_start(
    context: &Context<'_>,
    head: &Version,
    options: &Options,
    partition: &Partition,
) -> Result<RunStart> {
    let history = &context.history;
    if let Some(open) = open_run(history, &Options::default())? {
        context.say(&format!(
            "Round {} was begun with other options, and is left unfinished.",
            open.start.round
        ));
    }
    let mut from = None;
    if let Some(name) = &options.from {
        let Landing::Ready(version) = adoption::onto(history, head, &history.named(name)?)? else {
            return Err(Error::input(format!("{name} conflicts with what your branch has changed since"))
                .hint("merge your branch into it first"));
        };
        validity::require(context, &version).await?;
        from = (version.harness.digest != head.harness.digest).then_some((version.label, version.commit));
    }
    // No fold could start from a version that has learned from its cases.
    let may_fold = from.is_none() && options.driver != Driver::Person;
    let Plan { k, mode } = options.plan();
    Ok(RunStart {
        round: runs::next_round(history)?,
        run: Digest::of([rand::random::<u128>().to_le_bytes()]),
        k,
        mode,
        branch: history.repo().branch(),
        folder: history.repo().prefix().into(),
        harness: head.harness.digest,
        from,
        executors: context.bench.executors.clone(),
        folds: partition.folds_wanted(context.bench).filter(|_| may_fold),
    })
}
