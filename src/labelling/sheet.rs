//! A review as a spreadsheet, and its decisions read back.

use std::{
    collections::{BTreeSet, HashMap},
    path::Path,
};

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
const BAD_ROWS_SHOWN: usize = 20;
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
    let classes =
        Vec::from_iter(review.classes.iter().map(String::as_str).collect::<BTreeSet<_>>()).join(", ");
    let name_a_class = format!(
        "write ok, drop or one of: {}; a new label goes under [score] classes",
        text::line(&classes, 600)
    );
    let (mut decisions, mut faults) = (Vec::new(), Vec::new());
    for (line, row) in &table.rows {
        let mut bad =
            |error: Error| faults.push(Error { message: format!("{path}:{line}: {error}"), ..error });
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
            if !matches!(decision, Decision::LeaveOut) {
                bad(Error::input(format!("no case has the id {:?}", text::line(&written_id, 40)))
                    .hint("leave the ids as they are, or write a new sheet"));
            }
            continue;
        };
        let now = &review.items[at].label;
        let checked = match &decision {
            Decision::Correct(new)
                if !review.classes.is_empty() && !now.starts_with('[') && !is_class(new) =>
            {
                Err(Error::input(format!("{:?} is none of the labels", text::line(new, 40)))
                    .hint(&name_a_class))
            }
            Decision::Correct(new) => review.items[at].require_form(new),
            // The person agreed with a label that the row no longer has.
            Decision::Agree if id(item, now) != written_id => continue,
            _ => Ok(()),
        };
        match checked {
            Ok(()) => decisions.push((line, at, decision)),
            Err(error) => bad(error),
        }
    }
    if !faults.is_empty() {
        return Err(refusal(path, &faults));
    }
    for (line, at, decision) in decisions {
        review
            .decide(at, decision)
            .map_err(|error| Error { message: format!("{path}:{line}: {error}"), ..error })?;
    }
    review.save()
}

fn refusal(path: &str, faults: &[Error]) -> Error {
    let more = (faults.len() > BAD_ROWS_SHOWN).then(|| format!("and {} more", faults.len() - BAD_ROWS_SHOWN));
    let listed: Vec<String> = faults.iter().take(BAD_ROWS_SHOWN).map(Error::to_string).chain(more).collect();
    let hints: BTreeSet<&str> = faults.iter().filter_map(|fault| fault.hint.as_deref()).collect();
    let rows = text::count(faults.len(), "row");
    Error::input(format!("{rows} of {path} cannot be read, so nothing was saved:\n  {}", listed.join("\n  ")))
        .hint(Vec::from_iter(hints).join("; "))
}
