//! One frame of each recursion.
//!
//! Position `i` of a target has two states: the blank before label `i`, and that label. The last
//! position has only a blank; its label, and those that pad the last vector, are never emitted.

use super::floats::{Floats, Real};
use super::probability::Probability;

/// The states of a vector of positions.
#[derive(Clone, Copy)]
pub(super) struct States<F: Floats> {
    pub blank: Probability<F>,
    pub label: Probability<F>,
}

/// The probabilities that one frame gives to the blank, and to each position's label.
pub(super) struct Emissions<'a, F: Floats> {
    pub blank: Probability<F>,
    pub labels: &'a [Probability<F>],
}

/// Puts all the probability on the blank of one position.
#[inline(always)]
pub(super) fn start<F: Floats>(f: F, row: &mut [States<F>], position: usize) {
    let zero = Probability::zero(f);
    row.fill(States { blank: zero, label: zero });
    let mut logarithms = [F::Real::of(f64::NEG_INFINITY); crate::simd::MAX_LANES];
    logarithms[position % F::LANES] = F::Real::of(0.0);
    row[position / F::LANES].blank = Probability::from_ln(f, f.load(&logarithms));
}

#[inline(always)]
pub(super) fn normalize<F: Floats>(row: &mut [States<F>]) {
    for states in row {
        *states = States { blank: states.blank.normalized(), label: states.label.normalized() };
    }
}

/// Takes alpha one frame on. `repeats` is negative where a label equals the one before it, and so
/// can be reached only through the blank between them.
#[inline(always)]
pub(super) fn advance<F: Floats>(
    f: F,
    alpha: &mut [States<F>],
    repeats: &[F::V],
    emissions: &Emissions<F>,
) {
    let mut below = Probability::zero(f);
    for ((states, &repeats), &emission) in alpha.iter_mut().zip(repeats).zip(emissions.labels) {
        let States { blank, label } = *states;
        let into_blank = blank + below.window(label, F::LANES - 1);
        let into_label = label + blank.where_negative(repeats, into_blank);
        *states = States { blank: into_blank * emissions.blank, label: into_label * emission };
        below = label;
    }
}

/// The logarithm of the probability of the whole target, from alpha at the last frame.
#[inline(always)]
pub(super) fn log_likelihood<F: Floats>(f: F, alpha: &[States<F>], labels: usize) -> f64 {
    let (vector, lane) = (labels / F::LANES, labels % F::LANES);
    let below = if vector == 0 { Probability::zero(f) } else { alpha[vector - 1].label };
    let total = alpha[vector].blank + below.window(alpha[vector].label, F::LANES - 1);
    let mut lanes = [F::Real::of(0.0); crate::simd::MAX_LANES];
    f.store(&mut lanes, total.ln());
    lanes[lane].into()
}

/// Takes beta one frame back, and turns that frame's alpha into the probability of all the paths
/// through each state. Gives the largest exponent among those.
#[inline(always)]
pub(super) fn retreat<F: Floats>(
    f: F,
    beta: &mut [States<F>],
    repeats: &[F::V],
    emissions: &Emissions<F>,
    alpha: &mut [States<F>],
) -> f64 {
    let mut above = Probability::zero(f);
    let mut peak = above.exponent;
    let positions = beta.iter_mut().zip(repeats).zip(emissions.labels).zip(alpha);
    for (((states, &repeats), &emission), alpha) in positions.rev() {
        let States { blank, label } = *states;
        let from_blank = blank + label;
        let entry = blank.where_negative(repeats, from_blank);
        let from_label = label + entry.window(above, 1);
        *states = States { blank: from_blank * emissions.blank, label: from_label * emission };
        *alpha = States { blank: alpha.blank * from_blank, label: alpha.label * from_label };
        peak = f.max(peak, f.max(alpha.blank.exponent, alpha.label.exponent));
        above = entry;
    }
    f.largest(peak)
}

/// Divides `amount` among the states in proportion to the `paths` through them. Writes the share
/// of each label, and gives that of all the blanks.
#[inline(always)]
pub(super) fn apportion<F: Floats>(
    f: F,
    amount: f64,
    (paths, peak): (&[States<F>], f64),
    shares: &mut [F::Real],
) -> F::Real {
    let (peak, mut blanks, mut labels) = (f.splat(peak), f.splat(0.0), f.splat(0.0));
    for (states, shares) in paths.iter().zip(shares.chunks_exact_mut(F::LANES)) {
        let share = states.label.in_units_of(peak);
        (blanks, labels) = (blanks + states.blank.in_units_of(peak), labels + share);
        f.store(shares, share);
    }
    // The frame's own total, not the likelihood: rounding that both have in common cancels.
    let (blanks, labels) = (f.sum(blanks), f.sum(labels));
    let scale = 1.0 / (blanks + labels);
    for shares in shares.chunks_exact_mut(F::LANES) {
        f.store(shares, f.load(shares) * f.splat(scale) * f.splat(amount));
    }
    F::Real::of(blanks * scale * amount)
}
