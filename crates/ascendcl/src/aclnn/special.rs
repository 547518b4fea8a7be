//! Parameters that few operators have.

use std::marker::PhantomData;

use despina_nn::quantized::unpack_nibbles;
use despina_nn::{View, Wire};
use despina_tensor::{DType, Result, bail, ensure};

use super::executor::Role;
#[cfg(test)]
use super::parameter::Kind;
use super::parameter::{Call, Parameter, Tensor};
use super::tensor::AclTensor;
use crate::boundary::Argument;
use crate::failure::Failure;
use crate::handle::Handle;
use crate::types::Tag;

/// Permission to multiply in less precision, of which no use is made.
pub struct CubeMath;

impl Parameter for CubeMath {
    type Given = i8;
    #[cfg(test)]
    const KIND: Kind = i8::KIND;

    fn bind(given: i8, name: &str, _: &mut Call) -> Result<Self> {
        ensure!((0..=3).contains(&given), InvalidInput, "{name} is {given}, not from 0 to 3");
        Ok(Self)
    }
}

/// One that belongs to a feature that is left out, and so must be null.
pub struct Absent<T>(PhantomData<T>);

impl<T: Parameter> Parameter for Absent<T>
where
    Option<T::Given>: Argument<Failure>,
{
    type Given = Option<T::Given>;
    #[cfg(test)]
    const KIND: Kind = Kind { refused: true, ..T::KIND };

    fn bind(given: Self::Given, name: &str, _: &mut Call) -> Result<Self> {
        ensure!(given.is_none(), Unsupported, "{name} is not supported, and must be null");
        Ok(Self(PhantomData))
    }
}

/// A tensor that may also hold `int4`, which it gives as `int8`.
pub struct Weights(pub Wire);

impl Parameter for Weights {
    type Given = Handle<AclTensor>;
    #[cfg(test)]
    const KIND: Kind = Tensor::KIND;

    fn bind(tensor: Self::Given, name: &str, call: &mut Call) -> Result<Self> {
        const INT4: Tag = Tag(29);
        if tensor.dtype != INT4 {
            return Tensor::bind(tensor, name, call).map(Self);
        }
        tensor.expect_plain_format()?;
        let (mut shape, mut strides) = (tensor.shape.clone(), tensor.strides.clone());
        let axes = || 0..shape.len();
        let is_paired = |&axis: &usize| {
            let keeps_pairs = |other| other == axis || shape[other] < 2 || strides[other] % 2 == 0;
            strides[axis] == 1 && shape[axis] % 2 == 0 && axes().all(keeps_pairs)
        };
        let Some(axis) = axes().find(is_paired).filter(|_| tensor.offset.is_multiple_of(2)) else {
            bail!(InvalidInput, "{name} holds int4, so its runs must start and end on whole bytes")
        };
        shape[axis] /= 2;
        strides.iter_mut().for_each(|stride| *stride = stride.div_ceil(2));
        call.track(&tensor, Role::Input);
        let bytes = call.graph.declare_input(name.into(), View::new(DType::I8, shape, strides)?)?;
        unpack_nibbles(call.graph, bytes, axis).map(Self)
    }
}
