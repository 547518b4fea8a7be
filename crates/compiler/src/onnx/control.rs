//! `Loop`, `Scan` and `SequenceMap`: bodies, which `If` has too, and what is known of their outputs.

use std::mem::take;

use despina_ops::Fact;
use despina_tensor::{Container, DType, Dim, Result, bail, ensure, error};

use super::import::{Converted, Found, Importer};
use super::{AttributeProto, GraphProto, NodeProto};
use crate::graph::{Body, ValueId};
use crate::inference::{join, sized_only};
use crate::{Along, Control, Repeat};

/// What a body is given for one of its inputs.
#[derive(Clone)]
pub(super) enum Argument {
    New(Fact),
    Outer(ValueId),
}

impl NodeProto {
    pub(super) fn attribute(&self, name: &str) -> Option<&AttributeProto> {
        self.attribute.iter().find(|attribute| attribute.name == name)
    }

    pub(super) fn graph_mut(&mut self, name: &str) -> Result<&mut GraphProto> {
        let attribute = self.attribute.iter_mut().find(|attribute| attribute.name == name);
        let graph = attribute.and_then(|attribute| attribute.g.as_deref_mut());
        graph.ok_or_else(|| error!(InvalidModel, "attribute {name:?} must be a graph"))
    }

    pub(super) fn expect_attributes(&self, known: &[&str]) -> Result<()> {
        match self.attribute.iter().find(|attribute| !known.contains(&&*attribute.name)) {
            Some(attribute) => {
                bail!(Unsupported, "attribute {:?} is not supported", attribute.name)
            }
            None => Ok(()),
        }
    }

    /// `Scan`'s axes and directions for `count` of its inputs or outputs.
    fn scan_axes(&self, side: &str, count: usize) -> Result<Vec<Along>> {
        let [axes, directions] = ["axes", "directions"].map(|what| {
            self.attribute(&format!("scan_{side}_{what}"))
                .map_or(vec![0; count], |a| a.ints.clone())
        });
        ensure!(
            axes.len() == count && directions.len() == count,
            InvalidModel,
            "it needs an axis and a direction for each of its {count} scan {side}s"
        );
        let along = |(axis, direction)| Along::Axis { axis, reversed: direction != 0 };
        Ok(axes.into_iter().zip(directions).map(along).collect())
    }
}

