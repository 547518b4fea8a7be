use super::GateFunction::{Sigmoid, Tanh};
use super::*;
use crate::testing::{assert_close, guarded, packed, random, same_at_any_thread_count};

/// The next hidden state of one sequence.
fn step(
    cell: Cell,
    weights: &[f32],
    input: &[f32],
    hidden: &[f64],
    memory: &mut [f64],
) -> Vec<f64> {
    let size = hidden.len();
    let product = |gate: usize, at: usize, state: &[f64]| -> f64 {
        let row = &weights[(gate * size + at) * size..];
        row.iter().zip(state).map(|(&weight, state)| f64::from(weight) * state).sum()
    };
    let input = |gate: usize, at: usize| f64::from(input[gate * size + at]);
    let sum = |gate: usize, at: usize| input(gate, at) + product(gate, at, hidden);
    let gate = |gate: usize, at: usize| 1.0 / (1.0 + (-sum(gate, at)).exp());
    let reset = Vec::from_iter((0..size).map(|at| match cell {
        Cell::Gru { .. } => gate(1, at) * hidden[at],
        _ => 0.0,
    }));
    let next = |at: usize| match cell {
        Cell::Simple => sum(0, at).tanh(),
        Cell::Gru { late_reset } => {
            let kept = match late_reset {
                true => gate(1, at) * product(2, at, hidden),
                false => product(2, at, &reset),
            };
            (1.0 - gate(0, at)) * (input(2, at) + kept).tanh() + gate(0, at) * hidden[at]
        }
        Cell::Lstm { .. } => {
            memory[at] = gate(2, at) * memory[at] + gate(0, at) * sum(3, at).tanh();
            gate(1, at) * memory[at].tanh()
        }
    };
    (0..size).map(next).collect()
}

#[test]
fn every_cell_matches_the_reference() {
    let cells = [
        (Cell::Simple, [Tanh; 3]),
        (Cell::Gru { late_reset: false }, [Sigmoid, Tanh, Tanh]),
        (Cell::Gru { late_reset: true }, [Sigmoid, Tanh, Tanh]),
        (Cell::Lstm { coupled: false }, [Sigmoid, Tanh, Tanh]),
    ];
    for [steps, batch, hidden] in [[3, 1, 1], [4, 1, 210], [3, 17, 67]] {
        for (cell, functions) in cells {
            let width = cell.gates() * hidden;
            let projected = random(steps * batch * width);
            let damped = |weight: &f32| weight / (hidden as f32).sqrt();
            let weights = Vec::from_iter(random(width * hidden).iter().map(damped));
            let (mut states, mut want) =
                (vec![[vec![0.0; hidden], vec![0.0; hidden]]; batch], vec![]);
            for (token, input) in projected.chunks(width).enumerate() {
                let [state, memory] = &mut states[token % batch];
                *state = step(cell, &weights, input, state, memory);
                want.extend_from_slice(state);
            }
            let (directions, clip) = (vec![(false, functions)], None);
            let layer =
                Recurrence { cell, steps, batch, hidden, directions, clip, batch_first: false };
            same_at_any_thread_count(|cpu| {
                let inputs = RecurrenceInputs {
                    projected: &projected,
                    packed: &packed(cpu, cell.packing(1, hidden), &weights),
                    biases: None,
                    lengths: None,
                    initial: [None; 2],
                    peepholes: None,
                };
                let mut scratch = vec![f32::NAN; layer.scratch_len()];
                let got = guarded(want.len(), |output| {
                    layer.run(cpu, &inputs, &mut scratch, output, [&mut [], &mut []])
                });
                assert_close(&got, &want, hidden, &(cpu, &layer));
                got
            });
        }
    }
}
