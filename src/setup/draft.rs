//! A config being written, with the reason for each setting that was inferred.

use std::{
    fmt, fs,
    path::{Path, PathBuf},
};

use serde::Serialize;
use toml::Value;

use crate::{
    base::{Error, Result, text},
    config::Config,
    record::{File, Files},
};

/// In the order written. A table with a comment is written even when it is empty.
const TABLES: [(&str, &str); 5] = [
    ("harness", "The files that the editors may improve."),
    ("data", "The cases. A gain is judged only on those that its editors never saw."),
    ("score", ""),
    ("executor", "What runs the harness. Unless there is an [editor], it also edits it."),
    ("editor", ""),
];

#[derive(Serialize)]
pub struct Draft {
    #[serde(skip)]
    pub(super) root: PathBuf,
    #[serde(skip)]
    replaces: bool,
    pub settings: Vec<Setting>,
    pub remarks: Vec<String>,
    /// What was given as data, if it is traffic that has yet to be labelled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub logs: Option<String>,
    /// What makes the cases, where there are none yet.
    #[serde(skip)]
    pub first_command: Option<String>,
    /// The files that were written for it.
    pub files: Vec<String>,
}

#[derive(Serialize)]
pub struct Setting {
    pub table: &'static str,
    pub key: &'static str,
    pub value: Value,
    /// Empty for what the user said.
    pub why: String,
}

impl Draft {
    pub(super) fn new(root: &Path, replaces: bool) -> Self {
        Self {
            root: root.to_owned(),
            replaces,
            settings: Vec::new(),
            remarks: Vec::new(),
            logs: None,
            first_command: None,
            files: Vec::new(),
        }
    }

    pub(super) fn set(
        &mut self,
        table: &'static str,
        key: &'static str,
        value: impl Into<Value>,
        why: impl AsRef<str>,
    ) {
        self.settings.push(Setting { table, key, value: value.into(), why: text::line(why.as_ref(), 200) });
    }

    pub(super) fn set_given(
        &mut self,
        table: &'static str,
        key: &'static str,
        value: Option<impl Into<Value>>,
    ) {
        if let Some(value) = value {
            self.set(table, key, value, "");
        }
    }

    pub(super) fn set_one_or_many(
        &mut self,
        table: &'static str,
        key: &'static str,
        values: &[String],
        why: &str,
    ) {
        match values {
            [] => {}
            [one] => self.set(table, key, one.as_str(), why),
            many => self.set(table, key, many.to_vec(), why),
        }
    }

    pub(super) fn has(&self, table: &str, key: &str) -> bool {
        self.settings.iter().any(|setting| (setting.table, setting.key) == (table, key))
    }

    /// Writes a file that the config is to name. One with other content is the user's, unless they said `--force`.
    pub(super) fn add_file(&mut self, path: String, content: String) -> Result<String> {
        let whole = self.root.join(&path);
        if !self.replaces && fs::read(&whole).is_ok_and(|old| old != content.as_bytes()) {
            return Err(Error::input(format!("there is a {path} here already"))
                .hint("move it, or replace it with --force"));
        }
        Files::from_iter([(path.clone(), File::plain(content))]).write(&self.root)?;
        self.files.push(path.clone());
        Ok(path)
    }

    /// A path as the config should hold it, so that it works in a teammate's clone.
    pub(super) fn relative(&self, path: &str) -> String {
        let path = Path::new(path);
        let inside = path.strip_prefix(&self.root).or(path.strip_prefix(".")).unwrap_or(path);
        inside.to_string_lossy().into_owned()
    }

    pub(super) fn config(&self) -> Result<Config> {
        Config::parse(self.to_string().as_bytes(), &self.root)
    }
}

impl fmt::Display for Draft {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "# Settings for `git harness`. Paths are relative to this file.")?;
        for (table, about) in TABLES {
            let mut settings: Vec<_> =
                self.settings.iter().filter(|setting| setting.table == table).collect();
            // Tables in a list come after the plain keys.
            let lists: Vec<_> = settings
                .extract_if(.., |setting| setting.value.get(0).is_some_and(Value::is_table))
                .collect();
            settings.sort_by_key(|setting| {
                !["prompt", "user", "functions", "path", "input", "answer", "pattern", "reason"]
                    .contains(&setting.key)
            });
            match about {
                "" if settings.is_empty() => continue,
                "" => writeln!(f, "\n[{table}]")?,
                _ => writeln!(f, "\n# {about}\n[{table}]")?,
            }
            for setting in settings {
                writeln!(f, "{setting}")?;
            }
            for Setting { key, value, .. } in lists {
                for item in value.as_array().into_iter().flatten().filter_map(Value::as_table) {
                    writeln!(f, "\n[[{table}.{key}]]")?;
                    let (name, rest): (Vec<_>, Vec<_>) = item.iter().partition(|(key, _)| *key == "name");
                    name.into_iter()
                        .chain(rest)
                        .try_for_each(|(key, value)| writeln!(f, "{key} = {value}"))?;
                }
            }
        }
        Ok(())
    }
}

impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        // A JSON string is also a TOML string, and it stays on one line.
        let value = match self.value.as_str().filter(|text| text.contains('\n')) {
            Some(text) => serde_json::Value::from(text).to_string(),
            None => self.value.to_string(),
        };
        write!(f, "{} = {value}", self.key)?;
        if self.why.is_empty() { Ok(()) } else { write!(f, "  # {}", self.why) }
    }
}