impl Importer<'_> {
    /// It leaves the node's graphs with the nodes that remain after folding.
    pub(super) fn control(
        &mut self,
        node: &mut NodeProto,
        opset: i64,
        inputs: &[Option<ValueId>],
    ) -> Found<Converted> {
        let mandatory = |from: usize| {
            let present = |(index, id): (usize, &Option<_>)| {
                id.ok_or_else(|| error!(InvalidModel, "input {index} is missing"))
            };
            inputs.iter().enumerate().skip(from).map(present).collect::<Result<Vec<_>>>()
        };
        match node.op_type.as_str() {
            "If" => match mandatory(0)?[..] {
                [condition] => self.branch(node, condition),
                _ => bail!(InvalidModel, "it must have one input"),
            },
            "Loop" => {
                let bounds = [0, 1].map(|index| inputs.get(index).copied().flatten());
                self.counted_loop(node, bounds, &mandatory(2)?)
            }
            "Scan" => {
                ensure!(opset >= 9, Unsupported, "the form of opset 8 is not supported");
                self.scan(node, &mandatory(0)?)
            }
            _ => self.sequence_map(node, &mandatory(0)?),
        }
    }

    pub(super) fn fact(&self, id: ValueId) -> &Fact {
        &self.graph()[id].fact
    }

    pub(super) fn expect_single(&self, role: &str, id: ValueId, dtype: DType) -> Result<()> {
        let fact = self.fact(id);
        ensure!(
            (fact.container, fact.dtype) == (Container::Tensor, dtype)
                && fact.count().is_none_or(|count| count == 1),
            InvalidModel,
            "the {role} must be one {dtype}, not {fact}"
        );
        Ok(())
    }

    /// Gives the body, and the nodes that the `.om` file keeps of it.
    pub(super) fn body(
        &mut self,
        graph: &GraphProto,
        arguments: &[Argument],
    ) -> Found<(Body, Vec<NodeProto>)> {
        let (takes, given) = (graph.input.len(), arguments.len());
        ensure!(
            takes == given,
            InvalidModel,
            "its body takes {takes} inputs, and is given {given}"
        );
        let (origin, written) = (self.construction.origin.clone(), take(&mut self.written));
        let (outer, mut inputs) = (self.construction.open_body(), Vec::new());
        for (input, argument) in graph.input.iter().zip(arguments) {
            let id = match argument {
                Argument::Outer(id) => *id,
                Argument::New(fact) => {
                    inputs.push(self.construction.add(fact.like().into()));
                    inputs[inputs.len() - 1]
                }
            };
            self.define(&input.name, Some(id))?;
        }
        // The body is closed even after an error, which a branch may survive.
        let outputs = self.nodes(graph).and_then(|()| {
            graph.output.iter().map(|output| self.find(&output.name)).collect::<Result<Vec<_>>>()
        });
        let found = outputs.iter().flatten().flatten().copied().collect();
        let body = self.construction.close_body(outer, inputs, found);
        let nodes = self.take_written(&graph.output);
        (self.construction.origin, self.written) = (origin, written);
        Ok((body.outputs.len() == outputs?.len()).then_some((body, nodes)))
    }

    fn counted_loop(
        &mut self,
        node: &mut NodeProto,
        bounds: [Option<ValueId>; 2],
        carried: &[ValueId],
    ) -> Found<Converted> {
        node.expect_attributes(&["body"])?;
        let (graph, mut arguments) = (node.graph_mut("body")?, Vec::new());
        for (index, (role, dtype)) in
            [("count", DType::I64), ("condition", DType::Bool)].into_iter().enumerate()
        {
            bounds[index].map_or(Ok(()), |id| self.expect_single(role, id, dtype))?;
            // A body may ask for them as lists of one.
            let axes = graph.input.get(index).and_then(|input| input.axes()).unwrap_or_default();
            arguments.push(Argument::New(Fact::sized(dtype, &[1][..axes.len().min(1)])));
        }
        arguments.extend(carried.iter().map(|&id| Argument::New(self.fact(id).like())));
        let gathered = graph.output.len().saturating_sub(1 + carried.len());
        let gathered = vec![Along::Axis { axis: 0, reversed: false }; gathered];
        let repeat =
            Repeat { counted: true, carried: carried.len(), scanned: Vec::new(), gathered };
        self.repeat(graph, repeat, bounds, carried, arguments)
    }

    fn scan(&mut self, node: &mut NodeProto, inputs: &[ValueId]) -> Found<Converted> {
        node.expect_attributes(&[
            "body",
            "num_scan_inputs",
            "scan_input_axes",
            "scan_input_directions",
            "scan_output_axes",
            "scan_output_directions",
        ])?;
        let count =
            node.attribute("num_scan_inputs").and_then(|count| usize::try_from(count.i).ok());
        let count = count.filter(|count| (1..=inputs.len()).contains(count)).ok_or_else(|| {
            error!(InvalidModel, "\"num_scan_inputs\" must be from 1 to the number of its inputs")
        })?;
        let carried = inputs.len() - count;
        let gathered = node.graph_mut("body")?.output.len().saturating_sub(carried);
        let (scanned, gathered) =
            (node.scan_axes("input", count)?, node.scan_axes("output", gathered)?);
        let mut facts = Vec::from_iter(inputs.iter().map(|&id| self.fact(id).like()));
        for (fact, along) in facts[carried..].iter_mut().zip(&scanned) {
            ensure!(fact.container == Container::Tensor, InvalidModel, "it cannot scan a {fact}");
            if let (true, Along::Axis { axis, .. }) = (fact.ranked, along) {
                fact.shape.remove(fact.axis(*axis)?);
            }
        }
        let repeat = Repeat { counted: false, carried, scanned, gathered };
        let arguments = facts.into_iter().map(Argument::New).collect();
        self.repeat(node.graph_mut("body")?, repeat, [None; 2], inputs, arguments)
    }

    fn sequence_map(&mut self, node: &mut NodeProto, inputs: &[ValueId]) -> Found<Converted> {
        node.expect_attributes(&["body"])?;
        let is_sequence = |id: &ValueId| self.fact(*id).container == Container::Sequence;
        ensure!(
            inputs.first().is_some_and(is_sequence),
            InvalidModel,
            "input 0 must be a sequence"
        );
        let argument = |id: &ValueId| match is_sequence(id) {
            true => Argument::New(self.fact(*id).like().within(Container::Tensor)),
            false => Argument::Outer(*id),
        };
        let arguments = inputs.iter().map(argument).collect();
        let sequences = Vec::from_iter(inputs.iter().copied().filter(is_sequence));
        let graph = node.graph_mut("body")?;
        let [scanned, gathered] =
            [sequences.len(), graph.output.len()].map(|n| vec![Along::Sequence; n]);
        let repeat = Repeat { counted: false, carried: 0, scanned, gathered };
        self.repeat(graph, repeat, [None; 2], &sequences, arguments)
    }

    /// Assumes that the carried values keep their first shapes. Where the body proves that wrong,
    /// it assumes less and reads the body again.
    fn repeat(
        &mut self,
        graph: &mut GraphProto,
        repeat: Repeat,
        bounds: [Option<ValueId>; 2],
        operands: &[ValueId],
        mut arguments: Vec<Argument>,
    ) -> Found<Converted> {
        let (first_input, first_output) = if repeat.counted { (2, 1) } else { (0, 0) };
        let (needed, found) = (first_output + repeat.carried, graph.output.len());
        ensure!(found >= needed, InvalidModel, "its body must have {needed} outputs, not {found}");
        let defined = self.defined.len();
        let (body, mut outputs) = loop {
            let Some((body, nodes)) = self.body(graph, &arguments)? else { return Ok(None) };
            let (mut carried, mut settled) = (Vec::new(), true);
            let results = &body.outputs[first_output..needed];
            for (argument, &result) in arguments[first_input..].iter_mut().zip(results) {
                let Argument::New(assumed) = argument else {
                    unreachable!("a carried value is new")
                };
                let wider = either(assumed, self.fact(result))?;
                settled &= (wider.container, wider.ranked, &wider.shape)
                    == (assumed.container, assumed.ranked, &assumed.shape);
                carried.push(wider.clone());
                *assumed = wider;
            }
            if settled {
                graph.node = nodes;
                break (body, carried);
            }
            for name in self.defined.drain(defined..) {
                self.names.remove(&name);
            }
        };
        if repeat.counted {
            self.expect_single("body's condition", body.outputs[0], DType::Bool)?;
        }
        for (&part, &along) in body.outputs[needed..].iter().zip(&repeat.gathered) {
            outputs.push(gathered(self.fact(part), along)?);
        }
        let inputs = Vec::from_iter(bounds.into_iter().chain(operands.iter().copied().map(Some)));
        let control = Control::Repeat(repeat);
        Ok(Some(Converted::Outputs(self.construction.add_control(
            control,
            &inputs,
            vec![body],
            outputs,
        ))))
    }
}

/// What is known of a value that may be either.
pub(super) fn either(a: &Fact, b: &Fact) -> Result<Fact> {
    let contents = |fact: &Fact| match fact.container {
        Container::OptionalTensor => (fact.dtype, Container::Tensor),
        Container::OptionalSequence => (fact.dtype, Container::Sequence),
        other => (fact.dtype, other),
    };
    ensure!(contents(a) == contents(b), InvalidModel, "one value cannot be both {a} and {b}");
    Ok(join(a, b))
}

fn gathered(part: &Fact, along: Along) -> Result<Fact> {
    ensure!(part.container == Container::Tensor, InvalidModel, "it cannot gather a {part}");
    let mut whole = sized_only(part);
    match along {
        Along::Sequence => whole.container = Container::Sequence,
        Along::Axis { axis, .. } if part.ranked => {
            let axis = Fact::of_rank(part.dtype, part.rank() + 1).axis(axis)?;
            whole.shape.insert(axis, Dim::unknown());
        }
        Along::Axis { .. } => {}
    }
    whole.validate().map(|()| whole)
}
