//! Convolution, with whatever fusion has put in its epilogue.

use despina_kernels::{
    Activation, Arithmetic, Bf16Product, Convolution, Epilogue, Factor, Matrix, Packing, Shortcut,
    Strassen, Winograd,
};
use despina_tensor::{DType, Result, ensure};

use super::window::Sliding;
use crate::BatchNorm;
use crate::fact::expect_shape;
use crate::families::products::weights::{
    BIAS, RESIDUAL, WEIGHTS, Weights, allows_strassen, without_shortcuts,
};
use crate::{Attributes, Fact, Host, Kernel, Layouts, Op, Operand, Operands, Site, elements_mut};

#[derive(Clone, Debug)]
pub struct Conv {
    sliding: Sliding,
    pub groups: i64,
    pub activation: Activation,
}

enum Method {
    Direct,
    Bf16(Box<Bf16Product>),
    Winograd(Winograd),
    Strassen(Strassen),
}

impl Conv {
    pub(crate) fn read(attributes: &mut Attributes) -> Result<Self> {
        Ok(Self::new(Sliding::read(attributes)?, read_groups(attributes, "group")?))
    }

    pub(super) fn new(sliding: Sliding, groups: i64) -> Self {
        Self { sliding, groups, activation: Activation::Identity }
    }

    pub fn with_activation(&self, activation: Activation) -> Self {
        Self { activation, ..self.clone() }
    }

    /// What can part the taps of one row of the window: the groups, and that axis's dilation.
    pub(crate) fn interruptions(&self) -> (usize, usize) {
        (self.groups as usize, self.sliding.last_dilation())
    }

    /// The form that is fastest for weights of this shape, unless the direct one is.
    fn winograd(&self, inputs: Operands, shape: &[usize]) -> Option<Winograd> {
        let (&[filters, channels, 3, 3], 1, true) = (shape, self.groups, self.sliding.is_dense())
        else {
            return None;
        };
        let axes = self.sliding.axes(&inputs[0], &[3, 3]).ok()?;
        let pixels = axes[0].output.size().zip(axes[1].output.size());
        Winograd::suiting(channels, filters, pixels.map(Into::into))
    }

    pub fn geometry(&self, site: &Site) -> Convolution {
        let kernel = self.sliding.kernel_of(&site.inputs[WEIGHTS]).expect("inferred");
        let window = self.sliding.window(&site.inputs[0], &kernel);
        Convolution { window, groups: self.groups as usize, filters: site.outputs[0].sizes()[1] }
    }
}

pub(super) fn read_groups(attributes: &mut Attributes, name: &str) -> Result<i64> {
    let groups = attributes.int(name)?.unwrap_or(1);
    ensure!(groups > 0, InvalidModel, "{name} is {groups}");
    Ok(groups)
}

