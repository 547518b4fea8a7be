//! How closely runs are checked.

use std::fmt;
use std::str::FromStr;

use despina_tensor::{Error, Result, bail};

/// How closely runs are checked for silent data corruption. No level changes a bit of a healthy
/// answer. It parses from, and displays as, `off`, `watch` or `verify`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Check {
    /// Not at all.
    #[default]
    Off,
    /// Activations that explode or are not finite raise an alarm, and weights are scrubbed in the
    /// background.
    Watch,
    /// Every step is checked, by a checksum or by running it twice, and so is all that it reads.
    Verify,
}

impl FromStr for Check {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Ok(match &*name.trim().to_ascii_lowercase() {
            "off" => Self::Off,
            "watch" => Self::Watch,
            "verify" => Self::Verify,
            _ => bail!(InvalidInput, "the check must be off, watch or verify, not {name:?}"),
        })
    }
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(["off", "watch", "verify"][*self as usize])
    }
}
