//! From the fused graph to a program: layouts, packed forms, and which tensors share memory.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use despina_kernels::{Packing, Winograd};
use despina_ops::{Layouts, Materialize, Op, Operand, Operands, Relayout, View};
use despina_tensor::{ALIGNMENT, DType, Dim, Layout};

use crate::graph::{Body, Graph, Node, Value, ValueId};
use crate::inference::{tries_all_ranks, try_ranks};
use crate::program::Home;
use crate::{Block, FusedGraph, Program, Slot, SlotId, Step, Target, Weight};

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
        let obstacle_to_planning = fused.obstacle_to_planning.clone();
        let program = Self { obstacle_to_planning, ..Self::default() };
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
        if fused.obstacle_to_planning.is_some() {
            lowering.program.outputs = lowering.plain_slots(&graph.outputs);
            let Self { steps, inputs, outputs, .. } = &lowering.program;
            let (steps, inputs, outputs) = (0..steps.len(), inputs.clone(), outputs.clone());
            lowering.program.list_frees(&Block { steps, inputs, outputs });
        } else {
            graph.outputs.iter().for_each(|&output| lowering.output(output));
            fused.measured.iter().for_each(|node| lowering.measure(node));
        }
        lowering.program
    }

    /// A slot that a body reads from outside lives as long as the step that runs the body.
    fn list_frees(&mut self, block: &Block) {
        let (mut last_uses, mut index) = (BTreeMap::new(), block.steps.start);
        last_uses.extend(block.inputs.iter().map(|&slot| (slot, None)));
        while index < block.steps.end {
            for step in &self.steps[index..self.next_step(index)] {
                let results = step.bodies.iter().flat_map(|body| &body.outputs);
                for &slot in step.inputs.iter().flatten().chain(results) {
                    last_uses.entry(slot).and_modify(|last| *last = Some(index));
                }
            }
            last_uses.extend(self.steps[index].outputs.iter().map(|&slot| (slot, Some(index))));
            index = self.next_step(index);
        }
        for (slot, last) in last_uses {
            if let (Some(last), false) = (last, block.outputs.contains(&slot)) {
                self.steps[last].frees.push(slot);
            }
        }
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
        let leads = |input: &ValueId| {
            self.layouts[input.0] == Layout::ChannelsLast
                && self.graph[*input].fact.rank() == self.graph[node.outputs[0]].fact.rank()
        };
        let layout = match self.layouts_of(node) {
            Layouts::ChannelsLast => Layout::ChannelsLast,
            Layouts::Follow if node.inputs.iter().flatten().any(leads) => Layout::ChannelsLast,
            _ => Layout::Plain,
        };
        let input = |(index, input): (usize, &Option<ValueId>)| {
            input.map(|value| self.slot(value, self.form(node, index, value)))
        };
        let inputs = node.inputs.iter().enumerate().map(input).collect();
        let output = |&output: &ValueId| {
            // A scalar beside an image, such as its scale, has no channels to move.
            let fact = &self.graph[output].fact;
            self.layouts[output.0] =
                if fact.ranked && fact.rank() < 3 { Layout::Plain } else { layout };
            self.add_slot(output, Form::Stored(self.layouts[output.0]), Home::Work)
        };
        let outputs = node.outputs.iter().map(output).collect();
        let (step, index) =
            (Step::new(node.op.clone(), &node.label, inputs, outputs), self.program.steps.len());
        self.add_step(Step { origins: node.origins.clone(), aliases: node.op.is_view(), ..step });
        self.program.steps[index].bodies = node.bodies.iter().map(|body| self.body(body)).collect();
    }

    fn body(&mut self, body: &Body) -> Block {
        let start = self.program.steps.len();
        let inputs =
            body.inputs.iter().map(|&input| self.add_slot(input, PLAIN, Home::Work)).collect();
        body.nodes.iter().for_each(|node| self.node(node));
        let outputs = self.plain_slots(&body.outputs);
        // The body may not run, so nothing after it can rely on a conversion that it made.
        let made = HashSet::<_>::from_iter(
            self.program.steps[start..].iter().flat_map(|step| &step.outputs),
        );
        self.slots.retain(|_, slot| !made.contains(slot));
        let block = Block { steps: start..self.program.steps.len(), inputs, outputs };
        self.program.list_frees(&block);
        block
    }

    fn plain_slots(&mut self, values: &[ValueId]) -> Vec<SlotId> {
        values.iter().map(|&value| self.slot(value, PLAIN)).collect()
    }

    fn measure(&mut self, node: &Node) {
        let inputs =
            node.inputs.iter().map(|&input| Some(self.slot(input?, Form::Planned))).collect();
        let outputs = node.outputs.iter().map(|&output| self.slot(output, Form::Planned)).collect();
        let step = Step::new(node.op.clone(), &node.label, inputs, outputs);
        self.program.measured.push(Step { origins: node.origins.clone(), ..step });
    }

    /// An output can follow its inputs' layout only if the ranks are known.
    fn layouts_of(&self, node: &Node) -> Layouts {
        let mut values = node.inputs.iter().flatten().chain(&node.outputs);
        match node.op.layouts() {
            Layouts::Follow if values.any(|&value| !self.graph[value].fact.ranked) => {
                Layouts::Plain
            }
            layouts => layouts,
        }
    }

    /// The form in which a node wants one of its inputs.
    fn form(&self, node: &Node, index: usize, value: ValueId) -> Form {
        let Value { fact, constant, .. } = &self.graph[value];
        match (node.op.operand(index), self.layouts_of(node)) {
            (Operand::Planned, _) if fact.value.is_some() => Form::Planned,
            (Operand::Measured, _) if fact.ranked => Form::Planned,
            (Operand::Weights, _) if constant.is_some() => {
                self.packing(node, index).map_or(PLAIN, |packing| self.reusing(value, packing))
            }
            (Operand::Planned | Operand::Weights, _) | (_, Layouts::Plain) => PLAIN,
            (_, Layouts::ChannelsLast) if fact.rank() >= 3 || !fact.ranked => {
                Form::Stored(Layout::ChannelsLast)
            }
            _ => Form::Stored(self.layouts[value.0]),
        }
    }

    /// Either of Winograd's forms serves images of any size, so shared weights are stored in one.
    fn reusing(&self, value: ValueId, packing: Packing) -> Form {
        let forms =
            [Winograd::Four, Winograd::Two].map(|form| Form::Packed(packing.for_winograd(form)));
        let stored = forms.into_iter().find(|&form| self.slots.contains_key(&(value, form)));
        stored.filter(|_| packing.winograd().is_some()).unwrap_or(Form::Packed(packing))
    }

    /// Beside an input of unknown rank, weights are packed if every rank packs them alike.
    fn packing(&self, node: &Node, index: usize) -> Option<Packing> {
        let (op, facts) = (&*node.op, self.graph.facts(&node.inputs));
        let packing = |inputs: Operands| op.packing(index, inputs, self.target.arithmetic());
        if facts.iter().flatten().all(|fact| fact.ranked) {
            return packing(Operands(&facts));
        }
        let if_valid = |inputs: Operands| op.infer(inputs).ok().map(|_| packing(inputs));
        let mut packings = try_ranks(&facts, if_valid).flatten();
        let first = packings.next()?;
        first.filter(|_| tries_all_ranks(op, &facts) && packings.all(|other| other == first))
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
                let same = shape.len() >= 2
                    && (shape[1].known() == Some(1)
                        || Dim::product(&shape[2..]).known() == Some(1));
                self.convert(("Relayout", Arc::new(Relayout), same), value, computed, form)
            }
            _ if known.is_symbolic() => {
                self.convert(("Sizes", Arc::new(Materialize), false), value, Form::Planned, form)
            }
            // A run takes constant strings from their facts.
            _ if known.fact.dtype == DType::String => self.add_slot(value, form, Home::Nowhere),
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
        self.add_step(Step { aliases, ..Step::new(op, label, inputs, vec![output]) });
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
        if let (true, Some(&Some(source))) = (step.aliases, step.inputs.first()) {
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
            packing: if let Form::Packed(packing) = form { Some(packing) } else { None },
            binds: self.graph[value].binds.clone(),
            is_partial: self.graph[value].is_partial,
            home: homes.len(),
        });
        homes.push(home);
        self.slots.entry((value, form)).or_insert(slots.len() - 1);
        slots.len() - 1
    }
}
