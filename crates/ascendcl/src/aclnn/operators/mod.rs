//! The operators, by family. A declaration gives the two exported phases, the header's text and the
//! row in the manual: after a change, run `UPDATE_DOCS=1 cargo test -p despina-ascendcl manual`.

mod activation;
mod arithmetic;
mod attention;
mod creation;
mod ctc;
mod image;
mod indexing;
mod logic;
mod movement;
mod normalization;
mod product;
mod reduction;
mod rotary;
mod silent_check;
mod unary;

#[cfg(test)]
pub const FAMILIES: &[&[super::manual::Declaration]] = &[
    activation::DECLARATIONS,
    arithmetic::DECLARATIONS,
    attention::DECLARATIONS,
    creation::DECLARATIONS,
    ctc::DECLARATIONS,
    image::DECLARATIONS,
    indexing::DECLARATIONS,
    logic::DECLARATIONS,
    movement::DECLARATIONS,
    normalization::DECLARATIONS,
    product::DECLARATIONS,
    reduction::DECLARATIONS,
    rotary::DECLARATIONS,
    silent_check::DECLARATIONS,
    unary::DECLARATIONS,
];

/// Declares operators. Each has a line for the manual, the stem of its header, its name, its
/// parameters as C has them, and what it adds to the graph:
///
/// ```text
/// operators! { |g|
///     /// `torch.mul`
///     "mul" Mul(self_: Tensor, other: Tensor, out: Output) => g.write(out, mul(g, self_, other)?);
/// }
/// ```
///
/// The types are [`Parameter`](super::parameter::Parameter)s. The name of one that is both read and
/// written ends in `Ref`.
macro_rules! operators {
    (|$g:ident| $(
        $(#[doc = $doc:literal])*
        $stem:literal $name:ident($($arg:ident: $type:ty),* $(,)?) => $body:expr;
    )*) => {
        #[cfg(test)]
        pub const DECLARATIONS: &[$crate::aclnn::manual::Declaration] = &[$(
            $crate::aclnn::manual::Declaration {
                stem: $stem,
                name: stringify!($name),
                meaning: concat!($($doc),*),
                parameters: &[$((
                    $crate::aclnn::parameter::c_name(stringify!($arg)),
                    <$type as $crate::aclnn::parameter::Parameter>::KIND,
                )),*],
            }
        ),*];

        $(
            #[allow(non_snake_case)]
            const _: () = {
                use std::ffi::c_void;

                use $crate::aclnn::executor;
                use $crate::aclnn::parameter::{Parameter, c_name};
                use $crate::boundary::{Argument, guard};
                use $crate::failure::Failure;

                const SECOND: &str = concat!("aclnn", stringify!($name));
                const FIRST: &str = concat!("aclnn", stringify!($name), "GetWorkspaceSize");

                #[unsafe(export_name = concat!("aclnn", stringify!($name), "GetWorkspaceSize"))]
                unsafe extern "C" fn first_phase(
                    $($arg: <<$type as Parameter>::Given as Argument<Failure>>::Raw,)*
                    size: *mut u64,
                    executor: *mut *mut c_void,
                ) -> i32 {
                    guard::<()>(FIRST, || {
                        // SAFETY: the header states what C must pass.
                        let ($($arg,)* size, executor) = unsafe {(
                            $(<<$type as Parameter>::Given as Argument<Failure>>::read($arg, c_name(stringify!($arg)))?,)*
                            Argument::<Failure>::read(size, "workspaceSize")?,
                            Argument::<Failure>::read(executor, "executor")?,
                        )};
                        executor::plan(SECOND, size, executor, Box::new(|call| {
                            $(#[allow(unused_variables, reason = "binding some is all their use")]
                            let $arg = <$type>::bind($arg, c_name(stringify!($arg)), call)?;)*
                            let $g = call.graph;
                            $body
                        }))
                    })
                }

                #[unsafe(export_name = concat!("aclnn", stringify!($name)))]
                extern "C" fn second_phase(
                    workspace: *mut c_void,
                    size: u64,
                    executor: *const c_void,
                    stream: *const c_void,
                ) -> i32 {
                    executor::launch(SECOND, workspace, size, executor, stream)
                }
            };
        )*
    };
}
pub(crate) use operators;
