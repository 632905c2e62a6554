//! Names for content.

use std::fmt;

use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

/// The first 128 bits of a SHA-256, written as 32 hex digits.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Digest(u128);

impl Digest {
    /// Each part is framed by its length, so moving a boundary changes the digest.
    pub fn of<T: AsRef<[u8]>>(parts: impl IntoIterator<Item = T>) -> Self {
        let mut hasher = Sha256::new();
        for part in parts {
            hasher.update((part.as_ref().len() as u64).to_le_bytes());
            hasher.update(part);
        }
        Self(hasher.finalize()[..16].iter().fold(0, |sum, &byte| sum << 8 | u128::from(byte)))
    }

    pub fn of_json(value: &impl Serialize) -> Self {
        Self::of([serde_json::to_vec(value).expect("our types have string keys")])
    }

    /// A digest of this one and one more part.
    pub fn with(self, part: impl AsRef<[u8]>) -> Self {
        Self::of([&self.bytes(), part.as_ref()])
    }

    pub fn bytes(self) -> [u8; 16] {
        self.0.to_be_bytes()
    }

    pub fn seed(self) -> u64 {
        (self.0 >> 64) as u64
    }

    /// An evenly spread number in [0, 1).
    pub fn fraction(self) -> f64 {
        (self.seed() >> 11) as f64 / (1u64 << 53) as f64
    }

    pub fn short(self) -> String {
        self.to_string()[..10].to_owned()
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl From<Digest> for String {
    fn from(digest: Digest) -> Self {
        digest.to_string()
    }
}

impl TryFrom<String> for Digest {
    type Error = std::num::ParseIntError;

    fn try_from(hex: String) -> Result<Self, Self::Error> {
        u128::from_str_radix(&hex, 16).map(Self)
    }
}
