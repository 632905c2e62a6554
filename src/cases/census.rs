//! What loading found, so that no row is left out or merged in silence.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::table::Source;
use crate::record::Digest;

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
    /// For each case that is a row, in the cases' order.
    #[serde(skip)]
    pub origins: Vec<Origin>,
}

#[derive(Clone, Copy, Debug)]
pub struct Origin {
    /// A place in `sources`, and one among that table's rows.
    pub file: usize,
    pub row: usize,
    /// Equal for duplicates, whatever their case and spacing, and whatever the template's own words.
    pub identity: Digest,
    pub labeller: Labeller,
}

/// Who gave a label.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Labeller {
    /// The file does not say.
    Owner,
    Model,
    /// `agreed` with the model's draft, if there was one.
    Person {
        agreed: Option<bool>,
    },
}

impl Labeller {
    pub fn is_model(self) -> bool {
        self == Self::Model
    }

    pub fn agreed(self) -> Option<bool> {
        if let Self::Person { agreed } = self { agreed } else { None }
    }
}

/// How far some cases' labels rest on a model's word.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Drafted {
    pub model_labelled: usize,
    /// Among all the drafts of the data, those that a person has reviewed, and agreed with.
    pub reviewed: usize,
    pub agreed: usize,
}

impl Drafted {
    /// For a gate, whose cases may be only a part of those that were reviewed.
    pub fn among_tested(self) -> String {
        let verb = if self.model_labelled == 1 { "is" } else { "are" };
        format!(
            "{} of these cases {verb} model-labelled; in the whole data set, {}",
            self.model_labelled,
            self.review()
        )
    }

    fn review(self) -> String {
        match self.reviewed {
            0 => "no person has reviewed a draft".into(),
            reviewed => format!("a person agreed with {} of {reviewed} drafts reviewed", self.agreed),
        }
    }
}

impl fmt::Display for Drafted {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} model-labelled; {}", self.model_labelled, self.review())
    }
}

impl Census {
    /// `None` where a model labelled none of these cases.
    pub fn drafted(&self, cases: impl IntoIterator<Item = usize>) -> Option<Drafted> {
        let origins = cases.into_iter().filter_map(|case| self.origins.get(case));
        let model_labelled = origins.filter(|origin| origin.labeller.is_model()).count();
        let reviews = || self.origins.iter().filter_map(|origin| origin.labeller.agreed());
        (model_labelled > 0).then(|| Drafted {
            model_labelled,
            reviewed: reviews().count(),
            agreed: reviews().filter(|&agreed| agreed).count(),
        })
    }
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
