//! Where each position of a resized axis comes from.

use std::ops::AddAssign;

use despina_kernels::{OUTSIDE, cubic_weight};

#[derive(Clone, Copy, Debug)]
pub(super) enum Method {
    Nearest(Rounding),
    Blend(Blend),
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Rounding {
    HalfDown,
    HalfUp,
    Down,
    Up,
    /// Up on an axis that shrinks, and down on one that grows.
    ByScale,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Blend {
    /// The coefficient, unless it is linear.
    pub cubic: Option<f32>,
    pub antialias: bool,
    pub exclude_outside: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Coordinates {
    HalfPixel,
    HalfPixelSymmetric,
    PytorchHalfPixel,
    Centres,
    Corners,
    Asymmetric,
    Crop,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Axis {
    pub input: usize,
    pub output: usize,
    pub scale: f32,
    /// The start and end of a crop, as fractions.
    pub roi: [f32; 2],
    pub coordinates: Coordinates,
}

impl Axis {
    pub fn is_kept(&self) -> bool {
        self.input == self.output && self.scale == 1.0 && self.roi == [0.0, 1.0]
    }

    /// The place in the input of a position in the output, unless a crop puts it outside.
    ///
    /// It is rounded as in the frameworks that export models, since that decides which is nearest.
    fn source(&self, at: usize) -> Option<f32> {
        let (at, input, output) = (at as f32, self.input as f32, self.output as f32);
        let (centre, alone) = ((at + 0.5) / self.scale, self.output == 1);
        Some(match self.coordinates {
            Coordinates::PytorchHalfPixel | Coordinates::Corners if alone => 0.0,
            Coordinates::HalfPixel | Coordinates::PytorchHalfPixel => centre - 0.5,
            Coordinates::HalfPixelSymmetric => {
                input / 2.0 * (1.0 - output / (self.scale * input)) + centre - 0.5
            }
            Coordinates::Centres => centre,
            Coordinates::Corners => at * (input - 1.0) / (output - 1.0),
            Coordinates::Asymmetric => at / self.scale,
            Coordinates::Crop => {
                let ([start, end], last) = (self.roi, input - 1.0);
                let place = match alone {
                    true => (start + end) / 2.0 * last,
                    false => start * last + at * (end - start) * last / (output - 1.0),
                };
                return (0.0..=last).contains(&place).then_some(place);
            }
        })
    }

    pub fn nearest(&self, rounding: Rounding, sources: &mut [usize]) {
        let round = |place: f32| match rounding {
            Rounding::HalfDown if place.fract() == 0.5 => place.floor(),
            Rounding::HalfDown | Rounding::HalfUp => place.round(),
            Rounding::ByScale if self.scale < 1.0 => place.ceil(),
            Rounding::Down | Rounding::ByScale => place.floor(),
            Rounding::Up => place.ceil(),
        };
        let index = |place: f32| (round(place) as usize).min(self.input - 1);
        let kept = self.is_kept();
        for (at, source) in sources.iter_mut().enumerate() {
            *source = if kept { at } else { self.source(at).map_or(OUTSIDE, index) };
        }
    }
}

impl Blend {
    /// The factor on distances, which widens the filter on an axis that shrinks.
    fn stretch(&self, axis: &Axis) -> f64 {
        if self.antialias { axis.scale.min(1.0).into() } else { 1.0 }
    }

    /// The elements under the filter on each side.
    fn reach(&self, axis: &Axis) -> usize {
        (if self.cubic.is_some() { 2.0 } else { 1.0 } / self.stretch(axis)).ceil() as usize
    }

    pub fn taps(&self, axis: &Axis) -> usize {
        self.reach(axis).saturating_mul(2).min(axis.input)
    }

    /// The weight of what lies beyond an edge goes to the element at that edge.
    pub fn fill_tables<T: Copy + AddAssign>(
        &self,
        axis: &Axis,
        (sources, weights): (&mut [usize], &mut [T]),
        narrow: impl Fn(f64) -> T,
    ) {
        let (stretch, reach, taps) = (self.stretch(axis), self.reach(axis) as i64, self.taps(axis));
        let size = axis.input as i64;
        weights.fill(narrow(0.0));
        for (at, (source, weights)) in
            sources.iter_mut().zip(weights.chunks_exact_mut(taps)).enumerate()
        {
            let Some(place) = axis.source(at) else {
                *source = OUTSIDE;
                continue;
            };
            let weight = |index: i64| {
                let distance = (index as f64 - f64::from(place)) * stretch;
                match self.cubic {
                    _ if self.exclude_outside && !(0..size).contains(&index) => 0.0,
                    Some(a) => cubic_weight(distance, a.into()),
                    None => (1.0 - distance.abs()).max(0.0),
                }
            };
            let floor = place.floor() as i64;
            let under = floor - reach + 1..floor + reach + 1;
            let first = under.start.clamp(0, size - taps as i64);
            let partial = self.antialias || self.exclude_outside;
            let total = partial.then(|| under.clone().map(weight).sum::<f64>());
            let factor = total.filter(|&total| total != 0.0).map_or(1.0, f64::recip);
            for index in under {
                weights[(index.clamp(0, size - 1) - first) as usize] +=
                    narrow(weight(index) * factor);
            }
            *source = first as usize;
        }
    }
}
