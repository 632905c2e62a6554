//! Which columns hold the label, and what kind of answer it is: a value, an object, a set or a choice.

use std::collections::{BTreeSet, HashSet};

use serde_json::Value;
use toml::Table as Inline;

use super::{
    Draft, Given,
    answer::Example,
    columns::{self, LABELS, cells, distinct, has_word, is_id, is_label, is_reason},
};
use crate::{
    base::{Error, Result},
    cases::{
        field::{Path, as_text, find_name, name_key},
        label, loose_json,
        table::{self, Table},
    },
    config::Lists,
};

const CHOICES: [&str; 8] =
    ["answers", "aliases", "accepted", "acceptable", "alternatives", "references", "synonyms", "答案"];
const TAGS: [&str; 10] =
    ["tags", "topics", "categories", "genres", "keywords", "entities", "spans", "intents", "cats", "aspects"];
/// The rows that are looked at to tell what a list means.
const SAMPLE: usize = 5_000;

/// Sets `[data] label` and what `[score]` must know of its form, and gives its sources.
pub fn infer(draft: &mut Draft, given: &Given, table: &Table, example: &Example) -> Result<Vec<String>> {
    let mut sources = given.label.clone();
    if sources.is_empty() {
        let why;
        (sources, why) = find(table, given, example).ok_or_else(|| columns::unclear(table, "label"))?;
        draft.set_one_or_many("data", "label", &sources, why);
    }
    let lists = match &sources[..] {
        _ if given.lists.is_some() => given.lists.map(|lists| (lists, "")),
        [source] if !source.contains("{{") && given.group.is_none() => meaning_of_lists(table, source)?,
        [_] => None,
        _ if sources.iter().all(|name| example.shows(name)) || sources == table.annotated => {
            let fields: Inline = sources.iter().map(|name| (name.clone(), Inline::new().into())).collect();
            draft.set("score", "fields", fields, "the columns are the fields of one object");
            None
        }
        _ => (given.label.is_empty()).then_some((Lists::Set, "each column is a tag")),
    };
    if let Some((lists, why)) = lists {
        draft.set("score", "lists", <&str>::from(lists), why);
    }
    if let [source] = &sources[..] {
        ignore_reasons(draft, table, source);
        if let Some(names) = table.class_names.get(source) {
            let map: Inline = names
                .iter()
                .zip(0..)
                .map(|(name, number)| (name.clone(), toml::Value::Integer(number)))
                .collect();
            draft.set("score", "map", map, "the file's own names for its classes");
        }
    }
    Ok(sources)
}

fn parsed(cell: &Value) -> Value {
    cell.as_str().and_then(loose_json::parse).unwrap_or_else(|| cell.clone())
}

fn by_name<'a>(names: impl Iterator<Item = &'a String> + Clone) -> Option<&'a String> {
    let exact = LABELS.iter().find_map(|name| find_name(names.clone(), name));
    exact.or(names.into_iter().find(|name| is_label(name)))
}

