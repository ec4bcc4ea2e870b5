use std::str::FromStr;

/// The value of an environment variable.
pub fn setting<T: FromStr>(name: &str, default: &str) -> T {
    let text = std::env::var(name).unwrap_or_else(|_| default.into());
    text.parse().unwrap_or_else(|_| panic!("{name} cannot be {text:?}"))
}
