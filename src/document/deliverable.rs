//! What an agent left behind, as text for editors, judges and selectors.

use std::time::Duration;

use super::{excerpts, list, read};
use crate::record::Work;

/// A changed file up to this size is shown whole, and a longer one as a diff.
const SHORT_BYTES: usize = 2000;

/// How much of a file that the task already had is shown.
#[derive(Clone, Copy, PartialEq)]
enum Shown {
    InContext,
    ChangedLines,
}

impl Work {
    /// The files in about `max_chars`, without the last answer.
    pub fn deliverable_text(&self, max_chars: usize) -> String {
        self.files_text(Shown::InContext, max_chars)
    }

    /// The same for editors, without a line that the agent left as it was: a later task's files hold the fixes of
    /// earlier tasks, which may judge the edit.
    pub fn changes_text(&self, max_chars: usize) -> String {
        self.files_text(Shown::ChangedLines, max_chars)
    }

    fn files_text(&self, shown: Shown, max_chars: usize) -> String {
        let mut parts = excerpts(&self.files, |path| self.file_text(path, shown), max_chars);
        parts.extend(list("Too large to keep", &self.left_out));
        parts.extend(list("Deleted", &self.removed));
        if parts.is_empty() { "No file was made or changed.".into() } else { parts.join("\n\n") }
    }

    /// What kind of text stands for the file, and that text.
    fn file_text(&self, path: &str, shown: Shown) -> (&'static str, String) {
        let after = read(&self.files_folder().join(path));
        let after = after.unwrap_or_else(|| "[no longer in the cache]".into());
        match read(&self.originals_folder().join(path)) {
            None => ("new", after),
            Some(_) if shown == Shown::InContext && after.len() <= SHORT_BYTES => ("changed", after),
            Some(before) => {
                let mut config = similar::TextDiff::configure();
                // A tool that only rewrites the line ends has not changed every line.
                let [before, after] = [before, after].map(|text| text.replace("\r\n", "\n"));
                let diff = config.timeout(Duration::from_secs(5)).diff_lines(&before, &after);
                let context = if shown == Shown::InContext { 5 } else { 0 };
                ("changed, as a diff", diff.unified_diff().context_radius(context).to_string())
            }
        }
    }
}
