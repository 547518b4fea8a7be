//! Tensors that are stored in another order than the one their shape implies.

use crate::shape::strides;
use crate::{DType, Result, Tensor, TensorView};

/// The order in which a tensor's elements are stored. Its shape is the same in every layout.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Layout {
    /// Row-major, as in the model.
    Plain,
    /// Axis 1 is stored innermost: NHWC for a shape of NCHW.
    ChannelsLast,
}

impl Layout {
    /// The distance between neighbours along each axis, in elements.
    pub fn strides(self, shape: &[usize]) -> Vec<usize> {
        if self == Self::Plain || shape.len() < 3 {
            return strides(shape);
        }
        let mut stored = shape.to_vec();
        stored[1..].rotate_left(1);
        let mut strides = strides(&stored);
        strides[1..].rotate_right(1);
        strides
    }
}

/// A borrowed tensor with the shape that it has in the model, whatever order it is stored in.
#[derive(Clone, Copy, Debug)]
pub struct StridedView<'a> {
    stored: TensorView<'a>,
    layout: Layout,
}

impl<'a> StridedView<'a> {
    #[doc(hidden)]
    pub fn new(stored: TensorView<'a>, layout: Layout) -> Self {
        Self { stored, layout }
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.stored.dtype()
    }

    /// The size of each axis, as in the model.
    pub fn shape(&self) -> &'a [usize] {
        self.stored.shape()
    }

    /// Every element once, in the order of [`strides`](Self::strides).
    pub fn bytes(&self) -> &'a [u8] {
        self.stored.bytes()
    }

    /// The same bytes as a dense tensor, for work to which their order does not matter.
    #[doc(hidden)]
    pub fn unordered(&self) -> TensorView<'a> {
        self.stored
    }

    /// The distance between neighbours along each axis, in elements.
    pub fn strides(&self) -> Vec<usize> {
        self.layout.strides(self.shape())
    }

    /// A row-major copy.
    pub fn to_tensor(&self) -> Result<Tensor> {
        if self.layout == Layout::Plain || self.shape().len() < 3 || self.bytes().is_empty() {
            return self.stored.to_tensor();
        }
        let (channels, pixels) = (self.shape()[1], self.shape()[2..].iter().product());
        let mut tensor = Tensor::zeros(self.dtype(), self.shape())?;
        let transpose = match self.dtype().size() {
            1 => channels_first::<1>,
            2 => channels_first::<2>,
            4 => channels_first::<4>,
            _ => channels_first::<8>,
        };
        transpose(self.bytes(), tensor.bytes_mut(), channels, pixels);
        Ok(tensor)
    }
}

impl<'a> From<TensorView<'a>> for StridedView<'a> {
    fn from(view: TensorView<'a>) -> Self {
        Self::new(view, Layout::Plain)
    }
}

/// For elements of `SIZE` bytes.
fn channels_first<const SIZE: usize>(from: &[u8], to: &mut [u8], channels: usize, pixels: usize) {
    /// The cache lines of this many pixels stay near while each channel takes its elements.
    const BLOCK: usize = 64;
    let (from, to) = (from.as_chunks::<SIZE>().0, to.as_chunks_mut::<SIZE>().0);
    for (from, to) in from.chunks(channels * pixels).zip(to.chunks_mut(channels * pixels)) {
        for (index, block) in from.chunks(BLOCK * channels).enumerate() {
            for (channel, plane) in to.chunks_mut(pixels).enumerate() {
                let sources = block.chunks_exact(channels).map(|pixel| pixel[channel]);
                plane[index * BLOCK..].iter_mut().zip(sources).for_each(|(to, from)| *to = from);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn channels_last_reads_back_in_the_models_order() {
        let shape = [2, 3, 9, 11];
        let stored = Vec::from_iter(0..2 * 3 * 9 * 11i16);
        let stored = TensorView::from_slice(&shape, &stored).unwrap();
        let plain = StridedView::new(stored, Layout::ChannelsLast).to_tensor().unwrap();
        for (index, &found) in (0..).zip(plain.as_slice::<i16>().unwrap()) {
            let (image, channel, pixel) = (index / 297, index / 99 % 3, index % 99);
            assert_eq!(found, image * 297 + pixel * 3 + channel);
        }
    }
}
