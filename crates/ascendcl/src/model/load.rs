//! Asking for sizes, loading and unloading.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use despina::{ALIGNMENT, Buffer, Check, Model, Options, Session};
use despina_device::{Region, memory};
use despina_tensor::Context as _;
use parking_lot::{Mutex, RwLock};

use super::signature::Signature;
use super::weights::Weights;
use crate::boundary::{Address, Argument, Out, Text, export};
use crate::failure::{Failure, Result, failure, require};
use crate::runtime::Context;

pub struct Loaded {
    pub id: u32,
    /// The cycle of dumping in which it was loaded.
    pub cycle: Option<u64>,
    /// Keeps a model from memory readable for a dump.
    _source: Option<Model>,
    pub session: Session,
    pub signature: Arc<Signature>,
    pub work: Work,
    /// If the program supplied it.
    pub weights: Option<Arc<Weights>>,
}

pub enum Work {
    Supplied(Region),
    /// It grows to the largest need so far.
    Own(Mutex<Buffer>),
}

static MODELS: RwLock<BTreeMap<u32, Arc<Loaded>>> = RwLock::new(BTreeMap::new());

/// How many are loaded.
pub fn count() -> usize {
    MODELS.read().len()
}

fn unknown(id: u32) -> crate::failure::Failure {
    failure!(InvalidModelId, "model {id} was unloaded, or was never loaded")
}

impl Argument<Failure> for Arc<Loaded> {
    type Raw = u32;

    unsafe fn read(id: u32, _: &'static str) -> Result<Self> {
        MODELS.read().get(&id).cloned().ok_or_else(|| unknown(id))
    }
}

impl Loaded {
    /// The memory that the program supplied, by its role.
    pub fn supplied(&self) -> impl Iterator<Item = (&'static str, &Region)> {
        let work = if let Work::Supplied(work) = &self.work { Some(work) } else { None };
        let weights = self.weights.as_ref().map(|weights| &weights.region);
        let both = [("the work memory", work), ("the weight memory", weights)];
        both.into_iter().filter_map(|(role, region)| Some((role, region?)))
    }
}

pub enum Source<'a> {
    File(&'a Path),
    Memory(Address, usize),
}

/// A model in the program's memory, which is ours for the length of one call.
struct Lent {
    address: usize,
    len: usize,
    _holders: Arc<()>,
}

impl AsRef<[u8]> for Lent {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: the program gave this range, and `Source::open` lets nothing keep it.
        unsafe { std::slice::from_raw_parts(Address(self.address).as_ptr().cast(), self.len) }
    }
}

impl Source<'_> {
    pub fn open<T>(self, with: impl FnOnce(&Model) -> Result<T>) -> Result<T> {
        self.open_as(false, with)
    }

    /// Only a model that is `lasting` may be kept.
    fn open_as<T>(self, lasting: bool, with: impl FnOnce(&Model) -> Result<T>) -> Result<T> {
        let (options, holders) = (Options::new(), Arc::new(()));
        let model = match self {
            Self::File(path) => Model::open(path, &options)?,
            Self::Memory(address, len) => {
                let address = address.not_null("the model")?;
                require!(
                    len <= isize::MAX as usize,
                    InvalidParam,
                    "a model cannot have {len} bytes"
                );
                memory::find(address, len).context(|| "the model")?;
                let lent = Lent { address, len, _holders: holders.clone() };
                match lasting {
                    true => Model::from_bytes(lent.as_ref().to_vec(), &options)?,
                    false => Model::from_bytes(lent, &options)?,
                }
            }
        };
        let result = with(&model);
        drop(model);
        require!(
            Arc::strong_count(&holders) == 1,
            InternalError,
            "the model's bytes are still in use"
        );
        result
    }
}

fn work_size(model: &Model) -> Result<usize> {
    model.work_size().map_err(|error| match error.kind() {
        despina::ErrorKind::OutOfMemory => error.into(),
        _ => failure!(
            FeatureUnsupported,
            "{error}; load it with aclmdlLoadFromFile or aclmdlLoadFromMem, or compile it for fixed shapes or gears"
        ),
    })
}

fn query(source: Source, work: &Out<usize>, weights: &Out<usize>) -> Result {
    let sizes = source.open(|model| Ok((work_size(model)?, model.weight_size())))?;
    work.set(sizes.0)?;
    weights.set(sizes.1)
}

/// An address and a size. A null address leaves the memory to us.
pub type Block = (Address, usize);
pub const NO_BLOCK: Block = (Address(0), 0);

