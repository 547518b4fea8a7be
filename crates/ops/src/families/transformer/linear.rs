//! LinearAttention.

use despina_kernels::{self as kernels, LinearAttentionInputs};
use despina_tensor::{DType, Dim, Result, bail, ensure};

use super::heads::{count, nonzero_scale, required_count};
use crate::fact::expect_shape;
use crate::registry::{Form, expanded};
use crate::{Attributes, Fact, Host, Kernel, Op, Operands, Site, Wire, elements_mut};

const STATE: usize = 3;
const DECAY: usize = 4;
const RATES: usize = 5;

pub(super) fn read(attributes: &mut Attributes) -> Result<Form> {
    let rule = attributes.text("update_rule")?.unwrap_or("gated_delta".into());
    let needs = match &*rule {
        "linear" => [false, false],
        "gated" => [true, false],
        "delta" => [false, true],
        "gated_delta" => [true, true],
        _ => bail!(InvalidModel, "there is no update_rule {rule:?}"),
    };
    // A hint for other algorithms.
    attributes.int("chunk_size")?;
    let queries = required_count(attributes, "q_num_heads")?;
    let keys = required_count(attributes, "kv_num_heads")?;
    let values = count(attributes, "v_num_heads")?;
    ensure!(
        values.map_or(queries % keys == 0, |values| queries == keys && values % keys == 0),
        InvalidModel,
        "q_num_heads or v_num_heads must be a multiple of kv_num_heads, and the other equal to it"
    );
    let op = Linear {
        heads: [queries, keys, values.unwrap_or(keys)],
        scale: nonzero_scale(attributes)?,
        history: attributes.wants_output(2),
    };
    expanded(move |g, inputs| {
        let fits = [DECAY, RATES].map(|index| inputs[index].is_some()) == needs;
        ensure!(fits, InvalidModel, "the inputs decay and beta do not fit the rule {rule:?}");
        let [own, of_state] =
            [inputs[0], inputs[STATE].or(inputs[0])].map(|wire| g.dtype(wire.expect("mandatory")));
        let widen = |wire: Wire| match g.dtype(wire) {
            DType::F16 | DType::BF16 => g.cast(wire, DType::F32),
            _ => Ok(wire),
        };
        let wide = inputs.iter().map(|wire| wire.map(widen).transpose());
        let mut wide = wide.collect::<Result<Vec<_>>>()?;
        wide[DECAY] = wide[DECAY].map(|logarithms| g.op("Exp", [logarithms])).transpose()?;
        let outputs = g.apply("LinearAttention", op, &wide)?.into_iter();
        outputs.zip([own, of_state, of_state]).map(|(wire, dtype)| g.cast(wire, dtype)).collect()
    })
}

/// Its decay is a factor, and not the logarithm of one.
#[derive(Debug)]
struct Linear {
    /// Of the queries, the keys and the values.
    heads: [usize; 3],
    scale: Option<f32>,
    /// Whether the state after each token is an output.
    history: bool,
}

impl Op for Linear {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        inputs.expect_f32()?;
        let ranked = inputs[0].rank() == 3 && inputs[2].rank() == 3;
        ensure!(ranked, InvalidModel, "the queries and the values must have three axes");
        let [batch, tokens] = [0, 1].map(|axis| &inputs[0].shape[axis]);
        let shape = |last: Dim| vec![batch.clone(), tokens.clone(), last];
        let heads = self.heads.map(Dim::of);
        let [depth, width] = [0, 2].map(|index| inputs[index].shape[2].floor_div(&heads[index]));
        let positive = depth.known() != Some(0) && width.known() != Some(0);
        ensure!(positive, InvalidModel, "the heads cannot be empty");
        for (index, role, each) in [(0, "query", &depth), (1, "key", &depth), (2, "value", &width)]
        {
            expect_shape(role, &inputs[index], &shape(&heads[index] * each))?;
        }
        for (index, role, other) in
            [(DECAY, "decay", &heads[2] * &depth), (RATES, "beta", 1.into())]
        {
            let Some(fact) = inputs.get(index) else { continue };
            expect_shape(role, fact, &shape(other))
                .or_else(|_| expect_shape(role, fact, &shape(heads[2].clone())))?;
        }
        let state = vec![batch.clone(), heads[2].clone(), depth, width.clone()];
        inputs.get(STATE).map_or(Ok(()), |past| expect_shape("past_state", past, &state))?;
        let history = self.history.then(|| [&inputs[0].shape[..2], &state[1..]].concat());
        let output = shape(width * &heads[0].larger(&heads[2]));
        let shapes = [output, state].into_iter().chain(history);
        Ok(shapes.map(|shape| Fact::new(DType::F32, shape)).collect())
    }

    fn types(&self, _: &[Option<DType>]) -> Vec<DType> {
        vec![DType::F32; 2 + usize::from(self.history)]
    }

    fn prepare(&self, site: &Site, _: Host) -> Kernel {
        let ([query_heads, key_heads, state_heads], state) = (self.heads, site.outputs[1].sizes());
        let attention = kernels::LinearAttention {
            batch: state[0],
            tokens: site.inputs[0].sizes()[1],
            query_heads,
            key_heads,
            state_heads,
            depth: state[2],
            value_depth: state[3],
            scale: self.scale.unwrap_or((state[2] as f32).sqrt().recip()),
        };
        Kernel::new(move |call| {
            let inputs = LinearAttentionInputs {
                operands: [0, 1, 2].map(|index| call.inputs.get(index)),
                state: call.inputs.optional(STATE),
                decay: call.inputs.optional(DECAY),
                rates: call.inputs.optional(RATES),
            };
            let mut outputs = call.outputs.iter_mut().map(|bytes| elements_mut(bytes));
            attention.run(call.cpu, &inputs, [(); 3].map(|_| outputs.next().unwrap_or_default()));
        })
    }
}
