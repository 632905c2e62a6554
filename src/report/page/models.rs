//! Executors side by side: the quality, cost and latency of the base and the subject on each.

use serde::Serialize;

use super::{Block, Source};
use crate::{
    base::Result,
    executor::Executor,
    history::{Conditions, Measurement, Part},
    probe::Bench,
    report::figures,
};

#[derive(Serialize)]
pub struct OnModel {
    version: String,
    executor: String,
    probe: Measurement,
}

impl Source<'_> {
    /// Without `names`, for every executor of a config that has several.
    pub(super) fn models(&self, names: &[String]) -> Result<(Vec<OnModel>, Vec<Block>)> {
        let config = &self.history.project.config;
        let mut names = names.to_vec();
        if names.is_empty() && !config.executors.is_empty() {
            names.extend((!config.executors.contains_key("default")).then(|| "default".into()));
            names.extend(config.executors.keys().cloned());
        }
        let alike = names.iter().map(|name| self.conditions_on(name)).collect::<Result<Vec<_>>>()?;
        let Some(conditions) = self.conditions.as_ref().filter(|_| !names.is_empty()) else {
            return Ok(Default::default());
        };
        let (notes, mut all, mut blocks) = (self.history.notes()?, Vec::new(), Vec::new());
        let mut has_gap = false;
        for part in [Part::Holdout, Part::Train, Part::All] {
            let mut rows = Vec::new();
            for (executor, like) in names.iter().zip(&alike) {
                for place in self.compared() {
                    let digest = self.harnesses[place].digest;
                    let probe = like.as_ref().and_then(|like| notes.measurement(digest, part, Some(like)));
                    has_gap |= probe.is_none() && part == self.training;
                    rows.extend(probe.map(|probe| {
                        let version = self.name(place, &probe);
                        OnModel { version, executor: executor.clone(), probe }
                    }));
                }
            }
            if let Some(first) = rows.first() {
                let named = rows.iter().map(|it| (it.executor.as_str(), (it.version.clone(), &it.probe)));
                blocks.push(Block::Heading(self.heading(&first.probe).into()));
                blocks.push(Block::cards(figures::models(conditions.metric, named)));
            }
            all.extend(rows);
        }
        let gap = has_gap.then(|| {
            let base = self.summary.versions[0].commit.short();
            let subject =
                (self.subject > 0).then(|| format!(" {}", self.summary.versions[self.subject].label));
            let split = if self.training == Part::All { " --split all" } else { "" };
            let (subject, names) = (subject.unwrap_or_default(), names.join(","));
            format!("`git harness probe {base}{subject} --executor {names}{split}` measures what is missing.")
        });
        blocks.extend(
            figures::caveats(all.iter().map(|it| &it.probe)).into_iter().chain(gap).map(Block::Aside),
        );
        Ok((all, blocks))
    }

    /// The conditions under which an executor was probed on this run's data.
    fn conditions_on(&self, name: &str) -> Result<Option<Conditions>> {
        let runner = self.history.project.config.executor_named(name)?;
        let run = self.conditions.as_ref();
        if let Some(replies) =
            self.replies.as_ref().filter(|replies| Some(&replies.bench.conditions()) == run)
        {
            return Ok(Some(Bench::with(self.services, replies.bench.cases.clone(), runner)?.conditions()));
        }
        // Without the data and settings of that time, only the model's name ties a note to an executor.
        let model = Executor::new(self.services, runner)?.name();
        let fits = |noted: &Conditions| {
            noted.model == model
                && run.is_some_and(|run| (run.data, run.metric) == (noted.data, noted.metric))
        };
        let noted =
            self.history.notes()?.all::<Measurement>().map(|noted| noted.record.conditions).rfind(fits);
        Ok(run.filter(|run| fits(run)).cloned().or(noted))
    }
}
