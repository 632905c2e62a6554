//! Untracked files that only lie about, such as a saved report. They are no change to a command's code.

use std::{collections::BTreeSet, path::Path};

use rustc_hash::FxHashMap;

use crate::record::Files;

#[rustfmt::skip]
const DOCUMENTS: &[&str] = &[
    ".md", ".txt", ".json", ".jsonl", ".csv", ".tsv", ".html", ".pdf", ".docx", ".xlsx", ".png", ".svg", ".ipynb",
    ".out", ".err", ".diff", ".patch", ".bak", ".orig", ".swp", "~", ".DS_Store",
];

/// Runtimes read these without being told to.
const SETTINGS: &[&str] =
    &["package.json", "package-lock.json", "tsconfig.json", "deno.json", "requirements.txt"];

/// The untracked documents that neither the command nor another of `files` refers to. `home` is the config's folder.
pub fn find<'a>(files: &Files, untracked: &'a [String], command: &[String], home: &str) -> BTreeSet<&'a str> {
    let ends = |name: &str, endings: &[&str]| endings.iter().any(|ending| name.ends_with(ending));
    let untracked = untracked.iter().map(String::as_str).filter(|name| files.contains_key(*name));
    let mut strays: BTreeSet<_> =
        untracked.filter(|name| ends(name, DOCUMENTS) && !ends(name, SETTINGS)).collect();
    let mut wanted = FxHashMap::<String, Vec<&str>>::default();
    for &name in &strays {
        signs(name.strip_prefix(home).unwrap_or(name))
            .for_each(|sign| wanted.entry(sign).or_default().push(name));
    }
    let others = files.iter().filter(|(name, _)| !strays.contains(name.as_str()));
    let mut pending: Vec<&str> = others.filter_map(|(_, file)| file.as_str()).collect();
    pending.extend(command.iter().map(String::as_str));
    while let Some(text) = pending.pop().filter(|_| !strays.is_empty()) {
        let words = text.split(is_gap).map(|word| word.trim_end_matches('.'));
        let quoted = text.split_inclusive(['"', '\'']).filter(|piece| piece.ends_with(['"', '\'']));
        for name in words.chain(quoted).filter_map(|sign| wanted.remove(sign)).flatten() {
            pending.extend(strays.take(name).and_then(|name| files[name].as_str()));
        }
    }
    strays
}

/// How code would refer to a file: by its name, its folder's, a glob, or its stem in quotation marks.
fn signs(path: &str) -> impl Iterator<Item = String> {
    let stem = Path::new(path).file_stem().unwrap_or_default().to_string_lossy();
    let glob = path.rsplit_once('.').map(|(_, extension)| format!("*.{extension}"));
    let names = path.split('/').flat_map(|part| part.split(is_gap).rfind(|word| !word.is_empty()));
    names.map(String::from).chain(glob).chain([format!("{stem}\""), format!("{stem}'")])
}

fn is_gap(c: char) -> bool {
    !c.is_alphanumeric() && !"._-*".contains(c)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_document_is_code_once_something_refers_to_it() {
        let mut files = Files::default();
        files.put(
            "main.py",
            "# Report out\nopen('my plan.json'); listdir('shots'); glob('*.tsv'); load('terms')",
        );
        let used = ["my plan.json", "more.txt", "shots/a/1.txt", "b.tsv", "terms.txt", "arg.csv", "new.py"];
        let strays = ["out.json", "report.md", "saved/run.json"];
        let untracked: Vec<String> = used.iter().chain(&strays).map(|name| name.to_string()).collect();
        untracked.iter().for_each(|name| files.put(name.as_str(), ""));
        files.put("my plan.json", r#"["more.txt"]"#);
        files.put("out.json", "report.md");
        assert_eq!(find(&files, &untracked, &["--with=arg.csv".into()], ""), strays.into());
    }
}
