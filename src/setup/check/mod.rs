//! All that can be known before a run is paid for, with the fix for each problem.

mod calls;
mod reach;

use std::rc::Rc;

use calls::could_start;
pub use calls::{Sample, Tried};
use serde::Serialize;

use crate::{
    agent,
    base::{Error, Kind, Result, text},
    cases::{Cases, Census, label},
    config::Config,
    editor::Editor,
    executor::Executor,
    harness::{Component, Harness},
    history::History,
    model::Account,
    probe::Bench,
    proof::{Partition, Power},
    record::{Files, Split},
    round::{Driver, Estimate, Options, estimate::estimate},
    score::{Metric, Scorer},
    services::Services,
    validate::{Author, Rule, Validator, Violation},
};

#[derive(Default, Serialize)]
pub struct Report {
    pub harness: Option<HarnessFacts>,
    pub data: Option<DataFacts>,
    pub score: Option<ScoreFacts>,
    pub power: Option<Power>,
    /// Of a plain run.
    pub estimate: Vec<Estimate>,
    pub executor: Option<String>,
    pub editor: Option<String>,
    pub sample: Option<Sample>,
    pub tried: Option<Tried>,
    /// For an agent: how each part of the harness came to its model.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub reach: Vec<agent::reach::Reach>,
    pub violations: Vec<Violation>,
    /// What would stop a run.
    pub problems: Vec<Problem>,
    pub warnings: Vec<Problem>,
    /// How the command should end.
    #[serde(skip)]
    pub failed: Option<Kind>,
}

#[derive(Serialize)]
pub struct Problem {
    pub problem: String,
    pub fix: Option<String>,
}

#[derive(Serialize)]
pub struct HarnessFacts {
    pub files: usize,
    pub chars: usize,
    pub max_chars: usize,
}

#[derive(Serialize)]
pub struct DataFacts {
    pub cases: usize,
    pub items: usize,
    pub train: usize,
    pub holdout: usize,
    pub classes: Vec<(String, usize)>,
    pub digest: String,
    #[serde(flatten)]
    pub census: Census,
    #[serde(skip)]
    pub class_summary: Option<String>,
}

#[derive(Serialize)]
pub struct ScoreFacts {
    pub metric: Metric,
    pub positive: Vec<String>,
    pub preference: bool,
}

/// "2 classes: routine (90), urgent (10)."
pub fn class_summary(cases: &Cases) -> Option<String> {
    let shown = |(class, count): &(&str, usize)| format!("{} ({count})", text::line(class, 40));
    let counts = cases.class_counts();
    let listed = match &counts[..] {
        [] => return None,
        [most, .., fewest] if counts.len() > 8 => format!("from {} down to {}", shown(most), shown(fewest)),
        all => all.iter().map(shown).collect::<Vec<_>>().join(", "),
    };
    Some(format!("{} {}: {listed}.", counts.len(), if counts.len() == 1 { "class" } else { "classes" }))
}

impl Report {
    /// With `call`, a few rows are really run.
    pub async fn new(services: &Rc<Services>, call: bool) -> Result<Self> {
        let (project, mut report) = (&services.project, Self::default());
        let harness = project.working_harness()?;
        let cases = report.note(Cases::load(project)).map(Rc::new);
        let rules = report.check_harness(services, &harness, cases.as_deref()).await;
        report.note(rules);
        let executor = report.note(Executor::new(services, &project.config.executor));
        report.executor = executor.as_ref().map(Executor::name);
        report.editor = report.note(Editor::new(services)).map(|editor| editor.name());
        if call {
            for (runner, account) in
                [(&project.config.executor, Account::Executor), (&project.config.editor, Account::Editor)]
            {
                report.note(could_start(services, runner, account).await);
            }
        }
        if let Some(cases) = cases {
            report.check_cases(services, cases, executor.is_some().then_some(&harness), call).await?;
        }
        if let Some(executor) = executor.filter(|_| call) {
            report.check_reach(&executor, &harness).await;
        }
        Ok(report)
    }

