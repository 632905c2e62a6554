//! What an agent left behind, as text for editors, judges and selectors.

use std::time::Duration;

use super::{excerpts, list, read};
use crate::record::Work;

/// A changed file up to this size is shown whole, and a longer one as a diff.
const SHORT_BYTES: usize = 2000;

impl Work {
    /// The files in about `max_chars`, without the last answer.
    pub fn deliverable_text(&self, max_chars: usize) -> String {
        let mut parts = excerpts(&self.files, |path| self.file_text(path), max_chars);
        parts.extend(list("Too large to keep", &self.left_out));
        parts.extend(list("Deleted", &self.removed));
        if parts.is_empty() { "No file was made or changed.".into() } else { parts.join("\n\n") }
    }

    /// What kind of text stands for the file, and that text.
    fn file_text(&self, path: &str) -> (&'static str, String) {
        let after = read(&self.files_folder().join(path));
        let after = after.unwrap_or_else(|| "[no longer in the cache]".into());
        match read(&self.originals_folder().join(path)) {
            None => ("new", after),
            Some(_) if after.len() <= SHORT_BYTES => ("changed", after),
            Some(before) => {
                let mut config = similar::TextDiff::configure();
                let diff = config.timeout(Duration::from_secs(5)).diff_lines(&before, &after);
                ("changed, as a diff", diff.unified_diff().context_radius(5).to_string())
            }
        }
    }
}
