//! From a model's own words to a class, a number, a set of tags or an object.

use std::collections::HashMap;

use serde_json::Value;

use super::{
    Scheme, fields,
    prose::{self, Kind, Vocabulary, undecorated},
    reply::{self, Unparsed},
    tally::Class,
};
use crate::{
    base::text,
    cases::{
        field::{as_text, name_key},
        label, loose_json,
    },
    config::{Lists, ScoreConfig},
    record::Failure,
};

/// The keys under which a model puts its answer when it replies in JSON unasked.
const ANSWER_KEYS: [&str; 9] =
    ["final answer", "answer", "label", "labels", "tags", "category", "class", "classification", "result"];
/// Enough for `-$1,250,000.50`.
const NUMBER_TOKENS: usize = 12;
const MAX_CLASS_TOKENS: usize = 24;

/// An answer, and whether reading it took a repair.
pub struct Read<T>(pub T, pub bool);

/// The other ways to write a class.
pub struct Wording {
    /// `[score] map`, by the key of the model's word.
    map: HashMap<String, String>,
    /// Without brackets and underscores. None where two classes share that form.
    loose: HashMap<String, Option<Class>>,
    /// The classes that mean no and yes.
    truths: Option<[Class; 2]>,
    longest: usize,
}

/// `card arrival` for `Card_Arrival`. A sign is no joint: `-1` is not `1`.
fn loose_key(words: &str) -> String {
    let is_joined = !words.starts_with(['-', '_']) && !words.ends_with(['-', '_']);
    if is_joined { name_key(words) } else { label::key(words) }
}

/// Without what any parser of text or numbers would pass over.
fn unquoted(answer: &str) -> &str {
    answer
        .trim_matches(|c: char| c.is_whitespace() || "\"'`*“”「」。".contains(c))
        .trim_end_matches(['.', '"', '*'])
}

/// The answer of a reply that is a JSON object, where the config names no path to it.
fn unwrapped(answer: &str) -> Option<Value> {
    let inside = |value: &Value| {
        let fields = value.as_object()?;
        let named =
            |key: &&str| fields.iter().find(|(name, _)| name_key(name) == *key).map(|(_, value)| value);
        ANSWER_KEYS.iter().find_map(named).or(fields.values().next().filter(|_| fields.len() == 1)).cloned()
    };
    inside(&reply::json_in(answer, |value| inside(value).is_some()).ok()?.0)
}

impl Wording {
    pub fn new(classes: &[String], config: &ScoreConfig) -> Self {
        let mut loose = HashMap::new();
        for (name, class) in classes.iter().zip(0..) {
            loose
                .entry(loose_key(undecorated(name)))
                .and_modify(|shared| *shared = None)
                .or_insert(Some(class));
        }
        // Among more than two classes, 1 and N are a rating and an initial.
        let meaning = |truth| {
            let says =
                |name: &String| label::truth(name) == Some(truth) && (classes.len() == 2 || name.len() > 1);
            classes.iter().position(says).map(|at| at as Class)
        };
        let words = classes.iter().chain(config.map.keys());
        Self {
            map: config.map.iter().map(|(word, label)| (label::key(word), label.to_string())).collect(),
            loose,
            truths: meaning(false).zip(meaning(true)).map(Into::into),
            longest: words
                .map(|word| text::tokens(word).count())
                .max()
                .unwrap_or(0)
                .clamp(7, MAX_CLASS_TOKENS),
        }
    }

    fn mapped<'a>(&'a self, answer: &'a str) -> &'a str {
        let mapped = (!self.map.is_empty()).then(|| self.map.get(&label::key(answer)));
        mapped.flatten().map_or(answer, String::as_str)
    }

    fn truth(&self, word: &str) -> Option<Class> {
        Some(self.truths?[usize::from(label::truth(word)?)])
    }
}

