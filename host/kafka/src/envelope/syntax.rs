//! What differs between formats. It is resolved at compile time, so that no format pays for another's needs.

/// Each `put_` appends to `out`. Each `get_` takes from the start of `input`, and returns `None` for bytes that are cut
/// short or malformed. It need read only what its `put_` writes.
pub trait Syntax {
    /// An optional field with no value, and what precedes the value of one that has.
    const NULL: &'static [u8];
    const SOME: &'static [u8];

    /// A mark is JSON's punctuation and names, which a binary format leaves out.
    fn put_mark(mark: &str, out: &mut Vec<u8>);
    fn put_boolean(value: bool, out: &mut Vec<u8>);
    fn put_long(value: i64, out: &mut Vec<u8>);
    fn put_float(value: f32, out: &mut Vec<u8>);
    fn put_double(value: f64, out: &mut Vec<u8>);
    fn put_bytes(bytes: &[u8], out: &mut Vec<u8>);
    /// `text` is UTF-8.
    fn put_text(text: &[u8], out: &mut Vec<u8>);
    /// For text of under 64 bytes, none of which needs an escape. It is read as any other text.
    fn put_short(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>));
    /// By its place in `OPERATIONS`.
    fn put_operation(place: usize, out: &mut Vec<u8>);
    fn put_array<T>(elements: impl ExactSizeIterator<Item = T>, out: &mut Vec<u8>, put: impl FnMut(T, &mut Vec<u8>));

    fn get_mark(mark: &str, input: &mut &[u8]) -> Option<()>;
    /// Takes `NULL` or `SOME`.
    fn get_is_some(input: &mut &[u8]) -> Option<bool>;
    fn get_boolean(input: &mut &[u8]) -> Option<bool>;
    fn get_long(input: &mut &[u8]) -> Option<i64>;
    fn get_float(input: &mut &[u8]) -> Option<f32>;
    fn get_double(input: &mut &[u8]) -> Option<f64>;
    /// `scratch` holds the result where the input does not.
    fn get_bytes<'a: 's, 's>(input: &mut &'a [u8], scratch: &'s mut Vec<u8>) -> Option<&'s [u8]>;
    fn get_text<'a: 's, 's>(input: &mut &'a [u8], scratch: &'s mut Vec<u8>) -> Option<&'s [u8]>;
    fn get_operation(input: &mut &[u8]) -> Option<usize>;
    fn get_array(input: &mut &[u8], get: impl FnMut(&mut &[u8]) -> Option<()>) -> Option<()>;

    /// The mark before a field whose name is not known in advance, at that place in its struct.
    fn label(place: usize, name: &str) -> String;

    #[inline]
    fn put_optional<T>(value: Option<T>, out: &mut Vec<u8>, put: impl FnOnce(T, &mut Vec<u8>)) {
        let Some(value) = value else { return out.extend_from_slice(Self::NULL) };
        out.extend_from_slice(Self::SOME);
        put(value, out);
    }

    #[inline]
    fn get_optional<T>(input: &mut &[u8], get: impl FnOnce(&mut &[u8]) -> Option<T>) -> Option<Option<T>> {
        if Self::get_is_some(input)? { get(input).map(Some) } else { Some(None) }
    }
}
