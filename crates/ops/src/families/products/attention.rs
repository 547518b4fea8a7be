//! The attention that fusion finds, and that the operators of that name are written with.

use std::array::from_fn;

use despina_kernels::{self as kernels, AttentionInputs, AttentionKernel, AttentionRules, Heads};
use despina_tensor::shape::broadcast_strides;
use despina_tensor::{DType, Dim, Result, ensure};

use crate::fact::{broadcast, expect_broadcast_to, expect_shape};
use crate::{Fact, Host, Kernel, Op, Operands, Site, elements_mut};

/// Added to the scores.
pub const MASK: usize = 3;
/// Chooses the scores that the rules' `fill` replaces.
pub const CONDITION: usize = 4;
/// The position of the first query among the keys, for each sequence or for all.
const OFFSETS: usize = 5;
/// How many keys are not padding, for each sequence or for all.
const LENGTHS: usize = 6;
/// One more score, for each head or for all.
const SINKS: usize = 7;

/// `softmax(queries * keys * scale + mask) * values` on four axes, with the transposes around it.
///
/// Where the keys and values have fewer heads, adjacent heads of the queries share one. Operands
/// of three axes are one sequence.
#[derive(Clone, Debug)]
pub struct Attention {
    /// By default, one over the root of the depth.
    pub scale: Option<f32>,
    /// The transposes that give the queries, keys and values. That of the queries keeps axis 3.
    pub orders: [[usize; 4]; 3],
    /// Whether axes 1 and 2 of the output change places.
    pub interleaved: bool,
    pub rules: AttentionRules,
    pub fit: Fit,
}

/// How the shapes of the other inputs may differ from what the queries and keys imply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fit {
    /// A mask broadcasts to the scores.
    Exact,
    /// A mask may also have too few columns, which hides the other keys.
    ShortMasks,
    /// The batch and the queries broadcast too, as they do between separate operators.
    Broadcast,
}

/// A shape with ones before it, up to four axes.
pub(super) fn padded(shape: &[Dim]) -> [Dim; 4] {
    from_fn(|axis| (axis + shape.len()).checked_sub(4).map_or(1.into(), |at| shape[at].clone()))
}

pub(super) fn strides(fact: &Fact) -> [usize; 4] {
    broadcast_strides(&fact.sizes(), 4).try_into().expect("four axes")
}

impl Attention {
    fn operands(&self, inputs: Operands) -> [[Dim; 4]; 3] {
        from_fn(|index| self.orders[index].map(|axis| padded(&inputs[index].shape)[axis].clone()))
    }

    /// The batch, the heads, the queries and the keys.
    fn scores(&self, inputs: Operands) -> Result<[Dim; 4]> {
        let [queries, keys, values] = self.operands(inputs);
        let mut rows = queries[..3].to_vec();
        if self.fit == Fit::Broadcast {
            for mask in [MASK, CONDITION].into_iter().filter_map(|index| inputs.get(index)) {
                let [batch, _, queries, _] = padded(&mask.shape);
                rows = broadcast(&rows, &[batch, 1.into(), queries])?;
            }
            for batch in [&keys[0], &values[0]] {
                rows = broadcast(&rows, &[batch.clone(), 1.into(), 1.into()])?;
            }
        }
        Ok([&rows[0], &rows[1], &rows[2], &keys[3]].map(Dim::clone))
    }

