//! For each skill, whether it loaded when it should.

use std::collections::BTreeMap;

use super::Probe;
use crate::{cases::Cases, history::SkillFigures};

pub fn skill_figures(cases: &Cases, probe: &Probe) -> Vec<SkillFigures> {
    // For each task: whether the skill should load, and in what share of the trials it did.
    let mut by_skill = BTreeMap::<&str, Vec<(bool, f64)>>::new();
    for (&case, outcome) in &probe.outcomes {
        let Some((task, trigger)) =
            cases.all[case].task().and_then(|task| Some((task, task.trigger.as_ref()?)))
        else {
            continue;
        };
        // A run that failed scores 0 whatever it loaded, and so does one that missed another criterion.
        let loaded = match task.sole_trigger().filter(|_| outcome.attempt.failure.is_none()) {
            Some(_) if trigger.loads => outcome.score,
            Some(_) => 1.0 - outcome.score,
            None => {
                let trajectory = outcome.attempt.work.as_ref().and_then(|work| work.trajectory());
                f64::from(trajectory.is_some_and(|trajectory| trigger.loaded(&trajectory)))
            }
        };
        by_skill.entry(&trigger.name).or_default().push((trigger.loads, loaded));
    }
    let figures = |(skill, tasks): (&str, Vec<(bool, f64)>)| {
        let wanted = || tasks.iter().filter(|(should, _)| *should);
        let rightly = wanted().fold(0.0, |sum, (_, loaded)| sum + loaded);
        let share = |of: f64| (of > 0.0).then(|| rightly / of);
        let (precision, recall) =
            (share(tasks.iter().map(|(_, loaded)| loaded).sum()), share(wanted().count() as f64));
        SkillFigures { skill: skill.into(), tasks: tasks.len(), precision, recall }
    };
    by_skill.into_iter().map(figures).collect()
}
