//! Random runs, each checked against applying its changes one by one.

use std::collections::BTreeMap;
use std::sync::Arc;

use tailrace_core::{ChangesBuilder, Column, Origin, Scalar, Stamp, Table};

use super::*;

/// A key and two other cells. `None` is absent.
type Image = [Option<u8>; 3];

fn run(identity: Identity, changes: &[Vec<(Op, Image)>]) -> Vec<Changes> {
    let column = |name: &str| Column { name: name.into(), ty: Scalar::Bytes.into(), id: None };
    let table = Table::captured(Origin::default(), ["k", "a", "b"].map(column).into(), identity);
    let mut builder = ChangesBuilder::new(Arc::new(table));
    let batch = |changes: &[Vec<(Op, Image)>]| {
        for (op, image) in changes.concat() {
            for (cells, cell) in builder.columns.iter_mut().zip(image) {
                match cell {
                    Some(value) => cells.push_bytes(&[value]),
                    None => cells.push_absent_cell(),
                }
            }
            builder.end_row(op, Stamp::default());
        }
        builder.finish().unwrap()
    };
    changes.chunks(5).map(batch).collect()
}

fn cell(run: &[Changes], (batch, row): Place, column: usize) -> Option<u8> {
    run[batch].reader(column).value(row).map(|bytes| bytes[0])
}

fn image(run: &[Changes], place: Place) -> Image {
    [0, 1, 2].map(|column| cell(run, place, column))
}

#[test]
fn keyed_runs_have_the_effect_of_their_changes() {
    for seed in 0..500 {
        let mut random = fastrand::Rng::with_seed(seed);
        let stored: BTreeMap<u8, Image> =
            (0..3).map(|key| (key, [Some(key), Some(key + 10), Some(key + 20)])).collect();
        let (mut source, mut changes) = (stored.clone(), Vec::new());
        for _ in 0..random.usize(1..20) {
            let (key, to) = (random.u8(0..6), random.u8(0..6));
            let new = [Some(key), Some(random.u8(..)), Some(random.u8(..))];
            let old_key = [Some(key), None, None];
            changes.push(match (source.remove(&key), random.u8(0..30)) {
                (_, 0) => {
                    source.clear();
                    vec![(Op::Truncate, [None; 3])]
                }
                (None, _) => {
                    source.insert(key, new);
                    vec![(Op::Insert, new)]
                }
                (Some(_), 1..6) => vec![(Op::Delete, old_key)],
                (Some(old), _) => {
                    let to = if source.contains_key(&to) { key } else { to };
                    let sent = [Some(to), new[1].filter(|_| random.bool()), new[2].filter(|_| random.bool())];
                    source.insert(to, [0, 1, 2].map(|column| sent[column].or(old[column])));
                    (to != key).then_some((Op::MovedFrom, old_key)).into_iter().chain([(Op::Update, sent)]).collect()
                }
            });
        }

        let run = run(Identity::Key(vec![0]), &changes);
        let net = coalesce(&run, Past::Forgotten).unwrap();
        let mut target = if net.truncate.is_some() { BTreeMap::new() } else { stored };
        let complete = |mosaic: &Mosaic| {
            let stored = mosaic.stored_as.map_or([None; 3], |place| target[&cell(&run, place, 0).unwrap()]);
            [0, 1, 2].map(|column| cell(&run, mosaic.cells[column], column).or(stored[column]))
        };
        let added: Vec<_> =
            net.added.iter().map(|&place| image(&run, place)).chain(net.mosaics.iter().map(complete)).collect();
        target.retain(|&key, _| !net.removed.iter().any(|removal| cell(&run, removal.place, 0) == Some(key)));
        for row in added {
            assert_eq!(target.insert(row[0].unwrap(), row), None, "seed {seed} doubles a key");
        }
        assert_eq!(target, source, "seed {seed}");
    }
}

#[test]
fn a_partial_update_of_a_deleted_row_is_an_orphan() {
    let key = [Some(1), None, None];
    for (gone, update) in [(Op::Delete, (Op::Update, key)), (Op::Truncate, (Op::Patch, [Some(1); 3]))] {
        assert_eq!(
            coalesce(&run(Identity::Key(vec![0]), &[vec![(gone, key), update]]), Past::Forgotten),
            Err(Orphan("the row of . with k = 0x01".into()))
        );
    }
}

#[test]
fn rows_that_take_each_others_place_are_counted() {
    let row = |key| [Some(key), Some(0), Some(0)];
    let shift = |key| vec![(Op::Before, row(key)), (Op::Update, row(key + 1))];
    let run = run(Identity::Multiset, &[shift(1), shift(2), vec![(Op::Insert, row(3)), (Op::Delete, row(1))]]);
    let net = coalesce(&run, Past::Forgotten).unwrap();
    assert_eq!(
        net.removed.iter().map(|removal| (image(&run, removal.place), removal.stored)).collect::<Vec<_>>(),
        [(row(1), 2)]
    );
    assert_eq!(net.added.iter().map(|&place| image(&run, place)).collect::<Vec<_>>(), [row(3), row(3)]);
}

#[test]
fn only_a_parents_last_set_of_children_is_added() {
    let child = |parent, value| (Op::Insert, [Some(parent), Some(0), Some(value)]);
    let clear = |parent| (Op::DeleteChildren, [Some(parent), None, None]);
    let identity = Identity::Children { parent: vec![0], index: vec![1] };
    let net = coalesce(
        &run(identity, &[vec![child(1, 7), child(2, 7), clear(1), child(1, 8), clear(1), child(1, 9)]]),
        Past::Forgotten,
    )
    .unwrap();
    assert_eq!(
        (net.removed, net.added),
        (vec![Removal { place: (0, 2), stored: 0, successor: None }], vec![(0, 1), (0, 5)])
    );
}
