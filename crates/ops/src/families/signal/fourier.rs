//! DFT and STFT. The last axis of their data holds a real number, or the parts of a complex one.

use despina_kernels::{Fourier, Lanes, Signals};
use despina_tensor::{DType, Dim, Result, ensure};

use super::{one_side, size, steps};
use crate::fact::{decided, expect_shape};
use crate::families::reductions::single;
use crate::families::reductions::widen::{self, apply_as};
use crate::registry::{Form, expanded};
use crate::{Attributes, Fact, Host, Kernel, Op, Operand, Operands, Site, elements_mut};

/// Its inputs are the data, and perhaps the length and the axis.
#[derive(Debug)]
pub(super) struct Dft {
    inverse: bool,
    onesided: bool,
}

impl Dft {
    pub fn read(attributes: &mut Attributes) -> Result<Form> {
        let inverse = attributes.flag("inverse", false)?;
        let op = Self { inverse, onesided: attributes.flag("onesided", false)? };
        expanded(|g, inputs| {
            apply_as(g, widen::real(g.dtype(inputs[0].expect("mandatory")))?, ("DFT", op), inputs)
        })
    }

    fn is_to_real(&self) -> bool {
        self.inverse && self.onesided
    }

    fn axis(inputs: Operands) -> Result<usize> {
        let x = &inputs[0];
        let axis = x.axis(inputs.ints(2, "axis")?.map_or(Ok(-2), |axis| single("axis", axis))?)?;
        ensure!(axis + 1 < x.rank(), InvalidModel, "the last axis of {x} cannot be transformed");
        Ok(axis)
    }

    fn len(&self, inputs: Operands, axis: usize) -> Result<Dim> {
        let own = &inputs[0].shape[axis];
        let default = if self.is_to_real() { &(own - &1.into()) * &2.into() } else { own.clone() };
        let len = size(inputs, 1, "length", 1)?.unwrap_or(default);
        let positive = len.known().is_none_or(|len| len > 0);
        ensure!(positive, InvalidModel, "axis {axis} of {} is too short to transform", inputs[0]);
        Ok(len)
    }
}

/// `to_one_side` is whether half of the spectrum is to be left out.
fn expect_samples(x: &Fact, to_one_side: bool) -> Result<()> {
    x.expect_type(&[DType::F32, DType::F64])?;
    let parts = x.shape.last().map_or(Some(0), Dim::known);
    ensure!(
        matches!(parts, None | Some(1 | 2)),
        InvalidModel,
        "the last axis of {x} must be 1 or 2"
    );
    ensure!(!to_one_side || parts != Some(2), InvalidModel, "onesided needs real input, not {x}");
    Ok(())
}

impl Op for Dft {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        let (x, to_one_side) = (&inputs[0], self.onesided && !self.inverse);
        expect_samples(x, to_one_side)?;
        let mut shape = vec![Dim::unknown(); x.rank()];
        if let Some(axis) = decided(Self::axis(inputs))? {
            let len = self.len(inputs, axis)?;
            shape.clone_from(&x.shape);
            shape[axis] = if to_one_side { one_side(&len) } else { len };
        }
        shape[x.rank() - 1] = Dim::of(if self.is_to_real() { 1 } else { 2 });
        Ok(vec![Fact::new(x.dtype, shape)])
    }

    fn prepare(&self, site: &Site, host: Host) -> Kernel {
        let axis = Self::axis(site.inputs).expect("inferred");
        let len = self.len(site.inputs, axis).ok().and_then(|len| len.size()).expect("inferred");
        let mut shape = site.inputs[0].sizes();
        let parts = shape.pop().expect("inferred");
        let samples @ Lanes { stride, .. } = Lanes::along(&shape, axis);
        let input = Signals {
            parts,
            samples,
            per_group: stride,
            step: 1,
            group_step: samples.len * stride,
        };
        let output = Lanes { len: site.outputs[0].sizes()[axis], stride };
        let (inverse, mirrored) = (self.inverse, self.is_to_real());
        kernel(Fourier { len, inverse, mirrored, input, output }, None, site, host)
    }

    fn operand(&self, index: usize) -> Operand {
        if index == 0 { Operand::Data } else { Operand::Planned }
    }
}

