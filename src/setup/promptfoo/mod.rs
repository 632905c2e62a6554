//! `init --from promptfooconfig.yaml`. The prompt stays where it is; the tests become a data file and checks.

mod assertions;
mod provider;
mod suite;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use serde_json::Value;

use super::{Draft, Given};
use crate::{
    base::{Error, Result, text},
    harness::{embedded::MESSAGES, prompt::is_chat_file},
};

/// Where the converted tests go.
const FOLDER: &str = ".harness/promptfoo";
/// References that lead on more often than this go in a circle.
const MAX_REFERENCES: usize = 1_000_000;

pub struct Import {
    root: PathBuf,
    /// From `root`.
    path: String,
    config: Value,
    /// What was not brought over, and how often.
    left: BTreeMap<String, usize>,
}

impl Import {
    pub fn read(draft: &Draft, path: &str) -> Result<Self> {
        let path = draft.relative(path);
        let mut config = document(&draft.root.join(&path))?;
        if config.get("prompts").is_none() {
            return Err(
                Error::input(format!("{path} names no prompts")).hint("give --from a promptfooconfig.yaml")
            );
        }
        follow_references(&config.clone(), &mut config, &mut 0, 0)?;
        Ok(Self { root: draft.root.clone(), path, config, left: BTreeMap::new() })
    }

    /// Adds what the config says of the prompt and the model, where the user said nothing.
    pub fn complete(&mut self, draft: &mut Draft, given: &mut Given) -> Result<()> {
        given.data = Some(format!("{FOLDER}/cases.jsonl"));
        if given.prompt.is_empty() && given.user.is_empty() {
            self.prompt(given)?;
        }
        self.provider(draft, given)?;
        for key in ["scenarios", "extensions", "nunjucksFilters", "derivedMetrics", "redteam"] {
            if self.config.get(key).is_some() {
                self.leave(key);
            }
        }
        Ok(())
    }

    /// The first prompt. A list of messages keeps its roles, and any other text is the user's message.
    fn prompt(&mut self, given: &mut Given) -> Result<()> {
        let prompts = self.config["prompts"].clone();
        let (mut name, first) = match &prompts {
            Value::Array(all) => ("prompts.0".to_owned(), all.first().cloned().unwrap_or_default()),
            // Files by their labels.
            Value::Object(all) => (String::new(), all.keys().next().cloned().unwrap_or_default().into()),
            only => ("prompts".into(), only.clone()),
        };
        let count =
            prompts.as_array().map(Vec::len).or(prompts.as_object().map(|all| all.len())).unwrap_or(1);
        (2..=count).for_each(|number| self.leave(format!("prompt {number}, since a harness has one prompt")));
        let key = ["raw", "id"].into_iter().find(|key| first[key].is_string());
        name.extend(key.map(|key| format!(".{key}")));
        if first.get("config").is_some() {
            self.leave("the prompt's own config");
        }
        let unusable = |why: String| {
            Error::input(format!("the first prompt of {} {why}", self.path)).hint(
                "put it in a file of its own and list that, or name its string with --prompt 'FILE#NAME'",
            )
        };
        let written =
            key.map_or(&first, |key| &first[key]).as_str().ok_or_else(|| unusable("is not text".into()))?;
        let is_file =
            written.starts_with("file://") || (!written.contains([' ', '\n', '{']) && written.contains('.'));
        if !is_file {
            if written.trim_start().starts_with('[') && written.contains("role") {
                return Err(unusable("is a list of messages inside a string".into()));
            }
            given.user.push(format!("{}#{name}", self.path));
            return Ok(());
        } else if is_code(written) {
            return Err(unusable(format!("is made by a program, {written}")));
        }
        let files = self.files(written)?;
        let source = text::read(&self.root.join(&files[0]))?;
        if is_chat_file(&files[0], &source) {
            given.prompt.push(format!("{}#{MESSAGES}", files[0]));
        } else if files[0].ends_with(".txt") && source.lines().any(|line| line.trim() == "---") {
            return Err(unusable(format!("shares {} with other prompts", files[0])));
        } else if [".json", ".jsonl", ".yaml", ".yml", ".csv"].iter().any(|ending| files[0].ends_with(ending))
        {
            return Err(unusable(format!("is in {}, which is not a list of messages", files[0])));
        } else {
            given.user.push(files[0].clone());
        }
        files[1..]
            .iter()
            .for_each(|file| self.leave(format!("the prompt {file}, since a harness has one prompt")));
        Ok(())
    }

