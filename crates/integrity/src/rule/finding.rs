//! What the rule makes of one value.

use std::fmt;

use super::Limits;

/// Its number is the `result` of the `aclnn` operators.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(i32)]
pub enum Verdict {
    Healthy = 0,
    Error = 1,
    Warning = 2,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cause {
    NotFinite,
    TooLarge { limit: f32 },
    Jump { from: f32, range: f64, limit: f32 },
    AboveAverage { average: f64, limit: f32 },
}

/// It displays as the rest of a sentence whose subject is the value's name.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Finding {
    pub value: f32,
    pub verdict: Verdict,
    /// A healthy value has none.
    pub cause: Option<Cause>,
}

impl Finding {
    /// `exceeds` is asked about the limits of an error first, and then about those of a warning.
    pub(super) fn grade(value: f32, exceeds: impl Fn(fn(Limits) -> f32) -> Option<Cause>) -> Self {
        let (verdict, cause) = if !value.is_finite() {
            (Verdict::Error, Some(Cause::NotFinite))
        } else if let Some(cause) = exceeds(|limits| limits.error) {
            (Verdict::Error, Some(cause))
        } else if let Some(cause) = exceeds(|limits| limits.warning) {
            (Verdict::Warning, Some(cause))
        } else {
            (Verdict::Healthy, None)
        };
        Self { value, verdict, cause }
    }

    pub fn is_error(&self) -> bool {
        self.verdict == Verdict::Error
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "is {:.3e}, ", self.value)?;
        match self.cause {
            None => f.write_str("which is healthy"),
            Some(Cause::NotFinite) => f.write_str("which is not finite"),
            Some(Cause::TooLarge { limit }) => write!(f, "above the limit of {limit}"),
            Some(Cause::Jump { from, range, limit }) => write!(
                f,
                "a jump from {from:.3e} of more than {limit} times its range of {range:.3e}"
            ),
            Some(Cause::AboveAverage { average, limit }) => {
                write!(f, "more than {limit} times its average of {average:.3e}")
            }
        }
    }
}
