//! The first form: a value may be neither too large, nor too far from the one before.

use super::{Cause, Finding, Limits};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct JumpRule {
    pub upper: Limits,
    /// In multiples of the range so far.
    pub jump: Limits,
    /// Jumps count from this step on.
    pub min_steps: i64,
}

/// It starts as zeros.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct JumpState {
    pub previous: f32,
    pub min: f32,
    pub max: f32,
    pub step: i64,
}

impl Default for JumpRule {
    fn default() -> Self {
        Self { upper: Limits::UPPER, jump: Limits::JUMP, min_steps: 8 }
    }
}

impl JumpRule {
    pub fn judge(&self, state: &JumpState, value: f32) -> Finding {
        // In `f64`, no difference or product of these overflows.
        let range = f64::from(state.max) - f64::from(state.min);
        let jump = (f64::from(value) - f64::from(state.previous)).abs();
        let knows_range = state.step >= self.min_steps && range > 0.0;
        Finding::grade(value, |level| {
            if value > level(self.upper) {
                return Some(Cause::TooLarge { limit: level(self.upper) });
            }
            let (from, limit) = (state.previous, level(self.jump));
            let jumps = knows_range && jump > f64::from(limit) * range;
            jumps.then_some(Cause::Jump { from, range, limit })
        })
    }

    /// An error stays out of the range but becomes `previous`, so the way back may be a jump too.
    /// A caller that discards what was flagged should discard the new state with it.
    pub fn check(&self, state: &mut JumpState, value: f32) -> Finding {
        let finding = self.judge(state, value);
        if !finding.is_error() {
            // The step cannot tell: it also counts errors, and passes that had no gradient.
            let is_first = state.min == 0.0 && state.max == 0.0;
            state.min = if is_first { value } else { state.min.min(value) };
            state.max = if is_first { value } else { state.max.max(value) };
        }
        state.previous = value;
        state.step = state.step.saturating_add(1);
        finding
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Verdict::{Error, Healthy, Warning};

    const RULE: JumpRule = JumpRule {
        upper: Limits { error: 1000.0, warning: 500.0 },
        jump: Limits { error: 100.0, warning: 10.0 },
        min_steps: 8,
    };
    const WARM: JumpState = JumpState { previous: 2.0, min: 1.0, max: 3.0, step: 8 };

    #[test]
    fn a_value_must_pass_a_limit_to_trip_it() {
        let (cold, flat) = (JumpState { step: 7, ..WARM }, JumpState { max: 1.0, ..WARM });
        for (state, value, verdict) in [
            (WARM, 22.0, Healthy),
            (WARM, 22.5, Warning),
            (WARM, 202.0, Warning),
            (WARM, 202.5, Error),
            (JumpState { previous: 300.0, ..WARM }, 2.0, Error),
            (cold, 500.0, Healthy),
            (cold, 501.0, Warning),
            (cold, 1000.0, Warning),
            (cold, 1001.0, Error),
            (flat, 400.0, Healthy),
            (JumpState::default(), f32::NAN, Error),
            (JumpState::default(), f32::NEG_INFINITY, Error),
        ] {
            assert_eq!(RULE.judge(&state, value).verdict, verdict, "{value} after {state:?}");
        }
    }

    #[test]
    fn the_range_starts_at_the_first_value_that_is_no_error() {
        let mut state = JumpState::default();
        for value in [f32::NAN, 5.0, 4.0, 600.0, 2000.0] {
            RULE.check(&mut state, value);
        }
        assert_eq!(state, JumpState { previous: 2000.0, min: 4.0, max: 600.0, step: 5 });
    }

    #[test]
    fn a_finding_names_its_cause() {
        assert_eq!(
            RULE.judge(&WARM, 300.0).to_string(),
            "is 3.000e2, a jump from 2.000e0 of more than 100 times its range of 2.000e0"
        );
    }
}