    /// The files that a `file://` path or glob names, from the root. There is at least one.
    fn files(&self, reference: &str) -> Result<Vec<String>> {
        let named = reference.trim_start_matches("file://").trim_start_matches("./");
        let path = Path::new(&self.path).with_file_name(named).to_string_lossy().into_owned();
        let mut found = Vec::from_iter(self.root.join(&path).is_file().then(|| path.clone()));
        let glob = globset::GlobBuilder::new(&path).literal_separator(true).build().ok();
        if let Some((glob, wildcard)) = glob.zip(path.find('*')) {
            let (glob, folder) = (glob.compile_matcher(), &path[..path[..wildcard].rfind('/').unwrap_or(0)]);
            let entries =
                walkdir::WalkDir::new(self.root.join(folder)).sort_by_file_name().into_iter().flatten();
            let paths = entries
                .filter_map(|entry| Some(entry.path().strip_prefix(&self.root).ok()?.to_str()?.to_owned()));
            found.extend(paths.filter(|path| glob.is_match(path)));
        }
        match found.is_empty() {
            true => Err(Error::input(format!("{} names {reference}, which is not there", self.path))
                .hint("correct that path")),
            false => Ok(found),
        }
    }

    /// A value, or what the file that it names holds.
    fn loaded(&self, value: &Value) -> Result<Value> {
        let Some(reference) = value.as_str().filter(|text| text.starts_with("file://")) else {
            return Ok(value.clone());
        };
        let path = self.root.join(&self.files(reference)?[0]);
        match [".json", ".yaml", ".yml"].iter().any(|ending| reference.ends_with(ending)) {
            true => document(&path),
            false => Ok(text::read(&path)?.trim().into()),
        }
    }

    fn leave(&mut self, what: impl Into<String>) {
        *self.left.entry(what.into()).or_default() += 1;
    }

    pub fn left_behind(&self) -> Option<String> {
        let line = |(what, &times): (&String, &usize)| {
            format!(
                "\n  {}{}",
                text::line(what, 200),
                if times > 1 { format!(" ({times} times)") } else { String::new() }
            )
        };
        (!self.left.is_empty())
            .then(|| format!("Not brought over:{}", self.left.iter().map(line).collect::<String>()))
    }
}

fn is_code(reference: &str) -> bool {
    let file = reference.trim_start_matches("file://").split(':').next().unwrap_or_default();
    reference.starts_with("exec:")
        || [".py", ".js", ".cjs", ".mjs", ".ts", ".rb", ".sh"].iter().any(|ending| file.ends_with(ending))
}

/// A YAML or JSON file.
fn document(path: &Path) -> Result<Value> {
    let broken =
        |error: String| Error::input(format!("{}: {error}", path.display())).hint("correct that file");
    let source = text::read(path)?;
    if path.extension().is_some_and(|ending| ending == "json") {
        return serde_json::from_str(&source).map_err(|error| broken(error.to_string()));
    }
    let mut yaml: serde_yaml_ng::Value =
        serde_yaml_ng::from_str(&source).map_err(|error| broken(error.to_string()))?;
    yaml.apply_merge().map_err(|error| broken(error.to_string()))?;
    serde_json::to_value(yaml).map_err(|error| broken(error.to_string()))
}

/// Puts what each `$ref` points to in its place. A schema's references to its own parts stay.
fn follow_references(whole: &Value, value: &mut Value, followed: &mut usize, depth: usize) -> Result<()> {
    let pointer = value["$ref"].as_str().and_then(|reference| whole.pointer(reference.strip_prefix('#')?));
    if let Some(target) = pointer {
        *followed += 1;
        if *followed > MAX_REFERENCES || depth > 100 {
            return Err(Error::input("the config's $ref entries go in a circle").hint("correct them"));
        }
        *value = target.clone();
        return follow_references(whole, value, followed, depth + 1);
    }
    match value {
        Value::Array(items) => {
            items.iter_mut().try_for_each(|item| follow_references(whole, item, followed, depth + 1))
        }
        Value::Object(fields) => {
            fields.values_mut().try_for_each(|field| follow_references(whole, field, followed, depth + 1))
        }
        _ => Ok(()),
    }
}

/// The items of a list, or a value by itself.
fn listed(value: &Value) -> &[Value] {
    match value {
        Value::Array(items) => items,
        Value::Null => &[],
        only => std::slice::from_ref(only),
    }
}
