//! Operators on images, volumes and signals.

mod conv;
mod conv_forms;
mod conv_transpose;
mod double;
mod grid;
mod pool;
mod regions;
mod resize;
mod unpool;
pub(crate) mod window;

use crate::registry::{MICROSOFT, Operator, kernel};
pub use conv::{Conv, FoldedNorm};
pub use conv_transpose::ConvTranspose;
use double::Windowed;
use grid::AffineGrid;
pub use grid::GridSample;
pub use pool::{MaxPool, SumPool};
use regions::RoiPool;
use unpool::MaxUnpool;

const VOLUMES: &str = "At most 3 spatial axes";
const GRIDS: &str =
    "No images of float64, strings or integers above 16 bits; at most 3 spatial axes";

pub(crate) const OPERATORS: &[Operator] = &[
    Operator::new("AffineGrid", 2..=2, |a| kernel(AffineGrid::read(a)?)),
    Operator::new("AveragePool", 1..=1, |a| {
        Windowed::Pool(SumPool::average(a)?).form("AveragePool")
    })
    .limits("At most 3 spatial axes; no dilations with both ceil_mode and count_include_pad"),
    Operator::new("CausalConvWithState", 2..=4, conv_forms::causal)
        .limits("The shape of the weights must be fixed"),
    Operator::new("Conv", 2..=3, |a| Windowed::Conv(Conv::read(a)?).form("Conv")).limits(VOLUMES),
    Operator::new("ConvTranspose", 2..=3, |a| {
        Windowed::Transposed(ConvTranspose::read(a)?).form("ConvTranspose")
    })
    .limits(VOLUMES),
    Operator::new("DeformConv", 3..=5, conv_forms::deformable)
        .limits("No float64; at most 3 spatial axes; the window must be fixed"),
    Operator::new("GridSample", 2..=2, grid::grid_sample).limits(GRIDS),
    Operator::new("LpPool", 1..=1, pool::lp_pool).limits(VOLUMES),
    Operator::new("MaxPool", 1..=1, |a| kernel(MaxPool::read(a)?)).limits(VOLUMES),
    Operator::new("MaxRoiPool", 2..=2, |a| kernel(RoiPool::max(a)?)).limits("No float64"),
    Operator::new("MaxUnpool", 2..=3, |a| kernel(MaxUnpool::read(a)?)),
    Operator::new("Resize", 1..=4, resize::resize)
        .limits("Booleans and strings only in nearest mode, without cropping"),
    Operator::new("RoiAlign", 3..=3, |a| kernel(RoiPool::align(a)?))
        .limits("No float64; sampling_ratio at most 1024"),
    Operator::new("Upsample", 2..=2, resize::upsample),
    Operator::new("CausalConvWithState", 2..=4, conv_forms::causal)
        .of(MICROSOFT)
        .limits("Only the attributes of the standard operator, and an ndim of 1"),
    Operator::new("FusedConv", 2..=4, conv_forms::fused)
        .of(MICROSOFT)
        .limits("The activation is Relu, LeakyRelu, Clip, Sigmoid, HardSigmoid, HardSwish or Tanh"),
    Operator::new("GridSample", 2..=2, grid::grid_sample).of(MICROSOFT).limits(GRIDS),
];
