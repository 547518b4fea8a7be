//! The types that an operator's parameters can have.

use std::sync::atomic::Ordering::Relaxed;

use despina_nn::{Graph, InPlace, Output, Scalar, View, Wire};
use despina_tensor::{Context, DType, Result, error};

use super::arrays::{List, Values};
use super::executor::{Binding, Role};
use super::tensor::{AclTensor, element_type};
use crate::boundary::{Argument, Text};
use crate::failure::Failure;
use crate::handle::Handle;
use crate::types::Tag;

/// A tensor that is only read.
pub type Tensor = Wire;
pub type Tensors = Vec<Tensor>;
pub type Ints = Vec<i64>;

/// A first phase under way.
pub struct Call<'a, 'b> {
    pub graph: &'a Graph<'b>,
    /// One for each tensor that the graph has been told of, in the same order.
    pub bindings: &'a mut Vec<Binding>,
}

impl Call<'_, '_> {
    /// Notes where a tensor is. The graph must be told of it next.
    pub fn track(&mut self, tensor: &Handle<AclTensor>, role: Role) {
        let (data, offset) = (tensor.data.load(Relaxed), tensor.offset_in_bytes());
        self.bindings.push(Binding { tensor: tensor.id(), role, data, offset });
    }

    fn view(&mut self, tensor: &Handle<AclTensor>, name: &str, role: Role) -> Result<View> {
        self.track(tensor, role);
        tensor.view().context(|| name)
    }
}

/// How a header declares a parameter.
#[cfg(test)]
#[derive(Clone, Copy)]
pub struct Kind {
    pub c_type: &'static str,
    pub optional: bool,
    /// Whether it must be null.
    pub refused: bool,
}

pub trait Parameter: Sized {
    /// What the boundary makes of C's argument.
    type Given: Argument<Failure>;
    #[cfg(test)]
    const KIND: Kind;

    fn bind(given: Self::Given, name: &str, call: &mut Call) -> Result<Self>;
}

/// `self` is no name in Rust.
pub const fn c_name(name: &'static str) -> &'static str {
    if matches!(name.as_bytes(), b"self_") { "self" } else { name }
}

macro_rules! parameters {
    ($(
        $type:ty = $c_type:literal,
        |$given:ident: $raw:ty, $name:pat_param, $call:pat_param| $body:expr;
    )*) => {$(
        impl Parameter for $type {
            type Given = $raw;
            #[cfg(test)]
            const KIND: Kind = Kind { c_type: $c_type, optional: false, refused: false };

            fn bind($given: $raw, $name: &str, $call: &mut Call) -> Result<Self> {
                $body
            }
        }
    )*};
}

parameters! {
    Tensor = "const aclTensor *", |tensor: Handle<AclTensor>, name, call| {
        call.graph.declare_input(name.into(), call.view(&tensor, name, Role::Input)?)
    };
    Output = "aclTensor *", |tensor: Handle<AclTensor>, name, call| {
        call.graph.declare_output(name.into(), call.view(&tensor, name, Role::Output)?)
    };
    InPlace = "aclTensor *", |tensor: Handle<AclTensor>, name, call| {
        call.graph.declare_in_place(name.into(), call.view(&tensor, name, Role::Both)?)
    };
    Tensors = "const aclTensorList *", |list: Handle<List<AclTensor>>, name, call| {
        let members = list.0.iter().enumerate().map(|(index, member)| {
            let name = format!("{name}[{index}]");
            let live = Handle::find(member.0.id(), &name);
            let live = live.map_err(|gone| error!(InvalidInput, "{}", gone.message))?;
            Tensor::bind(live, &name, call)
        });
        members.collect()
    };
    Scalar = "const aclScalar *", |scalar: Handle<Scalar>, _, _| Ok(*scalar);
    Ints = "const aclIntArray *", |array: Handle<Values<i64>>, _, _| Ok(array.0.clone());
    DType = "aclDataType ", |tag: Tag, name, _| element_type(tag).context(|| name);
    String = "const char *", |text: Text, _, _| Ok(text.0.to_string_lossy().into());
    bool = "bool ", |value: bool, _, _| Ok(value);
    i8 = "int8_t ", |value: i8, _, _| Ok(value);
    i32 = "int ", |value: i32, _, _| Ok(value);
    i64 = "int64_t ", |value: i64, _, _| Ok(value);
    f32 = "float ", |value: f32, _, _| Ok(value);
    f64 = "double ", |value: f64, _, _| Ok(value);
}

impl<T: Parameter> Parameter for Option<T>
where
    Option<T::Given>: Argument<Failure>,
{
    type Given = Option<T::Given>;
    #[cfg(test)]
    const KIND: Kind = Kind { optional: true, ..T::KIND };

    fn bind(given: Self::Given, name: &str, call: &mut Call) -> Result<Self> {
        given.map(|given| T::bind(given, name, call)).transpose()
    }
}
