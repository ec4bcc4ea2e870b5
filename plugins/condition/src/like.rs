//! The patterns of LIKE and ILIKE.

use crate::syntax::Case;

#[derive(Clone, PartialEq)]
pub struct Pattern {
    pieces: Vec<Piece>,
    case: Case,
}

#[derive(Clone, Copy, PartialEq)]
enum Piece {
    Byte(u8),
    OneCharacter,
    AnyText,
}

impl Pattern {
    pub fn new(pattern: &str, case: Case) -> Result<Self, String> {
        let pattern = if case == Case::Ignored { fold(pattern) } else { pattern.into() };
        let mut bytes = pattern.bytes();
        let mut pieces = Vec::new();
        while let Some(byte) = bytes.next() {
            pieces.push(match byte {
                b'%' => Piece::AnyText,
                b'_' => Piece::OneCharacter,
                b'\\' => Piece::Byte(bytes.next().ok_or("the pattern ends in a backslash; write two to match one")?),
                _ => Piece::Byte(byte),
            });
        }
        Ok(Self { pieces, case })
    }

    pub fn matches(&self, text: &[u8]) -> bool {
        match self.case {
            Case::Matters => self.scan(text, |byte| byte),
            Case::Ignored if text.is_ascii() => self.scan(text, |byte| byte.to_ascii_lowercase()),
            Case::Ignored => self.scan(fold(&String::from_utf8_lossy(text)).as_bytes(), |byte| byte),
        }
    }

    /// Only the latest `%` is ever retried, so no pattern takes exponential time.
    fn scan(&self, mut text: &[u8], fold: impl Fn(u8) -> u8) -> bool {
        let mut pieces = &self.pieces[..];
        let mut retry = None;
        loop {
            (pieces, text) = match (pieces, text) {
                ([], []) | ([Piece::AnyText], _) => return true,
                ([Piece::AnyText, rest @ ..], _) => *retry.insert((rest, text)),
                ([Piece::OneCharacter, rest @ ..], [_, ..]) => (rest, after_character(text)),
                ([Piece::Byte(wanted), rest @ ..], [byte, after @ ..]) if *wanted == fold(*byte) => (rest, after),
                _ => match retry {
                    Some((rest, from @ [_, ..])) => *retry.insert((rest, after_character(from))),
                    _ => return false,
                },
            };
        }
    }
}

fn after_character(text: &[u8]) -> &[u8] {
    let continuations = text[1..].iter().take_while(|&&byte| byte & 0xc0 == 0x80).count();
    &text[1 + continuations..]
}

/// One character for each, whatever its neighbours, so that `_` counts alike before and after.
fn fold(text: &str) -> String {
    text.chars().filter_map(|c| c.to_lowercase().next()).collect()
}
