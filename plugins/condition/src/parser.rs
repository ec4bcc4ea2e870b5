//! Recursive descent, with a function for each of Postgres's levels of precedence, loosest first.

use tailrace_plugin::Scalar;

use crate::lexer::{self, Token};
use crate::syntax::{Case, Comparison, Error, Expr, Form, Operator};

const MAX_BYTES: usize = 65_536;
// These two bound the tree's depth, and so the stack of everything that walks it.
const MAX_NESTING: usize = 50;
const MAX_OPERATORS: usize = 100;

/// Words that Postgres never takes for a column. In an open schema they would otherwise pass as NULL.
const RESERVED: &str = "all and any array case cast current_catalog current_date current_role current_schema \
    current_time current_timestamp current_user distinct from ilike in is like localtime localtimestamp not or select \
    session_user some symmetric system_user user where";

const COMPARISONS: [(&str, Comparison); 7] = [
    ("=", Comparison::Equal),
    ("<>", Comparison::NotEqual),
    ("!=", Comparison::NotEqual),
    ("<", Comparison::Less),
    ("<=", Comparison::LessOrEqual),
    (">", Comparison::Greater),
    (">=", Comparison::GreaterOrEqual),
];

/// Longer names come before their prefixes.
const TYPES: [(&str, Scalar); 13] = [
    ("timestamp with time zone", Scalar::TimestampTz),
    ("timestamp without time zone", Scalar::Timestamp),
    ("timestamptz", Scalar::TimestampTz),
    ("timestamp", Scalar::Timestamp),
    ("date", Scalar::Date),
    ("time", Scalar::Time),
    ("interval", Scalar::Interval),
    ("uuid", Scalar::Uuid),
    ("numeric", Scalar::Numeric),
    ("decimal", Scalar::Numeric),
    ("boolean", Scalar::Boolean),
    ("text", Scalar::Text),
    ("bytea", Scalar::Bytes),
];

type Parsed = Result<Expr, Error>;
type Level = fn(&mut Parser) -> Parsed;

pub fn parse(sql: &str) -> Parsed {
    if sql.len() > MAX_BYTES {
        return Err(Error::new(
            MAX_BYTES,
            format!("a condition may have {MAX_BYTES} bytes; split it into two filters"),
        ));
    }
    let mut parser = Parser { tokens: lexer::tokens(sql)?, next: 0, nesting: 0, operators: 0 };
    let tree = parser.or()?;
    if *parser.peek() == Token::End { Ok(tree) } else { Err(parser.expected("AND, OR or the end")) }
}

struct Parser {
    tokens: Vec<(usize, Token)>,
    /// Never passes the closing `End`.
    next: usize,
    nesting: usize,
    operators: usize,
}

impl Parser {
    fn or(&mut self) -> Parsed {
        self.junction("or", Self::and, Form::Or)
    }

    fn and(&mut self) -> Parsed {
        self.junction("and", Self::not, Form::And)
    }

    fn not(&mut self) -> Parsed {
        let at = self.at();
        if self.take("not") { Ok(Form::Not(self.nested(Self::not)?.into()).at(at)) } else { self.is() }
    }

    fn is(&mut self) -> Parsed {
        let subject = self.comparison()?;
        let at = self.at();
        if !self.take("is") {
            return Ok(subject);
        }
        let negated = self.take("not");
        let form = if self.take("null") {
            Form::IsNull(subject.into())
        } else if let Some(truth) = self.take_one_of(&[("true", true), ("false", false)]) {
            Form::Is(subject.into(), truth)
        } else if self.take("distinct from") {
            Form::Compare(subject.into(), Comparison::Distinct, self.comparison()?.into())
        } else {
            return Err(self.expected("NULL, TRUE, FALSE or DISTINCT FROM"));
        };
        Ok(if negated { Form::Not(form.at(at).into()) } else { form }.at(at))
    }

    fn comparison(&mut self) -> Parsed {
        let left = self.membership()?;
        let at = self.at();
        let Some(comparison) = self.take_one_of(&COMPARISONS) else { return Ok(left) };
        Ok(Form::Compare(left.into(), comparison, self.membership()?.into()).at(at))
    }

    fn membership(&mut self) -> Parsed {
        let subject = self.sum()?;
        let at = self.at();
        let negated = self.take("not");
        let form = if self.take("in") {
            self.require("(")?;
            let items = self.separated(",", |parser| parser.nested(Self::or))?;
            self.require(")")?;
            Form::In(subject.into(), items)
        } else if self.take("between") {
            let low = self.sum()?;
            self.require("and")?;
            Form::Between(subject.into(), low.into(), self.sum()?.into())
        } else if let Some(case) = self.take_one_of(&[("like", Case::Matters), ("ilike", Case::Ignored)]) {
            Form::Like(subject.into(), case, self.sum()?.into())
        } else if negated {
            return Err(self.expected("IN, BETWEEN, LIKE or ILIKE"));
        } else {
            return Ok(subject);
        };
        Ok(if negated { Form::Not(form.at(at).into()) } else { form }.at(at))
    }

