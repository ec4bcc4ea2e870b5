//! What documents have shown so far: the tables and columns, and the path that leads to each. The host stores it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tailrace_plugin::{Failure, FanOut, Scalar, Schema};

use crate::value::Kind;
use crate::{Config, names};

const VERSION: u32 = 1;
/// The parent's place among the tables.
pub const PARENT: usize = 0;

#[derive(Serialize, Deserialize)]
pub struct Layout {
    version: u32,
    /// The column that was split.
    column: String,
    pub tables: Vec<Table>,
    pub root: Node,
    /// The host has not been told of a change.
    #[serde(skip)]
    pub changed: bool,
}

/// Where the values at one path go. Documents may disagree about its shape, so each shape has its own place.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Node {
    /// The column for scalars.
    #[serde(rename = "s", skip_serializing_if = "Option::is_none")]
    pub scalar: Option<usize>,
    /// The column for objects and arrays that are not opened.
    #[serde(rename = "j", skip_serializing_if = "Option::is_none")]
    pub json: Option<usize>,
    /// The table for arrays, and the node of their elements.
    #[serde(rename = "a", skip_serializing_if = "Option::is_none")]
    pub array: Option<(usize, Box<Node>)>,
    #[serde(rename = "o", skip_serializing_if = "BTreeMap::is_empty")]
    pub fields: BTreeMap<String, Node>,
}

#[derive(Serialize, Deserialize)]
pub struct Table {
    pub name: String,
    /// How many arrays enclose a row, which is the number of index columns.
    pub arrays: usize,
    /// Only ever added to, so nodes refer to them by place.
    pub columns: Vec<(String, Role)>,
}

#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// The input column with this name, while there is one.
    Kept(String),
    /// The position in an enclosing array; 0 is the outermost.
    Index(usize),
    /// What `max_columns` left no room for.
    Overflow,
    #[serde(untagged)]
    Value(Kind),
}

impl Layout {
    pub fn restore(discovered: Option<&str>, config: &Config, input: &Schema) -> Result<Self, String> {
        // Child tables cannot outlive the key, and paths mean nothing in another column.
        let applies = |layout: &Self| {
            layout.column == config.column
                && layout.tables[PARENT].name == input.name
                && (layout.tables.len() == 1 || !input.key.is_empty())
        };
        let mut layout = discovered.map(Self::read).transpose()?.filter(applies).unwrap_or_else(|| Self {
            version: VERSION,
            column: config.column.clone(),
            tables: vec![Table { name: input.name.clone(), arrays: 0, columns: Vec::new() }],
            root: Node::default(),
            changed: false,
        });
        layout.tables[PARENT].keep_columns(config, input);
        layout.tables[PARENT + 1..].iter_mut().for_each(|child| child.keep_key(input));
        Ok(layout)
    }

    fn read(discovered: &str) -> Result<Self, String> {
        let is_sound = |layout: &Self| {
            layout.version == VERSION
                && layout.tables.first().is_some_and(|parent| parent.arrays == 0)
                && layout.root.is_sound(&layout.tables[PARENT], &layout.tables)
        };
        serde_json::from_str(discovered).ok().filter(is_sound).ok_or_else(|| {
            "the stored layout is damaged, or from another version of json-split; \
             run the version that wrote it, or drop the pipeline and start it afresh"
                .into()
        })
    }

    /// The state to store, if it has changed since it was last taken.
    pub fn take_changes(&mut self) -> Result<Option<String>, Failure> {
        let state = std::mem::take(&mut self.changed).then(|| serde_json::to_string(self));
        state.transpose().map_err(|error| Failure::new(format!("cannot store the layout: {error}")))
    }

    /// What counts towards `max_columns`.
    pub fn size(&self) -> usize {
        let columns = self.tables.iter().flat_map(|table| &table.columns);
        columns.filter(|(_, role)| matches!(role, Role::Value(_))).count() + self.tables.len() - 1
    }

    pub fn add_child(&mut self, wanted: &str, parent: usize, input: &Schema) -> usize {
        let name = names::unique(wanted, self.tables.iter().map(|table| table.name.as_str()));
        let outer_arrays = self.tables[parent].arrays;
        let mut child = Table { name, arrays: outer_arrays + 1, columns: Vec::new() };
        child.keep_key(input);
        for array in 0..outer_arrays {
            child.add(&format!("_outer_index_{}", array + 1), Role::Index(array));
        }
        child.add("_index", Role::Index(outer_arrays));
        self.changed = true;
        self.tables.push(child);
        self.tables.len() - 1
    }

