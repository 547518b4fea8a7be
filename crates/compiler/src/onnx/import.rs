//! From an ONNX model to a source graph.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, RandomState};

use despina_ops::{Attributes, Wire};
use despina_tensor::{Context, ErrorKind, Result, bail, ensure};

use super::flatten::{MAX_NODES, flatten};
use super::order::runnable_order;
use super::signature::{Symbols, describe};
use super::*;
use crate::construction::Construction;
use crate::graph::{Graph, ValueId};
use crate::{Constant, Contract, Metadata, Settings, SourceGraph, TensorInfo};

/// Gives a survey in the place of the graph if anything is unsupported. `stored` is the contract
/// of an `.om` file.
pub(crate) fn import(
    mut model: ModelProto,
    stored: Option<Contract>,
    tensors: &mut Tensors,
    settings: &Settings,
) -> Result<Result<SourceGraph, Survey>> {
    let mut proto = flatten(model.graph.take().unwrap_or_default(), &model.functions)?;
    let metadata = metadata(model, &proto);
    ensure!(
        !metadata.opsets.is_empty(),
        InvalidModel,
        "the model names no operator set; it may be truncated"
    );
    let mut contract = stored.map_or_else(|| settings.interface.apply(&mut proto), Ok)?;
    ensure!(!proto.output.is_empty(), InvalidModel, "the model has no outputs");
    let dense = proto.initializer.iter().map(|tensor| (&*tensor.name, Initializer::Dense(tensor)));
    let sparse = proto
        .sparse_initializer
        .iter()
        .filter_map(|tensor| Some((&*tensor.values.as_ref()?.name, Initializer::Sparse(tensor))));
    let mut importer = Importer {
        construction: Construction::default(),
        names: HashMap::new(),
        defined: Vec::new(),
        written: Vec::new(),
        initializers: dense.chain(sparse).collect(),
        opsets: &metadata.opsets,
        seed: settings.seed.unwrap_or_else(|| RandomState::new().hash_one(())),
        nodes_read: 0,
        misfit: false,
        tensors,
        unsupported: Survey::default(),
    };
    let inputs = importer.inputs(&proto.input, settings)?;
    importer.nodes(&proto)?;
    let outputs = importer.outputs(&proto.output)?;
    if !importer.unsupported.missing.is_empty() {
        return Ok(Err(Survey { operators: count_operators(&proto.node), ..importer.unsupported }));
    }
    contract.narrow(&inputs)?;
    let protos = importer.take_written(&proto.output);
    let constants = importer.constants(&protos, &proto.output);
    let graph = without_folded_nodes(importer.construction.graph);
    Ok(Ok(SourceGraph {
        graph,
        protos,
        constants,
        inputs,
        outputs,
        metadata,
        contract,
        bf16: false,
    }))
}

