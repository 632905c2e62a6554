//! A string in a program: its value, and the ways to spell another value in its place.

use std::{collections::BTreeSet, ops::Range, sync::LazyLock};

use regex::Regex;
use similar::{Algorithm, DiffTag, capture_diff_slices};

pub use super::tidying::Tidying;
use super::{Text, escaped, is_unprintable, line_end};
use crate::base::regex;

/// One or more literals that make one string.
pub struct Quoted {
    is_python: bool,
    name: String,
    pub pieces: Vec<Piece>,
    /// What the pieces are joined with.
    pub separator: Option<Piece>,
    /// The innermost first.
    pub tidyings: Vec<Tidying>,
    /// Set if it is filled where it stands.
    pub filling: Option<Filling>,
}

/// One literal.
pub struct Piece {
    /// With its prefix, such as `f"""`.
    pub open: String,
    pub quote: String,
    pub content: Range<usize>,
    pub is_raw: bool,
    /// It is an f-string or a template literal.
    pub has_holes: bool,
    pub holes: Vec<Range<usize>>,
}

/// How a program fills in a plain string. The characters that start a field are doubled to stand for themselves.
#[derive(Clone, Copy, PartialEq)]
pub enum Filling {
    Braces,
    Percent,
}

impl Filling {
    /// Matches doubled characters, fields, and characters that should have been doubled.
    fn pattern(self) -> &'static Regex {
        static PATTERNS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
            [r"\{\{|\}\}|\{[\w.\[\]]*(![rsa])?(:[<>^=+\w.,%]*)?\}|[{}]", r"%%|%(\(\w+\))?[-#0+.\d]*[sdrf]|%"]
                .map(regex)
        });
        &PATTERNS[self as usize]
    }

    fn doubles(self, c: char) -> bool {
        if self == Self::Braces { c == '{' || c == '}' } else { c == '%' }
    }

    /// The fields of `text`, unless filling it would fail.
    pub fn fields(self, text: &str) -> Option<Vec<Range<usize>>> {
        let found: Vec<_> = self.pattern().find_iter(text).collect();
        let fields = found.iter().filter(|found| !["{{", "}}", "%%"].contains(&found.as_str()));
        found.iter().all(|found| found.len() > 1).then(|| fields.map(|found| found.range()).collect())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Token {
    Char(char),
    Placeholder(String),
}

const NEWLINE: Token = Token::Char('\n');

/// A token, and where it is written.
struct Unit {
    token: Token,
    source: Range<usize>,
    piece: usize,
}

fn joined<'a>(tokens: impl Iterator<Item = &'a Token>) -> String {
    tokens.fold(String::new(), |mut text, token| {
        match token {
            Token::Char(c) => text.push(*c),
            Token::Placeholder(written) => text.push_str(written),
        }
        text
    })
}

impl Quoted {
    pub fn new(is_python: bool, name: &str) -> Self {
        Self {
            is_python,
            name: name.into(),
            pieces: Vec::new(),
            separator: None,
            tidyings: Vec::new(),
            filling: None,
        }
    }

    pub fn text(&self, source: &str) -> Option<Text> {
        let (units, filling) = self.units(source)?;
        let value = joined(units.iter().map(|unit| &unit.token));
        let value = self.tidyings.iter().fold(value, |value, tidying| tidying.apply(&value));
        let is_exported = self.is_python && filling.is_none() && self.mentions(source).nth(1).is_none();
        let is_exported = is_exported && self.pieces.iter().all(|piece| !piece.has_holes);
        Some(Text { value, placeholders: placeholders(&units), is_exported })
    }

    /// The ways to write `value` in `range`, from the one that changes least to the one that always works.
    pub fn spellings(&self, source: &str, range: &Range<usize>, value: &str) -> Vec<String> {
        let Some((units, filling)) = self.units(source) else { return Vec::new() };
        let tokens = self.tokens(&units, value);
        let writer = |is_careful| Writer { quoted: self, source, filling, is_careful };
        let has_holes = self.pieces.iter().any(|piece| !piece.holes.is_empty());
        let (open, quote) = match self.is_python {
            true => (if has_holes { "f\"\"\"" } else { "\"\"\"" }, "\"\"\""),
            false => ("`", "`"),
        };
        let piece = Piece {
            open: open.into(),
            quote: quote.into(),
            content: range.clone(),
            is_raw: false,
            has_holes: has_holes || !self.is_python,
            holes: Vec::new(),
        };
        let whole = |is_careful| format!("{open}{}{quote}", writer(is_careful).encode(&piece, &tokens, None));
        let in_place = |is_careful| writer(is_careful).splice(range, &units, &tokens);
        vec![in_place(false), in_place(true), whole(false), whole(true)]
    }

