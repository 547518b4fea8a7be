//! The geometry of a window that slides over a signal, an image or a volume.

use std::ops::Range;

/// One spatial axis of a convolution or a pooling.
#[derive(Clone, Copy, Debug)]
pub struct WindowAxis {
    pub input: usize,
    pub output: usize,
    pub taps: usize,
    pub stride: usize,
    pub dilation: usize,
    /// The padding before the first element. What comes after follows from `output`.
    pub padding: usize,
}

impl WindowAxis {
    /// The depth of an image, and the height of a signal.
    pub const FLAT: Self =
        Self { input: 1, output: 1, taps: 1, stride: 1, dilation: 1, padding: 0 };

    /// Where the first tap of `output` falls. Before the input it has wrapped round.
    #[inline]
    pub(crate) fn origin(&self, output: usize) -> usize {
        (output * self.stride).wrapping_sub(self.padding)
    }

    /// Where a tap falls, unless that is in the padding.
    #[inline]
    pub(crate) fn tap(&self, origin: usize, tap: usize) -> Option<usize> {
        Some(origin.wrapping_add(tap * self.dilation)).filter(|&at| at < self.input)
    }

    /// The taps of `output` that are not in the padding.
    #[inline]
    pub fn live_taps(&self, output: usize) -> Range<usize> {
        let taps_before = |bound: usize| match bound.saturating_sub(output * self.stride) {
            room if room >= self.span() => self.taps,
            room if self.dilation == 1 => room,
            room => room.div_ceil(self.dilation),
        };
        taps_before(self.padding)..taps_before(self.padding + self.input)
    }

    /// The elements of the input under the window of `output`, however long the padding is.
    #[inline]
    pub(crate) fn covered(&self, output: usize) -> impl Iterator<Item = usize> {
        let origin = self.origin(output);
        self.live_taps(output).map(move |tap| origin.wrapping_add(tap * self.dilation))
    }

    /// The outputs whose windows meet no padding.
    pub(crate) fn interior(&self) -> Range<usize> {
        let travel = (self.padding + self.input).checked_sub(self.span());
        self.padding.div_ceil(self.stride)..travel.map_or(0, |travel| travel / self.stride + 1)
    }

    #[inline]
    pub(crate) fn span(&self) -> usize {
        (self.taps - 1) * self.dilation + 1
    }

    fn is_pointwise(&self) -> bool {
        (self.taps, self.stride, self.padding, self.output) == (1, 1, 0, self.input)
    }
}

/// A window over a batch of channels-last volumes. Images and signals have [flat] leading axes.
///
/// [flat]: WindowAxis::FLAT
#[derive(Clone, Copy, Debug)]
pub struct Window {
    pub batch: usize,
    /// Of the input.
    pub channels: usize,
    pub z: WindowAxis,
    pub y: WindowAxis,
    pub x: WindowAxis,
}

impl Window {
    /// It saturates, since a pooling window has no weights to bound it.
    pub fn taps(&self) -> usize {
        self.z.taps.saturating_mul(self.y.taps).saturating_mul(self.x.taps)
    }

    pub fn input_pixels(&self) -> usize {
        self.batch * self.z.input * self.y.input * self.x.input
    }

    pub fn output_pixels(&self) -> usize {
        self.batch * self.z.output * self.y.output * self.x.output
    }

    /// Whether each output pixel reads the input pixel in its place, and no other.
    pub fn is_pointwise(&self) -> bool {
        self.z.is_pointwise() && self.y.is_pointwise() && self.x.is_pointwise()
    }

    /// The image, plane, row and column of an output pixel.
    #[inline]
    pub(crate) fn locate(&self, pixel: usize) -> [usize; 4] {
        let line = pixel / self.x.output;
        let sheet = line / self.y.output;
        let (image, plane) = match self.z.output {
            1 => (sheet, 0),
            planes => (sheet / planes, sheet % planes),
        };
        [image, plane, line % self.y.output, pixel % self.x.output]
    }

    /// Cuts output pixels at the ends of rows. Each piece is its image, plane and row, and columns.
    #[inline]
    pub(crate) fn lines(
        &self,
        mut pixels: Range<usize>,
    ) -> impl Iterator<Item = ([usize; 3], Range<usize>)> {
        std::iter::from_fn(move || {
            let [image, plane, row, column] = self.locate(pixels.clone().next()?);
            let len = pixels.len().min(self.x.output - column);
            pixels.start += len;
            Some(([image, plane, row], column..column + len))
        })
    }

    /// Where a pixel starts in the input.
    #[inline]
    pub(crate) fn offset(&self, image: usize, z: usize, y: usize, x: usize) -> usize {
        (((image * self.z.input + z) * self.y.input + y) * self.x.input + x) * self.channels
    }
}
