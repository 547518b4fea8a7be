//! From an ONNX model to a source graph.

use std::collections::HashMap;
use std::sync::Arc;

use despina_ops::{Attribute, Attributes, Fact, Op, Sink, Wire};
use despina_tensor::{Context, DType, Result, Tensor, bail, ensure, error};

use super::order::runnable_order;
use super::signature::{Symbols, describe};
use super::unsupported::Unsupported;
use super::{
    AttributeProto, GraphProto, ModelProto, NodeProto, TensorProto, Tensors, ValueInfoProto,
};
use crate::graph::{Graph, Node, Value, ValueId};
use crate::{Constant, FixedShapes, Metadata, Origin, SourceGraph, TensorInfo};

pub(crate) fn import(
    mut model: ModelProto,
    tensors: &mut Tensors,
    shapes: &FixedShapes,
) -> Result<SourceGraph> {
    let proto = model.graph.take().unwrap_or_default();
    let metadata = metadata(model, &proto);
    ensure!(
        !metadata.opsets.is_empty(),
        InvalidModel,
        "the model names no operator set; it may be truncated"
    );
    ensure!(!proto.output.is_empty(), InvalidModel, "the model has no outputs");
    ensure!(
        proto.sparse_initializer.is_empty(),
        Unsupported,
        "sparse initializers are not supported"
    );
    let mut importer = Importer {
        graph: Graph::default(),
        names: HashMap::new(),
        initializers: proto
            .initializer
            .iter()
            .map(|tensor| (tensor.name.as_str(), tensor))
            .collect(),
        opsets: metadata.opsets.clone(),
        tensors,
        unsupported: Unsupported::default(),
    };
    let inputs = importer.inputs(&proto.input, shapes)?;
    for index in runnable_order(&proto)? {
        let origin = proto.node[index].origin(index);
        importer.node(&proto.node[index], &origin).context(|| &origin)?;
    }
    let outputs = importer.outputs(&proto.output)?;
    importer.unsupported.finish()?;

    let mut graph = importer.graph;
    graph.prune(|value| value.constant.is_some());
    let protos = graph.nodes.iter().map(|node| proto.node[node.origins[0].index].clone()).collect();
    Ok(SourceGraph { graph, protos, inputs, outputs, metadata })
}

fn metadata(model: ModelProto, graph: &GraphProto) -> Metadata {
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    Metadata {
        description: text(&model.doc_string),
        graph_name: graph.name.clone(),
        graph_description: text(&graph.doc_string),
        custom: model
            .metadata_props
            .into_iter()
            .map(|entry| (entry.key, text(&entry.value)))
            .collect(),
        opsets: model
            .opset_import
            .iter()
            .map(|set| (canonical(&set.domain).into(), set.version))
            .collect(),
        producer_name: model.producer_name,
        producer_version: model.producer_version,
        domain: model.domain,
        model_version: model.model_version,
    }
}

fn canonical(domain: &str) -> &str {
    if domain == "ai.onnx" { "" } else { domain }
}

impl NodeProto {
    pub(super) fn origin(&self, index: usize) -> Origin {
        let name = [&self.name].into_iter().chain(&self.output).find(|name| !name.is_empty());
        let operator = match canonical(&self.domain) {
            "" => self.op_type.clone(),
            domain => format!("{domain}.{}", self.op_type),
        };
        Origin { index, name: name.cloned().unwrap_or_default(), operator }
    }
}

impl AttributeProto {
    fn value(&self) -> Attribute {
        match self.kind {
            Self::FLOAT => Attribute::Float(self.f),
            Self::INT => Attribute::Int(self.i),
            Self::STRING => Attribute::Text(String::from_utf8_lossy(&self.s).into_owned()),
            6 => Attribute::Floats(self.floats.clone()),
            Self::INTS => Attribute::Ints(self.ints.clone()),
            _ => Attribute::Other,
        }
    }
}

impl From<Constant> for Value {
    fn from(constant: Constant) -> Self {
        Self { name: String::new(), fact: constant.fact.clone(), constant: Some(constant) }
    }
}

struct Importer<'a> {
    graph: Graph,
    /// `None` for what comes of something unsupported.
    names: HashMap<&'a str, Option<ValueId>>,
    initializers: HashMap<&'a str, &'a TensorProto>,
    opsets: std::collections::BTreeMap<String, i64>,
    tensors: &'a mut Tensors,
    unsupported: Unsupported,
}

impl<'a> Importer<'a> {
    fn define(&mut self, name: &'a str, value: Option<Value>) -> Result<Option<ValueId>> {
        let id = value.map(|value| self.graph.add(Value { name: name.into(), ..value }));
        let fresh = name.is_empty() || self.names.insert(name, id).is_none();
        ensure!(fresh, InvalidModel, "two tensors are named {name:?}");
        Ok(id)
    }

    /// An initializer is read when it is first used, so that an unused one can do no harm.
    fn find(&mut self, name: &'a str) -> Result<Option<ValueId>> {
        if let Some(&id) = self.names.get(name) {
            return Ok(id);
        }
        let proto = self
            .initializers
            .get(name)
            .ok_or_else(|| error!(InvalidModel, "nothing produces the tensor {name:?}"))?;
        let constant = self.unsupported.sift("weights", name, self.tensors.constant(proto));
        self.define(name, constant.context(|| format!("weights {name:?}"))?.map(Value::from))
    }

