//! A review as a spreadsheet, and its decisions read back.

use std::{collections::HashMap, path::Path};

use super::{Decision, Review};
use crate::{
    base::{Error, Result, text},
    cases::{
        field::{as_text, pick},
        label,
        table::Table,
    },
    config::DataConfig,
    record::Digest,
};

const DECISION: &str = "decision";
const AGREE: &str = "ok";
const LEAVE_OUT: &str = "drop";
pub const HOW_TO: &str = "In its decision column, write ok, drop or the right label.";

/// The letters keep a spreadsheet from taking it for a number. Its end tells whether the label has changed since.
fn id(item: &str, label: &str) -> String {
    format!("case-{item}-{}", &Digest::of([label::key(label)]).short()[..4])
}

pub fn write(review: &Review) -> String {
    let row = |item: &super::Item| {
        [
            id(&item.id, &item.label),
            item.input.clone(),
            item.label.clone(),
            String::new(),
            item.others.join(" | "),
            item.notes.join("; "),
        ]
    };
    let header = ["id", "input", "label", DECISION, "other labels", "notes"].map(String::from);
    // The mark tells Excel that it is UTF-8.
    format!("\u{FEFF}{}", text::spreadsheet([header].into_iter().chain(review.items.iter().map(row))))
}

/// Nothing is saved unless every row can be read.
pub fn read(review: &mut Review, path: &str) -> Result<()> {
    let wanted = ["id", "label", DECISION].map(String::from);
    let table = Table::read(Path::new(""), path, &DataConfig::default(), &wanted)?;
    let places: HashMap<String, usize> =
        review.items.iter().enumerate().map(|(at, item)| (item.id.clone(), at)).collect();
    for (line, row) in &table.rows {
        let bad = |cause: String, remedy: &str| Error::input(format!("{path}:{line}: {cause}")).hint(remedy);
        let cells = pick(row, &wanted);
        let [written_id, shown, said] =
            wanted.each_ref().map(|name| as_text(&cells[name]).trim().trim_start_matches('\'').to_owned());
        let item = written_id.split('-').nth(1).unwrap_or_default();
        let is_class = |word: &str| review.classes.iter().any(|class| label::key(class) == label::key(word));
        // A correction may also be typed over the label itself.
        // Not one with digits, which the spreadsheet itself may have made a date of.
        let is_retyped = id(item, &shown) != written_id
            && !shown.is_empty()
            && (is_class(&shown) || !shown.contains(char::is_numeric));
        let decision = match label::key(&said).as_str() {
            "" | AGREE if is_retyped => Decision::Correct(shown),
            "" => continue,
            word if is_class(word) => Decision::Correct(said),
            AGREE => Decision::Agree,
            LEAVE_OUT => Decision::LeaveOut,
            _ => Decision::Correct(said),
        };
        let Some(&at) = places.get(item) else {
            if matches!(decision, Decision::LeaveOut) {
                continue;
            }
            return Err(bad(
                format!("no case has the id {:?}", text::line(&written_id, 40)),
                "leave the ids as they are, or write a new sheet",
            ));
        };
        let now = &review.items[at].label;
        let decision = match decision {
            Decision::Correct(new)
                if !review.classes.is_empty() && !now.starts_with('[') && !is_class(&new) =>
            {
                return Err(bad(
                    format!("{:?} is none of the labels", text::line(&new, 40)),
                    "correct it, or list it under [score] classes",
                ));
            }
            // The person agreed with a label that the row no longer has.
            Decision::Agree if id(item, now) != written_id => continue,
            other => other,
        };
        review
            .decide(at, decision)
            .map_err(|error| Error { message: format!("{path}:{line}: {error}"), ..error })?;
    }
    review.save()
}
