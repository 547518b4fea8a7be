//! One step of one sequence, from the products to the new state.

use super::GateFunction;
use super::gates::map;
use crate::Isa;
use crate::isa::dispatch;

/// Its slices have all the gates, one after the other.
pub(super) struct Step<'a> {
    pub isa: Isa,
    pub functions: [GateFunction; 3],
    pub clip: Option<f32>,
    /// The input times its weights.
    pub projected: &'a [f32],
    /// For the input and for the state.
    pub biases: [&'a [f32]; 2],
    pub peepholes: Option<&'a [f32]>,
}

/// `target = function(target, a, b)`, element by element.
#[inline(always)]
fn update(
    isa: Isa,
    target: &mut [f32],
    [a, b]: [&[f32]; 2],
    function: impl Fn(f32, f32, f32) -> f32,
) {
    dispatch!(isa, _simd => for ((target, &a), &b) in target.iter_mut().zip(a).zip(b) {
        *target = function(*target, a, b);
    })
}

impl Step<'_> {
    /// Adds the input and the biases to the state's products, which start at element `first`.
    fn gather(&self, first: usize, sums: &mut [f32]) {
        let biases = self.biases[0][first..].iter().zip(&self.biases[1][first..]);
        let terms = self.projected[first..].iter().zip(biases);
        dispatch!(self.isa, _simd => for (sum, (input, (a, b))) in sums.iter_mut().zip(terms) {
            *sum += input + (a + b);
        })
    }

    fn activate(&self, function: usize, gates: &mut [f32]) {
        if let Some(clip) = self.clip {
            map(gates, |x| x.clamp(-clip, clip));
        }
        self.functions[function].apply(self.isa, gates);
    }

    pub fn simple(&self, sums: &mut [f32], hidden: &mut [f32]) {
        self.gather(0, sums);
        self.activate(0, sums);
        hidden.copy_from_slice(sums);
    }

    /// The gates are input, output, forget and candidate.
    pub fn lstm(&self, coupled: bool, sums: &mut [f32], hidden: &mut [f32], cell: &mut [f32]) {
        let (isa, size) = (self.isa, hidden.len());
        self.gather(0, sums);
        let (gates, candidate) = sums.split_at_mut(3 * size);
        self.activate(1, candidate);
        if self.peepholes.is_none() {
            self.activate(0, gates);
        }
        let (input, rest) = gates.split_at_mut(size);
        let (output, forget) = rest.split_at_mut(size);
        let peep = |gate: usize, sums: &mut [f32], cell: &[f32]| {
            if let Some(weights) = self.peepholes {
                update(isa, sums, [&weights[gate * size..], cell], |sum, w, c| sum + w * c);
                self.activate(0, sums);
            }
        };
        peep(0, input, cell);
        peep(2, forget, cell);
        if coupled {
            update(isa, forget, [input, input], |_, input, _| 1.0 - input);
        }
        update(isa, candidate, [input, input], |candidate, input, _| candidate * input);
        update(isa, cell, [forget, candidate], |cell, forget, new| cell * forget + new);
        peep(1, output, cell);
        hidden.copy_from_slice(cell);
        self.functions[2].apply(isa, hidden);
        update(isa, hidden, [output, output], |hidden, output, _| hidden * output);
    }

    /// Opens a GRU's update or reset gate, or both, from element `first` on.
    pub fn gru_gates(&self, first: usize, sums: &mut [f32]) {
        self.gather(first, sums);
        self.activate(0, sums);
    }

    pub fn gru_reset(&self, hidden: &[f32], reset: &mut [f32]) {
        update(self.isa, reset, [hidden, hidden], |reset, hidden, _| reset * hidden);
    }

    /// `reset` is given if it has not been applied before the candidate's product.
    pub fn gru_state(
        &self,
        kept: &[f32],
        reset: Option<&[f32]>,
        candidate: &mut [f32],
        hidden: &mut [f32],
    ) {
        let (isa, first) = (self.isa, 2 * hidden.len());
        if let Some(reset) = reset {
            let [of_input, of_state] = self.biases.map(|bias| &bias[first..]);
            update(isa, candidate, [of_state, reset], |sum, bias, reset| (sum + bias) * reset);
            update(isa, candidate, [&self.projected[first..], of_input], |sum, x, b| sum + (x + b));
        } else {
            self.gather(first, candidate);
        }
        self.activate(1, candidate);
        update(isa, hidden, [kept, candidate], |old, kept, new| (1.0 - kept) * new + kept * old);
    }
}