fn find(table: &Table, given: &Given, example: &Example) -> Option<(Vec<String>, &'static str)> {
    if !table.annotated.is_empty() {
        return Some((table.annotated.clone(), "what was annotated"));
    }
    let free = || {
        let is_input = |name: &String| given.input.as_ref() == Some(name) || columns::is_input(name);
        table
            .columns
            .iter()
            .filter(move |name| !is_input(name) && !is_reason(name) && !columns::is_bookkeeping(name))
    };
    let shown: Vec<String> =
        free().filter(|name| example.shows(name) && name_key(name) != "id").cloned().collect();
    let has_one =
        ["label", "labels", "gold", "expected"].iter().any(|name| find_name(free(), name).is_some());
    if shown.len() > 1 && shown.len() < table.columns.len() && !has_one {
        return Some((shown, "the fields of the prompt's example"));
    }
    if let Some(column) = by_name(table.columns.iter()) {
        return Some((vec![within(table, column, example).unwrap_or_else(|| column.clone())], "by its name"));
    }
    for column in &table.columns {
        let Some(cell) = cells(table, column).next().map(parsed) else { continue };
        let last = cell.as_array().and_then(|items| items.last());
        if last.is_some_and(|message| message["tool_calls"][0].is_object()) {
            let count =
                |cell: &Value| parsed(cell).as_array()?.last()?["tool_calls"].as_array().map(Vec::len);
            let place = if cells(table, column).any(|cell| count(cell) > Some(1)) { "*" } else { "0" };
            return Some((
                vec![format!("{column}[-1].tool_calls[{place}].function")],
                "the assistant's last call",
            ));
        } else if last.is_some_and(|message| message["role"] == "assistant") {
            return Some((vec![format!("{column}[-1].content")], "the assistant's last message"));
        }
        let Some(fields) = last.unwrap_or(&cell).as_object() else { continue };
        let is_call = fields.contains_key("name") && fields.contains_key("arguments");
        let is_shown =
            last.is_none() && fields.keys().filter(|key| example.shows(key) && !is_reason(key)).count() > 1;
        if (is_call || is_shown) && free().any(|name| name == column) {
            return Some((vec![column.clone()], "it holds objects like the reply"));
        }
        if let Some(field) = by_name(fields.keys()) {
            return Some((
                vec![format!("{column}{}.{field}", if last.is_some() { "[*]" } else { "" })],
                "by its name",
            ));
        }
    }
    let free: Vec<&String> = free().filter(|name| !is_id(name) && !columns::is_side(table, name)).collect();
    let those = |fits: &dyn Fn(&String) -> bool| {
        free.iter().filter(|name| fits(name)).map(|name| name.to_string()).collect::<Vec<_>>()
    };
    let ticks = those(&|name| {
        cells(table, name).all(|cell| label::truth(&as_text(cell)).is_some()) && distinct(table, name) > 0
    });
    let classes = those(&|name| (2..=table.rows.len() / 2).contains(&distinct(table, name)));
    let nested = those(&|name| {
        cells(table, name).next().is_some_and(|cell| parsed(cell).is_object() || parsed(cell).is_array())
    });
    match () {
        _ if ticks.len() > 2 && classes.iter().all(|name| ticks.contains(name)) => {
            Some((ticks, "they say yes or no"))
        }
        _ if classes.len() == 1 => Some((classes, "the only column whose values repeat")),
        _ if classes.is_empty() && nested.len() == 1 && table.columns.len() > 1 => {
            Some((nested, "the only column of objects or lists"))
        }
        _ if table.columns == [0, 1].map(table::unnamed) => {
            Some((vec![table::unnamed(1)], "the second of each pair"))
        }
        _ => None,
    }
}

/// The field that is the answer, where a column's objects only wrap it.
fn within(table: &Table, column: &str, example: &Example) -> Option<String> {
    let objects: Vec<Value> = cells(table, column).take(SAMPLE).map(parsed).collect();
    let is_list = objects.iter().any(Value::is_array);
    let members =
        objects.iter().flat_map(|cell| cell.as_array().map_or(std::slice::from_ref(cell), Vec::as_slice));
    let keys: BTreeSet<&String> =
        members.filter_map(Value::as_object).flat_map(|fields| fields.keys()).collect();
    let answers: Vec<&String> = keys.iter().copied().filter(|key| !is_reason(key)).collect();
    let is_quoted = keys.iter().any(|key| *key == "answer_start");
    let field = match answers[..] {
        _ if is_quoted => "text",
        _ if keys.iter().any(|key| *key == "aliases") && !example.shows("aliases") => "aliases",
        [only] if !is_list => only,
        _ => return None,
    };
    Some(format!("{column}{}.{field}", if is_list { "[*]" } else { "" }))
}

/// No two people word a reason alike.
fn ignore_reasons(draft: &mut Draft, table: &Table, column: &str) {
    let first = cells(table, column).next().map(parsed).unwrap_or_default();
    let is_prose = |key: &str, value: &Value| is_reason(key) && as_text(value).split_whitespace().count() > 5;
    let reasons = first.as_object().into_iter().flatten().filter(|(key, value)| is_prose(key, value));
    let ignored = |key: &String| (key.clone(), Inline::from_iter([("weight".to_owned(), 0.into())]).into());
    let fields: Inline = reasons.map(|(key, _)| ignored(key)).collect();
    if !fields.is_empty() {
        draft.set("score", "fields", fields, "free text, which would never be equal");
    }
}

