//! The structure of a prompt: sections under headings, and within them pieces that can stand alone.

use std::{ops::Range, sync::LazyLock};

use regex::Regex;

use crate::base::regex;

/// Lines longer than this are prose, and split into sentences.
const LONG_LINE: usize = 160;

/// Headings other than Markdown's: 一、, 【示例】, a line in bold, an opening tag.
static OTHER_HEADING: LazyLock<Regex> = LazyLock::new(|| {
    let forms = r"^(?:[一二三四五六七八九十]+[、.．](.{1,40})|【(.{1,40})】[:：]?|\*\*([^*]{1,60})\*\*[:：]?|<([\w-]{1,40})>)$";
    regex(forms)
});

#[derive(Clone, Debug, PartialEq)]
pub struct Section<'a> {
    /// Empty for the text before the first heading.
    pub title: &'a str,
    /// 1 to 6 for Markdown's headings, 7 for other kinds, 0 for the text before the first.
    pub level: usize,
    /// In bytes, from the heading to the next one of any level.
    pub range: Range<usize>,
}

/// The lines of `text`, each with its end, and each code block as one line.
fn blocks(text: &str) -> Vec<Range<usize>> {
    let mut blocks: Vec<Range<usize>> = Vec::new();
    let mut open: Option<&str> = None;
    let mut at = 0;
    for line in text.split_inclusive('\n') {
        let trimmed = line.trim();
        let fence = ['`', '~'].map(|mark| &trimmed[..trimmed.len() - trimmed.trim_start_matches(mark).len()]);
        let fence = fence.into_iter().find(|fence| fence.len() >= 3 && !trimmed[fence.len()..].contains('`'));
        match (open, blocks.last_mut()) {
            (Some(opening), Some(block)) => {
                block.end += line.len();
                open = open.filter(|_| fence != Some(trimmed) || !trimmed.starts_with(opening));
            }
            _ => {
                blocks.push(at..at + line.len());
                open = fence;
            }
        }
        at += line.len();
    }
    blocks
}

fn heading(line: &str) -> Option<(usize, &str)> {
    let line = line.trim_start_matches('\u{FEFF}').trim_end();
    let title = line.trim_start_matches('#');
    let level = line.len() - title.len();
    if (1..=6).contains(&level) && title.starts_with(|c: char| c == ' ' || !c.is_ascii()) {
        return Some((level, title.trim()));
    }
    OTHER_HEADING.captures(line)?.iter().skip(1).flatten().next().map(|title| (7, title.as_str().trim()))
}

/// Splits all of `text`, in order.
pub fn sections(text: &str) -> Vec<Section<'_>> {
    let mut sections: Vec<Section> = Vec::new();
    for block in blocks(text) {
        match (heading(&text[block.clone()]), sections.last_mut()) {
            (None, Some(section)) => section.range.end = block.end,
            (heading, _) => {
                let (level, title) = heading.unwrap_or_default();
                sections.push(Section { title, level, range: block });
            }
        }
    }
    sections
}

/// Splits all of `text` into rules, sentences and code blocks, each with the white space after it.
pub fn pieces(text: &str) -> Vec<&str> {
    let mut starts = Vec::new();
    let mut previous = "";
    for block in blocks(text) {
        let line = &text[block.clone()];
        if starts.is_empty() || !(line.trim().is_empty() || continues(previous, line)) {
            starts.push(block.start);
        }
        if !line.trim_end().contains('\n') && line.chars().count() > LONG_LINE {
            starts.extend(sentence_starts(line).map(|offset| block.start + offset));
        }
        previous = line;
    }
    let ends = starts.iter().copied().skip(1).chain([text.len()]);
    starts.iter().zip(ends).map(|(&start, end)| &text[start..end]).collect()
}

/// Whether `line` is the rest of a sentence or list item that was wrapped.
fn continues(previous: &str, line: &str) -> bool {
    let (previous, start) = (previous.trim_end(), line.trim_start());
    let item = start.starts_with(|c: char| "-*+#`|>".contains(c) || c.is_ascii_digit());
    let open = previous.ends_with(|c: char| c.is_alphanumeric() || ",，、".contains(c))
        && heading(previous).is_none();
    let wrapped = open && (start.starts_with(char::is_lowercase) || previous.ends_with([',', '，', '、']));
    !previous.is_empty() && !item && (wrapped || start.len() < line.len())
}

fn sentence_starts(line: &str) -> impl Iterator<Item = usize> {
    static END: LazyLock<Regex> = LazyLock::new(|| regex(r"[。！？；][”」）]* *|\p{Ll}{2}[.!?] +"));
    let starts_anew = |rest: &str| rest.starts_with(|c: char| !c.is_whitespace() && !c.is_lowercase());
    END.find_iter(line).map(|end| end.end()).filter(move |&start| starts_anew(&line[start..]))
}
