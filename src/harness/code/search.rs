//! Finding the files that give answers away, such as a second copy of the labels, in whatever format.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs, io,
};

use aho_corasick::AhoCorasick;

use super::tree::Tree;
use crate::base::{Error, Result};

const PIECE_CHARS: usize = 32;
const SHORTEST_PIECE_BYTES: usize = 10;
const PIECES_PER_TEXT: usize = 3;
/// Data in these cannot be searched.
const PACKED: &[&str] = &[".xlsx", ".xls", ".ods", ".parquet", ".zip", ".gz", ".zst", ".bz2", ".xz"];

/// The files that repeat much of one of the `lists` of texts, and the packed ones that no code names.
pub fn repeating(tree: &Tree, lists: &[Vec<String>]) -> Result<BTreeSet<String>> {
    let search = Search::new(lists)?;
    let gives_away = |name: &&String| match tree.copied.get(*name) {
        _ if PACKED.iter().any(|ending| name.ends_with(ending)) => !tree.names(name),
        Some(file) => search.finds(&*file.bytes),
        None => fs::File::open(tree.top.join(name)).is_ok_and(|file| search.finds(file)),
    };
    Ok(tree.files().filter(gives_away).cloned().collect())
}

struct Search {
    pieces: AhoCorasick,
    /// For each piece: its list, its text, and how many pieces show that the text is there.
    owners: Vec<(usize, usize, usize)>,
    /// For each list, how many of its texts make a copy. A few are only examples.
    enough: Vec<usize>,
}

impl Search {
    fn new(lists: &[Vec<String>]) -> Result<Self> {
        let (mut patterns, mut owners) = (Vec::new(), Vec::new());
        for (list, texts) in lists.iter().enumerate() {
            let mut uses = BTreeMap::<String, usize>::new();
            texts.iter().flat_map(|text| pieces(text)).for_each(|piece| *uses.entry(piece).or_default() += 1);
            for (place, text) in texts.iter().enumerate() {
                // What several texts share comes from a template, and is not in the data.
                let own = Vec::from_iter(pieces(text).filter(|piece| uses[piece] == 1));
                let spread = own.iter().step_by(own.len().div_ceil(PIECES_PER_TEXT).max(1));
                let needed = spread.len() / 2 + 1;
                for form in spread.flat_map(|piece| BTreeSet::from([ascii_json(piece), piece.clone()])) {
                    patterns.push(form);
                    owners.push((list, place, needed));
                }
            }
        }
        let enough =
            lists.iter().map(|texts| (texts.len() / 50).max(5).min(texts.len().div_ceil(2))).collect();
        let pieces = AhoCorasick::new(patterns).map_err(|error| Error::input(error.to_string()))?;
        Ok(Self { pieces, owners, enough })
    }

    fn finds(&self, content: impl io::Read) -> bool {
        if self.owners.is_empty() {
            return false;
        }
        let hits = self.pieces.stream_find_iter(content).map_while(Result::ok);
        let hits = BTreeSet::from_iter(hits.map(|hit| hit.pattern().as_usize()));
        let owners = Vec::from_iter(hits.into_iter().map(|piece| self.owners[piece]));
        let texts = Vec::from_iter(owners.chunk_by(|a, b| a == b).filter(|hits| hits.len() >= hits[0].2));
        texts.chunk_by(|a, b| a[0].0 == b[0].0).any(|texts| texts.len() >= self.enough[texts[0][0].0])
    }
}

/// Runs of characters that no format escapes.
fn pieces(text: &str) -> impl Iterator<Item = String> {
    let runs = text.split(|c: char| c.is_control() || "\"'\\<>&".contains(c));
    let cut = |run: &str| {
        Vec::from_iter(Vec::from_iter(run.trim().chars()).chunks(PIECE_CHARS).map(String::from_iter))
    };
    runs.flat_map(cut).filter(|piece| piece.len() >= SHORTEST_PIECE_BYTES)
}

/// As Python writes JSON by default.
fn ascii_json(text: &str) -> String {
    let unit = |unit: u16| match u8::try_from(unit) {
        Ok(byte) if byte.is_ascii() => char::from(byte).to_string(),
        _ => format!("\\u{unit:04x}"),
    };
    text.encode_utf16().map(unit).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_is_found_in_any_format_and_a_few_examples_are_none() {
        let texts =
            Vec::from_iter((0..40).map(|n| format!("第{n}号 \"Ann\" wrote: it's parcel {n} & late again")));
        let sent = texts.iter().map(|text| format!("Sort this message, please.\n{text}")).collect();
        let search = Search::new(&[sent]).unwrap();
        let json = serde_json::to_string(&texts).unwrap();
        for copy in [texts.join("\n").replace('"', "\"\""), ascii_json(&json), json, texts[..5].join("\n")] {
            assert!(search.finds(copy.as_bytes()), "{copy}");
        }
        assert!(!search.finds(format!("Sort this message, please.\n{}", texts[..4].join("\n")).as_bytes()));
    }
}