    /// Whether `new` is this string with `value` for its text, and the same things as placeholders.
    pub fn is_rewritten(&self, source: &str, value: &str, new: &Self, new_source: &str) -> bool {
        self.units(source).zip(new.units(new_source)).is_some_and(|((old, _), (new, _))| {
            self.tokens(&old, value).iter().eq(new.iter().map(|unit| &unit.token))
        })
    }

    /// What the literals must hold for the string to have `value`. Only the placeholders that it had are code.
    fn tokens(&self, units: &[Unit], value: &str) -> Vec<Token> {
        let mut before = vec![joined(units.iter().map(|unit| &unit.token))];
        for tidying in &self.tidyings {
            before.push(tidying.apply(&before[before.len() - 1]));
        }
        let undo = |value: String, (tidying, old): (&Tidying, &String)| tidying.undo(old, &value);
        let value = self.tidyings.iter().zip(&before).rev().fold(value.to_owned(), undo);
        let (known, mut tokens, mut rest) = (placeholders(units), Vec::new(), value.as_str());
        while let Some(c) = rest.chars().next() {
            let found = known.iter().find(|known| rest.starts_with(*known));
            tokens.push(found.map_or(Token::Char(c), |known| Token::Placeholder(known.clone())));
            rest = &rest[found.map_or(c.len_utf8(), String::len)..];
        }
        tokens
    }

    fn units(&self, source: &str) -> Option<(Vec<Unit>, Option<Filling>)> {
        let mut units = Vec::new();
        for (index, piece) in self.pieces.iter().enumerate() {
            units.extend(self.decode(source, piece)?.into_iter().map(|(token, source)| Unit {
                token,
                source,
                piece: index,
            }));
            if let Some((separator, next)) = self.separator.as_ref().zip(self.pieces.get(index + 1)) {
                let between = piece.content.end..next.content.start;
                let tokens = self.decode(source, separator)?.into_iter();
                units.extend(tokens.map(|(token, _)| Unit { token, source: between.clone(), piece: index }));
            }
        }
        let text = joined(units.iter().map(|unit| &unit.token));
        let Some(filling) = self.filling_in(source, &text) else { return Some((units, None)) };
        let mut found = filling.pattern().find_iter(&text).peekable();
        let (mut merged, mut at) = (Vec::<Unit>::new(), 0);
        for mut unit in units {
            let start = at;
            at += joined([&unit.token].into_iter()).len();
            let within = found.peek().copied().filter(|found| found.start() <= start);
            found.next_if(|found| found.end() <= at);
            match (within, merged.last_mut()) {
                (Some(found), Some(first)) if found.start() < start => first.source.end = unit.source.end,
                (within, _) => {
                    if let Some(field) = within.filter(|found| !["{{", "}}", "%%"].contains(&found.as_str()))
                    {
                        unit.token = Token::Placeholder(field.as_str().into());
                    }
                    merged.push(unit);
                }
            }
        }
        Some((merged, Some(filling)))
    }

    /// How the program fills the string, going by what this file does with its name.
    fn filling_in(&self, source: &str, text: &str) -> Option<Filling> {
        let used = self.mentions(source).find_map(|(before, after)| {
            let (before, after) =
                (before.trim_end(), after.trim_start_matches(['"', '\'', ']']).trim_start());
            let is_template =
                ["from_template(", "fromTemplate(", "template="].iter().any(|call| before.ends_with(call));
            match is_template || after.starts_with(".format") {
                true => Some(Filling::Braces),
                false => (self.is_python && after.starts_with("% ")).then_some(Filling::Percent),
            }
        });
        let has_holes = self.pieces.iter().any(|piece| !piece.holes.is_empty());
        self.filling.or(used).filter(|filling| !has_holes && filling.fields(text).is_some())
    }

