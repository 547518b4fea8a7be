//! LSTM, GRU and simple recurrent layers, after the product of their inputs.

mod cells;
mod gates;
#[cfg(test)]
mod tests;

pub use gates::GateFunction;

use crate::threads::Disjoint;
use crate::{Cpu, Epilogue, MatrixProduct, Packing};
use cells::Step;

/// About how many plain operations on an element a gate's function is worth.
const GATE_COST: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cell {
    Simple,
    /// With `late_reset`, the reset gate applies after the candidate's product.
    Gru {
        late_reset: bool,
    },
    /// With `coupled`, the forget gate is the complement of the input gate.
    Lstm {
        coupled: bool,
    },
}

impl Cell {
    pub fn gates(self) -> usize {
        match self {
            Self::Simple => 1,
            Self::Gru { .. } => 3,
            Self::Lstm { .. } => 4,
        }
    }

    /// The products in each step.
    fn products(self) -> usize {
        if self == (Self::Gru { late_reset: false }) { 3 } else { 1 }
    }

    /// Of weights of the shape `[directions, gates * hidden, hidden]`.
    pub fn packing(self, directions: usize, hidden: usize) -> Packing {
        let columns = self.gates() / self.products() * hidden;
        Packing::matrices(directions * self.products(), hidden, columns, true)
    }
}

/// The states are `[directions, batch, hidden]`, and the output has one for each step.
#[derive(Clone, Debug)]
pub struct Recurrence {
    pub cell: Cell,
    pub steps: usize,
    pub batch: usize,
    pub hidden: usize,
    /// Whether each direction runs backwards, and its functions.
    pub directions: Vec<(bool, [GateFunction; 3])>,
    /// Not negative.
    pub clip: Option<f32>,
    /// Whether the batch is the first axis of all but the weights.
    pub batch_first: bool,
}

#[derive(Clone, Copy)]
pub struct RecurrenceInputs<'a> {
    /// The inputs times their weights, as `[steps, batch, directions, gates, hidden]`.
    pub projected: &'a [f32],
    pub packed: &'a [f32],
    /// `[directions, 2, gates, hidden]`.
    pub biases: Option<&'a [f32]>,
    /// Each from zero to `steps`.
    pub lengths: Option<&'a [i32]>,
    /// The hidden state and the cell.
    pub initial: [Option<&'a [f32]>; 2],
    pub peepholes: Option<&'a [f32]>,
}

impl Recurrence {
    /// The states, the sums of the gates, and zeros for absent biases.
    pub fn scratch_len(&self) -> usize {
        let gates = self.cell.gates();
        self.batch.saturating_mul(2 + gates).saturating_add(gates).saturating_mul(self.hidden)
    }

    /// `finals` take the last hidden state and cell, unless they are empty.
    pub fn run(
        &self,
        cpu: &Cpu,
        inputs: &RecurrenceInputs,
        scratch: &mut [f32],
        output: &mut [f32],
        finals: [&mut [f32]; 2],
    ) {
        let (Self { batch, hidden: size, .. }, count) = (self, self.directions.len());
        let (states, rest) = scratch.split_at_mut(2 * batch * size);
        let (zeros, sums) = rest.split_at_mut(self.cell.gates() * size);
        zeros.fill(0.0);
        if inputs.lengths.is_some() {
            output.fill(0.0);
        }
        let output = Disjoint::new(output);
        for index in 0..count {
            let direction = Direction { layer: self, cpu, inputs, index, zeros, output };
            let place = |row: usize| {
                size * if self.batch_first { row * count + index } else { index * batch + row }
            };
            for (at, state) in states.chunks_exact_mut(*size).enumerate() {
                // A sequence of no steps ends in zeros, as in ONNX Runtime.
                let empty = inputs.lengths.is_some_and(|lengths| lengths[at % batch] == 0);
                match inputs.initial[at / batch].filter(|_| !empty) {
                    Some(initial) => state.copy_from_slice(&initial[place(at % batch)..][..*size]),
                    None => state.fill(0.0),
                }
            }
            let (hidden, cell) = states.split_at_mut(batch * size);
            for step in 0..(0..*batch).map(|row| direction.length(row)).max().unwrap_or(0) {
                direction.advance(step, hidden, cell, sums);
            }
            for (at, state) in states.chunks_exact(*size).enumerate() {
                if !finals[at / batch].is_empty() {
                    finals[at / batch][place(at % batch)..][..*size].copy_from_slice(state);
                }
            }
        }
    }
}

