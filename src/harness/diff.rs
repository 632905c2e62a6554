//! How two harnesses differ: as a patch to read, and as separate edits that can be kept or dropped.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use similar::{Algorithm, DiffTag, TextDiff, capture_diff_slices};

use super::sections::{pieces, sections};
use crate::{
    base::text,
    record::{Change, File, Files},
};

/// How far ahead a reworded piece is looked for.
const PAIRING_WINDOW: usize = 30;

pub fn unified(before: &Files, after: &Files) -> String {
    let patch = |change: Change| {
        let name = |side, file: Option<&File>| {
            file.map_or("/dev/null".into(), |_| format!("{side}/{}", change.path))
        };
        let header = format!("--- {}\n+++ {}\n", name("a", change.before), name("b", change.after));
        let (old, new) = change.texts();
        if old == new || old.contains('\0') || new.contains('\0') {
            return header + "(binary, empty, or only its mode changed)\n";
        }
        header + &TextDiff::from_lines(&*old, &*new).unified_diff().context_radius(2).to_string()
    };
    before.changes(after).into_iter().map(patch).collect()
}

/// `new` with the byte order mark and the line ends of `old`, which many tools drop when they save a file.
pub fn saved_like(old: &str, new: &str) -> String {
    let mark = if old.starts_with('\u{FEFF}') { "\u{FEFF}" } else { "" };
    let (old, new) = (&old[mark.len()..], new.replacen(mark, "", 1));
    let ends: Vec<&str> = old
        .split_inclusive('\n')
        .filter_map(|line| ["\r\n", "\n"].into_iter().find(|end| line.ends_with(end)))
        .collect();
    let usual = if old.matches("\r\n").count() * 2 > ends.len() { "\r\n" } else { "\n" };
    let [old_lines, new_lines] = [old, &new].map(|text| text.lines().collect::<Vec<_>>());
    let mut text = mark.to_owned();
    for op in capture_diff_slices(Algorithm::Patience, &old_lines, &new_lines) {
        for (line, was) in new_lines[op.new_range()].iter().zip(op.old_range().start..) {
            text.extend(
                [line, ends.get(was).filter(|_| op.tag() == DiffTag::Equal).unwrap_or(&usual)]
                    .map(|part| *part),
            );
        }
    }
    if !new.ends_with('\n') {
        text.truncate(text.trim_end_matches(['\r', '\n']).len());
    }
    text
}

/// One rule, sentence or block that is added, removed or reworded; or one whole file.
#[derive(Clone, Debug, PartialEq)]
pub struct Edit {
    pub path: String,
    /// Where `added` starts in the new file, from 1.
    pub line: usize,
    pub removed: String,
    pub added: String,
    /// The heading that it falls under in the old file.
    pub section: String,
}

impl Edit {
    /// Its lines, behind `-` and `+`.
    pub fn diff(&self) -> String {
        let marked = |mark, text: &str| {
            text.trim_end().lines().map(|line| format!("{mark}{line}\n")).collect::<String>()
        };
        marked('-', &self.removed) + &marked('+', &self.added)
    }
}

enum Segment {
    /// Unchanged but for the white space at its end.
    Same {
        old: String,
        new: String,
    },
    Edit(usize),
}

enum Plan {
    Whole(usize),
    Segments(Vec<Segment>),
}

/// The difference between two sets of files. A hunk of twelve new rules is twelve edits.
pub struct Edits {
    pub list: Vec<Edit>,
    before: Files,
    after: Files,
    plans: BTreeMap<String, Plan>,
}

impl Edits {
    pub fn between(before: &Files, after: &Files) -> Self {
        let mut edits =
            Self { list: Vec::new(), before: before.clone(), after: after.clone(), plans: BTreeMap::new() };
        for change in before.changes(after) {
            let first = edits.list.len();
            let texts = change.before.and_then(File::as_str).zip(change.after.and_then(File::as_str));
            let segments = texts.map(|(old, new)| edits.split(change.path, old, new));
            let plan =
                segments.filter(|_| edits.list.len() > first).map(Plan::Segments).unwrap_or_else(|| {
                    let (old, new) = change.texts();
                    let (path, section) = (change.path.into(), String::new());
                    edits.list.push(Edit { path, line: 1, removed: old.into(), added: new.into(), section });
                    Plan::Whole(first)
                });
            edits.plans.insert(change.path.into(), plan);
        }
        edits
    }

    fn split(&mut self, path: &str, old: &str, new: &str) -> Vec<Segment> {
        let sections = sections(old);
        let (mut offset, mut line) = (0, 1);
        let mut segments = Vec::new();
        for (removed, added) in align(&pieces(old), &pieces(new)) {
            if removed.trim_end() == added.trim_end() {
                segments.push(Segment::Same { old: removed.into(), new: added.into() });
            } else {
                // An insertion just before a heading belongs to the section above it.
                let inside = offset + usize::from(!removed.is_empty());
                let above = sections.partition_point(|section| section.range.start < inside);
                let section =
                    sections[..above].last().map(|section| section.title.into()).unwrap_or_default();
                segments.push(Segment::Edit(self.list.len()));
                self.list.push(Edit {
                    path: path.into(),
                    line,
                    removed: removed.into(),
                    added: added.into(),
                    section,
                });
            }
            offset += removed.len();
            line += added.matches('\n').count();
        }
        segments
    }

