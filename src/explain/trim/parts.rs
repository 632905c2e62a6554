//! A harness as a row of parts that can be taken out: pieces of the always-on text, whole skills and subagents.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    ops::Range,
    sync::LazyLock,
};

use regex::Regex;

use crate::{
    base::text,
    harness::{
        Component, Layout,
        sections::{pieces, sections},
    },
    record::{Files, Role},
    validate::Validator,
};

/// How strong the break before a part is. Headings have their own level, from 1 to 7.
const NEW_FILE: usize = 0;
const NEW_PARAGRAPH: usize = 8;
const NEW_PIECE: usize = 9;
/// Shorter text, such as "Example:", is repeated for good reasons.
const LEAST_DUPLICATE_TERMS: usize = 4;

/// A term marks the text that stays if so many of its pieces hold it, at so many times the rate of those that go.
const MARK_PIECES: usize = 3;
const MARK_RATE: usize = 5;

/// Places in the row of parts.
pub type Group = BTreeSet<usize>;

pub struct Part {
    /// A file, or a skill's folder.
    pub path: String,
    /// From 1. None for all that is at `path`.
    pub line: Option<usize>,
    pub text: String,
    pub chars: usize,
    level: usize,
    /// For a heading, its level.
    heading: Option<usize>,
    removable: bool,
}

pub struct Parts {
    pub list: Vec<Part>,
    files: Files,
}

impl Parts {
    /// Guardrails are left alone: they are there for the case that the data does not hold.
    pub fn of(layout: &Layout, validator: &Validator, files: &Files) -> Self {
        let mut list = Vec::new();
        let editable = |path: &str| layout.is_editable(path, Role::Undivided);
        for (path, file) in layout.always_on_files(files) {
            let open = editable(path) && layout.component(path) != Some(Component::Guardrails);
            if let Some(text) = file.as_str().filter(|_| open) {
                list.extend(split(path, text, &validator.protected(path, text)));
            }
        }
        // The opening words say what the job is.
        list.iter_mut()
            .filter(|part| part.heading.is_none() && part.removable)
            .take(1)
            .for_each(|part| part.removable = false);
        let skills = layout
            .files(files, Component::Skills)
            .into_iter()
            .filter_map(|(path, _)| path.strip_suffix("/SKILL.md"));
        for path in skills.chain(layout.files(files, Component::Subagents).into_iter().map(|(path, _)| path))
        {
            let own = files.filtered(|file| is_within(file, path));
            let is_protected = |(path, file): (&String, &crate::record::File)| {
                // Its placeholders go with it.
                let text = file.text();
                validator
                    .protected(path, &text)
                    .into_iter()
                    .any(|range| !text[range].starts_with(['{', '$', '%']))
            };
            let removable = own.keys().all(|path| editable(path)) && !own.iter().any(is_protected);
            let chars = own.values().map(|file| file.text().chars().count()).sum();
            list.push(Part {
                path: path.into(),
                line: None,
                text: String::new(),
                chars,
                level: NEW_FILE,
                heading: None,
                removable,
            });
        }
        Self { list, files: files.clone() }
    }

    pub fn removable(&self) -> Group {
        (0..self.list.len()).filter(|&part| self.list[part].removable).collect()
    }

    pub fn chars(&self, group: &Group) -> usize {
        group.iter().map(|&part| self.list[part].chars).sum()
    }

    /// What goes when `group` is taken out: a heading stays while anything under it does.
    pub fn going(&self, group: &Group) -> Group {
        let mut going = group.clone();
        let mut above: Vec<(usize, usize)> = Vec::new();
        for (place, part) in self.list.iter().enumerate() {
            above.retain(|&(_, level)| level < part.level);
            if !group.contains(&place) {
                for (heading, _) in above.drain(..) {
                    going.remove(&heading);
                }
            }
            above.extend(part.heading.map(|level| (place, level)));
        }
        going
    }

    pub fn without(&self, group: &Group) -> Files {
        let going = self.going(group);
        let mut files = self.files.clone();
        let parts: Vec<(usize, &Part)> = self.list.iter().enumerate().collect();
        for parts in parts.chunk_by(|(_, a), (_, b)| a.path == b.path) {
            let (place, first) = parts[0];
            if first.line.is_none() {
                files.retain(|path, _| !going.contains(&place) || !is_within(path, &first.path));
                continue;
            }
            let mut text = String::new();
            for (place, part) in parts {
                if !going.contains(place) {
                    text += &part.text;
                    continue;
                }
                // The line or paragraph that it ended must still end.
                let gap = &part.text[part.text.trim_end().len()..];
                let kept = text.trim_end().len();
                if kept > 0 && gap.matches('\n').count() > text[kept..].matches('\n').count() {
                    text.replace_range(kept.., gap);
                }
            }
            files.insert(first.path.clone(), self.files[&first.path].with(text));
        }
        files
    }

    /// Splits at the strongest breaks: around a unit that is most of the group, or else in the middle.
    pub fn divide(&self, group: &Group) -> Vec<Group> {
        let Some(level) = group.iter().skip(1).map(|&part| self.list[part].level).min() else {
            return Vec::new();
        };
        let row: Vec<usize> = group.iter().copied().collect();
        let units: Vec<Group> = row
            .chunk_by(|_, &next| self.list[next].level > level)
            .map(|unit| unit.iter().copied().collect())
            .collect();
        let total = self.chars(group);
        let mut passed = 0;
        let middle = units.iter().position(|unit| {
            passed += self.chars(unit);
            passed * 2 >= total
        });
        let middle = middle.unwrap_or_default();
        let cuts = match self.chars(&units[middle]) * 2 >= total {
            true => vec![0, middle, middle + 1, units.len()],
            false => vec![0, (middle + 1).min(units.len() - 1), units.len()],
        };
        let join = |cut: &[usize]| units[cut[0]..cut[1]].iter().flatten().copied().collect::<Group>();
        cuts.windows(2).map(join).filter(|group| !group.is_empty()).collect()
    }

