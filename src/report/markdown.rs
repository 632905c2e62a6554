//! Any text as Markdown that only shows it: no markup, link, image, HTML, mention or reference.

use std::sync::LazyLock;

use regex::Regex;

use crate::base::text::inert;

/// Has no width. Forges find mentions and addresses after they have undone every escape.
const WORD_JOINER: char = '\u{2060}';

/// One line, fit for a paragraph or a table's cell.
pub fn text(text: &str) -> String {
    static PATTERNS: LazyLock<[Regex; 3]> = LazyLock::new(|| {
        let markup = r"[\\`*\[\]<>|~$&#]|\b_+|_+\b";
        let block = r"^(\s*\d*)([-+.)=](?:[\s=-]|$))";
        let found_by_forges = r"(?i)(@)(\w)|([#!]|\bGH-)(\d)|(:)(//)|(\bwww)(\.)";
        [markup, block, found_by_forges].map(|pattern| Regex::new(pattern).expect("the pattern is valid"))
    });
    let [markup, block, found_by_forges] = &*PATTERNS;
    let line = inert(text).replace(['\n', '\t'], " ");
    let line = markup.replace_all(&line, |found: &regex::Captures| {
        found[0].chars().flat_map(|c| ['\\', c]).collect::<String>()
    });
    let line = block.replace(&line, r"$1\$2");
    found_by_forges.replace_all(&line, format!("$1$3$5$7{WORD_JOINER}$2$4$6$8")).into_owned()
}

/// A code span that `text` cannot leave, outside a table.
pub fn code(text: &str) -> String {
    format!("`{}`", inert(text).replace('\n', " ").replace('`', "'"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markup_is_escaped_and_figures_stay_readable() {
        let shown = |raw| text(raw).replace(WORD_JOINER, "·");
        assert_eq!(shown("macro_f1 -3.20 (+1.5%)"), "macro_f1 -3.20 (+1.5%)");
        assert_eq!(
            shown("- __a__ | <b>\n![x](https://www.b.c)"),
            r"\- \_\_a\_\_ \| \<b\> !\[x\](https:·//www·.b.c)"
        );
        assert_eq!(shown("1. fixes #12, @team"), r"1\. fixes \#·12, @·team");
    }
}
