//! A three-way merge for prose. Unlike git's, it takes two insertions at one place, edits to neighbouring
//! lines, and edits to different words of one line.

use std::{collections::BTreeSet, ops::Range};

use similar::{Algorithm, DiffTag, capture_diff_slices};

use crate::{
    base::text,
    record::{File, Files, Mode},
};

pub struct Merged {
    /// With diff3 markers at the conflicts.
    pub files: Files,
    pub conflicts: Vec<String>,
}

/// `names` label the two sides in conflict markers.
pub fn merge(base: &Files, ours: &Files, theirs: &Files, names: [&str; 2]) -> Merged {
    let mut merged = Merged { files: Files::default(), conflicts: Vec::new() };
    for path in base.keys().chain(ours.keys()).chain(theirs.keys()).collect::<BTreeSet<_>>() {
        let sides = [base, ours, theirs].map(|files| files.get(path));
        let (file, clean) = match one_sided(sides) {
            Some(file) => (file.cloned(), true),
            None => merge_file(sides, names),
        };
        merged.files.extend(file.map(|file| (path.clone(), file)));
        merged.conflicts.extend((!clean).then(|| path.clone()));
    }
    merged
}

/// The result, unless the two sides made different changes.
fn one_sided<T: PartialEq>([base, ours, theirs]: [T; 3]) -> Option<T> {
    if ours == base { Some(theirs) } else { (theirs == base || theirs == ours).then_some(ours) }
}

fn merge_file(sides: [Option<&File>; 3], names: [&str; 2]) -> (Option<File>, bool) {
    let texts = sides.map(|file| file.map_or(Some(""), File::as_str));
    let [Some(base), Some(ours), Some(theirs)] = texts else {
        return (sides[1].or(sides[2]).cloned(), false);
    };
    let (text, clean) = match sides {
        [Some(_), Some(_), Some(_)] => merge_text([base, ours, theirs], names),
        _ => (markers([base, ours, theirs], names), false),
    };
    let mode = one_sided(sides.map(|file| file.map(|file| file.mode))).flatten().unwrap_or(Mode::Plain);
    (Some(File { mode, bytes: text.as_bytes().into() }), clean)
}

fn merge_text(sides: [&str; 3], names: [&str; 2]) -> (String, bool) {
    // A last line without its end would make any two appended lines clash.
    let line_end = if sides[0].contains("\r\n") { "\r\n" } else { "\n" };
    let unended = sides.map(|text| !text.is_empty() && !text.ends_with('\n'));
    let ended = [0, 1, 2].map(|side| sides[side].to_owned() + if unended[side] { line_end } else { "" });
    let mut clean = true;
    let lines = ended.each_ref().map(|text| text.split_inclusive('\n').collect());
    let mut text = weave(lines, Grain::Line, |clash| {
        let mut settled = true;
        let by_word = weave(clash.map(|text| text::tokens(text).collect()), Grain::Word, |_| {
            settled = false;
            String::new()
        });
        clean &= settled;
        if settled { by_word } else { markers(clash, names) }
    });
    if one_sided(unended) == Some(true) && text.ends_with(line_end) {
        text.truncate(text.len() - line_end.len());
    }
    (text, clean)
}

fn markers(sides: [&str; 3], [our_name, their_name]: [&str; 2]) -> String {
    let [base, ours, theirs] =
        sides.map(|text| text.to_owned() + if text.is_empty() || text.ends_with('\n') { "" } else { "\n" });
    format!("<<<<<<< {our_name}\n{ours}||||||| base\n{base}=======\n{theirs}>>>>>>> {their_name}\n")
}

#[derive(Clone, Copy, PartialEq)]
enum Grain {
    Line,
    Word,
}

/// One side's replacement for a range of the base's tokens.
struct Hunk {
    side: usize,
    old: Range<usize>,
    new: Range<usize>,
}

fn hunks(tokens: &[Vec<&str>; 3], side: usize, grain: Grain) -> Vec<Hunk> {
    let mut hunks: Vec<Hunk> = Vec::new();
    let algorithm = if grain == Grain::Line { Algorithm::Patience } else { Algorithm::Myers };
    for op in capture_diff_slices(algorithm, &tokens[0], &tokens[side]) {
        let (tag, old, new) = op.as_tag_tuple();
        // Words changed close together are one rewording, which the other side must not cut into.
        let reach = if grain == Grain::Word { 2 } else { 0 };
        match hunks.last_mut() {
            _ if tag == DiffTag::Equal => {}
            Some(last) if old.start <= last.old.end + reach => {
                (last.old.end, last.new.end) = (old.end, new.end)
            }
            _ => hunks.push(Hunk { side, old, new }),
        }
    }
    hunks
}

/// Whether a hunk only inserts what the other side has put in the same place, as part of a larger change.
fn is_repeat(hunk: &Hunk, others: &[Hunk], tokens: &[Vec<&str>; 3], grain: Grain) -> bool {
    let (at, inserted) = (hunk.old.start, &tokens[hunk.side][hunk.new.clone()]);
    let holds_it = |other: &Hunk| {
        let larger = !other.old.is_empty() || other.new.len() > inserted.len();
        let mut runs = tokens[other.side][other.new.clone()].windows(inserted.len());
        other.old.start <= at && larger && runs.any(|run| run == inserted)
    };
    // A word or two may well be in both by chance.
    let telling = grain == Grain::Line || inserted.len() > 3;
    let beside = others.get(others.partition_point(|other| other.old.end < at));
    hunk.old.is_empty() && telling && beside.is_some_and(holds_it)
}