    fn sum(&mut self) -> Parsed {
        self.arithmetic(&[("+", Operator::Add), ("-", Operator::Subtract)], Self::product)
    }

    fn product(&mut self) -> Parsed {
        self.arithmetic(&[("*", Operator::Multiply), ("/", Operator::Divide), ("%", Operator::Remainder)], Self::signed)
    }

    fn signed(&mut self) -> Parsed {
        let at = self.at();
        if self.take("+") {
            return if matches!(self.peek(), Token::Number(_)) {
                self.primary()
            } else {
                Err(self.expected("a number"))
            };
        }
        if !self.take("-") {
            return self.primary();
        }
        let operand = self.nested(Self::signed)?;
        // The sign is part of a literal, and so decides its type: -2147483648 is an integer.
        let form = match &operand.form {
            Form::Number(text) => Form::Number(text.strip_prefix('-').map_or_else(|| format!("-{text}"), String::from)),
            _ => Form::Negate(operand.into()),
        };
        Ok(form.at(at))
    }

    fn primary(&mut self) -> Parsed {
        if self.take("(") {
            let inner = self.nested(Self::or)?;
            self.require(")")?;
            return Ok(inner);
        }
        let (at, start) = (self.at(), self.next);
        let scalar = self.take_one_of(&TYPES);
        if !matches!(self.peek(), Token::Quoted(_)) {
            // With no literal after it, `date` is a column.
            self.next = start;
        }
        let form = match self.peek().clone() {
            Token::Quoted(text) => Form::Quoted(text, scalar),
            Token::Number(text) => Form::Number(text),
            Token::QuotedName(name) if !name.is_empty() => Form::Column(name),
            Token::Word(word) => match word.as_str() {
                "null" => Form::Null,
                "true" | "false" => Form::Boolean(word == "true"),
                _ if RESERVED.split(' ').any(|reserved| reserved == word) => {
                    return Err(Error::new(
                        at,
                        format!("`{word}` is not supported here; for a column, write \"{word}\""),
                    ));
                }
                _ => Form::Column(word),
            },
            _ => return Err(self.expected("a column or a literal")),
        };
        self.next += 1;
        if matches!(form, Form::Column(_)) && self.take("(") {
            return Err(Error::new(at, "functions are not supported; use a generated column, or a plugin of your own"));
        }
        Ok(form.at(at))
    }

    fn junction(&mut self, word: &str, operand: Level, join: fn(Vec<Expr>) -> Form) -> Parsed {
        let at = self.at();
        Ok(match <[Expr; 1]>::try_from(self.separated(word, operand)?) {
            Ok([only]) => only,
            Err(several) => join(several).at(at),
        })
    }

    fn separated(&mut self, separator: &str, item: Level) -> Result<Vec<Expr>, Error> {
        let mut items = vec![item(self)?];
        while self.take(separator) {
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn arithmetic(&mut self, operators: &[(&str, Operator)], operand: Level) -> Parsed {
        let mut left = operand(self)?;
        loop {
            let at = self.at();
            let Some(operator) = self.take_one_of(operators) else { return Ok(left) };
            self.operators += 1;
            if self.operators > MAX_OPERATORS {
                return Err(Error::new(at, format!("a condition may have {MAX_OPERATORS} arithmetic operators")));
            }
            left = Form::Arithmetic(left.into(), operator, operand(self)?.into()).at(at);
        }
    }

    fn nested(&mut self, inner: Level) -> Parsed {
        if self.nesting == MAX_NESTING {
            return Err(Error::new(self.at(), format!("a condition may nest {MAX_NESTING} levels deep")));
        }
        self.nesting += 1;
        let tree = inner(self);
        self.nesting -= 1;
        tree
    }

    fn at(&self) -> usize {
        self.tokens[self.next].0
    }

    fn peek(&self) -> &Token {
        &self.tokens[self.next].1
    }

    /// Moves past these keywords or symbols, if they all come next.
    fn take(&mut self, phrase: &str) -> bool {
        let found = phrase.split(' ').zip(&self.tokens[self.next..]).all(|(wanted, (_, token))| match token {
            Token::Word(word) => word == wanted,
            Token::Symbol(symbol) => *symbol == wanted,
            _ => false,
        });
        if found {
            self.next += phrase.split(' ').count();
        }
        found
    }

    fn take_one_of<T: Copy>(&mut self, meanings: &[(&str, T)]) -> Option<T> {
        meanings.iter().find(|(phrase, _)| self.take(phrase)).map(|&(_, meaning)| meaning)
    }

    fn require(&mut self, phrase: &str) -> Result<(), Error> {
        if self.take(phrase) { Ok(()) } else { Err(self.expected(&format!("`{}`", phrase.to_ascii_uppercase()))) }
    }

    fn expected(&self, what: &str) -> Error {
        Error::new(self.at(), format!("expected {what}, found {}", self.peek()))
    }
}
