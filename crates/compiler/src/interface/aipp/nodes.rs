//! The nodes that turn an image's bytes into what the model takes.

use std::ops::Range;

use despina_ops::onnx_type_code;
use despina_tensor::DType;

use super::block::{Block, Colour, Pixels};
use crate::interface::edit::{Editor, int};
use crate::onnx::{AttributeProto, TensorProto};

/// What the model takes.
pub(super) struct Target {
    pub dtype: DType,
    pub channels: usize,
    pub channels_last: bool,
    /// The rows and the columns.
    pub crop: Option<(Range<usize>, Range<usize>)>,
}

pub(super) fn add(block: &Block, input: &str, target: &Target, editor: &mut Editor) {
    let result = editor.divert_readers(input);
    let mut nodes = Nodes { editor, input, count: 0 };
    let channels = target.channels;
    let stored = match block.pixels {
        Pixels::Packed { channels } => nodes.packed_planes(channels),
        Pixels::SemiPlanar { rows } => nodes.semi_planar_planes(rows as i64),
    };
    let used = if block.colour.is_some() { 3 } else { channels };
    let planes = Vec::from_iter(block.order[..used].iter().map(|&channel| {
        let mut plane = stored[channel].clone();
        if let Some((rows, columns)) = &target.crop {
            plane = nodes.slice(&plane, 2, rows.clone());
            plane = nodes.slice(&plane, 3, columns.clone());
        }
        nodes.with("Cast", &[&plane], int("to", onnx_type_code(DType::F32).into()))
    }));
    let mut image = match &block.colour {
        Some(colour) => nodes.convert(&planes, colour, channels),
        None => nodes.concat(&planes, 1),
    };
    image = nodes.per_channel("Sub", &image, &block.offsets[..channels], 0.0);
    image = nodes.per_channel("Mul", &image, &block.factors[..channels], 1.0);
    let [[top, bottom], [left, right]] = block.sides.map(|side| side.padding.map(|n| n as i64));
    if top + bottom + left + right > 0 {
        let pads = nodes.integers(&[0, 0, top, left, 0, 0, bottom, right]);
        let value = nodes.reals(&[], &[block.padding_value]);
        image = nodes.op("Pad", &[&image, &pads, &value]);
    }
    if target.channels_last {
        image = nodes.transpose(&image, [0, 2, 3, 1]);
    }
    editor.cast(&image, &result, onnx_type_code(target.dtype));
}

/// Every tensor is known by its name. A plane is one channel, as `[batch, 1, height, width]`.
struct Nodes<'a, 'b> {
    editor: &'a mut Editor<'b>,
    input: &'a str,
    count: usize,
}

impl Nodes<'_, '_> {
    fn packed_planes(&mut self, channels: usize) -> Vec<String> {
        let image = self.transpose(self.input, [0, 3, 1, 2]);
        (0..channels).map(|channel| self.slice(&image, 1, channel..channel + 1)).collect()
    }

    /// The bytes of an image are `rows + 1` equal parts, of which the last is U and V. Sizes are
    /// computed in the graph, where they fold away or follow the gear.
    fn semi_planar_planes(&mut self, rows: i64) -> Vec<String> {
        let [one, two, luma_parts, parts] = [1, 2, rows, rows + 1].map(|n| self.integers(&[n]));
        let shape = self.op("Shape", &[self.input]);
        let [batch, all_rows, width] = [0, 1, 2].map(|axis| self.slice(&shape, 0, axis..axis + 1));
        let part_rows = self.op("Div", &[&all_rows, &parts]);
        let height = self.op("Mul", &[&part_rows, &luma_parts]);
        let pairs = self.op("Div", &[&width, &two]);
        let plane = [&batch, &one, &height, &width];

        let image = self.shaped("Reshape", self.input, &[&batch, &parts, &part_rows, &width]);
        let luma = self.slice(&image, 1, 0..rows as usize);
        let chroma = self.slice(&image, 1, rows as usize..rows as usize + 1);
        let chroma = self.shaped("Reshape", &chroma, &[&batch, &part_rows, &one, &pairs, &two]);
        let mut planes = vec![self.shaped("Reshape", &luma, &plane)];
        for channel in 0..2 {
            let samples = self.slice(&chroma, 4, channel..channel + 1);
            let spread = self.shaped("Expand", &samples, &[&one, &one, &luma_parts, &one, &two]);
            planes.push(self.shaped("Reshape", &spread, &plane));
        }
        planes
    }

