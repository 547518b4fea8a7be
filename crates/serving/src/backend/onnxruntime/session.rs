//! One model in ONNX Runtime, with the engine's tensors going in and out.

use std::path::Path;

use despina::{Axis, DType, Tensor};
use half::{bf16, f16};
use ort::session::builder::{GraphOptimizationLevel, SessionBuilder};
use ort::session::{OutputSelector, RunOptions, SessionInputValue};
use ort::value::{self, DynValue, Outlet, TensorElementType, TensorRef, ValueType};

use super::Library;
use crate::backend::engine::Views;
use crate::config::{Interface, Port};
use crate::{Error, Quoted, Result, failure, require};

pub(crate) struct Session(ort::session::Session);

/// Evaluates `$number` with `$T` as the Rust type of `$dtype`, which is neither text nor `Bool`.
macro_rules! with_number_type {
    ($dtype:expr, $T:ident => $number:expr) => {
        with_number_type!($dtype, $T => $number;
            U8 u8, U16 u16, U32 u32, U64 u64, I8 i8, I16 i16, I32 i32, I64 i64,
            F16 f16, BF16 bf16, F32 f32, F64 f64)
    };
    ($dtype:expr, $T:ident => $number:expr; $($variant:ident $type:ty),+) => {
        match $dtype {
            $(DType::$variant => {
                type $T = $type;
                $number
            })+
            other => return Err(failure!(Unsupported, "the protocol cannot carry {other}")),
        }
    };
}

impl Session {
    pub fn open(library: &Library, file: &Path, threads: usize) -> Result<Self> {
        Self::build(library, threads, |mut builder| builder.commit_from_file(file))
    }

    /// Runs each node as the model has it. Any external data is in `folder`.
    pub fn unoptimized(
        library: &Library,
        model: &[u8],
        folder: &Path,
        threads: usize,
    ) -> Result<Self> {
        let folder = Path::new(".").join(folder);
        Self::build(library, threads, |builder| {
            builder
                .with_optimization_level(GraphOptimizationLevel::Disable)?
                .with_config_entry(
                    "session.model_external_initializers_file_folder_path",
                    folder.to_string_lossy(),
                )?
                .commit_from_memory(model)
        })
    }

    fn build(
        library: &Library,
        threads: usize,
        commit: impl FnOnce(SessionBuilder) -> ort::Result<ort::session::Session>,
    ) -> Result<Self> {
        let open = || -> ort::Result<_> {
            // Left to itself, it pins a thread to each of the host's cores, whatever the process
            // may use, and they spin between runs on cores that other models need.
            let builder = ort::session::Session::builder(&library.environment)?
                .with_intra_threads(threads)?
                .with_config_entry("session.force_spinning_stop", "1")?
                .with_log_level(ort::logging::LogLevel::Fatal)?;
            commit(builder)
        };
        let refused = |error| failure!(Unsupported, "ONNX Runtime cannot load it: {error}");
        open().map(Self).map_err(refused)
    }

    pub fn interface(&self) -> Interface {
        Interface {
            inputs: self.0.inputs().iter().map(port).collect(),
            outputs: self.0.outputs().iter().map(port).collect(),
            sizes_follow_inputs: false,
        }
    }

    /// Makes `outputs`, in their order.
    pub fn run(&mut self, inputs: &Views<'_>, outputs: &[&str]) -> Result<Vec<Tensor>> {
        self.compute(inputs, outputs, to_tensor)
    }

    /// As [`Self::run`] without copying the outputs, which a timing must not hold against it.
    pub fn run_and_discard(&mut self, inputs: &Views<'_>, outputs: &[&str]) -> Result<()> {
        self.compute(inputs, outputs, |_| Ok(())).map(drop)
    }

