//! The words of JSON (RFC 8259): strings, numbers and punctuation.

use std::borrow::Cow;
use std::fmt;

/// Why a document cannot be read. It gives a place and never the text, which may be a secret.
#[derive(Debug, PartialEq)]
pub enum Fault {
    Syntax { byte: usize },
    LoneSurrogate { byte: usize },
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Syntax { byte } => write!(f, "is not valid JSON at byte {}", byte + 1),
            Self::LoneSurrogate { byte } => write!(f, "has a lone surrogate escape at byte {}", byte + 1),
        }
    }
}

pub struct Scanner<'a> {
    bytes: &'a [u8],
    pub at: usize,
}

impl<'a> Scanner<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { bytes: text.as_bytes(), at: 0 }
    }

    pub fn fault(&self) -> Fault {
        Fault::Syntax { byte: self.at }
    }

    /// Moves past blanks, and shows the byte after them.
    pub fn upcoming(&mut self) -> Option<u8> {
        while let Some(b' ' | b'\t' | b'\n' | b'\r') = self.peek() {
            self.at += 1;
        }
        self.peek()
    }

    pub fn take(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        self.at += usize::from(found);
        found
    }

    pub fn require(&mut self, word: &str) -> Result<(), Fault> {
        if word.bytes().all(|byte| self.take(byte)) { Ok(()) } else { Err(self.fault()) }
    }

    pub fn number(&mut self) -> Result<(), Fault> {
        self.take(b'-');
        if !self.take(b'0') {
            self.digits()?;
        }
        if self.take(b'.') {
            self.digits()?;
        }
        if self.take(b'e') || self.take(b'E') {
            self.at += usize::from(matches!(self.peek(), Some(b'+' | b'-')));
            self.digits()?;
        }
        Ok(())
    }

    /// Moves past a string, and says whether it has escapes.
    pub fn string(&mut self) -> Result<bool, Fault> {
        self.require("\"")?;
        let mut escaped = false;
        loop {
            self.at += plain_length(&self.bytes[self.at..]);
            if self.take(b'"') {
                return Ok(escaped);
            }
            self.escape()?;
            escaped = true;
        }
    }

    fn peek(&self) -> Option<u8> {
        self.bytes.get(self.at).copied()
    }

    fn digits(&mut self) -> Result<(), Fault> {
        let count = self.bytes[self.at..].iter().take_while(|byte| byte.is_ascii_digit()).count();
        self.at += count;
        if count > 0 { Ok(()) } else { Err(self.fault()) }
    }

    fn escape(&mut self) -> Result<char, Fault> {
        let lone = Fault::LoneSurrogate { byte: self.at };
        self.require("\\")?;
        if self.take(b'u') {
            let first = self.code_unit()?;
            let is_pair = (0xd800..0xdc00).contains(&first) && self.take(b'\\') && self.take(b'u');
            let second = if is_pair { self.code_unit()? } else { 0 };
            return char::decode_utf16([first, second]).next().and_then(Result::ok).ok_or(lone);
        }
        let character = match self.peek() {
            Some(byte @ (b'"' | b'\\' | b'/')) => byte.into(),
            Some(b'b') => '\x08',
            Some(b'f') => '\x0c',
            Some(b'n') => '\n',
            Some(b'r') => '\r',
            Some(b't') => '\t',
            _ => return Err(self.fault()),
        };
        self.at += 1;
        Ok(character)
    }

    fn code_unit(&mut self) -> Result<u16, Fault> {
        (0..4).try_fold(0, |unit, _| {
            let digit = self.peek().and_then(|byte| char::from(byte).to_digit(16)).ok_or_else(|| self.fault())?;
            self.at += 1;
            Ok(unit * 16 + digit as u16)
        })
    }
}

/// The bytes before the first quote, backslash or control character, counted eight at a time.
fn plain_length(bytes: &[u8]) -> usize {
    const ONES: u64 = u64::MAX / 255;
    // Sets the top bit of the first byte under the limit, and of none before it.
    let under = |word: u64, limit: u8| word.wrapping_sub(ONES * u64::from(limit)) & !word & (ONES << 7);
    let equal = |word: u64, byte: u8| under(word ^ (ONES * u64::from(byte)), 1);
    let (words, tail) = bytes.as_chunks();
    for (index, &word) in words.iter().enumerate() {
        let word = u64::from_le_bytes(word);
        let found = under(word, b' ') | equal(word, b'"') | equal(word, b'\\');
        if found != 0 {
            return index * 8 + found.trailing_zeros() as usize / 8;
        }
    }
    words.len() * 8 + tail.iter().take_while(|&&byte| byte >= b' ' && byte != b'"' && byte != b'\\').count()
}

/// Decodes what lies between the quotes of a string that [`Scanner::string`] has accepted.
pub fn unescape(mut rest: &str) -> Cow<'_, str> {
    let mut text = String::with_capacity(rest.len());
    while let Some(start) = rest.find('\\') {
        text.push_str(&rest[..start]);
        let mut scanner = Scanner::new(&rest[start..]);
        text.extend(scanner.escape());
        rest = &rest[start + scanner.at..];
    }
    (text + rest).into()
}