    fn inputs(
        &mut self,
        declared: &'a [ValueInfoProto],
        shapes: &FixedShapes,
    ) -> Result<Vec<TensorInfo>> {
        // Older models list their weights among the inputs.
        let declared = Vec::from_iter(
            declared.iter().filter(|input| !self.initializers.contains_key(&*input.name)),
        );
        let (mut symbols, mut inputs) = (Symbols::new(&declared, shapes)?, Vec::new());
        for input in declared {
            let fact = self.unsupported.sift("input", &input.name, symbols.input(input));
            let fact = fact.context(|| format!("input {:?}", input.name))?;
            inputs.extend(fact.as_ref().map(|fact| describe(input, fact)).transpose()?);
            let id = self.define(
                &input.name,
                fact.map(|fact| Value { name: String::new(), fact, constant: None }),
            )?;
            self.graph.inputs.extend(id);
        }
        Ok(inputs)
    }

    fn outputs(&mut self, declared: &'a [ValueInfoProto]) -> Result<Vec<TensorInfo>> {
        let mut outputs = Vec::new();
        for output in declared {
            let place = || format!("output {:?}", output.name);
            if let Some(id) = self.find(&output.name).context(place)? {
                outputs.push(describe(output, &self.graph[id].fact).context(place)?);
                self.graph.outputs.push(id);
            }
        }
        Ok(outputs)
    }

    fn node(&mut self, proto: &'a NodeProto, origin: &Origin) -> Result<()> {
        let converted = self.convert(proto, origin);
        if self.unsupported.sift(&origin.operator, &origin.name, converted)? != Some(true) {
            self.names.extend(proto.output.iter().map(|name| (name.as_str(), None)));
        }
        Ok(())
    }

    /// Whether the node's outputs are now defined. They are not if an input is unsupported.
    fn convert(&mut self, proto: &'a NodeProto, origin: &Origin) -> Result<bool> {
        let domain = canonical(&proto.domain);
        let opset = self.opsets.get(domain).copied().unwrap_or(0);
        if proto.op_type == "Constant" {
            let constant = self.tensors.literal(&proto.attribute)?;
            return self.define_outputs(proto, vec![constant.into()]).map(|_| true);
        }
        let attributes =
            proto.attribute.iter().map(|attribute| (attribute.name.clone(), attribute.value()));
        let present = Vec::from_iter(proto.input.iter().map(|name| !name.is_empty()));
        let wanted = proto.output.iter().map(|name| !name.is_empty()).collect();
        let definition = despina_ops::read(
            domain,
            &proto.op_type,
            Attributes::new(opset, attributes.collect(), wanted),
            &present,
        )?;
        let mut inputs = Vec::new();
        for name in &proto.input {
            let id = if name.is_empty() { None } else { self.find(name)? };
            if id.is_none() && !name.is_empty() {
                self.unsupported.unchecked += 1;
                return Ok(false);
            }
            inputs.push(id);
        }
        let wires = Vec::from_iter(inputs.iter().map(|id| id.map(|id| Wire(id.0))));
        let outputs = definition.build(&mut Adding(&mut self.graph, origin), &wires)?;
        if let Some(index) =
            (outputs.len()..proto.output.len()).find(|&index| !proto.output[index].is_empty())
        {
            bail!(Unsupported, "output {index} is not supported");
        }
        for (wire, name) in outputs.into_iter().zip(&proto.output) {
            self.graph.values[wire.0].name = name.clone();
            self.names.insert(name, Some(ValueId(wire.0)));
        }
        Ok(true)
    }

    fn define_outputs(&mut self, proto: &'a NodeProto, values: Vec<Value>) -> Result<Vec<ValueId>> {
        if let Some(index) =
            (values.len()..proto.output.len()).find(|&index| !proto.output[index].is_empty())
        {
            bail!(Unsupported, "output {index} is not supported");
        }
        let names = proto.output.iter().map(String::as_str).chain(std::iter::repeat(""));
        let mut ids = Vec::new();
        for (value, name) in values.into_iter().zip(names) {
            ensure!(
                !self.initializers.contains_key(name),
                InvalidModel,
                "two tensors are named {name:?}"
            );
            ids.extend(self.define(name, Some(value))?);
        }
        Ok(ids)
    }
}

struct Adding<'a>(&'a mut Graph, &'a Origin);

impl Sink for Adding<'_> {
    fn apply(
        &mut self,
        label: &str,
        op: Arc<dyn Op>,
        inputs: &[Option<Wire>],
    ) -> Result<Vec<Wire>> {
        let inputs = Vec::from_iter(inputs.iter().map(|wire| wire.map(|wire| ValueId(wire.0))));
        let outputs =
            Vec::from_iter(self.0.apply(&op, &inputs)?.into_iter().map(|value| self.0.add(value)));
        let wires = outputs.iter().map(|id| Wire(id.0)).collect();
        self.0.nodes.push(Node {
            op,
            label: label.into(),
            inputs,
            outputs,
            origins: vec![self.1.clone()],
        });
        Ok(wires)
    }

    fn constant(&mut self, tensor: Arc<Tensor>) -> Result<Wire> {
        Ok(Wire(self.0.add(Constant::small(tensor).into()).0))
    }

    fn cast(&mut self, wire: Wire, to: DType) -> Result<Wire> {
        if self.fact(wire).dtype == to {
            return Ok(wire);
        }
        Ok(self.apply("Cast", Arc::new(despina_ops::Cast::to(to)), &[Some(wire)])?[0])
    }

    fn fact(&self, wire: Wire) -> &Fact {
        &self.0.values[wire.0].fact
    }
}
