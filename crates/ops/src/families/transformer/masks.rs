//! Which keys the queries of ONNX Runtime's Attention and MultiHeadAttention see.

use despina_tensor::{DType, Dim, Result, bail, ensure};

use crate::{Fact, Host, Kernel, Op, Operand, Operands, Site, elements_mut};

/// What to add to the scores, from a padding mask and the shape of the keys.
///
/// The mask has a flag for each key, or the end of each sequence and then maybe each start.
#[derive(Debug)]
pub(super) struct PaddingMask {
    pub filter: f32,
    pub key_axis: usize,
}

impl Op for PaddingMask {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        let (mask, keys) = (&inputs[0], &inputs[1].shape);
        let (batch, one) = (&keys[0], &Dim::from(1));
        let shape = match &mask.shape[..] {
            [len] if !len.conflicts_with(batch) || !len.conflicts_with(&(batch * 2)) => {
                [batch, one, one, &keys[self.key_axis]]
            }
            [batch, columns] => [batch, one, one, columns],
            [batch, rows, columns] => [batch, one, rows, columns],
            _ => bail!(Unsupported, "a mask of {mask} is not supported for a batch of {batch}"),
        };
        Ok(vec![Fact::new(DType::F32, shape.map(Dim::clone).into())])
    }

    fn types(&self, _: &[Option<DType>]) -> Vec<DType> {
        vec![DType::F32]
    }

    fn prepare(&self, site: &Site, _: Host) -> Kernel {
        let (flags, shape) = (site.inputs[0].rank() > 1, site.outputs[0].sizes());
        let filter = self.filter;
        let term = move |seen: bool| if seen { 0.0 } else { filter };
        Kernel::new(move |call| {
            let (mask, output) = (call.inputs.get::<i32>(0), elements_mut::<f32>(call.outputs[0]));
            if flags {
                return output.iter_mut().zip(mask).for_each(|(to, &flag)| *to = term(flag > 0));
            }
            for (index, row) in output.chunks_exact_mut(shape[3]).enumerate() {
                let seen = mask.get(shape[0] + index).copied().unwrap_or(0)..mask[index];
                (0..).zip(row).for_each(|(key, to)| *to = term(seen.contains(&key)));
            }
        })
    }

    fn operand(&self, index: usize) -> Operand {
        if index == 0 { Operand::Data } else { Operand::Measured }
    }
}

/// The position of the first query, from the shapes of the queries, the new keys and all the keys.
#[derive(Debug)]
pub(super) struct CausalOffset {
    pub token_axes: [usize; 3],
}

impl CausalOffset {
    fn tokens(&self, inputs: Operands) -> [Option<i64>; 3] {
        [0, 1, 2].map(|index| inputs[index].shape[self.token_axes[index]].known())
    }
}

impl Op for CausalOffset {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        if let [Some(queries @ 2..), Some(keys), _] = self.tokens(inputs) {
            ensure!(
                queries == keys,
                Unsupported,
                "unidirectional attention of {queries} queries needs as many new keys, not {keys}"
            );
        }
        Ok(vec![Fact::sized(DType::I64, &[1])])
    }

    fn types(&self, _: &[Option<DType>]) -> Vec<DType> {
        vec![DType::I64]
    }

    fn prepare(&self, site: &Site, _: Host) -> Kernel {
        let [queries, _, keys] = self.tokens(site.inputs).map(|tokens| tokens.expect("concrete"));
        Kernel::new(move |call| elements_mut(call.outputs[0])[0] = keys - queries)
    }

    fn operand(&self, _: usize) -> Operand {
        Operand::Measured
    }
}
