//! `aclnn`: single operators, each in two phases, and the objects that are their arguments.

mod arrays;
mod dumped;
mod executor;
#[cfg(test)]
mod manual;
mod operators;
mod parameter;
mod run;
mod special;
mod tensor;

use crate::boundary::{Text, export};
use crate::lifecycle::checked_config;

/// What a file of operators needs.
mod prelude {
    pub use despina_nn::{InPlace, Output, Scalar};
    pub use despina_tensor::{DType, Result, ensure};

    pub(crate) use super::operators::operators;
    pub use super::parameter::{Ints, Tensor, Tensors};
}

export! {
    /// Operators need no start-up of their own, so this only checks the file.
    fn aclnnInit(configPath: Option<Text>) {
        let path = configPath.filter(|path| !path.0.is_empty());
        path.map_or(Ok(()), |path| checked_config(path.path()).map(drop))
    }

    fn aclnnFinalize() {
        Ok(())
    }
}