impl Scheme {
    fn class_called(&self, words: &str) -> Option<Class> {
        let wording = &self.wording;
        // "4/5" and "4 out of 5", where 5 is the top of the scale.
        let rating = || {
            let (stars, top) = words.split_once('/').or_else(|| words.split_once(" out of "))?;
            let highest = self.classes.iter().filter_map(|class| label::number(class)).reduce(f64::max);
            let is_top = label::number(top)? == highest?;
            self.class(stars).filter(|_| is_top && self.classes.len() > 2)
        };
        self.class(wording.mapped(words))
            .or_else(|| *wording.loose.get(&loose_key(words))?)
            .or_else(|| wording.truth(words).filter(|_| words.len() > 1 && words.is_ascii()))
            .or_else(rating)
    }

    pub(super) fn class_in(&self, answer: &str) -> Option<Read<Class>> {
        if let Some(class) = self.class(self.wording.mapped(answer)) {
            return Some(Read(class, false));
        }
        let meaning = |words: &str| self.class_called(words);
        let vocabulary = Vocabulary { meaning: &meaning, longest: self.wording.longest, kind: Kind::Classes };
        let bare = meaning(unquoted(answer)).or_else(|| self.wording.truth(undecorated(answer)));
        bare.or_else(|| repaired(answer, &vocabulary)).map(|class| Read(class, true))
    }

    pub(super) fn number_in(&self, answer: &str) -> Option<Read<f64>> {
        if let Some(number) = label::number(self.wording.mapped(unquoted(answer))) {
            return Some(Read(number, false));
        }
        let meaning = |words: &str| match words.split_once('/') {
            Some((above, below)) => {
                Some(label::number(above)? / label::number(below)?).filter(|ratio| ratio.is_finite())
            }
            None => label::number(words),
        };
        let vocabulary = Vocabulary { meaning: &meaning, longest: NUMBER_TOKENS, kind: Kind::Numbers };
        repaired(answer, &vocabulary).map(|number| Read(number, true))
    }

    /// `None` if the answer is not the label.
    pub(super) fn text_in(&self, answer: &str, label: &str) -> Option<Read<()>> {
        if label::key(unquoted(self.wording.mapped(unquoted(answer)))) == label::key(unquoted(label)) {
            return Some(Read((), false));
        }
        let bare = |words: &str| {
            let key = label::key(words);
            ["the ", "a ", "an "]
                .iter()
                .find_map(|article| key.strip_prefix(article))
                .unwrap_or(&key)
                .to_owned()
        };
        let label = bare(undecorated(label));
        let meaning = |words: &str| (bare(words) == label).then_some(());
        let longest = (text::tokens(&label).count() + 2).min(MAX_CLASS_TOKENS);
        repaired(answer, &Vocabulary { meaning: &meaning, longest, kind: Kind::Open })
            .map(|()| Read((), true))
    }

    /// In the data's spelling. `None` if the answer is no list, and names none of the tags.
    pub(super) fn tags_in(&self, answer: &str) -> Option<Read<Vec<String>>> {
        let plain = self.tags_listed(&answer.into());
        let is_known = |tags: &[String]| tags.iter().all(|tag| self.class(tag).is_some());
        if let Some(list) = loose_json::parse(answer).filter(Value::is_array) {
            let is_json = serde_json::from_str::<Value>(answer).is_ok();
            let Read(tags, repaired) = self.tags_listed(&list);
            return Some(Read(tags, repaired || !is_json));
        }
        if is_known(&plain.0) {
            return Some(plain);
        }
        let is_list = |value: &Value| value.as_array().is_some_and(|tags| tags.iter().all(Value::is_string));
        let announced = || {
            let marked = prose::marked(answer).into_iter().next().filter(|marked| !marked.is_doubted())?;
            let is_bulleted = marked.text.starts_with(['-', '•', '1']);
            Some(marked.text.split(if is_bulleted { "\n\n" } else { "\n" }).next()?.into())
        };
        let inner =
            unwrapped(answer).or_else(|| Some(reply::json_in(answer, is_list).ok()?.0)).or_else(announced);
        let last_line = || {
            let last = answer
                .rsplit(['\n', ':'])
                .next()
                .filter(|last| !prose::is_doubtful(&answer[..answer.len() - last.len()]))?;
            Some(self.tags_listed(&last.into()).0).filter(|tags| is_known(tags) && !last.trim().is_empty())
        };
        match inner.map(|inner| self.tags_listed(&inner).0) {
            Some(tags) => Some(Read(tags, true)),
            None if answer.contains(':') || answer.contains("\n\n") => {
                last_line().map(|tags| Read(tags, true))
            }
            None => None,
        }
        .or_else(|| {
            (self.classes.is_empty() || plain.0.iter().any(|tag| self.class(tag).is_some())).then_some(plain)
        })
    }

