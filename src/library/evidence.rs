//! What editors are shown of the library, and what they took from it.

use std::collections::BTreeSet;

use super::{Entry, Library, PAGE};
use crate::{
    base::{Result, text},
    record::Files,
};

const BEST_MATCHES: usize = 5;
const INDEX_LINES: usize = 40;
/// The most that the pages, and again the stored harnesses, add to an editor's evidence folder.
const FOLDER_BYTES: usize = 4 << 20;
/// Editors seldom copy from further down the ranking, and every copy is written out for every job.
const HARNESSES: usize = 20;

impl Library {
    /// Text for a mission, of at most `max_chars`, and the files under `library/` that an editor may open.
    pub fn evidence(&self, query: &str, max_chars: usize) -> Result<(String, Files)> {
        let mut ranked: Vec<&Entry> = self.search(query).into_iter().map(|(entry, _)| entry).collect();
        let matched: BTreeSet<&str> = ranked.iter().map(|entry| entry.id.as_str()).collect();
        ranked.extend(self.live().filter(|entry| !matched.contains(entry.id.as_str())));
        if ranked.is_empty() {
            return Ok(Default::default());
        }
        Ok((self.summary(&ranked, max_chars), self.folder(&ranked)?.inside("library")))
    }

    fn summary(&self, ranked: &[&Entry], max_chars: usize) -> String {
        let lead = format!(
            "The library has {} from earlier work, closest to this evidence first. All are listed in \
             library/INDEX.md and can be read as library/ID/{PAGE}. The closest have their harness in \
             library/ID/harness/, with `.stored` added to each name and `_` put before a leading dot. Do not \
             repeat what did not help. Give the id of each entry that you use in your reasons.\n\n",
            if ranked.len() == 1 { "1 entry".into() } else { format!("{} entries", ranked.len()) },
        );
        let mut summary = String::new();
        let mut room = max_chars;
        let mut add = |part: String| {
            let Some(left) = room.checked_sub(part.chars().count()) else { return false };
            room = left;
            summary += &part;
            true
        };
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

    fn folder(&self, ranked: &[&Entry]) -> Result<Files> {
        let mut files = Files::default();
        let (mut index, mut pages, mut harnesses) = (String::new(), 0, 0);
        for (rank, entry) in ranked.iter().enumerate() {
            let page = entry.render();
            if pages + page.len() > FOLDER_BYTES {
                continue;
            }
            pages += page.len();
            index += &format!("- {}\n", self.index_line(entry));
            files.put(format!("{}/{PAGE}", entry.id), page);
            if rank >= HARNESSES {
                continue;
            }
            // A person may have put a live `CLAUDE.md` or a link there, so the names are made safe again.
            for (path, file) in super::stored::disarm(&self.harness(entry)?) {
                if file.as_str().is_some() && harnesses + file.bytes.len() <= FOLDER_BYTES {
                    harnesses += file.bytes.len();
                    files.insert(format!("{}/harness/{path}", entry.id), file);
                }
            }
        }
        files.put("INDEX.md", index);
        Ok(files)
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
