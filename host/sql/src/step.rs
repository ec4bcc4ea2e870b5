//! The unit of applying: a statement, and what to do if the target turns out not to be as the changes say.

use serde::{Deserialize, Serialize};
use tailrace_core::Result;

use crate::Client;
use crate::statistics::Figures;

#[derive(Default, Serialize, Deserialize)]
pub struct Step {
    /// Runs first, and the rows that it changes are added to the goal.
    pub prelude: Option<String>,
    /// They run in turn until the goal is reached.
    pub attempts: Vec<String>,
    pub goal: Option<Goal>,
    /// Runs if it is not.
    pub mend: Option<String>,
}

/// How many rows a step should change.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Goal(pub u64, pub Surprise);

/// What another number means.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Surprise {
    /// Rows were inserted that the target had.
    Existing,
    /// Rows were updated or deleted that it lacked.
    Missing,
    /// Either, in a table where that is usual.
    Usual,
    /// It lacks rows whose cells are needed.
    Fatal,
}

impl Step {
    pub fn plain(sql: String) -> Self {
        Self { attempts: vec![sql], ..Self::default() }
    }

    pub fn aiming(sql: String, goal: Goal) -> Self {
        Self { goal: Some(goal), ..Self::plain(sql) }
    }

    /// Returns false for a `Surprise::Fatal`; the transaction must then be rolled back.
    pub fn run(&self, client: &mut dyn Client, figures: &mut Figures) -> Result<bool> {
        let credit = self.prelude.as_ref().map_or(Ok(0), |sql| client.execute(sql))?;
        let mut changed = 0;
        for sql in &self.attempts {
            changed += client.execute(sql)?;
            if self.goal.is_none_or(|Goal(rows, _)| changed == rows + credit) {
                return Ok(true);
            }
        }
        match self.goal {
            Some(Goal(_, Surprise::Fatal)) => return Ok(false),
            Some(Goal(rows, Surprise::Existing)) => figures.existing += changed.abs_diff(rows + credit),
            Some(Goal(rows, Surprise::Missing)) => figures.missing += (rows + credit).saturating_sub(changed),
            _ => {}
        }
        self.mend.as_ref().map_or(Ok(0), |sql| client.execute(sql)).map(|_| true)
    }
}
