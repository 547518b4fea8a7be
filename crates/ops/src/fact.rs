//! What is known about a tensor before it is computed.

use std::fmt;
use std::ops::Index;
use std::sync::Arc;

use despina_tensor::shape::{List, MAX_RANK, byte_size};
use despina_tensor::{Container, DType, Dim, Error, ErrorKind, Result, Tensor, ensure, error};

/// Constants of up to this many bytes live with the graph, where passes can read them.
pub const SMALL_CONSTANT: usize = 1024;

#[derive(Clone, Debug)]
pub struct Fact {
    pub dtype: DType,
    pub shape: Vec<Dim>,
    /// Before a run, only ever of a small tensor or of strings.
    pub value: Option<Value>,
    /// If not, the shape is empty and means nothing. A kernel's shape rule sees only ranked tensors.
    pub ranked: bool,
    /// The type and the shape are those of what it holds.
    pub container: Container,
}

#[derive(Clone, Debug)]
pub enum Value {
    Constant(Arc<Tensor>),
    /// Integers that depend on the open axes of the model's inputs. Booleans are 0 or 1.
    Symbolic(Arc<[Dim]>),
}

impl Fact {
    pub fn new(dtype: DType, shape: Vec<Dim>) -> Self {
        Self { dtype, shape, value: None, ranked: true, container: Container::Tensor }
    }

    pub fn unranked(dtype: DType) -> Self {
        Self { ranked: false, ..Self::new(dtype, Vec::new()) }
    }

    /// A tensor whose sizes only a run can tell.
    pub fn of_rank(dtype: DType, rank: usize) -> Self {
        Self::new(dtype, vec![Dim::unknown(); rank])
    }

    pub fn within(self, container: Container) -> Self {
        Self { container, ..self }
    }

    /// Whether it is one tensor, of a known rank.
    pub fn is_shaped(&self) -> bool {
        self.ranked && self.container == Container::Tensor
    }

    pub fn sized(dtype: DType, shape: &[usize]) -> Self {
        Self::new(dtype, shape.iter().map(|&size| Dim::of(size)).collect())
    }

    pub fn constant(tensor: Arc<Tensor>) -> Self {
        let fact = Self::sized(tensor.dtype(), tensor.shape());
        Self { value: Some(Value::Constant(tensor)), ..fact }
    }

    /// The same type and shape, with no value.
    pub fn like(&self) -> Self {
        Self { value: None, ..self.clone() }
    }

    /// This `int32`, `int64` or `bool` tensor holding `ints`: a constant, if all of them are known.
    pub fn holding(self, ints: Vec<Dim>) -> Result<Self> {
        ensure!(
            ints.iter().all(Dim::is_valid),
            InvalidModel,
            "arithmetic on shapes overflows or divides by zero"
        );
        let Some(known) = ints.iter().map(Dim::known).collect::<Option<Vec<_>>>() else {
            return Ok(Self { value: Some(Value::Symbolic(ints.into())), ..self });
        };
        let tensor = match self.dtype {
            DType::I32 => {
                Tensor::from_slice(&self.sizes(), &Vec::from_iter(known.iter().map(|&x| x as i32)))
            }
            DType::Bool => {
                let flags = Vec::from_iter(known.iter().map(|&x| u8::from(x != 0)));
                Tensor::from_bytes(DType::Bool, &self.sizes(), &flags)
            }
            _ => Tensor::from_slice(&self.sizes(), &known),
        };
        Ok(Self::constant(Arc::new(tensor?)))
    }

    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    pub fn known_sizes(&self) -> Option<Vec<usize>> {
        self.shape.iter().map(Dim::size).collect::<Option<_>>().filter(|_| self.is_shaped())
    }

    /// The shape of a fact that is concrete, as all those of a plan are.
    pub fn sizes(&self) -> Vec<usize> {
        self.known_sizes().expect("a concrete shape")
    }

    /// The number of elements, if it is known.
    pub fn count(&self) -> Option<usize> {
        Dim::product(&self.shape).size().filter(|_| self.is_shaped())
    }

