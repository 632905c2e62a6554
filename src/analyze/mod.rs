//! From traces to ranked causes of failure. Traces stream through: only their ids and counts are kept.

mod analysts;
pub mod corrections;
mod result;
pub mod sources;
mod tags;

use std::collections::BTreeMap;

pub use result::{Analysis, Cause, Example};
pub use tags::Tag;

use crate::{
    base::{Kind, Result, secrets, text},
    editor::Editor,
    record::{FORMAT, Trajectory},
    services::Services,
};

const EXAMPLES: usize = 5;
const TRACES_PER_BREATH: usize = 64;

#[derive(Clone, Debug, Default)]
pub struct Trace {
    pub id: String,
    pub trajectory: Trajectory,
    /// None when nothing says how it went.
    pub failed: Option<bool>,
    /// How it was judged, in words: a reward, or the label beside the answer.
    pub outcome: Option<String>,
    /// Whether it left a file or an answer, where that is known apart from the trajectory.
    pub delivered: Option<bool>,
    /// What scoring found.
    pub fault: Option<Tag>,
}

/// Only what can be seen mechanically.
pub async fn tag(traces: impl Iterator<Item = Result<Trace>>) -> Result<Analysis> {
    survey(traces, async |_| Ok(())).await
}

/// Tags every trace and, with an editor, has analysts read those that did not pass, `max_chars` at a time. A
/// trace that is bad input, or an analyst's answer that cannot be read, is counted and passed over.
pub async fn explain(
    services: &Services,
    editor: Option<&Editor>,
    traces: impl Iterator<Item = Result<Trace>>,
    max_chars: usize,
) -> Result<Analysis> {
    let Some(editor) = editor else { return tag(traces).await };
    let mut analysts = analysts::Analysts::new(services, editor, max_chars);
    let mut analysis = survey(traces, async |trace| analysts.add(trace).await).await?;
    analysts.finish(&mut analysis).await?;
    analysis.rank();
    Ok(analysis)
}

async fn survey(
    traces: impl Iterator<Item = Result<Trace>>,
    mut not_passed: impl AsyncFnMut(&Trace) -> Result<()>,
) -> Result<Analysis> {
    let mut analysis = Analysis { format: FORMAT, ..Analysis::default() };
    let mut tagged = BTreeMap::<Tag, Cause>::new();
    for (number, trace) in traces.enumerate() {
        if number % TRACES_PER_BREATH == 0 {
            // Lets Ctrl-C through.
            tokio::task::yield_now().await;
        }
        let trace = match trace {
            Err(error) if error.kind == Kind::Input => {
                analysis.skipped += 1;
                if analysis.skipped_examples.len() < EXAMPLES {
                    analysis.skipped_examples.push(safe_line(&error.message, 300));
                }
                continue;
            }
            other => other?,
        };
        analysis.traces += 1;
        analysis.failed += usize::from(trace.failed == Some(true));
        analysis.passed += usize::from(trace.failed == Some(false));
        for (tag, steps) in tags::find(&trace) {
            let cause = tagged.entry(tag).or_insert_with(|| tag.cause());
            cause.count += 1;
            if trace.failed == Some(false) {
                cause.passed += 1;
            } else if cause.examples.len() < EXAMPLES {
                cause.examples.push(Example::new(&trace.id, steps, &excerpts(&trace.trajectory)));
            }
        }
        if trace.failed != Some(false) {
            not_passed(&trace).await?;
        }
    }
    analysis.causes.extend(tagged.into_values());
    analysis.rank();
    Ok(analysis)
}

/// One line for each step.
fn excerpts(trajectory: &Trajectory) -> Vec<String> {
    let excerpt = |step: &crate::record::Step| {
        let call = step.calls.iter().find(|call| call.failed).or(step.calls.first());
        let Some(call) = call else { return safe_line(&step.message, 200) };
        let (arguments, result) =
            (call.arguments.to_string(), call.result.as_deref().unwrap_or("(no result)"));
        format!("{} {} → {}", safe_line(&call.name, 40), safe_line(&arguments, 100), safe_line(result, 100))
    };
    trajectory.steps.iter().map(excerpt).collect()
}

/// Keys go before the cut, which could leave one unrecognisable.
fn safe_line(text: &str, limit: usize) -> String {
    let start = text.char_indices().nth(limit * 4 + 500).map_or(text, |(end, _)| &text[..end]);
    text::line(&secrets::redact(start), limit)
}
