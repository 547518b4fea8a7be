//! Small things that several doors must do alike.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

/// The whole file, unless it has more than `limit` bytes.
pub fn read_at_most(path: &Path, limit: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if File::open(path)?.take(limit as u64 + 1).read_to_end(&mut bytes)? > limit {
        return Err(io::Error::other(format!("it is over {limit} bytes long")));
    }
    Ok(bytes)
}

/// Spells out the characters that would end a line, move the cursor or reorder the text around them.
pub fn printable(text: &str) -> String {
    let mut shown = String::new();
    for character in text.chars() {
        let reorders = matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if character.is_control() || reorders {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}
