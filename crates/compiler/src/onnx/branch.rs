//! `If`. A branch that does not fit the shapes around it is an error only for a run that takes it.

use std::mem::take;

use despina_ops::{Fact, Sink, failure};
use despina_tensor::{DType, Result, ensure, error};

use super::control::either;
use super::import::{Converted, Found, Importer};
use super::{AttributeProto, NodeProto};
use crate::Control;
use crate::graph::{Body, ValueId};
use crate::inference::sized_only;

const BRANCHES: [&str; 2] = ["then_branch", "else_branch"];
/// In an `.om` file, the text that stands in the place of a branch that cannot run.
const ERRORS: [&str; 2] = ["then_error", "else_error"];

enum Branch {
    Runs(Body),
    Fails(String),
}

impl Importer<'_> {
    pub(super) fn branch(&mut self, node: &mut NodeProto, condition: ValueId) -> Found<Converted> {
        node.expect_attributes([BRANCHES, ERRORS].as_flattened())?;
        self.expect_single("condition", condition, DType::Bool)?;
        if let Some(constant) = self.fact(condition).tensor() {
            let side = usize::from(constant.bytes()[0] == 0);
            if let Some(reason) = stored_error(node, side) {
                return Err(error!(InvalidModel, "{reason}"));
            }
            expect_outputs(node, side)?;
            let taken = take(node.graph_mut(BRANCHES[side])?);
            self.nodes(&taken)?;
            for (result, output) in taken.output.iter().zip(&node.output) {
                self.node(NodeProto::identity(&result.name, output))?;
            }
            return Ok(Some(Converted::Inlined));
        }
        let bodies = match [self.side(node, 0)?, self.side(node, 1)?] {
            [None, _] | [_, None] => return Ok(None),
            [Some(Branch::Runs(first)), Some(Branch::Runs(second))] => [first, second],
            [Some(Branch::Fails(reason)), Some(Branch::Runs(second))] => {
                [self.failing(reason, &second)?, second]
            }
            [Some(Branch::Runs(first)), Some(Branch::Fails(reason))] => {
                let second = self.failing(reason, &first)?;
                [first, second]
            }
            [Some(Branch::Fails(reason)), _] => {
                self.misfit = true;
                return Err(error!(InvalidModel, "{reason}"));
            }
        };
        let pairs = bodies[0].outputs.iter().zip(&bodies[1].outputs);
        let outputs =
            pairs.map(|(&a, &b)| either(self.fact(a), self.fact(b))).collect::<Result<_>>()?;
        let outputs =
            self.construction.add_control(Control::If, &[Some(condition)], bodies.into(), outputs);
        Ok(Some(Converted::Outputs(outputs)))
    }

    /// It leaves the node with what the `.om` file keeps of that branch.
    fn side(&mut self, node: &mut NodeProto, side: usize) -> Found<Branch> {
        if let Some(reason) = stored_error(node, side) {
            return Ok(Some(Branch::Fails(reason)));
        }
        expect_outputs(node, side)?;
        let graph = node.graph_mut(BRANCHES[side])?;
        match self.body(graph, &[]) {
            Ok(None) => Ok(None),
            Ok(Some((body, nodes))) => {
                graph.node = nodes;
                Ok(Some(Branch::Runs(body)))
            }
            Err(error) if take(&mut self.misfit) => {
                node.attribute.retain(|attribute| attribute.name != BRANCHES[side]);
                node.attribute.push(AttributeProto {
                    name: ERRORS[side].into(),
                    s: error.to_string().into(),
                    kind: AttributeProto::STRING,
                    ..AttributeProto::default()
                });
                Ok(Some(Branch::Fails(error.to_string())))
            }
            Err(error) => Err(error),
        }
    }

    /// A body that ends the run, and claims outputs like those of the `other` branch.
    fn failing(&mut self, reason: String, other: &Body) -> Result<Body> {
        let facts: Vec<Fact> = other.outputs.iter().map(|&id| sized_only(self.fact(id))).collect();
        let outer = self.construction.open_body();
        let outputs = self.construction.apply("Failure", failure(reason, facts), &[])?;
        let outputs = outputs.into_iter().map(|wire| ValueId(wire.0)).collect();
        Ok(self.construction.close_body(outer, Vec::new(), outputs))
    }
}

fn stored_error(node: &NodeProto, side: usize) -> Option<String> {
    node.attribute(ERRORS[side]).map(|text| String::from_utf8_lossy(&text.s).into_owned())
}

fn expect_outputs(node: &mut NodeProto, side: usize) -> Result<()> {
    let (name, count) = (BRANCHES[side], node.output.len());
    let found = node.graph_mut(name)?.output.len();
    ensure!(found == count, InvalidModel, "it has {count} outputs, and its {name} has {found}");
    Ok(())
}
