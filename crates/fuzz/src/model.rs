//! ONNX and `.om` files: opened, loaded, planned and, if that is cheap, run.

use despina::{Axis, ErrorKind, Model, Options, Result, Tensor};

const MODELS: &str = "crates/despina/tests/models";
const MEMORY_LIMIT: usize = 4 << 20;
const MAX_FLOPS: u64 = 2_000_000;

pub fn onnx(input: &[u8]) -> bool {
    let outcome = load_and_run(input.to_vec());
    if let Err(error) = &outcome {
        assert_ne!(error.kind(), ErrorKind::Internal, "{error}");
    }
    outcome.is_ok()
}

/// Mends the length and the checksum in the header, or no change would get past them.
pub fn om(input: &[u8]) -> bool {
    let mut file = input.to_vec();
    if file.len() >= 64 {
        file[24..32].copy_from_slice(&(input.len() as u64).to_le_bytes());
        let start = u64::from_le_bytes(file[16..24].try_into().unwrap());
        if let Some(contents) = file.get(start as usize..) {
            let checksum = crc32c::crc32c_append(crc32c::crc32c(&file[16..64]), contents);
            file[12..16].copy_from_slice(&checksum.to_le_bytes());
        }
    }
    onnx(&file)
}

fn load_and_run(file: Vec<u8>) -> Result<()> {
    let model = Model::from_bytes(file, &Options::new().threads(1).memory_limit(MEMORY_LIMIT))?;
    let session = model.load()?;
    let size = |axis: &Axis| if let Axis::Fixed(size) = axis { *size } else { 2 };
    let shapes = model.inputs().iter().map(|input| Vec::from_iter(input.shape.iter().map(size)));
    let shapes = Vec::from_iter(shapes);
    // One that cannot be planned may loop for ever, which is a model's right.
    let Ok(plan) = model.plan(&Vec::from_iter(shapes.iter().map(Vec::as_slice))) else {
        return Ok(());
    };
    let count = |shape: &Vec<usize>| shape.iter().fold(8, |all: usize, &n| all.saturating_mul(n));
    if plan.flops() > MAX_FLOPS || shapes.iter().any(|shape| count(shape) > MEMORY_LIMIT) {
        return Ok(());
    }
    let inputs = model.inputs().iter().zip(&shapes);
    let inputs = inputs.map(|(info, shape)| Ok((&*info.name, Tensor::zeros(info.dtype, shape)?)));
    let inputs = inputs.collect::<Result<Vec<_>>>()?;
    session.run(&Vec::from_iter(inputs.iter().map(|(name, tensor)| (*name, tensor.view()))))?;
    Ok(())
}

pub fn onnx_seeds() -> Vec<Vec<u8>> {
    crate::fixtures(MODELS, ".onnx")
}

pub fn om_seeds() -> Vec<Vec<u8>> {
    crate::fixtures(MODELS, ".om")
}
