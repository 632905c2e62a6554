//! The cases' hashed words, kept between commits. Reading 100,000 rows is too slow for a hook, so they are read
//! only if the stored words suggest a copy.

use std::{fs, path::PathBuf};

use super::{
    copies,
    words::{Break, Word},
};
use crate::{
    base::Stamp,
    cases::Cases,
    harness::Project,
    record::{Digest, Files},
};

/// A word is its hash, and one byte for its weight and the break before it.
const WORD_BYTES: usize = 9;
const BREAKS: [Break; 4] = [Break::None, Break::Sentence, Break::Line, Break::Text];

pub struct StoredWords {
    path: PathBuf,
    /// Covers all that the cases' texts depend on.
    key: Digest,
    threshold: f64,
}

impl StoredWords {
    /// None for tasks, and for a prompt that is a template, whose fields decide what a case's texts are.
    pub fn of(project: &Project, harness: &Files) -> Option<Self> {
        let config = &project.config;
        config.data.path.as_ref().filter(|_| !project.prompt_text(harness).contains("{{"))?;
        let stamp = |source| Stamp::of(&config.root.join(source));
        let stamps = config.data.sources().map(stamp).collect::<Option<Vec<_>>>()?;
        let settings = format!("{:?} {:?} {}", config.data, config.score, env!("CARGO_PKG_VERSION"));
        let path =
            project.repo.state_dir().join(format!("words-{}", Digest::of([project.repo.prefix()]).short()));
        Some(Self {
            path,
            key: Digest::of_json(&(stamps, settings)),
            threshold: config.harness.copy_threshold,
        })
    }

    pub fn rule_out_copies(&self, before: &Files, after: &Files) -> bool {
        let stored = fs::read(&self.path).unwrap_or_default();
        let whole = stored.split_first_chunk().filter(|(sum, words)| **sum == self.key.with(words).bytes());
        let Some((_, words)) = whole else { return false };
        let word = |&[hash @ .., kind]: &[u8; WORD_BYTES]| Word {
            hash: u64::from_le_bytes(hash),
            weight: usize::from(kind / 4),
            after: BREAKS[usize::from(kind % 4)],
            start: 0,
            end: 0,
        };
        let texts = words.as_chunks().0.chunk_by(|_, next| word(next).after != Break::Text);
        !copies::is_possible(texts.map(|text| text.iter().map(word).collect()), self.threshold, before, after)
    }

    /// It only saves time, so a failure to write is no error.
    pub fn save(&self, cases: &Cases) {
        let bytes = |word: Word| {
            word.hash.to_le_bytes().into_iter().chain([word.weight as u8 * 4 + word.after as u8])
        };
        let words: Vec<u8> = copies::split(cases).flat_map(|(_, words)| words).flat_map(bytes).collect();
        let _ = self.path.parent().map(fs::create_dir_all);
        let _ = fs::write(&self.path, [&self.key.with(&words).bytes()[..], &words].concat());
    }
}