impl Op for Conv {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        inputs.expect_f32()?;
        let (input, weights, groups) = (&inputs[0], &inputs[WEIGHTS], self.groups);
        let axes = self.sliding.axes(input, &self.sliding.kernel_of(weights)?)?;
        let fits = (&weights.shape[1] * groups).is_valid()
            && !input.shape[1].conflicts_with(&(&weights.shape[1] * groups))
            && weights.shape[0].known().is_none_or(|filters| filters % groups == 0);
        ensure!(
            fits,
            InvalidModel,
            "weights {weights} in {groups} groups do not fit the channels of {input}"
        );
        let mut shape = vec![input.shape[0].clone(), weights.shape[0].clone()];
        shape.extend(axes.into_iter().map(|axis| axis.output));
        inputs.get(BIAS).map_or(Ok(()), |bias| expect_shape("bias", bias, &shape[1..2]))?;
        inputs
            .get(RESIDUAL)
            .map_or(Ok(()), |residual| expect_shape("residual", residual, &shape))?;
        Ok(vec![Fact::new(DType::F32, shape)])
    }

    fn prepare(&self, site: &Site, host: Host) -> Kernel {
        let conv @ Convolution { window, filters, .. } = self.geometry(site);
        let packing =
            site.packed.or_else(|| self.packing(WEIGHTS, site.inputs, without_shortcuts(host)));
        let packing = packing.expect("concrete");
        let (weights, activation) = (Weights::new(site, host, packing), self.activation);
        let strassen = Strassen::for_convolution(&conv).filter(|_| allows_strassen(site));
        let method = match (packing.winograd(), strassen) {
            _ if packing.is_bf16() => Method::Bf16(Bf16Product::convolution(&conv).into()),
            (Some(form), _) => Method::Winograd(form),
            (_, Some(strassen)) => Method::Strassen(strassen),
            _ => Method::Direct,
        };
        let own_len = match &method {
            Method::Direct => 0,
            Method::Bf16(product) => product.scratch_len(host.isa),
            Method::Winograd(form) => form.scratch_len(&conv, host.isa, host.threads),
            Method::Strassen(strassen) => strassen.scratch_len(host.isa, host.threads),
        };
        let kernel = Kernel::new(move |call| {
            let (for_weights, scratch) = elements_mut(call.scratch).split_at_mut(weights.scratch);
            let inputs = [call.inputs.get(0), weights.packed(call.cpu, call.inputs, for_weights)];
            let residual =
                call.inputs.optional(RESIDUAL).map(|data| Matrix { data, stride: filters });
            let epilogue =
                Epilogue { scale: 1.0, bias: call.inputs.optional(BIAS), residual, activation };
            let (cpu, output) = (call.cpu, elements_mut(call.outputs[0]));
            let compute = |epilogue: &Epilogue, output: &mut [f32]| match &method {
                Method::Direct => conv.run(cpu, inputs, epilogue, output),
                Method::Bf16(product) => {
                    product.run(cpu, inputs, &|_| [0; 2], epilogue, [scratch, output])
                }
                Method::Winograd(form) => form.run(&conv, cpu, inputs, epilogue, [scratch, output]),
                Method::Strassen(strassen) => {
                    strassen.convolve(&conv, cpu, inputs, epilogue, [scratch, output])
                }
            };
            let shortcut = match method {
                Method::Winograd(_) => Shortcut::Winograd,
                Method::Strassen(_) => Shortcut::Strassen,
                Method::Direct | Method::Bf16(_) => Shortcut::None,
            };
            cpu.checked(
                (Factor::Windows(inputs[0], &conv.window), shortcut),
                &epilogue,
                output,
                compute,
            );
        });
        kernel
            .with_scratch(weights.scratch.saturating_add(own_len))
            .with_products(window.output_pixels() * filters, conv.depth())
    }

    fn operand(&self, index: usize) -> Operand {
        if index == WEIGHTS { Operand::Weights } else { Operand::Data }
    }

    fn packing(&self, _: usize, inputs: Operands, arithmetic: Arithmetic) -> Option<Packing> {
        let (shape, groups) = (inputs[WEIGHTS].known_sizes()?, self.groups as usize);
        let bf16 = Bf16Product::filter_packing(&shape, groups, self.sliding.last_dilation());
        if arithmetic.bf16 && bf16.is_some() {
            return bf16;
        }
        let direct =
            Convolution::packing_of(groups, [shape[0], shape[1], shape[2..].iter().product()]);
        let form = self.winograd(inputs, &shape).filter(|_| arithmetic.winograd);
        let surveyed = Strassen::packing(direct).filter(|_| arithmetic.strassen);
        form.map(|form| direct.for_winograd(form)).or(surveyed).or(Some(direct))
    }

    fn layouts(&self) -> Layouts {
        Layouts::ChannelsLast
    }
}

/// The weights or the bias of a convolution that includes the batch normalisation after it.
/// Its inputs are those of the normalisation, with the old weights or bias first.
#[derive(Debug)]
pub enum FoldedNorm {
    Weights(BatchNorm),
    /// The old bias may be absent.
    Bias(BatchNorm),
}

impl Op for FoldedNorm {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        Ok(vec![inputs.get(0).unwrap_or(&inputs[1]).like()])
    }

    fn prepare(&self, site: &Site, _: Host) -> Kernel {
        let (Self::Weights(norm) | Self::Bias(norm)) = *self;
        let (is_bias, filters) = (matches!(self, Self::Bias(_)), site.outputs[0].sizes()[0]);
        Kernel::new(move |call| {
            let output = elements_mut::<f32>(call.outputs[0]);
            match call.inputs.optional(0) {
                Some(old) => output.copy_from_slice(old),
                None => output.fill(0.0),
            }
            let per_filter = output.len() / filters;
            for (values, affine) in
                output.chunks_exact_mut(per_filter).zip(norm.channels(call.inputs))
            {
                values
                    .iter_mut()
                    .for_each(|x| *x = if is_bias { affine.apply(*x) } else { *x * affine.factor });
            }
        })
    }
}
