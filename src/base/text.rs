//! Text as it is compared, split and shown, in scripts with and without spaces.

use std::{borrow::Cow, path::Path};

use unicode_normalization::{UnicodeNormalization, char::is_combining_mark};

use super::{AtPath, Error, Result};

/// A text file that a person wrote, with plain line ends.
pub fn read(path: &Path) -> Result<String> {
    match encoding_rs::UTF_8.decode(&std::fs::read(path).at(path)?) {
        (text, _, false) => Ok(text.replace("\r\n", "\n")),
        _ => Err(Error::input(format!("{} is not UTF-8", path.display())).hint("save it as UTF-8")),
    }
}

/// Han, kana and hangul: a character carries about as much as a short word.
pub fn is_cjk(c: char) -> bool {
    matches!(c as u32, 0x3040..=0x30FF | 0x3400..=0x9FFF | 0xAC00..=0xD7AF | 0xF900..=0xFAFF | 0x20000..=0x323AF)
}

/// Lower case at one width, with runs of white space as one space.
pub fn fold(text: &str) -> String {
    let lower = if text.is_ascii() {
        text.to_ascii_lowercase()
    } else {
        text.nfkc().collect::<String>().to_lowercase()
    };
    let mut folded = String::with_capacity(lower.len() + 1);
    folded.extend(lower.split_whitespace().flat_map(|word| [word, " "]));
    folded.pop();
    folded
}

/// Splits without loss into words, single CJK characters and single other characters.
pub fn tokens(text: &str) -> impl Iterator<Item = &str> {
    let in_word = |c: char| c.is_alphanumeric() && !is_cjk(c);
    let mut rest = text;
    std::iter::from_fn(move || {
        let first = rest.chars().next()?;
        let end =
            if in_word(first) { rest.find(|c| !in_word(c)).unwrap_or(rest.len()) } else { first.len_utf8() };
        let token;
        (token, rest) = rest.split_at(end);
        Some(token)
    })
}

/// Whether `part` stands in `text` other than inside a longer word or number.
pub fn holds_whole(text: &str, part: &str) -> bool {
    let mut from = 0;
    while let Some(start) = text.get(from..).and_then(|rest| Some(from + rest.find(part)?)) {
        if !is_joined(&text[..start], &text[start..])
            && !is_joined(&text[..start + part.len()], &text[start + part.len()..])
        {
            return true;
        }
        from = start + part.chars().next().map_or(1, char::len_utf8);
    }
    false
}

/// Whether one word or number runs from the end of `left` into `right`. Scripts without spaces show no word's end.
fn is_joined(left: &str, right: &str) -> bool {
    const MULTIPLES: &str = "十百千万萬亿億";
    // Thai, Lao, Tibetan, Burmese and Khmer.
    let is_unspaced = |c: char| is_cjk(c) || matches!(c as u32, 0x0E00..=0x109F | 0x1780..=0x17FF);
    let in_word =
        |c: char| c.is_numeric() || ((c.is_alphabetic() || is_combining_mark(c)) && !is_unspaced(c));
    let is_numeral = |c: char| "〇零一二两三四五六七八九".contains(c) || MULTIPLES.contains(c);
    let (mut before, mut after) = (left.chars().rev(), right.chars());
    let (Some(last), Some(next)) = (before.next(), after.next()) else { return false };
    match (last, next) {
        ('.' | ',', _) if next.is_numeric() => before.next().is_some_and(char::is_numeric),
        (_, '.' | ',') if last.is_numeric() => after.next().is_some_and(char::is_numeric),
        // A sign, and no hyphen.
        ('-' | '−', _) => next.is_numeric() && !before.next().is_some_and(in_word),
        _ if last.is_numeric() && MULTIPLES.contains(next) => true,
        _ => (in_word(last) && in_word(next)) || (is_numeral(last) && is_numeral(next)),
    }
}

/// Search terms: folded words, and pairs of neighbouring CJK characters.
pub fn terms(text: &str) -> Vec<String> {
    terms_of_folded(&fold(text)).map(String::from).collect()
}

