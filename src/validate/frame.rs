//! What lies around a prompt's wording and belongs to the user's program: the place of a string in its file, the
//! roles and settings of a prompt file, the variables, and the names and parameters of functions.

use std::{collections::BTreeSet, ops::Range};

use super::{Rule, Violation};
use crate::{
    base::text,
    cases::{Cases, field::find_name},
    harness::{
        Component, Layout, Project,
        embedded::{self, Host, Speaker, Text},
        functions,
        prompt::{self, Prompt},
    },
    record::{Change, File, Files},
};

/// Binds editors only: the frame is a person's to change.
pub fn check(project: &Project, cases: Option<&Cases>, before: &Files, after: &Files) -> Vec<Violation> {
    let (layout, changes) = (&project.layout, before.changes(after));
    let mut found: Vec<_> = changes.iter().filter_map(|change| of_file(layout, change)).collect();
    let Some(first) = changes.first().filter(|_| found.is_empty()) else { return found };
    let hosts = project.working_hosts().unwrap_or_default();
    let strings = layout.hosts.strings(&hosts);
    for change in &changes {
        let host = embedded::split(change.path).and_then(|(host, _)| hosts.get(host));
        found.extend(
            host.zip(strings.get(change.path))
                .and_then(|(host, (name, text))| unwritable(host, name, text, change)),
        );
    }
    let Ok(old) = Prompt::new(project, before) else { return found };
    let new = match Prompt::new(project, after) {
        Ok(new) => new,
        Err(error) => return vec![Rule::Form.broken(first.path, error.message, "correct it")],
    };
    let turns = |prompt: &Prompt| {
        let speakers = prompt.outline().into_iter().map(|(_, speaker, _)| speaker);
        speakers.filter(|speaker| *speaker != Speaker::System).collect::<Vec<_>>()
    };
    if turns(&old) != turns(&new) {
        found.push(Rule::Form.broken(
            first.path,
            "the turns of the conversation changed",
            "keep each turn and its role",
        ));
    }
    let is_column =
        |name: &str| cases.is_some_and(|cases| find_name(cases.census.columns.iter(), name).is_some());
    for name in new.variables().difference(&old.variables()).filter(|name| is_column(name)) {
        let remedy = "take it out: only the team decides which fields the model is given";
        found.push(Rule::Placeholder.broken(first.path, format!("{name} is a new variable"), remedy));
    }
    for change in &changes {
        // Code that we cannot see may fill it with Python's `format`.
        let is_user = layout.speaker(change.path) == Speaker::User;
        let is_filled = |name: &&str| match strings.get(change.path) {
            Some((_, text)) if !text.placeholders.is_empty() => false,
            Some((_, text)) => {
                text.is_exported || is_user || is_column(name) || old.fixed.contains_key(*name)
            }
            None => is_user,
        };
        let (was, is) = change.texts();
        let [was, is] = [&was, &is].map(|text| prompt::format_fields(text).map(BTreeSet::from_iter));
        if was.iter().flatten().any(|name| !name.is_empty() && is_filled(name)) && was != is {
            let problem = "a program fills its {placeholders}, and would now fail or leave one out";
            found.push(Rule::Placeholder.broken(
                change.path,
                problem,
                "keep them, and double every other brace",
            ));
        }
    }
    found
}

fn of_file(layout: &Layout, change: &Change) -> Option<Violation> {
    let (path, (old, new)) = (change.path, change.texts());
    let (problem, remedy) = if layout.hosts.holds(path) {
        if change.before.is_some() && change.after.and_then(File::as_str).is_some() {
            return None;
        }
        (
            "it stands for a string in a larger file".into(),
            "change only its text; do not add, delete or rename such a file",
        )
    } else if layout.component(path) == Some(Component::Functions) {
        let problem = match functions::signatures(path, &new) {
            Ok(new) if functions::signatures(path, &old).is_ok_and(|old| old == new) => return None,
            Ok(_) => "more than descriptions changed".into(),
            Err(error) => error.message,
        };
        (problem, "change or add only `description` strings; names, parameters and types stay")
    } else if layout.is_always_on(path) && prompt::is_chat_file(path, &old) {
        let fixed = |text: &str| -> BTreeSet<String> {
            prompt::fixed_parts(path, text).into_iter().map(|range| text[range].to_owned()).collect()
        };
        let lost = fixed(&old).difference(&fixed(&new)).next()?.clone();
        (format!("{:?} changed", text::line(&lost, 60)), "change only the text of its messages")
    } else {
        return None;
    };
    Some(Rule::Form.broken(path, problem, remedy))
}

/// Why a changed string could not go back into its host whole.
fn unwritable(host: &Host, name: &str, text: &Text, change: &Change) -> Option<Violation> {
    let (old, new) = change.texts();
    // A nameless one, such as `%s`, is filled by its place.
    let count = |text: &str, written: &str| {
        text.matches(written).take(if written.len() > 2 { 1 } else { usize::MAX }).count()
    };
    if let Some(written) =
        text.placeholders.iter().find(|written| count(&old, written) != count(&new, written))
    {
        let problem = format!("the placeholder {} is not as it was", text::line(written, 60));
        return Some(Rule::Placeholder.broken(change.path, problem, "put it back: a program fills it in"));
    }
    let error = host.write(name, change.path, &new).err()?;
    Some(Rule::Form.broken(change.path, error.message, error.hint.unwrap_or_default()))
}

/// The byte ranges that cannot be cut out of a file without harm to its frame.
pub fn ranges(project: &Project, path: &str, text: &str) -> Vec<Range<usize>> {
    let is_data = embedded::Language::of(path).is_some() && prompt::is_chat_file(path, text);
    if is_data || project.layout.speaker(path) != Speaker::System {
        return std::iter::once(0..text.len()).collect();
    }
    let hosts =
        project.layout.hosts.holds(path).then(|| project.working_hosts().ok()).flatten().unwrap_or_default();
    let known = project.layout.hosts.strings(&hosts).remove(path).unwrap_or_default().1.placeholders;
    let placeholders = known.iter().flat_map(|written| text.match_indices(written.as_str()));
    let first_turn = prompt::first_turn(path, text).map(|start| start..text.len());
    placeholders
        .map(|(at, written)| at..at + written.len())
        .chain(prompt::fixed_parts(path, text))
        .chain(first_turn)
        .collect()
}

/// What an editor must know of the frame of `files`.
pub fn describe(layout: &Layout, files: &Files) -> Vec<String> {
    let mut rules = Vec::new();
    if files.keys().any(|path| layout.hosts.holds(path)) {
        rules.push(
            "A file with # in its name is one string or one message of a larger file, as plain text. Edit its text, \
             with no quoting or escapes, and do not add, delete or rename such files."
                .into(),
        );
    }
    for (path, _) in layout.files(files, Component::Functions) {
        rules.push(format!(
            "{path} defines the functions that the model may call. Change or add only `description` strings in it."
        ));
    }
    let always_on = layout.always_on_files(files).into_iter();
    for (path, _) in always_on.filter(|(path, file)| prompt::is_chat_file(path, &file.text())) {
        rules.push(format!(
            "In {path}, change only the text of the messages. Its settings, roles and tags stay."
        ));
    }
    rules
}
