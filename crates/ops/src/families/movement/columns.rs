//! Summing the columns of a sliding window back into an image.

use despina_kernels::movement::{Merge, NOWHERE, scatter};
use despina_tensor::shape::List;
use despina_tensor::{Dim, Result, bail, ensure};

use super::list_length;
use crate::fact::decided;
use crate::{Attributes, Fact, Host, Kernel, Op, Operand, Operands, Site};

#[derive(Debug)]
pub(super) struct Col2Im {
    strides: Option<Vec<i64>>,
    dilations: Option<Vec<i64>>,
    pads: Option<Vec<i64>>,
}

/// The window along one of the image's axes.
struct Slide {
    size: Dim,
    taps: Dim,
    places: Dim,
    stride: i64,
    dilation: i64,
    padding: i64,
}

impl Col2Im {
    pub fn read(attributes: &mut Attributes) -> Result<Self> {
        let mut list = |name: &str, least: i64| {
            let values = attributes.ints(name)?;
            if let Some(value) = values.iter().flatten().find(|x| !(least..1 << 31).contains(x)) {
                bail!(InvalidModel, "{value} is out of range for the {name}");
            }
            Ok(values)
        };
        Ok(Self {
            strides: list("strides", 1)?,
            dilations: list("dilations", 1)?,
            pads: list("pads", 0)?,
        })
    }

    fn slides(&self, inputs: Operands) -> Result<Vec<Slide>> {
        let image = inputs.dims(1, "image shape")?.unwrap_or_default();
        let (block, rank) = (inputs.dims(2, "block shape")?.unwrap_or_default(), image.len());
        let or = |list: &Option<Vec<i64>>, value, len| list.clone().unwrap_or(vec![value; len]);
        let (strides, dilations) = (or(&self.strides, 1, rank), or(&self.dilations, 1, rank));
        let pads = or(&self.pads, 0, 2 * rank);
        ensure!(
            [block.len(), strides.len(), dilations.len()] == [rank; 3] && pads.len() == 2 * rank,
            InvalidModel,
            "the block shape, strides, dilations and pads do not all fit an image of {rank} axes"
        );
        let slide = |axis: usize| {
            let (size, taps) = (image[axis].clone(), block[axis].clone());
            let (stride, dilation, padding) = (strides[axis], dilations[axis], pads[axis]);
            let room = &size + (padding + pads[rank + axis] - 1) - &((&taps - 1) * dilation);
            let places = room.floor_div(&stride.into()) + 1;
            let fits =
                [&taps, &places].iter().all(|x| x.is_valid() && x.known().is_none_or(|x| x > 0));
            ensure!(
                fits,
                InvalidModel,
                "blocks of {} do not fit in {}",
                List(&block),
                List(&image)
            );
            Ok(Slide { size, taps, places, stride, dilation, padding })
        };
        (0..rank).map(slide).collect()
    }

    /// The pixel that each tap of each place adds to.
    fn targets(&self, site: &Site) -> Vec<usize> {
        let size = |dim: &Dim| dim.size().expect("concrete");
        // One row for each tap of the axes so far.
        let mut rows = vec![vec![0]];
        for slide in self.slides(site.inputs).expect("inferred") {
            let (len, places) = (size(&slide.size), size(&slide.places));
            let extend = |row: &[usize], tap: usize| {
                let first = tap as i64 * slide.dilation - slide.padding;
                let pixel = move |outer: usize, place: usize| {
                    let at = (first + place as i64 * slide.stride) as usize;
                    if outer == NOWHERE || at >= len { NOWHERE } else { outer * len + at }
                };
                row.iter().flat_map(|&outer| (0..places).map(move |at| pixel(outer, at))).collect()
            };
            let taps = 0..size(&slide.taps);
            rows = rows.iter().flat_map(|row| taps.clone().map(|tap| extend(row, tap))).collect();
        }
        rows.concat()
    }
}

impl Op for Col2Im {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        let input = &inputs[0];
        input.expect_type(Merge::TYPES)?;
        let [batch, rows, columns] = &input.shape[..] else {
            bail!(InvalidModel, "{input} must have three axes")
        };
        let Some(slides) = decided(self.slides(inputs))? else {
            let mut output =
                Fact::of_rank(input.dtype, 2 + list_length(&inputs[1], "image shape")?);
            output.shape[0] = batch.clone();
            return Ok(vec![output]);
        };
        let taps = Dim::product(slides.iter().map(|slide| &slide.taps));
        let places = Dim::product(slides.iter().map(|slide| &slide.places));
        let channels = rows.floor_div(&taps);
        ensure!(
            places.is_valid()
                && !places.conflicts_with(columns)
                && !(&channels * &taps).conflicts_with(rows),
            InvalidModel,
            "{input} must have a multiple of {taps} rows, and {places} columns"
        );
        let image = slides.into_iter().map(|slide| slide.size);
        Ok(vec![Fact::new(
            input.dtype,
            [batch.clone(), channels].into_iter().chain(image).collect(),
        )])
    }

    fn prepare(&self, site: &Site, _: Host) -> Kernel {
        let (targets, dtype) = (self.targets(site), site.inputs[0].dtype);
        let (columns, plane) =
            (targets.len() * dtype.size(), super::bytes_from(&site.outputs[0], 2));
        Kernel::new(move |call| {
            let input = call.inputs.get::<u8>(0);
            call.cpu.for_each_costly_part(
                call.outputs[0],
                plane,
                targets.len(),
                |first, output| {
                    output.fill(0);
                    let inputs = input[first * columns..].chunks_exact(columns);
                    for (output, input) in output.chunks_exact_mut(plane).zip(inputs) {
                        scatter(Merge::Add, dtype, (&targets, 1), input, output);
                    }
                },
            );
        })
    }

    fn operand(&self, index: usize) -> Operand {
        if index == 0 { Operand::Data } else { Operand::Planned }
    }
}
