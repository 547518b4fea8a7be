//! The `.om` file: a header, the large constants, and the source graph. `docs/om-format.md`
//! describes it.

mod contract;

use std::io::{Seek, Write};
use std::path::Path;

use bytes::{Buf, BufMut, Bytes};
use despina_ops::SMALL_CONSTANT;
use despina_tensor::file::write_whole;
use despina_tensor::{ALIGNMENT, Buffer, Context, DType, Result, ensure, error};
use prost::Message;

use crate::onnx::{self, ModelProto, TensorProto};
use crate::{Contract, SourceGraph};

const MAGIC: &[u8; 8] = b"\x89DESPINA";
const VERSION: u32 = 1;
const HEADER: usize = 64;
/// The checksum covers the header from here on, and the contents.
const CHECKED_FROM: usize = 16;

#[derive(Message)]
struct Contents {
    #[prost(message, optional, tag = "1")]
    model: Option<ModelProto>,
    #[prost(string, tag = "2")]
    precision: String,
    #[prost(message, optional, tag = "3")]
    gears: Option<contract::GearsProto>,
    #[prost(message, repeated, tag = "4")]
    inputs: Vec<contract::InputProto>,
}

pub(crate) fn is_om(bytes: &[u8]) -> bool {
    bytes.starts_with(MAGIC)
}

fn checksum(header: &[u8], contents: &[u8]) -> u32 {
    crc32c::crc32c_append(crc32c::crc32c(&header[CHECKED_FROM..HEADER]), contents)
}

/// The model, its contract, and whether its precision is bf16.
pub(crate) fn read(file: &Bytes) -> Result<(ModelProto, Contract, bool)> {
    let len = file.len() as u64;
    ensure!(
        file.len() >= HEADER,
        InvalidModel,
        "the .om file is truncated: it ends inside its header"
    );
    let mut header = &file[MAGIC.len()..];
    let (version, expected) = (header.get_u32_le(), header.get_u32_le());
    ensure!(
        version == VERSION,
        Unsupported,
        "the .om file has format version {version}, and this release reads {VERSION}; upgrade Despina"
    );
    let (start, end) = (header.get_u64_le(), header.get_u64_le());
    ensure!(end <= len, InvalidModel, "the .om file is truncated: it has {len} of {end} bytes");
    let contents = (start <= end && end == len).then(|| file.slice(start as usize..));
    let contents = contents.filter(|contents| checksum(file, contents) == expected);
    let contents = contents.ok_or_else(|| {
        error!(
            InvalidModel,
            "the .om file is damaged: its length or the checksum of its graph is wrong"
        )
    })?;
    let Contents { model, precision, gears, inputs } = Contents::decode(contents)
        .map_err(|cause| error!(InvalidModel, "the .om file is damaged: {cause}"))?;
    let bf16 = precision == "bf16";
    ensure!(bf16 || precision == "f32", Unsupported, "precision {precision:?} is not supported");
    Ok((model.unwrap_or_default(), contract::decode(gears, inputs)?, bf16))
}

impl SourceGraph {
    /// Writes an `.om` file, whole or not at all. `progress` is given the bytes done, and of all.
    pub fn save(&self, path: &Path, progress: &dyn Fn(u64, u64)) -> Result<()> {
        write_whole(path, |file| self.write(file, progress))
    }

    fn write(&self, file: &mut (impl Write + Seek), progress: &dyn Fn(u64, u64)) -> Result<()> {
        let (mut model, constants) = (onnx::export(self), &self.constants);
        let total = constants.iter().map(|(_, constant)| constant.bytes() as u64).sum();
        let mut buffer = Buffer::zeroed(
            constants.iter().map(|(_, constant)| constant.bytes()).max().unwrap_or(0),
        )?;
        let (mut offset, mut done) = (HEADER as u64, 0);
        file.write_all(&[0; HEADER])?;
        for (name, constant) in constants {
            let (fact, place) = (&constant.fact, || format!("weights {name:?}"));
            let mut proto = TensorProto::describing(fact);
            if constant.bytes() <= SMALL_CONSTANT || fact.dtype == DType::String {
                proto = TensorProto::holding(&*constant.tensor().context(place)?);
            } else {
                let elements = &mut buffer[..constant.bytes()];
                constant.read(elements).context(place)?;
                let bytes = onnx::stored_form(fact.dtype, elements);
                proto.point_into_same_file(offset, crc32c::crc32c(&bytes));
                let padded = bytes.len().next_multiple_of(ALIGNMENT);
                file.write_all(&bytes)?;
                file.write_all(&[0; ALIGNMENT][..padded - bytes.len()])?;
                offset += padded as u64;
            }
            proto.name = name.clone();
            model.graph.get_or_insert_default().initializer.push(proto);
            done += constant.bytes() as u64;
            progress(done, total);
        }
        let (gears, inputs) = contract::encode(&self.contract);
        let precision = if self.bf16 { "bf16" } else { "f32" }.into();
        let contents = Contents { model: Some(model), precision, gears, inputs }.encode_to_vec();
        file.write_all(&contents)?;

        let mut header = [0; HEADER];
        let mut extent = &mut header[CHECKED_FROM..];
        extent.put_u64_le(offset);
        extent.put_u64_le(offset + contents.len() as u64);
        let checksum = checksum(&header, &contents);
        let mut start = &mut header[..];
        start.put_slice(MAGIC);
        start.put_u32_le(VERSION);
        start.put_u32_le(checksum);
        file.rewind()?;
        Ok(file.write_all(&header)?)
    }
}