pub fn terms_of_folded(folded: &str) -> impl Iterator<Item = &str> {
    let (mut end, mut was_cjk) = (0, false);
    tokens(folded).filter_map(move |token| {
        let (start, cjk) = (end, token.starts_with(is_cjk));
        let ends_a_pair = cjk && was_cjk;
        (end, was_cjk) = (end + token.len(), cjk);
        match folded[end..].chars().next().filter(|&next| cjk && is_cjk(next)) {
            Some(next) => Some(&folded[start..end + next.len_utf8()]),
            None => Some(token).filter(|token| !ends_a_pair && token.starts_with(char::is_alphanumeric)),
        }
    })
}

/// Whether a terminal would obey it, or would show what follows out of order.
pub fn is_active(c: char) -> bool {
    (c.is_control() && c != '\n' && c != '\t')
        || matches!(c, '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}')
}

/// Replaces the active characters.
pub fn inert(text: &str) -> Cow<'_, str> {
    if text.contains(is_active) {
        text.replace("\r\n", "\n").replace(is_active, "\u{FFFD}").into()
    } else {
        text.into()
    }
}

/// At most `limit` characters: the start and the end, with the gap marked.
pub fn clip(text: &str, limit: usize) -> Cow<'_, str> {
    let length = text.chars().count();
    if length <= limit {
        return text.into();
    }
    let head: String = text.chars().take(limit * 2 / 3).collect();
    let tail: String = text.chars().skip(length - limit / 3).collect();
    format!("{head} [… {} characters left out …] {tail}", length - limit).into()
}

/// One inert line of at most `limit` characters.
pub fn line(text: &str, limit: usize) -> String {
    let joined = inert(text).split_whitespace().collect::<Vec<_>>().join(" ");
    match joined.char_indices().nth(limit) {
        Some(_) => joined.chars().take(limit.saturating_sub(1)).chain(['…']).collect(),
        None => joined,
    }
}

/// The number of the line that holds this byte, from 1.
pub fn line_at(text: &str, byte: usize) -> usize {
    1 + text.as_bytes()[..byte].iter().filter(|&&byte| byte == b'\n').count()
}

/// A Markdown code block that `text` cannot close.
pub fn fenced(text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat((longest + 1).max(3));
    format!("{fence}\n{}\n{fence}", text.trim_end_matches('\n'))
}

/// "1 case", "2 cases".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// A rough token count, for estimates made before any call.
pub fn estimate_tokens(text: &str) -> u64 {
    let cjk = text.chars().filter(|&c| is_cjk(c)).count();
    (cjk + (text.chars().count() - cjk).div_ceil(4)) as u64
}

/// The reasoning before the reply, and the reply. Some servers leave the opening tag out.
pub fn split_reasoning(reply: &str) -> (Option<&str>, &str) {
    let reply = reply.trim_start_matches('\u{FEFF}').trim();
    match (reply.split_once("</think>"), reply.strip_prefix("<think>")) {
        (Some((thought, rest)), _) if !reply.starts_with(['{', '[', '`']) => {
            (Some(thought.trim_start_matches("<think>").trim()), rest.trim())
        }
        (_, Some(unfinished)) => (Some(unfinished.trim()), ""),
        _ => (None, reply),
    }
}

/// CSV in which no cell is one that a spreadsheet would run.
pub fn spreadsheet<const N: usize>(rows: impl IntoIterator<Item = [impl AsRef<str>; N]>) -> String {
    let cell = |cell: &str| {
        let is_formula = cell.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
        format!("{}{}", if is_formula { "'" } else { "" }, inert(cell))
    };
    // Quoted throughout, so that a spreadsheet that splits on semicolons finds no cell inside one.
    let mut writer = csv::WriterBuilder::new().quote_style(csv::QuoteStyle::Always).from_writer(Vec::new());
    for row in rows {
        writer.write_record(row.map(|text| cell(text.as_ref()))).expect("memory takes every row");
    }
    String::from_utf8_lossy(&writer.into_inner().expect("memory takes every row")).into()
}
