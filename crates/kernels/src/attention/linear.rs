//! Linear attention: a matrix of state for each head, which every token updates and reads.

use crate::Cpu;
use crate::isa::dispatch;
use crate::simd::{Simd, Vector};
use crate::threads::Disjoint;

/// The vectors of a state's row that are worked on together.
const STRIP: usize = 4;

/// Tensors are `[batch, tokens, heads, width]`, and states `[batch, heads, depth, value_depth]`.
#[derive(Clone, Copy, Debug)]
pub struct LinearAttention {
    pub batch: usize,
    pub tokens: usize,
    pub query_heads: usize,
    pub key_heads: usize,
    /// Those of the values too. The output has these or the queries' heads, whichever are more.
    pub state_heads: usize,
    pub depth: usize,
    pub value_depth: usize,
    pub scale: f32,
}

#[derive(Clone, Copy)]
pub struct LinearAttentionInputs<'a> {
    /// The queries, keys and values.
    pub operands: [&'a [f32]; 3],
    pub state: Option<&'a [f32]>,
    /// What the state is multiplied by: for each token, a factor for each head or for each row.
    pub decay: Option<&'a [f32]>,
    /// For the delta rule: for each token, one rate or one for each head.
    pub rates: Option<&'a [f32]>,
}

/// What one token does to one head's state.
struct Update<'a> {
    key: &'a [f32],
    value: &'a [f32],
    /// The factors, and their stride from row to row.
    decay: (&'a [f32], usize),
    rate: Option<f32>,
    /// Those that read this head, one after the other.
    queries: &'a [f32],
    scale: f32,
}

impl LinearAttention {
    /// `history` is empty, or takes the states after each token.
    pub fn run(
        &self,
        cpu: &Cpu,
        inputs: &LinearAttentionInputs,
        [output, state, history]: [&mut [f32]; 3],
    ) {
        let Self { tokens, state_heads: heads, value_depth: width, .. } = *self;
        let (area, readers) = (self.depth * width, self.query_heads.div_ceil(heads));
        let keeps_history = !history.is_empty();
        let (output, history) = (Disjoint::new(output), Disjoint::new(history));
        cpu.for_each_costly_part(state, area, area.saturating_mul(tokens), |first, states| {
            for (index, state) in (first..).zip(states.chunks_exact_mut(area)) {
                match inputs.state {
                    Some(initial) => state.copy_from_slice(&initial[index * area..][..area]),
                    None => state.fill(0.0),
                }
                let (batch, head) = (index / heads, index % heads);
                for token in batch * tokens..(batch + 1) * tokens {
                    let (update, at) = (self.update(inputs, token, head), token * heads + head);
                    // SAFETY: this task alone has this head of this sequence.
                    let output = unsafe { output.slice(at * readers * width, readers * width) };
                    dispatch!(cpu.isa, simd => update.apply(simd, state, output));
                    if keeps_history {
                        // SAFETY: as for the output.
                        unsafe { history.slice(at * area, area) }.copy_from_slice(state);
                    }
                }
            }
        });
    }

    fn update<'a>(
        &self,
        inputs: &LinearAttentionInputs<'a>,
        token: usize,
        head: usize,
    ) -> Update<'a> {
        let Self { query_heads, key_heads, state_heads: heads, depth, value_depth, scale, .. } =
            *self;
        let ([queries, keys, values], at) = (inputs.operands, token * heads + head);
        let all_heads = self.batch * self.tokens * heads;
        let query = token * query_heads + head * query_heads / heads;
        Update {
            key: &keys[(token * key_heads + head * key_heads / heads) * depth..][..depth],
            value: &values[at * value_depth..][..value_depth],
            decay: match inputs.decay {
                Some(decay) if decay.len() == all_heads => (&decay[at..], 0),
                Some(decay) => (&decay[at * depth..], 1),
                None => (&[1.0], 0),
            },
            rate: inputs
                .rates
                .map(|rates| rates[if rates.len() == all_heads { at } else { token }]),
            queries: &queries[query * depth..][..query_heads.div_ceil(heads) * depth],
            scale,
        }
    }
}

impl Update<'_> {
    #[inline(always)]
    fn apply<S: Simd>(&self, simd: S, state: &mut [f32], output: &mut [f32]) {
        let (width, wide) = (self.value.len(), STRIP * S::LANES);
        let whole = width - width % wide;
        for column in (0..whole).step_by(wide) {
            self.strip::<S, STRIP>(simd, [column, wide], state, output);
        }
        for column in (whole..width).step_by(S::LANES) {
            self.strip::<S, 1>(simd, [column, S::LANES.min(width - column)], state, output);
        }
    }

    // Constant index loops unroll, which keeps the arrays in registers.
    #[allow(clippy::needless_range_loop)]
    #[inline(always)]
    fn strip<S: Simd, const N: usize>(
        &self,
        simd: S,
        [column, len]: [usize; 2],
        state: &mut [f32],
        output: &mut [f32],
    ) {
        let (width, zero) = (self.value.len(), simd.splat(0.0));
        let decay = |row: usize| self.decay.0[row * self.decay.1];
        let mut written = [zero; N];
        for vector in 0..N {
            written[vector] = simd.load(&self.value[column..][..len][vector * S::LANES..]);
        }
        if let Some(rate) = self.rate {
            let factor = |row: usize| self.key[row] * decay(row);
            let held = weighted::<S, N>(simd, state, [width, column, len], factor);
            for vector in 0..N {
                written[vector] = simd.splat(rate) * (written[vector] - held[vector]);
            }
        }
        let mut read = [zero; N];
        for (index, row) in state.chunks_exact_mut(width).enumerate() {
            let (row, decay) = (&mut row[column..][..len], simd.splat(decay(index)));
            let (key, query) = (simd.splat(self.key[index]), simd.splat(self.queries[index]));
            for vector in 0..N {
                let row = &mut row[vector * S::LANES..];
                let new = key.mul_add(written[vector], simd.load(row) * decay);
                simd.store(row, new);
                read[vector] = query.mul_add(new, read[vector]);
            }
        }
        let readers = self.queries.chunks_exact(self.key.len()).zip(output.chunks_exact_mut(width));
        for (reader, (query, output)) in readers.enumerate() {
            if reader > 0 {
                read = weighted::<S, N>(simd, state, [width, column, len], |row| query[row]);
            }
            for vector in 0..N {
                let output = &mut output[column..][..len][vector * S::LANES..];
                simd.store(output, read[vector] * simd.splat(self.scale));
            }
        }
    }
}

/// The sum of the rows of a strip of the state, each times its factor.
#[inline(always)]
fn weighted<S: Simd, const N: usize>(
    simd: S,
    state: &[f32],
    [width, column, len]: [usize; 3],
    factor: impl Fn(usize) -> f32,
) -> [S::V; N] {
    let mut sums = [simd.splat(0.0); N];
    for (index, row) in state.chunks_exact(width).enumerate() {
        let (row, factor) = (&row[column..][..len], simd.splat(factor(index)));
        for (vector, sum) in sums.iter_mut().enumerate() {
            *sum = factor.mul_add(simd.load(&row[vector * S::LANES..]), *sum);
        }
    }
    sums
}