    /// The source before and after each place where the string's own name stands.
    fn mentions<'a>(&'a self, source: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
        let name = self.name.rsplit('.').find(|name| name.parse::<usize>().is_err()).unwrap_or(&self.name);
        let is_word = |c: char| c.is_alphanumeric() || c == '_';
        let sides = source.match_indices(name).map(|(at, name)| (&source[..at], &source[at + name.len()..]));
        sides.filter(move |(before, after)| !before.ends_with(is_word) && !after.starts_with(is_word))
    }

    fn decode(&self, source: &str, piece: &Piece) -> Option<Vec<(Token, Range<usize>)>> {
        let (mut tokens, mut at, mut holes) =
            (Vec::new(), piece.content.start, piece.holes.iter().peekable());
        while let Some(c) = source[at..piece.content.end].chars().next() {
            let rest = &source[at..piece.content.end];
            let (token, length) = match holes.next_if(|hole| hole.start <= at) {
                Some(hole) => {
                    (Some(Token::Placeholder(source[hole.clone()].into())), hole.end.checked_sub(at)?)
                }
                None if c == '\r' => (Some(NEWLINE), 1 + usize::from(rest.starts_with("\r\n"))),
                None if c == '\\' && !piece.is_raw => {
                    let (c, length) = escape(&rest[1..], self.is_python)?;
                    (c.map(Token::Char), 1 + length)
                }
                None if self.is_python && piece.has_holes && Filling::Braces.doubles(c) => {
                    (Some(Token::Char(c)), rest[1..].starts_with(c).then_some(2)?)
                }
                None => (Some(Token::Char(c)), c.len_utf8()),
            };
            tokens.extend(token.map(|token| (token, at..at + length)));
            at += length;
        }
        Some(tokens)
    }
}

fn placeholders(units: &[Unit]) -> BTreeSet<String> {
    let written = |unit: &Unit| match &unit.token {
        Token::Placeholder(written) => Some(written.clone()),
        Token::Char(_) => None,
    };
    units.iter().filter_map(written).collect()
}

/// The character that a backslash before `rest` stands for, if any, and the bytes of `rest` that it takes.
fn escape(rest: &str, is_python: bool) -> Option<(Option<char>, usize)> {
    let hex = |range: Range<usize>| u32::from_str_radix(rest.get(range)?, 16).ok();
    let c = rest.chars().next()?;
    let (code, length) = match c {
        '\n' | '\r' => return Some((None, 1 + usize::from(rest.starts_with("\r\n")))),
        'b' | 't' | 'n' | 'v' | 'f' | 'r' => (8 + "btnvfr".find(c)? as u32, 1),
        'a' if is_python => (7, 1),
        '0'..='7' => {
            let digits = rest.bytes().take(3).take_while(|digit| (b'0'..=b'7').contains(digit)).count();
            (u32::from_str_radix(&rest[..digits], 8).ok()?, digits)
        }
        'x' => (hex(1..3)?, 3),
        'U' if is_python => (hex(1..9)?, 9),
        'N' if is_python => return None,
        'u' if rest.starts_with("u{") => (hex(2..rest.find('}')?)?, rest.find('}')? + 1),
        'u' => match hex(1..5)? {
            high @ 0xD800..0xDC00 if !is_python && rest[5..].starts_with("\\u") => {
                (0x10000 + ((high - 0xD800) << 10) + hex(7..11)?.checked_sub(0xDC00)?, 11)
            }
            code => (code, 5),
        },
        _ if is_python && !"\\'\"".contains(c) => ('\\'.into(), 0),
        _ => (c.into(), c.len_utf8()),
    };
    Some((Some(char::from_u32(code)?), length))
}

struct Writer<'a> {
    quoted: &'a Quoted,
    source: &'a str,
    filling: Option<Filling>,
    /// Escapes also what is only special beside certain other characters.
    is_careful: bool,
}

