//! promptfoo's tests as rows and checks.

use std::path::Path;

use serde_json::{Map, Value, json};

use super::{
    Draft, FOLDER, Given, Import,
    assertions::{self, Assertion, Kind},
    document, is_code, listed,
};
use crate::{
    base::{Error, Result, text},
    cases::{attachment, field::as_text, table::Table},
    config::DataConfig,
};

const LABEL: &str = "__expected";
/// Lists of values multiply, and a slip can make them endless.
const MAX_ROWS: usize = 1_000_000;

struct Row {
    vars: Map<String, Value>,
    assertions: Vec<Assertion>,
}

impl Import {
    /// Writes the data file, and says in `given` how to read it. Only the prompt's `variables` become columns.
    pub fn tests(&mut self, draft: &mut Draft, given: &mut Given, variables: &[&str]) -> Result<()> {
        let (default, mut rows) = (self.loaded(&self.config["defaultTest"])?, Vec::new());
        for test in self.listed_tests(&self.config["tests"].clone(), 0)? {
            self.add_rows(&default, &test, &mut rows)?;
        }
        let is_label = |row: &Row| matches!(&row.assertions[..], [only] if only.kind.name == "equals");
        let has_labels = rows.iter().all(is_label);
        let mut labels: Vec<Value> = rows.iter().map(|row| row.assertions[0].value.clone()).collect();
        if !has_labels {
            labels = checks(draft, &rows)?;
        }
        let is_used = |name: &&&str| rows.iter().any(|row| row.vars.contains_key(**name));
        let columns: Vec<&str> = variables.iter().filter(is_used).copied().collect();
        if columns.is_empty() || (!has_labels && !draft.has("score", "checks")) {
            let left = self.left_behind().map(|left| format!("\n{left}")).unwrap_or_default();
            return Err(Error::input(format!(
                "no test of {} has both a variable of the prompt and an assertion that can be brought over{left}",
                self.path
            ))
            .hint("start from labelled rows with --prompt and --data, or score with [score] command"));
        }
        let line = |(row, label): (&Row, Value)| {
            let cells = columns.iter().map(|name| (*name, row.vars.get(*name).cloned().unwrap_or_default()));
            format!("{}\n", cells.chain([(LABEL, label)]).collect::<Value>())
        };
        draft
            .add_file(given.data.clone().unwrap_or_default(), rows.iter().zip(labels).map(line).collect())?;
        given.label = vec![LABEL.into()];
        if draft.has("score", "checks")
            && rows.iter().flat_map(|row| &row.assertions).any(|it| it.kind.test == "rubric")
        {
            self.judge(draft, &default["options"]["provider"]);
        }
        Ok(())
    }

    fn listed_tests(&mut self, written: &Value, depth: usize) -> Result<Vec<Value>> {
        let mut tests = Vec::new();
        for item in listed(written) {
            let Some(reference) = item.as_str().or(item["path"].as_str()) else {
                tests.push(item.clone());
                continue;
            };
            let is_remote = reference.contains("://") && !reference.starts_with("file://");
            if is_code(reference) || is_remote || reference.contains('#') || depth > 4 {
                self.leave(format!("the tests from {reference}"));
                continue;
            }
            for file in self.files(reference)? {
                let path = self.root.join(&file);
                let listed = match file.to_lowercase().rsplit('.').next() {
                    Some("csv" | "tsv" | "xlsx") => table_tests(&self.root, &file)?,
                    Some("jsonl") => {
                        let lines = serde_json::Deserializer::from_str(&text::read(&path)?)
                            .into_iter::<Value>()
                            .collect::<Result<Value, _>>();
                        lines.map_err(|error| {
                            Error::input(format!("{file}: {error}")).hint("correct that line")
                        })?
                    }
                    _ => document(&path)?,
                };
                tests.extend(self.listed_tests(&listed, depth + 1)?);
            }
        }
        Ok(tests)
    }