    /// Without a `harness`, there is no executor to try them on.
    async fn check_cases(
        &mut self,
        services: &Rc<Services>,
        cases: Rc<Cases>,
        harness: Option<&Harness>,
        call: bool,
    ) -> Result<()> {
        let config = &services.project.config;
        self.check_data(&cases, config);
        let Some(scorer) = self.note(Scorer::new(services, &cases)) else { return Ok(()) };
        self.score = Some(ScoreFacts {
            metric: scorer.objective(),
            positive: scorer.positive().into_iter().map(Into::into).collect(),
            preference: scorer.is_preference(),
        });
        if let Some(harness) = harness {
            let bench = Bench::with(services, cases, &config.executor)?;
            let tried = self.try_cases(&bench, harness, call).await;
            self.note(tried);
            let forecast = self.forecast(&bench, harness);
            self.note(forecast);
        }
        Ok(())
    }

    /// Keeps an error as a problem, so that the other checks still run.
    fn note<T>(&mut self, result: Result<T>) -> Option<T> {
        result.map_err(|error| self.fail(error)).ok()
    }

    fn fail(&mut self, error: Error) {
        self.failed = self.failed.filter(|kind| *kind == Kind::Input).or(Some(error.kind));
        if self.problems.iter().all(|known| known.problem != error.message) {
            self.problems.push(Problem { problem: error.message, fix: error.hint });
        }
    }

    fn warn(&mut self, problem: impl Into<String>, fix: impl Into<String>) {
        self.warnings.push(Problem { problem: problem.into(), fix: Some(fix.into()) });
    }

    async fn check_harness(
        &mut self,
        services: &Services,
        harness: &Harness,
        cases: Option<&Cases>,
    ) -> Result<()> {
        let project = &services.project;
        let (config, layout, files) = (&project.config, &project.layout, &harness.files);
        let validator = Validator::new(project, cases)?;
        let head = project.repo.resolve("HEAD").map(|head| project.harness_at(head)).transpose()?;
        let committed = head.map(|head| head.files).unwrap_or_default();
        let max_chars = validator.max_chars(if committed.is_empty() { files } else { &committed });
        self.harness = Some(HarnessFacts { files: files.len(), chars: layout.size(files), max_chars });
        if files.is_empty() && config.executor.agent.is_none() {
            self.fail(
                Error::input("no file matches the paths under [harness]")
                    .hint("correct them; files that git ignores do not count"),
            );
        }
        if let Err(error) = layout.require_text(files).and(layout.require_whole(files)) {
            self.fail(error);
        }
        if committed != *files {
            self.warn(
                "the harness has uncommitted changes, and a run starts from the last commit",
                "commit them",
            );
        }
        if !committed.is_empty() {
            self.violations = validator.check_all(Author::Person, &committed, files).await?.violations;
            self.failed = self.failed.or((!self.violations.is_empty()).then_some(Kind::Refused));
        }
        // What is committed breaks no rule by being there, but a held-out case in the prompt still inflates a figure.
        for found in validator.check(Author::Person, &Files::default(), files).violations {
            if found.rule != Rule::Size && !self.violations.contains(&found) {
                let line = found.line.map(|line| format!(":{line}")).unwrap_or_default();
                self.warn(format!("{}{line}: {}", found.path, found.problem), found.remedy);
            }
        }
        for entry in validator.idle_protections(files) {
            self.warn(
                format!("{entry:?} matches nothing, so it protects nothing"),
                "correct it under [harness]",
            );
        }
        for line in config.executor.agent.iter().flat_map(|&agent| agent::unexpressed(agent, layout, files)) {
            self.warn(line, "rewrite it in a form that this agent loads, or leave it out of [harness]");
        }
        if config.executor.is_plain_model() {
            let unused: std::collections::BTreeSet<_> = files
                .keys()
                .filter_map(|path| layout.component(path))
                .filter(|kind| !kind.suits_model())
                .collect();
            for kind in unused.into_iter().map(Component::name) {
                self.warn(
                    format!("a plain model cannot use {kind}"),
                    r#"set agent = "builtin" under [executor]"#,
                );
            }
        }
        Ok(())
    }