impl Writer<'_> {
    /// Rewrites only what differs, so that the rest keeps its escapes and its line breaks.
    fn splice(&self, range: &Range<usize>, units: &[Unit], tokens: &[Token]) -> String {
        let Quoted { pieces, separator, .. } = self.quoted;
        let (mut written, mut done) = (String::new(), range.start);
        let old: Vec<Token> = units.iter().map(|unit| unit.token.clone()).collect();
        for (gone, new) in differences(&old, tokens) {
            let (at, mut span) = match (&units[gone.clone()], units.get(gone.start), units.last()) {
                ([.., last], Some(first), _) => (first.piece, first.source.start..last.source.end),
                (_, Some(next), _) => (next.piece, next.source.start..next.source.start),
                (_, _, Some(last)) if separator.is_none() => (last.piece, last.source.end..last.source.end),
                _ => (
                    pieces.len() - 1,
                    pieces[pieces.len() - 1].content.end..pieces[pieces.len() - 1].content.end,
                ),
            };
            let (piece, boundary) = (&pieces[at], self.boundary(&pieces[at]));
            let mut text = self.encode(piece, &tokens[new], boundary.as_deref());
            let ending = pieces.iter().position(|piece| piece.content.end == span.end);
            if let Some(ending) = ending.filter(|_| separator.is_none()) {
                let boundary = boundary.unwrap_or_default();
                text.truncate(text.strip_suffix(&boundary).unwrap_or(&text).len());
                if span.is_empty() && old[..gone.start].last() == Some(&NEWLINE) {
                    text.insert_str(0, &boundary);
                } else if text.is_empty() && span.start == piece.content.start && ending + 1 < pieces.len() {
                    // No empty literal is left behind.
                    let next = &pieces[ending + 1];
                    span = span.start - piece.open.len()..next.content.start - next.open.len();
                }
            }
            written.extend([&self.source[done..span.start.max(done)], &text]);
            done = span.end.max(done);
        }
        written + &self.source[done..range.end]
    }

    /// What ends `piece` and starts another like it, if the string is written as one literal to a line.
    fn boundary(&self, piece: &Piece) -> Option<String> {
        let Quoted { pieces, separator, .. } = self.quoted;
        let is_by_line =
            separator.as_ref().is_none_or(|separator| &self.source[separator.content.clone()] == "\\n");
        let mut gaps = pieces.windows(2).map(|pair| {
            &self.source
                [pair[0].content.end + pair[0].quote.len()..pair[1].content.start - pair[1].open.len()]
        });
        let gap = gaps.find(|gap| (separator.is_some() || gap.contains('\n')) && !gap.contains(['#', '/']));
        gap.filter(|_| is_by_line && !is_multiline(piece))
            .map(|gap| [&piece.quote, gap, &piece.open].concat())
    }

    fn encode(&self, piece: &Piece, tokens: &[Token], boundary: Option<&str>) -> String {
        let (mut text, is_python) = (String::new(), self.quoted.is_python);
        for (at, token) in tokens.iter().enumerate() {
            let &Token::Char(c) = token else {
                text += &joined([token].into_iter());
                continue;
            };
            let is_next = |offset: usize, c: char| tokens.get(at + offset) == Some(&Token::Char(c));
            let is_quote = piece.quote.starts_with(c)
                && (piece.quote.len() == 1 || self.is_careful || (is_next(1, c) && is_next(2, c)));
            let starts_hole = c == '$' && piece.quote == "`" && (self.is_careful || is_next(1, '{'));
            let once = match c {
                '\n' if is_multiline(piece) => line_end(self.source, piece.content.start).into(),
                '\n' if self.quoted.separator.is_some() && boundary.is_some() => {
                    boundary.unwrap_or_default().into()
                }
                '\n' => format!("\\n{}", boundary.unwrap_or_default()),
                _ if is_unprintable(c) => escaped(c),
                _ if piece.is_raw => c.into(),
                _ if is_quote || starts_hole || c == '\\' => format!("\\{c}"),
                _ => c.into(),
            };
            let doublings = [self.filling, (is_python && piece.has_holes).then_some(Filling::Braces)];
            text +=
                &once.repeat(1 << doublings.iter().flatten().filter(|filling| filling.doubles(c)).count());
        }
        text
    }
}

fn is_multiline(piece: &Piece) -> bool {
    piece.quote.len() == 3 || piece.quote == "`"
}

/// The ranges of `old` that give way to ranges of `new`: whole lines, or the middle of the lines that changed.
fn differences(old: &[Token], new: &[Token]) -> Vec<(Range<usize>, Range<usize>)> {
    let [old_lines, new_lines] =
        [old, new].map(|tokens| tokens.split_inclusive(|token| *token == NEWLINE).collect::<Vec<_>>());
    let (mut found, mut old_at, mut new_at) = (Vec::new(), 0, 0);
    for change in capture_diff_slices(Algorithm::Patience, &old_lines, &new_lines) {
        let length = |lines: &[&[Token]]| lines.iter().map(|line| line.len()).sum::<usize>();
        let was = &old[old_at..][..length(&old_lines[change.old_range()])];
        let is = &new[new_at..][..length(&new_lines[change.new_range()])];
        if change.tag() != DiffTag::Equal {
            let start = was.iter().zip(is).take_while(|(a, b)| a == b).count();
            let end =
                was[start..].iter().rev().zip(is[start..].iter().rev()).take_while(|(a, b)| a == b).count();
            found.push((old_at + start..old_at + was.len() - end, new_at + start..new_at + is.len() - end));
        }
        (old_at, new_at) = (old_at + was.len(), new_at + is.len());
    }
    found
}