/// Applies both sides' hunks to the base. Where they overlap, `settle` gives the text.
fn weave(tokens: [Vec<&str>; 3], grain: Grain, mut settle: impl FnMut([&str; 3]) -> String) -> String {
    let base = &tokens[0];
    let [ours, theirs] = [1, 2].map(|side| hunks(&tokens, side, grain));
    let news = [(&ours, &theirs), (&theirs, &ours)]
        .into_iter()
        .flat_map(|(own, others)| own.iter().filter(|hunk| !is_repeat(hunk, others, &tokens, grain)));
    let mut all: Vec<&Hunk> = news.collect();
    all.sort_by_key(|hunk| (hunk.old.start, hunk.old.end));
    let (mut text, mut done, mut rest) = (String::new(), 0, &all[..]);
    while let Some(first) = rest.first() {
        let (mut span, mut taken) = (first.old.clone(), 1);
        while let Some(next) = rest.get(taken) {
            // Words put before a line that the other side removes have lost their place.
            let orphaned = grain == Grain::Word && base[next.old.clone()].contains(&"\n");
            let same_place =
                span.is_empty() && next.old.start == span.end && (next.old.is_empty() || orphaned);
            if next.old.start >= span.end && !same_place {
                break;
            }
            (span.end, taken) = (span.end.max(next.old.end), taken + 1);
        }
        let group;
        (group, rest) = rest.split_at(taken);
        let sides = [0, 1, 2].map(|side| {
            let (mut version, mut at) = (String::new(), span.start);
            for hunk in group.iter().filter(|hunk| hunk.side == side) {
                version
                    .extend(base[at..hunk.old.start].iter().chain(&tokens[side][hunk.new.clone()]).copied());
                at = hunk.old.end;
            }
            version + &base[at..span.end].concat()
        });
        let sides @ [_, ours, theirs] = sides.each_ref().map(String::as_str);
        text += &base[done..span.start].concat();
        text += &match one_sided(sides) {
            Some(version) => version.to_owned(),
            None if !span.is_empty() => settle(sides),

            None => [ours, theirs].concat(),
        };
        done = span.end;
    }
    text + &base[done..].concat()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::base::seeded;

    fn clean(base: &str, ours: &str, theirs: &str) -> Option<String> {
        let (text, clean) = merge_text([base, ours, theirs], ["inv", "dom"]);
        clean.then_some(text)
    }

    #[test]
    fn takes_what_git_would_call_a_conflict() {
        assert_eq!(clean("a\n", "a\nb\n", "a\nc\n").unwrap(), "a\nb\nc\n");
        assert_eq!(clean("a", "a\nb", "a\nc").unwrap(), "a\nb\nc");
        assert_eq!(clean("a\n", "a\nb\n", "a\nb\nc\n").unwrap(), "a\nb\nc\n");
        assert_eq!(
            clean("be kind and brief\n", "be fair and brief\n", "be kind and exact\n").unwrap(),
            "be fair and exact\n"
        );
        assert_eq!(
            clean(
                "三天内退款，超时则转人工。\n",
                "七天内退款，超时则转人工。\n",
                "三天内退款，超时则转主管。\n"
            )
            .unwrap(),
            "七天内退款，超时则转主管。\n"
        );
    }

    #[test]
    fn what_both_sides_add_arrives_once() {
        for (base, more, less) in [
            ("a\n", "b\nnew\n", "a\nnew\n"),
            ("先读对话。\n", "先读对话。退款算投诉。催单不算。\n", "先读对话。退款算投诉。\n"),
        ] {
            assert_eq!(
                [clean(base, more, less), clean(base, less, more)],
                [more, more].map(|text| Some(text.into()))
            );
        }
    }

    #[test]
    fn marks_real_conflicts() {
        let (text, _) = merge_text(["x\nbe kind\n", "x\nbe fair\n", "x\nbe blunt\n"], ["inv", "dom"]);
        assert_eq!(text, "x\n<<<<<<< inv\nbe fair\n||||||| base\nbe kind\n=======\nbe blunt\n>>>>>>> dom\n");
        assert_eq!(clean("x\nbe kind\ny\n", "x\ny\n", "x\nbe very kind\ny\n"), None);
        assert_eq!(clean("x\nbe kind\ny\n", "x\ny\n", "x\nalways be kind\ny\n"), None);
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_side_without_changes_changes_nothing(base in "[ab好 \n]{0,30}", side in "[ab好 \n]{0,30}") {
            prop_assert_eq!(clean(&base, &side, &base), Some(side.clone()));
            prop_assert_eq!(clean(&base, &base, &side), Some(side.clone()));
            prop_assert_eq!(clean(&base, &side, &side), Some(side));
        }

        #[test]
        fn edits_to_different_lines_all_arrive(plan in prop::collection::vec((0..3usize, 0..3usize), 1..20)) {
            let text = |sides: &[usize]| -> String {
                let line = |(n, &(side, edit)): (usize, &(usize, usize))| match edit {
                    _ if !sides.contains(&side) => format!("rule{n}\n"),
                    0 => String::new(),
                    1 => format!("changed{n}\n"),
                    _ => format!("rule{n}\nadded{n}\n"),
                };
                plan.iter().enumerate().map(line).collect()
            };
            prop_assert_eq!(clean(&text(&[]), &text(&[1]), &text(&[2])), Some(text(&[1, 2])));
        }
    }
}
