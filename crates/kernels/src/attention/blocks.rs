//! The two products of attention, and how they are cut into tasks and blocks.

use std::ops::Range;

use super::{AttentionInputs, AttentionKernel, Heads, each_or_all};
use crate::audit::reach;
use crate::isa::dispatch;
use crate::product::{Left, Product, Right, RowProduct};
use crate::threads::Disjoint;
use crate::{Cpu, Epilogue, Isa, Matrix, Packing, Stage};

/// The queries whose scores exist at once.
pub(super) const QUERY_BLOCK: usize = 48;
/// For no more queries than this, packing the keys and values costs more than it saves.
const FEW_QUERIES: usize = 4;
/// Scratch is cut at cache lines.
const LINE: usize = 16;

/// One head of one sequence.
pub(super) struct Head<'a> {
    pub kernel: &'a AttentionKernel,
    pub inputs: &'a AttentionInputs<'a>,
    pub cpu: &'a Cpu<'a>,
    pub batch: usize,
    pub head: usize,
    output: Disjoint<'a, f32>,
    shown: Disjoint<'a, f32>,
}

impl AttentionKernel {
    fn packs(&self) -> bool {
        let adjacent = |Heads(strides): &Heads| strides[2..].contains(&1);
        self.size.queries > FEW_QUERIES || !self.strides[1..].iter().all(adjacent)
    }

    /// Into how many tasks each head's queries are cut. Every task packs the head for itself.
    fn parts(&self, threads: usize) -> usize {
        let heads = (self.size.batch * self.size.heads).max(1);
        let wanted = if threads == 1 { 1 } else { (4 * threads).div_ceil(heads) };
        wanted.min(self.size.queries.div_ceil(QUERY_BLOCK))
    }

    /// With a window, the keys that a block leaves out must not depend on the threads.
    fn first_query(&self, part: usize, parts: usize) -> usize {
        let queries = self.size.queries;
        match self.rules.window {
            [None, None] => queries * part / parts,
            _ => queries.min(queries.div_ceil(QUERY_BLOCK) * part / parts * QUERY_BLOCK),
        }
    }

    /// The lengths of one thread's packed keys, packed values and scores.
    fn scratch_parts(&self, isa: Isa) -> [usize; 3] {
        let (size, matrices) = (&self.size, usize::from(self.packs()));
        let packed =
            |depth, columns| Packing::matrices(matrices, depth, columns, false).packed_len(isa);
        let scores = size.queries.min(QUERY_BLOCK).saturating_mul(size.keys.next_multiple_of(LINE));
        [packed(size.depth, size.keys), packed(size.keys, size.value_depth), scores]
            .map(|len| len.div_ceil(LINE).saturating_mul(LINE))
    }

    pub fn scratch_len(&self, isa: Isa, threads: usize) -> usize {
        let tasks = self.size.batch * self.size.heads * self.parts(threads);
        let each = self.scratch_parts(isa).into_iter().fold(0, usize::saturating_add);
        each.saturating_mul(threads.min(tasks))
    }

    /// `shown` takes the scores, head after head, if the rules ask for them.
    pub fn run(
        &self,
        cpu: &Cpu,
        inputs: &AttentionInputs,
        scratch: &mut [f32],
        [output, shown]: [&mut [f32]; 2],
    ) {
        if self.size.keys == 0 || output.is_empty() && shown.is_empty() {
            return output.fill(0.0);
        }
        let (parts, lengths) = (self.parts(cpu.team.threads()), self.scratch_parts(cpu.isa));
        let (each, heads) = (lengths.iter().sum::<usize>(), self.size.heads);
        let [scratch, output, shown] = [scratch, output, shown].map(Disjoint::new);
        cpu.team.for_each(self.size.batch * heads * parts, &|task, slot| {
            // SAFETY: no other running task has this slot.
            let scratch = unsafe { scratch.slice(slot * each, each) };
            let (keys, rest) = scratch.split_at_mut(lengths[0]);
            let (values, scores) = rest.split_at_mut(lengths[1]);
            let (batch, head, part) = (task / parts / heads, task / parts % heads, task % parts);
            let head = Head { kernel: self, inputs, cpu, batch, head, output, shown };
            let queries = self.first_query(part, parts)..self.first_query(part + 1, parts);
            // SAFETY: this task alone has these queries of this head.
            unsafe { head.attend(queries, [keys, values, scores]) };
        });
    }
}