    /// The size in bytes, if it is known.
    pub fn bytes(&self) -> Option<usize> {
        self.count()?.checked_mul(self.dtype.size())
    }

    /// Refuses a shape that no tensor can have.
    pub fn validate(&self) -> Result<()> {
        let rank = self.rank();
        ensure!(
            rank <= MAX_RANK,
            InvalidModel,
            "a tensor has {rank} axes; the limit is {MAX_RANK}"
        );
        ensure!(
            self.shape.iter().all(Dim::is_valid),
            OutOfMemory,
            "the size of {self} overflows; if that is only so with open axes, fix the input shapes"
        );
        let negative = self.shape.iter().any(|dim| dim.known().is_some_and(i64::is_negative));
        ensure!(!negative, InvalidModel, "{self} has a negative size");
        let known = Vec::from_iter(self.shape.iter().filter_map(Dim::size));
        byte_size(self.dtype, &known).map(drop)
    }

    pub fn tensor(&self) -> Option<&Arc<Tensor>> {
        match self.value.as_ref()? {
            Value::Constant(tensor) => Some(tensor),
            Value::Symbolic(_) => None,
        }
    }

    /// The elements of an `int32` or `int64` tensor, if they are known or symbolic.
    pub fn ints(&self) -> Option<Vec<Dim>> {
        match self.value.as_ref()? {
            Value::Symbolic(dims) => Some(dims.to_vec()),
            Value::Constant(tensor) if self.dtype == DType::I32 => {
                Some(tensor.as_slice::<i32>().ok()?.iter().map(|&x| i64::from(x).into()).collect())
            }
            Value::Constant(tensor) => {
                Some(tensor.as_slice::<i64>().ok()?.iter().map(|&x| x.into()).collect())
            }
        }
    }

    /// The value of a constant with one `float32` or integer element.
    pub fn number(&self) -> Option<f32> {
        match (self.tensor()?.as_slice::<f32>(), self.ints().as_deref()) {
            (Ok(&[value]), _) => Some(value),
            (_, Some([value])) => Some(value.known()? as f32),
            _ => None,
        }
    }

    /// The index of an axis that may count from the end.
    pub fn axis(&self, axis: i64) -> Result<usize> {
        resolve_axis(axis, self.rank())
            .ok_or_else(|| error!(InvalidModel, "{self} has no axis {axis}"))
    }

    pub(crate) fn expect_type(&self, supported: &[DType]) -> Result<()> {
        let found = self.dtype;
        ensure!(
            supported.contains(&found),
            Unsupported,
            "type {found} is not supported, only {}",
            List(supported)
        );
        Ok(())
    }

    pub(crate) fn expect_same_type(&self, other: &Self) -> Result<()> {
        ensure!(
            self.dtype == other.dtype,
            InvalidModel,
            "{self} and {other} must have the same type"
        );
        Ok(())
    }
}

pub(crate) fn resolve_axis(axis: i64, rank: usize) -> Option<usize> {
    let index = if axis < 0 { axis + rank as i64 } else { axis };
    usize::try_from(index).ok().filter(|&index| index < rank)
}

/// Marks `axes` among `rank`, and refuses any that is out of range or repeated.
pub(crate) fn mark_axes(axes: &[i64], rank: usize) -> Result<Vec<bool>> {
    let mut marked = vec![false; rank];
    for &axis in axes {
        let index = resolve_axis(axis, rank).filter(|&index| !marked[index]);
        let index = index
            .ok_or_else(|| error!(InvalidModel, "{axes:?} are not distinct axes of rank {rank}"))?;
        marked[index] = true;
    }
    Ok(marked)
}

/// NumPy's broadcasting.
pub(crate) fn broadcast(a: &[Dim], b: &[Dim]) -> Result<Vec<Dim>> {
    let (long, short) = if a.len() >= b.len() { (a, b) } else { (b, a) };
    let (leading, aligned) = long.split_at(long.len() - short.len());
    let common = aligned.iter().zip(short).map(|(a, b)| a.broadcast(b));
    let shape = leading.iter().cloned().map(Some).chain(common).collect::<Option<_>>();
    shape.ok_or_else(|| error!(InvalidModel, "shapes {} and {} do not broadcast", List(a), List(b)))
}

