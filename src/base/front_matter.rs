//! The YAML between two `---` lines at the top of a Markdown file.

use serde::de::DeserializeOwned;

/// The fields and the text below them, or what is wrong.
pub fn split<T: DeserializeOwned>(text: &str) -> Result<(T, &str), String> {
    let text = text.trim_start_matches('\u{FEFF}');
    let mut end = 0;
    let mut fences = text.split_inclusive('\n').filter_map(|line| {
        end += line.len();
        (line.trim_end() == "---").then_some(end - line.len()..end)
    });
    let (open, close) =
        fences.next().filter(|open| open.start == 0).zip(fences.next()).ok_or("it has no front matter")?;
    let fields = serde_yaml_ng::from_str(&text[open.end..close.start])
        .map_err(|error| format!("its front matter is not valid YAML: {error}"))?;
    Ok((fields, &text[close.end..]))
}
