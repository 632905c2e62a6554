//! The scoring rules in words, for the editors.

use super::{Scheme, scheme::Answers};
use crate::{base::text, config::Lists};

impl Scheme {
    /// How a reply is read, in words.
    pub(super) fn reading_rules(&self) -> Vec<String> {
        let config = &self.config;
        let mut rules = vec![match (&config.answer, &config.pattern) {
            (Some(path), _) => format!("The reply is parsed as JSON, and the answer is read at `{path}`."),
            (_, Some(pattern)) => {
                format!("The answer is what the regular expression `{pattern}` finds in the reply.")
            }
            _ => "The whole reply is the answer, so it must hold nothing else.".into(),
        }];
        if config.strict {
            rules.push(
                "The parser is strict: a code fence or any text around the answer is a format failure."
                    .into(),
            );
        }
        rules.extend(
            self.reader.schema_text().map(|schema| format!("The reply must meet this JSON Schema: {schema}")),
        );
        if self.itemised {
            rules.push("A record needs one answer per item, in order. Any other number of answers is a format failure.".into());
        }
        rules.push(match self.answers {
            Answers::Classes => format!(
                "The labels are: {}. Any other is a format failure.",
                text::clip(&self.classes.join(", "), 8000)
            ),
            Answers::Numbers => format!(
                "The answer is a number, right when within {} of the label.",
                config.tolerance.unwrap_or(0.0)
            ),
            Answers::Tags if self.classes.is_empty() => "The answer is a set, in any order, and may be empty.".into(),
            Answers::Tags => format!(
                "The answer is a set of these tags, in any order, and may be empty: {}.",
                text::clip(&self.classes.join(", "), 8000)
            ),
            Answers::Objects => {
                let fields = self.fields.all.iter().map(|(path, weight)| format!("{path} ({weight})"));
                format!(
                    "The answer is JSON, compared with the label field by field. `mean` is the share of fields that are \
                     right, and `accuracy` the share of records that are wholly right. The fields and their weights: {}.",
                    text::clip(&fields.collect::<Vec<_>>().join(", "), 8000)
                )
            }
            _ => "The answer must equal the label, letter case and spacing aside.".into(),
        });
        if config.lists == Some(Lists::Any) {
            rules.push("A label lists several right answers. The reply must give one of them.".into());
        }
        if !config.map.is_empty() {
            let pairs: Vec<_> =
                config.map.iter().map(|(word, label)| format!("{word} means {label}")).collect();
            rules.push(format!("In a reply, {}.", pairs.join("; ")));
        }
        rules
    }

    /// What is improved and what is guarded, in words.
    pub(super) fn metric_rules(&self) -> Vec<String> {
        let direction = if self.objective().is_cost() { "lower" } else { "raise" };
        let about = match self.objective().needs_positive() {
            true if self.positive.is_empty() => ", counted over all tags".into(),
            true => format!(" for {}, counted over items", self.positive().join(", ")),
            false => String::new(),
        };
        let guards: Vec<_> = self
            .guards
            .iter()
            .map(|guard| format!("{} by {}", guard.name, guard.margin(guard.slack)))
            .collect();
        vec![
            format!("The figure to {direction} is {}{about}.", self.objective()),
            "A case with a format failure counts as wrong; it is never left out.".into(),
            format!(
                "A version is refused if it worsens any of these by more than its margin: {}.",
                guards.join(", ")
            ),
        ]
    }
}