    /// Gives the integer arithmetic's answer exactly: a sum too large for `f32` is clipped anyway.
    fn convert(&mut self, planes: &[String], colour: &Colour, channels: usize) -> String {
        let terms = Vec::from_iter(planes.iter().enumerate().map(|(column, plane)| {
            let plane = self.per_channel("Sub", plane, &[colour.input_bias[column]], 0.0);
            let weights = colour.matrix.map(|row| row[column] / 256.0);
            let weights = self.reals(&[channels as i64, 1, 1], &weights[..channels]);
            self.op("Mul", &[&plane, &weights])
        }));
        let sum = self.op("Add", &[&terms[0], &terms[1]]);
        let sum = self.op("Add", &[&sum, &terms[2]]);
        let shifted = self.op("Floor", &[&sum]);
        let biased = self.per_channel("Add", &shifted, &colour.output_bias[..channels], 0.0);
        let [least, most] = [0.0, 255.0].map(|bound| self.reals(&[], &[bound]));
        self.op("Clip", &[&biased, &least, &most])
    }

    /// Adds no node if every value is `neutral`.
    fn per_channel(&mut self, operator: &str, x: &str, values: &[f32], neutral: f32) -> String {
        if values.iter().all(|&value| value == neutral) {
            return x.into();
        }
        let values = self.reals(&[values.len() as i64, 1, 1], values);
        self.op(operator, &[x, &values])
    }

    fn slice(&mut self, x: &str, axis: usize, range: Range<usize>) -> String {
        let [start, end, axis] = [range.start, range.end, axis].map(|n| self.integers(&[n as i64]));
        self.op("Slice", &[x, &start, &end, &axis])
    }

    fn shaped(&mut self, operator: &str, x: &str, sizes: &[&String]) -> String {
        let shape = self.concat(sizes, 0);
        self.op(operator, &[x, &shape])
    }

    fn concat(&mut self, parts: &[impl AsRef<str>], axis: i64) -> String {
        self.with("Concat", &Vec::from_iter(parts.iter().map(AsRef::as_ref)), int("axis", axis))
    }

    fn transpose(&mut self, x: &str, order: [i64; 4]) -> String {
        let (name, ints, kind) = ("perm".into(), order.into(), AttributeProto::INTS);
        self.with("Transpose", &[x], AttributeProto { name, ints, kind, ..Default::default() })
    }

    fn with(&mut self, operator: &str, inputs: &[&str], attribute: AttributeProto) -> String {
        let output = self.name(operator);
        self.editor.node(operator, inputs, &output).attribute.push(attribute);
        output
    }

    fn op(&mut self, operator: &str, inputs: &[&str]) -> String {
        let output = self.name(operator);
        self.editor.node(operator, inputs, &output);
        output
    }

    fn integers(&mut self, values: &[i64]) -> String {
        let tensor = TensorProto { int64_data: values.into(), ..TensorProto::default() };
        self.constant(DType::I64, &[values.len() as i64], tensor)
    }

    fn reals(&mut self, dims: &[i64], values: &[f32]) -> String {
        let tensor = TensorProto { float_data: values.into(), ..TensorProto::default() };
        self.constant(DType::F32, dims, tensor)
    }

    fn constant(&mut self, dtype: DType, dims: &[i64], tensor: TensorProto) -> String {
        let (name, data_type) = (self.name("constant"), onnx_type_code(dtype));
        let tensor = TensorProto { name: name.clone(), data_type, dims: dims.into(), ..tensor };
        self.editor.graph.initializer.push(tensor);
        name
    }

    fn name(&mut self, what: &str) -> String {
        self.count += 1;
        self.editor.fresh(format!("{}/aipp/{what}_{}", self.input, self.count))
    }
}
