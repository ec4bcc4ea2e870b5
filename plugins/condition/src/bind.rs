//! Resolves a parsed condition against a table: names become columns, and literals get their types.

use tailrace_plugin::{Scalar, Schema};

use crate::condition::Condition;
use crate::like::Pattern;
use crate::operand::Ordinal;
use crate::syntax::{Comparison, Error, Expr, Form, Operator};
use crate::term::{self, Term};
use crate::{literal, parser};

pub struct Binder<'a> {
    input: &'a Schema,
    reads: Vec<usize>,
}

impl<'a> Binder<'a> {
    pub fn new(input: &'a Schema) -> Self {
        Self { input, reads: Vec::new() }
    }

    /// The input columns that were named, each once.
    pub fn into_reads(self) -> Vec<usize> {
        self.reads
    }

    /// Several conditions may be read, for one batch.
    pub fn read(&mut self, sql: &str) -> Result<Condition, String> {
        parser::parse(sql).and_then(|tree| self.condition(&tree)).map_err(|error| error.locate(sql))
    }

    fn condition(&mut self, expr: &Expr) -> Result<Condition, Error> {
        let here = |message| Error::new(expr.at, message);
        Ok(match &expr.form {
            Form::Not(inner) => Condition::Not(self.condition(inner)?.into()),
            Form::And(parts) => Condition::All(self.conditions(parts)?),
            Form::Or(parts) => Condition::Any(self.conditions(parts)?),
            Form::Compare(left, comparison, right) => {
                term::compare(self.term(left)?, *comparison, self.term(right)?).map_err(here)?
            }
            Form::IsNull(subject) => self.term(subject)?.null_test(),
            Form::Is(subject, truth) => Condition::Is(self.condition(subject)?.into(), *truth),
            Form::In(subject, items) => self.one_of(subject, items)?,
            Form::Between(subject, low, high) => {
                let subject = self.repeatable(subject)?;
                Condition::All(vec![
                    term::compare(subject.clone(), Comparison::GreaterOrEqual, self.term(low)?).map_err(here)?,
                    term::compare(subject, Comparison::LessOrEqual, self.term(high)?).map_err(here)?,
                ])
            }
            Form::Like(subject, case, pattern) => {
                let text = self.term(subject)?.into_text().map_err(here)?;
                match &pattern.form {
                    Form::Quoted(pattern, None) => Condition::Like(text, Pattern::new(pattern, *case).map_err(here)?),
                    Form::Null => Condition::Constant(None),
                    _ => return Err(Error::new(pattern.at, "a pattern must be a quoted literal, such as 'abc%'")),
                }
            }
            _ => self.term(expr)?.into_condition().map_err(here)?,
        })
    }

    fn conditions(&mut self, parts: &[Expr]) -> Result<Vec<Condition>, Error> {
        parts.iter().map(|part| self.condition(part)).collect()
    }

    fn term(&mut self, expr: &Expr) -> Result<Term, Error> {
        match &expr.form {
            Form::Column(name) => self.column(name),
            Form::Null => Ok(Term::Null),
            Form::Boolean(truth) => Ok(Term::constant(i128::from(*truth), Scalar::Boolean)),
            Form::Number(text) => literal::number(text),
            Form::Quoted(text, None) => Ok(Term::Untyped(text.clone())),
            Form::Quoted(text, Some(scalar)) => literal::quoted(text, *scalar),
            Form::Negate(operand) => {
                term::arithmetic(Term::constant(0, Scalar::Int16), Operator::Subtract, self.term(operand)?)
            }
            Form::Arithmetic(left, operator, right) => term::arithmetic(self.term(left)?, *operator, self.term(right)?),
            _ => Ok(Term::Ordinal(Ordinal::Truth(self.condition(expr)?.into()), Scalar::Boolean)),
        }
        .map_err(|message| Error::new(expr.at, message))
    }

    fn column(&mut self, name: &str) -> Result<Term, String> {
        let twin = self.input.columns.iter().find(|column| column.name.eq_ignore_ascii_case(name));
        if let (None, Some(twin)) = (self.input.position(name), twin) {
            // Taking this for a column still to come would quietly drop every row.
            return Err(format!("{}. Write \"{}\", in double quotes", self.input.no_such_column(name), twin.name));
        }
        let Some(index) = self.input.find(name)? else { return Ok(Term::Null) };
        let read = self.reads.iter().position(|&read| read == index).unwrap_or_else(|| {
            self.reads.push(index);
            self.reads.len() - 1
        });
        Ok(Term::column(read, self.input.columns[index].column_type))
    }

    /// The subject of IN or BETWEEN is copied into each comparison, so nesting them would grow exponentially.
    fn repeatable(&mut self, subject: &Expr) -> Result<Term, Error> {
        match self.term(subject)? {
            Term::Ordinal(Ordinal::Truth(_), _) => {
                Err(Error::new(subject.at, "IN and BETWEEN do not take a condition; use IS TRUE or IS FALSE"))
            }
            term => Ok(term),
        }
    }

    fn one_of(&mut self, subject: &Expr, items: &[Expr]) -> Result<Condition, Error> {
        // Postgres brings two or more constants to one type with the subject, but treats a single one as `=` does.
        let share_a_type = items.iter().filter(|item| is_constant(item)).count() > 1;
        if share_a_type && matches!(subject.form, Form::Quoted(_, None)) {
            return Err(Error::new(subject.at, "this literal has no type; put a column before IN"));
        }
        let subject = self.repeatable(subject)?;
        let as_reals = share_a_type && subject.scalar() == Some(Scalar::Float32);
        let mut tests: Vec<Condition> = Vec::new();
        for item in items {
            let here = |message| Error::new(item.at, message);
            let mut value = self.term(item)?;
            if as_reals && is_constant(item) {
                value = value.into_real().map_err(here)?;
            }
            let test = term::compare(subject.clone(), Comparison::Equal, value).map_err(here)?;
            if !tests.last_mut().is_some_and(|last| last.absorb(&test)) {
                tests.push(test);
            }
        }
        Ok(Condition::Any(tests))
    }
}

fn is_constant(expr: &Expr) -> bool {
    match &expr.form {
        Form::Null | Form::Boolean(_) | Form::Number(_) | Form::Quoted(..) => true,
        Form::Negate(operand) => is_constant(operand),
        Form::Arithmetic(left, _, right) => is_constant(left) && is_constant(right),
        _ => false,
    }
}