/// Its inputs are the signals, the step, and perhaps a window and the length of a frame.
#[derive(Debug)]
pub(super) struct Stft {
    onesided: bool,
}

const WINDOW: usize = 2;

impl Stft {
    pub fn read(attributes: &mut Attributes) -> Result<Form> {
        let op = Self { onesided: attributes.flag("onesided", true)? };
        expanded(|g, inputs| {
            let (real, mut inputs) =
                (widen::real(g.dtype(inputs[0].expect("mandatory")))?, inputs.to_vec());
            inputs[WINDOW] = inputs[WINDOW].map(|window| g.cast(window, real)).transpose()?;
            apply_as(g, real, ("STFT", op), &inputs)
        })
    }

    /// The length of a frame, and the step.
    fn frame(inputs: Operands) -> Result<[Dim; 2]> {
        let window = inputs.get(WINDOW);
        let implied = window.and_then(|window| window.shape.first()).unwrap_or(&inputs[0].shape[1]);
        let len = size(inputs, 3, "length of a frame", 1)?.unwrap_or(implied.clone());
        window
            .map(|window| expect_shape("window", window, std::slice::from_ref(&len)))
            .transpose()?;
        Ok([len, size(inputs, 1, "step", 1)?.expect("mandatory")])
    }
}

impl Op for Stft {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        let x = &inputs[0];
        // PyTorch's exporters leave out the last axis of real signals.
        ensure!(matches!(x.rank(), 2 | 3), InvalidModel, "{x} is not a batch of signals");
        if x.rank() == 3 {
            expect_samples(x, self.onesided)?;
        }
        let [len, step] = Self::frame(inputs)?;
        let spare = if len.is_unknown() { Dim::unknown() } else { &x.shape[1] - &len };
        ensure!(
            len.known() != Some(0) && spare.known().is_none_or(|spare| spare >= 0),
            InvalidModel,
            "a frame of {len} samples cannot be taken from {x}"
        );
        let frames = steps(&spare, &step);
        let bins = if self.onesided { one_side(&len) } else { len };
        Ok(vec![Fact::new(x.dtype, vec![x.shape[0].clone(), frames, bins, 2.into()])])
    }

    fn prepare(&self, site: &Site, host: Host) -> Kernel {
        let [len, step] =
            Self::frame(site.inputs).expect("inferred").map(|dim| dim.size().expect("concrete"));
        let (from, to) = (site.inputs[0].sizes(), site.outputs[0].sizes());
        let (parts, samples) = (from.get(2).copied().unwrap_or(1), Lanes { len, stride: 1 });
        let input = Signals { parts, samples, per_group: to[1], step, group_step: from[1] };
        let output = Lanes { len: to[2], stride: 1 };
        let fourier = Fourier { len, inverse: false, mirrored: false, input, output };
        kernel(fourier, site.inputs.get(WINDOW).and(Some(WINDOW)), site, host)
    }

    fn operand(&self, index: usize) -> Operand {
        if matches!(index, 0 | WINDOW) { Operand::Data } else { Operand::Planned }
    }
}

/// `window` is the index of an input.
fn kernel(fourier: Fourier, window: Option<usize>, site: &Site, host: Host) -> Kernel {
    let (dtype, shape) = (site.outputs[0].dtype, site.outputs[0].sizes());
    let signals = shape[..shape.len() - 1].iter().product::<usize>() / fourier.output.len;
    let scratch = fourier.scratch(signals, host.threads);
    let kernel = Kernel::new(move |call| {
        let (inputs, output) = (call.inputs, &mut *call.outputs[0]);
        let scratch = &mut call.scratch[..scratch];
        if dtype == DType::F32 {
            let data = (inputs.get(0), window.map(|index| inputs.get(index)));
            fourier.run_f32(call.cpu, data, scratch, elements_mut(output));
        } else {
            let data = (inputs.get(0), window.map(|index| inputs.get(index)));
            fourier.run_f64(call.cpu, data, scratch, elements_mut(output));
        }
    });
    kernel.with_scratch_bytes(scratch)
}
