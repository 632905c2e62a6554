//! Which columns are the input and the label, going by their names and their values.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::{Draft, Given, answer::Example, header};
use crate::{
    base::{Error, Result, text},
    cases::{
        attachment, columns,
        field::{as_text, find_name, name_key},
        label,
        table::Table,
    },
    labelling,
};

pub const AFTER_HASHES: &str = "#### (.+)";

/// The most telling first.
pub const LABELS: [&str; 33] = [
    "label",
    "labels",
    "gold",
    "ground truth",
    "expected",
    "target",
    "answer",
    "category",
    "class",
    "intent",
    "sentiment",
    "verdict",
    "output",
    "result",
    "rating",
    "stars",
    "star",
    "y",
    "answers",
    "outputs",
    "tags",
    "topics",
    "categories",
    "intents",
    "cats",
    "标签",
    "标注",
    "答案",
    "类别",
    "分类",
    "结果",
    "判定",
    "评分",
];
const INPUTS: [&str; 9] =
    ["messages", "input", "inputs", "text", "message", "content", "文本", "内容", "输入"];
const CONTEXTS: [&str; 7] = ["context", "title", "subject", "question", "上下文", "标题", "背景"];
/// Such a column may give the label away.
const REASONS: [&str; 17] = [
    "reason",
    "reasoning",
    "rationale",
    "explanation",
    "why",
    "note",
    "notes",
    "solution",
    "thought",
    "analysis",
    "annotator",
    "理由",
    "原因",
    "备注",
    "解释",
    "分析",
    "依据",
];

pub fn has_word(name: &str, words: &[&str]) -> bool {
    let name = name_key(name);
    let within = |word: &&str| {
        if word.is_ascii() { name.split([' ', '.']).any(|part| part == *word) } else { name.contains(*word) }
    };
    words.contains(&name.as_str()) || words.iter().any(within)
}

pub fn is_label(name: &str) -> bool {
    has_word(name, &LABELS) && !is_reason(name)
}

pub fn is_reason(name: &str) -> bool {
    has_word(name, &REASONS)
}

pub fn is_input(name: &str) -> bool {
    INPUTS.contains(&name_key(name).as_str())
}

/// What a labelling tool notes about its own work.
pub fn is_bookkeeping(name: &str) -> bool {
    ["created_at", "updated_at", "lead_time", "Comments", columns::LABELLER, columns::MODEL_LABEL]
        .contains(&name)
        || [labelling::REPLY, labelling::FEEDBACK, labelling::DOUBT].contains(&name)
}

pub fn is_id(name: &str) -> bool {
    has_word(name, &["id", "idx", "index", "uid", "uuid", "编号", "序号", "单号"])
}

pub fn cells<'a>(table: &'a Table, column: &'a str) -> impl Iterator<Item = &'a Value> {
    table.rows.iter().map(move |(_, row)| &row[column]).filter(|value| !as_text(value).trim().is_empty())
}

pub fn distinct(table: &Table, column: &str) -> usize {
    cells(table, column).map(as_text).collect::<HashSet<_>>().len()
}

