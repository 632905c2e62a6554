//! A task's own score: its verifier, its criteria, and whether a skill loaded.

use futures_util::future::try_join_all;
use serde_json::{Value, json};

use super::{judge::Judge, weighted_mean};
use crate::{
    base::{Result, template, text},
    cases::tasks::{Criteria, Criterion, Task, Trigger},
    record::{Attempt, Ran, Work},
};

pub(super) const CRITERION: &str = include_str!("../../templates/judge/criterion.md");
const DELIVERABLE_CHARS: usize = 120_000;
const TRAJECTORY_CHARS: usize = 40_000;
const ANSWER_CHARS: usize = 20_000;

/// One thing that a task asks for.
struct Part {
    weight: f64,
    score: f64,
    /// What was wrong, for the editors.
    complaint: Option<String>,
}

impl Part {
    fn new(weight: f64, holds: bool, complaint: impl FnOnce() -> String) -> Self {
        Self { weight, score: f64::from(holds), complaint: (!holds).then(complaint) }
    }
}

/// The score and the feedback. There is a `judge` if any task has criteria.
pub(super) async fn grade(
    task: &Task,
    attempt: &Attempt,
    judge: Option<&Judge>,
) -> Result<Ran<(f64, Option<String>)>> {
    let (work, mut parts) = (attempt.work.as_deref(), Vec::new());
    if task.verifier.is_some() {
        let Some(score) = work.and_then(|work| work.reward) else {
            return Ok(Ran::Unavailable("the verifier gave no result".into()));
        };
        let weight = task.criteria.as_ref().map_or(1.0, |criteria| criteria.tests_weight);
        parts.push(Part { weight, score, complaint: None });
    }
    if let Some(trigger) = &task.trigger {
        let Some(trajectory) = work.and_then(Work::trajectory) else {
            return Ok(Ran::Unavailable(
                "the agent left no trajectory, which would show the skills that it loaded".into(),
            ));
        };
        parts.push(Part::new(1.0, trigger.loaded(&trajectory) == trigger.loads, || wrong_choice(trigger)));
    }
    if let Some((criteria, judge)) = task.criteria.as_ref().zip(judge) {
        let counted = criteria.list.iter().filter(|criterion| criteria.all || criterion.weight > 0.0);
        let evidence = Evidence::new(task, criteria, attempt);
        for verdict in try_join_all(counted.map(|criterion| evidence.judged(judge, criterion))).await? {
            match verdict {
                Ran::Done(part) => parts.push(part),
                Ran::Unavailable(why) => return Ok(Ran::Unavailable(why)),
            }
        }
    }
    let score = match task.criteria.as_ref().is_some_and(|criteria| criteria.all) {
        true => f64::from(parts.iter().all(|part| part.score == 1.0)),
        false => weighted_mean(parts.iter().map(|part| (part.score, part.weight))),
    };
    let complaints: Vec<String> = parts.into_iter().filter_map(|part| part.complaint).collect();
    Ok(Ran::Done((score, (!complaints.is_empty()).then(|| complaints.join("\n")))))
}

fn wrong_choice(Trigger { name, loads, .. }: &Trigger) -> String {
    let fault = if *loads { "should have loaded, and did not" } else { "loaded, and should not have" };
    format!("The skill `{name}` {fault}. The agent chooses a skill by the `description` in its SKILL.md.")
}

/// What a judge is shown of one attempt.
struct Evidence<'a> {
    work: Option<&'a Work>,
    /// For the criteria that name no files.
    files: Option<String>,
    values: Value,
}

impl<'a> Evidence<'a> {
    fn new(task: &Task, criteria: &Criteria, attempt: &'a Attempt) -> Self {
        let work = attempt.work.as_deref();
        let trajectory = work.filter(|_| criteria.trajectory).and_then(Work::trajectory);
        let values = json!({
            "task": text::fenced(&text::clip(&task.instruction, ANSWER_CHARS)),
            "steps": trajectory.map(|trajectory| text::fenced(&trajectory.render(TRAJECTORY_CHARS))),
            "answer": text::fenced(&text::clip(text::split_reasoning(&attempt.reply).1, ANSWER_CHARS)),
        });
        Self { work, files: work.map(|work| work.deliverable_text(DELIVERABLE_CHARS)), values }
    }

    /// One call for each criterion. It comes last in the question, so a provider can cache all before it.
    async fn judged(&self, judge: &Judge, criterion: &Criterion) -> Result<Ran<Part>> {
        let named = self.work.filter(|_| !criterion.files.is_empty()).map(|work| {
            let is_named = |path: &&String| {
                criterion.files.iter().any(|name| std::path::Path::new(path).ends_with(name))
            };
            let files = work.files.iter().filter(is_named).cloned().collect();
            Work { files, folder: work.folder.clone(), ..Work::default() }.deliverable_text(DELIVERABLE_CHARS)
        });
        let mut values = self.values.clone();
        values["files"] = json!(named.as_ref().or(self.files.as_ref()).map(|files| text::fenced(files)));
        values["criterion"] = json!(criterion.text);
        let read = |verdict: &Value| {
            let reason = text::line(verdict["reason"].as_str().unwrap_or_default(), 400);
            let complaint = || format!("Not met: {} {reason}", text::line(&criterion.text, 600));
            Some(Part::new(criterion.weight, verdict["holds"].as_bool()?, complaint))
        };
        judge.question(template::render("criterion.md", CRITERION, values)?, read).await
    }
}
