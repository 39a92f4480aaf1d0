//! Reads the values in cloud.conf as the controllers' Go code does.

/// The boolean that gcfg makes of a value. None if it would reject it.
pub fn boolean(value: &str) -> Option<bool> {
    match value.to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Some(true),
        "false" | "no" | "off" | "0" => Some(false),
        _ => None,
    }
}

/// Whether gcfg takes the value as an `int`.
pub fn is_integer(value: &str) -> bool {
    integer(value).is_some_and(|number| i64::try_from(number).is_ok())
}

/// Whether gcfg takes the value as a `uint`, which may not even have a plus sign.
pub fn is_unsigned(value: &str) -> bool {
    !value.contains(['+', '-']) && integer(value).is_some_and(|number| u64::try_from(number).is_ok())
}

/// Reads a decimal number, or a hexadecimal one that starts with `0x` or `-0x`.
fn integer(value: &str) -> Option<i128> {
    let value = value.trim();

    if let Some((sign @ ("" | "-"), digits)) = value.split_once("0x")
        && !digits.starts_with(['+', '-'])
    {
        return i128::from_str_radix(&format!("{sign}{digits}"), 16).ok();
    }
    value.parse().ok()
}

/// Whether Go's `time.ParseDuration` takes the value: either `0`, or a row of numbers that each have a unit.
pub fn is_duration(value: &str) -> bool {
    let mut rest = value.strip_prefix(['+', '-']).unwrap_or(value);
    if rest == "0" {
        return true;
    }

    let mut nanoseconds = 0.0;
    loop {
        let number_length = rest.find(|c| !is_part_of_number(c)).unwrap_or(rest.len());
        let (number, after_number) = rest.split_at(number_length);
        let unit_length = after_number.find(is_part_of_number).unwrap_or(after_number.len());
        let (unit, after_unit) = after_number.split_at(unit_length);

        let Ok(number) = number.parse::<f64>() else { return false };
        let Some(scale) = nanoseconds_in(unit) else { return false };
        nanoseconds += number * scale;

        if after_unit.is_empty() {
            return nanoseconds < i64::MAX as f64;
        }
        rest = after_unit;
    }
}

fn is_part_of_number(c: char) -> bool {
    c.is_ascii_digit() || c == '.'
}

/// The length of one of Go's units of time.
fn nanoseconds_in(unit: &str) -> Option<f64> {
    match unit {
        "ns" => Some(1.0),
        // Go takes both the micro sign and the Greek letter.
        "us" | "\u{b5}s" | "\u{3bc}s" => Some(1e3),
        "ms" => Some(1e6),
        "s" => Some(1e9),
        "m" => Some(60e9),
        "h" => Some(3600e9),
        _ => None,
    }
}
