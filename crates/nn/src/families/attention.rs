//! Scaled dot-product attention, with grouped heads.

use despina_kernels::{AttentionRules, BlindRows, Fill};
use despina_ops::{Attention, Fit, Wire};
use despina_tensor::{DType, Result, bail, ensure};

use crate::Graph;

/// Which keys a query sees, and how well.
pub struct Sight<'a> {
    /// Added to the scaled scores.
    pub shift: Option<Wire>,
    /// It hides the keys where it is not zero.
    pub mask: Option<Wire>,
    /// How many keys count, in each sequence or in all.
    pub key_lengths: Option<&'a [i64]>,
    /// How far query `i` sees before and after key `i`.
    pub band: Option<[i64; 2]>,
}

/// `layout` spells the axes: batch, sequence, number of heads, depth, and `H` for the last two in
/// one. `heads` counts those of the queries and of the keys; for the latter, zero means as many.
pub fn attention(
    g: &Graph,
    operands: [Wire; 3],
    layout: &str,
    [heads, key_heads]: [i64; 2],
    scale: f64,
    sight: Sight,
) -> Result<Wire> {
    let (heads_first, interleaved) = match layout {
        "BSH" | "BSND" => (false, true),
        "BNSD" => (true, false),
        "BNSD_BSND" => (true, true),
        _ => bail!(
            Unsupported,
            "layout {layout:?} is not supported; BSH, BSND, BNSD and BNSD_BSND are"
        ),
    };
    let key_heads = if key_heads == 0 { heads } else { key_heads };
    ensure!(
        heads > 0 && key_heads > 0 && heads % key_heads == 0,
        InvalidInput,
        "{heads} heads of queries cannot share {key_heads} heads of keys"
    );
    let dtype = g.dtype(operands[0]);
    g.expect_type(operands[0], &[DType::F16, DType::BF16, DType::F32])?;
    let rows = if heads_first { [0, 1, 2, 3] } else { [0, 2, 1, 3] };
    let in_heads = |x: Wire, heads: i64| {
        g.expect_type(x, &[dtype])?;
        g.expect_rank(x, if layout == "BSH" { 3 } else { 4 })?;
        let (shape, heads) = (g.shape(x), heads as usize);
        match shape[..] {
            [b, s, h] if h % heads == 0 => g.reshape(g.widen(x)?, &[b, s, heads, h / heads]),
            [_, _, _, _] if shape[rows[1]] == heads => g.widen(x),
            _ => bail!(InvalidInput, "{} does not have {heads} heads in {layout}", g.name(x)),
        }
    };
    let [q, k, v] = operands;
    let [q, k, v] = [in_heads(q, heads)?, in_heads(k, key_heads)?, in_heads(v, key_heads)?];
    let [batch, heads, queries, _] = rows.map(|axis| g.shape(q)[axis]);
    let scores = [batch, heads, queries, g.shape(k)[rows[2]]];

    let over_scores = |x: Wire, dtype| g.convert(cut_to_scores(g, x, scores)?, dtype);
    let shift = sight.shift.map(|shift| g.float_type(shift).and(over_scores(shift, DType::F32)));
    let mask = sight.mask.map(|mask| {
        g.expect_type(mask, &[DType::Bool, DType::I8, DType::U8])?;
        over_scores(mask, DType::Bool)
    });
    let lengths = sight.key_lengths.map(|lengths| {
        let keys = scores[3] as i64;
        let fit = lengths.iter().all(|length| (0..=keys).contains(length));
        ensure!(
            fit && [1, batch].contains(&lengths.len()),
            InvalidInput,
            "the lengths {lengths:?} must be from 0 to {keys}: one, or one for each sequence"
        );
        g.ints(lengths)
    });
    let band = sight.band.filter(|_| queries > 1);
    ensure!(
        band.iter().flatten().all(|&reach| reach >= 0),
        Unsupported,
        "a negative preTokens or nextTokens is not supported"
    );
    let reach = |reach: i64| Some(reach as usize).filter(|&reach| reach < queries.max(scores[3]));
    let rules = AttentionRules {
        window: band.map_or([None; 2], |band| band.map(reach)),
        fill: Some(Fill { when: true, value: f32::NEG_INFINITY, before_mask: false }),
        blind_rows: BlindRows::Zero,
        ..AttentionRules::default()
    };
    let orders = [rows, [rows[0], rows[1], rows[3], rows[2]], rows];
    let op = Attention { scale: Some(scale as f32), orders, interleaved, rules, fit: Fit::Exact };
    let [shift, mask, lengths] = [shift.transpose()?, mask.transpose()?, lengths.transpose()?];
    let inputs = [Some(q), Some(k), Some(v), shift, mask, None, lengths, None];
    let context = g.convert(g.apply("Attention", op, &inputs)?[0], dtype)?;
    match layout {
        "BSH" => g.reshape(context, &[batch, queries, heads * g.shape(context)[3]]),
        _ => Ok(context),
    }
}

/// Makes a mask broadcast to the scores. It may be made for longer sequences, and one of three axes
/// has a batch but no heads.
fn cut_to_scores(g: &Graph, mask: Wire, scores: [usize; 4]) -> Result<Wire> {
    let shape = match g.shape(mask)[..] {
        // With one query, the rows are those of the sequences.
        [rows, keys] if scores[2] == 1 && rows == scores[0] => [rows, 1, 1, keys],
        [queries, keys] => [1, 1, queries, keys],
        [batch, queries, keys] => [batch, 1, queries, keys],
        [batch, heads, queries, keys] => [batch, heads, queries, keys],
        _ => bail!(InvalidInput, "{} must have 2 to 4 axes", g.name(mask)),
    };
    let fits = |axis: usize| {
        [1, scores[axis]].contains(&shape[axis]) || (axis >= 2 && shape[axis] > scores[axis])
    };
    ensure!((0..4).all(fits), InvalidInput, "{} does not cover scores of {scores:?}", g.name(mask));
    let cut = |mask, axis: usize| g.narrow(mask, axis, 0..shape[axis].min(scores[axis]));
    cut(cut(g.reshape(mask, &shape)?, 2)?, 3)
}
