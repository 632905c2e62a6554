//! A diff word by word, and in Chinese character by character.

use std::time::{Duration, Instant};

use serde::Serialize;
use similar::{Algorithm, DiffTag, capture_diff_slices_deadline, group_diff_ops};

use crate::base::text;

const CONTEXT_LINES: usize = 2;
/// A prompt may be one long line, so unchanged text is also cut by length.
const CONTEXT_CHARS: usize = 160;
/// After this, the rest of a file's diff is coarser, but still right.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Mark {
    Same,
    Removed,
    Added,
}

#[derive(Debug, Serialize)]
pub struct Hunk {
    /// Where it starts in the new text, from 1.
    pub line: usize,
    pub spans: Vec<(Mark, String)>,
}

pub fn hunks(old: &str, new: &str) -> Vec<Hunk> {
    let deadline = Instant::now() + PATIENCE;
    let [old, new] = [old, new].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
    let changes = capture_diff_slices_deadline(Algorithm::Patience, &old, &new, Some(deadline));
    let hunk = |group: Vec<similar::DiffOp>| {
        let mut hunk = Hunk { line: group[0].new_range().start + 1, spans: Vec::new() };
        for change in group {
            let (old, new) = (old[change.old_range()].concat(), new[change.new_range()].concat());
            match change.tag() {
                DiffTag::Equal => hunk.push(Mark::Same, &new),
                _ => hunk.reword(&old, &new, deadline),
            }
        }
        hunk.shorten();
        hunk
    };
    group_diff_ops(changes, CONTEXT_LINES).into_iter().map(hunk).collect()
}

impl Hunk {
    fn push(&mut self, mark: Mark, text: &str) {
        match self.spans.last_mut() {
            _ if text.is_empty() => {}
            Some((last, span)) if *last == mark => *span += text,
            _ => self.spans.push((mark, text.into())),
        }
    }

    fn reword(&mut self, old: &str, new: &str, deadline: Instant) {
        let [old, new] = [old, new].map(|text| text::tokens(text).collect::<Vec<_>>());
        let changes = capture_diff_slices_deadline(Algorithm::Myers, &old, &new, Some(deadline));
        let (mut old_done, mut new_done) = (0, 0);
        for (place, change) in changes.iter().enumerate() {
            let same = &new[change.new_range()];
            // One space or character between two changes is a coincidence, and would shred the sentence.
            let is_chance = same.len() == 1 && same != ["\n"] && place > 0 && place + 1 < changes.len();
            if change.tag() == DiffTag::Equal && !is_chance {
                self.push(Mark::Removed, &old[old_done..change.old_range().start].concat());
                self.push(Mark::Added, &new[new_done..change.new_range().start].concat());
                self.push(Mark::Same, &same.concat());
                (old_done, new_done) = (change.old_range().end, change.new_range().end);
            }
        }
        self.push(Mark::Removed, &old[old_done..].concat());
        self.push(Mark::Added, &new[new_done..].concat());
    }

    /// Keeps only the unchanged text that is near a change.
    fn shorten(&mut self) {
        let last = self.spans.len() - 1;
        for (place, (mark, span)) in self.spans.iter_mut().enumerate() {
            let [head, tail] = [place > 0, place < last].map(|near| usize::from(near) * CONTEXT_CHARS);
            let chars: Vec<char> = span.chars().collect();
            if *mark == Mark::Same && chars.len() > head + tail + CONTEXT_CHARS {
                let gap = &chars[head..chars.len() - tail];
                self.line += if place == 0 { gap.iter().filter(|&&c| c == '\n').count() } else { 0 };
                *span = chars[..head]
                    .iter()
                    .chain(&[' ', '…', ' '])
                    .chain(&chars[chars.len() - tail..])
                    .collect();
            }
        }
    }

    /// As `git diff --word-diff` marks it.
    pub fn plain(&self) -> String {
        let marked = |(mark, span): &(Mark, String)| {
            let (open, close) = [("", ""), ("[-", "-]"), ("{+", "+}")][*mark as usize];
            let lines = span.split('\n').map(|line| match line {
                "" => String::new(),
                line => format!("{open}{line}{close}"),
            });
            lines.collect::<Vec<_>>().join("\n")
        };
        self.spans.iter().map(marked).collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::base::seeded;

    fn plain(old: &str, new: &str) -> String {
        hunks(old, new).iter().map(Hunk::plain).collect()
    }

    #[test]
    fn neighbouring_words_change_as_one_phrase() {
        assert_eq!(
            plain("Call it very bad now.\n", "Call it quite good now.\n"),
            "Call it [-very bad-]{+quite good+} now.\n"
        );
    }

    #[test]
    fn a_long_chinese_line_shows_only_what_is_near_the_change() {
        let filler = "先读完整段对话，再逐条判断。".repeat(500);
        let shown =
            plain(&format!("{filler}退款不算投诉。{filler}"), &format!("{filler}退款一律算投诉。{filler}"));
        assert!(shown.contains("退款[-不-]{+一律+}算投诉") && shown.chars().count() < 400, "{shown}");
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn the_spans_spell_both_texts(old in "[ab好坏。 \n]{0,40}", new in "[ab好坏。 \n]{0,40}") {
            let mut hunk = Hunk { line: 1, spans: Vec::new() };
            hunk.reword(&old, &new, Instant::now() + PATIENCE);
            let without = |left_out| hunk.spans.iter().filter(|(mark, _)| *mark != left_out).map(|(_, span)| span.as_str()).collect::<String>();
            prop_assert_eq!((without(Mark::Added), without(Mark::Removed)), (old, new));
        }
    }
}
