//! The benchmark's transforms as a guest that takes one JSON event per call.
//!
//! It is the fastest such guest that is still ordinary: it parses into a struct that borrows its text, reuses its
//! buffers, and returns an event that it has not changed as it came.

use std::cell::RefCell;
use std::sync::LazyLock;

use bench_workload::{Event, HASH_KEY};
use hmac::{Hmac, Mac};
use sha2::Sha256;
use tailrace_plugin::Decimal;

thread_local! {
    static INPUT: RefCell<[u8; 4096]> = const { RefCell::new([0; _]) };
    static OUTPUT: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

static KEYED: LazyLock<Hmac<Sha256>> = LazyLock::new(|| Hmac::new_from_slice(HASH_KEY.as_bytes()).unwrap());

enum Verdict {
    Dropped,
    Unchanged,
    Changed,
}

/// Where the host writes an event.
#[unsafe(no_mangle)]
extern "C" fn input() -> *const u8 {
    INPUT.with_borrow(|input| input.as_ptr())
}

/// Gives the result's address in the upper half and its length in the lower, or 0 to drop the event.
fn call(length: usize, logic: impl Fn(&mut Event) -> Verdict) -> u64 {
    let place = |bytes: &[u8]| (bytes.as_ptr() as u64) << 32 | bytes.len() as u64;
    INPUT.with_borrow(|input| {
        let mut event = serde_json::from_slice(&input[..length]).unwrap();
        match logic(&mut event) {
            Verdict::Dropped => 0,
            Verdict::Unchanged => place(&input[..length]),
            Verdict::Changed => OUTPUT.with_borrow_mut(|output| {
                output.clear();
                serde_json::to_writer(&mut *output, &event).unwrap();
                place(output)
            }),
        }
    })
}

fn change(length: usize, logic: impl Fn(&mut Event)) -> u64 {
    call(length, |event| {
        logic(event);
        Verdict::Changed
    })
}

fn is_wanted(event: &Event) -> bool {
    event.status != "draft"
        && event.total.as_ref().is_some_and(|total| total.0.parse::<Decimal>().unwrap() >= 10.into())
}

#[unsafe(no_mangle)]
extern "C" fn filter(length: usize) -> u64 {
    call(length, |event| if is_wanted(event) { Verdict::Unchanged } else { Verdict::Dropped })
}

#[unsafe(no_mangle)]
extern "C" fn redact(length: usize) -> u64 {
    change(length, |event| event.email = "****".into())
}

#[unsafe(no_mangle)]
extern "C" fn partial(length: usize) -> u64 {
    change(length, |event| {
        let start = event.email.char_indices().nth_back(3).map_or(0, |(start, _)| start);
        event.email = ["****", if start > 0 { &event.email[start..] } else { "" }].concat().into();
    })
}

#[unsafe(no_mangle)]
extern "C" fn hash(length: usize) -> u64 {
    change(length, |event| {
        event.email = format!("{:x}", KEYED.clone().chain_update(&*event.email).finalize().into_bytes()).into();
    })
}

#[unsafe(no_mangle)]
extern "C" fn exclude(length: usize) -> u64 {
    change(length, |event| event.note = "".into())
}

#[unsafe(no_mangle)]
extern "C" fn example(length: usize) -> u64 {
    call(length, |event| {
        if !is_wanted(event) {
            return Verdict::Dropped;
        }
        event.domain = event.email.rsplit_once('@').map(|(_, domain)| domain.to_lowercase());
        Verdict::Changed
    })
}
