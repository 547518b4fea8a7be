//! Rotary position embeddings, with a cosine and a sine for each element.

use despina_ops::Wire;
use despina_tensor::{Result, Tensor, bail};

use super::movement::flip;
use crate::{Graph, Term};

/// Turns pairs on the last axis: those half its length apart in mode 0, and neighbours in mode 1.
pub fn rotary(g: &Graph, x: Wire, cos: Wire, sin: Wire, mode: i64) -> Result<Wire> {
    let shape = g.shape(x);
    let Some(width) = shape.last().filter(|&width| width % 2 == 0) else {
        bail!(InvalidInput, "the last axis of {} must have an even size", g.name(x))
    };
    let (pairs, signs, within_pair) = match mode {
        0 => ([2, width / 2], &[2, 1][..], -2),
        1 => ([width / 2, 2], &[2][..], -1),
        _ => bail!(InvalidInput, "mode is {mode}, not 0 or 1"),
    };
    for table in [cos, sin] {
        g.float_type(table)?;
        let own = g.expect_broadcast(table, &shape)?;
        g.expect_shape(table, &[&own[..own.len().saturating_sub(1)], &[*width]].concat())?;
    }
    let paired = |wire| {
        let shape = g.shape(wire);
        g.reshape(wire, &[&shape[..shape.len() - 1], &pairs].concat())
    };
    g.compute(g.float_type(x)?, [x, cos, sin].map(Term::from), |[x, cos, sin]| {
        // The signs go to the sines, which the heads usually share.
        let signs =
            g.convert(g.constant(Tensor::from_slice(signs, &[-1f32, 1.0])?)?, g.dtype(x))?;
        let partners = flip(g, paired(x)?, &[within_pair])?;
        let turned = g.op("Mul", [partners, g.op("Mul", [paired(sin)?, signs])?])?;
        g.op("Add", [g.op("Mul", [x, cos])?, g.reshape(turned, &shape)?])
    })
}
