//! What an agent left behind, as text for editors, judges and selectors.

use std::{fs, path::PathBuf};

use super::{File, Mode, Trajectory, Work, document};
use crate::base::text;

/// Below this, an excerpt says too little to be worth its place.
const MIN_EXCERPT_CHARS: usize = 400;

impl Work {
    /// The files that the agent made or changed.
    pub fn files_folder(&self) -> PathBuf {
        self.folder.join("files")
    }

    /// What the changed files held before.
    pub fn originals_folder(&self) -> PathBuf {
        self.folder.join("before")
    }

    pub fn trajectory_path(&self) -> PathBuf {
        self.folder.join("trajectory.json")
    }

    pub fn trajectory(&self) -> Option<Trajectory> {
        serde_json::from_slice(&fs::read(self.trajectory_path()).ok()?).ok()
    }

    /// The files in about `max_chars`, without the last answer. Short files stay whole, and long ones share the rest.
    pub fn deliverable_text(&self, max_chars: usize) -> String {
        let (shown, unshown) = self.files.split_at(self.files.len().min(max_chars / MIN_EXCERPT_CHARS + 1));
        let mut texts: Vec<_> = shown.iter().map(|path| (path, self.file_text(path, max_chars))).collect();
        texts.sort_by_cached_key(|(_, (_, body))| body.chars().count());
        let mut room = max_chars.saturating_sub(shown.iter().map(|path| path.len() + 80).sum());
        let mut parts = Vec::new();
        for (done, (path, (kind, body))) in texts.iter().enumerate() {
            let body = text::clip(body, room / (texts.len() - done));
            room = room.saturating_sub(body.chars().count());
            parts.push(format!("File {} ({kind}):\n{}", text::line(path, 200), text::fenced(&body)));
        }
        parts.sort();
        let lists = [
            ("Also made or changed", unshown),
            ("Too large to keep", &self.left_out),
            ("Deleted", &self.removed),
        ];
        for (title, paths) in lists.into_iter().filter(|(_, paths)| !paths.is_empty()) {
            parts.push(format!("{title}: {}", text::line(&paths.join(", "), MIN_EXCERPT_CHARS)));
        }
        if parts.is_empty() { "No file was made or changed.".into() } else { parts.join("\n\n") }
    }

    /// What kind of text stands for the file, and that text.
    fn file_text(&self, path: &str, max_chars: usize) -> (&'static str, String) {
        let read = |folder: PathBuf| {
            let file = File::read(&folder.join(path)).ok()?;
            Some(match file.mode {
                Mode::Symlink => format!("[a link to {}]", file.text()),
                _ => document::text(path, &file.bytes),
            })
        };
        let after = read(self.files_folder()).unwrap_or_else(|| "[no longer in the cache]".into());
        let (kind, body) = match read(self.originals_folder()) {
            None => ("new", after),
            Some(_) if after.len() <= 5 * MIN_EXCERPT_CHARS => ("changed", after),
            Some(before) => {
                let mut config = similar::TextDiff::configure();
                let diff = config.timeout(std::time::Duration::from_secs(5)).diff_lines(&before, &after);
                ("changed, as a diff", diff.unified_diff().context_radius(5).to_string())
            }
        };
        (kind, text::clip(&body, max_chars).into_owned())
    }
}