/// Sets the keys of `[data]`, and gives the label's name. A prompt that `asks` ends with the user's message.
pub fn infer(
    draft: &mut Draft,
    given: &Given,
    prompt: &str,
    asks: bool,
    example: &Example,
) -> Result<String> {
    draft.set_given("data", "input", given.input.as_deref());
    draft.set_one_or_many("data", "label", &given.label, "");
    draft.set_given("data", "group", given.group.as_deref());
    draft.set_given("data", "sheet", given.sheet.as_deref());
    draft.set_given("data", "encoding", given.encoding.as_deref());
    let table = header::read_table(draft, given)?;
    if let (Some(sheet), None) = (&table.source.sheet, &given.sheet) {
        draft.set("data", "sheet", sheet.as_str(), "where the rows are");
    }
    // A judge needs no label, but is shown a reference answer.
    let reference = ["label", "reference", "expected", "gold"]
        .iter()
        .find_map(|name| find_name(table.columns.iter(), name));
    let sources = match given.rubric.is_some() && given.label.is_empty() {
        true => {
            draft.set_given("data", "label", reference.cloned());
            Vec::from_iter(reference.cloned())
        }
        false => super::label::infer(draft, given, &table, example)?,
    };
    let label = sources.first().cloned().unwrap_or_default();
    if let Some(column) = find_name(table.columns.iter(), &label)
        && cells(&table, column)
            .all(|cell| as_text(cell).trim().lines().last().is_some_and(|line| line.starts_with("#### ")))
    {
        draft.set("data", "label_pattern", AFTER_HASHES, "the label ends a worked solution");
    }

    let has_items = table.rows.iter().any(|(_, row)| label::items(&row[&label]).len() > 1)
        || label.contains('[')
        || draft.has("score", "lists");
    let mut taken: Vec<String> = sources.iter().chain(&given.group).cloned().collect();
    let graded =
        |name: &&String| given.rubric.is_some() && has_word(name, &["reply", "response", "grade", "score"]);
    taken.extend(table.columns.iter().filter(graded).cloned());
    taken.extend(files(draft, given, &table));
    let ids: Vec<&String> = table
        .columns
        .iter()
        .filter(|name| {
            !taken.contains(name) && is_id(name) && cells(&table, name).count() == table.rows.len()
        })
        .collect();
    let is_unique = |name: &str| distinct(&table, name) == table.rows.len();
    let repeating = ids.iter().filter(|name| !is_unique(name)).max_by_key(|name| distinct(&table, name));
    if let Some(group) =
        repeating.filter(|_| example.has_list() && !has_items && given.group.is_none() && sources.len() < 2)
    {
        draft.set(
            "data",
            "group",
            group.as_str(),
            "it repeats, and the prompt's example lists several answers",
        );
        taken.push(group.to_string());
    } else if let Some(id) = ids.iter().find(|name| is_unique(name) && given.group.is_none()) {
        draft.set("data", "id", id.as_str(), "unique in each row");
        taken.push(id.to_string());
    }
    if let Some(column) = table.columns.iter().find(|name| is_side(&table, name)) {
        draft.set("data", "holdout_column", column.as_str(), "it says train or test");
        taken.push(column.clone());
    }
    if given.input.is_none() {
        input(draft, &table, &label, &taken, prompt, asks)?;
    }
    Ok(label.rsplit('.').next().unwrap_or_default().to_owned())
}

/// Sets `[data] files`, and gives those columns.
fn files(draft: &mut Draft, given: &Given, table: &Table) -> Vec<String> {
    let holds_files = |column: &&String| {
        let names: Vec<String> = cells(table, column).take(1000).flat_map(attachment::names).collect();
        let exists = |name: &String| attachment::find(&draft.root, &table.source.path, name).is_some();
        // A file's name may itself be the text to label.
        let is_text = given.input.as_ref() == Some(column) && !names.iter().any(exists);
        !names.is_empty()
            && !is_text
            && !is_label(column)
            && names.iter().all(|name| attachment::is_named(name))
    };
    let (columns, why) = match given.files.is_empty() && given.agent.is_none() {
        true => (table.columns.iter().filter(holds_files).cloned().collect(), "sent as images or PDFs"),
        false => (given.files.clone(), ""),
    };
    draft.set_one_or_many("data", "files", &columns, why);
    columns
}

pub fn unclear(table: &Table, part: &str) -> Error {
    Error::input(format!(
        "which column of {} is the {part}? It has {}",
        table.source.path,
        text::line(&table.columns.join(", "), 400)
    ))
    .hint(format!(
        "name it with --{part} COLUMN{}",
        if part == "label" { "; if there is none, give --logs or --rubric FILE" } else { "" }
    ))
}

pub fn is_side(table: &Table, column: &str) -> bool {
    let sides = || cells(table, column).map(|cell| columns::names_holdout(&as_text(cell)));
    has_word(column, &["split", "holdout", "subset", "划分"])
        && sides().all(|side| side.is_some())
        && [true, false].into_iter().all(|held_out| sides().any(|side| side == Some(held_out)))
}

