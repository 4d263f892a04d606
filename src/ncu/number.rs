//! This module reads numbers with either decimal mark, and any thousands separator.

/// This struct holds what a text means with a decimal point, and with a decimal comma.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Readings {
    point: Option<f64>,
    comma: Option<f64>,
}

impl Readings {
    pub fn of(text: &str) -> Self {
        Self {
            point: parse(text, '.', ','),
            comma: parse(text, ',', '.'),
        }
    }

    pub fn is_number(self) -> bool {
        self.point.or(self.comma).is_some()
    }
}

/// This struct holds the decimal marks that a file's unambiguous numbers show.
#[derive(Clone, Copy, Debug, Default)]
pub struct Marks {
    point: bool,
    comma: bool,
}

impl Marks {
    pub fn learn(&mut self, text: &str) {
        if text.contains(['.', ',']) {
            let Readings { point, comma } = Readings::of(text);
            self.point |= point.is_some() && comma.is_none();
            self.comma |= comma.is_some() && point.is_none();
        }
    }

    /// Returns `None` where it stays open whether `1,024` is about one or about a thousand. A
    /// `whole` quantity settles that by itself.
    pub fn choose(self, readings: Readings, whole: bool) -> Option<f64> {
        let (Some(point), Some(comma)) = (readings.point, readings.comma) else {
            return readings.point.or(readings.comma);
        };
        match (self.point, self.comma) {
            _ if point == comma => Some(point),
            _ if whole && point.min(comma).fract() != 0.0 => Some(point.max(comma)),
            (true, false) => Some(point),
            (false, true) => Some(comma),
            _ => None,
        }
    }
}

fn parse(text: &str, decimal: char, thousands: char) -> Option<f64> {
    let (digits, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (sign, digits) = digits.split_at(digits.starts_with(['+', '-']).into());
    let (whole, fraction) = digits.split_once(decimal).unwrap_or((digits, ""));
    let groups: Vec<_> = whole
        .split([thousands, ' ', '\u{a0}', '\u{202f}', '\'', '’'])
        .collect();
    // Indian grouping has pairs between the first group and the last.
    let grouped = match groups.as_slice() {
        [first, middle @ .., last] => {
            let leads = (1..=3).contains(&first.len()) && !first.starts_with('0');
            leads && middle.iter().all(|group| matches!(group.len(), 2 | 3)) && last.len() == 3
        }
        _ => true,
    };
    let plain = groups
        .iter()
        .chain([&fraction])
        .all(|group| group.bytes().all(|byte| byte.is_ascii_digit()));
    if !(grouped && plain) {
        return None;
    }
    format!("{sign}{}.{fraction}e{exponent}", groups.concat())
        .parse()
        .ok()
        .filter(|n: &f64| n.is_finite())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(others: &[&str], text: &str, whole: bool) -> Option<f64> {
        let mut marks = Marks::default();
        others.iter().for_each(|other| marks.learn(other));
        marks.choose(Readings::of(text), whole)
    }

    #[test]
    fn a_number_with_one_reading_needs_no_others() {
        for (text, value) in [
            ("18.75", 18.75),
            ("18,75", 18.75),
            ("0,024", 0.024),
            ("62,914,560", 62_914_560.0),
            ("16.844,66", 16_844.66),
            ("16\u{a0}844,66", 16_844.66),
            ("1'024", 1024.0),
            ("4,02653E+08", 402_653_000.0),
        ] {
            assert_eq!(read(&[], text, false), Some(value), "{text}");
        }
    }

    #[test]
    fn three_digits_after_a_mark_need_other_numbers_or_a_whole_quantity() {
        assert_eq!(read(&["18.75"], "164,308", false), Some(164_308.0));
        assert_eq!(read(&["18,75"], "164,308", false), Some(164.308));
        assert_eq!(read(&["18,75"], "164,308", true), Some(164_308.0));
        assert_eq!(read(&["18,75", "0.73"], "164,308", false), None);
        assert_eq!(read(&["7"], "164.308", false), None);
    }

    #[test]
    fn other_text_is_no_number() {
        for text in [
            "",
            ".",
            "n/a",
            "inf",
            "nan",
            "127.0.0.1",
            "1,2,3",
            "1e999",
            "e5",
            "--1",
        ] {
            assert!(!Readings::of(text).is_number(), "{text}");
        }
    }
}
