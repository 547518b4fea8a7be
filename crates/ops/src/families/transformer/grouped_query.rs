//! ONNX Runtime's GroupQueryAttention.

use despina_kernels::{AttentionRules, BlindRows};
use despina_tensor::{DType, Result, bail, ensure};

use super::cache::{Append, Positions};
use super::heads::{
    Heads, Settings, Sight, cap, expect_both, nonzero_scale, refuse_flag, refuse_inputs,
    required_count, thirds, width,
};
use super::rotary::{Layout, Rotary, Span};
use crate::builder::Builder;
use crate::registry::{Form, expanded};
use crate::{Attribute, Attributes, Fit, Wire};

const PAST: usize = 3;
const LAST_POSITIONS: usize = 5;
const TOTAL: usize = 6;
const TABLES: usize = 7;
const POSITIONS: usize = 9;
const BIAS: usize = 10;
const SINKS: usize = 11;
const NORMS: usize = 14;
const NEW_TOKENS: usize = 16;

struct GroupedQuery {
    /// Of the queries, the keys and the values.
    heads: [usize; 3],
    settings: Settings,
    rotary: Option<Rotary>,
    /// Whether each softmax has one more score, of zero.
    smooth: bool,
    /// For the norms of the queries and of the keys.
    epsilons: [f32; 2],
}

pub(super) fn read(attributes: &mut Attributes) -> Result<Form> {
    refuse_flag(attributes, "sliding_window_cache")?;
    refuse_flag(attributes, "qk_output")?;
    refuse_flag(attributes, "kv_cache_bit_width")?;
    for name in ["k_quant_type", "v_quant_type"] {
        let plain = attributes.text(name)?.is_none_or(|mode| mode.eq_ignore_ascii_case("none"));
        ensure!(plain, Unsupported, "a quantised cache is not supported");
    }
    let causal = attributes.flag("causal", true)?;
    // The window includes the query's own position.
    let before = match attributes.int("local_window_size")?.unwrap_or(-1) {
        -1 => None,
        size @ 1.. if causal => Some(size as usize - 1),
        other => bail!(InvalidModel, "local_window_size cannot be {other}"),
    };
    let rules = AttentionRules {
        cap: cap(attributes)?,
        window: [before, causal.then_some(0)],
        blind_rows: BlindRows::Zero,
        ..AttentionRules::default()
    };
    let interleaved = attributes.flag("rotary_interleaved", false)?;
    let rotary = Rotary { layout: Layout::TokensFirst, span: Span::Tables, interleaved };
    let shared = required_count(attributes, "kv_num_heads")?;
    let epsilon = attributes.float("qk_norm_epsilon")?.unwrap_or(1e-6);
    let op = GroupedQuery {
        heads: [required_count(attributes, "num_heads")?, shared, shared],
        settings: Settings { scale: nonzero_scale(attributes)?, rules, fit: Fit::ShortMasks },
        rotary: attributes.flag("do_rotary", false)?.then_some(rotary),
        smooth: attributes.int("smooth_softmax")? == Some(1),
        epsilons: [attributes.float("q_norm_epsilon")?, attributes.float("k_norm_epsilon")?]
            .map(|own| own.unwrap_or(epsilon)),
    };
    expanded(move |g, inputs| op.expand(g, inputs))
}

impl GroupedQuery {
    fn expand(&self, g: &Builder, inputs: &[Option<Wire>]) -> Result<Vec<Wire>> {
        refuse_inputs(inputs, &[(12, "k_scale"), (13, "v_scale")])?;
        expect_both([inputs[PAST], inputs[PAST + 1]], "past_key and past_value")?;
        let (total, last) = (inputs[TOTAL], inputs[LAST_POSITIONS]);
        let given = total.is_some() && last.is_some();
        ensure!(given, InvalidModel, "seqlens_k or total_sequence_length is missing");

        let [mut q, mut k, v] = self.split(g, inputs)?;
        let operands = [Some(q.wire), total, last, inputs[NEW_TOKENS], inputs[POSITIONS]];
        let [offsets, lengths, positions] = g.apply("Positions", Positions, &operands)?[..] else {
            unreachable!("three outputs")
        };
        for (index, heads) in [&mut q, &mut k].into_iter().enumerate() {
            if let Some(weights) = inputs[NORMS + index] {
                let epsilon = [("epsilon", Attribute::Float(self.epsilons[index]))];
                heads.wire = g.op_with("RMSNormalization", [heads.wire, weights], &epsilon)?;
            }
            if let Some(rotary) = self.rotary {
                let (Some(cosines), Some(sines)) = (inputs[TABLES], inputs[TABLES + 1]) else {
                    bail!(InvalidModel, "do_rotary needs cos_cache and sin_cache");
                };
                heads.wire = rotary.add(g, &[heads.wire, cosines, sines, positions].map(Some))?[0];
            }
        }
        let present = |new: Heads, past: Option<Wire>| {
            let operands = [Some(new.wire), total, Some(offsets), Some(q.wire), past];
            Heads::leading(g, g.apply("Cache", Append, &operands)?[0])
        };
        let (k, v) = (present(k, inputs[PAST])?, present(v, inputs[PAST + 1])?);
        let sinks = match inputs[SINKS] {
            None if self.smooth => Some(g.scalar(0.0, DType::F32)?),
            sinks => sinks,
        };
        let (offsets, lengths) = (Some(offsets), Some(lengths));
        let sight = Sight { mask: inputs[BIAS], condition: None, offsets, lengths, sinks };
        Ok(vec![self.settings.attend(g, [q, k, v], sight)?[0], k.wire, v.wire])
    }

    fn split(&self, g: &Builder, inputs: &[Option<Wire>]) -> Result<[Heads; 3]> {
        expect_both([inputs[1], inputs[2]], "key and value")?;
        let wires = match inputs[..3] {
            [Some(q), Some(k), Some(v)] => [q, k, v],
            _ => {
                let packed = inputs[0].expect("mandatory");
                let each = width(g, packed)? / self.heads.iter().sum::<usize>();
                thirds(g, packed, self.heads.map(|heads| heads * each))?
            }
        };
        let split = |index: usize| Heads::split(g, wires[index], self.heads[index]);
        Ok([split(0)?, split(1)?, split(2)?])
    }
}
