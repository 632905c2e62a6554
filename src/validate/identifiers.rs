//! Names, addresses and numbers from private cases, which must not get into the harness and so into git.

use std::{collections::BTreeMap, sync::LazyLock};

use regex::Regex;

use super::{Rule, Violation, line_at};
use crate::{cases::Cases, record::Files};

/// An e-mail address, a number of six digits or more, or capitalised words in a row.
static IDENTIFIER: LazyLock<Regex> = LazyLock::new(|| {
    let forms = r"[A-Za-z0-9._+-]+@[A-Za-z0-9-]+(?:\.[A-Za-z0-9-]+)+|[0-9](?:[ -]?[0-9]){5,}|\p{Lu}\p{Ll}+(?: \p{Lu}\p{Ll}+)+";
    Regex::new(forms).expect("the pattern is valid")
});

/// What more cases hold is a term of the trade, such as a product's name.
const MOST_CASES: usize = 2;

pub fn check(cases: &Cases, before: &Files, after: &Files) -> Vec<Violation> {
    let old: String = before.values().map(|file| file.text()).collect();
    let mut new = BTreeMap::new();
    for change in before.changes(after) {
        let text = change.texts().1;
        for found in IDENTIFIER.find_iter(&text) {
            for form in forms(found.as_str()).into_iter().filter(|form| !old.contains(form)) {
                new.entry(form).or_insert_with(|| (change.path, line_at(&text, found.start())));
            }
        }
    }
    let Ok(search) = aho_corasick::AhoCorasick::new(new.keys()) else { return Vec::new() };
    let mut holders = vec![0; new.len()];
    for text in cases.all.iter().take_while(|_| !new.is_empty()).map(|case| case.shown()) {
        let mut found =
            Vec::from_iter(search.find_overlapping_iter(&text).map(|hit| hit.pattern().as_usize()));
        found.sort();
        found.dedup();
        found.into_iter().for_each(|form| holders[form] += 1);
    }
    let rare = new.into_iter().zip(holders).filter(|(_, holders)| (1..=MOST_CASES).contains(holders));
    let violation = |((form, (path, line)), _): ((String, (&str, usize)), _)| {
        let remedy = "state the general rule without it, since the harness is committed";
        Rule::Copy.broken(path, format!("{form:?} comes from a private case"), remedy).at(line)
    };
    rare.map(violation).collect()
}

/// A name may follow a word that only starts the sentence.
fn forms(found: &str) -> Vec<String> {
    match found.starts_with(char::is_uppercase) && found.contains(' ') {
        true => Vec::from_iter(found.split(' ')).windows(2).map(|pair| pair.join(" ")).collect(),
        false => vec![found.into()],
    }
}
