//! Walks documents along the layout, which it extends, and gathers the cells of one batch.

use std::borrow::Cow;

use common::json::{Json, Shape, Source};
use tailrace_plugin::{Output, Rows, Schema};

use crate::Config;
use crate::layout::{Layout, Node, PARENT, Role, Table};
use crate::names::{self, Path};
use crate::value::Kind;

/// The JSON of what found no room, in the shape that it had in the document.
type Leftover<'a> = Option<Cow<'a, str>>;

/// One table's share of a batch. Values stay as text until the end, as a later row may widen their column.
#[derive(Default)]
struct Gathered<'a> {
    /// The input row of each row.
    sources: Vec<u32>,
    /// Each row's position in each array that encloses it.
    indexes: Vec<i64>,
    /// For each column, the rows that have a value.
    values: Vec<Vec<(usize, Source<'a>)>>,
    overflow: Vec<(usize, Cow<'a, str>)>,
}

/// Where in a document a value stands.
#[derive(Clone, Copy)]
struct Place<'p> {
    table: usize,
    row: usize,
    path: Path<'p>,
    /// How many containers enclose it.
    depth: usize,
}

pub struct Splitter<'s, 'a> {
    layout: &'s mut Layout,
    config: &'s Config,
    input: &'s Schema,
    /// How many more columns and tables may be added.
    room: usize,
    gathered: Vec<Gathered<'a>>,
    input_row: u32,
    /// The position in each array that is being walked, outermost first.
    indexes: Vec<i64>,
}

impl<'s, 'a> Splitter<'s, 'a> {
    pub fn new(layout: &'s mut Layout, config: &'s Config, input: &'s Schema) -> Self {
        let room = config.max_columns.saturating_sub(layout.size());
        let gathered = layout.tables.iter().map(|_| Gathered::default()).collect();
        Self { layout, config, input, room, gathered, input_row: 0, indexes: Vec::new() }
    }

    /// Takes the next input row. Its document is `None` for a NULL.
    pub fn split(&mut self, document: Option<Json<'_, 'a>>) {
        if let Some(document) = document {
            let mut root = std::mem::take(&mut self.layout.root);
            self.row(document, &mut root, PARENT, 0);
            self.layout.root = root;
        } else {
            self.gathered[PARENT].sources.push(self.input_row);
        }
        self.input_row += 1;
    }

    pub fn finish(self) -> Output {
        self.gathered.into_iter().zip(&self.layout.tables).map(|(gathered, table)| gathered.render(table)).collect()
    }

    fn row(&mut self, json: Json<'_, 'a>, node: &mut Node, table: usize, depth: usize) {
        let gathered = &mut self.gathered[table];
        let place = Place { table, row: gathered.sources.len(), path: Path::Row, depth };
        gathered.sources.push(self.input_row);
        gathered.indexes.extend(&self.indexes);
        let Some(leftover) = self.value(json, node, place) else { return };
        let overflow = &mut self.gathered[table].overflow;
        overflow.push((place.row, leftover));
        if overflow.len() == 1 && self.layout.tables[table].position(&Role::Overflow).is_none() {
            let name = self.name(Place { path: Path::Key(&Path::Row, "_overflow"), ..place });
            self.layout.add_column(table, &name, Role::Overflow);
        }
    }

    fn value(&mut self, json: Json<'_, 'a>, node: &mut Node, place: Place) -> Leftover<'a> {
        let opens = place.depth < self.config.max_depth;
        match json.source().shape {
            Shape::Null => None,
            Shape::Object if opens => self.object(json, node, place),
            Shape::Array if opens && !self.input.key.is_empty() => self.array(json, node, place),
            Shape::Object | Shape::Array => self.cell(json.source(), &mut node.json, place),
            _ => self.cell(json.source(), &mut node.scalar, place),
        }
    }

    fn object(&mut self, json: Json<'_, 'a>, node: &mut Node, place: Place) -> Leftover<'a> {
        let mut rest = String::new();
        for member in json.members() {
            let place = Place { path: Path::Key(&place.path, &member.key), depth: place.depth + 1, ..place };
            let key = names::stored_key(&member.key);
            let leftover = if let Some(field) = node.fields.get_mut(&*key) {
                self.value(member.value, field, place)
            } else {
                // Only a key that leads to a column or table is remembered, so `max_columns` bounds the layout.
                let mut field = Node::default();
                let leftover = self.value(member.value, &mut field, place);
                if !field.is_empty() {
                    node.fields.insert(key.into_owned(), field);
                }
                leftover
            };
            if let Some(leftover) = leftover {
                rest.extend([if rest.is_empty() { "{" } else { "," }, member.written_key, ":", &leftover]);
            }
        }
        (!rest.is_empty()).then(|| (rest + "}").into())
    }

    fn array(&mut self, json: Json<'_, 'a>, node: &mut Node, place: Place) -> Leftover<'a> {
        if node.array.is_none() && self.claim_room() {
            let name = format!("{}_{}", self.layout.tables[place.table].name, self.name(place));
            node.array = Some((self.layout.add_child(&name, place.table, self.input), Box::default()));
            self.gathered.push(Gathered::default());
        }
        let Some((table, elements)) = &mut node.array else { return Some(json.source().text.into()) };
        for (index, element) in (0..).zip(json.children()) {
            self.indexes.push(index);
            self.row(element, elements, *table, place.depth + 1);
            self.indexes.pop();
        }
        None
    }

    fn cell(&mut self, value: Source<'a>, column: &mut Option<usize>, place: Place) -> Leftover<'a> {
        let kind = Kind::of(value);
        if column.is_none() && self.claim_room() {
            let name = self.name(place);
            *column = Some(self.layout.add_column(place.table, &name, Role::Value(kind)));
        }
        let Some(column) = *column else { return Some(value.text.into()) };
        self.layout.widen(place.table, column, kind);
        let values = &mut self.gathered[place.table].values;
        if values.len() <= column {
            values.resize_with(column + 1, Vec::new);
        }
        values[column].push((place.row, value));
        None
    }

    fn claim_room(&mut self) -> bool {
        self.room.checked_sub(1).map(|left| self.room = left).is_some()
    }

    fn name(&self, place: Place) -> String {
        place.path.name((place.table == PARENT).then_some(&self.config.column)).unwrap_or_else(|| "value".into())
    }
}

impl Gathered<'_> {
    fn render(self, table: &Table) -> Rows {
        let rows = self.sources.len();
        let computed = table.columns.iter().enumerate().filter_map(|(column, (_, role))| match role {
            Role::Kept(_) => None,
            Role::Index(array) => {
                Some((0..rows).map(|row| self.indexes.get(row * table.arrays + array).copied()).collect())
            }
            Role::Overflow => Some(spread(&self.overflow, rows).map(|json| json.map(|json| &**json)).collect()),
            Role::Value(kind) => {
                let values = self.values.get(column).map_or(&[][..], Vec::as_slice);
                Some(kind.render(spread(values, rows).map(Option::<&Source>::copied)))
            }
        });
        Rows { computed: computed.collect(), sources: if table.arrays == 0 { Vec::new() } else { self.sources } }
    }
}

/// A cell for each row, from the values of those that have one.
fn spread<T>(values: &[(usize, T)], rows: usize) -> impl Iterator<Item = Option<&T>> {
    let mut values = values.iter().peekable();
    (0..rows).map(move |row| values.next_if(|(owner, _)| *owner == row).map(|(_, value)| value))
}
