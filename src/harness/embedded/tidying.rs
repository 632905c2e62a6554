//! The calls with which programs take the indentation and the blank ends off a string.

#[derive(Clone, Copy)]
pub enum Tidying {
    Trim,
    TrimStart,
    TrimEnd,
    /// Python's `textwrap.dedent`.
    Dedent,
    /// Python's `inspect.cleandoc`.
    CleanDoc,
}

const BLANK: [char; 2] = [' ', '\t'];

impl Tidying {
    pub fn apply(self, text: &str) -> String {
        match self {
            Self::Trim => text.trim().into(),
            Self::TrimStart => text.trim_start().into(),
            Self::TrimEnd => text.trim_end().into(),
            Self::Dedent => {
                let margin = margin(text).len();
                each_line(text, |line| if is_blank(line) { String::new() } else { line[margin..].into() })
            }
            Self::CleanDoc => {
                let (first, rest) = text.split_once('\n').unwrap_or((text, ""));
                let margin = margin(rest).len();
                let rest = each_line(rest, |line| line.get(margin..).unwrap_or_default().into());
                format!("{}\n{rest}", first.trim_start()).trim_matches('\n').into()
            }
        }
    }

    /// A text that is laid out like `old`, and that `apply` makes `new` of.
    pub fn undo(self, old: &str, new: &str) -> String {
        let (start, end) = (&old[..old.len() - old.trim_start().len()], &old[old.trim_end().len()..]);
        let indented = |margin: &str| {
            each_line(new, |line| if is_blank(line) { String::new() } else { [margin, line].concat() })
        };
        match self {
            Self::Trim => [start, new.trim(), end].concat(),
            Self::TrimStart => [start, new.trim_start()].concat(),
            Self::TrimEnd => [new.trim_end(), end].concat(),
            // The closing quotes keep their indentation.
            Self::Dedent if new.ends_with('\n') => {
                indented(margin(old)) + end.rsplit_once('\n').map_or("", |(_, last)| last)
            }
            Self::Dedent => indented(margin(old)),
            Self::CleanDoc => {
                let (first, rest) = old.split_once('\n').unwrap_or((old, ""));
                let text = indented(margin(rest));
                let text = text.trim_matches('\n');
                if is_blank(first) {
                    [first, "\n", text, end].concat()
                } else {
                    [start, text.trim_start(), end].concat()
                }
            }
        }
    }
}

fn is_blank(line: &str) -> bool {
    line.trim_start_matches(BLANK).is_empty()
}

fn each_line(text: &str, change: impl Fn(&str) -> String) -> String {
    text.split('\n').map(change).collect::<Vec<_>>().join("\n")
}

/// The indentation that all lines with text share.
fn margin(text: &str) -> &str {
    let lines = text.split('\n').filter(|line| !is_blank(line));
    let indents = lines.map(|line| &line[..line.len() - line.trim_start_matches(BLANK).len()]);
    let shared = indents.reduce(|a, b| &a[..a.bytes().zip(b.bytes()).take_while(|(a, b)| a == b).count()]);
    shared.unwrap_or_default()
}