    fn compute<T>(
        &mut self,
        inputs: &Views<'_>,
        outputs: &[&str],
        read: impl Fn(&DynValue) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut values = Vec::new();
        for (name, view) in inputs {
            let value = to_value(view).map_err(|e| e.at(format_args!("input {}", Quoted(name))))?;
            values.push((*name, value));
        }
        let wanted = outputs.iter().fold(OutputSelector::no_default(), |all, name| all.with(*name));
        let options = RunOptions::new().map_err(failed)?.with_outputs(wanted);
        let made = self.0.run_with_options(values, &options).map_err(failed)?;
        let missing = |name| failure!(Internal, "ONNX Runtime gave no output {}", Quoted(name));
        outputs.iter().map(|&name| read(made.get(name).ok_or_else(|| missing(name))?)).collect()
    }
}

/// A graph that loaded fails for its inputs' sake, though ONNX Runtime's codes seldom say so.
fn failed(error: ort::Error) -> Error {
    failure!(InvalidArgument, "ONNX Runtime: {}", error.message().trim_end())
}

fn to_value<'a>(view: &despina::TensorView<'a>) -> Result<SessionInputValue<'a>> {
    let shape = view.shape();
    Ok(match view.dtype() {
        DType::String => {
            let texts: Vec<_> = view.strings()?.map(str::to_owned).collect();
            let is_whole = texts.iter().all(|text| !text.contains('\0'));
            require!(is_whole, "ONNX Runtime cannot be given a string that holds a zero byte");
            value::Tensor::from_string_array((shape, &texts[..])).map_err(failed)?.into()
        }
        DType::Bool => {
            let flags: Vec<_> = view.bytes().iter().map(|&byte| byte != 0).collect();
            value::Tensor::from_array((shape, flags)).map_err(failed)?.into()
        }
        dtype => with_number_type!(dtype, T => {
            TensorRef::from_array_view((shape, view.as_slice::<T>()?)).map_err(failed)?.into()
        }),
    })
}

fn to_tensor(value: &DynValue) -> Result<Tensor> {
    let dtype = carried(value.dtype())?;
    let shape: Vec<_> = value.shape().iter().map(|&size| size as usize).collect();
    let bytes: &[u8] = match dtype {
        DType::String => {
            let (_, texts) = value.try_extract_strings().map_err(failed)?;
            return Ok(Tensor::from_strings(&shape, texts)?);
        }
        DType::Bool => bytemuck::cast_slice(value.try_extract_tensor::<bool>().map_err(failed)?.1),
        dtype => with_number_type!(dtype, T => {
            bytemuck::cast_slice(value.try_extract_tensor::<T>().map_err(failed)?.1)
        }),
    };
    Ok(Tensor::from_bytes(dtype, &shape, bytes)?)
}

fn port(outlet: &Outlet) -> Port {
    let axis = |(&size, name): (&i64, &String)| match usize::try_from(size) {
        Ok(size) => Axis::Fixed(size),
        Err(_) => Axis::Open(Some(name.clone()).filter(|name| !name.is_empty())),
    };
    let shape = match outlet.dtype() {
        ValueType::Tensor { shape, dimension_symbols, .. } => {
            Some(shape.iter().zip(dimension_symbols.iter()).map(axis).collect())
        }
        _ => None,
    };
    Port { name: outlet.name().to_owned(), dtype: carried(outlet.dtype()), shape }
}

fn carried(kind: &ValueType) -> Result<DType> {
    Ok(match kind.tensor_type().filter(|_| kind.is_tensor()) {
        Some(TensorElementType::Bool) => DType::Bool,
        Some(TensorElementType::Uint8) => DType::U8,
        Some(TensorElementType::Uint16) => DType::U16,
        Some(TensorElementType::Uint32) => DType::U32,
        Some(TensorElementType::Uint64) => DType::U64,
        Some(TensorElementType::Int8) => DType::I8,
        Some(TensorElementType::Int16) => DType::I16,
        Some(TensorElementType::Int32) => DType::I32,
        Some(TensorElementType::Int64) => DType::I64,
        Some(TensorElementType::Float16) => DType::F16,
        Some(TensorElementType::Bfloat16) => DType::BF16,
        Some(TensorElementType::Float32) => DType::F32,
        Some(TensorElementType::Float64) => DType::F64,
        Some(TensorElementType::String) => DType::String,
        _ => return Err(failure!(Unsupported, "the protocol cannot carry {kind}")),
    })
}
