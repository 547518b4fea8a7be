//! The feature-value rule, for `despina.silent_check`. Its state lies in a framework's tensors.

use std::collections::HashMap;

use despina_integrity::{JumpState, Settings, Verdict};
use pyo3::prelude::*;

/// The previous value, the least and the greatest.
type History = (f32, f32, f32);

#[pyclass(frozen, module = "despina._native")]
pub struct FeatureRule {
    variables: HashMap<String, String>,
    settings: Settings,
    #[pyo3(get)]
    complaints: Vec<String>,
}

#[pyclass(frozen, get_all, module = "despina._native")]
pub struct Judgement {
    /// A level of Python's `logging`, or `None` if nothing is to be logged.
    log_level: Option<u8>,
    stops: bool,
    /// Empty unless it is to be logged.
    text: String,
    history: History,
}

#[pymethods]
impl FeatureRule {
    #[new]
    fn new(variables: HashMap<String, String>) -> Self {
        let mut complaints = Vec::new();
        let settings =
            Settings::read(|name| variables.get(name).cloned(), |text| complaints.push(text));
        Self { variables, settings, complaints }
    }

    /// So that a model that holds one can be pickled and copied.
    fn __getnewargs__(&self) -> (HashMap<String, String>,) {
        (self.variables.clone(),)
    }

    #[getter]
    fn level(&self) -> u8 {
        self.settings.response as u8
    }

    fn check(&self, value: f64, history: History, step: i64) -> Judgement {
        let (Settings { response, rule }, (previous, min, max)) = (self.settings, history);
        let mut state = JumpState { previous, min, max, step };
        let largest = if value.is_finite() { f32::MAX } else { f32::INFINITY };
        let finding = rule.check(&mut state, (value as f32).clamp(-largest, largest));
        let log_level = response.logs(&finding).then_some(match finding.verdict {
            Verdict::Healthy => 20,
            Verdict::Warning => 30,
            Verdict::Error => 40,
        });
        Judgement {
            log_level,
            stops: response.stops(&finding),
            text: log_level.map(|_| finding.to_string()).unwrap_or_default(),
            // Training that goes on after an error must not see the way back as a second one.
            history: if finding.is_error() {
                history
            } else {
                (state.previous, state.min, state.max)
            },
        }
    }
}
