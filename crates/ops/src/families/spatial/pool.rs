//! Pooling over a sliding window.

use bytemuck::Pod;
use despina_kernels::{
    Divisor, Window, max_pool, max_pool_integers, max_pool_with_indices, sum_pool,
};
use despina_tensor::{DType, Result, ensure};

use super::double::Windowed;
use super::window::Sliding;
use crate::attributes::required;
use crate::registry::{Form, expanded};
use crate::{Attributes, Fact, Host, Kernel, Layouts, Op, Operands, Site, elements_mut};

#[derive(Debug)]
struct Pool {
    sliding: Sliding,
    kernel: Vec<i64>,
}

impl Pool {
    fn read(attributes: &mut Attributes) -> Result<Self> {
        let mut sliding = Sliding::read(attributes)?;
        sliding.round_up = attributes.flag("ceil_mode", false)?;
        Ok(Self { kernel: required("kernel_shape", sliding.kernel.take())?, sliding })
    }

    fn output(&self, input: &Fact) -> Result<Fact> {
        let axes = self.sliding.axes(input, &self.kernel)?.into_iter().map(|axis| axis.output);
        Ok(Fact::new(input.dtype, input.shape[..2].iter().cloned().chain(axes).collect()))
    }

    fn window(&self, site: &Site) -> Window {
        self.sliding.window(&site.inputs[0], &self.kernel)
    }
}

#[derive(Debug)]
pub struct MaxPool {
    pool: Pool,
    /// Whether it has the second output.
    pub indices: bool,
    column_major: bool,
}

impl MaxPool {
    pub(crate) fn read(attributes: &mut Attributes) -> Result<Self> {
        let column_major = attributes.flag("storage_order", false)?;
        let indices = attributes.wants_output(1);
        Ok(Self { pool: Pool::read(attributes)?, indices, column_major })
    }

    pub fn window(&self, site: &Site) -> Window {
        self.pool.window(site)
    }

    /// Indices that nobody wants go to scratch.
    fn with_indices<T: Pod + PartialOrd + Send + Sync>(&self, site: &Site, lowest: T) -> Kernel {
        let (window, order) = (self.window(site), (lowest, self.column_major));
        let unwanted = if self.indices { 0 } else { window.output_pixels() * window.channels };
        let kernel = Kernel::new(move |call| {
            let (output, rest) = call.outputs.split_first_mut().expect("an output");
            let indices = rest.first_mut().map_or(call.scratch, |indices| &mut **indices);
            let outputs = (elements_mut(output), elements_mut(indices));
            max_pool_with_indices(call.cpu, &window, order, call.inputs.get(0), outputs);
        });
        kernel.with_scratch_bytes(unwanted.saturating_mul(size_of::<i64>()))
    }
}

impl Op for MaxPool {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        inputs[0].expect_type(&[DType::F32, DType::F64, DType::I8, DType::U8])?;
        let output = self.pool.output(&inputs[0])?;
        let indices = self.indices.then(|| Fact::new(DType::I64, output.shape.clone()));
        Ok([output].into_iter().chain(indices).collect())
    }

    fn types(&self, inputs: &[Option<DType>]) -> Vec<DType> {
        inputs[0].into_iter().chain(self.indices.then_some(DType::I64)).collect()
    }

    fn prepare(&self, site: &Site, _: Host) -> Kernel {
        let window = self.window(site);
        match (site.inputs[0].dtype, self.indices) {
            (DType::F32, false) => Kernel::new(move |call| {
                max_pool(call.cpu, &window, call.inputs.get(0), elements_mut(call.outputs[0]))
            }),
            (dtype @ (DType::I8 | DType::U8), false) => Kernel::new(move |call| {
                let signed = dtype == DType::I8;
                max_pool_integers(call.cpu, &window, signed, call.inputs.get(0), call.outputs[0])
            }),
            (DType::F32, _) => self.with_indices(site, f32::NEG_INFINITY),
            (DType::F64, _) => self.with_indices(site, f64::NEG_INFINITY),
            (DType::I8, _) => self.with_indices(site, i8::MIN),
            _ => self.with_indices(site, u8::MIN),
        }
    }

    fn layouts(&self) -> Layouts {
        Layouts::ChannelsLast
    }
}

/// `AveragePool`, and the sum inside `LpPool`.
#[derive(Debug)]
pub struct SumPool {
    pool: Pool,
    /// Its padding is filled in for each shape.
    divisor: Divisor,
}

impl SumPool {
    pub(crate) fn average(attributes: &mut Attributes) -> Result<Self> {
        let padded = attributes.flag("count_include_pad", false)?;
        let divisor = if padded { Divisor::Padded([0; 3]) } else { Divisor::Covered };
        let pool = Pool::read(attributes)?;
        // Taps past the padding count in ONNX's reference, and not in ONNX Runtime. Without
        // dilations PyTorch, whose models these are, settles it: they do not count.
        ensure!(
            !(padded && pool.sliding.round_up && pool.sliding.is_dilated()),
            Unsupported,
            "dilations with both ceil_mode and count_include_pad are not supported"
        );
        Ok(Self { pool, divisor })
    }

    pub fn geometry(&self, site: &Site) -> (Window, Divisor) {
        let Pool { sliding, kernel } = &self.pool;
        let divisor = match self.divisor {
            Divisor::Padded(_) => {
                Divisor::Padded(sliding.trailing_padding(&site.inputs[0], kernel))
            }
            other => other,
        };
        (self.pool.window(site), divisor)
    }
}

impl Op for SumPool {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        inputs.expect_f32()?;
        Ok(vec![self.pool.output(&inputs[0])?])
    }

    fn prepare(&self, site: &Site, _: Host) -> Kernel {
        let (window, divisor) = self.geometry(site);
        Kernel::new(move |call| {
            sum_pool(call.cpu, &window, divisor, call.inputs.get(0), elements_mut(call.outputs[0]))
        })
    }

    fn layouts(&self) -> Layouts {
        Layouts::ChannelsLast
    }
}

pub(super) fn lp_pool(attributes: &mut Attributes) -> Result<Form> {
    let p = attributes.int("p")?.unwrap_or(2);
    ensure!(p > 0, InvalidModel, "p is {p}, and must be positive");
    let sum = SumPool { pool: Pool::read(attributes)?, divisor: Divisor::One };
    expanded(move |g, inputs| {
        let x = inputs[0].expect("mandatory");
        let dtype = g.dtype(x);
        g.fact(x).expect_type(&[DType::F32, DType::F64, DType::F16, DType::BF16])?;
        let wide = if dtype == DType::F64 { dtype } else { DType::F32 };
        let x = g.cast(x, wide)?;
        let power = |x, exponent: f64| g.op("Pow", [x, g.scalar(exponent, wide)?]);
        let terms = match p {
            1 => g.op("Abs", [x])?,
            2 => g.op("Mul", [x, x])?,
            _ => power(g.op("Abs", [x])?, p as f64)?,
        };
        let sums = Windowed::Pool(sum).add_to(g, "LpPool", &[Some(terms)])?[0];
        let norms = match p {
            1 => sums,
            2 => g.op("Sqrt", [sums])?,
            _ => power(sums, 1.0 / p as f64)?,
        };
        Ok(vec![g.cast(norms, dtype)?])
    })
}
