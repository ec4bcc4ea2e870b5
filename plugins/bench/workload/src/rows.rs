//! The same rows on every run, as events and as columns.

use std::borrow::Cow;

use fastrand::Rng;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::BATCH_ROWS;

/// An order: 12 columns, of about 200 bytes in all.
#[derive(Serialize, Deserialize)]
pub struct Event<'a> {
    pub id: i64,
    pub customer_id: i64,
    #[serde(borrow)]
    pub email: Cow<'a, str>,
    #[serde(borrow)]
    pub name: Cow<'a, str>,
    #[serde(borrow)]
    pub status: Cow<'a, str>,
    #[serde(borrow)]
    pub total: Option<Digits<'a>>,
    pub quantity: i64,
    pub is_gift: bool,
    #[serde(borrow)]
    pub country: Cow<'a, str>,
    #[serde(borrow)]
    pub card: Cow<'a, str>,
    pub placed_at: i64,
    #[serde(borrow, default, skip_serializing_if = "str::is_empty")]
    pub note: Cow<'a, str>,
    /// What the examples add.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub domain: Option<String>,
}

/// A number with two digits after the point. Serde would not borrow a bare `Cow` inside an `Option`.
#[derive(Serialize, Deserialize)]
pub struct Digits<'a>(#[serde(borrow)] pub Cow<'a, str>);

pub enum Column {
    Booleans(Vec<bool>),
    Integers(Vec<i64>),
    /// `decimal(10, 2)`
    Cents(Vec<Option<i128>>),
    Instants(Vec<i64>),
    Texts(Vec<String>),
    Documents(Vec<String>),
}

/// The filters keep about two in three.
pub fn events(batch: usize) -> Vec<Event<'static>> {
    let rng = &mut Rng::with_seed(batch as u64);
    let event = |id| Event {
        id: id as i64,
        customer_id: rng.i64(0..1_000_000),
        email: format!("{}@{}.Example.com", word(rng, 9), word(rng, 5)).into(),
        name: format!("{} {}", word(rng, 6), word(rng, 9)).into(),
        status: ["draft", "paid", "shipped", "refunded"][rng.usize(..4)].into(),
        total: (rng.u8(..50) > 0).then(|| Digits(format!("{}.{:02}", rng.u8(..100), rng.u8(..100)).into())),
        quantity: rng.i64(1..20),
        is_gift: rng.bool(),
        country: ["NO", "DE", "US", "JP"][rng.usize(..4)].into(),
        card: rng.u64(10u64.pow(15)..10u64.pow(16)).to_string().into(),
        placed_at: 1_700_000_000_000_000 + rng.i64(0..1 << 45),
        note: [(); 12].map(|()| word(rng, 6)).join(" ").into(),
        domain: None,
    };
    (batch * BATCH_ROWS..(batch + 1) * BATCH_ROWS).map(event).collect()
}

/// The first column is the key.
pub fn orders(batch: usize) -> Vec<(&'static str, Column)> {
    let events = events(batch);
    let integers = |field: fn(&Event) -> i64| events.iter().map(field).collect();
    let texts =
        |field: for<'a> fn(&'a Event) -> &'a str| Column::Texts(events.iter().map(field).map(Into::into).collect());
    let cents = |event: &Event| event.total.as_ref()?.0.replace('.', "").parse().ok();
    vec![
        ("id", Column::Integers(integers(|event| event.id))),
        ("customer_id", Column::Integers(integers(|event| event.customer_id))),
        ("email", texts(|event| &event.email)),
        ("name", texts(|event| &event.name)),
        ("status", texts(|event| &event.status)),
        ("total", Column::Cents(events.iter().map(cents).collect())),
        ("quantity", Column::Integers(integers(|event| event.quantity))),
        ("is_gift", Column::Booleans(events.iter().map(|event| event.is_gift).collect())),
        ("country", texts(|event| &event.country)),
        ("card", texts(|event| &event.card)),
        ("placed_at", Column::Instants(integers(|event| event.placed_at))),
        ("note", texts(|event| &event.note)),
    ]
}

/// The same orders as a key and a document, with a nested object and an array of up to four objects.
pub fn documents(batch: usize) -> Vec<(&'static str, Column)> {
    let (events, rng) = (events(batch), &mut Rng::with_seed(batch as u64));
    let document = |event: &Event| {
        let item = |_| json!({"sku": word(rng, 8), "count": rng.u8(1..9), "price": f64::from(rng.u16(..)) / 100.0});
        let items: Vec<_> = (0..event.quantity % 5).map(item).collect();
        let customer = json!({"id": event.customer_id, "email": event.email, "name": event.name});
        json!({"customer": customer, "status": event.status, "gift": event.is_gift, "note": event.note, "items": items})
    };
    vec![
        ("id", Column::Integers(events.iter().map(|event| event.id).collect())),
        ("doc", Column::Documents(events.iter().map(document).map(|document| document.to_string()).collect())),
    ]
}

/// Of about this length.
fn word(rng: &mut Rng, length: usize) -> String {
    (0..rng.usize(length - 2..=length + 2)).map(|_| rng.lowercase()).collect()
}