    /// One row for each combination of the values that the test lists.
    fn add_rows(&mut self, default: &Value, test: &Value, rows: &mut Vec<Row>) -> Result<()> {
        let option = |key: &str| {
            test["options"].get(key).or(default["options"].get(key)).filter(|value| **value != false)
        };
        for key in ["transform", "transformVars", "prefix", "suffix", "storeOutputAs"] {
            if option(key).is_some() {
                self.leave(format!("a test with the option {key}"));
                return Ok(());
            }
        }
        if test.get("threshold").or(default.get("threshold")).is_some() {
            self.leave("a test's threshold: its score is the weighted mean of its assertions");
        }
        let mut vars = Map::new();
        for source in [default, test] {
            vars.extend(self.loaded(&source["vars"])?.as_object().cloned().unwrap_or_default());
        }
        let mut combinations = vec![Map::new()];
        for (name, value) in vars {
            let expands = value[0].is_string() && option("disableVarExpansion").is_none();
            let mut values = Vec::new();
            for value in if expands { listed(&value) } else { std::slice::from_ref(&value) } {
                values.push(match value.as_str().filter(|text| text.starts_with("file://")) {
                    Some(reference) if is_code(reference) => {
                        self.leave(format!("a test whose variable {name} is made by a program"));
                        return Ok(());
                    }
                    Some(reference) if attachment::is_named(reference) => {
                        self.files(reference)?.remove(0).into()
                    }
                    _ => self.loaded(value)?,
                });
            }
            if rows.len() + combinations.len() * values.len() > MAX_ROWS {
                return Err(Error::input(format!("the tests of {} make over a million cases", self.path))
                    .hint("list fewer values for their variables"));
            }
            let with = |vars: &Map<String, Value>, value: &Value| {
                vars.clone().into_iter().chain([(name.clone(), value.clone())]).collect()
            };
            combinations =
                combinations.iter().flat_map(|vars| values.iter().map(|value| with(vars, value))).collect();
        }
        for vars in combinations {
            let shared =
                if option("disableDefaultAsserts").is_some() { &Value::Null } else { &default["assert"] };
            let assertions =
                [self.assertions(shared, &vars)?, self.assertions(&test["assert"], &vars)?].concat();
            match assertions.is_empty() {
                true => self.leave("a test with no assertion left"),
                false => rows.push(Row { vars, assertions }),
            }
        }
        Ok(())
    }
}

/// Sets one check for each kind of assertion, and returns the rows' labels: the values that differ between rows.
fn checks(draft: &mut Draft, rows: &[Row]) -> Result<Vec<Value>> {
    let mut slots: Vec<(&Kind, Vec<Option<&Value>>)> = Vec::new();
    for (at, row) in rows.iter().enumerate() {
        for Assertion { kind, value } in &row.assertions {
            let free = slots.iter().position(|(other, values)| *other == kind && values[at].is_none());
            let slot = free.unwrap_or_else(|| {
                slots.push((kind, vec![None; rows.len()]));
                slots.len() - 1
            });
            slots[slot].1[at] = Some(value);
        }
    }
    let mut labels: Vec<Value> = (1..=rows.len()).map(|number| json!({ "test": number })).collect();
    let mut checks = Vec::new();
    for (at, (kind, values)) in slots.iter().enumerate() {
        let number = 1 + slots[..at].iter().filter(|(other, _)| other.name == kind.name).count();
        let name = format!(
            "{}{}",
            kind.name.replace('-', "_"),
            if number > 1 { format!("_{number}") } else { String::new() }
        );
        let own = Value::from(format!("{{{{ label.{name} }}}}"));
        let shared = values[0].filter(|first| values.iter().all(|value| *value == Some(first)));
        for (label, value) in labels.iter_mut().zip(values).filter(|_| shared.is_none()) {
            value.iter().for_each(|&value| {
                label[&name] = if kind.schema.is_some() { true.into() } else { value.clone() }
            });
        }
        let when = (kind.schema.is_some() && shared.is_none()).then(|| ("when", own.clone()));
        let value = kind.schema.as_ref().or(shared).cloned().unwrap_or(own);
        let value = match kind.test {
            "schema" => draft.add_file(format!("{FOLDER}/{name}.json"), format!("{value:#}\n"))?.into(),
            "rubric" => {
                let rubric =
                    format!("Give 1 if the reply meets this, and 0 if it does not:\n\n{}\n", as_text(&value));
                draft.add_file(format!("{FOLDER}/{name}.md"), rubric)?.into()
            }
            _ => value,
        };
        let flags = [("match_case", kind.match_case), ("negate", kind.negate)]
            .into_iter()
            .filter(|(_, is_set)| *is_set);
        let keys = [("name", name.into()), (kind.test, value)]
            .into_iter()
            .chain(when)
            .chain(flags.map(|(key, _)| (key, true.into())));
        checks.extend(toml::Value::try_from(
            keys.chain(kind.weight.map(|weight| ("weight", weight.into()))).collect::<Value>(),
        ));
    }
    if !checks.is_empty() {
        draft.set("score", "weight", 0, "the label only holds each test's values for the checks");
        draft.set("score", "checks", checks, "");
    }
    Ok(labels)
}

/// The rows of a CSV file or a sheet. Columns are variables, but for those that start with `__`.
fn table_tests(root: &Path, path: &str) -> Result<Value> {
    let test = |(_, row): (usize, Value)| {
        let (mut test, mut asserts) = (json!({}), Vec::new());
        for (name, cell) in row.as_object().into_iter().flatten() {
            let cell = as_text(cell);
            match name.strip_prefix("__") {
                None => test["vars"][name] = cell.into(),
                Some(_) if cell.trim().is_empty() => {}
                Some(key) if key.starts_with("expected") => asserts.push(assertions::from_cell(cell.trim())),
                Some("threshold") => test["threshold"] = cell.into(),
                Some(key) => test["options"][key] = cell.into(),
            }
        }
        test["assert"] = asserts.into();
        test
    };
    Ok(Table::read(root, path, &DataConfig::default(), &[])?.rows.into_iter().map(test).collect())
}
