//! Lines on standard error: the application's own, and our failures.

use std::fmt::Display;
use std::io::Write;
use std::sync::LazyLock;

use despina_device::is_strict;

use crate::boundary::{Text, Void, export};

const LEVELS: [&str; 4] = ["DEBUG", "INFO", "WARNING", "ERROR"];
pub const INFO: usize = 1;
pub const WARNING: usize = 2;
pub const ERROR: usize = 3;

static LEAST: LazyLock<usize> = LazyLock::new(|| {
    let level = std::env::var("ASCEND_GLOBAL_LOG_LEVEL").ok();
    level.and_then(|level| level.trim().parse().ok()).unwrap_or(ERROR)
});

/// Whatever the least level is.
pub fn write(level: usize, text: &str) {
    let text = despina::doors::printable(text.trim_end());
    writeln!(std::io::stderr(), "[{}] {text}", LEVELS[level]).ok();
}

/// Only the modes for finding bugs print it.
pub fn warning(message: impl Display) {
    if is_strict() || *LEAST <= WARNING {
        write(WARNING, &message.to_string());
    }
}

/// For a mistake that no code reports, and that would otherwise leave no trace.
pub fn always(message: impl Display) {
    write(WARNING, &message.to_string());
}

/// Programs often ignore codes.
pub fn failure(code: i32, message: &str) {
    warning(format_args!("{message} (error {code})"));
}

export! {
    /// `aclAppLog` is variadic, so the header formats its text and calls this.
    fn aclAppLogText(level: u32, func: Text, file: Text, line: u32, text: Text) -> Void {
        let level = (level as usize).min(ERROR);
        let [func, file, text] = [&func, &file, &text].map(|text| text.0.to_string_lossy());
        if level >= *LEAST {
            write(level, &format!("{file}:{line} {func}: {text}"));
        }
        Ok(Void)
    }
}
