//! Templates: missions, reports and the users' own `{{ column }}` strings.

use minijinja::{AutoEscape, Environment, UndefinedBehavior, machinery, syntax::SyntaxConfig, value::Serde};
use serde::Serialize;

use super::{Error, Result};

/// For one rendering.  Only a runaway loop comes near it.
const MAX_STEPS: u64 = 20_000_000;

/// Names, operators and runs of text. Compiling takes stack for each.
const MAX_PARTS: usize = 2000;

/// Refuses a template that could overflow the stack.
pub fn require_small(name: &str, source: &str) -> Result<()> {
    match machinery::tokenize(source, false, SyntaxConfig::default()).map_while(Result::ok).nth(MAX_PARTS) {
        None => Ok(()),
        Some(_) => {
            Err(Error::input(format!("{name}: the template has more than {MAX_PARTS} names and operators"))
                .hint("simplify it"))
        }
    }
}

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
    require_small(name, source)?;
    environment().render_named_str(name, source, Serde(values)).map_err(|error| {
        Error::input(format!("template {name}: {error}")).hint("correct the template at the line named")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn deep_nesting_is_refused_and_never_overflows_the_stack() {
        let render = |source: String| {
            let as_main = std::thread::Builder::new().stack_size(8 << 20);
            as_main.spawn(move || render("t", &source, ())).unwrap().join().unwrap()
        };
        for (before, after) in [("-", ""), ("not ", ""), ("1+", ""), ("", "|abs"), ("", ".a"), ("(", ")")] {
            let nested = |depth| format!("{{{{ {}1{} }}}}", before.repeat(depth), after.repeat(depth));
            assert!(render(nested(50_000)).unwrap_err().message.contains("more than 2000"));
            let _within_the_limit = [990, 1990].map(|depth| render(nested(depth)));
        }
        assert_eq!(render(format!("{{{{ {}1 }}}}", "1+".repeat(990))).unwrap(), "991");
    }
}
