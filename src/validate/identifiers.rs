//! Names, addresses and numbers from private cases, which must not get into the harness and so into git.

use std::{ops::Range, sync::LazyLock};

use regex::Regex;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    Author, Rule, Violation, line_at,
    words::{self, WORD, Word},
};
use crate::{
    base::{regex, text::is_cjk},
    cases::Cases,
    record::{Files, Split},
};

/// An e-mail address, or a number of six digits or more.
static CODE: LazyLock<Regex> = LazyLock::new(|| {
    let forms = r"[A-Za-z0-9._+-]+@[A-Za-z0-9-]+(?:\.[A-Za-z0-9-]+)+|[0-9](?:[ -]?[0-9]){5,}";
    regex(forms)
});

/// Common Chinese surnames, without most of those that are everyday words too.
const SURNAMES: &str = "王李张張刘劉陈陳杨楊黄黃赵趙吴吳周徐孙孫朱胡郭林罗羅郑鄭梁宋唐邓鄧韩韓冯馮曹彭肖董潘袁\
                        蔡蒋蔣杜魏苏蘇吕呂丁卢盧沈姚姜崔谭譚汪廖贾賈韦韋邹鄒孟秦邱薛尹";
/// What more cases hold is a term of the trade, such as a product's name.
const MOST_CASES: usize = 2;

/// A stretch of text that could name someone.
struct Mention {
    /// The same in any letter case.
    key: u64,
    range: Range<usize>,
    shape: Shape,
}

#[derive(Clone, Copy, PartialEq)]
enum Shape {
    /// An address, a number, capitalised words in a row, or a Chinese name.
    Identifier,
    /// One word, capitalised within a sentence.
    ProperNoun,
    Word,
    /// Two words in a row, by their keys.
    Pair([u64; 2]),
}

/// How the cases use a mention.
#[derive(Default)]
struct Usage {
    cases: usize,
    last_case: Option<usize>,
    was_shown: bool,
    as_identifier: bool,
    as_proper_noun: bool,
}

pub fn check(cases: &Cases, author: Author, before: &Files, after: &Files) -> Vec<Violation> {
    let old = Vec::from_iter(before.values().flat_map(|file| mentions(&file.text())));
    let count = |shape| old.iter().filter(|mention| mention.shape == shape).count();
    // German gives every noun a capital.
    let capitals_tell = count(Shape::ProperNoun) * 4 <= count(Shape::Word);
    let old = FxHashSet::from_iter(old.iter().map(|mention| mention.key));
    let new = Vec::from_iter(before.changes(after).into_iter().map(|change| {
        let text = change.texts().1;
        let mut found = mentions(&text);
        found.retain(|mention| !old.contains(&mention.key));
        (change.path, text, found)
    }));
    let usages = usages(cases, author, new.iter().flat_map(|(.., found)| found));
    let rare = |key: u64| usages.get(&key).filter(|usage| usage.was_shown && usage.cases <= MOST_CASES);
    let names_someone = |mention: &&Mention| {
        rare(mention.key).is_some_and(|usage| match mention.shape {
            Shape::Identifier => true,
            Shape::ProperNoun => capitals_tell,
            Shape::Word => capitals_tell && usage.as_proper_noun,
            Shape::Pair(words) => usage.as_identifier || words.into_iter().all(|word| rare(word).is_some()),
        })
    };
    let remedy = "state the general rule without it, since the harness is committed";
    let mut violations = Vec::new();
    for (path, text, found) in &new {
        for range in joined(found.iter().filter(names_someone).map(|mention| mention.range.clone()).collect())
        {
            let problem = format!("{:?} comes from a private case", &text[range.clone()]);
            violations.push(Rule::Copy.broken(path, problem, remedy).at(line_at(text, range.start)));
        }
    }
    violations
}

fn usages<'a>(
    cases: &Cases,
    author: Author,
    wanted: impl Iterator<Item = &'a Mention>,
) -> FxHashMap<u64, Usage> {
    let mut usages = FxHashMap::from_iter(wanted.map(|mention| (mention.key, Usage::default())));
    let searched = if usages.is_empty() { &[] } else { &cases.all[..] };
    for (place, case) in searched.iter().enumerate() {
        for mention in mentions(&case.shown()) {
            let Some(usage) = usages.get_mut(&mention.key) else { continue };
            usage.cases += usize::from(usage.last_case.replace(place) != Some(place));
            usage.was_shown |= case.split == Split::Train || !matches!(author, Author::Editor(_));
            usage.as_identifier |= mention.shape == Shape::Identifier;
            usage.as_proper_noun |= mention.shape == Shape::ProperNoun;
        }
    }
    usages
}

fn mentions(text: &str) -> Vec<Mention> {
    let code = |found: regex::Match| {
        let signs = found.as_str().chars().filter(char::is_ascii_alphanumeric);
        let key = words::hash(&words::split(&String::from_iter(signs)));
        Mention { key, range: found.range(), shape: Shape::Identifier }
    };
    let mut mentions = Vec::from_iter(CODE.find_iter(text).map(code));
    let mut add = |run: &[Word], shape| {
        mentions.push(Mention { key: words::hash(run), range: run[0].start..run[run.len() - 1].end, shape })
    };
    let written = |word: &Word| &text[word.start..word.end];
    let gap = |[first, second]: &[Word; 2]| text.get(first.end..second.start);
    let is_word =
        |word: &Word| word.weight == WORD && written(word).chars().nth(1).is_some_and(char::is_alphabetic);
    let is_capitalised = |word: &Word| {
        written(word).starts_with(char::is_uppercase) && written(word).ends_with(char::is_lowercase)
    };
    let all = words::split(text);
    for (at, word) in all.iter().enumerate() {
        let with_previous = all[..=at].last_chunk();
        if is_word(word) {
            let is_within = with_previous.is_some_and(|pair| matches!(gap(pair), Some(" " | ", " | "")));
            add(&[*word], if is_within && is_capitalised(word) { Shape::ProperNoun } else { Shape::Word });
        }
        if let Some(pair) = with_previous.filter(|pair| gap(pair) == Some(" ") && pair.iter().all(is_word)) {
            let words = Shape::Pair(pair.map(|word| words::hash(&[word])));
            add(pair, if pair.iter().all(is_capitalised) { Shape::Identifier } else { words });
        }
        if word.weight < WORD && SURNAMES.contains(written(word)) {
            let given = text[word.end..].chars().take(2).take_while(|&c| is_cjk(c)).count();
            // As "week", it starts many words of two characters.
            (1 + usize::from(written(word) == "周")..=given)
                .filter_map(|given| all.get(at..=at + given))
                .for_each(|name| add(name, Shape::Identifier));
        }
    }
    mentions
}

/// In order, with those that overlap as one.
fn joined(mut ranges: Vec<Range<usize>>) -> Vec<Range<usize>> {
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|next, kept| {
        let overlaps = next.start < kept.end;
        kept.end = if overlaps { kept.end.max(next.end) } else { kept.end };
        overlaps
    });
    ranges
}
