//! Dense row-major tensors, owned and borrowed.

use std::fmt;
use std::sync::Arc;

use crate::shape::byte_size;
use crate::{Buffer, DType, Element, Result, ensure};

/// A dense row-major tensor that owns its elements.
pub struct Tensor {
    dtype: DType,
    shape: Vec<usize>,
    data: Buffer,
    /// Each element of a string tensor is an index into this, so operators move it like a number.
    texts: Option<Arc<[String]>>,
}

impl Tensor {
    /// A tensor of zeros, or of empty strings.
    pub fn zeros(dtype: DType, shape: &[usize]) -> Result<Self> {
        let data = Buffer::zeroed(byte_size(dtype, shape)?)?;
        Ok(Self { dtype, shape: shape.to_vec(), data, texts: None })
    }

    /// A tensor of `strings`, which must fill `shape`.
    pub fn from_strings(shape: &[usize], strings: Vec<String>) -> Result<Self> {
        let (needed, found) = (byte_size(DType::U8, shape)?, strings.len());
        ensure!(
            needed == found,
            InvalidInput,
            "string{shape:?} has {needed} elements, not {found}"
        );
        let indices = Self::from_slice(shape, &Vec::from_iter(0..found as u64))?;
        Ok(Self { dtype: DType::String, texts: Some(strings.into()), ..indices })
    }

    /// The elements, if they are strings.
    pub fn strings(&self) -> Result<impl ExactSizeIterator<Item = &str> + Clone> {
        self.view().strings()
    }

    /// `data` has the size of the shape.
    #[doc(hidden)]
    pub fn from_parts(
        dtype: DType,
        shape: Vec<usize>,
        data: Buffer,
        texts: Option<Arc<[String]>>,
    ) -> Self {
        Self { dtype, shape, data, texts }
    }

    #[doc(hidden)]
    pub fn into_buffer(self) -> Buffer {
        self.data
    }

    /// A copy of `values`, which must fill `shape`.
    pub fn from_slice<T: Element>(shape: &[usize], values: &[T]) -> Result<Self> {
        Self::from_bytes(T::DTYPE, shape, bytemuck::cast_slice(values))
    }

    /// A copy of little-endian `bytes`, which must fill `shape` and need no alignment.
    pub fn from_bytes(dtype: DType, shape: &[usize], bytes: &[u8]) -> Result<Self> {
        check_length(dtype, shape, bytes)?;
        let mut tensor = Self::zeros(dtype, shape)?;
        tensor.data.copy_from_slice(bytes);
        Ok(tensor)
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The elements as bytes.
    pub fn bytes(&self) -> &[u8] {
        &self.data
    }

    /// The elements as bytes, for writing.
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        &mut self.data
    }

    /// The elements, if they are of type `T`.
    pub fn as_slice<T: Element>(&self) -> Result<&[T]> {
        self.view().as_slice()
    }

    /// The elements for writing, if they are of type `T`.
    pub fn as_mut_slice<T: Element>(&mut self) -> Result<&mut [T]> {
        check_type::<T>(self.dtype)?;
        Ok(bytemuck::cast_slice_mut(&mut self.data))
    }

    /// Borrows the tensor.
    pub fn view(&self) -> TensorView<'_> {
        TensorView {
            dtype: self.dtype,
            shape: &self.shape,
            bytes: &self.data,
            texts: self.texts.as_ref(),
        }
    }
}

impl AsRef<[u8]> for Tensor {
    fn as_ref(&self) -> &[u8] {
        &self.data
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.view().fmt(f)
    }
}

/// A dense row-major tensor in someone else's memory.
#[derive(Clone, Copy)]
pub struct TensorView<'a> {
    dtype: DType,
    shape: &'a [usize],
    bytes: &'a [u8],
    texts: Option<&'a Arc<[String]>>,
}

impl<'a> TensorView<'a> {
    /// Borrows `values`, which must fill `shape`.
    pub fn from_slice<T: Element>(shape: &'a [usize], values: &'a [T]) -> Result<Self> {
        Self::from_bytes(T::DTYPE, shape, bytemuck::cast_slice(values))
    }

