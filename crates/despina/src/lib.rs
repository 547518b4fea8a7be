//! Despina runs ONNX models on CPUs, fast, and in memory whose size it can tell you beforehand.
//!
//! A [`Session`] is a loaded model that any number of threads may run at once:
//!
//! ```
//! use despina::{Options, Session, TensorView};
//!
//! let session = Session::open("tests/models/convnet.onnx", &Options::new().threads(2))?;
//! let pixels = vec![0.5f32; 3 * 16 * 16];
//! let outputs = session.run(&[("image", TensorView::from_slice(&[1, 3, 16, 16], &pixels)?)])?;
//! assert_eq!(outputs[0].as_slice::<f32>()?.len(), 10);
//! # Ok::<(), despina::Error>(())
//! ```
//!
//! For a fixed memory budget, ask a [`Model`] for its two sizes and supply the memory. A run on
//! shapes that have been planned then allocates nothing:
//!
//! ```
//! use despina::{Buffer, Model, Options, TensorView};
//!
//! let options = Options::new().input_shape("image", &[1, 3, 16, 16]);
//! let model = Model::open("tests/models/convnet.onnx", &options)?;
//! let session = model.load_in(Buffer::zeroed(model.weight_size())?)?;
//! let mut work = Buffer::zeroed(model.work_size()?)?;
//!
//! let (pixels, mut scores) = ([0.5f32; 3 * 16 * 16], Buffer::zeroed(10 * 4)?);
//! let image = TensorView::from_slice(&[1, 3, 16, 16], &pixels)?;
//! session.run_in(&[image], &mut [&mut scores], &mut work, None)?;
//! # Ok::<(), despina::Error>(())
//! ```

#![warn(missing_docs)]

mod capacity;
mod ctc;
#[doc(hidden)]
pub mod doors;
mod dump;
mod model;
mod options;
mod session;
mod ties;

pub use ctc::CtcLoss;
pub use despina_compiler::{
    Aipp, Axis, AxisRange, Format, GearKind, Gears, Interface, Metadata, Missing, Survey,
    TensorInfo,
};
pub use despina_dump::{
    DumpConfig, DumpContent, DumpFile, DumpMode, DumpRecord, DumpRun, DumpSelection, DumpSteps,
    DumpSummary, DumpTensor, Profile, Statistics, StepProfile, TimedRun, Timeline,
};
pub use despina_integrity::{Check, CoreRecord, Incident, Outcome, Symptom, core_records};
pub use despina_runtime::{Observer, Step};
pub use despina_tensor::{
    ALIGNMENT, Buffer, Container, DType, Datum, DatumView, Element, Error, ErrorKind, Result,
    StridedView, Tensor, TensorView, npy,
};
#[doc(hidden)]
pub use despina_tensor::{allocator, budget};
pub use dump::{Dump, DumpLabel};
pub use model::{Model, Plan};
pub use options::{Options, Precision, parse_size};
pub use session::{RunOptions, Session};

/// This release's version.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The default of [`Options::memory_limit`], in bytes.
pub fn default_memory_limit() -> Result<usize> {
    Ok(Options::new().machine()?.memory_limit)
}
