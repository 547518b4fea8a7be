//! Attention, as fusion finds it.

use despina_kernels::{self as kernels, AttentionInputs, Heads, Walk};
use despina_tensor::shape::{broadcast_strides, strides};
use despina_tensor::{DType, Dim, Result};

use crate::fact::{expect_broadcast_to, expect_shape};
use crate::{Fact, Host, Kernel, Op, Operands, Site, elements_mut};

pub const MASK: usize = 3;

/// `softmax(queries * keys * scale + mask) * values` on four axes, with the transposes around it.
#[derive(Clone, Debug)]
pub struct Attention {
    pub scale: f32,
    /// The transposes that give the queries, keys and values. That of the queries keeps axis 3.
    pub orders: [[usize; 4]; 3],
    /// Whether axes 1 and 2 of the output change places.
    pub interleaved: bool,
}

impl Attention {
    fn operands(&self, inputs: Operands) -> [Fact; 3] {
        let transposed =
            |index: usize| self.orders[index].map(|axis| inputs[index].shape[axis].clone());
        [0, 1, 2].map(|index| Fact::new(DType::F32, transposed(index).into()))
    }

    /// The sizes, and the strides of the queries, keys and values.
    pub fn geometry(&self, site: &Site) -> (kernels::Attention, [Heads; 3]) {
        let [q, k, v] = self.operands(site.inputs).map(|fact| fact.sizes());
        let Self { scale, interleaved, .. } = *self;
        let (batch, heads, queries, keys) = (q[0], q[1], q[2], k[3]);
        let attention = kernels::Attention {
            batch,
            heads,
            queries,
            keys,
            depth: q[3],
            value_depth: v[3],
            scale,
            interleaved,
        };
        let layouts = [0, 1, 2].map(|index| {
            let strides = strides(&site.inputs[index].sizes());
            Heads(self.orders[index].map(|axis| strides[axis]))
        });
        (attention, layouts)
    }
}

impl Op for Attention {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        let [queries, keys, values] = &self.operands(inputs);
        let heads = |rows: &Dim, columns: &Dim| {
            [&queries.shape[0], &queries.shape[1], rows, columns].map(Dim::clone)
        };
        expect_shape("keys", keys, &heads(&queries.shape[3], &keys.shape[3]))?;
        expect_shape("values", values, &heads(&keys.shape[3], &values.shape[3]))?;
        if let Some(mask) = inputs.get(MASK) {
            expect_broadcast_to(mask, &heads(&queries.shape[2], &keys.shape[3]))?;
        }
        let mut shape = heads(&queries.shape[2], &values.shape[3]);
        if self.interleaved {
            shape.swap(1, 2);
        }
        Ok(vec![Fact::new(DType::F32, shape.into())])
    }

    fn prepare(&self, site: &Site, host: Host) -> Kernel {
        let (attention, layouts) = self.geometry(site);
        let mask = site.inputs.get(MASK).map(|mask| Mask::new(mask.sizes(), attention.keys));
        let mask_len =
            mask.as_ref().and_then(|mask| mask.widening.as_ref()).map_or(0, |(_, len)| *len);
        let own_len = attention.scratch_len(host.isa, host.threads);

        let kernel = Kernel::new(move |call| {
            let (scratch, for_mask) = elements_mut::<f32>(call.scratch).split_at_mut(own_len);
            let [queries, keys, values] =
                [0, 1, 2].map(|index| (call.inputs.get(index), layouts[index]));
            let mask = mask.as_ref().map(|mask| match &mask.widening {
                None => (call.inputs.get(MASK), mask.strides),
                Some((walk, _)) => {
                    walk.copy(
                        call.cpu,
                        size_of::<f32>(),
                        call.inputs.get(MASK),
                        bytemuck::cast_slice_mut(for_mask),
                    );
                    (&*for_mask, mask.strides)
                }
            });
            let inputs = AttentionInputs { queries, keys, values, mask };
            attention.run(call.cpu, &inputs, scratch, elements_mut(call.outputs[0]));
        });

        kernel
            .with_scratch(own_len.saturating_add(mask_len))
            .with_products(attention.scores(), attention.depth + attention.value_depth)
    }
}

struct Mask {
    strides: Heads,
    /// The copy, and its length, that gives a mask with one column a column for each key.
    widening: Option<(Walk<1>, usize)>,
}

impl Mask {
    fn new(mut shape: Vec<usize>, keys: usize) -> Self {
        let mut widening = None;
        if shape.last() != Some(&keys) {
            let rows = shape.iter().product::<usize>();
            widening = Some((Walk::new(&[rows, keys], [&[1, 0]]), rows.saturating_mul(keys)));
            shape.pop();
            shape.push(keys);
        }
        Self {
            strides: Heads(broadcast_strides(&shape, 4).try_into().expect("four axes")),
            widening,
        }
    }
}
