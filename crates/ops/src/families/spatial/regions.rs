//! Pooling regions of interest.

use despina_kernels::{Alignment, Regions};
use despina_tensor::{DType, Dim, Result, bail, ensure};

use super::window::read_sizes;
use crate::attributes::required;
use crate::fact::expect_shape;
use crate::{Attributes, Fact, Host, Kernel, Layouts, Op, Operands, Site, elements_mut};

/// Far more than any model has. It bounds the time that an attribute can ask for.
const MAX_SAMPLES: i64 = 1024;

/// `RoiAlign`, and with no alignment, `MaxRoiPool`.
#[derive(Debug)]
pub struct RoiPool {
    bins: [i64; 2],
    scale: f32,
    alignment: Option<Alignment>,
}

impl RoiPool {
    pub(crate) fn align(attributes: &mut Attributes) -> Result<Self> {
        let samples = attributes.int("sampling_ratio")?.unwrap_or(0).max(0);
        ensure!(samples <= MAX_SAMPLES, Unsupported, "sampling_ratio is above {MAX_SAMPLES}");
        let largest = match attributes.text("mode")?.as_deref() {
            None | Some("avg") => false,
            Some("max") => true,
            Some(other) => bail!(InvalidModel, "{other:?} is no kind of mode"),
        };
        let half_pixel = match attributes.text("coordinate_transformation_mode")?.as_deref() {
            None => attributes.opset >= 16,
            Some("half_pixel") => true,
            Some("output_half_pixel") => false,
            Some(other) => bail!(InvalidModel, "{other:?} is no coordinate_transformation_mode"),
        };
        let bins = [attributes.int("output_height")?, attributes.int("output_width")?];
        let alignment = Alignment { samples: samples as usize, half_pixel, largest };
        Self::new(attributes, &bins.map(|count| count.unwrap_or(1)), Some(alignment))
    }

    pub(crate) fn max(attributes: &mut Attributes) -> Result<Self> {
        let bins = required("pooled_shape", read_sizes(attributes, "pooled_shape", 1)?)?;
        Self::new(attributes, &bins, None)
    }

    fn new(
        attributes: &mut Attributes,
        bins: &[i64],
        alignment: Option<Alignment>,
    ) -> Result<Self> {
        let &[down @ (1..), across @ (1..)] = bins else {
            bail!(InvalidModel, "{bins:?} is no height and width of an output")
        };
        let scale = attributes.float("spatial_scale")?.unwrap_or(1.0);
        Ok(Self { bins: [down, across], scale, alignment })
    }

    /// `MaxRoiPool` has the image of a box before its sides.
    fn box_len(&self) -> usize {
        if self.alignment.is_some() { 4 } else { 5 }
    }
}

impl Op for RoiPool {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        let (input, boxes) = (&inputs[0], &inputs[1]);
        Operands(&inputs.0[..2]).expect_f32()?;
        ensure!(input.rank() == 4, InvalidModel, "{input} is no batch of images");
        let count = boxes.shape.first().cloned().unwrap_or(1.into());
        expect_shape("rois", boxes, &[count.clone(), Dim::of(self.box_len())])?;
        if let Some(images) = inputs.get(2) {
            images.expect_type(&[DType::I64])?;
            expect_shape("batch_indices", images, std::slice::from_ref(&count))?;
        }
        let [down, across] = self.bins.map(Dim::from);
        Ok(vec![Fact::new(DType::F32, vec![count, input.shape[1].clone(), down, across])])
    }

    fn prepare(&self, site: &Site, _: Host) -> Kernel {
        let [batch, channels, height, width] = site.inputs[0].sizes()[..] else {
            unreachable!("inferred")
        };
        let (bins, alignment, len) =
            (self.bins.map(|count| count as usize), self.alignment, self.box_len());
        let regions = Regions { channels, input: [height, width], bins, scale: self.scale };
        Kernel::fallible(move |call| {
            let (rows, images) = (call.inputs.get::<f32>(1), call.inputs.optional::<i64>(2));
            let image =
                |index: usize| images.map_or(rows[index * len] as i64, |images| images[index]);
            if let Some(image) =
                (0..rows.len() / len).map(image).find(|at| !(0..batch as i64).contains(at))
            {
                bail!(InvalidInput, "a region is in image {image} of a batch of {batch}");
            }
            let sides =
                |index: usize| std::array::from_fn(|side| rows[(index + 1) * len - 4 + side]);
            let boxes = |index: usize| (image(index) as usize, sides(index));
            let (input, output) = (call.inputs.get(0), elements_mut(call.outputs[0]));
            match alignment {
                Some(alignment) => regions.align(call.cpu, alignment, input, &boxes, output),
                None => regions.max_pool(call.cpu, input, &boxes, output),
            }
            Ok(())
        })
    }

    fn layouts(&self) -> Layouts {
        Layouts::ChannelsLast
    }
}
