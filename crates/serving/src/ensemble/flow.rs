//! One request on its way through an ensemble.
//!
//! It has no thread. Answers from steps go into an inbox, which whichever thread finds it unattended
//! works through. So they are handled in order, and a step that answers at once does not recurse.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;

use super::Cast;
use super::order::Order;
use super::pipeline::{Link, Pipeline, Step};
use crate::job::Job;
use crate::responder::{Origin, Responder};
use crate::{NamedTensor, Parameter, Part, Request, Response, Result};

pub(super) struct Flow {
    pipeline: Arc<Pipeline>,
    cast: Cast,
    order: Option<Order>,
    responder: Arc<Responder>,
    /// What each step's request takes over from the client's. It has no inputs.
    template: Request,
    /// By tensor: whether an output that was asked for depends on it.
    is_needed: Vec<bool>,
    inbox: Mutex<Inbox>,
    /// Locked only by the thread that attends the inbox.
    progress: Mutex<Progress>,
}

struct Inbox {
    events: VecDeque<Event>,
    is_attended: bool,
}

struct Event {
    step: usize,
    part: Part,
}

/// The values that wait for one consumer, by its input. A decoupled step gives any number. None
/// stands for a tensor that will not come, which an optional input can do without.
type Queues = Vec<VecDeque<Option<NamedTensor>>>;

struct Progress {
    /// By step, and last for the ensemble's outputs.
    queues: Vec<Queues>,
    running: usize,
    parameters: Vec<(String, Parameter)>,
    /// The only answer, held until every step has ended well.
    response: Option<Response>,
    has_failed: bool,
}

impl Flow {
    pub fn start(pipeline: Arc<Pipeline>, cast: Cast, Job { mut request, responder, .. }: Job) {
        let mut is_needed = vec![false; pipeline.tensor_count];
        for link in &pipeline.outputs {
            is_needed[link.tensor] = responder.needed_outputs().any(|name| name == link.name);
        }
        for step in pipeline.steps.iter().rev() {
            if step.outputs.iter().any(|link| is_needed[link.tensor]) {
                step.inputs.iter().for_each(|link| is_needed[link.tensor] = true);
            }
        }
        let consumers = pipeline.steps.iter().map(|step| &step.inputs).chain([&pipeline.outputs]);
        let queues = consumers.map(|links| vec![VecDeque::new(); links.len()]).collect();
        let progress = Progress {
            queues,
            running: 0,
            parameters: Vec::new(),
            response: None,
            has_failed: false,
        };
        let inputs = std::mem::take(&mut request.inputs);
        let steps = pipeline.steps.len();
        let order = match &request.sequence.id {
            Some(id) => Some(Order::of_sequence(&pipeline.sequences, id, steps)),
            None => pipeline.is_decoupled.then(|| Order::own(steps)),
        };
        let flow = Arc::new(Self {
            pipeline,
            cast,
            order,
            responder,
            template: request,
            is_needed,
            inbox: Mutex::new(Inbox { events: VecDeque::new(), is_attended: true }),
            progress: Mutex::new(progress),
        });
        flow.attend(|progress| {
            flow.distribute(progress, &flow.pipeline.inputs, &inputs);
            flow.advance(progress);
        });
    }

    fn post(self: &Arc<Self>, event: Event) {
        let mut inbox = self.inbox.lock();
        inbox.events.push_back(event);
        if !std::mem::replace(&mut inbox.is_attended, true) {
            drop(inbox);
            self.attend(|_| {});
        }
    }

    fn attend(self: &Arc<Self>, first: impl FnOnce(&mut Progress)) {
        let mut progress = self.progress.lock();
        first(&mut progress);
        loop {
            let mut inbox = self.inbox.lock();
            let Some(event) = inbox.events.pop_front() else {
                inbox.is_attended = false;
                return;
            };
            drop(inbox);
            self.handle(&mut progress, event);
        }
    }

    fn handle(self: &Arc<Self>, progress: &mut Progress, Event { step, part }: Event) {
        progress.running -= usize::from(part.is_final);
        let is_decoupled = self.cast.0[step].0.config().is_decoupled();
        let step = &self.pipeline.steps[step];
        match part.outcome {
            _ if progress.has_failed => return,
            Err(error) => {
                (progress.has_failed, progress.queues) = (true, Vec::new());
                return self.responder.respond(Err(error));
            }
            // That is how a decoupled model may say that it is done.
            Ok(Some(response)) if response.outputs.is_empty() && is_decoupled => {}
            Ok(Some(response)) => {
                let is_output =
                    |link: &Link| self.pipeline.outputs.iter().any(|o| o.tensor == link.tensor);
                if step.outputs.iter().any(is_output) {
                    progress.parameters.extend(response.parameters);
                }
                self.distribute(progress, &step.outputs, &response.outputs);
            }
            Ok(None) => {}
        }
        self.advance(progress);
    }

    /// Hands `made` to the consumers. What it lacks is absent from this response.
    fn distribute(&self, progress: &mut Progress, links: &[Link], made: &[NamedTensor]) {
        let consumers = self.pipeline.steps.iter().map(|step| (&step.inputs, self.runs(step)));
        let consumers = consumers.chain([(&self.pipeline.outputs, true)]);
        for ((inputs, _), queues) in
            consumers.zip(&mut progress.queues).filter(|((_, runs), _)| *runs)
        {
            for (input, queue) in inputs.iter().zip(queues) {
                let Some(link) = links.iter().find(|link| link.tensor == input.tensor) else {
                    continue;
                };
                let value = made.iter().find(|tensor| tensor.name == link.name);
                queue.push_back(
                    value.map(|v| NamedTensor { name: input.name.clone(), ..v.clone() }),
                );
            }
        }
    }

