//! Signs that a server cut a prompt without saying so, as Ollama does.

use super::Request;
use crate::base::{Error, text::is_cjk};

/// A count that no tokenizer goes below: one token to a word, or to four CJK characters.
pub fn fewest_tokens(text: &str) -> u64 {
    let words = text.split(|c: char| !c.is_alphabetic() || is_cjk(c)).filter(|word| !word.is_empty()).count();
    let cjk = text.chars().filter(|&c| is_cjk(c)).count();
    (words + cjk / 4).min(text.chars().count() / 4) as u64
}

pub enum Sign {
    None,
    /// The count is about the size of a context window. That may be chance.
    Suspect,
    FarTooFew,
}

pub fn sign(request: &Request, counted: u64) -> Sign {
    let messages: u64 = request.messages.iter().map(|message| fewest_tokens(message.text())).sum();
    let fewest = request.system.fewest_tokens + messages;
    if fewest > 1000 && (1..fewest * 3 / 4).contains(&counted) {
        Sign::FarTooFew
    } else if counted > 2000 && fewest > counted / 8 && (counted + 4) % 1024 <= 8 {
        Sign::Suspect
    } else {
        Sign::None
    }
}

pub fn error(name: &str, request: &Request, counted: u64) -> Error {
    let texts = request.messages.iter().map(|message| message.text()).chain([request.system.text()]);
    let sent: usize = texts.map(|text| text.chars().count()).sum();
    Error::stopped(format!(
        "{name} read only {counted} tokens of a request of {sent} characters: the server cut the prompt"
    ))
    .hint(
        "give the server a larger context (for Ollama, OLLAMA_CONTEXT_LENGTH); \
         an editor's request also shrinks with [round] evidence_chars",
    )
}
