//! Text as a row of hashed words, with case, width, accents, space and punctuation folded away.

use std::ops::Range;

use unicode_normalization::char::{decompose_compatible, is_combining_mark};

use crate::base::text::is_cjk;

/// Lengths are weights, so that one limit suits all scripts: a word weighs 3, a Chinese character 2.
pub const WORD: usize = 3;
/// The shortest run that counts as shared: two words, or three Chinese characters.
pub const PAIR: usize = 2 * WORD;

/// The strongest break between a word and the one before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Break {
    None,
    Sentence,
    /// Also a quotation mark, which parts the items of a JSON list.
    Line,
    Text,
}

#[derive(Clone, Copy, Debug)]
pub struct Word {
    pub hash: u64,
    pub weight: usize,
    pub after: Break,
    /// Its bytes in the text.
    pub start: usize,
    pub end: usize,
}

fn mix(hash: u64, next: u64) -> u64 {
    (hash.rotate_left(23) ^ next).wrapping_mul(0x9E37_79B9_7F4A_7C15)
}

pub fn split(text: &str) -> Vec<Word> {
    let mut words: Vec<Word> = Vec::with_capacity(text.len() / 3);
    let (mut in_word, mut gap) = (false, Break::Text);
    for (start, original) in text.char_indices() {
        let end = start + original.len_utf8();
        let mut add = |c: char| {
            let weight = match c {
                'a'..='z' | '0'..='9' => WORD,
                // Apostrophes and invisible characters do not part a word.
                '\'' | '’' | '\u{AD}' | '\u{200B}'..='\u{200D}' | '\u{2060}' | '\u{FEFF}' => return,
                '\0'..='\x7F' => 0,
                _ if is_cjk(c) => 2,
                // Thai and Lao have no spaces either.
                '\u{E00}'..='\u{EFF}' => 1,
                _ if is_combining_mark(c) => return,
                _ => WORD * usize::from(c.is_alphanumeric()),
            };
            match (weight, words.last_mut()) {
                (0, _) if matches!(c, '\n' | '"') => gap = gap.max(Break::Line),
                (0, _) if matches!(c, '.' | '!' | '?' | ';' | '。') => gap = gap.max(Break::Sentence),
                (0, _) => {}
                (WORD, Some(word)) if in_word => (word.hash, word.end) = (mix(word.hash, c.into()), end),
                _ => {
                    let after = std::mem::replace(&mut gap, Break::None);
                    words.push(Word { hash: mix(0, c.into()), weight, after, start, end });
                }
            }
            in_word = weight == WORD;
        };
        if original.is_ascii() || is_cjk(original) {
            add(original.to_ascii_lowercase());
        } else {
            decompose_compatible(original, |part| part.to_lowercase().for_each(&mut add));
        }
    }
    words
}

pub fn weight(words: &[Word]) -> usize {
    words.iter().map(|word| word.weight).sum()
}

pub fn hash(words: &[Word]) -> u64 {
    words.iter().fold(1, |hash, word| mix(hash, word.hash))
}

/// From each word on, the shortest run of at least this weight, and its hash.
pub fn runs(words: &[Word], at_least: usize) -> impl Iterator<Item = (Range<usize>, u64)> {
    (0..words.len()).map_while(move |start| {
        let (mut end, mut weight) = (start, 0);
        while weight < at_least {
            weight += words.get(end)?.weight;
            end += 1;
        }
        Some((start..end, hash(&words[start..end])))
    })
}