/// Exactly the part that is needed.
fn supplied(
    role: &str,
    (Address(address), size): Block,
    needed: impl FnOnce() -> Result<usize>,
) -> Result<Option<Region>> {
    if address == 0 {
        return Ok(None);
    }
    let needed = needed()?;
    require!(
        size >= needed,
        InvalidParam,
        "the {role} memory has {size} bytes, and {needed} are needed"
    );
    require!(
        address.is_multiple_of(ALIGNMENT),
        InvalidParam,
        "the {role} memory must start on a multiple of {ALIGNMENT} bytes"
    );
    memory::device(address, size).context(|| format!("the {role} memory"))?;
    Ok(Some(memory::device(address, needed)?))
}

fn is_work_memory(region: &Region) -> bool {
    let models = MODELS.read();
    models
        .values()
        .any(|model| matches!(&model.work, Work::Supplied(work) if work.overlaps(region)))
}

pub fn load(source: Source, work: Block, weights: Block, id: &Out<u32>) -> Result {
    static NEXT_ID: AtomicU32 = AtomicU32::new(1);
    Context::current()?;
    let (cycle, keeps_source) = crate::dump::for_new_model();
    let is_checked = Options::new().level()? != Check::Off;
    let loaded = source.open_as(keeps_source || is_checked, |model| {
        let signature = Arc::new(Signature::of(model)?);
        let work = supplied("work", work, || work_size(model))?;
        let weights = supplied("weight", weights, || Ok(model.weight_size()))?;
        let overlap = work.as_ref().zip(weights.as_ref()).is_some_and(|(a, b)| a.overlaps(b));
        require!(!overlap, InvalidParam, "the work memory overlaps the weight memory");
        let takes_weights = work.as_ref().is_some_and(Weights::any_in);
        require!(!takes_weights, InvalidParam, "the work memory holds another model's weights");
        let takes_work = weights.as_ref().is_some_and(is_work_memory);
        require!(!takes_work, InvalidParam, "the weight memory is another model's work memory");
        let (session, weights) = match weights {
            Some(region) => {
                Weights::load(model, region).map(|(session, own)| (session, Some(own)))?
            }
            None => (model.load()?, None),
        };
        model.precision_warning().into_iter().for_each(crate::log::warning);
        let work = work.map_or(Work::Own(Buffer::zeroed(0)?.into()), Work::Supplied);
        let (id, source) =
            (NEXT_ID.fetch_add(1, Ordering::Relaxed), keeps_source.then(|| model.clone()));
        Ok(Loaded { id, cycle, _source: source, session, signature, work, weights })
    })?;
    let next = loaded.id;
    MODELS.write().insert(next, Arc::new(loaded));
    id.set(next)
}

export! {
    fn aclmdlQuerySize(fileName: Text, workSize: Out<usize>, weightSize: Out<usize>) {
        query(Source::File(fileName.path()), &workSize, &weightSize)
    }

    fn aclmdlQuerySizeFromMem(
        model: Address, modelSize: usize, workSize: Out<usize>, weightSize: Out<usize>,
    ) {
        query(Source::Memory(model, modelSize), &workSize, &weightSize)
    }

    fn aclmdlLoadFromFile(modelPath: Text, modelId: Out<u32>) {
        load(Source::File(modelPath.path()), NO_BLOCK, NO_BLOCK, &modelId)
    }

    fn aclmdlLoadFromMem(model: Address, modelSize: usize, modelId: Out<u32>) {
        load(Source::Memory(model, modelSize), NO_BLOCK, NO_BLOCK, &modelId)
    }

    fn aclmdlLoadFromFileWithMem(
        modelPath: Text, modelId: Out<u32>,
        workPtr: Address, workSize: usize, weightPtr: Address, weightSize: usize,
    ) {
        load(Source::File(modelPath.path()), (workPtr, workSize), (weightPtr, weightSize), &modelId)
    }

    fn aclmdlLoadFromMemWithMem(
        model: Address, modelSize: usize, modelId: Out<u32>,
        workPtr: Address, workSize: usize, weightPtr: Address, weightSize: usize,
    ) {
        let source = Source::Memory(model, modelSize);
        load(source, (workPtr, workSize), (weightPtr, weightSize), &modelId)
    }

    /// Runs that are queued keep the model until they have finished.
    fn aclmdlUnload(modelId: u32) {
        let loaded = MODELS.write().remove(&modelId);
        loaded.map(drop).ok_or_else(|| unknown(modelId))
    }
}