impl<'a> Head<'a> {
    /// The keys that a query sees. Both ends rise with the query.
    pub fn visible(&self, query: usize) -> Range<usize> {
        let of_batch = |list: Option<&[i64]>| list.map(|list| each_or_all(list, self.batch));
        let limit = self.kernel.key_limit as i128;
        let end =
            of_batch(self.inputs.lengths).map_or(limit, |len| i128::from(len).clamp(0, limit));
        let position = i128::from(of_batch(self.inputs.offsets).unwrap_or(0)) + query as i128;
        let [before, after] = self.kernel.rules.window;
        let end = after.map_or(end, |after| (position + after as i128 + 1).clamp(0, end));
        let start = before.map_or(0, |before| (position - before as i128).clamp(0, end));
        start as usize..end as usize
    }

    fn seen(&self, queries: &Range<usize>) -> Range<usize> {
        self.visible(queries.start).start..self.visible(queries.end - 1).end
    }

    /// The keys whose scores are computed. They start at a panel, and for a hook at the first.
    fn scored(&self, queries: &Range<usize>) -> Range<usize> {
        let (seen, panel) = (self.seen(queries), self.cpu.isa.panel_width());
        match (self.kernel.rules.shown, self.cpu.hook) {
            (Some(_), _) => 0..self.kernel.size.keys,
            (_, Some(_)) => 0..seen.end,
            _ => seen.start - seen.start % panel..seen.end,
        }
    }

    /// The keys or the values from one key on, and their strides in depth and in columns.
    fn right(&self, operand: usize, key: usize) -> (&'a [f32], [usize; 2]) {
        let heads @ Heads([.., rows, columns]) = self.kernel.strides[operand];
        let start = heads.at(self.batch, self.head / self.kernel.group, 0);
        let start = start + key * if operand == 1 { columns } else { rows };
        (self.inputs.operands[operand].get(start..).unwrap_or_default(), [rows, columns])
    }

    /// Under an audit it gives the largest magnitude.
    fn pack(&self, operand: usize, key: usize, size: [usize; 2], packed: &mut [f32]) -> f32 {
        let ((data, strides), isa) = (self.right(operand, key), self.cpu.isa);
        let packing = Packing::strided(size, strides);
        packing.pack_one(isa, data, packed);
        self.cpu.audit.map_or(0.0, |_| reach(isa, &packed[..packing.packed_len(isa)]))
    }

    fn origin(&self, stage: Stage, query: usize) -> (Stage, usize, usize) {
        (stage, self.batch * self.kernel.size.heads + self.head, query)
    }

