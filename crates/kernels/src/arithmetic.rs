//! The choices that change how a product rounds.

/// How products and convolutions may be computed. The default is `f32` with every shortcut.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Arithmetic {
    /// Whether both operands are rounded to bfloat16. Sums stay `f32`.
    pub bf16: bool,
    /// Whether a convolution may trade multiplications for additions, by Winograd's method.
    pub winograd: bool,
    /// Whether a matrix product may, by Strassen's.
    pub strassen: bool,
}

impl Arithmetic {
    /// `f32`, with each sum as its definition has it.
    pub const PLAIN: Self = Self { bf16: false, winograd: false, strassen: false };
}

impl Default for Arithmetic {
    fn default() -> Self {
        Self { bf16: false, winograd: true, strassen: true }
    }
}
