//! `solve`: a harness made for one task, by the same search as a run, but blind. The shared harness stays as it is.

mod blind;
mod deliver;
pub mod request;
mod select;

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
    rc::Rc,
};

use futures_util::{StreamExt, TryStreamExt, stream};
use serde::Serialize;

use self::blind::Blind;
use super::{
    Context,
    branches::Branches,
    plan::Plan,
    reflect::reflect,
    search::{Found, Knowledge, Measured, Search},
};
use crate::{
    base::Result,
    cases::{
        Case, Cases, Input,
        tasks::{self, Task},
    },
    config::Via,
    git::Oid,
    history::{Maker, Mode, Version, adoption, archive},
    library::Entry,
    probe::{Bench, Screen},
    record::{Attempt, Digest, Ran},
    services::Services,
};

/// The executor and the editor have limits of their own; this bounds what is open at a time.
const DOMAINS_AT_ONCE: usize = 8;
/// Every task adds an entry, so laying them all out for every task would take quadratic time.
const ENTRIES_OFFERED: usize = 30;

#[derive(Serialize)]
pub struct Solved {
    pub task: String,
    pub domain: String,
    pub winner: String,
    /// Where the chosen harness is, unless it is the base or the task is private.
    pub branch: Option<String>,
    pub commit: Oid,
    pub reason: String,
    /// The folder that holds the deliverable.
    pub output: PathBuf,
    pub delivered: bool,
    pub files: Vec<String>,
    pub removed: Vec<String>,
    /// Made too, but beyond the limits on what is kept.
    pub left_out: Vec<String>,
    pub answer: String,
    /// The labels of the versions that ran.
    pub versions: Vec<String>,
    /// The earlier entries that its editors used.
    pub used: Vec<String>,
    /// Its own entry in the library.
    pub entry: Option<String>,
    /// By the verifier, after the choice.
    pub base_score: Option<f64>,
    pub score: Option<f64>,
    /// Why a verifier gave no score.
    pub unavailable: Option<String>,
}

struct Solver<'a> {
    /// Its cases have no verifiers, so that no stage can see one.
    bench: &'a Bench,
    /// The same cases, whole.
    cases: &'a [Case],
    base: Version,
    plan: Plan,
    /// Its library gains each task's entry.
    shared: RefCell<Context<'a>>,
}

/// The tasks of one domain are solved in order, and domains side by side. Results are in the order given.
pub async fn solve(services: &Rc<Services>, tasks: Vec<Task>, k: u32, mode: Mode) -> Result<Vec<Solved>> {
    let mut cases = tasks.into_iter().map(Task::into_case).collect::<Result<Vec<_>>>()?;
    let mut seen = BTreeSet::new();
    cases.retain(|case| seen.insert((case.id.clone(), case.key)));
    tasks::require_tools(&cases, &services.project.config.executor)?;
    let blind =
        Rc::new(Cases::new(cases.iter().map(without_verifier).collect(), Vec::new(), Default::default()));
    let bench = Bench::with(services, blind, &services.project.config.executor)?;
    let mut context = Context::new(&bench)?;
    context.editor()?;
    context.library.most_offered = ENTRIES_OFFERED;
    let (base, branch) = (context.history.head()?, services.project.repo.branch());
    if services.project.working_harness()?.digest != base.harness.digest {
        context.say("The harness has uncommitted changes. They are left alone; each task starts from what is committed.");
    }
    let solver =
        Solver { bench: &bench, cases: &cases, base, plan: Plan { k, mode }, shared: context.into() };

    let mut domains = BTreeMap::<&str, Vec<(usize, &Task)>>::new();
    for (place, task) in cases.iter().filter_map(Case::task).enumerate() {
        domains.entry(&task.domain).or_default().push((place, task));
    }
    let in_order = async |tasks: Vec<(usize, &Task)>| -> Result<Vec<(usize, Solved)>> {
        let mut solved = Vec::new();
        for (place, task) in tasks {
            solved.push((place, solver.solve(place, task).await?));
        }
        Ok(solved)
    };
    let solved = stream::iter(domains.into_values())
        .map(in_order)
        .buffer_unordered(DOMAINS_AT_ONCE)
        .try_concat()
        .await;
    let context = solver.shared.borrow();
    if context.config().adopt.via != Via::Pr
        && !context.is_private
        && services.project.repo.branch() == branch
        && let Err(error) = commit_entries(&context)
    {
        context
            .say(&format!("The library entries wait on {}: {error}", context.history.branch_name("library")));
    }
    let mut solved = solved?;
    solved.sort_by_key(|(place, _)| *place);
    Ok(solved.into_iter().map(|(_, solved)| solved).collect())
}

fn without_verifier(case: &Case) -> Case {
    let mut blind = Case { key: case.key.with("blind"), ..case.clone() };
    if let Input::Task(task) = &mut blind.input {
        (task.verifier, task.criteria, task.trigger) = (None, None, None);
    }
    blind
}

