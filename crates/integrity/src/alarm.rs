//! What one attempt at a run has found.

use crate::Symptom;

#[derive(Clone, Copy, PartialEq)]
pub struct Alarm {
    pub symptom: Symptom,
    /// `None` after the last.
    pub step: Option<usize>,
}

#[derive(Default)]
pub struct Findings {
    pub first: Option<Alarm>,
    /// Whether any alarm is proof. The others rest on a threshold, and sound runs can trip them.
    pub is_certain: bool,
    pub has_changed_input: bool,
}

impl Findings {
    pub fn raise(&mut self, symptom: Symptom, step: Option<usize>) {
        self.first.get_or_insert(Alarm { symptom, step });
        self.is_certain |= !matches!(symptom, Symptom::Checksum | Symptom::Range);
        self.has_changed_input |= symptom == Symptom::Input;
    }
}
