//! Sums under windows in `float64`: plain loops on the model's layout, into which nothing fuses.

use despina_kernels::{Divisor, Window, WindowAxis};
use despina_tensor::{DType, Result};

use super::{Conv, ConvTranspose, SumPool};
use crate::builder::{Builder, Wire};
use crate::families::products::weights::{BIAS, WEIGHTS};
use crate::registry::{Form, expanded};
use crate::{Fact, Host, Kernel, Op, Operands, Site, elements_mut};

#[derive(Debug)]
pub(super) enum Windowed {
    Conv(Conv),
    Transposed(ConvTranspose),
    Pool(SumPool),
}

impl Windowed {
    pub fn form(self, label: &'static str) -> Result<Form> {
        expanded(move |g, inputs| self.add_to(g, label, inputs))
    }

    /// Adds the operator itself, unless its input is `float64`.
    pub fn add_to(self, g: &Builder, label: &str, inputs: &[Option<Wire>]) -> Result<Vec<Wire>> {
        match self {
            _ if g.dtype(inputs[0].expect("mandatory")) == DType::F64 => {
                g.apply(label, self, inputs)
            }
            Self::Conv(op) => g.apply(label, op, inputs),
            Self::Transposed(op) => g.apply(label, op, inputs),
            Self::Pool(op) => g.apply(label, op, inputs),
        }
    }
}

impl Op for Windowed {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        inputs.present().try_for_each(|fact| fact.expect_same_type(&inputs[0]))?;
        let narrow =
            |fact: &Option<&Fact>| fact.map(|fact| Fact::new(DType::F32, fact.shape.clone()));
        let facts = Vec::from_iter(inputs.0.iter().map(narrow));
        let op: &dyn Op = match self {
            Self::Conv(op) => op,
            Self::Transposed(op) => op,
            Self::Pool(op) => op,
        };
        let output =
            op.infer(Operands(&Vec::from_iter(facts.iter().map(Option::as_ref))))?.remove(0);
        Ok(vec![Fact::new(DType::F64, output.shape)])
    }

    fn prepare(&self, site: &Site, _: Host) -> Kernel {
        match self {
            Self::Conv(op) => {
                let conv = op.geometry(site);
                convolution(conv.window, [conv.groups, conv.filters], false)
            }
            Self::Transposed(op) => {
                let conv = op.geometry(site);
                convolution(conv.window, [conv.groups, conv.filters], true)
            }
            Self::Pool(op) => pool(op.geometry(site)),
        }
    }
}

fn convolution(window: Window, [groups, filters]: [usize; 2], transposed: bool) -> Kernel {
    let (channels, group_filters, taps) =
        (window.channels / groups, filters / groups, window.taps());
    let (from, to) = (window.input_pixels() / window.batch, window.output_pixels() / window.batch);
    // A transposed window slides over the output, and has a place for each pixel of the input.
    let swap = |axis: WindowAxis| WindowAxis { input: axis.output, output: axis.input, ..axis };
    let axes =
        [window.z, window.y, window.x].map(|axis| if transposed { swap(axis) } else { axis });
    let kernel = Kernel::new(move |call| {
        let [input, weights] = [0, WEIGHTS].map(|index| call.inputs.get::<f64>(index));
        let bias = call.inputs.optional::<f64>(BIAS);
        call.cpu.for_each_part(elements_mut::<f64>(call.outputs[0]), to, |first, output| {
            for (index, output) in (first..).zip(output.chunks_exact_mut(to)) {
                let (image, filter) = (index / filters, index % filters);
                output.fill(bias.map_or(0.0, |bias| bias[filter]));
                for within in 0..channels {
                    let channel = filter / group_filters * channels + within;
                    let input = &input[(image * window.channels + channel) * from..][..from];
                    if transposed {
                        let weights =
                            &weights[(channel * group_filters + filter % group_filters) * taps..];
                        for_each_tap(&axes, &mut |place, tap, under| {
                            output[under] += input[place] * weights[tap]
                        });
                    } else {
                        let weights = &weights[(filter * channels + within) * taps..];
                        for_each_tap(&axes, &mut |place, tap, under| {
                            output[place] += input[under] * weights[tap]
                        });
                    }
                }
            }
        });
    });
    let places = if transposed { window.input_pixels() } else { window.output_pixels() };
    kernel.with_products(places.saturating_mul(filters), channels * taps)
}

fn pool((window, divisor): (Window, Divisor)) -> Kernel {
    let axes @ [_, y, x] = [window.z, window.y, window.x];
    let (from, to) = (window.input_pixels() / window.batch, window.output_pixels() / window.batch);
    Kernel::new(move |call| {
        let input = call.inputs.get::<f64>(0);
        call.cpu.for_each_part(elements_mut::<f64>(call.outputs[0]), to, |first, output| {
            for (index, output) in (first..).zip(output.chunks_exact_mut(to)) {
                output.fill(0.0);
                for_each_tap(&axes, &mut |place, _, under| {
                    output[place] += input[index * from + under]
                });
                for (at, sum) in output.iter_mut().enumerate() {
                    let place = [at / x.output / y.output, at / x.output % y.output, at % x.output];
                    *sum /= divisor
                        .factors(&window, place)
                        .map(|n| n as f64)
                        .iter()
                        .product::<f64>()
                        .max(1.0);
                }
            }
        });
    })
}

/// Calls `body` with each place of a window, each tap that is not in the padding, and its pixel.
fn for_each_tap([z, y, x]: &[WindowAxis; 3], body: &mut dyn FnMut(usize, usize, usize)) {
    for place in 0..z.output * y.output * x.output {
        let line = place / x.output;
        let live = |axis: &WindowAxis, output: usize| {
            let WindowAxis { stride, dilation, padding, .. } = *axis;
            axis.live_taps(output).map(move |tap| (tap, output * stride + tap * dilation - padding))
        };
        for (tap_z, plane) in live(z, line / y.output) {
            for (tap_y, row) in live(y, line % y.output) {
                // It wraps only for a pooling window, which has no use for it.
                let taps = (tap_z * y.taps + tap_y).wrapping_mul(x.taps);
                for (tap_x, column) in live(x, place % x.output) {
                    body(
                        place,
                        taps.wrapping_add(tap_x),
                        (plane * y.input + row) * x.input + column,
                    );
                }
            }
        }
    }
}
