//! Grids of coordinates, and sampling images at them.

use bytemuck::Pod;
use despina_kernels::{Border, Filter, GridSampling};
use despina_tensor::{DType, Dim, Result, bail, ensure};

use super::window::three_axes;
use crate::fact::{decided, expect_shape, undecided};
use crate::registry::{Form, expanded};
use crate::{Attributes, Fact, Host, Kernel, Layouts, Op, Operand, Operands, Site, elements_mut};

#[derive(Debug)]
pub struct GridSample {
    filter: Filter,
    border: Border,
    centres: bool,
}

pub(super) fn grid_sample(attributes: &mut Attributes) -> Result<Form> {
    let centres = attributes.flag("align_corners", false)?;
    let filter = match attributes.text("mode")?.as_deref() {
        None | Some("linear" | "bilinear") => Filter::Linear,
        Some("nearest") => Filter::Nearest,
        Some("cubic" | "bicubic") => Filter::Cubic,
        Some(other) => bail!(InvalidModel, "{other:?} is no kind of mode"),
    };
    let border = match attributes.text("padding_mode")?.as_deref() {
        None | Some("zeros") => Border::Zeros,
        Some("border") => Border::Repeated,
        Some("reflection") => Border::Mirrored { centres },
        Some(other) => bail!(InvalidModel, "{other:?} is no kind of padding_mode"),
    };
    expanded(move |g, inputs| {
        use DType::*;
        let [x, grid] = [0, 1].map(|index| inputs[index].expect("mandatory"));
        // These are the types whose values float32 holds exactly.
        g.fact(x).expect_type(&[F32, F16, BF16, U8, I8, U16, I16, Bool])?;
        g.fact(grid).expect_type(&[F32, F16, BF16, F64])?;
        let inputs = [Some(g.cast(x, F32)?), Some(g.cast(grid, F32)?)];
        let output = g.apply("GridSample", GridSample { filter, border, centres }, &inputs)?[0];
        Ok(vec![g.cast(output, g.dtype(x))?])
    })
}

impl GridSample {
    pub fn geometry(&self, site: &Site) -> GridSampling {
        let (&Self { filter, border, centres }, shape) = (self, site.inputs[0].sizes());
        let (sizes, rank) = (three_axes(1, shape[2..].iter().copied()), shape.len() - 2);
        let points = site.outputs[0].sizes()[2..].iter().product();
        GridSampling { sizes, rank, channels: shape[1], points, filter, border, centres }
    }
}

impl Op for GridSample {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        let (input, grid, rank) = (&inputs[0], &inputs[1], inputs[0].rank());
        let fits = rank >= 3
            && grid.rank() == rank
            && !grid.shape[0].conflicts_with(&input.shape[0])
            && !grid.shape[rank - 1].conflicts_with(&Dim::of(rank - 2));
        ensure!(fits, InvalidModel, "the grid {grid} does not fit {input}");
        ensure!(rank <= 5, Unsupported, "grids of {} axes are not supported", rank - 2);
        Ok(vec![Fact::new(DType::F32, [&input.shape[..2], &grid.shape[1..rank - 1]].concat())])
    }

    fn prepare(&self, site: &Site, _: Host) -> Kernel {
        let sampling = self.geometry(site);
        Kernel::new(move |call| {
            let output = elements_mut(call.outputs[0]);
            sampling.run(call.cpu, call.inputs.get(0), call.inputs.get(1), output)
        })
    }

    /// The grid has its coordinates last already, so it is read in the model's layout.
    fn operand(&self, index: usize) -> Operand {
        if index == 1 { Operand::Weights } else { Operand::Data }
    }

    fn layouts(&self) -> Layouts {
        Layouts::ChannelsLast
    }
}

#[derive(Debug)]
pub struct AffineGrid {
    centres: bool,
}

impl AffineGrid {
    pub(crate) fn read(attributes: &mut Attributes) -> Result<Self> {
        Ok(Self { centres: attributes.flag("align_corners", false)? })
    }

    fn kernel<T: Pod + Into<f64> + Send + Sync>(
        &self,
        site: &Site,
        narrow: impl Fn(f64) -> T + Send + Sync + 'static,
    ) -> Kernel {
        let (shape, centres) = (site.outputs[0].sizes(), self.centres);
        let rank = shape.len() - 2;
        let [depth, height, width] = three_axes(1, shape[1..=rank].iter().copied());
        let coordinate = move |at: usize, size: usize| match centres {
            true => 2.0 * at as f64 / (size - 1).max(1) as f64 - 1.0,
            false => (2.0 * at as f64 + 1.0) / size as f64 - 1.0,
        };
        Kernel::new(move |call| {
            let (matrices, output) = (call.inputs.get::<T>(0), elements_mut::<T>(call.outputs[0]));
            call.cpu.for_each_part(output, width * rank, |first, output| {
                for (line, output) in (first..).zip(output.chunks_exact_mut(width * rank)) {
                    let matrix = &matrices[line / (depth * height) * rank * (rank + 1)..];
                    let outer = [
                        coordinate(line % height, height),
                        coordinate(line / height % depth, depth),
                    ];
                    for (axis, row) in matrix.chunks_exact(rank + 1).take(rank).enumerate() {
                        let terms =
                            row[1..rank].iter().zip(outer).map(|(&factor, at)| factor.into() * at);
                        let start = terms.sum::<f64>() + row[rank].into();
                        for (column, point) in output.chunks_exact_mut(rank).enumerate() {
                            point[axis] = narrow(start + row[0].into() * coordinate(column, width));
                        }
                    }
                }
            });
        })
    }
}

impl Op for AffineGrid {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        let theta = &inputs[0];
        theta.expect_type(&[DType::F32, DType::F64])?;
        let size = match (decided(inputs.dims(1, "size"))?.flatten(), inputs[1].count()) {
            (Some(size), _) => size,
            (None, Some(rank @ 4..=5)) => return Ok(vec![Fact::of_rank(theta.dtype, rank)]),
            (None, _) => return Err(undecided("size")),
        };
        ensure!(
            (4..=5).contains(&size.len()),
            InvalidModel,
            "size has {} values, not 4 or 5",
            size.len()
        );
        let rank = Dim::of(size.len() - 2);
        expect_shape("theta", theta, &[size[0].clone(), rank.clone(), &rank + 1])?;
        Ok(vec![Fact::new(theta.dtype, [&size[..1], &size[2..], &[rank]].concat())])
    }

    fn prepare(&self, site: &Site, _: Host) -> Kernel {
        match site.inputs[0].dtype {
            DType::F32 => self.kernel(site, |x| x as f32),
            _ => self.kernel(site, |x| x),
        }
    }

    fn operand(&self, index: usize) -> Operand {
        if index == 1 { Operand::Planned } else { Operand::Data }
    }
}