    /// Borrows `bytes`, which must fill `shape` and start on a multiple of the element size.
    pub fn from_bytes(dtype: DType, shape: &'a [usize], bytes: &'a [u8]) -> Result<Self> {
        check_length(dtype, shape, bytes)?;
        // An empty slice may have any address, yet casts still check it.
        let bytes = if bytes.is_empty() { bytemuck::cast_slice::<u64, u8>(&[]) } else { bytes };
        let size = dtype.size();
        let aligned = bytes.as_ptr().addr().is_multiple_of(size);
        ensure!(aligned, InvalidInput, "{dtype} data must start on a multiple of {size} bytes");
        Ok(Self { dtype, shape, bytes, texts: None })
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The size of each axis.
    pub fn shape(&self) -> &'a [usize] {
        self.shape
    }

    /// The elements as bytes.
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// The elements, if they are of type `T`.
    pub fn as_slice<T: Element>(&self) -> Result<&'a [T]> {
        check_type::<T>(self.dtype)?;
        Ok(bytemuck::cast_slice(self.bytes))
    }

    /// An owned copy.
    pub fn to_tensor(&self) -> Result<Tensor> {
        let mut tensor = Tensor::zeros(self.dtype, self.shape)?;
        tensor.data.copy_from_slice(self.bytes);
        Ok(Tensor { texts: self.texts.cloned(), ..tensor })
    }

    /// The elements, if they are strings.
    pub fn strings(&self) -> Result<impl ExactSizeIterator<Item = &'a str> + Clone + use<'a>> {
        ensure!(
            self.dtype == DType::String,
            InvalidInput,
            "the tensor holds {}, not strings",
            self.dtype
        );
        let texts: &[String] = self.texts.map_or(&[], |texts| texts);
        let indices = bytemuck::cast_slice::<u8, u64>(self.bytes).iter();
        Ok(indices.map(|&index| texts.get(index as usize).map_or("", String::as_str)))
    }

    /// The element at `index` in row-major order, of a tensor that is known to hold strings.
    #[doc(hidden)]
    pub fn string(&self, index: usize) -> &'a str {
        let index = bytemuck::cast_slice::<u8, u64>(self.bytes)[index] as usize;
        self.texts.and_then(|texts| texts.get(index)).map_or("", String::as_str)
    }

    /// The same elements under a shape of the same size.
    #[doc(hidden)]
    pub fn reshaped(self, shape: &'a [usize]) -> Self {
        Self { shape, ..self }
    }
}

impl fmt::Debug for TensorView<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", self.dtype, self.shape)
    }
}

fn check_length(dtype: DType, shape: &[usize], bytes: &[u8]) -> Result<()> {
    ensure!(dtype != DType::String, InvalidInput, "strings cannot be given as bytes");
    let (needed, found) = (byte_size(dtype, shape)?, bytes.len());
    ensure!(needed == found, InvalidInput, "{dtype}{shape:?} takes {needed} bytes, not {found}");
    Ok(())
}

fn check_type<T: Element>(dtype: DType) -> Result<()> {
    ensure!(dtype == T::DTYPE, InvalidInput, "the tensor holds {dtype}, not {}", T::DTYPE);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wrong_lengths_types_and_addresses_are_named() {
        let tensor = Tensor::from_slice(&[3], &[1i32, 2, 3]).unwrap();
        assert_eq!(tensor.as_slice::<i32>().unwrap(), [1, 2, 3]);
        let messages = [
            (tensor.as_slice::<f32>().unwrap_err(), "holds int32, not float32"),
            (Tensor::from_slice(&[2], &[1u8]).unwrap_err(), "uint8[2] takes 2 bytes, not 1"),
            (
                TensorView::from_bytes(DType::I32, &[1], &tensor.bytes()[1..5]).unwrap_err(),
                "multiple of 4 bytes",
            ),
        ];
        for (error, expected) in messages {
            assert!(error.to_string().contains(expected), "{error}");
        }
    }

    #[test]
    fn an_empty_view_needs_no_alignment() {
        let view = TensorView::from_bytes(DType::F64, &[0, 2], &[]).unwrap();
        assert!(view.as_slice::<f64>().unwrap().is_empty());
    }
}
