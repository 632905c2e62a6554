//! Labels for someone to check.

use serde::Serialize;

use super::{Block, CaseText, Format, cases::excerpt};
use crate::{
    base::{Error, Kind, Result, secrets, text},
    probe::{self, Bench, Suspects},
};

const MAX_ROWS: usize = 20;
const MAX_CHARS: usize = 1_500;

#[derive(Serialize)]
pub struct SuspectList {
    /// Id, input, label, answer and reason.
    rows: Vec<[String; 5]>,
    /// All of them, for a page that offers the file.
    csv: Option<String>,
}

/// The bench has no budget, so it stops where a judge or a scoring command would have to be asked.
pub async fn suspects(bench: &Bench) -> Result<Suspects> {
    probe::suspects::find(bench).await.map_err(|error| match error.kind {
        Kind::Stopped => Error::input("the cache lacks some of the scorer's grades")
            .hint("`git harness probe VERSION` grades a version again"),
        _ => error,
    })
}

pub fn blocks(found: &Suspects, format: Format, shown: CaseText) -> Vec<Block> {
    if found.suspects.is_empty() {
        return Vec::new();
    }
    let cut = (found.suspects.len() > MAX_ROWS && shown != CaseText::None)
        .then(|| format!(" The first {MAX_ROWS} are here."));
    let lead = format!(
        "{} may be wrong: of {}, all that were run on the case gave the same other answer. \
         Only cases that editors learn from are listed.{} \
         `git harness report --csv` writes them out for someone to check.",
        text::count(found.suspects.len(), "label"),
        text::count(found.versions, "version"),
        cut.unwrap_or_default(),
    );
    let rows = found.suspects.iter().take(MAX_ROWS).map(|suspect| {
        let id = suspect.item.map_or(suspect.id.clone(), |item| format!("{}, item {item}", suspect.id));
        let reason = suspect.reason.as_deref().unwrap_or_default();
        [&id, &suspect.input, &suspect.label, &suspect.answer, reason].map(|text| excerpt(text, MAX_CHARS))
    });
    let list = || {
        Block::Suspects(SuspectList {
            rows: rows.collect(),
            csv: (format == Format::Html).then(|| csv(found)),
        })
    };
    [Block::Aside(lead)].into_iter().chain((shown != CaseText::None).then(list)).collect()
}

/// Without the byte order mark, Excel takes UTF-8 for the system's own encoding.
pub fn csv(found: &Suspects) -> String {
    format!("\u{FEFF}{}", secrets::redact(&found.csv()))
}
