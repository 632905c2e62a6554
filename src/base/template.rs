//! Templates: missions, reports and the users' own `{{ column }}` strings.

use minijinja::{AutoEscape, Environment, UndefinedBehavior, syntax::SyntaxConfig, value::Serde};
use serde::Serialize;

use super::{Error, Result};

/// For one rendering.  Only a runaway loop comes near it.
const MAX_STEPS: u64 = 20_000_000;

/// An unknown name is an error, and nothing is escaped.
pub fn environment<'a>() -> Environment<'a> {
    let mut environment = Environment::new();
    let syntax = SyntaxConfig::builder().keep_trailing_newline(true).trim_blocks(true).build();
    environment.set_syntax(syntax.expect("the default delimiters are valid"));
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_fuel(Some(MAX_STEPS));
    environment.set_auto_escape_callback(|_| AutoEscape::None);
    environment
}

pub fn render(name: &str, source: &str, values: impl Serialize) -> Result<String> {
    environment().render_named_str(name, source, Serde(values)).map_err(|error| {
        Error::input(format!("template {name}: {error}")).hint("correct the template at the line named")
    })
}