    pub fn add_column(&mut self, table: usize, wanted: &str, role: Role) -> usize {
        self.changed = true;
        self.tables[table].add(wanted, role)
    }

    /// Makes a column hold values of this kind too.
    pub fn widen(&mut self, table: usize, column: usize, to_hold: Kind) {
        if let (_, Role::Value(kind)) = &mut self.tables[table].columns[column] {
            let wider = kind.join(to_hold);
            self.changed |= wider != *kind;
            *kind = wider;
        }
    }

    pub fn plan(&self, config: &Config, input: &Schema) -> Vec<tailrace_plugin::Table> {
        let plan = |table: &Table| {
            let is_child = table.arrays > 0;
            let is_wanted = |index: &usize| match is_child {
                true => input.key.contains(&(*index as u32)),
                false => config.keep || input.columns[*index].name != config.column,
            };
            let empty =
                tailrace_plugin::Table::new(&table.name).fan_out(if is_child { FanOut::Many } else { FanOut::One });
            let empty = empty.expecting(if is_child { "" } else { &config.column });
            // The input's columns come first and in its order, whenever they were added or renamed.
            let mut columns: Vec<_> = table.columns.iter().collect();
            columns.sort_by_key(|(_, role)| match role {
                Role::Kept(source) if is_child => {
                    input.key.iter().position(|&key| input.position(source) == Some(key as usize))
                }
                Role::Kept(source) => input.position(source),
                _ => Some(usize::MAX),
            });
            columns.into_iter().fold(empty, |plan, (name, role)| match role {
                Role::Kept(source) => match input.position(source).filter(is_wanted) {
                    Some(index) => plan.keep(name, index),
                    None => plan,
                },
                Role::Index(_) => plan.compute_key(name, Scalar::Int64),
                Role::Overflow => plan.compute(name, Scalar::Json),
                Role::Value(kind) => plan.compute(name, kind.scalar()),
            })
        };
        self.tables.iter().map(plan).collect()
    }
}

impl Table {
    fn add(&mut self, wanted: &str, role: Role) -> usize {
        self.columns.push((names::unique(wanted, self.columns.iter().map(|(name, _)| name.as_str())), role));
        self.columns.len() - 1
    }

    pub fn position(&self, wanted: &Role) -> Option<usize> {
        self.columns.iter().position(|(_, role)| role == wanted)
    }

    /// An input column that is new gives way to a discovered column that has its name.
    fn keep_columns(&mut self, config: &Config, input: &Schema) {
        for column in input.columns.iter().filter(|column| config.keep || column.name != config.column) {
            let kept = Role::Kept(column.name.clone());
            if self.position(&kept).is_some() {
                continue;
            }
            let folded = column.name.to_lowercase();
            let clashes = |(name, role): &(String, Role)| match role {
                // The input's own names may differ only in case. That is for the target to map.
                Role::Kept(source) if source == name => false,
                _ => name.to_lowercase() == folded,
            };
            if self.columns.iter().any(clashes) {
                self.add(&column.name, kept);
            } else {
                self.columns.push((column.name.clone(), kept));
            }
        }
    }

    fn keep_key(&mut self, input: &Schema) {
        for column in input.key.iter().filter_map(|&index| input.columns.get(index as usize)) {
            let kept = Role::Kept(column.name.clone());
            if self.position(&kept).is_none() {
                self.add(&format!("_parent_{}", column.name), kept);
            }
        }
    }
}

impl Node {
    pub fn is_empty(&self) -> bool {
        self.scalar.is_none() && self.json.is_none() && self.array.is_none() && self.fields.is_empty()
    }

    /// Whether all that it refers to exists.
    fn is_sound(&self, table: &Table, tables: &[Table]) -> bool {
        let holds_values = |&column: &usize| matches!(table.columns.get(column), Some((_, Role::Value(_))));
        let is_sound_child = |(child, elements): &(usize, Box<Self>)| {
            tables.get(*child).is_some_and(|child| child.arrays == table.arrays + 1 && elements.is_sound(child, tables))
        };
        self.scalar.iter().chain(&self.json).all(holds_values)
            && self.array.as_ref().is_none_or(is_sound_child)
            && self.fields.values().all(|field| field.is_sound(table, tables))
    }
}
