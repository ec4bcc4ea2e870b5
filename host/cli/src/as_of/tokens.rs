//! Just enough of SQL to tell names from strings and comments. A parser would refuse what only one target knows.

use std::ops::Range;

#[derive(PartialEq)]
pub enum Kind {
    /// In lower case.
    Word(String),
    Quoted(String),
    Mark(char),
    Literal,
}

pub struct Token {
    pub kind: Kind,
    pub span: Range<usize>,
}

impl Token {
    pub fn name(&self) -> Option<&str> {
        if let Kind::Word(name) | Kind::Quoted(name) = &self.kind { Some(name) } else { None }
    }

    /// `words` are separated by spaces.
    pub fn is_any(&self, words: &str) -> bool {
        matches!(&self.kind, Kind::Word(word) if words.split(' ').any(|it| it == word))
    }

    pub fn is(&self, mark: char) -> bool {
        self.kind == Kind::Mark(mark)
    }
}

/// What is left open runs to the end, for the target to complain of.
pub fn tokens(sql: &str) -> Vec<Token> {
    let (mut tokens, mut at) = (Vec::new(), 0);
    while let Some(first) = sql[at..].chars().next() {
        let rest = &sql[at..];
        let (len, kind) = match first {
            _ if first.is_ascii_whitespace() => (1, None),
            '-' if rest.starts_with("--") => (rest.find(['\n', '\r']).unwrap_or(rest.len()), None),
            '/' if rest.starts_with("/*") => (comment(rest.as_bytes()), None),
            '\'' => (quoted(rest.as_bytes(), false), Some(Kind::Literal)),
            'e' | 'E' if rest[1..].starts_with('\'') => (1 + quoted(&rest.as_bytes()[1..], true), Some(Kind::Literal)),
            '"' => {
                let len = quoted(rest.as_bytes(), false);
                let inner = rest[1..len].strip_suffix('"').unwrap_or_default();
                (len, Some(Kind::Quoted(inner.replace("\"\"", "\""))))
            }
            '$' => (dollar_quoted(rest).unwrap_or(1), Some(Kind::Literal)),
            _ if is_letter(first) => {
                let len = rest.find(|c| !is_letter(c) && c != '$').unwrap_or(rest.len());
                (len, Some(Kind::Word(rest[..len].to_ascii_lowercase())))
            }
            _ => (1, Some(Kind::Mark(first))),
        };
        tokens.extend(kind.map(|kind| Token { kind, span: at..at + len }));
        at += len;
    }
    tokens
}

fn is_letter(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || !c.is_ascii()
}

fn quoted(text: &[u8], has_escapes: bool) -> usize {
    let (quote, mut at) = (text[0], 1);
    loop {
        at += match text.get(at..) {
            Some([b'\\', _, ..]) if has_escapes => 2,
            Some(&[a, b, ..]) if (a, b) == (quote, quote) => 2,
            Some(&[a, ..]) if a == quote => return at + 1,
            Some([_, ..]) => 1,
            _ => return text.len(),
        };
    }
}

/// They nest.
fn comment(text: &[u8]) -> usize {
    let (mut depth, mut at) = (1, 2);
    while depth > 0 && at < text.len() {
        let step = i32::from(text[at..].starts_with(b"/*")) - i32::from(text[at..].starts_with(b"*/"));
        depth += step;
        at += if step == 0 { 1 } else { 2 };
    }
    at
}

fn dollar_quoted(text: &str) -> Option<usize> {
    let (tag, body) = text[1..].split_once('$').filter(|(tag, _)| tag.chars().all(is_letter))?;
    let delimiter = &text[..tag.len() + 2];
    Some(body.find(delimiter).map_or(text.len(), |len| len + 2 * delimiter.len()))
}
