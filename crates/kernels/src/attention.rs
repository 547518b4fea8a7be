//! Scaled dot-product attention, a few rows of scores at a time.

use crate::normalize::softmax_rows;
use crate::product::{Left, Product};
use crate::threads::Disjoint;
use crate::{Cpu, Epilogue, Isa, Matrix, Packing, Stage};

/// The queries whose scores exist at once.
const QUERY_BLOCK: usize = 48;
/// Scratch is cut at cache lines.
const LINE: usize = 16;

/// The strides of a tensor of the shape `[batch, heads, rows, columns]`, in elements.
#[derive(Clone, Copy, Debug)]
pub struct Heads(pub [usize; 4]);

impl Heads {
    fn at(&self, batch: usize, head: usize, row: usize) -> usize {
        batch * self.0[0] + head * self.0[1] + row * self.0[2]
    }

    fn matrix<'a>(&self, data: &'a [f32], [batch, head, row]: [usize; 3]) -> Matrix<'a> {
        Matrix { data: &data[self.at(batch, head, row)..], stride: self.0[2] }
    }
}

/// `softmax(queries * keys * scale + mask) * values`, for each head.
#[derive(Clone, Copy, Debug)]
pub struct Attention {
    pub batch: usize,
    pub heads: usize,
    pub queries: usize,
    pub keys: usize,
    pub depth: usize,
    pub value_depth: usize,
    pub scale: f32,
    /// Whether the output is `[batch, queries, heads, value_depth]`, and not head after head.
    pub interleaved: bool,
}