    fn check_data(&mut self, cases: &Cases, config: &Config) {
        let to_label = match config.harness.functions.is_empty() {
            true => "label them, or remove them",
            false => "label them, with `none` where no function should be called",
        };
        let census = &cases.census;
        for (places, what, fix) in [
            (&census.unlabelled, "left out for a missing label", to_label),
            (&census.without_input, "left out for an empty input", "fill them in, or remove them"),
            (
                &census.duplicates,
                "repeating an earlier one",
                "they count twice but stay on one side; remove them if that is not meant",
            ),
            (
                &census.conflicts,
                "with the input of an earlier one and another label",
                "no harness can get both right; settle the label",
            ),
            (
                &census.moved_to_holdout,
                "moved to the held-out side, where the same input is",
                "remove them from the training rows",
            ),
            (
                &census.system_messages,
                "with a system message, which the harness replaces",
                "move what matters of it into the prompt",
            ),
        ] {
            if places.count > 0 {
                let more = if places.count > places.first.len() { ", ..." } else { "" };
                self.warn(
                    format!(
                        "{} {what} ({}{more})",
                        text::count(places.count, "row"),
                        places.first.join(", ")
                    ),
                    fix,
                );
            }
        }
        self.check_labels(cases);
        let [train, holdout] = [Split::Train, Split::Holdout].map(|split| cases.side(split).len());
        if train == 0 {
            self.fail(
                Error::input("every case is held out, so the editors would have no evidence")
                    .hint("add cases, or lower [data] holdout"),
            );
        } else if holdout == 0 && config.data.holdout == 0.0 {
            self.warn(
                "no case is held out, so every figure is fitted to the cases that it is taken on",
                "set [data] holdout = 0.4",
            );
        }
        self.data = Some(DataFacts {
            cases: cases.all.len(),
            items: cases.all.iter().map(|case| case.expected.len()).sum(),
            train,
            holdout,
            classes: cases
                .class_counts()
                .into_iter()
                .map(|(class, count)| (class.to_owned(), count))
                .collect(),
            digest: cases.digest.to_string(),
            census: census.clone(),
            class_summary: class_summary(cases),
        });
    }

    /// A slip in one cell makes a class of its own, or turns numbers into text.
    fn check_labels(&mut self, cases: &Cases) {
        let counts = cases.class_counts();
        let typical = counts.get(counts.len().saturating_sub(1) / 2).map_or(0, |(_, count)| *count);
        let strays = counts.iter().filter(|(_, count)| *count <= 2 && count * 10 <= typical);
        let strays: Vec<_> = strays.map(|(class, _)| format!("{class:?}")).collect();
        if !strays.is_empty() {
            let strays = text::line(&strays.join(", "), 200);
            self.warn(
                format!("these labels occur only once or twice: {strays}"),
                "correct those that are slips",
            );
        }
        let labels = || cases.all.iter().flat_map(|case| &case.expected);
        let words: Vec<_> = labels().filter(|label| label::number(label).is_none()).collect();
        if counts.is_empty() && !words.is_empty() && words.len() * 10 <= labels().count() {
            let problem =
                format!("{:?} is no number, so all labels are compared as text", text::line(words[0], 40));
            self.warn(problem, "correct it, if the answers are quantities");
        }
    }

    /// Which gain the data can find, and what a run will cost.
    fn forecast(&mut self, bench: &Bench, harness: &Harness) -> Result<()> {
        let project = bench.project();
        let partition = Partition::held_out(bench, &*History::new(project).notes()?);
        let power = Power::of(bench, &partition);
        if power.units < power.fewest_changes && project.config.data.holdout > 0.0 {
            self.warn(
                format!(
                    "with {} to judge on, no gain can be proven: that takes {}",
                    text::count(power.units, "case"),
                    power.fewest_changes
                ),
                "add cases; until then `git harness adopt VERSION` takes a winner as unproven",
            );
        }
        if let Some(remark) = partition.remark().filter(|_| power.folds.is_none()) {
            self.warn(remark.trim_end_matches('.'), "add new cases, or cross-validate with [data] folds = 5");
        }
        let options = Options { driver: Driver::Run, ..Options::default() };
        (self.estimate, self.power) = (estimate(bench, harness, &partition, &options), Some(power));
        Ok(())
    }
}