    /// # Safety
    /// Nothing else may be using these queries' parts of the outputs.
    unsafe fn attend(&self, queries: Range<usize>, [keys, values, scores]: [&mut [f32]; 3]) {
        let (size, packs) = (&self.kernel.size, self.kernel.packs());
        let (span, mut packed_values) = (self.scored(&queries), 0..0);
        let (mut largest_key, mut largest_value) = (0.0, 0.0);
        if packs {
            largest_key = self.pack(1, span.start, [size.depth, span.len()], keys);
        }
        // So few queries cost less to repeat than to check.
        let audit = self.cpu.audit.filter(|_| packs);
        let height = if packs { QUERY_BLOCK } else { 1 };
        for first in queries.clone().step_by(height) {
            let block = first..queries.end.min(first + height);
            let (mut scored, seen) = (self.scored(&block), self.seen(&block));
            let right = if packs {
                scored.end = span.end.min(scored.end.next_multiple_of(self.cpu.isa.panel_width()));
                Right::Packed(&keys[(scored.start - span.start) * size.depth..])
            } else {
                let (data, strides) = self.right(1, scored.start);
                Right::strided(data, strides)
            };
            // SAFETY: the caller has these queries.
            let (scores_stride, factors) =
                unsafe { self.weights(&block, (right, largest_key), &scored, scores) };
            if packs && seen != packed_values {
                largest_value = self.pack(2, seen.start, [seen.len(), size.value_depth], values);
                packed_values = seen.clone();
            }
            let (data, strides) = self.right(2, seen.start);
            let right = if packs { Right::Packed(values) } else { Right::strided(data, strides) };
            let layout = size.output_strides();
            let (output, stride) =
                (self.output.skip(layout.at(self.batch, self.head, first)), layout.0[2]);
            let product = Product {
                left: Left::Dense(Matrix {
                    data: &scores[seen.start - scored.start..],
                    stride: scores_stride,
                }),
                packed: &[],
                size: [block.len(), seen.len(), size.value_depth],
                epilogue: Epilogue::default(),
                output,
                output_stride: stride,
                origin: self.origin(Stage::Context, first),
            };
            // SAFETY: the caller has these rows of the output.
            unsafe { self.multiply(product, right) };
            if let Some(audit) = audit {
                let weights = (&mut scores[seen.start - scored.start..], scores_stride);
                // SAFETY: as above.
                let context = |row| unsafe { &*output.slice(row * stride, size.value_depth) };
                audit.note(self.judge_context(
                    weights,
                    [block.len(), seen.len()],
                    (values, largest_value),
                    context,
                ));
            }
            dispatch!(self.cpu.isa, simd => for (row, &factor) in factors[..block.len()].iter().enumerate() {
                // SAFETY: as above.
                let values = unsafe { output.slice(row * stride, size.value_depth) };
                simd.each(values.len(), #[inline(always)] |at| {
                    let value = simd.load(&values[at.clone()]) * simd.splat(factor);
                    simd.store(&mut values[at], value);
                });
            })
        }
    }

    /// Fills a row of `scores` for each query, and gives their stride and their factors.
    ///
    /// # Safety
    /// Nothing else may be using these queries' shown scores.
    unsafe fn weights(
        &self,
        queries: &Range<usize>,
        (keys, largest_key): (Right, f32),
        scored: &Range<usize>,
        scores: &mut [f32],
    ) -> (usize, [f32; QUERY_BLOCK]) {
        let (size, stride) = (&self.kernel.size, scored.len().next_multiple_of(LINE));
        let at = [self.batch, self.head, queries.start];
        let residual = self.inputs.mask.filter(|_| self.masks_in_epilogue() && !scored.is_empty());
        let residual = residual.map(|(data, heads)| heads.matrix(&data[scored.start..], at));
        let data = self.inputs.operands[0];
        let left = match size.depth {
            0 => Matrix { data, stride: 0 },
            _ => self.kernel.strides[0].matrix(data, at),
        };
        let product = Product {
            left: Left::Dense(left),
            packed: &[],
            size: [queries.len(), size.depth, scored.len()],
            epilogue: Epilogue { scale: size.scale, residual, ..Epilogue::default() },
            output: Disjoint::new(scores),
            output_stride: stride,
            origin: self.origin(Stage::Scores, queries.start),
        };
        // SAFETY: the scores are borrowed exclusively.
        unsafe { self.multiply(product, keys) };
        if let (Some(audit), Right::Packed(keys)) = (self.cpu.audit, keys) {
            let scores = (Matrix { data: scores, stride }, scored.len());
            audit.note(self.judge_scores((left, queries.len()), (keys, largest_key), scores));
        }
        // SAFETY: the caller has these queries.
        (stride, unsafe { self.weigh(queries, scored, (scores, stride)) })
    }

    /// It is empty unless the rules show some scores.
    ///
    /// # Safety
    /// Nothing else may be using it.
    pub unsafe fn shown_row(&self, query: usize) -> &'a mut [f32] {
        let (size, rules) = (&self.kernel.size, &self.kernel.rules);
        let len = rules.shown.map_or(0, |_| size.keys);
        let place = (self.batch * size.heads + self.head) * size.queries + query;
        // SAFETY: the caller has this query.
        unsafe { self.shown.slice(place * len, len) }
    }

    /// Computes a dense product with `right` as its right operand, for one row unless it is packed.
    ///
    /// # Safety
    /// Nothing else may be using the rows of the output.
    unsafe fn multiply(&self, product: Product, right: Right) {
        let Product { left, size: [_, depth, columns], epilogue, output, origin, .. } = product;
        match (left, right) {
            // SAFETY: the caller has the output.
            (_, Right::Packed(packed)) => unsafe {
                Product { packed, ..product }.compute(self.cpu)
            },
            (Left::Dense(Matrix { data, .. }), _) => {
                let left = &data[..depth];
                // SAFETY: the caller has the output.
                unsafe {
                    RowProduct { left, right, columns, epilogue, output, origin }.compute(self.cpu)
                }
            }
            _ => unreachable!("attention has dense operands"),
        }
    }
}