    /// The old files with only the edits that `keep` accepts, by their place in the list.
    pub fn apply(&self, keep: impl Fn(usize) -> bool) -> Files {
        let mut files = self.before.clone();
        for (path, plan) in &self.plans {
            let kept = |segment: &Segment| matches!(segment, Segment::Edit(edit) if keep(*edit));
            let file = match plan {
                Plan::Whole(edit) if keep(*edit) => self.after.get(path).cloned(),
                Plan::Segments(segments) if segments.iter().any(kept) => {
                    Some(self.after[path].with(self.join(segments, &keep)))
                }
                _ => continue,
            };
            match file {
                Some(file) => files.insert(path.clone(), file),
                None => files.remove(path),
            };
        }
        files
    }

    fn join(&self, segments: &[Segment], keep: &impl Fn(usize) -> bool) -> String {
        let mut text = String::new();
        let mut lost_line_end = "";
        for segment in segments {
            let (chosen, other, restored) = match segment {
                Segment::Same { old, new } => (new, old, false),
                Segment::Edit(edit) if keep(*edit) => {
                    (&self.list[*edit].added, &self.list[*edit].removed, false)
                }
                Segment::Edit(edit) => (&self.list[*edit].removed, &self.list[*edit].added, true),
            };
            if chosen.is_empty() {
                continue;
            }
            // A piece that ends one version's text must not run into a piece from the other's.
            if restored {
                text += lost_line_end;
            }
            text += chosen;
            lost_line_end =
                if chosen.ends_with(char::is_whitespace) { "" } else { &other[other.trim_end().len()..] };
            if restored {
                text += std::mem::take(&mut lost_line_end);
            }
        }
        text
    }

    /// The sections that are touched, by path and heading.
    pub fn sections(&self) -> BTreeSet<(&str, &str)> {
        self.list.iter().map(|edit| (edit.path.as_str(), edit.section.as_str())).collect()
    }
}

/// Pairs each old piece with its new form. A piece without a partner is paired with nothing.
fn align<'a>(old: &[&'a str], new: &[&'a str]) -> Vec<(&'a str, &'a str)> {
    let keys = |pieces: &[&'a str]| pieces.iter().map(|piece| piece.trim_end()).collect::<Vec<_>>();
    let mut pairs = Vec::new();
    for op in capture_diff_slices(Algorithm::Patience, &keys(old), &keys(new)) {
        let (old, mut new) = (&old[op.old_range()], &new[op.new_range()]);
        if op.tag() == DiffTag::Equal || old.len() == new.len() {
            pairs.extend(old.iter().copied().zip(new.iter().copied()));
            continue;
        }
        for &piece in old {
            let Some(partner) = new.iter().take(PAIRING_WINDOW).position(|other| alike(piece, other)) else {
                pairs.push((piece, ""));
                continue;
            };
            pairs.extend(new[..partner].iter().map(|&added| ("", added)));
            pairs.push((piece, new[partner]));
            new = &new[partner + 1..];
        }
        pairs.extend(new.iter().map(|&added| ("", added)));
    }
    pairs
}

fn alike(a: &str, b: &str) -> bool {
    let [a, b] = [a, b].map(|text| text::terms(text).into_iter().collect::<HashSet<_>>());
    4 * a.intersection(&b).count() > a.len() + b.len()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::base::seeded;

    fn prompt(text: &str) -> Files {
        Files::from_iter([("p.md".to_owned(), File::plain(text))])
    }

    #[test]
    fn each_new_rule_is_an_edit_and_can_be_dropped_alone() {
        let edits = Edits::between(
            &prompt("# Rules\n- Old."),
            &prompt("# Rules\n- Old.\n- One,\n  wrapped.\n- Two.\n"),
        );
        assert_eq!(
            edits.list.iter().map(Edit::diff).collect::<Vec<_>>(),
            ["+- One,\n+  wrapped.\n", "+- Two.\n"]
        );
        assert_eq!((edits.list[1].line, edits.list[1].section.as_str()), (5, "Rules"));
        assert_eq!(edits.apply(|edit| edit == 1), prompt("# Rules\n- Old.\n- Two.\n"));
    }

    #[test]
    fn sentences_of_a_long_chinese_line_are_separate_edits() {
        let old = "先读完整段对话，再逐条判断。".repeat(14);
        let edits = Edits::between(&prompt(&old), &prompt(&format!("{old}退款算投诉。催单不算投诉。")));
        assert_eq!(edits.list.len(), 2);
        assert_eq!(edits.apply(|edit| edit == 1), prompt(&format!("{old}催单不算投诉。")));
    }

    #[test]
    fn a_restored_line_starts_on_its_own_line() {
        let edits = Edits::between(&prompt("- A\n- B\n- C\n"), &prompt("- A"));
        assert_eq!(edits.apply(|edit| edit == 0), prompt("- A\n- C\n"));
    }

    #[test]
    fn a_file_stays_as_it_was_saved() {
        assert_eq!(saved_like("\u{FEFF}a\r\nb\nc\r\n", "x\n\u{FEFF}a\nb\nc\n"), "\u{FEFF}x\r\na\r\nb\nc\r\n");
        assert_eq!(saved_like("a\r\nb", "a\nb\nc"), "a\r\nb\r\nc");
        assert_eq!(saved_like("a\n", "a\r\n\r\nb\r\n"), "a\n\nb\n");
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn all_edits_give_the_new_text_and_none_the_old(
            old in "([-#] |```|[abC好。,. ]|\r?\n){0,60}",
            new in "([-#] |```|[abC好。,. ]|\r?\n){0,60}",
        ) {
            prop_assert_eq!(pieces(&old).concat(), old.clone());
            prop_assert_eq!(sections(&old).iter().map(|section| &old[section.range.clone()]).collect::<String>(), old.clone());
            let edits = Edits::between(&prompt(&old), &prompt(&new));
            prop_assert_eq!(edits.apply(|_| true), prompt(&new));
            prop_assert_eq!(edits.apply(|_| false), prompt(&old));
        }
    }
}
