//! Which tokens of a padded batch can reach an answer, worked out from attention's masks.

use despina_kernels::{Fill, Heads};
use despina_tensor::{DType, Dim, Result};

use super::attention::{padded, strides};
use crate::fact::expect_broadcast_to;
use crate::{Fact, Host, Kernel, Op, Operand, Operands, Selection, Site};

const MASK: usize = 1;
const CONDITION: usize = 2;
/// Packing costs more than it saves unless one token in this many is dead.
const WORTH_SKIPPING: usize = 10;

/// Gives a flag for each token of each sequence.
///
/// Its inputs are the numbers of sequences and of tokens, attention's mask and condition, and any
/// weights with an element for each token. A token is live if a query sees it, if it is `picked`,
/// or if its weight is not zero.
#[derive(Debug)]
pub struct LiveTokens {
    pub fill: Option<Fill>,
    /// A key is hidden where the masks add this much or less to its score.
    pub hidden: f32,
    pub picked: Vec<Selection>,
}

impl Op for LiveTokens {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        let shape = inputs[0].ints().expect("given by fusion");
        for mask in [MASK, CONDITION].into_iter().filter_map(|index| inputs.get(index)) {
            let [_, heads, ..] = padded(&mask.shape);
            expect_broadcast_to(mask, &[&shape[0], &heads, &shape[1], &shape[1]].map(Dim::clone))?;
        }
        Ok(vec![Fact::new(DType::Bool, shape)])
    }

    fn types(&self, _: &[Option<DType>]) -> Vec<DType> {
        vec![DType::Bool]
    }

    fn prepare(&self, site: &Site, _: Host) -> Kernel {
        let (tokens, masks) =
            (site.outputs[0].sizes()[1], [MASK, CONDITION].map(|index| site.inputs.get(index)));
        let [heads, queries] = [1, 2].map(|axis| {
            let sizes = masks.iter().filter_map(|&mask| padded(&mask?.shape)[axis].size());
            sizes.filter(|&size| size != 1).min().unwrap_or(1)
        });
        let [of_mask, of_condition] = masks.map(|mask| mask.map(strides).map(Heads));
        // The node that picks reports a position that is out of range.
        let picked = self.picked.iter().filter_map(|selection| selection.positions(tokens).ok());
        let picked = Vec::from_iter(picked.flatten());
        let (&Self { fill, hidden, .. }, weights) = (self, CONDITION + 1..site.inputs.0.len());
        Kernel::new(move |call| {
            let (mask, condition) =
                (call.inputs.optional(MASK).zip(of_mask), call.inputs.optional(CONDITION));
            let condition = condition.zip(of_condition).zip(fill);
            let sight = Sight { mask, condition, heads, queries, hidden };
            let live = &mut *call.outputs[0];
            live.fill(0);
            for weights in weights.clone().map(|index| call.inputs.get::<u8>(index)) {
                let each = weights.chunks_exact(weights.len() / live.len());
                for (flag, weight) in live.iter_mut().zip(each) {
                    *flag |= u8::from(weight.iter().any(|&byte| byte != 0));
                }
            }
            for (sequence, live) in live.chunks_exact_mut(tokens).enumerate() {
                picked.iter().for_each(|&token| live[token] = 1);
                sight.mark(sequence, live);
            }
            if live.iter().filter(|&&flag| flag == 0).count() * WORTH_SKIPPING < live.len() {
                live.fill(1);
            }
        })
    }

    fn operand(&self, index: usize) -> Operand {
        if index == 0 { Operand::Planned } else { Operand::Data }
    }
}

struct Sight<'a> {
    mask: Option<(&'a [f32], Heads)>,
    condition: Option<((&'a [u8], Heads), Fill)>,
    /// How many heads, and how many queries, have masks of their own.
    heads: usize,
    queries: usize,
    hidden: f32,
}

impl Sight<'_> {
    /// What the masks make of a score of zero.
    fn term(&self, at: [usize; 4]) -> f32 {
        let offset = |Heads(strides)| at.iter().zip(strides).map(|(i, by)| i * by).sum::<usize>();
        let added = self.mask.map_or(0.0, |(mask, heads)| mask[offset(heads)]);
        match self.condition {
            Some(((flags, heads), fill)) if (flags[offset(heads)] != 0) == fill.when => {
                fill.value + if fill.before_mask { added } else { 0.0 }
            }
            _ => added,
        }
    }

    /// Adds the keys that the queries of one sequence depend on.
    fn mark(&self, sequence: usize, live: &mut [u8]) {
        let rows = |queries| (0..self.heads).flat_map(move |h| (0..queries).map(move |q| (h, q)));
        for (head, query) in rows(self.queries) {
            for (key, flag) in live.iter_mut().enumerate().filter(|(_, flag)| **flag == 0) {
                let is_hidden = self.term([sequence, head, query, key]) <= self.hidden;
                *flag = u8::from(!is_hidden);
            }
            if !live.contains(&0) {
                return;
            }
        }
        // Hidden keys get no probability only beside a key that is far from hidden.
        let sees = |(head, query)| {
            (0..live.len()).any(|key| self.term([sequence, head, query, key]) > self.hidden / 2.0)
        };
        if !live.contains(&1) || !rows(live.len()).filter(|&(_, query)| live[query] != 0).all(sees)
        {
            live.fill(1);
        }
    }
}
