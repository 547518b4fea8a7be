//! Listing a model's gears, and choosing one.

use std::sync::Arc;

use despina::{GearKind, Gears};

use super::dataset::Dataset;
use super::description::{Described, Dims, List};
use super::load::Loaded;
use super::signature::Signature;
use crate::boundary::{Address, Out, export};
use crate::failure::{Code, Failure, Result, failure, require};
use crate::handle::Handle;
use crate::types::signed;

impl Signature {
    /// The numbers of each gear, if they are of this kind.
    fn gear_values(&self, kind: GearKind) -> &[Vec<usize>] {
        self.gears.as_ref().filter(|gears| gears.kind() == kind).map_or(&[], Gears::values)
    }
}

/// How programs name a gear of this kind.
fn key(gears: &Gears, gear: usize) -> Vec<i64> {
    match gears.kind() {
        GearKind::Dims => signed(&gears.shapes(gear).concat()),
        _ => signed(&gears.values()[gear]),
    }
}

fn choose(
    model: &Loaded,
    dataset: &Dataset,
    index: usize,
    kind: GearKind,
    wanted: &[i64],
) -> Result {
    let signature = &model.signature;
    let gears = signature.gears.as_ref().filter(|gears| gears.kind() == kind);
    let gears = gears.ok_or_else(|| failure!(ModelNotDynamic, "the model has no {kind} gears"))?;
    let (last, mut dataset) = (signature.inputs.len() - 1, dataset.lock());
    require!(
        index == last,
        InvalidParam,
        "index is {index}, and that of ACL_DYNAMIC_TENSOR_NAME is {last}"
    );
    require!(index < dataset.members.len(), InvalidParam, "the data set has no buffer {index} yet");
    let keys = Vec::from_iter((0..gears.values().len()).map(|gear| key(gears, gear)));
    let gear = keys.iter().position(|key| key == wanted).ok_or_else(|| Failure {
        code: if kind == GearKind::Batch {
            Code::GeDynamicBatchSizeInvalid
        } else {
            Code::GeShapeInvalid
        },
        message: format!("{wanted:?} is none of the model's {kind} gears, {keys:?}"),
    })?;
    dataset.gear = Some(gears.shapes(gear).into_iter().map(Vec::from).collect());
    *signature.last_chosen.lock() = Some(gear);
    Ok(())
}

export! {
    fn aclmdlGetDynamicBatch(modelDesc: Described, batch: Out<List<usize>>) {
        batch.set(List::new(&modelDesc.gear_values(GearKind::Batch).concat())?)
    }

    fn aclmdlGetDynamicHW(modelDesc: Described, _index: usize, hw: Out<List<[usize; 2]>>) {
        hw.set(List::new(modelDesc.gear_values(GearKind::ImageSize).concat().as_chunks().0)?)
    }

    fn aclmdlGetInputDynamicGearCount(modelDesc: Described, _index: usize, gearCount: Out<usize>) {
        gearCount.set(modelDesc.gear_values(GearKind::Dims).len())
    }

    fn aclmdlGetInputDynamicDims(modelDesc: Described, _index: usize, dims: Out<Dims>, gearCount: usize) {
        let count = modelDesc.gear_values(GearKind::Dims).len();
        require!(gearCount >= count, InvalidParam, "gearCount is {gearCount}, and the model has {count}");
        let keys = modelDesc.gears.iter().flat_map(|gears| (0..count).map(|gear| key(gears, gear)));
        let all = keys.map(|key| Dims::new(c"", &key)).collect::<Result<Vec<_>>>()?;
        // SAFETY: the caller has room for `gearCount`.
        unsafe { dims.set_all(all) }
    }

    fn aclmdlSetDynamicBatchSize(
        modelId: Arc<Loaded>, dataset: Handle<Dataset>, index: usize, batchSize: i64,
    ) {
        choose(&modelId, &dataset, index, GearKind::Batch, &[batchSize])
    }

    fn aclmdlSetDynamicHWSize(
        modelId: Arc<Loaded>, dataset: Handle<Dataset>, index: usize, height: i64, width: i64,
    ) {
        choose(&modelId, &dataset, index, GearKind::ImageSize, &[height, width])
    }

    fn aclmdlSetInputDynamicDims(
        modelId: Arc<Loaded>, dataset: Handle<Dataset>, index: usize, dims: Address,
    ) {
        dims.not_null("dims")?;
        // SAFETY: it is the caller's `aclmdlIODims`.
        let wanted = unsafe { Dims::read(dims.as_ptr().cast()) }?;
        choose(&modelId, &dataset, index, GearKind::Dims, &wanted)
    }

    fn aclmdlGetCurOutputDims(modelDesc: Described, index: usize, dims: Out<Dims>) {
        let port = modelDesc.output(index)?;
        let chosen = modelDesc.last_chosen.lock().and_then(|gear| port.geared.get(gear));
        dims.set(Dims::new(&port.name, chosen.unwrap_or(&port.dims))?)
    }
}
