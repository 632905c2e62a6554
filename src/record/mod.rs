//! The types that are stored: in git, in the library or in the cache.

mod attempt;
mod digest;
mod files;
mod loading;
pub mod logged;
mod trajectory;
mod work;

pub use attempt::{Attempt, Failure, Ran, Usage, Work};
pub use digest::Digest;
pub use files::{Change, File, Files, Mode};
pub use loading::names;
pub use trajectory::{Call, Source, Step, Trajectory, content_text};

/// The version of what we write to notes, trailers and library entries.
pub const FORMAT: u32 = 1;

/// One side of the cases.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Split {
    Train,
    Holdout,
}

/// What an editor is asked to be; `HARNESS_ROLE` holds its name.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    serde::Serialize,
    serde::Deserialize,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Role {
    Inv,
    Dom,
    /// One editor that owns what INV and DOM would share.
    Undivided,
    Compose,
    Reflect,
    Select,
    Analyze,
}

impl Role {
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// Whether its work is edits to the harness, rather than what it says.
    pub fn edits(self) -> bool {
        matches!(self, Self::Inv | Self::Dom | Self::Undivided | Self::Compose)
    }
}