/// `None` where a list is one label per item, as by default, or where there are no lists.
fn meaning_of_lists(table: &Table, source: &str) -> Result<Option<(Lists, &'static str)>> {
    let (path, rows) = (Path::parse(source), &table.rows[..table.rows.len().min(SAMPLE)]);
    let labels: Vec<Value> =
        rows.iter().map(|(_, row)| parsed(&path.read(&mut row.clone(), false))).collect();
    let (are_choices, are_tags) = (has_word(&source.replace('[', "."), &CHOICES), has_word(source, &TAGS));
    if !labels.iter().any(Value::is_array) {
        let has_bars = labels.iter().any(|cell| cell.as_str().is_some_and(|cell| cell.contains('|')));
        return Ok(match () {
            _ if are_choices => has_bars.then_some((Lists::Any, "a cell lists the answers that are right")),
            _ => are_joined_tags(&labels, are_tags).then_some((Lists::Set, "a cell lists tags")),
        });
    }
    let lists: Vec<Vec<String>> =
        labels.iter().map(|cell| if cell.is_null() { Vec::new() } else { label::items(cell) }).collect();
    let members = || lists.iter().flatten();
    let are_records = members().any(|member| label::object(member).is_some());
    let is_aligned = |column: &String| {
        let lengths = rows
            .iter()
            .zip(&lists)
            .map(|((_, row), list)| (parsed(&row[column]).as_array().map(Vec::len), list.len()));
        Some(column) != path.column(&table.columns)
            && lengths.into_iter().all(|(length, labels)| length == Some(labels))
    };
    let distinct = |members: &mut dyn Iterator<Item = &String>| {
        members.map(|it| label::key(it)).collect::<HashSet<_>>().len()
    };
    let all = distinct(&mut members());
    // As in [topic, urgency], where no value is found in two places.
    let by_place: usize =
        (0..lists[0].len()).map(|at| distinct(&mut lists.iter().filter_map(|list| list.get(at)))).sum();
    let is_tuple = lists.iter().all(|list| list.len() == lists[0].len()) && by_place == all;
    let has_twins = lists.iter().any(|list| distinct(&mut list.iter()) < list.len());
    let has_empty = labels.iter().any(|cell| cell.as_array().is_some_and(Vec::is_empty));
    Ok(match () {
        _ if lists.iter().all(|list| list.len() < 2) && !(has_empty && (are_tags || are_records)) => None,
        _ if are_choices && !are_records && !table.columns.iter().any(is_aligned) => {
            Some((Lists::Any, "each of a row's answers is right"))
        }
        _ if source.contains("[*]") || table.columns.iter().any(is_aligned) => None,
        _ if are_records => Some((Lists::Set, "the objects may come in any order")),
        _ if are_tags || table.annotated.iter().any(|name| name == source) => {
            Some((Lists::Set, "tags, in any order"))
        }
        _ if has_twins || (is_tuple && all * 2 <= members().count()) => None,
        _ if all * 2 <= members().count() => Some((Lists::Set, "tags, in any order")),
        _ if has_word(source, &["answer"]) => Some((Lists::Any, "each of a row's answers is right")),
        _ => {
            return Err(Error::input(format!("{source} holds lists; what does a list mean?"))
                .hint("give --lists set for tags in any order, any for several right answers, or items for one answer per item"));
        }
    })
}

/// Whether cells such as `bug, ui` join tags. In `Food, drink` and `1,250` the parts never stand apart.
fn are_joined_tags(cells: &[Value], is_named_so: bool) -> bool {
    let texts = cells
        .iter()
        .filter(|cell| cell.as_str().is_some_and(|cell| label::number(cell).is_none() || is_named_so));
    let sets: Vec<Vec<String>> =
        texts.map(|cell| label::tags(cell).iter().map(|tag| label::key(tag)).collect()).collect();
    let (joined, alone): (Vec<_>, Vec<_>) = sets.iter().partition(|tags| tags.len() > 1);
    let (joined, alone): (HashSet<_>, HashSet<_>) =
        (joined.into_iter().flatten().collect(), alone.into_iter().flatten().collect());
    let repeat = joined.union(&alone).count() * 2 <= sets.iter().map(Vec::len).sum();
    let combinations = sets.iter().filter(|tags| tags.len() > 1).collect::<HashSet<_>>().len();
    !joined.is_empty()
        && (is_named_so || (repeat && (!joined.is_disjoint(&alone) || combinations >= joined.len())))
}