    fn runs(&self, step: &Step) -> bool {
        step.outputs.iter().any(|link| self.is_needed[link.tensor])
    }

    /// Starts the steps whose inputs are there, and answers if the outputs are.
    fn advance(self: &Arc<Self>, progress: &mut Progress) {
        for (index, step) in self.pipeline.steps.iter().enumerate() {
            while let Some(inputs) = take_set(progress.queues[index].iter_mut().collect()) {
                progress.running += 1;
                let flow = Arc::clone(self);
                match &step.gate {
                    Some(gate) => gate.enter(Box::new(move || flow.launch(index, inputs))),
                    None => flow.launch(index, inputs),
                }
            }
        }
        while let Some(response) = self.take_response(progress) {
            if self.pipeline.is_decoupled {
                self.responder.send(Part { outcome: Ok(Some(response)), is_final: false });
            } else {
                progress.response = Some(response);
            }
        }
        if progress.running == 0 {
            self.responder.send(Part { outcome: Ok(progress.response.take()), is_final: true });
        }
    }

    fn take_response(&self, progress: &mut Progress) -> Option<Response> {
        let queues = self.pipeline.outputs.iter().zip(progress.queues.last_mut()?);
        let asked =
            queues.filter(|(link, _)| self.responder.needed_outputs().any(|n| n == link.name));
        let mut outputs = take_set(asked.map(|(_, queue)| queue).collect())?;
        let signature = self.responder.signature();
        let is_batched = signature.max_batch_size > 0;
        // Where both batch or neither does, clients get whatever shape the step made.
        let links = self.pipeline.outputs.iter().zip(&signature.outputs);
        for (link, spec) in links.filter(|(link, _)| link.is_source_batched != is_batched) {
            if let Some(output) = outputs.iter_mut().find(|output| output.name == link.name) {
                fit_batch_axis(output, spec.model_shape.len(), is_batched);
            }
        }
        Some(Response { outputs, parameters: std::mem::take(&mut progress.parameters) })
    }

    fn launch(self: Arc<Self>, step: usize, inputs: Vec<NamedTensor>) {
        if let Err(error) = self.submit(step, inputs) {
            let part = Part { outcome: Err(error), is_final: true };
            self.receive(Event { step, part });
        }
    }

    fn submit(self: &Arc<Self>, index: usize, mut inputs: Vec<NamedTensor>) -> Result<()> {
        let (step, template) = (&self.pipeline.steps[index], &self.template);
        let (model, cast) = &self.cast.0[index];
        let signature = model.signature();
        for input in &mut inputs {
            if let Ok(spec) = signature.input(&input.name) {
                fit_batch_axis(input, spec.shape.len(), signature.max_batch_size > 0);
            }
        }
        let needed = step.outputs.iter().filter(|link| self.is_needed[link.tensor]);
        let request = Request {
            id: template.id.clone(),
            inputs,
            outputs: needed.map(|link| link.name.clone()).collect(),
            sequence: template.sequence.clone(),
            parameters: template.parameters.clone(),
            trace: self.responder.trace().and_then(|trace| trace.child(&step.name, step.version)),
            trace_context: None,
            ..*template
        };
        let flow = Arc::clone(self);
        let reply = move |Part { outcome, is_final }| {
            let outcome = outcome.map_err(|error| flow.pipeline.steps[index].blame(error));
            flow.receive(Event { step: index, part: Part { outcome, is_final } });
        };
        let origin =
            if self.responder.origin() == Origin::Server { Origin::Server } else { Origin::Model };
        let is_cancelled = Arc::clone(self.responder.cancellation());
        let reply = match &self.order {
            // A decoupled step may never end, and would hold back all that follow.
            Some(order) if !model.config().is_decoupled() => order.keep(index, Box::new(reply)),
            _ => Box::new(reply),
        };
        let submitted = model.submit_with(Ok(cast.clone()), request, origin, is_cancelled, reply);
        submitted.map_err(|error| step.blame(error))
    }

    fn receive(self: &Arc<Self>, event: Event) {
        let (step, is_final) = (&self.pipeline.steps[event.step], event.part.is_final);
        self.post(event);
        if is_final {
            step.gate.iter().for_each(|gate| gate.leave());
            return;
        }
        // Holding a fast producer back is what keeps its responses from piling up in memory.
        let is_fed = |next: &&Step| {
            next.inputs.iter().any(|i| step.outputs.iter().any(|o| o.tensor == i.tensor))
        };
        for gate in self.pipeline.steps.iter().filter(is_fed).filter_map(|next| next.gate.as_ref())
        {
            gate.wait_for_room(|| self.responder.is_cancelled());
        }
    }
}

/// The first value of each queue, if each has one.
fn take_set(queues: Vec<&mut VecDeque<Option<NamedTensor>>>) -> Option<Vec<NamedTensor>> {
    let is_whole = !queues.is_empty() && queues.iter().all(|queue| !queue.is_empty());
    is_whole.then(|| queues.into_iter().filter_map(|queue| queue.pop_front()?).collect())
}

/// Between a model that batches and one that does not, a batch of one gains or loses its axis.
fn fit_batch_axis(tensor: &mut NamedTensor, rank: usize, is_batched: bool) {
    if is_batched && tensor.shape.len() + 1 == rank {
        tensor.shape.insert(0, 1);
    } else if !is_batched && tensor.shape.len() == rank + 1 && tensor.shape[0] == 1 {
        tensor.shape.remove(0);
    }
}
