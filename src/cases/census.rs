//! What loading found, so that no row is left out or merged in silence.

use serde::Serialize;

use super::table::Source;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Census {
    pub sources: Vec<Source>,
    #[serde(skip)]
    pub columns: Vec<String>,
    /// The rows in the files, blank ones aside.
    pub rows: usize,
    /// Left out: a label is blank.
    pub unlabelled: Places,
    /// Left out: the input is blank.
    pub without_input: Places,
    /// Kept: the input and labels of an earlier record.
    pub duplicates: Places,
    /// Kept: the input of an earlier record, with other labels.
    pub conflicts: Places,
    /// Given as training records, but equal to a held-out one.
    pub moved_to_holdout: Places,
    /// Conversations whose system message gives way to the harness.
    pub system_messages: Places,
}

/// A count, and where the first few are.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Places {
    pub count: usize,
    pub first: Vec<String>,
}

impl Places {
    pub(super) fn add(&mut self, place: &str) {
        self.count += 1;
        if self.first.len() < 3 {
            self.first.push(place.to_owned());
        }
    }
}
