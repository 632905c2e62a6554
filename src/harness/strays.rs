//! Whether any text refers to a file.

use std::{collections::BTreeSet, path::Path};

use rustc_hash::FxHashMap;

use crate::record::Files;

/// Those of `documents` that neither a `given` text nor another of `files` refers to.
pub fn unnamed(files: &Files, mut documents: BTreeSet<&str>, given: &[&str], home: &str) -> BTreeSet<String> {
    let mut wanted = FxHashMap::<String, Vec<&str>>::default();
    for &name in &documents {
        signs(name.strip_prefix(home).unwrap_or(name))
            .for_each(|sign| wanted.entry(sign).or_default().push(name));
    }
    let others = files.iter().filter(|(name, _)| !documents.contains(name.as_str()));
    let mut pending: Vec<&str> = others.filter_map(|(_, file)| file.as_str()).collect();
    pending.extend(given);
    while let Some(text) = pending.pop().filter(|_| !documents.is_empty()) {
        let words = text.split(is_gap).map(|word| word.trim_end_matches('.'));
        let quoted = text.split_inclusive(['"', '\'']).filter(|piece| piece.ends_with(['"', '\'']));
        for name in words.chain(quoted).filter_map(|sign| wanted.remove(sign)).flatten() {
            pending.extend(documents.take(name).and_then(|name| files.get(name)?.as_str()));
        }
    }
    documents.into_iter().map(String::from).collect()
}

/// How code would refer to a file: by its name, its folder's, a glob, or its stem or ending in quotation marks.
fn signs(path: &str) -> impl Iterator<Item = String> {
    let stem = Path::new(path).file_stem().unwrap_or_default().to_string_lossy();
    let kind = path
        .rsplit_once('.')
        .map(|(_, kind)| [format!("*.{kind}"), format!(".{kind}\""), format!(".{kind}'")]);
    let names = path.split('/').flat_map(|part| part.split(is_gap).rfind(|word| !word.is_empty()));
    names.map(String::from).chain(kind.into_iter().flatten()).chain([format!("{stem}\""), format!("{stem}'")])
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
        let used = ["my plan.json", "more.txt", "shots/a/1.txt", "b.tsv", "terms.txt", "arg.csv"];
        let strays = ["out.json", "report.md", "saved/run.json"];
        let untracked: Vec<String> = used.iter().chain(&strays).map(|name| name.to_string()).collect();
        untracked.iter().for_each(|name| files.put(name.as_str(), ""));
        files.put("my plan.json", r#"["more.txt"]"#);
        files.put("out.json", "report.md");
        let found = unnamed(&files, untracked.iter().map(String::as_str).collect(), &["--with=arg.csv"], "");
        assert_eq!(found, strays.map(String::from).into());
    }
}
