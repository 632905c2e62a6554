//! What a tool call shows an agent to have loaded.

use super::Call;

impl Call {
    /// Whether one of these arguments chooses `name`, as it is or as `PLUGIN:name`.
    pub fn chooses(&self, keys: [&str; 2], name: &str) -> bool {
        let mut given = keys.iter().filter_map(|key| self.arguments[key].as_str());
        given.any(|given| given == name || given.rsplit([':', '/']).next() == Some(name))
    }

    /// Whether it loads the skill, by the agent's tool for that or by reading its file.
    pub fn loads_skill(&self, name: &str) -> bool {
        !self.failed
            && (self.name.eq_ignore_ascii_case("skill") && self.chooses(["skill", "name"], name)
                || names(&self.arguments.to_string(), &format!("{name}/SKILL.md")))
    }
}

/// Whether `text` holds `path`, and not as part of a longer name.
pub fn names(text: &str, path: &str) -> bool {
    let in_name = |c: char| c.is_alphanumeric() || "-_".contains(c);
    let whole = |at: usize| !text[..at].ends_with(in_name) && !text[at + path.len()..].starts_with(in_name);
    text.match_indices(path).any(|(at, _)| whole(at))
}
