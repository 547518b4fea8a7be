//! PyTorch's rules for the type of a result.

use despina_ops::{Cast, Wire};
use despina_tensor::{DType, Result, ensure, error};

use crate::{Graph, Scalar};

/// What can be a tensor or a number.
#[derive(Clone, Copy, Debug)]
pub enum Term {
    Tensor(Wire),
    Scalar(Scalar),
}

impl From<Wire> for Term {
    fn from(wire: Wire) -> Self {
        Self::Tensor(wire)
    }
}

impl<T: Into<Scalar>> From<T> for Term {
    fn from(scalar: T) -> Self {
        Self::Scalar(scalar.into())
    }
}

/// Booleans come before integers, and those before floats.
fn kind(dtype: DType) -> u8 {
    u8::from(dtype != DType::Bool) + u8::from(dtype.is_float())
}

/// Whether a result may be stored as another type: it may lose width, but not its kind.
pub(crate) fn can_cast(from: DType, to: DType) -> bool {
    kind(from) <= kind(to)
}

/// The smallest type of the higher kind that holds all the values of that kind.
fn promote(a: DType, b: DType) -> Result<DType> {
    use DType::*;
    if a == b || kind(a) != kind(b) {
        return Ok(if kind(a) > kind(b) { a } else { b });
    }
    let is_unsigned = |dtype| matches!(dtype, U8 | U16 | U32 | U64);
    let holds = |wide: DType, narrow: DType| {
        let keeps_sign = is_unsigned(narrow) || !is_unsigned(wide);
        wide == narrow || (wide.size() > narrow.size() && kind(wide) == kind(narrow) && keeps_sign)
    };
    let common = [a, b, I16, I32, I64, F32].into_iter().find(|&c| holds(c, a) && holds(c, b));
    common.ok_or_else(|| error!(InvalidInput, "no type holds both {a} and {b}"))
}

/// The type in which the arithmetic of another is done.
fn computed_in(dtype: DType) -> DType {
    match dtype {
        DType::F16 | DType::BF16 => DType::F32,
        DType::Bool => DType::U8,
        other => other,
    }
}

/// The type of a function that takes integers to fractions, as a sine or a quotient does.
pub(crate) fn real(dtype: DType) -> DType {
    if dtype.is_float() { dtype } else { DType::F32 }
}

impl Graph<'_> {
    /// Tensors with axes decide it. Those without, and then scalars, count only if they are of a
    /// higher kind.
    pub fn result_type(&self, terms: &[Term]) -> Result<DType> {
        let mut by_priority = [DType::Bool; 3];
        for term in terms {
            let (priority, dtype) = match *term {
                Term::Tensor(wire) => (usize::from(self.rank(wire)? == 0), self.dtype(wire)),
                Term::Scalar(scalar) => (2, scalar.default_type()),
            };
            by_priority[priority] = promote(by_priority[priority], dtype)?;
        }
        let higher = |first, second| if kind(second) > kind(first) { second } else { first };
        Ok(by_priority.into_iter().fold(DType::Bool, higher))
    }

    /// A term as a tensor of a type. Unlike `cast`, it never skips a rounding.
    pub fn convert(&self, term: impl Into<Term>, to: DType) -> Result<Wire> {
        match term.into() {
            Term::Tensor(wire) if self.dtype(wire) == to => Ok(wire),
            Term::Tensor(wire) => Ok(self.apply("Cast", Cast::to(to), &[Some(wire)])?[0]),
            Term::Scalar(scalar) => self.constant(scalar.tensor(to)?),
        }
    }

    /// A scalar that is to be stored among elements of a type, and so must be in its range.
    pub fn element(&self, value: Scalar, dtype: DType) -> Result<Wire> {
        ensure!(value.fits(dtype), InvalidInput, "the value {value} is out of range for {dtype}");
        self.convert(value, dtype)
    }

    /// A tensor in the type that its own is computed in.
    pub fn widen(&self, wire: Wire) -> Result<Wire> {
        self.convert(wire, computed_in(self.dtype(wire)))
    }

    /// Builds `body` on the terms in the type that `dtype` is computed in, and gives its result
    /// as `dtype`. So a formula on 16-bit floats is rounded once.
    pub fn compute<const N: usize>(
        &self,
        dtype: DType,
        terms: [Term; N],
        body: impl FnOnce([Wire; N]) -> Result<Wire>,
    ) -> Result<Wire> {
        let mut wires = [Wire(0); N];
        for (wire, term) in wires.iter_mut().zip(terms) {
            *wire = self.convert(term, computed_in(dtype))?;
        }
        self.convert(body(wires)?, dtype)
    }

    /// The type of a tensor that must hold floats.
    pub fn float_type(&self, wire: Wire) -> Result<DType> {
        let dtype = self.dtype(wire);
        ensure!(
            dtype.is_float(),
            InvalidInput,
            "{} must hold floats, not {dtype}",
            self.name(wire)
        );
        Ok(dtype)
    }

    /// Checks that a tensor has one of these types.
    pub fn expect_type(&self, wire: Wire, types: &[DType]) -> Result<()> {
        let dtype = self.dtype(wire);
        ensure!(
            types.contains(&dtype),
            InvalidInput,
            "{} must hold {}, not {dtype}",
            self.name(wire),
            Vec::from_iter(types.iter().map(|dtype| dtype.name())).join(" or ")
        );
        Ok(())
    }
}
