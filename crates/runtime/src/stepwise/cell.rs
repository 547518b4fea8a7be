//! What a slot holds during a run. Cloning it copies no elements.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use despina_ops::{elements, elements_mut};
use despina_tensor::{DType, Datum, DatumView, Result, Tensor, TensorView};

use super::arena::{Arena, Lease};

#[derive(Clone)]
pub(super) enum Cell<'a> {
    Tensor(Dense<'a>),
    /// A sequence, a map, or an optional that holds nothing.
    Container(Rc<Datum>),
}

#[derive(Clone)]
pub(super) struct Dense<'a> {
    pub dtype: DType,
    pub shape: Rc<[usize]>,
    pub data: Data<'a>,
}

#[derive(Clone)]
pub(super) enum Data<'a> {
    Borrowed(&'a [u8]),
    Leased(Rc<Lease<'a>>),
    Shared(Arc<Tensor>),
}

impl<'a> Dense<'a> {
    /// Its elements are whatever `fill` writes.
    pub fn filled(
        arena: &'a Arena,
        dtype: DType,
        shape: &[usize],
        fill: impl FnOnce(&mut [u8]),
    ) -> Result<Self> {
        let mut lease = arena.lease(despina_tensor::shape::byte_size(dtype, shape)?)?;
        fill(lease.bytes_mut());
        Ok(Self { dtype, shape: shape.into(), data: Data::Leased(lease.into()) })
    }

    pub fn bytes(&self) -> &[u8] {
        match &self.data {
            Data::Borrowed(bytes) => bytes,
            Data::Leased(lease) => lease.bytes(),
            Data::Shared(tensor) => tensor.bytes(),
        }
    }

    /// Strings have none.
    pub fn view(&self) -> Option<TensorView<'_>> {
        let is_text = self.dtype == DType::String;
        (!is_text).then(|| TensorView::from_bytes(self.dtype, &self.shape, self.bytes()).ok())?
    }
}

/// Turns data into cells and back. In a cell a string is a number, which is the same for equal
/// strings and zero for the empty one, so that kernels can move and compare it.
pub(super) struct Store<'a> {
    pub arena: &'a Arena,
    texts: Vec<Rc<str>>,
    numbers: HashMap<Rc<str>, u64>,
}

impl<'a> Store<'a> {
    pub fn new(arena: &'a Arena) -> Self {
        Self { arena, texts: Vec::new(), numbers: HashMap::new() }
    }

    pub fn borrow(&mut self, view: DatumView<'a>) -> Result<Cell<'a>> {
        match view {
            DatumView::Tensor(tensor) => self.tensor(tensor, Data::Borrowed(tensor.bytes())),
            DatumView::Datum(datum) => self.share(datum.clone()),
        }
    }

    pub fn share(&mut self, datum: Datum) -> Result<Cell<'a>> {
        match datum {
            Datum::Tensor(tensor) => self.tensor(tensor.view(), Data::Shared(tensor.clone())),
            other => Ok(Cell::Container(other.into())),
        }
    }

    fn tensor(&mut self, tensor: TensorView, data: Data<'a>) -> Result<Cell<'a>> {
        let (dtype, shape) = (tensor.dtype(), tensor.shape());
        if dtype != DType::String {
            return Ok(Cell::Tensor(Dense { dtype, shape: shape.into(), data }));
        }
        let (arena, strings) = (self.arena, tensor.strings()?);
        let fill = |bytes: &mut [u8]| {
            for (number, text) in elements_mut::<u64>(bytes).iter_mut().zip(strings) {
                *number = self.number(text);
            }
        };
        Dense::filled(arena, dtype, shape, fill).map(Cell::Tensor)
    }

    fn number(&mut self, text: &str) -> u64 {
        match self.numbers.get(text) {
            _ if text.is_empty() => 0,
            Some(&number) => number,
            None => {
                let text = Rc::<str>::from(text);
                self.texts.push(text.clone());
                *self.numbers.entry(text).or_insert(self.texts.len() as u64)
            }
        }
    }

    /// It copies the elements, unless an operator made them as such a tensor.
    pub fn datum(&self, cell: &Cell) -> Result<Datum> {
        let dense = match cell {
            Cell::Container(datum) => return Ok(Datum::clone(datum)),
            Cell::Tensor(dense) => dense,
        };
        match (&dense.data, dense.view()) {
            (Data::Shared(tensor), _) if tensor.shape() == &*dense.shape => {
                Ok(Datum::Tensor(tensor.clone()))
            }
            (_, Some(view)) => view.to_tensor().map(Datum::from),
            (_, None) => {
                let text = |&number: &u64| match number {
                    0 => String::new(),
                    _ => self.texts[number as usize - 1].to_string(),
                };
                let strings = elements::<u64>(dense.bytes()).iter().map(text).collect();
                Tensor::from_strings(&dense.shape, strings).map(Datum::from)
            }
        }
    }
}
