//! The second form: a value may not be too many times its moving average.

use super::{Cause, Finding, Limits};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct AverageRule {
    /// In multiples of the average.
    pub ratio: Limits,
    /// The share of the average that a step keeps: at least 0, and less than 1.
    pub beta: f32,
}

/// It starts as zeros.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct AverageState {
    /// Not corrected for its start at zero.
    pub average: f32,
    pub step: i64,
}

impl Default for AverageRule {
    fn default() -> Self {
        Self { ratio: Limits::UPPER, beta: 0.99 }
    }
}

impl AverageRule {
    pub fn judge(&self, state: &AverageState, value: f32) -> Finding {
        let knows_average = state.step > 0 && state.average > 0.0;
        let weight = 1.0 - f64::from(self.beta).powf(state.step as f64);
        let average = f64::from(state.average) / weight;
        Finding::grade(value, |level| {
            let limit = level(self.ratio);
            let is_above = knows_average && f64::from(value) > f64::from(limit) * average;
            is_above.then_some(Cause::AboveAverage { average, limit })
        })
    }

    /// An error stays out of the average.
    pub fn check(&self, state: &mut AverageState, value: f32) -> Finding {
        let finding = self.judge(state, value);
        if !finding.is_error() {
            // Callers start the average at their first value. A NaN would blind the rule for good.
            let before = f64::from(if state.average.is_finite() { state.average } else { value });
            let beta = f64::from(self.beta);
            state.average = (beta * before + (1.0 - beta) * f64::from(value)) as f32;
        }
        state.step = state.step.saturating_add(1);
        finding
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Verdict::{Error, Healthy, Warning};

    const RULE: AverageRule =
        AverageRule { ratio: Limits { error: 100.0, warning: 10.0 }, beta: 0.5 };

    #[test]
    fn the_average_is_corrected_for_its_start_at_zero() {
        let mut state = AverageState::default();
        assert_eq!([4.0, 4.0].map(|value| RULE.check(&mut state, value).verdict), [Healthy; 2]);
        assert_eq!(state, AverageState { average: 3.0, step: 2 });
        let verdicts = [40.0, 41.0, 400.0, 401.0].map(|value| RULE.judge(&state, value).verdict);
        assert_eq!(verdicts, [Healthy, Warning, Warning, Error]);
    }

    #[test]
    fn no_error_spoils_the_average() {
        let mut state = AverageState { average: f32::NAN, step: 0 };
        let verdicts = [f32::NAN, 2.0, 1e9].map(|value| RULE.check(&mut state, value).verdict);
        assert_eq!(verdicts, [Error, Healthy, Error]);
        assert_eq!(state, AverageState { average: 2.0, step: 3 });
    }
}
