//! The geometry of a window that slides over an image.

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
    /// The height of a one-dimensional signal.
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

    /// The elements of the input under the window of `output`, however long the padding is.
    #[inline]
    pub(crate) fn covered(&self, output: usize) -> impl Iterator<Item = usize> {
        let first = self.padding.saturating_sub(output * self.stride).div_ceil(self.dilation);
        (first..self.taps).map_while(move |tap| self.tap(self.origin(output), tap))
    }

    fn is_pointwise(&self) -> bool {
        (self.taps, self.stride, self.padding, self.output) == (1, 1, 0, self.input)
    }
}

/// A window over a batch of channels-last images.
#[derive(Clone, Copy, Debug)]
pub struct Window {
    pub batch: usize,
    /// Of the input.
    pub channels: usize,
    pub y: WindowAxis,
    pub x: WindowAxis,
}

impl Window {
    pub fn taps(&self) -> usize {
        self.y.taps * self.x.taps
    }

    pub fn output_pixels(&self) -> usize {
        self.batch * self.y.output * self.x.output
    }

    /// Whether each output pixel reads the input pixel in its place, and no other.
    pub fn is_pointwise(&self) -> bool {
        self.y.is_pointwise() && self.x.is_pointwise()
    }

    /// The image, row and column of an output pixel.
    #[inline]
    pub(crate) fn locate(&self, pixel: usize) -> [usize; 3] {
        let line = pixel / self.x.output;
        [line / self.y.output, line % self.y.output, pixel % self.x.output]
    }

    /// Where a pixel starts in the input.
    #[inline]
    pub(crate) fn offset(&self, image: usize, y: usize, x: usize) -> usize {
        ((image * self.y.input + y) * self.x.input + x) * self.channels
    }
}
