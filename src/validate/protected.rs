//! Text that must survive an edit: named sections, marked regions and patterns.

use std::ops::Range;

use regex::{Regex, RegexBuilder};

use super::{Author, Rule, Violation, line_at, placeholders::Placeholders};
use crate::{
    base::{Error, Result, text},
    config::{Config, FILE_NAME},
    harness::{Layout, sections::sections},
    record::Files,
};

const OPEN: &str = "harness:protect";
const CLOSE: &str = "harness:end";

pub struct Protection {
    headings: Vec<String>,
    patterns: Vec<Regex>,
    placeholders: Placeholders,
}

impl Protection {
    pub fn new(config: &Config) -> Result<Self> {
        let (placeholders, config) = (Placeholders::new(config), &config.harness);
        let compile = |pattern: &String| {
            RegexBuilder::new(pattern).multi_line(true).crlf(true).build().map_err(|error| {
                Error::input(format!("{FILE_NAME}: [harness] protect_patterns: {error}"))
                    .hint("correct the regular expression")
            })
        };
        let patterns = config.protect_patterns.iter().map(compile).collect::<Result<_>>()?;
        Ok(Self { headings: config.protect.to_vec(), patterns, placeholders })
    }

    pub fn ranges(&self, layout: &Layout, path: &str, text: &str) -> Vec<Range<usize>> {
        let named = self.headings.iter().flat_map(|heading| named(text, heading));
        let placeholders = self.placeholders.find(layout, path, text);
        let mut ranges: Vec<_> =
            named.chain(marked(text)).chain(self.matched(text)).chain(placeholders).collect();
        ranges.sort_by_key(|range| range.start);
        ranges
    }

    fn matched(&self, text: &str) -> Vec<Range<usize>> {
        let matches = self.patterns.iter().flat_map(|pattern| pattern.find_iter(text));
        matches.filter(|found| !found.is_empty()).map(|found| found.range()).collect()
    }

    pub fn idle(&self, files: &Files) -> Vec<String> {
        let texts = || files.values().filter_map(|file| file.as_str());
        let headings =
            self.headings.iter().filter(|heading| texts().all(|text| named(text, heading).is_empty()));
        let patterns = self.patterns.iter().filter(|pattern| !texts().any(|text| pattern.is_match(text)));
        headings.cloned().chain(patterns.map(Regex::to_string)).collect()
    }

    pub fn check(&self, layout: &Layout, author: Author, before: &Files, after: &Files) -> Vec<Violation> {
        let mut found = Vec::new();
        for change in before.changes(after) {
            let (path, (old, new)) = (change.path, change.texts());
            let [old, new] = [old, new].map(|text| text.replace("\r\n", "\n"));
            for heading in &self.headings {
                let problem =
                    format!("this line of the protected section {heading:?} was changed or removed");
                let remedy =
                    "put it back in its place; you may add to the section, and change a fence around it";
                let lost = lost_lines(&old, &new, heading).into_iter();
                found.extend(
                    lost.map(|at| Rule::Protected.broken(path, &problem, remedy).at(line_at(&old, at))),
                );
            }
            for range in marked(&old).into_iter().chain(self.matched(&old)) {
                let mut region = old[range.clone()].trim();
                if author == Author::Person && region.contains(OPEN) {
                    // A person may lift the protection, in a commit that leaves the text as it is.
                    region = region.split_once('\n').map_or("", |(_, rest)| rest);
                    region = region.rsplit_once('\n').map_or("", |(text, _)| text);
                }
                if !new.contains(region) {
                    let problem = "the protected text that starts here was changed or removed";
                    let violation = Rule::Protected.broken(path, problem, "put it back word for word");
                    found.push(violation.at(line_at(&old, range.start)));
                }
            }
        }
        found.extend(self.placeholders.dropped(layout, before, after));
        found
    }

    /// What an editor must know of the protections that apply to `files`.
    pub fn describe(&self, layout: &Layout, files: &Files) -> Vec<String> {
        let mut rules = Vec::new();
        if !self.headings.is_empty() {
            rules.push(format!(
                "You may add to the sections {:?}, and change a code fence or quote marks around their content, \
                 but the content stays as it is, in its order.",
                self.headings
            ));
        }
        rules.extend(self.patterns.iter().map(|pattern| format!("Keep all text that matches `{pattern}`.")));
        if files.values().any(|file| file.text().contains(OPEN)) {
            rules.push(format!("Keep all from `{OPEN}` to `{CLOSE}` word for word."));
        }
        rules.extend(self.placeholders.describe(layout, files));
        rules
    }
}

pub(super) fn squeeze(text: &str) -> String {
    text.replace(|c: char| c.is_whitespace() || c == '`', "")
}

