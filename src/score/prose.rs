//! The one answer that a reply in prose clearly gives. Where it denies, hedges or names several, there is none.

use std::{ops::Range, sync::LazyLock};

use regex::Regex;

use crate::base::{regex, text};

/// Of a longer reply, only this much of its end is read.
const MAX_BYTES: usize = 64 << 10;
/// A longer sentence is no statement of an answer.
const MAX_STATEMENT_BYTES: usize = 2_000;
const MAX_MARKERS: usize = 20;

macro_rules! words {
    ($($(#[$about:meta])* $name:ident = $source:expr;)*) => {
        $($(#[$about])* static $name: LazyLock<Regex> = LazyLock::new(|| regex($source));)*
    };
}

words! {
    /// What announces an answer, or encloses it.
    MARKER = concat!(
        r"(?im)\\(?:boxed|fbox)\{(?<inside>(?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*)\}",
        r"|<(?:final_)?(?:answer|label|result|output|tags|答案)>(?<tagged>[^<]*)</|\[\[(?<doubled>[^\[\]]*)\]\]",
        r"|(?-u:\b)(?:answer|(?:correct|right|best|final|my) (?:choice|option))[*_]* (?:is|would be)(?-u:\b)[*_ ]*:?",
        r"|(?-u:\b)answer[*_ ]*[:：=]",
        r"|答案[*_ ]*(?:[是为][:：]?|[:：])",
        r"|(?:^|[.。] *)[#*_> -]*(?:(?:final|my|the|correct|predicted|overall) )*",
        r"(?:labels?|categor(?:y|ies)|class|classification|verdict|sentiment|intent|result|output|decision|rating",
        r"|prediction|tags?|choice|conclusion|标签|类别|分类|结论|结果)[*_ ]*[:：]",
        r"|^#+ *(?:final )?answer *$|####(?<last>[^\n]+)\s*\z",
    );
    /// What came before it no longer holds.
    RETRACTION = r"(?im)(?:^|[.!?] +)(?:but )?(?:wait|actually|correction|on second thoughts?|scratch that)[,:.!]";
    SENTENCE_END = r"[.!?]+[*_]*(?:\s+|$)|[。！？\n]\s*";
    GROUNDS = r"(?i)(?-u:\b)(?:because|since|given that|due to)(?-u:\b)|, (?:as|which|with) |因为";
    HEDGE = concat!(
        r"(?i)(?-u:\b)(?:either|or|maybe|perhaps|possibly|probably|might|may be|could|if|whether|unsure|unclear",
        r"|uncertain|not sure|not certain|hard to|guess|(?:cannot|can.t|unable to) (?:tell|say|decide|determine|answer)",
        r"|don.t know|depends|(?:more|less|greater|fewer) than|at (?:least|most)|between)(?-u:\b)",
        r"|[?？]|或|可能|也许|还是|不确定|无法",
    );
    DENIAL = concat!(
        r"(?i)(?-u:\b)(?:not|no|non|never|neither|nor|none|nothing|cannot|hardly|unlikely|wrong|incorrect|false|doubt",
        r"|mistake|except|without|far from|anything but|other than|unlike|rule[ds]? out|exclud(?:ed?|ing)",
        r"|eliminat(?:ed?|ing)|rejected|fails?|rather than|instead of)(?-u:\b)|n['’]t|[不没未否错]|非(?:[^常]|$)|排除",
    );
    /// Ends the words before an answer that is named only to be set aside: "spam, not ham".
    ASIDE = r"(?i)(?:(?:,|and|，) *(?:not|不是|而非)|rather than|instead of|而不是)(?: an?)?[^\p{L}\p{N}]*$";
    /// Ends the words that lead up to an answer.
    LEAD = concat!(
        r"(?i)(?:(?-u:\b)(?:is|are|be|as|it.s|that.s|choose|pick|select|say|go with|equals|so|therefore|thus|hence)",
        r"(?: (?:an?|the|clearly|definitely|option|choice))*|[:：=→是为选]|属于|选择)[^\p{L}\p{N}]*$",
    );
    NO_WORDS = r"(?i)^[^\p{L}\p{N}]*(?:option|choice|选项)?[^\p{L}\p{N}]*$";
    /// Starts the words that go on from an answer to explain it.
    DELIMITER = r#"^[*_`"'”]*(?:[.):,;\]，。：、）—–]| [-—–(])"#;
    /// These make an answer part of something else: `non-spam`, `-1`, `1.5`.
    JOINED_BEFORE = r"(?:-|[0-9][.,])$";
    JOINED_AFTER = r"^[.,][0-9a-z]";
    CONFIRMATION = r"(?i)^[^\p{L}\p{N}]*is (?:the )?(?:correct|right|best|answer)";
    REFUTATION = r"(?i)^[^\p{L}\p{N}]*(?:(?:no|false)[.!]?$|(?:is |that.s |that is )?(?:wrong|incorrect))";
    LATEX = r"\\(?:text|textbf|mathrm|mathbf)\{([^{}]*)\}|\\[!,;()\[\]]|\\([$%])|\{(,)\}";
    FRACTION = r"\\[dt]?frac\{([^{}]*)\}\{([^{}]*)\}";
}

/// What can be an answer.
pub struct Vocabulary<'a, T> {
    pub meaning: &'a dyn Fn(&str) -> Option<T>,
    /// The most tokens that an answer has.
    pub longest: usize,
    pub kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Classes,
    Numbers,
    /// Only the right answer is known, so any other word beside it may be a second guess.
    Open,
}

enum Said<T> {
    Answer(T),
    /// It names an answer, and does not commit to it.
    Unclear,
    Nothing,
}

/// What a marker announces, and the words of its clause before it.
pub struct Marked<'a> {
    pub text: &'a str,
    before: &'a str,
}

/// Without the quotes, brackets, emphasis and full stop that a model puts around a bare answer.
pub fn undecorated(answer: &str) -> &str {
    let mut bare = answer;
    loop {
        let trimmed = bare
            .trim_matches(|c: char| c.is_whitespace() || "\"'`*“”「」。".contains(c))
            .trim_end_matches(['.', '!', '！']);
        let pairs = [('(', ')'), ('[', ']'), ('<', '>'), ('（', '）'), ('【', '】'), ('$', '$'), ('_', '_')];
        let inside = pairs.iter().find_map(|&(open, close)| trimmed.strip_prefix(open)?.strip_suffix(close));
        match inside.filter(|inside| !inside.contains([')', ']'])).unwrap_or(trimmed) {
            same if same == bare => return bare,
            less => bare = less,
        }
    }
}

/// The part of a reply that still holds.
fn standing(reply: &str) -> &str {
    let start = (reply.len().saturating_sub(MAX_BYTES)..).find(|&at| reply.is_char_boundary(at));
    let reply = &reply[start.unwrap_or(0)..];
    RETRACTION.find_iter(reply).last().map_or(reply, |found| &reply[found.end()..]).trim()
}

/// The last marker first.
pub fn marked(reply: &str) -> Vec<Marked<'_>> {
    let reply = standing(reply);
    let mut all = Vec::new();
    for found in MARKER.captures_iter(reply) {
        let Some(whole) = found.get(0) else { continue };
        let after = reply[whole.end()..].trim_start_matches(|c: char| c.is_whitespace() || c == '*');
        let text = found.iter().skip(1).flatten().next().map_or(after, |inside| inside.as_str().trim());
        all.push((whole.start(), text));
    }
    let with_clause = |(start, text)| {
        let before =
            reply[..start].rsplit(['.', '!', '?', ',', ';', '\n', '。', '，']).next().unwrap_or_default();
        Marked { text, before: if reply[start..].starts_with(['.', '。']) { "" } else { before } }
    };
    all.into_iter().rev().take(MAX_MARKERS).map(with_clause).collect()
}

impl Marked<'_> {
    pub fn is_doubted(&self) -> bool {
        is_doubtful(self.before)
    }
}

