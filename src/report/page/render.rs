//! A page as HTML or Markdown. Every value is escaped unless a filter here has made it safe.

use base64::{Engine, engine::general_purpose::STANDARD};
use minijinja::{AutoEscape, Environment, HtmlEscape, Value, context, value::Serde};
use sha2::{Digest, Sha256};

use super::Page;
use crate::{
    base::{template, text},
    report::markdown,
};

/// Near the start of every page. Only a file that holds it is ever replaced.
pub const MARK: &str = "<!-- Written by git harness report -->";

const STYLE: &str = include_str!("../../../templates/report/page.css");
const SCRIPT: &str = include_str!("../../../templates/report/page.js");

impl Page {
    pub fn html(&self) -> String {
        let mut environment = escaping(|text| HtmlEscape(&text::inert(text)).to_string());
        environment.add_filter("base64", |text: &str| STANDARD.encode(text));
        let [style, script] = [STYLE, SCRIPT].map(|source| STANDARD.encode(Sha256::digest(source)));
        let policy = format!(
            "default-src 'none'; style-src 'sha256-{style}'; script-src 'sha256-{script}'; base-uri 'none'; form-action 'none'"
        );
        for (name, source) in [("style", STYLE), ("script", SCRIPT), ("policy", &policy)] {
            environment.add_global(name, Value::from_safe_string(source.into()));
        }
        self.render(&environment, include_str!("../../../templates/report/page.html"))
    }

    pub fn markdown(&self) -> String {
        let mut environment = escaping(markdown::text);
        environment
            .add_filter("fenced", |text: &str| Value::from_safe_string(text::fenced(&text::inert(text))));
        environment.add_filter("code", |text: &str| Value::from_safe_string(markdown::code(text)));
        self.render(&environment, include_str!("../../../templates/report/page.md"))
    }

    fn render(&self, environment: &Environment, source: &str) -> String {
        let values = context! { page => Serde(self), mark => Value::from_safe_string(MARK.into()) };
        environment.render_str(source, values).expect("our own template renders")
    }
}

fn escaping(escape: fn(&str) -> String) -> Environment<'static> {
    let mut environment = template::environment();
    // This only marks what a macro gives as escaped already; the formatter does the escaping.
    environment.set_auto_escape_callback(|_| AutoEscape::Html);
    environment.set_formatter(move |out, _, value| {
        let escaped = match value.as_str() {
            Some(safe) if value.is_safe() => safe.into(),
            Some(text) => escape(text),
            None if value.is_number() => value.to_string(),
            None => escape(&value.to_string()),
        };
        Ok(out.write_str(&escaped)?)
    });
    environment
}
