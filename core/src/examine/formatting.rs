//! Formats numbers and file names for human-readable output.

/// Formats `number` with commas as thousands separators.
pub(crate) fn format_count(number: usize) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", format_count(number / 1000), number % 1000),
    }
}

/// Formats `number` followed by `noun`, whose plural must be formed with "s".
pub(crate) fn format_quantity(number: usize, noun: &str) -> String {
    format!("{} {noun}{}", format_count(number), if number == 1 { "" } else { "s" })
}

/// Formats evidence in whole bits. Rounding down ensures that the text never overstates it.
pub(crate) fn format_bits(evidence_bits: f64) -> String {
    format_quantity(evidence_bits as usize, "bit")
}

/// Formats a `fraction` in 0..=1 as a percentage. Rounding down ensures that only exactly 1 prints as 100%.
pub fn format_percent(fraction: f64) -> String {
    format!("{:.1}%", libm::floor(fraction * 1000.0) / 10.0)
}

/// Returns the display name of the input file `file_name`, in which `-` means standard input.
pub(crate) fn display_file_name(file_name: &str) -> &str {
    if file_name == "-" { "standard input" } else { file_name }
}
