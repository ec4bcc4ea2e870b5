//! Puts a run's rows roughly in the order of their keys. A target that finds them by index then walks it from one end to
//! the other, and takes half the time that it does for scattered keys.

use tailrace_core::{Changes, Reader, Scalar};

use crate::coalesce::Place;

type Rank = [u8; 16];

struct KeyColumn {
    /// For each batch.
    readers: Vec<Reader>,
    /// Otherwise its bytes sort as they are.
    is_integer: bool,
    /// The leading bytes that all of its values share.
    shared: usize,
}

pub struct Order(Vec<KeyColumn>);

impl Order {
    pub fn of(run: &[Changes]) -> Self {
        let table = &run[0].table;
        let column = |column: usize| {
            let readers: Vec<_> = run.iter().map(|batch| batch.reader(column)).collect();
            let scalar = table.columns[column].ty.scalar;
            let is_integer = scalar.width().is_some() && scalar != Scalar::Uuid;
            let values = readers
                .iter()
                .zip(run)
                .flat_map(|(reader, batch)| (0..batch.len()).filter_map(|row| reader.value(row)));
            let shared = if is_integer { 0 } else { values.reduce(shared_start).map_or(0, <[u8]>::len) };
            KeyColumn { readers, is_integer, shared }
        };
        Self(table.identity.key().into_iter().take_while(|&key| !table.columns[key].ty.list).map(column).collect())
    }

    pub fn sort<T>(&self, rows: &mut [T], place: impl Fn(&T) -> Place) {
        if !self.0.is_empty() {
            rows.sort_by_cached_key(|row| u128::from_be_bytes(self.rank(place(row))));
        }
    }

    fn rank(&self, (batch, row): Place) -> Rank {
        let (mut rank, mut filled) = (Rank::default(), 0);
        for KeyColumn { readers, is_integer, shared } in &self.0 {
            let (value, room) = (readers[batch].value(row).unwrap_or_default(), &mut rank[filled..]);
            match is_integer {
                true => room.iter_mut().zip(value.iter().rev()).for_each(|(to, from)| *to = *from),
                false => room.iter_mut().zip(value.iter().skip(*shared)).for_each(|(to, from)| *to = *from),
            }
            filled = (filled + value.len().saturating_sub(*shared)).min(size_of::<Rank>());
        }
        rank
    }
}

fn shared_start<'a>(a: &'a [u8], b: &'a [u8]) -> &'a [u8] {
    &a[..a.iter().zip(b).take_while(|(a, b)| a == b).count()]
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow_array::{Int32Array, StringArray};
    use tailrace_core::{Column, Identity, Origin, Table};

    use super::*;

    #[test]
    fn keys_sort_by_each_column_and_past_a_long_shared_start() {
        let column = |name: &str, scalar: Scalar| Column { name: name.into(), ty: scalar.into(), id: None };
        let columns = vec![column("url", Scalar::Text), column("shop", Scalar::Int32)];
        let table = Arc::new(Table::captured(Origin::default(), columns, Identity::Key(vec![1, 0])));
        let urls = ["b", "c", "a", "a"].map(|end| format!("https://example.com/products/{end}"));
        let arrays = vec![
            Arc::new(StringArray::from_iter_values(urls)) as _,
            Arc::new(Int32Array::from(vec![256, 2, 256, 2])) as _,
        ];
        let mut rows = [0, 1, 2, 3];
        Order::of(&[Changes::of_copy(table, arrays)]).sort(&mut rows, |&row| (0, row));
        assert_eq!(rows, [3, 1, 2, 0]);
    }
}
