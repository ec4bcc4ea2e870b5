//! Cuts a condition into tokens.

use std::fmt;

use crate::syntax::Error;

/// Longer symbols come before their prefixes.
const SYMBOLS: [&str; 15] = ["<>", "!=", "<=", ">=", "<", ">", "=", "(", ")", ",", "+", "-", "*", "/", "%"];

#[derive(Clone, PartialEq)]
pub enum Token {
    /// A keyword or an unquoted name, folded to lower case.
    Word(String),
    QuotedName(String),
    Quoted(String),
    Number(String),
    Symbol(&'static str),
    End,
}

impl fmt::Display for Token {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Word(text) | Self::Number(text) => write!(f, "`{text}`"),
            Self::Symbol(symbol) => write!(f, "`{symbol}`"),
            Self::QuotedName(name) => write!(f, "\"{name}\""),
            Self::Quoted(text) => write!(f, "'{text}'"),
            Self::End => f.write_str("the end"),
        }
    }
}

/// Each token with the byte at which it starts. The last is `End`.
pub fn tokens(sql: &str) -> Result<Vec<(usize, Token)>, Error> {
    let mut tokens = Vec::new();
    let mut rest = sql;
    loop {
        rest = skip_blanks(rest);
        let at = sql.len() - rest.len();
        let Some(first) = rest.chars().next() else {
            tokens.push((at, Token::End));
            return Ok(tokens);
        };
        let (token, after) = token(first, rest).map_err(|message| Error::new(at, message))?;
        tokens.push((at, token));
        rest = after;
    }
}

fn skip_blanks(mut text: &str) -> &str {
    while let Some(comment) = text.trim_ascii_start().strip_prefix("--") {
        text = comment.trim_start_matches(|c| c != '\n' && c != '\r');
    }
    text.trim_ascii_start()
}

fn token(first: char, text: &str) -> Result<(Token, &str), String> {
    match first {
        '\'' => quoted(first, text).map(|(text, rest)| (Token::Quoted(text), rest)),
        '"' => quoted(first, text).map(|(name, rest)| (Token::QuotedName(name), rest)),
        _ if text.strip_prefix('.').unwrap_or(text).starts_with(|c: char| c.is_ascii_digit()) => Ok(number(text)),
        _ if first != '$' && is_in_word(first) => {
            let (word, rest) = text.split_at(text.find(|c| !is_in_word(c)).unwrap_or(text.len()));
            Ok((Token::Word(word.to_ascii_lowercase()), rest))
        }
        ':' => Err("casts are not supported; a quoted literal takes the type of what it is compared with".into()),
        _ => SYMBOLS
            .iter()
            .find_map(|symbol| Some((Token::Symbol(symbol), text.strip_prefix(symbol)?)))
            .ok_or_else(|| format!("{first:?} is not supported")),
    }
}

fn is_in_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '$' || !c.is_ascii()
}

/// Takes any letters that follow too, so that `1x` is one bad number and not a number and a name.
fn number(text: &str) -> (Token, &str) {
    let continues = |&(byte, c): &(usize, char)| {
        is_in_word(c) || c == '.' || (matches!(c, '+' | '-') && text[..byte].ends_with(['e', 'E']))
    };
    let end = text.char_indices().find(|next| !continues(next)).map_or(text.len(), |(byte, _)| byte);
    (Token::Number(text[..end].into()), &text[end..])
}

/// A doubled quote stands for one.
fn quoted(quote: char, text: &str) -> Result<(String, &str), String> {
    let mut content = String::new();
    let mut rest = &text[1..];
    loop {
        let (part, after) = rest.split_once(quote).ok_or_else(|| format!("this {quote} is never closed"))?;
        content.push_str(part);
        let Some(after) = after.strip_prefix(quote) else { return Ok((content, after)) };
        content.push(quote);
        rest = after;
    }
}