    /// The keys that a short mask covers.
    fn covered<'a>(&self, inputs: Operands<'a>) -> Option<&'a Dim> {
        let mask = inputs.get(MASK).or(inputs.get(CONDITION));
        mask.filter(|_| self.fit == Fit::ShortMasks)?.shape.last()
    }

    /// A device must honour or refuse its rules, its group, and every input after the mask.
    pub fn geometry(&self, site: &Site) -> AttentionKernel {
        let sizes = |shape: [Dim; 4]| shape.map(|dim| dim.size().expect("concrete"));
        let [batch, heads, queries, keys] = sizes(self.scores(site.inputs).expect("inferred"));
        let [_, [_, shared, depth, _], [.., value_depth]] = self.operands(site.inputs).map(sizes);
        let scale = self.scale.unwrap_or((depth as f32).sqrt().recip());
        let interleaved = self.interleaved;
        let size = kernels::Attention {
            batch,
            heads,
            queries,
            keys,
            depth,
            value_depth,
            scale,
            interleaved,
        };
        let strides = from_fn(|index| {
            let mut strides = self.orders[index].map(|axis| strides(&site.inputs[index])[axis]);
            // Only the batch and the queries broadcast. Other axes of size 1 count as adjacent.
            for stride in &mut strides[if index == 0 { 3 } else { 2 }..] {
                *stride = (*stride).max(1);
            }
            Heads(strides)
        });
        let key_limit = self.covered(site.inputs).and_then(Dim::size).unwrap_or(size.keys);
        AttentionKernel { size, rules: self.rules, group: heads / shared, strides, key_limit }
    }

    fn check_masks(&self, inputs: Operands, mut scores: Vec<Dim>) -> Result<()> {
        if let Some(covered) = self.covered(inputs) {
            let keys = std::mem::replace(scores.last_mut().expect("an axis"), covered.clone());
            let fits = covered.size().zip(keys.size()).is_none_or(|(own, keys)| own <= keys);
            ensure!(fits, InvalidModel, "the mask has {covered} columns, for {keys} keys");
        }
        let optional = [
            (MASK, DType::F32, &scores[..]),
            (CONDITION, DType::Bool, &scores),
            (OFFSETS, DType::I64, &scores[..1]),
            (LENGTHS, DType::I64, &scores[..1]),
            (SINKS, DType::F32, &scores[1..2]),
        ];
        for (index, dtype, shape) in optional {
            if let Some(fact) = inputs.get(index) {
                fact.expect_type(&[dtype])?;
                expect_broadcast_to(fact, shape)?;
            }
        }
        Ok(())
    }
}

impl Op for Attention {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        let rank = inputs[0].rank().clamp(3, 4);
        for fact in [&inputs[0], &inputs[1], &inputs[2]] {
            fact.expect_type(&[DType::F32])?;
            ensure!(fact.rank() == rank, InvalidModel, "{fact} must have {rank} axes");
        }
        let (scores, [[.., depth], keys, values]) = (self.scores(inputs)?, self.operands(inputs));
        let ([batch, heads, rows, columns], shared, width) = (&scores, &keys[1], &values[3]);
        if let (Some(heads), Some(shared)) = (heads.size(), shared.size()) {
            let divides = heads.is_multiple_of(shared);
            ensure!(
                divides,
                InvalidModel,
                "{heads} heads of queries cannot share {shared} of keys"
            );
        }
        let expected =
            [("transposed keys", &keys, &depth, columns), ("values", &values, columns, width)];
        for (role, shape, rows, columns) in expected {
            let batch = if self.fit == Fit::Broadcast { &shape[0] } else { batch };
            let expected = [batch, shared, rows, columns].map(Dim::clone);
            expect_shape(role, &Fact::new(DType::F32, shape.to_vec()), &expected)?;
        }
        self.check_masks(inputs, scores[4 - rank..].to_vec())?;
        let mut shape = [batch, heads, rows, width].map(Dim::clone);
        if self.interleaved {
            shape.swap(1, 2);
        }
        let shapes = [&shape].into_iter().chain(self.rules.shown.map(|_| &scores));
        Ok(shapes.map(|shape| Fact::new(DType::F32, shape[4 - rank..].into())).collect())
    }

    fn types(&self, _: &[Option<DType>]) -> Vec<DType> {
        vec![DType::F32; 1 + usize::from(self.rules.shown.is_some())]
    }

    fn prepare(&self, site: &Site, host: Host) -> Kernel {
        let attention = self.geometry(site);
        let [of_mask, of_condition] =
            [MASK, CONDITION].map(|index| site.inputs.get(index).map(strides).map(Heads));
        let kernel = Kernel::new(move |call| {
            let inputs = AttentionInputs {
                operands: [0, 1, 2].map(|index| call.inputs.get(index)),
                mask: of_mask.map(|strides| (call.inputs.get(MASK), strides)),
                condition: of_condition.map(|strides| (call.inputs.get(CONDITION), strides)),
                offsets: call.inputs.optional(OFFSETS),
                lengths: call.inputs.optional(LENGTHS),
                sinks: call.inputs.optional(SINKS),
            };
            let mut outputs = call.outputs.iter_mut().map(|bytes| elements_mut(bytes));
            let outputs = [(); 2].map(|_| outputs.next().unwrap_or_default());
            attention.run(call.cpu, &inputs, elements_mut(call.scratch), outputs);
        });
        let size = attention.size;
        kernel
            .with_scratch(attention.scratch_len(host.isa, host.threads))
            .with_products(size.scores(), size.depth + size.value_depth)
    }
}
