//! Scalars, arrays of numbers, and lists of tensors and scalars. Each holds copies of its values.

use std::ffi::c_void;

use despina_nn::Scalar;

use super::tensor::{AclTensor, element_type};
use crate::boundary::{Array, Out, export};
use crate::failure::{Code, Coded, Result};
use crate::handle::{Handle, Object, Owned};
use crate::types::Tag;

pub struct Values<T>(pub Vec<T>);

/// It owns its members: they are destroyed with it.
pub type List<T> = Values<Owned<T>>;

impl Object for Scalar {
    const NAME: &str = "aclScalar";
}

/// # Safety
/// `size` must be the length that the caller of the C function gave.
unsafe fn numbers<T: Clone>(value: &Array<T>, size: usize) -> Result<Vec<T>> {
    // SAFETY: the same promise.
    Ok(unsafe { value.first(size) }?.into())
}

/// # Safety
/// As for [`numbers`].
unsafe fn members<T: Object>(value: &Array<*const c_void>, size: usize) -> Result<Vec<Owned<T>>> {
    // SAFETY: the same promise.
    let raw = unsafe { value.first(size) }?.iter().enumerate();
    let members = raw.map(|(index, raw)| Handle::find(raw.addr(), format_args!("value[{index}]")));
    // Only a list that comes to be takes them over.
    Ok(members.collect::<Result<Vec<_>>>()?.into_iter().map(Owned).collect())
}

macro_rules! containers {
    ($(
        $name:literal: $item:ty = $read:ident($raw:ty), $create:ident, $destroy:ident, $size:ident;
    )*) => {$(
        impl Object for Values<$item> {
            const NAME: &str = $name;
        }

        export! {
            fn $create(value: Array<$raw>, size: usize) -> Handle<Values<$item>> {
                // SAFETY: it is the caller's length.
                Ok(Handle::new(Values(unsafe { $read(&value, size) }?)))
            }

            fn $destroy(array: Option<Handle<Values<$item>>>) {
                array.map_or(Ok(()), |array| array.destroy())
            }

            fn $size(array: Handle<Values<$item>>, size: Out<u64>) {
                size.set(array.0.len() as u64)
            }
        }
    )*};
}

containers! {
    "aclIntArray": i64 = numbers(i64), aclCreateIntArray, aclDestroyIntArray, aclGetIntArraySize;
    "aclFloatArray": f32 = numbers(f32),
        aclCreateFloatArray, aclDestroyFloatArray, aclGetFloatArraySize;
    "aclBoolArray": u8 = numbers(u8), aclCreateBoolArray, aclDestroyBoolArray, aclGetBoolArraySize;
    "aclTensorList": Owned<AclTensor> = members(*const c_void),
        aclCreateTensorList, aclDestroyTensorList, aclGetTensorListSize;
    "aclScalarList": Owned<Scalar> = members(*const c_void),
        aclCreateScalarList, aclDestroyScalarList, aclGetScalarListSize;
}

export! {
    fn aclCreateScalar(value: Array<u8>, dataType: Tag) -> Handle<Scalar> {
        let dtype = element_type(dataType).coded(Code::UnsupportedDataType)?;
        // SAFETY: the caller points to one element of this type.
        Ok(Handle::new(Scalar::from_bytes(dtype, unsafe { value.first(dtype.size()) }?)?))
    }

    fn aclDestroyScalar(scalar: Option<Handle<Scalar>>) {
        scalar.map_or(Ok(()), |scalar| scalar.destroy())
    }
}
