//! The stand-in as editor and selector for tasks. It knows one defect: CSV whose rows differ in their number of cells.

use serde_json::json;

use super::{
    agent::{BEFORE_FINISHING, CHECKED, separator},
    call, listed, results, role, say,
};
use crate::model::{Reply, Request};

const CHECK_PATH: &str = "scripts/check_csv.sh";
const CHECK: &str = r#"#!/bin/sh
# Fails if a row of the CSV file has another number of cells than its header.
awk '{ gsub(/"[^"]*"/, ""); cells = gsub(/,/, ",") + 1 }
    NR == 1 { wanted = cells }
    cells != wanted { print "row " NR " has " cells " cells, not " wanted; bad = 1 }
    END { exit bad }' "$1"
"#;
const SKILL_PATH: &str = "skills/write-csv/SKILL.md";
const SKILL: &str = r#"---
name: write-csv
description: Turn a table into CSV when cells may hold commas or quotes.
---

Put each cell that holds a comma or a quote in quotes, and double the quotes inside it:

`awk -F'SEPARATOR' -v OFS=, '{ $1 = $1; for (i = 1; i <= NF; i++) if ($i ~ /[",]/) { gsub(/"/, "\"\"", $i); $i = "\"" $i "\"" } print }' INPUT > OUTPUT`
"#;

/// The files that were read, by path.
struct Read<'a>(Vec<(&'a str, &'a str)>);

impl<'a> Read<'a> {
    fn ending(&self, end: &str) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.0.iter().copied().filter(move |(path, _)| path.ends_with(end))
    }

    /// A file that a library entry holds and that `fits`, with the entry's id.
    fn stored(&self, path: &str, fits: impl Fn(&str) -> bool) -> Option<(&'a str, &'a str)> {
        let (path, text) = self.ending(&format!("/harness/{path}.stored")).find(|(_, text)| fits(text))?;
        Some((path.split_once("/library/")?.1.split('/').next()?, text))
    }
}

pub fn reply(request: &Request) -> Reply {
    let (paths, results) = (listed(request), results(request));
    if results.is_empty() {
        return call(request, paths.iter().map(|path| ("read", json!({ "path": path }))));
    }
    let read = Read(paths.iter().copied().zip(results.iter().copied()).collect());
    let role = match role(request) {
        "select" => return say(select(&read)),
        "reflect" => return say(lesson(&read)),
        "compose" => return say("No change: the edits work together."),
        role => role,
    };
    let Some(defect) = read.ending("/deliverable.md").find_map(|(_, deliverable)| defect(deliverable)) else {
        return say("No change: I see nothing wrong with the deliverable.");
    };

    let (mut calls, mut reasons) = (Vec::new(), Vec::new());
    let mut create = |path: &str, own: &str, stored: Option<(&str, &str)>, summary: &str| {
        calls.push(("create", json!({ "path": path, "new": stored.map_or(own, |(_, text)| text) })));
        let credit = stored.map(|(id, _)| format!(" Copied from library entry {id}.")).unwrap_or_default();
        reasons.push(format!("{summary}\n\nIn the deliverable, {defect}.{credit}"));
    };
    if role != "inv" && !paths.contains(&SKILL_PATH) {
        let mark = read.ending("/input.md").next().map_or('|', |(_, input)| separator(input));
        let stored = read.stored(SKILL_PATH, |skill| skill.contains(&format!("-F'{mark}'")));
        create(
            SKILL_PATH,
            &SKILL.replace("SEPARATOR", &mark.to_string()),
            stored,
            "Teach how to quote cells",
        );
    }
    let prompt = read.0.iter().find(|(path, _)| *path == "prompt.md").map(|(_, text)| text.trim_end());
    if let Some(prompt) = prompt.filter(|_| role != "dom" && !paths.contains(&CHECK_PATH)) {
        create(CHECK_PATH, CHECK, read.stored(CHECK_PATH, |_| true), "Check the CSV before finishing");
        let new =
            format!("{prompt}\n{BEFORE_FINISHING}`sh {CHECK_PATH} OUTPUT` on any CSV file that you wrote.");
        calls.push(("replace", json!({ "path": "prompt.md", "old": prompt, "new": new })));
    }
    match (calls.is_empty(), results.len() == paths.len()) {
        (true, _) => say("No change: the harness holds all that I know."),
        (_, true) => call(request, calls),
        _ => say(reasons.join("\n\n")),
    }
}

/// What is wrong with the CSV file in a deliverable.
fn defect(deliverable: &str) -> Option<String> {
    let Some(table) = deliverable.split_once(".csv (").and_then(|(_, rest)| rest.split("```").nth(1)) else {
        return Some("there is no CSV file".into());
    };
    let cells =
        |row: &str| row.split('"').step_by(2).map(|bare| bare.matches(',').count()).sum::<usize>() + 1;
    let mut rows = table.trim().lines().map(cells).zip(1..);
    let (wanted, _) = rows.next()?;
    rows.find(|(cells, _)| *cells != wanted)
        .map(|(cells, row)| format!("row {row} has {cells} cells, not {wanted}"))
}

fn select(read: &Read) -> String {
    let lettered =
        read.0.iter().filter_map(|(path, text)| Some((path.rsplit('/').next()?.strip_suffix(".md")?, *text)));
    let deliverables = lettered.filter(|(letter, _)| letter.chars().all(|c| c.is_ascii_uppercase()));
    let Some((letter, text)) =
        deliverables.max_by_key(|(_, text)| (defect(text).is_none(), text.contains(CHECKED)))
    else {
        return String::new();
    };
    let verdict = defect(text)
        .map_or("Its rows match its header".into(), |defect| format!("None is whole; here {defect}"));
    format!(
        "{verdict}{}.\nCHOICE: {letter}",
        if text.contains(CHECKED) { ", and it was checked" } else { "" }
    )
}

fn lesson(read: &Read) -> String {
    let findings = [
        (
            SKILL_PATH,
            "Swapping the separator for commas splits any cell that holds a comma. A skill now quotes such cells.",
        ),
        (CHECK_PATH, "The agent never looked at what it wrote. A script now counts the cells of each row."),
    ];
    let found = findings.iter().filter(|(path, _)| read.ending(".diff").any(|(_, diff)| diff.contains(path)));
    let found: Vec<&str> = found.map(|(_, finding)| *finding).collect();
    if found.is_empty() {
        String::new()
    } else {
        format!("Quote and count CSV cells\n\n{}", found.join("\n"))
    }
}