/// Each line with the byte at which it starts.
pub(super) fn lines(text: &str, within: Range<usize>) -> impl Iterator<Item = (usize, &str)> {
    text[within.clone()]
        .split_inclusive('\n')
        .scan(within.start, |at, line| Some((std::mem::replace(at, *at + line.len()), line)))
}

/// The regions between markers, with the markers. One that is never closed runs to the end.
fn marked(text: &str) -> Vec<Range<usize>> {
    let (mut regions, mut open) = (Vec::new(), None);
    for (at, line) in lines(text, 0..text.len()) {
        open = open.or(line.contains(OPEN).then_some(at));
        if line.contains(CLOSE) {
            regions.extend(open.take().map(|start| start..at + line.len()));
        }
    }
    regions.extend(open.map(|start| start..text.len()));
    regions
}

/// The sections under `heading`, with their subsections. A line such as `Examples:` heads the rest of its section.
fn named(text: &str, heading: &str) -> Vec<Range<usize>> {
    let plain = |title: &str| text::fold(title.trim_start_matches('#').trim().trim_end_matches([':', '：']));
    let (heading, sections) = (plain(heading), sections(text));
    let mut regions: Vec<Range<usize>> = Vec::new();
    for (at, section) in sections.iter().enumerate() {
        if regions.last().is_some_and(|last| last.end > section.range.start) {
            continue;
        } else if section.level > 0 && plain(section.title) == heading {
            let last = sections[at + 1..].iter().take_while(|below| below.level > section.level).last();
            regions.push(section.range.start..last.unwrap_or(section).range.end);
        } else if let Some((start, _)) =
            labels(text, &section.range).find(|(_, label)| plain(label) == heading)
        {
            regions.push(start..section.range.end);
        }
    }
    regions
}

/// The lines that end in a colon, without it.
fn labels<'a>(text: &'a str, within: &Range<usize>) -> impl Iterator<Item = (usize, &'a str)> + use<'a> {
    lines(text, within.clone()).filter_map(|(at, line)| Some((at, line.trim().strip_suffix([':', '：'])?)))
}

/// A line without its wrapper: white space, code fences, backticks, quote marks and tags on a line of their own.
fn content(line: &str) -> String {
    let line = line.trim_start_matches(|c: char| c == '>' || c == '\u{FEFF}' || c.is_whitespace()).trim_end();
    let is_name = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || "/_-+ ".contains(c));
    let is_fence = ["```", "~~~"].iter().any(|fence| line.starts_with(fence))
        && is_name(line.trim_start_matches(['`', '~']));
    let is_tag = line.strip_prefix('<').and_then(|rest| rest.strip_suffix('>')).is_some_and(is_name);
    if is_fence || is_tag { String::new() } else { squeeze(&line.replace("```json", "")) }
}

/// Where each run of lines starts that `new` no longer has under `heading`, in the same order.
fn lost_lines(old: &str, new: &str, heading: &str) -> Vec<usize> {
    let contents = |text| {
        let lines = named(text, heading).into_iter().flat_map(|region| lines(text, region));
        lines.map(|(at, line)| (at, content(line))).filter(|(_, line)| !line.is_empty()).collect::<Vec<_>>()
    };
    let kept: String = contents(new).into_iter().map(|(_, line)| line).collect();
    let (mut rest, mut lost, mut losing) = (kept.as_str(), Vec::new(), false);
    for (at, line) in contents(old) {
        let found = rest.split_once(&line);
        lost.extend((found.is_none() && !losing).then_some(at));
        losing = found.is_none();
        rest = found.map_or(rest, |(_, after)| after);
    }
    lost
}

/// The headings of the sections that hold examples, for `protect`.
pub fn example_sections(text: &str) -> Vec<String> {
    let about_examples = |title: &str| {
        let title = text::fold(title);
        ["example", "few-shot", "few shot", "示例", "例子", "样例", "范例", "举例", "案例", "範例"]
            .iter()
            .any(|word| title.contains(word) && !title.ends_with("for example"))
    };
    let sections = sections(text);
    let only_title = sections.iter().filter(|section| section.level == 1).count() == 1;
    let (mut headings, mut covered) = (Vec::<String>::new(), Vec::<Range<usize>>::new());
    for (at, section) in sections.iter().enumerate() {
        // The title of the whole document would protect all of it.
        let is_title = only_title && at == 0 && section.level == 1 && sections.len() > 1;
        let short =
            labels(text, &section.range).map(|(_, label)| label).filter(|label| label.chars().count() <= 20);
        let heading =
            (!is_title).then_some(section.title).into_iter().chain(short).find(|title| about_examples(title));
        if let Some(heading) = heading
            && !covered.iter().any(|region| region.contains(&(section.range.end - 1)))
        {
            covered.extend(named(text, heading));
            headings.push(heading.to_owned());
        }
    }
    headings
}
