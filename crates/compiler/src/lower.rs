//! From the fused graph to a program: layouts, packed forms, and which tensors share memory.

use std::collections::HashMap;
use std::sync::Arc;

use despina_kernels::Packing;
use despina_ops::{Layouts, Materialize, Op, Operand, Operands, Relayout, View};
use despina_tensor::{ALIGNMENT, Dim, Layout};

use crate::graph::{Graph, Node, ValueId};
use crate::program::Home;
use crate::{FusedGraph, Program, Slot, SlotId, Step, Target, Weight};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Form {
    Planned,
    Stored(Layout),
    Packed(Packing),
}

const PLAIN: Form = Form::Stored(Layout::Plain);

impl Program {
    pub fn new(fused: &FusedGraph, target: &impl Target) -> Self {
        let graph = &fused.graph;
        let (slots, steps, measured, inputs, outputs, weights, homes) = Default::default();
        let program =
            Self { slots, steps, measured, inputs, outputs, weights, weight_size: 0, homes };
        let mut lowering = Lowering {
            graph,
            target,
            program,
            slots: HashMap::new(),
            layouts: vec![Layout::Plain; graph.values.len()],
        };
        for (index, &input) in graph.inputs.iter().enumerate() {
            let slot = lowering.add_slot(input, PLAIN, Home::Input(index));
            lowering.program.inputs.push(slot);
        }
        graph.nodes.iter().for_each(|node| lowering.node(node));
        graph.outputs.iter().for_each(|&output| lowering.output(output));
        fused.measured.iter().for_each(|node| lowering.measure(node));
        lowering.program
    }
}

struct Lowering<'a, T> {
    target: &'a T,
    graph: &'a Graph,
    program: Program,
    slots: HashMap<(ValueId, Form), SlotId>,
    /// The layout in which each value is computed.
    layouts: Vec<Layout>,
}