impl Solver<'_> {
    async fn solve(&self, place: usize, task: &Task) -> Result<Solved> {
        // A context of its own, whose library holds the entries of the tasks before.
        let (bench, case) = (self.bench, &self.cases[place]);
        let own = Cases::new(vec![bench.cases.all[place].clone()], Vec::new(), Default::default());
        let context = self.shared.borrow().fork(&own)?;
        let (harness, editor) = (self.base.harness.digest, context.editor()?.name());
        // The same request has the same branches, so it resumes.
        let run = Digest::of_json(&(
            &case.id,
            case.key,
            harness,
            self.plan.k,
            self.plan.mode,
            bench.executor.identity(),
            editor,
        ));
        let name = format!("{}-{}", tasks::name_from(&task.name), &run.to_string()[..6]);
        let folder = format!("{}/{name}", Maker::SOLVE_FOLDER);
        archive::bring_back(&context.history, &folder)?;
        let mut search = Search {
            context: &context,
            feedback: Box::new(Blind),
            // A harness that is made for one task may repeat it.
            branches: match context.is_private {
                true => Branches::unkept(&context, &folder),
                false => Branches::of_run(&context, run, self.base.commit, Some(&folder)),
            },
            screen: Screen::new(bench, &[place], true),
            plan: self.plan,
            editors: None,
            first_round: 1,
            base: self.base.clone(),
            from: None,
            knowledge: Knowledge { library: true, analysis: None },
            reserve: 0,
            on_shown: Box::new(|_| Ok(())),
        };
        // Library commits have moved HEAD since the branches of an earlier start were cut.
        let made = |label| context.history.candidate(search.branches.tip(label).ok()??);
        let origin = search.labels(1).find_map(made).map(|made| made.origin);
        search.base.commit = origin.unwrap_or(self.base.commit);
        let mut found = search.run().await?;
        let versions: Vec<Measured> =
            std::iter::once(&found.base).chain(&found.candidates).cloned().collect();
        let attempts: Vec<&Attempt> =
            versions.iter().map(|version| &version.probe.outcomes[&place].attempt).collect();
        let (chosen, reason) = select::select(&context, task, &attempts, run).await?;
        let (winner, attempt) = (&versions[chosen].version, attempts[chosen]);
        let output = deliver::hand_over(bench.project(), &name, attempt)?;
        found.best = versions[chosen].clone();
        let entry = self.remember(&search, &found, task, &folder).await?;

        let score = async |version: usize| {
            deliver::score(&bench.services, case, &versions[version].version.harness, attempts[version]).await
        };
        let before = score(0).await?;
        let after = if chosen == 0 { before.clone() } else { score(chosen).await? };
        let reward = |scored: &Option<Ran<f64>>| {
            if let Some(Ran::Done(reward)) = scored { Some(*reward) } else { None }
        };
        let outage = |scored| if let Some(Ran::Unavailable(why)) = scored { Some(why) } else { None };

        let made = found
            .candidates
            .iter()
            .filter_map(|candidate| context.history.candidate(candidate.version.commit));
        let used: BTreeSet<String> = made.flat_map(|made| made.used).collect();
        let work = attempt.work.as_deref().cloned().unwrap_or_default();
        Ok(Solved {
            task: task.name.clone(),
            domain: task.domain.clone(),
            winner: versions[chosen].short_label().into(),
            branch: (chosen > 0 && !context.is_private).then(|| context.history.branch_name(&winner.label)),
            commit: winner.commit,
            reason,
            output,
            delivered: select::exists(attempt),
            files: work.files,
            removed: work.removed,
            left_out: work.left_out,
            answer: attempt.reply.clone(),
            versions: versions.iter().map(|version| version.short_label().into()).collect(),
            used: used.into_iter().collect(),
            entry,
            base_score: reward(&before),
            score: reward(&after),
            unavailable: outage(after).or(outage(before)),
        })
    }

    /// Stores the task's entry, unless an earlier start of the same request has, and gives its id.
    async fn remember(
        &self,
        search: &Search<'_>,
        found: &Found,
        task: &Task,
        folder: &str,
    ) -> Result<Option<String>> {
        let context = search.context;
        let is_ours = |entry: &&Entry| entry.facts.tried.iter().any(|tried| tried.label.starts_with(folder));
        if let Some(stored) = context.library.all().iter().find(is_ours) {
            return Ok(Some(stored.id.clone()));
        }
        let entry = reflect(search, found, Some(task)).await?;
        self.shared.borrow_mut().library.extend(entry.clone());
        Ok(entry.map(|entry| entry.id))
    }
}

fn commit_entries(context: &Context) -> Result<()> {
    let repo = context.history.repo();
    let head = repo.head()?;
    let next = adoption::with_entries(&context.history, head, &context.library.waiting(head)?)?;
    if next != head {
        repo.fast_forward(next)?;
    }
    context.library.clear_waiting()
}
