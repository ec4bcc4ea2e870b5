//! Parses a document into a flat list of tokens, in one pass and with no recursion.
//!
//! Plugins need the source text of every number and subtree. `serde_json` gives that only by scanning each
//! level again, and refuses deep documents.

use std::borrow::Cow;
use std::cmp::Reverse;

use super::scanner::{Fault, Scanner, unescape};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    Null,
    Boolean,
    Number,
    PlainString,
    EscapedString,
    Array,
    Object,
}

/// A value's text, as it was written.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    pub shape: Shape,
    pub text: &'a str,
}

impl<'a> Source<'a> {
    /// What a string stands for, or the text of anything else.
    pub fn content(self) -> Cow<'a, str> {
        match self.shape {
            Shape::PlainString => self.text[1..self.text.len() - 1].into(),
            Shape::EscapedString => unescape(&self.text[1..self.text.len() - 1]),
            _ => self.text.into(),
        }
    }
}

/// A container's token is followed by those of its content. In an object, keys and values alternate.
struct Token<'a> {
    source: Source<'a>,
    descendants: usize,
}

/// Buffers that serve one document after another.
#[derive(Default)]
pub struct Document<'a> {
    tokens: Vec<Token<'a>>,
    /// The token and first byte of each container that is not closed yet.
    open: Vec<(usize, usize)>,
}

impl<'a> Document<'a> {
    pub fn parse(&mut self, text: &'a str) -> Result<Json<'_, 'a>, Fault> {
        self.tokens.clear();
        self.open.clear();
        let mut scanner = Scanner::new(text);
        self.begin_value(text, &mut scanner)?;
        while let Some(&(index, start)) = self.open.last() {
            let descendants = self.tokens.len() - index - 1;
            let shape = self.tokens[index].source.shape;
            scanner.upcoming();
            if scanner.take(if shape == Shape::Object { b'}' } else { b']' }) {
                self.tokens[index] = Token { source: Source { shape, text: &text[start..scanner.at] }, descendants };
                self.open.pop();
                continue;
            }
            if descendants > 0 {
                scanner.require(",")?;
            }
            if shape == Shape::Object {
                if scanner.upcoming() != Some(b'"') {
                    return Err(scanner.fault());
                }
                self.begin_value(text, &mut scanner)?;
                scanner.upcoming();
                scanner.require(":")?;
            }
            self.begin_value(text, &mut scanner)?;
        }
        if scanner.upcoming().is_none() { Ok(Json(&self.tokens)) } else { Err(scanner.fault()) }
    }

    /// Reads a scalar, or opens a container.
    fn begin_value(&mut self, text: &'a str, scanner: &mut Scanner) -> Result<(), Fault> {
        let first = scanner.upcoming();
        let start = scanner.at;
        let shape = match first {
            Some(b'"') if scanner.string()? => Shape::EscapedString,
            Some(b'"') => Shape::PlainString,
            Some(bracket @ (b'{' | b'[')) => {
                self.open.push((self.tokens.len(), start));
                scanner.take(bracket);
                if bracket == b'{' { Shape::Object } else { Shape::Array }
            }
            Some(b'n') => scanner.require("null").map(|()| Shape::Null)?,
            Some(b't') => scanner.require("true").map(|()| Shape::Boolean)?,
            Some(b'f') => scanner.require("false").map(|()| Shape::Boolean)?,
            _ => scanner.number().map(|()| Shape::Number)?,
        };
        self.tokens.push(Token { source: Source { shape, text: &text[start..scanner.at] }, descendants: 0 });
        Ok(())
    }
}

/// A value within a parsed document: its own token, then its descendants'.
#[derive(Clone, Copy)]
pub struct Json<'d, 'a>(&'d [Token<'a>]);

pub struct Member<'d, 'a> {
    pub key: Cow<'a, str>,
    pub written_key: &'a str,
    pub value: Json<'d, 'a>,
}

impl<'d, 'a> Json<'d, 'a> {
    pub fn source(self) -> Source<'a> {
        self.0[0].source
    }

    /// An array's elements, or an object's keys and values in turn.
    pub fn children(self) -> impl Iterator<Item = Self> {
        let mut rest = &self.0[1..];
        std::iter::from_fn(move || rest.split_off(..rest.first()?.descendants + 1).map(Json))
    }

    /// The value of an object's last member with this key.
    pub fn member(self, key: &str) -> Option<Self> {
        let mut children = self.children();
        let members = std::iter::from_fn(|| children.next().zip(children.next()));
        members.filter(|(name, _)| name.source().content() == key).last().map(|(_, value)| value)
    }

    /// An object's members in their order. Of those with the same key, only the last counts.
    pub fn members(self) -> Vec<Member<'d, 'a>> {
        /// Up to this many, comparing all pairs is quicker than sorting.
        const FEW: usize = 24;
        let mut members = Vec::with_capacity(FEW.min(self.0.len() / 2));
        let mut children = self.children();
        let mut may_repeat = false;
        while let (Some(key), Some(value)) = (children.next(), children.next()) {
            let member = Member { key: key.source().content(), written_key: key.source().text, value };
            may_repeat = may_repeat || members.len() == FEW || members.iter().any(|m: &Member| m.key == member.key);
            members.push(member);
        }
        if may_repeat { without_repeats(members) } else { members }
    }
}

fn without_repeats<'d, 'a>(members: Vec<Member<'d, 'a>>) -> Vec<Member<'d, 'a>> {
    // `jsonb` writes keys in this order, so its objects are already sorted.
    let mut sorted: Vec<_> = members.iter().zip(0..).map(|(m, place)| (m.key.len(), &m.key, Reverse(place))).collect();
    sorted.sort_unstable();
    let mut counts = vec![true; members.len()];
    for [(_, later_key, _), (_, key, Reverse(place))] in sorted.array_windows() {
        counts[*place] = key != later_key;
    }
    members.into_iter().zip(counts).filter_map(|(member, counts)| counts.then_some(member)).collect()
}
