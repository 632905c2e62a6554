//! Scoring: answers from replies, figures from answers, and whether a gain is more than noise.

mod checks;
mod command;
mod fields;
mod figures;
mod grade;
mod guards;
mod judge;
mod outside;
mod paired;
mod prose;
mod reply;
mod rules;
mod scheme;
mod tally;
mod task;
#[cfg(test)]
mod tests;
mod wording;

use std::{ops::Deref, rc::Rc};

pub use figures::{ClassFigures, Confusion, Figures, gain};
pub use grade::{Fault, Grade};
pub use judge::Ask;
pub use paired::{Comparison, Pair, totals};

pub use reply::{Reader, json_in};
pub use scheme::Scheme;
pub use tally::Tally;

use self::{
    checks::Checks,
    command::Command,
    judge::Judge,
    reply::{Found, Unparsed},
};
pub use crate::config::Metric;
use crate::{
    base::{Result, text},
    cases::{Case, Cases, tasks::Task},
    record::{Attempt, Digest, Ran},
    services::Services,
};

/// A scheme, with whoever it asks for grades.
pub struct Scorer {
    scheme: Scheme,
    grader: Grader,
    checks: Checks,
    services: Rc<Services>,
}

enum Grader {
    Labels,
    /// The checks alone give the score.
    Checks,
    /// Each task has a score of its own. There is a judge if one has criteria.
    Tasks(Option<Judge>),
    Command(Command),
    Rubric(Judge),
    /// For the tasks that have no score of their own.
    Preference(Judge),
}

impl Deref for Scorer {
    type Target = Scheme;

    fn deref(&self) -> &Scheme {
        &self.scheme
    }
}

impl Scorer {
    pub fn new(services: &Rc<Services>, cases: &Cases) -> Result<Self> {
        let config = &services.project.config;
        let tasks = || cases.all.iter().filter_map(Case::task);
        let is_unlabelled = cases.all.iter().all(|case| case.expected.is_empty());
        let grader = match &config.score.command {
            _ if checks::own_weight(&config.score) == 0.0 => Grader::Checks,
            Some(argv) => Grader::Command(Command::new(&services.project, argv)?),
            None if tasks().any(|task| !task.is_scored()) => Grader::Preference(Judge::new(services)?),
            None if tasks().next().is_some() => Grader::Tasks(
                tasks().any(|task| task.criteria.is_some()).then(|| Judge::new(services)).transpose()?,
            ),
            None if config.score.rubric.is_some() => Grader::Rubric(Judge::new(services)?),
            None if is_unlabelled && !config.score.checks.is_empty() => Grader::Checks,
            None => Grader::Labels,
        };
        let checks = Checks::new(services, cases)?;
        Ok(Self { scheme: Scheme::new(config, cases)?, grader, checks, services: services.clone() })
    }

    /// Who judges when the config gives the judge no model.
    pub fn or_judged_by(mut self, ask: Ask) -> Self {
        if let Grader::Rubric(judge) | Grader::Preference(judge) | Grader::Tasks(Some(judge)) =
            &mut self.grader
        {
            judge.ask = Some(ask.clone());
        }
        if let Some(judge) = &mut self.checks.judge {
            judge.ask = Some(ask);
        }
        self
    }

    /// Whether a score is a judge's preference over a reference, and not correctness.
    pub fn is_preference(&self) -> bool {
        matches!(self.grader, Grader::Preference(_))
    }

    /// Covers all that can change a figure, given the cases and the replies.
    pub fn identity(&self) -> Digest {
        let grader = match &self.grader {
            Grader::Labels | Grader::Checks | Grader::Tasks(None) => Digest::default(),
            Grader::Tasks(Some(judge)) => judge.identity.with(task::CRITERION),
            Grader::Command(command) => command.identity,
            Grader::Rubric(judge) | Grader::Preference(judge) => judge.identity,
        };
        let config = &self.config;
        let map: Vec<_> = config.map.iter().map(|(word, label)| (word, label.to_string())).collect();
        let mut classes: Vec<_> = self.classes.iter().map(|class| text::fold(class)).collect();
        classes.sort();
        let positive: Vec<_> = self.positive().into_iter().map(text::fold).collect();
        let reading =
            (&config.answer, &config.pattern, config.strict, config.tolerance, self.reader.schema_text());
        let parts = (config.lists, &config.fields, config.weight, self.checks.identity);
        Digest::of_json(&(grader, reading, parts, map, classes, positive, config.repeats.unwrap_or(1)))
    }

