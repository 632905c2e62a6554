//! What editors are shown of the library, and what they took from it.

use std::collections::{BTreeSet, HashSet};

use super::{Entry, Library, PAGE, stored};
use crate::{
    base::{Result, text},
    harness::{diff, without_evals},
    record::Files,
};

const BEST_MATCHES: usize = 5;
const INDEX_LINES: usize = 40;
/// The most that the pages, and again the stored harnesses, add to an editor's evidence folder.
const FOLDER_BYTES: usize = 8 << 20;
/// Further down the ranking a harness is given as a diff, since all of them are written out for every job.
const WHOLE_HARNESSES: usize = 20;

impl Library {
    /// Text for a mission, of at most `max_chars`, and the files under `library/` that an editor of `harness` may
    /// open. `secret` picks out the texts that the editor must not see.
    pub fn evidence(
        &self,
        query: &str,
        max_chars: usize,
        harness: &Files,
        secret: impl Fn(&[String]) -> BTreeSet<usize>,
    ) -> Result<(String, Files)> {
        let mut ranked: Vec<&Entry> = self.search(query).into_iter().map(|(entry, _)| entry).collect();
        let matched: BTreeSet<&str> = ranked.iter().map(|entry| entry.id.as_str()).collect();
        ranked.extend(self.live().filter(|entry| !matched.contains(entry.id.as_str())));
        ranked.truncate(self.most_offered);
        let mut room = FOLDER_BYTES;
        let pages = ranked.into_iter().map(|entry| (entry, entry.render()));
        let pages = pages.filter(|(_, page)| take(&mut room, page.len()));
        // The whole entry goes: the words around a quote tell as much as the quote.
        let ranked = without(pages.collect(), &secret);
        if ranked.is_empty() {
            return Ok(Default::default());
        }
        let mut files: Files =
            without(self.offered(&ranked, &without_evals(harness))?, &secret).into_iter().flatten().collect();
        let index: String = ranked.iter().map(|entry| format!("- {}\n", self.index_line(entry))).collect();
        files.put("INDEX.md", index);
        ranked.iter().for_each(|entry| files.put(format!("{}/{PAGE}", entry.id), entry.render()));
        Ok((self.summary(&ranked, max_chars), files.inside("library")))
    }

    fn summary(&self, ranked: &[&Entry], max_chars: usize) -> String {
        let lead = format!(
            "The library has {} from earlier work, closest to this evidence first. All are listed in \
             library/INDEX.md and can be read as library/ID/{PAGE}. The closest have their harness in \
             library/ID/harness/, with `.stored` added to each name and `_` put before a leading dot; the \
             others have library/ID/harness.diff, from the present harness to theirs. Do not \
             repeat what did not help. Give the id of each entry that you use in your reasons.\n\n",
            if ranked.len() == 1 { "1 entry".into() } else { format!("{} entries", ranked.len()) },
        );
        let mut summary = String::new();
        let mut room = max_chars;
        let mut add =
            |part: String| take(&mut room, part.chars().count()).then(|| summary += &part).is_some();
        add(lead);
        // Whole entries take at most two thirds; the index gets the rest.
        let each = max_chars * 2 / 3 / BEST_MATCHES.min(ranked.len());
        let quote = |entry: &Entry| text::fenced(&text::clip(&entry.render(), each)) + "\n\n";
        let quoted =
            ranked.iter().take(BEST_MATCHES).take_while(|entry| each > 300 && add(quote(entry))).count();
        let _ = ranked[quoted..]
            .iter()
            .take(INDEX_LINES)
            .all(|entry| add(format!("- {}\n", self.index_line(entry))));
        summary
    }

    /// Each entry's harness as an editor gets it, with its lines that `present` does not show the editor anyway.
    fn offered(&self, ranked: &[&Entry], present: &Files) -> Result<Vec<(Files, String)>> {
        let known: HashSet<&str> =
            present.values().filter_map(|file| file.as_str()).flat_map(str::lines).collect();
        let (mut offered, mut room) = (Vec::new(), FOLDER_BYTES);
        for (rank, (entry, theirs)) in ranked.iter().zip(self.harnesses(ranked)?).enumerate() {
            let theirs = without_evals(&theirs);
            let mut files = Files::default();
            if rank < WHOLE_HARNESSES {
                // A person may have put a live `CLAUDE.md` or a link there, so the names are made safe again.
                files = stored::disarm(&theirs).inside("harness");
                files.retain(|_, file| file.as_str().is_some());
            } else if !theirs.is_empty() {
                files.put("harness.diff", diff::unified(present, &theirs));
            }
            files.retain(|_, file| take(&mut room, file.bytes.len()));
            if !files.is_empty() {
                let texts: Vec<_> = theirs.values().map(|file| file.text()).collect();
                let new = texts.iter().flat_map(|text| text.lines()).filter(|line| !known.contains(line));
                offered.push((files.inside(&entry.id), new.flat_map(|line| [line, "\n"]).collect()));
            }
        }
        Ok(offered)
    }

    /// The entries that an editor named in its reasons, or opened.
    pub fn used(&self, said: &str, opened: &BTreeSet<String>) -> Vec<String> {
        let named = said.split(|c: char| !c.is_alphanumeric() && !"-_".contains(c) || text::is_cjk(c));
        // A person may have named an entry with one common word, which proves nothing by being said.
        let named = named.filter(|word| word.contains('-'));
        let folders = opened.iter().filter_map(|path| path.split_once("library/")?.1.split('/').next());
        let ids: BTreeSet<&str> = named.chain(folders).collect();
        self.live().filter(|entry| ids.contains(entry.id.as_str())).map(|entry| entry.id.clone()).collect()
    }
}

/// Takes `size` out of `room`, if it fits.
fn take(room: &mut usize, size: usize) -> bool {
    room.checked_sub(size).map(|left| *room = left).is_some()
}

/// The items whose text is not `secret`.
fn without<T>(items: Vec<(T, String)>, secret: impl Fn(&[String]) -> BTreeSet<usize>) -> Vec<T> {
    let (items, texts): (Vec<T>, Vec<String>) = items.into_iter().unzip();
    let secret = secret(&texts);
    items.into_iter().zip(0..).filter(|(_, place)| !secret.contains(place)).map(|(item, _)| item).collect()
}
