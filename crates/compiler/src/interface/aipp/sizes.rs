//! The size of the image that arrives, from the size that the model takes.

use std::ops::Range;

use despina_tensor::{Result, bail, ensure};

use super::block::{Pixels, Side};
use crate::AxisRange;
use crate::interface::inputs::Extent;

impl Side {
    /// The size of the source, and the part of it that is cropped.
    pub(super) fn resolve(self, model: &Extent) -> Result<(Extent, Option<Range<usize>>)> {
        let Self { letter, source, crop, padding: [before, after] } = self;
        let padding = before + after;
        let given = crop.map_or(source, |(_, size)| size);
        let kept = match (given, model) {
            (None, _) if crop.is_none() && padding == 0 => return Ok((model.clone(), None)),
            (_, Extent::Geared(_)) => bail!(
                InvalidInput,
                "with gears for the image's size, src_image_size_{letter} must be 0, and crop and padding off"
            ),
            (Some(size), _) => size,
            (None, Extent::Fixed(size)) => size.saturating_sub(padding).max(1),
            (None, Extent::Open(..)) => {
                bail!(InvalidInput, "crop and padding need a fixed height and width")
            }
        };
        let side = if letter == 'h' { "height" } else { "width" };
        let key = if crop.is_some() { "crop_size" } else { "src_image_size" };
        ensure!(
            model.range().contains(kept + padding),
            InvalidInput,
            "{key}_{letter} {kept} and padding {padding} give a {side} of {}, and the model takes {}",
            kept + padding,
            model.range()
        );
        let Some((start, _)) = crop else { return Ok((Extent::Fixed(kept), None)) };
        let (source, end) = (source.unwrap_or(0), start + kept);
        ensure!(
            end <= source,
            InvalidInput,
            "the crop runs from {start} to {end}, and src_image_size_{letter} is {source}"
        );
        Ok((Extent::Fixed(source), Some(start..end)))
    }
}

impl Pixels {
    /// The shape of the bytes of a batch of images.
    pub(super) fn shape(self, batch: Extent, height: Extent, width: Extent) -> Result<Vec<Extent>> {
        let rows = match self {
            Self::Packed { channels } => {
                return Ok(vec![batch, height, width, Extent::Fixed(channels)]);
            }
            Self::SemiPlanar { rows } => rows,
        };
        for (side, extent, step) in [("height", &height, rows), ("width", &width, 2)] {
            let sizes = match extent {
                Extent::Fixed(size) => std::slice::from_ref(size),
                Extent::Geared(sizes) => sizes,
                Extent::Open(..) => &[],
            };
            if let Some(odd) = sizes.iter().find(|&size| size % step != 0) {
                bail!(InvalidInput, "this input_format needs an even {side}, not {odd}");
            }
        }
        let with_chroma = |size: usize| size + size / rows;
        let height = match height {
            Extent::Fixed(size) => Extent::Fixed(with_chroma(size)),
            Extent::Geared(sizes) => Extent::Geared(sizes.into_iter().map(with_chroma).collect()),
            Extent::Open(AxisRange { least, most }, _) => Extent::Open(
                AxisRange { least: with_chroma(least), most: most.map(with_chroma) },
                None,
            ),
        };
        Ok(vec![batch, height, width, Extent::Fixed(1)])
    }
}
