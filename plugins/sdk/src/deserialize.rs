//! Reads JSON with serde, whose own messages quote the value at fault. That may be a secret.

use serde::Deserialize;

/// The error names the key, and what was expected of it.
pub fn from_json<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T, String> {
    let mut deserializer = serde_json::Deserializer::from_str(json);
    let value = serde_path_to_error::deserialize(&mut deserializer).map_err(|error| describe(&error, json))?;
    deserializer.end().map_err(|error| cause(&error, json))?;
    Ok(value)
}

fn describe(error: &serde_path_to_error::Error<serde_json::Error>, json: &str) -> String {
    let (path, cause) = (error.path().to_string(), cause(error.inner(), json));
    if path == "." || cause.starts_with(&format!("unknown field `{path}`")) {
        cause
    } else {
        format!("`{path}`: {cause}")
    }
}

fn cause(error: &serde_json::Error, json: &str) -> String {
    // The position is in JSON that the user never wrote.
    let message = error.to_string();
    let message = message.trim_end_matches(&format!(" at line {} column {}", error.line(), error.column()));
    let starts_with = |starts: &[&str]| starts.iter().any(|start| message.starts_with(start));
    let safe = if starts_with(&["invalid type: ", "invalid value: ", "unknown variant "]) {
        message.rfind(", expected ").map(|comma| &message[comma + 2..])
    } else {
        let is_about_keys = starts_with(&["unknown field ", "missing field ", "duplicate field ", "invalid length "]);
        (is_about_keys || !error.is_data() || !quotes_a_value(message, json)).then_some(message)
    };
    safe.unwrap_or("the value is not valid").into()
}

/// Whether the message of some type's own `Deserialize` holds one of the strings or numbers of the JSON.
fn quotes_a_value(message: &str, mut json: &str) -> bool {
    while let Some(start) = json.find(|c: char| c == '"' || c.is_ascii_digit()) {
        json = &json[start..];
        let mut strings = serde_json::Deserializer::from_str(json).into_iter::<String>();
        let string = json.starts_with('"').then(|| strings.next()?.ok()).flatten();
        let digits = || 1 + json[1..].bytes().take_while(u8::is_ascii_digit).count();
        let (written, rest) = json.split_at(if string.is_some() { strings.byte_offset() } else { digits() });
        let forms = [written.trim_matches('"'), string.as_deref().unwrap_or_default()];
        if !rest.trim_ascii_start().starts_with(':') && forms.iter().any(|form| has_word(message, form)) {
            return true;
        }
        json = rest;
    }
    false
}

fn has_word(text: &str, word: &str) -> bool {
    let is_letter = |c: char| c.is_ascii_alphanumeric();
    let stands_alone = |at: usize| !text[..at].ends_with(is_letter) && !text[at + word.len()..].starts_with(is_letter);
    !word.is_empty() && text.match_indices(word).any(|(at, _)| stands_alone(at))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, Deserialize)]
    #[serde(deny_unknown_fields)]
    #[expect(dead_code)]
    struct Config {
        sizes: Option<Vec<u8>>,
        mode: Option<Result<(), ()>>,
        since: Option<crate::Date>,
        key: Option<Key>,
    }

    #[derive(Debug, Deserialize)]
    #[serde(try_from = "String")]
    struct Key;

    impl TryFrom<String> for Key {
        type Error = String;

        fn try_from(key: String) -> Result<Self, String> {
            Err(if key.len() < 2 { "a key needs two letters".into() } else { format!("{key:?} is weak") })
        }
    }

    #[test]
    fn an_error_names_the_key_and_never_the_value() {
        for (json, expected) in [
            (r#"{"sizes": [1, "a, expected secret"]}"#, "`sizes[1]`: expected u8"),
            (r#"{"sizes": [4711]}"#, "`sizes[0]`: expected u8"),
            (r#"{"mode": "secret"}"#, "`mode`: expected `Ok` or `Err`"),
            (r#"{"since": "secret"}"#, "`since`: expected a date such as 2020-01-31"),
            (r#"{"sizes": [10], "key": "sec\"ret"}"#, "`key`: the value is not valid"),
            (r#"{"key": "k"}"#, "`key`: a key needs two letters"),
            (r#"{"kye": "secret"}"#, "unknown field `kye`, expected one of `sizes`, `mode`, `since`, `key`"),
        ] {
            assert_eq!(from_json::<Config>(json).unwrap_err(), expected);
        }
    }
}