struct Direction<'a> {
    layer: &'a Recurrence,
    cpu: &'a Cpu<'a>,
    inputs: &'a RecurrenceInputs<'a>,
    index: usize,
    zeros: &'a [f32],
    output: Disjoint<'a, f32>,
}

impl Direction<'_> {
    fn length(&self, row: usize) -> usize {
        self.inputs.lengths.map_or(self.layer.steps, |lengths| lengths[row] as usize)
    }

    fn advance(&self, step: usize, hidden: &mut [f32], cell: &mut [f32], sums: &mut [f32]) {
        let (size, all) = (self.layer.hidden, hidden.len());
        let row_of = |row: usize| row * size..(row + 1) * size;
        let sums = &mut sums[..self.layer.cell.gates() * all];
        if self.layer.cell.products() == 3 {
            let (kept, rest) = sums.split_at_mut(all);
            let (reset, candidate) = rest.split_at_mut(all);
            self.multiply(0, hidden, kept);
            self.multiply(1, hidden, reset);
            self.each_row(step, reset, |step, row, _, reset| {
                step.gru_gates(size, reset);
                step.gru_reset(&hidden[row_of(row)], reset);
            });
            self.multiply(2, reset, candidate);
            let [hidden, kept] = [hidden, kept].map(Disjoint::new);
            return self.each_row(step, candidate, |step, row, output, candidate| {
                // SAFETY: each row of the batch is given to one call.
                let [hidden, kept] =
                    [hidden, kept].map(|all| unsafe { all.slice(row * size, size) });
                step.gru_gates(0, kept);
                step.gru_state(kept, None, candidate, hidden);
                output.copy_from_slice(hidden);
            });
        }
        self.multiply(0, hidden, sums);
        let states = [hidden, cell].map(Disjoint::new);
        self.each_row(step, sums, |step, row, output, sums| {
            // SAFETY: each row of the batch is given to one call.
            let [hidden, cell] = states.map(|all| unsafe { all.slice(row * size, size) });
            match self.layer.cell {
                Cell::Simple => step.simple(sums, hidden),
                Cell::Lstm { coupled } => step.lstm(coupled, sums, hidden, cell),
                Cell::Gru { .. } => {
                    let (gates, candidate) = sums.split_at_mut(2 * size);
                    step.gru_gates(0, gates);
                    step.gru_state(&gates[..size], Some(&gates[size..]), candidate, hidden);
                }
            }
            output.copy_from_slice(hidden);
        });
    }

    fn multiply(&self, product: usize, state: &[f32], sums: &mut [f32]) {
        let Recurrence { batch: rows, hidden: depth, cell, .. } = *self.layer;
        let size = MatrixProduct { matrices: 1, rows, depth, columns: sums.len() / rows };
        let operands = |_| [0, self.index * cell.products() + product];
        size.run(self.cpu, [state, self.inputs.packed], &operands, &Epilogue::default(), sums);
    }

    /// Calls `body` with the index, the output and the sums of each sequence that has not ended.
    fn each_row(
        &self,
        step: usize,
        sums: &mut [f32],
        body: impl Fn(&Step, usize, &mut [f32], &mut [f32]) + Sync,
    ) {
        let Recurrence { steps, batch, hidden: size, clip, cell, batch_first, .. } = *self.layer;
        let (count, (backwards, functions)) =
            (self.layer.directions.len(), self.layer.directions[self.index]);
        let (unit, width) = (sums.len() / batch, cell.gates() * size);
        let biases = [0, 1].map(|half| {
            self.inputs.biases.map_or(self.zeros, |all| &all[(2 * self.index + half) * width..])
        });
        let peepholes = self.inputs.peepholes.map(|all| &all[self.index * 3 * size..]);
        self.cpu.for_each_costly_part(sums, unit, GATE_COST * unit, |first, sums| {
            for (row, sums) in (first..).zip(sums.chunks_exact_mut(unit)) {
                let Some(left) = self.length(row).checked_sub(step + 1) else { continue };
                let time = if backwards { left } else { step };
                let token = if batch_first { row * steps + time } else { time * batch + row };
                let source = token * count + self.index;
                let target =
                    if batch_first { source } else { (time * count + self.index) * batch + row };
                let (isa, projected) = (self.cpu.isa, &self.inputs.projected[source * width..]);
                // SAFETY: this task alone has this row of the batch.
                let output = unsafe { self.output.slice(target * size, size) };
                body(
                    &Step { isa, functions, clip, projected, biases, peepholes },
                    row,
                    output,
                    sums,
                );
            }
        });
    }
}
