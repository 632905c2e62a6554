//! Outcomes as traces, for analysis.

use super::{Bench, Probe};
use crate::{
    analyze::{Tag, Trace},
    base::Result,
    record::{Source, Step, Trajectory},
    score::Fault,
};

/// A reply without a trajectory is an exchange of two steps.
pub fn of<'a>(bench: &'a Bench, probe: &'a Probe) -> impl Iterator<Item = Result<Trace>> + 'a {
    probe.outcomes.iter().map(|(&case, outcome)| {
        let (case, attempt, grade) = (&bench.cases.all[case], &outcome.attempt, &outcome.grade);
        let work = attempt.work.as_ref();
        let mut trajectory = work.and_then(|work| work.trajectory()).unwrap_or_else(|| {
            let reply =
                Step { reasoning: attempt.reasoning.clone(), ..Step::new(Source::Agent, &attempt.reply) };
            Trajectory {
                steps: vec![Step::new(Source::User, case.shown()), reply],
                ..Trajectory::new(bench.executor.name())
            }
        });
        trajectory.failure = trajectory.failure.or(attempt.failure);
        let is_scored = !bench.scorer.is_preference();
        let fault =
            bench.scorer.fault(case, grade).filter(|_| case.task().is_none() && attempt.failure.is_none());
        let judged = match &case.expected[..] {
            [] => format!("scored {:.2} of 1", outcome.score),
            labels => format!("the label is {labels:?}"),
        };
        Ok(Trace {
            id: case.id.clone(),
            trajectory,
            failed: is_scored.then(|| !outcome.is_right()),
            outcome: is_scored.then(|| {
                grade.feedback.iter().fold(judged, |judged, feedback| format!("{judged}; {feedback}"))
            }),
            delivered: work.map(|work| !work.files.is_empty() || !attempt.reply.trim().is_empty()),
            fault: fault.map(|fault| match fault {
                Fault::Format => Tag::Unparsed,
                Fault::Miss => Tag::Miss,
                Fault::FalseAlarm => Tag::FalseAlarm,
                Fault::Wrong => Tag::WrongAnswer,
            }),
        })
    })
}