/// Whether a column is the label under another name: its values repeat, and each has one label.
fn mirrors(table: &Table, column: &str, label: &str) -> bool {
    let mut labels = HashMap::new();
    let fixed = table
        .rows
        .iter()
        .all(|(_, row)| *labels.entry(as_text(&row[column])).or_insert(&row[label]) == &row[label]);
    fixed && labels.len() <= distinct(table, label) * 2 && labels.len() * 2 <= table.rows.len()
}

fn input(
    draft: &mut Draft,
    table: &Table,
    label: &str,
    taken: &[String],
    prompt: &str,
    asks: bool,
) -> Result<()> {
    let in_prompt = columns::placeholders(prompt, &table.columns);
    let free: Vec<&String> =
        table.columns.iter().filter(|name| find_name(taken.iter(), name).is_none()).collect();
    let is_text = |cell: &Value| !cell.is_boolean() && label::number(&as_text(cell)).is_none();
    let only_holds_label = |name: &str| label.starts_with(&format!("{name}.")) && free.len() > 1;
    let safe = |name: &&String| {
        !is_id(name)
            && !is_label(name)
            && !is_reason(name)
            && !is_bookkeeping(name)
            && !only_holds_label(name)
            && cells(table, name).any(is_text)
            && (label.is_empty() || !mirrors(table, name, label))
    };
    let mut sent: Vec<&String> =
        if free.len() == 1 { free.clone() } else { free.iter().copied().filter(safe).collect() };
    let is_in_prompt = |name: &&String| find_name(in_prompt.iter(), name).is_some();
    let holds_input = free.iter().copied().filter(is_in_prompt).any(|name| asks || is_input(name));
    if holds_input && !free.iter().any(|name| is_input(name) && !is_in_prompt(name)) {
        sent = free.iter().copied().filter(is_in_prompt).collect();
    } else if !sent.iter().all(is_in_prompt) {
        sent.retain(|name| !is_in_prompt(name));
    }
    if let Some(main) = INPUTS.iter().find_map(|name| find_name(sent.iter().copied(), name)) {
        let holds_items = |name: &str| label.starts_with(&format!("{name}["));
        sent.retain(|name| *name == main || holds_items(name) || CONTEXTS.contains(&name_key(name).as_str()));
    }
    // Beside a picture, any other column may say what is in it.
    let has_files = draft.has("data", "files");
    sent.retain(|name| {
        !has_files || is_input(name) || is_in_prompt(name) || has_word(name, &["question", "prompt", "query"])
    });
    let variable = |name: &String| name.replace([' ', '-'], "_");
    let is_variable = |name: &String| {
        name.starts_with(char::is_alphabetic) && name.chars().all(|c| c.is_alphanumeric() || c == '_')
    };
    match sent[..] {
        [] if has_files => {}
        [only] => draft.set("data", "input", unwrapped(table, only), "sent as it is"),
        [_, ..] if sent.iter().all(|name| is_variable(&variable(name))) => {
            // A group's items come as a numbered list.
            let gap = if draft.has("data", "group") { "\n" } else { " " };
            let lines: Vec<String> =
                sent.iter().map(|name| format!("{name}:{gap}{{{{ {} }}}}", variable(name))).collect();
            draft.set("data", "input", lines.join("\n"), "the columns that hold text");
        }
        _ => return Err(unclear(table, "input")),
    }
    let unsent =
        free.into_iter().filter(|name| !sent.contains(name) && find_name(in_prompt.iter(), name).is_none());
    let unsent: Vec<&str> = unsent.map(String::as_str).collect();
    if !unsent.is_empty() {
        draft.remarks.push(format!("Not sent to the model: {}.", text::line(&unsent.join(", "), 200)));
    }
    Ok(())
}

/// `inputs.question`, where a column's objects have that one field.
fn unwrapped(table: &Table, column: &str) -> String {
    let keys =
        cells(table, column).map(|cell| cell.as_object().filter(|fields| fields.len() == 1)?.keys().next());
    match Vec::from_iter(keys.collect::<HashSet<_>>())[..] {
        [Some(only)] if !only.contains(['.', '[']) => format!("{column}.{only}"),
        _ => column.to_owned(),
    }
}