    /// The rules in words, one to a line, for the editors.
    pub fn rules(&self) -> String {
        let mut rules = match &self.grader {
            Grader::Labels => self.reading_rules(),
            Grader::Checks => Vec::new(),
            Grader::Tasks(_) => vec![
                "Each task is scored by hidden tests, by a judge's criteria, or by whether the right skill loaded. An \
                 unmet criterion and a wrong choice of skill are in the feedback."
                    .into(),
            ],
            Grader::Command(_) => vec!["The team's own program reads each reply and scores it. Its feedback is in the evidence.".into()],
            Grader::Rubric(_) => vec!["A judge grades each reply by a rubric. Its feedback is in the evidence.".into()],
            Grader::Preference(_) => vec![
                "Where a task has no verifier, a blind judge compares its deliverable with the base's: a win scores 1, \
                 a tie 0.5 and a loss 0. That is a judge's preference, not correctness."
                    .into(),
            ],
        };
        rules.extend(self.checks.rules());
        rules.extend(self.metric_rules());
        rules.iter().map(|rule| format!("- {rule}\n")).collect()
    }

    /// `reference` is the base's attempt, which a preference is measured against.
    pub async fn grade(
        &self,
        case: &Case,
        attempt: &Attempt,
        reference: Option<&Attempt>,
    ) -> Result<Ran<Grade>> {
        match self.grade_alone(case, attempt, reference).await? {
            Ran::Done(grade) if !self.config.checks.is_empty() => self.checked(case, attempt, grade).await,
            other => Ok(other),
        }
    }

    /// Without the checks.
    async fn grade_alone(
        &self,
        case: &Case,
        attempt: &Attempt,
        reference: Option<&Attempt>,
    ) -> Result<Ran<Grade>> {
        let reply = text::split_reasoning(&attempt.reply).1;
        let found = match (&self.grader, attempt.failure) {
            (Grader::Labels, _) => return Ok(Ran::Done(self.compare_with_labels(case, attempt))),
            (_, Some(failure)) => Err(Unparsed(failure, attempt.detail.clone())),
            _ if case.task().is_some() => Ok(Found::default()),
            _ => self.reader.form(reply).map(|(found, _)| found).and_then(|found| self.strictly(found)),
        };
        let found = match found {
            Ok(found) => found,
            Err(unparsed) => return Ok(Ran::Done(self.unparsed(case, attempt, unparsed))),
        };
        let scored = |(score, feedback)| Grade { feedback, ..self.scored(attempt, score, false) };
        let by_task = async |judge| match case.task() {
            Some(task) => Ok(task::grade(task, attempt, judge).await?.map(scored)),
            None => unreachable!("the cases are all rows or all tasks"),
        };
        let opinion = match &self.grader {
            Grader::Labels => unreachable!("labels are compared above"),
            Grader::Tasks(judge) => return by_task(judge.as_ref()).await,
            Grader::Preference(judge) if case.task().is_some_and(Task::is_scored) => {
                return by_task(Some(judge)).await;
            }
            Grader::Command(command) => command.ask(&self.services, case, attempt, reply).await?,
            Grader::Checks => {
                return Ok(Ran::Done(Grade {
                    reason: found.reason,
                    ..self.scored(attempt, 1.0, found.repaired)
                }));
            }
            Grader::Rubric(judge) => {
                let classes = self.needs_labels().then_some(&self.classes[..]);
                judge.grade(judge.rubric.as_deref().unwrap_or_default(), classes, case, reply).await?
            }
            Grader::Preference(judge) => {
                return Ok(match reference {
                    None => Ran::Done(scored((0.5, None))),
                    Some(reference) if reference.failure.is_some() => Ran::Done(scored((1.0, None))),
                    Some(reference) => judge.prefer(case, attempt, reference).await?.map(scored),
                });
            }
        };
        Ok(match opinion {
            Ran::Done(opinion) => Ran::Done(self.by_opinion(case, attempt, found, opinion)?),
            Ran::Unavailable(why) => Ran::Unavailable(why),
        })
    }
}

/// Of scores and their weights. Where nothing counts, nothing is wrong.
fn weighted_mean(scores: impl Iterator<Item = (f64, f64)>) -> f64 {
    let (sum, total) =
        scores.fold((0.0, 0.0), |(sum, total), (score, weight)| (sum + score * weight, total + weight));
    if total > 0.0 { sum / total } else { 1.0 }
}