/// Checks that `fact` broadcasts to `shape` without enlarging it.
pub(crate) fn expect_broadcast_to(fact: &Fact, shape: &[Dim]) -> Result<()> {
    let mut pairs = fact.shape.iter().rev().zip(shape.iter().rev());
    let fits = fact.rank() <= shape.len()
        && pairs.all(|(own, to)| own.known() == Some(1) || !own.conflicts_with(to));
    ensure!(fits, InvalidModel, "{fact} does not broadcast to {}", List(shape));
    Ok(())
}

/// Checks that `fact` can have exactly `shape`.
pub(crate) fn expect_shape(role: &str, fact: &Fact, shape: &[Dim]) -> Result<()> {
    let fits = fact.rank() == shape.len()
        && !fact.shape.iter().zip(shape).any(|(a, b)| a.conflicts_with(b));
    ensure!(
        fits,
        InvalidModel,
        "the {role} must have the shape {}, not {}",
        List(shape),
        List(&fact.shape)
    );
    Ok(())
}

impl fmt::Display for Fact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shape = if self.ranked { List(&self.shape).to_string() } else { String::new() };
        f.write_str(&self.container.describe(format_args!("{}{shape}", self.dtype)))
    }
}

/// The facts of a node's inputs. Indexing is for those that the registry makes mandatory.
#[derive(Clone, Copy)]
pub struct Operands<'a>(pub &'a [Option<&'a Fact>]);

impl<'a> Operands<'a> {
    pub fn get(&self, index: usize) -> Option<&'a Fact> {
        *self.0.get(index)?
    }

    pub fn present(&self) -> impl Iterator<Item = &'a Fact> + use<'a> {
        self.0.iter().flatten().copied()
    }

    /// An input that gives a shape or positions. It is `Undecided` if only a run can tell them.
    pub(crate) fn dims(&self, index: usize, role: &str) -> Result<Option<Vec<Dim>>> {
        let Some(fact) = self.get(index) else { return Ok(None) };
        let integers = matches!(fact.dtype, DType::I32 | DType::I64);
        ensure!(
            integers && fact.rank() <= 1,
            InvalidModel,
            "the {role} must be a list of integers, not {fact}"
        );
        fact.ints().map(Some).ok_or_else(|| undecided(role))
    }

    /// As `dims`, where open axes make it `Undecided` too.
    pub(crate) fn ints(&self, index: usize, role: &str) -> Result<Option<Vec<i64>>> {
        let known = |dims: Vec<Dim>| {
            dims.iter().map(Dim::known).collect::<Option<_>>().ok_or_else(|| undecided(role))
        };
        self.dims(index, role)?.map(known).transpose()
    }

    /// The value of an input of any type, or else `Undecided`.
    pub(crate) fn value(&self, index: usize, role: &str) -> Result<Option<&'a Tensor>> {
        let value =
            |fact: &'a Fact| fact.tensor().map(|tensor| &**tensor).ok_or_else(|| undecided(role));
        self.get(index).map(value).transpose()
    }

    /// Checks that every input is `float32`.
    pub(crate) fn expect_f32(&self) -> Result<()> {
        self.present().try_for_each(|fact| fact.expect_type(&[DType::F32]))
    }
}

impl Index<usize> for Operands<'_> {
    type Output = Fact;

    fn index(&self, index: usize) -> &Fact {
        self.get(index).expect("a mandatory input")
    }
}

pub(crate) fn undecided(role: &str) -> Error {
    error!(Undecided, "the {role} is not known before the run")
}

/// `None` in the place of `Undecided`, for a shape rule that still knows the rank.
pub(crate) fn decided<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::Undecided => Ok(None),
        other => other.map(Some),
    }
}