    fn tags_listed(&self, list: &Value) -> Read<Vec<String>> {
        let (mut tags, mut repaired) = (Vec::new(), false);
        let list = list
            .as_str()
            .filter(|text| loose_json::parse(text).is_none())
            .map(undecorated)
            .map_or(list.clone(), Into::into);
        for written in label::tags(&list) {
            let bare = undecorated(reply::unnumbered(written.trim_start_matches(['-', '•', '#', ' '])));
            let named =
                |words: &str| self.class_called(undecorated(words)).map(|class| self.name(class).to_owned());
            let several =
                || bare.replace(" and ", ",").trim_start_matches("and ").split(',').map(named).collect();
            match self.class(self.wording.mapped(&written)) {
                Some(class) => tags.push(self.name(class).to_owned()),
                None => {
                    let known: Option<Vec<String>> = named(bare).map(|tag| vec![tag]).or_else(several);
                    repaired |= known.is_some();
                    let own = if list.is_array() { &written } else { bare };
                    tags.extend(known.unwrap_or_else(|| vec![self.wording.mapped(own).to_owned()]));
                }
            }
        }
        Read(tags, repaired)
    }

    pub(super) fn object_in(&self, answer: &str) -> Result<Read<Value>, Unparsed> {
        let is_empty = |value: &Value| value.as_array().is_some_and(Vec::is_empty);
        let wrapped = |value: &Value| {
            let fields = value.as_object().filter(|_| !self.fields.knows(value))?;
            let is_answer =
                |inner: &&Value| self.fields.knows(inner) || (is_empty(inner) && fields.len() == 1);
            fields.values().find(is_answer).cloned()
        };
        let is_set = self.config.lists == Some(Lists::Set);
        let wanted = |value: &Value| {
            self.fields.knows(value) || wrapped(value).is_some() || (is_set && is_empty(value))
        };
        let no_object = || {
            let cause = format!("the labels are objects, but the answer {:?} is not", text::line(answer, 80));
            Unparsed(Failure::NoAnswer, Some(cause))
        };
        match reply::json_in(answer, wanted) {
            Ok((value, repaired)) => match wrapped(&value) {
                Some(inner) => Ok(Read(fields::unpacked(inner), true)),
                None if self.fields.knows(&value) || fields::is_blank(&value) || self.fields.are_calls() => {
                    Ok(Read(fields::unpacked(value), repaired))
                }
                None if !value.is_object() && !value.is_array() => Err(no_object()),
                None => {
                    Err(Unparsed(Failure::NoAnswer, Some("the JSON has none of the label's fields".into())))
                }
            },
            Err(_) if self.fields.are_calls() => Ok(Read(Value::Null, false)),
            Err(_) if label::is_nothing(answer) => Ok(Read(Value::Null, true)),
            // The reply was JSON, or the path would have found nothing.
            Err(_) if self.config.answer.is_some() => Err(no_object()),
            Err(unparsed) => Err(unparsed),
        }
    }
}

/// The answer inside JSON that was not asked for, or inside prose.
fn repaired<T: Copy + PartialEq>(answer: &str, vocabulary: &Vocabulary<T>) -> Option<T> {
    match unwrapped(answer) {
        Some(inner) => vocabulary.answer_in(&as_text(&inner)),
        None => vocabulary.answer_in(answer),
    }
}
