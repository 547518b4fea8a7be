//! Text for people: tables, sizes, and names that cannot steer the terminal.

use std::fmt::Display;
use std::io::{self, Write};

use anyhow::Context;
pub use despina::doors::printable;
use indicatif::BinaryBytes;
use unicode_width::UnicodeWidthStr;

/// Writes a result to standard output.
pub fn print(report: &str) -> anyhow::Result<()> {
    match io::stdout().write_all(report.as_bytes()) {
        // The work is done, and a reader such as `head` has all that it wants.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to standard output"),
    }
}

/// Writes a message to standard error.
pub fn note(message: &str) {
    for line in message.split('\n') {
        // With standard error gone, there is nowhere left to complain.
        let _ = writeln!(io::stderr(), "{}", printable(line));
    }
}

/// Such as `float32[batch, 3]`.
pub fn tensor_type(dtype: despina::DType, shape: &[impl Display]) -> String {
    format!("{dtype}{}", list(shape))
}

pub fn list(items: &[impl Display]) -> String {
    let items: Vec<_> = items.iter().map(ToString::to_string).collect();
    format!("[{}]", items.join(", "))
}

/// Such as `2048 bytes (2.00 KiB)`.
pub fn size(bytes: usize) -> String {
    match bytes {
        ..1024 => format!("{bytes} bytes"),
        _ => format!("{bytes} bytes ({})", BinaryBytes(bytes as u64)),
    }
}

/// Lines of cells in aligned columns. The first `numeric` columns are aligned to the right.
pub fn table<const N: usize>(
    numeric: usize,
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let rows: Vec<_> = rows.into_iter().map(|row| row.map(|cell| printable(&cell))).collect();
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].width()).max().unwrap_or(0));
    let mut text = String::new();
    for row in rows {
        let cells = row.iter().zip(widths).enumerate().map(|(column, (cell, width))| {
            let padding = " ".repeat(width - cell.width());
            if column < numeric { padding + cell } else { format!("{cell}{padding}") }
        });
        text += cells.collect::<Vec<_>>().join("  ").trim_end();
        text.push('\n');
    }
    text
}

/// Labelled values, one to a line.
pub fn facts<'a>(facts: impl IntoIterator<Item = (&'a str, String)>) -> String {
    table(0, facts.into_iter().map(|(label, value)| [label.to_owned(), value]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_line_up_around_wide_and_escaped_characters() {
        let rows = [["1", "图像", "a"], ["20", "\x1b[2J", "b"], ["3", "é\n", ""]];
        let expected = " 1  图像       a\n20  \\u{1b}[2J  b\n 3  é\\n\n";
        assert_eq!(table(1, rows.map(|row| row.map(String::from))), expected);
    }
}
