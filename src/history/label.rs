//! The names of a round's candidates: `inv1`, `dom1b`, `agg2`.

use std::fmt;

use crate::record::Role;

const STEMS: [(Role, &str); 4] =
    [(Role::Inv, "inv"), (Role::Dom, "dom"), (Role::Undivided, "edit"), (Role::Compose, "agg")];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Label {
    pub round: u32,
    pub role: Role,
    /// Tells parallel siblings apart.
    pub letter: Option<char>,
}

impl Label {
    /// The `k` parallel candidates of one role.
    pub fn siblings(role: Role, round: u32, k: u32) -> impl Iterator<Item = Self> {
        ('a'..='z').take(k as usize).map(move |letter| Self {
            round,
            role,
            letter: (k > 1).then_some(letter),
        })
    }

    pub fn parse(name: &str) -> Option<Self> {
        let (role, rest) = STEMS.iter().find_map(|(role, stem)| Some((*role, name.strip_prefix(stem)?)))?;
        let letter = rest.chars().last().filter(char::is_ascii_lowercase);
        let round = rest[..rest.len() - usize::from(letter.is_some())]
            .parse()
            .ok()
            .filter(|round| *round < 1 << 30)?;
        Some(Self { round, role, letter })
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let stem =
            STEMS.iter().find(|(role, _)| *role == self.role).map_or(self.role.name(), |(_, stem)| stem);
        write!(f, "{stem}{}{}", self.round, self.letter.map(String::from).unwrap_or_default())
    }
}