fn without_folded_nodes(mut graph: Graph) -> Graph {
    graph.for_each_body(&without_folded_nodes);
    graph.prune(|value| value.constant.is_some());
    graph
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

#[derive(Clone, Copy)]
enum Initializer<'a> {
    Dense(&'a TensorProto),
    Sparse(&'a SparseTensorProto),
}

/// A value, unless it comes of something unsupported.
pub(super) type Found<T> = Result<Option<T>>;

pub(super) struct Importer<'a> {
    pub construction: Construction,
    /// `None` for what comes of something unsupported.
    pub names: HashMap<String, Option<ValueId>>,
    /// The names of inputs and of nodes' outputs, in the order of their definitions.
    pub defined: Vec<String>,
    /// The nodes of the innermost open graph, for the `.om` file.
    pub written: Vec<NodeProto>,
    initializers: HashMap<&'a str, Initializer<'a>>,
    opsets: &'a BTreeMap<String, i64>,
    seed: u64,
    /// A loop's body may be read several times.
    nodes_read: usize,
    /// Whether the error on its way out is an operator's objection to its inputs.
    pub misfit: bool,
    tensors: &'a mut Tensors,
    unsupported: Survey,
}

impl Importer<'_> {
    pub fn graph(&self) -> &Graph {
        &self.construction.graph
    }

    pub fn define(&mut self, name: &str, id: Option<ValueId>) -> Result<()> {
        if name.is_empty() {
            return Ok(());
        }
        let fresh = !self.initializers.contains_key(name) && !self.names.contains_key(name);
        ensure!(fresh, InvalidModel, "two tensors are named {name:?}");
        self.defined.push(name.into());
        self.name(name, id);
        Ok(())
    }

    /// A value that a node only passes on keeps its first name.
    fn name(&mut self, name: &str, id: Option<ValueId>) {
        self.names.insert(name.into(), id);
        if let Some(id) = id.filter(|&id| self.graph()[id].name.is_empty()) {
            self.construction.graph.values[id.0].name = name.into();
        }
    }

    /// An initializer is read when it is first used, so that an unused one can do no harm.
    pub fn find(&mut self, name: &str) -> Found<ValueId> {
        if let Some(&id) = self.names.get(name) {
            return Ok(id);
        }
        let constant = match self.initializers.get(name) {
            Some(Initializer::Dense(proto)) => self.tensors.constant(proto),
            Some(Initializer::Sparse(proto)) => self.tensors.sparse_constant(proto),
            None => bail!(InvalidModel, "nothing produces the tensor {name:?}"),
        };
        let constant = self.unsupported.sift("weights", name, constant);
        let constant = constant.context(|| format!("weights {name:?}"))?;
        let id = constant.map(|constant| self.construction.add(constant.into()));
        self.name(name, id);
        Ok(id)
    }

    fn inputs(
        &mut self,
        declared: &[ValueInfoProto],
        settings: &Settings,
    ) -> Result<Vec<TensorInfo>> {
        let (mut symbols, mut inputs) = (Symbols::new(declared, settings)?, Vec::new());
        for input in declared {
            let fact = self.unsupported.sift("input", &input.name, symbols.input(input));
            let fact = fact.context(|| format!("input {:?}", input.name))?;
            inputs.extend(fact.as_ref().map(|fact| describe(input, fact)).transpose()?);
            let id = fact.map(|fact| self.construction.add(fact.into()));
            self.define(&input.name, id)?;
            self.construction.graph.inputs.extend(id);
        }
        self.construction.symbols = symbols.count;
        Ok(inputs)
    }

    fn outputs(&mut self, declared: &[ValueInfoProto]) -> Result<Vec<TensorInfo>> {
        let mut outputs = Vec::new();
        for output in declared {
            let place = || format!("output {:?}", output.name);
            if let Some(id) = self.find(&output.name).context(place)? {
                outputs.push(describe(output, &self.graph()[id].fact).context(place)?);
                self.construction.graph.outputs.push(id);
            }
        }
        Ok(outputs)
    }

    pub fn nodes(&mut self, graph: &GraphProto) -> Result<()> {
        runnable_order(graph)?
            .into_iter()
            .try_for_each(|index| self.node(graph.node[index].clone()))
    }

    pub fn node(&mut self, mut proto: NodeProto) -> Result<()> {
        self.nodes_read += 1;
        ensure!(
            self.nodes_read <= MAX_NODES,
            InvalidModel,
            "the model's loops are nested too deeply"
        );
        let (origin, first_new) = (proto.origin(self.nodes_read), self.graph().values.len());
        self.construction.origin = origin.clone();
        let converted = self.convert(&mut proto);
        let converted = self.unsupported.sift(&origin.operator, &origin.name, converted);
        match converted.context(|| &origin)?.flatten() {
            None => self.names.extend(proto.output.iter().map(|name| (name.clone(), None))),
            Some(Converted::Inlined) => {}
            Some(Converted::Outputs(outputs)) => {
                for (name, id) in proto.output.iter().zip(outputs) {
                    self.define(name, Some(id)).context(|| &origin)?;
                }
                self.written.push(proto);
            }
        }
        self.construction.name_wide_forms();
        let unnamed = self.construction.graph.values[first_new..].iter_mut();
        for (index, value) in unnamed.filter(|value| value.name.is_empty()).enumerate() {
            value.name = format!("{}:{index}", origin.name);
        }
        Ok(())
    }

    fn convert(&mut self, proto: &mut NodeProto) -> Found<Converted> {
        let domain = canonical(&proto.domain).to_owned();
        let opset = match (proto.opset.or(self.opsets.get(&domain).copied()), &*domain) {
            (Some(opset), _) => opset,
            // It has one version, and ONNX Runtime's tools do not always import it.
            (None, "com.microsoft") => 1,
            (None, _) => bail!(
                InvalidModel,
                "the model does not say which version of its operator set it uses"
            ),
        };
        let converted = if domain.is_empty() && STRUCTURAL.iter().any(|row| row.0 == proto.op_type)
        {
            despina_ops::check_opset("", opset)?;
            self.structural(proto, opset)?
        } else {
            self.operator(proto, &domain, opset)?.map(Converted::Outputs)
        };
        if let Some(Converted::Outputs(outputs)) = &converted
            && let Some(index) =
                (outputs.len()..proto.output.len()).find(|&i| !proto.output[i].is_empty())
        {
            bail!(Unsupported, "output {index} is not supported");
        }
        Ok(converted)
    }

    fn structural(&mut self, proto: &mut NodeProto, opset: i64) -> Found<Converted> {
        if proto.op_type == "Constant" {
            let constant = self.tensors.literal(&proto.attribute)?;
            return Ok(Some(Converted::Outputs(vec![self.construction.add(constant.into())])));
        }
        let Some(inputs) = self.operands(proto)? else { return Ok(None) };
        self.control(proto, opset, &inputs)
    }

    fn operator(&mut self, proto: &mut NodeProto, domain: &str, opset: i64) -> Found<Vec<ValueId>> {
        let named = |names: &[String]| Vec::from_iter(names.iter().map(|name| !name.is_empty()));
        let mut attributes =
            Attributes::new(opset, self.tensors.attributes(proto)?, named(&proto.output));
        attributes.seed =
            BuildHasherDefault::<DefaultHasher>::new().hash_one((self.seed, &proto.output));
        let definition =
            despina_ops::read(domain, &proto.op_type, attributes, &named(&proto.input))?;
        let Some(inputs) = self.operands(proto)? else { return Ok(None) };
        let wires = Vec::from_iter(inputs.iter().map(|id| id.map(|id| Wire(id.0))));
        let outputs = definition.build(&mut self.construction, &wires);
        self.misfit = outputs.as_ref().is_err_and(|error| {
            matches!(error.kind(), ErrorKind::InvalidModel | ErrorKind::InvalidInput)
        });
        Ok(Some(outputs?.into_iter().map(|wire| ValueId(wire.0)).collect()))
    }

    fn operands(&mut self, proto: &NodeProto) -> Found<Vec<Option<ValueId>>> {
        let mut inputs = Vec::new();
        for name in &proto.input {
            let id = if name.is_empty() { None } else { self.find(name)? };
            if id.is_none() && !name.is_empty() {
                self.unsupported.unchecked += 1;
                return Ok(None);
            }
            inputs.push(id);
        }
        Ok(Some(inputs))
    }

    fn constant(&self, name: &str) -> Option<&Constant> {
        self.graph()[(*self.names.get(name)?)?].constant.as_ref()
    }

    /// The written nodes that `outputs` need, given that constants need none.
    pub fn take_written(&mut self, outputs: &[ValueInfoProto]) -> Vec<NodeProto> {
        let mut needed = HashSet::<_>::from_iter(outputs.iter().map(|output| output.name.clone()));
        let mut nodes = std::mem::take(&mut self.written);
        nodes.reverse();
        nodes.retain(|node| {
            let live = node
                .output
                .iter()
                .any(|name| needed.contains(name) && self.constant(name).is_none());
            needed.extend(node.reads().filter(|_| live).cloned());
            live
        });
        nodes.reverse();
        nodes
    }

    fn constants(
        &self,
        nodes: &[NodeProto],
        outputs: &[ValueInfoProto],
    ) -> Vec<(String, Constant)> {
        let computed = nodes.iter().flat_map(NodeProto::with_nested).flat_map(|node| &node.output);
        let mut seen = HashSet::<_>::from_iter(computed);
        let read = nodes.iter().flat_map(NodeProto::reads).chain(outputs.iter().map(|o| &o.name));
        read.filter(|&name| seen.insert(name))
            .filter_map(|name| Some((name.clone(), self.constant(name)?.clone())))
            .collect()
    }
}

/// The standard operators that the importer handles itself, because they hold tensors or graphs.
/// Each has its limits beside it.
pub const STRUCTURAL: [(&str, &str); 5] = [
    ("Constant", ""),
    ("If", ""),
    ("Loop", ""),
    ("Scan", "Not the form of opset 8, which has a batch axis"),
    ("SequenceMap", ""),
];

pub(super) enum Converted {
    Outputs(Vec<ValueId>),
    /// Other nodes have taken its place, and defined its outputs.
    Inlined,
}
