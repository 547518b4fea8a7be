//! Rotary position embeddings.

use despina_kernels::Rotation;
use despina_tensor::shape::broadcast_strides;
use despina_tensor::{DType, Dim, Result, bail, ensure};

use super::heads::count;
use crate::builder::Builder;
use crate::fact::{expect_broadcast_to, expect_shape};
use crate::registry::{Form, expanded};
use crate::{Attributes, Fact, Host, Kernel, Op, Operands, Site, Wire, elements_mut};

const POSITIONS: usize = 3;

/// It takes the input, the cosines, the sines and maybe the positions. Without positions the tables
/// have a row for each token. A list of one position is that of each sequence's first token.
#[derive(Clone, Copy, Debug)]
pub(super) struct Rotary {
    pub layout: Layout,
    pub span: Span,
    pub interleaved: bool,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Layout {
    /// `[batch, tokens, heads, width]`.
    TokensFirst,
    /// `[batch, heads, tokens, width]`, or three axes with this many heads, or as many as fit.
    ByRank(Option<usize>),
}

/// How much of each head turns.
#[derive(Clone, Copy, Debug)]
pub(super) enum Span {
    Whole,
    Elements(usize),
    /// A pair for each column of the tables.
    Tables,
}

pub(super) fn standard(attributes: &mut Attributes) -> Result<Form> {
    let op = Rotary::read(attributes)?;
    expanded(move |g, inputs| op.add(g, inputs))
}

pub(super) fn microsoft(attributes: &mut Attributes) -> Result<Form> {
    let op = Rotary::read(attributes)?;
    let unscaled = attributes.float("scale")?.is_none_or(|scale| scale == 1.0);
    ensure!(unscaled, Unsupported, "a scale other than 1 is not supported");
    // It only allows more tokens than the tables have rows, which positions always may.
    attributes.int("is_packed_batching")?;
    expanded(move |g, inputs| op.add(g, &[0, 2, 3, 1].map(|index| inputs[index])))
}

impl Rotary {
    fn read(attributes: &mut Attributes) -> Result<Self> {
        Ok(Self {
            layout: Layout::ByRank(count(attributes, "num_heads")?),
            span: count(attributes, "rotary_embedding_dim")?.map_or(Span::Whole, Span::Elements),
            interleaved: attributes.flag("interleaved", false)?,
        })
    }

    pub fn add(self, g: &Builder, inputs: &[Option<Wire>]) -> Result<Vec<Wire>> {
        g.in_f32(inputs, |inputs| g.apply("RotaryEmbedding", self, inputs))
    }

    /// The batch, the tokens, the width of a head, and the pairs that turn.
    fn sizes(&self, inputs: Operands) -> Result<[Dim; 4]> {
        let (input, rank) = (&inputs[0], if inputs.get(POSITIONS).is_some() { 2 } else { 3 });
        ensure!(inputs[1].rank() == rank, InvalidModel, "the tables must have {rank} axes");
        let pairs = inputs[1].shape[rank - 1].clone();
        let (batch, tokens, width) = match (self.layout, self.span, &input.shape[..]) {
            (Layout::TokensFirst, _, [batch, tokens, _, width])
            | (Layout::ByRank(_), _, [batch, _, tokens, width]) => (batch, tokens, width.clone()),
            (Layout::ByRank(Some(heads)), _, [batch, tokens, hidden]) => {
                let divides = hidden.size().is_none_or(|hidden| hidden.is_multiple_of(heads));
                ensure!(divides, InvalidModel, "{input} does not have {heads} heads");
                (batch, tokens, hidden.floor_div(&Dim::of(heads)))
            }
            (_, Span::Whole, [batch, tokens, _]) => (batch, tokens, &pairs * 2),
            _ => bail!(InvalidModel, "{input} must have four axes, or three and num_heads"),
        };
        Ok([batch.clone(), tokens.clone(), width, pairs])
    }
}

impl Op for Rotary {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        (0..POSITIONS).try_for_each(|index| inputs[index].expect_type(&[DType::F32]))?;
        let (input, [batch, tokens, width, pairs]) = (&inputs[0], self.sizes(inputs)?);
        expect_shape("sines", &inputs[2], &inputs[1].shape)?;
        if let [Some(last), Some(width), Some(pairs)] =
            [&input.shape[input.rank() - 1], &width, &pairs].map(Dim::size)
        {
            let span = match self.span {
                Span::Whole => width,
                Span::Elements(span) => span,
                Span::Tables => 2 * pairs,
            };
            ensure!(
                span == 2 * pairs && span <= width && last.is_multiple_of(width),
                InvalidModel,
                "tables of {pairs} columns cannot turn {span} elements of each head of {input}"
            );
        }
        match inputs.get(POSITIONS) {
            None => expect_broadcast_to(&inputs[1], &[batch, tokens, pairs])?,
            Some(positions) => {
                positions.expect_type(&[DType::I64])?;
                let all = if positions.rank() < 2 { vec![1.into()] } else { vec![batch, tokens] };
                expect_broadcast_to(positions, &all)?;
            }
        }
        Ok(vec![input.like()])
    }

    fn prepare(&self, site: &Site, _: Host) -> Kernel {
        let sizes = self.sizes(site.inputs).expect("inferred");
        let [batch, tokens, width, pairs] = sizes.map(|dim| dim.size().expect("concrete"));
        let rotation = Rotation {
            tokens,
            heads: site.inputs[0].count().expect("concrete") / (batch * tokens * width),
            width,
            pairs,
            heads_first: site.inputs[0].rank() == 4 && matches!(self.layout, Layout::ByRank(_)),
            interleaved: self.interleaved,
        };
        let (tables, positions) = (site.inputs[1].sizes(), site.inputs.get(POSITIONS));
        let strides = broadcast_strides(&positions.map_or(tables[..2].to_vec(), Fact::sizes), 2);
        let step = usize::from(positions.is_some_and(|positions| positions.rank() < 2));
        Kernel::fallible(move |call| {
            let positions = call.inputs.optional::<i64>(POSITIONS);
            let valid = 0..tables[0] as i64 - (step * (tokens - 1)) as i64;
            if let Some(position) = positions.into_iter().flatten().find(|at| !valid.contains(at)) {
                bail!(
                    InvalidInput,
                    "position {position} does not fit tables of {} rows",
                    tables[0]
                );
            }
            let row = |sequence: usize, token: usize| {
                let at = sequence * strides[0] + token * strides[1];
                positions.map_or(at, |positions| positions[at] as usize + step * token)
            };
            let operands = [0, 1, 2].map(|index| call.inputs.get(index));
            rotation.run(call.cpu, operands, &row, elements_mut(call.outputs[0]));
            Ok(())
        })
    }
}
