//! Tensors that are stored in another order than the one their shape implies.

use crate::shape::{offset, strides};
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

    /// The distance between neighbours along each axis, in elements.
    pub fn strides(&self) -> Vec<usize> {
        self.layout.strides(self.shape())
    }

    /// A row-major copy.
    pub fn to_tensor(&self) -> Result<Tensor> {
        if self.layout == Layout::Plain {
            return self.stored.to_tensor();
        }
        let (strides, size) = (self.strides(), self.dtype().size());
        let mut tensor = Tensor::zeros(self.dtype(), self.shape())?;
        for (index, element) in tensor.bytes_mut().chunks_exact_mut(size).enumerate() {
            let start = offset(index, self.shape(), &strides) * size;
            element.copy_from_slice(&self.bytes()[start..][..size]);
        }
        Ok(tensor)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn channels_last_reads_back_in_the_models_order() {
        let stored = TensorView::from_slice(&[1, 2, 3], &[0i16, 10, 1, 11, 2, 12]).unwrap();
        let plain = StridedView::new(stored, Layout::ChannelsLast).to_tensor().unwrap();
        assert_eq!(plain.as_slice::<i16>().unwrap(), [0, 1, 2, 10, 11, 12]);
    }
}
