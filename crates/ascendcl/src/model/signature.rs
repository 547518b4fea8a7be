//! A model's inputs and outputs as AscendCL reports them.

use std::ffi::{CStr, CString};

use despina::{Axis, Container, DType, Format, Gears, Model, Plan, TensorInfo};
use despina_tensor::shape::byte_size;
use parking_lot::Mutex;

use crate::boundary::c_string;
use crate::failure::{Result, failure};
use crate::tensor_description::UNKNOWN_RANK;
use crate::types::{Tag, signed};

pub const GEAR_INPUT: &CStr = c"ascend_mbatch_shape_data";

pub struct Port {
    pub name: CString,
    pub dtype: Tag,
    pub format: Tag,
    /// An open one is -1.
    pub dims: Vec<i64>,
    /// The most that it can need, or 0 if nothing bounds that.
    pub size: usize,
    /// For each axis. A most of -1 is no bound.
    pub range: Vec<[i64; 2]>,
    /// An output's dims in each gear, if they can be told before a run.
    pub geared: Vec<Vec<i64>>,
}

/// It outlives its model in descriptions, and keeps no weights alive.
pub struct Signature {
    /// With gears, the last is the one that chooses among them.
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
    pub gears: Option<Gears>,
    /// For any data set.
    pub last_chosen: Mutex<Option<usize>>,
}

impl Port {
    fn new(role: &str, info: &TensorInfo) -> Result<Self> {
        let TensorInfo { name, dtype, .. } = info;
        let plain = info.container == Container::Tensor && *dtype != DType::String;
        let dtype = Tag::of(*dtype).filter(|_| plain).ok_or_else(|| {
            let what =
                if info.container == Container::Tensor { dtype.name() } else { "no plain tensor" };
            failure!(
                UnsupportedDataType,
                "{role} {name:?} is {what}, which a data buffer cannot hold"
            )
        })?;
        let dim = |axis: &Axis| if let Axis::Fixed(size) = axis { *size as i64 } else { -1 };
        let dims =
            if info.ranked { info.shape.iter().map(dim).collect() } else { vec![UNKNOWN_RANK] };
        let mut port = Self {
            name: c_string(name),
            dtype,
            format: Tag::ND,
            range: dims.iter().map(|&dim| [dim.max(0), dim.max(-1)]).collect(),
            dims,
            size: 0,
            geared: Vec::new(),
        };
        port.size = port.shape().map_or(Ok(0), |shape| byte_size(info.dtype, &shape))?;
        Ok(port)
    }

    /// If it is the same in every run.
    pub fn shape(&self) -> Option<Vec<usize>> {
        self.dims.iter().map(|&dim| dim.try_into().ok()).collect()
    }

    fn largest(&self) -> Option<Vec<usize>> {
        self.range.iter().map(|&[_, most]| most.try_into().ok()).collect()
    }
}

fn input(model: &Model, index: usize) -> Result<Port> {
    let info = &model.inputs()[index];
    let mut port = Port::new("input", info)?;
    port.format = match model.input_format(index) {
        Format::Nd => Tag::ND,
        Format::Nchw => Tag(0),
        Format::Nhwc => Tag(1),
        Format::Ndhwc => Tag(27),
        Format::Ncdhw => Tag(30),
    };
    if let Some(range) = model.input_range(index) {
        let most = |most: Option<usize>| most.map_or(-1, |most| most as i64);
        port.range = range.iter().map(|axis| [axis.least as i64, most(axis.most)]).collect();
        port.size =
            port.largest().and_then(|shape| byte_size(info.dtype, &shape).ok()).unwrap_or(0);
    }
    if let Some(gears) = model.gears() {
        for gear in 0..gears.values().len() {
            port.size = port.size.max(byte_size(info.dtype, gears.shapes(gear)[index])?);
        }
    }
    Ok(port)
}

/// Programs only allocate it. The choice of gear is kept in the data set.
fn gear_input(gears: &Gears) -> Port {
    let count = gears.values()[0].len();
    Port {
        name: GEAR_INPUT.into(),
        dtype: Tag::of(DType::I64).expect("a type of the interface"),
        format: Tag::ND,
        dims: signed(&[count]),
        size: count * DType::I64.size(),
        range: vec![[count as i64; 2]],
        geared: Vec::new(),
    }
}

/// The plans of all gears, or the one for the top of the ranges.
fn largest_plans(model: &Model, inputs: &[Port]) -> Option<Vec<Plan>> {
    let Some(gears) = model.gears() else {
        let shapes = inputs.iter().map(Port::largest).collect::<Option<Vec<_>>>()?;
        return Some(vec![model.plan(&Vec::from_iter(shapes.iter().map(Vec::as_slice))).ok()?]);
    };
    (0..gears.values().len()).map(|gear| model.plan(&gears.shapes(gear)).ok()).collect()
}

impl Signature {
    pub fn of(model: &Model) -> Result<Self> {
        let inputs = (0..model.inputs().len()).map(|index| input(model, index));
        let mut inputs = inputs.collect::<Result<Vec<_>>>()?;
        let (plans, gears) = (largest_plans(model, &inputs).unwrap_or_default(), model.gears());
        let output = |(index, info)| {
            let mut port = Port::new("output", info)?;
            if let Some(largest) = plans.iter().max_by_key(|plan| plan.output_size(index)) {
                port.size = largest.output_size(index);
                if gears.is_some() {
                    port.dims = signed(largest.output_shape(index));
                    port.geared =
                        plans.iter().map(|plan| signed(plan.output_shape(index))).collect();
                }
            }
            Ok(port)
        };
        let outputs = model.outputs().iter().enumerate().map(output).collect::<Result<_>>()?;
        inputs.extend(gears.map(gear_input));
        Ok(Self { inputs, outputs, gears: gears.cloned(), last_chosen: Mutex::default() })
    }
}
