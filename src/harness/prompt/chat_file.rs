//! Files that hold a whole conversation: Prompty, Dotprompt, and lists of messages in YAML or JSON.

use std::{collections::BTreeSet, ops::Range};

use serde_json::Value;

use super::{Fields, Part, template::Template};
use crate::{
    base::{Error, Result, front_matter},
    harness::embedded::{Host, Language, MESSAGES, Speaker},
};

/// The messages of such a file, or None for any other. The defaults that it gives its variables join `fixed`.
pub(super) fn read(path: &str, text: &str, fixed: &mut Fields) -> Result<Option<Vec<Part>>> {
    if let Some(host) = message_list(path, text) {
        let message = |part: crate::harness::embedded::Part| Part {
            path: path.into(),
            speaker: Speaker::of(&part.path).unwrap_or(Speaker::System),
            template: Template::in_host(&part.text.value, &BTreeSet::new(), true),
        };
        return Ok(Some(host.parts(MESSAGES)?.into_iter().map(message).collect()));
    } else if !has_front_matter_format(path, text) {
        return Ok(None);
    }
    let broken =
        |why: String| Error::input(format!("{path} cannot be read: {why}")).hint("correct that file");
    let (settings, body): (Value, _) =
        if has_front_matter(text) { front_matter::split(text).map_err(broken)? } else { (Value::Null, text) };
    let inputs = &settings["inputs"];
    let listed =
        inputs.as_array().into_iter().flatten().filter_map(|input| Some((input["name"].as_str()?, input)));
    let named = inputs.as_object().into_iter().flatten().map(|(name, input)| (name.as_str(), input));
    fixed.extend(
        listed.chain(named).filter_map(|(name, input)| Some((name.into(), input.get("default")?.clone()))),
    );
    fixed.extend(settings["input"]["default"].as_object().cloned().unwrap_or_default());
    let (speaker, template) = match is_prompty(path) {
        true => {
            (Speaker::System, Template::prompty(body, settings["template"].to_string().contains("mustache")))
        }
        false => (Speaker::User, Template::dotprompt(body)),
    };
    Ok(Some(vec![Part { path: path.into(), speaker, template: template.map_err(broken)? }]))
}

pub fn is_chat_file(path: &str, text: &str) -> bool {
    has_front_matter_format(path, text) || message_list(path, text).is_some()
}

/// A `.prompt` file with no sign of Dotprompt is an ordinary system prompt.
fn has_front_matter_format(path: &str, text: &str) -> bool {
    let is_dotprompt = has_front_matter(text) || text.contains("{{role") || text.contains("{{#");
    !path.contains('#') && (is_prompty(path) || (path.to_lowercase().ends_with(".prompt") && is_dotprompt))
}

fn is_prompty(path: &str) -> bool {
    path.to_lowercase().ends_with(".prompty")
}

fn has_front_matter(text: &str) -> bool {
    text.trim_start_matches('\u{FEFF}').starts_with("---")
}

fn message_list(path: &str, text: &str) -> Option<Host> {
    let is_data = matches!(Language::of(path)?, Language::Yaml | Language::Json) && !path.contains('#');
    is_data.then(|| Host::parse(path, text).ok())?.filter(|host| host.is_message_list(MESSAGES))
}

/// A file's text without the front matter of a prompt file.
pub fn body<'a>(path: &str, text: &'a str) -> &'a str {
    let split =
        has_front_matter_format(path, text).then(|| front_matter::split::<serde::de::IgnoredAny>(text).ok());
    split.flatten().map_or(text, |(_, body)| body)
}

/// The parts of such a file that are not the text of a message: its settings, its roles and its logic.
pub fn fixed_parts(path: &str, text: &str) -> Vec<Range<usize>> {
    if let Some(host) = message_list(path, text) {
        return host.ranges_around([MESSAGES].into_iter());
    }
    let body = body(path, text);
    let parts = read(path, text, &mut Fields::new()).ok().flatten().unwrap_or_default();
    let start =
        text.len() - if path.to_lowercase().ends_with(".prompt") { body.trim_start() } else { body }.len();
    let tags =
        parts.iter().flat_map(|part| part.template.tags()).map(|tag| start + tag.start..start + tag.end);
    let settings = (body.len() < text.len()).then_some(0..text.len() - body.len());
    settings.into_iter().chain(tags).collect()
}

/// Where the turns of a prompt file start, if a system message comes before them.
pub fn first_turn(path: &str, text: &str) -> Option<usize> {
    let parts = read(path, text, &mut Fields::new()).ok()??;
    let outline = parts.first()?.outline();
    outline
        .iter()
        .skip(1)
        .find(|(_, speaker, _)| *speaker != Speaker::System)
        .and_then(|(_, _, turn)| text.find(turn))
}