impl<T: Target> Lowering<'_, T> {
    fn node(&mut self, node: &Node) {
        let rank = self.graph[node.outputs[0]].fact.rank();
        let leads = |input: &ValueId| {
            self.layouts[input.0] == Layout::ChannelsLast && self.graph[*input].fact.rank() == rank
        };
        let layout = match node.op.layouts() {
            Layouts::ChannelsLast => Layout::ChannelsLast,
            Layouts::Follow if node.inputs.iter().flatten().any(leads) => Layout::ChannelsLast,
            _ => Layout::Plain,
        };
        let input = |(index, input): (usize, &Option<ValueId>)| {
            input.map(|value| self.slot(value, self.form(node, index, value)))
        };
        let inputs = node.inputs.iter().enumerate().map(input).collect();
        node.outputs.iter().for_each(|output| self.layouts[output.0] = layout);
        let outputs = node
            .outputs
            .iter()
            .map(|&output| self.add_slot(output, Form::Stored(layout), Home::Work))
            .collect();
        let (op, label, origins) = (node.op.clone(), node.label.clone(), node.origins.clone());
        self.add_step(Step { aliases: op.is_view(), op, label, origins, inputs, outputs });
    }

    fn measure(&mut self, node: &Node) {
        let Node { op, label, inputs, outputs, origins } = node.clone();
        let inputs =
            inputs.into_iter().map(|input| Some(self.slot(input?, Form::Planned))).collect();
        let outputs = outputs.into_iter().map(|output| self.slot(output, Form::Planned)).collect();
        self.program.measured.push(Step { op, label, origins, inputs, outputs, aliases: false });
    }

    /// The form in which a node wants one of its inputs.
    fn form(&self, node: &Node, index: usize, value: ValueId) -> Form {
        match (node.op.operand(index), node.op.layouts()) {
            (Operand::Planned | Operand::Measured, _) => Form::Planned,
            (Operand::Weights, _) if self.graph[value].constant.is_some() => node
                .op
                .packing(index, Operands(&self.graph.facts(&node.inputs)))
                .map_or(PLAIN, Form::Packed),
            (Operand::Weights, _) | (_, Layouts::Plain) => PLAIN,
            (_, Layouts::ChannelsLast) if self.graph[value].fact.rank() >= 3 => {
                Form::Stored(Layout::ChannelsLast)
            }
            _ => Form::Stored(self.layouts[value.0]),
        }
    }

    /// The slot of a value in a form, with the weights or the step that it may first need.
    fn slot(&mut self, value: ValueId, form: Form) -> SlotId {
        if let Some(&slot) = self.slots.get(&(value, form)) {
            return slot;
        }
        let (known, computed) = (&self.graph[value], Form::Stored(self.layouts[value.0]));
        match form {
            Form::Planned => self.add_slot(value, form, Home::Nowhere),
            Form::Packed(packing) => self.add_weight(value, Some(packing)),
            _ if form != computed => {
                // With one channel or one pixel, the two layouts are the same bytes.
                let shape = &known.fact.shape;
                let same =
                    shape[1].known() == Some(1) || Dim::product(&shape[2..]).known() == Some(1);
                self.convert(("Relayout", Arc::new(Relayout), same), value, computed, form)
            }
            _ if known.is_symbolic() => {
                self.convert(("Sizes", Arc::new(Materialize), false), value, Form::Planned, form)
            }
            _ => self.add_weight(value, None),
        }
    }

    fn convert(
        &mut self,
        (label, op, aliases): (&str, Arc<dyn Op>, bool),
        value: ValueId,
        from: Form,
        to: Form,
    ) -> SlotId {
        let (inputs, output) =
            (vec![Some(self.slot(value, from))], self.add_slot(value, to, Home::Work));
        self.add_step(Step {
            op,
            label: label.into(),
            origins: Vec::new(),
            inputs,
            outputs: vec![output],
            aliases,
        });
        output
    }

    /// An output is computed straight into the caller's buffer, unless it has a home already.
    fn output(&mut self, value: ValueId) {
        let mut slot = self.slot(value, PLAIN);
        if self.program.homes[self.program.slots[slot].home] != Home::Work {
            slot = self.convert(("Copy", Arc::new(View::Identity), false), value, PLAIN, PLAIN);
        }
        self.program.homes[self.program.slots[slot].home] =
            Home::Output(self.program.outputs.len());
        self.program.outputs.push(slot);
    }

    fn add_step(&mut self, step: Step) {
        if let (true, Some(source)) = (step.aliases, step.inputs[0]) {
            self.program.slots[step.outputs[0]].home = self.program.slots[source].home;
        }
        self.program.steps.push(step);
    }

    fn add_weight(&mut self, value: ValueId, packing: Option<Packing>) -> SlotId {
        let (name, constant) = (
            self.graph[value].name.clone(),
            self.graph[value].constant.clone().expect("nothing else is left"),
        );
        let packed = packing.map(|packing| self.target.packed_size(&constant, &packing));
        let start = self.program.weight_size;
        let end = start.saturating_add(packed.unwrap_or(constant.bytes()));
        self.program.weight_size = end.checked_next_multiple_of(ALIGNMENT).unwrap_or(usize::MAX);
        self.program.weights.push(Weight { name, constant, packing, range: start..end });
        self.add_slot(
            value,
            packing.map_or(PLAIN, Form::Packed),
            Home::Weight(self.program.weights.len() - 1),
        )
    }

    fn add_slot(&mut self, value: ValueId, form: Form, home: Home) -> SlotId {
        let Program { slots, homes, .. } = &mut self.program;
        slots.push(Slot {
            name: self.graph[value].name.clone(),
            fact: self.graph[value].fact.clone(),
            layout: if let Form::Stored(layout) = form { layout } else { Layout::Plain },
            packed: matches!(form, Form::Packed(_)),
            home: homes.len(),
        });
        homes.push(home);
        self.slots.entry((value, form)).or_insert(slots.len() - 1);
        slots.len() - 1
    }
}
