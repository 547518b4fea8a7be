//! Vector loops, weight packing and the thread pool.
//!
//! A kernel is given its inputs, output and scratch. It allocates nothing, touches nothing outside
//! those slices, and sums in an order that depends on the shapes alone. Slices that are too short
//! are the caller's defect, and panic.

#![allow(unsafe_code)]

mod activation;
mod arithmetic;
mod attention;
mod audit;
mod axis;
mod bf16;
mod caches;
pub mod classical;
mod cpu;
mod ctc;
mod determinant;
mod elementwise;
mod fourier;
mod integer;
mod isa;
mod math;
pub mod movement;
pub mod narrow;
mod normalize;
mod peak;
mod plain_product;
mod pooling;
mod product;
mod recurrent;
mod regions;
mod resample;
mod sampling;
mod simd;
mod summary;
#[cfg(test)]
mod testing;
mod threads;
mod walk;
mod window;

pub use activation::{Activation, activate, activate_f64};
pub use arithmetic::Arithmetic;
pub use attention::{
    Attention, AttentionInputs, AttentionKernel, AttentionRules, BlindRows, Fill, Heads,
    LinearAttention, LinearAttentionInputs, Rotation, ScoreStage,
};
pub use audit::{Audit, Checksums, Factor, Judgement, Shortcut, digest};
pub use axis::{Accumulation, Extreme, Lanes, Reducer, Reduction, Scan, Top};
pub use bf16::Bf16Product;
pub use cpu::Cpu;
pub use ctc::{CtcInputs, CtcLoss, CtcSample};
pub use determinant::determinants;
pub use elementwise::{Broadcast, Conversion, Distribution, Function, Pairwise, Stream};
pub use elementwise::{has_zero, select};
pub use fourier::{Fourier, Signals};
pub use integer::*;
pub use isa::Isa;
pub use normalize::{GroupNorm, LocalResponse, RowNorm, log_softmax, scale_channels, softmax};
pub use peak::measure_peak;
pub use plain_product::PlainOperands;
pub use pooling::{Divisor, max_pool, max_pool_integers, max_pool_with_indices, sum_pool};
pub use product::{
    Convolution, Epilogue, Matrix, MatrixProduct, Packing, Stage, Strassen, Tile, TileHook,
    TransposedConvolution, Winograd,
};
pub use recurrent::{Cell, GateFunction, Recurrence, RecurrenceInputs};
pub use regions::{Alignment, Boxes, Regions};
pub use resample::{Interpolation, Nearest, OUTSIDE, cubic_weight};
pub use sampling::{Border, DeformedWindows, Filter, GridSampling};
pub use summary::Summary;
pub use threads::{MAX_THREADS, PerProcess, Shared, Team, available_threads, cores};
pub use walk::Walk;
pub use window::{Window, WindowAxis};
