//! Static AIPP: image preprocessing that becomes ordinary nodes in front of an input.

mod block;
mod nodes;
mod sizes;
mod text;

use std::fs::File;
use std::io::Read;
use std::path::Path;

use despina_tensor::{Context, DType, Result, bail, ensure};

use super::inputs::{Extent, Input};
use super::{Editor, Inputs};
use crate::Format;
use block::Block;

const MAX_FILE_SIZE: usize = 1 << 20;

/// Image preprocessing for a model's inputs, in the terms of ATC's static AIPP. Such an input then
/// takes `uint8` images, and the model swaps, crops, converts, normalises and pads them.
#[derive(Clone, Debug, PartialEq)]
pub struct Aipp(Vec<Block>);

impl Aipp {
    /// Reads a file of `aipp_op` blocks, of at most 1 MiB.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Self::read(path).context(|| format!("{path:?}"))
    }

    fn read(path: &Path) -> Result<Self> {
        let mut bytes = Vec::new();
        File::open(path)?.take(MAX_FILE_SIZE as u64 + 1).read_to_end(&mut bytes)?;
        ensure!(bytes.len() <= MAX_FILE_SIZE, InvalidInput, "it is over 1 MiB long");
        let blocks = text::blocks(&bytes)?;
        ensure!(!blocks.is_empty(), InvalidInput, "it has no aipp_op block");
        let checked = |(block, number)| Block::new(block).context(|| format!("aipp_op {number}"));
        blocks.iter().zip(1..).map(checked).collect::<Result<_>>().map(Self)
    }

    pub(super) fn insert(&self, inputs: &mut Inputs, editor: &mut Editor) -> Result<()> {
        for block in &self.0 {
            let (index, count) = (block.input_index, inputs.all.len());
            let input = match &*block.input_name {
                "" if index < count => &mut inputs.all[index],
                "" => bail!(
                    InvalidInput,
                    "related_input_rank is {index}, and the model's {count} inputs count from 0"
                ),
                name => inputs.named(name).context(|| "related_input_name")?,
            };
            let place = format!("AIPP for input {:?}", input.name);
            insert(block, input, editor).context(|| place)?;
        }
        Ok(())
    }
}

fn insert(block: &Block, input: &mut Input, editor: &mut Editor) -> Result<()> {
    let (dtype, channels_last) = (input.convert(DType::U8)?, input.format == Format::Nhwc);
    let normalises = block.offsets != [0.0; 4] || block.factors != [1.0; 4];
    ensure!(
        dtype.is_float() || (dtype == DType::U8 && !normalises),
        InvalidInput,
        "the model takes {dtype}; AIPP gives floating-point numbers, or uint8 that is not normalised"
    );
    let (batch, channels, height, width) = match input.shape.as_deref() {
        Some([n, h, w, c]) if channels_last => (n, c, h, w),
        Some([n, c, h, w]) => (n, c, h, w),
        _ => bail!(InvalidInput, "an image has four axes, and the model does not declare four"),
    };
    let available = if block.colour.is_some() { 3 } else { block.order.len() };
    let channels = match *channels {
        Extent::Fixed(channels) if (1..=available).contains(&channels) => channels,
        Extent::Fixed(channels) => bail!(
            InvalidInput,
            "it gives {available} channels, and the model takes {channels} as {}",
            if channels_last { "NHWC" } else { "NCHW; is its input format NHWC?" }
        ),
        _ => bail!(InvalidInput, "the number of channels must be fixed"),
    };
    let (height, rows) = block.sides[0].resolve(height)?;
    let (width, columns) = block.sides[1].resolve(width)?;
    let stored = block.pixels.shape(batch.clone(), height, width)?;

    let target = nodes::Target { dtype, channels, channels_last, crop: rows.zip(columns) };
    nodes::add(block, &input.name, &target, editor);
    (input.shape, input.format) = (Some(stored), Format::Nhwc);
    Ok(())
}
