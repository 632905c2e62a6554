//! `blame --case`: the version at which a case began to fail.

use serde::Serialize;

use super::blame::{Origin, Origins};
use crate::{
    base::{Error, Result},
    git::Oid,
    harness::diff,
    history::History,
    probe::Bench,
    record::Split,
};

#[derive(Debug, Serialize)]
pub struct Bisected {
    pub case: String,
    pub split: Split,
    /// Whether HEAD's harness fails it.
    pub fails: bool,
    /// The versions in this branch's history, and those of them that the case was run on.
    pub versions: usize,
    pub tried: usize,
    /// None if no version tried does better than HEAD's.
    pub last_good: Option<Oid>,
    pub first_bad: Option<Origin>,
    /// From the one to the other.
    pub diff: Option<String>,
}

pub async fn bisect(bench: &Bench, id: &str) -> Result<Bisected> {
    let project = bench.project();
    let place = bench.cases.all.iter().position(|case| case.id == id).ok_or_else(|| {
        Error::input(format!("no case has the id {id}"))
            .hint("`git harness report --html` shows each case's id; [data] id names a column of your own")
    })?;
    if bench.scorer.is_preference() {
        return Err(Error::input("these tasks have no verifiers, so none is known to fail")
            .hint("give the task a tests/test.sh"));
    }
    let history = History::new(project);
    let origins = Origins::new(&history)?;
    let commits: Vec<Oid> = origins.log.iter().map(|version| version.commit).collect();
    if commits.is_empty() {
        return Err(
            Error::input("HEAD has none of the files under [harness]").hint("commit the harness first")
        );
    }
    let mut tried = 0;
    let mut score = async |age: usize| -> Result<f64> {
        tried += 1;
        let probe =
            bench.probe(&commits[age].short(), &project.harness_at(commits[age])?, &[place], None).await?;
        Ok(probe.outcomes[&place].score)
    };
    let now = score(0).await?;
    // Back in growing strides, since a case may also have failed long ago and been fixed; then by halves.
    let (mut bad, mut good) = (0, None);
    loop {
        let age = good.map_or((bad * 2 + 1).min(commits.len() - 1), |good: usize| good.midpoint(bad));
        if now >= 1.0 || age == bad {
            break;
        }
        match score(age).await? > now {
            true => good = Some(age),
            false => bad = age,
        }
    }
    let last_good = good.map(|age| commits[age]);
    let changes = |good| {
        Ok::<_, Error>(diff::unified(
            &project.harness_at(good)?.files,
            &project.harness_at(commits[bad])?.files,
        ))
    };
    Ok(Bisected {
        case: id.into(),
        split: bench.cases.all[place].split,
        fails: now < 1.0,
        versions: commits.len(),
        tried,
        first_bad: last_good.map(|_| origins.of(commits[bad]).map(|(origin, _)| origin)).transpose()?,
        diff: last_good.map(changes).transpose()?,
        last_good,
    })
}
