//! Evaluates a condition for a whole batch, in three-valued logic.

use std::cmp::Ordering::{Equal, Greater, Less};

use tailrace_plugin::{Batch, Failure};

use crate::like::Pattern;
use crate::numeric::Numeric;
use crate::operand::{Operand, Ordinal, Scope, Strings, Values};
use crate::syntax::Comparison;

#[derive(Clone, PartialEq)]
pub enum Condition {
    Constant(Option<bool>),
    Not(Box<Condition>),
    All(Vec<Condition>),
    Any(Vec<Condition>),
    Is(Box<Condition>, bool),
    /// Of the column at this place in the batch.
    IsNull(usize),
    Like(Strings, Pattern),
    Ordinals(Test<Ordinal>),
    Strings(Test<Strings>),
    Numerics(Test<Numeric>),
}

impl Condition {
    /// Whether each row passes. One that is false in `passing` stays so, and cannot fail.
    pub fn select(&self, batch: &Batch, mut passing: Vec<bool>) -> Result<Vec<bool>, Failure> {
        let parts = if let Self::All(parts) = self { parts } else { std::slice::from_ref(self) };
        // At the top, NULL rejects a row as finally as false does.
        for part in parts {
            let truths = part.truths(Scope { batch, undecided: &passing })?;
            passing.iter_mut().zip(truths).for_each(|(passes, truth)| *passes &= truth == Some(true));
        }
        Ok(passing)
    }

    pub(crate) fn truths(&self, scope: Scope) -> Values<bool> {
        let rows = scope.batch.rows();
        Ok(match self {
            Self::Constant(truth) => vec![*truth; rows],
            Self::Not(inner) => inner.truths(scope)?.into_iter().map(|truth| truth.map(|truth| !truth)).collect(),
            Self::All(parts) => junction(parts, false, scope)?,
            Self::Any(parts) => junction(parts, true, scope)?,
            Self::Is(inner, wanted) => {
                inner.truths(scope)?.into_iter().map(|truth| Some(truth == Some(*wanted))).collect()
            }
            Self::IsNull(read) => {
                let cells = scope.batch.column(*read)?;
                (0..rows).map(|row| Some(cells.is_null(row))).collect()
            }
            Self::Like(text, pattern) => text.map(scope, |text| Some(pattern.matches(&text?)))?,
            Self::Ordinals(test) => test.truths(scope)?,
            Self::Strings(test) => test.truths(scope)?,
            Self::Numerics(test) => test.truths(scope)?,
        })
    }

    /// Takes over another equality of an IN list, if both test the same value against constants.
    pub(crate) fn absorb(&mut self, other: &Self) -> bool {
        match (self, other) {
            (Self::Ordinals(test), Self::Ordinals(other)) => test.absorb(other),
            (Self::Strings(test), Self::Strings(other)) => test.absorb(other),
            (Self::Numerics(test), Self::Numerics(other)) => test.absorb(other),
            _ => false,
        }
    }
}

/// AND or OR. A row is settled by the first part that gives `decisive`, and cannot fail in a later one.
fn junction(parts: &[Condition], decisive: bool, scope: Scope) -> Values<bool> {
    let mut results = vec![Some(!decisive); scope.batch.rows()];
    let mut undecided = scope.undecided.to_vec();
    for part in parts {
        let truths = part.truths(Scope { undecided: &undecided, ..scope })?;
        for ((result, undecided), truth) in results.iter_mut().zip(&mut undecided).zip(truths) {
            if *undecided && truth != Some(!decisive) {
                *result = truth;
                *undecided = truth.is_none();
            }
        }
    }
    Ok(results)
}

/// A comparison of two operands of one kind.
#[derive(Clone, PartialEq)]
pub struct Test<O> {
    left: O,
    comparison: Comparison,
    right: O,
    /// More constants that `left` may equal, so that a long IN list is a search and not a pass for each item.
    alternatives: Vec<O>,
}

impl<O: Operand> Test<O> {
    pub fn new(left: O, comparison: Comparison, right: O) -> Self {
        Self { left, comparison, right, alternatives: Vec::new() }
    }

    fn absorb(&mut self, other: &Self) -> bool {
        let alike = self.left == other.left && self.right.constant().is_some() && other.right.constant().is_some();
        if alike {
            self.alternatives.push(other.right.clone());
        }
        alike
    }

    fn truths(&self, scope: Scope) -> Values<bool> {
        match (self.right.constant(), self.comparison) {
            (Some(first), _) if !self.alternatives.is_empty() => {
                let mut set: Vec<_> = self.alternatives.iter().filter_map(O::constant).chain([first]).collect();
                set.sort_unstable();
                self.left.map(scope, |left| Some(set.binary_search(&left?).is_ok()))
            }
            // Strings of different lengths differ, whereas their order takes a look at each byte.
            (Some(right), Comparison::Equal | Comparison::NotEqual) => {
                let wanted = self.comparison == Comparison::Equal;
                self.left.map(scope, |left| Some((left? == right) == wanted))
            }
            (Some(right), comparison) => {
                let [less, equal, greater] = [Less, Equal, Greater].map(|order| comparison.holds(order));
                let holds = |order| (order == Less) & less | (order == Equal) & equal | (order == Greater) & greater;
                let of_null = self.truth(None, Some(&right));
                self.left.map(scope, |left| left.map_or(of_null, |left| Some(holds(left.cmp(&right)))))
            }
            (None, _) => {
                let (left, right) = (self.left.values(scope)?, self.right.values(scope)?);
                Ok(left.iter().zip(&right).map(|(left, right)| self.truth(left.as_ref(), right.as_ref())).collect())
            }
        }
    }

    fn truth<T: Ord>(&self, left: Option<&T>, right: Option<&T>) -> Option<bool> {
        match (left, right) {
            (Some(left), Some(right)) => Some(self.comparison.holds(left.cmp(right))),
            _ => (self.comparison == Comparison::Distinct).then_some(left.is_some() || right.is_some()),
        }
    }
}