pub fn is_doubtful(words: &str) -> bool {
    HEDGE.is_match(words) || DENIAL.is_match(words)
}

fn sentences(text: &str) -> Vec<&str> {
    let mut start = 0;
    let ends = SENTENCE_END.find_iter(text).map(|end| end.end()).chain([text.len()]);
    let all = ends.map(|end| text[std::mem::replace(&mut start, end)..end].trim());
    all.filter(|sentence| sentence.contains(char::is_alphanumeric)).collect()
}

fn plain(text: &str) -> String {
    FRACTION.replace_all(&LATEX.replace_all(text, "$1$2$3"), "$1/$2").into_owned()
}

impl<T: Copy + PartialEq> Vocabulary<'_, T> {
    pub fn answer_in(&self, reply: &str) -> Option<T> {
        let reply = plain(reply);
        let lines: Vec<&str> =
            standing(&reply).lines().map(str::trim).filter(|line| !line.is_empty()).collect();
        let alone = |line: &str| (self.meaning)(undecorated(line));
        let last_line = lines.last().and_then(|line| alone(line));
        for marked in marked(&reply) {
            match self.statement(marked.text.lines().next().unwrap_or_default(), true) {
                Said::Nothing if self.kind != Kind::Open => {}
                Said::Answer(answer) if !marked.is_doubted() => {
                    return last_line.is_none_or(|last| last == answer).then_some(answer);
                }
                _ => return None,
            }
        }
        if let (Some(answer), [earlier @ .., _]) = (last_line, &lines[..]) {
            let is_option = |line: &&str| match self.kind {
                Kind::Classes => alone(line).is_some_and(|other| other != answer),
                _ => line.split_whitespace().count() < 3 && line.is_ascii() && !line.ends_with([':', '.']),
            };
            let runs_on = |line: &&str| {
                !line.ends_with(['.', '。']) && line.rsplit(' ').next().is_some_and(is_doubtful)
            };
            return (!earlier.iter().rev().take(1).any(|line| is_option(line) || runs_on(line)))
                .then_some(answer);
        }
        self.unmarked(&lines)
    }

    /// The answer of the last sentence, or of the first where the rest only explains it.
    fn unmarked(&self, lines: &[&str]) -> Option<T> {
        let stated = |words: &str| match self.statement(words, false) {
            Said::Answer(answer) => Some(answer),
            _ => None,
        };
        let (opening, closing) = (*lines.first()?, *lines.last()?);
        let last = *sentences(closing).last()?;
        // In "C. 12", the last sentence is the option's text.
        let first = stated(opening)
            .filter(|_| self.kind == Kind::Classes || (self.meaning)(undecorated(opening)).is_some());
        let rivals = |answer: T| {
            let later =
                lines[1..].iter().take(50).flat_map(|line| [*line].into_iter().chain(sentences(line)));
            let mut later = later.chain(sentences(opening).into_iter().skip(1)).take(200);
            later.any(|words| stated(words).is_some_and(|other| other != answer))
        };
        match first {
            Some(answer) if self.kind != Kind::Open && !rivals(answer) && !HEDGE.is_match(last) => {
                Some(answer)
            }
            // A list of the options ends in one of them, and chooses none.
            _ => stated(last).filter(|_| {
                let leads =
                    self.mentions(last).last().is_some_and(|(at, _)| NO_WORDS.is_match(&last[..at.start]));
                !leads || CONFIRMATION.is_match(last.split_once(' ').unwrap_or_default().1) || lines == [last]
            }),
        }
    }

    /// What the first sentence of `words` says. `marked`: a marker has announced it.
    fn statement(&self, words: &str, marked: bool) -> Said<T> {
        if let Some(answer) = (self.meaning)(undecorated(words)) {
            return Said::Answer(answer);
        }
        let sentence = sentences(words).first().copied().filter(|it| it.len() <= MAX_STATEMENT_BYTES);
        let sentence = sentence.unwrap_or_default();
        let mut clause =
            &sentence[..GROUNDS.find(sentence).map_or(sentence.len(), |grounds| grounds.start())];
        let mut mentions = self.mentions(clause);
        if let [_, .., (last, _)] = &mentions[..]
            && let Some(aside) = ASIDE.find(&clause[..last.start])
        {
            clause = &clause[..aside.start()];
            mentions.retain(|(at, _)| at.end <= clause.len());
        }
        if self.kind == Kind::Numbers {
            // Of several numbers, the result is the bold one, the one that the sum leads to, or the one before it.
            let before = |at: &Range<usize>| &clause[..at.start];
            let bold = mentions.iter().find(|(at, _)| before(at).matches("**").count() == 1);
            let explained = mentions.first().filter(|(at, _)| clause[at.end..].starts_with(" (") && marked);
            let reached = mentions.last().filter(|(at, _)| LEAD.is_match(before(at)));
            if let Some(result) = bold.filter(|_| clause.matches("**").count() == 2).or(explained).or(reached)
            {
                mentions = vec![result.clone()];
            }
        }
        let Some((at, answer)) = mentions.first().cloned() else { return Said::Nothing };
        let (before, after) = (&clause[..at.start], &clause[at.end..]);
        let (leads, ends) = (NO_WORDS.is_match(before), NO_WORDS.is_match(after));
        let is_sole = mentions.iter().all(|(_, other)| *other == answer);
        let is_clear = if leads && !ends && DELIMITER.is_match(after) && self.kind == Kind::Classes {
            // An option's own text may say anything: "D) Neither A nor B".
            let is_option = at.len() == 1 && after.starts_with(')') && after.matches(')').count() == 1;
            !REFUTATION.is_match(after) && (is_option || (is_sole && !HEDGE.is_match(after)))
        } else {
            let own = before.rsplit([',', ';', '，']).next().unwrap_or_default();
            // "If there are 5 to each, 180 / 5 = 36" doubts nothing.
            let is_sum = self.kind == Kind::Numbers && own.contains('=');
            let is_set_off = ["**", "(", "[", "\"", "“", "`"].iter().any(|mark| before.ends_with(mark));
            let is_placed = match self.kind {
                Kind::Open => ends && (LEAD.is_match(before) || (leads && marked)),
                Kind::Numbers => true,
                Kind::Classes if leads => marked || ends || CONFIRMATION.is_match(after),
                Kind::Classes => is_set_off || LEAD.is_match(before),
            };
            is_sole
                && is_placed
                && !is_doubtful(own)
                && !is_doubtful(after)
                && (is_sum || !HEDGE.is_match(before))
        };
        let is_letter = at.len() == 1 && clause[at.clone()].starts_with(char::is_alphabetic);
        let is_part = JOINED_BEFORE.is_match(before)
            || after.starts_with('-')
            || (JOINED_AFTER.is_match(after) && !is_letter);
        if is_clear && !is_part { Said::Answer(answer) } else { Said::Unclear }
    }

    /// The longest runs of tokens that are answers, from the left.
    fn mentions(&self, words: &str) -> Vec<(Range<usize>, T)> {
        let mut bounds = vec![0];
        text::tokens(words)
            .take(MAX_STATEMENT_BYTES)
            .for_each(|token| bounds.push(bounds[bounds.len() - 1] + token.len()));
        let (mut mentions, mut at) = (Vec::new(), 0);
        while at + 1 < bounds.len() {
            let mention = (at + 1..bounds.len().min(at + 1 + self.longest)).rev().find_map(|end| {
                let range = bounds[at]..bounds[end];
                let span = &words[range.clone()];
                let is_whole =
                    span.trim() == span && !span.ends_with(['.', ',']) && !span.starts_with(['.', ',', '(']);
                let answer = (is_whole && !is_plain_word(span, &words[range.end..]))
                    .then(|| (self.meaning)(span))??;
                Some((end, (range, answer)))
            });
            at = mention.as_ref().map_or(at + 1, |(end, _)| *end);
            mentions.extend(mention.map(|(_, mention)| mention));
        }
        mentions
    }
}

/// Whether it is the article of "A good case", the "no" of "no doubt" or the "d" of "I'd".
fn is_plain_word(span: &str, after: &str) -> bool {
    let next =
        after.strip_prefix([' ', '\'', '’']).and_then(|rest| text::tokens(rest).next()).unwrap_or_default();
    let runs_on =
        next.starts_with(char::is_alphanumeric) && !["or", "and", "nor", "is", "here"].contains(&next);
    let is_small_letter = span.len() == 1 && span.starts_with(|c: char| c.is_ascii_lowercase());
    runs_on && (is_small_letter || ["A", "I", "no", "No", "none", "other"].contains(&span))
}