    /// The pieces of `gone` that are worded like those that have to stay. Rules tend to share their wording, so
    /// such a piece is likely a rule that no training case happens to need.
    pub fn lookalikes(&self, gone: &Group) -> Group {
        let terms = |&part: &usize| text::terms(&self.list[part].text).into_iter().collect::<HashSet<_>>();
        let holders = |group: &Group| {
            let mut holders = HashMap::<String, usize>::new();
            group.iter().flat_map(terms).for_each(|term| *holders.entry(term).or_default() += 1);
            holders
        };
        let (kept, gone) = (&self.removable() - gone, gone - &self.duplicates(gone));
        let (in_kept, in_gone) = (holders(&kept), holders(&gone));
        let is_mark = |term: &&String| {
            let held = in_kept.get(*term).copied().unwrap_or_default();
            held >= MARK_PIECES && held * gone.len() >= MARK_RATE * in_gone[*term] * kept.len()
        };
        let is_alike = |part: &usize| {
            let terms = terms(part);
            terms.iter().filter(is_mark).count() * 2 > terms.len()
        };
        gone.iter().copied().filter(is_alike).collect()
    }

    /// The pieces that repeat an earlier one that stays, but for their list marks, case and punctuation.
    pub fn duplicates(&self, gone: &Group) -> Group {
        static LIST_MARK: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"^\s*[(（]?\d+[.)、）]").expect("the pattern is valid"));
        let mut seen = HashSet::new();
        let mut duplicates = Group::new();
        for (place, part) in self.list.iter().enumerate().filter(|(_, part)| part.heading.is_none()) {
            let terms = text::terms(&LIST_MARK.replace(&part.text, ""));
            if seen.contains(&terms) {
                duplicates.extend(part.removable.then_some(place));
            } else if terms.len() >= LEAST_DUPLICATE_TERMS && !gone.contains(&place) {
                seen.insert(terms);
            }
        }
        duplicates
    }
}

pub fn is_within(file: &str, path: &str) -> bool {
    std::path::Path::new(file).starts_with(path)
}

fn split(path: &str, text: &str, protected: &[Range<usize>]) -> Vec<Part> {
    // Front matter, and the tags that pair up around a section.
    static STRUCTURE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\A\u{FEFF}?---\r?\n(?s:.*?)\n---|(?m:^\s*</?[\w-]+>\s*?$)")
            .expect("the pattern is valid")
    });
    let structure =
        STRUCTURE.find_iter(text).map(|found| found.end() - found.as_str().trim_start().len()..found.end());
    let fixed: Vec<Range<usize>> = structure.chain(protected.iter().cloned()).collect();
    let mut parts: Vec<Part> = Vec::new();
    let mut line = 1;
    for section in sections(text) {
        let mut start = section.range.start;
        for piece in pieces(&text[section.range.clone()]) {
            let heading = (start == section.range.start && section.level > 0).then_some(section.level);
            let level = match parts
                .last()
                .map(|last| last.text[last.text.trim_end().len()..].matches('\n').count())
            {
                None => NEW_FILE,
                Some(line_ends) => heading.unwrap_or(if line_ends > 1 { NEW_PARAGRAPH } else { NEW_PIECE }),
            };
            let end = start + piece.len();
            let removable =
                !piece.trim().is_empty() && !fixed.iter().any(|range| range.start < end && start < range.end);
            let (path, text, chars) = (path.into(), piece.into(), piece.chars().count());
            parts.push(Part { path, line: Some(line), text, chars, level, heading, removable });
            (start, line) = (end, line + piece.matches('\n').count());
        }
    }
    parts
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn parts(text: &str) -> Parts {
        let mut files = Files::default();
        files.put("prompt.md", text);
        Parts { list: split("prompt.md", text, &[]), files }
    }

    fn without(text: &str, gone: &[&str]) -> String {
        let parts = parts(text);
        let group = parts
            .removable()
            .into_iter()
            .filter(|&part| gone.contains(&parts.list[part].text.trim()))
            .collect();
        parts.without(&group)["prompt.md"].text().into()
    }

    #[test]
    fn what_stays_keeps_its_heading_its_tags_and_its_line_ends() {
        let text = "# A\n\n- One\n- Two\n\n## B\n\n- Three\n";
        assert_eq!(without(text, &["# A", "- One", "- Two"]), "# A\n\n## B\n\n- Three\n");
        assert_eq!(without(text, &["- Two", "## B"]), "# A\n\n- One\n\n## B\n\n- Three\n");
        assert_eq!(without("<a>\n- One\n</a>\n", &["<a>", "- One", "</a>"]), "<a>\n</a>\n");
        let long = "要点。".repeat(60);
        assert_eq!(without(&format!("{long}末句。\n下一行。"), &["末句。"]), format!("{long}\n下一行。"));
    }

    proptest! {
        #![proptest_config(crate::base::seeded())]

        #[test]
        fn dividing_loses_nothing_and_ends(text in "(#{1,3} |- |```|[ab好。 ]|\r?\n){0,80}") {
            let parts = parts(&text);
            prop_assert_eq!(parts.without(&Group::new()), parts.files.clone());
            let mut pending = vec![parts.removable()];
            while let Some(group) = pending.pop() {
                let smaller = parts.divide(&group);
                if group.len() > 1 {
                    prop_assert!(smaller.len() > 1);
                    prop_assert!(smaller.iter().flatten().eq(&group));
                }
                pending.extend(smaller);
            }
        }
    }
}
