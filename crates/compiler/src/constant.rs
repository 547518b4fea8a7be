//! Constants. Large ones stay where they are until somebody asks for their bytes.

use std::sync::{Arc, OnceLock};

use despina_ops::{Fact, Op, Operands, SMALL_CONSTANT, evaluate};
use despina_tensor::{Buffer, DType, Result, Tensor, ensure};

use crate::bits;
use crate::store::Store;

#[derive(Clone)]
pub struct Constant {
    /// Concrete, and with the value if that is small and cheap to get.
    pub(crate) fact: Fact,
    bulk: Option<Arc<Bulk>>,
}

enum Bulk {
    /// The checksum is the file's own, or else that of the first reading.
    Stored { store: Store, offset: u64, checksum: OnceLock<u32> },
    Computed {
        op: Arc<dyn Op>,
        inputs: Vec<Option<Constant>>,
        output: usize,
        steps: usize,
        cost: usize,
    },
}

impl Constant {
    /// The most operators that one constant waits for. It bounds the stack and the repeated work.
    const MAX_STEPS: usize = 16;
    /// The most bytes that are read and computed for a small result while a model is being opened.
    const MAX_EAGER_COST: usize = 64 << 10;

    pub(crate) fn small(tensor: Arc<Tensor>) -> Self {
        Self { fact: Fact::constant(tensor), bulk: None }
    }

    /// The caller has checked that the store holds the bytes of `fact` at `offset`.
    pub(crate) fn stored(
        fact: Fact,
        store: Store,
        offset: u64,
        checksum: Option<u32>,
    ) -> Result<Self> {
        let checksum = checksum.map_or_else(OnceLock::new, OnceLock::from);
        Self::settle(fact, Bulk::Stored { store, offset, checksum })
    }

    /// An output of an operator, or `None` if that would be too long a chain.
    pub(crate) fn computed(
        fact: Fact,
        op: &Arc<dyn Op>,
        inputs: &[Option<Self>],
        output: usize,
    ) -> Result<Option<Self>> {
        let steps = 1 + inputs.iter().flatten().map(Self::steps).sum::<usize>();
        let cost = inputs.iter().flatten().map(Self::cost).fold(0, usize::saturating_add);
        let bulk =
            || Bulk::Computed { op: op.clone(), inputs: inputs.to_vec(), output, steps, cost };
        (steps <= Self::MAX_STEPS).then(|| Self::settle(fact, bulk())).transpose()
    }

    fn settle(fact: Fact, bulk: Bulk) -> Result<Self> {
        let constant = Self { fact, bulk: Some(Arc::new(bulk)) };
        if constant.bytes() > SMALL_CONSTANT || constant.cost() > Self::MAX_EAGER_COST {
            Ok(constant)
        } else {
            Ok(Self::small(constant.tensor()?))
        }
    }

    fn steps(&self) -> usize {
        match self.bulk.as_deref() {
            Some(Bulk::Computed { steps, .. }) => *steps,
            _ => 0,
        }
    }

    /// The bytes that are read and computed to get it.
    fn cost(&self) -> usize {
        match self.bulk.as_deref() {
            Some(Bulk::Computed { cost, .. }) => cost.saturating_add(self.bytes()),
            _ => self.bytes(),
        }
    }

    pub fn dtype(&self) -> DType {
        self.fact.dtype
    }

    pub fn bytes(&self) -> usize {
        self.fact.bytes().expect("a concrete shape")
    }

    /// Fills `target`, which has the constant's size.
    pub fn read(&self, target: &mut [u8]) -> Result<()> {
        let Some(Bulk::Stored { store, offset, checksum }) = self.bulk.as_deref() else {
            target.copy_from_slice(self.tensor()?.bytes());
            return Ok(());
        };
        let read = |target: &mut [u8]| {
            store.read(*offset, target)?;
            let found = crc32c::crc32c(target);
            ensure!(
                *checksum.get_or_init(|| found) == found,
                InvalidModel,
                "the checksum is wrong: the file is damaged, or was changed while open"
            );
            Ok(())
        };
        let width @ ..8 = self.fact.dtype.bits() else { return read(target) };
        let mut packed = Buffer::zeroed(bits::packed_len(target.len(), width))?;
        read(&mut packed)?;
        bits::unpack(&packed, width, target);
        Ok(())
    }

    pub fn tensor(&self) -> Result<Arc<Tensor>> {
        match self.bulk.as_deref() {
            None => Ok(self.fact.tensor().expect("a small constant has its value").clone()),
            Some(Bulk::Stored { .. }) => {
                let mut tensor = Tensor::zeros(self.fact.dtype, &self.fact.sizes())?;
                self.read(tensor.bytes_mut())?;
                Ok(Arc::new(tensor))
            }
            Some(Bulk::Computed { op, inputs, output, .. }) => {
                let facts = Vec::from_iter(
                    inputs.iter().map(|input| input.as_ref().map(|input| &input.fact)),
                );
                let data = inputs.iter().enumerate().map(|(index, input)| {
                    input
                        .as_ref()
                        .filter(|_| op.operand(index).is_read())
                        .map(Self::tensor)
                        .transpose()
                });
                let data = data.collect::<Result<Vec<_>>>()?;
                Ok(Arc::new(evaluate(&**op, Operands(&facts), &data)?.swap_remove(*output)))
            }
        }
    }
}
