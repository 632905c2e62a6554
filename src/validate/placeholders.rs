//! Placeholders: the places in a harness that a program fills in. What only looks like one, as in a code example,
//! is ordinary text.

use std::{collections::BTreeSet, ops::Range, sync::LazyLock};

use regex::Regex;

use super::{
    Rule, Violation, line_at,
    protected::{lines, squeeze},
};
use crate::{
    base::{file_name, regex, text},
    config::Config,
    harness::{Component, Layout},
    record::Files,
};

/// `{{ a }}`, `${A}`, `$ARGUMENTS`, `%(a)s`, and `{a}` where it is not TeX.
static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    let name = r#"[^\x00-/:-@\[-^`{-\x7F0-9][^\x00-\-/:-@\[-^`{-\x7F]*"#;
    let forms = format!(
        r#"(\{{\{{[^{{}}"\n]+\}}\}}|\$\{{{name}\}}|\$ARGUMENTS|%\({name}\)s)|[A-Za-z^_](?:\{{{name}\}})+|(\{{{name}\}})"#
    );
    regex(&forms)
});

/// Languages whose own syntax looks like a placeholder. JSON, XML and plain fences often wrap a real one.
#[rustfmt::skip]
const CODE: &[&str] = &[
    "bash", "sh", "shell", "zsh", "console", "powershell", "python", "py", "javascript", "js", "jsx", "typescript", "ts",
    "tsx", "vue", "svelte", "rust", "go", "java", "kotlin", "csharp", "ruby", "php", "dockerfile", "makefile", "hcl",
];

/// Agents load files of these names as they are.
const INSTRUCTION_FILES: [&str; 4] = ["CLAUDE.md", "CLAUDE.local.md", "AGENTS.md", "GEMINI.md"];

pub struct Placeholders {
    /// We fill `{{ column }}` into the always-on text.
    has_rows: bool,
    /// No program of the user's stands between the harness and the model.
    is_for_agent: bool,
}

impl Placeholders {
    pub fn new(config: &Config) -> Self {
        let is_for_agent = config.executor.agent.is_some() || config.executor.harbor.is_some();
        Self { has_rows: config.data.path.is_some(), is_for_agent }
    }

    pub fn find(&self, layout: &Layout, path: &str, text: &str) -> Vec<Range<usize>> {
        let (component, name) = (layout.component(path), file_name(path));
        let is_always_on = component.is_some_and(Component::is_always_on);
        if !is_always_on && !path.ends_with(".md") {
            return Vec::new();
        }
        let takes_arguments = name == "SKILL.md"
            || path.split('/').any(|part| matches!(part, "commands" | "command" | "prompts"));
        let is_template = !self.is_for_agent
            && !INSTRUCTION_FILES.contains(&name)
            && !path.starts_with(".claude/")
            && !matches!(component, Some(Component::Skills | Component::Subagents | Component::Plugins));
        let code = code_blocks(text);
        let is_filled = |range: &Range<usize>| match &text[range.clone()] {
            "$ARGUMENTS" => takes_arguments || is_template,
            column if column.starts_with("{{") && is_always_on && self.has_rows => true,
            _ => is_template && !code.iter().any(|block| block.contains(&range.start)),
        };
        candidates(text).filter(is_filled).collect()
    }

    pub fn dropped(&self, layout: &Layout, before: &Files, after: &Files) -> Vec<Violation> {
        let mut found = Vec::new();
        for change in before.changes(after) {
            let (path, (old, new)) = (change.path, change.texts());
            // The always-on files are sent as one text, and a skill may go as a whole.
            let mut kept = match layout.component(path) {
                Some(component) if component.is_always_on() => names(&layout.always_on(after)),
                _ if change.after.is_some() => names(&new),
                _ => continue,
            };
            for range in self.find(layout, path, &old) {
                if kept.insert(squeeze(&old[range.clone()])) {
                    let problem = format!("the placeholder {} is gone", text::line(&old[range.clone()], 60));
                    let violation =
                        Rule::Placeholder.broken(path, problem, "put it back: a program fills it in");
                    found.push(violation.at(line_at(&old, range.start)));
                }
            }
        }
        found
    }

    /// The rule for an editor, if there is anything to keep.
    pub fn describe(&self, layout: &Layout, files: &Files) -> Option<String> {
        let mut names = BTreeSet::new();
        for (path, text) in files.iter().filter_map(|(path, file)| Some((path, file.as_str()?))) {
            names.extend(self.find(layout, path, text).into_iter().map(|range| squeeze(&text[range])));
        }
        let names = Vec::from_iter(names).join(" ");
        (!names.is_empty()).then(|| format!("Keep the placeholders {}.", text::line(&names, 400)))
    }
}

/// A new `{{ name }}` would be filled from the data's column of that name, which may give the answer away.
pub fn new_fields(layout: &Layout, before: &Files, after: &Files) -> Vec<Violation> {
    let mut known = names(&layout.always_on(before));
    let mut found = Vec::new();
    for (path, file) in layout.always_on_files(after) {
        let text = file.text();
        for range in candidates(&text).filter(|range| text[range.clone()].starts_with("{{")) {
            if known.insert(squeeze(&text[range.clone()])) {
                let problem = format!("{} is a new placeholder", text::line(&text[range.clone()], 60));
                let remedy = "take it out: only the team decides which fields the model is given";
                found.push(Rule::Placeholder.broken(path, problem, remedy).at(line_at(&text, range.start)));
            }
        }
    }
    found
}

/// All that has the form of a placeholder.
fn candidates(text: &str) -> impl Iterator<Item = Range<usize>> {
    PLACEHOLDER.captures_iter(text).filter_map(|found| Some(found.get(1).or(found.get(2))?.range()))
}

fn names(text: &str) -> BTreeSet<String> {
    candidates(text).map(|range| squeeze(&text[range])).collect()
}

/// The fenced blocks in a programming language. One that holds only a placeholder wraps an input, and is none.
fn code_blocks(text: &str) -> Vec<Range<usize>> {
    let (mut blocks, mut open) = (Vec::new(), None);
    for (at, line) in lines(text, 0..text.len()) {
        let Some(language) = line.trim().strip_prefix("```") else { continue };
        match open.take() {
            Some((start, true)) => blocks.push(start..at),
            Some(_) => {}
            None => open = Some((at + line.len(), CODE.contains(&language.trim_matches('`').trim()))),
        }
    }
    blocks.retain(|block| {
        let mut rows = text[block.clone()].lines().map(str::trim).filter(|row| !row.is_empty());
        !rows.all(|row| candidates(row).next() == Some(0..row.len()))
    });
    blocks
}
