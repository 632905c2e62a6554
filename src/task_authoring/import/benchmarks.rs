//! The task folders of JobBench and LAB. Their judges read the deliverables, and not the trajectory.

use std::{collections::BTreeMap, path::Path};

use serde::Deserialize;
use serde_json::Value;

use super::{input, name_of, read_json};
use crate::{
    base::{Result, text},
    cases::tasks::{Criteria, Criterion, Placed},
    config::List,
    task_authoring::{Metadata, NewTask},
};

const RUBRICS: &str = "RUBRICS.json";
const LAB_TASK: &str = "task.json";

pub fn read(folder: &Path) -> Result<Option<NewTask>> {
    if folder.join(RUBRICS).is_file() {
        job_bench(folder).map(Some)
    } else if text::read(&folder.join(LAB_TASK)).is_ok_and(|json| json.contains("\"match_criteria\"")) {
        lab(folder).map(Some)
    } else {
        Ok(None)
    }
}

#[derive(Deserialize)]
struct Rubrics {
    #[serde(alias = "evaluation_rubrics")]
    rubrics: Vec<Rubric>,
}

#[derive(Deserialize)]
struct Rubric {
    rubric: String,
    #[serde(default)]
    weight: f64,
    #[serde(default)]
    criterion: List<String>,
}

/// A rubric earns its weight if all its criteria hold.
fn job_bench(folder: &Path) -> Result<NewTask> {
    let file = folder.join(RUBRICS);
    let Rubrics { rubrics } = read_json(&file, "JobBench's rubrics")?;
    let criterion = |Rubric { rubric, weight, criterion }| {
        let parts: String = criterion.iter().map(|part| format!("\n- {part}")).collect();
        let text =
            if parts.is_empty() { rubric } else { format!("{rubric}\nAll of these must hold:{parts}") };
        Criterion { weight, ..Criterion::new(text) }
    };
    let list = rubrics.into_iter().map(criterion).collect();
    let instruction = input(&file, folder, "task_folder/TASK_INSTRUCTIONS.txt", folder)?;
    // Both sets have the same professions and task numbers.
    let is_easy =
        folder.ancestors().nth(2).is_some_and(|set| set.ends_with("easy") || set.ends_with("dataset_easy"));
    Ok(NewTask {
        name: name_of(folder, 2) + if is_easy { "-easy" } else { "" },
        instruction: text::read(&instruction)?,
        metadata: judged_by(Criteria { list, ..Criteria::default() }),
        inputs: vec![Placed { from: input(&file, folder, "task_folder", folder)?, to: "".into() }],
    })
}

#[derive(Deserialize)]
struct LabTask {
    instructions: Option<String>,
    criteria: Vec<LabCriterion>,
    #[serde(default)]
    deliverables: BTreeMap<String, Value>,
    docs_dir: Option<String>,
}

#[derive(Deserialize)]
struct LabCriterion {
    title: String,
    match_criteria: String,
    #[serde(default)]
    deliverables: Vec<String>,
}

/// The score is 1 if every criterion holds, and else 0.
fn lab(folder: &Path) -> Result<NewTask> {
    let file = folder.join(LAB_TASK);
    let task: LabTask = read_json(&file, "a task of LAB")?;
    let instructions = match task.instructions.filter(|instructions| !instructions.trim().is_empty()) {
        Some(instructions) => instructions,
        None => text::read(&input(&file, folder, "instructions.md", folder)?)?,
    };
    // Tasks lie two to four folders below `tasks/`, and may share documents there.
    let depth = folder.ancestors().take(5).position(|above| above.ends_with("tasks")).unwrap_or(2).max(1);
    let set = folder.ancestors().nth(depth).unwrap_or(folder);
    let documents = task.docs_dir.or_else(|| folder.join("documents").exists().then(|| "documents".into()));
    let documents = documents.map(|named| input(&file, folder, &named, set)).transpose()?;
    let names = Vec::from_iter(task.deliverables.into_keys()).join(", ");
    let places = [
        if documents.is_some() { "The documents are in documents/. " } else { "" },
        "Write the deliverables to output/",
        &if names.is_empty() { ".".into() } else { format!(": {names}.") },
    ];
    let criterion = |LabCriterion { title, match_criteria, deliverables }| Criterion {
        files: deliverables,
        ..Criterion::new(format!("{title}\n{match_criteria}"))
    };
    let list = task.criteria.into_iter().map(criterion).collect();
    Ok(NewTask {
        name: name_of(folder, depth),
        instruction: format!("{}\n\n{}", instructions.trim(), places.concat()),
        metadata: judged_by(Criteria { list, all: true, ..Criteria::default() }),
        inputs: Vec::from_iter(documents.map(|from| Placed { from, to: "documents".into() })),
    })
}

fn judged_by(criteria: Criteria) -> Metadata {
    Metadata { judge: Some(Criteria { trajectory: false, ..criteria }), ..Metadata::default() }
}
