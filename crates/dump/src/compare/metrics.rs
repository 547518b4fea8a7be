//! How far one tensor is from another, by the measures of Ascend's `msaccucmp`.

use despina_tensor::TensorView;

use crate::numbers::for_each_block;

/// An attention mask's values are at least this large, and would hide any error beside them.
const MASK: f64 = 1e4;
/// The worst element shows a fault in a few, but it also strays further by chance.
const WORST_SHARE: f64 = 0.1;

/// With `a` the subject and `b` the reference, over the places where both are finite.
#[derive(Clone, Debug, Default)]
pub struct Metrics {
    pub cosine: f64,
    pub max_absolute: f64,
    pub mean_absolute: f64,
    pub root_mean_square: f64,
    /// The sum, the greatest and the mean of `|a / b - 1|`.
    pub accumulated_relative: f64,
    pub max_relative: f64,
    pub mean_relative: f64,
    /// `|a - b| / |b|`, or 0 if `b` is zero.
    pub distance: f64,
    pub divergence: f64,
    /// Of `a`, and of `b`.
    pub means: [f64; 2],
    pub deviations: [f64; 2],
    /// The places where either is NaN or infinite, and the other is not the same.
    pub unlike_specials: u64,
    /// What decides: the relative distance, or a share of that in the maximum norm if that is more.
    pub error: f64,
    /// The root mean square of `b`, without the values of a mask.
    pub(super) magnitude: f64,
}

#[derive(Default)]
struct Sums {
    count: f64,
    values: [f64; 2],
    squares: [f64; 2],
    product: f64,
    gaps: f64,
    gap_squares: f64,
    /// Of `b`, without the values of a mask.
    scale_squares: f64,
    largest: f64,
}

impl Metrics {
    /// The tensors have equally many elements.
    pub fn of(subject: TensorView, reference: TensorView) -> Self {
        let (mut this, mut sums) = (Self::default(), Sums::default());
        let mut ranges = [[f64::INFINITY, f64::NEG_INFINITY]; 2];
        for_each_block([subject, reference], |[a, b]| {
            for (&a, &b) in a.iter().zip(b) {
                if !(a.is_finite() && b.is_finite()) {
                    this.unlike_specials += u64::from(a != b && !(a.is_nan() && b.is_nan()));
                    continue;
                }
                this.add(&mut sums, a, b);
                for (range, x) in ranges.iter_mut().zip([a, b]) {
                    *range = [range[0].min(x), range[1].max(x)];
                }
            }
        });
        this.divergence =
            if sums.count > 0.0 { divergence([subject, reference], ranges) } else { 0.0 };
        this.finish(&sums)
    }

    fn add(&mut self, sums: &mut Sums, a: f64, b: f64) {
        let gap = (a - b).abs();
        let relative = if b.abs() <= f64::EPSILON { 0.0 } else { gap / b.abs() };
        self.max_absolute = self.max_absolute.max(gap);
        self.max_relative = self.max_relative.max(relative);
        self.accumulated_relative += relative;
        sums.count += 1.0;
        sums.values = [sums.values[0] + a, sums.values[1] + b];
        sums.squares = [sums.squares[0] + a * a, sums.squares[1] + b * b];
        sums.product += a * b;
        sums.gaps += gap;
        sums.gap_squares += gap * gap;
        if a != b || b.abs() < MASK {
            sums.scale_squares += b * b;
            sums.largest = sums.largest.max(b.abs());
        }
    }

    fn finish(self, sums: &Sums) -> Self {
        let (count, norms) = (sums.count.max(1.0), sums.squares.map(f64::sqrt));
        let means = sums.values.map(|sum| sum / count);
        let deviation =
            |side: usize| (sums.squares[side] / count - means[side].powi(2)).max(0.0).sqrt();
        let gap = sums.gap_squares.sqrt();
        Self {
            cosine: match norms {
                _ if count == 1.0 => 1.0,
                [0.0, 0.0] => 1.0,
                [0.0, _] | [_, 0.0] => f64::NAN,
                [a, b] => (sums.product / a / b).min(1.0),
            },
            mean_absolute: sums.gaps / count,
            root_mean_square: gap / count.sqrt(),
            mean_relative: self.accumulated_relative / count,
            distance: if norms[1] == 0.0 { 0.0 } else { gap / norms[1] },
            means,
            magnitude: (sums.scale_squares / count).sqrt(),
            deviations: [deviation(0), deviation(1)],
            error: match (self.unlike_specials, self.max_absolute, sums.largest) {
                (1.., _, _) => f64::INFINITY,
                (_, 0.0, _) => 0.0,
                (_, _, 0.0) => 1.0,
                (_, most, largest) => {
                    (gap / sums.scale_squares.sqrt()).max(WORST_SHARE * most / largest)
                }
            },
            ..self
        }
    }

    /// Each side's mean and deviation, as text.
    pub fn spreads(&self) -> [String; 2] {
        let short = |x: f64| if x.abs() < 1e6 { format!("{x:.3}") } else { format!("{x:.3e}") };
        [0, 1].map(|side| format!("{} ± {}", short(self.means[side]), short(self.deviations[side])))
    }

    /// Under `msaccucmp`'s names, and in its order.
    pub fn named(&self) -> [(&'static str, f64); 13] {
        [
            ("CosineSimilarity", self.cosine),
            ("MaxAbsoluteError", self.max_absolute),
            ("AccumulatedRelativeError", self.accumulated_relative),
            ("RelativeEuclideanDistance", self.distance),
            ("KullbackLeiblerDivergence", self.divergence),
            ("Mean", self.means[0]),
            ("StandardDeviation", self.deviations[0]),
            ("ReferenceMean", self.means[1]),
            ("ReferenceStandardDeviation", self.deviations[1]),
            ("MeanAbsoluteError", self.mean_absolute),
            ("RootMeanSquareError", self.root_mean_square),
            ("MaxRelativeError", self.max_relative),
            ("MeanRelativeError", self.mean_relative),
        ]
    }
}

/// Kullback and Leibler's, once each side is scaled to 0..1, kept above zero, and made to sum to 1.
fn divergence(tensors: [TensorView; 2], ranges: [[f64; 2]; 2]) -> f64 {
    // `max` also takes the floor for the NaN that a constant tensor gives.
    let scaled =
        |x: f64, [least, most]: [f64; 2]| ((x - least) / (most - least)).max(f32::EPSILON.into());
    let (mut totals, mut weighted) = ([0.0; 2], 0.0);
    for_each_block(tensors, |[a, b]| {
        for (&a, &b) in a.iter().zip(b).filter(|(a, b)| a.is_finite() && b.is_finite()) {
            let (p, q) = (scaled(a, ranges[0]), scaled(b, ranges[1]));
            totals = [totals[0] + p, totals[1] + q];
            weighted += p * (p / q).ln();
        }
    });
    (weighted / totals[0] + (totals[1] / totals[0]).ln()).max(0.0)
}
