//! ISO 8601 text for all of the 64-bit range, which is wider than date libraries go.

pub const MICROS_PER_DAY: i64 = 86_400_000_000;

/// The Gregorian calendar repeats every 400 years. Years here start in March, so that a leap day comes last.
const DAYS_PER_ERA: i64 = 146_097;
const DAYS_BEFORE_1970: i64 = 719_468;

fn civil(days: i64) -> (i64, i64, i64) {
    let days = days + DAYS_BEFORE_1970;
    let in_era = days.rem_euclid(DAYS_PER_ERA);
    let year = (in_era - in_era / 1460 + in_era / 36_524 - in_era / (DAYS_PER_ERA - 1)) / 365;
    let in_year = in_era - (365 * year + year / 4 - year / 100);
    let month = (5 * in_year + 2) / 153;
    let day = in_year - (153 * month + 2) / 5 + 1;
    (days.div_euclid(DAYS_PER_ERA) * 400 + year + i64::from(month >= 10), (month + 2) % 12 + 1, day)
}

fn days(year: i64, month: i64, day: i64) -> i64 {
    let year = year - i64::from(month <= 2);
    let in_era = year.rem_euclid(400);
    let in_year = (153 * ((month + 9) % 12) + 2) / 5 + day - 1;
    year.div_euclid(400) * DAYS_PER_ERA + in_era * 365 + in_era / 4 - in_era / 100 + in_year - DAYS_BEFORE_1970
}

/// Days since 1970, if there is such a date.
pub fn date(year: i64, month: i64, day: i64) -> Option<i64> {
    Some(days(year, month, day)).filter(|&days| civil(days) == (year, month, day))
}

fn write_digits<const N: usize>(mut value: i64, out: &mut Vec<u8>) {
    let mut digits = [0; N];
    for digit in digits.iter_mut().rev() {
        *digit = b'0' + (value % 10) as u8;
        value /= 10;
    }
    out.extend_from_slice(&digits);
}

fn write_date(days: i64, out: &mut Vec<u8>) {
    let (year, month, day) = civil(days);
    match year {
        0..=9999 => write_digits::<4>(year, out),
        _ => out.extend(format!("{year:+05}").bytes()),
    }
    for part in [month, day] {
        out.push(b'-');
        write_digits::<2>(part, out);
    }
}

/// Writes `2001-02-03T04:05:06.000007Z`, `infinity` or `-infinity`.
pub fn write_instant(micros: i64, out: &mut Vec<u8>) {
    if micros.unsigned_abs() == i64::MAX as u64 {
        return out.extend_from_slice(if micros > 0 { b"infinity" } else { b"-infinity" });
    }
    write_date(micros.div_euclid(MICROS_PER_DAY), out);
    let seconds = micros.rem_euclid(MICROS_PER_DAY) / 1_000_000;
    for (lead, part) in [(b'T', seconds / 3600), (b':', seconds / 60 % 60), (b':', seconds % 60)] {
        out.push(lead);
        write_digits::<2>(part, out);
    }
    out.push(b'.');
    write_digits::<6>(micros.rem_euclid(1_000_000), out);
    out.push(b'Z');
}

/// Reads just what `write_instant` writes.
pub fn parse_instant(text: &[u8]) -> Option<i64> {
    match text {
        b"infinity" => return Some(i64::MAX),
        b"-infinity" => return Some(-i64::MAX),
        _ => {}
    }
    let (year, rest) = text.split_last_chunk::<{ "-02-03T04:05:06.000007Z".len() }>()?;
    let year: i32 = std::str::from_utf8(year).ok()?.parse().ok()?;
    let number = |at: usize, len: usize| {
        rest[at..at + len]
            .iter()
            .try_fold(0, |n, digit| digit.is_ascii_digit().then(|| n * 10 + i64::from(digit - b'0')))
    };
    let seconds = (number(7, 2)? * 60 + number(10, 2)?) * 60 + number(13, 2)?;
    let midnight = i128::from(days(year.into(), number(1, 2)?, number(4, 2)?)) * i128::from(MICROS_PER_DAY);
    (midnight + i128::from(seconds * 1_000_000 + number(16, 6)?)).try_into().ok()
}

pub fn date_text(days: i32) -> String {
    text(|out| write_date(days.into(), out))
}

pub fn instant_text(micros: i64) -> String {
    text(|out| write_instant(micros, out))
}

fn text(write: impl FnOnce(&mut Vec<u8>)) -> String {
    let mut out = Vec::new();
    write(&mut out);
    String::from_utf8_lossy(&out).into_owned()
}

/// Microseconds since 1970.
pub fn now() -> i64 {
    std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as i64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn known_instants_have_their_text() {
        for (micros, text) in [
            (0, "1970-01-01T00:00:00.000000Z"),
            (-1, "1969-12-31T23:59:59.999999Z"),
            (951_782_400_000_007, "2000-02-29T00:00:00.000007Z"),
            (253_402_300_800_000_000, "+10000-01-01T00:00:00.000000Z"),
            (-62_198_755_200_000_000, "-0001-01-01T00:00:00.000000Z"),
            (i64::MAX, "infinity"),
            (-i64::MAX, "-infinity"),
        ] {
            assert_eq!(instant_text(micros), text);
            assert_eq!(parse_instant(text.as_bytes()), Some(micros));
        }
    }

    #[test]
    fn the_whole_range_comes_back() {
        let stride = (i64::MAX / 20_011) as usize;
        for micros in (i64::MIN..i64::MAX).step_by(stride).chain([i64::MAX - 1]) {
            assert_eq!(parse_instant(instant_text(micros).as_bytes()), Some(micros));
        }
    }

    #[test]
    fn other_text_is_refused() {
        for text in ["", "2001-02-03", "2001-0x-03T04:05:06.000007Z", "+999999999-02-03T04:05:06.000007Z"] {
            assert_eq!(parse_instant(text.as_bytes()), None, "{text}");
        }
    }
}
