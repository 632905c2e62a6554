//! The names of candidates: `inv1`, `dom1b`, `agg2`, `trim3`.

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

/// A command that makes a candidate outside a round.
#[derive(Clone, Copy, Debug, PartialEq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Tool {
    Trim,
    Ablate,
    Promote,
}

/// Who made a candidate, as its label says.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Maker {
    Round(Label),
    Tool(Tool, u32),
    /// An editor of one task's own harness.
    Solve,
    Person,
}

impl Maker {
    pub const SOLVE_FOLDER: &str = "solve";

    pub fn of(label: &str) -> Self {
        let (stem, number) = label.split_at(label.find(|c: char| c.is_ascii_digit()).unwrap_or(0));
        let by_tool = || Some(Self::Tool(stem.parse().ok()?, number.parse().ok()?));
        let solves = label.split_once('/').is_some_and(|(folder, _)| folder == Self::SOLVE_FOLDER);
        Label::parse(label).map(Self::Round).or_else(by_tool).unwrap_or(if solves {
            Self::Solve
        } else {
            Self::Person
        })
    }

    pub fn is(self, tool: Tool) -> bool {
        matches!(self, Self::Tool(own, _) if own == tool)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_label_of_our_own_form_has_a_role() {
        assert_eq!(Maker::of("trim12"), Maker::Tool(Tool::Trim, 12));
        assert_eq!(Maker::of("dom2b"), Maker::Round(Label { round: 2, role: Role::Dom, letter: Some('b') }));
        assert_eq!(Maker::of("solve/task-1/inv1"), Maker::Solve);
        for name in ["trim", "trim-intro", "trim2x", "trimmed1", "domain", "editorial2", "solved"] {
            assert_eq!(Maker::of(name), Maker::Person, "{name}");
        }
    }
}
