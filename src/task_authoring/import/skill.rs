//! A skill's own tests: `evals/evals.json`, and trigger sets.

use std::{collections::BTreeMap, path::Path};

use serde::Deserialize;
use serde_json::Value;

use super::{input, name_of, read_json};
use crate::{
    base::{Error, Result, text},
    cases::{
        field::as_text,
        tasks::{self, Criteria, Criterion, Placed, Trigger},
    },
    record::Digest,
    task_authoring::{Metadata, NewTask},
};

#[derive(Deserialize)]
struct Evals {
    skill_name: Option<String>,
    evals: Vec<Eval>,
}

#[derive(Deserialize)]
struct Eval {
    id: Option<Value>,
    prompt: String,
    expected_output: Option<String>,
    files: Option<Vec<String>>,
    expectations: Option<Vec<Expectation>>,
    assertions: Option<Vec<Expectation>>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a statement, or an object with its `text` or `description`")]
enum Expectation {
    Statement(String),
    Text { text: String },
    Described { description: String },
}

#[derive(Deserialize)]
struct Query {
    query: String,
    should_trigger: bool,
}

/// The score is the share of an eval's expectations that hold.
pub fn evals(file: &Path) -> Result<Vec<NewTask>> {
    let Evals { skill_name, evals } = read_json(file, "a skill's evals")?;
    let skill = skill_folder(file).or(file.ancestors().nth(2)).unwrap_or(file);
    let group = tasks::name_from(&skill_name.unwrap_or_else(|| name_of(skill, 1)));
    let task = |(eval, number): (Eval, usize)| {
        let stated = eval.expectations.into_iter().chain(eval.assertions).flatten().map(|it| match it {
            Expectation::Statement(text) | Expectation::Text { text } => text,
            Expectation::Described { description } => description,
        });
        let mut list: Vec<_> = stated.map(Criterion::new).collect();
        if list.is_empty() {
            let expected = eval.expected_output.filter(|expected| !expected.trim().is_empty());
            list.extend(expected.map(|expected| Criterion::new(format!("The result is this: {expected}"))));
        }
        let place = |named: &String| {
            let from = input(file, skill, named, skill)?;
            Ok(Placed { to: from.strip_prefix(skill).unwrap_or(&from).to_owned(), from })
        };
        let id = eval.id.map_or(number.to_string(), |id| tasks::name_from(&as_text(&id)));
        Ok(NewTask {
            name: format!("{group}/eval-{id}"),
            instruction: eval.prompt,
            metadata: Metadata {
                judge: Some(Criteria { list, ..Criteria::default() }),
                ..Metadata::default()
            },
            inputs: eval.files.iter().flatten().map(place).collect::<Result<_>>()?,
        })
    };
    evals.into_iter().zip(1..).map(task).collect()
}

/// A damaged one too, so that it is named and not passed over. An object with that key holds a run's results.
pub fn is_trigger_set(file: &Path) -> bool {
    text::read(file)
        .is_ok_and(|json| !json.trim_start().starts_with('{') && json.contains("\"should_trigger\""))
}

/// A skill has triggered if the first tool call loads it.
pub fn triggers(file: &Path, skill: Option<&str>) -> Result<Vec<NewTask>> {
    let queries: Vec<Query> = read_json(file, "a trigger set")?;
    let skill =
        skill.map(String::from).or_else(|| Some(name_of(skill_folder(file)?, 1))).ok_or_else(|| {
            Error::input(format!("{} is in no skill's folder", file.display()))
                .hint("say whose trigger set it is with --skill NAME")
        })?;
    let mut distinct = BTreeMap::new();
    for Query { query, should_trigger } in queries {
        if distinct.insert(query.trim().to_owned(), should_trigger) == Some(!should_trigger) {
            return Err(Error::input(format!(
                "{}: {:?} both should and should not trigger",
                file.display(),
                text::line(&query, 80)
            ))
            .hint("delete one of the two"));
        }
    }
    let task = |(query, loads): (String, bool)| {
        let [group, words] = [&skill, &query].map(|text| tasks::name_from(text));
        let trigger = Trigger { name: skill.clone(), loads, within: Some(1) };
        NewTask {
            name: format!("{group}/{words}-{}", &Digest::of([&query]).to_string()[..6]),
            instruction: query,
            metadata: Metadata { skill: Some(trigger), ..Metadata::default() },
            inputs: Vec::new(),
        }
    };
    Ok(distinct.into_iter().map(task).collect())
}

fn skill_folder(file: &Path) -> Option<&Path> {
    file.ancestors().find(|folder| folder.join("SKILL.md").is_file())
}
