//! The way to a value in a document, such as `items[0]."unit price"`.

use common::json::{Json, Shape};

enum Step {
    Key(String),
    /// A negative one counts from the end.
    Index(i32),
}

pub struct Path(Vec<Step>);

impl Path {
    /// The error is the place of the first step that makes no sense, in characters from 1.
    pub fn parse(text: &str) -> Result<Self, usize> {
        let (mut steps, mut rest) = (Vec::new(), text);
        while steps.is_empty() || !rest.is_empty() {
            let next = match rest.strip_prefix('[') {
                Some(rest) => index(rest),
                None if steps.is_empty() => key(rest),
                None => rest.strip_prefix('.').and_then(key),
            };
            let (step, after) = next.ok_or_else(|| text.chars().count() - rest.chars().count() + 1)?;
            steps.push(step);
            rest = after;
        }
        Ok(Self(steps))
    }

    /// The default name of its column.
    pub fn name(&self, column: &str) -> String {
        self.0.iter().fold(column.into(), |name, step| match step {
            Step::Key(key) => format!("{name}_{key}"),
            Step::Index(index) => format!("{name}_{index}"),
        })
    }

    pub fn follow<'d, 'a>(&self, root: Json<'d, 'a>) -> Option<Json<'d, 'a>> {
        self.0.iter().try_fold(root, |value, step| match (step, value.source().shape) {
            (Step::Key(key), Shape::Object) => value.member(key),
            (&Step::Index(index), Shape::Array) => {
                let origin = if index < 0 { value.children().count() } else { 0 };
                value.children().nth(origin.checked_add_signed(index as isize)?)
            }
            _ => None,
        })
    }
}

fn index(text: &str) -> Option<(Step, &str)> {
    let (digits, rest) = text.split_once(']')?;
    Some((Step::Index(digits.parse().ok()?), rest))
}

fn key(text: &str) -> Option<(Step, &str)> {
    let Some(mut rest) = text.strip_prefix('"') else {
        let (key, rest) = text.split_at(text.find(['.', '[', ']', '"', '*', ' ']).unwrap_or(text.len()));
        // As a key, JSONPath's root would quietly give NULL in every row.
        return (!key.is_empty() && key != "$").then(|| (Step::Key(key.into()), rest));
    };
    let mut key = String::new();
    loop {
        let (part, after) = rest.split_once('"')?;
        key.push_str(part);
        let Some(more) = after.strip_prefix('"') else { return Some((Step::Key(key), after)) };
        key.push('"');
        rest = more;
    }
}