/// The columns of the queries and of the mask are adjacent. The keys are `depth` by `keys`.
#[derive(Clone, Copy)]
pub struct AttentionInputs<'a> {
    pub queries: (&'a [f32], Heads),
    pub keys: (&'a [f32], Heads),
    pub values: (&'a [f32], Heads),
    pub mask: Option<(&'a [f32], Heads)>,
}

impl Attention {
    /// The scores of all the heads together.
    pub fn scores(&self) -> usize {
        (self.batch * self.heads * self.queries).saturating_mul(self.keys)
    }

    pub fn output_strides(&self) -> Heads {
        let Self { heads, queries, value_depth: width, .. } = *self;
        let [head, row] =
            if self.interleaved { [width, heads * width] } else { [queries * width, width] };
        Heads([heads * queries * width, head, row, 1])
    }

    /// Into how many tasks each head's queries are cut. Every task packs the head for itself.
    fn parts(&self, threads: usize) -> usize {
        let wanted =
            if threads == 1 { 1 } else { (4 * threads).div_ceil((self.batch * self.heads).max(1)) };
        wanted.min(self.queries.div_ceil(QUERY_BLOCK))
    }

    /// The lengths of one thread's packed keys, packed values and scores.
    fn scratch_parts(&self, isa: Isa) -> [usize; 3] {
        let packed = |depth, columns| Packing::matrices(1, depth, columns, false).packed_len(isa);
        let scores = self.queries.min(QUERY_BLOCK).saturating_mul(self.keys.next_multiple_of(LINE));
        [packed(self.depth, self.keys), packed(self.keys, self.value_depth), scores]
            .map(|len| len.div_ceil(LINE).saturating_mul(LINE))
    }

    pub fn scratch_len(&self, isa: Isa, threads: usize) -> usize {
        let tasks = self.batch * self.heads * self.parts(threads);
        let each = self.scratch_parts(isa).into_iter().fold(0, usize::saturating_add);
        each.saturating_mul(threads.min(tasks))
    }

    pub fn run(
        &self,
        cpu: &Cpu,
        inputs: &AttentionInputs,
        scratch: &mut [f32],
        output: &mut [f32],
    ) {
        if self.keys == 0 || output.is_empty() {
            return output.fill(0.0);
        }
        let (parts, lengths) = (self.parts(cpu.team.threads()), self.scratch_parts(cpu.isa));
        let each: usize = lengths.iter().sum();
        let (scratch, output) = (Disjoint::new(scratch), Disjoint::new(output));
        cpu.team.for_each(self.batch * self.heads * parts, &|task, slot| {
            // SAFETY: no other running task has this slot.
            let scratch = unsafe { scratch.slice(slot * each, each) };
            let (keys, rest) = scratch.split_at_mut(lengths[0]);
            let (values, scores) = rest.split_at_mut(lengths[1]);
            let (matrix, part) = (task / parts, task % parts);
            self.pack(cpu.isa, inputs.keys, matrix, [self.depth, self.keys], keys);
            self.pack(cpu.isa, inputs.values, matrix, [self.keys, self.value_depth], values);
            let end = self.queries * (part + 1) / parts;
            for first in (self.queries * part / parts..end).step_by(QUERY_BLOCK) {
                let block = Block { matrix, first, rows: QUERY_BLOCK.min(end - first) };
                self.probabilities(cpu, inputs, &block, keys, scores);
                // SAFETY: this task alone has these queries of this head.
                unsafe { self.context(cpu, &block, scores, values, output) };
            }
        });
    }

    fn pack(
        &self,
        isa: Isa,
        source: (&[f32], Heads),
        matrix: usize,
        size: [usize; 2],
        packed: &mut [f32],
    ) {
        let (data, heads @ Heads([.., row_stride, column_stride])) = source;
        let data = &data[heads.at(matrix / self.heads, matrix % self.heads, 0)..];
        Packing::strided(size, [row_stride, column_stride]).pack_one(isa, data, packed);
    }

    fn probabilities(
        &self,
        cpu: &Cpu,
        inputs: &AttentionInputs,
        block: &Block,
        keys: &[f32],
        scores: &mut [f32],
    ) {
        let at = [block.matrix / self.heads, block.matrix % self.heads, block.first];
        let stride = self.keys.next_multiple_of(LINE);
        let residual = inputs.mask.map(|(data, heads)| heads.matrix(data, at));
        let product = Product {
            left: Left::Dense(inputs.queries.1.matrix(inputs.queries.0, at)),
            packed: keys,
            size: [block.rows, self.depth, self.keys],
            epilogue: Epilogue { scale: self.scale, residual, ..Epilogue::default() },
            output: Disjoint::new(scores),
            output_stride: stride,
            origin: (Stage::Scores, block.matrix, block.first),
        };
        // SAFETY: the scores are borrowed exclusively.
        unsafe { product.compute(cpu) };
        softmax_rows(cpu.isa, &mut scores[..block.rows * stride], stride, self.keys);
    }

    /// # Safety
    /// Nothing else may be using the block's part of the output.
    unsafe fn context(
        &self,
        cpu: &Cpu,
        block: &Block,
        probabilities: &[f32],
        values: &[f32],
        output: Disjoint<f32>,
    ) {
        let (Self { heads, value_depth: width, .. }, layout) = (*self, self.output_strides());
        let product = Product {
            left: Left::Dense(Matrix {
                data: probabilities,
                stride: self.keys.next_multiple_of(LINE),
            }),
            packed: values,
            size: [block.rows, self.keys, width],
            epilogue: Epilogue::default(),
            output: output.skip(layout.at(block.matrix / heads, block.matrix % heads, block.first)),
            output_stride: layout.0[2],
            origin: (Stage::Context, block.matrix, block.first),
        };
        // SAFETY: the caller has these rows alone.
        unsafe { product.compute(cpu) };
    }
}

/// Some queries of one head.
struct Block {
    matrix: usize,
    first: usize,
    rows: usize,
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{assert_close, guarded, random, same_at_any_thread_count};

    fn reference(
        size: &Attention,
        inputs: &AttentionInputs,
        [b, h, query]: [usize; 3],
    ) -> Vec<f64> {
        let get = |(data, Heads(strides)): (&[f32], Heads), row: usize, column: usize| {
            f64::from(
                data[b * strides[0] + h * strides[1] + row * strides[2] + column * strides[3]],
            )
        };
        let weights = Vec::from_iter((0..size.keys).map(|key| {
            let dot: f64 = (0..size.depth)
                .map(|d| get(inputs.queries, query, d) * get(inputs.keys, d, key))
                .sum();
            (dot * f64::from(size.scale) + inputs.mask.map_or(0.0, |mask| get(mask, query, key)))
                .exp()
        }));
        let total: f64 = weights.iter().sum();
        let value =
            |d| (0..size.keys).map(|key| weights[key] / total * get(inputs.values, key, d)).sum();
        (0..size.value_depth).map(value).collect()
    }

    #[test]
    fn attention_matches_the_reference() {
        let sizes = [
            [1, 1, 1, 1, 1, 1],
            [2, 3, 17, 17, 32, 32],
            [1, 1, 130, 77, 20, 70],
            [1, 2, 5, 530, 8, 3],
        ];
        for [batch, heads, queries, keys, depth, value_depth] in sizes {
            let [q, k, v] = [queries * depth, keys * depth, keys * value_depth]
                .map(|len| random(batch * heads * len));
            let mut mask = random(batch * queries * keys);
            mask.iter_mut().skip(1).step_by(3).for_each(|bias| *bias = f32::MIN);
            let by_key = Some((&mask[..], Heads([keys, 0, 0, 1])));
            let by_query = Some((&mask[..], Heads([queries * keys, 0, keys, 1])));
            for (mask, interleaved) in [(None, false), (by_key, true), (by_query, false)] {
                let size = Attention {
                    batch,
                    heads,
                    queries,
                    keys,
                    depth,
                    value_depth,
                    scale: 0.3,
                    interleaved,
                };
                let inputs = AttentionInputs {
                    queries: (&q, Heads([queries * heads * depth, depth, heads * depth, 1])),
                    keys: (&k, Heads([keys * heads * depth, depth, 1, heads * depth])),
                    values: (
                        &v,
                        Heads([heads * keys * value_depth, keys * value_depth, value_depth, 1]),
                    ),
                    mask,
                };
                let want = Vec::from_iter((0..batch * heads * queries).flat_map(|at| {
                    let [head, query] = if interleaved {
                        [at % heads, at / heads % queries]
                    } else {
                        [at / queries % heads, at % queries]
                    };
                    reference(&size, &inputs, [at / (heads * queries), head, query])
                }));
                same_at_any_thread_count(|cpu| {
                    let got = guarded(want.len(), |out| {
                        let len = size.scratch_len(cpu.isa, cpu.team.threads());
                        size.run(cpu, &inputs, &mut vec![f32::NAN; len], out);
                    });
                    assert_close(&got, &want, depth, &(cpu, size));
                    got
                });
            }
        }
    }
}
