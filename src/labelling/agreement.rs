//! How well the judge agrees with the grades that a person gave some replies.

use std::rc::Rc;

use futures_util::{StreamExt, TryStreamExt, stream};
use serde::Serialize;

use super::{GRADE, REPLY};
use crate::{
    base::{Error, Result},
    cases::{
        Cases,
        columns::Columns,
        field::{as_text, find_name},
        label,
        table::Table,
    },
    probe::editor_as_judge,
    record::{Attempt, Ran},
    score::Scorer,
    services::Services,
};

const JUDGED_AT_ONCE: usize = 64;

#[derive(Serialize)]
pub struct Agreement {
    pub graded: usize,
    pub agreed: usize,
    /// The judge passed what the person failed.
    pub too_lenient: usize,
    /// Cohen's: 0 is chance, and 1 is full agreement. None where both always said the same one thing.
    pub kappa: Option<f64>,
}

/// `None` where no reply has a grade.
pub async fn measure(services: &Rc<Services>) -> Result<Option<Agreement>> {
    let (config, cases) = (&services.project.config, Cases::load(&services.project)?);
    let read = |source: &crate::cases::table::Source| {
        Table::read(&config.root, &source.path, &config.data, &Columns::wanted(config)?)
    };
    let tables = cases.census.sources.iter().map(read).collect::<Result<Vec<_>>>()?;
    let mut graded = Vec::new();
    for (case, origin) in cases.all.iter().zip(&cases.census.origins) {
        let (table, (line, row)) = (&tables[origin.file], &tables[origin.file].rows[origin.row]);
        let cell = |names: &[&str]| {
            let column = names.iter().find_map(|name| find_name(table.columns.iter(), name))?;
            Some(as_text(&row[column]).into_owned()).filter(|cell| !label::is_missing(cell.trim()))
        };
        let Some((reply, grade)) =
            cell(&[REPLY, "reply", "response", "output"]).zip(cell(&[GRADE, "human grade", "human score"]))
        else {
            continue;
        };
        let mark = match label::key(&grade).as_str() {
            "good" | "pass" => Some(1.0),
            "bad" | "fail" => Some(0.0),
            other => label::number(other).or(label::truth(other).map(f64::from)),
        };
        let mark = mark.ok_or_else(|| {
            Error::input(format!("{}:{line}: {grade:?} is no grade", table.source.path))
                .hint("write good, bad or a number")
        })?;
        graded.push((case, Attempt { reply, ..Attempt::default() }, mark));
    }
    if graded.is_empty() {
        return Ok(None);
    }
    // On a scale such as 1 to 5, the upper half is good.
    let top = graded.iter().map(|(.., mark)| *mark).fold(1.0, f64::max);
    let is_good = |mark: f64| if top > 1.0 { mark > (top + 1.0) / 2.0 } else { mark >= 0.5 };
    let scorer = Scorer::new(services, &cases)?.or_judged_by(editor_as_judge(services));
    let judge =
        async |(case, attempt, mark): (_, Attempt, f64)| match scorer.grade(case, &attempt, None).await? {
            Ran::Done(grade) => Ok((is_good(mark), grade.score >= 0.5)),
            Ran::Unavailable(why) => Err(Error::stopped(why).hint("run the same command again")),
        };
    let pairs: Vec<(bool, bool)> =
        stream::iter(graded).map(judge).buffer_unordered(JUDGED_AT_ONCE).try_collect().await?;
    let count = |test: fn(&&(bool, bool)) -> bool| pairs.iter().filter(test).count();
    let [agreed, person, judge] = [count(|(a, b)| a == b), count(|(a, _)| *a), count(|(_, b)| *b)];
    let [observed, person, judge] = [agreed, person, judge].map(|number| number as f64 / pairs.len() as f64);
    let chance = person * judge + (1.0 - person) * (1.0 - judge);
    let kappa = (chance < 1.0).then(|| (observed - chance) / (1.0 - chance));
    Ok(Some(Agreement { graded: pairs.len(), agreed, too_lenient: count(|(a, b)| !a && *b), kappa }))
}
