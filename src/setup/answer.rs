//! Where a reply holds its answer, going by the examples in the prompt.

use std::sync::LazyLock;

use regex::Regex;

use super::{Draft, Given, columns};
use crate::{
    base::text,
    cases::{Cases, field::name_key, label},
};

/// A key and the start of its value, or a bracket. Examples are seldom valid JSON: `"label": "a" | "b", ...`.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#""([^"\n]{1,60})"\s*:\s*((?:"[^"\n]*"|[^"\n,{}\[\]])*)|"[^"\n]*"|[{}\[\]]|\n\s*\n"#)
        .expect("it is valid")
});

static MARKED: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(concat!(
        r#"(?i)<(answer|label|result|答案)>|["'`“]((?:final )?answer|答案|最终答案)[:：]|((?:final )?answer|答案)[:：] *[<\[]"#,
        r"|(?:with|form|format|line|as|like):?[ *]+((?:final )?answer)[:：]",
    ))
        .expect("it is valid")
});

/// What a prompt says where it asks for a marker, and the pattern that then finds the answer.
const ASKED: [(&str, &str); 2] = [
    ("\\boxed", r"\\boxed\{((?:[^{}]|\{[^{}]*\})*)\}"),
    ("the answer is", r"(?im)the answer is:? *\(?(.+?)\)?\.?$"),
];

/// The fields of the JSON examples in a prompt.
pub struct Example(Vec<Leaf>);

struct Leaf {
    path: String,
    key: String,
    value: String,
}

impl Example {
    pub fn find(prompt: &str) -> Self {
        let (mut leaves, mut open, mut pending) = (Vec::new(), Vec::<String>::new(), None);
        for token in TOKEN.captures_iter(prompt) {
            let here = open.last().cloned().unwrap_or_else(|| "$".into());
            if let (Some(key), false) = (token.get(1), open.is_empty()) {
                let key = key.as_str();
                let plain = key.starts_with(char::is_alphabetic)
                    && key.chars().all(|c| c.is_alphanumeric() || c == '_');
                let path = if plain {
                    format!("{here}.{key}")
                } else {
                    format!("{here}[{}]", serde_json::Value::from(key))
                };
                pending = token[2].trim().is_empty().then(|| path.clone());
                leaves.push(Leaf { path, key: key.into(), value: token[2].trim().into() });
                continue;
            }
            let at = pending.take().unwrap_or(here);
            match &token[0] {
                "{" if open.len() < 16 => open.push(at),
                "[" if open.len() < 16 => open.push(format!("{at}[*]")),
                "}" | "]" => drop(open.pop()),
                // A bracket in the prose may never close.
                blank if blank.starts_with('\n') => open.clear(),
                _ => {}
            }
        }
        // A key that holds objects is only the way to their fields.
        let is_way = |at: usize| {
            leaves.get(at + 1).is_some_and(|next| {
                leaves[at].value.is_empty()
                    && next.path.starts_with(&leaves[at].path)
                    && next.path != leaves[at].path
            })
        };
        let mut ways = (0..leaves.len()).map(is_way).collect::<Vec<_>>().into_iter();
        leaves.retain(|_| ways.next() == Some(false));
        Self(leaves)
    }

    /// Whether an example has a field of this name.
    pub fn shows(&self, name: &str) -> bool {
        let name = name_key(name);
        let steps = self.0.iter().flat_map(|leaf| leaf.path.split(['.', '[', ']', '"']));
        steps.into_iter().any(|step| name_key(step) == name)
    }

    /// Whether a reply seems to list several answers.
    pub fn has_list(&self) -> bool {
        self.0
            .iter()
            .any(|leaf| columns::is_label(&leaf.key) && (leaf.path.contains("[*]") || leaf.value.is_empty()))
    }

    fn answer(&self, label_column: &str, classes: &[String]) -> Option<&Leaf> {
        let classes: Vec<String> = classes.iter().map(|class| label::key(class)).collect();
        let fit = |leaf: &Leaf| {
            let mut words = leaf.value.split(['"', '|', '/', '<', '>', '或']).map(label::key);
            let names_class = words.any(|word| classes.contains(&word));
            let named = columns::is_label(&leaf.key) || name_key(&leaf.key) == name_key(label_column);
            usize::from(names_class) * 2 + usize::from(named) * 3
        };
        let fields =
            self.0.iter().filter(|leaf| !columns::is_reason(&leaf.key) && !columns::is_id(&leaf.key));
        let only = fields.clone().next().filter(|first| fields.clone().all(|leaf| leaf.path == first.path));
        // Of equals, the outermost: a worked example wraps the reply in something else.
        fields
            .filter(|leaf| fit(leaf) > 0)
            .min_by_key(|leaf| (std::cmp::Reverse(fit(leaf)), leaf.path.len()))
            .or(only)
    }
}

