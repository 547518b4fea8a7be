//! Normalisations that learn nothing: by a norm, by mean and variance, and by local response.

use despina_kernels::LocalResponse;
use despina_tensor::{DType, Result, ensure};

use super::batch_norm::channel_lanes;
use super::moments::Moments;
use super::reduced;
use super::widen::{self, apply_as};
use crate::attributes::required;
use crate::registry::{Form, expanded};
use crate::{Attributes, Fact, Host, Kernel, Layouts, Op, Operands, Site, elements_mut};

pub(super) fn lp(attributes: &mut Attributes) -> Result<Form> {
    let (axis, p) = (attributes.int("axis")?.unwrap_or(-1), attributes.int("p")?.unwrap_or(2));
    ensure!(matches!(p, 1 | 2), InvalidModel, "p must be 1 or 2, not {p}");
    expanded(move |g, inputs| {
        let declared = g.dtype(inputs[0].expect("mandatory"));
        let real = widen::real(declared)?;
        let x = g.cast(inputs[0].expect("mandatory"), real)?;
        let norm = reduced(g, &format!("ReduceL{p}"), x, &[axis])?;
        // Zeros stay zeros.
        let is_zero = g.cast(g.op("Equal", [norm, g.scalar(0.0, real)?])?, real)?;
        Ok(vec![g.cast(g.op("Div", [x, g.op("Add", [norm, is_zero])?])?, declared)?])
    })
}

pub(super) fn mean_variance(attributes: &mut Attributes) -> Result<Form> {
    let axes = attributes.ints("axes")?.unwrap_or(vec![0, 2, 3]);
    let epsilon = attributes.float("epsilon")?.unwrap_or(1e-9);
    expanded(move |g, inputs| {
        let x = inputs[0].expect("mandatory");
        let real = widen::real(g.dtype(x))?;
        let Moments { centred, variance, .. } = Moments::of(g, g.cast(x, real)?, &axes, true)?;
        let divisor = g.op("Add", [g.op("Sqrt", [variance])?, g.scalar(epsilon.into(), real)?])?;
        Ok(vec![g.cast(g.op("Div", [centred, divisor])?, g.dtype(x))?])
    })
}

#[derive(Debug)]
pub(super) struct Lrn(LocalResponse);

impl Lrn {
    pub fn read(attributes: &mut Attributes) -> Result<Form> {
        let size = required("size", attributes.int("size")?)?;
        ensure!(size > 0, InvalidModel, "size must be positive, not {size}");
        let op = Self(LocalResponse {
            size: size as usize,
            alpha: attributes.float("alpha")?.unwrap_or(1e-4),
            beta: attributes.float("beta")?.unwrap_or(0.75),
            bias: attributes.float("bias")?.unwrap_or(1.0),
        });
        expanded(|g, inputs| {
            apply_as(g, widen::real(g.dtype(inputs[0].expect("mandatory")))?, ("LRN", op), inputs)
        })
    }
}

impl Op for Lrn {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        inputs[0].expect_type(&[DType::F32, DType::F64])?;
        ensure!(inputs[0].rank() >= 2, InvalidModel, "{} has no channels", inputs[0]);
        Ok(vec![inputs[0].like()])
    }

    fn prepare(&self, site: &Site, _: Host) -> Kernel {
        let (response, channels, dtype) = (self.0, channel_lanes(site), site.inputs[0].dtype);
        Kernel::new(move |call| {
            let (cpu, inputs, output) = (call.cpu, call.inputs, &mut *call.outputs[0]);
            match dtype {
                DType::F32 => response.run_f32(cpu, channels, inputs.get(0), elements_mut(output)),
                _ => response.run_f64(cpu, channels, inputs.get(0), elements_mut(output)),
            }
        })
    }

    fn layouts(&self) -> Layouts {
        Layouts::Follow
    }
}
