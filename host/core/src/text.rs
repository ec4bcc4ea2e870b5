/// Anyone's text, made fit for a line of a terminal, and cut after `longest` bytes.
pub fn one_line(text: &str, longest: usize) -> String {
    let start = &text[..text.floor_char_boundary(longest)];
    start.replace(char::is_control, " ") + if start.len() < text.len() { "…" } else { "" }
}