pub fn infer(draft: &mut Draft, example: &Example, prompt: &str, label_column: &str, classes: &[String]) {
    if let Some(answer) = example.answer(label_column, classes) {
        draft.set("score", "answer", answer.path.as_str(), "from the example in the prompt");
        let shared =
            |leaf: &Leaf| leaf.path.chars().zip(answer.path.chars()).take_while(|(a, b)| a == b).count();
        let reason =
            example.0.iter().filter(|leaf| columns::is_reason(&leaf.key)).max_by_key(|leaf| shared(leaf));
        if let Some(reason) = reason {
            draft.set("score", "reason", reason.path.as_str(), "shown to the editors");
        }
    } else if prompt.contains("####") && draft.has("data", "label_pattern") {
        draft.set("score", "pattern", columns::AFTER_HASHES, "as the prompt asks");
    } else if let Some(marked) = MARKED.captures(prompt) {
        let pattern = match (marked.get(1), marked.iter().skip(2).flatten().next()) {
            (Some(tag), _) => format!("(?s)<{0}>(.*?)</{0}>", tag.as_str()),
            (_, words) => format!("(?i){}[:：](.+)", text::fold(words.map_or("", |words| words.as_str()))),
        };
        draft.set("score", "pattern", pattern, "as the prompt asks");
    } else if let Some((_, pattern)) = ASKED.iter().find(|(words, _)| asks_for(prompt, words)) {
        draft.set("score", "pattern", *pattern, "as the prompt asks");
    } else {
        draft.remarks.push("The prompt shows no JSON reply, so the whole reply is the answer; [score] answer or pattern changes that.".into());
    }
}

/// Plain words count only in quotes, unlike those of "if the answer is unclear".
fn asks_for(prompt: &str, words: &str) -> bool {
    let prompt = prompt.to_lowercase();
    prompt.match_indices(words).any(|(at, _)| {
        words.starts_with('\\') || prompt[..at].trim_end().ends_with(['"', '\'', '`', '“', ':'])
    })
}

/// Where the example keeps the label's fields, unless they are the whole reply.
pub fn infer_object(draft: &mut Draft, example: &Example, cases: &Cases) {
    let labels =
        cases.all.iter().flat_map(|case| &case.expected).take(100).flat_map(|label| label::members(label));
    let objects: Vec<_> = labels.filter_map(|label| label::object(&label)).collect();
    let holder = |leaf: &Leaf| {
        let keys = objects.iter().filter_map(|object| object.as_object()).flat_map(|fields| fields.keys());
        let at = keys
            .filter_map(|key| format!("{}.", leaf.path.replace("[*]", "...")).find(&format!(".{key}.")))
            .min()?;
        Some(leaf.path[..at].trim_end_matches("[*]").to_owned())
    };
    match example.0.iter().filter_map(holder).min_by_key(String::len) {
        Some(path) if path != "$" => draft.set("score", "answer", path, "from the example in the prompt"),
        _ => {}
    }
}

/// With no labels yet, the prompt's example is all that tells what an answer is.
pub fn infer_unlabelled(draft: &mut Draft, given: &Given, prompt: &str) {
    let example = Example::find(prompt);
    let fields = example
        .0
        .iter()
        .filter(|leaf| !columns::is_reason(&leaf.key) && !columns::has_word(&leaf.key, &["confidence"]));
    let is_object = fields.map(|leaf| &leaf.path).collect::<std::collections::BTreeSet<_>>().len() > 2;
    match &given.answer {
        Some(path) => draft.set("score", "answer", path.as_str(), ""),
        None if is_object || draft.has("harness", "functions") => {}
        None => infer(draft, &example, prompt, "label", &[]),
    }
    let lists_tags = !is_object && example.answer("label", &[]).is_some_and(|leaf| leaf.value.is_empty());
    draft.set_given("score", "lists", given.lists.map(<&str>::from).or(lists_tags.then_some("set")));
}
